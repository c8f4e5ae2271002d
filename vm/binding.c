/* vm/binding.c: puts a call's arguments into a new frame. */
#include "vm/protocol/protocol.h"

static int parameter_named(const Code *code, PyObject *name) {
    int first = code->object->co_posonlyargcount, end = code->object->co_argcount + code->object->co_kwonlyargcount;
    for (int i = first; i < end; i++) {
        if (PyTuple_GET_ITEM(code->local_names, i) == name) {
            return i;
        }
    }
    for (int i = first; i < end && !(PyUnicode_CheckExact(name) && PyUnicode_CHECK_INTERNED(name)); i++) {
        if (PyUnicode_Compare(PyTuple_GET_ITEM(code->local_names, i), name) == 0) {
            return i;
        }
    }
    return -1;
}

static Py_NO_INLINE bool bind_keywords(Frame *frame, const Call *call, PyObject *others) {
    PyObject **locals = frame->slots + SLOT_FIRST_LOCAL;
    for (Py_ssize_t i = call->count; i < call_size(call); i++) {
        PyObject *name = PyTuple_GET_ITEM(call->keywords, i - call->count);
        int index = parameter_named(frame->code, name);
        bool is_refused = index >= 0 ? locals[index] != NULL : others == NULL;
        if (is_refused || (index < 0 && PyDict_SetItem(others, name, call->arguments[i]) < 0)) {
            return false;
        }
        if (index >= 0) {
            locals[index] = Py_NewRef(call->arguments[i]);
        }
    }
    return true;
}

static Py_NO_INLINE bool bind_defaults(Executor *executor, Frame *frame, PyObject *function, int first) {
    PyObject **locals = frame->slots + SLOT_FIRST_LOCAL;
    int positional = frame->code->object->co_argcount;
    for (int i = first; i < positional + frame->code->object->co_kwonlyargcount; i++) {
        if (locals[i] != NULL) {
            continue;
        }
        PyObject *defaults = peek(executor, i < positional ? ACCESS_DEFAULTS : ACCESS_KEYWORD_DEFAULTS, function, NULL);
        Access access = i < positional ? (Access){ACCESS_INDEX, defaults, .index = i - positional}
                                       : (Access){ACCESS_ITEM, defaults, PyTuple_GET_ITEM(frame->code->local_names, i)};
        if (defaults == NULL || (locals[i] = read_access(executor, &access)) == NULL) {
            return false;
        }
    }
    return true;
}

static bool bind(Executor *executor, Frame *frame, const Call *call) {
    const PyCodeObject *code = frame->code->object;
    PyObject **locals = frame->slots + SLOT_FIRST_LOCAL;
    PyObject **extra = locals + code->co_argcount + code->co_kwonlyargcount;
    int direct = (int)Py_MIN(call->count, code->co_argcount);
    for (int i = 0; i < direct; i++) {
        locals[i] = Py_NewRef(call->arguments[i]);
    }
    if (code->co_flags & CO_VARARGS) {
        if ((*extra = PyTuple_New(call->count - direct)) == NULL) {
            return false;
        }
        for (Py_ssize_t i = direct; i < call->count; i++) {
            PyTuple_SET_ITEM(*extra, i - direct, Py_NewRef(call->arguments[i]));
        }
        extra++;
    } else if (call->count > direct) {
        return false;
    }
    PyObject *others = NULL;
    if (code->co_flags & CO_VARKEYWORDS && (others = *extra = PyDict_New()) == NULL) {
        return false;
    }
    return (call->keywords == NULL || bind_keywords(frame, call, others)) &&
           (direct == code->co_argcount + code->co_kwonlyargcount ||
            bind_defaults(executor, frame, call->callable, direct));
}

Frame *frame_for_call(Executor *executor, const Call *call, Code *code) {
    Frame *frame = frame_new(code);
    if (frame == NULL) {
        return NULL;
    }
    frame->slots[SLOT_FUNCTION] = Py_NewRef(call->callable);
    if (!bind(executor, frame, call)) {
        frame_free(frame);
        return NULL;
    }
    return frame;
}
