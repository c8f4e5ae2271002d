/* debugger/targets/adapter/hook.c: what stands in place of a translator's function.
 *
 * Hooks are in C because the translators count the Python frames above them, and show them in their errors. */
#include "debugger/session/session.h"
#include "debugger/support/memory.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/targets/adapter/progress.h"

#include <stddef.h>
#include <structmember.h>

typedef struct {
    PyObject ob_base;
    vectorcallfunc call;
    Port *port;
    PyObject *original, *before, *after;
} Hook;

typedef struct {
    PyObject *const *values;
    size_t count;
    PyObject *names;
} Arguments;

static PyTypeObject *hook_class;

static PyObject *call_with(PyObject *callable, Arguments arguments) {
    return PyObject_Vectorcall(callable, arguments.values, arguments.count, arguments.names);
}

/* Calls `after(outcome, ...)`, where the outcome is the result or the exception. */
static int call_after(const Hook *hook, PyObject *outcome, Arguments arguments) {
    if (hook->after == Py_None) {
        return 0;
    }
    OWNED bound = PyMethod_New(hook->after, outcome);
    OWNED ignored = bound ? call_with(bound, arguments) : NULL;
    return ignored ? 0 : port_absorb(hook->port);
}

/* Steals `result` and `error`, and gives the translator whichever it had, unless `status` says that the user has quit.
 */
static PyObject *conclude(int status, PyObject *result, PyObject *error) {
    if (status < 0) {
        Py_XDECREF(result);
        Py_XDECREF(error);
        return NULL;
    }
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    return result;
}

static PyObject *call_plain(PyObject *self, PyObject *const *values, size_t count, PyObject *names) {
    TEXT_SCOPE;
    const Hook *hook = (Hook *)self;
    Arguments arguments = {values, PyVectorcall_NARGS(count), names};
    if (!adapter_attention.events) {
        return call_with(hook->original, arguments);
    }
    OWNED ignored = hook->before == Py_None ? Py_NewRef(Py_None) : call_with(hook->before, arguments);
    if ((ignored == NULL && port_absorb(hook->port) < 0) || check_raise_violation() < 0) {
        return NULL;
    }
    PyObject *result = call_with(hook->original, arguments), *error = PyErr_GetRaisedException();
    int status = call_after(hook, result ? result : error, arguments);
    return conclude(status < 0 ? status : check_raise_violation(), result, error);
}

static PyObject *call_step(PyObject *self, PyObject *const *values, size_t count, PyObject *names) {
    TEXT_SCOPE;
    const Hook *hook = (Hook *)self;
    Arguments arguments = {values, PyVectorcall_NARGS(count), names};
    Tracing *tracing = current_tracing;
    Activation *activation = NULL;
    bool follows = tracing != NULL && tracing->port == hook->port && arguments.count > 0;
    int status = follows ? step_enter(tracing, values[0], &activation) : 0;
    PyObject *result = status < 0 ? NULL : call_with(hook->original, arguments);
    if (activation == NULL) {
        return result;
    }
    PyObject *error = PyErr_GetRaisedException();
    return conclude(step_leave(tracing, activation, error), result, error);
}

/* An export's adapter forks here, and a fork from inside the debugger is not taken for one of the program's. */
static PyObject *call_before_translation(const Hook *hook, Arguments arguments) {
    if (!hook->port->runs_python) {
        return call_with(hook->before, arguments);
    }
    control_enter();
    PyObject *subject = call_with(hook->before, arguments);
    control_leave();
    return subject;
}

/* `before` returns the user's code, whether only the rest of it is translated, and a GuardMiss or None. */
static PyObject *call_translation(PyObject *self, PyObject *const *values, size_t count, PyObject *names) {
    TEXT_SCOPE;
    const Hook *hook = (Hook *)self;
    Arguments arguments = {values, PyVectorcall_NARGS(count), names};
    OWNED subject = adapter_attention.events ? call_before_translation(hook, arguments) : NULL;
    PyObject *code;
    int resumed;
    PyObject *miss;
    if (subject == NULL || !PyArg_ParseTuple(subject, "O!pO", &PyCode_Type, &code, &resumed, &miss)) {
        return PyErr_Occurred() && port_absorb(hook->port) < 0 ? NULL : call_with(hook->original, arguments);
    }
    Tracing tracing;
    tracing_begin(&tracing, hook->port, code, resumed);
    tracing_show_progress(&tracing, "tracing");
    tracing.miss = miss == Py_None ? NULL : Py_NewRef(miss);
    PyObject *result = call_with(hook->original, arguments), *error = PyErr_GetRaisedException();
    int status = call_after(hook, result ? result : error, arguments);
    if (status == 0) {
        status = tracing_report_miss(&tracing);
    }
    tracing_end(&tracing);
    tracing_show_progress(current_tracing, "tracing");
    return conclude(status < 0 ? status : check_raise_violation(), result, error);
}

/* `before` returns whether to follow the Python code that the call runs. */
static PyObject *call_python_code(PyObject *self, PyObject *const *values, size_t count, PyObject *names) {
    TEXT_SCOPE;
    const Hook *hook = (Hook *)self;
    Arguments arguments = {values, PyVectorcall_NARGS(count), names};
    Tracing *tracing = current_tracing;
    OWNED follows = tracing != NULL && tracing->port == hook->port ? call_with(hook->before, arguments) : NULL;
    if (follows != Py_True) {
        return PyErr_Occurred() && port_absorb(hook->port) < 0 ? NULL : call_with(hook->original, arguments);
    }
    PyObject *result = python_steps_call(tracing, hook->original, values, arguments.count, names);
    PyObject *error = PyErr_GetRaisedException();
    return conclude(call_after(hook, result ? result : error, arguments), result, error);
}

static PyObject *bind(PyObject *self, PyObject *instance, PyObject *class) {
    return instance == NULL || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

/* A hook's name, code and other attributes are the original's. */
static PyObject *get_attribute(PyObject *self, PyObject *name) {
    PyObject *original = ((Hook *)self)->original;
    return PyUnicode_CompareWithASCIIString(name, "__wrapped__") == 0 ? Py_NewRef(original)
                                                                      : PyObject_GetAttr(original, name);
}

static void release(PyObject *self) {
    Hook *hook = (Hook *)self;
    Py_DECREF(hook->port);
    Py_DECREF(hook->original);
    Py_DECREF(hook->before);
    Py_DECREF(hook->after);
    PyObject_Free(self);
    Py_DECREF(hook_class);
}

PyObject *hook_new(Port *port, HookKind kind, PyObject *original, PyObject *before, PyObject *after) {
    static const vectorcallfunc calls[] = {[HOOK_CALL] = call_plain,
                                           [HOOK_STEP] = call_step,
                                           [HOOK_TRANSLATION] = call_translation,
                                           [HOOK_PYTHON] = call_python_code};
    Hook *hook = PyObject_New(Hook, hook_class);
    if (hook != NULL) {
        hook->call = calls[kind];
        port->runs_python |= kind == HOOK_PYTHON;
        hook->port = (Port *)Py_NewRef(port);
        hook->original = Py_NewRef(original);
        hook->before = Py_NewRef(before);
        hook->after = Py_NewRef(after);
    }
    return (PyObject *)hook;
}

int hook_initialize(void) {
    static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Hook, call), READONLY}, {NULL}};
    static PyType_Slot slots[] = {{Py_tp_call, PyVectorcall_Call}, {Py_tp_descr_get, bind},  {Py_tp_dealloc, release},
                                  {Py_tp_getattro, get_attribute}, {Py_tp_members, members}, {0}};
    static PyType_Spec specification = {"sotdb._core.Hook", sizeof(Hook), 0,
                                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION |
                                            Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                                        slots};
    hook_class = (PyTypeObject *)PyType_FromSpec(&specification);
    return hook_class ? 0 : -1;
}
