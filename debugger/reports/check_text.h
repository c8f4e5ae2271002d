/* debugger/reports/check_text.h: what was compared with plain Python and what was not, as data and in words. */
#pragma once

#include "vm/references.h"

/* A new dict, which docs/formats.md describes: the "check" of a report. It and each of its "gaps" has a "text". NULL
 * with an error set. */
PyObject *check_summary(void);
