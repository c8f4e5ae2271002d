/* translator/kernels/kernel.h: a function of the user's own C library, as a Python callable that a graph can hold.
 *
 * A kernel lives as long as the process, and its library is never unloaded. */
#pragma once

#include "translator/kernels/manifest.h"

#include <ffi.h>

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    const Manifest *manifest;
    const KernelSignature *signature;
    PyObject *full_name, *library; /* Bytes: "MANIFEST.KERNEL", and the binary's path. */
    void (*function)(void);
    ffi_cif interface;
    ffi_type *types[MOST_KERNEL_ARGUMENTS];
    /* The arguments that a caller passes, in its order: inputs, scalars and free sizes, then the optional outputs. */
    int parameters[MOST_KERNEL_ARGUMENTS];
    int required, parameter_count;
} Kernel;

extern PyTypeObject kernel_type;

static inline bool is_kernel(PyObject *object) {
    return object != NULL && Py_IS_TYPE(object, &kernel_type);
}

/* kernel.c */

/* Adds `load_kernels`, `Kernel` and `KernelError` to the module. */
int kernels_initialize(PyObject *module);

/* A new list of all kernels, oldest first. */
PyObject *kernels_loaded(void);

/* "smooth(x: float32[n], window: int32, out: float32[n] = None) -> out", as a new str. */
PyObject *kernel_signature_text(const Kernel *kernel);

/* call.c */

PyObject *kernel_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords);
