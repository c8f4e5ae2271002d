#include "debugger/session/rehearsal.h"

#include "debugger/session/state.h"

PyObject *rehearse(PyObject *(*work)(Target *), Target *target, CauseTotals *heard) {
    Thread *thread = current_thread();
    int inside = thread->inside;
    JournalAside aside;
    journal_set_aside(&aside);
    thread->inside = 0;
    thread->is_rehearsing = true;
    PyObject *result = work(target);
    thread->is_rehearsing = false;
    thread->inside = inside;
    journal_take_back(&aside, heard);
    return result;
}

void control_after_translation(PyObject *function) {
    Thread *thread = current_thread();
    Py_XSETREF(thread->sequel, function);
    thread->sequel_nesting = thread->nesting;
}
