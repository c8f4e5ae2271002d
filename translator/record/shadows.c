/* translator/record/shadows.c: the builder's private copies of outside containers.
 *
 * A shadow holds what its container would if nothing but the segment touched it. Ordinarily each write goes to both,
 * and a difference between them shows that other code has interfered. In a retrace, the real container has already
 * been written by the replay, and perhaps by others since, so the executor works on the shadow alone. */
#include "translator/graph/rebuild.h"
#include "translator/record/visits.h"
#include "translator/replay/rechecks.h"
#include "vm/references.h"

enum { DEEPEST_KEY = 8 };

static bool hashes_without_the_program(PyObject *key, int depth) {
    if (is_atom(key) || library_nature(Py_TYPE(key)) != NATURE_OTHER) {
        return true;
    }
    PyObject *hash = class_lookup(Py_TYPE(key), NAME(hash), NULL);
    bool is_quiet = depth < DEEPEST_KEY && (wrapped_function(hash) != NULL || hash == OBJECT(enum_hash));
    for (Py_ssize_t i = 0; is_quiet && PyTuple_Check(key) && i < PyTuple_GET_SIZE(key); i++) {
        is_quiet = hashes_without_the_program(PyTuple_GET_ITEM(key, i), depth + 1);
    }
    return is_quiet;
}

bool can_be_shadowed(PyObject *container, PyObject *items) {
    Py_ssize_t stride = PyDict_Check(container) ? 2 : PySet_Check(container) ? 1 : 0;
    for (Py_ssize_t i = 0; stride != 0 && i < Py_SIZE(items); i += stride) {
        if (!hashes_without_the_program(PySequence_Fast_ITEMS(items)[i], 0)) {
            return false;
        }
    }
    return true;
}

/* A new container of the same builtin base, which holds the tuple `items`. */
static PyObject *container_like(PyObject *container, PyObject *items) {
    PyTypeObject *base = class_builtin_base(Py_TYPE(container));
    if (PyType_IsSubtype(base, TYPE(deque))) {
        OWNED field = PyObject_GetAttrString((PyObject *)TYPE(deque), "maxlen");
        OWNED limit = field ? access_fetch(&(Access){ACCESS_DESCRIPTOR, container, field}) : NULL;
        return limit ? PyObject_CallFunctionObjArgs((PyObject *)TYPE(deque), items, limit, NULL) : NULL;
    }
    if (!PyDict_Check(container)) {
        return PyList_Check(container) ? PySequence_List(items) : PySet_New(items);
    }
    OWNED copy = PyObject_CallFunctionObjArgs(rebuilders[REBUILD_CONTAINER], base, items, NULL);
    if (copy != NULL && base == TYPE(defaultdict)) {
        OWNED field = PyObject_GetAttrString((PyObject *)base, "default_factory");
        OWNED factory = field ? access_fetch(&(Access){ACCESS_DESCRIPTOR, container, field}) : NULL;
        if (factory == NULL || Py_TYPE(field)->tp_descr_set(field, copy, factory) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(copy);
}

static PyObject *copy_of(SegmentBuilder *builder, PyObject *container) {
    OWNED items = access_fetch(&(Access){ACCESS_CONTENTS, container});
    return builder_made(builder, items ? container_like(container, items) : NULL);
}

/* The items that the guards have found in an unwritten container, with no variables among them. */
static PyObject *guarded_items(const SegmentBuilder *builder, const Node *node) {
    PyObject *items = PyTuple_New(node->contents == NULL ? 0 : Py_SIZE(node->contents));
    for (Py_ssize_t i = 0; items != NULL && i < PyTuple_GET_SIZE(items); i++) {
        PyObject *item = PySequence_Fast_ITEMS(node->contents)[i];
        PyObject *original = node_at(builder, register_of(builder, item))->original;
        PyTuple_SET_ITEM(items, i, Py_NewRef(original != NULL ? original : item));
    }
    return items;
}

static Shadow *add_shadow(SegmentBuilder *builder, Register number) {
    const Node *node = node_at(builder, number);
    PyObject *container = node->object;
    OWNED known = node->published ? access_fetch(&(Access){ACCESS_CONTENTS, container}) : NULL;
    if (!node->published) {
        known = node->measured ? guarded_items(builder, node) : entry_items(builder, container);
    }
    bool is_partial = known == NULL && is_retracing(builder);
    OWNED items = builder_made(builder, is_partial ? PyTuple_New(0) : Py_XNewRef(known));
    if (items != NULL && !can_be_shadowed(container, items)) {
        builder_obstacle(builder, "it changes a dict or a set whose keys are hashed by the program's code");
        return NULL;
    }
    PyObject *current = items ? builder_made(builder, container_like(container, items)) : NULL;
    Shadow *shadow = current != NULL ? APPEND(builder, builder->shadows) : NULL;
    if (shadow == NULL) {
        Py_XDECREF(current);
        return NULL;
    }
    *shadow = (Shadow){current, Py_NewRef(current), container_length(current), .is_partial = is_partial};
    node_at(builder, number)->shadow = builder->shadows.count;
    return shadow;
}

Shadow *shadow_of(SegmentBuilder *builder, Register number) {
    uint32_t shadow = node_at(builder, number)->shadow;
    if (!keeps_order(builder)) {
        return NULL;
    }
    return shadow != 0 ? &builder->shadows.items[shadow - 1] : add_shadow(builder, number);
}

void shadow_drop(SegmentBuilder *builder, Register number) {
    uint32_t index = node_at(builder, number)->shadow;
    node_at(builder, number)->shadow = 0;
    if (index != 0) {
        Py_CLEAR(builder->shadows.items[index - 1].current);
        Py_CLEAR(builder->shadows.items[index - 1].flushed);
    }
}

/* A partial shadow is given an entry when the segment first writes there, since the write may be its removal. */
static void add_logged_entry(SegmentBuilder *builder, const Shadow *shadow, const Access *place) {
    PyObject *value = NULL;
    if (!retrace_entry(builder, place->owner, place->key, &value) || value == NULL) {
        return;
    }
    if (PyObject_SetItem(shadow->current, place->key, value) < 0 ||
        PyObject_SetItem(shadow->flushed, place->key, value) < 0) {
        builder_made(builder, NULL);
    }
}

/* The write may drop an object whose finalizer is then due, which `flushed` must not hide. The count of such holds
 * stays right because the segment ends before `flushed` next changes. */
static void count_held_finalizers(SegmentBuilder *builder, const Shadow *shadow) {
    OWNED items = builder_made(builder, access_fetch(&(Access){ACCESS_CONTENTS, shadow->flushed}));
    for (Py_ssize_t i = 0; items != NULL && i < PyTuple_GET_SIZE(items); i++) {
        Register number = register_of(builder, PyTuple_GET_ITEM(items, i));
        if (number != 0 && has_finalizer(PyTuple_GET_ITEM(items, i))) {
            node_at(builder, number)->holds++;
            builder->must_cut = true;
        }
    }
}

void shadow_will_write(SegmentBuilder *builder, Register number, const Access *new_place) {
    Shadow *shadow = shadow_of(builder, number);
    if (shadow == NULL) {
        return;
    }
    PyObject *copy = shadow->flushed == shadow->current ? copy_of(builder, shadow->current) : NULL;
    if (copy != NULL) {
        Py_SETREF(shadow->flushed, copy);
    }
    shadow->has_pending_writes = true;
    if (builder->finalizable.count > 0 && node_at(builder, number)->opened && !shadow->has_counted_holds) {
        count_held_finalizers(builder, shadow);
        shadow->has_counted_holds = true;
    }
    if (shadow->is_partial && new_place != NULL && new_place->kind == ACCESS_ITEM && is_retracing(builder)) {
        add_logged_entry(builder, shadow, new_place);
    }
}

/* Makes a call that changes its first argument, with `container` in that place. */
static PyObject *call_on(PyObject *container, const Call *call) {
    Py_ssize_t size = call_size(call);
    PyObject **arguments = PyMem_Malloc(size * sizeof(PyObject *));
    if (arguments == NULL) {
        return PyErr_NoMemory();
    }
    for (Py_ssize_t i = 0; i < size; i++) {
        arguments[i] = i == 0 ? container : call->arguments[i];
    }
    PyObject *result = call_run(&(Call){call->callable, arguments, call->count, call->keywords});
    PyMem_Free(arguments);
    if (result == container) {
        Py_SETREF(result, Py_NewRef(call->arguments[0]));
    }
    return result;
}

PyObject *shadow_write(SegmentBuilder *builder, Register number, const Call *call) {
    Shadow *shadow = shadow_of(builder, number);
    if (shadow != NULL && is_only_shadowed(builder, number)) {
        return call_on(shadow->current, call);
    }
    PyObject *result = call_run(call);
    if (shadow == NULL || result == NULL) {
        return result;
    }
    OWNED echo = call_on(shadow->current, call);
    PyErr_Clear();
    if (PySet_Check(shadow->current) && echo != NULL && echo != result) {
        /* Which item set.pop() takes depends on the set's history, so no retrace could repeat it. */
        PyObject *copy = copy_of(builder, call->arguments[0]);
        if (copy != NULL) {
            Py_SETREF(shadow->current, copy);
        }
        builder->must_cut = true;
    } else if (echo == NULL && !shadow->is_partial) {
        note_interference(builder);
    }
    return result;
}

void shadow_flush(SegmentBuilder *builder, Register number, const Call *call) {
    Shadow *shadow = shadow_of(builder, number);
    if (shadow != NULL) {
        Py_XDECREF(call_on(shadow->flushed, call));
        PyErr_Clear(); /* A partial shadow may lack what the write removes. */
        shadow->has_pending_writes = shadow->has_counted_holds = false;
    }
}

/* Whether the executor can go on with `value` as if it were `expected`. A variable must be its very object. */
static bool is_as_expected(const SegmentBuilder *builder, PyObject *expected, PyObject *value) {
    return value == expected || (register_of(builder, expected) == 0 && is_same_value(expected, value));
}

static bool is_equivalent(PyObject *expected, PyObject *value, int depth) {
    if (is_same_value(expected, value)) {
        return true;
    }
    bool alike = expected != NULL && value != NULL && depth < DEEPEST_KEY && PyTuple_CheckExact(expected) &&
                 PyTuple_CheckExact(value) && PyTuple_GET_SIZE(expected) == PyTuple_GET_SIZE(value);
    for (Py_ssize_t i = 0; alike && i < PyTuple_GET_SIZE(value); i++) {
        alike = is_equivalent(PyTuple_GET_ITEM(expected, i), PyTuple_GET_ITEM(value, i), depth + 1);
    }
    return alike;
}

/* Reports that the heap differs from a shadow. After a retrace that need not be interference: the replay stored its
 * own objects, of which the executor has only made copies. */
static void note_difference(SegmentBuilder *builder, Register number) {
    if (builder->has_retraced_writes && node_at(builder, number)->written) {
        note_lost_track(builder);
    } else {
        note_interference(builder);
    }
}

PyObject *reconcile(SegmentBuilder *builder, Register number, PyObject *expected, PyObject *value) {
    if (expected == NULL ? value == NULL : is_as_expected(builder, expected, value)) {
        return value;
    }
    if (builder->has_retraced_writes && is_equivalent(expected, value, 0)) {
        Py_SETREF(value, Py_NewRef(expected));
    } else {
        note_difference(builder, number);
    }
    return value;
}

bool shadow_agrees(SegmentBuilder *builder, Register number) {
    const Shadow *shadow = shadow_of(builder, number);
    if (shadow == NULL || is_retracing(builder)) {
        return shadow != NULL;
    }
    PyObject *container = node_at(builder, number)->object;
    OWNED expected = access_fetch(&(Access){ACCESS_CONTENTS, shadow->current});
    OWNED items = access_fetch(&(Access){ACCESS_CONTENTS, container});
    Py_ssize_t count = expected ? PyTuple_GET_SIZE(expected) : 0;
    bool agrees = expected && items && container_has_items(container, PySequence_Fast_ITEMS(expected), count, 0, count);
    for (Py_ssize_t i = 0; agrees && !PySet_Check(container) && i < count; i++) {
        agrees = is_as_expected(builder, PyTuple_GET_ITEM(expected, i), PyTuple_GET_ITEM(items, i));
    }
    if (!agrees) {
        note_difference(builder, number);
    }
    return agrees;
}

/* The same view of another mapping. */
static PyObject *view_like(PyObject *view, PyObject *mapping) {
    if (Py_IS_TYPE(view, &PyDictProxy_Type)) {
        return PyDictProxy_New(mapping);
    }
    OWNED method = method_that_makes(view);
    return method ? PyObject_CallOneArg(method, mapping) : NULL;
}

Register mutable_source_of(const SegmentBuilder *builder, PyObject *object) {
    PyObject *container = is_dictionary_view(object) ? referent_at(object, 0) : object;
    Register number = container == NULL ? 0 : register_of(builder, container);
    return node_at(builder, number)->kind == NODE_OUTSIDE && is_mutable_container(container) ? number : 0;
}

PyObject *builder_visible(Recorder *recorder, PyObject *object) {
    SegmentBuilder *builder = builder_of(recorder);
    Register number = recorder->retracing ? mutable_source_of(builder, object) : 0;
    const Shadow *shadow = number != 0 && is_only_shadowed(builder, number) ? shadow_of(builder, number) : NULL;
    if (shadow == NULL) {
        return Py_NewRef(object);
    }
    if (!is_dictionary_view(object)) {
        return Py_NewRef(shadow->current);
    }
    PyObject *view = builder_made(builder, view_like(object, shadow->current));
    return view != NULL ? view : Py_NewRef(object);
}

PyObject *visible_items(SegmentBuilder *builder, PyObject *container) {
    OWNED visible = builder_visible(&builder->recorder, container);
    return access_fetch(&(Access){ACCESS_CONTENTS, visible});
}
