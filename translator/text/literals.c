#include "translator/text/literals.h"

#include "translator/text/text.h"

#include <math.h>

#define PYTHON_MODULES "builtins cmath math operator random"

bool is_library_module(PyObject *name) {
    for (size_t i = 0; library_table_at(i) != NULL; i++) {
        if (is_among(library_table_at(i)->module, name)) {
            return true;
        }
    }
    return false;
}

/* Adds the module of `path` to `modules`, and gives the path; a builtin needs no module. Steals `path`. */
static PyObject *imported(PyObject *path, PyObject *modules) {
    OWNED owned = path;
    OWNED parts = path ? PyObject_CallMethod(path, "partition", "s", ".") : NULL;
    if (parts != NULL && is_among("builtins", item_at(parts, 0))) {
        return Py_NewRef(item_at(parts, 2));
    }
    return parts == NULL || PySet_Add(modules, item_at(parts, 0)) < 0 ? NULL : Py_NewRef(path);
}

/* The object at a path, borrowed, from a module that is loaded. Only dictionaries are read, as a module's own
 * __getattr__ could warn. */
static PyObject *quietly_at(PyObject *path) {
    OWNED names = PyObject_CallMethod(path, "split", "s", ".");
    bool is_known = names && (is_among(PYTHON_MODULES, item_at(names, 0)) || is_library_module(item_at(names, 0)));
    PyObject *object = is_known ? PyDict_GetItem(PyImport_GetModuleDict(), item_at(names, 0)) : NULL;
    for (Py_ssize_t i = 1; object != NULL && i < length_of(names); i++) {
        OWNED name = Py_NewRef(item_at(names, i));
        PyUnicode_InternInPlace(&name);
        OWNED namespace = PyType_Check(object) ? NULL : PyObject_GenericGetDict(object, NULL);
        PyErr_Clear();
        object = namespace != NULL
                     ? PyDict_GetItem(namespace, name)
                     : class_lookup(PyType_Check(object) ? (PyTypeObject *)object : Py_TYPE(object), name, NULL);
    }
    return object;
}

typedef struct {
    PyObject *callable, *name, *path;
} Search;

static bool is_the_same(PyObject *found, PyObject *callable) {
    return found != NULL && callable_key(found) == callable_key(callable);
}

static int look_in(const char *owner, void *context) {
    Search *search = context;
    OWNED path = PyUnicode_FromFormat("%s.%U", owner, search->name);
    PyObject *found = path ? quietly_at(path) : NULL;
    /* A class keeps its static functions wrapped. */
    OWNED function = found && Py_IS_TYPE(found, &PyStaticMethod_Type) ? PyObject_GetAttr(found, NAME(func)) : NULL;
    bool is_it = is_the_same(function != NULL ? function : found, search->callable);
    search->path = is_it ? Py_NewRef(path) : NULL;
    return is_it;
}

/* The C function of an operator, or of one of its overloads, has no name of its own. */
static PyObject *operator_path(PyObject *callable, PyObject *path, int levels) {
    PyObject *owner = quietly_at(path), *name, *value;
    OWNED namespace = owner ? PyObject_GenericGetDict(owner, NULL) : NULL;
    PyErr_Clear();
    if (namespace != NULL && PyDict_GetItemString(namespace, "_op") == callable) {
        return Py_NewRef(path);
    }
    for (Py_ssize_t position = 0; levels > 0 && namespace && PyDict_Next(namespace, &position, &name, &value);) {
        OWNED inner = PyUnicode_FromFormat("%U.%S", path, name);
        PyObject *found = inner ? operator_path(callable, inner, levels - 1) : NULL;
        if (found != NULL) {
            return found;
        }
    }
    return NULL;
}

static PyObject *text_attribute(PyObject *object, const char *name) {
    OWNED value = PyObject_GetAttrString(object, name);
    PyErr_Clear();
    return value != NULL && PyUnicode_Check(value) ? Py_NewRef(value) : NULL;
}

PyObject *path_of(PyObject *callable, PyObject *modules) {
    const LibraryFunction *function = library_function(callable);
    OWNED name = function ? PyUnicode_FromString(function->name) : text_attribute(callable, "__name__");
    OWNED module = text_attribute(callable, "__module__");
    Search search = {callable, name};
    for (size_t i = 0; name != NULL && search.path == NULL && library_table_at(i) != NULL; i++) {
        if (!look_in(library_table_at(i)->module, &search)) {
            for_each_word(library_table_at(i)->export.submodules, look_in, &search);
        }
    }
    const char *owners[] = {PYTHON_MODULES, function ? function->rule->owners : NULL,
                            module ? PyUnicode_AsUTF8(module) : NULL};
    for (size_t i = 0; name != NULL && search.path == NULL && i < COUNT_OF(owners); i++) {
        for_each_word(owners[i], look_in, &search);
    }
    if (search.path == NULL && function != NULL && function->library != NULL &&
        function->library->table->export.registry_path) {
        OWNED operators = PyUnicode_FromString(function->library->table->export.registry_path);
        search.path = operators ? operator_path(callable, operators, 2) : NULL;
    }
    if (search.path != NULL) {
        return imported(search.path, modules);
    }
    OWNED shown = function != NULL && is_builtin_function(callable) ? Py_XNewRef(name) : value_text(callable);
    return shown ? PyErr_Format(PyExc_ValueError, "%U is the program's own, or at least no array library's", shown)
                 : NULL;
}

static PyObject *real_literal(double value) {
    OWNED number = PyFloat_FromDouble(value);
    return number == NULL ? NULL : PyUnicode_FromFormat(isfinite(value) ? "%R" : "float('%R')", number);
}

static PyObject *items_literal(PyObject *items, PyObject *modules) {
    PyObject *texts = PyList_New(0);
    for (Py_ssize_t i = 0; texts != NULL && i < length_of(items); i++) {
        append_new(&texts, literal_of(item_at(items, i), modules));
    }
    return join_new(", ", texts);
}

PyObject *listed_code(const LibraryCode *list, const char *name, PyObject *modules) {
    for (; list != NULL && list->name != NULL; list++) {
        if (strcmp(list->name, name) == 0) {
            return imported(PyUnicode_FromString(list->code), modules);
        }
    }
    Py_RETURN_NONE;
}

static bool starts_with(const char *text, const char *prefix) {
    return prefix != NULL && strncmp(text, prefix, strlen(prefix)) == 0;
}

static PyObject *value_literal(PyObject *value, PyObject *modules) {
    const LibraryTable *table = library_of_type(Py_TYPE(value))->table;
    OWNED text = PyObject_Repr(value);
    const char *shown = text ? PyUnicode_AsUTF8(text) : NULL;
    if (shown == NULL) {
        return NULL;
    }
    if (starts_with(shown, table->module)) { /* torch.float32 */
        return imported(Py_NewRef(text), modules);
    }
    if (starts_with(shown, table->export.constructor)) {
        return imported(PyUnicode_FromFormat("%s.%U", table->module, text), modules);
    }
    OWNED code = listed_code(table->export.values, shown, modules);
    return code == Py_None ? PyErr_Format(PyExc_ValueError, "%U has no literal", text) : Py_XNewRef(code);
}

PyObject *literal_of(PyObject *value, PyObject *modules) {
    if (PyFloat_CheckExact(value)) {
        return real_literal(PyFloat_AS_DOUBLE(value));
    }
    if (PyComplex_CheckExact(value)) {
        return compose("complex(%U, %U)", real_literal(PyComplex_RealAsDouble(value)),
                       real_literal(PyComplex_ImagAsDouble(value)));
    }
    if (value == Py_None || value == Py_Ellipsis || PyBool_Check(value) || PyLong_CheckExact(value) ||
        PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) || PyRange_Check(value)) {
        return PyObject_ASCII(value);
    }
    if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        OWNED parts = PyTuple_Pack(3, slice->start, slice->stop, slice->step);
        return compose("slice(%U)", parts ? items_literal(parts, modules) : NULL);
    }
    if (PyTuple_Check(value) || PyList_Check(value)) {
        return compose(PyList_Check(value)     ? "[%U]"
                       : length_of(value) == 1 ? "(%U,)"
                                               : "(%U)",
                       items_literal(value, modules));
    }
    return library_nature(Py_TYPE(value)) == NATURE_VALUE ? value_literal(value, modules) : path_of(value, modules);
}
