/* translator/kernels/kernel.c: loads a manifest's library, and makes a callable of each kernel in it. */
#include "translator/kernels/kernel.h"

#include "translator/kernels/search.h"
#include "translator/libraries/libraries.h"
#include "translator/support/compose.h"

#include <dlfcn.h>

static struct {
    /* (a manifest's path, its text) -> the list of its kernels. Loading it again gives the same ones, so guards hold.
     */
    PyObject *loaded;
    PyObject *load_one;
} loader;

static PyObject *shape_text(const KernelSignature *signature, const KernelArgument *argument) {
    PyObject *lengths = PyList_New(0);
    for (int i = 0; i < lengths_of(argument); i++) {
        Py_ssize_t length = argument->shape[i];
        append_new(&lengths,
                   length < 0 ? Py_NewRef(signature->arguments[~length].name) : PyUnicode_FromFormat("%zd", length));
    }
    return compose(!is_array_role(argument->role) ? "%U"
                   : argument->rank < 0           ? "[%U in all]"
                                                  : "[%U]",
                   join_new(", ", lengths));
}

PyObject *kernel_signature_text(PyObject *self) {
    const Kernel *kernel = (Kernel *)self;
    const KernelSignature *signature = kernel->signature;
    PyObject *parameters = PyList_New(0), *results = PyList_New(0);
    if (signature->returns != KERNEL_VOID) {
        append_new(&results, PyUnicode_FromString(kernel_types[signature->returns].name));
    }
    for (int i = 0; i < kernel->parameter_count; i++) {
        const KernelArgument *argument = &signature->arguments[kernel->parameters[i]];
        append_new(&parameters,
                   compose("%U: %s%s%U%s", Py_NewRef(argument->name), argument->role == ARGUMENT_INOUT ? "inout " : "",
                           kernel_types[argument->type].name, shape_text(signature, argument),
                           i < kernel->required ? "" : " = None"));
        if (i >= kernel->required) {
            append_new(&results, Py_NewRef(argument->name));
        }
    }
    const char *form = length_of(results) == 0   ? "%U(%U)%U"
                       : length_of(results) == 1 ? "%U(%U) -> %U"
                                                 : "%U(%U) -> (%U)";
    return compose(form, Py_NewRef(signature->name), join_new(", ", parameters), join_new(", ", results));
}

static PyObject *kernel_text(Kernel *self) {
    return compose("<kernel %U.%U>", Py_NewRef(self->manifest->name), kernel_signature_text((PyObject *)self));
}

static PyObject *get_name(Kernel *self, void *unused) {
    return Py_NewRef(self->signature->name);
}

static PyObject *get_documentation(Kernel *self, void *unused) {
    PyObject *description = self->signature->description;
    return description == NULL ? kernel_signature_text((PyObject *)self)
                               : compose("%U\n\n%U", kernel_signature_text((PyObject *)self), Py_NewRef(description));
}

static PyObject *get_manifest(Kernel *self, void *unused) {
    return Py_NewRef(self->manifest->path);
}

static PyObject *get_library(Kernel *self, void *unused) {
    return Py_NewRef(self->manifest->library);
}

static PyObject *kernel_reduce(Kernel *self, PyObject *unused) {
    return Py_BuildValue("(O(OO))", loader.load_one, self->manifest->path, self->signature->name);
}

static PyObject *kernel_itself(PyObject *self, PyObject *memo) {
    return Py_NewRef(self);
}

static void kernel_free(Kernel *self) {
    Py_XDECREF(self->full_name);
    Py_XDECREF(self->library);
    kernel_type.tp_free(self);
}

static PyGetSetDef fields[] = {{"__name__", (getter)get_name},
                               {"__doc__", (getter)get_documentation},
                               {"manifest", (getter)get_manifest, NULL, "The path of its manifest."},
                               {"library", (getter)get_library, NULL, "The path of its binary."},
                               {NULL}};
static PyMethodDef methods[] = {{"__reduce__", AS_METHOD(kernel_reduce), METH_NOARGS},
                                {"__copy__", kernel_itself, METH_NOARGS},
                                {"__deepcopy__", kernel_itself, METH_O},
                                {NULL}};

PyTypeObject kernel_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.Kernel",
    .tp_basicsize = sizeof(Kernel),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(Kernel, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_repr = (reprfunc)kernel_text,
    .tp_dealloc = (destructor)kernel_free,
    .tp_getset = fields,
    .tp_methods = methods,
};

static ffi_type *ffi_type_of(KernelType type) {
#define AS_FFI_TYPE(id, name, kind, bytes, ffi, ctype) &ffi_type_##ffi,
    static ffi_type *const types[] = {KERNEL_TYPES(AS_FFI_TYPE)[KERNEL_VOID] = &ffi_type_void};
    return types[type];
}

static bool prepare_interface(Kernel *kernel) {
    const KernelSignature *signature = kernel->signature;
    for (int i = 0; i < signature->count; i++) {
        const KernelArgument *argument = &signature->arguments[i];
        kernel->types[i] = is_array_role(argument->role) ? &ffi_type_pointer : ffi_type_of(argument->type);
        if (argument->role != ARGUMENT_OUT && !argument->inferred) {
            kernel->parameters[kernel->parameter_count++] = i;
        }
    }
    kernel->required = kernel->parameter_count;
    for (int i = 0; i < signature->count; i++) {
        if (signature->arguments[i].role == ARGUMENT_OUT) {
            kernel->parameters[kernel->parameter_count++] = i;
        }
    }
    return ffi_prep_cif(&kernel->interface, FFI_DEFAULT_ABI, signature->count, ffi_type_of(signature->returns),
                        kernel->types) == FFI_OK;
}

static PyObject *kernel_new(const Manifest *manifest, const KernelSignature *signature, void *library) {
    void *function = dlsym(library, PyUnicode_AsUTF8(signature->symbol));
    if (function == NULL) {
        return PyErr_Format(kernel_error(), "%U: the kernel %R needs the symbol %R, which %U does not export",
                            manifest->path, signature->name, signature->symbol, manifest->library);
    }
    OWNED name = PyUnicode_FromFormat("%U.%U", manifest->name, signature->name);
    OWNED object = name ? kernel_type.tp_alloc(&kernel_type, 0) : NULL;
    Kernel *kernel = (Kernel *)object;
    if (kernel == NULL || (kernel->full_name = PyUnicode_EncodeFSDefault(name)) == NULL ||
        (kernel->library = PyUnicode_EncodeFSDefault(manifest->library)) == NULL) {
        return NULL;
    }
    kernel->vectorcall = kernel_call;
    kernel->manifest = manifest;
    kernel->signature = signature;
    kernel->function = (void (*)(void))function;
    if (!prepare_interface(kernel)) {
        return PyErr_Format(kernel_error(), "%U: libffi cannot call %R", manifest->path, signature->name);
    }
    return Py_NewRef(object);
}

/* Loads the manifest's library, and gives a new list of its kernels. They borrow the manifest. */
static PyObject *kernels_of(const Manifest *manifest) {
    OWNED path = PyUnicode_EncodeFSDefault(manifest->library);
    OWNED paths = path ? PyImport_ImportModule("os.path") : NULL;
    OWNED is_file = paths ? PyObject_CallMethod(paths, "isfile", "O", path) : NULL;
    if (is_file != Py_True) {
        return is_file ? PyErr_Format(kernel_error(), "%U: there is no file %U; has the library been built?",
                                      manifest->path, manifest->library)
                       : NULL;
    }
    if (announce_reading(manifest->library) < 0) {
        return NULL;
    }
    void *library = dlopen(PyBytes_AS_STRING(path), RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return PyErr_Format(kernel_error(), "%U: cannot load its library: %s", manifest->path, dlerror());
    }
    PyObject *kernels = PyList_New(0);
    for (int i = 0; kernels != NULL && i < manifest->count; i++) {
        append_new(&kernels, kernel_new(manifest, &manifest->kernels[i], library));
    }
    if (kernels == NULL) {
        dlclose(library); /* So that a rebuilt one is read afresh. */
    }
    return kernels;
}

/* The kernels of the manifest at `path`, loaded if need be. A borrowed list. */
static PyObject *load(PyObject *path) {
    static const LibraryRule rule = {.role = ROLE_KERNEL};
    Manifest *manifest = PyMem_Malloc(sizeof(Manifest));
    if (manifest == NULL || manifest_read(path, manifest) < 0) {
        PyMem_Free(manifest);
        return manifest == NULL ? PyErr_NoMemory() : NULL;
    }
    OWNED key = PyTuple_Pack(2, manifest->path, manifest->text);
    PyObject *known = key ? PyDict_GetItem(loader.loaded, key) : NULL;
    OWNED kernels = key != NULL && known == NULL ? kernels_of(manifest) : NULL;
    if (kernels == NULL) {
        manifest_clear(manifest);
        PyMem_Free(manifest);
        return known;
    }
    FOR_EACH(kernel, kernels) {
        if (libraries_add(NULL, &rule, kernel, PyUnicode_AsUTF8(((Kernel *)kernel)->signature->name)) < 0) {
            return NULL;
        }
    }
    return PyDict_SetDefault(loader.loaded, key, kernels);
}

static PyObject *load_kernels(PyObject *module, PyObject *wanted) {
    OWNED path = manifest_find(wanted);
    PyObject *kernels = path ? load(path) : NULL;
    OWNED class = kernels ? object_at_path("types.SimpleNamespace") : NULL;
    OWNED namespace = class ? PyObject_CallNoArgs(class) : NULL;
    OWNED names = namespace ? PyObject_GenericGetDict(namespace, NULL) : NULL;
    FOR_EACH(kernel, kernels) {
        if (names == NULL || PyDict_SetItem(names, ((Kernel *)kernel)->signature->name, kernel) < 0) {
            return NULL;
        }
    }
    return names ? Py_NewRef(namespace) : NULL;
}

static PyObject *load_kernel(PyObject *module, PyObject *arguments) {
    PyObject *path, *name;
    OWNED kernels = PyArg_ParseTuple(arguments, "OU", &path, &name) ? load_kernels(module, path) : NULL;
    return kernels ? PyObject_GetAttr(kernels, name) : NULL;
}

PyObject *kernels_loaded(void) {
    PyObject *all = PyList_New(0), *kernels;
    for (Py_ssize_t position = 0; PyDict_Next(loader.loaded, &position, NULL, &kernels);) {
        FOR_EACH(kernel, kernels) {
            append_new(&all, Py_NewRef(kernel));
        }
    }
    return all;
}

int kernels_initialize(PyObject *module) {
    static PyMethodDef functions[] = {
        {"load_kernels", load_kernels, METH_O,
         "load_kernels(name_or_path, /)\n--\n\n"
         "Load the C library that a manifest describes, and return a namespace with a callable for each kernel.\n"
         "A name is looked for as NAME.json in the folders of SOTDB_KERNEL_PATH."},
        {"_load_kernel", load_kernel, METH_VARARGS, "One kernel of a manifest. Pickles call it."},
        {NULL},
    };
    if ((loader.loaded = PyDict_New()) == NULL || PyModule_AddType(module, &kernel_type) < 0 ||
        PyModule_AddObjectRef(module, "KernelError", kernel_error()) < 0 ||
        PyModule_AddFunctions(module, functions) < 0) {
        return -1;
    }
    return (loader.load_one = PyObject_GetAttrString(module, "_load_kernel")) == NULL ? -1 : 0;
}
