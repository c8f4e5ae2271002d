#include "debugger/support/json.h"

#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

static PyObject *options_of(JsonStyle style) {
    switch (style) {
    case JSON_INDENTED:
        return Py_BuildValue("{si}", "indent", 2);
    case JSON_COMPACT:
        return Py_BuildValue("{s(ss)}", "separators", ",", ":");
    case JSON_UNICODE:
        return Py_BuildValue("{sO}", "ensure_ascii", Py_False);
    case JSON_EDITABLE:
        return Py_BuildValue("{sisO}", "indent", 2, "ensure_ascii", Py_False);
    default:
        return PyDict_New();
    }
}

PyObject *json_text(PyObject *data, JsonStyle style) {
    OWNED dumps = data ? python_attribute("json", "dumps") : NULL;
    OWNED options = dumps ? options_of(style) : NULL;
    OWNED text = options ? PyObject_VectorcallDict(dumps, &data, 1, options) : NULL;
    bool is_file = style == JSON_INDENTED || style == JSON_EDITABLE;
    return text && is_file ? PyUnicode_FromFormat("%U\n", text) : Py_XNewRef(text);
}

PyObject *json_parse(StringView text, const char *name) {
    OWNED string = view_string(text);
    PyObject *document = json_data(string);
    if (document == NULL && PyErr_ExceptionMatches(PyExc_RecursionError)) {
        set_error("%s: its JSON nests too deeply", name);
    } else if (document == NULL && PyErr_ExceptionMatches(PyExc_ValueError)) {
        OWNED error = PyErr_GetRaisedException();
        set_error("%s: this is not JSON: %s", name, text_cut(text_of(error), 200));
    }
    return document;
}

int json_check_format(PyObject *document, const char *name, const char *what, int newest) {
    int format = view_number(view_of(field_text(document, "format"))); /* Tools rewrite 1 as 1.0 or "1". */
    if (format < 1) {
        return fail("%s: this is not %s, since it has no \"format\" number", name, what);
    }
    if (format > newest) {
        return fail("%s: this is %s of format %d, and this sotdb reads up to format %d; upgrade sotdb", name, what,
                    format, newest);
    }
    return 0;
}
