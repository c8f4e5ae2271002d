/* debugger/recording/summary_body.h: a container's entry while it is being made.
 *
 * Its items may write entries of their own, which must come first, and the whole may turn out to be what a reader has
 * already. So it is put together on the stack. */
#pragma once

#include "debugger/recording/summary.h"

/* Room for the kind, the class, the length and the items, and for what is read or scribbled on after them. */
typedef uint8_t BodyBytes[(2 * MOST_ITEMS + 3) * LONGEST_NUMBER + COPY_STRIDE];

typedef struct {
    uint8_t *start, *end;
    uint64_t addresses; /* A hash of the header, and of the items' addresses. */
    uint32_t count;
    bool is_whole; /* No item is left out. */
} Body;

static inline Py_ALWAYS_INLINE Body body_begin(uint8_t *bytes, ValueKind kind, Reference class, uint64_t length) {
    bytes[0] = kind;
    uint8_t *end = bytes + 2;
    if (class == REFERENCE_UNBOUND) {
        bytes[1] = REFERENCE_UNBOUND;
    } else {
        end = put_number(bytes + 1, class);
    }
    return (Body){bytes, put_number(end, length), ((length << 24 ^ class) << 8 | kind) * 0x9E3779B97F4A7C15U, 0,
                  length == 0};
}

static inline Py_ALWAYS_INLINE void body_witness_item(Body *body, const PyObject *item) {
    body->addresses = (body->addresses ^ (uintptr_t)item) * 0x9E3779B97F4A7C15U;
}

static inline Py_ALWAYS_INLINE void body_count(Body *body, const PyObject *item) {
    body_witness_item(body, item);
    body->count++;
}

static inline Py_ALWAYS_INLINE void body_add(Body *body, const PyObject *item, Reference reference) {
    body_count(body, item);
    body->end = put_number(body->end, reference);
}

/* Adds an item, which may be NULL, if it is among the known values. */
static inline Py_ALWAYS_INLINE bool body_add_if_known(Body *body, const PyObject *item) {
    const KnownValue *known = known_place_of(item);
    if (known->object != item) {
        return false;
    }
    body_count(body, item);
    body->end = put_known(body->end, known);
    return true;
}

static inline Py_ALWAYS_INLINE uint32_t body_witness(const Body *body) {
    return (uint32_t)(body->addresses >> 32);
}

static inline Py_ALWAYS_INLINE uint64_t body_hash(const Body *body) {
    store_word(body->end, 0);
    uint64_t hash = body->end - body->start;
    const uint8_t *at = body->start;
    do {
        hash = stir(hash * 0xFF51AFD7ED558CCDU, load_word(at));
    } while ((at += sizeof hash) < body->end);
    return hash;
}

static inline Py_ALWAYS_INLINE void body_write(const Body *body, uint32_t number) {
    size_t length = body->end - body->start;
    uint8_t *at = put_number(spool_begin_entry(ENTRY_VALUE, length + LONGEST_NUMBER + COPY_STRIDE), number);
    spool_end_entry(put_few_bytes(at, body->start, length));
}

/* REFERENCE_UNBOUND for the builtin class of its kind. */
static inline Py_ALWAYS_INLINE Reference class_of(PyObject *value) {
    bool is_exact = PyDict_CheckExact(value) || PyTuple_CheckExact(value) || PyList_CheckExact(value) ||
                    PySet_CheckExact(value) || PyCell_Check(value);
    return is_exact ? REFERENCE_UNBOUND : reference_to(number_of_summary(summary_of_class(value)));
}

static inline ValueKind kind_of_manner(int manner) {
    return manner == AS_VIEW ? VALUE_LIST : manner;
}

/* Whether a dict may show its entries in another order than it stores them in. */
static inline bool has_own_order(PyObject *dict) {
    return !PyDict_CheckExact(dict) && PyDict_GET_SIZE(dict) > 1 && PyODict_Check(dict);
}

/* How many items, or entries, a summary has. */
static inline uint32_t limit_at(int depth, Encounter encounter) {
    return depth <= 0 ? 0 : depth >= SLOT_DEPTH || (encounter & SEEN_FIELDS) ? MOST_ITEMS : MOST_NESTED_ITEMS;
}

/* summary_containers.c: for an item, which may be NULL, of a container that is summarised in this manner and to this
 * depth. */
Reference summarise_item(PyObject *item, int manner, int depth, Encounter encounter);

/* ---- summary_contents.c: the slower way, for any container, which first takes hold of all its items. ---- */

/* Makes the body of a container's first `limit` items. */
Body contents_read(BodyBytes bytes, PyObject *value, int manner, uint32_t limit, int depth, Encounter encounter);

/* The same for one that has just been changed. If it is long, this writes it too, or only what differs from its last
 * change; and then gives its summary `has_copy`. */
Body contents_read_changes(BodyBytes bytes, PyObject *value, int manner, uint32_t limit, int depth, Encounter encounter,
                           uint32_t number);

/* What the witness of that body would be. */
uint32_t contents_witness(PyObject *value, int manner, uint32_t limit);

/* The one summary for all that have these contents. */
Reference summarise_by_contents(PyObject *value, int manner, int depth, Encounter encounter);
