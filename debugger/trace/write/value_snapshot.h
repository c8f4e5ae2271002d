/* debugger/trace/write/value_snapshot.h: what the files that make value snapshots share. value_snapshots.c explains the
 * scheme. */
#pragma once

#include "debugger/target/describe_value.h"
#include "debugger/trace/write/writer.h"

enum {
    MOST_ITEMS = 100, /* As many as `print` shows. */
    MOST_NESTED_ITEMS = 16,
    LONGEST_STRING = 1000,
    LONGEST_INTEGER = 4096, /* In bits. */
    /* Once a scene is this far past its end, values are no longer followed. */
    MOST_OVERRUN = 2 << 20,
};

/* Put in the low bits of an address or a hash, to make a key that no object's address equals. */
enum { KEY_CLASS = 1, KEY_FUNCTION, KEY_METHOD, KEY_DEFINITION, KEY_VIEW, KEY_CONTENTS };

/* A *manner* says how the instances of a class are snapshotted. It is a ValueKind, or one of these: by a description
 * that may change; by one that never does; by class alone; by iterating; or as an adapter's placeholder or excerpt. */
enum { AS_DESCRIBED = VALUE_KIND_COUNT, AS_FIXED, AS_OPAQUE, AS_VIEW, AS_PLACEHOLDER, AS_EXCERPT };

/* The `depth` of a snapshot that has no items to leave out. */
enum { ANY_DEPTH = INT8_MAX };

/* An item of a container, as it was written. */
typedef struct {
    uintptr_t address;
    Reference reference;
} WrittenItem;

/* What a reader of the scene knows of one value. The snapshot's index in the table is the value's number. */
typedef struct {
    uintptr_t key;
    uint8_t kind;
    bool is_written;
    bool lasts;               /* The object lives until the scene ends, so it need not be read again. */
    int8_t depth;             /* How many levels of items have been written. */
    Register linked_register; /* As the reader has been told; see value_snapshot_link(). */
    uint64_t hash;            /* Of a leaf's bytes. */
    /* For a container: */
    Reference class;
    uint64_t length;
    uint32_t count;
    WrittenItem *items; /* Owned. */
} ValueSnapshot;

typedef struct {
    const SegmentBuilder *builder;
    Target *target;
    VECTOR(ValueSnapshot) snapshots;
    WordTable numbers; /* A key -> one more than the number of its snapshot. */
    PyObject *kept;    /* A list of the objects kept alive, so that their addresses stay valid keys. */
    TextBuffer buffer;
} ValueTable;
extern ValueTable value_table;

/* The snapshot with this key, or NULL. The pointer is valid only until another snapshot is added. */
static inline ValueSnapshot *value_snapshot_under(uintptr_t key) {
    uintptr_t found = table_get(&value_table.numbers, key);
    return found == 0 ? NULL : &value_table.snapshots.items[found - 1];
}

static inline uint32_t number_of_snapshot(const ValueSnapshot *snapshot) {
    return (uint32_t)(snapshot - value_table.snapshots.items);
}

static inline Reference reference_to(const ValueSnapshot *snapshot) {
    return (Reference)number_of_snapshot(snapshot) << 2 | REFERS_TO_VALUE;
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

/* Writes a value that is keyed by its bytes, and so never changes, unless the scene has it already. */
Reference value_snapshot_shared(ValueKind kind, const void *bytes, size_t length);

/* ---- hit_facts.c ---- */

/* Tells the reader the register of `value`, whose snapshot this is, if the value has a register. */
void value_snapshot_link(ValueSnapshot *snapshot, PyObject *value);

/* Writes an ORIGIN, REGISTER, OUTSIDE or NAMESPACE entry. */
void write_link(EntryTag tag, uint64_t subject, uint64_t number);

/* ---- snapshot_leaves.c ---- */

Reference value_snapshot_described(PyObject *value, bool can_change);
Reference value_snapshot_described_once(PyObject *value, uintptr_t key, PyObject *anchor);
Reference snapshot_string(PyObject *value);
Reference snapshot_number(PyObject *value);
Reference snapshot_array(PyObject *value);
Reference snapshot_placeholder(PyObject *value);

/* The snapshot of the class of `value`, which is the class's name. Its `depth` holds the manner of the instances. */
ValueSnapshot *value_snapshot_of_class(PyObject *value);

/* ---- snapshot_containers.c ---- */

/* Flags for what the caller knows of a container that it has met. */
typedef unsigned Encounter;
enum {
    SEEN_AGAIN = 0,   /* The container may be another object than the one that last had this address. */
    SEEN_FIELDS = 1,  /* The container is an instance's dictionary. */
    SEEN_CHANGED = 2, /* The container is the same object, and so is each item that has kept its place. */
};

Reference snapshot_container(PyObject *value, int manner, int depth, Encounter encounter);
