/* debugger/commands/completion.h: what a partly typed command may go on to. */
#pragma once

#include "debugger/code/source.h"

/* A new sorted list of the str that may stand for the word that begins at `*start` and ends the line. */
PyObject *complete_line(const char *line, size_t *start);

/* Whether more is likely to follow `choice` directly, so that no space should be put after it. */
bool completion_goes_on(const char *line, const char *choice);
