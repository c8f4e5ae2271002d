/* debugger/support/string_view.h: borrowed pieces of text. A log is taken apart with these, with no allocation per
 * line. */
#pragma once

#include "debugger/support/text.h"

/* Inlined, a comparison with a literal is a few instructions. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* {0} stands for text that is absent. */
typedef struct {
    const char *start;
    size_t length;
} Slice;

ALWAYS_INLINE Slice slice_of(const char *text) {
    return (Slice){text, text ? strlen(text) : 0};
}

ALWAYS_INLINE Slice slice_in(const Buffer *buffer) {
    return (Slice){buffer->bytes, buffer->length};
}

ALWAYS_INLINE Slice slice_from(Slice text, size_t offset) {
    return offset == 0 ? text : (Slice){text.start + offset, text.length - offset};
}

ALWAYS_INLINE bool slice_same(Slice left, Slice right) {
    return left.length == right.length && (left.length == 0 || memcmp(left.start, right.start, left.length) == 0);
}

ALWAYS_INLINE bool slice_is(Slice text, const char *other) {
    return slice_same(text, slice_of(other));
}

ALWAYS_INLINE bool slice_starts(Slice text, const char *prefix) {
    if (prefix[0] != '\0' && (text.length == 0 || text.start[0] != prefix[0])) { /* Most lines end it here. */
        return false;
    }
    return text.length >= strlen(prefix) && slice_is((Slice){text.start, strlen(prefix)}, prefix);
}

ALWAYS_INLINE bool slice_ends(Slice text, const char *suffix) {
    return text.length >= strlen(suffix) && slice_is(slice_from(text, text.length - strlen(suffix)), suffix);
}

/* Both remove the piece if it is there. */
ALWAYS_INLINE bool slice_take(Slice *text, const char *prefix) {
    if (!slice_starts(*text, prefix)) {
        return false;
    }
    *text = slice_from(*text, strlen(prefix));
    return true;
}

ALWAYS_INLINE bool slice_drop(Slice *text, const char *suffix) {
    bool found = slice_ends(*text, suffix);
    text->length -= found ? strlen(suffix) : 0;
    return found;
}

ALWAYS_INLINE Slice slice_trim(Slice text) {
    while (text.length > 0 && Py_ISSPACE(text.start[0])) {
        text = slice_from(text, 1);
    }
    while (text.length > 0 && Py_ISSPACE(text.start[text.length - 1])) {
        text.length--;
    }
    return text;
}

/* Takes the digits at the start, and gives their value, at most INT_MAX; or -1 if there are none. */
int slice_take_number(Slice *text);

ALWAYS_INLINE int slice_number(Slice text) {
    return slice_take_number(&text);
}

/* Takes the first line, and gives it without its end. */
Slice slice_take_line(Slice *text);

/* The first line that is not blank, trimmed. */
Slice slice_first_line(Slice text);

/* What follows the first `separator`, or the last; absent if there is none. */
Slice slice_after(Slice text, const char *separator);
Slice slice_after_last(Slice text, const char *separator);

/* What precedes the first `separator`; all of the text if there is none. */
Slice slice_before(Slice text, const char *separator);

ALWAYS_INLINE bool slice_has(Slice text, const char *piece) {
    return slice_after(text, piece).start != NULL;
}

enum { PARTS_LIMIT = 6 };

/* Matches all of `text` against a wildcard pattern, in which `%` is a run of digits and `*` is the shortest text that
 * lets the pattern go on. What each stood for goes in `parts`. It never backtracks, so its time is linear. */
bool slice_match(Slice text, const char *pattern, Slice parts[PARTS_LIMIT]);

/* Temporary text. */
const char *slice_text(Slice text);

/* A new str, or None if the text is absent. */
PyObject *slice_string(Slice text);

void buffer_add_slice(Buffer *buffer, Slice text);

/* Replaces the buffer's contents, and keeps its memory. */
void buffer_set(Buffer *buffer, Slice text);
