/* vm/protocol/mutation.c: every write to the heap goes through mutate(), which tells the recorder. */
#include "vm/generator.h"
#include "vm/protocol/builtins.h"

/* A replay makes its stores at the end of their epoch, which is too late for a finalizer that one of them sets off. */
static bool replaces_a_finalizer(Executor *executor, const Access *place) {
    if (place == NULL || place->kind == ACCESS_CONTEXT) {
        return false;
    }
    Access question = {ACCESS_FINALIZER, place->owner, place->key, .index = place->kind};
    PyObject *answer = executor->recorder->retracing ? NULL : access_fetch(&question);
    answer = answer != NULL ? answer : read_access(executor, &question); /* Only a "no" needs a guard. */
    Py_XDECREF(answer);
    return answer != NULL;
}

bool is_being_looped_over(const Frame *frame, PyObject *container) {
    for (; frame != NULL; frame = frame->caller) {
        for (int i = SLOT_FIRST_LOCAL; i < frame->top; i++) {
            if (frame->slots[i] != NULL && iterator_draws_on(frame->slots[i], container)) {
                return true;
            }
        }
    }
    return false;
}

Outcome mutate(Executor *executor, PyObject *target, const Access *place, const Call *call) {
    bool outside = is_outside(executor, target);
    if (outside && replaces_a_finalizer(executor, place)) {
        return executor_boundary(executor);
    }
    if (outside && !RECORDER(executor, will_write, target, place)) {
        return OUTCOME_PAUSED;
    }
    if (is_supervised() && (outside || executor->recorder == NULL) && supervisor_will_write(target, call) < 0) {
        return OUTCOME_RAISED;
    }
    Py_ssize_t keys = executor->recorder != NULL && PyDict_Check(target) ? PyDict_GET_SIZE(target) : 0;
    PyObject *result = outside ? RECORDER(executor, write, target, place, call) : call_run(call);
    if (keys > 0 && PyDict_GET_SIZE(target) < keys && is_being_looped_over(executor->frame, target)) {
        /* What the loop does next depends on the holes in the dict's table, which no guard can see. */
        RECORDER(executor, trouble, TROUBLE_UNREPEATABLE, "it removes a key from a dict that it is looping over");
    }
    if (executor->hooks->follow_write != NULL && result != NULL) {
        executor->hooks->follow_write(executor, target, place);
    }
    return outcome_of(executor, result);
}

Outcome returning_none(Executor *executor, Outcome outcome) {
    if (outcome == OUTCOME_VALUE) {
        Py_SETREF(executor->result, Py_NewRef(Py_None));
    } else if (outcome == OUTCOME_FRAME) {
        executor->callee->returns_none = true;
    }
    return outcome;
}

Outcome store_in_dictionary(Executor *executor, PyObject *dictionary, PyObject *key, PyObject *value) {
    const Call *call = value == NULL ? CALL(OBJECT(dict_delitem), dictionary, key)
                                     : CALL(OBJECT(dict_setitem), dictionary, key, value);
    return mutate(executor, dictionary, &(Access){ACCESS_ITEM, dictionary, key}, call);
}

static Outcome store_in_field(Executor *executor, PyObject *field, const Access *place, PyObject *value) {
    PyObject *method = class_lookup(Py_TYPE(field), value == NULL ? NAME(delete) : NAME(set), NULL);
    PyObject *arguments[] = {field, place->owner, value};
    return mutate(executor, place->owner, place, &(Call){method, arguments, value == NULL ? 2 : 3});
}

Outcome store_in_cell(Executor *executor, PyObject *cell, PyObject *value) {
    if (is_outside(executor, cell) || (executor->recorder == NULL && is_supervised())) {
        return store_in_field(executor, OBJECT(cell_contents), &(Access){ACCESS_CELL, cell}, value);
    }
    return PyCell_Set(cell, value) < 0 ? OUTCOME_RAISED : outcome_borrowed(executor, Py_None);
}

static Outcome field_set(Executor *executor, PyObject *field, PyObject *instance, PyObject *value) {
    if (Py_IS_TYPE(field, TYPE(field_getter)) || !PyObject_TypeCheck(instance, PyDescr_TYPE(field))) {
        return executor_boundary(executor); /* The store raises, so let CPython word the error. */
    }
    if (field == OBJECT(cell_contents)) {
        return store_in_cell(executor, instance, value);
    }
    Access place = {ACCESS_DESCRIPTOR, instance, field};
    PyTypeObject *owner = PyDescr_TYPE(field);
    if (Py_IS_TYPE(field, &PyMemberDescr_Type) && class_builtin_base(owner) != owner) { /* One of __slots__. */
        if (value == NULL) {
            Py_XDECREF(read_access(executor, &place));
        }
        return store_in_field(executor, field, &place, value);
    }
    /* Of the fields of C types, only these are known to be stores and nothing more. */
    bool simple = (PyFunction_Check(instance) || PyExceptionInstance_Check(instance)) && owner != &PyBaseObject_Type &&
                  PyDescr_NAME(field) != NAME(dict) && !is_outside(executor, instance);
    if (simple && value != NULL && owner == (PyTypeObject *)PyExc_BaseException && !PyTuple_CheckExact(value)) {
        simple = is_atom(value) || PyExceptionInstance_Check(value) || PyTraceBack_Check(value);
    }
    if (!simple) {
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, field, instance);
    }
    pin_scalar(executor, value != NULL && is_atom(value) ? value : Py_None);
    return store_in_field(executor, field, &place, value);
}

static Outcome descriptor_set(Executor *executor, PyObject *method, PyObject *attribute, PyObject *instance,
                              PyObject *value) {
    PyObject *arguments[] = {attribute, instance, value};
    Call call = {method, arguments, value == NULL ? 2 : 3};
    if (wrapped_function(method) != (void *)PyProperty_Type.tp_descr_set) {
        return is_field(attribute) ? field_set(executor, attribute, instance, value) : call_special(executor, &call);
    }
    PyObject *function = peek(executor, ACCESS_DESCRIPTOR, attribute,
                              value == NULL ? OBJECT(property_deleter) : OBJECT(property_setter));
    return function == Py_None ? call_directly(executor, &call)
                               : call_object(executor, &(Call){function, arguments + 1, call.count - 1});
}

Outcome builtin_descriptor_set(Executor *executor, const Call *call) {
    bool deletes = PyDescr_NAME(call->callable) == NAME(delete);
    if (call->count != (deletes ? 2 : 3) || call->keywords != NULL) {
        return OUTCOME_DECLINED;
    }
    return returning_none(executor, descriptor_set(executor, call->callable, call->arguments[0], call->arguments[1],
                                                   deletes ? NULL : call->arguments[2]));
}

/* `call` has the arguments (object, name) or (object, name, value), and raises the right error if made directly. */
static Outcome run_setter(Executor *executor, setattrofunc function, const Call *call) {
    PyObject *object = call->arguments[0], *name = call->arguments[1];
    PyObject *value = call->count == 3 ? call->arguments[2] : NULL;
    if (PyType_Check(object)) {
        return executor_break(executor, REASON_SHARED_STATE_WRITE, object, object);
    }
    if (function != PyObject_GenericSetAttr && function != TYPE(thread_local)->tp_setattro) {
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(object), object);
    }
    PyObject *attribute = class_item(executor, Py_TYPE(object), name);
    if (is_array(executor, object) && (attribute == NULL || !PyObject_TypeCheck(attribute, &PyProperty_Type))) {
        bool is_operation = value != NULL &&
                            (attribute != NULL ? is_field(attribute) : is_atom(value) && !is_outside(executor, object));
        Outcome outcome =
            is_operation ? RECORDER(executor, operate, CALL(OBJECT(setattr), object, name, value)) : OUTCOME_DECLINED;
        if (outcome != OUTCOME_DECLINED) {
            return outcome;
        }
        return executor_break(executor, REASON_UNRECORDED_OPERATION, OBJECT(setattr), object);
    }
    if (attribute != NULL && is_data_descriptor(executor, attribute)) {
        PyObject *method = class_item(executor, Py_TYPE(attribute), value == NULL ? NAME(delete) : NAME(set));
        return method == NULL ? call_directly(executor, call)
                              : descriptor_set(executor, method, attribute, object, value);
    }
    PyObject *namespace = peek(executor, ACCESS_NAMESPACE, object, NULL);
    if (namespace == NULL || (value == NULL && peek(executor, ACCESS_ITEM, namespace, name) == NULL)) {
        return ask_again(executor, call);
    }
    return store_in_dictionary(executor, namespace, name, value);
}

static bool names_an_attribute(Executor *executor, const Call *call, bool deletes) {
    if (call->count != (deletes ? 2 : 3) || call->keywords != NULL || !PyUnicode_CheckExact(call->arguments[1])) {
        return false;
    }
    pin_scalar(executor, call->arguments[1]);
    return true;
}

Outcome builtin_generic_setattr(Executor *executor, const Call *call) {
    setattrofunc function = (setattrofunc)wrapped_function(call->callable);
    /* CPython refuses to skip a C base's own __setattr__. */
    bool allowed = class_builtin_base(Py_TYPE(call->arguments[0]))->tp_setattro == function;
    if (allowed && names_an_attribute(executor, call, PyDescr_NAME(call->callable) == NAME(delattr))) {
        return returning_none(executor, run_setter(executor, function, call));
    }
    return OUTCOME_DECLINED;
}

Outcome attribute_set(Executor *executor, const Call *call) {
    PyObject *setter =
        class_item(executor, Py_TYPE(call->arguments[0]), call->count == 2 ? NAME(delattr) : NAME(setattr));
    return wrapped_function(setter) != NULL ? run_setter(executor, (setattrofunc)wrapped_function(setter), call)
                                            : call_special(executor, &(Call){setter, call->arguments, call->count});
}

Outcome builtin_setattr(Executor *executor, const Call *call) {
    bool deletes = callable_key(call->callable) == callable_key(OBJECT(delattr));
    return names_an_attribute(executor, call, deletes) ? returning_none(executor, attribute_set(executor, call))
                                                       : OUTCOME_DECLINED;
}

Outcome builtin_context_set(Executor *executor, const Call *call) {
    PyObject *variable = call->arguments[0];
    Access place = {ACCESS_CONTEXT, variable};
    PyObject *before = read_access(executor, &place); /* A reset will bring this value back. */
    if (before != NULL && is_atom(before)) {
        pin_scalar(executor, before);
    }
    Py_XDECREF(before);
    return mutate(executor, variable, &place, call);
}

Outcome builtin_context_reset(Executor *executor, const Call *call) {
    if (call->count != 2 || is_outside(executor, call->arguments[1])) {
        return executor_boundary(executor);
    }
    return mutate(executor, call->arguments[0], &(Access){ACCESS_CONTEXT, call->arguments[0]}, call);
}
