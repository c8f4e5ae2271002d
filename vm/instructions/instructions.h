/* vm/instructions/instructions.h: one small function per operation.
 *
 * A handler leaves its operands on the stack until it knows that it will not pause, so that a paused instruction can
 * be shown to the user and then run again for real. After STEP_RAISED the loop does the unwinding. */
#pragma once

#include "vm/operations.h"
#include "vm/protocol/protocol.h"

typedef enum {
    STEP_CONTINUE,
    STEP_RAISED,
    STEP_RAISED_AGAIN, /* The exception already has a traceback entry for this frame. */
    STEP_PAUSED,
    STEP_DONE, /* The root has left; see `executor->status`. */
} Step;

#define AS_DECLARATION(id, handler, operands, per_argument)                                                            \
    Step execute_##handler(Executor *executor, Frame *frame, const Instruction *instruction);
OPERATIONS(AS_DECLARATION)

/* The top `count` entries of the stack, deepest first. */
static inline PyObject **operands(Frame *frame, int count) {
    return frame->slots + frame->top - count;
}

/* Steals `value`. The stack always has room. */
static inline Step push(Frame *frame, PyObject *value) {
    frame->slots[frame->top++] = value;
    return STEP_CONTINUE;
}

/* Steals `iterator`, and fills the ITERATOR_SLOTS. */
static inline Step push_iterator(Frame *frame, PyObject *iterator) {
    push(frame, iterator);
    return ITERATOR_SLOTS > 1 ? push(frame, NULL) : STEP_CONTINUE;
}

/* Hands the top reference to the caller. */
static inline PyObject *pop(Frame *frame) {
    return frame->slots[--frame->top];
}

/* Releases the top `count` entries, deepest first, as CPython does: __del__ makes the order visible. */
static inline Py_ALWAYS_INLINE void drop(Frame *frame, int count) {
    PyObject **first = operands(frame, count);
    frame->top -= count;
    for (int i = 0; i < count; i++) {
        Py_XDECREF(first[i]);
    }
}

/* Replaces the top `count` entries with `result`, which it steals. NULL means that an exception is set. */
static inline Py_ALWAYS_INLINE Step replace_operands(Frame *frame, int count, PyObject *result) {
    if (result == NULL) {
        return STEP_RAISED;
    }
    drop(frame, count);
    return push(frame, result);
}

/* Ends `a and b` or `a or b`, given the truth of `a`. */
static inline Step jump_or_pop(Frame *frame, bool truth) {
    if (truth == frame_instruction(frame)->flag) {
        frame->next = frame_instruction(frame)->argument;
    } else {
        drop(frame, 1);
    }
    return STEP_CONTINUE;
}

/* Carries out a builtin through its handler while there is a recorder, and natively otherwise. */
static inline Outcome perform(Executor *executor, Handler *handler, const Call *call) {
    return executor->recorder == NULL ? native_call(executor, call) : handler(executor, call);
}

/* Completes an instruction: drops `count` operands, then delivers the result or enters the frame that will. */
Step finish_slowly(Executor *executor, Frame *frame, Outcome outcome, int count, ReturnAction action);
static inline Py_ALWAYS_INLINE Step finish(Executor *executor, Frame *frame, Outcome outcome, int count,
                                           ReturnAction action) {
    if (outcome != OUTCOME_VALUE || action != RETURN_PUSH) {
        return finish_slowly(executor, frame, outcome, count, action);
    }
    PyObject *result = executor->result;
    drop(frame, count);
    return push(frame, result);
}

/* Completes an instruction that replaces the top of the stack with its iterator. */
static inline Step finish_with_iterator(Executor *executor, Frame *frame) {
    Outcome outcome = perform(executor, builtin_iter, CALL(OBJECT(iter), *operands(frame, 1)));
    return finish(executor, frame, outcome, 1, RETURN_ITERATOR);
}

/* Has the prelude turn the operand `depth` from the top into a plainer form, then runs the instruction again. */
Step retry_with(Executor *executor, Frame *frame, int depth, const Call *conversion);

/* The iterator that the frame's current instruction drives has ended, with `value`, which this steals. */
Step finish_iteration(Frame *frame, ReturnAction action, PyObject *value);

/* The innermost frame returns `value`, which this steals. */
Step leave_frame(Executor *executor, PyObject *value);

/* Unlinks the innermost frame without ending it. */
void executor_unlink(Executor *executor);

/* Sets NameError, with the `name` attribute that suggestions use. */
Step raise_name_error(const char *format, PyObject *name);

/* Tells the recorder that a local is about to be looked at, and returns it. Borrowed. */
static inline PyObject *use_local(Executor *executor, Frame *frame, int index) {
    if (frame->origins != NULL && executor->recorder != NULL) {
        RECORDER(executor, use_slot, frame, SLOT_FIRST_LOCAL + index);
    }
    return frame->slots[SLOT_FIRST_LOCAL + index];
}

/* The items of an exact tuple or list, for unpacking now. A new reference. */
static inline PyObject *items_now(Executor *executor, PyObject *container) {
    if (executor->recorder == NULL || is_unknown(executor->recorder, container)) {
        return Py_NewRef(container);
    }
    return RECORDER(executor, open, container, OPEN_VIEW);
}

/* The builtin behind an f-string's conversion: 1 to 3 for !s, !r and !a. Borrowed. */
static inline PyObject *text_converter(int conversion) {
    return conversion == 1 ? (PyObject *)&PyUnicode_Type : conversion == 2 ? OBJECT(repr) : OBJECT(ascii);
}
