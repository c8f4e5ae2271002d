/* debugger/dap/places.h: files, lines and columns as the client counts them. */
#pragma once

#include "debugger/code/routine.h"

/* The protocol's Source for a file. It has a path if the file on disk is what is being debugged; otherwise a reference,
 * by which the client asks us for the text. */
PyObject *source_describe(SourceFile *file);

/* The file that a client's Source names. NULL with an error set. */
SourceFile *source_from_client(PyObject *source);

int line_to_client(int line);
int line_from_client(long line);

/* Sets "line" and "column" in `object`, and "endLine" and "endColumn" where they are known. */
int span_describe(PyObject *object, SourceFile *file, Span span);
