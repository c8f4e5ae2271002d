/* debugger/program.h: the subcommands that run the user's program in this process. */
#pragma once

#include "debugger/report.h"

int run_main(int argc, char **argv);
int explain_main(int argc, char **argv);

/* A new report of the session so far, with all that `format` can show. */
PyObject *program_report(const ReportFormat *format);
