/* translator/record/results.c: what a statement gave, as the parts that a replay's result must match. */
#include "translator/capture/translation.h"
#include "translator/record/builder.h"

enum { DEEPEST_RESULT = 8 };

static bool is_sequence(PyObject *value) {
    return PyTuple_Check(value) || PyList_Check(value);
}

static Verdict judge_array(Recording *recording, PyObject *array) {
    /* NumPy has one True and one False. Meeting one twice says nothing about a replay, where the two may differ. */
    if (!PyType_SUPPORTS_WEAKREFS(Py_TYPE(array))) {
        return register_of(recording, array) != 0 ? VERDICT_SHARED_SCALAR : VERDICT_FINE;
    }
    if (library_of_array(array)->table->boxed == NULL) {
        return VERDICT_FINE;
    }
    PyObject *metadata = array_metadata(array);
    Py_XDECREF(metadata);
    return metadata != NULL ? VERDICT_FINE : VERDICT_FOREIGN;
}

static Verdict judge(Recording *recording, PyObject *value, ResultRule rule, int depth) {
    Nature nature = library_nature(Py_TYPE(value));
    if (nature == NATURE_ARRAY) {
        return judge_array(recording, value);
    }
    if (value == Py_None || value == Py_NotImplemented || nature == NATURE_VALUE || rule == RESULT_FIXED) {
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
        verdict = judge(recording, PySequence_Fast_ITEMS(value)[i], rule, depth + 1);
    }
    return verdict;
}

Verdict judge_result(Recording *recording, PyObject *result, ResultRule rule) {
    return judge(recording, result, rule, 0);
}

typedef struct {
    Recording *recording;
    ResultRule rule;
    bool known;
    const Statement *earlier;
    uint64_t path; /* Of the statement, without the values that led to it. */
    uint32_t first_part;
} Binding;

static Part *add_part(const Binding *binding, PartKind kind, int32_t number, PyObject *expected) {
    Recording *recording = binding->recording;
    Part *part = APPEND(recording, recording->segment->parts);
    if (part != NULL) {
        *part = (Part){kind, number, Py_XNewRef(expected)};
        uint64_t hash = kind == PART_CONSTANT ? constant_hash(expected) : (uintptr_t)expected;
        hash += kind == PART_SEQUENCE ? (uint64_t)number : kind == PART_SAME ? node_at(recording, number)->path : 0;
        recording->path = table_mix(recording->path, hash + kind);
    }
    return part;
}

static void mark_as_result(const Binding *binding, Register number) {
    Node *node = node_at(binding->recording, number);
    node->from_statement = number != 0;
    node->maker = (int32_t)binding->recording->segment->statements.count - 1;
}

/* A placeholder knows nothing of the array that it stands for. */
static PyObject *metadata_for(const Binding *binding, PyObject *array, uint32_t position) {
    const Statement *earlier = binding->earlier;
    if (earlier != NULL && position < earlier->part_count) {
        const Part *part = &binding->recording->handover.segment->parts.items[earlier->first_part + position];
        return handover_metadata(&binding->recording->handover, part->number, part->metadata);
    }
    return array_metadata(array);
}

static void bind_array(const Binding *binding, PyObject *array, uint64_t path, uint32_t position) {
    Recording *recording = binding->recording;
    Register number = register_of(recording, array);
    Part *part = NULL;
    if (number != 0) {
        node_at(recording, number)->known &= binding->known;
        part = add_part(binding, PART_SAME, number, NULL);
    } else if ((number = add_node(recording, NODE_RESULT, array, path)) != 0) {
        mark_as_result(binding, number);
        node_at(recording, number)->known = binding->known;
        node_at(recording, number)->symbol = recording->segment->array_symbols++;
        part = add_part(binding, PART_ARRAY, number, (PyObject *)Py_TYPE(array));
    }
    if (part != NULL) {
        PyObject *metadata = metadata_for(binding, array, position);
        recording->segment->parts.items[binding->first_part + position].metadata = metadata;
    }
}

static PyObject *bind(const Binding *binding, PyObject *value);

/* Steals the sequence, and returns it or a copy that holds variables. */
static PyObject *bind_sequence(const Binding *binding, PyObject *sequence) {
    Recording *recording = binding->recording;
    add_part(binding, PART_SEQUENCE, (int32_t)Py_SIZE(sequence), (PyObject *)Py_TYPE(sequence));
    PyObject *items = NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence); i++) {
        PyObject *item = PySequence_Fast_ITEMS(sequence)[i];
        PyObject *used = bind(binding, Py_NewRef(item));
        if (used != item && items == NULL) {
            items = recording_made(recording, PySequence_List(sequence));
        }
        if (items != NULL) {
            PyList_SetItem(items, i, used);
        } else {
            Py_DECREF(used);
        }
    }
    PyObject *copy = items == NULL ? NULL : recording_made(recording, sequence_like(Py_TYPE(sequence), items));
    Py_XDECREF(items);
    if (copy != NULL) {
        Py_SETREF(sequence, copy);
    }
    return sequence;
}

static PyObject *bind(const Binding *binding, PyObject *value) {
    Recording *recording = binding->recording;
    uint32_t position = recording->segment->parts.count - binding->first_part;
    uint64_t path = table_mix(binding->path, position);
    Nature nature = library_nature(Py_TYPE(value));
    /* A NaN has no twin. One that a pure call has only handed on is known elsewhere as a constant. */
    bool is_handed_on =
        is_nan(value) && Py_REFCNT(value) > 1 &&
        recording->segment->statements.items[recording->segment->statements.count - 1].kind == STATEMENT_SCALAR;
    bool is_scalar = is_atom(value) && can_vary(value) && !is_handed_on;
    if (recording->failure != REASON_NONE) {
        return value;
    }
    if (nature == NATURE_ARRAY) {
        bind_array(binding, value, path, position);
    } else if (((is_nan(value) && binding->rule != RESULT_FIXED) || nature == NATURE_VALUE) &&
               register_of(recording, value) != 0) {
        add_part(binding, PART_SAME, register_of(recording, value), NULL);
    } else if (library_is_unshared(value) ||
               (is_scalar && (binding->rule >= RESULT_SCALAR ||
                              (binding->rule == RESULT_METADATA && has_come_to_vary(recording, path, value))))) {
        Register number = add_variable(recording, value, path);
        mark_as_result(binding, number);
        node_at(recording, number)->random = number != 0 && binding->rule == RESULT_RANDOM;
        if (add_part(binding, PART_VARIABLE, number, (PyObject *)Py_TYPE(value)) != NULL) {
            Py_SETREF(value, Py_NewRef(node_at(recording, number)->object));
        }
    } else if (is_sequence(value) && binding->rule != RESULT_FIXED) {
        return bind_sequence(binding, value);
    } else if (nature == NATURE_VALUE || is_constant(value) ||
               (PyType_Check(value) && class_is_frozen((PyTypeObject *)value))) {
        add_part(binding, PART_CONSTANT, 0, value);
    } else {
        add_part(binding, PART_SAME, fixed_object(recording, value), NULL);
    }
    return value;
}

static bool goes_the_same_way(const Segment *segment, uint32_t index, uint64_t departure) {
    return index < segment->statements.count && segment->statements.items[index].departure == departure;
}

/* When a cached path is being run again, this is where a replay would have turned to another segment, or missed. */
static void follow_guide(Recording *recording, uint32_t index, PyObject *result) {
    if (recording->guide == NULL || goes_the_same_way(recording->guide, index, recording->path)) {
        return;
    }
    Segment *left = recording->guide, *other = NULL;
    PyObject *segments = recording->entry->segments;
    for (Py_ssize_t i = 0; other == NULL && i < PyList_GET_SIZE(segments); i++) {
        Segment *candidate = (Segment *)PyList_GET_ITEM(segments, i);
        other = goes_the_same_way(candidate, index, recording->path) ? candidate : NULL;
    }
    recording->guide = (Segment *)Py_XNewRef(other);
    if (other == NULL && index < left->statements.count) {
        translation_report_check(recording->translation, left, index, result);
    }
    Py_DECREF(left);
}

PyObject *bind_result(Recording *recording, PyObject *result, ResultRule rule, bool known, const Statement *earlier) {
    Segment *segment = recording->segment;
    uint32_t index = segment->statements.count - 1;
    Site site = segment->statements.items[index].site;
    /* Scalar statements come and go as values become symbolic, so only the others are counted. */
    uint64_t path = table_mix(table_mix((uintptr_t)site.code, site.instruction), recording->epoch);
    Binding binding = {recording, rule, known, earlier, path, segment->parts.count};
    result = bind(&binding, result);
    Statement *statement = &segment->statements.items[index];
    statement->first_part = binding.first_part;
    statement->part_count = segment->parts.count - binding.first_part;
    statement->departure = recording->path;
    follow_guide(recording, index, result);
    return result;
}
