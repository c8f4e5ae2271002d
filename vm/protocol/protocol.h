/* vm/protocol/protocol.h: Python's object protocol, as the executor carries it out while a segment is built.
 *
 * CPython's own would call Python code from beneath C frames, where nothing can be recorded. Unless its comment says
 * otherwise, a function here needs `executor->recorder`, borrows its arguments, and changes nothing before it
 * pauses. */
#pragma once

#include "vm/executor.h"
#include "vm/objects.h"
#include "vm/recursion.h"
#include "vm/stand_in_frame.h"

#define RECORDER(executor, method, ...) ((executor)->recorder->methods->method((executor)->recorder, __VA_ARGS__))

static inline Py_ALWAYS_INLINE Nature nature_of(Executor *executor, PyObject *object) {
    return *library_filter_mark(Py_TYPE(object)) ? executor->recorder->methods->nature(Py_TYPE(object)) : NATURE_OTHER;
}

static inline bool is_array(Executor *executor, PyObject *object) {
    return nature_of(executor, object) == NATURE_ARRAY;
}

/* Whether the recorder knows nothing of an object other than a class, so that reading it needs no guard. */
static inline bool is_unknown(const Recorder *recorder, PyObject *object) {
    return table_get(&recorder->addresses, (uintptr_t)object) == 0;
}

/* Whether the object is a library's value that is one object among equal ones, such as the dtype of an array of
 * strings. Such a value may carry state, so it is kept in a register, and whatever is asked of it is a statement. */
static inline bool is_unshared_value(Executor *executor, PyObject *object) {
    return nature_of(executor, object) == NATURE_VALUE && !is_unknown(executor->recorder, object);
}

static inline bool is_name(PyObject *key) {
    return PyUnicode_CheckExact(key) && PyUnicode_CHECK_INTERNED(key);
}

static inline bool is_the_same_name(PyObject *name, PyObject *interned) {
    return name == interned || (!is_name(name) && PyUnicode_Compare(name, interned) == 0);
}

static inline Py_ALWAYS_INLINE PyObject *read_afresh(Executor *executor, const Access *access) {
    bool is_keyed = access->kind == ACCESS_ITEM || access->kind == ACCESS_MEMBERSHIP;
    if (is_keyed && PyDict_CheckExact(access->owner) && is_name(access->key)) {
        return RECORDER(executor, read_name, access->kind, access->owner, access->key);
    }
    return RECORDER(executor, read, access);
}

/* Makes a read, from the read cache or else through the recorder. A new reference, or NULL when absent. Works
 * without a recorder too, as do peek(), globals_of() and class_item(). */
static inline Py_ALWAYS_INLINE PyObject *read_access(Executor *executor, const Access *access) {
    Recorder *recorder = executor->recorder;
    if (access->kind == ACCESS_CELL && (recorder == NULL || is_unknown(recorder, access->owner))) {
        return Py_XNewRef(PyCell_GET(access->owner));
    }
    if (recorder == NULL) {
        return access_fetch(access);
    }
    const CachedRead *cached =
        access->extra == NULL ? recall(recorder, access->kind, access->owner, cached_read_key(access)) : NULL;
    return cached != NULL ? Py_XNewRef(cached->value) : read_afresh(executor, access);
}

PyObject *peek_afresh(Executor *executor, AccessKind kind, PyObject *owner, PyObject *key);

/* Like read_access(), for a value that its owner keeps alive. Borrowed, or NULL when absent. */
static inline Py_ALWAYS_INLINE PyObject *peek(Executor *executor, AccessKind kind, PyObject *owner, PyObject *key) {
    const CachedRead *cached = executor->recorder == NULL ? NULL : recall(executor->recorder, kind, owner, key);
    return cached != NULL ? cached->value : peek_afresh(executor, kind, owner, key);
}

static inline PyObject *globals_of(Executor *executor, Frame *frame) {
    if (frame->origins != NULL && executor->recorder != NULL) {
        RECORDER(executor, use_slot, frame, SLOT_FUNCTION);
    }
    return peek(executor, ACCESS_GLOBALS, frame->slots[SLOT_FUNCTION], NULL);
}

static inline PyObject *class_item(Executor *executor, PyTypeObject *type, PyObject *name) {
    return class_is_frozen(type) ? class_lookup(type, name, NULL)
                                 : peek(executor, ACCESS_CLASS_ITEM, (PyObject *)type, name);
}

static inline bool is_bare_dictionary(PyObject *object) {
    return PyODict_CheckExact(object) || PyDict_CheckExact(object);
}

/* True if the object is an empty dict, on which the path then depends. False says nothing. */
static inline bool is_found_empty(Executor *executor, PyObject *object) {
    Recorder *recorder = executor->recorder;
    return is_bare_dictionary(object) && (PyDict_GET_SIZE(object) == 0 || recorder->retracing) &&
           recorder->methods->is_empty(recorder, object);
}

static inline bool is_outside(Executor *executor, PyObject *object) {
    return executor->recorder != NULL && RECORDER(executor, is_outside, object);
}

static inline Py_ALWAYS_INLINE void pin_scalar(Executor *executor, PyObject *scalar) {
    if (executor->recorder->has_variables && !is_name(scalar) && !is_unknown(executor->recorder, scalar)) {
        RECORDER(executor, pin, scalar);
    }
}

static inline Outcome outcome_borrowed(Executor *executor, PyObject *result) {
    return outcome_of(executor, Py_NewRef(result));
}

static inline Outcome outcome_truth(Executor *executor, bool truth) {
    return outcome_borrowed(executor, truth ? Py_True : Py_False);
}

/* Makes the path depend on the class's name. Works without a recorder, as does raised_about(). */
void guard_class_name(Executor *executor, PyTypeObject *type);
/* Returns OUTCOME_RAISED for a pending exception, and guards the names of these objects' classes, which its message
 * may show. */
Outcome raised_about(Executor *executor, PyObject *const *objects, Py_ssize_t count);

/* Makes a call that is known to run none of the program's code and to reach into nothing unread. */
static inline Outcome call_directly(Executor *executor, const Call *call) {
    PyObject *result = call_run(call);
    return result != NULL ? outcome_of(executor, result) : raised_about(executor, call->arguments, call_size(call));
}

/* visible.c */

#define EVERY_ARGUMENT UINT64_MAX

/* call_run(), with the recorder's `visible` in place of each argument that has its bit in `looked_at`. */
PyObject *call_on_copies(Executor *executor, const Call *call, uint64_t looked_at);
/* Makes a call that is known to raise, for the sake of CPython's own error. */
Outcome ask_again(Executor *executor, const Call *call);
/* Like ask_again(), for a call whose arguments are an object and the name of an attribute that it lacks. */
Outcome raise_for_attribute(Executor *executor, const Call *call);

/* Like call_directly(), for a call that looks into those of its arguments that have a bit in `looked_at`. */
static inline Outcome call_looking(Executor *executor, const Call *call, uint64_t looked_at) {
    PyObject *result = executor->recorder->retracing ? call_on_copies(executor, call, looked_at) : call_run(call);
    return result != NULL ? outcome_of(executor, result) : raised_about(executor, call->arguments, call_size(call));
}

/* An exact float or complex that is not equal to itself. Needs no recorder. */
static inline bool is_nan(PyObject *object) {
    if (PyFloat_CheckExact(object)) {
        return isnan(PyFloat_AS_DOUBLE(object));
    }
    return PyComplex_CheckExact(object) &&
           (isnan(PyComplex_RealAsDouble(object)) || isnan(PyComplex_ImagAsDouble(object)));
}

/* As call_directly(), for a call that only computes from plain values, some of which may be variables. */
static inline Outcome compute(Executor *executor, const Call *call) {
    PyObject *result = executor->recorder->retracing ? call_on_copies(executor, call, EVERY_ARGUMENT) : call_run(call);
    if (result == NULL) {
        raised_about(executor, call->arguments, call_size(call));
    }
    bool needs_recorder = executor->recorder->has_variables || (result != NULL && is_nan(result));
    return needs_recorder ? RECORDER(executor, derive, call, result) : outcome_of(executor, result);
}

/* Whether one more frame would pass the recursion limit. Needs no recorder. */
static inline bool reaches_the_recursion_limit(const Executor *executor) {
    return executor->frame->depth + 1 >= recursion_left(executor->thread).frames;
}

/* The C function behind a slot wrapper such as `object.__getattribute__`, or NULL for any other object. */
static inline void *wrapped_function(PyObject *method) {
    return method != NULL && Py_IS_TYPE(method, &PyWrapperDescr_Type) ? ((PyWrapperDescrObject *)method)->d_wrapped
                                                                      : NULL;
}

/* plain.c: which values C code can be trusted with. */

enum { DEEPEST_PLAIN_VALUE = 64 };

/* How much a value may contain and still count as plain. Each level admits what PLAIN_VALUE does. */
typedef enum {
    PLAIN_VALUE,      /* Atoms, and builtin containers of them. */
    PLAIN_TEXT,       /* Also classes that print in the usual way. */
    PLAIN_COMPARABLE, /* Also objects whose == is written in C, such as functions, classes and enumeration members. */
    PLAIN_KEY,        /* As PLAIN_COMPARABLE, and also arrays from outside that hash by identity. */
} Plainness;

/* An immutable builtin with no parts to look at: None, a number, a str, bytes, a range. Needs no recorder. */
static inline Py_ALWAYS_INLINE bool is_atom(PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    return !(type->tp_flags & Py_TPFLAGS_HAVE_GC) &&
           (type == &PyLong_Type || type == &PyUnicode_Type || type == &PyFloat_Type || type == &PyBool_Type ||
            object == Py_None || type == &PyComplex_Type || type == &PyBytes_Type || type == &PyRange_Type ||
            object == Py_Ellipsis || object == Py_NotImplemented);
}

static inline bool extends_an_atom(PyObject *object) {
    return PyLong_Check(object) || PyUnicode_Check(object) || PyFloat_Check(object);
}

/* What the compiler could put in a code object: an atom, or a tuple, frozenset or slice of such. Needs no recorder. */
bool is_compound_constant(PyObject *object);
static inline Py_ALWAYS_INLINE bool is_constant(PyObject *object) {
    bool is_compound = PyTuple_CheckExact(object) || PyFrozenSet_CheckExact(object) || PySlice_Check(object);
    return is_compound ? is_compound_constant(object) : is_atom(object);
}

/* A tuple, list, dict, set, frozenset or deque, or an instance of a subclass. Needs no recorder. */
bool is_container(PyObject *object);

static inline bool is_mutable_container(PyObject *object) {
    return PyDict_Check(object) || (is_container(object) && !PyTuple_Check(object) && !PyFrozenSet_Check(object));
}

/* A dict's keys, values or items, or a mappingproxy. Needs no recorder. */
bool is_dictionary_view(PyObject *object);

/* Whether C code can hash, compare or print the whole of `object` without calling back. Reads it, and pins its
 * variables unless `keep_variables` is set, in which case the caller must use compute(). */
bool is_plain(Executor *executor, PyObject *object, Plainness plainness, bool keep_variables);

/* The recorder's `open`, also for views. NULL with no exception set if a view's mapping is not a dict. */
PyObject *open_container(Executor *executor, PyObject *container, Opening opening);

/* A builtin iterator made in this segment, which therefore draws only on containers that have been opened. */
bool is_plain_iterator(Executor *executor, PyObject *object);
int plain_iterators_initialize(void);

/* Whether the object is one of the prelude's iterators, which do the work of builtin ones that would run Python
 * code. Needs no recorder. */
static inline bool is_prelude_iterator(PyObject *object) {
    return PyObject_TypeCheck(object, (PyTypeObject *)PRELUDE(PreludeIterator));
}

/* calls.c */

/* Carries out any call. Without a recorder the call is made natively. */
Outcome call_object(Executor *executor, const Call *call);
Outcome call_with_first(Executor *executor, PyObject *callable, PyObject *first, const Call *rest);
/* Calls a special method that was found on the class of `call->arguments[0]`, binding it as CPython would. */
Outcome call_special(Executor *executor, const Call *call);
/* Inlines a function of the prelude, with or without a recorder. */
Outcome call_prelude(Executor *executor, const Call *call);
/* Drops the frame of an OUTCOME_FRAME, so that the caller can take another route. */
void discard_callee(Executor *executor);
/* Runs a prelude function natively for the sake of the error that CPython words for it. Needs no recorder. */
Outcome fail_natively(Executor *executor, const Call *call);
/* The method descriptor that a bound builtin method came from. Borrowed, or NULL. Needs no recorder. */
PyObject *descriptor_of_builtin(PyObject *bound);

/* attributes.c. With `unbound`, a method may come back as `result` and `result_self`. */
Outcome attribute_get(Executor *executor, PyObject *object, PyObject *name, bool unbound);
/* Like attribute_get(), and quicker the next time. `name` must outlive the recorder, as a name in a code object
 * does. */
Outcome attribute_get_often(Executor *executor, PyObject *object, PyObject *name, bool unbound);
Outcome attribute_of_super(Executor *executor, PyObject *class, PyObject *object, PyObject *name, bool unbound);
/* `instance` is NULL for a lookup on the class itself. */
Outcome descriptor_get(Executor *executor, PyObject *attribute, PyObject *instance, PyTypeObject *owner, bool unbound);
bool is_data_descriptor(Executor *executor, PyObject *attribute);
bool is_field(PyObject *attribute);

/* mutation.c. A NULL value deletes. mutate() and the two `store_in_` functions work without a recorder. */
/* `call` is setattr(object, name, value) or delattr(object, name), with an exact str. */
Outcome attribute_set(Executor *executor, const Call *call);
/* Whatever a setter returns, the builtin that called it returns None. */
Outcome returning_none(Executor *executor, Outcome outcome);
/* Whether an iterator in the frame, or in one of its callers, draws on the container. */
bool is_being_looped_over(const Frame *frame, PyObject *container);
Outcome mutate(Executor *executor, PyObject *target, const Access *place, const Call *call);
Outcome store_in_dictionary(Executor *executor, PyObject *dictionary, PyObject *key, PyObject *value);
Outcome store_in_cell(Executor *executor, PyObject *cell, PyObject *value);

/* classes.c */
Outcome class_call(Executor *executor, const Call *call);
bool is_subtype(Executor *executor, PyTypeObject *type, PyObject *base);

/* operators.c */
Outcome operator_apply(Executor *executor, OperatorId id, const Call *call);
Outcome identity_test(Executor *executor, PyObject *left, PyObject *right);

/* items.c */
/* `key in container`, for a dict or a set and a key that has been found plain. */
static inline Py_ALWAYS_INLINE bool has_member(Executor *executor, PyObject *container, PyObject *key) {
    const CachedRead *entry = recall(executor->recorder, ACCESS_ITEM, container, key);
    return (entry != NULL ? entry->value : peek(executor, ACCESS_MEMBERSHIP, container, key)) != NULL;
}

Outcome item_get(Executor *executor, const Call *call);

/* iteration.c. OUTCOME_MISSING at the end. */
Outcome iterator_next(Executor *executor, PyObject *iterator);
Outcome generator_send(Executor *executor, PyObject *shell, PyObject *value);

/* Handlers of builtin functions; vm/protocol/builtin_table.c says which is whose. */
typedef Outcome Handler(Executor *executor, const Call *call);
Handler builtin_getattr, builtin_hasattr, builtin_getattribute, builtin_descriptor_get, builtin_vars;
Handler builtin_setattr, builtin_generic_setattr, builtin_descriptor_set, builtin_context_set, builtin_context_reset;
Handler builtin_type, builtin_type_call, builtin_new, builtin_exception_init, builtin_super, builtin_isinstance;
Handler builtin_issubclass, builtin_type_instancecheck, builtin_type_subclasscheck, builtin_callable;
Handler builtin_operator, builtin_bool, builtin_is, builtin_object_equality, builtin_id, builtin_hash, builtin_union;
Handler builtin_len, builtin_container_length, builtin_set_item, builtin_contains, builtin_sequence_item;
Handler builtin_dictionary_item, builtin_dictionary_get, builtin_keyed_contains, builtin_dictionary_store;
Handler builtin_dictionary_take, builtin_sequence_store, builtin_list_extend, builtin_context_get;
Handler builtin_iter, builtin_next, builtin_iterator_next, builtin_generator_send, builtin_generator_throw;
Handler builtin_generator_close, builtin_query, builtin_consult, builtin_draw, builtin_warn, builtin_dereference,
    builtin_handled_exception, builtin_partial, builtin_reversed;
