/* debugger/trace/write/follow_native.c: follows our own translator's graphs, operations and segments. */
#include "debugger/trace/write/follow_native.h"

#include "debugger/session/breakpoints.h"
#include "debugger/support/memory.h"
#include "debugger/target/describe_value.h"
#include "debugger/trace/write/definitions.h"
#include "debugger/trace/write/following.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/value_snapshots.h"

#include <math.h>

enum { MOST_EXAMINED_BYTES = 64 << 10 };

static uint64_t place_of_site(Site site) {
    Routine *routine = site.code ? routine_for(site.code) : NULL;
    return routine ? routine_number(routine) : 0;
}

/* A segment's graph number in the current stream, or 0. `trace_note` holds the stream's generation in its upper half,
 * and the number in its lower half. */
static uint64_t number_in_note(const Segment *segment) {
    return segment->trace_note >> 32 == trace_writer.generation ? (uint32_t)segment->trace_note : 0;
}

/* ---- The graph ---- */

static RowPlace row_place(Site site) {
    return site.code ? (RowPlace){place_of_site(site), site_line(site), site.code->annotations[site.instruction].offset}
                     : (RowPlace){0, -1, -1};
}

static void on_row(const Row *row) {
    RowPlace place = row_place(row->site);
    uint64_t size = slices_unpacked_size();
    write_row((RowKind)row->kind, row->key, place, row->buffer.text.bytes, row->ends, row->field_count);
    writer_extend_scene(slices_unpacked_size() - size);
}

static const RowTaker row_visitor = {on_row, native_follow_guard};

static void begin_graph(OpenTranslation *ongoing, bool is_whole) {
    ongoing->graph = ++trace_writer.graph_count;
    ongoing->is_whole = is_whole;
    ongoing->is_named = false;
    row_progress_restart(&ongoing->rows);
}

bool native_enter_scene(OpenTranslation *ongoing) {
    const SegmentBuilder *builder = ((Translation *)ongoing->target.handle)->builder;
    if (builder != NULL && ongoing->graph == 0) {
        begin_graph(ongoing, false);
    }
    /* A call that has run the program's code unseen may have changed any value that the scene has. */
    if (builder != NULL && trace_writer.ongoing == ongoing && trace_writer.unseen_calls != builder->unseen_calls) {
        writer_end_scene();
    }
    if (!writer_scene(ongoing, builder ? ongoing->graph : 0)) {
        return false;
    }
    snapshots_begin(builder, NULL);
    if (builder == NULL) {
        return true;
    }
    trace_writer.unseen_calls = builder->unseen_calls;
    if (!ongoing->is_named) {
        const Segment *segment = builder->segment;
        uint64_t place = place_of_site(segment->start);
        write_graph_name(text_format("SIR_%d", segment->number), place, place ? site_line(segment->start) : -1);
        ongoing->is_named = true;
    }
    rows_advance(ongoing->target.handle, &ongoing->rows, &row_visitor);
    return true;
}

uint64_t native_graph_of_event(OpenTranslation *ongoing) {
    const Translation *translation = ongoing->target.handle;
    return translation->graph != NULL && translation->builder == NULL ? number_in_note(translation->graph) : 0;
}

/* ---- Operations and segments ---- */

/* Looks for NaNs and infinities in a small NumPy array, which costs less than computing the array did. */
static Finiteness examine_buffer(PyObject *array) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(array) || PyObject_GetBuffer(array, &view, PyBUF_ANY_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return NOT_EXAMINED;
    }
    bool is_float = strcmp(view.format, "f") == 0, is_double = strcmp(view.format, "d") == 0;
    bool is_skipped = is_float || is_double ? view.len > MOST_EXAMINED_BYTES : strpbrk(view.format, "efdg") != NULL;
    int found = is_skipped ? NOT_EXAMINED : FINITE;
    for (Py_ssize_t start = 0; (is_float || is_double) && found != NOT_EXAMINED && start < view.len;
         start += view.itemsize) {
        union {
            float narrow;
            double wide;
        } element;
        if (is_float) {
            memcpy(&element.narrow, (char *)view.buf + start, sizeof(float));
        } else {
            memcpy(&element.wide, (char *)view.buf + start, sizeof(double));
        }
        double number = is_float ? element.narrow : element.wide;
        if (!isfinite(number)) {
            found |= isnan(number) ? HAS_NAN : HAS_INFINITY;
        }
    }
    PyBuffer_Release(&view);
    return found;
}

static Finiteness examine(const char *name, PyObject *result) {
    /* Such an array's memory is not initialised. */
    if (result == Py_None || (name != NULL && strstr(name, "empty") != NULL)) {
        return FINITE;
    }
    Finiteness found = examine_buffer(result);
    if (found != NOT_EXAMINED || (!writer_wants_operations() && breakpoints_enabled_count(BREAKPOINT_NAN) == 0)) {
        return found;
    }
    int kinds = value_non_finite(result);
    return (kinds & VALUE_HAS_NAN ? HAS_NAN : 0) | (kinds & VALUE_HAS_INFINITY ? HAS_INFINITY : 0);
}

static void refresh_if_older(const Segment *segment, Register number) {
    const Node *node = &segment->nodes.items[number];
    if (node->is_array && node->object != NULL && !is_latest_result(segment, node)) {
        value_snapshot_refresh(node->object);
    }
}

/* Refreshes the snapshots of arrays whose shape or dtype an operation in place may have changed. Such an operation
 * returns the array, or several; or returns nothing, as `array.shape = ...` does. */
static void refresh_arrays_written(const SegmentBuilder *builder, PyObject *result) {
    const Segment *segment = builder->segment;
    if (PyTuple_Check(result)) {
        for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(result); index++) {
            refresh_if_older(segment, register_of(builder, PyTuple_GET_ITEM(result, index)));
        }
    } else if (result != Py_None) {
        refresh_if_older(segment, register_of(builder, result));
    } else if (builder->failure == REASON_NONE) {
        const Statement *statement = &segment->statements.items[segment->statements.count - 1];
        Operand first = statement->operand_count > 0 ? segment->operands.items[statement->first_operand] : 0;
        refresh_if_older(segment, Py_MAX(first, 0));
    }
}

static void on_operation(Translation *translation, const char *name, PyObject *result) {
    TEXT_SCOPE;
    OpenTranslation *ongoing = writer_enter(translation);
    if (ongoing != NULL) {
        if (native_catch_up(ongoing)) {
            refresh_arrays_written(translation->builder, result);
            write_operation(name, snapshot_value(result, SLOT_DEPTH), examine(name, result));
        }
        writer_leave();
    }
}

static void on_segment_began(Translation *translation) {
    TEXT_SCOPE;
    OpenTranslation *ongoing = writer_enter(translation);
    if (ongoing != NULL) {
        begin_graph(ongoing, true);
        ongoing->after_hit = false;
        if (trace_writer.ongoing == ongoing) {
            writer_end_scene();
        }
        writer_leave();
    }
}

static void write_segment(OpenTranslation *ongoing, Segment *segment, Segment *cached) {
    OWNED end = graph_ending((PyObject *)segment);
    GraphFacts facts = {.place = row_place(trace_writer.dropping ? (Site){0} : segment->start),
                        .operations = segment->operation_count,
                        .seconds = segment->seconds,
                        .is_new = cached == segment,
                        .repeats = cached == NULL || cached == segment ? 0 : number_in_note(cached)};
    graph_count_parts((PyObject *)segment, &facts.guards, &facts.effects);
    facts.name = text_format("SIR_%d", segment->number);
    facts.end = bytes_of(end);
    write_graph(ongoing, &facts);
}

static void on_segment_ended(Translation *translation, PyObject *graph) {
    TEXT_SCOPE;
    PyObject *raised = PyErr_GetRaisedException();
    OpenTranslation *ongoing = writer_enter(translation);
    if (ongoing != NULL) {
        Segment *cached = (Segment *)graph;
        if (ongoing->graph == 0) {
            begin_graph(ongoing, false);
        }
        native_end_frames(ongoing);
        write_segment(ongoing, translation->builder->segment, cached);
        if (cached != NULL && ongoing->is_whole && number_in_note(cached) == 0) {
            cached->trace_note = (uint64_t)trace_writer.generation << 32 | (uint32_t)ongoing->graph;
            const Segment *followed = translation->builder->segment;
            if (followed->nodes.count == cached->nodes.count) { /* Else a hit's registers are not those written. */
                hits_note_graph(ongoing->graph, followed);
            }
        }
        writer_leave();
    }
    PyErr_SetRaisedException(raised);
}

/* Whether the translator may replay `graph` from its cache: false if the stream lacks the instructions that a hit would
 * refer to. A replay may follow at once, so the values on entry are collected here. */
static bool knows(PyObject *graph) {
    TEXT_SCOPE;
    bool is_known = number_in_note((Segment *)graph) != 0;
    OpenTranslation *ongoing = is_known ? writer_enter(this_thread.current) : NULL;
    if (ongoing != NULL) {
        hits_note_entry(ongoing);
        writer_leave();
    }
    return is_known || trace_writer.open_translations == NULL || trace_writer.dropping;
}

static void on_replayed(Translation *translation, PyObject *graph, PyObject *values) {
    TEXT_SCOPE;
    OpenTranslation *ongoing = writer_enter(translation);
    if (ongoing == NULL) {
        return;
    }
    hits_write(ongoing, number_in_note((Segment *)graph), (Segment *)graph, values);
    Frame *frame = frame_visible(translation_frame(translation));
    if (frame != NULL && ((Segment *)graph)->pause.kind != PAUSE_CUT) {
        frame->trace_instruction = frame->current;
        frame->trace_line = -1;
    }
    writer_leave();
}

void writer_follow_native(bool follow) {
    static const TraceHooks native_trace_hooks = {
        native_step, native_hidden_write, on_operation, on_segment_began, on_segment_ended, knows, on_replayed};
    native_steps_initialize();
    translator_set_trace_hooks(follow ? &native_trace_hooks : NULL);
}
