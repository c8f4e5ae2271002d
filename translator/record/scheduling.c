/* translator/record/scheduling.c: puts a recheck on the schedule for each read that follows a library's statement.
 *
 * A place is rechecked once in each epoch that reads it. A replay makes an epoch's rechecks before that epoch's
 * effects, so a recheck describes the place as the last flush left it. */
#include "translator/record/visits.h"
#include "translator/replay/rechecks.h"
#include "vm/references.h"

/* Past this many items of written containers, the segment ends: listing them in each epoch is quadratic. */
enum { MOST_LISTED_ITEMS = 1 << 20 };

void note_interference(Recording *recording) {
    if (!recording->disturbed) {
        recording->interfered_at = recording->last_stack;
    }
    recording->disturbed = true;
}

/* One more than its index, or 0 after a failure. */
static uint32_t add_recheck(Recording *recording, Recheck recheck) {
    Recheck *place = APPEND(recording, recording->segment->rechecks);
    if (place != NULL) {
        *place = recheck;
    }
    return place == NULL ? 0 : recording->segment->rechecks.count;
}

static Recheck recheck_of(int kind, Operand owner, Operand expected) {
    return (Recheck){kind, .owner = owner, .key = OPERAND_NULL, .extra = OPERAND_NULL, .expected = expected};
}

static bool is_scheduled(const Recording *recording, uint32_t number) {
    return number != 0 && recording->segment->rechecks.items[number - 1].epoch == recording->epoch;
}

static uint32_t schedule(Recording *recording, uint32_t number) {
    uint32_t *place =
        number == 0 || is_scheduled(recording, number) ? NULL : APPEND(recording, recording->segment->schedule);
    if (place != NULL) {
        *place = number - 1;
        recording->segment->rechecks.items[number - 1].epoch = recording->epoch;
    }
    return number;
}

/* What has no register is a constant of the guard that read it, or of the effect that stored it. */
static Operand expected_operand(Recording *recording, PyObject *value) {
    Register number = value == NULL ? 0 : register_of(recording, value);
    return number != 0 ? number : add_constant(recording, value);
}

static void recheck_class(Recording *recording, Register class) {
    Segment *segment = recording->segment;
    if (class == 0) {
        return;
    }
    if (node_at(recording, class)->recheck == 0) {
        Register version = add_node(recording, NODE_TEMPORARY, NULL, 0);
        uint32_t number = node_at(recording, class)->recheck =
            add_recheck(recording, recheck_of(RECHECK_CLASS, class, version));
        uint32_t *place = APPEND(recording, segment->rechecked_classes);
        if (place != NULL) {
            *place = number - 1;
        }
    }
    schedule(recording, node_at(recording, class)->recheck);
}

static bool looks_in_a_class(unsigned kind) {
    return kind == ACCESS_CLASS_ITEM || kind == ACCESS_SUBTYPE || kind == NOTE_ORDINARY_ATTRIBUTE;
}

uint32_t recheck_read(Recording *recording, Register owner, const Access *access, Expectation expectation) {
    if (!needs_rechecks(recording) || access->kind == ACCESS_FINALIZER || !place_can_change(access)) {
        return 0;
    }
    if (looks_in_a_class(access->kind)) {
        recheck_class(recording, owner);
        return 0;
    }
    PyObject *value = expectation.value;
    if (makes_its_result(access) && value != NULL && !is_constant(value)) {
        return 0; /* It is another object each time. */
    }
    Recheck recheck = {access->kind,
                       .owner = owner != 0 ? owner : add_constant(recording, access->owner),
                       .key = key_operand(recording, access->key),
                       .extra = key_operand(recording, access->extra),
                       .expected = expected_operand(recording, value),
                       .index = clamped_index(access),
                       .count = (int32_t)expectation.growth};
    if (access->kind == ACCESS_NAMESPACE) {
        recheck.key = fixed_object(recording, (PyObject *)Py_TYPE(access->owner));
    }
    recheck.reloads =
        expectation.is_first && recheck.expected > 0 && node_at(recording, recheck.expected)->kind == NODE_VARIABLE;
    return recheck.key == 0 || recheck.extra == 0 ? 0 : schedule(recording, add_recheck(recording, recheck));
}

void recheck_visit(Recording *recording, Register owner, Visit *visit, const Access *access, Expectation expectation) {
    if (visit != NULL && visit->epoch != recording->epoch) {
        visit->epoch = recording->epoch;
        recheck_read(recording, owner, access, expectation);
    }
}

void recheck_note(Recording *recording, Note *note) {
    unsigned kind = note_kind(&recording->recorder.notes, note);
    note->epoch = recording->epoch;
    if (!needs_rechecks(recording) || access_is_fixed(kind) || kind == ACCESS_INDEX) {
        return;
    }
    if (kind == NOTE_INHERITED || looks_in_a_class(kind)) {
        recheck_class(recording, register_of(recording, kind == NOTE_INHERITED ? note->value : note->owner));
    } else if (note->recheck != 0) {
        schedule(recording, note->recheck);
    } else {
        note->recheck = recheck_read(recording, register_of(recording, note->owner),
                                     &(Access){kind, note->owner, note->key}, (Expectation){note->value});
    }
}

bool recording_renew(Recorder *recorder, Note *note) {
    Recording *recording = recording_of(recorder);
    /* What the segment has written there may be the noted value again, but a replay has yet to store it. */
    unsigned kind = note_kind(&recorder->notes, note);
    bool may_be_written = !looks_in_a_class(kind) && node_at(recording, register_of(recording, note->owner))->written;
    if (recorder->retracing || may_be_written) {
        return false;
    }
    OWNED namespace = kind == ACCESS_NAMESPACE ? access_fetch(&(Access){kind, note->owner}) : NULL;
    if (kind == ACCESS_NAMESPACE && namespace != note->value) {
        return false;
    }
    recheck_note(recording, note);
    return true;
}

void prepare_recheck_of_items(Recording *recording, Register number, Register tuple, Py_ssize_t count) {
    Recheck recheck = recheck_of(count == 0 ? ACCESS_LENGTH : RECHECK_ITEMS, number, count == 0 ? OPERAND_NULL : tuple);
    recheck.count = (int32_t)count;
    node_at(recording, number)->recheck = add_recheck(recording, recheck);
}

bool items_are_rechecked(const Recording *recording, Register number) {
    return recording->epoch == 0 || is_scheduled(recording, node_at(recording, number)->recheck);
}

/* The executor is about to use the real items of a container that the segment has not written. */
static void expect_entry_items(Recording *recording, const Node *node, Py_ssize_t first, Py_ssize_t end) {
    PyObject *const *items = node->contents == NULL ? NULL : PySequence_Fast_ITEMS(node->contents);
    Py_ssize_t count = node->contents == NULL ? 0 : Py_SIZE(node->contents);
    if (!is_catching_up(recording) && !container_has_items(node->object, items, count, first, Py_MIN(end, count))) {
        note_interference(recording);
    }
}

static uint32_t list_items(Recording *recording, Register number, PyObject *container) {
    Segment *segment = recording->segment;
    OWNED items = recording_made(recording, access_fetch(&(Access){ACCESS_CONTENTS, container}));
    Recheck recheck = recheck_of(RECHECK_LISTED_ITEMS, number, OPERAND_NULL);
    recheck.index = (int32_t)segment->listed.count;
    for (; items != NULL && recheck.count < PyTuple_GET_SIZE(items); recheck.count++) {
        Operand operand = expected_operand(recording, PyTuple_GET_ITEM(items, recheck.count));
        Operand *place = APPEND(recording, segment->listed);
        if (place != NULL) {
            *place = operand;
        }
    }
    recording->must_cut |= segment->listed.count > MOST_LISTED_ITEMS;
    return add_recheck(recording, recheck);
}

void recheck_items(Recording *recording, Register number) {
    const Node *node = node_at(recording, number);
    if (!needs_rechecks(recording) || items_are_rechecked(recording, number) || !is_mutable_container(node->object)) {
        return;
    }
    if (node->written) {
        const Shadow *shadow = shadow_of(recording, number);
        if (shadow != NULL && shadow_agrees(recording, number)) {
            uint32_t listing = list_items(recording, number, shadow->flushed);
            node_at(recording, number)->recheck = schedule(recording, listing);
        }
        return;
    }
    if (node->recheck == 0) {
        prepare_recheck_of_items(recording, number, 0, 0); /* A dict that was only found to be empty. */
    } else if (node->contents != NULL) {
        expect_entry_items(recording, node, 0, PY_SSIZE_T_MAX);
    }
    schedule(recording, node_at(recording, number)->recheck);
}

void recheck_some_items(Recording *recording, Register number, Py_ssize_t first, Py_ssize_t end) {
    const Node *node = node_at(recording, number);
    if (node->written || node->contents == NULL || node->recheck == 0 || Py_SIZE(node->contents) == 0) {
        recheck_items(recording, number);
    } else if (needs_rechecks(recording) && !items_are_rechecked(recording, number)) {
        expect_entry_items(recording, node, first, end);
        Recheck part = recording->segment->rechecks.items[node->recheck - 1];
        part.index = (int32_t)first;
        part.count = (int32_t)(end - first);
        part.epoch = 0;
        schedule(recording, add_recheck(recording, part));
    }
}
