/* translator/graph/constants.h: comparing and copying the immutable values that guards fix. */
#pragma once

#include "vm/python.h"

/* Whether the two are equal in exact type and in every bit, so 1 is not True and 0.0 is not -0.0. A NaN, and a NumPy
 * dtype, is the same only as itself. Leaves no exception set. */
bool same_constant(PyObject *expected, PyObject *value);

/* Whether arrays of the two dtypes lay out their elements alike. Leaves no exception set. */
bool same_dtype(PyObject *expected, PyObject *value);

/* A hash that is equal for values that same_constant() accepts, and rarely for others. */
uint64_t constant_hash(PyObject *value);

/* Whether twin_of() can copy the value: an int, a float, or a str or tuple that is not empty. */
bool can_vary(PyObject *value);

/* An equal object of the same type at a new address, even where CPython shares one; but the object itself if its
 * identity matters, as that of a NaN or an unshared dtype does. NULL with an exception set. */
PyObject *twin_of(PyObject *value);

/* A new sequence of a tuple's or a list's type with these items, running none of the type's own code. */
PyObject *sequence_like(PyTypeObject *type, PyObject *items);

/* What a weak reference refers to. Borrowed, or NULL if it has died. */
static inline PyObject *weak_target(PyObject *reference) {
    PyObject *target = ((PyWeakReference *)reference)->wr_object;
    return target == Py_None || Py_REFCNT(target) == 0 ? NULL : target;
}
