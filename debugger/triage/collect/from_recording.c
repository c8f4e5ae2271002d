/* debugger/triage/collect/from_recording.c: the stream that has a cause, and what it shows at the fault. */
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"
#include "debugger/target/show.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/reader.h"
#include "debugger/triage/bundle.h"
#include "debugger/triage/collect/collection.h"
#include "translator/kernels.h"

#include <sys/stat.h>

#define ORIGIN "the recording"

/* A new list of the names of the slices in a folder. */
static PyObject *slices_in(const char *folder) {
    OWNED listed = call_python("os", "listdir", "N", string_from(folder));
    OWNED names = sorted_list(listed);
    OWNED slices = names ? PyList_New(0) : NULL;
    FOR_EACH(name, names) {
        StringView parts[PARTS_LIMIT];
        if (view_match(view_of(bytes_of(name)), "%.slice", parts) && list_add(slices, Py_NewRef(name)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(slices);
}

/* Fails if a slice cannot be opened. A reader would treat that as damage and go on, leaving a hole in the bundle. */
static int check_readable(const char *stream) {
    OWNED names = slices_in(stream);
    FOR_EACH(name, names) {
        const char *path = text_format("%s/%s", stream, bytes_of(name));
        struct stat status;
        bool is_there = stat(path, &status) == 0 && access(path, R_OK) == 0;
        if (!is_there || !S_ISREG(status.st_mode)) {
            return fail("no bundle was written, as it could not hold the whole of %s: cannot read %s: %s", stream, path,
                        is_there ? "it is not a regular file" : strerror(errno));
        }
    }
    return names ? 0 : -1;
}

/* Adds a clean copy of the stream. Every stream is cleaned, since an earlier release may have written it, or its
 * process may have been killed before it could clean up. */
static void copy_slices(Collection *collection, const char *stream) {
    collection->scratch = check_readable(stream) < 0 ? NULL : call_python("tempfile", "mkdtemp", "ss", "", "sotdb-");
    const char *folder = bytes_of(collection->scratch);
    OWNED names = collection->scratch && stream_copy_clean(stream, folder) >= 0 ? slices_in(folder) : NULL;
    FOR_EACH(name, names) {
        collection_copy(collection, text_format(BUNDLE_RECORDING "/%s", bytes_of(name)), "a slice of the recording",
                        text_format("%s/%s", folder, bytes_of(name)), stream);
    }
}

static PyObject *guards_text(PyObject *entry) {
    OWNED rows = graph_entry_part(entry, GRAPH_GUARDS);
    if (rows == NULL) {
        return NULL;
    }
    size_t start = console_divert();
    show_rows(rows);
    return console_collect(start);
}

/* The graph so far; between translations, the latest that was finished. */
static PyObject *graph_at(Playback *playback, Target *target, double time) {
    OWNED graph = target && target->type->graph ? target->type->graph(target) : NULL;
    if (graph != NULL && graph != Py_None) {
        return graph_entry(target->type, graph);
    }
    PyErr_Clear();
    OWNED graphs = playback_graphs(playback);
    PyObject *latest = NULL;
    FOR_EACH(entry, graphs) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        latest = summary != NULL && field_real(summary, "time") <= time ? entry : latest;
    }
    if (latest == NULL && !PyErr_Occurred()) {
        set_error("the recording has no graph at the fault");
    }
    return Py_XNewRef(latest);
}

static void describe_fault(Collection *collection, Playback *playback, RecordedPosition position) {
    Target target;
    TargetFrame frame;
    bool is_there = playback_seek(playback, position, &target) == 0;
    if (!is_there) {
        collection_lack(collection, "the state at the fault", NULL);
    } else if (target.type->frame(&target, 0, &frame) > 0 && frame.line == collection->cause->event->line) {
        disassembly_add(collection, frame.routine, frame.offset, ORIGIN);
    }
    OWNED entry = PyErr_Occurred() ? NULL : graph_at(playback, is_there ? &target : NULL, collection->sighting->time);
    if (entry == NULL) {
        collection_lack(collection, "the graph and its guards", NULL);
        return;
    }
    collection_add(collection, "sir.txt", "the graph", graph_entry_part(entry, GRAPH_TEXT), ORIGIN);
    collection_add(collection, "guards.txt", "the guards", guards_text(entry), ORIGIN);
}

static void note_source(Playback *playback, PyObject *texts, PyObject *file) {
    OWNED lines = file && texts && !PyErr_Occurred() ? playback_source(playback, file) : NULL;
    Buffer text = {0};
    FOR_EACH(line, lines) {
        buffer_add(&text, bytes_of(line));
        buffer_add(&text, view_ends(view_in(&text), "\n") && bytes_of(line)[0] != '\0' ? "" : "\n");
    }
    OWNED whole = text.length > 0 ? view_string(view_in(&text)) : NULL;
    (void)(whole != NULL && PyDict_SetItem(texts, file, whole));
    free(text.bytes);
}

/* The binary keeps its place relative to the manifest, so that the pair can be loaded by whoever trusts it. */
static void collect_kernel(Collection *collection, const char *name) {
    const char *what = text_format("the manifest and binary of the kernel %s", name);
    OWNED kernel = kernel_find(name);
    if (field(kernel, "manifest") == NULL) {
        collection_lack(collection, what, kernel ? "no manifest on SOTDB_KERNEL_PATH has it" : NULL);
        return;
    }
    const char *manifest = bytes_of(field(kernel, "manifest"));
    const char *library = bytes_of(field(kernel, "library"));
    size_t folder = path_basename(manifest) - manifest;
    collection_copy(collection, text_format("kernel/%s", manifest + folder), "the kernel's manifest", manifest,
                    manifest);
    if (library[0] == '\0') {
        collection_lack(collection, "the kernel's binary",
                        text_format("%s names no shared library that is there", manifest));
    } else {
        collection_copy(collection,
                        text_format("kernel/%s", strncmp(library, manifest, folder) == 0 ? library + folder
                                                                                         : path_basename(library)),
                        "the kernel's binary", library, library);
    }
}

/* Puts the folders of --search at the front of SOTDB_KERNEL_PATH. */
static void search_kernels_too(const Collection *collection) {
    Buffer path = {0};
    FOR_EACH(folder, collection->folders) {
        buffer_format(&path, "%s:", bytes_of(folder));
    }
    if (path.length > 0) {
        buffer_add(&path, getenv("SOTDB_KERNEL_PATH") ? getenv("SOTDB_KERNEL_PATH") : "");
        setenv("SOTDB_KERNEL_PATH", buffer_temporary(&path), true);
    }
}

static void collect_playback(Collection *collection, Playback *playback, RecordedPosition position) {
    static const char *const told[] = {"sotdb", "python", "platform"};
    OWNED facts = playback_facts(playback);
    for (size_t index = 0; facts != NULL && index < COUNT_OF(told); index++) {
        (void)field_set(collection->versions, told[index], Py_NewRef(or_none(field(facts, told[index]))));
    }
    if (facts == NULL ||
        (field(facts, "packages") != NULL && PyDict_Update(collection->versions, field(facts, "packages")) < 0) ||
        field_set(collection->manifest, "position",
                  Py_BuildValue("{slsl}", "instruction", collection->sighting->instruction, "event",
                                collection->sighting->event_number)) < 0) {
        return;
    }
    describe_fault(collection, playback, position);
    OWNED texts = PyDict_New();
    note_source(playback, texts, collection->cause->event->file);
    FOR_EACH_AS(Location, frame, collection->cause->event->stack) {
        note_source(playback, texts, frame->file);
    }
    if (!PyErr_Occurred()) {
        sources_collect(collection, texts);
    }
    if (!PyErr_Occurred() && collection->cause->event->kind == EVENT_CRASH) {
        search_kernels_too(collection);
        collect_kernel(collection, bytes_of(field(field(facts, "kernel"), "name")));
    }
}

void recording_collect(Collection *collection) {
    const char *stream = bytes_of(field(collection->imported, "path"));
    RecordedPosition position = {collection->sighting->instruction, collection->sighting->event_number};
    Playback *playback = playback_open_at(stream, &position);
    if (playback != NULL) {
        collect_playback(collection, playback, position);
        playback_close(playback);
    }
    if (!PyErr_Occurred()) {
        copy_slices(collection, stream);
    }
}
