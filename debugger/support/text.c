#include "debugger/support/text.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <wchar.h>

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

/* Bytes that are not UTF-8 stand in a str as the code points U+DC80 to U+DCFF, as in Python's own file names. */
static bool stands_for_byte(Py_UCS4 character) {
    return character >= 0xDC80 && character <= 0xDCFF;
}

static PyObject *decode(const char *bytes, size_t length) {
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)length, "surrogateescape");
}

static PyObject *or_abort(PyObject *object) {
    if (object == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    return object;
}

/* Adds the characters of a str from `start` to `end` as UTF-8. None of them may be a surrogate. */
static void add_characters(Buffer *buffer, PyObject *string, Py_ssize_t start, Py_ssize_t end) {
    if (PyUnicode_IS_ASCII(string)) {
        buffer_append(buffer, (const char *)PyUnicode_DATA(string) + start, end - start);
        return;
    }
    OWNED part = or_abort(PyUnicode_Substring(string, start, end));
    OWNED bytes = or_abort(PyUnicode_AsUTF8String(part));
    buffer_append(buffer, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
}

static bool is_unsafe(Py_UCS4 character, const char *allowed) {
    if (character < 0x20) {
        return character == 0 || strchr(allowed, (int)character) == NULL;
    }
    bool reorders = (character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
    return reorders || (character >= 0x7F && character < 0xA0) || Py_UNICODE_IS_SURROGATE(character);
}

static void add_escape(Buffer *buffer, Py_UCS4 character) {
    if (character == '\n' || character == '\r' || character == '\t') {
        buffer_add(buffer, character == '\n' ? "\\n" : character == '\r' ? "\\r" : "\\t");
    } else if (character <= 0xFF || stands_for_byte(character)) {
        buffer_format(buffer, "\\x%02x", character & 0xFF);
    } else {
        buffer_format(buffer, "\\u%04x", character);
    }
}

/* Adds a str as UTF-8. With `allowed`, it is escaped as by buffer_escape(). With NULL, it is kept exactly: bytes that
 * were not UTF-8 are restored, and only a surrogate that stands for no byte is escaped. */
static void add_string(Buffer *buffer, PyObject *string, const char *allowed) {
    Py_ssize_t start = 0, length = PyUnicode_GET_LENGTH(string);
    for (Py_ssize_t index = allowed == NULL && PyUnicode_IS_ASCII(string) ? length : 0; index < length; index++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(string, index);
        if (allowed ? !is_unsafe(character, allowed) : !Py_UNICODE_IS_SURROGATE(character)) {
            continue;
        }
        add_characters(buffer, string, start, index);
        start = index + 1;
        if (allowed == NULL && stands_for_byte(character)) {
            buffer_append(buffer, &(char){(char)character}, 1);
        } else {
            add_escape(buffer, character);
        }
    }
    add_characters(buffer, string, start, length);
}

void buffer_escape(Buffer *buffer, const char *bytes, size_t length, const char *allowed) {
    OWNED string = or_abort(decode(length > 0 ? bytes : "", length));
    add_string(buffer, string, allowed);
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

const char *bytes_of(PyObject *string) {
    Buffer text = {0};
    if (string != NULL && PyUnicode_Check(string)) {
        add_string(&text, string, NULL);
    }
    return buffer_temporary(&text);
}

void buffer_add_text_of(Buffer *buffer, PyObject *value) {
    if (value == NULL || value == Py_None) {
        buffer_add(buffer, "");
        return;
    }
    PyObject *pending = PyErr_GetRaisedException();
    OWNED string = PyUnicode_Check(value) ? Py_NewRef(value) : PyObject_Str(value);
    PyErr_SetRaisedException(pending);
    if (string != NULL) {
        add_string(buffer, string, "");
    } else {
        buffer_add(buffer, "<unprintable>");
    }
}

const char *text_of(PyObject *value) {
    Buffer text = {0};
    buffer_add_text_of(&text, value);
    return buffer_temporary(&text);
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
    OWNED string = or_abort(string_from(text));
    int width = 0;
    for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(string); index++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(string, index);
        int columns = character < 0x80 ? 1 : wcwidth((wchar_t)character);
        width += columns < 0 ? 1 : columns;
    }
    return width;
}

int text_utf16_length(const char *text, size_t limit) {
    OWNED string = or_abort(decode(text, strnlen(text, limit)));
    int units = 0;
    for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(string); index++) {
        units += PyUnicode_READ_CHAR(string, index) > 0xFFFF ? 2 : 1;
    }
    return units;
}

bool text_starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

PyObject *string_from(const char *text) {
    return text ? decode(text, strlen(text)) : Py_NewRef(Py_None);
}

const char *skip_spaces(const char *text) {
    while (Py_ISSPACE(*text)) {
        text++;
    }
    return text;
}
