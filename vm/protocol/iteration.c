/* vm/protocol/iteration.c: iterators and generators. */
#include "vm/generator.h"
#include "vm/protocol/builtins.h"

/* A longer container from outside is not unrolled: each of its items starts a segment. */
enum { LONGEST_UNROLLED_CONTAINER = 20000 };

Outcome builtin_iter(Executor *executor, const Call *call) {
    if (call->count != 1 || call->keywords != NULL) {
        return OUTCOME_DECLINED;
    }
    PyObject *object = call->arguments[0];
    PyTypeObject *type = Py_TYPE(object);
    PyObject *method = class_item(executor, type, NAME(iter));
    if (method == Py_None || (method == NULL && !PySequence_Check(object))) {
        class_item(executor, type, NAME(getitem));
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    if (method == NULL) {
        return call_prelude(executor,
                            CALL(PRELUDE(iterate_by_index), object, is_array(executor, object) ? Py_True : Py_False));
    }
    if (wrapped_function(method) == NULL) {
        return call_prelude(executor, CALL(PRELUDE(iterator), method, object));
    }
    if (is_array(executor, object)) {
        return call_prelude(executor, CALL(PRELUDE(iterate_array), object));
    }
    bool is_long = is_container(object) && container_length(object) > LONGEST_UNROLLED_CONTAINER;
    if (is_long && is_outside(executor, object) && !executor->recorder->retracing) {
        return executor_boundary(executor);
    }
    return call_object(executor, CALL(method, object));
}

/* Declines, for the prelude, unless indexing the sequence runs no code. */
Outcome builtin_reversed(Executor *executor, const Call *call) {
    PyObject *sequence = call->count == 1 ? call->arguments[0] : NULL;
    bool is_builtin = sequence != NULL && (PyTuple_CheckExact(sequence) || is_atom(sequence));
    return is_builtin ? signature_call(executor, call, "i") : OUTCOME_DECLINED;
}

/* The core of a generator that this segment may resume. Otherwise NULL, with `refusal` set. */
static Generator *resumable(Executor *executor, PyObject *shell, Outcome *refusal) {
    Generator *generator = generator_of(shell);
    if (is_outside(executor, shell)) {
        *refusal = generator != NULL ? executor_boundary(executor)
                                     : executor_break(executor, REASON_NATIVE_GENERATOR, NULL, shell);
    } else if (generator == NULL) {
        *refusal = OUTCOME_MISSING;
    } else if (generator_is_running(generator)) {
        *refusal = outcome_of(executor, PyErr_Format(PyExc_ValueError, "generator already executing"));
    } else if (!PYTHON_AT_LEAST(13) && executor->recorder == NULL && reaches_the_recursion_limit(executor)) {
        /* Later versions check the limit only at a call, once they have specialized the loop. */
        *refusal = outcome_of(executor, PyErr_Format(PyExc_RecursionError, "maximum recursion depth exceeded"));
    } else if (executor->recorder != NULL &&
               (executor->frame->depth >= DEEPEST_INLINING || reaches_the_recursion_limit(executor))) {
        *refusal = executor_break(executor, REASON_CALL_DEPTH, NULL, shell);
    } else {
        return generator;
    }
    return NULL;
}

static Outcome resume(Executor *executor, Generator *generator, PyObject *value) {
    Frame *frame = executor->callee = generator_activate(generator);
    frame->slots[frame->top++] = Py_NewRef(value);
    return OUTCOME_FRAME;
}

Outcome generator_send(Executor *executor, PyObject *shell, PyObject *value) {
    Outcome refusal = OUTCOME_RAISED;
    Generator *generator = resumable(executor, shell, &refusal);
    if (generator == NULL) {
        return refusal;
    }
    if (value != Py_None && !generator_has_started(generator)) {
        return outcome_of(executor,
                          PyErr_Format(PyExc_TypeError, "can't send non-None value to a just-started generator"));
    }
    return resume(executor, generator, value);
}

static Outcome next_in_c(Executor *executor, PyObject *iterator) {
    if (PyGen_CheckExact(iterator)) {
        return generator_send(executor, iterator, Py_None);
    }
    if (!is_plain_iterator(executor, iterator)) {
        return executor_boundary(executor);
    }
    executor->result = Py_TYPE(iterator)->tp_iternext(iterator);
    if (executor->result == NULL && PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyErr_Clear();
    }
    return executor->result != NULL ? OUTCOME_VALUE : PyErr_Occurred() ? OUTCOME_RAISED : OUTCOME_MISSING;
}

Outcome iterator_next(Executor *executor, PyObject *iterator) {
    PyTypeObject *type = Py_TYPE(iterator);
    PyObject *method = class_is_frozen(type) && PyIter_Check(iterator) ? NULL : class_item(executor, type, NAME(next));
    return method == NULL || wrapped_function(method) != NULL ? next_in_c(executor, iterator)
                                                              : call_special(executor, CALL(method, iterator));
}

static Outcome stop_if_missing(Outcome outcome) {
    if (outcome == OUTCOME_MISSING) {
        PyErr_SetNone(PyExc_StopIteration);
        return OUTCOME_RAISED;
    }
    return outcome;
}

Outcome builtin_iterator_next(Executor *executor, const Call *call) {
    return call->count == 1 ? stop_if_missing(next_in_c(executor, call->arguments[0])) : OUTCOME_DECLINED;
}

Outcome builtin_next(Executor *executor, const Call *call) {
    if (call->count < 1 || call->count > 2 || call->keywords != NULL || !PyIter_Check(call->arguments[0])) {
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    if (call->count == 1) {
        return stop_if_missing(iterator_next(executor, call->arguments[0]));
    }
    if (is_plain_iterator(executor, call->arguments[0])) {
        return call_directly(executor, call);
    }
    return call_prelude(executor, &(Call){PRELUDE(next_or_default), call->arguments, 2});
}

Outcome builtin_generator_send(Executor *executor, const Call *call) {
    return call->count == 2 ? stop_if_missing(generator_send(executor, call->arguments[0], call->arguments[1]))
                            : OUTCOME_DECLINED;
}

/* The exception of throw(error), or of the older throw(type, error, traceback) that contextlib uses on 3.11. */
static PyObject *thrown_exception(const Call *call) {
    PyObject *last = call->arguments[call->count == 2 ? 1 : 2];
    if (!PyExceptionInstance_Check(last)) {
        return NULL;
    }
    PyObject *traceback = ((PyBaseExceptionObject *)last)->traceback;
    bool agrees = call->count == 2 || (!PYTHON_AT_LEAST(12) && call->arguments[1] == (PyObject *)Py_TYPE(last) &&
                                       call->arguments[3] == (traceback == NULL ? Py_None : traceback));
    return agrees ? last : NULL;
}

Outcome builtin_generator_throw(Executor *executor, const Call *call) {
    PyObject *exception = call->count == 2 || call->count == 4 ? thrown_exception(call) : NULL;
    Outcome refusal = OUTCOME_RAISED;
    Generator *generator = resumable(executor, call->arguments[0], &refusal);
    if (generator == NULL && refusal != OUTCOME_MISSING) {
        return refusal;
    }
    if (generator == NULL || exception == NULL || is_outside(executor, exception) ||
        generator_is_delegating(generator)) {
        return executor_boundary(executor);
    }
    executor->thrown = Py_NewRef(exception);
    return resume(executor, generator, Py_None);
}

/* Declines, for the prelude, when closing runs the generator's code. */
Outcome builtin_generator_close(Executor *executor, const Call *call) {
    Outcome refusal = OUTCOME_RAISED;
    Generator *generator = resumable(executor, call->arguments[0], &refusal);
    if (generator == NULL) {
        return refusal == OUTCOME_MISSING ? call_directly(executor, call) : refusal;
    }
    if (call->count != 1 || generator_has_cleanup(generator)) {
        return OUTCOME_DECLINED;
    }
    generator_discard(generator);
    return outcome_borrowed(executor, Py_None);
}
