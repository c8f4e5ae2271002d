/* debugger/support/protected.h: the files that no output may replace or add to.
 *
 * They are the inputs of the command, which each reader names with protect_file(), and the program's source: the files
 * of the loaded modules and, since a module may be imported at any later time, whatever is named like one. Files are
 * compared by identity, so a symbolic or hard link to one is protected too. */
#pragma once

#include "debugger/support/text.h"

/* How a graph that was exported as Python begins. Such a file is an output, unless the program has loaded it. */
#define EXPORTED_PYTHON_OPENING "\"\"\"A graph that sotdb recorded, "

/* Whether both paths lead to one file that exists. */
bool are_one_file(const char *path, const char *other);

/* Protects a file, which need not exist yet. `role` names it in a refusal, as in "the baseline". A NULL `path` does
 * nothing. */
void protect_file(const char *path, const char *role);

/* For the one output whose purpose is to update an input: lifts the protection, if `path` has it in this role. */
void unprotect_file(const char *path, const char *role);

/* Returns -1 with an error set if the file is protected. `name` is what the user called it. */
int check_unprotected(const char *path, const char *name);
