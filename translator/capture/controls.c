#include "translator/capture/controls.h"

#include "translator/capture/translation.h"

static PyObject *substitutes; /* The address of a code object -> (the code object, its substitute or None). */

static PyObject *set_control(PyObject *object, CodeControl control, PyObject *substitute) {
    Code *code = translator_prepare() < 0 ? NULL : code_of((PyCodeObject *)object);
    PyObject *key = code == NULL ? NULL : PyLong_FromVoidPtr(object);
    PyObject *entry = key == NULL ? NULL : PyTuple_Pack(2, object, substitute);
    int status = entry == NULL ? -1 : PyDict_SetItem(substitutes, key, entry);
    Py_XDECREF(key);
    Py_XDECREF(entry);
    if (status < 0) {
        return NULL;
    }
    code->control = control;
    Py_RETURN_NONE;
}

static PyObject *substitute(PyObject *module, PyObject *arguments) {
    PyObject *code, *replacement;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyCode_Type, &code, &replacement)) {
        return NULL;
    }
    static const LibraryRule opaque = {.role = ROLE_OPERATION, .opaque = true};
    const char *name =
        PyFunction_Check(replacement) ? PyUnicode_AsUTF8(((PyFunctionObject *)replacement)->func_name) : NULL;
    if (name != NULL && libraries_add(NULL, &opaque, replacement, name) < 0) {
        return NULL;
    }
    return set_control(code, CONTROL_SUBSTITUTED, replacement);
}

static PyObject *skip_callee(PyObject *module, PyObject *arguments) {
    PyObject *code;
    return PyArg_ParseTuple(arguments, "O!", &PyCode_Type, &code) ? set_control(code, CONTROL_SKIPS_CALLEE, Py_None)
                                                                  : NULL;
}

Outcome controls_call(Executor *executor, const Call *call) {
    if (!PyFunction_Check(call->callable)) {
        return OUTCOME_DECLINED;
    }
    PyObject *key = PyLong_FromVoidPtr(peek(executor, ACCESS_CODE, call->callable, NULL));
    PyObject *entry = key == NULL ? NULL : PyDict_GetItem(substitutes, key);
    Py_XDECREF(key);
    PyErr_Clear();
    if (entry == NULL || code_of((PyCodeObject *)PyTuple_GET_ITEM(entry, 0))->control != CONTROL_SUBSTITUTED) {
        return OUTCOME_DECLINED;
    }
    PyObject *replacement = PyTuple_GET_ITEM(entry, 1);
    if (replacement == Py_None) {
        return executor_boundary(executor); /* The forecast reports the framework's break. */
    }
    return call_with_first(executor, replacement, call->callable, call);
}

bool controls_leave_uncompiled(Frame *frame) {
    const Frame *visible = frame_visible(frame), *caller = visible == NULL ? NULL : frame_visible(visible->caller);
    return caller != NULL && caller->code->control == CONTROL_SKIPS_CALLEE;
}

int controls_initialize(PyObject *module) {
    static PyMethodDef functions[] = {
        {"substitute", substitute, METH_VARARGS,
         "Where the translator takes a compiler's place, a function with this code is not inlined.\n"
         "The replacement is called with it and its arguments, as one statement. With None, it runs natively."},
        {"skip_callee", skip_callee, METH_VARARGS, "What this code calls is told that it is not being compiled."},
        {NULL},
    };
    substitutes = PyDict_New();
    return substitutes == NULL ? -1 : PyModule_AddFunctions(module, functions);
}
