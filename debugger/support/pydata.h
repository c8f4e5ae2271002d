/* debugger/support/pydata.h: calls Python, and reads and builds plain lists and dicts. */
#pragma once

#include "vm/references.h"

PyObject *python_attribute(const char *module, const char *name);

/* Calls a function of a module. `format` lists the arguments as Py_BuildValue does, without the parentheses. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);

/* Steals `iterable`, which may be NULL, and gives a new list of its items. */
PyObject *list_from(PyObject *iterable);

/* list_add() and field_set() steal `value`, and fail if it is NULL. */
int list_add(PyObject *list, PyObject *value);
int field_set(PyObject *dict, const char *key, PyObject *value);

/* These read a field, and never fail. A key that is missing or None, or a `dict` that is no dict, gives NULL, "", -1,
 * 0.0 and false. */
PyObject *field(PyObject *dict, const char *key);
const char *field_text(PyObject *dict, const char *key);
long field_number(PyObject *dict, const char *key);
double field_real(PyObject *dict, const char *key);
bool field_is_true(PyObject *dict, const char *key);

/* -1 for anything but an int that fits. */
long number_of(PyObject *value);

static inline PyObject *or_none(PyObject *value) {
    return value != NULL ? value : Py_None;
}
