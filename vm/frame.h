/* vm/frame.h: one activation on the executor's explicit call stack. Every call needs the GIL. */
#pragma once

#include "vm/code.h"

/* Slots that come before a frame's locals. */
enum {
    SLOT_FUNCTION,  /* Gives the code, globals, builtins and closure. */
    SLOT_SUBJECT,   /* The instance that `__init__` is filling in, or the generator that owns the frame. */
    SLOT_HANDLED,   /* The exception being handled, in a root frame or a generator's. */
    SLOT_NAMESPACE, /* The dictionary of `locals()`, once the program has kept or extended it. */
    SLOT_FIRST_LOCAL,
};

/* The stack entries that a loop or a `yield from` keeps. From 3.15 the iterator has a second above it, where CPython
 * may keep an index into a list or tuple. The executor always makes a real iterator. It leaves NULL there, or for
 * `yield from` that list or tuple. */
enum { ITERATOR_SLOTS = PYTHON_AT_LEAST(15) ? 2 : 1 };

/* What the calling instruction does with a frame's result. */
typedef enum {
    RETURN_PUSH,
    RETURN_ITERATOR, /* Push the result as the first of ITERATOR_SLOTS. */
    RETURN_DISCARD,
    RETURN_NEGATE,      /* Push the opposite of a bool. */
    RETURN_RETRY,       /* The result is a plainer form of an operand: replace it and run the instruction again. */
    RETURN_JUMP_OR_POP, /* The result is the truth of the operand of `and` or `or`. */
    RETURN_NEXT_ITEM,   /* The frame is a `__next__` or a generator, driven by a loop. */
    RETURN_DELEGATED,   /* Like RETURN_NEXT_ITEM, but driven by `yield from`. */
} ReturnAction;

typedef struct Frame {
    struct Frame *caller; /* NULL for the root. */
    Code *code;
    int current;         /* The instruction about to run; in a caller, the one that made the call. */
    int next;            /* The instruction that follows `current`. */
    int top;             /* slots[0..top) are in use. */
    uint8_t on_return;   /* A ReturnAction. */
    uint8_t retry_depth; /* For RETURN_RETRY: the operand's distance from the top of the caller's stack. */
    bool returns_none;   /* The frame's result is replaced by None, as a setter's is. */
    bool resumed;        /* The frame is a generator's, and outlives this activation. */
    bool retrying;       /* The current instruction has already been announced to the observer. */
    int depth;           /* The number of frames beneath it. */
    uint64_t serial;     /* Distinguishes activations, since addresses are reused. */
    /* The recorder's record of where each slot's value came from. NULL unless this frame is older than the segment
     * being built. */
    uint32_t *origins;
    _PyErr_StackItem handling; /* Links SLOT_HANDLED into the thread's stack of handled exceptions. */
    int observer_line;         /* For the observer: the last line and instruction that it saw here. Both start at -1. */
    int observer_instruction;
    /* For the trace writer: the last line and the index of the last instruction that it saw here. The line is used
     * when that instruction has none of its own. */
    int trace_line, trace_instruction;
    int unchanged;     /* For the trace writer: how many slots need no second look. See frame_note_change(). */
    PyObject *slots[]; /* Each is owned or NULL: the slots above, the locals, then the operand stack. */
} Frame;

static inline const Instruction *frame_instruction(const Frame *frame) {
    return &frame->code->instructions[frame->current];
}

static inline const Annotation *frame_annotation(const Frame *frame) {
    return &frame->code->annotations[frame->current];
}

/* The operand stack is slots[frame_stack_base(frame)..top). An entry may be NULL, as in CPython. */
static inline int frame_stack_base(const Frame *frame) {
    return SLOT_FIRST_LOCAL + frame->code->local_count;
}

/* Tells the trace writer that a slot has been given another value. Not needed if the current instruction has that
 * slot for an operand or names it as a local. */
static inline void frame_note_change(Frame *frame, int index) {
    frame->unchanged = index >= SLOT_FIRST_LOCAL ? Py_MIN(frame->unchanged, index) : frame->unchanged;
}

/* Where slot `index` is kept. SLOT_HANDLED lives in `handling`, where CPython reads and writes it. */
static inline PyObject **frame_slot(Frame *frame, int index) {
    return index == SLOT_HANDLED ? &frame->handling.exc_value : &frame->slots[index];
}

/* Only the root and generators keep a handled exception of their own; other frames share their caller's. */
static inline bool frame_handles_exceptions(const Frame *frame) {
    return frame->resumed || frame->caller == NULL;
}

/* Makes the handled exception NULL again, in the frame and its callers, where native code has left None. Guards then
 * see one state for "no exception". */
static inline void frames_settle_handled(Frame *frame) {
    for (; frame != NULL; frame = frame->caller) {
        if (frame->handling.exc_value == Py_None) {
            Py_CLEAR(frame->handling.exc_value);
        }
    }
}

/* A frame at the first instruction of `code`, with every slot NULL. Returns NULL with an exception set on failure. */
Frame *frame_new(Code *code);

/* Releases the slots, in order, and the frame. */
void frame_free(Frame *frame);

/* The globals of the frame's function. Borrowed. */
static inline PyObject *frame_globals(const Frame *frame) {
    return PyFunction_GET_GLOBALS(frame->slots[SLOT_FUNCTION]);
}

/* A new dictionary of the bound locals, with cells opened. Returns NULL with an exception set on failure. */
PyObject *frame_locals(const Frame *frame);

/* This frame or its nearest caller that is not part of the prelude; NULL if there is none. */
static inline Frame *frame_visible(Frame *frame) {
    while (frame != NULL && frame->code->hidden) {
        frame = frame->caller;
    }
    return frame;
}
