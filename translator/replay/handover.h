/* translator/replay/handover.h: what a replay that cannot go on leaves for the executor; see
 * translator/replay/replay.h. */
#pragma once

#include "translator/replay/read_log.h"

/* The results that a failed replay had already obtained, for the executor to use on its way to the same point. */
typedef struct {
    Segment *segment;         /* Owned. NULL when there is no such replay. */
    PyObject *results;        /* A list, one for each statement that reached a library. */
    PyObject *exception;      /* Raised by the statement after those, or NULL. */
    PyObject *finding;        /* How a backend's result for the last of them differed, or NULL. Owned. */
    bool was_interfered_with; /* The replay handed over because a recheck failed. */
    PyObject *shapes;         /* Replay.values, from which a debugger learns the sizes of this call; or NULL. Owned. */
    ReadLog log;
    PyObject *published; /* A list of what the replay has in Segment.published, with None for what is not there. */
    PyObject *tokens;    /* A list of the tokens that the replay got from setting context variables. */
    PyObject *reclassed; /* A list of (instance, class on entry), for those whose __class__ has been assigned since. */
    PyObject *moved;     /* A list of the containers whose items other code has moved in the middle of a loop. */
    Py_ssize_t next_result, next_token;
    uint32_t next_statement, next_guard;
} Handover;
