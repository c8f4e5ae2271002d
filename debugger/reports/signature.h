/* debugger/reports/signature.h: one name for each cause, the same on every machine. docs/triage.md has the rules. */
#pragma once

#include "debugger/reports/cause.h"

/* Sets the "signature" of each of a list of sightings, of which only "cause" is required. They are signed together,
 * since causes that read alike must be told apart, and a vague one may be known better from another log. Returns -1
 * with an error set on failure. */
int signatures_assign(PyObject *sightings);

/* How well a cause is known: exactly, by a line whose text is unknown, or more vaguely still. */
typedef enum { PRECISION_EXACT, PRECISION_LINE, PRECISION_VAGUE, PRECISION_COUNT } Precision;
Precision cause_precision(PyObject *cause);
