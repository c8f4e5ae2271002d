/* debugger/targets/adapter/glancer_graph.c: watches the signs of a graph, and has the adapter follow those that change.
 */
#include "debugger/targets/adapter/glancer.h"

void glancer_forget_graph(Glancer *self) {
    self->sign_count = 0;
    Py_CLEAR(self->given_signs);
    Py_CLEAR(self->graph);
    Py_CLEAR(self->graph_executor);
    Py_CLEAR(self->builder);
}

/* A number that changes with the sign. If it cannot be read, an exception is set. */
static uintptr_t read_sign(const Sign *sign) {
    if (sign->name != Py_None) {
        OWNED value = PyObject_GetAttr(sign->object, sign->name);
        return value != NULL && PyLong_Check(value) ? (uintptr_t)number_of(value) : (uintptr_t)value;
    }
    if (PyDict_Check(sign->object)) {
        return (uintptr_t)PyDict_GET_SIZE(sign->object);
    }
    Py_ssize_t length = length_of(sign->object);
    return (uintptr_t)table_mix((uintptr_t)item_at(sign->object, length - 1), length);
}

/* Returns 1 if `self->graph` is up to date, 0 if it must be read again, and -1 with an exception set. */
static int follow_signs(Glancer *self) {
    OWNED given = Py_XNewRef(self->given_signs);
    unsigned changed = 0;
    for (size_t index = 0; index < self->sign_count; index++) {
        Sign *sign = &self->signs[index];
        uintptr_t reading = read_sign(sign);
        if (reading != sign->reading && (sign->follow == Py_None || PyErr_Occurred())) {
            return PyErr_Occurred() ? -1 : 0;
        }
        changed |= (unsigned)(reading != sign->reading) << index;
        sign->reading = reading;
    }
    if (changed == 0) {
        return given != NULL;
    }
    OWNED graph = PyDict_Copy(self->graph);
    if (graph == NULL || field_set(graph, "kept", PyDict_New()) < 0) {
        return -1;
    }
    for (size_t index = 0; changed >> index != 0; index++) {
        Sign *sign = &self->signs[index];
        if (changed >> index & 1) {
            OWNED is_followed = PyObject_CallOneArg(sign->follow, field(graph, "kept"));
            if (is_followed != Py_True || self->given_signs != given) {
                return is_followed ? 0 : -1;
            }
            sign->reading = sign->name == Py_None ? read_sign(sign) : sign->reading;
        }
    }
    Py_SETREF(self->graph, Py_NewRef(graph));
    return 1;
}

static int read_graph(Glancer *self, PyObject *executor, PyObject *builder) {
    OWNED answer = PyObject_CallOneArg(self->read_graph, executor);
    PyObject *graph, *given;
    if (answer == NULL || !PyArg_ParseTuple(answer, "O!O!", &PyDict_Type, &graph, &PyTuple_Type, &given)) {
        return -1;
    }
    Sign signs[MOST_SIGNS];
    size_t count = 0;
    FOR_EACH(each, given) {
        if (count == MOST_SIGNS || !PyTuple_Check(each) || length_of(each) != 3) {
            return fail("a graph has up to %d signs, each an object, a name and a function", MOST_SIGNS);
        }
        signs[count] = (Sign){item_at(each, 0), item_at(each, 1), item_at(each, 2)};
        signs[count].reading = read_sign(&signs[count]);
        if (PyErr_Occurred()) {
            return -1;
        }
        count++;
    }
    glancer_forget_graph(self);
    self->graph = Py_NewRef(graph);
    self->builder = Py_NewRef(builder);
    self->given_signs = Py_NewRef(given);
    self->sign_count = count;
    memcpy(self->signs, signs, count * sizeof *signs);
    return 1;
}

PyObject *glancer_graph(PyObject *object, PyObject *executor) {
    Glancer *self = (Glancer *)object;
    bool is_known = executor == self->graph_executor;
    OWNED builder = is_known ? Py_NewRef(self->builder) : PyObject_GetAttr(executor, self->builder_name);
    int status = builder == NULL ? -1 : builder == self->builder ? follow_signs(self) : 0;
    if (status < 0 || (status == 0 && read_graph(self, executor, builder) < 0)) {
        glancer_forget_graph(self);
        return NULL;
    }
    PyObject *graph = Py_NewRef(self->graph);
    if (executor != self->graph_executor) {
        Py_XSETREF(self->graph_executor, Py_NewRef(executor));
    }
    return graph;
}
