/* vm/protocol/lazy_imports.c: the attributes of a module that a `lazy import` has yet to load. */
#include "vm/protocol/builtins.h"

/* Whether `path` is the module `prefix`, or lies within it. */
static bool is_within(PyObject *path, PyObject *prefix) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(prefix);
    return PyUnicode_Check(path) && PyUnicode_Tailmatch(path, prefix, 0, length, -1) > 0 &&
           (PyUnicode_GET_LENGTH(path) == length || PyUnicode_READ_CHAR(path, length) == '.');
}

/* sys.lazy_modules, borrowed, or NULL. Its length is guarded, since a later `lazy import` adds to it. */
static PyObject *declared_names(Executor *executor) {
    PyObject *sys = peek(executor, ACCESS_ITEM, peek(executor, ACCESS_MODULES, NULL, NULL), NAME(sys));
    PyObject *namespace = sys ? peek(executor, ACCESS_NAMESPACE, sys, NULL) : NULL;
    PyObject *declared = namespace ? peek(executor, ACCESS_ITEM, namespace, NAME(lazy_modules)) : NULL;
    if (declared == NULL || !PySet_CheckExact(declared)) {
        return NULL;
    }
    PyObject *length = read_access(executor, &(Access){ACCESS_LENGTH, declared});
    pin_scalar(executor, length ? length : Py_None);
    Py_XDECREF(length);
    return declared;
}

bool awaits_lazy_submodule(Executor *executor, PyObject *module, PyObject *name) {
    PyObject *namespace = PyModule_GetDict(module);
    bool may_await = PYTHON_AT_LEAST(15) && PyDict_GetItem(namespace, NAME(path)) != NULL;
    PyObject *package = may_await ? PyDict_GetItem(namespace, NAME(name)) : NULL;
    PyObject *declared = package != NULL && PyUnicode_Check(package) ? declared_names(executor) : NULL;
    if (declared == NULL) {
        return false;
    }
    PyObject *submodule = PyUnicode_FromFormat("%U.%U", package, name);
    PyObject *paths = submodule ? PySequence_List(declared) : NULL;
    bool awaits = paths == NULL;
    for (Py_ssize_t i = 0; !awaits && i < PyList_GET_SIZE(paths); i++) {
        awaits = is_within(PyList_GET_ITEM(paths, i), submodule);
    }
    PyErr_Clear();
    Py_XDECREF(submodule);
    Py_XDECREF(paths);
    return awaits;
}
