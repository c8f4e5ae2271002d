#include "vm/access.h"

#include "vm/code.h"
#include "vm/generator.h"
#include "vm/objects.h"

/* A cache of class_lookup(), by class version and interned name. An entry owns its name. It borrows `after` and
 * `value`, which live while the version does. */
enum { LOOKUP_CACHE_SIZE = 4096 };
static struct {
    unsigned version;
    PyObject *name, *after, *value;
} lookup_cache[LOOKUP_CACHE_SIZE];

unsigned class_version(PyTypeObject *type) {
#if PYTHON_AT_LEAST(12)
    return type->tp_version_tag != 0 || PyUnstable_Type_AssignVersionTag(type) ? type->tp_version_tag : 0;
#else
    if (!(type->tp_flags & Py_TPFLAGS_VALID_VERSION_TAG) && !PyErr_Occurred()) {
        /* Any lookup assigns a version. No class has this name, so no descriptor runs. */
        Py_XDECREF(PyType_Type.tp_getattro((PyObject *)type, NAME(empty)));
        PyErr_Clear();
    }
    return type->tp_flags & Py_TPFLAGS_VALID_VERSION_TAG ? type->tp_version_tag : 0;
#endif
}

static PyObject *walk_classes(PyTypeObject *type, PyObject *name, PyObject *after) {
    PyObject *order = Py_XNewRef(type->tp_mro), *value = NULL; /* A key's __eq__ may assign __bases__ meanwhile. */
    for (Py_ssize_t i = 0; order != NULL && value == NULL && i < PyTuple_GET_SIZE(order); i++) {
        PyObject *class = PyTuple_GET_ITEM(order, i);
        if (after != NULL) {
            after = after == class ? NULL : after;
            continue;
        }
        PyObject *items = PyType_GetDict((PyTypeObject *)class);
        value = items == NULL ? NULL : PyDict_GetItem(items, name);
        Py_XDECREF(items);
    }
    Py_XDECREF(order);
    return value;
}

PyObject *class_lookup(PyTypeObject *type, PyObject *name, PyObject *after) {
    unsigned version = PyUnicode_CHECK_INTERNED(name) ? class_version(type) : 0;
    if (version == 0) {
        return walk_classes(type, name, after);
    }
    size_t place = (version * 31U ^ ((uintptr_t)name ^ (uintptr_t)after) >> 4) % LOOKUP_CACHE_SIZE;
    if (lookup_cache[place].version != version || lookup_cache[place].name != name ||
        lookup_cache[place].after != after) {
        lookup_cache[place].value = walk_classes(type, name, after);
        lookup_cache[place].version = version;
        lookup_cache[place].after = after;
        Py_XSETREF(lookup_cache[place].name, Py_NewRef(name));
    }
    return lookup_cache[place].value;
}

PyTypeObject *class_builtin_base(PyTypeObject *type) {
    /* Every class that a `class` statement makes has the same deallocator, and stays open to assignment. */
    destructor of_python_classes = Py_TYPE(vm_missing)->tp_dealloc;
    while (type->tp_dealloc == of_python_classes && !(type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE)) {
        type = type->tp_base;
    }
    return type;
}

typedef struct {
    PyObject *skipped, *found;
    Py_ssize_t remaining;
} ReferentSearch;

static int visit_referent(PyObject *referent, void *context) {
    ReferentSearch *search = context;
    if (referent == search->skipped || search->remaining-- > 0) {
        return 0;
    }
    search->found = referent;
    return 1;
}

PyObject *referent_at(PyObject *owner, Py_ssize_t index) {
    ReferentSearch search = {.skipped = (PyObject *)Py_TYPE(owner), .remaining = index};
    if (Py_TYPE(owner)->tp_traverse != NULL) {
        Py_TYPE(owner)->tp_traverse(owner, visit_referent, &search);
    }
    return search.found;
}

Py_ssize_t container_length(PyObject *container) {
    if (PyDict_Check(container)) {
        return PyDict_GET_SIZE(container);
    }
    bool is_sequence = Py_TYPE(container)->tp_flags & (Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS);
    return !is_sequence && PyAnySet_Check(container) ? PySet_GET_SIZE(container) : Py_SIZE(container);
}

static PyObject *dictionary_contents(PyObject *dictionary) {
    PyObject *contents = PyTuple_New(PyDict_GET_SIZE(dictionary) * 2);
    /* An OrderedDict keeps its order apart from the dict beneath it. */
    PyObject *order = contents != NULL && PyODict_Check(dictionary) ? PyODict_Type.tp_iter(dictionary) : NULL;
    Py_ssize_t position = 0;
    for (Py_ssize_t i = 0; contents != NULL && i < PyTuple_GET_SIZE(contents); i += 2) {
        PyObject *key = NULL, *value = NULL;
        if (order != NULL) {
            key = PyIter_Next(order);
            value = key == NULL ? NULL : PyDict_GetItemWithError(dictionary, key);
        } else if (PyDict_Next(dictionary, &position, &key, &value)) {
            Py_INCREF(key);
        }
        if (value == NULL) {
            Py_XDECREF(key);
            Py_CLEAR(contents);
            break;
        }
        PyTuple_SET_ITEM(contents, i, key);
        PyTuple_SET_ITEM(contents, i + 1, Py_NewRef(value));
    }
    Py_XDECREF(order);
    return contents;
}

static PyObject *contents_of(PyObject *container) {
    if (container_length(container) == 0) {
        return PyTuple_New(0);
    }
    if (PyDict_Check(container)) {
        return dictionary_contents(container);
    }
    if (PyList_Check(container)) {
        return PyList_AsTuple(container);
    }
    if (PyTuple_Check(container)) {
        return PyTuple_GetSlice(container, 0, PyTuple_GET_SIZE(container));
    }
    PyObject *iterator = (PyAnySet_Check(container) ? &PySet_Type : TYPE(deque))->tp_iter(container);
    PyObject *contents = iterator == NULL ? NULL : PySequence_Tuple(iterator);
    Py_XDECREF(iterator);
    return contents;
}

static PyObject *item_at(PyObject *sequence, Py_ssize_t index) {
    index += index < 0 ? Py_SIZE(sequence) : 0;
    return index < 0 || index >= Py_SIZE(sequence) ? NULL : Py_NewRef(PySequence_Fast_ITEMS(sequence)[index]);
}

static PyObject *namespace_of(PyObject *owner) {
    PyTypeObject *type = Py_TYPE(owner);
    if (type->tp_flags & Py_TPFLAGS_HEAPTYPE && type->tp_getattro != PyObject_GenericGetAttr &&
        type->tp_basicsize >= TYPE(thread_local)->tp_basicsize && PyType_IsSubtype(type, TYPE(thread_local))) {
        return TYPE(thread_local)->tp_getattro(owner, NAME(dict));
    }
    return has_a_namespace(type) ? PyObject_GenericGetDict(owner, NULL) : NULL;
}

/* The recorder's own callback is a C function that is bound to a capsule. */
static bool is_bookkeeping(PyObject *callback) {
    if (PyFunction_Check(callback)) {
        const Code *code = code_of((PyCodeObject *)PyFunction_GET_CODE(callback));
        return code != NULL ? code->is_library : (PyErr_Clear(), false);
    }
    PyObject *self = PyCFunction_Check(callback) ? PyCFunction_GET_SELF(callback) : NULL;
    return self != NULL && PyCapsule_CheckExact(self);
}

bool has_weak_callback(PyObject *object) {
    Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
    const PyWeakReference *each =
        offset == 0 || PyType_Check(object) ? NULL : *(PyWeakReference **)((char *)object + offset);
    for (; each != NULL; each = each->wr_next) {
        if (each->wr_callback != NULL && !is_bookkeeping(each->wr_callback)) {
            return true;
        }
    }
    return false;
}

static PyObject *finalizer_at(const Access *access) {
    PyObject *value = access_fetch(&(Access){(AccessKind)access->index, access->owner, access->key});
    bool found = value != NULL && Py_TYPE(value)->tp_finalize != NULL;
    Generator *generator = found ? generator_of(value) : NULL;
    found = found && (generator == NULL || generator_is_running(generator) || generator_has_cleanup(generator));
    found = found || (value != NULL && has_weak_callback(value));
    Py_XDECREF(value);
    return found ? Py_NewRef(Py_True) : NULL;
}

static PyObject *fetch(const Access *access) {
    PyObject *owner = access->owner, *key = access->key, *value = NULL;
    PyFunctionObject *function = (PyFunctionObject *)owner;
    switch (access->kind) {
    case ACCESS_ITEM:
        return Py_XNewRef(PyDict_GetItemWithError(owner, key));
    case ACCESS_MEMBERSHIP:
        return (PyDict_Check(owner) ? PyDict_Contains(owner, key) : PySet_Contains(owner, key)) > 0 ? Py_NewRef(Py_True)
                                                                                                    : NULL;
    case ACCESS_INDEX:
        return item_at(owner, access->index);
    case ACCESS_LENGTH:
        return PyLong_FromSsize_t(container_length(owner));
    case ACCESS_CONTENTS:
        return contents_of(owner);
    case ACCESS_NAMESPACE:
        return namespace_of(owner);
    case ACCESS_CLASS_ITEM:
        return Py_XNewRef(class_lookup((PyTypeObject *)owner, key, access->extra));
    case ACCESS_SUBTYPE:
        return PyType_IsSubtype((PyTypeObject *)owner, (PyTypeObject *)key) ? Py_NewRef(Py_True) : NULL;
    case ACCESS_CELL:
        return Py_XNewRef(PyCell_GET(owner));
    case ACCESS_DESCRIPTOR:
        return Py_TYPE(key)->tp_descr_get(key, owner, (PyObject *)Py_TYPE(owner));
    case ACCESS_REFERENT:
        return Py_XNewRef(referent_at(owner, access->index));
    case ACCESS_SELF:
        return Py_XNewRef(PyMethod_Check(owner) ? PyMethod_GET_SELF(owner) : ((PyCFunctionObject *)owner)->m_self);
    case ACCESS_FUNCTION:
        return Py_NewRef(PyMethod_GET_FUNCTION(owner));
    case ACCESS_CODE:
        return Py_NewRef(function->func_code);
    case ACCESS_GLOBALS:
        return Py_NewRef(function->func_globals);
    case ACCESS_BUILTINS:
        return Py_NewRef(function->func_builtins);
    case ACCESS_DEFAULTS:
        return Py_XNewRef(function->func_defaults);
    case ACCESS_KEYWORD_DEFAULTS:
        return Py_XNewRef(function->func_kwdefaults);
    case ACCESS_CLOSURE:
        return Py_XNewRef(function->func_closure);
    case ACCESS_CONTEXT:
        return PyContextVar_Get(owner, key, &value) < 0 ? NULL : value;
    case ACCESS_MODULES:
        return Py_NewRef(PyImport_GetModuleDict());
    case ACCESS_QUERY:
        return PyObject_Vectorcall(owner, (PyObject *[]){key, access->extra}, !!key + !!access->extra, NULL);
    case ACCESS_FINALIZER:
        return finalizer_at(access);
    case ACCESS_COUNT:
        break;
    }
    return NULL;
}

PyObject *access_fetch(const Access *access) {
    PyObject *value = fetch(access);
    if (value == NULL && PyErr_Occurred()) {
        PyErr_Clear();
    }
    return value;
}
