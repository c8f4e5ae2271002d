#include "debugger/support/text.h"

#include <wchar.h>

enum { TEMPORARY_COUNT = 256 };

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

/* Each thread has a ring of temporary strings, which goes when the thread does. */
typedef struct {
    char *texts[TEMPORARY_COUNT];
    size_t next;
} Ring;

static pthread_key_t ring_key;

static void free_ring(void *memory) {
    Ring *ring = memory;
    for (size_t index = 0; index < TEMPORARY_COUNT; index++) {
        free(ring->texts[index]);
    }
    free(ring);
}

static void make_ring_key(void) {
    pthread_key_create(&ring_key, free_ring);
}

const char *buffer_temporary(Buffer *buffer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_ring_key);
    Ring *ring = pthread_getspecific(ring_key);
    if (ring == NULL) {
        ring = allocate(1, sizeof *ring);
        pthread_setspecific(ring_key, ring);
    }
    char **slot = &ring->texts[ring->next++ % TEMPORARY_COUNT];
    free(*slot);
    return *slot = buffer_take(buffer);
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

const char *take_word(const char **cursor) {
    Buffer word = {0};
    const char *start = skip_spaces(*cursor), *next = start;
    /* A quote opens only at the start of a word, so that o'brien/model.py needs none. */
    char quote = 0;
    if (*next == '"' || *next == '\'') {
        quote = *next++;
    }
    for (; *next != '\0' && (quote != 0 || !Py_ISSPACE(*next)); next++) {
        if (*next == quote) {
            quote = 0;
            continue;
        }
        if (*next == '\\' && next[1] != '\0' && strchr(" \"'\\", next[1]) != NULL) {
            next++;
        }
        buffer_append(&word, next, 1);
    }
    const char *text = buffer_temporary(&word);
    if (quote != 0) {
        set_error("the quote is not closed in %s", text_cut(start, 80));
        return NULL;
    }
    *cursor = skip_spaces(next);
    return text;
}

bool take_keyword(const char **cursor, const char *keyword) {
    const char *start = skip_spaces(*cursor);
    size_t length = strlen(keyword);
    if (PyOS_strnicmp(start, keyword, (Py_ssize_t)length) != 0 || (start[length] && !Py_ISSPACE(start[length]))) {
        return false;
    }
    *cursor = skip_spaces(start + length);
    return true;
}

const char *text_quote(const char *text) {
    if (text[0] != '\0' && strpbrk(text, " \t\"'\\#") == NULL) {
        return text;
    }
    Buffer quoted = {0};
    buffer_add(&quoted, "\"");
    for (; *text != '\0'; text++) {
        buffer_format(&quoted, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
    buffer_add(&quoted, "\"");
    return buffer_temporary(&quoted);
}

bool text_is_digits(const char *text) {
    return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0';
}

int parse_number(const char *text, const char *what, int minimum, int *number) {
    if (text == NULL) {
        return -1;
    }
    if (text[0] == '\0') {
        return fail("%s is missing", what);
    }
    long long value = text_is_digits(text) ? strtoll(text, NULL, 10) : -1;
    if (value > INT_MAX) {
        return fail("%s must be at most %d, not %s", what, INT_MAX, text_cut(text, 40));
    }
    if (value < minimum) {
        return fail("%s must be a whole number from %d up, not '%s'", what, minimum, text_cut(text, 40));
    }
    *number = (int)value;
    return 0;
}

PyObject *command_error(void) {
    static PyObject *class;
    if (class == NULL) {
        class = PyErr_NewExceptionWithDoc("sotdb.CommandError", "The debugger cannot do what it was asked.",
                                          PyExc_ValueError, NULL);
    }
    return class ? class : PyExc_ValueError;
}

void set_error(const char *format, ...) {
    Buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_format_list(&text, format, arguments);
    va_end(arguments);
    PyErr_Clear();
    OWNED message = string_from(buffer_temporary(&text));
    if (message != NULL) {
        PyErr_SetObject(command_error(), message);
    }
}

const char *take_error(void) {
    OWNED error = PyErr_GetRaisedException();
    if (error == NULL) {
        return "unknown error";
    }
    bool is_syntax = PyErr_GivenExceptionMatches(error, PyExc_SyntaxError);
    OWNED message = is_syntax ? PyObject_GetAttrString(error, "msg") : Py_NewRef(error);
    PyErr_Clear();
    const char *text = text_cut(text_of(message), 1000);
    if ((PyObject *)Py_TYPE(error) == command_error()) {
        return text;
    }
    return text_format("%s%s%s", Py_TYPE(error)->tp_name, text[0] ? ": " : "", text);
}

PyObject *python_attribute(const char *module, const char *name) {
    PyObject *loaded = field(PyImport_GetModuleDict(), module);
    OWNED owner = loaded ? Py_NewRef(loaded) : PyImport_ImportModule(module);
    return owner ? PyObject_GetAttrString(owner, name) : NULL;
}

PyObject *call_python(const char *module, const char *function, const char *format, ...) {
    char tuple_format[32];
    (void)snprintf(tuple_format, sizeof tuple_format, "(%s)", format);
    va_list values;
    va_start(values, format);
    OWNED arguments = Py_VaBuildValue(tuple_format, values);
    va_end(values);
    OWNED callable = arguments ? python_attribute(module, function) : NULL;
    return callable ? PyObject_Call(callable, arguments, NULL) : NULL;
}

PyObject *list_from(PyObject *iterable) {
    OWNED owned = iterable;
    return owned ? PySequence_List(owned) : NULL;
}

int list_add(PyObject *list, PyObject *value) {
    OWNED owned = value;
    return list && owned ? PyList_Append(list, owned) : -1;
}

int field_set(PyObject *dict, const char *key, PyObject *value) {
    OWNED owned = value;
    OWNED name = dict && owned ? string_from(key) : NULL;
    return name ? PyDict_SetItem(dict, name, owned) : -1;
}

enum { REMEMBERED_FIELDS = 251 };

/* Borrowed. Keys are mostly literals, and making a string of one costs more than looking it up. */
static PyObject *name_of_field(const char *key) {
    static PyObject *names[REMEMBERED_FIELDS];
    PyObject **name = &names[(uintptr_t)key % REMEMBERED_FIELDS];
    if (*name == NULL || !PyUnicode_IS_ASCII(*name) || strcmp(PyUnicode_DATA(*name), key) != 0) {
        Py_XSETREF(*name, string_from(key));
    }
    return *name;
}

PyObject *field(PyObject *dict, const char *key) {
    OWNED name = dict && PyDict_Check(dict) ? Py_XNewRef(name_of_field(key)) : NULL;
    PyObject *value = name ? PyDict_GetItem(dict, name) : NULL;
    return value == Py_None ? NULL : value;
}

const char *field_text(PyObject *dict, const char *key) {
    return text_of(field(dict, key));
}

long number_of(PyObject *value) {
    int overflow;
    return value && PyLong_Check(value) ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
}

long field_number(PyObject *dict, const char *key) {
    return number_of(field(dict, key));
}

double field_real(PyObject *dict, const char *key) {
    PyObject *value = field(dict, key);
    return value && PyFloat_Check(value) ? PyFloat_AS_DOUBLE(value) : 0.0;
}

bool field_is_true(PyObject *dict, const char *key) {
    return field(dict, key) == Py_True;
}
