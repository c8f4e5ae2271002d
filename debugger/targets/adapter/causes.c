/* debugger/targets/adapter/causes.c: which event follows from which, and what each has cost.
 *
 * These translators meet one cause many times. A break restarts the frame, each function that was being inlined is then
 * translated as a frame of its own and breaks again, and the rest of each is translated as one more function. All of
 * that time is charged to the break, unless a guard miss made it necessary to do it again. */
#include "debugger/session/breakpoints.h"
#include "debugger/session/reports.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/trace/write/trace_writer.h"

#include <time.h>

double tracing_clock(const Tracing *tracing) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9 - tracing->paused;
}

static void replace_text(char **slot, const char *text) {
    free(*slot);
    *slot = text_copy(text);
}

static const char *name_of(const Tracing *tracing) {
    return text_of(((PyCodeObject *)tracing->code)->co_name);
}

/* ---- What is known of each function ---- */

/* Identifies a function. The code that a translator makes to run in the function's place has the same key. */
static PyObject *function_key(PyObject *code) {
    return Py_BuildValue("(Oi)", ((PyCodeObject *)code)->co_filename, ((PyCodeObject *)code)->co_firstlineno);
}

/* What `notes` has for the function of `code`. Borrowed, or NULL. */
static PyObject *recall(PyObject *notes, PyObject *code) {
    OWNED key = function_key(code);
    PyErr_Clear();
    return key ? PyDict_GetItem(notes, key) : NULL;
}

/* Steals `note`. */
static void remember(PyObject *notes, PyObject *code, PyObject *note) {
    OWNED owned = note;
    OWNED key = owned ? function_key(code) : NULL;
    if (key == NULL || PyDict_SetItem(notes, key, owned) < 0) {
        PyErr_Clear();
    }
}

/* The key of the latest break at a line, or beneath a call there. It also fits the compiled rest of a function, which
 * has a first line of its own. */
static PyObject *line_key(PyObject *code, int line) {
    return Py_BuildValue("(iO)", line, ((PyCodeObject *)code)->co_filename);
}

PyObject *port_breaks_above(const Port *port) {
    OWNED breaks = PyList_New(0);
    OWNED frame = PyDict_GET_SIZE(port->broken) > 0 ? Py_XNewRef(PyEval_GetFrame()) : NULL;
    while (frame != NULL) {
        OWNED code = port_ask(port, "original", "(N)", PyFrame_GetCode((PyFrameObject *)frame));
        if (code == NULL) {
            return NULL;
        }
        PyObject *latest = recall(port->broken, code);
        OWNED key = line_key(code, PyFrame_GetLineNumber((PyFrameObject *)frame));
        PyObject *here = key ? PyDict_GetItem(port->broken, key) : NULL, *note = here ? here : latest;
        if (note != NULL && list_add(breaks, PyTuple_Pack(2, item_at(note, 0), item_at(note, 3))) < 0) {
            return NULL;
        }
        Py_SETREF(frame, (PyObject *)PyFrame_GetBack((PyFrameObject *)frame));
    }
    return Py_XNewRef(breaks);
}

static void find_earlier_cause(Tracing *tracing) {
    PyObject *earlier = recall(tracing->port->broken, tracing->code);
    const char *place = text_of(item_at(earlier, 1));
    if (earlier != NULL && tracing->resumed) {
        tracing->note = text_copy(text_format("resumes %s after the break at %s", name_of(tracing), place));
    } else if (item_at(earlier, 2) == Py_True) {
        tracing->note = text_copy(
            text_format("traces %s again, as a frame of its own: inlining it failed at %s", name_of(tracing), place));
    }
    OWNED breaks = port_breaks_above(tracing->port);
    PyErr_Clear();
    tracing->earlier_cause = Py_MAX(number_of(item_at(item_at(breaks, 0), 0)), 0);
}

/* ---- Translations ---- */

static void decline(Port *port, BreakpointKind kind, const char *command, const char *why) {
    if (breakpoints_enabled_count(kind) > 0 && !(port->declined & 1U << kind)) {
        port->declined |= 1U << kind;
        complain("sotdb: the %s target cannot serve '%s': %s; --native can.", port->type.name, command, why);
    }
}

/* Charges the time since the last charge to `cause`, or to the guard miss if there was one. */
static void charge(Tracing *tracing, long cause) {
    double now = tracing_clock(tracing);
    debugger_charge(tracing->miss_cause ? tracing->miss_cause : cause, COST_SECONDS, now - tracing->charged);
    tracing->charged = now;
}

void tracing_begin(Tracing *tracing, Port *port, PyObject *code, bool resumed) {
    *tracing = (Tracing){.outer = current_tracing, .port = port, .code = Py_NewRef(code), .resumed = resumed};
    tracing->began = tracing->charged = tracing->step_began = tracing_clock(tracing);
    find_earlier_cause(tracing);
    decline(port, BREAKPOINT_NAN, "catch nan", "it traces without values");
    if (!port->runs_python) {
        decline(port, BREAKPOINT_EXCEPTION, "catch exception", "it only simulates the program's exceptions");
    }
    current_tracing = tracing;
    Target target = tracing_target(tracing);
    debugger_began(&target);
}

void tracing_attempt(Tracing *tracing) {
    if (tracing->attempts++ > 0) {
        charge(tracing, tracing->latest_cause);
        const char *reason =
            tracing->latest_place ? text_format(", to stop short of the break at %s", tracing->latest_place) : "";
        replace_text(&tracing->note,
                     text_format("restarted %s (attempt %d)%s", name_of(tracing), tracing->attempts, reason));
    }
}

static void hand_over_graph(Tracing *tracing) {
    const char *end = tracing->latest_place ? text_format("a break at %s", tracing->latest_place) : "return";
    if (field_set(tracing->graph, "end", string_from(end)) == 0 &&
        field_set(tracing->graph, "seconds", PyFloat_FromDouble(tracing_clock(tracing) - tracing->began)) == 0) {
        Target target = tracing_target(tracing);
        writer_graph(&target, tracing->graph);
        debugger_graph(&tracing->port->type, tracing->graph);
    }
    PyErr_Clear();
}

void tracing_end(Tracing *tracing) {
    PyObject *error = PyErr_GetRaisedException();
    /* An export has several obstacles, and the last has not cost it more than the others. */
    charge(tracing, tracing->abandoned && !tracing->port->runs_python ? tracing->latest_cause : tracing->earlier_cause);
    if (tracing->graph != NULL) {
        debugger_charge(tracing->miss_cause ? tracing->miss_cause : tracing->earlier_cause, COST_GRAPHS, 1);
        hand_over_graph(tracing);
    } else {
        debugger_charge(0, COST_DISCARDED, tracing_clock(tracing) - tracing->began);
    }
    if (tracing->outer != NULL) { /* Its time has been counted here. */
        tracing->outer->paused += tracing_clock(tracing) + tracing->paused - tracing->began;
    }
    Target target = tracing_target(tracing);
    debugger_ended(&target);
    current_tracing = tracing->outer;
    tracing_drop_frames(tracing);
    Py_DECREF(tracing->code);
    Py_XDECREF(tracing->miss);
    Py_XDECREF(tracing->operations);
    Py_XDECREF(tracing->graph);
    free(tracing->note);
    free(tracing->latest_place);
    PyErr_SetRaisedException(error);
}

/* ---- Events ---- */

/* A reason that our own translator has too is worded and grouped as it is there. */
static int borrow_description(EventRecord *event) {
    Reason reason = reason_named(bytes_of(event->reason));
    const ReasonDescription *description = &reason_descriptions[reason];
    event->grouping = reason_grouping(reason);
    if ((event->message == NULL && set_member(&event->message, string_from(description->message)) < 0) ||
        (event->hint == NULL && set_member(&event->hint, string_from(description->hint)) < 0)) {
        return -1;
    }
    return event->message ? 0 : set_member(&event->message, Py_NewRef(event->reason));
}

EventRecord *adapter_read_event(PyObject *dict) {
    TEXT_SCOPE;
    OWNED_AS(EventRecord) event = event_new(EVENT_INNER_ERROR, "unknown", NULL, NULL);
    if (event == NULL || struct_from_data(event, dict, IN_ADAPTER) < 0 || borrow_description(event) < 0) {
        PyErr_Clear();
        return NULL;
    }
    if (event->kind == EVENT_CRASH) { /* No translator's kind. */
        event->kind = EVENT_INNER_ERROR;
    }
    return RETAIN(event);
}

/* Marks an event as a consequence of `cause`, unless that is 0. */
static void follow_from(EventRecord *event, long cause) {
    event->cause = cause;
    event->consequence = cause != 0;
}

static bool is_branch(const RoutineInstruction *instruction) {
    return instruction->traits & OPCODE_JUMPS;
}

/* The span to show for an instruction, which may itself have no line. A branch stays on its own line, which is the one
 * in the translator's logs. */
static Span span_near(const Routine *routine, const RoutineInstruction *instruction) {
    while (instruction > routine->instructions && instruction->span.line < 0) {
        instruction--;
    }
    bool is_test = instruction > routine->instructions && is_branch(instruction);
    Span test = is_test ? span_of_test(instruction->span, instruction[-1].span) : instruction->span;
    return test.line == instruction->span.line ? test : instruction->span;
}

/* Gives an event with no place that of the current instruction. Returns the value that is branched on, or NULL. */
static PyObject *locate(Tracing *tracing, EventRecord *event) {
    if (event->file != NULL) {
        return NULL;
    }
    Activation *activation = event->kind == EVENT_GUARD_MISS ? NULL : tracing_innermost(tracing);
    const RoutineInstruction *instruction = activation ? activation_instruction(tracing->port, activation) : NULL;
    const PyCodeObject *code = (PyCodeObject *)(instruction ? activation->code : tracing->code);
    event->file = Py_NewRef(code->co_filename);
    Py_XSETREF(event->function, Py_NewRef(code->co_name));
    event->at_function = instruction == NULL;
    event_set_span(event, instruction ? span_near(activation->routine, instruction)
                                      : (Span){code->co_firstlineno, -1, -1, -1});
    Target target = tracing_target(tracing);
    OWNED stack = instruction && is_branch(instruction) ? target.type->stack(&target, 0) : NULL;
    PyErr_Clear();
    return Py_XNewRef(item_at(stack, length_of(stack) - 1));
}

/* (a translator's name, reason, file, line) -> the cause under which its kin has reported that break. */
static PyObject *causes_of_kin;

static PyObject *kin_key(const char *translator, const EventRecord *event) {
    causes_of_kin = causes_of_kin ? causes_of_kin : PyDict_New();
    bool is_shared = causes_of_kin != NULL && translator != NULL && event->kind == EVENT_BREAK && !event->consequence;
    return is_shared ? Py_BuildValue("(sOOl)", translator, event->reason, or_none(event->file), event->line) : NULL;
}

static int send(Tracing *tracing, EventRecord *event) {
    OWNED subject = locate(tracing, event);
    OWNED own_key = kin_key(tracing->port->type.name, event);
    OWNED key_for_kin = kin_key(tracing->port->type.kin, event);
    if (own_key != NULL && event->cause == 0) {
        event->cause = Py_MAX(number_of(PyDict_GetItem(causes_of_kin, own_key)), 0);
    }
    Target target = tracing_target(tracing);
    int status;
    WITHOUT_CLOCK(tracing, status = debugger_event(&target, event, subject));
    if (status == 0) {
        check_note_event(tracing, event);
    }
    OWNED cause = status == 0 && key_for_kin != NULL ? PyLong_FromLong(event->cause) : NULL;
    if (cause != NULL && PyDict_SetItem(causes_of_kin, key_for_kin, cause) < 0) {
        PyErr_Clear();
    }
    return status;
}

int tracing_report_miss(Tracing *tracing) {
    OWNED dict = tracing->miss;
    tracing->miss = NULL;
    OWNED_AS(EventRecord) event = dict ? adapter_read_event(dict) : NULL;
    if (event == NULL) {
        return 0;
    }
    replace_text(&tracing->note, text_format("recompiles %s%s: %s", tracing->resumed ? "the rest of " : "",
                                             name_of(tracing), text_cut(text_of(event->detail), 200)));
    follow_from(event, Py_MAX(field_number(dict, "follows"), 0));
    event->cause = Py_MAX(field_number(dict, "repeats"), event->cause);
    int status = send(tracing, event);
    tracing->miss_cause = event->cause;
    if (status == 0 && field_set(dict, "cause", PyLong_FromLong(event->cause)) < 0) {
        PyErr_Clear();
    }
    remember(tracing->port->missed, tracing->code, PyLong_FromLong(event->cause));
    return status;
}

/* Remembers a break for each of its frames, which will be met again, and charges it the time of the step that broke. */
static void note_cause(Tracing *tracing, const EventRecord *event) {
    tracing->latest_cause = event->cause;
    replace_text(&tracing->latest_place, text_format("%s:%ld", source_short_name(event->file), event->line));
    for (Activation *frame = tracing_innermost(tracing); frame != NULL; frame = frame->owner->caller) {
        OWNED note = Py_BuildValue("(lNOO)", event->cause, string_from(tracing->latest_place),
                                   frame->owner->caller ? Py_True : Py_False, event->reason);
        const RoutineInstruction *instruction = note ? activation_instruction(tracing->port, frame) : NULL;
        OWNED key = instruction ? line_key(frame->code, instruction->span.line) : NULL;
        if (key == NULL || PyDict_SetItem(tracing->port->broken, key, note) < 0) {
            PyErr_Clear();
        }
        remember(tracing->port->broken, frame->code, Py_XNewRef(note));
    }
    if (tracing->miss_cause == 0 && (tracing->running != NULL || !tracing->port->runs_python)) {
        double now = tracing_clock(tracing), lost = now - Py_MAX(tracing->step_began, tracing->charged);
        debugger_charge(event->cause, COST_SECONDS, lost);
        tracing->charged += lost;
        tracing->step_began = now;
    }
}

/* The cause under which this failure and reason have been reported, or -1. */
static long reported_as(const Tracing *tracing, PyObject *failure, PyObject *reason) {
    FOR_EACH(row, tracing->reported) {
        if (failure != Py_None && item_at(row, 0) == failure && PyUnicode_Compare(item_at(row, 1), reason) == 0) {
            return number_of(item_at(row, 2));
        }
    }
    return -1;
}

/* What an event that is no cause in itself, such as a frame with nothing to compile, follows from; or 0. */
static long background_cause(const Tracing *tracing) {
    return tracing->latest_cause ? tracing->latest_cause : tracing->earlier_cause;
}

static int report_one(Tracing *tracing, PyObject *dict, PyObject *failure, long *cause) {
    OWNED_AS(EventRecord) event = adapter_read_event(dict);
    if (event == NULL) {
        return 0;
    }
    long known = reported_as(tracing, failure, event->reason);
    if (known >= 0) {
        *cause = known;
        return 0;
    }
    if (field(dict, "follows") != NULL) { /* It says more about a cause, and changes nothing in this translation. */
        follow_from(event, field_number(dict, "follows"));
        return send(tracing, event);
    }
    follow_from(event, *cause == 0 && event->incidental ? background_cause(tracing) : *cause);
    if (send(tracing, event) < 0) {
        return -1;
    }
    *cause = event->cause;
    if (!event->consequence && !event->incidental) {
        note_cause(tracing, event);
    }
    if (event->kind != EVENT_BREAK) {
        tracing->abandoned = true;
        tracing->latest_cause = event->cause;
    }
    tracing->reported = tracing->reported ? tracing->reported : PyList_New(0);
    if (list_add(tracing->reported, Py_BuildValue("(OOl)", failure, event->reason, event->cause)) < 0) {
        PyErr_Clear();
    }
    return 0;
}

int tracing_report(Tracing *tracing, PyObject *events, PyObject *failure) {
    int status = tracing_report_miss(tracing);
    Activation *running = tracing->running;
    if (failure == tracing->failure) {
        tracing->running = tracing->failed;
        tracing->failure_explained = true;
    }
    long cause = 0;
    for (Py_ssize_t index = 0; status == 0 && index < length_of(events); index++) {
        status = report_one(tracing, item_at(events, index), failure, &cause);
    }
    tracing->running = running;
    return status;
}

int port_report_limit(Port *port, PyObject *code, PyObject *dict) {
    Tracing own, *tracing = current_tracing;
    if (tracing == NULL || tracing->code != code) {
        tracing_begin(tracing = &own, port, code, false);
    }
    int status = tracing_report_miss(tracing);
    OWNED_AS(EventRecord) event = status == 0 ? adapter_read_event(dict) : NULL;
    if (event != NULL) {
        follow_from(event, Py_MAX(number_of(recall(port->missed, code)), 0));
        status = send(tracing, event);
        tracing->latest_cause = event->cause;
    }
    if (tracing == &own) {
        tracing_end(&own);
    }
    return status;
}
