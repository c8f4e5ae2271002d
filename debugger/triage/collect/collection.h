/* debugger/triage/collect/collection.h: a bundle in the making, and the parts that fill it.
 *
 * A piece that cannot be had is noted as missing, which is no failure. So the `_collect` functions return nothing, and
 * leave an error set only when there is no going on, as on Ctrl-C or when the recording itself cannot be included. */
#pragma once

#include "debugger/reports/cause.h"
#include "debugger/support/secrets.h"

typedef struct {
    const char *output;
    PyObject *folders;  /* Those of --search. */
    PyObject *imported; /* Of the file or stream that has the cause. */
    PyObject *sighting; /* The first of the cause. */
    PyObject *cause;    /* Its row. */
    PyObject *manifest;
    PyObject *members;  /* As bundle_write() takes them. */
    PyObject *versions; /* What the log or recording tells of the process that failed. */
    PyObject *settings; /* Likewise; NULL if it tells none. */
    PyObject *scratch;  /* A temporary folder for the clean copy of a stream, or NULL. */
} Collection;

/* `content` is stolen: a str, bytes, or NULL after a failure. */
void collection_add(Collection *collection, const char *name, const char *what, PyObject *content, const char *origin);

/* A copy of a regular file, which is not masked. */
void collection_copy(Collection *collection, const char *name, const char *what, const char *path, const char *origin);

/* Masks the secrets in all that has been added, with what any part tells of them. JSON is left as it is, so its data
 * must be masked before it is added. */
int collection_mask(Collection *collection);

bool collection_has(const Collection *collection, const char *name);

/* Warns of a missing piece. A NULL `why` takes the pending error. */
void collection_lack(Collection *collection, const char *what, const char *why);

/* sources.c. `recorded` maps a file's name to its text as a recording has it, or is NULL. */
void sources_collect(Collection *collection, PyObject *recorded);
void disassembly_add(Collection *collection, Routine *routine, int offset, const char *origin);

/* from_log.c and from_recording.c */
void log_collect(Collection *collection);
void recording_collect(Collection *collection);

/* environment.c: versions, settings and variables. */
void environment_collect(Collection *collection);
