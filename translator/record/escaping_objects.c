/* An object that was made during the segment and is still reachable at its end is described by what it then holds.
 * So the recorder need not follow how it got that way, and objects that do not escape cost a replay nothing. */
#include "translator/graph/rebuild.h"
#include "translator/record/builder.h"
#include "vm/generator.h"
#include "vm/references.h"

#include <structmember.h>

enum { DEEPEST_DESCRIPTION = 200, IN_PROGRESS = INT32_MAX };

static Operand give_up(Description *description, const char *obstacle) {
    builder_obstacle(description->builder, obstacle);
    return OPERAND_NULL;
}

static bool has_given_up(const Description *description) {
    return description->builder->segment->obstacle != NULL || description->builder->failure != REASON_NONE;
}

Description description_begin(SegmentBuilder *builder) {
    return (Description){builder, .kept = builder_made(builder, PyList_New(0)),
                         .cells = builder_made(builder, PyList_New(0)),
                         .iterators = builder_made(builder, PyList_New(0))};
}

PyObject *description_end(Description *description) {
    Py_XDECREF(description->cells);
    Py_XDECREF(description->iterators);
    table_clear(&description->described);
    table_clear(&description->filling);
    return description->kept;
}

Statement *add_exit_statement(Description *description, StatementKind kind, PyObject *callable, const Operand *operands,
                              size_t count) {
    SegmentBuilder *builder = description->builder;
    Segment *segment = builder->segment;
    Statement made = {kind, .callable = add_constant(builder, callable), .keywords = OPERAND_NULL,
                      .first_operand = segment->operands.count, .operand_count = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        Operand *place = APPEND(builder, segment->operands);
        if (place != NULL) {
            *place = operands[i];
        }
    }
    Statement *statement = APPEND(builder, segment->exit);
    if (statement != NULL) {
        *statement = made;
    }
    return statement;
}

static Operand make(Description *description, StatementKind kind, PyObject *callable, const Operand *operands,
                    size_t count) {
    Register target = add_node(description->builder, NODE_TEMPORARY, NULL, 0);
    Statement *statement = add_exit_statement(description, kind, callable, operands, count);
    if (statement == NULL) {
        return OPERAND_NULL;
    }
    node_at(description->builder, target)->maker = -(int32_t)description->builder->segment->exit.count;
    return statement->target = target;
}

#define OPERANDS(...) (Operand[]){__VA_ARGS__}, COUNT_OF(((Operand[]){__VA_ARGS__}))
#define MAKE(description, callable, ...)                                                                               \
    make(description, STATEMENT_CALL, (PyObject *)(callable), OPERANDS(__VA_ARGS__))
#define DO(description, callable, ...) add_exit_statement(description, STATEMENT_CALL, callable, OPERANDS(__VA_ARGS__))

static void remember(Description *description, PyObject *object, Operand operand) {
    if (PyList_Append(description->kept, object) < 0) {
        builder_made(description->builder, NULL);
    }
    builder_put(description->builder, &description->described, (uintptr_t)object, (uint32_t)operand);
}

static Operand constant(Description *description, PyObject *value) {
    return add_constant(description->builder, value);
}

/* Steals `value`, which has just been made. */
static Operand describe_new(Description *description, PyObject *value) {
    if (builder_made(description->builder, value) == NULL) {
        return OPERAND_NULL;
    }
    Operand operand = describe(description, value);
    Py_DECREF(value);
    return operand;
}

/* A statement of `kind` whose operands are the items of a tuple. */
static Operand make_from(Description *description, StatementKind kind, PyObject *callable, PyObject *items) {
    Py_ssize_t count = items == NULL ? 0 : PyTuple_GET_SIZE(items);
    Operand *operands = items == NULL ? NULL : PyMem_Malloc((count + 1) * sizeof(Operand));
    if (operands == NULL) {
        builder_made(description->builder, NULL);
        return OPERAND_NULL;
    }
    bool is_fixed = kind == STATEMENT_TUPLE;
    for (Py_ssize_t i = 0; i < count; i++) {
        operands[i] = describe(description, PyTuple_GET_ITEM(items, i));
        is_fixed &= operands[i] < 0;
    }
    Operand operand = is_fixed ? constant(description, items) : make(description, kind, callable, operands, count);
    PyMem_Free(operands);
    return operand;
}

/* Like make_from(), and steals the tuple. */
static Operand make_from_new(Description *description, StatementKind kind, PyObject *callable, PyObject *items) {
    Operand operand = make_from(description, kind, callable, items);
    Py_XDECREF(items);
    return operand;
}

static Operand describe_items(Description *description, PyObject *container) {
    return make_from_new(description, STATEMENT_TUPLE, NULL, access_fetch(&(Access){ACCESS_CONTENTS, container}));
}

static Operand class_of(Description *description, PyObject *object) {
    return fixed_object(description->builder, (PyObject *)Py_TYPE(object));
}

static void describe_field(Description *description, Operand target, PyObject *object, PyObject *field) {
    PyObject *value = access_fetch(&(Access){ACCESS_DESCRIPTOR, object, field});
    /* The fields of C types read as None when they are empty. */
    bool is_slot =
        Py_IS_TYPE(field, &PyMemberDescr_Type) && ((PyMemberDescrObject *)field)->d_member->type == T_OBJECT_EX;
    if (value != NULL && (value != Py_None || is_slot || PyFunction_Check(object))) {
        Operand operand = describe(description, value);
        /* The descriptor of a slot would keep its class alive. */
        PyTypeObject *owner = PyDescr_TYPE(field);
        Access lookup = {ACCESS_CLASS_ITEM, (PyObject *)owner, PyDescr_NAME(field)};
        Py_XDECREF(class_is_frozen(owner) ? NULL : builder_read(&description->builder->recorder, &lookup));
        Operand descriptor = describe(description, field);
        DO(description, rebuilders[REBUILD_FIELD], descriptor, target, operand);
    }
    Py_XDECREF(value);
}

static void describe_named_fields(Description *description, Operand target, PyObject *object, PyTypeObject *owner,
                                  const char *const *names, size_t count) {
    for (size_t i = 0; i < count; i++) {
        PyObject *field = PyObject_GetAttrString((PyObject *)owner, names[i]);
        if (builder_made(description->builder, field) != NULL) {
            describe_field(description, target, object, field);
            Py_DECREF(field);
        }
    }
}

/* The instance's dictionary, its __slots__, and the members of its C bases. */
static void describe_attributes(Description *description, Operand target, PyObject *object) {
    PyObject *namespace = access_fetch(&(Access){ACCESS_NAMESPACE, object});
    if (namespace != NULL && (PyDict_GET_SIZE(namespace) > 0 || Py_REFCNT(namespace) > 2 || description->publishes)) {
        Operand operand = describe(description, namespace);
        DO(description, rebuilders[REBUILD_NAMESPACE], target, operand);
    }
    Py_XDECREF(namespace);
    PyObject *order = Py_TYPE(object)->tp_mro, *name, *field;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(order); i++) {
        PyTypeObject *class = (PyTypeObject *)PyTuple_GET_ITEM(order, i);
        PyObject *items = class->tp_members == NULL || class->tp_members->name == NULL ? NULL : PyType_GetDict(class);
        for (Py_ssize_t position = 0; items != NULL && PyDict_Next(items, &position, &name, &field);) {
            if (Py_IS_TYPE(field, &PyMemberDescr_Type) && PyDescr_TYPE(field) == class &&
                !(((PyMemberDescrObject *)field)->d_member->flags & READONLY)) {
                describe_field(description, target, object, field);
            }
        }
        Py_XDECREF(items);
    }
}

bool iterates_alike(PyObject *set, PyObject *other) {
    PyObject *first = access_fetch(&(Access){ACCESS_CONTENTS, set});
    PyObject *second = other == NULL ? NULL : access_fetch(&(Access){ACCESS_CONTENTS, other});
    bool alike = first != NULL && second != NULL && PyTuple_GET_SIZE(first) == PyTuple_GET_SIZE(second);
    for (Py_ssize_t i = 0; alike && i < PyTuple_GET_SIZE(first); i++) {
        alike = PyTuple_GET_ITEM(first, i) == PyTuple_GET_ITEM(second, i);
    }
    Py_XDECREF(first);
    Py_XDECREF(second);
    PyErr_Clear();
    return alike;
}

static bool is_remade_alike(PyObject *set, PyObject *items) {
    OWNED remade = PySet_New(items);
    return iterates_alike(set, remade);
}

/* A set's order depends on its history. One of two ways of making it nearly always gives the same. */
static Operand describe_set_items(Description *description, PyObject *set) {
    PyObject *items = builder_made(description->builder, access_fetch(&(Access){ACCESS_CONTENTS, set}));
    if (items == NULL) {
        return OPERAND_NULL;
    }
    Operand operand;
    if (!is_constant(items) || differs_at_each_replay(description->builder, items) || is_remade_alike(set, items)) {
        operand = make_from(description, STATEMENT_TUPLE, NULL, items);
    } else {
        PyObject *copy = PySet_New(set);
        operand = copy != NULL && is_remade_alike(set, copy)
                      ? constant(description, copy)
                      : give_up(description, "it keeps a set whose order cannot be reproduced");
        Py_XDECREF(copy);
    }
    Py_DECREF(items);
    return operand;
}

static void describe_contents(Description *description, Operand target, PyObject *object) {
    if (PyExceptionInstance_Check(object)) {
        static const char *const names[] = {"args", "__traceback__", "__context__", "__cause__"};
        describe_named_fields(description, target, object, (PyTypeObject *)PyExc_BaseException, names, COUNT_OF(names));
    } else if (PySet_Check(object)) {
        Operand items = describe_set_items(description, object);
        DO(description, OBJECT(set_update), target, items);
    } else if (PyObject_TypeCheck(object, TYPE(deque))) {
        Operand items = describe_items(description, object);
        Operand limit = describe_new(description, PyObject_GetAttrString(object, "maxlen"));
        DO(description, class_lookup(TYPE(deque), NAME(init), NULL), target, items, limit);
    } else if (is_container(object) && container_length(object) > 0) {
        Operand items = describe_items(description, object);
        DO(description, rebuilders[REBUILD_FILL], target, items);
    }
}

/* Describes an object that can be made empty and then filled. It exists before its contents are described, so it may
 * be part of a cycle. */
static Operand describe_mutable(Description *description, PyObject *object) {
    Operand target = MAKE(description, rebuilders[REBUILD_EMPTY], class_of(description, object));
    remember(description, object, target);
    describe_contents(description, target, object);
    describe_attributes(description, target, object);
    return target;
}

static Operand describe_function(Description *description, PyObject *object) {
    PyFunctionObject *function = (PyFunctionObject *)object;
    PyObject *closure = function->func_closure == NULL ? Py_None : function->func_closure;
    Operand target = make_from_new(
        description, STATEMENT_CALL, (PyObject *)&PyFunction_Type,
        PyTuple_Pack(5, function->func_code, function->func_globals, function->func_name, Py_None, closure));
    remember(description, object, target);
    const char *names[8] = {"__qualname__"};
    size_t count = 1;
    names[count] = "__defaults__", count += function->func_defaults != NULL;
    names[count] = "__kwdefaults__", count += function->func_kwdefaults != NULL;
    names[count] = "__annotations__", count += function->func_annotations != NULL;
#if PYTHON_AT_LEAST(14)
    names[count] = "__annotate__", count += function->func_annotate != NULL && function->func_annotations == NULL;
#endif
    for (size_t i = 0; i < count; i++) {
        PyObject *fields = PyType_GetDict(&PyFunction_Type);
        describe_field(description, target, object, PyDict_GetItemString(fields, names[i]));
        Py_DECREF(fields);
    }
    describe_attributes(description, target, object);
    return target;
}

FrameImage describe_frame(Description *description, Frame *frame) {
    SegmentBuilder *builder = description->builder;
    FrameImage image = {frame->code,          frame->current,   frame->next,
                        frame->top,           frame->on_return, frame->retry_depth,
                        frame->returns_none,  frame->retrying,  .generator = OPERAND_NULL,
                        .depth = frame->depth};
    Operand *slots = PyMem_Malloc(frame->top * sizeof(Operand));
    for (int i = 0; slots != NULL && i < frame->top; i++) {
        uint32_t origin = frame->origins == NULL ? 0 : frame->origins[i];
        bool is_owner = i == SLOT_SUBJECT && frame->resumed;
        if (origin == origin_of(frame->depth, i)) {
            slots[i] = OPERAND_KEEP;
        } else if (origin != 0) {
            slots[i] = slots_pass_through(builder, origin);
        } else {
            slots[i] = is_owner ? OPERAND_NULL : describe(description, *frame_slot(frame, i));
        }
    }
    image.first_operand = builder->segment->operands.count;
    for (int i = 0; i < frame->top; i++) {
        Operand *place =
            slots == NULL ? (Operand *)builder_made(builder, NULL) : APPEND(builder, builder->segment->operands);
        if (place != NULL) {
            *place = slots[i];
        }
    }
    PyMem_Free(slots);
    return image;
}

static Operand describe_generator(Description *description, PyObject *shell) {
    SegmentBuilder *builder = description->builder;
    Generator *generator = generator_of(shell);
    FrameImage image = generator == NULL ? (FrameImage){0} : describe_frame(description, generator_frame(generator));
    image.started = generator != NULL && generator_has_started(generator);
    PyObject *names =
        Py_BuildValue("(NN)", PyObject_GetAttr(shell, NAME(name)), PyObject_GetAttr(shell, NAME(qualname)));
    Operand target = make_from_new(description, STATEMENT_GENERATOR, NULL, names);
    FrameImage *stored = APPEND(builder, builder->segment->images);
    if (stored != NULL) {
        *stored = image;
        builder->segment->exit.items[builder->segment->exit.count - 1].image = builder->segment->images.count - 1;
    }
    return target;
}

/* Whether the dict has its final contents by the time that a replay makes an iterator over it. */
static bool is_complete(Description *description, PyObject *dictionary) {
    const SegmentBuilder *builder = description->builder;
    const Node *node = node_at(builder, register_of(builder, dictionary));
    if (node->published) {
        return node->shadow != 0 && !builder->shadows.items[node->shadow - 1].has_pending_writes;
    }
    return node->kind == NODE_OUTSIDE ? !node->written : table_get(&description->filling, (uintptr_t)dictionary) == 0;
}

PyObject *method_that_makes(PyObject *view) {
    const char *name = PyDictKeys_Check(view) ? "keys" : PyDictItems_Check(view) ? "items" : "values";
    bool is_ordered = Py_TYPE(view)->tp_base != &PyBaseObject_Type;
    return PyObject_GetAttrString((PyObject *)(is_ordered ? &PyODict_Type : &PyDict_Type), name);
}

/* Steals `method`, which has just been looked up. */
static Operand describe_view(Description *description, PyObject *dictionary, PyObject *method) {
    method = builder_made(description->builder, method);
    Operand operand = describe(description, dictionary);
    operand = MAKE(description, method, operand);
    Py_XDECREF(method);
    return operand;
}

/* `remaining` is the list of what the iterator has yet to give. */
static Operand describe_dictionary_iterator(Description *description, PyObject *iterator, PyObject *remaining) {
    PyObject *dictionary = referent_at(iterator, 0);
    if (dictionary == NULL || !PyDict_Check(dictionary)) {
        return MAKE(description, OBJECT(iter), describe_new(description, PyTuple_New(0)));
    }
    if (!is_complete(description, dictionary)) {
        return give_up(description, "it keeps an iterator over a dict that it changes");
    }
    const char *name = Py_IS_TYPE(iterator, &PyDictIterKey_Type)     ? "keys"
                       : Py_IS_TYPE(iterator, &PyDictIterValue_Type) ? "values"
                                                                     : "items";
    Operand view = describe_view(description, dictionary, PyObject_GetAttrString((PyObject *)&PyDict_Type, name));
    Operand count = describe_new(description, PyLong_FromSsize_t(PyDict_GET_SIZE(dictionary) - Py_SIZE(remaining)));
    return MAKE(description, rebuilders[REBUILD_SKIPPING], view, count);
}

static bool is_dictionary_iterator(PyObject *object) {
    return Py_IS_TYPE(object, &PyDictIterKey_Type) || Py_IS_TYPE(object, &PyDictIterValue_Type) ||
           Py_IS_TYPE(object, &PyDictIterItem_Type);
}

/* Whether the object's __reduce__ gives the very objects that it holds. */
static bool reduces_faithfully(PyObject *object) {
    PyObject *types = PRELUDE(FAITHFULLY_REDUCED_TYPES);
    return is_dictionary_iterator(object) || PySequence_Contains(types, (PyObject *)Py_TYPE(object)) > 0;
}

static Operand describe_reduced(Description *description, PyObject *object) {
    PyObject *recipe = PyObject_CallMethod(object, "__reduce__", NULL);
    if (recipe == NULL) {
        PyErr_Clear();
        return give_up(description, "it keeps an iterator over a dict that it changes");
    }
    PyObject *arguments = PyTuple_GET_ITEM(recipe, 1);
    Operand target = is_dictionary_iterator(object)
                         ? describe_dictionary_iterator(description, object, PyTuple_GET_ITEM(arguments, 0))
                         : make_from(description, STATEMENT_CALL, PyTuple_GET_ITEM(recipe, 0), arguments);
    if (PyTuple_GET_SIZE(recipe) > 2 && PyTuple_GET_ITEM(recipe, 2) != Py_None) {
        PyObject *pending = PyTuple_Pack(2, object, PyTuple_GET_ITEM(recipe, 2));
        if (pending == NULL || PyList_Append(description->iterators, pending) < 0) {
            builder_made(description->builder, NULL);
        }
        Py_XDECREF(pending);
    }
    Py_DECREF(recipe);
    return target;
}

static Operand describe_referents(Description *description, PyObject *callable, PyObject *first, PyObject *second) {
    return make_from_new(description, STATEMENT_CALL, callable,
                         second == NULL ? PyTuple_Pack(1, first) : PyTuple_Pack(2, first, second));
}

static Operand describe_bound(Description *description, PyObject *object) {
    if (PyMethod_Check(object)) {
        return describe_referents(description, (PyObject *)&PyMethod_Type, PyMethod_GET_FUNCTION(object),
                                  PyMethod_GET_SELF(object));
    }
    if (Py_IS_TYPE(object, &PySuper_Type)) {
        return describe_referents(description, (PyObject *)&PySuper_Type, referent_at(object, 1),
                                  referent_at(object, 0));
    }
    if (!is_builtin_function(object)) {
        return describe_referents(description, rebuilders[REBUILD_BINDING], referent_at(object, 0),
                                  referent_at(object, 1));
    }
    PyObject *descriptor = descriptor_of_builtin(object);
    return descriptor == NULL ? constant(description, object)
                              : describe_referents(description, rebuilders[REBUILD_BINDING], descriptor,
                                                   ((PyCFunctionObject *)object)->m_self);
}

/* Describes an object that can only be made once its parts exist. */
static Operand describe_immutable(Description *description, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    if (is_nan(object)) {
        return MAKE(description, rebuilders[REBUILD_NUMBER], constant(description, object));
    }
    if (PyTuple_Check(object)) {
        Operand items = describe_items(description, object);
        if (type == &PyTuple_Type) {
            return items;
        }
        Operand target = MAKE(description, rebuilders[REBUILD_CONTAINER], class_of(description, object), items);
        remember(description, object, target);
        describe_attributes(description, target, object);
        return target;
    }
    if (PyMethod_Check(object) || is_builtin_function(object) || type == TYPE(method_wrapper) ||
        type == &PySuper_Type) {
        return describe_bound(description, object);
    }
    if (type == &PyFrozenSet_Type) {
        return MAKE(description, type, describe_set_items(description, object));
    }
    if (type == &PySlice_Type) {
        return make_from_new(description, STATEMENT_CALL, (PyObject *)type,
                             PyTuple_Pack(3, referent_at(object, 0), referent_at(object, 1), referent_at(object, 2)));
    }
    if (type == &PyDictProxy_Type) {
        return describe_referents(description, (PyObject *)type, referent_at(object, 0), NULL);
    }
    if (is_dictionary_view(object)) {
        return describe_view(description, referent_at(object, 0), method_that_makes(object));
    }
    PyObject *parts = type == &PyTraceBack_Type ? traceback_parts(object) : NULL;
    if (parts != NULL) {
        return make_from_new(description, STATEMENT_CALL, traceback_maker, parts);
    }
    if (type == &PyFunction_Type) {
        return describe_function(description, object);
    }
    if (type == &PyGen_Type) {
        return describe_generator(description, object);
    }
    if (reduces_faithfully(object)) {
        return describe_reduced(description, object);
    }
    return give_up(description, "it keeps an object whose state lives in C");
}

static bool is_prelude_namespace(PyObject *object) {
    return PyDict_CheckExact(object) && PyDict_GetItem(object, NAME(builtins)) == PRELUDE(BUILTINS);
}

bool is_permanent(PyObject *object) {
    bool is_of_the_prelude = PyFunction_Check(object) && is_prelude_namespace(PyFunction_GET_GLOBALS(object)) &&
                             PyFunction_GET_CLOSURE(object) == NULL;
    is_of_the_prelude |= object == OBJECT(new_object);
    return is_of_the_prelude || object == vm_missing || is_prelude_namespace(object) || PyCode_Check(object) ||
           PyModule_Check(object) || is_field(object) || Py_IS_TYPE(object, &PyMethodDescr_Type) ||
           Py_IS_TYPE(object, &PyWrapperDescr_Type) || Py_IS_TYPE(object, &PyClassMethodDescr_Type) ||
           library_nature(Py_TYPE(object)) == NATURE_VALUE;
}

bool needs_no_building(const SegmentBuilder *builder, PyObject *object) {
    bool is_a_value = is_atom(object) || (PyFrozenSet_CheckExact(object) && is_constant(object));
    return is_a_value ? !differs_at_each_replay(builder, object) : is_permanent(object);
}

static bool can_start_empty(PyObject *object) {
    PyTypeObject *base = class_builtin_base(Py_TYPE(object));
    return base == &PyBaseObject_Type || base == TYPE(namespace) || PyExceptionInstance_Check(object) ||
           (is_container(object) && !PyTuple_Check(object) && !PyFrozenSet_Check(object));
}

static Operand describe_own(Description *description, PyObject *object) {
    if (PyCell_Check(object)) {
        /* A function that calls itself is in its own cell, so cells are filled last. */
        Operand target = make(description, STATEMENT_CALL, (PyObject *)&PyCell_Type, NULL, 0);
        if (PyList_Append(description->cells, object) < 0) {
            builder_made(description->builder, NULL);
        }
        return target;
    }
    if (!can_start_empty(object)) {
        remember(description, object, IN_PROGRESS);
        return describe_immutable(description, object);
    }
    builder_put(description->builder, &description->filling, (uintptr_t)object, true);
    Operand target = describe_mutable(description, object);
    table_remove(&description->filling, (uintptr_t)object);
    return target;
}

Operand describe(Description *description, PyObject *value) {
    SegmentBuilder *builder = description->builder;
    if (value == NULL || has_given_up(description)) {
        return OPERAND_NULL;
    }
    Register number = register_of(builder, value);
    const Node *node = node_at(builder, number);
    if (node->kind == NODE_TOKEN && !node->from_statement) {
        return give_up(description, "it stores a context variable's token");
    }
    if (is_address_of_a_constant(node) && register_of(builder, node->contents) == 0) {
        return give_up(description, "it keeps the id() of a value that is guarded only to be equal");
    }
    if (is_new_address(node)) {
        return MAKE(description, OBJECT(id), describe(description, node->contents));
    }
    if (number != 0) {
        return number;
    }
    if (needs_no_building(builder, value)) {
        return constant(description, value);
    }
    if (PyType_Check(value)) {
        return fixed_object(builder, value);
    }
    Operand operand = (Operand)table_get(&description->described, (uintptr_t)value);
    if (operand == IN_PROGRESS || description->depth > DEEPEST_DESCRIPTION) {
        return give_up(description, "it keeps objects that nest too deeply, or a tuple that holds itself");
    }
    if (operand == 0) {
        description->depth++;
        operand = describe_own(description, value);
        description->depth--;
        remember(description, value, operand);
    }
    return operand;
}

void describe_cells(Description *description) {
    while (description->filled_cells < PyList_GET_SIZE(description->cells)) {
        PyObject *cell = PyList_GET_ITEM(description->cells, description->filled_cells++);
        if (PyCell_GET(cell) != NULL) {
            Operand content = describe(description, PyCell_GET(cell));
            DO(description, rebuilders[REBUILD_FIELD], constant(description, OBJECT(cell_contents)),
               describe(description, cell), content);
        }
    }
}

void describe_positions(Description *description) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(description->iterators); i++) {
        PyObject *pending = PyList_GET_ITEM(description->iterators, i), *iterator = PyTuple_GET_ITEM(pending, 0);
        Operand state = describe(description, PyTuple_GET_ITEM(pending, 1));
        PyObject *method =
            builder_made(description->builder, PyObject_GetAttrString((PyObject *)Py_TYPE(iterator), "__setstate__"));
        DO(description, method, describe(description, iterator), state);
        Py_XDECREF(method);
    }
}
