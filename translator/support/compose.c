#include "translator/support/compose.h"

#include <stdarg.h>
#include <string.h>

void append_new(PyObject **list, PyObject *item) {
    if (*list != NULL && (item == NULL || PyList_Append(*list, item) < 0)) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}

PyObject *join_new(const char *separator, PyObject *list) {
    PyObject *glue = list == NULL ? NULL : PyUnicode_FromString(separator);
    PyObject *joined = glue == NULL ? NULL : PyUnicode_Join(glue, list);
    Py_XDECREF(glue);
    Py_XDECREF(list);
    return joined;
}

PyObject *compose(const char *format, ...) {
    PyObject *pieces = PyList_New(0);
    va_list arguments;
    va_start(arguments, format);
    while (*format != '\0') {
        size_t plain = strcspn(format, "%");
        append_new(&pieces, plain > 0          ? PyUnicode_FromStringAndSize(format, (Py_ssize_t)plain)
                            : format[1] == 'U' ? va_arg(arguments, PyObject *)
                            : format[1] == 's' ? PyUnicode_FromString(va_arg(arguments, const char *))
                                               : PyUnicode_FromFormat("%d", va_arg(arguments, int)));
        format += plain > 0 ? plain : 2;
    }
    va_end(arguments);
    return join_new("", pieces);
}
