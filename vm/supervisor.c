#include "vm/supervisor.h"

#include "vm/references.h"

int supervised_threads;
_Thread_local PyObject *supervisor;

void supervisor_set(PyObject *chosen) {
    supervised_threads += (chosen != NULL) - (supervisor != NULL);
    supervisor = chosen;
}

/* Calls a method of the supervisor with `target`, unless that is NULL, and then the callable and its arguments. */
static PyObject *tell(const char *name, PyObject *target, const Call *call) {
    OWNED method = PyObject_GetAttrString(supervisor, name);
    OWNED with_target = method != NULL && target != NULL ? PyMethod_New(method, target) : Py_XNewRef(method);
    OWNED with_callable = with_target != NULL ? PyMethod_New(with_target, call->callable) : NULL;
    return with_callable != NULL ? call_run(&(Call){with_callable, call->arguments, call->count, call->keywords})
                                 : NULL;
}

PyObject *supervisor_call(const Call *call) {
    PyObject *prepared = tell("prepare_call", NULL, call);
    OWNED result = prepared != NULL ? PyObject_CallNoArgs(prepared) : NULL;
    Py_XDECREF(prepared);
    if (result != NULL && Py_REFCNT(result) == 1) { /* Nothing of the program's holds the result. */
        OWNED claimed = PyObject_CallMethod(supervisor, "claim", "N", PyLong_FromVoidPtr(result));
        return claimed != NULL ? Py_NewRef(result) : NULL;
    }
    return Py_XNewRef(result);
}

int supervisor_will_write(PyObject *target, const Call *call) {
    OWNED saved = tell("will_write", target, call);
    return saved != NULL ? 0 : -1;
}
