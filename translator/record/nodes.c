/* translator/record/nodes.c: registers, and the guard that each value from outside gets when it is first seen.
 *
 * An object is guarded by its type, and a constant by its value. A number that changes from call to call, such as a
 * step counter, would then need a segment for each value. So the cache's entry counts the values that each source
 * has had, and one that keeps changing becomes a *symbolic scalar*, or variable: only its type is guarded, and a
 * replay loads it into a register. The dimensions of arrays become symbolic by the same count.
 *
 * The builder knows values by address, and CPython shares small ints and many strs. So the executor is given a
 * *twin*, an equal object at an address of its own, which can be recognised wherever it turns up. Pure calls on
 * variables become statements whose results are variables too (scalars.c). Where the path needs the actual value,
 * the variable is *pinned*: its guard is tightened to that value or, if a statement computed it, a check is made in
 * place. When the segment ends, the original objects are put back in place of the twins (exit.c). */
#include "translator/record/nodes.h"

#include "vm/generator.h"
#include "vm/references.h"

/* A value becomes symbolic with its third distinct value; with its second, once something else has. */
enum { VALUES_BEFORE_SYMBOLIC = 3, MOST_WATCHED_FINALIZERS = 64 };

static PyObject *array_died(PyObject *capsule, PyObject *reference) {
    SegmentBuilder *builder = PyCapsule_GetPointer(capsule, NULL);
    Register number = (Register)table_get(&builder->watchers, (uintptr_t)reference);
    if (number == 0) {
        Py_RETURN_NONE;
    }
    Node *node = node_at(builder, number);
    table_remove(&builder->recorder.addresses, (uintptr_t)node->object);
    table_remove(&builder->watchers, (uintptr_t)reference);
    node->object = NULL;
    Py_CLEAR(node->weak);
    /* An input that was loaded from the heap keeps its register, since a retrace may need to read it again. */
    node->dead = node->from_statement || builder->segment->guards.items[node->maker].source == SOURCE_SLOT;
    Register *release = node->dead ? APPEND(builder, builder->segment->releases) : NULL;
    if (release != NULL) {
        *release = number;
        builder->lifetimes += node->path;
    }
    Py_RETURN_NONE;
}

/* The recorder must not keep an array alive. Seeing it die also tells a replay when to let go of it. */
static bool watch_array(SegmentBuilder *builder, Register number, PyObject *array) {
    static PyMethodDef definition = {"array_died", array_died, METH_O};
    if (builder->on_death == NULL) {
        PyObject *capsule = PyCapsule_New(builder, NULL, NULL);
        builder->on_death = builder_made(builder, capsule == NULL ? NULL : PyCFunction_New(&definition, capsule));
        Py_XDECREF(capsule);
    }
    PyObject *weak =
        builder->on_death == NULL ? NULL : builder_made(builder, PyWeakref_NewRef(array, builder->on_death));
    node_at(builder, number)->weak = weak;
    return weak != NULL && builder_put(builder, &builder->watchers, (uintptr_t)weak, number);
}

static bool is_weakly_referable(PyObject *object) {
    return PyType_SUPPORTS_WEAKREFS(Py_TYPE(object));
}

Register add_node(SegmentBuilder *builder, NodeKind kind, PyObject *object, uint64_t path) {
    Segment *segment = builder->segment;
    Node *node = APPEND(builder, segment->nodes);
    if (node == NULL) {
        return 0;
    }
    Register number = (Register)(node - segment->nodes.items);
    bool is_array = object != NULL && library_nature(Py_TYPE(object)) == NATURE_ARRAY;
    *node = (Node){.kind = kind,
                   .is_array = is_array,
                   .is_dictionary = object != NULL && PyDict_Check(object),
                   .path = path,
                   .maker = (int32_t)segment->guards.count};
    if (object == NULL) {
        return number;
    }
    bool is_watched = is_array && is_weakly_referable(object);
    if ((is_watched && !watch_array(builder, number, object)) ||
        !builder_put(builder, &builder->recorder.addresses, (uintptr_t)object, number)) {
        return 0;
    }
    node_at(builder, number)->object = is_watched ? object : Py_NewRef(object);
    return number;
}

void sabotage_guard(Guard *guard) {
    /* The guards that follow rely on the layout of builtin types, so those are checked even now. */
    if (sabotage.dropped_checks & 1U << guard->check &&
        (guard->check != CHECK_TYPE || !class_is_frozen((PyTypeObject *)guard->expected))) {
        guard_clear(guard);
    }
}

Guard *add_guard(SegmentBuilder *builder, Guard guard, uint64_t path) {
    return append_guard(builder, guard, path);
}

void label_newest_guard(SegmentBuilder *builder, int source, const Code *code, int local) {
    Segment *segment = builder->segment;
    for (uint32_t i = segment->guards.count; builder->failure == REASON_NONE && i-- > 0;) {
        if (segment->guards.items[i].source == source) {
            bool is_named = local >= 0 && local < code->local_count;
            segment->notes.items[i].label = is_named ? PyTuple_GET_ITEM(code->local_names, local) : NULL;
            return;
        }
    }
}

void recall_history(SegmentBuilder *builder) {
    Entry *entry = builder->entry;
    builder->is_first_attempt = !entry->has_been_recorded;
    entry->has_been_recorded = true;
    while (entry->first_values.count > 0) {
        Sighting sighting = entry->first_values.items[--entry->first_values.count];
        builder_put(builder, &entry->history, sighting.path, 1);
        builder_put(builder, &entry->history, sighting.pair, true);
    }
}

bool has_come_to_vary(SegmentBuilder *builder, uint64_t path, PyObject *value) {
    WordTable *history = &builder->entry->history;
    uint64_t pair = table_mix(path, constant_hash(value));
    if (builder->is_first_attempt) {
        Sighting *sighting = APPEND(builder, builder->entry->first_values);
        if (sighting != NULL) {
            *sighting = (Sighting){path, pair};
        }
        return false;
    }
    uintptr_t count = table_get(history, path);
    const Segment *guide = builder->guide;
    bool is_new = count == 0 || (count < VALUES_BEFORE_SYMBOLIC && table_get(history, pair) == 0);
    bool was_symbolic = guide != NULL && table_get(&guide->symbolic, path) != 0;
    if (is_new && !was_symbolic) {
        count += count > 0 && builder->segment->symbolic.count > 0 ? VALUES_BEFORE_SYMBOLIC : 1;
        builder_put(builder, history, path, count);
        builder_put(builder, history, pair, true);
    }
    /* Running a cached path again must make the choices that were made then. */
    bool varies = was_symbolic || (count >= VALUES_BEFORE_SYMBOLIC && (guide == NULL || is_new));
    return varies && builder_put(builder, &builder->segment->symbolic, path, true);
}

Register add_variable(SegmentBuilder *builder, PyObject *value, uint64_t path) {
    PyObject *twin = builder_made(builder, twin_of(value));
    bool is_scalar = !PyTuple_CheckExact(value);
    Register number = twin == NULL ? 0 : add_node(builder, is_scalar ? NODE_VARIABLE : NODE_OUTSIDE, twin, path);
    Py_XDECREF(twin);
    if (number != 0) {
        node_at(builder, number)->original = Py_NewRef(value);
        node_at(builder, number)->symbol = is_scalar ? builder->segment->scalar_symbols++ : 0;
        builder->recorder.has_variables = true;
    }
    return number;
}

Operand fixed_object(SegmentBuilder *builder, PyObject *object) {
    Register number = register_of(builder, object);
    if (number != 0) {
        return number;
    }
    if (PyType_Check(object) && class_is_frozen((PyTypeObject *)object)) {
        return add_constant(builder, object);
    }
    /* A class's own class decides how it behaves, and can be assigned only if that is a heap type too. */
    Guard guard = {SOURCE_REGISTER, CHECK_TYPE, .expected = (PyObject *)Py_TYPE(object)};
    if (!class_is_frozen(Py_TYPE(object)) && (PyObject *)Py_TYPE(object) != object) {
        fixed_object(builder, (PyObject *)Py_TYPE(object));
    }
    if (is_weakly_referable(object)) {
        PyObject *weak = builder_made(builder, PyWeakref_NewRef(object, NULL));
        guard.source = SOURCE_WEAK;
        guard.key = add_constant(builder, weak);
        Py_XDECREF(weak);
    } else {
        guard.owner = add_constant(builder, object);
    }
    uint64_t path = table_mix(SOURCE_WEAK, (uintptr_t)object);
    if ((number = guard.target = add_node(builder, NODE_OUTSIDE, object, path)) != 0) {
        node_at(builder, number)->pinned = true;
    }
    add_guard(builder, guard, path);
    return number;
}

bool has_finalizer(PyObject *object) {
    if (iterator_wraps_cleanup(object)) {
        return true;
    }
    Generator *generator = generator_of(object);
    if (generator != NULL) {
        return generator_is_running(generator) || generator_has_cleanup(generator);
    }
    return (Py_TYPE(object)->tp_finalize != NULL || has_weak_callback(object)) &&
           library_nature(Py_TYPE(object)) != NATURE_ARRAY;
}

/* Whether the executor can also come by this object without reading it: from a code object, a builtin type or the
 * prelude. If such an object were known by its address alone, it would be mistaken for whatever a replay loads. */
static bool is_also_a_constant(PyObject *value) {
    return PyCode_Check(value) || is_a_module(value) || Py_IS_TYPE(value, &PyMethodDescr_Type) ||
           Py_IS_TYPE(value, &PyWrapperDescr_Type) || Py_IS_TYPE(value, &PyClassMethodDescr_Type) || is_field(value) ||
           (is_builtin_function(value) && descriptor_of_builtin(value) == NULL) || value == vm_missing ||
           value == OBJECT(new_object);
}

static void adopt_object(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value) {
    if (!class_is_frozen(Py_TYPE(value))) {
        fixed_object(builder, (PyObject *)Py_TYPE(value));
    }
    guard.check = CHECK_TYPE;
    guard.expected = (PyObject *)Py_TYPE(value);
    guard.target = add_node(builder, NODE_OUTSIDE, value, path);
    if (add_guard(builder, guard, table_mix(path, (uintptr_t)Py_TYPE(value))) == NULL) {
        return;
    }
    if (is_also_a_constant(value)) {
        builder_pin(&builder->recorder, value);
    }
    bool is_watched = has_finalizer(value) && builder->finalizable.count < MOST_WATCHED_FINALIZERS;
    Register *watched = is_watched ? APPEND(builder, builder->finalizable) : NULL;
    if (watched != NULL) {
        *watched = guard.target;
        builder->recorder.attention = true;
    }
}

static PyObject *adopt_constant(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value,
                                Variation variation) {
    if (variation != VARY_NEVER && can_vary(value) &&
        (variation == VARY_AT_ONCE || has_come_to_vary(builder, path, value)) &&
        !(is_nan(value) && is_guarded_as_a_constant(builder, value))) {
        guard.check = CHECK_TYPE;
        guard.expected = (PyObject *)Py_TYPE(value);
        guard.target = add_variable(builder, value, path);
        if (add_guard(builder, guard, path) == NULL) {
            return value;
        }
        builder->segment->notes.items[builder->segment->notes.count - 1].example = add_constant(builder, value);
        return node_at(builder, guard.target)->object;
    }
    guard.check = CHECK_VALUE;
    guard.expected = Py_NewRef(value);
    add_guard(builder, guard, table_mix(path, is_atom(value) ? constant_hash(value) : 0));
    return value;
}

/* Adopts a library's unshared value, and guards that it is unshared. The single instance of its type would be a
 * constant, of which the executor asks nothing in place. */
static void adopt_unshared(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value) {
    adopt_object(builder, guard, path, value);
    const char *name = library_of_type(Py_TYPE(value))->table->single;
    OWNED field = builder_made(builder, PyObject_GetAttrString((PyObject *)Py_TYPE(value), name));
    OWNED mark = field ? builder_read(&builder->recorder, &(Access){ACCESS_DESCRIPTOR, value, field}) : NULL;
    if (mark != NULL) {
        builder_pin(&builder->recorder, mark);
    }
}

/* For an unshared dtype, or a NaN that is in a register: the object itself is what the executor uses. */
static void adopt_without_twin(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value) {
    Register known = register_of(builder, value);
    if (known == 0) {
        adopt_unshared(builder, guard, path, value);
    } else if (!node_at(builder, known)->from_statement) {
        guard.check = CHECK_SAME;
        guard.other = known;
        add_guard(builder, guard, table_mix(path, known));
    } else if (is_nan(value)) {
        builder_pin(&builder->recorder, value);
        adopt_constant(builder, guard, path, value, VARY_NEVER);
    } else {
        /* No guard can name a statement's result. So the two get a register each, and are compared in place. */
        Statement *comparison = add_call(builder, STATEMENT_SCALAR, CALL(OBJECT(is), value, value));
        if (comparison != NULL) {
            uint32_t second = comparison->first_operand + 1;
            Py_DECREF(bind_result(builder, Py_NewRef(Py_True), RESULT_FIXED, false, NULL));
            adopt_unshared(builder, guard, path, value);
            builder->segment->operands.items[second] = register_of(builder, value);
        }
    }
}

PyObject *adopt(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value, Variation variation) {
    if (builder->failure != REASON_NONE) {
        return value;
    }
    if (value == NULL) {
        guard.check = CHECK_ABSENT;
        add_guard(builder, guard, path);
        return NULL;
    }
    if (library_is_unshared(value) || (is_nan(value) && register_of(builder, value) != 0)) {
        adopt_without_twin(builder, guard, path, value);
        return value;
    }
    if (!PyDict_Check(value) && (is_constant(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE)) {
        return adopt_constant(builder, guard, path, value, variation);
    }
    Operand known = PyType_Check(value) ? fixed_object(builder, value) : register_of(builder, value);
    if (known == 0 && is_bare_dictionary(value)) {
        adopt_dictionary(builder, guard, path, value);
    } else if (known == 0) {
        adopt_object(builder, guard, path, value);
    } else if (known > 0 && (node_at(builder, known)->kind != NODE_OUTSIDE || node_at(builder, known)->published)) {
        note_interference(builder); /* Code that the recorder did not see has stored one of its values. */
    } else {
        guard.check = known > 0 ? CHECK_SAME : CHECK_IDENTITY;
        guard.other = known;
        guard.expected = known > 0 ? NULL : Py_NewRef(value);
        add_guard(builder, guard, table_mix(path, known));
    }
    return value;
}

static void pin_identity(SegmentBuilder *builder, Register number, PyObject *object) {
    Guard pin = {SOURCE_REGISTER, CHECK_IDENTITY, .owner = number};
    if (is_builtin_function(object)) {
        /* The bound method itself would keep its instance alive. */
        PyObject *descriptor = descriptor_of_builtin(object);
        pin.check = CHECK_DEFINITION;
        pin.expected = Py_NewRef(descriptor != NULL ? descriptor : object);
    } else if (is_weakly_referable(object) && !PyCode_Check(object)) {
        pin.check = CHECK_WEAK;
        pin.expected = builder_made(builder, PyWeakref_NewRef(object, NULL));
    } else {
        pin.expected = Py_NewRef(object);
    }
    Guard *first = &builder->segment->guards.items[node_at(builder, number)->maker];
    if (first->check == CHECK_TYPE && class_is_frozen(Py_TYPE(object)) && pin.expected != NULL) {
        segment_revise(builder->segment, first);
        first->check = pin.check;
        first->expected = pin.expected;
    } else {
        add_guard(builder, pin, node_at(builder, number)->path);
    }
}

void builder_pin(Recorder *recorder, PyObject *object) {
    SegmentBuilder *builder = builder_of(recorder);
    Register number = register_of(builder, object);
    if (number == 0 || builder->failure != REASON_NONE || node_at(builder, number)->pinned ||
        library_nature(Py_TYPE(object)) == NATURE_VALUE) {
        return;
    }
    Node *node = node_at(builder, number);
    if (node->kind == NODE_VARIABLE && node->from_statement) {
        /* A check made in place: the first time that the path depends on the value. */
        Call same = {vm_operators[OPERATOR_POSITIVE].function, &object, 1};
        same.callable = PyUnicode_CheckExact(object) ? (PyObject *)&PyUnicode_Type : same.callable;
        if (add_call(builder, STATEMENT_SCALAR, &same) != NULL) {
            Py_DECREF(bind_result(builder, Py_NewRef(node_at(builder, number)->original), RESULT_FIXED, false, NULL));
        }
    } else if (node->original != NULL) {
        Guard *first = &builder->segment->guards.items[node->maker];
        segment_revise(builder->segment, first);
        first->check = sabotage.dropped_checks & 1U << CHECK_VALUE ? first->check : CHECK_VALUE;
        first->expected = first->check == CHECK_VALUE ? Py_NewRef(node->original) : first->expected;
        builder->guard_path = table_mix(builder->guard_path, constant_hash(node->original));
    } else if (node->kind == NODE_OUTSIDE) {
        pin_identity(builder, number, object);
    } else if (node->kind == NODE_RESULT && !node->is_array) {
        builder_obstacle(builder, "it depends on which object a library has made");
    }
    node_at(builder, number)->pinned = true;
}
