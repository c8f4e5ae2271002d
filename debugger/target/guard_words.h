/* debugger/target/guard_words.h: what the text of another translator's failed guard means.
 *
 * The kinds of guard miss are the GUARD_MISS rows of vm/reasons.h. Each translator has one table of patterns that maps
 * its guards onto them. Its adapter and the parser of its logs both read that table, so they name a miss alike. */
#pragma once

#include "debugger/support/string_view.h"
#include "vm/reasons.h"

/* The texts are temporary, and NULL where the guard does not tell. */
typedef struct {
    const char *reason, *message, *hint;
    const char *source; /* What was read. For a shape or a dtype, only the array. */
    const char *old_value, *new_value;
    const char *advice; /* The translator's own. */
    int dimension;      /* Of a shape, or -1. */
} GuardWords;

/* `translator` is "dynamo" or "paddle". `guard` is one check, which Dynamo may follow with a comment. A guard of no
 * known form has the reason "guard_failed". */
GuardWords guard_words(const char *translator, StringView guard);

/* The check without its comment. */
StringView guard_check(StringView guard);

/* `_core.read_guard(translator, guard)`: the same as an adapter's event, with no place. */
PyObject *guard_words_for_python(PyObject *module, PyObject *arguments);
