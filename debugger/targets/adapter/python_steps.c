/* debugger/targets/adapter/python_steps.c: follows a translator that has no steps of its own.
 *
 * The default `torch.export` lets CPython run the user's code, on arrays that have no contents. A trace function takes
 * the place of the step hook there: each real frame is an executor, and each of its instructions a step. The adapter
 * says which code is followed, so the framework's own frames lie unseen between a caller and its callee.
 *
 * Tracing makes all of Python slower, so where nobody can stop, the frames of a failure are read from its traceback.
 *
 * Nothing is held for longer than CPython would hold it. A frame or an exception may own one of the framework's guard
 * objects, which changes how every operation is traced for as long as it lives.
 *
 * A trace function that the program has set, such as a coverage tool's, goes on hearing all that it would have. */
#include "debugger/session/session.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"
#include "vm/table.h"

typedef enum { CODE_UNSEEN, CODE_IGNORED, CODE_FOLLOWED } CodeRole;

typedef struct {
    Tracing *tracing;
    Py_tracefunc outer_function; /* The program's own, or NULL. */
    WordTable roles;             /* A code object's address -> its CodeRole. */
    PyObject *seen;              /* A list of those code objects, so that their addresses stay their own. */
} Follower;

static _Thread_local Follower *follower;

static bool is_true_answer(Port *port, const char *method, PyObject *argument) {
    OWNED answer = port_ask(port, method, "(O)", argument);
    return answer == Py_True;
}

/* False with an exception set if the adapter has failed. */
static bool is_followed(PyFrameObject *frame) {
    Tracing *tracing = follower->tracing;
    OWNED code = (PyObject *)PyFrame_GetCode(frame);
    CodeRole role = (CodeRole)table_get(&follower->roles, (uintptr_t)code);
    if (role == CODE_UNSEEN) {
        role = is_true_answer(tracing->port, "follows", code) ? CODE_FOLLOWED : CODE_IGNORED;
        if (!PyErr_Occurred() && PyList_Append(follower->seen, code) == 0) {
            (void)table_put(&follower->roles, (uintptr_t)code, role);
        }
    }
    return role == CODE_FOLLOWED &&
           (tracing->running != NULL || is_true_answer(tracing->port, "is_outermost", (PyObject *)frame));
}

static int ask_for_opcodes(PyFrameObject *frame, bool wanted) {
    return PyObject_SetAttrString((PyObject *)frame, "f_trace_opcodes", wanted ? Py_True : Py_False);
}

static int enter_frame(PyFrameObject *frame) {
    if (is_followed(frame)) {
        follower->tracing->attempts = 0; /* A module's hooks are outermost frames too, and no restarts. */
        return ask_for_opcodes(frame, true);
    }
    return PyErr_Occurred() ? port_absorb(follower->tracing->port) : 0;
}

/* Ends the frame's step, if it is in one. */
static int leave_step(PyFrameObject *frame, PyObject *error) {
    Activation *running = follower->tracing->running;
    return running != NULL && running->executor == (PyObject *)frame ? step_leave(follower->tracing, running, error)
                                                                     : 0;
}

/* Whether the latest failure is being handled, or is on the running frame's stack on its way into or out of a handler.
 */
static bool is_failure_pending(const Tracing *tracing) {
    OWNED handled = PyErr_GetHandledException();
    FOR_EACH(operand, tracing->running->operands) {
        if (operand == tracing->failure) {
            return true;
        }
    }
    return handled == tracing->failure;
}

static int take_step(PyFrameObject *frame) {
    Tracing *tracing = follower->tracing;
    Activation *entered = NULL;
    int status = leave_step(frame, NULL) < 0 ? -1 : step_enter(tracing, (PyObject *)frame, &entered);
    if (status == 0 && entered != NULL && tracing->failure != NULL && !is_failure_pending(tracing)) {
        tracing_drop_failure(tracing);
    }
    return status;
}

static int leave_frame(PyFrameObject *frame) {
    int status = leave_step(frame, NULL);
    const Tracing *tracing = follower->tracing;
    const Activation *latest = tracing->running ? tracing->running->callee : tracing->root;
    if (latest != NULL && latest->executor == (PyObject *)frame) {
        tracing_drop_ended_frame(follower->tracing);
    }
    return status;
}

static int follow_event(PyFrameObject *frame, int event, PyObject *argument) {
    TEXT_SCOPE;
    switch (event) {
    case PyTrace_CALL:
        return enter_frame(frame);
    case PyTrace_OPCODE:
        return take_step(frame);
    case PyTrace_EXCEPTION: /* The end of an iterator is no failure, and must not take the place of one. */
        return item_at(argument, 0) == PyExc_StopIteration ? 0 : leave_step(frame, item_at(argument, 1));
    default:
        return leave_frame(frame);
    }
}

static int trace(PyObject *outer_tracer, PyFrameObject *frame, int event, PyObject *argument) {
    Py_tracefunc outer_function = follower->outer_function;
    if (outer_function != NULL && event != PyTrace_OPCODE && outer_function(outer_tracer, frame, event, argument) < 0) {
        return -1;
    }
    bool is_ours = event != PyTrace_LINE && current_tracing == follower->tracing; /* Dynamo may be at work within. */
    return is_ours ? follow_event(frame, event, argument) : 0;
}

/* Ends the steps that the trace function has not heard the end of, because the user quit or the program replaced it. */
static void leave_all_steps(Tracing *tracing) {
    Py_CLEAR(tracing->operations);
    while (tracing->running != NULL) {
        (void)step_leave(tracing, tracing->running, NULL);
    }
}

/* Makes the pending exception's frames those of the latest failure, as if its way through them had been followed. */
static void follow_traceback(Tracing *tracing) {
    PyObject *error = PyErr_GetRaisedException();
    OWNED frames = port_ask(tracing->port, "unwound_frames", "(O)", error);
    Activation *entered = NULL;
    FOR_EACH(frame, frames) {
        (void)step_enter(tracing, frame, &entered);
    }
    if (entered != NULL) {
        (void)step_leave(tracing, entered, error);
    }
    leave_all_steps(tracing);
    PyErr_Clear();
    PyErr_SetRaisedException(error);
}

static bool are_steps_wanted(void) {
    Attention wanted = adapter_attention;
    return session.debugs || wanted.instructions || wanted.operations || wanted.exceptions || wanted.history;
}

PyObject *python_steps_call(Tracing *tracing, PyObject *function, PyObject *const *values, size_t count,
                            PyObject *names) {
    if (follower != NULL || !are_steps_wanted()) {
        PyObject *result = PyObject_Vectorcall(function, values, count, names);
        if (result == NULL) {
            follow_traceback(tracing);
        }
        return result;
    }
    OWNED seen = PyList_New(0);
    PyFrameObject *caller = PyEval_GetFrame();
    /* CPython 3.12 reports opcodes only if some frame has asked for them before the tracer is set. */
    if (seen == NULL || (caller != NULL && (ask_for_opcodes(caller, true) < 0 || ask_for_opcodes(caller, false) < 0))) {
        return NULL;
    }
    const PyThreadState *thread = PyThreadState_Get();
    Follower own = {.tracing = tracing, .outer_function = thread->c_tracefunc, .seen = seen};
    OWNED outer_tracer = Py_XNewRef(thread->c_traceobj);
    follower = &own;
    PyEval_SetTrace(trace, outer_tracer);
    PyObject *result = PyObject_Vectorcall(function, values, count, names), *error = PyErr_GetRaisedException();
    if (thread->c_tracefunc == trace) {
        PyEval_SetTrace(own.outer_function, outer_tracer);
    }
    follower = NULL;
    leave_all_steps(tracing);
    table_clear(&own.roles);
    PyErr_SetRaisedException(error);
    return result;
}
