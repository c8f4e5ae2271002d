/* vm/protocol/visible.c: calls of C code that must not see the real heap while the recorder is retracing. */
#include "vm/protocol/protocol.h"
#include "vm/references.h"

static bool is_looked_at(uint64_t looked_at, Py_ssize_t index) {
    return looked_at >> Py_MIN(index, 63) & 1;
}

PyObject *call_on_copies(Executor *executor, const Call *call, uint64_t looked_at) {
    OWNED given = PyTuple_New(call_size(call));
    if (given == NULL) {
        return NULL;
    }
    PyObject **arguments = PySequence_Fast_ITEMS(given);
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        PyObject *argument = call->arguments[i];
        arguments[i] = is_looked_at(looked_at, i) ? RECORDER(executor, visible, argument) : Py_NewRef(argument);
    }
    PyObject *result = call_run(&(Call){call->callable, arguments, call->count, call->keywords});
    for (Py_ssize_t i = 0; result != NULL && i < call_size(call); i++) {
        if (result == arguments[i]) {
            Py_SETREF(result, Py_NewRef(call->arguments[i]));
        } else if (arguments[i] != call->arguments[i] && is_dictionary_view(result)) {
            Py_SETREF(result, call_run(call)); /* A view outlasts the copy, and making one reads nothing. */
        }
    }
    return result;
}

Outcome ask_again(Executor *executor, const Call *call) {
    RECORDER(executor, trouble, TROUBLE_UNRETRACEABLE, NULL);
    return call_directly(executor, call);
}

Outcome raise_for_attribute(Executor *executor, const Call *call) {
    Outcome outcome = call_directly(executor, call);
    if (outcome != OUTCOME_VALUE || !executor->recorder->retracing) {
        return outcome;
    }
    /* The attribute has been set since, so CPython can no longer word the error. */
    Py_DECREF(executor->result);
    PyObject *object = call->arguments[0], *name = call->arguments[1];
    OWNED message = PyUnicode_FromFormat("'%.100s' object has no attribute '%U'", Py_TYPE(object)->tp_name, name);
    OWNED names = message ? Py_BuildValue("(ss)", "name", "obj") : NULL;
    OWNED error =
        names ? PyObject_Vectorcall(PyExc_AttributeError, (PyObject *[]){message, name, object}, 1, names) : NULL;
    if (error != NULL) {
        PyErr_SetObject(PyExc_AttributeError, error);
    }
    return OUTCOME_RAISED;
}
