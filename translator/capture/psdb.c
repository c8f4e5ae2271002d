/* translator/capture/psdb.c: the functions of `sotdb.psdb`. Each has a plain meaning, and one under translation. */
#include "translator/capture/translation.h"
#include "translator/inspect.h"

static PyObject *do_nothing(PyObject *module, PyObject *unused) {
    Py_RETURN_NONE;
}

static PyObject *say_no(PyObject *module, PyObject *unused) {
    Py_RETURN_FALSE;
}

static PyObject *print(PyObject *module, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    PyObject *builtin = object_at_path("builtins.print");
    PyObject *result = builtin == NULL ? NULL : PyObject_Vectorcall(builtin, arguments, count, keywords);
    Py_XDECREF(builtin);
    return result;
}

static PyObject *assert_true(PyObject *module, PyObject *value) {
    int truth = PyObject_IsTrue(value);
    if (truth == 0) {
        PyErr_Format(PyExc_AssertionError, "psdb.assert_true: %R is not true", value);
    }
    return truth > 0 ? Py_NewRef(Py_None) : NULL;
}

static PyObject *forbid(PyObject *callable, EventKind kind) {
    PyObject *function = Py_IS_TYPE(callable, &captured_type) ? ((Captured *)callable)->wrapped : callable;
    if (!PyFunction_Check(function)) {
        return PyErr_Format(PyExc_TypeError, "a psdb check decorates a function, not %.200s",
                            Py_TYPE(function)->tp_name);
    }
    Code *code = code_of((PyCodeObject *)PyFunction_GET_CODE(function));
    if (code == NULL) {
        return NULL;
    }
    code->forbidden |= 1U << kind;
    return Py_NewRef(callable);
}

bool code_forbids(PyObject *code, int kind) {
    const Code *known = code_of((PyCodeObject *)code);
    PyErr_Clear();
    return known != NULL && (known->forbidden >> kind & 1);
}

static PyObject *check_no_breakgraph(PyObject *module, PyObject *callable) {
    return forbid(callable, EVENT_BREAK);
}

static PyObject *check_no_fallback(PyObject *module, PyObject *callable) {
    return forbid(callable, EVENT_FALLBACK);
}

static Outcome stop_here(Executor *executor, const Call *call) {
    SegmentBuilder *builder = builder_of(executor->recorder);
    builder_obstacle(builder, "it calls psdb.breakpoint()");
    if (translation_report_breakpoint(builder->translation) < 0) {
        builder->disturbed = true;
        return OUTCOME_RAISED;
    }
    return call_directly(executor, call);
}

static Outcome say_yes(Executor *executor, const Call *call) {
    return call_size(call) == 0 ? outcome_truth(executor, true) : call_directly(executor, call);
}

static struct {
    PyMethodDef definition;
    BuiltinRule rule;
    bool is_statement; /* The function takes its place among the operations, and runs on every replay. */
    PyObject *function;
} functions[] = {
    {{"psdb_breakpoint", do_nothing, METH_NOARGS, "Stop in the debugger when translation gets here."},
     {.handler = stop_here}},
    {{"psdb_breakgraph", do_nothing, METH_NOARGS, "Break the graph here."}, {.reason = REASON_REQUESTED_BREAK}},
    {{"psdb_fallback", do_nothing, METH_NOARGS, "Translate no more of this call."},
     {.reason = REASON_REQUESTED_FALLBACK}},
    {{"psdb_in_sot", say_no, METH_NOARGS, "Whether this code is being translated."}, {.handler = say_yes}},
    {{"psdb_print", AS_METHOD(print), METH_FASTCALL | METH_KEYWORDS, "print() arrays and plain values with no break."},
     .is_statement = true},
    {{"psdb_assert_true", assert_true, METH_O, "Raise AssertionError unless the value is true, with no break."},
     .is_statement = true},
    {{"psdb_check_no_breakgraph", check_no_breakgraph, METH_O, "Decorator: a break beneath the function is an error."}},
    {{"psdb_check_no_fallback", check_no_fallback, METH_O, "Decorator: a fallback beneath the function is an error."}},
};

int psdb_initialize(PyObject *module) {
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        functions[i].function = PyCFunction_New(&functions[i].definition, module);
        if (PyModule_AddObjectRef(module, functions[i].definition.ml_name, functions[i].function) < 0) {
            return -1;
        }
    }
    return 0;
}

int psdb_register(void) {
    static const LibraryRule action = {.role = ROLE_ACTION};
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        int status = functions[i].is_statement
                         ? libraries_add(NULL, &action, functions[i].function, functions[i].definition.ml_name)
                         : builtins_register_object(functions[i].function, &functions[i].rule);
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}
