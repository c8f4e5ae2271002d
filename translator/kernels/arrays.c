#include "translator/kernels/arrays.h"

#include "vm/objects.h"

/* What is needed of a library, looked up once the program has imported it. */
typedef struct {
    const char *module, *array_path;
    PyObject *array, *zeros, *dtypes[KERNEL_TYPE_COUNT];
} ArrayMaker;

static ArrayMaker numpy = {"numpy", "numpy.ndarray"}, torch = {"torch", "torch.Tensor"};

/* What a tensor must say of itself. */
static struct {
    const char *path;
    PyObject *wanted;
    const char *problem;
    PyObject *reader;
} conditions[] = {
    {"torch.Tensor.requires_grad", Py_False, "requires a gradient, which a kernel cannot give; pass it .detach()"},
    {"torch.Tensor.is_cpu", Py_True, "is not on the CPU"},
    {"torch.Tensor.is_nested", Py_False, "is a nested tensor"},
    {"torch.Tensor.is_contiguous", Py_True, "is not contiguous; pass it .contiguous()"},
    {"torch.Tensor.is_neg", Py_False, "is a lazily negated view; pass it .resolve_neg()"},
    {"torch.Tensor.is_conj", Py_False, "is a lazily conjugated view; pass it .resolve_conj()"},
};

static struct {
    PyObject *parameter, *tensor_dtype, *tensor_shape, *tensor_layout, *tensor_address, *strided, *cpu, *count_write;
} tensors;

static int load_torch(void) {
    static const struct {
        PyObject **object;
        const char *path;
    } wanted[] = {{&tensors.parameter, "torch.nn.Parameter"},
                  {&tensors.tensor_dtype, "torch.Tensor.dtype"},
                  {&tensors.tensor_shape, "torch.Tensor.shape"},
                  {&tensors.tensor_layout, "torch.Tensor.layout"},
                  {&tensors.tensor_address, "torch.Tensor.data_ptr"},
                  {&tensors.strided, "torch.strided"},
                  {&tensors.count_write, "torch.autograd.graph.increment_version"}};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        if ((*wanted[i].object = object_at_path(wanted[i].path)) == NULL) {
            return -1;
        }
    }
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if ((conditions[i].reader = object_at_path(conditions[i].path)) == NULL) {
            return -1;
        }
    }
    OWNED device = object_at_path("torch.device");
    return device == NULL || (tensors.cpu = PyObject_CallFunction(device, "s", "cpu")) == NULL ? -1 : 0;
}

static int load(ArrayMaker *maker) {
    if (maker->array != NULL) {
        return 0;
    }
    OWNED module = PyImport_ImportModule(maker->module);
    for (int type = 0; module != NULL && type < KERNEL_TYPE_COUNT; type++) {
        const char *name = kernel_types[type].name;
        maker->dtypes[type] =
            maker == &torch ? PyObject_GetAttrString(module, name) : PyObject_CallMethod(module, "dtype", "s", name);
        if (maker->dtypes[type] == NULL) {
            return -1;
        }
    }
    if (module == NULL || (maker->zeros = PyObject_GetAttrString(module, "zeros")) == NULL ||
        (maker == &torch && load_torch() < 0)) {
        return -1;
    }
    return (maker->array = object_at_path(maker->array_path)) == NULL ? -1 : 0;
}

static bool is_made_by(ArrayMaker *maker, PyObject *array) {
    if (maker->array == NULL && PyDict_GetItemString(PyImport_GetModuleDict(), maker->module) != NULL &&
        load(maker) < 0) {
        PyErr_Clear(); /* The library is still being imported, so this is none of its arrays. */
    }
    return maker->array != NULL && PyObject_TypeCheck(array, (PyTypeObject *)maker->array);
}

static int refuse(PyObject *kernel, const KernelArgument *argument, const char *problem) {
    PyErr_Format(PyExc_ValueError, "%U(): %U %s", kernel, argument->name, problem);
    return -1;
}

static int refuse_dtype(PyObject *kernel, const KernelArgument *argument, PyObject *array) {
    OWNED dtype = PyObject_GetAttrString(array, "dtype");
    if (dtype != NULL) {
        PyErr_Format(PyExc_TypeError, "%U(): %U must have dtype %s, not %S", kernel, argument->name,
                     kernel_types[argument->type].name, dtype);
    }
    return -1;
}

static void add_length(ArrayMemory *memory, Py_ssize_t length) {
    if (memory->rank < MOST_KERNEL_DIMENSIONS) {
        memory->shape[memory->rank] = length;
    }
    memory->rank++;
    memory->elements = (Py_ssize_t)((size_t)memory->elements * (size_t)length);
}

static PyObject *ask(PyObject *reader, PyObject *tensor) {
    return Py_IS_TYPE(reader, &PyGetSetDescr_Type) ? PyGetSetDescr_Type.tp_descr_get(reader, tensor, NULL)
                                                   : PyObject_CallOneArg(reader, tensor);
}

/* Whether `reader` gives `wanted` for the tensor: 1, 0, or -1 with an exception set. */
static int answers(PyObject *reader, PyObject *tensor, PyObject *wanted) {
    OWNED answer = ask(reader, tensor);
    return answer == NULL ? -1 : answer == wanted;
}

static int open_tensor(PyObject *kernel, const KernelArgument *argument, PyObject *tensor, ArrayMemory *memory) {
    if ((PyObject *)Py_TYPE(tensor) != torch.array && (PyObject *)Py_TYPE(tensor) != tensors.parameter) {
        return refuse(kernel, argument, "is of a subclass of Tensor, which may keep its elements elsewhere");
    }
    int fits = answers(tensors.tensor_dtype, tensor, torch.dtypes[argument->type]);
    if (fits <= 0) {
        return fits < 0 ? -1 : refuse_dtype(kernel, argument, tensor);
    }
    if ((fits = answers(tensors.tensor_layout, tensor, tensors.strided)) <= 0) {
        return fits < 0 ? -1 : refuse(kernel, argument, "is not dense; pass it .to_dense()");
    }
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if ((fits = answers(conditions[i].reader, tensor, conditions[i].wanted)) <= 0) {
            return fits < 0 ? -1 : refuse(kernel, argument, conditions[i].problem);
        }
    }
    OWNED shape = ask(tensors.tensor_shape, tensor);
    OWNED address = shape ? ask(tensors.tensor_address, tensor) : NULL;
    if (address == NULL) {
        return -1;
    }
    FOR_EACH(length, shape) {
        add_length(memory, PyLong_AsSsize_t(length));
    }
    memory->tensor = tensor;
    memory->data = PyLong_AsVoidPtr(address);
    if (PyErr_Occurred()) {
        return -1;
    }
    return memory->data == NULL && memory->elements > 0 ? refuse(kernel, argument, "has no storage") : 0;
}

static int open_numpy(PyObject *kernel, const KernelArgument *argument, PyObject *array, ArrayMemory *memory) {
    static PyObject *name;
    name = name != NULL ? name : PyUnicode_InternFromString("dtype");
    OWNED dtype = name ? PyObject_GetAttr(array, name) : NULL;
    int fits = dtype == NULL ? -1 : PyObject_RichCompareBool(dtype, numpy.dtypes[argument->type], Py_EQ);
    if (fits <= 0) {
        return fits < 0 ? -1 : refuse_dtype(kernel, argument, array);
    }
    Py_buffer *buffer = &memory->buffer;
    if (PyObject_GetBuffer(array, buffer, PyBUF_STRIDES) < 0) {
        return -1;
    }
    for (int i = 0; i < buffer->ndim; i++) {
        add_length(memory, buffer->shape[i]);
    }
    memory->data = buffer->buf;
    if (buffer->itemsize != kernel_types[argument->type].bytes) {
        return refuse_dtype(kernel, argument, array);
    }
    if (!PyBuffer_IsContiguous(buffer, 'C')) {
        return refuse(kernel, argument, "is not C-contiguous; pass it through numpy.ascontiguousarray()");
    }
    if (buffer->readonly && argument->role != ARGUMENT_IN) {
        return refuse(kernel, argument, "is read-only, and the kernel writes to it");
    }
    return 0;
}

int array_open(PyObject *kernel, const KernelArgument *argument, PyObject *array, ArrayMemory *memory) {
    memory->rank = 0;
    memory->elements = 1;
    memory->tensor = memory->buffer.obj = NULL;
    bool is_numpy = is_made_by(&numpy, array);
    if (!is_numpy && !is_made_by(&torch, array)) {
        PyErr_Format(PyExc_TypeError, "%U(): %U must be a NumPy array or a PyTorch tensor, not %.200s", kernel,
                     argument->name, Py_TYPE(array)->tp_name);
        return -1;
    }
    int status = (is_numpy ? open_numpy : open_tensor)(kernel, argument, array, memory);
    const KernelTypeDescription *type = &kernel_types[argument->type];
    uintptr_t alignment = type->kind == 'c' ? type->bytes / 2 : type->bytes;
    if (status == 0 && memory->elements > 0 && ((uintptr_t)memory->data & (alignment - 1)) != 0) {
        status = refuse(kernel, argument, "is not aligned for its dtype; pass a copy");
    }
    if (status < 0) {
        array_close(memory);
    }
    return status;
}

void array_close(ArrayMemory *memory) {
    PyBuffer_Release(&memory->buffer);
}

int array_note_write(const ArrayMemory *memory) {
    OWNED done = memory->tensor == NULL ? Py_NewRef(Py_None) : PyObject_CallOneArg(tensors.count_write, memory->tensor);
    return done == NULL ? -1 : 0;
}

PyObject *array_zeros(bool as_tensor, KernelType type, const Py_ssize_t *shape, int rank) {
    static PyObject *keywords;
    if (keywords == NULL) {
        keywords = Py_BuildValue("(NN)", PyUnicode_InternFromString("dtype"), PyUnicode_InternFromString("device"));
    }
    ArrayMaker *maker = as_tensor ? &torch : &numpy;
    OWNED lengths = keywords == NULL || load(maker) < 0 ? NULL : PyTuple_New(rank);
    for (int i = 0; lengths != NULL && i < rank; i++) {
        if (PyTuple_SetItem(lengths, i, PyLong_FromSsize_t(shape[i])) < 0 || PyErr_Occurred()) {
            return NULL;
        }
    }
    PyObject *arguments[] = {lengths, maker->dtypes[type], tensors.cpu};
    if (lengths == NULL) {
        return NULL;
    }
    return PyObject_Vectorcall(maker->zeros, arguments, as_tensor ? 1 : 2, as_tensor ? keywords : NULL);
}
