/* tests/libfuzzer/harness.h: what each libFuzzer target, NAME_target.c, defines and may use. See docs/testing.md.
 *
 * Python is running, `sotdb` is imported, and the current folder is an empty one that the target may write to. */
#pragma once

#include "debugger/support/text.h"

/* Gives one input to the parser. It may leave a CommandError or an OSError pending, which is how input is refused; any
 * other exception is a finding. */
void fuzz_input(const char *bytes, size_t length);

/* Replaces the file `path` with these bytes, for a parser that reads files. Returns `path`. */
const char *fuzz_file(const char *path, const char *bytes, size_t length);
