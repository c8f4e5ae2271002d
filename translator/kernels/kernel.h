/* translator/kernels/kernel.h: a function of the user's own C library, as a Python callable that a graph can hold.
 *
 * A kernel lives as long as the process, and its library is never unloaded. */
#pragma once

#include "translator/kernels.h"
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

/* kernel.c */

/* Adds `load_kernels`, `Kernel` and `KernelError` to the module. */
int kernels_initialize(PyObject *module);

/* call.c */

PyObject *kernel_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords);

/* Observer.kernel (translator/observer.h), or NULL. */
extern void (*kernel_observer)(const char *name, const char *library, bool enters);
