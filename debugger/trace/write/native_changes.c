/* debugger/trace/write/native_changes.c: finds what an instruction of our own translator's changes in place. */
#include "debugger/trace/write/follow_native.h"
#include "debugger/trace/write/value_snapshots.h"

/* Whether a C function is known to leave its first operand as it is. */
static bool only_reads(const char *name) {
    static const char *const readers[] = {"len",     "isinstance",   "hasattr", "getattr", "callable",
                                          "id",      "iter",         "get",     "keys",    "values",
                                          "items",   "copy",         "index",   "count",   "__getattribute__",
                                          "__len__", "__contains__", "__iter__"};
    for (size_t index = 0; index < COUNT_OF(readers); index++) {
        if (strcmp(name, readers[index]) == 0) {
            return true;
        }
    }
    return false;
}

static bool slot_only_reads(PyObject *descriptor) {
    return only_reads(((PyWrapperDescrObject *)descriptor)->d_base->name);
}

/* The object that a call of a C function may change: the one that the function is bound to, or else its first argument.
 * NULL if there is none. */
static PyObject *receiver_of_call(PyObject *callable, PyObject *first) {
    if (is_builtin_function(callable)) {
        PyObject *self = ((PyCFunctionObject *)callable)->m_self;
        if (only_reads(((PyCFunctionObject *)callable)->m_ml->ml_name)) {
            return NULL;
        }
        return self && !PyModule_Check(self) && !PyType_Check(self) ? self : first;
    }
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
        return only_reads(((PyMethodDescrObject *)callable)->d_method->ml_name) ? NULL : first;
    }
    if (PyMethod_Check(callable)) {
        return PyFunction_Check(PyMethod_GET_FUNCTION(callable)) ? NULL : PyMethod_GET_SELF(callable);
    }
    if (Py_IS_TYPE(callable, TYPE(method_wrapper))) { /* Such as super().__setattr__. */
        return slot_only_reads(referent_at(callable, 0)) ? NULL : referent_at(callable, 1);
    }
    return Py_IS_TYPE(callable, &PyWrapperDescr_Type) && !slot_only_reads(callable) ? first : NULL;
}

/* Whether an operator may change its left operand: `+=` and its like may, and a subscript adds to a defaultdict. */
static bool operator_may_change(int kind, PyObject *left) {
    if (kind == OPERATOR_SUBSCRIPT) {
        return PyDict_Check(left) && !PyDict_CheckExact(left);
    }
    return kind >= OPERATOR_ADD_IN_PLACE && kind < OPERATOR_SUBSCRIPT && !is_atom(left);
}

/* The object that an instruction other than a call may change in place, or NULL. */
static PyObject *receiver_of(const Frame *frame, const Instruction *instruction) {
    PyObject *const *end = frame->slots + frame->top;
    switch (instruction->operation) {
    case OPERATION_STORE_ATTRIBUTE:
    case OPERATION_DELETE_ATTRIBUTE:
        return end[-1];
    case OPERATION_BINARY:
        return operator_may_change(instruction->argument, end[-2]) ? end[-2] : NULL;
    case OPERATION_STORE_ITEM:
    case OPERATION_DELETE_ITEM:
        return end[-2];
    case OPERATION_STORE_SLICE:
        return end[-3];
    case OPERATION_LIST_APPEND:
    case OPERATION_SET_ADD:
    case OPERATION_LIST_EXTEND:
    case OPERATION_SET_UPDATE:
    case OPERATION_MAP_UPDATE:
    case OPERATION_MERGE_KEYWORDS:
        return end[-1 - instruction->argument];
    case OPERATION_MAP_ADD:
        return end[-2 - instruction->argument];
    case OPERATION_STORE_CELL:
    case OPERATION_DELETE_CELL:
        return frame->slots[SLOT_FIRST_LOCAL + instruction->argument];
    default:
        return NULL;
    }
}

/* Remembers `receiver`, so that its snapshot is refreshed after the instruction. A reference is held only where the
 * program cannot tell: the instruction keeps its operand alive until it ends in any case, but the translator counts the
 * references to an object that has a finalizer. */
static void touch(WrittenFrame *written_frame, PyObject *receiver) {
    if (receiver != NULL && value_snapshot_is_mutable(receiver)) {
        written_frame->touched = receiver;
        written_frame->holds_touched = Py_REFCNT(receiver) > 1 && Py_TYPE(receiver)->tp_finalize == NULL;
        if (written_frame->holds_touched) {
            Py_INCREF(receiver);
        }
    }
}

void written_frame_touch(WrittenFrame *written_frame, const Frame *frame) {
    touch(written_frame, receiver_of(frame, frame_instruction(frame)));
}

void written_frame_touch_by_call(WrittenFrame *written_frame, const Frame *frame) {
    PyObject *const *operand = frame->slots + frame->unchanged, *const *end = frame->slots + frame->top;
    operand += operand < end && *operand == NULL;
    PyObject *callable = operand < end ? *operand++ : NULL;
    if (callable != NULL && !PyFunction_Check(callable) && !PyType_Check(callable)) {
        operand += operand < end && *operand == NULL;
        touch(written_frame, receiver_of_call(callable, operand < end ? *operand : NULL));
    }
}

void written_frame_refresh_touched(WrittenFrame *written_frame, const Frame *frame, bool has_ended) {
    bool is_alive = written_frame->holds_touched;
    for (int slot = SLOT_FIRST_LOCAL; !is_alive && slot < frame->top; slot++) {
        is_alive = frame->slots[slot] == written_frame->touched;
    }
    if (is_alive) {
        value_snapshot_refresh(written_frame->touched);
    }
    if (has_ended) {
        PyObject *held = written_frame->holds_touched ? written_frame->touched : NULL;
        written_frame->touched = NULL;
        written_frame->holds_touched = false;
        Py_XDECREF(held);
    }
}

/* Records a write that the translator reports. A call's operands need not show what the call changes, as in
 * `map(table.pop, keys)` or `row.append(*items)`. written_frame_touch() has seen every other instruction's write. */
void native_hidden_write(Executor *executor, PyObject *target, const Access *place) {
    const SegmentBuilder *builder = ((Translation *)executor)->builder;
    bool is_hidden = executor->frame->code->hidden || is_a_call(frame_instruction(executor->frame));
    OpenTranslation *ongoing = trace_writer.dropping ? NULL : writer_enter(executor);
    if (ongoing != NULL && native_enter_scene(ongoing)) {
        if (builder != NULL) {
            native_follow_write(builder, target, place);
        }
        if (is_hidden && value_snapshot_is_mutable(target)) {
            value_snapshot_refresh(target);
        }
    }
    if (ongoing != NULL) {
        writer_leave();
    }
}
