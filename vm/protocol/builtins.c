#include "vm/protocol/builtins.h"

#include "vm/table.h"

#include <string.h>

typedef struct {
    const BuiltinRule *rule;
    PyObject *callable; /* Kept alive, since its address is the key. */
    PyObject *prelude;
} Builtin;

static WordTable builtins;

int builtins_register_object(PyObject *callable, const BuiltinRule *rule) {
    if (table_get(&builtins, callable_key(callable)) != 0) {
        return 0;
    }
    PyObject *prelude = rule->prelude == NULL ? NULL : PyDict_GetItemString(vm_prelude_globals, rule->prelude);
    if (prelude == NULL && rule->prelude != NULL) {
        PyErr_Format(PyExc_SystemError, "the prelude has no function named %s", rule->prelude);
        return -1;
    }
    Builtin *builtin = PyMem_RawMalloc(sizeof(Builtin));
    if (builtin == NULL || !table_put(&builtins, callable_key(callable), (uintptr_t)builtin)) {
        PyMem_RawFree(builtin);
        PyErr_NoMemory();
        return -1;
    }
    *builtin = (Builtin){rule, Py_NewRef(callable), prelude};
    return 0;
}

typedef struct {
    const BuiltinRule *rule;
    PyObject *owner;
} Registration;

static bool is_c_function(PyObject *object) {
    return is_builtin_function(object) || Py_IS_TYPE(object, &PyMethodDescr_Type) ||
           Py_IS_TYPE(object, &PyWrapperDescr_Type);
}

static int register_all(const Registration *registration) {
    PyObject *owner = registration->owner, *name, *value;
    PyObject *items = PyType_Check(owner) ? PyType_GetDict((PyTypeObject *)owner) : Py_NewRef(PyModule_GetDict(owner));
    int status = 0;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(items, &position, &name, &value);) {
        status = is_c_function(value) ? builtins_register_object(value, registration->rule) : 0;
    }
    Py_DECREF(items);
    return status;
}

static int register_name(const char *name, void *context) {
    const Registration *registration = context;
    if (strcmp(name, "*") == 0) {
        return register_all(registration);
    }
    PyObject *owner = registration->owner;
    PyObject *callable = PyObject_GetAttrString(owner, name);
    if (callable == NULL) {
        PyErr_Clear();
        return 0;
    }
    /* What a class only inherits follows the rule of the base that defines it. */
    bool is_descriptor = Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
    bool inherited = is_descriptor && PyType_Check(owner) && (PyObject *)PyDescr_TYPE(callable) != owner;
    int status = inherited ? 0 : builtins_register_object(callable, registration->rule);
    Py_DECREF(callable);
    return status;
}

static int register_owner(const char *path, void *rule) {
    Registration registration = {rule, object_at_path(path)};
    if (registration.owner == NULL) {
        PyErr_Clear(); /* Not in this version. */
        return 0;
    }
    int status = for_each_word(registration.rule->names, register_name, &registration);
    Py_DECREF(registration.owner);
    return status;
}

int builtins_register(const BuiltinRule *rules, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (for_each_word(rules[i].owners, register_owner, (void *)&rules[i]) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *array_among(Executor *executor, const Call *call) {
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        PyObject *argument = call->arguments[i];
        if (is_array(executor, argument)) {
            return argument;
        }
        for (int part = 0; PySlice_Check(argument) && part < 3; part++) {
            if (is_array(executor, referent_at(argument, part))) {
                return referent_at(argument, part);
            }
        }
    }
    return NULL;
}

static bool is_method_of_int(PyObject *callable) {
    return Py_IS_TYPE(callable, &PyWrapperDescr_Type) && PyDescr_TYPE(callable) == &PyLong_Type;
}

/* Whether an argument is a library's own kind of int, such as the size of Paddle's tensors. */
static bool has_number_handle(Executor *executor, const Call *call) {
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        if (PyLong_Check(call->arguments[i]) && nature_of(executor, call->arguments[i]) == NATURE_HANDLE) {
            return true;
        }
    }
    return false;
}

Outcome break_at_call(Executor *executor, const Call *call, Reason reason) {
    PyObject *array = array_among(executor, call);
    bool is_pure = reason == REASON_ARRAY_DATA_READ || (reason == REASON_NONE && is_method_of_int(call->callable));
    bool may_read =
        (array != NULL && reason == REASON_ARRAY_DATA_READ) || (is_pure && has_number_handle(executor, call));
    Outcome outcome = may_read ? RECORDER(executor, read_data, call) : OUTCOME_DECLINED;
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    if (reason == REASON_NONE || reason == REASON_ARRAY_DATA_READ) {
        reason = array != NULL ? REASON_ARRAY_DATA_READ : REASON_UNSUPPORTED_ARGUMENT;
    }
    return executor_break(executor, reason, call->callable, array);
}

Outcome builtin_call(Executor *executor, const Call *call) {
    const Builtin *builtin = (const Builtin *)table_get(&builtins, callable_key(call->callable));
    if (builtin == NULL) {
        return OUTCOME_DECLINED;
    }
    const BuiltinRule *rule = builtin->rule;
    /* A class method that was bound to a subclass would make an instance of it. */
    if (is_builtin_function(call->callable) && rule->handler == NULL &&
        (rule->signature != NULL || rule->prelude != NULL) &&
        ((PyCFunctionObject *)call->callable)->m_self != ((PyCFunctionObject *)builtin->callable)->m_self) {
        return break_at_call(executor, call, REASON_UNSUPPORTED_ARGUMENT);
    }
    Outcome outcome = rule->handler == NULL ? OUTCOME_DECLINED : rule->handler(executor, call);
    if (outcome == OUTCOME_DECLINED && rule->signature != NULL) {
        outcome = signature_call(executor, call, rule->signature);
    }
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    if (builtin->prelude == NULL || (rule->reason == REASON_ARRAY_DATA_READ && array_among(executor, call) != NULL)) {
        return break_at_call(executor, call, rule->reason);
    }
    return call_with_first(executor, builtin->prelude, call->callable, call);
}
