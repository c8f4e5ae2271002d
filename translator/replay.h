/* translator/replay.h: runs a segment with no bytecode.
 *
 * A statement can raise, or give a result that differs from the recorded one, after others have had their effect on
 * arrays. The replay then turns to another segment that shares the path so far. Failing that it hands over: the
 * executor starts again from the entry, where Python's heap still stands, and is given the results obtained so far in
 * place of making those calls. Arrays that have died on the way are stood in for by empty ones, which die again. So no
 * operation runs twice, and no snapshot of the frames is ever taken.
 *
 * It also hands over before a memoizing function that has forgotten its answer, and so must see the stores so far. */
#pragma once

#include "translator/record/recording.h"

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
    PyObject *failed_result; /* What that statement gave, unless it raised. Owned. */
    bool is_on_its_path;     /* Nothing differed: that statement is one for the executor to make. */
    bool has_backend;
    PyObject *values; /* A dict to fill in for Follower.replayed, or NULL. Borrowed. */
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

/* A statement's result, or NULL. An exception is then set, unless the statement is one for the executor to make. */
PyObject *replay_evaluate(const Segment *segment, const Statement *statement, PyObject *const *registers);

/* Checks a result against the statement's parts, and fills their registers. */
bool replay_matches(const Segment *segment, const Statement *statement, PyObject *value, PyObject **registers);

/* Leaves the segment at statement `index`, which gave `result` (stolen) or else NULL. */
ReplayOutcome replay_recover(Replay *replay, Registers *registers, uint32_t index, PyObject *result, bool may_turn);
