#include "debugger/session/steps.h"

#include "debugger/session/state.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

static struct {
    int limit, begun;
    bool spent;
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
    bool was_caught = steps.spent;
    if (!was_caught && !session.forked) {
        complain("sotdb: ending the program after %s.", text_count(steps.limit, "step"));
    }
    steps.spent = true;
    Py_XDECREF(call_python("sotdb._job.ending", "leave", "O", was_caught ? Py_True : Py_False));
    return -1;
}
