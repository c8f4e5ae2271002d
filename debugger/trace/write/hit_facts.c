/* debugger/trace/write/hit_facts.c: writes the entries that tell which values of a graph's scenes also hold for its
 * cache hits. debugger/trace/read/hits.c, which reads them, explains the scheme. */
#include "debugger/trace/write/follow_native.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshot.h"
#include "debugger/trace/write/value_snapshots.h"

static void write_numbers(EntryTag tag, const uint64_t *numbers, int count) {
    uint8_t *at = slices_begin_entry(tag, (size_t)count * LONGEST_NUMBER);
    for (int index = 0; index < count; index++) {
        at = put_number(at, numbers[index]);
    }
    slices_end_entry(at);
}

void write_link(EntryTag tag, uint64_t subject, uint64_t number) {
    write_numbers(tag, (const uint64_t[]){subject, number}, 2);
}

static void write_fact(Register holder, uint64_t key, Register number, FactSort sort) {
    write_numbers(ENTRY_FACT, (const uint64_t[]){holder, key, number, sort}, 4);
    slice_writer.count |= COUNT_HAS_ROWS;
}

void value_snapshot_link(ValueSnapshot *snapshot, PyObject *value) {
    Register number = register_in_segment(value);
    NodeKind kind = number == 0 ? NODE_TEMPORARY : node_at(value_table.builder, number)->kind;
    if (kind != NODE_TEMPORARY && snapshot->linked_register != number) {
        snapshot->linked_register = number;
        write_link(kind == NODE_OUTSIDE ? ENTRY_OUTSIDE : ENTRY_REGISTER, number_of_snapshot(snapshot), number);
    }
}

/* A NULL slot can differ only as an unbound local of a later segment. A first segment's locals are bound alike in every
 * call, and so are the operands of any segment. */
bool slot_may_differ(const Frame *frame, int slot, bool is_first_segment) {
    return frame->slots[slot] != NULL || (!is_first_segment && slot < frame_stack_base(frame));
}

Reference snapshot_slot(const Frame *frame, int slot) {
    Reference reference = snapshot_value(frame->slots[slot], SLOT_DEPTH);
    uint32_t origin = frame->origins != NULL && value_table.builder != NULL ? frame->origins[slot] : 0;
    if (origin != 0 && slot_may_differ(frame, slot, value_table.builder->is_first)) {
        write_link(ENTRY_ORIGIN, slot - SLOT_FIRST_LOCAL, origin);
    }
    return reference;
}

static uint64_t key_of_index(long long index) {
    return zigzag(index) << 2 | REFERS_TO_INTEGER;
}

/* The key of a fact on a dict's entry, or FACT_OF_ANY_PLACE for one that a reader could not match. */
static uint64_t key_of_entry(PyObject *key) {
    if (key != NULL && PyUnicode_CheckExact(key) && PyUnicode_IS_ASCII(key)) {
        StringView text = {PyUnicode_DATA(key),
                           PyUnicode_GET_LENGTH(key)}; /* A short secret could be guessed from its hash. */
        bool is_secret = secrets_count() > 0 && writer_mask(text, TEXT_IS_VALUE).start != text.start;
        return is_secret ? FACT_OF_ANY_PLACE : fact_key_of_string(text.start, text.length);
    }
    int overflow = 1;
    long long index = key != NULL && PyLong_CheckExact(key) ? PyLong_AsLongLongAndOverflow(key, &overflow) : 0;
    return overflow == 0 ? key_of_index(index) : FACT_OF_ANY_PLACE;
}

/* Writes the fact for a guard that checks the value in a place, or loads that value into the register `number`. */
static void write_checked_place(const Segment *segment, const Guard *guard, Register number) {
    const Guard *contents = guard->source == ACCESS_INDEX ? loader_of(segment, guard->owner) : NULL;
    Register holder = contents != NULL && contents->source == ACCESS_CONTENTS ? contents->owner : guard->owner;
    uint64_t key = FACT_OF_ANY_PLACE;
    if (guard->source == SOURCE_SLOT) {
        holder = 0;
        key = origin_of(guard->owner, guard->index);
    } else if (holder <= 0) {
        return;
    } else if (guard->source == ACCESS_CELL) {
        key = key_of_index(0);
    } else if (guard->source == ACCESS_INDEX && !segment->nodes.items[holder].is_dictionary) {
        key = key_of_index(guard->index);
    } else if (guard->source == ACCESS_INDEX || guard->source == ACCESS_ITEM) {
        key = key_of_entry(constant_at(segment, guard->key));
    }
    if (key != FACT_OF_ANY_PLACE || holder == 0) {
        write_fact(holder, key, number, FACT_CHECKED);
    } else if (segment->nodes.items[number].original != NULL) { /* A variable that a reader could not find. */
        write_fact(holder, FACT_OF_ANY_PLACE, REGISTER_NOT_KEPT, FACT_CHECKED);
    }
}

/* The register of the object that `guard` checks as a whole, or 0. */
static Register settled_by(const Segment *segment, const Guard *guard) {
    if (guard->source == ACCESS_CONTENTS || guard->source == ACCESS_CODE || guard->source == ACCESS_FUNCTION) {
        return Py_MAX(guard->owner, 0);
    }
    Register number = guard->source == SOURCE_REGISTER && guard->owner > 0 ? guard->owner : guard->target;
    const Node *node = &segment->nodes.items[number];
    bool is_tuple = node->object != NULL && PyTuple_Check(node->object);
    return node->pinned && node->object != NULL && (is_tuple || !is_container(node->object)) ? number : 0;
}

void native_follow_guard(const Segment *segment, uint32_t index) {
    const Guard *guard = &segment->guards.items[index];
    const Node *target = &segment->nodes.items[guard->target];
    ValueSnapshot *snapshot = target->object == NULL ? NULL : value_snapshot_under((uintptr_t)target->object);
    if (snapshot != NULL && target->is_array) {
        value_snapshot_refresh(target->object); /* The array now has a symbol. */
    } else if (snapshot != NULL) {
        value_snapshot_link(snapshot, target->object);
    }
    Register settled = settled_by(segment, guard);
    if (settled != 0) {
        write_fact(settled, FACT_OF_ALL, 0, FACT_CHECKED);
    }
    bool is_bare = guard->check == CHECK_NOTHING || guard->check == CHECK_PRESENT || guard->check == CHECK_NO_FINALIZER;
    if (guard->source == SOURCE_SLOT && guard->check == CHECK_TYPE && guard->target == 0) {
        write_fact(0, origin_of(guard->owner, guard->index), 0, FACT_WITHDRAWN); /* See slots_forget_operands(). */
    } else if (!is_bare && guard->check != CHECK_ABSENT) {
        write_checked_place(segment, guard, guard->check == CHECK_SAME ? Py_MAX(guard->other, 0) : guard->target);
    }
}

void native_follow_write(const SegmentBuilder *builder, PyObject *target, const Access *place) {
    Register holder = register_of(builder, target);
    if (holder == 0 || node_at(builder, holder)->kind != NODE_OUTSIDE) {
        return;
    }
    uint64_t key = FACT_OF_ANY_PLACE;
    if (place != NULL && place->kind == ACCESS_CELL) {
        key = key_of_index(0);
    } else if (place != NULL && place->kind == ACCESS_ITEM && PyDict_Check(target)) {
        key = key_of_entry(place->key);
    }
    write_fact(holder, key, 0, FACT_WRITTEN);
}
