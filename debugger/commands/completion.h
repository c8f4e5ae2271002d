/* debugger/commands/completion.h: what a partly typed command may go on to. */
#pragma once

#include "debugger/code/source.h"

/* A new sorted list of the completions of the line's last word. Sets `*start` to where that word begins. */
PyObject *complete_line(const char *line, size_t *start);

/* Whether more is likely to follow `choice` directly, so that no space should be put after it. */
bool completion_goes_on(const char *line, const char *choice);
