/* debugger/triage/import.h: reads files of every kind that triage knows, and tells which kind each is.
 *
 * An *import* is a dict of what one file, or one stream of a recording, holds:
 *
 *   "path"          as it was given or found
 *   "named"         whether the file was given itself, and not found in a folder
 *   "run"           the run that its name suggests; "rank" likewise, or None
 *   "hash", "size"  of its bytes, uncompressed
 *   "kinds"         [str]; empty if nothing was recognised
 *   "ranks"         [int]: those that it has anything from
 *   "sightings"     see debugger/reports/cause.h
 *   "problems"      [str]: what could not be read
 *   "recorded"      whether it is a stream
 *   "error"         str: why nothing could be read; otherwise missing */
#pragma once

#include "debugger/reports/cause.h"

typedef int (*ImportVisitor)(PyObject *imported, void *context);

/* Calls `visit` with the import of the file at `path`, of standard input for "-", or of each file in and beneath a
 * folder, in order of name. Hidden entries and stores are skipped. Returns -1 with an error set if `visit` does, or on
 * Ctrl-C. */
int import_each(const char *path, ImportVisitor visit, void *context);

/* Whether the import is of an earlier file, with this size and hash, that has grown since. */
bool import_extends(PyObject *imported, long size, PyObject *hash);

/* Fills in an import from a stream. Returns -1 with an error set on failure. (recorded.c) */
int import_read_stream(const char *stream, PyObject *imported);

/* Adds a sighting of a trimmed cause, and gives it, borrowed. NULL with an error set, as when `cause` is NULL. */
Sighting *import_add_cause(PyObject *imported, Cause *cause, long count, long rank, time_t first_seen,
                           time_t last_seen);
