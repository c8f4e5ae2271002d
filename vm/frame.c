#include "vm/frame.h"

#include <string.h>

Frame *frame_new(Code *code) {
    /* One entry more than CPython needs: a retried instruction's result arrives before its operand leaves. */
    int base = SLOT_FIRST_LOCAL + code->local_count;
    Frame *frame = PyMem_Malloc(sizeof(Frame) + (base + code->object->co_stacksize + 2) * sizeof(PyObject *));
    if (frame == NULL) {
        return (Frame *)PyErr_NoMemory();
    }
    *frame = (Frame){.code = code,
                     .top = base,
                     .observer_line = -1,
                     .observer_instruction = -1,
                     .trace_line = -1,
                     .trace_instruction = -1};
    memset(frame->slots, 0, base * sizeof(PyObject *));
    Py_INCREF(code->object); /* The function may be given other code while this frame runs. */
    return frame;
}

void frame_free(Frame *frame) {

    for (int i = SLOT_FIRST_LOCAL; i < frame->top; i++) {
        Py_XDECREF(frame->slots[i]);
    }
    for (int i = SLOT_FIRST_LOCAL - 1; i >= 0; i--) {
        Py_XDECREF(*frame_slot(frame, i));
    }
    Py_DECREF(frame->code->object);
    if (frame->origins != NULL) {
        PyMem_Free(frame->origins);
    }
    PyMem_Free(frame);
}

PyObject *frame_locals(const Frame *frame) {
    const Code *code = frame->code;
    PyObject *locals = PyDict_New();
    for (int i = 0; locals != NULL && i < code->local_count; i++) {
        PyObject *value = frame->slots[SLOT_FIRST_LOCAL + i];
        if (value != NULL && code->is_cell[i] && PyCell_Check(value)) {
            value = PyCell_GET(value);
        }
        if (value != NULL && PyDict_SetItem(locals, PyTuple_GET_ITEM(code->local_names, i), value) < 0) {
            Py_CLEAR(locals);
        }
    }
    return locals;
}
