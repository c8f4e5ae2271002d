#include "translator/graph/constants.h"

#include "translator/libraries/libraries.h"
#include "vm/access.h"
#include "vm/table.h"

#include <string.h>

/* A subclass of int, for twin_of(). CPython makes its instances afresh even for a small value, and they are laid out
 * as ints are, so each can then become one. */
static PyTypeObject unshared_integer = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.UnsharedInteger",
    .tp_flags = Py_TPFLAGS_DEFAULT,
};

static uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The parts that make up a value, as a new tuple; NULL if it is compared whole. */
static PyObject *parts_of(PyObject *value) {
    if (PyTuple_Check(value) || PyFrozenSet_CheckExact(value)) {
        return access_fetch(&(Access){ACCESS_CONTENTS, value});
    }
    if (PyComplex_CheckExact(value)) {
        return Py_BuildValue("(dd)", PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value));
    }
    if (!PySlice_Check(value) && !PyRange_Check(value)) {
        return NULL;
    }
    return Py_BuildValue("(NNN)", PyObject_GetAttrString(value, "start"), PyObject_GetAttrString(value, "stop"),
                         PyObject_GetAttrString(value, "step"));
}

bool same_constant(PyObject *expected, PyObject *value) {
    if (expected == value || Py_TYPE(expected) != Py_TYPE(value) || is_nan(value) ||
        library_tells_apart(Py_TYPE(value))) {
        return expected == value;
    }
    if (PyFloat_CheckExact(value)) {
        return bits_of(PyFloat_AS_DOUBLE(expected)) == bits_of(PyFloat_AS_DOUBLE(value));
    }
    PyObject *wanted = PyLong_CheckExact(value) || PyUnicode_CheckExact(value) ? NULL : parts_of(expected);
    PyObject *given = wanted == NULL ? NULL : parts_of(value);
    bool same = wanted == NULL ? PyObject_RichCompareBool(expected, value, Py_EQ) > 0
                               : given != NULL && PyTuple_GET_SIZE(wanted) == PyTuple_GET_SIZE(given);
    for (Py_ssize_t i = 0; same && wanted != NULL && i < PyTuple_GET_SIZE(wanted); i++) {
        same = same_constant(PyTuple_GET_ITEM(wanted, i), PyTuple_GET_ITEM(given, i));
    }
    Py_XDECREF(wanted);
    Py_XDECREF(given);
    if (!same) {
        PyErr_Clear();
    }
    return same;
}

bool same_dtype(PyObject *expected, PyObject *value) {
    bool equal = expected == value ||
                 (Py_IS_TYPE(value, Py_TYPE(expected)) && PyObject_RichCompareBool(expected, value, Py_EQ) > 0);
    if (!equal) {
        PyErr_Clear();
    }
    return equal;
}

uint64_t constant_hash(PyObject *value) {
    uint64_t hash;
    if (is_nan(value)) {
        hash = (uintptr_t)value;
    } else if (PyFloat_CheckExact(value)) {
        hash = bits_of(PyFloat_AS_DOUBLE(value));
    } else if (PyLong_CheckExact(value)) {
        hash = PyLong_AsUnsignedLongLongMask(value);
    } else {
        hash = (uint64_t)PyObject_Hash(value);
    }
    if (hash == (uint64_t)-1) {
        PyErr_Clear();
    }
    return table_mix((uintptr_t)Py_TYPE(value), hash);
}

bool can_vary(PyObject *value) {
    return PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
           (PyUnicode_CheckExact(value) && PyUnicode_GET_LENGTH(value) > 0) ||
           (PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) > 0);
}

PyObject *twin_of(PyObject *value) {
    if (is_nan(value) || library_is_unshared(value)) {
        return Py_NewRef(value);
    }
    if (PyFloat_CheckExact(value)) {
        return PyFloat_FromDouble(PyFloat_AS_DOUBLE(value));
    }
    if (PyLong_CheckExact(value)) {
        unshared_integer.tp_base = &PyLong_Type;
        PyObject *twin =
            PyType_Ready(&unshared_integer) < 0 ? NULL : PyObject_CallOneArg((PyObject *)&unshared_integer, value);
        if (twin != NULL) {
            Py_SET_TYPE(twin, &PyLong_Type);
        }
        return twin;
    }
    if (PyTuple_CheckExact(value)) {
        PyObject *twin = PyTuple_New(PyTuple_GET_SIZE(value));
        for (Py_ssize_t i = 0; twin != NULL && i < PyTuple_GET_SIZE(value); i++) {
            PyTuple_SET_ITEM(twin, i, Py_NewRef(PyTuple_GET_ITEM(value, i)));
        }
        return twin;
    }
    Py_ssize_t length = PyUnicode_GET_LENGTH(value);
    PyObject *twin = PyUnicode_New(length, PyUnicode_MAX_CHAR_VALUE(value));
    if (twin != NULL && PyUnicode_CopyCharacters(twin, 0, value, 0, length) < 0) {
        Py_CLEAR(twin);
    }
    return twin;
}

PyObject *sequence_like(PyTypeObject *type, PyObject *items) {
    PyObject *arguments = PyTuple_Pack(1, items), *sequence = NULL;
    if (arguments == NULL) {
        return NULL;
    }
    if (PyType_IsSubtype(type, &PyList_Type)) {
        sequence = PyList_Type.tp_new(type, arguments, NULL);
        if (sequence != NULL && PyList_Type.tp_init(sequence, arguments, NULL) < 0) {
            Py_CLEAR(sequence);
        }
    } else {
        sequence = class_builtin_base(type)->tp_new(type, arguments, NULL);
    }
    Py_DECREF(arguments);
    return sequence;
}
