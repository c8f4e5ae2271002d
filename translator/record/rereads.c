/* translator/record/rereads.c: reads of what the segment has written, or has read in full.
 *
 * These need no new guard, since the recorder knows what must be there. It confirms that on the real heap, and has the
 * replay do the same. */
#include "translator/record/visits.h"
#include "vm/references.h"

static PyObject *fetch_from(PyObject *container, const Access *access) {
    return access_fetch(&(Access){access->kind, container, access->key, .index = access->index});
}

static bool was_written_in_this_epoch(SegmentBuilder *builder, Register owner, const Access *access) {
    Access write = as_write(access);
    const Visit *visit = find_visit(builder, &write, owner);
    return visit != NULL && visit->epoch == builder->epoch;
}

/* A replay rechecks before it applies the epoch's writes, so a read that follows them is rechecked by what it came
 * from. A container that is not rechecked whole can only have had entries stored, or items added. */
static void recheck_item(SegmentBuilder *builder, Register owner, const Access *access, const Shadow *shadow) {
    Access before = *access;
    bool is_by_key = is_keyed(access->kind);
    if (is_by_key && was_written_in_this_epoch(builder, owner, access)) {
        return;
    }
    if (shadow->has_pending_writes && PyList_Check(access->owner)) {
        Py_ssize_t length = PyList_GET_SIZE(shadow->flushed), pending = PyList_GET_SIZE(shadow->current) - length;
        if (access->kind == ACCESS_INDEX && access->index < 0 && -pending <= access->index) {
            return;
        }
        before.index += access->index < 0 ? pending : 0;
        before = before.index >= length ? (Access){ACCESS_LENGTH, access->owner} : before;
    } else if ((shadow->has_pending_writes && !is_by_key) || access->kind == ACCESS_CONTENTS) {
        recheck_items(builder, owner);
        return;
    }
    Visit *visit = find_or_add_visit(builder, &before, owner);
    if (visit == NULL || visit->epoch == builder->epoch) {
        return;
    }
    visit->epoch = builder->epoch;
    OWNED expected = fetch_from(shadow->flushed, &before);
    if (recheck_read(builder, owner, &before, (Expectation){expected}) == 0) {
        recheck_items(builder, owner); /* The key is one of the segment's own objects. */
    }
}

static PyObject *read_item(SegmentBuilder *builder, Register owner, const Access *access) {
    bool is_rechecked = items_are_rechecked(builder, owner);
    const Shadow *shadow = is_rechecked && !is_retracing(builder) ? NULL : shadow_of(builder, owner);
    if (shadow == NULL) {
        return access_fetch(access);
    }
    OWNED expected = fetch_from(shadow->current, access);
    PyObject *value =
        is_retracing(builder) ? Py_XNewRef(expected) : reconcile(builder, owner, expected, access_fetch(access));
    if (!is_rechecked && keeps_order(builder)) {
        recheck_item(builder, owner, access, shadow);
    }
    return value;
}

/* Reads a cell, a slot or a context variable that the segment has written. */
static PyObject *read_field(SegmentBuilder *builder, Register owner, const Access *access) {
    Access write = as_write(access);
    const Visit *written = find_visit(builder, &write, owner);
    if (written == NULL || !keeps_order(builder)) {
        return access_fetch(access);
    }
    bool takes_given_default = written->is_unset && access->key != NULL;
    OWNED expected = Py_XNewRef(takes_given_default ? access->key : written->used);
    bool is_of_an_earlier_epoch = written->epoch != builder->epoch;
    PyObject *value =
        is_retracing(builder) ? Py_XNewRef(expected) : reconcile(builder, owner, expected, access_fetch(access));
    if (is_of_an_earlier_epoch) {
        recheck_visit(builder, owner, find_or_add_visit(builder, access, owner), access, (Expectation){expected});
    }
    return value;
}

PyObject *read_known(SegmentBuilder *builder, Register owner, const Access *access) {
    if (!reads_items(access->kind)) {
        return read_field(builder, owner, access);
    }
    return is_mutable_container(access->owner) ? read_item(builder, owner, access) : access_fetch(access);
}
