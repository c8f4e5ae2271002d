/* debugger/dap/stops.c: why the program has stopped, and the requests that move it. Each is one of our commands. */
#include "debugger/commands/commands.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/show.h"

static const char *breakpoint_reason(const Breakpoint *breakpoint) {
    static const char *const reasons[BREAKPOINT_KIND_COUNT] = {
        [BREAKPOINT_LINE] = "breakpoint",
        [BREAKPOINT_FUNCTION] = "function breakpoint",
        [BREAKPOINT_OPCODE] = "instruction breakpoint",
        [BREAKPOINT_OPERATION] = "function breakpoint",
        [BREAKPOINT_WATCH] = "data breakpoint",
        [BREAKPOINT_EVENT] = "exception",
        [BREAKPOINT_NAN] = "exception",
        [BREAKPOINT_SIZE] = "exception",
        [BREAKPOINT_EXCEPTION] = "exception",
    };
    return breakpoint->request.offset != NO_OFFSET ? "instruction breakpoint" : reasons[breakpoint->request.kind];
}

static const char *stop_reason(const Stop *stop, bool is_first, bool all_stopped) {
    const Breakpoint *hit = breakpoints_find(number_of(item_at(stop->hits, 0)));
    if (stop->event != NULL || stop->exception != NULL) {
        return "exception";
    }
    if (length_of(stop->hits) > 0) {
        return hit != NULL ? breakpoint_reason(hit) : "breakpoint"; /* A temporary breakpoint is gone by now. */
    }
    if (server.pausing) {
        return server.habits.ignores_paused_thread && !all_stopped ? "interrupt" : "pause";
    }
    if (is_first && field_is_true(server.launch, "stopOnEntry")) {
        return "entry";
    }
    return stop->arrived ? "step" : "breakpoint";
}

static bool is_only_thread(void) {
    OWNED listed = answer_threads(NULL);
    PyErr_Clear();
    return length_of(field(listed, "threads")) == 1;
}

void stops_announce(void) {
    static bool has_stopped;
    const Stop *stop = control_stop();
    bool all_stopped = server.pausing && is_only_thread();
    OWNED body = Py_BuildValue("{ssslsN}", "reason", stop_reason(stop, !has_stopped, all_stopped), "threadId",
                               current_thread_number(), "allThreadsStopped", PyBool_FromLong(all_stopped));
    if (length_of(stop->hits) > 0) {
        (void)field_set(body, "hitBreakpointIds", Py_NewRef(stop->hits));
    }
    if (stop->event != NULL) {
        (void)field_set(body, "description", string_from(event_names[stop->event->kind]));
        (void)field_set(body, "text", string_from(text_of(stop->event->message)));
    } else if (stop->note != NULL) {
        (void)field_set(body, "description", string_from(stop->note));
    }
    has_stopped = true;
    server.pausing = false;
    breakpoints_notify_changes(breakpoints_last_number());
    server_notify("stopped", Py_XNewRef(body));
}

/* ---- Moving ---- */

/* The protocol's steps are always those of the innermost frame. */
static PyObject *move(const char *command) {
    control_stop()->selected = 0;
    return command_execute(command, NULL) < 0 ? NULL : Py_NewRef(Py_None);
}

static bool is_by_instruction(PyObject *arguments) {
    return strcmp(field_text(arguments, "granularity"), "instruction") == 0;
}

PyObject *answer_continue(PyObject *arguments) {
    OWNED moved = move("continue");
    return moved ? Py_BuildValue("{sO}", "allThreadsContinued", Py_True) : NULL;
}

PyObject *answer_next(PyObject *arguments) {
    return move(is_by_instruction(arguments) ? "nexti" : "next");
}

PyObject *answer_step_in(PyObject *arguments) {
    return move(is_by_instruction(arguments) ? "stepi" : "step");
}

PyObject *answer_step_out(PyObject *arguments) {
    return move("finish");
}

PyObject *answer_step_back(PyObject *arguments) {
    return move(is_by_instruction(arguments) ? "reverse-stepi" : "reverse-next");
}

PyObject *answer_reverse_continue(PyObject *arguments) {
    return move("reverse-continue");
}

PyObject *answer_pause(PyObject *arguments) {
    if (server.launch == NULL || !server.configured) {
        set_error("the program has not started");
        return NULL;
    }
    return control_stop() == NULL && server_interrupt() < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- Events as exceptions ---- */

/* What `why` or `pe` says, less the event itself, which the client shows above it. */
static PyObject *tell_story(const EventRecord *event) {
    size_t start = console_divert();
    if (event != NULL) {
        show_event(event);
    }
    OWNED heading = console_collect(start);
    start = console_divert();
    int status = heading ? command_execute(event ? "why" : "pe", NULL) : -1;
    OWNED text = console_collect(start);
    return status < 0 || text == NULL ? NULL : PyObject_CallMethod(text, "removeprefix", "O", heading);
}

static const char *event_description(const EventRecord *event) {
    Buffer text = {0};
    buffer_format(&text, "%s  [%s]", text_of(event->message), text_of(event->reason));
    if (event->detail != NULL) {
        buffer_format(&text, "\n%s", text_cut(text_of(event->detail), 400));
    }
    if (event->old_value != NULL && event->new_value != NULL) {
        buffer_format(&text, "\n%s was %s, and is now %s", text_of(event->source),
                      text_cut(text_of(event->old_value), 200), text_cut(text_of(event->new_value), 200));
    }
    if (event->hint != NULL) {
        buffer_format(&text, "\nhint: %s", text_of(event->hint));
    }
    return buffer_temporary(&text);
}

PyObject *answer_exception_info(PyObject *arguments) {
    const Stop *stop = control_stop();
    const Breakpoint *hit = breakpoints_find(number_of(item_at(stop->hits, 0)));
    bool has_only_note = stop->constraint != NULL || (hit != NULL && hit->request.kind == BREAKPOINT_NAN);
    if (stop->event == NULL && stop->exception == NULL && !has_only_note) {
        set_error("this stop is at no event or exception");
        return NULL;
    }
    OWNED story = has_only_note ? string_from("") : tell_story(stop->event);
    if (story == NULL) {
        return NULL;
    }
    const char *name = stop->constraint ? "size" : "nan", *message = stop->note;
    if (stop->event != NULL) {
        name = event_names[stop->event->kind];
        message = text_of(stop->event->message);
    } else if (!has_only_note) {
        name = Py_TYPE(stop->exception)->tp_name;
        message = value_describe(stop->target, stop->exception, DETAIL_BRIEF);
    }
    return Py_BuildValue("{sssssss{sssssO}}", "exceptionId", name, "description",
                         stop->event ? event_description(stop->event) : message, "breakMode", "always", "details",
                         "typeName", name, "message", message, "stackTrace", story);
}
