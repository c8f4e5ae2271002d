/* translator/text/buffer.c: numbers and names, and the directives of format_into(). */
#include "translator/text/format.h"

#include <stdarg.h>

void text_buffer_add_number(TextBuffer *buffer, long long number) {
    char digits[24];
    text_buffer_add_bytes(buffer, digits, (size_t)snprintf(digits, sizeof digits, "%lld", number));
}

/* Steals `string`, which may be NULL after a failure. */
void text_buffer_add_new(TextBuffer *buffer, PyObject *string) {
    if (string != NULL && PyUnicode_IS_ASCII(string)) {
        text_buffer_add_bytes(buffer, PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string));
    } else {
        PyObject *bytes = string == NULL ? NULL : PyUnicode_AsEncodedString(string, "utf-8", ROW_ERRORS);
        buffer->failed |= bytes == NULL;
        PyErr_Clear();
        if (bytes != NULL) {
            text_buffer_add_bytes(buffer, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
        }
        Py_XDECREF(bytes);
    }
    Py_XDECREF(string);
}

void text_buffer_add_name(TextBuffer *buffer, PyObject *name) {
    if (name != NULL && PyUnicode_CheckExact(name) && PyUnicode_IS_ASCII(name)) {
        text_buffer_add_bytes(buffer, PyUnicode_DATA(name), PyUnicode_GET_LENGTH(name));
    } else {
        text_buffer_add_new(buffer, PyObject_Str(name));
    }
}

void refer_to_source(TextBuffer *buffer, uint32_t index) {
    if (index >= buffer->referable) {
        format_source(buffer, index);
        return;
    }
    text_buffer_add_byte(buffer, MARK_SOURCE_OF);
    for (; index >= 128; index >>= 7) {
        text_buffer_add_byte(buffer, (char)(index | 128));
    }
    text_buffer_add_byte(buffer, (char)index);
}

void format_into(TextBuffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (; *format != '\0'; format++) {
        switch (*format == '%' ? *++format : 0) {
        case 's':
            text_buffer_add_text(buffer, va_arg(arguments, const char *));
            break;
        case 'd':
            text_buffer_add_number(buffer, va_arg(arguments, int));
            break;
        case 'U':
            text_buffer_add_name(buffer, va_arg(arguments, PyObject *));
            break;
        case 'V':
            format_value(buffer, va_arg(arguments, PyObject *));
            break;
        case 'A':
            format_operand(buffer, va_arg(arguments, Operand), 0);
            break;
        case 'O':
            format_origin(buffer, va_arg(arguments, Operand));
            break;
        case 'S':
            refer_to_source(buffer, va_arg(arguments, uint32_t));
            break;
        default:
            text_buffer_add_byte(buffer, *format);
        }
    }
    va_end(arguments);
}

PyObject *text_buffer_finish(TextBuffer *buffer) {
    PyObject *text = buffer->failed ? PyErr_NoMemory()
                     : buffer->text.length == 0
                         ? PyUnicode_New(0, 0)
                         : PyUnicode_DecodeUTF8(buffer->text.bytes, (Py_ssize_t)buffer->text.length, ROW_ERRORS);
    free(buffer->text.bytes);
    *buffer = (TextBuffer){buffer->segment};
    return text;
}
