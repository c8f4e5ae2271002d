#include "vm/json.h"

static PyObject *load(PyObject *text, PyObject *options) {
    OWNED module = text ? PyImport_ImportModule("json") : NULL;
    OWNED loads = module ? PyObject_GetAttrString(module, "loads") : NULL;
    return loads ? PyObject_VectorcallDict(loads, &text, 1, options) : NULL;
}

PyObject *json_data(PyObject *text) {
    return load(text, NULL);
}

static bool has_at(PyObject *text, Py_ssize_t position, const char *piece) {
    while (*piece != '\0' && position < PyUnicode_GET_LENGTH(text) &&
           PyUnicode_READ_CHAR(text, position) == (Py_UCS4)*piece) {
        position++;
        piece++;
    }
    return *piece == '\0';
}

/* Finds what Python's parser must not be given: a NUL, plain or escaped, which would cut a C string short; and nesting
 * for which the parser would recurse as far as the program's recursion limit allows. */
static bool find_hazard(PyObject *text, JsonFault *fault) {
    bool in_string = false;
    long depth = 0;
    for (Py_ssize_t position = 0; position < PyUnicode_GET_LENGTH(text); position++) {
        Py_UCS4 character = PyUnicode_READ_CHAR(text, position);
        in_string ^= character == '"';
        depth += in_string ? 0 : (character == '[' || character == '{') - (character == ']' || character == '}');
        if (character == 0 || has_at(text, position, "\\u0000") || depth > JSON_NESTING_LIMIT) {
            *fault = (JsonFault){depth > JSON_NESTING_LIMIT ? JSON_INVALID : JSON_HAS_NUL, position};
            return true;
        }
        position += in_string && character == '\\';
    }
    return false;
}

/* Turns the parser's exception into a fault. Any other exception stays set. */
static bool take_syntax_error(PyObject *text, JsonFault *fault) {
    if (!PyErr_ExceptionMatches(PyExc_ValueError)) {
        return false;
    }
    OWNED error = PyErr_GetRaisedException();
    OWNED place = PyObject_GetAttrString(error, "pos");
    Py_ssize_t position = place ? PyLong_AsSsize_t(place) : -1;
    *fault = (JsonFault){position >= PyUnicode_GET_LENGTH(text) ? JSON_ENDS_TOO_SOON : JSON_INVALID, position};
    return position >= 0;
}

PyObject *json_document(PyObject *text, JsonFault *fault) {
    OWNED options = text ? Py_BuildValue("{sOsOsO}", "object_pairs_hook", &PyTuple_Type, "parse_int", &PyFloat_Type,
                                         "strict", Py_False)
                         : NULL;
    if (options == NULL) {
        return NULL;
    }
    if (!find_hazard(text, fault)) {
        PyObject *document = load(text, options);
        if (document != NULL || !take_syntax_error(text, fault)) {
            return document;
        }
    }
    fault->line = 1;
    for (Py_ssize_t position = 0; position < fault->position; position++) {
        fault->line += PyUnicode_READ_CHAR(text, position) == '\n';
    }
    return NULL;
}
