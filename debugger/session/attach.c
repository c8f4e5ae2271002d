/* debugger/session/attach.c: attaching to the process, and telling the targets what to report. */
#include "debugger/session/breakpoints.h"
#include "debugger/session/rank.h"
#include "debugger/session/state.h"
#include "debugger/session/steps.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"

#include <pthread.h>

Session session;
Control control;
uint64_t debugger_generation = 1;

static struct {
    bool attached;
    bool loaded; /* The adapters are installed. */
} attachment;

static bool any_enabled(BreakpointKind first, BreakpointKind second) {
    return breakpoints_enabled_count(first) + breakpoints_enabled_count(second) > 0;
}

void control_keep_history(bool keep) {
    control.history_is_settled = true;
    control.history_is_partial = false;
    session.sink->keep_history(keep);
    control_refresh();
}

bool may_go_back(void) {
    return !session.batch || session.frontend->may_go_back();
}

bool keeps_history_of(const TargetType *type) {
    return sink_is_on() && (!control.history_is_partial || type->writes_own_steps || session.sink->is_recording());
}

/* Decides whether to keep history. That adds milliseconds to our own translations, but much of a minute to a
 * framework's. So if all the breakpoints are at places, a framework's is kept only once it comes to one of their
 * functions. */
static void choose_history(void) {
    long anywhere = 0;
    for (BreakpointKind kind = 0; kind < BREAKPOINT_KIND_COUNT; kind++) {
        anywhere += kind == BREAKPOINT_LINE || kind == BREAKPOINT_FUNCTION ? 0 : breakpoints_enabled_count(kind);
    }
    if (session.batch || anywhere > 0 || anyone_moving()) {
        control_keep_history(true);
    } else if (!control.history_is_partial && (breakpoints_count() > 0 || control_is_interactive())) {
        control.history_is_partial = true;
        session.sink->keep_history(true);
    }
}

bool anyone_may_look(void) {
    return (attachment.attached && !session.forked) || journal_is_wanted();
}

void control_refresh(void) {
    if (session.debugs && !control.history_is_settled && !session.forked && may_go_back()) {
        choose_history();
    }
    Attention attention = {0};
    if (anyone_may_look() && !session.quitting) {
        attention.events = true;
        attention.instructions = anyone_moving() || any_enabled(BREAKPOINT_LINE, BREAKPOINT_FUNCTION) ||
                                 any_enabled(BREAKPOINT_OPCODE, BREAKPOINT_WATCH);
        attention.operations = any_enabled(BREAKPOINT_OPERATION, BREAKPOINT_NAN);
        attention.exceptions = anyone_moving() || breakpoints_enabled_count(BREAKPOINT_EXCEPTION) > 0;
    }
    attention.events |= sink_is_on() || steps_limit() > 0 || session.skips_backends;
    attention.operations |= sink_is_on() && session.sink->wants_operations();
    debugger_generation++;
    const TargetType *type;
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        attention.history = keeps_history_of(type);
        if (type->attend != NULL) {
            type->attend(attention);
        }
    }
}

static PyObject *report_at_exit(PyObject *self, PyObject *unused) {
    TEXT_SCOPE;
    if (!session.launched && !session.quitting && !session.forked) {
        breakpoints_report_unreached();
    }
    Py_RETURN_NONE;
}

int control_load_adapters(void) {
    if (attachment.loaded) {
        return 0;
    }
    attachment.loaded = true;
    OWNED taught = call_python("sotdb._psdb", "install", "");
    OWNED installed = taught ? call_python("sotdb.adapters", "install", "") : NULL;
    return installed ? 0 : -1;
}

bool control_is_attached(void) {
    return attachment.attached;
}

int control_attach_without_program(void) {
    static PyMethodDef at_exit = {"report_at_exit", report_at_exit, METH_NOARGS};
    OWNED registered = call_python("atexit", "register", "N", PyCFunction_New(&at_exit, NULL));
    if (registered == NULL) {
        return -1;
    }
    pthread_atfork(NULL, NULL, threads_note_fork);
    attachment.attached = true;
    session.forked = !rank_is_chosen();
    control_refresh();
    return 0;
}

int control_attach(void) {
    if (attachment.attached) {
        /* A forked child that sets a breakpoint of its own wants to be debugged. */
        session.forked &= session.launched || !rank_is_chosen();
        return 0;
    }
    /* An import at a stop would change what the program's own import of that module means to the translator. */
    OWNED helpers = PyImport_ImportModule("sotdb._debugger.expressions");
    return helpers == NULL || control_attach_without_program() < 0 ? -1 : control_load_adapters();
}

bool control_is_interactive(void) {
    return !session.batch && rank_is_chosen() &&
           (session.editor != NULL || console_relayed_input() != NULL || console_terminal() >= 0);
}

void control_quit(int status) {
    session.quitting = session.resuming = true;
    session.status = status;
}
