/* translator/graph/cache.h: the segments of one captured callable, found by where the executor's stack stands. */
#pragma once

#include "translator/graph/segment.h"

enum {
    MOST_VARIANTS = 16,       /* Segments at one entry. */
    MOST_ENTRIES = 4096,      /* Entries of one callable. */
    MOST_STATEMENTS = 200000, /* The next three bound one segment. */
    MOST_GUARDS = 1000000,
    MOST_INSTRUCTIONS = 20000000,
};

typedef struct {
    uint64_t path, pair;
} Sighting;

/* One stack of (code, instruction). */
typedef struct {
    PyObject *segments; /* A list, newest first. */
    Site site;
    Reason capped;     /* Why no more are recorded here, or REASON_NONE. */
    int discarded;     /* Recordings that came to nothing. They count towards the cap. */
    WordTable history; /* For each path, how many values it has had; and each pair of path and value. */
    /* What the first recording saw. Most entries are recorded only once, so it enters `history` with the second. */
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
    bool full;               /* It has reached MOST_ENTRIES, and said so. */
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

/* It is not counted if memory has run out. */
static inline void cache_count_interference(Cache *cache, uint64_t stack, unsigned times) {
    (void)table_put(&cache->interferences, stack, table_get(&cache->interferences, stack) + times);
}

/* The innermost visible instruction. */
static inline Py_ALWAYS_INLINE Site site_of(Frame *frame) {
    frame = frame_visible(frame);
    return frame == NULL ? (Site){0} : (Site){frame->code, frame->current};
}
