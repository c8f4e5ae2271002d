#include "translator/graph/rebuild.h"
#include "translator/record/builder.h"

enum { DEEPEST_ARGUMENT = 32, MOST_SYMBOLIC_DIMENSIONS = 31 };

static bool is_sequence(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    if (!PyTuple_Check(value) && !PyList_Check(value)) {
        return false;
    }
    /* C code reads the items of a subclass directly or through these, so they must agree. */
    return class_is_frozen(type) || (wrapped_function(class_lookup(type, NAME(iter), NULL)) &&
                                     wrapped_function(class_lookup(type, NAME(len), NULL)));
}

/* A dtype or an array type given as a class, such as float or numpy.float32. */
static bool is_class_of_data(PyObject *value) {
    PyTypeObject *type = (PyTypeObject *)value;
    return PyType_Check(value) && (class_builtin_base(type) == type || library_nature(type) == NATURE_ARRAY);
}

static bool survey_array(SegmentBuilder *builder, PyObject *array, Survey *survey) {
    const Node *node = node_at(builder, register_of(builder, array));
    const Library *library = library_of_array(array);
    survey->library = survey->library != NULL ? survey->library : library;
    survey->libraries |= 1U << library->number;
    survey->has_unknown_array |= !node->known;
    if (library->table->boxed == NULL || node->measured || node->from_statement) {
        return true;
    }
    PyObject *metadata = array_metadata(array);
    Py_XDECREF(metadata);
    return metadata != NULL;
}

static bool survey_within(SegmentBuilder *builder, PyObject *value, Survey *survey, int depth) {
    if (is_atom(value)) {
        return true;
    }
    Nature nature = library_nature(Py_TYPE(value));
    if (nature != NATURE_OTHER) {
        survey->has_unknown_array |= nature == NATURE_HANDLE && !PyLong_Check(value);
        return nature != NATURE_ARRAY || survey_array(builder, value, survey);
    }
    bool is_slice = PySlice_Check(value);
    if (depth > DEEPEST_ARGUMENT || (!is_slice && !is_sequence(value) && !PyDict_CheckExact(value))) {
        return is_class_of_data(value);
    }
    survey->has_container = true;
    PyObject *items = is_slice ? NULL : visible_items(builder, value);
    bool fits = is_slice || items != NULL;
    for (Py_ssize_t i = 0; fits && i < (is_slice ? 3 : PyTuple_GET_SIZE(items)); i++) {
        fits = survey_within(builder, is_slice ? referent_at(value, i) : PyTuple_GET_ITEM(items, i), survey, depth + 1);
    }
    Py_XDECREF(items);
    return fits;
}

bool survey_argument(SegmentBuilder *builder, PyObject *value, Survey *survey) {
    return survey_within(builder, value, survey, 0);
}

/* In a retrace, the replayed segment's next guard with this check; otherwise NULL. The replay has since changed the
 * arrays and the settings, so new guards on them are copied from its own. */
static const Guard *guard_of_the_replay(SegmentBuilder *builder, Check check) {
    Handover *handover = &builder->handover;
    while (is_retracing(builder) && handover->next_guard < handover->segment->guards.count) {
        const Guard *guard = &handover->segment->guards.items[handover->next_guard++];
        if (guard->check == check) {
            return guard;
        }
    }
    return NULL;
}

/* Guards on `getter(key)`, or on `getter()` if the key is NULL. Returns whether the answer is true. */
static bool guard_setting(SegmentBuilder *builder, PyObject *getter, PyObject *key) {
    const Guard *earlier = guard_of_the_replay(builder, CHECK_STATE);
    PyObject *value =
        earlier != NULL ? Py_NewRef(earlier->expected) : access_fetch(&(Access){ACCESS_QUERY, getter, key});
    if (value == NULL) {
        return false;
    }
    bool is_true = is_atom(value) && PyObject_IsTrue(value) > 0;
    builder->path = table_mix(builder->path, constant_hash(value));
    Guard guard = {ACCESS_QUERY, CHECK_STATE, .owner = add_constant(builder, getter),
                   .key = key == NULL ? 0 : add_constant(builder, key), .expected = value};
    if (is_builtin_function(getter) && PyCFunction_GET_FLAGS(getter) == METH_NOARGS) {
        guard.getter = PyCFunction_GET_FUNCTION(getter);
        guard.cached = PyCFunction_GET_SELF(getter);
    }
    add_guard(builder, guard, builder->path);
    return is_true;
}

/* Returns a bit for each of the settings that is true. */
static unsigned guard_settings(SegmentBuilder *builder, PyObject *getters, PyObject *key) {
    unsigned true_ones = 0;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(getters); i++) {
        true_ones |= guard_setting(builder, PyList_GET_ITEM(getters, i), key) ? 1U << i : 0;
    }
    return true_ones;
}

bool guard_library(SegmentBuilder *builder, const Library *library) {
    enum { AUTOCAST_IS_ON = 1U << 1 };
    unsigned bit = 1U << library->number;
    if (!(builder->libraries_guarded & bit)) {
        builder->libraries_guarded |= bit;
        guard_settings(builder, library->listeners, NULL);
        builder->libraries_in_a_mode |= guard_settings(builder, library->modes, NULL) ? bit : 0;
        bool casts = guard_settings(builder, library->settings, NULL) & AUTOCAST_IS_ON;
        for (Py_ssize_t i = 0; casts && i < PyList_GET_SIZE(library->autocast_devices); i++) {
            guard_settings(builder, library->autocast_getters, PyList_GET_ITEM(library->autocast_devices, i));
        }
    }
    if (!library->has_had_listeners) {
        library_has_listeners(library);
    }
    return !(builder->libraries_in_a_mode & bit);
}

static void guard_metadata(SegmentBuilder *builder, Register number, PyObject *array) {
    const Guard *earlier = guard_of_the_replay(builder, CHECK_ARRAY);
    Guard guard = {SOURCE_REGISTER, CHECK_ARRAY, .owner = number};
    PyObject *metadata = earlier != NULL ? handover_metadata(&builder->handover, earlier->owner, earlier->expected)
                                         : array_metadata(array);
    guard.expected = builder_made(builder, metadata);
    if (guard.expected == NULL) {
        return;
    }
    node_at(builder, number)->measured = true;
    PyObject *shape = PyTuple_GET_ITEM(guard.expected, 1);
    Py_ssize_t rank = shape == Py_None ? 0 : PyTuple_GET_SIZE(shape);
    uint64_t path = table_mix(node_at(builder, number)->path, rank);
    int first_symbol = builder->segment->scalar_symbols;
    builder->path = table_mix(builder->path, constant_hash(PyTuple_GET_ITEM(guard.expected, 0)));
    for (int i = 0; i < rank; i++) {
        PyObject *size = PyTuple_GET_ITEM(shape, i);
        bool varies = i < MOST_SYMBOLIC_DIMENSIONS && has_come_to_vary(builder, table_mix(path, i), size);
        guard.other |= varies ? 1 << i : 0;
        builder->segment->scalar_symbols += varies;
        builder->path = table_mix(builder->path, varies ? 0 : constant_hash(size));
    }
    if (add_guard(builder, guard, builder->path) != NULL) {
        builder->segment->notes.items[builder->segment->notes.count - 1].first_symbol = first_symbol;
    }
}

static Statement *add_statement(SegmentBuilder *builder, StatementKind kind, Operand callable, const Operand *operands,
                                Py_ssize_t count) {
    Segment *segment = builder->segment;
    uint32_t first_operand = segment->operands.count;
    for (Py_ssize_t i = 0; i < count; i++) {
        Operand *place = APPEND(builder, segment->operands);
        if (place != NULL) {
            *place = operands[i];
        }
    }
    Statement *statement = APPEND(builder, segment->statements);
    if (statement == NULL) {
        return NULL;
    }
    /* One instruction can make different statements: its own, or a check that fixes one of its operands. */
    PyObject *function = callable < 0 ? segment->constants.items[~callable] : NULL;
    builder->path = table_mix(builder->path, function == NULL ? 0 : callable_key(function));
    for (Py_ssize_t i = 0; kind == STATEMENT_SCALAR && i < count; i++) {
        builder->path = table_mix(builder->path, operands[i] > 0 ? node_at(builder, operands[i])->path : 0);
    }
    Site site = site_of(builder->executor->frame);
    builder->path = table_mix(table_mix(builder->path, (uintptr_t)site.code + kind), site.instruction);
    *statement = (Statement){kind,
                             .callable = callable,
                             .keywords = OPERAND_NULL,
                             .globals = OPERAND_NULL,
                             .first_operand = first_operand,
                             .operand_count = (uint32_t)count,
                             .first_part = segment->parts.count,
                             .first_release = builder->first_release,
                             .rechecks_end = segment->schedule.count,
                             .effects_end = segment->exit.count,
                             .site = site,
                             .approach = builder->path,
                             .departure = builder->path,
                             .lifetimes = builder->lifetimes};
    builder->recorder.attention |= segment->statements.count > MOST_STATEMENTS;
    return statement;
}

void retract_statements(SegmentBuilder *builder, uint32_t first) {
    Segment *segment = builder->segment;
    if (first < segment->statements.count) {
        builder->first_release = segment->statements.items[first].first_release;
        segment->statements.count = first;
    }
}

/* A temporary is read once, by the statement that it is built for, which releases it. */
static Operand add_temporary(SegmentBuilder *builder, StatementKind kind, PyObject *callable, const Operand *operands,
                             Py_ssize_t count) {
    Register target = add_node(builder, NODE_TEMPORARY, NULL, 0);
    Statement *statement = add_statement(builder, kind, add_constant(builder, callable), operands, count);
    if (statement == NULL) {
        return 0;
    }
    node_at(builder, target)->from_statement = true;
    node_at(builder, target)->maker = (int32_t)builder->segment->statements.count - 1;
    return statement->target = target;
}

static Operand argument_operand(SegmentBuilder *builder, PyObject *value);

typedef Operand OperandMaker(SegmentBuilder *builder, PyObject *value);

/* Fills `operands` from `values`. False if one cannot be described. */
static bool argument_operands(SegmentBuilder *builder, OperandMaker *operand_of, PyObject *const *values,
                              Py_ssize_t count, Operand *operands) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((operands[i] = operand_of(builder, values[i])) == 0) {
            return false;
        }
    }
    return true;
}

static Operand items_operand(SegmentBuilder *builder, PyObject *items, StatementKind kind) {
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    Operand *operands = PyMem_Malloc((count + 1) * sizeof(Operand)), result = 0;
    if (operands == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
    } else if (argument_operands(builder, argument_operand, PySequence_Fast_ITEMS(items), count, operands)) {
        bool is_fixed = kind == STATEMENT_TUPLE;
        for (Py_ssize_t i = 0; i < count; i++) {
            is_fixed &= operands[i] < 0 && !PyList_Check(PyTuple_GET_ITEM(items, i));
        }
        result = is_fixed ? add_constant(builder, items) : add_temporary(builder, kind, NULL, operands, count);
    }
    PyMem_Free(operands);
    return result;
}

static Operand slice_operand(SegmentBuilder *builder, PyObject *slice) {
    Operand parts[3];
    for (int i = 0; i < 3; i++) {
        PyObject *part = builder_read(&builder->recorder, &(Access){ACCESS_REFERENT, slice, .index = i});
        parts[i] = argument_operand(builder, part);
        Py_DECREF(part);
        if (parts[i] == 0) {
            return 0;
        }
    }
    if (parts[0] < 0 && parts[1] < 0 && parts[2] < 0) {
        return add_constant(builder, slice);
    }
    return add_temporary(builder, STATEMENT_CALL, (PyObject *)&PySlice_Type, parts, 3);
}

/* Describes a container by its items, even when it is from outside, so that the graph shows what the operation is
 * given. */
static Operand container_operand(SegmentBuilder *builder, PyObject *container) {
    PyObject *view = builder_open(&builder->recorder, container, OPEN_VIEW);
    PyObject *items = builder_made(builder, access_fetch(&(Access){ACCESS_CONTENTS, view}));
    StatementKind kind = PyList_CheckExact(container) ? STATEMENT_LIST : STATEMENT_TUPLE;
    Operand operand = items == NULL ? 0 : items_operand(builder, items, kind);
    if (operand != 0 && !PyTuple_CheckExact(container) && !PyList_CheckExact(container)) {
        Operand parts[] = {fixed_object(builder, (PyObject *)Py_TYPE(container)), operand};
        bool is_fixed = operand < 0 && parts[0] < 0 && PyTuple_Check(container);
        operand = is_fixed ? add_constant(builder, view)
                           : add_temporary(builder, STATEMENT_CALL, rebuilders[REBUILD_CONTAINER], parts, 2);
    }
    Py_XDECREF(items);
    Py_DECREF(view);
    return operand;
}

static Operand argument_operand(SegmentBuilder *builder, PyObject *value) {
    Register number = register_of(builder, value);
    const Node *node = node_at(builder, number);
    if (builder->failure != REASON_NONE) {
        return 0;
    }
    if (is_new_address(node)) {
        builder_obstacle(builder, "it computes with an id()");
    }
    if (node->is_array && node->kind == NODE_OUTSIDE && !node->measured) {
        guard_metadata(builder, number, value);
        return number;
    }
    if (is_atom(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE) {
        bool varies = (node->kind == NODE_OUTSIDE && !is_atom(value)) ||
                      (node->kind == NODE_VARIABLE && !node->pinned) ||
                      (node->kind == NODE_ADDRESS && !is_new_address(node));
        return varies ? number : add_constant(builder, node->original != NULL ? node->original : value);
    }
    if (PySlice_Check(value)) {
        return slice_operand(builder, value);
    }
    if (is_sequence(value) || PyDict_CheckExact(value)) {
        return container_operand(builder, value);
    }
    if (PyType_Check(value)) {
        return fixed_object(builder, value);
    }
    return is_container(value) || is_dictionary_view(value) ? 0 : number;
}

/* The segment's own objects have been published, unless it will never be replayed. */
static Operand object_operand(SegmentBuilder *builder, PyObject *value) {
    if (is_atom(value) || library_nature(Py_TYPE(value)) != NATURE_OTHER || PyType_Check(value)) {
        return argument_operand(builder, value);
    }
    Register number = register_of(builder, value);
    return number != 0 ? number : add_constant(builder, keeps_order(builder) ? value : Py_Ellipsis);
}

static Statement *add_call_with(SegmentBuilder *builder, OperandMaker *operand_of, StatementKind kind,
                                const Call *call) {
    enum { FEW = 16 };
    Operand few[FEW];
    Py_ssize_t size = call_size(call);
    Operand *operands = size <= FEW ? few : PyMem_Malloc(size * sizeof(Operand));
    if (operands == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
        return NULL;
    }
    uint32_t first = builder->segment->statements.count;
    Statement *statement = NULL;
    if (argument_operands(builder, operand_of, call->arguments, size, operands)) {
        bool is_class = PyType_Check(call->callable);
        Operand callable = is_class ? fixed_object(builder, call->callable) : add_constant(builder, call->callable);
        statement = add_statement(builder, kind, callable, operands, size);
    }
    if (operands != few) {
        PyMem_Free(operands);
    }
    if (statement != NULL) {
        statement->keywords = add_constant(builder, call->keywords);
    }
    if (statement == NULL || builder->failure != REASON_NONE) {
        retract_statements(builder, first);
        return NULL;
    }
    return statement;
}

Statement *add_call(SegmentBuilder *builder, StatementKind kind, const Call *call) {
    return add_call_with(builder, argument_operand, kind, call);
}

Statement *add_opaque_call(SegmentBuilder *builder, StatementKind kind, const Call *call) {
    publish_arguments(builder, call);
    return add_call_with(builder, object_operand, kind, call);
}
