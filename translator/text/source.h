/* translator/text/source.h: a graph as Python statements that need nothing of sotdb. */
#pragma once

#include "vm/python.h"

/* A new dict, in which "code" is Python:
 *   "modules"     [the names to import]
 *   "inputs"      [{"name", "source", "type", and for an array "library", "dtype": code, "shape": code and
 *                  "is_scalar"; for anything else "example": code, or None if there is none}]
 *   "contexts"    [code]: what to run the statements `with`
 *   "has_autocast" bool
 *   "statements"  [{"code", place}]
 *   "outputs"     [the names of the values that it made and that outlive it]
 *   "kernels"     [{"name", "library", "symbol", "returns": code, "arguments": [code]}]
 * NULL with a ValueError that names the statement, if one cannot be written. */
PyObject *graph_source(PyObject *graph);
