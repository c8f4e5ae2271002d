/* debugger/session/interrupts.c: Ctrl-C stops the program at once if the target allows, and otherwise at its next
 * step. */
#include "debugger/session/state.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <signal.h>

bool control_is_interrupted(void) {
    return control.interrupted;
}

/* This thread's innermost translation, if it has a frame in which it can be stopped at once. */
static Target *stoppable_target(Thread *thread) {
    Target *target = thread->nesting > 0 ? &thread->targets[Py_MIN(thread->nesting, NESTING_LIMIT) - 1] : NULL;
    TargetFrame frame;
    bool stoppable = target != NULL && target->type->stops_anywhere && target->type->frame(target, 0, &frame) > 0;
    PyErr_Clear();
    return stoppable ? target : NULL;
}

int stop_if_still_interrupted(void *unused) {
    TEXT_SCOPE;
    if (control.interrupted && control.translations_in_progress == 0) {
        return control_stop_outside("Interrupted outside translation.");
    }
    return 0;
}

/* A second interruption stops outside translation, for a program that is stuck in a call which runs natively. */
int control_interrupt(void) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (control.anyone_stopped) {
        return 0;
    }
    Target *target = thread->inside > 0 ? NULL : stoppable_target(thread);
    if (target != NULL) {
        return control_stop_in(target, "Interrupted.");
    }
    if (thread->inside > 0 || (control.translations_in_progress > 0 && !control.interrupted)) {
        control.interrupted = true;
        control_refresh();
        return 0;
    }
    return control_stop_outside("Interrupted outside translation.");
}

static PyObject *handle_interrupt(PyObject *self, PyObject *arguments) {
    /* While the debugger notes an event it runs Python code of its own, in which a KeyboardInterrupt would be lost. */
    bool is_noting = current_thread()->inside > 0 && !control.anyone_stopped && !control.interrupted &&
                     !session.quitting && !session.forked && control.translations_in_progress > 0;
    if ((!is_noting && !is_heard(current_thread())) || !control_is_interactive() || session.phase != PROGRAM_RUNNING ||
        current_thread()->is_rehearsing) {
        PyErr_SetNone(PyExc_KeyboardInterrupt);
        return NULL;
    }
    if (!control.anyone_stopped) {
        say("\n");
    }
    return control_interrupt() < 0 ? NULL : Py_NewRef(Py_None);
}

void control_take_interrupts(void) {
    static PyMethodDef handler = {"stop_in_sotdb", handle_interrupt, METH_VARARGS};
    OWNED current = control_is_interactive() ? call_python("_signal", "getsignal", "i", SIGINT) : NULL;
    OWNED usual = current ? python_attribute("_signal", "default_int_handler") : NULL;
    if (usual != NULL && current == usual) {
        Py_XDECREF(call_python("_signal", "signal", "iN", SIGINT, PyCFunction_New(&handler, NULL)));
    }
    PyErr_Clear(); /* Only the main thread may set a handler. */
}
