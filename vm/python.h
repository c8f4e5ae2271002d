/* vm/python.h: the CPython API, with the few calls that 3.11 lacks. Include it before any system header. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PYTHON_AT_LEAST(minor) (PY_MINOR_VERSION >= (minor))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
/* For a PyMethodDef whose flags give its function another signature. */
#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* As PyCFunction_Check, without its walk along the MRO: no other class derives from these two. */
static inline bool is_builtin_function(PyObject *object) {
    return Py_IS_TYPE(object, &PyCFunction_Type) || Py_IS_TYPE(object, &PyCMethod_Type);
}

/* As PyModule_Check, without its walk along the MRO for a class whose instances are too small. */
static inline bool is_a_module(PyObject *object) {
    return Py_TYPE(object)->tp_basicsize >= PyModule_Type.tp_basicsize && PyModule_Check(object);
}

/* Whether CPython keeps one object for this number, which never dies. */
static inline bool is_small_integer(long long number) {
    return number >= -5 && number <= (PYTHON_AT_LEAST(15) ? 1024 : 256);
}

/* Whether this is what `lazy import` leaves in a module's namespace until the name is first read. */
static inline bool is_lazy_import(PyObject *object) {
#if PYTHON_AT_LEAST(15)
    extern PyTypeObject PyLazyImport_Type; /* Exported, but declared only in an internal header. */
    return object != NULL && Py_IS_TYPE(object, &PyLazyImport_Type);
#else
    return false;
#endif
}

/* A number that no other dict has, nor this one after a change; or 0 where CPython keeps none. */
static inline uint64_t dictionary_version(PyObject *dictionary) {
#if PYTHON_AT_LEAST(12)
    return 0;
#else
    return ((PyDictObject *)dictionary)->ma_version_tag;
#endif
}

#if !PYTHON_AT_LEAST(12)
/* Takes the pending exception, as an instance that carries its traceback. NULL if there is none. */
static inline PyObject *PyErr_GetRaisedException(void) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (type == NULL) {
        return NULL;
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback != NULL) {
        PyException_SetTraceback(value, traceback);
    } else if (PyExceptionInstance_Check(value)) {
        Py_CLEAR(((PyBaseExceptionObject *)value)->traceback); /* As when an import has trimmed importlib's frames. */
    }
    Py_DECREF(type);
    Py_XDECREF(traceback);
    return value;
}

/* Steals `exception`, which may be NULL, and makes it the pending one. */
static inline void PyErr_SetRaisedException(PyObject *exception) {
    if (exception == NULL) {
        PyErr_Clear();
        return;
    }
    PyErr_Restore(Py_NewRef(Py_TYPE(exception)), exception, PyException_GetTraceback(exception));
}

static inline PyObject *PyType_GetDict(PyTypeObject *type) {
    return Py_XNewRef(type->tp_dict);
}
#endif
