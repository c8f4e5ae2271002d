#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/catalog.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"
#include "debugger/trace/read/totals.h"
#include "debugger/trace/write/slice_writer.h"

#include <dirent.h>
#include <sys/stat.h>

/* ---- Finding streams ---- */

static bool holds_slices(const char *folder) {
    DIR *entries = opendir(folder);
    bool found = false;
    uint64_t number;
    for (const struct dirent *entry; entries != NULL && !found && (entry = readdir(entries)) != NULL;) {
        found = is_slice_name(entry->d_name, &number);
    }
    if (entries != NULL) {
        closedir(entries);
    }
    return found;
}

static PyObject *find_streams(const char *path) {
    uint64_t number;
    struct stat status;
    const char *name = path_basename(path);
    if (stat(path, &status) < 0) {
        set_error("cannot open %s: %s", path, strerror(errno));
        return NULL;
    }
    if (S_ISREG(status.st_mode) && is_slice_name(name, &number)) {
        return Py_BuildValue(
            "[N]", string_from(name == path ? "." : text_format("%.*s", (int)Py_MAX(name - path - 1, 1), path)));
    }
    if (holds_slices(path)) {
        return Py_BuildValue("[N]", string_from(path));
    }
    DIR *entries = opendir(path);
    if (entries == NULL) {
        set_error("cannot open %s: %s", path,
                  errno == ENOTDIR ? "it is not a recording, which is a folder" : strerror(errno));
        return NULL;
    }
    PyObject *streams = PyList_New(0);
    for (const struct dirent *entry; (entry = readdir(entries)) != NULL;) {
        const char *inner = text_format("%s%s%s", path, text_ends(path, "/") ? "" : "/", entry->d_name);
        if (entry->d_name[0] != '.' && holds_slices(inner)) {
            (void)list_add(streams, string_from(inner));
        }
    }
    closedir(entries);
    return streams;
}

PyObject *playback_streams(const char *path) {
    OWNED streams = find_streams(path);
    if (streams != NULL && length_of(streams) == 0) {
        set_error("%s holds no recording; a process starts one with its first captured call", path);
        return NULL;
    }
    return streams ? call_python("sotdb._trace.streams", "in_order", "O", streams) : NULL;
}

/* ---- Opening ---- */

static Playback *open_slices(const char *folder, bool is_live, Sparse *sparse) {
    Playback *playback = allocate(1, sizeof *playback);
    *playback = (Playback){.references = 1,
                           .is_live = is_live,
                           .problems = PyList_New(0),
                           .sources = PyDict_New(),
                           .names = Py_BuildValue("[O]", Py_None),
                           .name_numbers = PyDict_New(),
                           .cursor = {-1}};
    playback->facts = call_python("sotdb._trace.streams", "facts_from", "s", "{}");
    playback->slice_reader = (SliceReader){.memory = slice_writer.window, .size = slices_size()};
    if (!playback->problems || !playback->sources || !playback->names || !playback->name_numbers || !playback->facts ||
        (folder != NULL && slice_reader_open(&playback->slice_reader, folder) < 0) ||
        catalog_read(playback, sparse) < 0) {
        playback_close(playback);
        return NULL;
    }
    return playback;
}

Playback *playback_open(const char *stream) {
    return open_slices(stream, false, NULL);
}

Playback *playback_open_live(void) {
    return open_slices(slice_writer.folder, true, NULL);
}

Playback *playback_open_causes(const char *stream, int most_steps) {
    return open_slices(stream, false, &(Sparse){.most_steps = most_steps});
}

Playback *playback_open_at(const char *stream, RecordedPosition *position) {
    Sparse sparse = {*position};
    Playback *search = open_slices(stream, false, &sparse);
    if (search == NULL) {
        return NULL;
    }
    playback_close(search);
    Playback *playback = open_slices(stream, false, &sparse);
    position->event = sparse.kept_event != 0 ? sparse.kept_event : position->event;
    return playback;
}

void playback_release(Playback *playback) {
    if (--playback->references > 0) {
        return;
    }
    for (uint32_t index = 0; index < playback->graphs.count; index++) {
        row_log_free(playback->graphs.items[index].log);
        fact_log_free(playback->graphs.items[index].facts);
    }
    for (uint32_t index = 0; index < playback->texts.count; index++) {
        Py_XDECREF(playback->texts.items[index].record);
        Py_XDECREF(playback->texts.items[index].reason);
    }
    for (uint32_t index = 0; index < playback->routines.count; index++) {
        routine_free(playback->routines.items[index].routine);
    }
    for (uint32_t index = 0; index < playback->causes.count; index++) {
        free(playback->causes.items[index].history.steps.items);
    }
    void *arrays[] = {playback->items.items,          playback->detail_records.items, playback->graphs.items,
                      playback->calls.items,          playback->steps.items,          playback->events.items,
                      playback->texts.items,          playback->causes.items,         playback->kernels.items,
                      playback->threads.items,        playback->routines.items,       playback->hit_values.items,
                      playback->changed_causes.items, playback->step_totals};
    for (size_t index = 0; index < COUNT_OF(arrays); index++) {
        free(arrays[index]);
    }
    PyObject *objects[] = {playback->facts,        playback->problems, playback->sources, playback->names,
                           playback->name_numbers, playback->unpacked, playback->read_hit};
    for (size_t index = 0; index < COUNT_OF(objects); index++) {
        Py_XDECREF(objects[index]);
    }
    table_clear(&playback->routine_numbers);
    table_clear(&playback->open_calls);
    slice_reader_close(&playback->slice_reader);
    free(playback);
}

/* A graph view that the caller has kept holds a reference to the playback, so the catalog may outlive this call. */
void playback_close(Playback *playback) {
    if (playback == NULL) {
        return;
    }
    cause_totals_clear(&playback->cause_totals);
    Py_CLEAR(playback->journal);
    recorded_values_forget(playback);
    for (int index = 0; index < SCENES_KEPT; index++) {
        scene_clear(&playback->scenes[index]);
    }
    for (uint32_t index = 0; index < playback->graphs.count; index++) {
        Py_CLEAR(playback->graphs.items[index].view);
    }
    playback_release(playback);
}

void playback_check(Playback *playback) {
    for (uint32_t index = 0; index < playback->detail_records.count; index++) {
        if (!playback->detail_records.items[index].is_checked) {
            (void)detail_bytes(playback, index);
        }
    }
}

/* ---- Answers ---- */

/* Steals `more`. */
static int add_fields(PyObject *dict, PyObject *more) {
    OWNED owned = more;
    return dict == NULL || owned == NULL ? -1 : PyDict_Update(dict, owned);
}

PyObject *playback_running_kernel(Playback *playback) {
    for (uint32_t index = playback->is_closed ? 0 : playback->kernels.count; index-- > 0;) {
        const RecordedKernel *kernel = &playback->kernels.items[index];
        if (kernel->ended == 0) {
            OWNED row = Py_BuildValue("{sOsOsdsK}", "name", name_at(playback, kernel->name), "library",
                                      name_at(playback, kernel->library), "time", seconds_of(kernel->began),
                                      "instruction", (unsigned long long)kernel->instruction);
            return row == NULL || recorded_place(playback, row, kernel->place, kernel->line) < 0 ? NULL
                                                                                                 : Py_NewRef(row);
        }
    }
    Py_RETURN_NONE;
}

PyObject *playback_facts(Playback *playback) {
    playback_check(playback);
    OWNED facts = PyDict_Copy(playback->facts);
    int status = add_fields(
        facts, Py_BuildValue("{si sN sd sd sK sI sI sK sO sK sK sN sN}", "format", playback->format, "path",
                             string_from(playback->slice_reader.folder), "began", seconds_of(playback->began), "ended",
                             seconds_of(playback->ended), "instructions", (unsigned long long)playback->instructions,
                             "events", playback->events.count + playback->omitted_events, "steps",
                             playback->steps.count + playback->omitted_steps, "bytes",
                             (unsigned long long)playback->slice_reader.size, "cut_off",
                             playback->is_cut_off ? Py_True : Py_False, "unknown_records",
                             (unsigned long long)playback->unknown_records, "dropped_instructions",
                             (unsigned long long)playback->dropped_instructions, "problems",
                             PySequence_List(playback->problems), "kernel", playback_running_kernel(playback)));
    return status < 0 ? NULL : Py_NewRef(facts);
}

PyObject *playback_event(Playback *playback, uint32_t index) {
    const Item *item = &playback->items.items[playback->events.items[index].item];
    const RecordedCall *call = &playback->calls.items[item->call];
    OWNED_AS(EventRecord) event = recorded_event(playback, index);
    OWNED row =
        event ? struct_to_ordered_data(event, IN_EXPORT, "number event reason translator message hint detail") : NULL;
    if (row == NULL) {
        return NULL;
    }
    int status = add_fields(row, Py_BuildValue("{sdsOslslsKsl}", "time", seconds_of(item->time), "rank",
                                               or_none(field(playback->facts, "rank")), "thread", call->thread + 1L,
                                               "step", call->step + 1L, "instruction", (unsigned long long)item->before,
                                               "cause", event->cause));
    return status < 0 ? NULL : Py_NewRef(row);
}

static PyObject *steps_of(const CauseHistory *history) {
    OWNED steps = PyList_New(0);
    for (uint32_t index = 0; index < history->steps.count; index++) {
        const StepCount *counted = &history->steps.items[index];
        if (list_add(steps, Py_BuildValue("(lI)", counted->step + 1L, counted->count)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(steps);
}

const CauseTotals *playback_cause_totals(Playback *playback) {
    return totals_up_to(playback, playback->items.count) < 0 ? NULL : &playback->cause_totals;
}

RecordedHistory playback_cause_history(Playback *playback, const EventRecord *first) {
    const RecordedEvent *event = &playback->events.items[first->number - 1];
    const Item *item = &playback->items.items[event->item];
    const CauseHistory *history = &playback->causes.items[event->cause].history;
    return (RecordedHistory){.first = {(long)item->before, history->first_number},
                             .first_time = seconds_of(item->time),
                             .last_time = seconds_of(history->last_time),
                             .steps = steps_of(history)};
}

PyObject *playback_call_name(Playback *playback, const RecordedCall *call) {
    return call->routine == NOWHERE ? name_at(playback, call->name) : recorded_routine(playback, call->routine)->name;
}

PyObject *playback_step(Playback *playback, uint32_t index, const StepTotals *totals) {
    const RecordedStep *step = &playback->steps.items[index];
    const RecordedCall *call = step->call == NOWHERE ? NULL : &playback->calls.items[step->call];
    uint32_t routine = call ? call->routine : NOWHERE;
    OWNED row = Py_BuildValue(
        "{sl sO sl sd sN sO sN sK sl sl sl sl sl}", "step", index + 1L, "translator",
        name_at(playback, step->translator), "thread", step->thread + 1L, "time", seconds_of(step->began), "seconds",
        step->ended ? PyFloat_FromDouble(seconds_of(step->ended - step->began)) : Py_NewRef(Py_None), "finished",
        step->is_finished ? Py_True : Py_False, "first_instruction",
        totals->instructions ? PyLong_FromUnsignedLongLong(totals->first_instruction) : Py_NewRef(Py_None),
        "instructions", (unsigned long long)totals->instructions, "graphs", totals->graphs, "hits", totals->hits,
        "breaks", totals->breaks, "fallbacks", totals->fallbacks, "misses", totals->misses);
    if (row == NULL ||
        recorded_place(playback, row, routine,
                       routine == NOWHERE ? -1 : recorded_routine(playback, routine)->first_line) < 0 ||
        field_set(row, "function", Py_NewRef(call ? playback_call_name(playback, call) : Py_None)) < 0) {
        return NULL;
    }
    return Py_NewRef(row);
}

PyObject *playback_graphs(Playback *playback) {
    return totals_up_to(playback, playback->items.count) < 0 ? NULL : PySequence_List(playback->cause_totals.graphs);
}

int playback_seek(Playback *playback, RecordedPosition position, Target *target) {
    for (uint32_t index = 0; index < playback->routines.count;
         index++) { /* Source files are shared, and another playback may have given them its own text since. */
        if (playback->routines.items[index].routine != NULL) {
            (void)recorded_file(playback, playback->routines.items[index].routine->file->name);
        }
    }
    *target = (Target){&playback_target_type, playback};
    return cursor_seek(playback, position);
}

uint32_t playback_thread(const Playback *playback) {
    const Item *item = cursor_item(playback);
    return item ? playback->calls.items[item->call].thread : NOWHERE;
}
