/* translator/text/buffer.c: the buffer, and the formats of spell(). */
#include "translator/text/format.h"

#include <stdarg.h>

bool words_grow(Words *words, size_t length) {
    size_t capacity = 2 * (words->length + length) + 128;
    char *bytes = PyMem_RawRealloc(words->bytes, capacity);
    words->failed |= bytes == NULL;
    if (bytes != NULL) {
        words->bytes = bytes;
        words->capacity = capacity;
    }
    return bytes != NULL;
}

void words_add_number(Words *words, long long number) {
    char digits[24];
    words_add_bytes(words, digits, (size_t)snprintf(digits, sizeof digits, "%lld", number));
}

/* Steals `string`, which may be NULL after a failure. */
void words_add_new(Words *words, PyObject *string) {
    if (string != NULL && PyUnicode_IS_ASCII(string)) {
        words_add_bytes(words, PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string));
    } else {
        PyObject *bytes = string == NULL ? NULL : PyUnicode_AsEncodedString(string, "utf-8", WORDS_ERRORS);
        words->failed |= bytes == NULL;
        PyErr_Clear();
        if (bytes != NULL) {
            words_add_bytes(words, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
        }
        Py_XDECREF(bytes);
    }
    Py_XDECREF(string);
}

void words_add_name(Words *words, PyObject *name) {
    if (name != NULL && PyUnicode_CheckExact(name) && PyUnicode_IS_ASCII(name)) {
        words_add_bytes(words, PyUnicode_DATA(name), PyUnicode_GET_LENGTH(name));
    } else {
        words_add_new(words, PyObject_Str(name));
    }
}

void refer_to_source(Words *words, uint32_t index) {
    if (index >= words->referable) {
        spell_source(words, index);
        return;
    }
    words_add_byte(words, WORD_SOURCE_OF);
    for (; index >= 128; index >>= 7) {
        words_add_byte(words, (char)(index | 128));
    }
    words_add_byte(words, (char)index);
}

void spell(Words *words, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format != '\0'; format++) {
        switch (*format == '%' ? *++format : 0) {
        case 's':
            words_add_text(words, va_arg(arguments, const char *));
            break;
        case 'd':
            words_add_number(words, va_arg(arguments, int));
            break;
        case 'U':
            words_add_name(words, va_arg(arguments, PyObject *));
            break;
        case 'V':
            spell_value(words, va_arg(arguments, PyObject *));
            break;
        case 'A':
            spell_operand(words, va_arg(arguments, Operand), 0);
            break;
        case 'O':
            spell_origin(words, va_arg(arguments, Operand));
            break;
        case 'S':
            refer_to_source(words, va_arg(arguments, uint32_t));
            break;
        default:
            words_add_byte(words, *format);
        }
    }
    va_end(arguments);
}

PyObject *words_finish(Words *words) {
    PyObject *text = words->failed        ? PyErr_NoMemory()
                     : words->length == 0 ? PyUnicode_New(0, 0)
                                          : PyUnicode_DecodeUTF8(words->bytes, (Py_ssize_t)words->length, WORDS_ERRORS);
    PyMem_RawFree(words->bytes);
    *words = (Words){words->segment};
    return text;
}
