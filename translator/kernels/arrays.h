/* translator/kernels/arrays.h: the memory of a NumPy array or a CPU tensor, if a kernel may be given it. */
#pragma once

#include "translator/kernels/manifest.h"

typedef struct {
    void *data;
    int rank;
    Py_ssize_t shape[MOST_KERNEL_DIMENSIONS]; /* The first lengths, if there are more dimensions. */
    Py_ssize_t elements;
    PyObject *tensor; /* Borrowed; NULL for NumPy. */
    Py_buffer buffer; /* Holds a NumPy array's memory in place. */
} ArrayMemory;

/* Checks the kind, dtype and layout of `array` against `argument` of the kernel named `kernel`. Returns -1 with an
 * exception set, and nothing to close, if they do not fit. */
int array_open(PyObject *kernel, const KernelArgument *argument, PyObject *array, ArrayMemory *memory);
void array_close(ArrayMemory *memory);

/* Tells autograd that the contents have changed, so that it refuses a backward pass which needs the old ones. */
int array_note_write(const ArrayMemory *memory);

/* A new array or tensor of zeros, or NULL with an exception set. */
PyObject *array_zeros(bool as_tensor, KernelType type, const Py_ssize_t *shape, int rank);
