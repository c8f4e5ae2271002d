/* debugger/support/string_view.h: borrowed ranges of text. Logs are parsed with these, with no allocation per line. */
#pragma once

#include "debugger/support/text.h"

/* Inlined, a comparison with a literal is a few instructions. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* {0} stands for text that is absent. */
typedef struct {
    const char *start;
    size_t length;
} StringView;

ALWAYS_INLINE StringView view_of(const char *text) {
    return (StringView){text, text ? strlen(text) : 0};
}

ALWAYS_INLINE StringView view_in(const Buffer *buffer) {
    return (StringView){buffer->bytes, buffer->length};
}

ALWAYS_INLINE StringView view_from(StringView text, size_t offset) {
    return offset == 0 ? text : (StringView){text.start + offset, text.length - offset};
}

ALWAYS_INLINE bool view_same(StringView left, StringView right) {
    return left.length == right.length && (left.length == 0 || memcmp(left.start, right.start, left.length) == 0);
}

ALWAYS_INLINE bool view_is(StringView text, const char *other) {
    return view_same(text, view_of(other));
}

ALWAYS_INLINE bool view_starts(StringView text, const char *prefix) {
    /* Most lines fail at the first character. */
    if (prefix[0] != '\0' && (text.length == 0 || text.start[0] != prefix[0])) {
        return false;
    }
    return text.length >= strlen(prefix) && view_is((StringView){text.start, strlen(prefix)}, prefix);
}

ALWAYS_INLINE bool view_ends(StringView text, const char *suffix) {
    return text.length >= strlen(suffix) && view_is(view_from(text, text.length - strlen(suffix)), suffix);
}

/* These remove a prefix, or a suffix, if it is there, and return whether it was. */
ALWAYS_INLINE bool view_take(StringView *text, const char *prefix) {
    if (!view_starts(*text, prefix)) {
        return false;
    }
    *text = view_from(*text, strlen(prefix));
    return true;
}

ALWAYS_INLINE bool view_drop(StringView *text, const char *suffix) {
    bool found = view_ends(*text, suffix);
    text->length -= found ? strlen(suffix) : 0;
    return found;
}

ALWAYS_INLINE StringView view_trim(StringView text) {
    while (text.length > 0 && Py_ISSPACE(text.start[0])) {
        text = view_from(text, 1);
    }
    while (text.length > 0 && Py_ISSPACE(text.start[text.length - 1])) {
        text.length--;
    }
    return text;
}

/* Removes the leading digits, and returns their value, at most INT_MAX; or -1 if there are none. */
int view_take_number(StringView *text);

ALWAYS_INLINE int view_number(StringView text) {
    return view_take_number(&text);
}

/* Removes the first line, and returns it without its end. */
StringView view_take_line(StringView *text);

/* The first line that is not blank, trimmed. */
StringView view_first_line(StringView text);

/* What follows the first `separator`, or the last; absent if there is none. */
StringView view_after(StringView text, const char *separator);
StringView view_after_last(StringView text, const char *separator);

/* What precedes the first `separator`; all of the text if there is none. */
StringView view_before(StringView text, const char *separator);

ALWAYS_INLINE bool view_has(StringView text, const char *needle) {
    return view_after(text, needle).start != NULL;
}

enum { PARTS_LIMIT = 6 };

/* Matches all of `text` against a wildcard pattern, in which `%` is a run of digits and `*` is the shortest text that
 * lets the pattern go on. What each wildcard matched goes in `parts`. There is no backtracking, so the time is
 * linear. */
bool view_match(StringView text, const char *pattern, StringView parts[PARTS_LIMIT]);

/* A copy of `text`, as temporary text. */
const char *view_text(StringView text);

/* A new str, or None if the text is absent. */
PyObject *view_string(StringView text);

void buffer_add_view(Buffer *buffer, StringView text);

/* Replaces the buffer's contents, and keeps its memory. */
void buffer_set(Buffer *buffer, StringView text);
