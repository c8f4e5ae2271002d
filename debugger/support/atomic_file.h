/* debugger/support/atomic_file.h: writes a file so that a failure, or a kill, leaves what was there.
 *
 * The bytes go to a temporary file beside the real one, which takes its place only when it is complete. A pipe or a
 * device is written through, and a link is followed. Those that return an int give -1 with an error set on failure. */
#pragma once

#include "debugger/support/protected.h"

typedef struct {
    FILE *file;      /* Write to this, and leave errors to atomic_file_finish(). */
    char *name;      /* As the user gave it. */
    char *path;      /* What is replaced. */
    char *temporary; /* NULL if `file` is the real one. */
} AtomicFile;

int atomic_file_begin(AtomicFile *atomic_file, const char *path);

/* The same, for a file that only its owner may read, even if others could read the one that it replaces. */
int atomic_file_begin_private(AtomicFile *atomic_file, const char *path);

/* Puts the file in place if every write succeeded. */
int atomic_file_finish(AtomicFile *atomic_file);

/* Drops the draft, and leaves a pending error as it is. It does nothing after a finish or a failed beginning. */
void atomic_file_abandon(AtomicFile *atomic_file);

/* All three steps, for a str. */
int write_file(const char *path, PyObject *text);

/* Whether the path stands for a file that is already open, and that its owner goes on writing to. */
bool path_is_descriptor(const char *path);

/* Fails now if writing is sure to fail later, or if the file is protected. Every output passes this check. */
int check_writable(const char *path);
