#include "debugger/targets/adapter/retry.h"

#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"

#include <stddef.h>

PyObject *adapter_of(const TargetType *type) {
    TargetType served = {0};
    frames_serve(&served);
    if (type->frame != served.frame) {
        return NULL;
    }
    PyObject *adapter = ((const Port *)((const char *)type - offsetof(Port, type)))->reader;
    return PyObject_HasAttrString(adapter, "recompiles") ? adapter : NULL;
}

/* call_untraced(function, ...): keeps a trial's tracer from slowing the translator, and from undoing its work. */
static PyObject *call_untraced(PyObject *unused, PyObject *const *arguments, Py_ssize_t count, PyObject *names) {
    const PyThreadState *thread = PyThreadState_Get();
    Py_tracefunc function = thread->c_tracefunc;
    OWNED tracer = Py_XNewRef(thread->c_traceobj);
    PyEval_SetTrace(NULL, NULL);
    PyObject *result = PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, names);
    PyObject *error = PyErr_GetRaisedException();
    PyEval_SetTrace(function, tracer);
    PyErr_SetRaisedException(error);
    return result;
}

PyObject *adapter_retry(Target *target) {
    static PyMethodDef untraced = {"call_untraced", AS_METHOD(call_untraced), METH_FASTCALL | METH_KEYWORDS};
    Tracing *stopped = current_tracing;
    Port *port = ((Tracing *)target->handle)->port;
    OWNED broken = PyDict_New();
    OWNED missed = PyDict_New();
    if (broken == NULL || missed == NULL) {
        return NULL;
    }
    PyObject *known_broken = port->broken, *known_missed = port->missed;
    port->broken = broken;
    port->missed = missed;
    current_tracing = NULL;
    PyObject *ending =
        call_python("sotdb._retry.frameworks", "retry", "ON", port->reader, PyCFunction_New(&untraced, NULL));
    current_tracing = stopped;
    port->broken = known_broken;
    port->missed = known_missed;
    return ending;
}
