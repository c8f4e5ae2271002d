#include "debugger/reports/html/pool.h"

#include "debugger/support/pydata.h"

static PyObject *index_in(PyObject *pool, PyObject *value) {
    OWNED key = PyList_Check(value) ? PyList_AsTuple(value) : Py_NewRef(value);
    OWNED next = key ? PyLong_FromSsize_t(PyDict_GET_SIZE(pool)) : NULL;
    return next ? Py_XNewRef(PyDict_SetDefault(pool, key, next)) : NULL;
}

PyObject *pool_table(PyObject *pool, PyObject *rows, const char *const *columns) {
    OWNED names = PyList_New(0);
    for (; *columns != NULL; columns++) {
        if (list_add(names, PyUnicode_InternFromString(*columns)) < 0) {
            return NULL;
        }
    }
    OWNED cells = PyList_New(0);
    FOR_EACH(row, rows) {
        FOR_EACH(name, names) {
            if (list_add(cells, index_in(pool, or_none(PyDict_GetItem(row, name)))) < 0) {
                return NULL;
            }
        }
    }
    return Py_BuildValue("{sOsO}", "columns", names, "cells", cells);
}
