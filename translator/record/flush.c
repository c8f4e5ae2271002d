/* translator/record/flush.c: puts the pending effects before a library's statement, which other code may run beneath.
 *
 * An object of the segment's own that such an effect stores is *published*: a replay builds it there, from what it then
 * holds, and from then on the recorder treats it as one from outside, since other code can reach it. What cannot be
 * published, such as a generator, ends the segment before the statement.
 *
 * The arguments of an opaque call are published in the same way. They may also be sets, and functions with their cells.
 */
#include "translator/record/visits.h"
#include "vm/generator.h"
#include "vm/references.h"

/* With more published objects than this, the unused ones are looked for only when their number has doubled. */
enum { FEW_PUBLISHED = 32, DEEPEST_PUBLISHED = 32 };

typedef struct {
    SegmentBuilder *builder;
    WordTable seen;
    int depth;
    bool is_for_arguments;
} Publishing;

static bool has_slots(PyTypeObject *type) {
    for (; class_builtin_base(type) != type; type = type->tp_base) {
        if (Py_SIZE(type) != 0) {
            return true;
        }
    }
    return false;
}

/* Whether all that can change in the object is in containers, which the recorder can follow. */
static bool is_of_a_publishable_kind(const SegmentBuilder *builder, PyObject *object) {
    PyTypeObject *base = class_builtin_base(Py_TYPE(object));
    if (PyList_Check(object) || PyDict_Check(object)) {
        return !has_slots(Py_TYPE(object)) && !is_being_looped_over(builder->executor->frame, object);
    }
    return PyTuple_Check(object) || PySlice_Check(object) || PyMethod_Check(object) ||
           ((base == &PyBaseObject_Type || base == TYPE(namespace)) && !has_slots(Py_TYPE(object)));
}

static bool is_publishable_as_an_argument(PyObject *object) {
    return PySet_CheckExact(object) || PyFunction_Check(object) || PyCell_Check(object) ||
           Py_IS_TYPE(object, TYPE(partial));
}

static int find_unpublishable(PyObject *object, void *context);

/* A function's builtins follow from its globals, and are not described. */
static int find_unpublishable_within(PyObject *object, Publishing *publishing) {
    if (!PyFunction_Check(object)) {
        return PyObject_IS_GC(object) ? Py_TYPE(object)->tp_traverse(object, find_unpublishable, publishing) : 0;
    }
    const PyFunctionObject *function = (PyFunctionObject *)object;
    PyObject *parts[] = {function->func_globals,    function->func_closure, function->func_defaults,
                         function->func_kwdefaults, function->func_dict,    function->func_annotations};
    int found = 0;
    for (size_t i = 0; found == 0 && i < COUNT_OF(parts); i++) {
        found = parts[i] == NULL ? 0 : find_unpublishable(parts[i], publishing);
    }
#if PYTHON_AT_LEAST(14)
    found =
        found == 0 && function->func_annotate != NULL ? find_unpublishable(function->func_annotate, publishing) : found;
#endif
    return found;
}

/* As a visitproc: not 0 if the object, or one that it holds, cannot be published. */
static int find_unpublishable(PyObject *object, void *context) {
    Publishing *publishing = context;
    SegmentBuilder *builder = publishing->builder;
    Register number = register_of(builder, object);
    if (number != 0) {
        return is_new_address(node_at(builder, number));
    }
    if (needs_no_building(builder, object) || PyType_Check(object) ||
        table_get(&publishing->seen, (uintptr_t)object) != 0) {
        return 0;
    }
    bool fits = is_of_a_publishable_kind(builder, object) ||
                (publishing->is_for_arguments && is_publishable_as_an_argument(object));
    if (publishing->depth > DEEPEST_PUBLISHED || !fits ||
        !builder_put(builder, &publishing->seen, (uintptr_t)object, true)) {
        return 1;
    }
    publishing->depth++;
    int found = find_unpublishable_within(object, publishing);
    publishing->depth--;
    return found;
}

bool can_flush(SegmentBuilder *builder) {
    Publishing publishing = {builder};
    bool can = true;
    for (uint32_t i = builder->flushed_effects; can && i < builder->effects.count; i++) {
        PyObject *arguments = builder->effects.items[i].arguments;
        can = PyTuple_Type.tp_traverse(arguments, find_unpublishable, &publishing) == 0;
    }
    table_clear(&publishing.seen);
    return can;
}

bool can_publish_arguments(SegmentBuilder *builder, const Call *call) {
    Publishing publishing = {builder, .is_for_arguments = true};
    bool can = true;
    for (Py_ssize_t i = 0; can && i < call_size(call); i++) {
        can = find_unpublishable(call->arguments[i], &publishing) == 0;
    }
    table_clear(&publishing.seen);
    return can;
}

/* The cell counts as one that the segment has written in this epoch, so a later read of it is rechecked. */
static void note_contents_of_cell(SegmentBuilder *builder, PyObject *cell, Register number) {
    Access write = as_write(&(Access){ACCESS_CELL, cell});
    Visit *visit = add_visit(builder, &write, number);
    if (visit != NULL) {
        visit->epoch = builder->epoch;
        visit->used = Py_XNewRef(PyCell_GET(cell));
        node_at(builder, number)->written = true;
    }
}

/* Treats the object as one from outside from now on. `number` is the register in which a replay builds it. */
static void publish(SegmentBuilder *builder, PyObject *object, Register number) {
    Register *live = APPEND(builder, builder->published);
    if (live == NULL) {
        return;
    }
    *live = number;
    if (!builder_put(builder, &builder->recorder.addresses, (uintptr_t)object, number)) {
        return;
    }
    Node *node = node_at(builder, number);
    node->object = Py_NewRef(object);
    node->published = node->pinned = true;
    if (is_mutable_container(object)) {
        node->kind = NODE_OUTSIDE;
        node->written = node->measured = node->opened = true;
        node->is_dictionary = PyDict_Check(object);
        shadow_of(builder, number);
    } else if (PyFunction_Check(object)) {
        node->kind = NODE_OUTSIDE;
    } else if (PyCell_Check(object)) {
        node->kind = NODE_OUTSIDE;
        note_contents_of_cell(builder, object, number);
    }
    bool has_identity = !PyTuple_Check(object) && !PySlice_Check(object) && !PyMethod_Check(object);
    Register *place = has_identity ? APPEND(builder, builder->segment->published) : NULL;
    if (place != NULL) {
        *place = number;
    }
}

/* False, with nothing published, if something could not be described. */
static bool publish_described(const Description *description) {
    SegmentBuilder *builder = description->builder;
    bool is_whole = builder->failure == REASON_NONE && builder->segment->obstacle == NULL;
    for (Py_ssize_t i = 0; is_whole && i < PyList_GET_SIZE(description->kept); i++) {
        PyObject *object = PyList_GET_ITEM(description->kept, i);
        Operand operand = (Operand)table_get(&description->described, (uintptr_t)object);
        if (operand > 0 && register_of(builder, object) == 0) {
            publish(builder, object, operand);
        }
    }
    return is_whole;
}

void publish_arguments(SegmentBuilder *builder, const Call *call) {
    if (!keeps_order(builder)) {
        return;
    }
    Description description = description_begin(builder);
    description.publishes = true;
    for (Py_ssize_t i = 0; builder->failure == REASON_NONE && i < call_size(call); i++) {
        describe(&description, call->arguments[i]);
    }
    if (builder->failure == REASON_NONE) {
        describe_cells(&description);
        describe_positions(&description);
    }
    publish_described(&description);
    Py_XDECREF(description_end(&description));
}

static void flush_effects(SegmentBuilder *builder) {
    Description description = description_begin(builder);
    description.publishes = true;
    Effect *first = builder->effects.items + builder->flushed_effects;
    Effect *end = builder->effects.items + builder->effects.count;
    for (Effect *effect = first; effect < end && builder->failure == REASON_NONE; effect++) {
        describe_effect(&description, effect);
        if (effect->container != 0) {
            Py_ssize_t named = effect->keywords == NULL ? 0 : PyTuple_GET_SIZE(effect->keywords);
            shadow_flush(builder, effect->container,
                         &(Call){effect->callable, PySequence_Fast_ITEMS(effect->arguments),
                                 PyTuple_GET_SIZE(effect->arguments) - named, effect->keywords});
        }
    }
    bool is_whole = publish_described(&description);
    for (Effect *effect = first; is_whole && effect < end; effect++) {
        Py_CLEAR(effect->arguments);
        note_replaced_effect(builder, builder->flushed_effects++);
    }
    Py_XDECREF(description_end(&description));
}

/* A published object that only the recorder holds has been dropped by the program, and a replay drops it too. */
static void release_unused(SegmentBuilder *builder) {
    uint32_t count = builder->published.count, kept = 0;
    if (count > FEW_PUBLISHED && count < 2 * builder->published_in_use) {
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        Register number = builder->published.items[i];
        PyObject *object = node_at(builder, number)->object;
        Register *release =
            object != NULL && Py_REFCNT(object) == 1 ? APPEND(builder, builder->segment->releases) : NULL;
        if (release == NULL) {
            builder->published.items[kept++] = number;
            continue;
        }
        *release = number;
        table_remove(&builder->recorder.addresses, (uintptr_t)object);
        shadow_drop(builder, number);
        Py_CLEAR(node_at(builder, number)->object);
    }
    builder->published.count = builder->published_in_use = kept;
}

void flush_before_statement(SegmentBuilder *builder) {
    Segment *segment = builder->segment;
    uint32_t index = segment->statements.count - 1;
    loops_recheck(builder);
    segment->statements.items[index].rechecks_end = segment->schedule.count;
    if (keeps_order(builder) && builder->flushed_effects < builder->effects.count) {
        flush_effects(builder);
    }
    loops_watch_order(builder);
    release_unused(builder);
    Statement *statement = &segment->statements.items[index];
    statement->effects_end = segment->exit.count;
    statement->release_count = segment->releases.count - statement->first_release;
    statement->lifetimes = builder->lifetimes;
    builder->first_release = segment->releases.count;
}
