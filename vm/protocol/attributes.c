/* vm/protocol/attributes.c: reading attributes, and the descriptors that take part. */
#include "vm/protocol/builtins.h"

bool is_field(PyObject *attribute) {
    return Py_IS_TYPE(attribute, &PyMemberDescr_Type) || Py_IS_TYPE(attribute, &PyGetSetDescr_Type) ||
           Py_IS_TYPE(attribute, TYPE(field_getter));
}

bool is_data_descriptor(Executor *executor, PyObject *attribute) {
    PyTypeObject *type = Py_TYPE(attribute);
    if (class_is_frozen(type)) {
        return type->tp_descr_set != NULL;
    }
    return class_item(executor, type, NAME(set)) != NULL || class_item(executor, type, NAME(delete)) != NULL;
}

/* Whether the computed fields of a C type only report what its instances hold. */
static bool has_readable_fields(PyTypeObject *type) {
    PyObject *types = PRELUDE(TYPES_WITH_READABLE_FIELDS);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++) {
        if (PyTuple_GET_ITEM(types, i) == (PyObject *)type) {
            return true;
        }
    }
    return false;
}

static Outcome field_get(Executor *executor, PyObject *field, PyObject *instance) {
    bool computed = Py_IS_TYPE(field, &PyGetSetDescr_Type);
    if (Py_IS_TYPE(field, TYPE(field_getter)) ? !PyTuple_Check(instance)
                                              : !PyObject_TypeCheck(instance, PyDescr_TYPE(field))) {
        return executor_boundary(executor);
    }
    if (computed && PyDescr_TYPE(field) == &PyBaseObject_Type && PyDescr_NAME(field) == NAME(class)) {
        return outcome_borrowed(executor, (PyObject *)Py_TYPE(instance));
    }
    Nature nature = nature_of(executor, instance);
    Access access = {ACCESS_DESCRIPTOR, instance, field};
    if (computed && PyDescr_NAME(field) == NAME(dict) && !PyType_Check(instance) && nature != NATURE_ARRAY) {
        access = (Access){ACCESS_NAMESPACE, instance};
    } else if (field == OBJECT(cell_contents)) {
        access = (Access){ACCESS_CELL, instance};
    } else if (nature == NATURE_ARRAY) {
        Outcome outcome = RECORDER(executor, operate, CALL(field, instance));
        return outcome != OUTCOME_DECLINED ? outcome
                                           : executor_break(executor, REASON_UNRECORDED_OPERATION, field, instance);
    } else if (nature == NATURE_HANDLE && computed) {
        Outcome outcome = RECORDER(executor, operate, CALL(field, instance));
        return outcome != OUTCOME_DECLINED ? outcome
                                           : executor_break(executor, REASON_UNSUPPORTED_OBJECT, field, instance);
    } else if (is_unshared_value(executor, instance)) {
        return RECORDER(executor, read_data, CALL(OBJECT(getattr), instance, PyDescr_NAME(field)));
    } else if (computed && nature != NATURE_VALUE && !has_readable_fields(PyDescr_TYPE(field))) {
        Reason reason = PyFrame_Check(instance) ? REASON_FRAME_INSPECTION : REASON_UNSUPPORTED_OBJECT;
        return executor_break(executor, reason, field, instance);
    }
    pin_scalar(executor, is_atom(instance) ? instance : Py_None);
    PyObject *value = read_access(executor, &access);
    if (value == NULL) { /* Read the field again, to get CPython's own error. */
        RECORDER(executor, trouble, TROUBLE_UNRETRACEABLE, NULL);
        value = Py_TYPE(field)->tp_descr_get(field, instance, (PyObject *)Py_TYPE(instance));
    }
    return outcome_of(executor, value);
}

static Outcome bind_method(Executor *executor, PyObject *function, PyObject *self, bool unbound) {
    if (!unbound) {
        return outcome_of(executor, PyMethod_New(function, self));
    }
    executor->result_self = Py_NewRef(self);
    return outcome_borrowed(executor, function);
}

/* The builtin descriptors, told apart by their __get__ so that subclasses that keep it are included. */
static Outcome builtin_get(Executor *executor, descrgetfunc get, PyObject *attribute, PyObject *instance,
                           PyTypeObject *owner, bool unbound) {
    bool is_static = get == PyStaticMethod_Type.tp_descr_get;
    if (is_static || get == PyClassMethod_Type.tp_descr_get) {
        PyTypeObject *kind = is_static ? &PyStaticMethod_Type : &PyClassMethod_Type;
        PyObject *function = peek(executor, ACCESS_DESCRIPTOR, attribute, class_lookup(kind, NAME(func), NULL));
        if (is_static) {
            return outcome_borrowed(executor, function);
        }
        if (Py_TYPE(function)->tp_descr_get == NULL && !PyCallable_Check(function)) {
            return executor_boundary(executor); /* Only CPython can make a method of it. */
        }
        /* Until 3.13 a class method binds through the descriptor that it wraps. */
        bool chains = !PYTHON_AT_LEAST(13) && !PyFunction_Check(function) && Py_TYPE(function)->tp_descr_get != NULL;
        return chains ? descriptor_get(executor, function, (PyObject *)owner, owner, unbound)
                      : bind_method(executor, function, (PyObject *)owner, unbound);
    }
    if (get == PyInstanceMethod_Type.tp_descr_get) {
        PyObject *function = peek(executor, ACCESS_REFERENT, attribute, NULL);
        return instance == NULL ? outcome_borrowed(executor, function)
                                : bind_method(executor, function, instance, unbound);
    }
    if (get == PyClassMethodDescr_Type.tp_descr_get) {
        return outcome_of(executor, get(attribute, instance, (PyObject *)owner));
    }
    bool is_property = get == PyProperty_Type.tp_descr_get;
    bool is_method = Py_TYPE(attribute)->tp_flags & Py_TPFLAGS_METHOD_DESCRIPTOR;
    if (!is_property && !is_method && !is_field(attribute)) {
        return OUTCOME_DECLINED;
    }
    if (instance == NULL) {
        return outcome_borrowed(executor, attribute);
    }
    if (is_method) {
        return unbound ? bind_method(executor, attribute, instance, true)
                       : outcome_of(executor, get(attribute, instance, (PyObject *)owner));
    }
    if (!is_property) {
        return field_get(executor, attribute, instance);
    }
    PyObject *getter = peek(executor, ACCESS_DESCRIPTOR, attribute, OBJECT(property_getter));
    return getter == Py_None ? outcome_of(executor, get(attribute, instance, (PyObject *)owner))
                             : call_object(executor, CALL(getter, instance));
}

Outcome descriptor_get(Executor *executor, PyObject *attribute, PyObject *instance, PyTypeObject *owner, bool unbound) {
    PyTypeObject *type = Py_TYPE(attribute);
    if (type == &PyFunction_Type) {
        return instance == NULL ? outcome_borrowed(executor, attribute)
                                : bind_method(executor, attribute, instance, unbound);
    }
    if (class_is_frozen(type)) {
        Outcome outcome = type->tp_descr_get == NULL
                              ? outcome_borrowed(executor, attribute)
                              : builtin_get(executor, type->tp_descr_get, attribute, instance, owner, unbound);
        if (outcome != OUTCOME_DECLINED) {
            return outcome;
        }
    }
    PyObject *method = class_item(executor, type, NAME(get));
    if (method == NULL) {
        return outcome_borrowed(executor, attribute);
    }
    descrgetfunc get = (descrgetfunc)wrapped_function(method);
    Outcome outcome = get == NULL ? OUTCOME_DECLINED : builtin_get(executor, get, attribute, instance, owner, unbound);
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    return call_object(executor, CALL(method, attribute, instance == NULL ? Py_None : instance, (PyObject *)owner));
}

Outcome builtin_descriptor_get(Executor *executor, const Call *call) {
    if (call->count < 2 || call->count > 3 || call->keywords != NULL) {
        return OUTCOME_DECLINED;
    }
    PyObject *instance = call->arguments[1] == Py_None ? NULL : call->arguments[1];
    PyObject *owner = call->count == 3 && call->arguments[2] != Py_None ? call->arguments[2] : NULL;
    if (owner == NULL ? instance == NULL : !PyType_Check(owner)) {
        return OUTCOME_DECLINED;
    }
    return builtin_get(executor, (descrgetfunc)wrapped_function(call->callable), call->arguments[0], instance,
                       owner == NULL ? Py_TYPE(instance) : (PyTypeObject *)owner, false);
}

static inline bool overrides_the_instance(Executor *executor, PyObject *attribute) {
    PyTypeObject *type = attribute == NULL ? &PyFunction_Type : Py_TYPE(attribute);
    if (class_is_frozen(type)) {
        return type->tp_descr_set != NULL && type->tp_descr_get != NULL;
    }
    return is_data_descriptor(executor, attribute) && class_item(executor, type, NAME(get)) != NULL;
}

/* An instance's own dictionary. Borrowed, or NULL. */
static inline Py_ALWAYS_INLINE PyObject *namespace_of(Executor *executor, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    bool may_have_one = has_a_namespace(type) || type->tp_getattro != PyObject_GenericGetAttr;
    return may_have_one ? peek(executor, ACCESS_NAMESPACE, object, NULL) : NULL;
}

static PyObject *own_attribute(Executor *executor, PyObject *object, PyObject *name) {
    PyObject *namespace = namespace_of(executor, object);
    return namespace == NULL ? NULL : read_access(executor, &(Access){ACCESS_ITEM, namespace, name});
}

/* Only an operation can have given a computed array an attribute, so it takes a statement to find out. */
static Outcome attribute_of_result(Executor *executor, PyObject *array, PyObject *name) {
    Outcome outcome = RECORDER(executor, operate, CALL(OBJECT(hasattr), array, name));
    if (outcome == OUTCOME_PAUSED && executor->pause.kind == PAUSE_CUT) {
        return outcome;
    }
    if (outcome != OUTCOME_VALUE) {
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(array), array);
    }
    Py_DECREF(executor->result);
    if (executor->result == Py_False) {
        return OUTCOME_MISSING;
    }
    return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(array), array);
}

static Outcome generic_get(Executor *executor, PyObject *object, PyObject *name, bool unbound) {
    PyObject *attribute = class_item(executor, Py_TYPE(object), name);
    if (is_array(executor, object) && !is_outside(executor, object)) {
        if (attribute == NULL) {
            return attribute_of_result(executor, object, name);
        }
    } else if (name == NAME(dict) && attribute != NULL && Py_IS_TYPE(attribute, &PyGetSetDescr_Type)) {
        return field_get(executor, attribute, object); /* Every lookup of a layer or a parameter asks for it. */
    } else if (!overrides_the_instance(executor, attribute)) {
        PyObject *own = own_attribute(executor, object, name);
        if (own != NULL || attribute == NULL) {
            return own != NULL ? outcome_of(executor, own) : OUTCOME_MISSING;
        }
    }
    return descriptor_get(executor, attribute, object, Py_TYPE(object), unbound);
}

static Outcome class_get(Executor *executor, PyObject *class, PyObject *name, bool unbound) {
    PyObject *attribute = class_item(executor, Py_TYPE(class), name);
    if (!overrides_the_instance(executor, attribute)) {
        PyObject *own = class_item(executor, (PyTypeObject *)class, name);
        if (own != NULL || attribute == NULL) {
            return own != NULL ? descriptor_get(executor, own, NULL, (PyTypeObject *)class, unbound) : OUTCOME_MISSING;
        }
    }
    return descriptor_get(executor, attribute, class, Py_TYPE(class), unbound);
}

static Outcome module_get(Executor *executor, PyObject *module, PyObject *name, bool unbound) {
    Outcome outcome = generic_get(executor, module, name, unbound);
    if (outcome == OUTCOME_VALUE && is_lazy_import(executor->result)) {
        Py_DECREF(executor->result);
        return executor_break(executor, REASON_LAZY_IMPORT, NULL, NULL);
    }
    if (outcome == OUTCOME_MISSING && awaits_lazy_submodule(executor, module, name)) {
        return executor_break(executor, REASON_LAZY_IMPORT, NULL, NULL);
    }
    PyObject *hook = outcome == OUTCOME_MISSING ? own_attribute(executor, module, NAME(getattr)) : NULL;
    if (hook != NULL) {
        outcome = call_object(executor, CALL(hook, name));
        Py_DECREF(hook);
    }
    return outcome;
}

static Outcome method_get(Executor *executor, PyObject *method, PyObject *name) {
    PyObject *attribute = class_item(executor, &PyMethod_Type, name);
    return attribute != NULL ? descriptor_get(executor, attribute, method, &PyMethod_Type, false)
                             : attribute_get(executor, peek(executor, ACCESS_FUNCTION, method, NULL), name, false);
}

/* What `start` inherits from the classes after `class`. A new reference, or NULL. */
static PyObject *inherited(Executor *executor, PyTypeObject *start, PyObject *class, PyObject *name) {
    ReadCache *read_cache = &executor->recorder->read_cache;
    CachedRead *cached = read_cache_find(read_cache, CACHED_INHERITED, class, name);
    if (cached != NULL && cached->value == (PyObject *)start && cached->version == start->tp_version_tag &&
        cached_read_is_usable(executor->recorder, cached, CACHED_INHERITED)) {
        return Py_XNewRef(class_lookup(start, name, class));
    }
    bool is_new = cached == NULL && !executor->recorder->retracing;
    PyObject *attribute = read_access(executor, &(Access){ACCESS_CLASS_ITEM, (PyObject *)start, name, class});
    /* The guard keeps the classes and the name alive. A constant may have a variable in its place. */
    if (is_new && attribute != NULL && !is_constant(attribute) && is_name(name) && !class_is_frozen(start) &&
        start->tp_version_tag != 0) {
        (void)read_cache_add(read_cache, CACHED_INHERITED, class, name, (PyObject *)start, start->tp_version_tag);
    }
    return attribute;
}

Outcome attribute_of_super(Executor *executor, PyObject *class, PyObject *object, PyObject *name, bool unbound) {
    bool on_class = PyType_Check(class) && PyType_Check(object) && is_subtype(executor, (PyTypeObject *)object, class);
    PyTypeObject *start = on_class ? (PyTypeObject *)object : Py_TYPE(object);
    if (!PyType_Check(class) || !is_subtype(executor, start, class) || is_the_same_name(name, NAME(class))) {
        return OUTCOME_DECLINED;
    }
    PyObject *attribute = inherited(executor, start, class, name);
    if (attribute == NULL) {
        return OUTCOME_DECLINED;
    }
    Outcome outcome = descriptor_get(executor, attribute, on_class ? NULL : object, start, unbound);
    Py_DECREF(attribute);
    return outcome;
}

static Outcome super_get(Executor *executor, PyObject *super, PyObject *name, bool unbound) {
    static PyObject *fields[3];
    PyObject *const names[] = {NAME(self), NAME(thisclass), NAME(self_class)}, *parts[COUNT_OF(fields)];
    bool is_own = is_unknown(executor->recorder, super);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        fields[i] = fields[i] != NULL ? fields[i] : class_lookup(&PySuper_Type, names[i], NULL);
        parts[i] = is_own ? member_of(super, fields[i]) : peek(executor, ACCESS_DESCRIPTOR, super, fields[i]);
        parts[i] = parts[i] != NULL ? parts[i] : Py_None;
    }
    PyObject *object = parts[0], *class = parts[1], *start = parts[2];
    if (start != object && start != (PyObject *)Py_TYPE(object)) {
        return OUTCOME_DECLINED;
    }
    Outcome outcome = object == Py_None ? OUTCOME_DECLINED : attribute_of_super(executor, class, object, name, unbound);
    return outcome == OUTCOME_DECLINED ? generic_get(executor, super, name, unbound) : outcome;
}

/* Whether a type hint such as `int | None` or `list[int]` has this attribute itself. It passes most names on to
 * another object. */
static bool is_own_field_of_a_hint(PyObject *object, PyObject *name) {
    return (Py_IS_TYPE(object, TYPE(union)) || Py_IS_TYPE(object, &Py_GenericAliasType)) &&
           (name == NAME(args) || name == NAME(origin) || name == NAME(class));
}

/* pybind11's metaclass reads an attribute, such as a member of an enum, as `type` does, unless that is a method. */
static bool is_plain_member_of_a_bound_class(Executor *executor, PyObject *getter, PyObject *object, PyObject *name) {
    if (!PyType_Check(object) || strcmp(PyDescr_TYPE(getter)->tp_name, "pybind11_type") != 0) {
        return false;
    }
    PyObject *member = class_item(executor, (PyTypeObject *)object, name);
    return member != NULL && Py_TYPE(member)->tp_descr_get == NULL;
}

/* Runs a __getattribute__. Only one that is written in C can come back with OUTCOME_MISSING. */
static inline Py_ALWAYS_INLINE Outcome run_getter(Executor *executor, PyObject *getter, PyObject *object,
                                                  PyObject *name, bool unbound) {
    getattrofunc function = (getattrofunc)wrapped_function(getter);
    if (function == NULL) {
        return call_special(executor, CALL(getter, object, name));
    }
    Outcome outcome = OUTCOME_DECLINED;
    if (function == PyObject_GenericGetAttr || function == TYPE(thread_local)->tp_getattro ||
        is_own_field_of_a_hint(object, name)) {
        outcome = generic_get(executor, object, name, unbound);
    } else if (function == PyModule_Type.tp_getattro) {
        outcome = module_get(executor, object, name, unbound);
    } else if (function == PyType_Type.tp_getattro ||
               is_plain_member_of_a_bound_class(executor, getter, object, name)) {
        outcome = class_get(executor, object, name, unbound);
    } else if (function == PySuper_Type.tp_getattro) {
        outcome = super_get(executor, object, name, unbound);
    } else if (function == PyMethod_Type.tp_getattro) {
        outcome = method_get(executor, object, name);
    }
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(object), object);
}

Outcome attribute_get(Executor *executor, PyObject *object, PyObject *name, bool unbound) {
    if (class_is_frozen(Py_TYPE(object)) && Py_TYPE(object)->tp_getattro == PyObject_GenericGetAttr) {
        return generic_get(executor, object, name, unbound);
    }
    PyObject *getter = class_item(executor, Py_TYPE(object), NAME(getattribute));
    Outcome outcome = run_getter(executor, getter, object, name, unbound);
    if (outcome == OUTCOME_VALUE || outcome == OUTCOME_PAUSED) {
        return outcome;
    }
    PyObject *raised = outcome == OUTCOME_RAISED ? PyErr_GetRaisedException() : NULL;
    PyObject *hook = class_item(executor, Py_TYPE(object), NAME(getattr));
    if (hook == NULL || (raised != NULL && !PyErr_GivenExceptionMatches(raised, PyExc_AttributeError))) {
        PyErr_SetRaisedException(raised);
        return outcome;
    }
    Py_XDECREF(raised);
    if (outcome != OUTCOME_FRAME) {
        return call_special(executor, CALL(hook, object, name));
    }
    discard_callee(executor);
    return call_prelude(executor, CALL(PRELUDE(attribute_or_hook), getter, hook, object, name));
}

static bool is_the_namespace_field(PyObject *attribute) {
    return attribute != NULL && Py_IS_TYPE(attribute, &PyGetSetDescr_Type) && PyDescr_NAME(attribute) == NAME(dict);
}

static inline bool binds_as_a_method(PyObject *attribute) {
    return PyFunction_Check(attribute) || Py_IS_TYPE(attribute, &PyMethodDescr_Type);
}

/* Caches whether the lookup is ordinary, which means that the class has no say in it beyond its attribute. The
 * reads made here need no guard, as attribute_get() is about to guard the same. */
static void cache_if_ordinary(Executor *executor, PyTypeObject *type, PyObject *name) {
    void *getter = wrapped_function(class_lookup(type, NAME(getattribute), NULL));
    PyObject *attribute = class_lookup(type, name, NULL);
    bool is_generic = getter == (void *)PyObject_GenericGetAttr || getter == (void *)PyModule_Type.tp_getattro;
    PyTypeObject *kind = attribute == NULL ? NULL : Py_TYPE(attribute);
    /* The recorder may put a variable in the place of any other constant. */
    bool gives_way =
        kind == NULL || binds_as_a_method(attribute) || attribute == Py_None || kind == &PyBool_Type ||
        (class_is_frozen(kind) && kind->tp_descr_get == NULL && kind->tp_descr_set == NULL && !is_constant(attribute));
    bool is_namespace = name == NAME(dict) && is_the_namespace_field(attribute) &&
                        PyType_IsSubtype(type, PyDescr_TYPE(attribute)) && !PyType_IsSubtype(type, &PyType_Type);
    bool is_ordinary = is_generic && (gives_way || is_namespace) && !*library_filter_mark(type);
    (void)read_cache_add(&executor->recorder->read_cache, CACHED_ORDINARY_ATTRIBUTE, (PyObject *)type, name, attribute,
                         is_ordinary ? class_version(type) : 0);
}

Outcome attribute_get_often(Executor *executor, PyObject *object, PyObject *name, bool unbound) {
    PyTypeObject *type = Py_TYPE(object);
    CachedRead *cached =
        read_cache_find(&executor->recorder->read_cache, CACHED_ORDINARY_ATTRIBUTE, (PyObject *)type, name);
    if (cached == NULL && !executor->recorder->retracing) {
        cache_if_ordinary(executor, type, name);
    }
    if (cached == NULL || !cached_read_is_usable(executor->recorder, cached, CACHED_ORDINARY_ATTRIBUTE)) {
        return attribute_get(executor, object, name, unbound);
    }
    PyObject *attribute = cached->value;
    PyObject *namespace = namespace_of(executor, object);
    PyObject *own = namespace == NULL || (name == NAME(dict) && is_the_namespace_field(attribute))
                        ? Py_XNewRef(namespace)
                        : read_access(executor, &(Access){ACCESS_ITEM, namespace, name});
    if (is_lazy_import(own)) {
        Py_DECREF(own);
        return attribute_get(executor, object, name, unbound);
    }
    if (own != NULL) {
        return outcome_of(executor, own);
    }
    if (attribute != NULL) {
        return unbound && binds_as_a_method(attribute) ? bind_method(executor, attribute, object, true)
                                                       : descriptor_get(executor, attribute, object, type, unbound);
    }
    PyObject *hook = is_a_module(object) ? NULL : class_item(executor, type, NAME(getattr));
    return hook != NULL ? call_special(executor, CALL(hook, object, name))
                        : attribute_get(executor, object, name, unbound);
}

static bool takes_a_name(Executor *executor, const Call *call, Py_ssize_t most) {
    if (call->count < 2 || call->count > most || call->keywords != NULL || !PyUnicode_CheckExact(call->arguments[1])) {
        return false;
    }
    pin_scalar(executor, call->arguments[1]);
    return true;
}

Outcome builtin_getattribute(Executor *executor, const Call *call) {
    if (!takes_a_name(executor, call, 2)) {
        return OUTCOME_DECLINED;
    }
    Outcome outcome = run_getter(executor, call->callable, call->arguments[0], call->arguments[1], false);
    return outcome == OUTCOME_MISSING ? raise_for_attribute(executor, call) : outcome;
}

/* getattr() with a default, and hasattr(). Whatever can raise later is left to `careful`, in the prelude. */
static Outcome attribute_if_any(Executor *executor, const Call *call, PyObject *careful) {
    PyObject *object = call->arguments[0], *name = call->arguments[1];
    bool has_statements_for_fields = is_array(executor, object) || is_unshared_value(executor, object);
    PyObject *attribute = has_statements_for_fields ? class_item(executor, Py_TYPE(object), name) : NULL;
    if (attribute == NULL || !is_data_descriptor(executor, attribute)) {
        Outcome outcome = attribute_get(executor, object, name, false);
        if (outcome == OUTCOME_RAISED && PyErr_ExceptionMatches(PyExc_AttributeError)) {
            PyErr_Clear();
            return OUTCOME_MISSING;
        }
        if (outcome != OUTCOME_FRAME) {
            return outcome;
        }
        discard_callee(executor);
    }
    return call_prelude(executor, &(Call){careful, call->arguments, call->count});
}

Outcome builtin_getattr(Executor *executor, const Call *call) {
    if (!takes_a_name(executor, call, 3)) {
        return OUTCOME_DECLINED;
    }
    Outcome outcome = call->count == 3 ? attribute_if_any(executor, call, PRELUDE(attribute_or_default))
                                       : attribute_get(executor, call->arguments[0], call->arguments[1], false);
    if (outcome != OUTCOME_MISSING) {
        return outcome;
    }
    return call->count == 3 ? outcome_borrowed(executor, call->arguments[2]) : raise_for_attribute(executor, call);
}

Outcome builtin_hasattr(Executor *executor, const Call *call) {
    Outcome outcome =
        takes_a_name(executor, call, 2) ? attribute_if_any(executor, call, PRELUDE(has_attribute)) : OUTCOME_DECLINED;
    if (outcome == OUTCOME_VALUE) {
        Py_DECREF(executor->result);
    }
    return outcome == OUTCOME_VALUE || outcome == OUTCOME_MISSING ? outcome_truth(executor, outcome == OUTCOME_VALUE)
                                                                  : outcome;
}

Outcome builtin_vars(Executor *executor, const Call *call) {
    Outcome outcome = OUTCOME_DECLINED;
    if (call->count == 1 && call->keywords == NULL) {
        outcome = attribute_get(executor, call->arguments[0], NAME(dict), false);
    }
    return outcome == OUTCOME_MISSING ? call_directly(executor, call) : outcome;
}
