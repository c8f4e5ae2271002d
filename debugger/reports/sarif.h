/* debugger/reports/sarif.h: a report as SARIF 2.1.0, for code review and CI systems. */
#pragma once

#include "debugger/support/text.h"

int sarif_show(PyObject *report);
