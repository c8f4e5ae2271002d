/* debugger/reports/run_text.h: the report of one run as text. */
#pragma once

#include "debugger/support/text.h"

/* Unless this is set, the text fits a screen or two: consequences are folded, and so are the least of many causes. */
extern bool run_text_expands;

#define EXPAND_OPTION                                                                                                  \
    { "--expand", NULL, "In text, show every cause in full, and list its consequences.", .flag = &run_text_expands }

/* "12.5 ms" or "3.0 s", as temporary text. */
const char *duration_text(double seconds);

/* Whether the report's causes, or its lack of any, are a forecast. */
bool run_is_forecast(PyObject *report);

void run_text_show(PyObject *report);
