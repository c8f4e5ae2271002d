/* debugger/targets/native/native.c: answers the session's questions from our own executor's frames, and turns the
 * translator's Observer callbacks into reports. */
#include "debugger/targets/native/native.h"

#include "debugger/session/breakpoints.h"
#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/session/steps.h"
#include "debugger/support/memory.h"
#include "debugger/support/progress_line.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "debugger/target/checks.h"
#include "debugger/target/plain_graph.h"
#include "debugger/target/sizes.h"
#include "debugger/targets/native/inputs.h"
#include "debugger/trace/write/trace_writer.h"
#include "translator/inspect.h"
#include "translator/translator.h"

static struct {
    Attention wanted;
    bool has_size_catchpoint;
    Observer observer;
} watching;

static _Thread_local struct {
    /* The causes to charge for translation time, which goes to the event that made it necessary. A break is reported
     * before the graph that it ends is complete, so its own charge waits for the graph after that. */
    struct {
        long current, next;
    } charges;
    /* A GuardMiss comes before its frame's current instruction has been announced; every other stop, after. */
    bool before_instruction;
    /* The exception that is passing from callee to caller. Its address is only compared. */
    struct {
        const void *exception;
        uint64_t caller;
    } passing;
    ChangedInput changed_input;
    /* How much of a graph has been looked through for `catch size`. The graph's address is only compared. */
    struct {
        const void *graph;
        uint32_t statements;
        long constraints;
    } searched;
} per_thread;

PyObject *native_capture_as_compiler(PyObject *callable, bool fullgraph, PyObject *backend, PyObject *framework) {
    /* The program's own backend is used only when it is the thing to be checked. */
    backend = backend_settings.checks && backend_settings.preset == NULL ? backend : NULL;
    return translator_capture(
        callable,
        (CaptureOptions){.fullgraph = fullgraph, .compiling = true, .backend = backend, .framework = framework});
}

/* ---- Answers ---- */

static Frame *frame_at(Target *target, int level) {
    Frame *frame = translation_frame(target->handle);
    for (frame = frame ? frame_visible(frame) : NULL; frame != NULL && level > 0; level--) {
        frame = frame->caller ? frame_visible(frame->caller) : NULL;
    }
    return frame;
}

static int view_frame(Frame *frame, TargetFrame *view) {
    *view = (TargetFrame){.routine = routine_for(frame->code),
                          .offset = frame_annotation(frame)->offset,
                          .line = frame_annotation(frame)->position.line,
                          .opname = opcode_name(frame_instruction(frame)->opcode),
                          .depth = frame->depth,
                          .serial = frame->serial};
    return view->routine ? 1 : -1;
}

static int native_frame(Target *target, int level, TargetFrame *view) {
    Frame *frame = frame_at(target, level);
    return frame ? view_frame(frame, view) : 0;
}

/* A captured method or module is entered through the prelude, whose variables are then all that there is to show. */
static PyObject *native_locals(Target *target, int level) {
    Frame *frame = frame_at(target, level);
    frame = frame ? frame : translation_frame(target->handle);
    return frame ? frame_locals(frame) : PyDict_New();
}

static PyObject *native_globals(Target *target, int level) {
    Frame *frame = frame_at(target, level);
    return frame ? Py_NewRef(frame_globals(frame)) : PyDict_New();
}

static PyObject *native_stack(Target *target, int level) {
    Frame *frame = frame_at(target, level);
    OWNED stack = PyList_New(0);
    OWNED empty = PyUnicode_FromString("NULL");
    for (int slot = frame ? frame_stack_base(frame) : 0; frame != NULL && slot < frame->top; slot++) {
        if (list_add(stack, frame->slots[slot] ? Py_NewRef(frame->slots[slot]) : target_placeholder(empty)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(stack);
}

static PyObject *native_symbol(Target *target, PyObject *value) {
    return translation_symbol(target->handle, value);
}

static PyObject *native_origin(Target *target, PyObject *value) {
    return translation_origin(target->handle, value);
}

static PyObject *native_called(Target *target) {
    return translation_callable(target->handle);
}

static PyObject *native_graph(Target *target) {
    return translation_graph(target->handle);
}

static PyObject *native_graph_text(PyObject *graph) {
    OWNED summary = graph_summary(graph);
    return summary == NULL || field_set(summary, "statements", graph_statements(graph)) < 0
               ? NULL
               : plain_graph_text(summary, true);
}

static PyObject *native_graph_part(PyObject *graph, GraphPart part) {
    static PyObject *(*const readers[])(PyObject *) = {
        [GRAPH_SUMMARY] = graph_summary, [GRAPH_STATEMENTS] = graph_statements, [GRAPH_GUARDS] = graph_guards,
        [GRAPH_EFFECTS] = graph_effects, [GRAPH_TEXT] = native_graph_text,
    };
    return part < COUNT_OF(readers) ? readers[part](graph) : sizes_of_own_graph(native_graph_part, graph, part);
}

static PyObject *native_opcode_counts(void) {
    const uint64_t *counts = translator_opcode_counts();
    OWNED rows = PyList_New(0);
    for (int opcode = 0; opcode <= UINT8_MAX; opcode++) {
        if (counts[opcode] > 0 &&
            list_add(rows, Py_BuildValue("(sK)", opcode_name(opcode), (unsigned long long)counts[opcode])) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

static PyObject *native_reasons(void) {
    OWNED reasons = PyDict_New();
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        const ReasonDescription *description = &reason_descriptions[reason];
        if (field_set(reasons, description->name, string_from(event_kind_names[description->kind])) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(reasons);
}

static void remember_position(Frame *frame) {
    const Annotation *annotation = frame_annotation(frame);
    frame->observer_instruction = annotation->offset;
    if (annotation->position.line >= 0) {
        frame->observer_line = annotation->position.line;
    }
}

/* Brings the frames' positions up to date, since those that were not being watched have not kept track. */
static void native_stopped(Target *target) {
    Frame *frame = translation_frame(target->handle);
    for (frame = frame && per_thread.before_instruction ? frame->caller : frame; frame != NULL; frame = frame->caller) {
        remember_position(frame);
    }
}

/* ---- Reports ---- */

static bool watches_code(Code *code) {
    if (code->hidden || watching.wanted.operations || watching.has_size_catchpoint || watching.wanted.exceptions) {
        return !code->hidden;
    }
    Routine *routine = routine_for(code);
    PyErr_Clear();
    return routine != NULL && debugger_watches(routine);
}

/* Whether a catchpoint matches this reason. A stop at a break shows the graph's sizes, which only the executor finds
 * out for this call. */
static bool catches_reason(Reason reason) {
    TEXT_SCOPE;
    const ReasonDescription *description = &reason_descriptions[reason];
    OWNED numbers = breakpoints_enabled_count(BREAKPOINT_EVENT) > 0
                        ? breakpoints_matching_event(description->kind, description->name)
                        : NULL;
    return numbers != NULL;
}

static int report_step(Translation *translation, Frame *frame) {
    TargetStep step = {.previous_offset = frame->observer_instruction, .previous_line = frame->observer_line};
    if (view_frame(frame, &step.frame) < 0) {
        PyErr_Clear();
        return 0;
    }
    if (frame->current < frame->code->body) {
        return 0;
    }
    if (step.previous_offset < 0) {
        step.entering = frame->current == frame->code->body;
        step.previous_line = step.entering ? -1 : frame->code->annotations[frame->current - 1].position.line;
    }
    remember_position(frame);
    return debugger_step(&(Target){&native_target_type, translation}, &step);
}

/* The translator does not tell a check of a size from any other, so the graph is asked after each. */
static int report_constraints(Translation *translation) {
    OWNED graph = translation_graph(translation);
    if (graph != per_thread.searched.graph) {
        per_thread.searched.graph = graph;
        per_thread.searched.constraints = per_thread.searched.statements = 0;
    }
    bool has_check = graph != Py_None && graph_has_new_check(graph, &per_thread.searched.statements);
    OWNED constraints = has_check ? native_graph_part(graph, GRAPH_CONSTRAINTS) : NULL;
    PyErr_Clear();
    int status = 0;
    per_thread.before_instruction = true;
    while (status == 0 && per_thread.searched.constraints < length_of(constraints)) {
        status = debugger_constraint(&(Target){&native_target_type, translation}, per_thread.searched.constraints++);
    }
    per_thread.before_instruction = false;
    return status;
}

static int on_instruction(Translation *translation, Frame *frame) {
    if (watching.has_size_catchpoint) {
        return report_constraints(translation) < 0 ? -1 : report_step(translation, frame);
    }
    const Routine *routine = (const Routine *)(uintptr_t)frame->code->observer_note;
    if (routine != NULL && debugger_ignores(routine)) {
        /* From now on the executor does not even ask. */
        frame->code->ignored_in = stepping_generation;
        return 0;
    }
    return report_step(translation, frame);
}

static int on_operation(Translation *translation, const char *name, PyObject *result) {
    return debugger_operation(&(Target){&native_target_type, translation}, name, result);
}

static int on_exception(Translation *translation, Frame *frame, PyObject *exception) {
    bool raised = per_thread.passing.exception != exception || per_thread.passing.caller != frame->serial;
    per_thread.passing.exception = exception;
    per_thread.passing.caller = frame->caller ? frame->caller->serial : 0;
    /* The prelude may yet catch the exception, so it counts as raised only when it leaves the prelude. */
    if (frame->code->hidden) {
        per_thread.passing.exception = raised ? NULL : exception;
        return 0;
    }
    return debugger_exception(&(Target){&native_target_type, translation}, exception, raised);
}

static int on_breakpoint(Translation *translation) {
    return debugger_breakpoint(&(Target){&native_target_type, translation});
}

static Span span_at(const Code *code, int index) {
    Position position = code->annotations[index].position;
    return (Span){position.line, position.end_line, position.column, position.end_column};
}

Span native_span(const Code *code, int index) {
    Span span = span_at(code, index);
    if (span.line < 0) {
        span.line = code->object->co_firstlineno;
    } else if (index > 0 && strstr(opcode_name(code->instructions[index].opcode), "JUMP") != NULL) {
        span = span_of_test(span, span_at(code, index - 1));
    }
    return span;
}

/* Of the frames in which a guard was made, the translator keeps the innermost and the nearest outside the libraries. */
static void note_guard_stack(EventRecord *record, const Event *event) {
    if (event->code != NULL && event->code->is_library && event->model_code != NULL) {
        const PyCodeObject *model = event->model_code->object;
        int line = native_span(event->model_code, event->model_instruction).line;
        OWNED_AS(Location) inner = event_location(record);
        OWNED_AS(Location) outer = location_new(model->co_filename, line, model->co_name);
        if (add_struct(&record->stack, inner) < 0 || add_struct(&record->stack, outer) < 0) {
            PyErr_Clear();
        }
    }
}

static int on_event(Translation *translation, const Event *event) {
    const ReasonDescription *description = &reason_descriptions[event->reason];
    OWNED_AS(EventRecord)
    record = event_new(description->kind, description->name, description->message, description->hint);
    if (record == NULL) {
        PyErr_Clear();
        return 0;
    }
    if (event->code != NULL) {
        record->file = Py_NewRef(event->code->object->co_filename);
        record->function = Py_NewRef(event->code->object->co_name);
        event_set_span(record, native_span(event->code, event->instruction));
    }
    if (check_settings.is_on && event->reason == REASON_BACKEND_MISMATCH) { /* One kind for every wrong result. */
        record->kind = EVENT_MISMATCH;
    }
    record->detail = Py_XNewRef(event->detail);
    record->source = Py_XNewRef(event->source);
    record->old_value = Py_XNewRef(event->old_value);
    record->new_value = Py_XNewRef(event->new_value);
    record->dimension = event->dimension;
    record->grouping = reason_grouping(event->reason);
    record->cached = event->cached;
    note_guard_stack(record, event);
    changed_input_explain(&per_thread.changed_input, translation, record);
    per_thread.before_instruction = record->kind == EVENT_GUARD_MISS;
    int status = debugger_event(&(Target){&native_target_type, translation}, record, event->subject);
    per_thread.before_instruction = false;
    changed_input_note(&per_thread.changed_input, record);
    debugger_charge(record->cause, COST_FAILURE, event->is_fatal);
    *(record->kind == EVENT_GUARD_MISS || record->cached ? &per_thread.charges.current : &per_thread.charges.next) =
        record->cause;
    return status;
}

static void on_recorded(Translation *translation, PyObject *graph) {
    debugger_graph(&native_target_type, graph);
    if (per_thread.charges.current != 0) {
        OWNED summary = graph_summary(graph);
        PyErr_Clear();
        debugger_charge(per_thread.charges.current, COST_SECONDS, field_real(summary, "seconds"));
        debugger_charge(per_thread.charges.current, COST_GRAPHS, 1);
    }
    per_thread.charges.current = per_thread.charges.next;
    per_thread.charges.next = 0;
}

static void on_began(Translation *translation) {
    per_thread.charges.current = per_thread.charges.next = 0;
    per_thread.changed_input = (ChangedInput){0};
    per_thread.searched.graph = NULL;
    debugger_began(&(Target){&native_target_type, translation});
}

static void on_compiling(bool begins) {
    progress_line_set(begins ? "the backend has a graph" : NULL);
}

static void on_ended(Translation *translation) {
    debugger_ended(&(Target){&native_target_type, translation});
}

/* Each callback costs the translator something, so only those that are needed are set. The one for psdb.breakpoint()
 * costs nothing, and is always there. */
static void native_attend(Attention attention) {
    watching.has_size_catchpoint = attention.events && breakpoints_enabled_count(BREAKPOINT_SIZE) > 0;
    attention.instructions |= watching.has_size_catchpoint;
    watching.wanted = attention;
    stepping_generation++;
    watching.observer = (Observer){
        .watches = attention.instructions || attention.operations || attention.exceptions ? watches_code : NULL,
        .catches = attention.events ? catches_reason : NULL,
        .instruction = attention.instructions ? on_instruction : NULL,
        .operation = attention.operations ? on_operation : NULL,
        .event = attention.events ? on_event : NULL,
        .exception = attention.exceptions || attention.history ? on_exception : NULL,
        .breakpoint = on_breakpoint,
        .compiling = attention.events && session.launched && !session.forked ? on_compiling : NULL,
        .admits = steps_limit() > 0 ? debugger_admit_call : NULL,
        .recorded = attention.events ? on_recorded : NULL,
        .began = attention.events ? on_began : NULL,
        .ended = attention.events ? on_ended : NULL,
        .kernel = attention.events ? debugger_kernel : NULL,
    };
    translator_observe(&watching.observer);
    writer_follow_native(attention.history);
    observer_wants_instructions = attention.instructions;
}

const TargetType native_target_type = {
    .name = "sotdb",
    .writes_own_steps = true,
    .frame = native_frame,
    .locals = native_locals,
    .globals = native_globals,
    .stack = native_stack,
    .symbol = native_symbol,
    .origin = native_origin,
    .stopped = native_stopped,
    .graph = native_graph,
    .called = native_called,
    .graph_part = native_graph_part,
    .graph_source = graph_source,
    .caches = translator_caches,
    .opcode_counts = native_opcode_counts,
    .reasons = native_reasons,
    .attend = native_attend,
};
