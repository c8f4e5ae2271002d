/* debugger/trace/write/value_snapshot.h: what the files that summarise values share. value_snapshots.c explains the
 * scheme. */
#pragma once

#include "debugger/trace/write/writer.h"

#include "debugger/target/describe_value.h"
#include "translator/inspect.h"

enum {
    MOST_ITEMS = 100, /* As many as `print` shows. */
    MOST_NESTED_ITEMS = 16,
    LONGEST_STRING = 1000,
    LONGEST_INTEGER = 4096, /* In bits. */
    /* Once a scene is this far past its end, values are no longer followed. */
    MOST_OVERRUN = 2 << 20,
};

/* Added to an address to make a key of another sort. */
enum { KEY_CLASS = 1, KEY_FUNCTION, KEY_METHOD, KEY_DEFINITION, KEY_VIEW, KEY_CONTENTS };

/* How the instances of a class are summarised, besides the kinds of container. */
enum { AS_DESCRIBED = VALUE_KIND_COUNT, AS_FIXED, AS_OPAQUE, AS_VIEW, AS_PLACEHOLDER, AS_EXCERPT };

/* The `depth` of a summary that has no items to leave out. */
enum { ANY_DEPTH = INT8_MAX };

/* An item of a container, as it was written. */
typedef struct {
    uintptr_t address;
    Reference reference;
} WrittenItem;

/* What a reader of the scene has under one value's number. */
typedef struct {
    uintptr_t key;
    uint8_t kind;
    bool is_written;
    bool lasts;               /* Its object keeps its address until the scene ends, so it need not be read again. */
    int8_t depth;             /* How far its items have been followed. */
    Register linked_register; /* As the reader has been told; see value_snapshot_link(). */
    uint64_t hash;            /* Of a leaf's bytes. */
    /* A container's: */
    Reference class;
    uint64_t length;
    uint32_t count;
    WrittenItem *items; /* Owned. */
} ValueSnapshot;

typedef struct {
    const SegmentBuilder *builder;
    Target *target;
    VECTOR(ValueSnapshot) snapshots;
    WordTable numbers; /* A key -> one more than the number of its summary. */
    PyObject *kept;    /* A list of the objects whose addresses are keys for good. */
    TextBuffer words;
} ValueTable;
extern ValueTable value_table;

/* A pointer to a summary lasts only until the next is added. */
static inline ValueSnapshot *value_snapshot_under(uintptr_t key) {
    uintptr_t found = table_get(&value_table.numbers, key);
    return found == 0 ? NULL : &value_table.snapshots.items[found - 1];
}

static inline uint32_t number_of_summary(const ValueSnapshot *snapshot) {
    return (uint32_t)(snapshot - value_table.snapshots.items);
}

static inline Reference reference_to(const ValueSnapshot *snapshot) {
    return (Reference)number_of_summary(snapshot) << 2 | REFERS_TO_VALUE;
}

static inline Register register_in_segment(PyObject *value) {
    return value_table.builder == NULL ? 0 : register_of(value_table.builder, value);
}

/* ---- value_table.c ---- */

ValueSnapshot *value_snapshot_under_or_new(uintptr_t key);

/* Keeps an object alive until the scene ends. */
void snapshots_keep(PyObject *object);

/* Writes the entry that defines a value. */
Reference value_snapshot_write(ValueSnapshot *snapshot, ValueKind kind, const void *bytes, size_t length);

/* For a value that is known by what it says, and so never changes. */
Reference value_snapshot_shared(ValueKind kind, const void *bytes, size_t length);

/* ---- hit_facts.c ---- */

/* Tells the reader the register of the object that a summary belongs to, if it has one. */
void value_snapshot_link(ValueSnapshot *snapshot, PyObject *value);

/* For ENTRY_ORIGIN and the three after it. */
void write_link(EntryTag tag, uint64_t subject, uint64_t number);

/* ---- snapshot_leaves.c ---- */

Reference value_snapshot_described(PyObject *value, bool can_change);
Reference value_snapshot_described_once(PyObject *value, uintptr_t key, PyObject *anchor);
Reference snapshot_string(PyObject *value);
Reference snapshot_number(PyObject *value);
Reference snapshot_array(PyObject *value);
Reference snapshot_placeholder(PyObject *value);

/* The summary of a class is its name. Its `depth` is the manner of its instances. */
ValueSnapshot *value_snapshot_of_class(PyObject *value);

/* ---- snapshot_containers.c ---- */

/* What is known of a container that has turned up. */
typedef unsigned Encounter;
enum {
    SEEN_AGAIN = 0,   /* It may be another object than the one that had this address. */
    SEEN_FIELDS = 1,  /* It is an instance's dictionary. */
    SEEN_CHANGED = 2, /* It is the same object, and so is each item that has kept its place. */
};

Reference snapshot_container(PyObject *value, int manner, int depth, Encounter encounter);
