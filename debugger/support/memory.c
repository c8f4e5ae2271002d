#include "debugger/support/memory.h"

#include <pthread.h>

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    return memory;
}

void *reallocate(void *memory, size_t count, size_t size) {
    void *moved = realloc(memory, (count > 0 ? count : 1) * size);
    if (moved == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    return moved;
}

/* A thread's temporary text, oldest first. A scope is the count that the stack had when the scope began. */
typedef struct {
    char **texts;
    size_t count, capacity;
} TextStack;

static _Thread_local TextStack stack;

/* The key's destructor frees the stack of a thread that ends. */
static pthread_key_t stack_key;

static void free_stack(void *unused) {
    text_scope_end(&(size_t){0});
    free(stack.texts);
    stack = (TextStack){0};
}

static void make_stack_key(void) {
    pthread_key_create(&stack_key, free_stack);
}

size_t text_scope_begin(void) {
    return stack.count;
}

void text_scope_end(const size_t *scope) {
    while (stack.count > *scope) {
        free(stack.texts[--stack.count]);
    }
}

const char *text_scope_adopt(char *text) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (stack.count == stack.capacity) {
        pthread_once(&once, make_stack_key);
        pthread_setspecific(stack_key, &stack);
        stack.capacity = 2 * stack.capacity + 64;
        stack.texts = reallocate(stack.texts, stack.capacity, sizeof *stack.texts);
    }
    return stack.texts[stack.count++] = text;
}
