/* debugger/cli/fix_run.h: one of the runs of `sotdb fix`, as a child process that carries out `sotdb explain`.
 *
 * A *job* is a dict:
 *     "label"             how the program runs, for the line of progress
 *     "mode"              "forecast" adds --native
 *     "patch"             the path of a diff, or None
 *     "report", "format"  where the report goes, and its format if that is not JSON
 *     "output", "errors"  the paths that take the program's standard output and error
 *     "begin"             a function that the child calls first, or None
 * The child has the options that the command line gave to `sotdb fix`. */
#pragma once

#include "vm/python.h"

#include <stdbool.h>

typedef struct {
    int operand_count; /* The program and its arguments. */
    char **operands;
    int count;     /* Of the runs so far. */
    bool is_child; /* This process has run the program, and must only return `status` from main(). */
    int status;    /* Of the latest run. */
    double seconds;
} Runner;

/* Returns in both processes. Returns -1 with an error set if the run could not start, or was interrupted. */
int runner_run(Runner *runner, PyObject *job);
