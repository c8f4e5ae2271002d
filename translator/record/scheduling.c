/* translator/record/scheduling.c: puts a recheck on the schedule for each read that follows a library's statement.
 *
 * A place is rechecked once in each epoch that reads it. A replay makes an epoch's rechecks before that epoch's
 * effects, so a recheck describes the place as the last flush left it. */
#include "translator/record/visits.h"
#include "translator/replay/rechecks.h"
#include "vm/references.h"

/* Past this many items of written containers, the segment ends: listing them in each epoch is quadratic. */
enum { MOST_LISTED_ITEMS = 1 << 20 };

void note_interference(SegmentBuilder *builder) {
    if (!builder->disturbed) {
        builder->interfered_at = builder->last_stack;
    }
    builder->disturbed = true;
}

/* Adds a recheck, and returns one more than its index; or 0 after a failure. */
static uint32_t add_recheck(SegmentBuilder *builder, Recheck recheck) {
    Recheck *place = APPEND(builder, builder->segment->rechecks);
    if (place != NULL) {
        *place = recheck;
    }
    return place == NULL ? 0 : builder->segment->rechecks.count;
}

static Recheck recheck_of(int kind, Operand owner, Operand expected) {
    return (Recheck){kind, .owner = owner, .key = OPERAND_NULL, .extra = OPERAND_NULL, .expected = expected};
}

static bool is_scheduled(const SegmentBuilder *builder, uint32_t number) {
    return number != 0 && builder->segment->rechecks.items[number - 1].epoch == builder->epoch;
}

void recheck_again(SegmentBuilder *builder, uint32_t number) {
    uint32_t *place = number == 0 ? NULL : APPEND(builder, builder->segment->schedule);
    if (place != NULL) {
        *place = number - 1;
        builder->segment->rechecks.items[number - 1].epoch = builder->epoch;
    }
}

static uint32_t schedule(SegmentBuilder *builder, uint32_t number) {
    if (!is_scheduled(builder, number)) {
        recheck_again(builder, number);
    }
    return number;
}

/* The operand that a recheck expects. A value with no register is a constant of the guard that read it, or of the
 * effect that stored it. */
static Operand expected_operand(SegmentBuilder *builder, PyObject *value) {
    Register number = value == NULL ? 0 : register_of(builder, value);
    return number != 0 ? number : add_constant(builder, value);
}

static void recheck_class(SegmentBuilder *builder, Register class) {
    Segment *segment = builder->segment;
    if (class == 0) {
        return;
    }
    if (node_at(builder, class)->recheck == 0) {
        Register version = add_node(builder, NODE_TEMPORARY, NULL, 0);
        uint32_t number = node_at(builder, class)->recheck =
            add_recheck(builder, recheck_of(RECHECK_CLASS, class, version));
        uint32_t *place = APPEND(builder, segment->rechecked_classes);
        if (place != NULL) {
            *place = number - 1;
        }
    }
    schedule(builder, node_at(builder, class)->recheck);
}

static bool looks_in_a_class(unsigned kind) {
    return kind == ACCESS_CLASS_ITEM || kind == ACCESS_SUBTYPE || kind == CACHED_ORDINARY_ATTRIBUTE;
}

uint32_t recheck_read(SegmentBuilder *builder, Register owner, const Access *access, Expectation expectation) {
    if (!needs_rechecks(builder) || access->kind == ACCESS_FINALIZER || !place_can_change(access)) {
        return 0;
    }
    if (looks_in_a_class(access->kind)) {
        recheck_class(builder, owner);
        return 0;
    }
    PyObject *value = expectation.value;
    if (makes_its_result(access) && value != NULL && !is_constant(value)) {
        return 0; /* The read gives another object each time. */
    }
    Recheck recheck = {access->kind,
                       .owner = owner != 0 ? owner : add_constant(builder, access->owner),
                       .key = key_operand(builder, access->key),
                       .extra = key_operand(builder, access->extra),
                       .expected = expected_operand(builder, value),
                       .index = clamped_index(access),
                       .count = (int32_t)expectation.growth};
    if (access->kind == ACCESS_NAMESPACE) {
        recheck.key = fixed_object(builder, (PyObject *)Py_TYPE(access->owner));
    }
    recheck.reloads =
        expectation.is_first && recheck.expected > 0 && node_at(builder, recheck.expected)->kind == NODE_VARIABLE;
    return recheck.key == 0 || recheck.extra == 0 ? 0 : schedule(builder, add_recheck(builder, recheck));
}

void recheck_visit(SegmentBuilder *builder, Register owner, Visit *visit, const Access *access,
                   Expectation expectation) {
    if (visit != NULL && visit->epoch != builder->epoch) {
        visit->epoch = builder->epoch;
        recheck_read(builder, owner, access, expectation);
    }
}

void recheck_cached_read(SegmentBuilder *builder, CachedRead *cached) {
    unsigned kind = cached_read_kind(&builder->recorder.read_cache, cached);
    cached->epoch = builder->epoch;
    if (!needs_rechecks(builder) || access_is_fixed(kind) || kind == ACCESS_INDEX) {
        return;
    }
    if (kind == CACHED_INHERITED || looks_in_a_class(kind)) {
        recheck_class(builder, register_of(builder, kind == CACHED_INHERITED ? cached->value : cached->owner));
    } else if (cached->recheck != 0) {
        schedule(builder, cached->recheck);
    } else {
        cached->recheck = recheck_read(builder, register_of(builder, cached->owner),
                                       &(Access){kind, cached->owner, cached->key}, (Expectation){cached->value});
    }
}

bool builder_renew(Recorder *recorder, CachedRead *cached) {
    SegmentBuilder *builder = builder_of(recorder);
    /* What the segment has written there may be the cached value again, but a replay has yet to store it. */
    unsigned kind = cached_read_kind(&recorder->read_cache, cached);
    bool may_be_written = !looks_in_a_class(kind) && node_at(builder, register_of(builder, cached->owner))->written;
    if (recorder->retracing || may_be_written) {
        return false;
    }
    OWNED namespace = kind == ACCESS_NAMESPACE ? access_fetch(&(Access){kind, cached->owner}) : NULL;
    if (kind == ACCESS_NAMESPACE && namespace != cached->value) {
        return false;
    }
    recheck_cached_read(builder, cached);
    return true;
}

void prepare_recheck_of_items(SegmentBuilder *builder, Register number, Register tuple, Py_ssize_t count) {
    Recheck recheck = recheck_of(count == 0 ? ACCESS_LENGTH : RECHECK_ITEMS, number, count == 0 ? OPERAND_NULL : tuple);
    recheck.count = (int32_t)count;
    node_at(builder, number)->recheck = add_recheck(builder, recheck);
}

uint32_t add_witness(SegmentBuilder *builder, Register container) {
    Register witness = add_node(builder, NODE_TOKEN, NULL, 0);
    PyTypeObject *base = class_builtin_base(Py_TYPE(node_at(builder, container)->object));
    PyObject *iterate = class_lookup(base, NAME(iter), NULL);
    Statement *statement = add_exit_statement(&(Description){builder}, STATEMENT_CALL, iterate, &container, 1);
    if (statement == NULL) {
        return 0;
    }
    statement->target = witness;
    return add_recheck(builder, recheck_of(RECHECK_UNMOVED, container, witness));
}

bool items_are_rechecked(const SegmentBuilder *builder, Register number) {
    return builder->epoch == 0 || is_scheduled(builder, node_at(builder, number)->recheck);
}

/* Confirms the real items of a container that the segment has not written, which the executor is about to use. */
static void expect_entry_items(SegmentBuilder *builder, const Node *node, Py_ssize_t first, Py_ssize_t end) {
    PyObject *const *items = node->contents == NULL ? NULL : PySequence_Fast_ITEMS(node->contents);
    Py_ssize_t count = node->contents == NULL ? 0 : Py_SIZE(node->contents);
    if (!is_retracing(builder) && !container_has_items(node->object, items, count, first, Py_MIN(end, count))) {
        note_interference(builder);
    }
}

static uint32_t list_items(SegmentBuilder *builder, Register number, PyObject *container) {
    Segment *segment = builder->segment;
    OWNED items = builder_made(builder, access_fetch(&(Access){ACCESS_CONTENTS, container}));
    Recheck recheck = recheck_of(RECHECK_LISTED_ITEMS, number, OPERAND_NULL);
    recheck.index = (int32_t)segment->listed.count;
    for (; items != NULL && recheck.count < PyTuple_GET_SIZE(items); recheck.count++) {
        Operand operand = expected_operand(builder, PyTuple_GET_ITEM(items, recheck.count));
        Operand *place = APPEND(builder, segment->listed);
        if (place != NULL) {
            *place = operand;
        }
    }
    builder->must_cut |= segment->listed.count > MOST_LISTED_ITEMS;
    return add_recheck(builder, recheck);
}

void recheck_items(SegmentBuilder *builder, Register number) {
    const Node *node = node_at(builder, number);
    if (!needs_rechecks(builder) || items_are_rechecked(builder, number) || !is_mutable_container(node->object)) {
        return;
    }
    if (node->written) {
        const Shadow *shadow = shadow_of(builder, number);
        if (shadow != NULL && shadow_agrees(builder, number)) {
            uint32_t listing = list_items(builder, number, shadow->flushed);
            node_at(builder, number)->recheck = schedule(builder, listing);
        }
        return;
    }
    if (node->recheck == 0) {
        prepare_recheck_of_items(builder, number, 0, 0); /* A dict that was only found to be empty. */
    } else if (node->contents != NULL) {
        expect_entry_items(builder, node, 0, PY_SSIZE_T_MAX);
    }
    schedule(builder, node_at(builder, number)->recheck);
}

void recheck_some_items(SegmentBuilder *builder, Register number, Py_ssize_t first, Py_ssize_t end) {
    const Node *node = node_at(builder, number);
    if (node->written || node->contents == NULL || node->recheck == 0 || Py_SIZE(node->contents) == 0) {
        recheck_items(builder, number);
    } else if (needs_rechecks(builder) && !items_are_rechecked(builder, number)) {
        expect_entry_items(builder, node, first, end);
        Recheck part = builder->segment->rechecks.items[node->recheck - 1];
        part.index = (int32_t)first;
        part.count = (int32_t)(end - first);
        part.epoch = 0;
        schedule(builder, add_recheck(builder, part));
    }
}
