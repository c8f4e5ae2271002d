/* translator/kernels/call.c: checks a kernel's arguments, and only then calls it through libffi. */
#include "translator/kernels/arrays.h"
#include "translator/kernels/kernel.h"
#include "translator/libraries/libraries.h"
#include "vm/references.h"

#include <math.h>

/* Room for an argument, or for a result, which libffi widens to an ffi_arg. */
typedef union {
    void *pointer;
    uint8_t byte;
    uint16_t half;
    uint32_t word;
    uint64_t whole;
    float single;
    double real;
    ffi_arg unsigned_result;
    ffi_sarg signed_result;
} Cell;

/* One call of a kernel. Each array here is indexed as the C function's arguments are. */
typedef struct {
    Kernel *kernel;
    const KernelArgument *arguments;
    PyObject *name;
    PyObject *given[MOST_KERNEL_ARGUMENTS];
    Py_ssize_t sizes[MOST_KERNEL_ARGUMENTS]; /* -1 until it is known. */
    int fixed_by[MOST_KERNEL_ARGUMENTS];     /* The argument that gave a size its value. */
    Cell cells[MOST_KERNEL_ARGUMENTS];
    ArrayMemory memory[MOST_KERNEL_ARGUMENTS];
    uint64_t opened, made; /* A bit for each array that is to be closed, and for each that is to be released. */
    bool has_tensor;
} Invocation;

/* Raises a TypeError that shows the kernel's signature. Steals `problem`. */
static int refuse_call(const Invocation *call, PyObject *problem) {
    OWNED owned = problem;
    OWNED signature = problem ? kernel_signature_text((PyObject *)call->kernel) : NULL;
    if (signature != NULL) {
        PyErr_Format(PyExc_TypeError, "%U() %U; its signature is %U", call->name, problem, signature);
    }
    return -1;
}

static int bind_keyword(Invocation *call, PyObject *name, PyObject *value) {
    for (int i = 0; i < call->kernel->parameter_count; i++) {
        int index = call->kernel->parameters[i];
        if (name == call->arguments[index].name || PyUnicode_Compare(name, call->arguments[index].name) == 0) {
            bool is_repeated = call->given[index] != NULL;
            call->given[index] = value;
            return is_repeated ? refuse_call(call, PyUnicode_FromFormat("is given %R twice", name)) : 0;
        }
    }
    return refuse_call(call, PyUnicode_FromFormat("has no parameter %R", name));
}

static int bind(Invocation *call, PyObject *const *values, Py_ssize_t count, PyObject *keywords) {
    const Kernel *kernel = call->kernel;
    if (count > kernel->parameter_count) {
        return refuse_call(call, PyUnicode_FromFormat("takes at most %d argument%s, not %zd", kernel->parameter_count,
                                                      kernel->parameter_count == 1 ? "" : "s", count));
    }
    for (int i = 0; i < count; i++) {
        call->given[kernel->parameters[i]] = values[i];
    }
    FOR_EACH(name, keywords) {
        if (bind_keyword(call, name, values[count++]) < 0) {
            return -1;
        }
    }
    for (int i = 0; i < kernel->parameter_count; i++) {
        int index = kernel->parameters[i];
        if (i < kernel->required && call->given[index] == NULL) {
            return refuse_call(call, PyUnicode_FromFormat("is missing the argument %R", call->arguments[index].name));
        }
        if (i >= kernel->required && call->given[index] == Py_None) {
            call->given[index] = NULL;
        }
    }
    return 0;
}

/* False if the number, given as its sign and its bits, is outside the type's range. */
static bool store_integer(Cell *cell, KernelType type, bool is_negative, uint64_t bits) {
    const KernelTypeDescription *description = &kernel_types[type];
    int width = description->kind == 'b' ? 1 : description->bytes * 8 - (description->kind == 'i');
    *cell = description->bytes == 1   ? (Cell){.byte = (uint8_t)bits}
            : description->bytes == 2 ? (Cell){.half = (uint16_t)bits}
            : description->bytes == 4 ? (Cell){.word = (uint32_t)bits}
                                      : (Cell){.whole = bits};
    return (!is_negative || description->kind == 'i') && (is_negative ? ~bits : bits) <= UINT64_MAX >> (64 - width);
}

/* Raises the OverflowError for an argument. Steals `value`. */
static int refuse_range(const Invocation *call, int index, PyObject *value) {
    OWNED owned = value;
    OWNED shown = value ? PyObject_Repr(value) : NULL;
    const KernelArgument *argument = &call->arguments[index];
    PyErr_Format(PyExc_OverflowError, "%U(): %U is %.40V, which is out of range for %s%s", call->name, argument->name,
                 shown, "a huge number", argument->role == ARGUMENT_SIZE ? "a size of type " : "",
                 kernel_types[argument->type].name);
    return -1;
}

static int take_integer(Invocation *call, int index, PyObject *number) {
    int overflow;
    long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
    uint64_t bits = overflow != 0 ? PyLong_AsUnsignedLongLong(number) : (uint64_t)value;
    bool is_size = call->arguments[index].role == ARGUMENT_SIZE;
    if (PyErr_Occurred() || (is_size && (overflow != 0 || value < 0)) ||
        !store_integer(&call->cells[index], call->arguments[index].type, overflow == 0 && value < 0, bits)) {
        PyErr_Clear();
        return refuse_range(call, index, Py_NewRef(number));
    }
    call->sizes[index] = (Py_ssize_t)value;
    call->fixed_by[index] = index;
    return 0;
}

static int take_real(Invocation *call, int index, PyObject *number) {
    double value = PyFloat_AsDouble(number);
    bool is_single = call->arguments[index].type == KERNEL_FLOAT32;
    if (value == -1 && PyErr_Occurred()) {
        return -1;
    }
    call->cells[index] = is_single ? (Cell){.single = (float)value} : (Cell){.real = value};
    bool overflows = is_single && isfinite(value) && !isfinite(call->cells[index].single);
    return overflows ? refuse_range(call, index, Py_NewRef(number)) : 0;
}

/* NumPy's scalars are numbers. An array is not, even with one element, or a gradient could be lost. */
static int take_scalar(Invocation *call, int index) {
    const KernelArgument *argument = &call->arguments[index];
    PyObject *given = call->given[index];
    bool is_numpy = !PyLong_Check(given) && !PyFloat_Check(given) && Py_TYPE(given)->tp_as_number != NULL &&
                    !PyType_SUPPORTS_WEAKREFS(Py_TYPE(given)) && strncmp(Py_TYPE(given)->tp_name, "numpy.", 6) == 0;
    OWNED number = is_numpy ? PyObject_CallMethod(given, "item", NULL) : Py_NewRef(given);
    bool is_real = kernel_types[argument->type].kind == 'f';
    if (number != NULL && (PyLong_Check(number) || (is_real && PyFloat_Check(number)))) {
        return (is_real ? take_real : take_integer)(call, index, number);
    }
    PyErr_Format(PyExc_TypeError, "%U(): %U must be %s, not %.200s", call->name, argument->name,
                 is_real ? "a real number" : "an integer", Py_TYPE(given)->tp_name);
    return -1;
}

/* Checks one length of an array against its size, or gives the size that value. `dimension` is -1 for the number of
 * elements. */
static int take_length(Invocation *call, int index, int dimension, Py_ssize_t length) {
    Py_ssize_t wanted = call->arguments[index].shape[Py_MAX(dimension, 0)];
    int size = wanted < 0 ? (int)~wanted : -1;
    if (size >= 0 && call->sizes[size] < 0) {
        call->sizes[size] = length;
        call->fixed_by[size] = index;
        bool fits = store_integer(&call->cells[size], call->arguments[size].type, false, (uint64_t)length);
        return fits ? 0 : refuse_range(call, size, PyLong_FromSsize_t(length));
    }
    if (length == (size < 0 ? wanted : call->sizes[size])) {
        return 0;
    }
    OWNED found = PyUnicode_FromFormat(dimension < 0 ? "%U has %zd elements" : "%U has length %zd in dimension %d",
                                       call->arguments[index].name, length, dimension);
    if (found != NULL && size < 0) {
        PyErr_Format(PyExc_ValueError, "%U(): %U, and must have %zd", call->name, found, wanted);
    } else if (found != NULL) {
        PyErr_Format(PyExc_ValueError,
                     call->fixed_by[size] == size ? "%U(): %U, but %U is %zd" : "%U(): %U, but %U is %zd, from %U",
                     call->name, found, call->arguments[size].name, call->sizes[size],
                     call->arguments[call->fixed_by[size]].name);
    }
    return -1;
}

static int take_array(Invocation *call, int index) {
    const KernelArgument *argument = &call->arguments[index];
    ArrayMemory *memory = &call->memory[index];
    if (array_open(call->name, argument, call->given[index], memory) < 0) {
        return -1;
    }
    call->opened |= UINT64_C(1) << index;
    call->has_tensor |= memory->tensor != NULL;
    call->cells[index].pointer = memory->data;
    if (argument->rank < 0) {
        return take_length(call, index, -1, memory->elements);
    }
    if (memory->rank != argument->rank) {
        PyErr_Format(PyExc_ValueError, "%U(): %U must have %d dimension%s, not %d", call->name, argument->name,
                     argument->rank, argument->rank == 1 ? "" : "s", memory->rank);
        return -1;
    }
    for (int i = 0; i < argument->rank; i++) {
        if (take_length(call, index, i, memory->shape[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

/* An output of any shape takes that of the input which gave its number of elements, if that is of any shape too. */
static int make_output(Invocation *call, int index) {
    const KernelArgument *argument = &call->arguments[index];
    Py_ssize_t lengths[MOST_KERNEL_DIMENSIONS], *shape = lengths;
    int rank = lengths_of(argument);
    for (int i = 0; i < rank; i++) {
        lengths[i] = argument->shape[i] < 0 ? call->sizes[~argument->shape[i]] : argument->shape[i];
    }
    int model = argument->rank < 0 && argument->shape[0] < 0 ? call->fixed_by[~argument->shape[0]] : -1;
    if (model >= 0 && call->arguments[model].rank < 0 && call->memory[model].rank <= MOST_KERNEL_DIMENSIONS) {
        shape = call->memory[model].shape;
        rank = call->memory[model].rank;
    }
    if ((call->given[index] = array_zeros(call->has_tensor, argument->type, shape, rank)) == NULL) {
        return -1;
    }
    call->made |= UINT64_C(1) << index;
    return take_array(call, index);
}

static int take_argument(Invocation *call, int index) {
    if (!is_array_role(call->arguments[index].role)) {
        return take_scalar(call, index);
    }
    return call->given[index] != NULL ? take_array(call, index) : make_output(call, index);
}

static int take_arguments(Invocation *call) {
    for (int i = 0; i < call->kernel->parameter_count; i++) {
        if (take_argument(call, call->kernel->parameters[i]) < 0) {
            return -1;
        }
    }
    for (int i = 0; i < call->kernel->signature->count; i++) {
        bool is_written = call->arguments[i].role == ARGUMENT_INOUT || call->arguments[i].role == ARGUMENT_OUT;
        if (is_written && !(call->made >> i & 1) && array_note_write(&call->memory[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *number_from(KernelType type, Cell cell) {
    switch (kernel_types[type].kind) {
    case 'f':
        return PyFloat_FromDouble(type == KERNEL_FLOAT32 ? cell.single : cell.real);
    case 'b':
        return PyBool_FromLong(cell.unsigned_result != 0);
    case 'i':
        return PyLong_FromLongLong(type == KERNEL_INT64 ? (int64_t)cell.whole : cell.signed_result);
    default:
        return PyLong_FromUnsignedLongLong(type == KERNEL_UINT64 ? cell.whole : cell.unsigned_result);
    }
}

/* The function's own value, then each output: None, one of them, or a tuple. */
static PyObject *gather_results(const Invocation *call, Cell returned) {
    const Kernel *kernel = call->kernel;
    bool has_value = kernel->signature->returns != KERNEL_VOID;
    int outputs = kernel->parameter_count - kernel->required;
    OWNED first = has_value     ? number_from(kernel->signature->returns, returned)
                  : outputs > 0 ? Py_NewRef(call->given[kernel->parameters[kernel->required]])
                                : Py_NewRef(Py_None);
    if (first == NULL || has_value + outputs <= 1) {
        return Py_XNewRef(first);
    }
    PyObject *results = PyTuple_New(has_value + outputs);
    for (int i = 0; results != NULL && i < has_value + outputs; i++) {
        PyObject *result = i == 0 ? first : call->given[kernel->parameters[kernel->required + i - has_value]];
        PyTuple_SET_ITEM(results, i, Py_NewRef(result));
    }
    return results;
}

void (*kernel_observer)(const char *name, const char *library, bool enters);

static void report(const Kernel *kernel, bool enters) {
    if (kernel_observer != NULL) {
        kernel_observer(PyBytes_AS_STRING(kernel->full_name), PyBytes_AS_STRING(kernel->library), enters);
    }
}

static PyObject *invoke(Invocation *call) {
    Kernel *kernel = call->kernel;
    void *values[MOST_KERNEL_ARGUMENTS];
    for (int i = 0; i < kernel->signature->count; i++) {
        values[i] = &call->cells[i];
    }
    Cell returned = {0};
    report(kernel, true);
    PyThreadState *thread = PyEval_SaveThread();
    ffi_call(&kernel->interface, kernel->function, &returned, values);
    PyEval_RestoreThread(thread);
    report(kernel, false);
    return gather_results(call, returned);
}

PyObject *kernel_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *keywords) {
    Invocation call; /* The struct is large, so only what this kernel uses is set. */
    call.kernel = (Kernel *)self;
    const KernelSignature *signature = call.kernel->signature;
    call.arguments = signature->arguments;
    call.name = signature->name;
    call.opened = call.made = 0;
    call.has_tensor = false;
    for (int i = 0; i < signature->count; i++) {
        call.given[i] = NULL;
        call.sizes[i] = -1;
    }
    bool fits = bind(&call, arguments, PyVectorcall_NARGS(count), keywords) == 0 && take_arguments(&call) == 0;
    PyObject *result = fits ? invoke(&call) : NULL;
    for (int i = 0; i < signature->count; i++) {
        if (call.opened >> i & 1) {
            array_close(&call.memory[i]);
        }
        if (call.made >> i & 1) {
            Py_DECREF(call.given[i]);
        }
    }
    return result;
}
