/* vm/protocol/classes.c: making instances, and asking what something is. */
#include "vm/protocol/builtins.h"

bool is_subtype(Executor *executor, PyTypeObject *type, PyObject *base) {
    if ((PyObject *)type == base || class_is_frozen(type)) {
        return PyType_IsSubtype(type, (PyTypeObject *)base);
    }
    return peek(executor, ACCESS_SUBTYPE, (PyObject *)type, base) != NULL;
}

static bool has_finalizer(Executor *executor, PyTypeObject *type) {
    return class_item(executor, type, NAME(del)) != NULL;
}

/* The signature of `base.__new__(class, ...)`, or NULL if the executor cannot make instances of `base`. */
static const char *allocation_signature(PyTypeObject *base) {
    if (PyExceptionClass_Check(base)) {
        return base->tp_new == ((PyTypeObject *)PyExc_BaseException)->tp_new ? "e:e" : "ev";
    }
    if (base == &PyTuple_Type) {
        return "es";
    }
    bool starts_empty = base == &PyBaseObject_Type || base == &PyDict_Type || base == &PyODict_Type ||
                        base == &PyList_Type || base == &PySet_Type || base == TYPE(deque) ||
                        base == TYPE(defaultdict) || base == TYPE(namespace);
    return starts_empty ? "e:e" : NULL;
}

Outcome builtin_new(Executor *executor, const Call *call) {
    if (call->count == 0 || !PyType_Check(call->arguments[0])) {
        return OUTCOME_DECLINED;
    }
    PyTypeObject *class = (PyTypeObject *)call->arguments[0];
    peek(executor, ACCESS_SELF, call->callable, NULL);
    if (has_finalizer(executor, class)) {
        return executor_break(executor, REASON_FINALIZER, (PyObject *)class, NULL);
    }
    /* Whether `object` accepts more arguments depends on which of these the class overrides. */
    class_item(executor, class, NAME(new));
    class_item(executor, class, NAME(init));
    const char *signature = allocation_signature(class_builtin_base(class));
    if (signature == NULL || class->tp_flags & Py_TPFLAGS_IS_ABSTRACT) {
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)class, NULL);
    }
    return signature_call(executor, call, signature);
}

static const char *exception_signature(initproc initialize) {
    PyObject *storing[] = {PyExc_BaseException, PyExc_AttributeError, PyExc_NameError,
                           PyExc_ImportError,   PyExc_StopIteration,  PyExc_SystemExit};
    for (size_t i = 0; i < COUNT_OF(storing); i++) {
        if (initialize == ((PyTypeObject *)storing[i])->tp_init) {
            return "e:e";
        }
    }
    return "ev";
}

Outcome builtin_exception_init(Executor *executor, const Call *call) {
    if (is_outside(executor, call->arguments[0])) {
        return OUTCOME_DECLINED;
    }
    return signature_call(executor, call, exception_signature((initproc)wrapped_function(call->callable)));
}

static Outcome initialize_instance(Executor *executor, const Call *call, PyObject *initializer) {
    PyObject *nothing = PyTuple_New(0);
    PyObject *instance = PyBaseObject_Type.tp_new((PyTypeObject *)call->callable, nothing, NULL);
    Py_DECREF(nothing);
    if (instance == NULL) {
        return OUTCOME_RAISED;
    }
    Outcome outcome = call_with_first(executor, initializer, instance, call);
    if (outcome == OUTCOME_FRAME) {
        executor->callee->slots[SLOT_SUBJECT] = instance;
        return outcome;
    }
    Py_DECREF(instance);
    return outcome;
}

/* Assigning a builtin type's __new__ to a class leaves the class with the C function that it had. */
static bool is_the_allocator_in_force(PyObject *allocator, const PyTypeObject *class) {
    PyObject *owner = PyCFunction_GET_SELF(allocator);
    return owner != NULL && PyType_Check(owner) && ((PyTypeObject *)owner)->tp_new == class->tp_new;
}

Outcome class_call(Executor *executor, const Call *call) {
    PyTypeObject *class = (PyTypeObject *)call->callable;
    if (has_finalizer(executor, class)) {
        return executor_break(executor, REASON_FINALIZER, call->callable, NULL);
    }
    PyObject *allocator = class_item(executor, class, NAME(new)),
             *initializer = class_item(executor, class, NAME(init));
    if (class->tp_new == NULL || class->tp_flags & Py_TPFLAGS_IS_ABSTRACT) {
        return executor_boundary(executor); /* The call raises, so let CPython word the error. */
    }
    if (is_builtin_function(allocator) && !is_the_allocator_in_force(allocator, class)) {
        return executor_boundary(executor);
    }
    if (allocator == OBJECT(object_new) && PyFunction_Check(initializer)) {
        return initialize_instance(executor, call, initializer);
    }
    if (allocator == OBJECT(object_new) && initializer == OBJECT(object_init)) {
        return call_directly(executor, call);
    }
    if (is_builtin_function(allocator) && allocation_signature(class_builtin_base(class)) == NULL) {
        return OUTCOME_DECLINED;
    }
    if (PyExceptionClass_Check(class) && is_builtin_function(allocator) && wrapped_function(initializer) != NULL) {
        bool only_stores = class->tp_new == ((PyTypeObject *)PyExc_BaseException)->tp_new &&
                           exception_signature((initproc)wrapped_function(initializer))[1] == ':';
        return signature_call(executor, call, only_stores ? "e:e" : "v");
    }
    return call_with_first(executor, PRELUDE(construct), call->callable, call);
}

Outcome builtin_type_call(Executor *executor, const Call *call) {
    Call inner = {call->arguments[0], call->arguments + 1, call->count - 1, call->keywords};
    Outcome outcome = builtin_call(executor, &inner);
    return outcome == OUTCOME_DECLINED ? class_call(executor, &inner) : outcome;
}

Outcome builtin_type(Executor *executor, const Call *call) {
    return call->count == 1 && call->keywords == NULL ? call_directly(executor, call) : OUTCOME_DECLINED;
}

void guard_class_name(Executor *executor, PyTypeObject *type) {
    for (int i = 0; executor->recorder != NULL && !class_is_frozen(type) && i < 2; i++) {
        PyObject *field = class_lookup(&PyType_Type, i == 0 ? NAME(name) : NAME(qualname), NULL);
        PyObject *name = peek(executor, ACCESS_DESCRIPTOR, (PyObject *)type, field);
        pin_scalar(executor, name == NULL ? Py_None : name);
    }
}

Outcome raised_about(Executor *executor, PyObject *const *objects, Py_ssize_t count) {
    PyObject *raised = PyErr_GetRaisedException();
    for (Py_ssize_t i = 0; i < count; i++) {
        guard_class_name(executor, PyType_Check(objects[i]) ? (PyTypeObject *)objects[i] : Py_TYPE(objects[i]));
    }
    PyErr_SetRaisedException(raised);
    return outcome_of(executor, NULL);
}

Outcome builtin_super(Executor *executor, const Call *call) {
    if (call->count != 2 || call->keywords != NULL || !PyType_Check(call->arguments[0])) {
        return OUTCOME_DECLINED;
    }
    PyObject *class = call->arguments[0], *object = call->arguments[1];
    bool fits = (PyType_Check(object) && is_subtype(executor, (PyTypeObject *)object, class)) ||
                is_subtype(executor, Py_TYPE(object), class);
    return fits ? call_directly(executor, call) : OUTCOME_DECLINED;
}

Outcome builtin_callable(Executor *executor, const Call *call) {
    if (call->count == 1) {
        class_item(executor, Py_TYPE(call->arguments[0]), NAME(call));
    }
    return call_directly(executor, call);
}

static Outcome instance_of_class(Executor *executor, PyObject *class, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (is_subtype(executor, type, class)) {
        return outcome_truth(executor, true);
    }
    /* An object may claim another class through its __class__ attribute. */
    if (class_is_frozen(type) && type->tp_getattro == PyObject_GenericGetAttr) {
        return outcome_truth(executor, false);
    }
    getattrofunc getter = (getattrofunc)wrapped_function(class_item(executor, type, NAME(getattribute)));
    bool honest = getter != NULL && !PyWeakref_CheckProxy(object) &&
                  class_item(executor, type, NAME(class)) == class_lookup(&PyBaseObject_Type, NAME(class), NULL);
    return honest ? outcome_truth(executor, false)
                  : call_prelude(executor, CALL(PRELUDE(instance_by_class), class, object));
}

Outcome builtin_type_instancecheck(Executor *executor, const Call *call) {
    return call->count == 2 ? instance_of_class(executor, call->arguments[0], call->arguments[1]) : OUTCOME_DECLINED;
}

Outcome builtin_type_subclasscheck(Executor *executor, const Call *call) {
    if (call->count == 2 && PyType_Check(call->arguments[1])) {
        return outcome_truth(executor, is_subtype(executor, (PyTypeObject *)call->arguments[1], call->arguments[0]));
    }
    return OUTCOME_DECLINED;
}

/* Answers at once for ordinary classes, and declines where a metaclass has a say. */
static Outcome instance_of(Executor *executor, PyObject *object, PyObject *classes, int depth) {
    if ((PyObject *)Py_TYPE(object) == classes) {
        return outcome_truth(executor, true);
    }
    if (PyType_Check(classes)) {
        bool ordinary = class_item(executor, Py_TYPE(classes), NAME(instancecheck)) == OBJECT(type_instancecheck);
        Outcome outcome = ordinary ? instance_of_class(executor, classes, object) : OUTCOME_DECLINED;
        if (outcome == OUTCOME_FRAME && depth > 0) {
            discard_callee(executor);
            return OUTCOME_DECLINED;
        }
        return outcome;
    }
    if (!PyTuple_Check(classes) || depth > 1) {
        return OUTCOME_DECLINED;
    }
    Py_DECREF(open_container(executor, classes, OPEN_REAL));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(classes); i++) {
        Outcome outcome = instance_of(executor, object, PyTuple_GET_ITEM(classes, i), depth + 1);
        if (outcome != OUTCOME_VALUE || executor->result == Py_True) {
            return outcome;
        }
        Py_DECREF(executor->result);
    }
    return outcome_truth(executor, false);
}

Outcome builtin_isinstance(Executor *executor, const Call *call) {
    return call->count == 2 && call->keywords == NULL ? instance_of(executor, call->arguments[0], call->arguments[1], 0)
                                                      : OUTCOME_DECLINED;
}

Outcome builtin_issubclass(Executor *executor, const Call *call) {
    bool ordinary = call->count == 2 && call->keywords == NULL && PyType_Check(call->arguments[0]) &&
                    PyType_CheckExact(call->arguments[1]);
    if (!ordinary) {
        return OUTCOME_DECLINED;
    }
    return outcome_truth(executor, is_subtype(executor, (PyTypeObject *)call->arguments[0], call->arguments[1]));
}
