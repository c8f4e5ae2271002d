#include "vm/recursion.h"

#include "vm/executor.h"

#include <pthread.h>

/* The recorder, the observers and a backend's compiler need some frames of their own. */
enum { FRAMES_OF_OUR_OWN = 50 };

typedef struct {
    bool is_measured;
    uintptr_t lowest;
    size_t size; /* 0 if the system does not say. */
} Stack;

static Py_NO_INLINE void measure(Stack *stack) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    stack->is_measured = true;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &stack->size);
        pthread_attr_destroy(&attributes);
        stack->lowest = (uintptr_t)lowest;
    }
}

/* Whether less than one part in `parts` of the thread's stack is left. False on any other stack, such as a fiber's. */
static bool has_less_than_one_in(size_t parts) {
    static _Thread_local Stack stack;
    if (!stack.is_measured) {
        measure(&stack);
    }
    return (uintptr_t)__builtin_frame_address(0) - stack.lowest < stack.size / parts;
}

bool c_stack_is_short(void) {
    return has_less_than_one_in(2);
}

bool recursion_grant_if_safe(PyThreadState *thread, Depth extra) {
    if (has_less_than_one_in(8)) {
        PyErr_SetString(PyExc_RecursionError, "maximum recursion depth exceeded");
        return false;
    }
    recursion_grant(thread, extra);
    return true;
}

bool recursion_limit_is_near(const PyThreadState *thread) {
    return recursion_left(thread).frames < DEEPEST_INLINING + FRAMES_OF_OUR_OWN;
}
