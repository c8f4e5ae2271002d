/* translator/replay/replay.h: runs a segment with no bytecode.
 *
 * A replay can find half-way that it is on the wrong path: a statement raises or gives another result than the
 * recorded one, or a recheck finds that other code has changed what the next epoch reads. By then it has made
 * operations and side effects, which must not happen twice, so it cannot just start again.
 *
 * After a differing result the replay looks for another segment that shares the path so far, and *turns* to it: that
 * segment's registers are filled from this one's, and the replay goes on there.
 *
 * Otherwise it *hands over* to the executor, with a Handover that holds the results which it obtained and the values
 * which it read. The executor *retraces* the path from the entry, only to rebuild its frames, and writes nothing.
 * From the replay's last result on it runs for real; see record/retrace.c.
 *
 * The alternative is to keep a snapshot of the frames at each point that can fail. Retracing needs none, so neither
 * building a segment nor replaying one does any work for the sake of a failure. */
#pragma once

#include "translator/graph/cache.h"
#include "translator/replay/handover.h"
#include "vm/executor.h"

typedef enum {
    REPLAY_MISSED,      /* A guard failed, and nothing has happened. */
    REPLAY_FINISHED,    /* `status` says how. */
    REPLAY_HANDED_OVER, /* `handover` is filled in. */
    REPLAY_BROKEN,      /* An exception is set, for the current instruction: memory ran out half-way. */
} ReplayOutcome;

typedef struct {
    Executor *executor;
    Entry *entry;
    Segment *segment; /* Owned. It changes when the replay turns to another. */
    RunStatus status;
    Handover handover;
    uint32_t failed_statement;
    PyObject *failed_result;              /* What that statement gave, unless it raised. Owned. */
    uint32_t rechecks_done, effects_done; /* How far the replay has come in the segment's `schedule` and `exit`. */
    bool has_backend;
    PyObject *values; /* A dict to fill in for TraceHooks.replayed, or NULL. Borrowed. */
} Replay;

ReplayOutcome replay_run(Replay *replay);

/* Only checks the guards; see guards_check(). */
int replay_check(Segment *segment, Executor *executor, PyObject **found);

/* ---- The parts of a replay, for translator/backends/ ---- */

enum { FEW_REGISTERS = 64 };

typedef struct {
    PyObject **slots;
    uint32_t count;
    PyObject *few[FEW_REGISTERS];
} Registers;

/* Runs the statements from `first` up to `end`. REPLAY_FINISHED means that the replay goes on. */
ReplayOutcome replay_stretch(Replay *replay, Registers *registers, uint32_t first, uint32_t end);

/* Makes the rechecks and applies the effects that come before statement `index`, or before the exit if there is none.
 * REPLAY_FINISHED means that the replay goes on. */
ReplayOutcome replay_approach(Replay *replay, Registers *registers, uint32_t index);

/* A statement's result, or NULL with an exception set. */
PyObject *replay_evaluate(const Segment *segment, const Statement *statement, PyObject *const *registers);

/* Checks a result against the statement's parts, and fills their registers. */
bool replay_matches(const Segment *segment, const Statement *statement, PyObject *value, PyObject **registers);

/* Leaves the segment at statement `index`, which gave `result` (stolen) or else has raised. */
ReplayOutcome replay_recover(Replay *replay, Registers *registers, uint32_t index, PyObject *result, bool may_turn);
