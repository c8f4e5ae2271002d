/* translator/record/reads.c: reads of outside objects become guards.
 *
 * Guards describe the heap on entry, so a read of something that the segment has written is not guarded; see rereads.c.
 * Either kind is also rechecked, if a library's statement has come before it; see scheduling.c. */
#include "translator/record/nodes.h"
#include "translator/record/visits.h"
#include "vm/operations.h"
#include "vm/references.h"

Operand key_operand(SegmentBuilder *builder, PyObject *key) {
    if (key == NULL || is_name(key)) {
        return add_constant(builder, key);
    }
    if (PyType_Check(key)) {
        return fixed_object(builder, key);
    }
    const Node *node = node_at(builder, register_of(builder, key));
    if ((node->kind == NODE_OUTSIDE && !node->published) || (node->kind == NODE_ADDRESS && !is_new_address(node))) {
        return (Operand)(node - builder->segment->nodes.items);
    }
    bool is_fixed = is_constant(key) || is_field(key) || library_nature(Py_TYPE(key)) == NATURE_VALUE;
    return is_fixed ? add_constant(builder, node->original != NULL ? node->original : key) : 0;
}

/* The list that warnings.catch_warnings(record=True) fills, which any operation may add to. */
static bool is_the_warning_log(PyObject *container) {
    PyObject *warnings =
        PyList_CheckExact(container) ? PyDict_GetItemString(PyImport_GetModuleDict(), "warnings") : NULL;
    PyObject *show = warnings == NULL || !PyModule_Check(warnings)
                         ? NULL
                         : PyDict_GetItemString(PyModule_GetDict(warnings), "_showwarnmsg_impl");
    return show != NULL && is_builtin_function(show) && ((PyCFunctionObject *)show)->m_self == container;
}

static void check_for_warning_log(SegmentBuilder *builder, PyObject *container) {
    if (builder->segment->statements.count > 0 && is_the_warning_log(container)) {
        builder_obstacle(builder, "it reads the warnings that its own operations raise");
    }
}

/* Guards on each item that `node` had on entry, and leaves in its `contents` what the executor should use for them. */
static void guard_contents(SegmentBuilder *builder, Register number, PyObject *container, bool may_vary) {
    Node *node = node_at(builder, number);
    uint64_t path = table_mix(node->path, ACCESS_CONTENTS);
    PyObject *items = node->written ? Py_XNewRef(node->contents) : entry_items(builder, container);
    if (items == NULL && node->written && !is_retracing(builder)) {
        note_lost_track(builder); /* A replay wrote to it before anything had read its items. */
        items = access_fetch(&(Access){ACCESS_CONTENTS, container});
    }
    PyObject *used = builder_made(builder, items == NULL ? NULL : PySequence_List(items));
    Py_XDECREF(items);
    if (used == NULL) {
        return;
    }
    Py_ssize_t count = PyList_GET_SIZE(used);
    Register tuple = count == 0 ? 0 : add_node(builder, NODE_TEMPORARY, NULL, path);
    add_guard(builder, (Guard){ACCESS_CONTENTS, CHECK_SIZE, tuple, number, .other = (int32_t)count}, path + count);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyList_GET_ITEM(used, i);
        bool is_key = PyDict_Check(container) ? i % 2 == 0 : PyAnySet_Check(container);
        /* The key is there only to name the value. */
        PyObject *key = PyDict_Check(container) && !is_key ? PyList_GET_ITEM(used, i - 1) : NULL;
        Guard source = {ACCESS_INDEX, .owner = tuple, .index = (int32_t)i,
                        .key = key != NULL && is_atom(key) ? add_constant(builder, key) : 0};
        PyObject *adopted =
            adopt(builder, source, table_mix(path, i), item, may_vary && !is_key ? VARY_IF_SEEN_TO : VARY_NEVER);
        node_at(builder, register_of(builder, adopted))->holds++;
        if (is_key && !is_atom(item)) {
            is_plain(builder->executor, item, PLAIN_KEY, false);
        }
        PyList_SetItem(used, i, Py_NewRef(adopted));
    }
    node = node_at(builder, number);
    Py_XSETREF(node->contents, used);
    node->measured = true;
    if (is_mutable_container(container) && !node->written) {
        builder->must_cut |= !can_be_shadowed(container, used);
        prepare_recheck_of_items(builder, number, tuple, count);
    }
}

/* A copy of the container with its variables in place of their values. NULL if it has none, or cannot be copied. */
static PyObject *view_of(SegmentBuilder *builder, PyObject *container, PyObject *items) {
    bool has_variable = false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(items); i++) {
        const Node *node = node_at(builder, register_of(builder, PyList_GET_ITEM(items, i)));
        has_variable |= node->original != NULL && !node->pinned;
    }
    PyTypeObject *type = Py_TYPE(container);
    if (!has_variable || has_a_namespace(type)) {
        return NULL;
    }
    if (PyTuple_Check(container) || PyList_Check(container)) {
        return builder_made(builder, sequence_like(type, items));
    }
    PyObject *view = type == &PyDict_Type ? builder_made(builder, PyDict_New()) : NULL;
    for (Py_ssize_t i = 0; view != NULL && i < PyList_GET_SIZE(items); i += 2) {
        if (PyDict_SetItem(view, PyList_GET_ITEM(items, i), PyList_GET_ITEM(items, i + 1)) < 0) {
            Py_SETREF(view, builder_made(builder, NULL));
        }
    }
    return view;
}

/* Checks the length of a container that is taken to be known, since another thread may have changed it even within
 * an epoch. */
static void check_length(SegmentBuilder *builder, const Node *node, PyObject *container) {
    Py_ssize_t known = node->contents == NULL ? 0 : Py_SIZE(node->contents) / (PyDict_Check(container) ? 2 : 1);
    if (!node->written && !is_retracing(builder) && known != container_length(container)) {
        note_interference(builder);
    }
}

/* Guards on all of a container's items. Returns a copy that holds variables, if `may_vary` and there are any;
 * otherwise NULL, and the executor is to use the container itself. */
static PyObject *open_items(SegmentBuilder *builder, Register number, PyObject *container, bool may_vary) {
    Recorder *recorder = &builder->recorder;
    check_for_warning_log(builder, container);
    may_vary &= !node_at(builder, number)->written;
    if (!node_at(builder, number)->measured) {
        guard_contents(builder, number, container, may_vary);
    }
    Node *node = node_at(builder, number);
    check_length(builder, node, container);
    if (node->opened || !node->measured) {
        return NULL;
    }
    PyObject *items = node->contents;
    PyObject *view = may_vary && recorder->has_variables ? view_of(builder, container, items) : NULL;
    if (view != NULL) {
        return view;
    }
    for (Py_ssize_t i = 0; recorder->has_variables && i < PyList_GET_SIZE(items); i++) {
        if (node_at(builder, register_of(builder, PyList_GET_ITEM(items, i)))->original != NULL) {
            builder_pin(recorder, PyList_GET_ITEM(items, i));
        }
    }
    node_at(builder, number)->opened = true;
    return NULL;
}

/* A set's order depends on its history, which its shadow does not share. */
static void check_order_of_set(SegmentBuilder *builder, Register number, PyObject *set) {
    bool matters = PySet_GET_SIZE(set) > 1 && !builder->must_cut && !is_retracing(builder);
    const Shadow *shadow = matters ? shadow_of(builder, number) : NULL;
    builder->must_cut |= shadow != NULL && !iterates_alike(set, shadow->current);
}

PyObject *builder_open(Recorder *recorder, PyObject *container, Opening opening) {
    SegmentBuilder *builder = builder_of(recorder);
    Register number = register_of(builder, container);
    if (node_at(builder, number)->kind != NODE_OUTSIDE || builder->failure != REASON_NONE) {
        return Py_NewRef(container);
    }
    PyObject *view = open_items(builder, number, container, opening == OPEN_VIEW);
    recheck_items(builder, number);
    if (PySet_Check(container)) {
        check_order_of_set(builder, number, container);
    }
    if (view != NULL) {
        return view;
    }
    return opening == OPEN_VIEW ? builder_visible(recorder, container) : Py_NewRef(container);
}

void open_for_good(SegmentBuilder *builder, PyObject *container) {
    Register number = register_of(builder, container);
    if (node_at(builder, number)->kind == NODE_OUTSIDE && builder->failure == REASON_NONE) {
        open_items(builder, number, container, false);
        recheck_items(builder, number);
    }
}

/* Whether what the segment has done to the owner already accounts for this read. */
static bool is_settled(SegmentBuilder *builder, Register owner, const Access *access) {
    const Node *node = node_at(builder, owner);
    const Node *key = node_at(
        builder, access->key == NULL || !builder->recorder.has_variables ? 0 : register_of(builder, access->key));
    if (node->opened && !node->published && key->kind == NODE_ADDRESS) {
        builder_obstacle(builder, "it looks up an id() in a container that it has read in full");
    }
    if (node->opened && reads_items(access->kind)) {
        check_length(builder, node, access->owner);
        return true;
    }
    if (!node->written) {
        return false;
    }
    bool by_key = is_keyed(access->kind) && PyDict_Check(access->owner) && is_constant(access->key);
    if (reads_items(access->kind) && !by_key) {
        open_for_good(builder, access->owner);
        return true;
    }
    Access write = as_write(access);
    bool can_be_written =
        by_key || access->kind == ACCESS_CELL || access->kind == ACCESS_DESCRIPTOR || access->kind == ACCESS_CONTEXT;
    return can_be_written && find_visit(builder, &write, owner) != NULL;
}

/* Whether cached_read_holds() can tell that the read still gives what it did. An array's address can be reused. */
static inline bool can_be_cached(const Access *access) {
    switch (access->kind) {
    case ACCESS_ITEM:
    case ACCESS_MEMBERSHIP:
        return PyDict_Check(access->owner) && is_name(access->key);
    case ACCESS_CLASS_ITEM:
        return access->extra == NULL && is_name(access->key);
    case ACCESS_INDEX:
        return PyTuple_Check(access->owner);
    case ACCESS_DESCRIPTOR: {
        int type =
            Py_IS_TYPE(access->key, &PyMemberDescr_Type) ? ((PyMemberDescrObject *)access->key)->d_member->type : -1;
        return (type == T_OBJECT || type == T_OBJECT_EX) && library_nature(Py_TYPE(access->owner)) != NATURE_ARRAY;
    }
    case ACCESS_NAMESPACE:
        return library_nature(Py_TYPE(access->owner)) != NATURE_ARRAY;
    case ACCESS_SUBTYPE:
    case ACCESS_CELL:
    case ACCESS_SELF:
    case ACCESS_FUNCTION:
    case ACCESS_CODE:
    case ACCESS_GLOBALS:
    case ACCESS_BUILTINS:
    case ACCESS_DEFAULTS:
    case ACCESS_KEYWORD_DEFAULTS:
    case ACCESS_CLOSURE:
        return true;
    default:
        return false;
    }
}

/* The version of the owner for a cached read, or 0. A retrace does not read the real heap, so it knows none. */
static inline unsigned version_to_cache(const SegmentBuilder *builder, const Access *access) {
    if (is_retracing(builder)) {
        return 0;
    }
    if (access->kind == ACCESS_CLASS_ITEM || access->kind == ACCESS_SUBTYPE) {
        return ((PyTypeObject *)access->owner)->tp_version_tag;
    }
    return is_keyed(access->kind) ? (unsigned)dictionary_version(access->owner) : 0;
}

/* Adds a read to the read cache. The guard keeps the key alive, and a node the owner. */
static inline Py_ALWAYS_INLINE void cache_read(SegmentBuilder *builder, const Access *access, PyObject *value) {
    CachedRead *cached = NULL;
    if (may_allocate(builder)) {
        cached = read_cache_add(&builder->recorder.read_cache, access->kind, access->owner, cached_read_key(access),
                                value, version_to_cache(builder, access));
    }
    if (cached == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
    } else if (builder->epoch > 0) {
        recheck_cached_read(builder, cached);
    }
}

static PyObject *read_again(SegmentBuilder *builder, const Visit *visit, PyObject *value) {
    bool same = value == visit->seen || makes_its_result(&visit->access) ||
                (value != NULL && visit->used != NULL && is_atom(value) && same_constant(visit->used, value));
    if (!same) {
        note_interference(builder);
    } else if (visit->used != NULL && visit->used != value) {
        Py_XSETREF(value, Py_NewRef(visit->used));
    }
    return value;
}

/* Whether other code could replace the value by its equal. That does no harm, but only a visit can tell it from a
 * change. */
static inline bool has_equals(PyObject *value) {
    return value != NULL && is_atom(value) && value != Py_None && !PyBool_Check(value);
}

/* A read of a place that the segment has not written. */
typedef struct {
    Register owner;
    const Access *entry;   /* The place as the guards see it. */
    const Access *flushed; /* The place as a recheck sees it, which differs only in a list that has been appended to. */
    Py_ssize_t growth;     /* See Expectation. */
} Read;

/* Remembers a first read, so that the place is not guarded again. Steals `value`, which was there, and returns a new
 * reference to `used`. */
static PyObject *remember_read(SegmentBuilder *builder, const Read *read, PyObject *used, PyObject *value) {
    const Access *access = read->entry;
    Register owner = read->owner;
    bool is_cached = used == value && can_be_cached(access);
    if (is_cached) {
        cache_read(builder, access, value);
    }
    Visit *visit = is_cached && !has_equals(value) ? NULL : add_visit(builder, access, owner);
    if (visit != NULL) {
        visit->seen = value;
        bool must_keep = used != NULL && (used != value || is_atom(used) || makes_its_result(access));
        visit->used = must_keep ? Py_NewRef(used) : NULL;
    }
    if (!is_cached) {
        recheck_visit(builder, owner, visit, read->flushed, (Expectation){used, true, read->growth});
    }
    Py_XINCREF(used);
    Py_XDECREF(value);
    return used;
}

/* Names the newest guard after the free variable that the current instruction loads. */
static void label_cell(SegmentBuilder *builder) {
    const Frame *frame = builder->executor->frame;
    if (frame_instruction(frame)->operation == OPERATION_LOAD_CELL) {
        label_newest_guard(builder, ACCESS_CELL, frame->code, frame_instruction(frame)->argument);
    }
}

static PyObject *read_first(SegmentBuilder *builder, const Read *read, PyObject *value) {
    const Access *access = read->entry;
    Register owner = read->owner;
    Guard source = {access->kind, .owner = owner, .index = clamped_index(access),
                    .key = key_operand(builder, access->key), .extra = key_operand(builder, access->extra)};
    if (source.key == 0 || source.extra == 0) {
        /* The key was made in this segment. A query about such an object depends on nothing outside. */
        if (reads_items(access->kind)) {
            open_for_good(builder, access->owner);
        }
        return value;
    }
    if (access->kind == ACCESS_QUERY) {
        source.owner = add_constant(builder, access->owner);
    } else if (reads_items(access->kind)) {
        check_for_warning_log(builder, access->owner);
    }
    uint64_t path = table_mix(node_at(builder, owner)->path + access->kind + ((uint64_t)access->index << 8),
                              source.key > 0 ? node_at(builder, source.key)->path : key_hash(access));
    PyObject *used = adopt(builder, source, path, value, VARY_IF_SEEN_TO);
    if (access->kind == ACCESS_CELL) {
        label_cell(builder);
    }
    return remember_read(builder, read, used, value);
}

/* Whether the container is an unwritten, empty dict. If so, that is guarded, and the dict is known in full. Every
 * layer of a model has several, for its hooks. */
static inline Py_ALWAYS_INLINE bool is_still_empty(SegmentBuilder *builder, Register owner, PyObject *container) {
    Node *node = node_at(builder, owner);
    if (!node->is_dictionary || node->written || node->contents != NULL) {
        return false;
    }
    OWNED logged = is_retracing(builder) ? entry_items(builder, container) : NULL;
    if (is_retracing(builder) ? logged == NULL || PyTuple_GET_SIZE(logged) != 0 : PyDict_GET_SIZE(container) != 0) {
        return false;
    }
    if (!node->opened) {
        node->measured = node->opened = true;
        append_guard(builder, (Guard){ACCESS_CONTENTS, CHECK_SIZE, .owner = owner}, node->path);
    }
    recheck_items(builder, owner);
    return true;
}

/* Guards the read unless that has been done, and returns what the executor should use. Steals `value`, which is
 * there now. */
static PyObject *read_guarded(SegmentBuilder *builder, const Read *read, PyObject *value) {
    const Access *access = read->entry;
    CachedRead *cached = NULL;
    if (can_be_cached(access)) {
        cached = read_cache_find(&builder->recorder.read_cache, access->kind, access->owner, cached_read_key(access));
    }
    if (cached != NULL && cached->value == value) {
        cached->version = version_to_cache(builder, access);
        recheck_cached_read(builder, cached);
        return value;
    }
    Visit *visit = find_visit(builder, access, read->owner);
    if (visit != NULL) {
        value = read_again(builder, visit, value);
        recheck_visit(builder, read->owner, visit, read->flushed, (Expectation){value, false, read->growth});
        return value;
    }
    if (cached != NULL) {
        note_interference(builder);
        return value;
    }
    return read_first(builder, read, value);
}

/* The length or an item of a list that the segment has only appended to. It needs no guard on the other items, so a
 * call that looks at the end of a long history costs the same however long that is. */
static PyObject *read_appended(SegmentBuilder *builder, Register owner, const Access *access, const Shadow *shadow) {
    Py_ssize_t appended = PyList_GET_SIZE(shadow->current) - shadow->first_length;
    Py_ssize_t pending = PyList_GET_SIZE(shadow->current) - PyList_GET_SIZE(shadow->flushed);
    Py_ssize_t entry_length = PyList_GET_SIZE(access->owner) - appended;
    Access entry = *access, flushed = *access;
    if (access->kind == ACCESS_LENGTH) {
        PyObject *length =
            is_retracing(builder) ? retrace_read(builder, owner, access) : PyLong_FromSsize_t(entry_length);
        OWNED before =
            length ? read_guarded(builder, &(Read){owner, access, access, appended - pending}, length) : NULL;
        OWNED added = before ? PyLong_FromSsize_t(appended) : NULL;
        bool is_done = added != NULL && compute(builder->executor, CALL(vm_operators[OPERATOR_ADD].function, before,
                                                                        added)) == OUTCOME_VALUE;
        return is_done ? builder->executor->result : NULL;
    }
    if (access->index < 0 && -appended <= access->index) {
        return read_known(builder, owner, access);
    }
    entry.index += access->index < 0 ? appended : 0;
    flushed.index += access->index < 0 ? pending : 0;
    PyObject *value = NULL;
    if (is_retracing(builder)) {
        value = retrace_read(builder, owner, &entry);
    } else if (access->index < entry_length) {
        value = access_fetch(access);
    }
    if (value == NULL && access->index >= 0) {
        open_for_good(builder, access->owner);
        return read_known(builder, owner, access);
    }
    return read_guarded(builder, &(Read){owner, &entry, &flushed}, value);
}

/* `owner` is 0 for the kinds of access that have none. */
static Py_NO_INLINE PyObject *read_outside(SegmentBuilder *builder, Register owner, const Access *access) {
    if (access->kind == ACCESS_LENGTH && is_still_empty(builder, owner, access->owner)) {
        return PyLong_FromLong(0);
    }
    const Node *node = node_at(builder, owner);
    if (node->published && !reads_items(access->kind) && !is_settled(builder, owner, access)) {
        return access_fetch(access); /* A published object is not there on entry, so it can have no guard. */
    }
    bool is_appended_to = node->written && !node->opened && PyList_Check(access->owner) &&
                          (access->kind == ACCESS_INDEX || access->kind == ACCESS_LENGTH);
    const Shadow *shadow = is_appended_to ? shadow_of(builder, owner) : NULL;
    if (shadow != NULL) {
        return read_appended(builder, owner, access, shadow);
    }
    bool has_variable_key = access->key != NULL && builder->recorder.has_variables;
    const Node *key = node_at(builder, has_variable_key ? register_of(builder, access->key) : 0);
    if (owner != 0 && is_new_address(key) && !is_address_of_a_constant(key)) {
        return access_fetch(access); /* Nothing outside can know of an object that has only just been made. */
    }
    if (owner != 0 && is_settled(builder, owner, access)) {
        return read_known(builder, owner, access);
    }
    PyObject *value = is_retracing(builder) ? retrace_read(builder, owner, access) : access_fetch(access);
    return read_guarded(builder, &(Read){owner, access, access}, value);
}

PyObject *builder_read(Recorder *recorder, const Access *access) {
    SegmentBuilder *builder = builder_of(recorder);
    if (builder->failure != REASON_NONE) {
        return access_fetch(access);
    }
    if (access->kind == ACCESS_QUERY || access->kind == ACCESS_MODULES) {
        return read_outside(builder, 0, access);
    }
    Register owner = register_of(builder, access->owner);
    if (owner == 0 && PyType_Check(access->owner) && !class_is_frozen((PyTypeObject *)access->owner)) {
        owner = fixed_object(builder, access->owner);
    }
    return node_at(builder, owner)->kind == NODE_OUTSIDE ? read_outside(builder, owner, access) : access_fetch(access);
}

/* Most of a model's guards are on an attribute or a global that is read for the first time, in a dict that the segment
 * has left alone. This does for that case what read_outside() does, without the questions that it need not ask. */
PyObject *builder_read_name(Recorder *recorder, AccessKind kind, PyObject *dictionary, PyObject *name) {
    SegmentBuilder *builder = builder_of(recorder);
    Register owner = register_of(builder, dictionary);
    PyObject *value = NULL;
    if (!is_retracing(builder) || !retrace_entry(builder, dictionary, name, &value)) {
        value = PyDict_GetItemWithError(dictionary, name);
    }
    PyObject *answer = kind == ACCESS_MEMBERSHIP && value != NULL ? Py_True : value;
    if (owner == 0 || builder->failure != REASON_NONE) {
        return Py_XNewRef(answer);
    }
    /* After `in`, the program usually takes the entry, and then one guard serves both. But that would fix a constant.
     */
    bool is_entry = kind == ACCESS_ITEM || value == NULL || !is_constant(value);
    const Access *access = &(Access){is_entry ? ACCESS_ITEM : ACCESS_MEMBERSHIP, dictionary, name};
    const Node *node = node_at(builder, owner);
    if (node->written || node->opened ||
        read_cache_find(&recorder->read_cache, access->kind, dictionary, name) != NULL ||
        (node->chain_length > 0 && find_visit(builder, access, owner) != NULL)) {
        PyObject *result = read_outside(builder, owner, access);
        if (kind != access->kind && result != NULL) {
            Py_SETREF(result, Py_NewRef(Py_True));
        }
        return result;
    }
    AccessKind source = value == NULL ? kind : access->kind;
    uint64_t path = table_mix(node->path + source, key_hash(access));
    Guard guard = {source, .owner = owner, .key = add_constant(builder, name)};
    if (value == NULL) {
        guard.check = CHECK_ABSENT;
        append_guard(builder, guard, path);
        cache_read(builder, access, NULL);
        return NULL;
    }
    if (is_bare_dictionary(value) && register_of(builder, value) == 0) {
        adopt_dictionary(builder, guard, path, value);
        cache_read(builder, access, value);
        return Py_NewRef(answer);
    }
    value = Py_NewRef(is_entry ? value : Py_True);
    PyObject *used = remember_read(builder, &(Read){owner, access, access},
                                   adopt(builder, guard, path, value, VARY_IF_SEEN_TO), value);
    if (kind != access->kind) {
        Py_SETREF(used, Py_NewRef(Py_True));
    }
    return used;
}

bool builder_is_empty(Recorder *recorder, PyObject *dictionary) {
    SegmentBuilder *builder = builder_of(recorder);
    Register owner = builder->failure == REASON_NONE ? register_of(builder, dictionary) : 0;
    return owner == 0 ? PyDict_GET_SIZE(dictionary) == 0 : is_still_empty(builder, owner, dictionary);
}

/* As a key, an address only says which object it is. So the objects need be no more than distinct on a replay, where
 * the address is taken again if it is needed. */
void builder_note_address(Recorder *recorder, PyObject *object, PyObject *address) {
    SegmentBuilder *builder = builder_of(recorder);
    Register subject = register_of(builder, object);
    bool is_outside = node_at(builder, subject)->kind == NODE_OUTSIDE && !node_at(builder, subject)->published;
    if (PyType_Check(object) || object == Py_None) {
        return;
    }
    if (node_at(builder, subject)->kind == NODE_RESULT) {
        builder_obstacle(builder, "it takes the id() of an array that it computes");
    }
    Register number = add_node(builder, NODE_ADDRESS, address, node_at(builder, subject)->path);
    recorder->has_variables = builder->takes_addresses = true;
    if (number != 0 && is_outside) {
        node_at(builder, subject)->distinct = true;
        Guard load = {ACCESS_QUERY, CHECK_PRESENT, number, add_constant(builder, OBJECT(id)), subject};
        add_guard(builder, load, node_at(builder, subject)->path);
    } else if (number != 0) {
        node_at(builder, number)->contents = Py_NewRef(object);
    }
}
