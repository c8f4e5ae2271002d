#include "translator/graph/rebuild.h"

#include "translator/graph/constants.h"
#include "vm/access.h"
#include "vm/objects.h"

PyObject *rebuilders[REBUILD_COUNT];

static PyObject *empty(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyTypeObject *type = (PyTypeObject *)arguments[0];
    PyObject *nothing = PyTuple_New(0);
    PyObject *instance = class_builtin_base(type)->tp_new(type, nothing, NULL);
    Py_DECREF(nothing);
    return instance;
}

static PyObject *fill(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *container = arguments[0], *const *items = PySequence_Fast_ITEMS(arguments[1]);
    int status = PyList_Check(container) ? PyList_SetSlice(container, 0, 0, arguments[1]) : 0;
    for (Py_ssize_t i = 0; status == 0 && !PyList_Check(container) && i < PyTuple_GET_SIZE(arguments[1]); i++) {
        if (PyAnySet_Check(container)) {
            status = PySet_Add(container, items[i]);
        } else {
            status = (PyODict_Check(container) ? PyODict_SetItem : PyDict_SetItem)(container, items[i], items[i + 1]);
            i++;
        }
    }
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *container(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyTypeObject *type = (PyTypeObject *)arguments[0];
    if (!PyType_IsSubtype(type, &PyDict_Type)) {
        return sequence_like(type, arguments[1]);
    }
    PyObject *made = empty(NULL, arguments, 1);
    PyObject *done = made == NULL ? NULL : fill(NULL, (PyObject *[]){made, arguments[1]}, 2);
    if (done == NULL) {
        Py_CLEAR(made);
    }
    Py_XDECREF(done);
    return made;
}

static PyObject *namespace(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    /* On 3.13.0 PyObject_GenericSetDict leaves an instance's inline values in force. The class's own setter does not.
     */
    PyObject *setter = class_lookup(Py_TYPE(arguments[0]), NAME(dict), NULL);
    int status = setter != NULL && Py_IS_TYPE(setter, &PyGetSetDescr_Type)
                     ? Py_TYPE(setter)->tp_descr_set(setter, arguments[0], arguments[1])
                     : PyObject_GenericSetDict(arguments[0], arguments[1], NULL);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *field(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    return Py_TYPE(arguments[0])->tp_descr_set(arguments[0], arguments[1], arguments[2]) < 0 ? NULL
                                                                                             : Py_NewRef(Py_None);
}

static PyObject *binding(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    return Py_TYPE(arguments[0])->tp_descr_get(arguments[0], arguments[1], (PyObject *)Py_TYPE(arguments[1]));
}

static PyObject *skipping(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *iterator = PyObject_GetIter(arguments[0]);
    for (Py_ssize_t left = PyLong_AsSsize_t(arguments[1]); iterator != NULL && left > 0; left--) {
        Py_XDECREF(PyIter_Next(iterator));
    }
    return iterator;
}

static PyObject *number(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    return PyFloat_Check(arguments[0]) ? PyFloat_FromDouble(PyFloat_AS_DOUBLE(arguments[0]))
                                       : PyComplex_FromCComplex(PyComplex_AsCComplex(arguments[0]));
}

int rebuilders_initialize(void) {
#define ROW(id, function) [REBUILD_##id] = { #function, AS_METHOD(function), METH_FASTCALL }
    static PyMethodDef definitions[REBUILD_COUNT] = {
        ROW(EMPTY, empty), ROW(FILL, fill),       ROW(CONTAINER, container), ROW(NAMESPACE, namespace),
        ROW(FIELD, field), ROW(BINDING, binding), ROW(SKIPPING, skipping),   ROW(NUMBER, number)};
    for (int i = 0; i < REBUILD_COUNT; i++) {
        if ((rebuilders[i] = PyCFunction_New(&definitions[i], NULL)) == NULL) {
            return -1;
        }
    }
    return 0;
}
