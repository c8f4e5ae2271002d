/* debugger/triage/summary.h: from sightings that have signatures to the rows of a report. Each function returns a new
 * list, or NULL with an error set. */
#pragma once

#include "debugger/reports/cause.h"

/* The sightings without the incidental ones that another failure of their run explains. Those are added to the
 * `led_to` of that failure's sighting. */
PyObject *summary_fold(PyObject *sightings);

/* One Cause for each signature: failures first, and then by count. */
PyObject *summary_rows(PyObject *sightings);

/* [{"run", "ranks", "others", "differences": [{"signature", "count", "usual"}]}] for each group of ranks whose counts
 * differ from those of most ranks of their run. `ranks` lists each (run, rank) that was heard from. */
PyObject *summary_outliers(PyObject *sightings, PyObject *ranks);

/* [{"run", "rank", "step", "event", "signature", "count"}] for the sightings of the causes in `rows`. */
PyObject *summary_timeline(PyObject *sightings, PyObject *rows);

/* The rows of both lists, each with its `baseline` and `count_before`. */
PyObject *summary_difference(PyObject *before, PyObject *after);

/* The one of `rows` whose signature starts with `prefix`, borrowed; or NULL with an error set. */
Cause *summary_find(PyObject *rows, const char *prefix);
