/* debugger/reports/check_text.h: what was compared with plain Python and what was not, as data and in words. */
#pragma once

#include "vm/references.h"

/* A new dict, which docs/check.md describes: the "check" of a report. NULL with an error set. */
PyObject *check_summary(void);

/* "4 of 6 compiled calls were compared with plain Python, and agree." */
const char *check_headline(PyObject *summary);

/* "2 calls of f (model.py:3) were not compared: ...", for one of a summary's "gaps". */
const char *check_gap_text(PyObject *gap);
