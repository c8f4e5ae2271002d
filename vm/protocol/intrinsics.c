/* vm/protocol/intrinsics.c: the C helpers of the prelude. Each also works natively, for when the prelude does. */
#include "vm/protocol/builtins.h"

/* class_attribute(type, name): what the MRO has, unbound, or MISSING. */
static PyObject *class_attribute(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *found = class_lookup((PyTypeObject *)arguments[0], arguments[1], NULL);
    return Py_NewRef(found == NULL ? vm_missing : found);
}

static Outcome record_class_attribute(Executor *executor, const Call *call) {
    PyObject *found = class_item(executor, (PyTypeObject *)call->arguments[0], call->arguments[1]);
    return outcome_borrowed(executor, found == NULL ? vm_missing : found);
}

/* special(method, instance, ...): binds an attribute of the instance's class, and calls it. */
static PyObject *special(PyObject *unused, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    descrgetfunc get = Py_TYPE(arguments[0])->tp_descr_get;
    if (Py_TYPE(arguments[0])->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR) {
        return PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, keywords);
    }
    PyObject *bound =
        get == NULL ? Py_NewRef(arguments[0]) : get(arguments[0], arguments[1], (PyObject *)Py_TYPE(arguments[1]));
    PyObject *result = bound == NULL ? NULL : PyObject_Vectorcall(bound, arguments + 2, count - 2, keywords);
    Py_XDECREF(bound);
    return result;
}

static Call without_first(const Call *call) {
    return (Call){call->arguments[0], call->arguments + 1, call->count - 1, call->keywords};
}

static Outcome record_special(Executor *executor, const Call *call) {
    Call inner = without_first(call);
    return call_special(executor, &inner);
}

/* natively(function, ...): a call that the prelude has no way to record. */
static PyObject *natively(PyObject *unused, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    return PyObject_Vectorcall(arguments[0], arguments + 1, count - 1, keywords);
}

static Outcome record_natively(Executor *executor, const Call *call) {
    Call inner = without_first(call);
    return break_at_call(executor, &inner, REASON_NONE);
}

/* fail(function, ...): a call that will raise before it runs any of the program's code. */
static PyObject *fail(PyObject *unused, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    Executor scratch = {0};
    Outcome outcome = fail_natively(&scratch, &(Call){arguments[0], arguments + 1, count - 1, keywords});
    return outcome == OUTCOME_VALUE ? scratch.result : NULL;
}

static Outcome record_failure(Executor *executor, const Call *call) {
    return call_looking(executor, call, EVERY_ARGUMENT);
}

/* is_plain_iterator(object): natively nothing is recorded, so any iterator will do. */
static PyObject *any_iterator(PyObject *unused, PyObject *object) {
    Py_RETURN_TRUE;
}

static Outcome record_is_plain_iterator(Executor *executor, const Call *call) {
    return outcome_truth(executor, is_plain_iterator(executor, call->arguments[0]));
}

/* is_sequence_slot(method): concatenation or repetition, which an operator tries only after every numeric method. */
static PyObject *is_sequence_slot(PyObject *unused, PyObject *method) {
    size_t offset = wrapped_function(method) == NULL ? 0 : (size_t)((PyWrapperDescrObject *)method)->d_base->offset;
    return PyBool_FromLong(offset >= offsetof(PyHeapTypeObject, as_sequence) &&
                           offset < offsetof(PyHeapTypeObject, as_buffer));
}

/* sorted_positions(keys, reverse): where each item of the sorted list comes from. Keys that compare in Python make
 * this a break, since only CPython's sort knows which comparisons to make. */
static PyObject *sorted_positions(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyObject *positions = PyObject_CallFunction((PyObject *)&PyRange_Type, "n", PyList_GET_SIZE(arguments[0]));
    PyObject *options =
        Py_BuildValue("{sNsO}", "key", PyObject_GetAttr(arguments[0], NAME(getitem)), "reverse", arguments[1]);
    PyObject *order =
        positions == NULL || options == NULL ? NULL : PyObject_VectorcallDict(OBJECT(sorted), &positions, 1, options);
    Py_XDECREF(positions);
    Py_XDECREF(options);
    return order;
}

/* type_name(object): as CPython's messages give it. */
static PyObject *type_name(PyObject *unused, PyObject *object) {
    return PyUnicode_FromString(Py_TYPE(object)->tp_name);
}

static Outcome record_type_name(Executor *executor, const Call *call) {
    guard_class_name(executor, Py_TYPE(call->arguments[0]));
    return call_directly(executor, call);
}

/* referent(object): the mapping behind a view or a mappingproxy. */
static PyObject *referent(PyObject *unused, PyObject *object) {
    return Py_NewRef(referent_at(object, 0));
}

static Outcome record_referent(Executor *executor, const Call *call) {
    return outcome_of(executor, read_access(executor, &(Access){ACCESS_REFERENT, call->arguments[0]}));
}

/* pull(iterator[, default]): next(), for an iterator that does the work of a builtin one. Those count for nothing
 * towards the recursion limit, however many are chained, so this gives back what the two frames of a link cost. */
static PyObject *pull(PyObject *unused, PyObject *const *arguments, Py_ssize_t count) {
    PyThreadState *thread = PyThreadState_Get();
    Depth link = {2, C_CALLS_PER_ENTRY + 2};
    if (!recursion_grant_if_safe(thread, link)) {
        return NULL;
    }
    PyObject *item = PyObject_Vectorcall(OBJECT(next), arguments, count, NULL);
    recursion_take_back(thread, link);
    return item;
}

int intrinsics_initialize(void) {
    enum { WITH_KEYWORDS = METH_FASTCALL | METH_KEYWORDS };
    static struct {
        PyMethodDef definition;
        BuiltinRule rule;
    } intrinsics[] = {
        {{"class_attribute", AS_METHOD(class_attribute), METH_FASTCALL}, {.handler = record_class_attribute}},
        {{"special", AS_METHOD(special), WITH_KEYWORDS}, {.handler = record_special}},
        {{"natively", AS_METHOD(natively), WITH_KEYWORDS}, {.handler = record_natively}},
        {{"fail", AS_METHOD(fail), WITH_KEYWORDS}, {.handler = record_failure}},
        {{"is_plain_iterator", any_iterator, METH_O}, {.handler = record_is_plain_iterator}},
        {{"is_sequence_slot", is_sequence_slot, METH_O}, {.handler = call_directly}},
        {{"sorted_positions", AS_METHOD(sorted_positions), METH_FASTCALL}, {.signature = "v"}},
        {{"type_name", type_name, METH_O}, {.handler = record_type_name}},
        {{"pull", AS_METHOD(pull), METH_FASTCALL}, {.handler = builtin_next}},
        {{"referent", referent, METH_O}, {.handler = record_referent}},
    };
    for (size_t i = 0; i < COUNT_OF(intrinsics); i++) {
        PyObject *function = PyCFunction_New(&intrinsics[i].definition, NULL);
        bool failed = function == NULL || builtins_register_object(function, &intrinsics[i].rule) < 0 ||
                      PyDict_SetItemString(PRELUDE(BUILTINS), intrinsics[i].definition.ml_name, function) < 0;
        Py_XDECREF(function);
        if (failed) {
            return -1;
        }
    }
    return 0;
}
