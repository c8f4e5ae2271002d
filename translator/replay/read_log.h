/* translator/replay/read_log.h: what a replay has read from Python's heap, by place.
 *
 * Once a replay has made its first operation, the heap no longer shows what the call found there: the replay's own
 * effects, and any other code, may have changed it. Whoever takes the call over reads this log instead. */
#pragma once

#include "translator/graph/segment.h"

typedef struct {
    Access access;   /* The key is owned; the rest is only compared by address. */
    PyObject *value; /* Owned. NULL if there was nothing. */
} LoggedRead;

/* All zeroes is an empty log. */
typedef struct {
    LoggedRead *reads;
    uint32_t count;
    WordTable places; /* Hash of an access -> one more than its index in `reads`. */
} ReadLog;

/* Logs each place that can change and that the segment's guards have loaded into `registers` or found as expected.
 * False, with no exception set, when memory runs out; the log must still be cleared. */
bool read_log_fill(ReadLog *log, const Segment *segment, PyObject *const *registers);

/* Whether the log answers the access. If so, `*value` is borrowed, or NULL if there was nothing. */
bool read_log_find(const ReadLog *log, const Access *access, PyObject **value);

void read_log_clear(ReadLog *log);
