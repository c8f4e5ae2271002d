/* debugger/triage/collect/collect.c: `sotdb collect`. */
#include "debugger/reports/listing.h"
#include "debugger/reports/signature.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/options.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/bundle.h"
#include "debugger/triage/collect/collection.h"
#include "debugger/triage/import.h"
#include "debugger/triage/summary.h"
#include "debugger/triage/triage.h"

#include <sys/stat.h>

static PyObject *searched; /* The folders of --search. */
static const char *script_path;

static int add_folder(const char *folder) {
    struct stat status;
    if (stat(folder, &status) < 0 || !S_ISDIR(status.st_mode)) {
        return fail("--search needs a folder, and %s is none", folder);
    }
    return list_add(searched, string_from(folder));
}

typedef struct {
    const char *output;
    PyObject *imports, *sightings;
    long unread; /* Inputs that could not be read. */
} Found;

static int gather(PyObject *imported, void *context) {
    Found *found = context;
    const char *path = bytes_of(field(imported, "path"));
    bool is_bundle = strcmp(text_of(item_at(field(imported, "kinds"), 0)), "bundle") == 0;
    if (!field_is_true(imported, "named") && is_bundle) { /* Such as the output of an earlier `collect`. */
        return 0;
    }
    if (field_is_true(imported, "named") || length_of(field(imported, "kinds")) > 0) {
        protect_file(path, "the input");
    }
    if (field(imported, "error") != NULL) {
        complain("sotdb: %s", field_text(imported, "error"));
        found->unread++;
    }
    FOR_EACH(problem, field(imported, "problems")) {
        complain("sotdb: %s: %s", field_text(imported, "path"), text_of(problem));
    }
    FOR_EACH_AS(Sighting, sighting, field(imported, "sightings")) {
        sighting->input = length_of(found->imports);
        sighting->run = Py_NewRef(field(imported, "run"));
        if (list_add(found->sightings, Py_NewRef(sighting)) < 0) {
            return -1;
        }
    }
    return list_add(found->imports, Py_NewRef(imported));
}

/* Whether the sighting `later` happened before `earlier`, which comes before it in the list. Within one log, the list
 * is in order already. */
static bool precedes(const Sighting *later, const Sighting *earlier) {
    if (later->recorded && earlier->recorded) {
        return later->time < earlier->time;
    }
    return later->input != earlier->input && strcmp(text_of(later->first_seen), text_of(earlier->first_seen)) < 0;
}

/* The first sighting of a signature, or else of the gravest event. A break that ended the program is graver than one
 * that did not. Borrowed. */
static const Sighting *choose(PyObject *sightings, PyObject *signature) {
    static const int gravest_first[] = {[EVENT_CRASH] = 0,    [EVENT_MISMATCH] = 1, [EVENT_INNER_ERROR] = 2,
                                        [EVENT_FALLBACK] = 3, [EVENT_BREAK] = 4,    [EVENT_GUARD_MISS] = 5};
    const Sighting *chosen = NULL;
    int best = INT_MAX;
    FOR_EACH_AS(Sighting, sighting, sightings) {
        const Cause *cause = sighting->cause;
        int order = signature ? 0 : 2 * gravest_first[cause->event->kind] + !cause->fatal;
        if ((signature == NULL || PyUnicode_Compare(sighting->signature, signature) == 0) &&
            (order < best || (order == best && precedes(sighting, chosen)))) {
            chosen = sighting;
            best = order;
        }
    }
    return chosen;
}

/* Adds a breakpoint file that stops at the cause. It names the source by its last component, to match in any
 * checkout. */
static void add_breakpoints(Collection *collection) {
    const EventRecord *event = collection->cause->event;
    OWNED_AS(Location) own = event_location(event);
    const Location *place = own;
    for (int level = 0; !text_ends(text_of(place->file), ".py") && level < length_of(event->stack); level++) {
        place = AS(Location, item_at(event->stack, level));
    }
    bool is_crash = event->kind == EVENT_CRASH;
    bool has_line = text_ends(text_of(place->file), ".py") && place->line > 0 && !event->at_function;
    bool is_caught = !is_crash && (!has_line || event_is_error(event->kind) || event->kind == EVENT_GUARD_MISS ||
                                   event->kind == EVENT_MISMATCH);
    if (!has_line && !is_caught) {
        collection_lack(collection, "a breakpoint file", "the cause has no place in Python code");
        return;
    }
    OWNED document =
        is_caught ? Py_BuildValue("{sis[]s[s]}", "format", 1, "breakpoints", "events", event_names[event->kind])
                  : Py_BuildValue("{sis[{sNsl}]s[]}", "format", 1, "breakpoints", "file",
                                  string_from(path_basename(text_of(place->file))), "line", place->line, "events");
    collection_add(collection, "breakpoints.json", "stops at the fault, with `sotdb run -x`",
                   json_text(document, JSON_INDENTED), NULL);
}

static void add_cause(Collection *collection) {
    size_t start = console_divert();
    listing_show_cause(collection->cause);
    collection_add(collection, "cause.txt", "the cause", console_collect(start), NULL);
}

/* Lists the bundle's files, for the user who is about to hand it to others. */
static void show_contents(const char *output, const Cause *cause, PyObject *manifest) {
    PyObject *contents = field(manifest, "contents");
    say("Wrote %s, with %s, for %s\n", output, text_count(length_of(contents) + 1, "file"), listing_line(cause));
    int width = (int)strlen(BUNDLE_MANIFEST);
    FOR_EACH(row, contents) {
        width = Py_MAX(width, (int)strlen(field_text(row, "name")));
    }
    say("  %-*s  the cause, and this list\n", width, BUNDLE_MANIFEST);
    FOR_EACH(row, contents) {
        say("  %-*s  %s, %s\n", width, field_text(row, "name"), field_text(row, "what"),
            text_count(field_number(row, "size"), "byte"));
    }
    say("Secrets that sotdb recognizes are masked. Your source code and other values are not.\n");
}

static void add_script(Collection *collection) {
    OWNED location = script_path ? call_python("pathlib", "Path", "N", string_from(script_path)) : NULL;
    if (location != NULL) {
        collection_add(collection, "reduced.py", "a script that shows the cause",
                       PyObject_CallMethod(location, "read_bytes", NULL), script_path);
    }
}

static int fill_and_write(Collection *collection) {
    void (*const steps[])(Collection *) = {
        add_cause, field_is_true(collection->imported, "recorded") ? recording_collect : log_collect, add_breakpoints,
        add_script, environment_collect};
    for (size_t index = 0; index < COUNT_OF(steps); index++) {
        steps[index](collection);
        if (PyErr_Occurred()) {
            return -1;
        }
    }
    if (!collection_has(collection, "disassembly.txt") && field(collection->manifest, "source") == NULL) {
        collection_lack(collection, "the disassembly", "there is no source to compile");
    }
    OWNED manifest = collection_mask(collection) < 0 ? NULL : secrets_mask_data(collection->manifest);
    if (manifest == NULL || cause_mask_secrets(collection->cause) < 0 ||
        bundle_write(collection->output, manifest, collection->members) < 0) {
        return -1;
    }
    if (!are_one_file(collection->output, "/dev/stdout")) {
        show_contents(collection->output, collection->cause, manifest);
    }
    return 0;
}

static int bundle_cause(const Found *found, Cause *row, const Sighting *sighting) {
    /* The place and stack are those of the chosen sighting, and the totals those of all. */
    OWNED consequences = Py_NewRef(row->consequences);
    struct_assign(row, sighting->cause, IN_STORE);
    Py_XSETREF(row->consequences, Py_NewRef(consequences));
    PyObject *imported = item_at(found->imports, sighting->input);
    OWNED manifest = Py_BuildValue("{sNsOsNsOsOs[]s[]}", "cause", cause_to_data(row, IN_TRIAGE), "input",
                                   field(imported, "path"), "rank", number_or_none(sighting->rank), "position", Py_None,
                                   "source", Py_None, "contents", "missing");
    OWNED members = PyDict_New();
    OWNED versions = PyDict_New();
    Collection collection = {found->output, searched, imported, sighting, row, manifest, members, versions};
    int status = PyErr_Occurred() ? -1 : fill_and_write(&collection);
    Py_XDECREF(collection.settings);
    PyObject *pending = PyErr_GetRaisedException();
    Py_XDECREF(collection.scratch ? call_python("shutil", "rmtree", "NO", collection.scratch, Py_True) : NULL);
    PyErr_SetRaisedException(pending);
    return status;
}

static int collect(const char *path, const char *output, const char *wanted) {
    OWNED imports = PyList_New(0);
    OWNED all = imports ? PyList_New(0) : NULL;
    Found found = {output, imports, all};
    OWNED sightings =
        all == NULL || import_each(path, gather, &found) < 0 || check_writable(output) < 0 || signatures_assign(all) < 0
            ? NULL
            : summary_fold(all);
    if (sightings != NULL && length_of(sightings) == 0) {
        return fail("there is nothing to collect: no crash, error, fallback, break or recompile was read from %s",
                    path);
    }
    OWNED rows = sightings ? summary_rows(sightings) : NULL;
    Cause *row = rows && wanted ? summary_find(rows, wanted) : NULL;
    const Sighting *sighting = PyErr_Occurred() ? NULL : choose(sightings, row ? row->signature : NULL);
    row = sighting ? summary_find(rows, text_of(sighting->signature)) : NULL;
    if (row == NULL || bundle_cause(&found, row, sighting) < 0) {
        return -1;
    }
    if (found.unread > 0) {
        return fail("the bundle is incomplete: %s of %s could not be read", text_count(found.unread, "file"), path);
    }
    return 0;
}

int collect_main(int argc, char **argv) {
    const char *output = NULL, *wanted = NULL;
    const Option options[] = {
        {"-o", "FILE", "The bundle to write, a .tar.gz.", .text = &output},
        {"--cause", "SIGNATURE", "This cause, in place of the gravest.", .text = &wanted},
        {"--script", "FILE", "Include a script that shows the cause, as 'sotdb reduce' writes.", .text = &script_path},
        {"--search", "DIR", "Look for sources and kernels here first. May be repeated.", .take = add_folder},
        {NULL},
    };
    Py_XSETREF(searched, PyList_New(0));
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    protect_file(script_path, "the script");
    if (count != 1 || output == NULL) {
        set_error(count != 1 ? "name one recording or log" : "name the bundle with -o FILE");
    }
    struct stat script;
    if (script_path != NULL && (stat(script_path, &script) < 0 || !S_ISREG(script.st_mode))) {
        set_error("--script needs a file, and %s is not one", script_path);
    }
    if (PyErr_Occurred() || check_writable(output) < 0) {
        return usage_error();
    }
    return collect(argv[0], output, wanted) < 0 ? triage_failure() : EXIT_SUCCESS;
}
