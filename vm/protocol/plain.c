#include "vm/protocol/protocol.h"
#include "vm/table.h"

PyObject *peek_afresh(Executor *executor, AccessKind kind, PyObject *owner, PyObject *key) {
    Access access = {kind, owner, key};
    PyObject *value = executor->recorder == NULL ? access_fetch(&access) : read_afresh(executor, &access);
    Py_XDECREF(value);
    return value;
}

static bool is_constant_within(PyObject *object, int depth) {
    if (is_atom(object)) {
        return true;
    }
    if (PySlice_Check(object)) {
        PySliceObject *slice = (PySliceObject *)object;
        return is_atom(slice->start) && is_atom(slice->stop) && is_atom(slice->step);
    }
    if (depth > DEEPEST_PLAIN_VALUE || (!PyTuple_CheckExact(object) && !PyFrozenSet_CheckExact(object))) {
        return false;
    }
    PyObject *items = PyTuple_CheckExact(object) ? Py_NewRef(object) : access_fetch(&(Access){ACCESS_CONTENTS, object});
    bool constant = items != NULL;
    for (Py_ssize_t i = 0; constant && i < PyTuple_GET_SIZE(items); i++) {
        constant = is_constant_within(PyTuple_GET_ITEM(items, i), depth + 1);
    }
    Py_XDECREF(items);
    return constant;
}

bool is_compound_constant(PyObject *object) {
    return is_constant_within(object, 0);
}

bool is_container(PyObject *object) {
    unsigned long kinds = Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_DICT_SUBCLASS;
    const PySequenceMethods *methods = Py_TYPE(object)->tp_as_sequence;
    bool has_members = methods != NULL && methods->sq_contains != NULL;
    return Py_TYPE(object)->tp_flags & kinds || (has_members && PyType_IS_GC(Py_TYPE(object)) &&
                                                 (PyAnySet_Check(object) || PyObject_TypeCheck(object, TYPE(deque))));
}

bool is_dictionary_view(PyObject *object) {
    /* The views of an OrderedDict derive from those of a dict, and no other class can. */
    PyTypeObject *type = Py_TYPE(object), *kind = type->tp_base == &PyBaseObject_Type ? type : type->tp_base;
    if (kind == &PyDictKeys_Type || kind == &PyDictItems_Type || kind == &PyDictValues_Type) {
        return !PYTHON_AT_LEAST(15) || PyDict_Check(referent_at(object, 0)); /* A frozendict has the same views. */
    }
    return kind == &PyDictProxy_Type;
}

PyObject *open_container(Executor *executor, PyObject *container, Opening opening) {
    if (is_container(container)) {
        return RECORDER(executor, open, container, opening);
    }
    PyObject *mapping = is_dictionary_view(container) ? peek(executor, ACCESS_REFERENT, container, NULL) : NULL;
    bool is_proxy = Py_IS_TYPE(container, &PyDictProxy_Type);
    if (mapping == NULL || (is_proxy && !PyDict_CheckExact(mapping) && !PyODict_CheckExact(mapping))) {
        return NULL;
    }
    Py_DECREF(RECORDER(executor, open, mapping, OPEN_REAL));
    return opening == OPEN_VIEW ? RECORDER(executor, visible, container) : Py_NewRef(container);
}

typedef struct {
    Executor *executor;
    Plainness plainness;
    bool keep_variables;
} Check;

static bool check(const Check *how, PyObject *object, int depth);

static bool is_written_in_c(const Check *how, PyObject *object, PyObject *name) {
    PyObject *method = class_item(how->executor, Py_TYPE(object), name);
    return method == Py_None || wrapped_function(method) != NULL ||
           (method != NULL && Py_IS_TYPE(method, &PyMethodDescr_Type));
}

static bool compares_in_c(const Check *how, PyObject *object) {
    return is_written_in_c(how, object, NAME(eq)) && is_written_in_c(how, object, NAME(ne)) &&
           (is_written_in_c(how, object, NAME(hash)) ||
            class_item(how->executor, Py_TYPE(object), NAME(hash)) == OBJECT(enum_hash));
}

/* A subclass of a container is as good as its base when it overrides nothing that the caller may use. */
static bool container_type_is_plain(const Check *how, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (class_builtin_base(type) == type) {
        return type != TYPE(defaultdict) || how->plainness >= PLAIN_COMPARABLE;
    }
    return how->plainness >= PLAIN_COMPARABLE && PyTuple_Check(object) && compares_in_c(how, object);
}

static bool check_items(const Check *how, PyObject *container, int depth) {
    Executor *executor = how->executor;
    PyObject *opened = RECORDER(executor, open, container, how->keep_variables ? OPEN_VIEW : OPEN_REAL);
    if (is_mutable_container(container) && is_outside(executor, container)) {
        Py_SETREF(opened, RECORDER(executor, visible, opened));
        if (depth > 0) { /* C code reaches a nested container through its holder, so no copy can take its place. */
            RECORDER(executor, trouble, TROUBLE_UNRETRACEABLE, NULL);
        }
    }
    PyObject *items = PyTuple_CheckExact(opened) ? Py_NewRef(opened) : access_fetch(&(Access){ACCESS_CONTENTS, opened});
    bool plain = items != NULL;
    for (Py_ssize_t i = 0; plain && i < PyTuple_GET_SIZE(items); i++) {
        plain = check(how, PyTuple_GET_ITEM(items, i), depth + 1);
    }
    Py_XDECREF(items);
    Py_DECREF(opened);
    return plain;
}

static bool check_slice(const Check *how, PyObject *slice, int depth) {
    /* A slice cannot be opened, so the parts of one from outside are fixed one by one. */
    Check fixing = {how->executor, how->plainness, how->keep_variables && !is_outside(how->executor, slice)};
    bool plain = true;
    for (int i = 0; plain && i < 3; i++) {
        PyObject *part = read_access(how->executor, &(Access){ACCESS_REFERENT, slice, .index = i});
        plain = part != NULL && check(&fixing, part, depth + 1);
        Py_XDECREF(part);
    }
    return plain;
}

static bool check_identity(const Check *how, PyObject *object) {
    Executor *executor = how->executor;
    PyObject *equality = class_item(executor, Py_TYPE(object), NAME(eq));

    bool is_module_function = is_builtin_function(object) && descriptor_of_builtin(object) == NULL;
    if (!compares_in_c(how, object) ||
        (equality != OBJECT(object_eq) && !extends_an_atom(object) && !is_module_function)) {
        return false;
    }
    RECORDER(executor, pin, object);
    return true;
}

static bool check(const Check *how, PyObject *object, int depth) {
    Executor *executor = how->executor;
    if (is_atom(object)) {
        if (!how->keep_variables) {
            pin_scalar(executor, object);
        }
        return true;
    }
    Nature nature = nature_of(executor, object);
    if (nature == NATURE_VALUE || depth > DEEPEST_PLAIN_VALUE) {
        return nature == NATURE_VALUE && !is_unshared_value(executor, object);
    }
    if (nature == NATURE_HANDLE && !is_outside(executor, object)) {
        return false; /* It is a statement's result, which differs on a replay. */
    }
    if (nature == NATURE_ARRAY) {
        /* A framework's tensors say in Python that they hash by identity. NumPy's scalars hash by their data. */
        PyObject *hash = how->plainness == PLAIN_KEY ? class_item(executor, Py_TYPE(object), NAME(hash)) : NULL;
        if (hash == NULL || !PyFunction_Check(hash) || !is_outside(executor, object)) {
            return false;
        }
        RECORDER(executor, pin, object);
        return true;
    }
    /* Whatever went into a set in this segment was checked as a key then. Sets of sets share their items, so looking
     * again could take exponential time. */
    if (how->plainness >= PLAIN_COMPARABLE && PyAnySet_CheckExact(object) && !is_outside(executor, object)) {
        return true;
    }
    if (is_container(object)) {
        return container_type_is_plain(how, object) && check_items(how, object, depth);
    }
    if (is_dictionary_view(object)) {
        PyObject *mapping = peek(executor, ACCESS_REFERENT, object, NULL);
        if (mapping != NULL && PyDictKeys_Check(object)) {
            Py_DECREF(RECORDER(executor, open, mapping, OPEN_REAL));
            if (depth > 0 && is_outside(executor, mapping)) {
                RECORDER(executor, trouble, TROUBLE_UNRETRACEABLE, NULL);
            }
            PyObject *visible = RECORDER(executor, visible, mapping), *keys = PyDict_Keys(visible);
            Py_DECREF(visible);
            bool plain = keys != NULL && check_items(how, keys, depth);
            Py_XDECREF(keys);
            return plain;
        }
        return mapping != NULL &&
               check(&(Check){executor, how->plainness, false}, mapping, depth + !PyDict_Check(mapping));
    }
    if (PySlice_Check(object)) {
        return check_slice(how, object, depth);
    }
    if (how->plainness == PLAIN_TEXT && !PyType_Check(object)) {
        return false;
    }
    if (how->plainness == PLAIN_TEXT) {
        guard_class_name(executor, (PyTypeObject *)object);
        class_item(executor, (PyTypeObject *)object, NAME(module));
        return class_item(executor, Py_TYPE(object), NAME(repr)) == OBJECT(type_repr) &&
               is_written_in_c(how, object, NAME(str)) && is_written_in_c(how, object, NAME(format));
    }
    return how->plainness >= PLAIN_COMPARABLE && check_identity(how, object);
}

bool is_plain(Executor *executor, PyObject *object, Plainness plainness, bool keep_variables) {
    return check(&(Check){executor, plainness, keep_variables}, object, 0);
}

static WordTable iterator_types;

int plain_iterators_initialize(void) {
    PyObject *types = PRELUDE(PLAIN_ITERATOR_TYPES);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(types); i++) {
        if (!table_put(&iterator_types, (uintptr_t)PyTuple_GET_ITEM(types, i), true)) {
            PyErr_NoMemory();
            return -1;
        }
    }
    return 0;
}

bool is_plain_iterator(Executor *executor, PyObject *object) {
    return table_get(&iterator_types, (uintptr_t)Py_TYPE(object)) && !is_outside(executor, object);
}
