/* debugger/dap/parts.h: the parts into which a value unfolds. None of the program's code runs. */
#pragma once

#include "debugger/support/text.h"

/* How many parts a value has. Never fails. */
Py_ssize_t parts_count(PyObject *value);

/* A new list of the parts from `start` up to `end`, each as (name, value, expression or None). `expression` is that of
 * the whole, or None. */
PyObject *parts_list(PyObject *value, PyObject *expression, Py_ssize_t start, Py_ssize_t end);
