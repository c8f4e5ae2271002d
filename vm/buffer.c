#include "vm/buffer.h"

bool buffer_try_append(Buffer *buffer, const char *bytes, size_t length) {
    if (buffer->bytes == NULL || buffer->length + length >= buffer->capacity) {
        size_t capacity = 2 * (buffer->length + length) + 32;
        char *moved = realloc(buffer->bytes, capacity);
        if (moved == NULL) {
            return false;
        }
        buffer->bytes = moved;
        buffer->capacity = capacity;
    }
    memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
    return true;
}

void buffer_append(Buffer *buffer, const char *bytes, size_t length) {
    if (!buffer_try_append(buffer, bytes, length)) {
        Py_FatalError("sotdb: out of memory");
    }
}

void buffer_add(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

char *buffer_take(Buffer *buffer) {
    buffer_add(buffer, "");
    char *text = buffer->bytes;
    *buffer = (Buffer){0};
    return text;
}
