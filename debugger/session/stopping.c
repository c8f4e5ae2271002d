/* debugger/session/stopping.c: whether to stop, and what happens at a stop. */
#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/session/plain_target.h"
#include "debugger/session/state.h"
#include "debugger/session/watch.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"

/* Never imports `threading`, which would take time, only to regard this thread as the main one. */
static bool is_main_thread(void) {
    if (field(PyImport_GetModuleDict(), "threading") == NULL) {
        return true;
    }
    OWNED main = call_python("threading", "main_thread", "");
    OWNED identifier = main ? PyObject_GetAttrString(main, "ident") : NULL;
    bool same = identifier == NULL || PyLong_AsUnsignedLong(identifier) == PyThread_get_thread_ident();
    PyErr_Clear();
    return same;
}

/* Ends the program after `quit`. The main thread unwinds with SystemExit, so that the program's files are closed. On
 * any other thread that would end only the thread, so the process exits at once. */
static int leave_program(void) {
    static bool tried;
    console_flush();
    if (console_relayed_input() != NULL) { /* In a notebook only the cell ends, and the next can be debugged. */
        session.quitting = false;
        control_refresh();
        Py_XDECREF(call_python("sotdb._notebook", "end_cell", ""));
        return -1;
    }
    if (tried || !is_main_thread()) {
        session.frontend->exit(session.status);
    }
    tried = true;
    OWNED status = PyLong_FromLong(session.status);
    PyErr_SetObject(PyExc_SystemExit, status);
    return -1;
}

/* Whether a breakpoint whose place has been reached stops the program. */
static bool triggers(long number) {
    Breakpoint *breakpoint = breakpoints_find(number);
    if (breakpoint == NULL || !breakpoint->enabled) {
        return false;
    }
    breakpoint->reached = true;
    OWNED_TEXT condition = text_copy(breakpoint->request.condition);
    int holds = condition ? expression_holds(condition) : 1;
    if (holds < 0) {
        complain("The condition of breakpoint %ld failed: %s", number, take_error());
    }
    if (holds == 0 || (breakpoint = breakpoints_find(number)) == NULL) {
        return false;
    }
    breakpoint->hits++;
    if (holds > 0 && breakpoint->ignore_count > 0) {
        breakpoint->ignore_count--;
        return false;
    }
    return holds < 0 || session.editor == NULL || !session.editor->passes(number);
}

static void announce(const Stop *stop, const StopReason *stop_reason, PyObject *hits) {
    if (session.editor == NULL && !is_main_thread()) {
        OWNED thread = call_python("threading", "current_thread", "");
        OWNED name = thread ? PyObject_GetAttrString(thread, "name") : NULL;
        PyErr_Clear();
        say("[Thread %s]\n", text_of(name));
    }
    if (stop_reason->note != NULL) {
        say("%s\n", stop_reason->note);
    }
    Buffer titles = {0};
    bool with_instruction = stop_reason->with_instruction;
    FOR_EACH(number, hits) {
        const Breakpoint *breakpoint = breakpoints_find(number_of(number));
        if (breakpoint != NULL) {
            buffer_format(&titles, "%s, ", breakpoint_title(breakpoint));
            with_instruction |= breakpoint->request.kind == BREAKPOINT_OPCODE || breakpoint->request.offset >= 0;
            watch_show_change(breakpoint);
        }
    }
    OWNED_TEXT prefix = buffer_take(&titles);
    if (stop->event != NULL) {
        show_event(stop->event);
    } else if ((session.editor == NULL && show_frame(stop->target, 0, prefix, with_instruction) < 0) ||
               (stop_reason->about_operation && show_last_statement(stop->target) < 0)) {
        complain("%s", take_error());
    }
}

/* Gives the commands of the breakpoints that were hit, as a list of lists, and whether all of them ask for silence. */
static PyObject *gather_commands(PyObject *hits, bool *silent) {
    PyObject *lists = PyList_New(0);
    FOR_EACH(number, hits) {
        const Breakpoint *breakpoint = breakpoints_find(number_of(number));
        PyObject *commands = breakpoint ? breakpoint->commands : NULL;
        *silent &= session.frontend->is_silent(commands);
        if (commands != NULL) {
            (void)list_add(lists, Py_NewRef(commands));
        }
    }
    return lists;
}

static void stop_at(Thread *thread, Stop *stop, const StopReason *stop_reason, PyObject *hits) {
    control.interrupted = false;
    control.anyone_stopped = true;
    stop->hits = hits;
    stop->note = stop_reason->note;
    motion_clear(&thread->motion);
    if (stop->target->type->stopped != NULL) {
        stop->target->type->stopped(stop->target);
    }
    bool silent = !stop_reason->certain;
    OWNED lists = gather_commands(hits, &silent);
    if (!silent) {
        announce(stop, stop_reason, hits);
    }
    session.frontend->stopped(silent);
    FOR_EACH(number, hits) {
        Breakpoint *breakpoint = breakpoints_find(number_of(number));
        if (breakpoint != NULL && breakpoint->request.temporary) {
            breakpoints_delete(breakpoint);
        }
    }
    session.frontend->run(lists);
    control.anyone_stopped = false;
}

bool control_visit(Stop *stop, StopReason stop_reason) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    OWNED_TEXT note = text_copy(stop_reason.note);
    stop_reason.note = note;
    thread->stop = stop;
    OWNED hits = PyList_New(0);
    FOR_EACH(number, stop_reason.numbers) {
        if (!session.quitting && triggers(number_of(number))) {
            (void)list_add(hits, Py_NewRef(number));
        }
    }
    bool stops = !session.quitting && (stop_reason.certain || length_of(hits) > 0);
    if (stops) {
        stop_at(thread, stop, &stop_reason, hits);
    }
    PyErr_Clear();
    thread->stop = NULL;
    return stops;
}

int consider_stopping(Stop *stop, StopReason stop_reason) {
    if (session.forked || (!stop_reason.certain && stop_reason.numbers == NULL) || current_thread()->is_rehearsing) {
        return 0;
    }
    OWNED_TEXT note = text_copy(stop_reason.note);
    stop_reason.note = note;
    control_enter();
    bool stops = control_visit(stop, stop_reason);
    while (session.visit_past != NULL && session.visit_past(stop->target)) {
        stop->selected = 0;
        stop->arrived = true;
        (void)control_visit(stop, (StopReason){.certain = true, .note = "Back at the present."});
    }
    if (stops && !control.history_is_settled && may_go_back()) {
        control_keep_history(true);
    }
    if (stops && current_thread()->nesting > 0) { /* The translation's history may have to start here. */
        session.sink->began(stop->target);
    }
    int status = stops && session.quitting ? leave_program() : 0;
    control_leave();
    return status;
}

int control_stop_in(Target *target, const char *note) {
    return is_heard(current_thread()) ? consider_stopping(&(Stop){target}, (StopReason){.certain = true, .note = note})
                                      : 0;
}

int control_stop_outside(const char *note) {
    Target target = plain_target();
    return control_stop_in(&target, note);
}
