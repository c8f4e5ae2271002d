/* debugger/triage/collect/collection.h: a bundle in the making, and the functions that fill it.
 *
 * A part that cannot be had is listed as missing, which is no failure. So the `_collect` functions return nothing, and
 * leave an error set only when there is no going on, as on Ctrl-C or when the recording itself cannot be included. */
#pragma once

#include "debugger/reports/cause.h"
#include "debugger/support/secrets.h"

typedef struct {
    const char *output;
    PyObject *folders;        /* The folders of --search. */
    PyObject *imported;       /* The import (import.h) of the file or stream that has the cause. */
    const Sighting *sighting; /* The cause's first sighting. */
    Cause *cause;             /* The cause's row, as in a report. */
    PyObject *manifest;
    PyObject *members;  /* As bundle_write() takes them. */
    PyObject *versions; /* The versions in the process that failed, as far as the log or recording tells. */
    PyObject *settings; /* That process's settings, or NULL if they are not known. */
    PyObject *scratch;  /* A temporary folder for the clean copy of a stream, or NULL. */
} Collection;

/* Adds a member. `content` is stolen: a str, bytes, or NULL after a failure. */
void collection_add(Collection *collection, const char *name, const char *what, PyObject *content, const char *origin);

/* Adds a copy of a regular file, which is not masked. */
void collection_copy(Collection *collection, const char *name, const char *what, const char *path, const char *origin);

/* Masks the secrets in all that has been added, having first learned from every member. JSON is left as it is, so its
 * data must be masked before it is added. */
int collection_mask(Collection *collection);

bool collection_has(const Collection *collection, const char *name);

/* Warns of a missing part, and lists it in the manifest. A NULL `why` stands for the pending error. */
void collection_lack(Collection *collection, const char *what, const char *why);

/* sources.c. `recorded` maps a file's name to its text as a recording has it, or is NULL. */
void sources_collect(Collection *collection, PyObject *recorded);
void disassembly_add(Collection *collection, Routine *routine, int offset, const char *origin);

/* from_log.c and from_recording.c */
void log_collect(Collection *collection);
void recording_collect(Collection *collection);

/* environment.c: versions, settings and variables. */
void environment_collect(Collection *collection);
