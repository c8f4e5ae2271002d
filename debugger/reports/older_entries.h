/* debugger/reports/older_entries.h: finds a cause in a baseline that release 0.1.0 wrote.
 *
 * That release placed a cause at its innermost line, even in a library, had fewer reasons for guard misses, and knew a
 * change of shape or dtype by its two values. Such a cause now has another signature, so it is sought by what its entry
 * says: the event, the reason, and the place or the values. */
#pragma once

#include "debugger/reports/cause.h"

/* `entries` is the baseline's list of dicts. */
bool older_entry_accepts(PyObject *entries, const Cause *cause);
