/* debugger/reports/listing.h: triage's reports as text. They come from other machines, so no source file is read. */
#pragma once

#include "debugger/reports/cause.h"

/* A report whose "kind" is "triage", "cause" or "diff". */
int listing_show(PyObject *report);

/* What happened, where, and the remedy. */
void listing_show_cause(const Cause *cause);

/* "rank 3", "ranks 0-2, 5", from a sorted list. Temporary. */
const char *ranks_text(PyObject *ranks);

/* The signature, the event and the place on one line. Temporary. */
const char *listing_line(const Cause *cause);
