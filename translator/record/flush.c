/* translator/record/flush.c: puts the pending effects before a library's statement, which other code may run beneath.
 *
 * An object of the segment's own that such an effect stores is *published*: a replay builds it there, from what it then
 * holds, and from then on the recorder treats it as one from outside, since other code can reach it. What cannot be
 * published, such as a generator, ends the segment before the statement. */
#include "translator/record/builder.h"
#include "vm/generator.h"
#include "vm/references.h"

/* With more published objects than this, the unused ones are looked for only when their number has doubled. */
enum { FEW_PUBLISHED = 32, DEEPEST_PUBLISHED = 32 };

typedef struct {
    Recording *recording;
    WordTable seen;
    int depth;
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
static bool is_of_a_publishable_kind(const Recording *recording, PyObject *object) {
    PyTypeObject *base = class_builtin_base(Py_TYPE(object));
    if (PyList_Check(object) || PyDict_Check(object)) {
        return !has_slots(Py_TYPE(object)) && !is_being_looped_over(recording->executor->frame, object);
    }
    return PyTuple_Check(object) || PySlice_Check(object) || PyMethod_Check(object) ||
           ((base == &PyBaseObject_Type || base == TYPE(namespace)) && !has_slots(Py_TYPE(object)));
}

/* As a visitproc: not 0 if the object, or one that it holds, cannot be published. */
static int find_unpublishable(PyObject *object, void *context) {
    Publishing *publishing = context;
    Recording *recording = publishing->recording;
    Register number = register_of(recording, object);
    if (number != 0) {
        return is_new_address(node_at(recording, number));
    }
    if (needs_no_building(recording, object) || PyType_Check(object) ||
        table_get(&publishing->seen, (uintptr_t)object) != 0) {
        return 0;
    }
    if (publishing->depth > DEEPEST_PUBLISHED || !is_of_a_publishable_kind(recording, object) ||
        !recording_put(recording, &publishing->seen, (uintptr_t)object, true)) {
        return 1;
    }
    publishing->depth++;
    int found = PyObject_IS_GC(object) ? Py_TYPE(object)->tp_traverse(object, find_unpublishable, publishing) : 0;
    publishing->depth--;
    return found;
}

bool can_flush(Recording *recording) {
    Publishing publishing = {recording};
    bool can = true;
    for (uint32_t i = recording->flushed_effects; can && i < recording->effects.count; i++) {
        PyObject *arguments = recording->effects.items[i].arguments;
        can = PyTuple_Type.tp_traverse(arguments, find_unpublishable, &publishing) == 0;
    }
    table_clear(&publishing.seen);
    return can;
}

/* `number` is the register in which a replay builds the object. */
static void publish(Recording *recording, PyObject *object, Register number) {
    Register *live = APPEND(recording, recording->published);
    if (live == NULL) {
        return;
    }
    *live = number;
    if (!recording_put(recording, &recording->recorder.addresses, (uintptr_t)object, number)) {
        return;
    }
    Node *node = node_at(recording, number);
    node->object = Py_NewRef(object);
    node->published = node->pinned = true;
    if (is_mutable_container(object)) {
        node->kind = NODE_OUTSIDE;
        node->written = node->measured = node->opened = true;
        node->is_dictionary = PyDict_Check(object);
        shadow_of(recording, number);
    }
    bool has_identity = !PyTuple_Check(object) && !PySlice_Check(object) && !PyMethod_Check(object);
    Register *place = has_identity ? APPEND(recording, recording->segment->published) : NULL;
    if (place != NULL) {
        *place = number;
    }
}

static void flush_effects(Recording *recording) {
    Description description = description_begin(recording);
    description.publishes = true;
    Effect *first = recording->effects.items + recording->flushed_effects;
    Effect *end = recording->effects.items + recording->effects.count;
    for (Effect *effect = first; effect < end && recording->failure == REASON_NONE; effect++) {
        describe_effect(&description, effect);
        if (effect->container != 0) {
            Py_ssize_t named = effect->keywords == NULL ? 0 : PyTuple_GET_SIZE(effect->keywords);
            shadow_flush(recording, effect->container,
                         &(Call){effect->callable, PySequence_Fast_ITEMS(effect->arguments),
                                 PyTuple_GET_SIZE(effect->arguments) - named, effect->keywords});
        }
    }
    bool is_whole = recording->failure == REASON_NONE && recording->segment->obstacle == NULL;
    for (Py_ssize_t i = 0; is_whole && i < PyList_GET_SIZE(description.kept); i++) {
        PyObject *object = PyList_GET_ITEM(description.kept, i);
        Operand operand = (Operand)table_get(&description.described, (uintptr_t)object);
        if (operand > 0 && register_of(recording, object) == 0) {
            publish(recording, object, operand);
        }
    }
    for (Effect *effect = first; is_whole && effect < end; effect++) {
        Py_CLEAR(effect->arguments);
        note_replaced_effect(recording, recording->flushed_effects++);
    }
    Py_XDECREF(description_end(&description));
}

/* A published object that only the recorder holds has been dropped by the program, and a replay drops it too. */
static void release_unused(Recording *recording) {
    uint32_t count = recording->published.count, kept = 0;
    if (count > FEW_PUBLISHED && count < 2 * recording->published_in_use) {
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        Register number = recording->published.items[i];
        PyObject *object = node_at(recording, number)->object;
        Register *release =
            object != NULL && Py_REFCNT(object) == 1 ? APPEND(recording, recording->segment->releases) : NULL;
        if (release == NULL) {
            recording->published.items[kept++] = number;
            continue;
        }
        *release = number;
        table_remove(&recording->recorder.addresses, (uintptr_t)object);
        shadow_drop(recording, number);
        Py_CLEAR(node_at(recording, number)->object);
    }
    recording->published.count = recording->published_in_use = kept;
}

void flush_before_statement(Recording *recording) {
    Segment *segment = recording->segment;
    uint32_t index = segment->statements.count - 1;
    loops_recheck(recording);
    segment->statements.items[index].rechecks_end = segment->schedule.count;
    if (keeps_order(recording) && recording->flushed_effects < recording->effects.count) {
        flush_effects(recording);
    }
    release_unused(recording);
    Statement *statement = &segment->statements.items[index];
    statement->effects_end = segment->exit.count;
    statement->release_count = segment->releases.count - statement->first_release;
    statement->lifetimes = recording->lifetimes;
    recording->first_release = segment->releases.count;
}
