/* translator/kernels/manifest.h: the JSON file that describes a library's kernels. Reading one loads nothing.
 *
 * docs/kernels.md gives the format. Every call needs the GIL. */
#pragma once

#include "vm/references.h"

enum {
    MANIFEST_FORMAT = 1,
    MOST_MANIFEST_BYTES = 4 << 20,
    MOST_KERNELS = 4096,
    MOST_KERNEL_ARGUMENTS = 32,
    MOST_KERNEL_DIMENSIONS = 8,
    LONGEST_KERNEL_NAME = 200,
};

/* X(id, name, kind as NumPy writes it, bytes, libffi's type or void if it can only be an element, ctypes' type) */
#define KERNEL_TYPES(X)                                                                                                \
    X(BOOL, "bool", 'b', 1, uint8, "c_bool")                                                                           \
    X(INT8, "int8", 'i', 1, sint8, "c_int8")                                                                           \
    X(INT16, "int16", 'i', 2, sint16, "c_int16")                                                                       \
    X(INT32, "int32", 'i', 4, sint32, "c_int32")                                                                       \
    X(INT64, "int64", 'i', 8, sint64, "c_int64")                                                                       \
    X(UINT8, "uint8", 'u', 1, uint8, "c_uint8")                                                                        \
    X(UINT16, "uint16", 'u', 2, uint16, "c_uint16")                                                                    \
    X(UINT32, "uint32", 'u', 4, uint32, "c_uint32")                                                                    \
    X(UINT64, "uint64", 'u', 8, uint64, "c_uint64")                                                                    \
    X(FLOAT16, "float16", 'f', 2, void, NULL)                                                                          \
    X(FLOAT32, "float32", 'f', 4, float, "c_float")                                                                    \
    X(FLOAT64, "float64", 'f', 8, double, "c_double")                                                                  \
    X(COMPLEX64, "complex64", 'c', 8, void, NULL)                                                                      \
    X(COMPLEX128, "complex128", 'c', 16, void, NULL)

#define AS_KERNEL_TYPE(id, ...) KERNEL_##id,
typedef enum { KERNEL_TYPES(AS_KERNEL_TYPE) KERNEL_TYPE_COUNT, KERNEL_VOID = KERNEL_TYPE_COUNT } KernelType;

typedef struct {
    const char *name;
    char kind;
    int bytes;
    const char *ctype; /* NULL if the type can only be an array's element. */
} KernelTypeDescription;
extern const KernelTypeDescription kernel_types[KERNEL_TYPE_COUNT];

typedef enum { ARGUMENT_IN, ARGUMENT_INOUT, ARGUMENT_OUT, ARGUMENT_SCALAR, ARGUMENT_SIZE } ArgumentRole;
extern const char *const argument_role_names[ARGUMENT_SIZE + 1];

static inline bool is_array_role(ArgumentRole role) {
    return role <= ARGUMENT_OUT;
}

typedef struct {
    PyObject *name; /* Interned. */
    ArgumentRole role;
    KernelType type;
    int rank; /* Of an array; -1 if any shape will do, and `shape[0]` is then its number of elements. */
    /* A fixed length, or the complement of the index of the size argument that holds it. */
    Py_ssize_t shape[MOST_KERNEL_DIMENSIONS];
    bool inferred; /* A size that an input's shape gives, so that the caller does not pass it. */
} KernelArgument;

static inline int lengths_of(const KernelArgument *argument) {
    return !is_array_role(argument->role) ? 0 : argument->rank < 0 ? 1 : argument->rank;
}

typedef struct {
    PyObject *name, *symbol, *description; /* All str; the last may be NULL. */
    KernelType returns;
    int count;
    KernelArgument *arguments; /* In the C function's order. */
} KernelSignature;

typedef struct {
    PyObject *path, *library; /* Absolute, as str. */
    PyObject *name;           /* The file's name, without `.json`. */
    PyObject *text;           /* All of the file, as bytes. */
    int count;
    KernelSignature *kernels;
} Manifest;

/* sotdb.KernelError, a ValueError. Borrowed. */
PyObject *kernel_error(void);

/* Raises Python's audit event for reading the file at `path`, a str, as open() would. By that event the debugger knows
 * the program's inputs, and keeps its own output off them. -1 with an exception set if a hook refuses. */
int announce_reading(PyObject *path);

/* Fills `manifest` from the file at `path`, a str. Returns -1, with nothing to clear, and a KernelError that names the
 * place or an OSError. */
int manifest_read(PyObject *path, Manifest *manifest);
void manifest_clear(Manifest *manifest);
