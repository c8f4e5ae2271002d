/* debugger/triage/store.h: the SQLite file that triage and the fuzzer share. docs/formats.md describes its tables.
 *
 * NULL and -1 mean that an error is set, which names the file. */
#pragma once

#include "debugger/support/sqlite.h"

/* Opens the store, and makes it if it is missing and `for_writing`. The caller closes it with database_close(). A
 * NULL `path`, for writing, gives a store in memory. */
Database *store_open(const char *path, bool for_writing);

/* Stores a str unless it is there, and gives its id. `size` is that of the text that it was cut from, or -1.
 * NULL gives -1, and sets no error. */
long store_text(Database *store, PyObject *text, long size);
