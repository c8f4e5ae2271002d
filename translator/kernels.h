/* translator/kernels.h: native kernels, which are functions of the user's own C libraries, as the debugger sees them.
 *
 * A kernel is a Python callable that lives as long as the process. A PyObject that is returned is a new reference, or
 * NULL with an exception set, unless it is said to be borrowed. */
#pragma once

#include "vm/python.h"

extern PyTypeObject kernel_type;

static inline bool is_kernel(PyObject *object) {
    return object != NULL && Py_IS_TYPE(object, &kernel_type);
}

/* A new list of all kernels, oldest first. */
PyObject *kernels_loaded(void);

/* Finds the kernel `name`, which is "MANIFEST.KERNEL" as in a recording, or just "KERNEL". The first on the path wins,
 * and manifests that cannot be read are passed over. Gives None if there is none, or else a new dict:
 *   "name"      str: "MANIFEST.KERNEL"
 *   "manifest"  str: the manifest's absolute path
 *   "library"   str: the binary's absolute path, which is in or beneath the manifest's folder; None if it is missing
 *               or is no shared library
 * NULL with an exception set when memory runs out. */
PyObject *kernel_find(const char *name);

/* "smooth(x: float32[n], window: int32, out: float32[n] = None) -> out", as a new str. */
PyObject *kernel_signature_text(PyObject *self);

/* Whether `name` is the kernel's, either as "MANIFEST.KERNEL" or as "KERNEL". */
bool kernel_is_named(PyObject *kernel, const char *name);

/* Borrowed: the path of its manifest, as a str. */
PyObject *kernel_manifest_path(PyObject *self);

/* A list with a name for each result of a call, in order. That of the C function's own result is None. */
PyObject *kernel_result_names(PyObject *self);

/* A list of (name, value) for the `inout` arrays among the arguments of a call that has succeeded. */
PyObject *kernel_changed_arguments(PyObject *self, PyObject *positional, PyObject *named);
