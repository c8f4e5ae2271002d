/* vm/supervisor.h: lets a trial run (python/sotdb/_trial) undo what the executor does.
 *
 * A trial watches CPython's frames, and the executor's are not among them. So while a thread has a *supervisor*, the
 * executor tells it of each write, and makes each native call as it says. See Supervisor in sotdb/_retry/native.py. */
#pragma once

#include "vm/recorder.h"

extern int supervised_threads; /* Spares the look-up of the next while there are none. */
extern _Thread_local PyObject *supervisor;

static inline bool is_supervised(void) {
    return supervised_threads > 0 && supervisor != NULL;
}

/* Gives this thread a supervisor, which is borrowed, or takes it away if that is NULL. */
void supervisor_set(PyObject *chosen);

/* Like call_run(), on a thread that has a supervisor. */
PyObject *supervisor_call(const Call *call);

/* Says that `call` is about to change `target`. Returns -1 with an exception set if the call must not be made. */
int supervisor_will_write(PyObject *target, const Call *call);

/* call_run(), for a call that may have any effect. */
static inline PyObject *call_run_supervised(const Call *call) {
    return is_supervised() ? supervisor_call(call) : call_run(call);
}
