/* debugger/fuzz/findings.h: programs on disk. A saved program starts with lines that define `capture` and `observe`,
 * so that it is also an ordinary script. Needs the GIL; NULL means that an exception is set. */
#pragma once

#include "debugger/support/text.h"

/* The program as a script, as temporary text. */
const char *finding_script(const char *program);

/* Saves the script in `directory`, which is made if need be, under the hash of its text, and returns its path as
 * temporary text. `*is_new` is false if that file was there already. */
const char *finding_save(const char *directory, const char *program, bool *is_new);

/* The program in a saved or hand-written script, with its lines where they were, which the caller frees. */
char *finding_load(const char *path);
