/* debugger/reports/traces/perfetto.c: a recording in the JSON of Chrome's trace events, written as it is read. */
#include "debugger/reports/traces/export.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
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
                  (double)(Py_MAX(ended ? ended : trace_overview(trace->playback).ended, began) - began) / 1000);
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

/* For our own translator a step is its outermost call; for another, a step holds the translations that it caused. */
static int write_step(Trace *trace, const TraceItem *step) {
    OWNED row = trace_describe(trace->playback, step);
    if (row == NULL) {
        return -1;
    }
    OWNED name = string_from(
        text_format("step %u%s%s", step->index + 1, field(row, "function") ? ": " : "", field_text(row, "function")));
    if (!step->has_call) {
        return name ? write_mark(trace, "step", name, step->thread, step->began, Py_NewRef(row)) : -1;
    }
    uint64_t ended = step->is_finished ? step->ended : 0;
    return name ? write_slice(trace, "step", name, step->thread, step->began, ended, Py_NewRef(row)) : -1;
}

static int write_event(Trace *trace, const TraceItem *item) {
    OWNED event = trace_describe(trace->playback, item);
    OWNED name =
        event ? string_from(text_format("%s: %s", field_text(event, "event"), field_text(event, "reason"))) : NULL;
    return name ? write_mark(trace, "event", name, item->thread, item->began, Py_NewRef(event)) : -1;
}

static int write_graph_or_hit(Trace *trace, const TraceItem *item) {
    OWNED outline = trace_describe(trace->playback, item);
    const char *verb = item->kind == TRACE_GRAPH ? "record" : "hit";
    OWNED name = outline ? string_from(text_format("%s %s", verb, field_text(outline, "name"))) : NULL;
    if (name == NULL) {
        return -1;
    }
    if (item->kind == TRACE_HIT) {
        return write_mark(trace, "hit", name, item->thread, item->began,
                          Py_BuildValue("{sl}", "step", item->step + 1L));
    }
    /* A graph's time was measured a little before its record was written, so it is clamped to lie within its call. */
    uint64_t ended = item->began, length = (uint64_t)(field_real(outline, "seconds") * 1e9);
    uint64_t began = Py_MAX(ended - Py_MIN(length, ended), item->call_began);
    return write_slice(trace, "graph", name, item->thread, Py_MIN(began, ended), ended, Py_NewRef(outline));
}

static int write_item(Trace *trace, const TraceItem *item) {
    TEXT_SCOPE;
    switch (item->kind) {
    case TRACE_THREAD:
        return write_name(trace, "thread_name", item->index,
                          item->name != Py_None ? bytes_of(item->name) : text_format("thread %u", item->index + 1));
    case TRACE_STEP:
        return write_step(trace, item);
    case TRACE_CALL:
        if (item->begins_step) {
            return 0;
        }
        return write_slice(trace, "translation", item->name, item->thread, item->began, item->ended,
                           Py_BuildValue("{sl}", "step", item->step + 1L));
    case TRACE_EVENT:
        return write_event(trace, item);
    case TRACE_KERNEL:
        return write_slice(
            trace, "kernel", item->name, item->thread, item->began, item->ended,
            Py_BuildValue("{sOsO}", "library", item->library, "returned", item->ended ? Py_True : Py_False));
    default:
        return write_graph_or_hit(trace, item);
    }
}

static int write_stream(Trace *trace) {
    PyObject *process = trace_overview(trace->playback).process;
    const char *rank = field(process, "rank") ? text_format("rank %ld, ", field_number(process, "rank")) : "";
    int status =
        write_name(trace, "process_name", 0,
                   text_format("%sprocess %s on %s", rank, field_text(process, "pid"), field_text(process, "host")));
    TraceItem item;
    for (TraceIterator all = {trace->playback, TRACE_ALL}; status == 0 && trace_next(&all, &item);) {
        status = export_progress(trace->playback, all.done, all.total) < 0 ? -1 : write_item(trace, &item);
    }
    return status;
}

/* When the first of the streams began. */
static uint64_t find_origin(PyObject *streams) {
    uint64_t origin = UINT64_MAX;
    FOR_EACH(stream, streams) {
        Playback *playback = playback_open(bytes_of(stream));
        origin = playback ? Py_MIN(origin, trace_overview(playback).began) : origin;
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
