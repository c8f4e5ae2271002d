/* debugger/targets/adapter/recall.c: the loop of an adapter's glance, which runs over a frame at every step. */
#include "debugger/targets/adapter/adapter.h"

/* Borrowed. NULL with no exception set if there is none. */
static PyObject *under_address(PyObject *known, void *address) {
    OWNED key = PyLong_FromVoidPtr(address);
    return key ? PyDict_GetItemWithError(known, key) : NULL;
}

static PyObject *value_of(PyObject *variable, PyObject *known, PyObject *read) {
    PyObject *value = under_address(known, variable);
    if (value == NULL && !PyErr_Occurred()) {
        value = under_address(known, Py_TYPE(variable));
    }
    if (value != NULL || PyErr_Occurred()) {
        return Py_XNewRef(value);
    }
    OWNED held = Py_NewRef(variable);
    return PyObject_CallOneArg(read, held);
}

static PyObject *recall_list(PyObject *variables, PyObject *known, PyObject *read) {
    OWNED values = PyList_New(0);
    FOR_EACH(variable, variables) {
        if (values == NULL || list_add(values, value_of(variable, known, read)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

static PyObject *recall_dict(PyObject *variables, PyObject *known, PyObject *read, PyObject *unbound) {
    OWNED values = PyDict_Copy(variables);
    PyObject *name, *variable;
    for (Py_ssize_t position = 0; values != NULL && PyDict_Next(variables, &position, &name, &variable);) {
        OWNED held = Py_NewRef(name);
        OWNED value = value_of(variable, known, read);
        if (value == NULL ||
            (value == unbound ? PyDict_DelItem(values, held) : PyDict_SetItem(values, held, value)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

PyObject *recall_values(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    if (count == 3 && PyList_Check(arguments[0]) && PyDict_Check(arguments[1])) {
        return recall_list(arguments[0], arguments[1], arguments[2]);
    }
    if (count == 4 && PyDict_Check(arguments[0]) && PyDict_Check(arguments[1])) {
        return recall_dict(arguments[0], arguments[1], arguments[2], arguments[3]);
    }
    return PyErr_Format(PyExc_TypeError, "recall() takes (list, known, read) or (dict, known, read, unbound)");
}
