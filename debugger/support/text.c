#include "debugger/support/text.h"

#include <wchar.h>

static char *buffer_reserve(Buffer *buffer, size_t length) {
    if (buffer->bytes == NULL || buffer->length + length >= buffer->capacity) {
        buffer->capacity = 2 * (buffer->length + length) + 32;
        buffer->bytes = reallocate(buffer->bytes, buffer->capacity, 1);
    }
    return buffer->bytes + buffer->length;
}

void buffer_append(Buffer *buffer, const char *bytes, size_t length) {
    memcpy(buffer_reserve(buffer, length), bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
}

void buffer_add(Buffer *buffer, const char *text) {
    buffer_append(buffer, text, strlen(text));
}

void buffer_format_list(Buffer *buffer, const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0) {
        Py_FatalError("sotdb: out of memory");
    }
    buffer_add(buffer, text);
    free(text);
}

void buffer_format(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(buffer, format, arguments);
    va_end(arguments);
}

/* Reads one character and returns its length in bytes, or 0 if it is not UTF-8. */
static size_t decode(const char *text, size_t available, uint32_t *character) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = bytes[0] < 0x80 ? 1 : bytes[0] < 0xC0 ? 0 : bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (length == 0 || length > available || bytes[0] >= 0xF8) {
        return 0;
    }
    *character = length == 1 ? bytes[0] : bytes[0] & (0xFFU >> (length + 1));
    for (size_t index = 1; index < length; index++) {
        if ((bytes[index] & 0xC0) != 0x80) {
            return 0;
        }
        *character = *character << 6 | (bytes[index] & 0x3F);
    }
    bool is_surrogate = *character >= 0xD800 && *character <= 0xDFFF;
    return *character < smallest[length] || *character > 0x10FFFF || is_surrogate ? 0 : length;
}

void buffer_escape(Buffer *buffer, const char *bytes, size_t length, const char *allowed) {
    size_t index = 0;
    while (index < length && bytes[index] >= ' ' && bytes[index] <= '~') {
        index++;
    }
    buffer_append(buffer, index > 0 ? bytes : "", index);
    while (index < length) {
        uint32_t character = 0;
        size_t size = decode(bytes + index, length - index, &character);
        bool is_control = character < 0x20 || (character >= 0x7F && character < 0xA0);
        if (size == 0) {
            buffer_format(buffer, "\\x%02x", (unsigned char)bytes[index]);
        } else if ((character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069)) {
            buffer_format(buffer, "\\u%04x", character);
        } else if (!is_control || (character != 0 && character < 0x20 && strchr(allowed, (int)character) != NULL)) {
            buffer_append(buffer, bytes + index, size);
        } else if (character == '\n' || character == '\r' || character == '\t') {
            buffer_add(buffer, character == '\n' ? "\\n" : character == '\r' ? "\\r" : "\\t");
        } else {
            buffer_format(buffer, "\\x%02x", character);
        }
        index += size > 0 ? size : 1;
    }
}

char *buffer_take(Buffer *buffer) {
    buffer_add(buffer, "");
    char *text = buffer->bytes;
    *buffer = (Buffer){0};
    return text;
}

const char *buffer_temporary(Buffer *buffer) {
    return text_scope_adopt(buffer_take(buffer));
}

char *text_copy(const char *text) {
    return text ? memcpy(allocate(strlen(text) + 1, 1), text, strlen(text) + 1) : NULL;
}

const char *text_format(const char *format, ...) {
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&text, format, arguments);
    va_end(arguments);
    return buffer_temporary(&text);
}

const char *text_escape(const char *bytes, size_t length, const char *allowed) {
    Buffer text = {0};
    buffer_escape(&text, bytes, length, allowed);
    return buffer_temporary(&text);
}

const char *text_cut(const char *text, size_t limit) {
    if (strlen(text) <= limit) {
        return text;
    }
    while (limit > 0 && (text[limit] & 0xC0) == 0x80) {
        limit--;
    }
    return text_format("%.*s...", (int)limit, text);
}

const char *text_count(long count, const char *singular) {
    return text_format("%ld %s%s", count, singular, count == 1 ? "" : text_ends(singular, "s") ? "es" : "s");
}

/* Never leaves an exception; gives NULL if even the escaped form cannot be made. */
static PyObject *encode(PyObject *string) {
    PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "surrogateescape");
    if (bytes == NULL) {
        PyErr_Clear();
        bytes = PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace");
        PyErr_Clear();
    }
    return bytes;
}

static bool is_ascii(PyObject *value) {
    return value != NULL && PyUnicode_Check(value) && PyUnicode_IS_ASCII(value);
}

const char *bytes_of(PyObject *string) {
    OWNED bytes = string && PyUnicode_Check(string) && !is_ascii(string) ? encode(string) : NULL;
    Buffer text = {0};
    buffer_add(&text, bytes ? PyBytes_AS_STRING(bytes) : is_ascii(string) ? PyUnicode_DATA(string) : "");
    return buffer_temporary(&text);
}

void buffer_add_text_of(Buffer *buffer, PyObject *value) {
    if (is_ascii(value)) {
        buffer_escape(buffer, PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), "");
    } else {
        buffer_add(buffer, text_of(value));
    }
}

const char *text_of(PyObject *value) {
    if (value == NULL || value == Py_None) {
        return "";
    }
    if (is_ascii(value)) {
        return text_escape(PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value), "");
    }
    PyObject *pending = PyErr_GetRaisedException();
    OWNED string = PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_Str(value);
    OWNED bytes = string ? encode(string) : NULL;
    PyErr_SetRaisedException(pending);
    return bytes ? text_escape(PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes), "") : "<unprintable>";
}

const char *text_join(PyObject *items, const char *separator) {
    Buffer text = {0};
    for (Py_ssize_t index = 0; index < length_of(items); index++) {
        buffer_format(&text, "%s%s", index > 0 ? separator : "", text_of(item_at(items, index)));
    }
    return buffer_temporary(&text);
}

const char *text_trim(const char *text) {
    text = skip_spaces(text);
    size_t length = strlen(text);
    while (length > 0 && Py_ISSPACE(text[length - 1])) {
        length--;
    }
    return text_format("%.*s", (int)length, text);
}

const char *text_suggestion(const char *word, PyObject *candidates) {
    OWNED by_lower_case = PyDict_New();
    FOR_EACH(candidate, candidates) {
        OWNED lower = PyObject_CallMethod(candidate, "lower", NULL);
        if (by_lower_case == NULL || lower == NULL || PyDict_SetItem(by_lower_case, lower, candidate) < 0) {
            break;
        }
    }
    OWNED typed = PyErr_Occurred() ? NULL : string_from(text_cut(word, 100));
    OWNED lower = typed ? PyObject_CallMethod(typed, "lower", NULL) : NULL;
    OWNED matches = lower ? call_python("difflib", "get_close_matches", "OOid", lower, by_lower_case, 1, 0.65) : NULL;
    PyErr_Clear();
    if (length_of(matches) == 0) {
        return "";
    }
    return text_format("; did you mean '%s'?", text_of(PyDict_GetItem(by_lower_case, item_at(matches, 0))));
}

int text_width(const char *text) {
    int width = 0;
    for (size_t length = strlen(text); length > 0;) {
        uint32_t character = 0;
        size_t size = decode(text, length, &character);
        int columns = size > 1 ? wcwidth((wchar_t)character) : 1;
        width += columns < 0 ? 1 : columns;
        size = size > 0 ? size : 1;
        text += size;
        length -= size;
    }
    return width;
}

bool text_starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

PyObject *string_from(const char *text) {
    return text ? PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape") : Py_NewRef(Py_None);
}

const char *skip_spaces(const char *text) {
    while (Py_ISSPACE(*text)) {
        text++;
    }
    return text;
}
