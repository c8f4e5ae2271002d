#include "debugger/session/trial_shortcuts.h"

#include "vm/references.h"

/* As Action, Step and NativeKind in python/sotdb/_trial/. */
enum { ACTION_CALL = 1, ACTION_SPECIAL_METHOD, ACTION_READ_ATTRIBUTE, ACTION_ITERATE, ACTION_STORE_CELL };
enum { STEP_RESULT, STEP_MAY_BE_NEW, STEP_CHECKS, STEP_OPERANDS_END };
enum { NATIVE_UNKNOWN, NATIVE_READS, NATIVE_WRITES_RECEIVER, NATIVE_READS_ATTRIBUTE, NATIVE_IN_PLACE, NATIVE_SLOT };

/* Borrowed, or NULL. */
static PyObject *by_address(PyObject *table, const void *address) {
    OWNED key = PyDict_GET_SIZE(table) > 0 ? PyLong_FromVoidPtr((void *)address) : NULL;
    return key ? PyDict_GetItem(table, key) : NULL;
}

static bool is_made(const Shortcuts *shortcuts, PyObject *value) {
    OWNED key = PyLong_FromVoidPtr(value);
    return key != NULL && PySet_Contains(shortcuts->made, key) > 0;
}

static bool is_python(PyObject *function) {
    return PyFunction_Check(PyMethod_Check(function) ? PyMethod_GET_FUNCTION(function) : function);
}

/* ---- Frames ---- */

/* A signal handler is given the frame that it interrupts, perhaps among variable arguments. */
static bool may_be_a_frame(PyObject *value) {
    value = value != NULL && PyCell_Check(value) ? PyCell_GET(value) : value;
    if (value != NULL && PyTuple_CheckExact(value) && PyTuple_GET_SIZE(value) > 0) {
        value = PyTuple_GET_ITEM(value, PyTuple_GET_SIZE(value) - 1);
    }
    return value != NULL && PyFrame_Check(value);
}

/* Native code may have called a special method through a wrapper that keeps state. */
static bool may_be_wrapped(const PyCodeObject *code, PyObject *self) {
    bool is_special = PyUnicode_GET_LENGTH(code->co_name) > 2 && PyUnicode_READ_CHAR(code->co_name, 0) == '_' &&
                      PyUnicode_READ_CHAR(code->co_name, 1) == '_';
    PyObject *member = is_special && self != NULL ? _PyType_Lookup(Py_TYPE(self), code->co_name) : NULL;
    return member != NULL && !PyFunction_Check(member);
}

PyObject *shortcut_plan(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *callers_plan, SlotReader *slot) {
    if (callers_plan == shortcuts->exempt) {
        return callers_plan;
    }
    OWNED object = (PyObject *)PyFrame_GetCode(frame);
    const PyCodeObject *code = (PyCodeObject *)object;
    PyObject *known = by_address(shortcuts->plans, code), *plan = known ? PyTuple_GET_ITEM(known, 1) : NULL;
    if (plan == NULL || plan == shortcuts->own_work) {
        return plan;
    }
    if (callers_plan == NULL || callers_plan == shortcuts->own_work ||
        may_be_wrapped(code, code->co_argcount > 0 ? slot(frame, 0) : NULL)) {
        return NULL;
    }
    for (int index = 0; index < code->co_nlocals; index++) {
        if (may_be_a_frame(slot(frame, index))) {
            return NULL;
        }
    }
    return plan;
}

/* ---- Steps ---- */

static const void *native_address(PyObject *function) {
    if (PyCFunction_Check(function)) {
        return ((PyCFunctionObject *)function)->m_ml;
    }
    return Py_IS_TYPE(function, &PyMethodDescr_Type) ? ((PyMethodDescrObject *)function)->d_method : (void *)function;
}

PyObject *shortcut_native_key(PyObject *module, PyObject *function) {
    return PyLong_FromVoidPtr((void *)native_address(function));
}

/* Whether using a value could use up, or get round, something of the program's. */
static bool needs_protection(const Shortcuts *shortcuts, PyObject *value) {
    if (value == NULL) {
        return false;
    }
    bool is_consumed = PyIter_Check(value) || PyCoro_CheckExact(value) || PyAsyncGen_CheckExact(value);
    return (is_consumed && !is_made(shortcuts, value)) || by_address(shortcuts->substitutes, value) != NULL;
}

static bool is_plain_attribute(PyObject *owner, PyObject *name) {
    PyObject *member = name != NULL && PyUnicode_CheckExact(name) ? _PyType_Lookup(Py_TYPE(owner), name) : NULL;
    if (member == NULL || !PyObject_TypeCheck(member, &PyProperty_Type)) {
        return true;
    }
    OWNED getter = Py_IS_TYPE(member, &PyProperty_Type) ? PyObject_GetAttrString(member, "fget") : NULL;
    return getter != NULL && PyFunction_Check(getter);
}

/* The call's operands are in the slots from `first` to `end`, which is 0 if some of them need a closer look. */
static bool is_plain_call(const Shortcuts *shortcuts, PyFrameObject *frame, int first, int end, SlotReader *slot) {
    first += slot(frame, first) == NULL;
    PyObject *function = slot(frame, first);
    if (function == NULL || is_python(function)) {
        return true;
    }
    /* What holds for all the instances of a class is entered under the odd address just after the class's own. */
    PyObject *known = by_address(shortcuts->natives, native_address(function));
    known = known ? known : by_address(shortcuts->natives, (const char *)Py_TYPE(function) + 1);
    long kind = known ? PyLong_AsLong(PyTuple_GET_ITEM(known, 1)) : NATIVE_UNKNOWN;
    if (kind == NATIVE_SLOT) {
        OWNED name = PyObject_GetAttrString(function, "__name__");
        return name != NULL && PyUnicode_CompareWithASCIIString(name, "__getattribute__") == 0;
    }
    if (kind == NATIVE_UNKNOWN || kind == NATIVE_IN_PLACE || end == 0) {
        return kind == NATIVE_IN_PLACE;
    }
    PyObject *receiver = PyCFunction_Check(function) ? PyCFunction_GET_SELF(function) : NULL;
    int operand = first + 1 < end && slot(frame, first + 1) == NULL ? first + 2 : first + 1;
    PyObject *subject = operand < end ? slot(frame, operand) : NULL;
    if (kind == NATIVE_READS_ATTRIBUTE) {
        return operand + 1 < end && is_plain_attribute(subject, slot(frame, operand + 1));
    }
    if (kind == NATIVE_WRITES_RECEIVER && !is_made(shortcuts, receiver ? receiver : subject)) {
        return false;
    }
    for (; operand < end; operand++) {
        if (needs_protection(shortcuts, slot(frame, operand))) {
            return false;
        }
    }
    return !needs_protection(shortcuts, receiver);
}

static bool is_plain_special_method(const Shortcuts *shortcuts, PyObject *owner, PyObject *name) {
    PyObject *method = _PyType_Lookup(Py_TYPE(owner), name);
    if (method == NULL || PyFunction_Check(method)) {
        return true;
    }
    bool is_container = PyList_CheckExact(owner) || PyDict_CheckExact(owner);
    if (PyUnicode_CompareWithASCIIString(name, "__getitem__") == 0) { /* Another dict may fill in what is missing. */
        return is_container || (!PyDict_Check(owner) && Py_IS_TYPE(method, &PyWrapperDescr_Type));
    }
    return is_container && PyUnicode_CompareWithASCIIString(name, "__setitem__") == 0 && is_made(shortcuts, owner);
}

static bool passes_check(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *check, int end, SlotReader *slot) {
    long action = PyLong_AsLong(PyTuple_GET_ITEM(check, 0));
    int index = (int)PyLong_AsLong(PyTuple_GET_ITEM(check, 1));
    if (action == ACTION_CALL || action > ACTION_STORE_CELL) {
        return action == ACTION_CALL && is_plain_call(shortcuts, frame, index, end, slot);
    }
    PyObject *operand = slot(frame, index), *name = PyTuple_GET_ITEM(check, 2);
    switch (operand == NULL ? 0 : action) {
    case ACTION_SPECIAL_METHOD:
        return is_plain_special_method(shortcuts, operand, name);
    case ACTION_READ_ATTRIBUTE:
        return is_plain_attribute(operand, name);
    case ACTION_ITERATE:
        return !needs_protection(shortcuts, operand);
    case ACTION_STORE_CELL:
        return is_made(shortcuts, operand);
    default:
        return true;
    }
}

bool shortcut_passes(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *step, SlotReader *slot) {
    PyObject *result = PyTuple_GET_ITEM(step, STEP_RESULT), *checks = PyTuple_GET_ITEM(step, STEP_CHECKS);
    if (result != Py_None && by_address(shortcuts->substitutes, slot(frame, (int)PyLong_AsLong(result))) != NULL) {
        return false;
    }
    int end = (int)PyLong_AsLong(PyTuple_GET_ITEM(step, STEP_OPERANDS_END));
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(checks); index++) {
        if (!passes_check(shortcuts, frame, PyTuple_GET_ITEM(checks, index), end, slot)) {
            return false;
        }
    }
    return true;
}
