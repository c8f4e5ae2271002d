/* debugger/objects/totals.h: `_core.Totals`, from which Python's reports are made, and the baselines that judge them.
 */
#pragma once

#include "vm/python.h"

/* Returns -1 with an exception set on failure. */
int totals_object_initialize(PyObject *module);
