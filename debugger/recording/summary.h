/* debugger/recording/summary.h: what the files that summarise values share. summaries.c explains the scheme. */
#pragma once

#include "debugger/recording/writer.h"

#include "debugger/values.h"
#include "translator/inspect.h"

enum {
    MOST_ITEMS = 100, /* As many as `print` shows. */
    MOST_NESTED_ITEMS = 16,
    LONGEST_STRING = 1000,
    LONGEST_INTEGER = 4096, /* In bits. */
    LEAST_SUMMARIES = 512,
    MOST_CHANGES = 3, /* With more, the whole container is written again. */
    LEAST_COPIED = 8, /* So is one with fewer items. */
    COPIES_KEPT = 64,
    /* Once a scene is this far past its end, values are no longer followed. */
    MOST_OVERRUN = 2 << 20,
};

/* Added to an address to make a key of another sort. */
enum { KEY_CLASS = 1, KEY_FUNCTION, KEY_METHOD, KEY_DEFINITION, KEY_VIEW, KEY_CONTENTS };

/* How the instances of a class are summarised, besides the kinds of container. */
enum { AS_DESCRIBED = VALUE_KIND_COUNT, AS_FIXED, AS_OPAQUE, AS_VIEW, AS_PLACEHOLDER };

/* The `depth` of a summary that has no items to leave out, and the `proven_depth` of one that must be checked. */
enum { ANY_DEPTH = INT8_MAX, NO_DEPTH = INT8_MIN };

typedef struct {
    uintptr_t key;
    union {
        uint64_t contents;  /* A hash of what has been written; */
        PyObject *metadata; /* or, for an array that is vouched for, the (dtype, shape) that `heap.kept` holds. */
    };
    /* What shows, without going into it, that it is as it was: an array's register, or a hash of the addresses of a
     * container's items. */
    uint32_t witness;
    uint32_t version; /* A dict's when it was read, or 0. */
    uint8_t kind;
    bool is_written;
    bool has_copy;   /* See summary_contents.c. */
    bool is_vouched; /* Its proof is only that something from outside holds it. */
    uint8_t count;   /* Of its items. */
    int8_t depth;
    int8_t proven_depth; /* Its `depth`, if its object is known to last as long as the scene. */
} Summary;

enum { EMPTY_DICT, EMPTY_ORDERED_DICT, EMPTY_SET, EMPTY_KIND_COUNT };

typedef struct {
    const Recording *recording;
    Target *target;
    Summary *summaries;
    uint32_t count, capacity;
    uint32_t *table, mask; /* One more than a summary's number, or 0. */
    /* See summary_outside.c. */
    bool is_outside, shares_empties, has_shared_empties;
    uint32_t writes, fillings, unseen_calls; /* The recording's, when it was last looked at. */
    Reference empties[EMPTY_KIND_COUNT];
    VECTOR(uint32_t) vouched;
    /* These count the values met: those of which a reader has less than SLOT_DEPTH, and those whose summaries can go
     * out of date with no write to them. A container learns of its items by comparing them before and after. */
    uint32_t shallow, restless;
    PyObject *kept; /* A list of the objects whose addresses are keys for good. */
    Words words;
} SummaryHeap;
extern SummaryHeap heap;

static inline Reference reference_to(uint32_t number) {
    return (Reference)number << 2 | REFERS_TO_VALUE;
}

static inline Py_ALWAYS_INLINE uint32_t first_place_of(uintptr_t key) {
    return (uint32_t)((uint64_t)key * 0x9E3779B97F4A7C15U >> 36) & heap.mask;
}

static inline Py_ALWAYS_INLINE uint32_t *place_of_key(uintptr_t key) {
    uint32_t index = first_place_of(key);
    while (heap.table[index] != 0 && heap.summaries[heap.table[index] - 1].key != key) {
        index = (index + 1) & heap.mask;
    }
    return &heap.table[index];
}

/* Pointers to summaries last only until the next is added. */
static inline Py_ALWAYS_INLINE Summary *summary_under(uintptr_t key) {
    uint32_t found = *place_of_key(key);
    return found == 0 ? NULL : &heap.summaries[found - 1];
}

static inline uint32_t number_of_summary(const Summary *summary) {
    return (uint32_t)(summary - heap.summaries);
}

static inline Py_ALWAYS_INLINE Register register_in_segment(PyObject *value) {
    return heap.recording == NULL ? 0 : register_of(heap.recording, value);
}

static inline bool summaries_are_full(void) {
    return spool_unpacked_size() > scribe.scene_end + MOST_OVERRUN || heap.count >= MOST_SCENE_VALUES / 2;
}

/* Functions of one name share their summary. */
static inline uintptr_t key_of_function(PyObject *function, uintptr_t sort) {
    return (uintptr_t)((PyFunctionObject *)function)->func_qualname | sort;
}

/* summary_table.c */
Summary *summary_grow_and_add(uintptr_t key);
void summaries_keep(PyObject *object);

/* `place` is the empty place_of_key(). */
static inline Py_ALWAYS_INLINE Summary *summary_add(uint32_t *place, uintptr_t key) {
    if (heap.count == heap.capacity) {
        return summary_grow_and_add(key);
    }
    Summary *summary = &heap.summaries[heap.count];
    *summary = (Summary){key, .proven_depth = NO_DEPTH};
    *place = ++heap.count;
    return summary;
}

static inline Py_ALWAYS_INLINE Summary *summary_at(uint32_t *place, uintptr_t key) {
    return *place != 0 ? &heap.summaries[*place - 1] : summary_add(place, key);
}

Summary *summary_under_or_new(uintptr_t key);

/* summary_leaves.c */
Reference shared_leaf(ValueKind kind, const void *bytes, size_t length);
Reference summary_described(PyObject *value, bool can_change);
Reference summary_described_once(PyObject *value, uintptr_t key, PyObject *anchor);
Reference summarise_string(PyObject *value);
Reference summarise_number(PyObject *value);
Reference summarise_array(PyObject *value);
Reference summarise_placeholder(PyObject *value);
Summary *summarise_class(PyObject *value);

static inline Py_ALWAYS_INLINE Summary *summary_of_class(PyObject *value) {
    Summary *summary = summary_under((uintptr_t)Py_TYPE(value) | KEY_CLASS);
    return summary != NULL ? summary : summarise_class(value);
}

/* summary_containers.c */

/* What is known of a container that has turned up. */
typedef unsigned Encounter;
enum {
    SEEN_AGAIN = 0,   /* It may be another object than the one that had this address. */
    SEEN_FIELDS = 1,  /* It is an instance's dictionary. */
    SEEN_CHANGED = 2, /* It is the same object, and so is each item that has kept its place. */
};

/* `place` is the place_of_key() of its address. */
Reference summarise_dict(PyObject *dict, uint32_t *place, int depth, Encounter encounter);
Reference summarise_container(PyObject *value, uint32_t *place, int manner, int depth, Encounter encounter);
Reference summarise_cell(PyObject *cell, uint32_t *place, int depth);
Reference summarise_view(PyObject *view, int depth);

/* summary_contents.c */
Reference summarise_opaque(PyObject *value);
Reference summarise_as_any_empty(PyObject *value);

/* summary_outside.c */
void summaries_grow_vouched(void);
void summaries_withdraw_vouchers(void);

/* Lets a summary stand, if its object is being read as part of something from outside. */
static inline Py_ALWAYS_INLINE void summary_vouch(Summary *summary) {
    if (heap.is_outside && summary->proven_depth == NO_DEPTH) {
        if (heap.vouched.count == heap.vouched.capacity) {
            summaries_grow_vouched();
        }
        heap.vouched.items[heap.vouched.count++] = number_of_summary(summary);
        summary->is_vouched = true;
        summary->proven_depth = summary->depth;
    }
}

/* For one that is_empty_table(). */
static inline Py_ALWAYS_INLINE Reference summarise_outside_empty(PyObject *value) {
    Reference *shared = &heap.empties[PyDict_CheckExact(value)  ? EMPTY_DICT
                                      : PySet_CheckExact(value) ? EMPTY_SET
                                                                : EMPTY_ORDERED_DICT];
    heap.has_shared_empties = true;
    return *shared != REFERENCE_UNKNOWN ? *shared : (*shared = summarise_as_any_empty(value));
}
