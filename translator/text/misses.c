/* translator/text/misses.c: what changed, for a GuardMiss. */
#include "translator/graph/constants.h"
#include "translator/text/text.h"

#include <string.h>

static Event miss_at(Site site, Reason reason) {
    return (Event){reason, .code = site.code, .instruction = site.instruction, .dimension = -1};
}

static void say(Event *event, PyObject *source, PyObject *old_value, PyObject *new_value) {
    event->source = source;
    event->old_value = old_value;
    event->new_value = new_value;
}

/* A shape as a plain tuple, whichever library it is from. */
static PyObject *shape_text(PyObject *shape) {
    PyObject *sizes = shape == Py_None ? Py_NewRef(shape) : PyTuple_GetSlice(shape, 0, PyTuple_GET_SIZE(shape));
    PyObject *text = sizes == NULL ? NULL : value_text(sizes);
    Py_XDECREF(sizes);
    return text;
}

static void describe_array_change(Event *event, const Guard *guard, PyObject *source, PyObject *array) {
    PyObject *metadata = array_metadata(array);
    PyObject *old_shape = PyTuple_GET_ITEM(guard->expected, 1), *old_dtype = PyTuple_GET_ITEM(guard->expected, 0);
    if (metadata == NULL || !same_dtype(old_dtype, PyTuple_GET_ITEM(metadata, 0))) {
        PyObject *dtype = array_dtype(array);
        event->reason = REASON_DTYPE_CHANGED;
        say(event, compose("%U.dtype", source), PyObject_Str(old_dtype), PyObject_Str(dtype));
        Py_XDECREF(dtype);
        Py_XDECREF(metadata);
        return;
    }
    PyObject *shape = PyTuple_GET_ITEM(metadata, 1);
    bool same_rank = shape != Py_None && old_shape != Py_None && Py_SIZE(shape) == Py_SIZE(old_shape);
    for (int i = 0; same_rank && event->dimension < 0 && i < Py_SIZE(shape); i++) {
        bool varies = i < 31 && guard->other >> i & 1;
        event->dimension = varies || same_constant(PyTuple_GET_ITEM(old_shape, i), PyTuple_GET_ITEM(shape, i)) ? -1 : i;
    }
    event->reason = REASON_SHAPE_CHANGED;
    if (event->dimension < 0) {
        say(event, compose("%U.shape", source), shape_text(old_shape), shape_text(shape));
    } else {
        say(event, compose("%U.shape[%d]", source, event->dimension),
            value_text(PyTuple_GET_ITEM(old_shape, event->dimension)),
            value_text(PyTuple_GET_ITEM(shape, event->dimension)));
    }
    Py_DECREF(metadata);
}

/* What a guard on identity or presence expected. */
static PyObject *expected_identity_text(const Segment *segment, const Guard *guard) {
    switch (guard->check) {
    case CHECK_SAME:
        return register_text(segment, guard->other);
    case CHECK_DIFFERENT:
        return compose("not %U", register_text(segment, guard->other));
    case CHECK_WEAK:
        return value_text(weak_target(guard->expected));
    case CHECK_IDENTITY:
    case CHECK_DEFINITION:
        return value_text(guard->expected);
    default:
        return PyUnicode_FromString("present");
    }
}

static void describe_change(Event *event, const Segment *segment, const Guard *guard, PyObject *source,
                            PyObject *found) {
    bool changed_type = found != NULL && guard->check == CHECK_VALUE && Py_TYPE(found) != Py_TYPE(guard->expected);
    int per_item = guard->check == CHECK_SIZE && segment->nodes.items[guard->owner].is_dictionary ? 2 : 1;
    if (guard->check == CHECK_ARRAY) {
        describe_array_change(event, guard, source, found);
    } else if (guard->check == CHECK_SIZE) {
        say(event, compose("len(%U)", source), compose("%d", guard->other / per_item),
            compose("%d", found == NULL ? 0 : (int)Py_SIZE(found) / per_item));
    } else if (guard->check == CHECK_TYPE && guard->source != SOURCE_WEAK) {
        event->reason = REASON_TYPE_CHANGED;
        say(event, compose("type(%U)", source), value_text(expected_type(segment, guard)),
            value_text(found == NULL ? NULL : (PyObject *)Py_TYPE(found)));
    } else if (guard->check == CHECK_VALUE || guard->check == CHECK_STATE || guard->check == CHECK_ABSENT) {
        if (guard->check == CHECK_STATE) {
            event->reason = REASON_STATE_CHANGED;
        } else if (guard->check == CHECK_ABSENT) {
            event->reason = REASON_VALUE_APPEARED;
        } else if (changed_type) {
            event->reason = REASON_TYPE_CHANGED;
        }
        say(event, source, value_text(guard->expected), value_text(found));
    } else {
        event->reason = REASON_IDENTITY_CHANGED;
        PyObject *was = expected_identity_text(segment, guard);
        say(event, source, was, found == NULL ? value_text(NULL) : compose("another %U", value_text(found)));
    }
}

/* A guard that the prelude made on a module's arguments is placed where the program's code begins. */
static Site site_of_guard(const Segment *segment, uint32_t index) {
    Site site = segment->notes.items[index].site.code != NULL ? segment->notes.items[index].site : segment->start;
    while (site.code == NULL && ++index < segment->guards.count) {
        site = segment->notes.items[index].site;
    }
    return site;
}

/* Tells apart the kinds of change that share a form of words. */
static Reason finer_reason(const Segment *segment, const Guard *guard, PyObject *found, Reason reason) {
    bool was_none = guard->check == CHECK_TYPE ? expected_type(segment, guard) == (PyObject *)Py_TYPE(Py_None)
                                               : guard->expected == Py_None;
    if (guard->check == CHECK_ARRAY || guard->check == CHECK_STATE) {
        return reason;
    }
    if (guard->source == ACCESS_MEMBERSHIP) {
        return REASON_KEYS_CHANGED;
    }
    if (guard->check == CHECK_SIZE || guard->source == ACCESS_LENGTH) {
        return REASON_LENGTH_CHANGED;
    }
    if (guard->check == CHECK_ABSENT || guard->check == CHECK_NO_FINALIZER || guard->source == SOURCE_WEAK) {
        return reason;
    }
    if (found == NULL) {
        return REASON_VALUE_VANISHED;
    }
    if (was_none != (found == Py_None)) {
        return REASON_NONE_CHANGED;
    }
    return guard->check == CHECK_SAME || guard->check == CHECK_DIFFERENT ? REASON_ALIASING_CHANGED : reason;
}

Event miss_of_guard(const Segment *segment, uint32_t index, PyObject *found) {
    if (index == segment->guards.count) {
        Event event = miss_at(segment->start, REASON_ALIASING_CHANGED);
        event.detail = PyUnicode_FromString("each object that is written differs from the others that are read");
        say(&event, PyUnicode_FromString("the objects written"), PyUnicode_FromString("distinct"),
            PyUnicode_FromString("aliased"));
        return event;
    }
    Event event = miss_at(site_of_guard(segment, index), REASON_VALUE_CHANGED);
    event.model_code = segment->notes.items[index].model_site.code;
    event.model_instruction = segment->notes.items[index].model_site.instruction;
    note_guarded_value(segment, index, found);
    event.detail = guard_text(segment, index);
    describe_change(&event, segment, &segment->guards.items[index], source_text(segment, index), found);
    event.reason = finer_reason(segment, &segment->guards.items[index], found, event.reason);
    return event;
}

static bool is_named(const Statement *statement, const char *name) {
    return statement->name != NULL && strcmp(statement->name, name) == 0;
}

static PyObject *computation_text(const Segment *segment, const Statement *statement, int depth);

/* A symbolic scalar by where it comes from, since its number means nothing outside `sir`. */
static PyObject *scalar_text(const Segment *segment, Operand operand, int depth) {
    enum { DEEPEST_COMPUTATION = 4 };
    const Node *node = &segment->nodes.items[Py_MAX(operand, 0)];
    if (node->kind != NODE_VARIABLE || depth > DEEPEST_COMPUTATION) {
        return operand_text(segment, operand);
    }
    if (!node->from_statement) {
        return source_text(segment, (uint32_t)node->maker);
    }
    const Statement *maker = &segment->statements.items[node->maker];
    const Part *parts = segment->parts.items + maker->first_part;
    PyObject *text = computation_text(segment, maker, depth + 1);
    for (uint32_t i = 1; i < maker->part_count; i++) {
        if (parts[i].kind == PART_VARIABLE && parts[i].number == operand) {
            return compose("%U[%d]", text, (int)i - 1);
        }
    }
    return text;
}

static PyObject *computation_text(const Segment *segment, const Statement *statement, int depth) {
    if (statement->kind != STATEMENT_SCALAR || segment->constants.items[~statement->keywords] != NULL) {
        return statement_text(segment, statement);
    }
    PyObject *items = PyList_New(0);
    for (uint32_t i = 0; i < statement->operand_count; i++) {
        append_new(&items, scalar_text(segment, segment->operands.items[statement->first_operand + i], depth));
    }
    return compose("%U(%U)", statement_name(segment, statement), join_new(", ", items));
}

static bool reads_a_size(const Statement *statement) {
    return is_named(statement, "shape") || is_named(statement, "size") || is_named(statement, "__len__") ||
           is_named(statement, "numel");
}

static bool has_symbolic_inputs(const Segment *segment) {
    for (uint32_t i = 0; i < segment->guards.count; i++) {
        const Guard *guard = &segment->guards.items[i];
        bool is_variable = guard->check == CHECK_TYPE && segment->nodes.items[guard->target].kind == NODE_VARIABLE;
        if (is_variable || (guard->check == CHECK_ARRAY && guard->other != 0)) {
            return true;
        }
    }
    return false;
}

/* The statement that gave the first of the scalars from which this one computes; otherwise itself. */
static const Statement *first_cause(const Segment *segment, const Statement *statement) {
    for (uint32_t i = 0; statement->kind == STATEMENT_SCALAR && i < statement->operand_count;) {
        const Node *node = &segment->nodes.items[Py_MAX(segment->operands.items[statement->first_operand + i], 0)];
        bool leads_on = node->kind == NODE_VARIABLE && node->from_statement;
        statement = leads_on ? &segment->statements.items[node->maker] : statement;
        i = leads_on ? 0 : i + 1;
    }
    return statement;
}

/* The reason for a change in each property of an array, other than its sizes and dtype, that a statement may read. */
static const struct {
    const char *name;
    Reason reason;
} properties[] = {
    {"stride", REASON_STRIDE_CHANGED},
    {"strides", REASON_STRIDE_CHANGED},
    {"is_contiguous", REASON_STRIDE_CHANGED},
    {"storage_offset", REASON_STRIDE_CHANGED},
    {"requires_grad", REASON_REQUIRES_GRAD_CHANGED},
    {"stop_gradient", REASON_REQUIRES_GRAD_CHANGED},
    {"device", REASON_DEVICE_CHANGED},
    {"place", REASON_DEVICE_CHANGED},
    {"is_cuda", REASON_DEVICE_CHANGED},
    {"is_cpu", REASON_DEVICE_CHANGED},
    {"is_meta", REASON_DEVICE_CHANGED},
    {"is_inference", REASON_INFERENCE_MODE_CHANGED},
    {"layout", REASON_LAYOUT_CHANGED},
    {"is_sparse", REASON_LAYOUT_CHANGED},
    {"is_nested", REASON_LAYOUT_CHANGED},
};

static Reason reason_for(const Segment *segment, const Statement *statement) {
    const Statement *cause = first_cause(segment, statement);
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        if (is_named(cause, properties[i].name)) {
            return properties[i].reason;
        }
    }
    bool splits = cause->kind == STATEMENT_OPERATION && cause->part_count > 0 &&
                  segment->parts.items[cause->first_part].kind == PART_SEQUENCE;
    /* Unless an input is symbolic, the guards have fixed all else that a size could depend on. */
    if ((splits || reads_a_size(cause)) && !has_symbolic_inputs(segment)) {
        return REASON_DATA_DEPENDENT_SHAPE;
    }
    if (reads_a_size(statement) || splits) {
        return REASON_SHAPE_CHANGED;
    }
    return is_named(statement, "dtype") ? REASON_DTYPE_CHANGED : REASON_VALUE_CHANGED;
}

Event miss_of_statement(const Segment *segment, uint32_t index, PyObject *result) {
    const Statement *statement = &segment->statements.items[index];
    Event event = miss_at(statement->site, reason_for(segment, statement));
    PyObject *source = computation_text(segment, statement, 0);
    if (statement->part_count == 0) {
        say(&event, source, PyUnicode_FromString("not needed"), value_text(result));
        return event;
    }
    event.detail = compose("%U == %U", Py_XNewRef(source), result_text(segment, statement, false));
    const Part *parts = segment->parts.items + statement->first_part;
    bool same_type = parts->kind == PART_SEQUENCE && (PyObject *)Py_TYPE(result) == parts->expected;
    if (same_type && statement->kind == STATEMENT_OPERATION && Py_SIZE(result) != parts->number) {
        say(&event, compose("len(%U)", source), compose("%d", parts->number), compose("%d", (int)Py_SIZE(result)));
        return event;
    }
    bool same_rank = same_type && reads_a_size(statement) && Py_SIZE(result) == parts->number;
    for (int i = 0; same_rank && i < parts->number; i++) {
        PyObject *size = PySequence_Fast_ITEMS(result)[i];
        if (parts[i + 1].kind == PART_CONSTANT && !same_constant(parts[i + 1].expected, size)) {
            event.dimension = i;
            say(&event, compose("%U[%d]", source, i), value_text(parts[i + 1].expected), value_text(size));
            return event;
        }
    }
    say(&event, source, result_text(segment, statement, false), value_text(result));
    return event;
}
