/* vm/counting.h: calls whose outcome depends on the number of references to an object.
 *
 * `ndarray.resize` refuses an array that anything else refers to. The executor holds references that CPython would not,
 * so those are left out of the count for the length of such a call. */
#pragma once

#include "vm/recorder.h"

/* The object whose references the call counts, or NULL. Borrowed. */
PyObject *counted_object(const Call *call);

/* Lowers the object's count to what it would be if `frame` and its callers were CPython's. Returns by how much, which
 * the caller adds again after the call. */
Py_ssize_t hide_surplus_references(const Frame *frame, PyObject *object);
