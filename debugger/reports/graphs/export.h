/* debugger/reports/graphs/export.h: graphs in forms that other programs read. See docs/export.md. */
#pragma once

#include "debugger/support/text.h"
#include "debugger/target/journal.h"

enum { EXPORT_FORMAT = 1 };

/* Writes a list of graph entries in the format with this name. Without a name, the ending of `path` chooses. Gives the
 * text as a new str, having written it to `path` unless that is NULL; or NULL with an error set. */
PyObject *export_graphs(PyObject *entries, const char *format, const char *path);

/* A new function `export(format=None, path=None)` that does so for one entry. */
PyObject *export_function(PyObject *entry);

/* The writers of the formats. They return -1 with an error set. */
int export_dot(Buffer *output, PyObject *entries);
int export_python(Buffer *output, PyObject *entries);
