/* debugger/triage/store.h: the SQLite file that triage and the fuzzer share. docs/triage.md describes its tables.
 *
 * A PyObject that is returned is new. NULL and -1 mean that an error is set, which names the file. */
#pragma once

#include "debugger/triage/slice.h"

typedef struct Store Store;

/* A store that is missing is made, if it is opened for writing. */
Store *store_open(const char *path, bool for_writing);
void store_close(Store *store);

/* Begins a transaction, waiting for other writers. store_end() commits it if `status` is 0, and otherwise undoes it. */
int store_begin(Store *store, bool writes);
int store_end(Store *store, int status);

/* Runs one statement, a literal, whose parameters `format` lists as Py_BuildValue does, and gives a list of tuples. */
PyObject *store_query(Store *store, const char *sql, const char *format, ...);
int store_change(Store *store, const char *sql, const char *format, ...);

/* The first column of the first row, a number from 0 up; or -1, with no error set if there is no row. */
long store_number(Store *store, const char *sql, const char *format, ...);

/* Stores a str unless it is there, and gives its id. `size` is that of the text that it was cut from, or -1.
 * NULL gives -1, and sets no error. */
long store_text(Store *store, PyObject *text, long size);
