/* debugger/triage/runs.h: what the store keeps of imported files. NULL and -1 mean that an error is set. */
#pragma once

#include "debugger/reports/cause.h"
#include "debugger/triage/store.h"

/* Stores all of an import (import.h) or none of it, under the run `name`, or one that its path suggests if that is
 * NULL. Sets the import's "run". If an equal file is there already, nothing changes, and "same_as" is set to its path.
 * If the file replaces a shorter version of itself, "grown" is set. */
int runs_add(Database *store, PyObject *imported, const char *name);

/* A new dict of all that there is: "runs", their names in order; "ranks", each (run, rank); and "sightings", signed,
 * each with its `run`, `input`, `path`, `first_line` and `excerpt_id`. */
PyObject *runs_load(Database *store);

/* A new dict of a sighting's "text", "size" and "is_cut"; None if it has no excerpt. */
PyObject *runs_excerpt(Database *store, const Sighting *sighting);

/* The one of `names` that the user means by `typed`: itself, its last components, or those without a suffix. Borrowed.
 */
PyObject *runs_find(PyObject *names, const char *typed);
