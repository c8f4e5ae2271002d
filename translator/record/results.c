/* translator/record/results.c: what a statement gave, as the parts that a replay's result must match. */
#include "translator/capture/translation.h"
#include "translator/record/builder.h"

enum { DEEPEST_RESULT = 8 };

static bool is_sequence(PyObject *value) {
    return PyTuple_Check(value) || PyList_Check(value);
}

static bool is_known_object(const SegmentBuilder *builder, PyObject *value) {
    return !is_atom(value) && !PyTuple_Check(value) && register_of(builder, value) != 0;
}

static Verdict judge_array(SegmentBuilder *builder, PyObject *array) {
    /* NumPy has one True and one False. Meeting one twice says nothing about a replay, where the two may differ. */
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(array))) {
        return register_of(builder, array) != 0 ? VERDICT_SHARED_SCALAR : VERDICT_FINE;
    }
    if (library_of_array(array)->table->boxed == NULL) {
        return VERDICT_FINE;
    }
    PyObject *metadata = array_metadata(array);
    Py_XDECREF(metadata);
    return metadata != NULL ? VERDICT_FINE : VERDICT_FOREIGN;
}

static Verdict judge(SegmentBuilder *builder, PyObject *value, ResultRule rule, int depth) {
    Nature nature = library_nature(Py_TYPE(value));
    if (nature == NATURE_ARRAY) {
        return judge_array(builder, value);
    }
    if (value == Py_None || value == Py_NotImplemented || nature == NATURE_VALUE || rule == RESULT_FIXED) {
        return VERDICT_FINE;
    }
    if (rule == RESULT_OBJECTS && (nature == NATURE_HANDLE || is_known_object(builder, value))) {
        return VERDICT_FINE;
    }
    if (is_atom(value)) {
        bool is_one_number = depth == 0 && (PyFloat_CheckExact(value) || PyLong_CheckExact(value));
        return rule == RESULT_ARRAYS || (rule == RESULT_RANDOM && !is_one_number) ? VERDICT_DATA : VERDICT_FINE;
    }
    if (!is_sequence(value) || depth > DEEPEST_RESULT) {
        return PyType_Check(value) && class_is_frozen((PyTypeObject *)value) ? VERDICT_FINE : VERDICT_FOREIGN;
    }
    Verdict verdict = VERDICT_FINE;
    for (Py_ssize_t i = 0; verdict == VERDICT_FINE && i < Py_SIZE(value); i++) {
        verdict = judge(builder, PySequence_Fast_ITEMS(value)[i], rule, depth + 1);
    }
    return verdict;
}

Verdict judge_result(SegmentBuilder *builder, PyObject *result, ResultRule rule) {
    return judge(builder, result, rule, 0);
}

typedef struct {
    SegmentBuilder *builder;
    ResultRule rule;
    bool known;
    const Statement *earlier;
    uint64_t path; /* A hash of the statement's place, without the values that led to it. */
    uint32_t first_part;
} Binding;

static Part *add_part(const Binding *binding, PartKind kind, int32_t number, PyObject *expected) {
    SegmentBuilder *builder = binding->builder;
    Part *part = APPEND(builder, builder->segment->parts);
    if (part != NULL) {
        *part = (Part){kind, number, Py_XNewRef(expected)};
        uint64_t hash = kind == PART_CONSTANT ? constant_hash(expected) : (uintptr_t)expected;
        hash += kind == PART_SEQUENCE ? (uint64_t)number : kind == PART_SAME ? node_at(builder, number)->path : 0;
        builder->path = table_mix(builder->path, hash + kind);
    }
    return part;
}

static void mark_as_result(const Binding *binding, Register number) {
    Node *node = node_at(binding->builder, number);
    node->from_statement = number != 0;
    node->maker = (int32_t)binding->builder->segment->statements.count - 1;
}

/* The metadata of a result. In a retrace it comes from the replayed segment, as the array may be an empty
 * placeholder. */
static PyObject *metadata_for(const Binding *binding, PyObject *array, uint32_t position) {
    const Statement *earlier = binding->earlier;
    if (earlier != NULL && position < earlier->part_count) {
        const Part *part = &binding->builder->handover.segment->parts.items[earlier->first_part + position];
        return handover_metadata(&binding->builder->handover, part->number, part->metadata);
    }
    return array_metadata(array);
}

static void bind_array(const Binding *binding, PyObject *array, uint64_t path, uint32_t position) {
    SegmentBuilder *builder = binding->builder;
    Register number = register_of(builder, array);
    Part *part = NULL;
    if (number != 0) {
        node_at(builder, number)->known &= binding->known;
        part = add_part(binding, PART_SAME, number, NULL);
    } else if ((number = add_node(builder, NODE_RESULT, array, path)) != 0) {
        mark_as_result(binding, number);
        node_at(builder, number)->known = binding->known;
        node_at(builder, number)->symbol = builder->segment->array_symbols++;
        part = add_part(binding, PART_ARRAY, number, (PyObject *)Py_TYPE(array));
    }
    if (part != NULL) {
        PyObject *metadata = metadata_for(binding, array, position);
        builder->segment->parts.items[binding->first_part + position].metadata = metadata;
    }
}

/* A handle stays in its register until the segment ends. */
static void bind_handle(const Binding *binding, PyObject *handle, uint64_t path) {
    SegmentBuilder *builder = binding->builder;
    Register number = add_node(builder, NODE_RESULT, handle, path);
    if (number != 0) {
        mark_as_result(binding, number);
        node_at(builder, number)->symbol = builder->segment->array_symbols++;
        add_part(binding, PART_VARIABLE, number, (PyObject *)Py_TYPE(handle));
    }
}

static PyObject *bind(const Binding *binding, PyObject *value);

/* Steals the sequence, and returns it or a copy that holds variables. */
static PyObject *bind_sequence(const Binding *binding, PyObject *sequence) {
    SegmentBuilder *builder = binding->builder;
    add_part(binding, PART_SEQUENCE, (int32_t)Py_SIZE(sequence), (PyObject *)Py_TYPE(sequence));
    PyObject *items = NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence); i++) {
        PyObject *item = PySequence_Fast_ITEMS(sequence)[i];
        PyObject *used = bind(binding, Py_NewRef(item));
        if (used != item && items == NULL) {
            items = builder_made(builder, PySequence_List(sequence));
        }
        if (items != NULL) {
            PyList_SetItem(items, i, used);
        } else {
            Py_DECREF(used);
        }
    }
    PyObject *copy = items == NULL ? NULL : builder_made(builder, sequence_like(Py_TYPE(sequence), items));
    Py_XDECREF(items);
    if (copy != NULL) {
        Py_SETREF(sequence, copy);
    }
    return sequence;
}

static PyObject *bind(const Binding *binding, PyObject *value) {
    SegmentBuilder *builder = binding->builder;
    uint32_t position = builder->segment->parts.count - binding->first_part;
    uint64_t path = table_mix(binding->path, position);
    Nature nature = library_nature(Py_TYPE(value));
    /* A NaN has no twin. One that a pure call has only handed on is known elsewhere as a constant. */
    bool is_handed_on =
        is_nan(value) && Py_REFCNT(value) > 1 &&
        builder->segment->statements.items[builder->segment->statements.count - 1].kind == STATEMENT_SCALAR;
    bool is_scalar = is_atom(value) && can_vary(value) && !is_handed_on;
    bool may_come_to_vary = binding->rule == RESULT_METADATA || binding->rule == RESULT_OBJECTS;
    if (builder->failure != REASON_NONE) {
        return value;
    }
    if (nature == NATURE_ARRAY) {
        bind_array(binding, value, path, position);
    } else if (binding->rule == RESULT_OBJECTS && is_known_object(builder, value)) {
        add_part(binding, PART_SAME, register_of(builder, value), NULL);
    } else if (binding->rule == RESULT_OBJECTS && nature == NATURE_HANDLE) {
        bind_handle(binding, value, path);
    } else if (((is_nan(value) && binding->rule != RESULT_FIXED) || nature == NATURE_VALUE) &&
               register_of(builder, value) != 0) {
        add_part(binding, PART_SAME, register_of(builder, value), NULL);
    } else if (library_is_unshared(value) ||
               (is_scalar &&
                (binding->rule >= RESULT_SCALAR || (may_come_to_vary && has_come_to_vary(builder, path, value))))) {
        Register number = add_variable(builder, value, path);
        mark_as_result(binding, number);
        node_at(builder, number)->random = number != 0 && binding->rule == RESULT_RANDOM;
        if (add_part(binding, PART_VARIABLE, number, (PyObject *)Py_TYPE(value)) != NULL) {
            Py_SETREF(value, Py_NewRef(node_at(builder, number)->object));
        }
    } else if (is_sequence(value) && binding->rule != RESULT_FIXED) {
        return bind_sequence(binding, value);
    } else if (nature == NATURE_VALUE || is_constant(value) ||
               (PyType_Check(value) && class_is_frozen((PyTypeObject *)value))) {
        add_part(binding, PART_CONSTANT, 0, value);
    } else {
        add_part(binding, PART_SAME, fixed_object(builder, value), NULL);
    }
    return value;
}

static bool goes_the_same_way(const Segment *segment, uint32_t index, uint64_t departure) {
    return index < segment->statements.count && segment->statements.items[index].departure == departure;
}

/* When a cached path is being run again, this is where a replay would have turned to another segment, or missed. */
static void follow_guide(SegmentBuilder *builder, uint32_t index, PyObject *result) {
    if (builder->guide == NULL || goes_the_same_way(builder->guide, index, builder->path)) {
        return;
    }
    Segment *left = builder->guide, *other = NULL;
    PyObject *segments = builder->entry->segments;
    for (Py_ssize_t i = 0; other == NULL && i < PyList_GET_SIZE(segments); i++) {
        Segment *candidate = (Segment *)PyList_GET_ITEM(segments, i);
        other = goes_the_same_way(candidate, index, builder->path) ? candidate : NULL;
    }
    builder->guide = (Segment *)Py_XNewRef(other);
    if (other == NULL && index < left->statements.count) {
        translation_report_check(builder->translation, left, index, result);
    }
    Py_DECREF(left);
}

PyObject *bind_result(SegmentBuilder *builder, PyObject *result, ResultRule rule, bool known,
                      const Statement *earlier) {
    Segment *segment = builder->segment;
    uint32_t index = segment->statements.count - 1;
    Site site = segment->statements.items[index].site;
    /* Scalar statements come and go as values become symbolic, so only the others are counted. */
    uint64_t path = table_mix(table_mix((uintptr_t)site.code, site.instruction), builder->epoch);
    Binding binding = {builder, rule, known, earlier, path, segment->parts.count};
    result = bind(&binding, result);
    Statement *statement = &segment->statements.items[index];
    statement->first_part = binding.first_part;
    statement->part_count = segment->parts.count - binding.first_part;
    statement->departure = builder->path;
    follow_guide(builder, index, result);
    return result;
}
