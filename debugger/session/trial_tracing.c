/* debugger/session/trial_tracing.c: the only file that reads CPython's internal headers. */
#define Py_BUILD_CORE_MODULE
#include "debugger/session/trial_tracing.h"

#include "debugger/session/trial_shortcuts.h"
#include "vm/references.h"

#include <internal/pycore_frame.h>
#if PYTHON_AT_LEAST(14)
#include <internal/pycore_interpframe.h>
#endif

enum { DEEPEST_CLAIM = 64 };

/* ---- Slots: a frame's locals, then its operand stack ---- */

/* The value in a frame's slot. Borrowed, or NULL. */
static PyObject *slot_value(PyFrameObject *frame, int index) {
#if PYTHON_AT_LEAST(14)
    _PyStackRef reference = frame->f_frame->localsplus[index];
    return PyStackRef_IsNull(reference) || PyStackRef_IsTaggedInt(reference) ? NULL
                                                                             : PyStackRef_AsPyObjectBorrow(reference);
#else
    return frame->f_frame->localsplus[index];
#endif
}

static PyObject *read_slot(PyObject *module, PyObject *arguments) {
    PyFrameObject *frame;
    int index;
    PyObject *empty = Py_None;
    if (!PyArg_ParseTuple(arguments, "O!i|O", &PyFrame_Type, &frame, &index, &empty)) {
        return NULL;
    }
    PyObject *value = slot_value(frame, index);
    return Py_NewRef(value ? value : empty);
}

static PyObject *write_slot(PyObject *module, PyObject *arguments) {
    PyFrameObject *frame;
    int index;
    PyObject *value;
    if (!PyArg_ParseTuple(arguments, "O!iO", &PyFrame_Type, &frame, &index, &value)) {
        return NULL;
    }
#if PYTHON_AT_LEAST(14)
    _PyStackRef old = frame->f_frame->localsplus[index];
    frame->f_frame->localsplus[index] = PyStackRef_FromPyObjectNew(value);
    PyStackRef_CLOSE(old);
#else
    Py_SETREF(frame->f_frame->localsplus[index], Py_NewRef(value));
#endif
    Py_RETURN_NONE;
}

typedef struct {
    PyObject *addresses;
    int depth;
} Claim;

/* Adds the address of each object that has only one reference, and so belongs to the slot. Only the builtin containers
 * are looked into, since another object may be the handle of something that native code holds too. */
static int claim_object(PyObject *object, void *context) {
    const Claim *claim = context;
    if (Py_REFCNT(object) != 1 || PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
        PyUnicode_CheckExact(object)) {
        return 0;
    }
    PyObject *address = PyLong_FromVoidPtr(object);
    int status = address ? PySet_Add(claim->addresses, address) : -1;
    Py_XDECREF(address);
    bool is_container = PyList_CheckExact(object) || PyTuple_CheckExact(object) || PyDict_CheckExact(object);
    if (status == 0 && is_container && claim->depth < DEEPEST_CLAIM) {
        return Py_TYPE(object)->tp_traverse(object, claim_object, &(Claim){claim->addresses, claim->depth + 1});
    }
    return status;
}

static int claim_value(PyObject *value, PyObject *addresses) {
    return value != NULL ? claim_object(value, &(Claim){addresses}) : 0;
}

static PyObject *claim_slot(PyObject *module, PyObject *arguments) {
    PyFrameObject *frame;
    int index;
    PyObject *addresses;
    if (!PyArg_ParseTuple(arguments, "O!iO!", &PyFrame_Type, &frame, &index, &PySet_Type, &addresses)) {
        return NULL;
    }
    return claim_value(slot_value(frame, index), addresses) < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- The tracer ---- */

static int trace_opcodes(PyFrameObject *frame, bool on) {
    return PyObject_SetAttrString((PyObject *)frame, "f_trace_opcodes", on ? Py_True : Py_False);
}

/* A new reference to a frame's plan, if the shortcuts have it; its arguments are then claimed. Otherwise NULL. */
static PyObject *enter_quickly(const Shortcuts *shortcuts, PyFrameObject *frame) {
    PyFrameObject *caller = PyFrame_GetBack(frame);
    PyObject *plan = shortcut_plan(shortcuts, frame, caller ? caller->f_trace : NULL, slot_value);
    Py_XDECREF(caller);
    PyCodeObject *code = PyFrame_GetCode(frame);
    for (int index = 0; plan != NULL && PyDict_GET_SIZE(plan) > 0 && index < code->co_nlocalsplus; index++) {
        plan = claim_value(slot_value(frame, index), shortcuts->made) < 0 ? NULL : plan;
    }
    Py_DECREF(code);
    return Py_XNewRef(plan);
}

static bool steps_quickly(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *step) {
    PyObject *result = PyTuple_GET_ITEM(step, 0);
    bool may_be_new = result != Py_None && PyTuple_GET_ITEM(step, 1) == Py_True;
    return (!may_be_new || claim_value(slot_value(frame, (int)PyLong_AsLong(result)), shortcuts->made) == 0) &&
           shortcut_passes(shortcuts, frame, step, slot_value);
}

static int enter_frame(PyObject *tracer, const Shortcuts *shortcuts, PyFrameObject *frame) {
    PyObject *plan = shortcuts ? enter_quickly(shortcuts, frame) : NULL;
    if (plan == NULL && !PyErr_Occurred()) {
        plan = PyObject_CallMethod(tracer, "enter", "O", frame);
    }
    if (plan == NULL) {
        return -1;
    }
    Py_XSETREF(frame->f_trace, plan);
    return PyDict_Check(plan) && PyDict_GET_SIZE(plan) > 0 ? trace_opcodes(frame, true) : 0;
}

/* `pair` is the tracer, and its shortcuts or None. */
static int trace(PyObject *pair, PyFrameObject *frame, int event, PyObject *unused) {
    PyObject *tracer = PyTuple_GET_ITEM(pair, 0), *tables = PyTuple_GET_ITEM(pair, 1);
    const Shortcuts *shortcuts = tables == Py_None ? NULL : (const Shortcuts *)PySequence_Fast_ITEMS(tables);
    if (event == PyTrace_CALL) {
        return enter_frame(tracer, shortcuts, frame);
    }
    if (event != PyTrace_OPCODE || frame->f_trace == NULL || !PyDict_Check(frame->f_trace)) {
        return 0;
    }
    PyObject *offset = PyLong_FromLong(PyFrame_GetLasti(frame));
    PyObject *step = offset ? PyDict_GetItemWithError(frame->f_trace, offset) : NULL;
    Py_XDECREF(offset);
    if (step != NULL && !(shortcuts != NULL && steps_quickly(shortcuts, frame, step)) && !PyErr_Occurred()) {
        Py_XDECREF(PyObject_CallMethod(tracer, "step", "OO", frame, step));
    }
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *call_traced(PyObject *module, PyObject *arguments) {
    PyObject *tracer, *function;
    PyFrameObject *caller = PyEval_GetFrame();
    /* CPython 3.12 reports opcodes only if some frame has asked for them before the tracer is set. */
    if (!PyArg_ParseTuple(arguments, "OO", &tracer, &function) ||
        (caller != NULL && (trace_opcodes(caller, true) < 0 || trace_opcodes(caller, false) < 0))) {
        return NULL;
    }
    OWNED pair = Py_BuildValue("(ON)", tracer, PyObject_GetAttrString(tracer, "shortcuts"));
    if (pair == NULL) {
        return NULL;
    }
    const PyThreadState *thread = PyThreadState_Get();
    Py_tracefunc outer_function = thread->c_tracefunc;
    PyObject *outer_tracer = Py_XNewRef(thread->c_traceobj);
    PyEval_SetTrace(trace, pair);
    PyObject *result = PyObject_CallNoArgs(function);
    PyObject *error = PyErr_GetRaisedException();
    PyEval_SetTrace(outer_function, outer_tracer);
    Py_XDECREF(outer_tracer);
    PyErr_SetRaisedException(error);
    return result;
}

static PyObject *call_untraced(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    if (count == 0) {
        return PyErr_Format(PyExc_TypeError, "call_untraced() needs a function");
    }
    PyThreadState_EnterTracing(PyThreadState_Get());
    PyObject *result = PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, NULL);
    PyThreadState_LeaveTracing(PyThreadState_Get());
    return result;
}

static PyObject *finalize(PyObject *module, PyObject *object) {
    PyObject_CallFinalizer(object);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"native_key", shortcut_native_key, METH_O, "An int that a native function shares with its bound forms."},
    {"call_untraced", _PyCFunction_CAST(call_untraced), METH_FASTCALL, "Makes a call that no tracer hears of."},
    {"finalize", finalize, METH_O, "Runs an object's __del__ now, in place of when the object dies."},
    {"call_traced", call_traced, METH_VARARGS,
     "call_traced(tracer, function): calls the function. tracer.enter(frame) gives each frame a dict of steps by "
     "offset, "
     "and tracer.step(frame, step) is called before each instruction that has one."},
    {"read_slot", read_slot, METH_VARARGS,
     "read_slot(frame, index, empty=None): what it holds. The slot must be in use."},
    {"write_slot", write_slot, METH_VARARGS, "write_slot(frame, index, value): replaces what a slot holds."},
    {"claim_slot", claim_slot, METH_VARARGS,
     "claim_slot(frame, index, addresses): adds to a set the address of each object that only this slot holds."},
    {NULL},
};

int tracing_initialize(PyObject *module) {
    return PyModule_AddFunctions(module, functions);
}
