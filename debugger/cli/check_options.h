/* debugger/cli/check_options.h: --check and --sample, and the verdict of `sotdb check`. */
#pragma once

#include "debugger/target/checks.h"
#include "vm/python.h"

// clang-format off
#define CHECK_OPTIONS                                                                                                  \
    {"--check", NULL, "Compare compiled calls with plain Python, as 'sotdb check' does.",                              \
     .flag = &check_settings.is_on},                                                                                   \
    {"--sample", "N", "Check every new graph, and one in N of the other calls. With 1, check them all.",               \
     .take = check_sample}
// clang-format on

/* Applies --sample. Returns -1 with an error set. */
int check_sample(const char *number);

/* Puts the checks in place before the program runs, if they are on. Returns -1 with an error set. */
int check_install(void);

/* Prints on standard error what was compared, for a command that writes no text report. */
void check_tell(void);

/* The exit status after a program that has ended with `status`. `report` may be NULL. `accepts_known` says that a
 * baseline judges the mismatches. */
int check_status(int status, PyObject *report, bool accepts_known);
