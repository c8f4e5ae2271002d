/* debugger/target/describe_value.h: describes the program's values, with no side effect. */
#pragma once

#include "debugger/target/target.h"

typedef enum {
    DETAIL_TERSE, /* An array is its symbol and type. For the operand stack. */
    DETAIL_BRIEF, /* An array has its range too. About one line. */
    DETAIL_FULL,  /* Objects show their fields, and more of each container is shown. For `print`. */
} Detail;

/* Describes a value, as temporary text of bounded length. Runs none of the program's code, `__repr__` included, and
 * never fails. `target` gives the symbols, and may be NULL. */
const char *value_describe(Target *target, PyObject *value, Detail detail);

/* Like target_array_type(), but a torch function mode of the program's does not hear of the reads. */
PyObject *value_array_type(PyObject *value);

/* A new list of a dict's (key, value), or NULL with an exception set. None of the program's code runs. */
PyObject *value_entries(PyObject *dict);

/* Like value_entries(), for the first `limit` entries of an OrderedDict. */
PyObject *value_ordered_entries(PyObject *dict, Py_ssize_t limit);

/* A new object that compares equal to an earlier one if the value has not visibly changed. */
PyObject *value_fingerprint(PyObject *value);

/* Whether `value` is the placeholder for something that a recording did not keep of a cache hit. */
bool value_is_unknown(PyObject *value);

enum { VALUE_HAS_NAN = 1, VALUE_HAS_INFINITY = 2 };

/* The VALUE_HAS_ flags of an array, or of a tuple or list of arrays. */
int value_non_finite(PyObject *value);
