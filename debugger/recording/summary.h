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
    LEAST_TABLE = 1024,
    MOST_CHANGES = 3, /* With more, the whole container is written again. */
    /* Once a scene is this far past its end, values are no longer followed. */
    MOST_OVERRUN = 2 << 20,
};

/* Added to an address to make a key of another sort. */
enum { KEY_CLASS = 1, KEY_FUNCTION, KEY_METHOD, KEY_DEFINITION, KEY_OPAQUE, KEY_GLOBALS, KEY_CONTENTS };

/* How the instances of a class are summarised, besides the kinds of container. */
enum { AS_DESCRIBED = VALUE_KIND_COUNT, AS_FIXED, AS_OPAQUE, AS_VIEW, AS_PLACEHOLDER };

typedef struct {
    uintptr_t key;
    PyTypeObject *type;              /* Only compared. */
    uint64_t contents;               /* The hash of a leaf, or the length of a container. */
    uint32_t first, count, capacity; /* Its items, in `items`. */
    Register proof;
    uint8_t kind, depth;
    bool is_written;
} Summary;

typedef struct {
    const Recording *recording;
    Target *target;
    Summary *summaries;
    uint32_t count, capacity;
    uint32_t *table, mask; /* One more than a summary's number, or 0. */
    Slot *items;
    uint32_t item_count, item_capacity;
    PyObject *kept; /* A list of the objects whose addresses are keys for good. */
    Words words;
} SummaryHeap;
extern SummaryHeap heap;

typedef struct {
    ValueKind kind;
    Reference class;
    uint64_t length;
    uint32_t count;
    Slot items[2 * MOST_ITEMS]; /* Each object is owned, or NULL. */
} Contents;

/* What is known of a container that has turned up. */
typedef unsigned Encounter;
enum {
    SEEN_AGAIN = 0,   /* It may be another object than the one that had this address. */
    SEEN_FIELDS = 1,  /* It is an instance's dictionary. */
    SEEN_CHANGED = 2, /* It is the same object, and so is each item that has kept its place. */
};

static inline Reference reference_to(uint32_t number) {
    return (Reference)number << 2 | REFERS_TO_VALUE;
}

static inline uint32_t *place_of_key(uintptr_t key) {
    uint32_t index = (uint32_t)((uint64_t)key * 0x9E3779B97F4A7C15U >> 36) & heap.mask;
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

/* summary_table.c */
Summary *summary_under_or_new(uintptr_t key);
void summaries_keep(PyObject *object);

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
void write_container(Summary *summary, const Contents *contents);
Reference summarise_tuple(PyObject *tuple, int depth);
Reference summarise_container(PyObject *value, int manner, int depth, Encounter encounter);
