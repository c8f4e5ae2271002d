/* vm/access.h: the primitive reads of Python's heap. No read runs the program's code or changes anything, so the
 * executor can make one while a segment is built and a guard can make it again. */
#pragma once

#include "vm/python.h"

#include <structmember.h>

typedef enum {
    ACCESS_ITEM,       /* owner[key], in any dict. */
    ACCESS_MEMBERSHIP, /* Whether key is in a dict, set or frozenset: True, or absent. */
    ACCESS_INDEX,      /* owner[index], in any list or tuple. A negative index counts from the end. */
    ACCESS_LENGTH,     /* The length of a builtin container. */
    ACCESS_CONTENTS,   /* A tuple of a builtin container's items in order; of a dict, keys and values in turn. */
    ACCESS_NAMESPACE,  /* An instance's own dictionary. */
    ACCESS_CLASS_ITEM, /* The name `key` along the MRO of the class `owner`, after the class `extra` if given. */
    ACCESS_SUBTYPE,    /* Whether the class `key` is in the MRO of `owner`: True, or absent. */
    ACCESS_CELL,
    ACCESS_DESCRIPTOR, /* What the member or getset descriptor `key` gives for `owner`. */
    ACCESS_REFERENT,   /* The index'th object that `owner` holds: a view's dict, a method-wrapper's two parts. */
    ACCESS_SELF,       /* The self of a bound method, Python or builtin. */
    ACCESS_FUNCTION,   /* The function of a bound method. */
    ACCESS_CODE,       /* This kind and the next five are the fields of a function. */
    ACCESS_GLOBALS,
    ACCESS_BUILTINS,
    ACCESS_DEFAULTS,
    ACCESS_KEYWORD_DEFAULTS,
    ACCESS_CLOSURE,
    ACCESS_CONTEXT,   /* The value of a context variable, else `key` if given, else its own default. */
    ACCESS_MODULES,   /* sys.modules. The access has no owner. */
    ACCESS_QUERY,     /* owner(), owner(key) or owner(key, extra), for a function listed as only reading state. */
    ACCESS_FINALIZER, /* Whether dropping what the access of kind `index` finds could run code: True, or absent. */
    ACCESS_COUNT,
} AccessKind;

typedef struct {
    AccessKind kind;
    PyObject *owner, *key, *extra;
    Py_ssize_t index;
} Access;

/* Whether a read of this kind gives the same value for as long as its owner lives. `kind` may also be one of those
 * that vm/read_cache.h adds. */
static inline bool access_is_fixed(unsigned kind) {
    return kind == ACCESS_REFERENT || kind == ACCESS_SELF || kind == ACCESS_FUNCTION || kind == ACCESS_GLOBALS ||
           kind == ACCESS_BUILTINS || kind == ACCESS_CLOSURE || kind == ACCESS_MODULES;
}

/* A new reference, or NULL with no exception set when there is nothing there. The owner's type must suit the kind. */
PyObject *access_fetch(const Access *access);

/* The read of kind ACCESS_CLASS_ITEM, for callers that need no Access. Borrowed, or NULL. */
PyObject *class_lookup(PyTypeObject *type, PyObject *name, PyObject *after);

/* A number that stays the same while `type` and its bases do, or 0 when CPython will not give one. */
unsigned class_version(PyTypeObject *type);

/* Whether nothing can be assigned on the class, so that what is looked up in it needs no guard. */
static inline bool class_is_frozen(PyTypeObject *type) {
    return !(type->tp_flags & Py_TPFLAGS_HEAPTYPE);
}

static inline bool has_a_namespace(const PyTypeObject *type) {
    return type->tp_dictoffset != 0 || type->tp_flags & Py_TPFLAGS_MANAGED_DICT;
}

/* What `owner` holds in the place of a member descriptor whose values are objects. Borrowed, or NULL. */
static inline PyObject *member_of(PyObject *owner, PyObject *member) {
    return *(PyObject **)((char *)owner + ((PyMemberDescrObject *)member)->d_member->offset);
}

/* The nearest base of `type` that is written in C, which decides how its instances are laid out. */
PyTypeObject *class_builtin_base(PyTypeObject *type);

/* The index'th object that `owner` holds, not counting its class. Borrowed, or NULL. */
PyObject *referent_at(PyObject *owner, Py_ssize_t index);

/* The number of items in a builtin container, whatever a subclass's __len__ says. */
Py_ssize_t container_length(PyObject *container);

/* Whether a weak reference would call the program back once the object is freed, as for `weakref.finalize`. A library's
 * own callback does not count, since weak dictionaries watch every layer of a model. Nor does one on a class, which
 * only the collector frees. */
bool has_weak_callback(PyObject *object);
