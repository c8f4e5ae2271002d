/* debugger/support/atomic_file.h: writes a file so that a failure, or a kill, leaves the old file as it was.
 *
 * The bytes go to a temporary file beside the real one, which takes its place only when complete. A pipe or a device is
 * written directly, and a link is followed. A function that returns an int gives -1, with an error set, on failure. */
#pragma once

#include "debugger/support/protected.h"

typedef struct {
    FILE *file;      /* Write to this, and leave errors to atomic_file_finish(). */
    char *name;      /* The path as the user gave it. */
    char *path;      /* The file to replace, with links resolved. */
    char *temporary; /* NULL if `file` is the real one. */
    bool is_source;  /* It may replace a protected file. */
} AtomicFile;

int atomic_file_begin(AtomicFile *atomic_file, const char *path);

/* Like atomic_file_begin(), for a file that only its owner may read, whatever the mode of the file that it replaces. */
int atomic_file_begin_private(AtomicFile *atomic_file, const char *path);

/* Like atomic_file_begin(), for `sotdb fix --apply`, the one output that may replace the program's source. */
int atomic_file_begin_source(AtomicFile *atomic_file, const char *path);

/* Puts the file in place if every write succeeded. */
int atomic_file_finish(AtomicFile *atomic_file);

/* Removes the temporary file, and leaves a pending error as it is. Safe after a finish or a failed beginning. */
void atomic_file_abandon(AtomicFile *atomic_file);

/* Writes a str to `path` as an atomic file. */
int write_file(const char *path, PyObject *text);

/* Whether the path stands for a file that is already open, and that its owner goes on writing to. */
bool path_is_descriptor(const char *path);

/* Fails now if writing is sure to fail later, or if the file is protected. Every output passes this check. */
int check_writable(const char *path);
