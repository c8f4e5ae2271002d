#include "vm/counting.h"

#include "vm/protocol/protocol.h"

#include <string.h>

PyObject *counted_object(const Call *call) {
    bool is_bound = is_builtin_function(call->callable);
    PyObject *method = is_bound ? descriptor_of_builtin(call->callable) : call->callable;
    if (method == NULL || !Py_IS_TYPE(method, &PyMethodDescr_Type) || (!is_bound && call->count == 0) ||
        strcmp(((PyMethodDescrObject *)method)->d_method->ml_name, "resize") != 0 ||
        strcmp(PyDescr_TYPE(method)->tp_name, "numpy.ndarray") != 0) {
        return NULL;
    }
    return is_bound ? PyCFunction_GET_SELF(call->callable) : call->arguments[0];
}

static int count_in_slots(const Frame *frame, int first, int end, const PyObject *object) {
    int count = 0;
    for (int i = first; i < end; i++) {
        count += frame->slots[i] == object;
    }
    return count;
}

/* With no recorder, a method is bound for its call, where CPython pushes the object itself. */
static int count_on_stack(const Frame *frame, const PyObject *object) {
    int count = count_in_slots(frame, frame_stack_base(frame), frame->top, object);
    for (int i = frame_stack_base(frame); i < frame->top; i++) {
        PyObject *slot = frame->slots[i];
        count +=
            slot != NULL && Py_REFCNT(slot) == 1 && is_builtin_function(slot) && PyCFunction_GET_SELF(slot) == object;
    }
    return count;
}

/* CPython moves an argument into the callee's frame, whereas the caller of the root keeps its own. From 3.14 it also
 * only borrows a local to push it, and to pass it on. */
static int surplus_references(const Frame *frame, const PyObject *object) {
    int surplus = 0, copies = 0;
    for (; frame != NULL; frame = frame->caller) {
        const PyCodeObject *code = frame->code->object;
        int end_of_parameters = SLOT_FIRST_LOCAL + code->co_argcount + code->co_kwonlyargcount;
        int parameters = frame->resumed ? 0 : count_in_slots(frame, SLOT_FIRST_LOCAL, end_of_parameters, object);
        if (PYTHON_AT_LEAST(14) && count_in_slots(frame, SLOT_FIRST_LOCAL, frame_stack_base(frame), object) > 0) {
            surplus += copies + count_on_stack(frame, object);
        }
        copies = parameters;
    }
    return surplus + copies;
}

Py_ssize_t hide_surplus_references(const Frame *frame, PyObject *object) {
    Py_ssize_t surplus = Py_MIN(surplus_references(frame, object), Py_REFCNT(object) - 1);
    Py_SET_REFCNT(object, Py_REFCNT(object) - surplus);
    return surplus;
}
