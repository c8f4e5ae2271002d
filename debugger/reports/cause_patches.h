/* debugger/reports/cause_patches.h: the patches that `fix` has found, which later reports of this process carry.
 *
 * A patch is a dict: "remedy" says what it does, "diff" is its unified diff, and "changes" lists the same edits as
 * {"file", "line", "end_line", "text"}, where `text` replaces the lines from `line` up to but not including `end_line`.
 */
#pragma once

#include "debugger/reports/cause.h"

/* Both return -1 with an error set on failure. */
int cause_patches_add(PyObject *signature, PyObject *patch);

/* Gives each cause of a list its patch, with secrets masked. The causes must have their signatures. */
int cause_patches_attach(PyObject *causes);
