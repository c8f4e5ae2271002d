/* debugger/reports/traces/perfetto.c: a recording in the JSON of Chrome's trace events, written as it is read. */
#include "debugger/reports/traces/export.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/json.h"
#include "debugger/trace/read/reader.h"

enum { TRACE_FORMAT = 1 };

typedef struct {
    FILE *file;
    Playback *playback;
    int process;
    uint64_t origin; /* Times count from here, since a double has too few digits for microseconds since 1970. */
    bool has_events;
} Trace;

/* Writes all of an event but its closing brace, so that more may follow. `name` is a str, or None. */
static int begin_event(Trace *trace, char phase, const char *category, PyObject *name, uint32_t thread, uint64_t time) {
    OWNED quoted = json_text(name != NULL && PyUnicode_Check(name) ? name : Py_None, JSON_LINE);
    if (quoted == NULL) {
        return -1;
    }
    int64_t since = (int64_t)(time - trace->origin);
    (void)fprintf(trace->file, "%s\n{\"ph\":\"%c\",\"cat\":\"%s\",\"name\":%s,\"pid\":%d,\"tid\":%u,\"ts\":%.3f",
                  trace->has_events ? "," : "", phase, category,
                  name != NULL && PyUnicode_Check(name) ? PyUnicode_AsUTF8(quoted) : "\"(unknown)\"", trace->process,
                  thread + 1, (double)since / 1000);
    trace->has_events = true;
    return 0;
}

/* Steals `arguments`. */
static int end_event(Trace *trace, PyObject *arguments) {
    OWNED owned = arguments;
    OWNED text = json_text(owned, JSON_LINE);
    if (text != NULL) {
        (void)fprintf(trace->file, ",\"args\":%s}", PyUnicode_AsUTF8(text));
    }
    return text ? 0 : -1;
}

static int write_slice(Trace *trace, const char *category, PyObject *name, uint32_t thread, uint64_t began,
                       uint64_t ended, PyObject *arguments) {
    OWNED owned = arguments;
    if (owned == NULL || begin_event(trace, 'X', category, name, thread, began) < 0) {
        return -1;
    }
    (void)fprintf(trace->file, ",\"dur\":%.3f",
                  (double)(Py_MAX(ended ? ended : trace->playback->ended, began) - began) / 1000);
    return end_event(trace, Py_NewRef(owned));
}

static int write_mark(Trace *trace, const char *category, PyObject *name, uint32_t thread, uint64_t time,
                      PyObject *arguments) {
    OWNED owned = arguments;
    if (owned == NULL || begin_event(trace, 'i', category, name, thread, time) < 0) {
        return -1;
    }
    (void)fputs(",\"s\":\"t\"", trace->file);
    return end_event(trace, Py_NewRef(owned));
}

static int write_name(Trace *trace, const char *kind, uint32_t thread, const char *name) {
    OWNED shown = string_from(name);
    OWNED what = string_from(kind);
    if (shown == NULL || begin_event(trace, 'M', "__metadata", what, thread, trace->origin) < 0) {
        return -1;
    }
    return end_event(trace, Py_BuildValue("{sO}", "name", shown));
}

static int write_tracks(Trace *trace) {
    const Playback *playback = trace->playback;
    PyObject *facts = playback->facts;
    const char *rank = field(facts, "rank") ? text_format("rank %ld, ", field_number(facts, "rank")) : "";
    int status =
        write_name(trace, "process_name", 0,
                   text_format("%sprocess %s on %s", rank, field_text(facts, "pid"), field_text(facts, "host")));
    for (uint32_t index = 0; status == 0 && index < playback->threads.count; index++) {
        PyObject *name = name_at(playback, playback->threads.items[index].name);
        status = write_name(trace, "thread_name", index,
                            name != Py_None ? bytes_of(name) : text_format("thread %u", index + 1));
    }
    return status;
}

/* Writes the steps and their calls. For our own translator a step is its outermost call; for another, a step holds the
 * translations that it caused, if any. */
static int write_steps(Trace *trace) {
    Playback *playback = trace->playback;
    StepTotals *totals = playback_step_totals(playback);
    int status = 0;
    for (uint32_t index = 0; status == 0 && index < playback->steps.count; index++) {
        TEXT_SCOPE;
        const RecordedStep *step = &playback->steps.items[index];
        OWNED row = playback_step(playback, index, &totals[index]);
        OWNED name = row ? string_from(text_format("step %u%s%s", index + 1, field(row, "function") ? ": " : "",
                                                   field_text(row, "function")))
                         : NULL;
        if (name == NULL || export_progress(playback, index, 2ULL * playback->steps.count) < 0) {
            status = -1;
        } else if (step->call == NOWHERE) {
            status = write_mark(trace, "step", name, step->thread, step->began, Py_NewRef(row));
        } else {
            status = write_slice(trace, "step", name, step->thread, step->began, step->is_finished ? step->ended : 0,
                                 Py_NewRef(row));
        }
    }
    free(totals);
    for (uint32_t index = 0; status == 0 && index < playback->calls.count; index++) {
        const RecordedCall *call = &playback->calls.items[index];
        if (call->began != playback->steps.items[call->step].began) {
            status = write_slice(trace, "translation", playback_call_name(playback, call), call->thread, call->began,
                                 call->ended, Py_BuildValue("{sl}", "step", call->step + 1L));
        }
    }
    return status;
}

static int write_item(Trace *trace, const Item *item) {
    TEXT_SCOPE;
    Playback *playback = trace->playback;
    const RecordedCall *call = &playback->calls.items[item->call];
    if (item->kind == ITEM_EVENT) {
        OWNED event = playback_event(playback, item->index);
        OWNED name =
            event ? string_from(text_format("%s: %s", field_text(event, "event"), field_text(event, "reason"))) : NULL;
        return name ? write_mark(trace, "event", name, call->thread, item->time, Py_NewRef(event)) : -1;
    }
    if (item->kind == ITEM_PIECE || item->kind == ITEM_CHARGE) {
        return 0;
    }
    OWNED outline = item->index == NOWHERE ? PyDict_New() : graph_outline(playback, item->index);
    OWNED name =
        outline
            ? string_from(text_format(item->kind == ITEM_GRAPH ? "record %s" : "hit %s", field_text(outline, "name")))
            : NULL;
    if (name == NULL || item->kind != ITEM_GRAPH) {
        return name ? write_mark(trace, "hit", name, call->thread, item->time,
                                 Py_BuildValue("{sl}", "step", call->step + 1L))
                    : -1;
    }
    /* A graph's time was measured a little before its record was written, so it is clamped to lie within its call. */
    uint64_t length = (uint64_t)(field_real(outline, "seconds") * 1e9);
    uint64_t began = Py_MAX(item->time - Py_MIN(length, item->time), call->began);
    return write_slice(trace, "graph", name, call->thread, Py_MIN(began, item->time), item->time, Py_NewRef(outline));
}

static int write_stream(Trace *trace) {
    Playback *playback = trace->playback;
    int status = write_tracks(trace) < 0 ? -1 : write_steps(trace);
    for (uint32_t index = 0; status == 0 && index < playback->items.count; index++) {
        status = export_progress(playback, playback->items.count + index, 2ULL * playback->items.count) < 0
                     ? -1
                     : write_item(trace, &playback->items.items[index]);
    }
    for (uint32_t index = 0; status == 0 && index < playback->kernels.count; index++) {
        const RecordedKernel *kernel = &playback->kernels.items[index];
        status =
            write_slice(trace, "kernel", name_at(playback, kernel->name), kernel->thread, kernel->began, kernel->ended,
                        Py_BuildValue("{sOsO}", "library", name_at(playback, kernel->library), "returned",
                                      kernel->ended ? Py_True : Py_False));
    }
    return status;
}

/* When the first of the streams began. */
static uint64_t find_origin(PyObject *streams) {
    uint64_t origin = UINT64_MAX;
    FOR_EACH(stream, streams) {
        Playback *playback = playback_open(bytes_of(stream));
        origin = playback ? Py_MIN(origin, playback->began) : origin;
        playback_close(playback);
        PyErr_Clear();
    }
    return origin;
}

int export_perfetto(PyObject *streams, const char *path) {
    AtomicFile atomic_file;
    if (atomic_file_begin(&atomic_file, path) < 0) {
        return -1;
    }
    Trace trace = {atomic_file.file, .origin = find_origin(streams)};
    (void)fprintf(atomic_file.file,
                  "{\"otherData\":{\"sotdb_format\":%d,\"began\":%.6f},\"displayTimeUnit\":\"ms\",\"traceEvents\":[",
                  TRACE_FORMAT, seconds_of(trace.origin));
    int status = 0;
    for (Py_ssize_t index = 0; status == 0 && index < length_of(streams) && !ferror(atomic_file.file); index++) {
        trace.process++;
        trace.playback = export_open(item_at(streams, index));
        status = trace.playback ? write_stream(&trace) : export_skip(streams);
        playback_close(trace.playback);
    }
    (void)fputs("\n]}\n", atomic_file.file);
    if (status < 0) {
        atomic_file_abandon(&atomic_file);
        return -1;
    }
    return atomic_file_finish(&atomic_file);
}
