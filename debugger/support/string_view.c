#include "debugger/support/string_view.h"

int view_take_number(StringView *text) {
    long long value = 0;
    size_t length = 0;
    for (; length < text->length && Py_ISDIGIT(text->start[length]); length++) {
        value = Py_MIN(value * 10 + (text->start[length] - '0'), INT_MAX);
    }
    *text = view_from(*text, length);
    return length > 0 ? (int)value : -1;
}

StringView view_take_line(StringView *text) {
    const char *end = text->length > 0 ? memchr(text->start, '\n', text->length) : NULL;
    StringView line = {text->start, end ? (size_t)(end - text->start) : text->length};
    *text = view_from(*text, line.length + (end != NULL));
    return line;
}

StringView view_first_line(StringView text) {
    text = view_trim(text);
    return view_trim(view_take_line(&text));
}

StringView view_after(StringView text, const char *separator) {
    size_t length = strlen(separator);
    while (text.length >= length) {
        const char *found = memchr(text.start, separator[0], text.length - length + 1);
        if (found == NULL) {
            break;
        }
        text = view_from(text, found - text.start);
        if (found[length - 1] == separator[length - 1] && memcmp(found, separator, length) == 0) {
            return view_from(text, length);
        }
        text = view_from(text, 1);
    }
    return (StringView){0};
}

StringView view_after_last(StringView text, const char *separator) {
    size_t length = strlen(separator);
    for (size_t end = text.length; end >= length; end--) {
        if (text.start[end - length] == separator[0] && memcmp(text.start + end - length, separator, length) == 0) {
            return view_from(text, end);
        }
    }
    return (StringView){0};
}

StringView view_before(StringView text, const char *separator) {
    StringView rest = view_after(text, separator);
    return rest.start ? (StringView){text.start, text.length - rest.length - strlen(separator)} : text;
}

/* Matches the pattern up to its next `*`, and moves all three arguments past what matched. The pattern's last section
 * must end the text. */
static bool match_section(StringView *text, const char **pattern, StringView **parts) {
    StringView rest = *text, *part = *parts;
    const char *next = *pattern;
    for (; *next != '\0' && *next != '*'; next++) {
        StringView before = rest;
        if (*next == '%' && view_take_number(&rest) >= 0) {
            *part++ = (StringView){before.start, before.length - rest.length};
        } else if (*next != '%' && rest.length > 0 && rest.start[0] == *next) {
            rest = view_from(rest, 1);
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

bool view_match(StringView text, const char *pattern, StringView parts[PARTS_LIMIT]) {
    if (!match_section(&text, &pattern, &parts)) {
        return false;
    }
    while (*pattern++ == '*') {
        StringView *wild = parts++;
        *wild = text;
        while (*pattern != '\0') {
            const char *found = text.length > 0 ? memchr(text.start, *pattern, text.length) : NULL;
            if (found == NULL) {
                return false;
            }
            text = view_from(text, found - text.start);
            wild->length = found - wild->start;
            if (match_section(&text, &pattern, &parts)) {
                break;
            }
            text = view_from(text, 1);
        }
    }
    return true;
}

const char *view_text(StringView text) {
    Buffer copy = {0};
    buffer_add_view(&copy, text);
    return buffer_temporary(&copy);
}

PyObject *view_string(StringView text) {
    return text.start ? PyUnicode_DecodeUTF8(text.start, (Py_ssize_t)text.length, "surrogateescape")
                      : Py_NewRef(Py_None);
}

void buffer_add_view(Buffer *buffer, StringView text) {
    buffer_append(buffer, text.start ? text.start : "", text.length);
}

void buffer_set(Buffer *buffer, StringView text) {
    buffer->length = 0;
    buffer_add_view(buffer, text);
}
