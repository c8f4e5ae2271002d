#include "debugger/session/rehearsal.h"

#include "debugger/session/state.h"

PyObject *rehearse(PyObject *(*work)(Target *), Target *target, CauseTotals *heard) {
    Thread *thread = current_thread();
    int inside = thread->inside;
    CauseTotals aside = session_totals;
    session_totals = (CauseTotals){.steps = -1};
    thread->inside = 0;
    thread->is_rehearsing = true;
    PyObject *result = work(target);
    thread->is_rehearsing = false;
    thread->inside = inside;
    *heard = session_totals;
    session_totals = aside;
    return result;
}

void control_after_translation(PyObject *function) {
    Thread *thread = current_thread();
    Py_XSETREF(thread->sequel, function);
    thread->sequel_nesting = thread->nesting;
}
