/* debugger/reports/baseline.h: a file of the causes that a project has accepted, and the gate that fails on others. */
#pragma once

#include "debugger/support/options.h"

typedef struct {
    const char *name; /* The file as the user gave it; NULL if there is no gate. */
    bool update;
    PyObject *path, *accepted;
    PyObject *entries; /* The file's own list of causes, or NULL. */
} Baseline;

// clang-format off
#define BASELINE_OPTIONS(baseline)                                                                                     \
    {"--baseline", "FILE", "Exit with status 1 if there is a cause that this file does not list.",                     \
     .text = &(baseline).name},                                                                                        \
    {"--update-baseline", NULL, "Accept the causes that are found, by writing them to that file.",                     \
     .flag = &(baseline).update}
// clang-format on

/* Reads the file, before any long work. Returns -1 with an error set. */
int baseline_open(Baseline *baseline);

/* Sets each cause's `baseline` to new or unchanged. Returns -1 with an error set. */
int baseline_mark(const Baseline *baseline, PyObject *report);

/* Names the new causes of a marked report on standard error, or accepts them, and releases the baseline. `status` is
 * the exit status so far, and the result is the final one. */
int baseline_conclude(Baseline *baseline, PyObject *report, int status);

/* These two are for a suite of tests, of which any part may run, in any number of processes. The file need not exist.
 * The first gives a new list of an entry for each cause that the file does not accept, and the second adds such
 * entries to the file. They give NULL or -1 with an error set on failure. */
PyObject *baseline_entries_lacking(const char *name, PyObject *report);
int baseline_extend(const char *name, PyObject *entries);
