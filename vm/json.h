/* vm/json.h: reads JSON, with Python's parser. It lives in the lowest layer because the translator reads kernel
 * manifests; debugger/support/json.h adds writing, and errors for users.
 *
 * Each function that takes a text takes NULL too, after a failure, and returns a new reference or NULL. */
#pragma once

#include "vm/references.h"

/* Plain lists and dicts, from a str or bytes. The error is Python's own. */
PyObject *json_data(PyObject *text);

/* ---- Files that people write by hand ---- */

enum { JSON_NESTING_LIMIT = 200 };

typedef struct {
    enum { JSON_INVALID, JSON_ENDS_TOO_SOON, JSON_HAS_NUL } kind;
    Py_ssize_t position; /* In characters. */
    int line;
} JsonFault;

/* Reads a str, and keeps what a message about a slip needs. An object becomes a tuple of (key, value) pairs, so that a
 * key that is given twice shows. An array becomes a list, and every number a float. No string holds a NUL.
 *
 * For text that is not JSON, it fills `fault` and returns NULL with no exception set. */
PyObject *json_document(PyObject *text, JsonFault *fault);

/* Both take any value of such a document, or NULL. */
static inline bool json_is_object(PyObject *value) {
    return value != NULL && PyTuple_Check(value);
}

static inline bool json_is_array(PyObject *value) {
    return value != NULL && PyList_Check(value);
}
