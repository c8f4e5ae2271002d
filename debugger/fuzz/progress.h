/* debugger/fuzz/progress.h: a campaign's programs and outcomes in the store, from which the campaign can be resumed.
 * Without --db there is no store, and these functions do nothing. They return -1 with an error set on failure. */
#pragma once

#include "debugger/fuzz/options.h"
#include "debugger/fuzz/trial.h"
#include "debugger/triage/store.h"

typedef struct {
    int programs, unusable, findings;
    long translations, replays, breaks;
} Totals;

/* Start from {0}. */
typedef struct {
    Database *store;
    int seed;
    PyObject *trials; /* Not yet saved. */
} Progress;

/* Opens the store, and finds or begins the campaign of the seed; with no seed given, the latest campaign. Refuses a
 * campaign whose programs were generated in another way. `totals` gets what the campaign has done so far. */
int progress_resume(Progress *progress, FuzzOptions *options, Totals *totals);

/* Queues a trial for progress_save(). Add trials in order, so that the store has no gap. `reduced` is NULL unless the
 * trial is a finding. */
int progress_add(Progress *progress, uint64_t number, const char *program, const Outcome *outcome, const char *reduced);

/* Stores the queued trials, even if an error is pending. The store is locked only during the call. */
int progress_save(Progress *progress);

void progress_close(Progress *progress);
