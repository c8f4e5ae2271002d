#include "debugger/support/string_view.h"

int slice_take_number(Slice *text) {
    long long value = 0;
    size_t length = 0;
    for (; length < text->length && Py_ISDIGIT(text->start[length]); length++) {
        value = Py_MIN(value * 10 + (text->start[length] - '0'), INT_MAX);
    }
    *text = slice_from(*text, length);
    return length > 0 ? (int)value : -1;
}

Slice slice_take_line(Slice *text) {
    const char *end = text->length > 0 ? memchr(text->start, '\n', text->length) : NULL;
    Slice line = {text->start, end ? (size_t)(end - text->start) : text->length};
    *text = slice_from(*text, line.length + (end != NULL));
    return line;
}

Slice slice_first_line(Slice text) {
    text = slice_trim(text);
    return slice_trim(slice_take_line(&text));
}

Slice slice_after(Slice text, const char *separator) {
    size_t length = strlen(separator);
    while (text.length >= length) {
        const char *found = memchr(text.start, separator[0], text.length - length + 1);
        if (found == NULL) {
            break;
        }
        text = slice_from(text, found - text.start);
        if (found[length - 1] == separator[length - 1] && memcmp(found, separator, length) == 0) {
            return slice_from(text, length);
        }
        text = slice_from(text, 1);
    }
    return (Slice){0};
}

Slice slice_after_last(Slice text, const char *separator) {
    size_t length = strlen(separator);
    for (size_t end = text.length; end >= length; end--) {
        if (text.start[end - length] == separator[0] && memcmp(text.start + end - length, separator, length) == 0) {
            return slice_from(text, end);
        }
    }
    return (Slice){0};
}

Slice slice_before(Slice text, const char *separator) {
    Slice rest = slice_after(text, separator);
    return rest.start ? (Slice){text.start, text.length - rest.length - strlen(separator)} : text;
}

/* Matches the pattern up to its next `*`, and moves all three past what matched. The last piece must end the text. */
static bool match_piece(Slice *text, const char **pattern, Slice **parts) {
    Slice rest = *text, *part = *parts;
    const char *next = *pattern;
    for (; *next != '\0' && *next != '*'; next++) {
        Slice before = rest;
        if (*next == '%' && slice_take_number(&rest) >= 0) {
            *part++ = (Slice){before.start, before.length - rest.length};
        } else if (*next != '%' && rest.length > 0 && rest.start[0] == *next) {
            rest = slice_from(rest, 1);
        } else {
            return false;
        }
    }
    if (*next == '\0' && rest.length > 0) {
        return false;
    }
    *text = rest, *pattern = next, *parts = part;
    return true;
}

bool slice_match(Slice text, const char *pattern, Slice parts[PARTS_LIMIT]) {
    if (!match_piece(&text, &pattern, &parts)) {
        return false;
    }
    while (*pattern++ == '*') {
        Slice *wild = parts++;
        *wild = text;
        while (*pattern != '\0') {
            const char *found = text.length > 0 ? memchr(text.start, *pattern, text.length) : NULL;
            if (found == NULL) {
                return false;
            }
            text = slice_from(text, found - text.start);
            wild->length = found - wild->start;
            if (match_piece(&text, &pattern, &parts)) {
                break;
            }
            text = slice_from(text, 1);
        }
    }
    return true;
}

const char *slice_text(Slice text) {
    Buffer copy = {0};
    buffer_add_slice(&copy, text);
    return buffer_temporary(&copy);
}

PyObject *slice_string(Slice text) {
    return text.start ? PyUnicode_DecodeUTF8(text.start, (Py_ssize_t)text.length, "surrogateescape")
                      : Py_NewRef(Py_None);
}

void buffer_add_slice(Buffer *buffer, Slice text) {
    buffer_append(buffer, text.start ? text.start : "", text.length);
}

void buffer_set(Buffer *buffer, Slice text) {
    buffer->length = 0;
    buffer_add_slice(buffer, text);
}
