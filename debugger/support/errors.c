#include "debugger/support/errors.h"

#include "debugger/support/text.h"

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
