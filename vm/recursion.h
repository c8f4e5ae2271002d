/* vm/recursion.h: keeps the depth that a program can reach the same as in plain Python. Every call needs the GIL.
 *
 * CPython counts real frames, and up to 3.13 nested C calls too. The executor's frames are not real, while its
 * stand-ins, shells and prelude are, so the counts are corrected wherever control goes back to native code. Since
 * they then no longer protect the C stack, this module watches that itself. */
#pragma once

#include "vm/python.h"

/* An amount of recursion. On 3.11 a C call counts as a frame does, and from 3.14 it does not count. */
typedef struct {
    int frames, c_calls;
} Depth;

/* How many C calls CPython counts when C calls a Python function, besides the function's frame. */
enum { C_CALLS_PER_ENTRY = PYTHON_AT_LEAST(12) ? 2 : 0 };

/* What the thread has left before a RecursionError. */
static inline Depth recursion_left(const PyThreadState *thread) {
#if PYTHON_AT_LEAST(14)
    return (Depth){thread->py_recursion_remaining};
#elif PYTHON_AT_LEAST(12)
    return (Depth){thread->py_recursion_remaining, thread->c_recursion_remaining};
#else
    return (Depth){thread->recursion_remaining};
#endif
}

/* Lets the thread go deeper by this much, which may be negative. The caller takes it back before it returns. */
static inline void recursion_grant(PyThreadState *thread, Depth extra) {
#if PYTHON_AT_LEAST(14)
    thread->py_recursion_remaining += extra.frames;
#elif PYTHON_AT_LEAST(12)
    thread->py_recursion_remaining += extra.frames;
    thread->c_recursion_remaining += extra.c_calls;
#else
    thread->recursion_remaining += extra.frames + extra.c_calls;
#endif
}

static inline void recursion_take_back(PyThreadState *thread, Depth extra) {
    recursion_grant(thread, (Depth){-extra.frames, -extra.c_calls});
}

/* As recursion_grant(), for a step that can nest without end. False, with a RecursionError set and nothing granted, if
 * the C stack is nearly used up. */
bool recursion_grant_if_safe(PyThreadState *thread, Depth extra);

/* Whether more than half of the C stack is in use. */
bool c_stack_is_short(void);

/* Whether the frames of one segment might pass the recursion limit, which a replay would not notice. */
bool recursion_limit_is_near(const PyThreadState *thread);

/* Whether generators must be resumed with no native call between them. */
static inline bool recursion_is_tight(const PyThreadState *thread) {
    return recursion_limit_is_near(thread) || c_stack_is_short();
}
