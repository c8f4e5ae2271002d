#include "debugger/session/steps.h"

#include "debugger/session/state.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <signal.h>

#define SPENT_SIGNAL (SIGRTMAX - 6)

static struct {
    int limit, begun;
    bool spent;
    pid_t root; /* 0 in the root itself. */
} steps;

int steps_choose(const char *text) {
    return parse_number(text, "--steps", 1, &steps.limit);
}

int steps_limit(void) {
    return steps.limit;
}

bool steps_are_spent(void) {
    return steps.spent;
}

void steps_inherit(int limit, pid_t root) {
    steps.limit = limit;
    steps.begun = 0;
    steps.root = root;
}

/* Returns only with SystemExit set. */
static PyObject *leave(void) {
    bool was_caught = steps.spent;
    if (!was_caught && !session.forked && steps.root == 0) {
        complain("sotdb: ending the program after %s.", text_count(steps.limit, "step"));
    }
    steps.spent = true;
    return call_python("sotdb._job.ending", "leave", "Oii", was_caught ? Py_True : Py_False, (int)steps.root,
                       SPENT_SIGNAL);
}

static PyObject *hear_worker(PyObject *self, PyObject *arguments) {
    TEXT_SCOPE;
    return steps.spent || session.phase != PROGRAM_RUNNING ? Py_NewRef(Py_None) : leave();
}

int steps_take_charge(void) {
    static PyMethodDef handler = {"hear_worker", hear_worker, METH_VARARGS};
    OWNED previous = steps.limit > 0
                         ? call_python("_signal", "signal", "iN", SPENT_SIGNAL, PyCFunction_New(&handler, NULL))
                         : Py_NewRef(Py_None);
    return previous ? 0 : -1;
}

int debugger_admit_call(void) {
    TEXT_SCOPE;
    const Thread *thread = current_thread();
    if (steps.limit == 0 || thread->inside > 0 || thread->nesting > 0 || session.phase != PROGRAM_RUNNING) {
        return 0;
    }
    if (steps.begun < steps.limit) {
        steps.begun++;
        return 0;
    }
    Py_XDECREF(leave());
    return -1;
}
