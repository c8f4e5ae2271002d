/* debugger/control/session.c: attaching to the process, and telling the targets what to report. */
#include "debugger/control/state.h"

#include "debugger/breakpoints.h"
#include "debugger/console.h"
#include "debugger/journal.h"
#include "debugger/rank.h"
#include "debugger/recording/scribe.h"

#include <pthread.h>

Session session;
Control control;
uint64_t debugger_generation = 1;

static bool attached;

static bool any_enabled(BreakpointKind first, BreakpointKind second) {
    return breakpoints_enabled_count(first) + breakpoints_enabled_count(second) > 0;
}

void control_keep_history(bool keep) {
    control.history_is_settled = true;
    scribe_keep_history(keep);
}

void control_refresh(void) {
    if (session.debugs && !control.history_is_settled && !session.forked &&
        (breakpoints_count() > 0 || anyone_moving() || control_is_interactive())) {
        control_keep_history(true);
    }
    Attention attention = {0};
    if (((attached && !session.forked) || journal_is_wanted()) && !session.quitting) {
        attention.events = true;
        attention.instructions = anyone_moving() || any_enabled(BREAKPOINT_LINE, BREAKPOINT_FUNCTION) ||
                                 any_enabled(BREAKPOINT_OPCODE, BREAKPOINT_WATCH);
        attention.operations = any_enabled(BREAKPOINT_OPERATION, BREAKPOINT_NAN);
        attention.exceptions = anyone_moving() || breakpoints_enabled_count(BREAKPOINT_EXCEPTION) > 0;
    }
    attention.events |= attention.history = scribe_is_on;
    attention.operations |= scribe_wants_operations();
    debugger_generation++;
    const TargetType *type;
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        if (type->attend != NULL) {
            type->attend(attention);
        }
    }
}

static PyObject *report_at_exit(PyObject *self, PyObject *unused) {
    if (!session.launched && !session.quitting && !session.forked) {
        breakpoints_report_unreached();
    }
    Py_RETURN_NONE;
}

int control_load_adapters(void) {
    static bool loaded;
    OWNED installed = loaded ? Py_NewRef(Py_None) : call_python("sotdb.adapters", "install", "");
    loaded = true;
    return installed ? 0 : -1;
}

int control_attach(void) {
    static PyMethodDef at_exit = {"report_at_exit", report_at_exit, METH_NOARGS};
    if (attached) {
        /* A child that sets a breakpoint of its own means it. */
        session.forked &= session.launched || !rank_is_chosen();
        return 0;
    }
    /* An import at a stop would change what the program's own import of that module means to the translator. */
    OWNED helpers = PyImport_ImportModule("sotdb._expressions");
    OWNED registered = helpers ? call_python("atexit", "register", "N", PyCFunction_New(&at_exit, NULL)) : NULL;
    if (registered == NULL) {
        return -1;
    }
    pthread_atfork(NULL, NULL, threads_note_fork);
    attached = true;
    session.forked = !rank_is_chosen();
    control_refresh();
    return control_load_adapters();
}

bool control_is_interactive(void) {
    return !session.batch && rank_is_chosen() && (session.editor != NULL || console_terminal() >= 0);
}

void control_quit(int status) {
    session.quitting = session.resuming = true;
    session.status = status;
}
