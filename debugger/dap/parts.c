#include "debugger/dap/parts.h"

#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"

typedef enum { PARTS_NONE, PARTS_ITEMS, PARTS_MEMBERS, PARTS_ENTRIES, PARTS_FIELDS, PARTS_ROWS } PartsKind;

/* What holds a value's parts: a list, tuple, set or dict, or an array's elements. NULL, with no exception, if the value
 * has no parts. */
static PyObject *holder_of(PyObject *value, PartsKind *kind) {
    if (PyList_Check(value) || PyTuple_Check(value)) {
        *kind = PARTS_ITEMS;
    } else if (PyAnySet_Check(value)) {
        *kind = PARTS_MEMBERS;
    } else {
        *kind = PyDict_Check(value) ? PARTS_ENTRIES : PARTS_NONE;
    }
    if (*kind != PARTS_NONE) {
        return Py_NewRef(value);
    }
    if (value == Py_None || PyUnicode_Check(value) || PyLong_Check(value) || PyFloat_Check(value) ||
        PyType_Check(value) || PyModule_Check(value) || PyFunction_Check(value)) {
        return NULL;
    }
    OWNED type = value_array_type(value);
    PyErr_Clear();
    *kind = type != NULL && type != Py_None ? PARTS_ROWS : PARTS_FIELDS;
    OWNED holder = *kind == PARTS_ROWS ? call_python("sotdb._debugger.arrays", "elements_of", "O", value)
                                       : call_python("sotdb._debugger.safe_repr", "public_fields", "O", value);
    PyErr_Clear();
    return holder == Py_None ? NULL : Py_XNewRef(holder);
}

static Py_ssize_t count_in(PyObject *holder, PartsKind kind) {
    Py_ssize_t count = 0;
    if (holder != NULL && kind == PARTS_ITEMS) {
        count = length_of(holder);
    } else if (holder != NULL && kind == PARTS_ROWS) {
        count = PyObject_Length(holder); /* Fails for an array with no dimensions. */
    } else if (holder != NULL) {
        count = kind == PARTS_MEMBERS ? PySet_Size(holder) : PyDict_Size(holder);
    }
    PyErr_Clear();
    return Py_MAX(count, 0);
}

Py_ssize_t parts_count(PyObject *value) {
    PartsKind kind;
    OWNED holder = holder_of(value, &kind);
    return count_in(holder, kind);
}

/* `step` leads from the whole to the part, and is NULL if no expression does. Steals `value`. */
static PyObject *make_part(const char *name, PyObject *value, PyObject *whole, const char *step) {
    return Py_BuildValue("(NNN)", string_from(name), value,
                         string_from(whole != Py_None && step ? text_format("%s%s", bytes_of(whole), step) : NULL));
}

static PyObject *describe_entry(PyObject *entry, PartsKind kind, PyObject *whole) {
    PyObject *key = item_at(entry, 0), *value = Py_XNewRef(item_at(entry, 1));
    if (kind == PARTS_FIELDS && PyUnicode_Check(key)) {
        const char *name = text_of(key);
        return make_part(name, value, whole, PyUnicode_IsIdentifier(key) ? text_format(".%s", name) : NULL);
    }
    OWNED literal = PyUnicode_CheckExact(key) || PyLong_CheckExact(key) ? PyObject_Repr(key) : NULL;
    PyErr_Clear();
    const char *name = literal ? text_cut(text_of(literal), 200) : value_describe(NULL, key, DETAIL_TERSE);
    return make_part(name, value, whole, literal ? text_format("[%s]", text_of(literal)) : NULL);
}

/* A holder's parts as a sequence. Reads through the base class, so that a subclass's own methods do not run. */
static PyObject *in_order(PyObject *holder, PartsKind kind) {
    if (kind == PARTS_MEMBERS) {
        return list_from(PySet_Type.tp_iter(holder));
    }
    return kind == PARTS_ITEMS || kind == PARTS_ROWS ? Py_NewRef(holder) : value_entries(holder);
}

static PyObject *describe_part(PyObject *items, Py_ssize_t index, PartsKind kind, PyObject *whole) {
    OWNED item = kind == PARTS_ROWS ? call_python("sotdb._debugger.arrays", "row_of", "On", items, index)
                                    : Py_XNewRef(item_at(items, index));
    if (item == NULL) {
        if (!PyErr_Occurred()) {
            set_error("another thread has changed the value");
        }
        return NULL;
    }
    if (kind == PARTS_ENTRIES || kind == PARTS_FIELDS) {
        return describe_entry(item, kind, whole);
    }
    const char *name = text_format("[%zd]", index);
    return make_part(name, Py_NewRef(item), whole, kind == PARTS_MEMBERS ? NULL : name);
}

PyObject *parts_list(PyObject *value, PyObject *expression, Py_ssize_t start, Py_ssize_t end) {
    PartsKind kind;
    OWNED holder = holder_of(value, &kind);
    Py_ssize_t count = count_in(holder, kind);
    OWNED items = holder ? in_order(holder, kind) : PyList_New(0);
    OWNED parts = items ? PyList_New(0) : NULL;
    for (Py_ssize_t index = start; parts != NULL && index < Py_MIN(end, count); index++) {
        if (list_add(parts, describe_part(items, index, kind, expression)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(parts);
}
