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

static bool survey_array(Recording *recording, PyObject *array, Survey *survey) {
    const Node *node = node_at(recording, register_of(recording, array));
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

static bool survey_within(Recording *recording, PyObject *value, Survey *survey, int depth) {
    if (is_atom(value)) {
        return true;
    }
    Nature nature = library_nature(Py_TYPE(value));
    if (nature != NATURE_OTHER) {
        survey->has_unknown_array |= nature == NATURE_HANDLE;
        return nature != NATURE_ARRAY || survey_array(recording, value, survey);
    }
    bool is_slice = PySlice_Check(value);
    if (depth > DEEPEST_ARGUMENT || (!is_slice && !is_sequence(value) && !PyDict_CheckExact(value))) {
        return is_class_of_data(value);
    }
    survey->has_container = true;
    PyObject *items = is_slice ? NULL : visible_items(recording, value);
    bool fits = is_slice || items != NULL;
    for (Py_ssize_t i = 0; fits && i < (is_slice ? 3 : PyTuple_GET_SIZE(items)); i++) {
        fits =
            survey_within(recording, is_slice ? referent_at(value, i) : PyTuple_GET_ITEM(items, i), survey, depth + 1);
    }
    Py_XDECREF(items);
    return fits;
}

bool survey_argument(Recording *recording, PyObject *value, Survey *survey) {
    return survey_within(recording, value, survey, 0);
}

/* A replay has since changed the arrays and the settings, so its guards on them stand in for new ones. */
static const Guard *guard_of_the_replay(Recording *recording, Check check) {
    Handover *handover = &recording->handover;
    while (is_catching_up(recording) && handover->next_guard < handover->segment->guards.count) {
        const Guard *guard = &handover->segment->guards.items[handover->next_guard++];
        if (guard->check == check) {
            return guard;
        }
    }
    return NULL;
}

static bool guard_settings(Recording *recording, PyObject *getters) {
    bool any_true = false;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(getters); i++) {
        PyObject *getter = PyList_GET_ITEM(getters, i);
        const Guard *earlier = guard_of_the_replay(recording, CHECK_STATE);
        PyObject *value =
            earlier != NULL ? Py_NewRef(earlier->expected) : access_fetch(&(Access){ACCESS_QUERY, getter});
        if (value != NULL) {
            any_true |= is_atom(value) && PyObject_IsTrue(value) > 0;
            recording->path = table_mix(recording->path, constant_hash(value));
            Guard guard = {ACCESS_QUERY, CHECK_STATE, .owner = add_constant(recording, getter), .expected = value};
            if (is_builtin_function(getter) && PyCFunction_GET_FLAGS(getter) == METH_NOARGS) {
                guard.getter = PyCFunction_GET_FUNCTION(getter);
                guard.cached = PyCFunction_GET_SELF(getter);
            }
            add_guard(recording, guard, recording->path);
        }
    }
    return any_true;
}

bool guard_library(Recording *recording, const Library *library) {
    unsigned bit = 1U << library->number;
    if (!(recording->libraries_guarded & bit)) {
        recording->libraries_guarded |= bit;
        recording->libraries_in_a_mode |= guard_settings(recording, library->modes) ? bit : 0;
        guard_settings(recording, library->settings);
    }
    return !(recording->libraries_in_a_mode & bit);
}

static void guard_metadata(Recording *recording, Register number, PyObject *array) {
    const Guard *earlier = guard_of_the_replay(recording, CHECK_ARRAY);
    Guard guard = {SOURCE_REGISTER, CHECK_ARRAY, .owner = number};
    PyObject *metadata = earlier != NULL ? handover_metadata(&recording->handover, earlier->owner, earlier->expected)
                                         : array_metadata(array);
    guard.expected = recording_made(recording, metadata);
    if (guard.expected == NULL) {
        return;
    }
    node_at(recording, number)->measured = true;
    PyObject *shape = PyTuple_GET_ITEM(guard.expected, 1);
    Py_ssize_t rank = shape == Py_None ? 0 : PyTuple_GET_SIZE(shape);
    uint64_t path = table_mix(node_at(recording, number)->path, rank);
    int first_symbol = recording->segment->scalar_symbols;
    recording->path = table_mix(recording->path, constant_hash(PyTuple_GET_ITEM(guard.expected, 0)));
    for (int i = 0; i < rank; i++) {
        PyObject *size = PyTuple_GET_ITEM(shape, i);
        bool varies = i < MOST_SYMBOLIC_DIMENSIONS && has_come_to_vary(recording, table_mix(path, i), size);
        guard.other |= varies ? 1 << i : 0;
        recording->segment->scalar_symbols += varies;
        recording->path = table_mix(recording->path, varies ? 0 : constant_hash(size));
    }
    if (add_guard(recording, guard, recording->path) != NULL) {
        recording->segment->notes.items[recording->segment->notes.count - 1].first_symbol = first_symbol;
    }
}

static Statement *add_statement(Recording *recording, StatementKind kind, Operand callable, const Operand *operands,
                                Py_ssize_t count) {
    Segment *segment = recording->segment;
    uint32_t first_operand = segment->operands.count;
    for (Py_ssize_t i = 0; i < count; i++) {
        Operand *place = APPEND(recording, segment->operands);
        if (place != NULL) {
            *place = operands[i];
        }
    }
    Statement *statement = APPEND(recording, segment->statements);
    if (statement == NULL) {
        return NULL;
    }
    /* One instruction can make different statements: its own, or a check that fixes one of its operands. */
    PyObject *function = callable < 0 ? segment->constants.items[~callable] : NULL;
    recording->path = table_mix(recording->path, function == NULL ? 0 : callable_key(function));
    for (Py_ssize_t i = 0; kind == STATEMENT_SCALAR && i < count; i++) {
        recording->path = table_mix(recording->path, operands[i] > 0 ? node_at(recording, operands[i])->path : 0);
    }
    Site site = site_of(recording->executor->frame);
    recording->path = table_mix(table_mix(recording->path, (uintptr_t)site.code + kind), site.instruction);
    *statement = (Statement){kind,
                             .callable = callable,
                             .keywords = OPERAND_NULL,
                             .globals = OPERAND_NULL,
                             .first_operand = first_operand,
                             .operand_count = (uint32_t)count,
                             .first_part = segment->parts.count,
                             .first_release = recording->first_release,
                             .rechecks_end = segment->schedule.count,
                             .effects_end = segment->exit.count,
                             .site = site,
                             .approach = recording->path,
                             .departure = recording->path,
                             .lifetimes = recording->lifetimes};
    recording->recorder.attention |= segment->statements.count > MOST_STATEMENTS;
    return statement;
}

void retract_statements(Recording *recording, uint32_t first) {
    Segment *segment = recording->segment;
    if (first < segment->statements.count) {
        recording->first_release = segment->statements.items[first].first_release;
        segment->statements.count = first;
    }
}

/* A temporary is read once, by the statement that it is built for, which releases it. */
static Operand add_temporary(Recording *recording, StatementKind kind, PyObject *callable, const Operand *operands,
                             Py_ssize_t count) {
    Register target = add_node(recording, NODE_TEMPORARY, NULL, 0);
    Statement *statement = add_statement(recording, kind, add_constant(recording, callable), operands, count);
    if (statement == NULL) {
        return 0;
    }
    node_at(recording, target)->from_statement = true;
    node_at(recording, target)->maker = (int32_t)recording->segment->statements.count - 1;
    return statement->target = target;
}

static Operand argument_operand(Recording *recording, PyObject *value);

/* Fills `operands` from `values`. False if one cannot be described. */
static bool argument_operands(Recording *recording, PyObject *const *values, Py_ssize_t count, Operand *operands) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if ((operands[i] = argument_operand(recording, values[i])) == 0) {
            return false;
        }
    }
    return true;
}

static Operand items_operand(Recording *recording, PyObject *items, StatementKind kind) {
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    Operand *operands = PyMem_Malloc((count + 1) * sizeof(Operand)), result = 0;
    if (operands == NULL) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
    } else if (argument_operands(recording, PySequence_Fast_ITEMS(items), count, operands)) {
        bool is_fixed = kind == STATEMENT_TUPLE;
        for (Py_ssize_t i = 0; i < count; i++) {
            is_fixed &= operands[i] < 0 && !PyList_Check(PyTuple_GET_ITEM(items, i));
        }
        result = is_fixed ? add_constant(recording, items) : add_temporary(recording, kind, NULL, operands, count);
    }
    PyMem_Free(operands);
    return result;
}

static Operand slice_operand(Recording *recording, PyObject *slice) {
    Operand parts[3];
    for (int i = 0; i < 3; i++) {
        PyObject *part = recording_read(&recording->recorder, &(Access){ACCESS_REFERENT, slice, .index = i});
        parts[i] = argument_operand(recording, part);
        Py_DECREF(part);
        if (parts[i] == 0) {
            return 0;
        }
    }
    return parts[0] < 0 && parts[1] < 0 && parts[2] < 0
               ? add_constant(recording, slice)
               : add_temporary(recording, STATEMENT_CALL, (PyObject *)&PySlice_Type, parts, 3);
}

/* By its items, even when it is from outside, so that the graph shows what the operation is given. */
static Operand container_operand(Recording *recording, PyObject *container) {
    PyObject *view = recording_open(&recording->recorder, container, OPEN_VIEW);
    PyObject *items = recording_made(recording, access_fetch(&(Access){ACCESS_CONTENTS, view}));
    StatementKind kind = PyList_CheckExact(container) ? STATEMENT_LIST : STATEMENT_TUPLE;
    Operand operand = items == NULL ? 0 : items_operand(recording, items, kind);
    if (operand != 0 && !PyTuple_CheckExact(container) && !PyList_CheckExact(container)) {
        Operand parts[] = {fixed_object(recording, (PyObject *)Py_TYPE(container)), operand};
        bool is_fixed = operand < 0 && parts[0] < 0 && PyTuple_Check(container);
        operand = is_fixed ? add_constant(recording, view)
                           : add_temporary(recording, STATEMENT_CALL, rebuilders[REBUILD_CONTAINER], parts, 2);
    }
    Py_XDECREF(items);
    Py_DECREF(view);
    return operand;
}

static Operand argument_operand(Recording *recording, PyObject *value) {
    Register number = register_of(recording, value);
    const Node *node = node_at(recording, number);
    if (recording->failure != REASON_NONE) {
        return 0;
    }
    if (is_new_address(node)) {
        recording_obstacle(recording, "it computes with an id()");
    }
    if (node->is_array && node->kind == NODE_OUTSIDE && !node->measured) {
        guard_metadata(recording, number, value);
        return number;
    }
    if (is_atom(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE) {
        bool varies = (node->kind == NODE_OUTSIDE && !is_atom(value)) ||
                      (node->kind == NODE_VARIABLE && !node->pinned) ||
                      (node->kind == NODE_ADDRESS && !is_new_address(node));
        return varies ? number : add_constant(recording, node->original != NULL ? node->original : value);
    }
    if (PySlice_Check(value)) {
        return slice_operand(recording, value);
    }
    if (is_sequence(value) || PyDict_CheckExact(value)) {
        return container_operand(recording, value);
    }
    return PyType_Check(value)                                ? fixed_object(recording, value)
           : is_container(value) || is_dictionary_view(value) ? 0
                                                              : number;
}

Statement *add_call(Recording *recording, StatementKind kind, const Call *call) {
    enum { FEW = 16 };
    Operand few[FEW];
    Py_ssize_t size = call_size(call);
    Operand *operands = size <= FEW ? few : PyMem_Malloc(size * sizeof(Operand));
    if (operands == NULL) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
        return NULL;
    }
    uint32_t first = recording->segment->statements.count;
    Statement *statement = NULL;
    if (argument_operands(recording, call->arguments, size, operands)) {
        bool is_class = PyType_Check(call->callable);
        Operand callable = is_class ? fixed_object(recording, call->callable) : add_constant(recording, call->callable);
        statement = add_statement(recording, kind, callable, operands, size);
    }
    if (operands != few) {
        PyMem_Free(operands);
    }
    if (statement != NULL) {
        statement->keywords = add_constant(recording, call->keywords);
    }
    if (statement == NULL || recording->failure != REASON_NONE) {
        retract_statements(recording, first);
        return NULL;
    }
    return statement;
}
