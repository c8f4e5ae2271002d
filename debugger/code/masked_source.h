/* debugger/code/masked_source.h: a source file's lines as a report may quote them. */
#pragma once

#include "debugger/code/source.h"

/* Learns the secrets that the file contains, unless that has been done. Call it before masking anything that may quote
 * one of the file's constants. */
void source_learn_secrets(SourceFile *file);

/* Like source_raw_line(), but a new reference, with secrets masked and columns kept. Returns NULL, with no exception
 * set, if the file has no such line. */
PyObject *source_masked_line(SourceFile *file, int line);
