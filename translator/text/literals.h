/* translator/text/literals.h: Python expressions for a graph's constants and functions, in a process without sotdb.
 *
 * Each gives a new str, and adds the module that it needs to `modules`, a set. It gives NULL with a ValueError set if
 * there is no such expression. */
#pragma once

#include "translator/libraries/libraries.h"
#include "vm/references.h"

PyObject *literal_of(PyObject *value, PyObject *modules);

/* A function or class of an array library's or of Python's own. */
PyObject *path_of(PyObject *callable, PyObject *modules);

/* The code that `list`, which may be NULL, has for `name`; or None. */
PyObject *listed_code(const LibraryCode *list, const char *name, PyObject *modules);

bool is_library_module(PyObject *name);
