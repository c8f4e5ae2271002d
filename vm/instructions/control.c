/* vm/instructions/control.c: jumps, loops and returns. */
#include "vm/generator.h"
#include "vm/instructions/instructions.h"

enum { JUMPS_BETWEEN_SIGNAL_CHECKS = 512 };

static Step jump(Executor *executor, Frame *frame, const Instruction *instruction) {
    frame->next = instruction->argument;
    if (frame->next > frame->current || ++executor->jumps % JUMPS_BETWEEN_SIGNAL_CHECKS != 0) {
        return STEP_CONTINUE;
    }
    Recorder *recorder = executor->recorder;
    if (recorder != NULL && executor->instructions > executor->instruction_limit) {
        recorder->attention = true;
    }
    if ((recorder != NULL && recorder->retracing) || native_give_way(executor) == 0) {
        return STEP_CONTINUE;
    }
    if (recorder != NULL) {
        RECORDER(executor, trouble, TROUBLE_DISTURBED, "a signal arrived");
    }
    return STEP_RAISED;
}

Step execute_jump(Executor *executor, Frame *frame, const Instruction *instruction) {
    return jump(executor, frame, instruction);
}

static Step ask_for_truth(Executor *executor, Frame *frame, int *truth) {
    const Call *call = CALL(vm_operators[OPERATOR_TRUTH].function, *operands(frame, 1));
    Outcome outcome =
        executor->recorder == NULL ? native_call(executor, call) : operator_apply(executor, OPERATOR_TRUTH, call);
    if (outcome == OUTCOME_VALUE) {
        *truth = executor->result == Py_True;
        Py_DECREF(executor->result);
        return STEP_CONTINUE;
    }
    /* `a or b` needs the operand itself afterwards, so there the answer arrives on top of it. */
    bool keeps_operand = frame_instruction(frame)->operation == OPERATION_JUMP_IF_OR_POP;
    if (outcome == OUTCOME_FRAME) {
        executor->callee->retry_depth = 1;
    }
    return finish(executor, frame, outcome, 0, keeps_operand ? RETURN_JUMP_OR_POP : RETURN_RETRY);
}

/* Takes the truth of the top of the stack. When that needs a call, `truth` is -1 and the instruction runs again. */
static inline Py_ALWAYS_INLINE Step take_truth(Executor *executor, Frame *frame, int *truth) {
    PyObject *value = *operands(frame, 1);
    *truth = value == Py_True ? 1 : value == Py_False || value == Py_None ? 0 : -1;
    if (*truth >= 0) {
        return STEP_CONTINUE;
    }
    if (executor->recorder != NULL && is_found_empty(executor, value)) { /* Such as a layer's hooks. */
        *truth = 0;
        return STEP_CONTINUE;
    }
    return ask_for_truth(executor, frame, truth);
}

Step execute_jump_if(Executor *executor, Frame *frame, const Instruction *instruction) {
    int truth;
    Step step = take_truth(executor, frame, &truth);
    if (truth < 0) {
        return step;
    }
    drop(frame, 1);
    return truth == instruction->flag ? jump(executor, frame, instruction) : STEP_CONTINUE;
}

Step execute_jump_if_or_pop(Executor *executor, Frame *frame, const Instruction *instruction) {
    int truth;
    Step step = take_truth(executor, frame, &truth);
    return truth < 0 ? step : jump_or_pop(frame, truth);
}

Step execute_jump_if_none(Executor *executor, Frame *frame, const Instruction *instruction) {
    bool is_none = *operands(frame, 1) == Py_None;
    drop(frame, 1);
    return is_none == instruction->flag ? jump(executor, frame, instruction) : STEP_CONTINUE;
}

/* Completes a step of iteration, which may have ended by OUTCOME_MISSING or by StopIteration. */
static Step finish_step(Executor *executor, Frame *frame, Outcome outcome, int count, ReturnAction action) {
    PyObject *value = outcome == OUTCOME_MISSING ? Py_NewRef(Py_None) : NULL;
    if (outcome == OUTCOME_RAISED && PyErr_ExceptionMatches(PyExc_StopIteration)) {
        PyStopIterationObject *stop = (PyStopIterationObject *)PyErr_GetRaisedException();
        value = Py_NewRef(stop->value == NULL ? Py_None : stop->value);
        Py_DECREF(stop);
    }
    if (value == NULL) {
        return finish(executor, frame, outcome, count, action);
    }
    drop(frame, count);
    return finish_iteration(frame, action, value);
}

/* Whether the executor pushes the generator's frame itself, rather than resume the shell through a native call. */
static bool is_resumed_in_the_loop(Executor *executor, PyObject *iterator) {
    return executor->recorder != NULL ? PyGen_CheckExact(iterator)
                                      : generator_of(iterator) != NULL && recursion_is_tight(executor->thread);
}

static Outcome advance(Executor *executor, PyObject *iterator) {
    if (executor->recorder != NULL) {
        return iterator_next(executor, iterator);
    }
    if (is_resumed_in_the_loop(executor, iterator)) {
        return generator_send(executor, iterator, Py_None);
    }
    /* The iterators of ranges, lists and tuples run nothing that could look for a frame, so they need no stand-in. */
    bool simple = Py_IS_TYPE(iterator, &PyRangeIter_Type) || Py_IS_TYPE(iterator, &PyListIter_Type) ||
                  Py_IS_TYPE(iterator, &PyTupleIter_Type);
    const Call *call = CALL(OBJECT(next), iterator);
    return simple && !is_supervised() ? call_directly(executor, call) : native_call(executor, call);
}

Step execute_next_item(Executor *executor, Frame *frame, const Instruction *instruction) {
    return finish_step(executor, frame, advance(executor, *operands(frame, ITERATOR_SLOTS)), 0, RETURN_NEXT_ITEM);
}

static bool is_iterated_by_index(PyObject *iterable) {
#if PYTHON_AT_LEAST(15)
    return Py_TYPE(iterable)->_tp_iteritem != NULL;
#else
    return false;
#endif
}

Step execute_delegate_iterator(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *iterable = *operands(frame, 1);
    if (PyCoro_CheckExact(iterable)) {
        PyErr_SetString(PyExc_TypeError, "cannot 'yield from' a coroutine object in a non-coroutine generator");
        return STEP_RAISED;
    }
    PyObject *sequence = is_iterated_by_index(iterable) ? Py_NewRef(iterable) : NULL;
    Step step = finish_with_iterator(executor, frame);
    if (sequence != NULL && step == STEP_CONTINUE) { /* CPython's receiver, whose class a failing send() names. */
        *operands(frame, 1) = Py_NewRef(sequence);
    }
    Py_XDECREF(sequence);
    return step;
}

/* receiver, value -> receiver, what it yields. When it ends, the receiver gives way to what it returns. */
Step execute_send(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *receiver = *operands(frame, ITERATOR_SLOTS + 1), *value = *operands(frame, 1);
    Outcome outcome;
    if (is_resumed_in_the_loop(executor, receiver)) {
        outcome = generator_send(executor, receiver, value);
    } else if (value == Py_None) {
        outcome = advance(executor, receiver);
    } else {
        PyObject *sequence = *operands(frame, 2); /* Before 3.15, this is the receiver. */
        outcome = call_prelude(executor, CALL(PRELUDE(send_to), sequence ? sequence : receiver, value));
    }
    return finish_step(executor, frame, outcome, 1, RETURN_DELEGATED);
}

/* receiver, value -> value */
Step execute_end_send(Executor *executor, Frame *frame, const Instruction *instruction) {
    return replace_operands(frame, ITERATOR_SLOTS + 1, Py_NewRef(*operands(frame, 1)));
}

/* The frame moves into a new generator, which is returned in its place. From 3.15 it may have an iterator on its
 * stack by then. */
Step execute_make_generator(Executor *executor, Frame *frame, const Instruction *instruction) {
    Frame *kept = frame_new(frame->code);
    if (kept == NULL) {
        return STEP_RAISED;
    }
    PyObject *function = kept->slots[SLOT_FUNCTION] = Py_NewRef(frame->slots[SLOT_FUNCTION]);
    for (int i = 0; i < frame->code->local_count; i++) {
        kept->slots[SLOT_FIRST_LOCAL + i] = Py_XNewRef(use_local(executor, frame, i));
    }
    for (int slot = frame_stack_base(frame); slot < frame->top; slot++) {
        push(kept, Py_XNewRef(frame->slots[slot]));
    }
    kept->current = frame->current;
    kept->next = frame->next;
    PyObject *names[2];
    for (int i = 0; i < 2; i++) {
        PyObject *field = class_lookup(&PyFunction_Type, i == 0 ? NAME(name) : NAME(qualname), NULL);
        names[i] = peek(executor, ACCESS_DESCRIPTOR, function, field);
    }
    PyObject *shell = generator_new(kept, names[0], names[1], executor->owner, false);
    return shell == NULL ? STEP_RAISED : leave_frame(executor, shell);
}

Step execute_return(Executor *executor, Frame *frame, const Instruction *instruction) {
    return leave_frame(executor, pop(frame));
}

Step execute_return_constant(Executor *executor, Frame *frame, const Instruction *instruction) {
    return leave_frame(executor, Py_NewRef(instruction->constant));
}
