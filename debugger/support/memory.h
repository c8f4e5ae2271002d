/* debugger/support/memory.h: allocation, and the lifetime of temporary text. The debugger's own small allocations abort
 * the process when memory runs out.
 *
 * Most functions that give a `const char *` give *temporary text*, which the caller does not free. Temporary text lives
 * until the innermost TEXT_SCOPE that was open on its thread ends, however much other text is made meanwhile. So a
 * function may use it freely, and return it. Text that a struct or a global keeps needs text_copy().
 *
 * Scopes are what bounds memory. One opens at each entry from Python, each report of a target, each command or request,
 * and each turn of a loop that may run for long. Never return temporary text from the block that has the scope. */
#pragma once

#include "vm/python.h"

static inline void release_text(char **text) {
    free(*text);
}

/* Declares a string from malloc that is released when it goes out of scope. It may be NULL. */
#define OWNED_TEXT __attribute__((cleanup(release_text))) char *

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* Frees, at the end of the enclosing block, the temporary text that this thread makes from here on. */
#define TEXT_SCOPE __attribute__((cleanup(text_scope_end), unused)) const size_t text_scope = text_scope_begin()

size_t text_scope_begin(void);
void text_scope_end(const size_t *scope);

/* Makes a string from malloc temporary text. */
const char *text_scope_adopt(char *text);
