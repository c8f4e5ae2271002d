#include "vm/objects.h"

#include "vm/access.h"

#include <string.h>

PyObject *vm_names[NAME_COUNT];
PyObject *vm_objects[OBJECT_COUNT];
PyObject *vm_prelude[PRELUDE_COUNT];
Operator vm_operators[OPERATOR_COUNT];
PyObject *vm_prelude_globals;
PyObject *vm_missing;

enum { LONGEST_WORD = 127 };

static int for_each_part(const char *text, const char *separator, int (*visit)(const char *, void *), void *context) {
    while (*text != '\0') {
        size_t length = strcspn(text, separator);
        char word[LONGEST_WORD + 1];
        size_t kept = Py_MIN(length, (size_t)LONGEST_WORD);
        memcpy(word, text, kept);
        word[kept] = '\0';
        int status = length == 0 ? 0 : visit(word, context);
        if (status != 0) {
            return status;
        }
        text += length + (text[length] != '\0');
    }
    return 0;
}

int for_each_word(const char *words, int (*visit)(const char *word, void *context), void *context) {
    return words == NULL ? 0 : for_each_part(words, " ", visit, context);
}

static int is_word(const char *word, void *text) {
    return PyUnicode_CompareWithASCIIString(text, word) == 0;
}

bool is_among(const char *words, PyObject *name) {
    return PyUnicode_Check(name) && for_each_word(words, is_word, name) != 0;
}

static int follow(const char *word, void *context) {
    PyObject **object = context;
    Py_XSETREF(*object, *object == NULL ? PyImport_ImportModule(word) : PyObject_GetAttrString(*object, word));
    return *object == NULL ? -1 : 0;
}

PyObject *object_at_path(const char *path) {
    PyObject *object = NULL;
    if (strncmp(path, "prelude.", strlen("prelude.")) == 0) {
        return Py_XNewRef(PyDict_GetItemString(vm_prelude_globals, path + strlen("prelude.")));
    }
    for_each_part(path, ".", follow, &object);
    return object;
}

PyObject *callable_name(PyObject *callable) {
    if (is_builtin_function(callable)) {
        const char *name = ((PyCFunctionObject *)callable)->m_ml->ml_name;
        PyObject *self = ((PyCFunctionObject *)callable)->m_self;
        PyObject *module = ((PyCFunctionObject *)callable)->m_module;
        if (module != NULL && PyUnicode_Check(module)) {
            return PyUnicode_FromFormat("%U.%s", module, name);
        }
        if (self == NULL) {
            return PyUnicode_FromString(name);
        }
        return PyUnicode_FromFormat("%s.%s", (PyType_Check(self) ? (PyTypeObject *)self : Py_TYPE(self))->tp_name,
                                    name);
    }
    if (PyFunction_Check(callable)) {
        return Py_NewRef(((PyFunctionObject *)callable)->func_qualname);
    }
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type) ||
        Py_IS_TYPE(callable, &PyGetSetDescr_Type) || Py_IS_TYPE(callable, &PyMemberDescr_Type)) {
        return PyUnicode_FromFormat("%s.%U", PyDescr_TYPE(callable)->tp_name, PyDescr_NAME(callable));
    }
    /* A function that Cython has compiled names itself through a field. */
    PyObject *field = PyType_Check(callable) ? NULL : class_lookup(Py_TYPE(callable), NAME(qualname), NULL);
    PyObject *name = NULL;
    if (field != NULL && Py_IS_TYPE(field, &PyGetSetDescr_Type)) {
        name = access_fetch(&(Access){ACCESS_DESCRIPTOR, callable, field});
    }
    if (name != NULL && PyUnicode_CheckExact(name)) {
        return name;
    }
    Py_XDECREF(name);
    return PyUnicode_FromString((PyType_Check(callable) ? (PyTypeObject *)callable : Py_TYPE(callable))->tp_name);
}

static int load_operators(void) {
#define AS_ROW(id, function, method, reflected, symbol) {"_operator." function, method, reflected, symbol},
    static const char *const rows[OPERATOR_COUNT][4] = {OPERATORS(AS_ROW)};
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        Operator *row = &vm_operators[i];
        row->function = object_at_path(rows[i][0]);
        row->method = PyUnicode_InternFromString(rows[i][1]);
        row->reflected = rows[i][2] == NULL ? Py_None : PyUnicode_InternFromString(rows[i][2]);
        row->symbol = PyUnicode_InternFromString(rows[i][3]);
        if (PyErr_Occurred()) {
            return -1;
        }
    }
    return 0;
}

static int load_prelude(void) {
#define AS_TEXT(id) #id,
    static const char *const functions[PRELUDE_COUNT] = {PRELUDE_FUNCTIONS(AS_TEXT)};
    PyObject *module = PyImport_ImportModule("sotdb._prelude");
    if (module == NULL) {
        return -1;
    }
    vm_prelude_globals = PyModule_GetDict(module); /* The module is kept for good. */
    for (int i = 0; i < PRELUDE_COUNT; i++) {
        if ((vm_prelude[i] = PyObject_GetAttrString(module, functions[i])) == NULL) {
            return -1;
        }
    }
    vm_missing = PyObject_GetAttrString(module, "MISSING");
    return vm_missing == NULL ? -1 : 0;
}

int objects_initialize(void) {
#define AS_SECOND(id, text) text,
    static const char *const names[NAME_COUNT] = {NAMES(AS_SECOND)};
    static const char *const paths[OBJECT_COUNT] = {OBJECTS(AS_SECOND)};
    for (int i = 0; i < NAME_COUNT; i++) {
        if ((vm_names[i] = PyUnicode_InternFromString(names[i])) == NULL) {
            return -1;
        }
    }
    for (int i = 0; i < OBJECT_COUNT; i++) {
        if ((vm_objects[i] = object_at_path(paths[i])) == NULL) {
            return -1;
        }
    }
    return load_operators() < 0 ? -1 : load_prelude();
}
