/* vm/instructions/exceptions.c: raising, handling, and `with`. */
#include "vm/instructions/instructions.h"

static void use_handled(Executor *executor) {
    if (executor->recorder != NULL) {
        executor->recorder->methods->use_handled(executor->recorder);
    }
}

/* Raising changes the exception's traceback, which a replay cannot do to one from outside. */
static Step raise_again(Executor *executor, Frame *frame, PyObject *exception, int count) {
    if (is_outside(executor, exception)) {
        return finish(executor, frame, executor_boundary(executor), 0, RETURN_PUSH);
    }
    Py_INCREF(exception);
    drop(frame, count);
    PyErr_SetRaisedException(exception);
    return STEP_RAISED_AGAIN;
}

static Step raise_handled(Executor *executor, Frame *frame) {
    use_handled(executor);
    PyObject *handled = PyErr_GetHandledException();
    if (handled == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "No active exception to reraise");
        return STEP_RAISED;
    }
    Py_DECREF(handled);
    return raise_again(executor, frame, handled, 0);
}

/* [exception[, cause]] -> */
Step execute_raise(Executor *executor, Frame *frame, const Instruction *instruction) {
    int count = instruction->argument;
    if (count == 0) {
        return raise_handled(executor, frame);
    }
    PyObject **given = operands(frame, count);
    for (int i = 0; i < count; i++) {
        if (PyExceptionClass_Check(given[i])) {
            return retry_with(executor, frame, count - i, CALL(PRELUDE(instantiate_exception), given[i]));
        }
        if (!PyExceptionInstance_Check(given[i]) && (i == 0 || given[i] != Py_None)) {
            PyErr_Format(PyExc_TypeError, "%s must derive from BaseException",
                         i == 0 ? "exceptions" : "exception causes");
            return STEP_RAISED;
        }
    }
    if (is_outside(executor, given[0])) {
        return finish(executor, frame, executor_boundary(executor), 0, RETURN_PUSH);
    }
    if (count == 2) {
        PyException_SetCause(given[0], given[1] == Py_None ? NULL : Py_NewRef(given[1]));
    }
    PyErr_SetObject((PyObject *)Py_TYPE(given[0]), given[0]);
    return STEP_RAISED;
}

Step execute_raise_again(Executor *executor, Frame *frame, const Instruction *instruction) {
    return raise_again(executor, frame, *operands(frame, 1), 1);
}

/* exception -> the one handled until now, exception */
Step execute_begin_handling(Executor *executor, Frame *frame, const Instruction *instruction) {
    use_handled(executor);
    PyObject **handled = &executor->thread->exc_info->exc_value;
    PyObject *exception = pop(frame);
    push(frame, *handled == NULL ? Py_NewRef(Py_None) : *handled);
    *handled = Py_NewRef(exception);
    return push(frame, exception);
}

Step execute_end_handling(Executor *executor, Frame *frame, const Instruction *instruction) {
    use_handled(executor);
    PyObject *previous = pop(frame);
    if (previous == Py_None) {
        Py_CLEAR(previous);
    }
    Py_XSETREF(executor->thread->exc_info->exc_value, previous);
    return STEP_CONTINUE;
}

/* exception, classes -> exception, bool */
Step execute_match_exception(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    bool several = PyTuple_Check(given[1]), matches = false;
    if (several && executor->recorder != NULL) {
        Py_DECREF(open_container(executor, given[1], OPEN_REAL));
    }
    for (Py_ssize_t i = 0; i < (several ? PyTuple_GET_SIZE(given[1]) : 1); i++) {
        PyObject *class = several ? PyTuple_GET_ITEM(given[1], i) : given[1];
        if (!PyExceptionClass_Check(class)) {
            PyErr_SetString(PyExc_TypeError, "catching classes that do not inherit from BaseException is not allowed");
            return STEP_RAISED;
        }
        matches = matches || is_subtype(executor, Py_TYPE(given[0]), class);
    }
    return replace_operands(frame, 1, PyBool_FromLong(matches));
}

/* receiver, last sent, exception -> None, value. A throw that ends the receiver ends the `yield from`. */
Step execute_clean_up_throw(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *exception = *operands(frame, 1);
    if (is_outside(executor, exception) || !PyErr_GivenExceptionMatches(exception, PyExc_StopIteration)) {
        return raise_again(executor, frame, exception, 1);
    }
    PyObject *value = ((PyStopIterationObject *)exception)->value;
    value = Py_NewRef(value == NULL ? Py_None : value);
    drop(frame, ITERATOR_SLOTS + 2);
    push_iterator(frame, Py_NewRef(Py_None));
    return push(frame, value);
}

/* One of a context manager's two methods, bound. Only a descriptor written in Python makes this pause. */
static Outcome context_method(Executor *executor, PyObject *manager, PyObject *name) {
    PyTypeObject *type = Py_TYPE(manager);
    PyObject *method = class_item(executor, type, name);
    if (method == NULL) {
        class_item(executor, type, NAME(enter));
        class_item(executor, type, NAME(exit));
        return fail_natively(executor, CALL(PRELUDE(fail_to_enter), manager));
    }
    descrgetfunc get = Py_TYPE(method)->tp_descr_get;
    if (executor->recorder == NULL) {
        return outcome_of(executor, get == NULL ? Py_NewRef(method) : get(method, manager, (PyObject *)type));
    }
    Outcome outcome = descriptor_get(executor, method, manager, type, false);
    if (outcome == OUTCOME_FRAME) {
        discard_callee(executor);
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(method), manager);
    }
    return outcome;
}

/* manager -> __exit__, what __enter__ returns */
Step execute_enter_context(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *methods[2] = {NULL, NULL};
    Outcome outcome = OUTCOME_VALUE;
    for (int i = 0; i < 2 && outcome == OUTCOME_VALUE; i++) {
        outcome = context_method(executor, *operands(frame, 1), i == 0 ? NAME(enter) : NAME(exit));
        methods[i] = outcome == OUTCOME_VALUE ? executor->result : NULL;
    }
    const PyObject *manager = *operands(frame, 1);
    if (outcome == OUTCOME_VALUE) {
        outcome = call_object(executor, &(Call){methods[0]});
    }
    /* A retrace that ends in that call puts the replay's manager in the place of the executor's copy. */
    if (outcome == OUTCOME_VALUE && manager != *operands(frame, 1) && PyMethod_Check(methods[1])) {
        Py_SETREF(((PyMethodObject *)methods[1])->im_self, Py_NewRef(*operands(frame, 1)));
    }
    if (outcome == OUTCOME_VALUE || outcome == OUTCOME_FRAME) {
        Py_SETREF(*operands(frame, 1), Py_NewRef(methods[1]));
    }
    Py_XDECREF(methods[0]);
    Py_XDECREF(methods[1]);
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}

/* manager -> method, NULL */
Step execute_load_context_method(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *name = instruction->argument == 0 ? NAME(enter) : NAME(exit);
    Step step = finish(executor, frame, context_method(executor, *operands(frame, 1), name), 1, RETURN_PUSH);
    return step == STEP_CONTINUE ? push(frame, NULL) : step;
}

/* __exit__, ..., exception -> the same, and what __exit__ returns. The argument is how deep __exit__ lies. */
Step execute_exit_context(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *exception = *operands(frame, 1);
    PyObject *traceback = peek(executor, ACCESS_DESCRIPTOR, exception, OBJECT(exception_traceback));
    Outcome outcome = call_object(
        executor, CALL(*operands(frame, instruction->argument), (PyObject *)Py_TYPE(exception), exception, traceback));
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}
