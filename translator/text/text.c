#include "translator/text/text.h"

#include "translator/text/buffer.h"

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

PyObject *site_place(Site site) {
    if (site.code == NULL) {
        return Py_BuildValue("{sOsOsO}", "file", Py_None, "line", Py_None, "function", Py_None);
    }
    return Py_BuildValue("{sOsisO}", "file", site.code->object->co_filename, "line", site_line(site), "function",
                         site.code->object->co_name);
}

/* The str that `statement` writes into `buffer`. */
#define RETURN_FORMATTED(segment, statement)                                                                           \
    TextBuffer buffer = {segment};                                                                                     \
    statement;                                                                                                         \
    return text_buffer_finish(&buffer)

PyObject *site_text(Site site) {
    RETURN_FORMATTED(NULL, format_site(&buffer, site));
}

PyObject *value_text(PyObject *value) {
    RETURN_FORMATTED(NULL, format_into(&buffer, "%V", value));
}

PyObject *metadata_text(PyObject *metadata, int symbolic, int first_symbol) {
    RETURN_FORMATTED(NULL, format_metadata(&buffer, metadata, symbolic, first_symbol));
}

PyObject *register_text(const Segment *segment, Register number) {
    RETURN_FORMATTED(segment, format_register(&buffer, number));
}

PyObject *operand_text(const Segment *segment, Operand operand) {
    RETURN_FORMATTED(segment, format_into(&buffer, "%A", operand));
}

PyObject *source_text(const Segment *segment, uint32_t index) {
    RETURN_FORMATTED(segment, format_source(&buffer, index));
}

PyObject *guard_text(const Segment *segment, uint32_t index) {
    RETURN_FORMATTED(segment, format_guard(&buffer, index));
}

PyObject *statement_name(const Segment *segment, const Statement *statement) {
    RETURN_FORMATTED(segment, format_statement_name(&buffer, statement));
}

PyObject *statement_text(const Segment *segment, const Statement *statement) {
    RETURN_FORMATTED(segment, format_statement(&buffer, statement));
}

PyObject *result_text(const Segment *segment, const Statement *statement, bool as_types) {
    RETURN_FORMATTED(segment, format_result(&buffer, statement, as_types));
}

PyObject *effect_text(const Segment *segment, const Statement *effect) {
    RETURN_FORMATTED(segment, format_effect(&buffer, effect));
}
