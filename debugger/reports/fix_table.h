/* debugger/reports/fix_table.h: what `sotdb fix` found, as text.
 *
 * The *outcome* is a dict:
 *     "rows"             one for each cause, with its "signature", "reason", "file", "line", "function",
 *                        "statement", "hint" and "is_forecast", and
 *                            "state"     mended, reduced, contained, gone or left
 *                            "remedies"  those in the patch, as {"summary", "change"}; "change" is None if nothing does
 *                            "offers"    in the same form, those that --cause would allow
 *                            "notes"     why other remedies are unfit, or were dropped
 *                            "patch"     as in cause_patches.h, or None
 *     "before", "after"  {"breaks", "graphs", "recompiles", "eager", "seconds"}
 *     "left"             the number of causes under the patch
 *     "diff"             bytes
 *     "files"            [{"path", "name", "is_installed", "old", "new"}], with each file's contents as bytes
 *     "unmet"            the signatures given with --cause that no cause has
 *     "is_captured"      false if the program compiled nothing
 * If the program could not be run, the outcome has only "failure" and "status". */
#pragma once

#include "debugger/support/text.h"

/* `patch_path` is where the diff was written, or NULL for standard output. */
void fix_table_show(PyObject *outcome, const char *patch_path, bool is_applied);
