/* translator/kernels/describe.c: the debugger's questions about a kernel; see translator/kernels.h. */
#include "translator/kernels/kernel.h"
#include "translator/support/compose.h"

bool kernel_is_named(PyObject *self, const char *name) {
    const Kernel *kernel = (Kernel *)self;
    return strcmp(PyBytes_AS_STRING(kernel->full_name), name) == 0 ||
           PyUnicode_CompareWithASCIIString(kernel->signature->name, name) == 0;
}

PyObject *kernel_manifest_path(PyObject *self) {
    return ((Kernel *)self)->manifest->path;
}

PyObject *kernel_result_names(PyObject *self) {
    const Kernel *kernel = (Kernel *)self;
    PyObject *names = PyList_New(0);
    if (kernel->signature->returns != KERNEL_VOID) {
        append_new(&names, Py_NewRef(Py_None));
    }
    for (int index = kernel->required; index < kernel->parameter_count; index++) {
        append_new(&names, Py_NewRef(kernel->signature->arguments[kernel->parameters[index]].name));
    }
    return names;
}

PyObject *kernel_changed_arguments(PyObject *self, PyObject *positional, PyObject *named) {
    const Kernel *kernel = (Kernel *)self;
    PyObject *changed = PyList_New(0);
    for (int index = 0; index < kernel->required; index++) {
        const KernelArgument *argument = &kernel->signature->arguments[kernel->parameters[index]];
        if (argument->role == ARGUMENT_INOUT) {
            bool is_positional = index < PyTuple_GET_SIZE(positional);
            PyObject *value =
                is_positional ? PyTuple_GET_ITEM(positional, index) : PyDict_GetItem(named, argument->name);
            append_new(&changed, PyTuple_Pack(2, argument->name, value));
        }
    }
    return changed;
}
