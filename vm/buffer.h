/* vm/buffer.h: the growing string, or run of bytes, that every layer builds text in. Nothing here needs the GIL.
 *
 * debugger/support/text.h adds printf formats and escapes, and translator/text/buffer.h adds a segment's values. */
#pragma once

#include "vm/python.h"

/* Start from {0}, and free `bytes` with free(). */
typedef struct {
    char *bytes; /* Ends in NUL once anything has been added. */
    size_t length, capacity;
} Buffer;

/* Returns false, with the buffer unchanged and no exception set, if memory has run out. */
bool buffer_try_append(Buffer *buffer, const char *bytes, size_t length);

/* These abort the process if memory has run out. */
void buffer_append(Buffer *buffer, const char *bytes, size_t length);
void buffer_add(Buffer *buffer, const char *text);

/* Empties the buffer, and gives the caller its text to free. */
char *buffer_take(Buffer *buffer);
