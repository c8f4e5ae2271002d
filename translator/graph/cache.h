/* translator/graph/cache.h: the segments of one captured callable, found by where the executor's stack stands.
 *
 * A segment can start wherever the one before it ended, such as inside a loop in a deep callee. So the key is the
 * whole stack of (code, instruction) pairs, and each distinct stack has an *entry*. An entry holds its segments, or
 * *variants*, newest first, and the first whose guards hold is used. When none holds, another is built.
 *
 * An entry also remembers which values its segments have been given, which is how a scalar or a dimension is seen to
 * vary (see record/nodes.c). Code whose guards keep failing would be recorded for ever, so an entry that has
 * MOST_VARIANTS is *capped*: its segments are still tried, and a call that fits none is not translated further. */
#pragma once

#include "translator/graph/segment.h"

enum {
    MOST_VARIANTS = 16,       /* Segments at one entry. */
    MOST_ENTRIES = 4096,      /* Entries of one callable. */
    MOST_STATEMENTS = 200000, /* This limit and the next two bound one segment. */
    MOST_GUARDS = 1000000,
    MOST_INSTRUCTIONS = 20000000,
};

/* One value that has been seen: a hash of where it came from (Node.path), and a hash of that with the value. */
typedef struct {
    uint64_t path, pair;
} Sighting;

/* The segments that start at one stack of (code, instruction) pairs. */
typedef struct {
    PyObject *segments; /* A list, newest first. */
    Site site;
    Reason capped;     /* Why no more segments are built here, or REASON_NONE. */
    int discarded;     /* Segments that were begun and not kept. They count towards the cap. */
    WordTable history; /* For each path, how many values it has had; and each pair of path and value. */
    /* The values that the first segment saw. Most entries get only one segment, so these enter `history` when the
     * second is begun. */
    VECTOR(Sighting) first_values;
    bool has_been_recorded;
    int depth;
    struct {
        Code *code; /* Holds a reference to its code object. */
        uint64_t state;
    } frames[];
} Entry;

/* A Python object, so that a running translation can keep it past a reset(). */
typedef struct {
    PyObject_HEAD WordTable by_stack;
    VECTOR(Entry *) entries;
    bool full;               /* The cache has reached MOST_ENTRIES, and that has been reported. */
    WordTable interferences; /* Statement.stack -> how often other code has changed state beneath that statement. */
    /* After a call has run into a cap half-way, this many calls run natively before the cache is tried again. */
    unsigned native_calls, penalty;
} Cache;

extern PyTypeObject cache_type;

/* The entry for the stack whose innermost frame is `frame`, made if need be. NULL, with no exception set, when the
 * cache is full or memory runs out. */
Entry *cache_entry(Cache *cache, Frame *frame);

/* Where other code keeps changing what the next epoch reads, a segment ends after the statement, so that the reads
 * become the next segment's guards. Once is taken for chance, such as a signal. */
enum { INTERFERENCES_BEFORE_A_CUT = 2 };

static inline bool cache_cuts_after(const Cache *cache, uint64_t stack) {
    return table_get(&cache->interferences, stack) >= INTERFERENCES_BEFORE_A_CUT;
}

/* Counts interference beneath the statement with this `stack`. Counts nothing if memory has run out. */
static inline void cache_count_interference(Cache *cache, uint64_t stack, unsigned times) {
    (void)table_put(&cache->interferences, stack, table_get(&cache->interferences, stack) + times);
}

/* The innermost visible instruction. */
static inline Py_ALWAYS_INLINE Site site_of(Frame *frame) {
    frame = frame_visible(frame);
    return frame == NULL ? (Site){0} : (Site){frame->code, frame->current};
}

/* Like site_of(), for the innermost frame that is not a library's either. */
static inline Site model_site_of(Frame *frame) {
    while (frame != NULL && (frame->code->hidden || frame->code->is_library)) {
        frame = frame->caller;
    }
    return site_of(frame);
}
