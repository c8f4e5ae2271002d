/* translator/record/rereads.c: reads of what the segment has written, or has read in full.
 *
 * These need no new guard, since the recorder knows what must be there. It confirms that on the real heap, and has the
 * replay do the same. */
#include "translator/record/visits.h"
#include "vm/references.h"

static PyObject *fetch_from(PyObject *container, const Access *access) {
    return access_fetch(&(Access){access->kind, container, access->key, .index = access->index});
}

static bool was_written_in_this_epoch(Recording *recording, Register owner, const Access *access) {
    Access write = as_write(access);
    const Visit *visit = find_visit(recording, &write, owner);
    return visit != NULL && visit->epoch == recording->epoch;
}

/* A replay rechecks before it applies the epoch's writes, so a read that follows them is rechecked by what it came
 * from. A container that is not rechecked whole can only have had entries stored, or items added. */
static void recheck_item(Recording *recording, Register owner, const Access *access, const Shadow *shadow) {
    Access before = *access;
    bool is_by_key = is_keyed(access->kind);
    if (is_by_key && was_written_in_this_epoch(recording, owner, access)) {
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
        recheck_items(recording, owner);
        return;
    }
    Visit *visit = find_or_add_visit(recording, &before, owner);
    if (visit == NULL || visit->epoch == recording->epoch) {
        return;
    }
    visit->epoch = recording->epoch;
    OWNED expected = fetch_from(shadow->flushed, &before);
    if (recheck_read(recording, owner, &before, (Expectation){expected}) == 0) {
        recheck_items(recording, owner); /* The key is one of the segment's own objects. */
    }
}

static PyObject *read_item(Recording *recording, Register owner, const Access *access) {
    bool is_rechecked = items_are_rechecked(recording, owner);
    const Shadow *shadow = is_rechecked && !is_catching_up(recording) ? NULL : shadow_of(recording, owner);
    if (shadow == NULL) {
        return access_fetch(access);
    }
    OWNED expected = fetch_from(shadow->current, access);
    PyObject *value =
        is_catching_up(recording) ? Py_XNewRef(expected) : reconcile(recording, owner, expected, access_fetch(access));
    if (!is_rechecked && keeps_order(recording)) {
        recheck_item(recording, owner, access, shadow);
    }
    return value;
}

/* A cell, a slot or a context variable. */
static PyObject *read_field(Recording *recording, Register owner, const Access *access) {
    Access write = as_write(access);
    const Visit *written = find_visit(recording, &write, owner);
    if (written == NULL || !keeps_order(recording)) {
        return access_fetch(access);
    }
    bool takes_given_default = written->is_unset && access->key != NULL;
    OWNED expected = Py_XNewRef(takes_given_default ? access->key : written->used);
    bool is_of_an_earlier_epoch = written->epoch != recording->epoch;
    PyObject *value =
        is_catching_up(recording) ? Py_XNewRef(expected) : reconcile(recording, owner, expected, access_fetch(access));
    if (is_of_an_earlier_epoch) {
        recheck_visit(recording, owner, find_or_add_visit(recording, access, owner), access, (Expectation){expected});
    }
    return value;
}

PyObject *read_known(Recording *recording, Register owner, const Access *access) {
    if (!reads_items(access->kind)) {
        return read_field(recording, owner, access);
    }
    return is_mutable_container(access->owner) ? read_item(recording, owner, access) : access_fetch(access);
}
