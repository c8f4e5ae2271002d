#include "translator/text/text.h"

#include "translator/text/buffer.h"

#include <string.h>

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
