/* translator/backends/run.h: one run of a segment, for one kind of inputs. For this folder's own files.
 *
 * A *step* is a statement together with those before it that build its containers. Runs are made of whole steps. */
#pragma once

#include "translator/backends/backends.h"
#include "vm/references.h"

#define FX_ADAPTER "sotdb._fx"

typedef enum { CODE_WANTED, CODE_BEING_MADE, CODE_READY, CODE_FAILED } CodeState;

typedef struct {
    Register holder;
    PyObject *value; /* Owned. */
} KnownScalar;

typedef struct Run {
    struct Run *next; /* Another run with the same start, for other inputs. */
    uint32_t first, end;
    /* The steps that need nothing from the run, such as reads of settings and of inputs. A replay does them first. */
    VECTOR(uint32_t) hoisted;
    VECTOR(uint32_t) operations;  /* The statement of each operation of the graph. */
    VECTOR(KnownScalar) assumed;  /* Symbolic scalars that the graph has as constants. */
    VECTOR(KnownScalar) computed; /* The symbolic scalars that the run's own statements would have given. */
    VECTOR(Register) inputs;
    VECTOR(Register) outputs;
    PyObject *graph;    /* The adapter's Graph, until there is no more use for it. */
    PyObject *guard;    /* Called with the inputs: whether they, and the library's settings, are as assumed. */
    PyObject *compiled; /* Called with the inputs: the outputs, and perhaps more after them. */
    CodeState state;
} Run;

/* The last statement of the step that starts at `first`. */
static inline uint32_t step_last(const Segment *segment, uint32_t first) {
    while (first + 1 < segment->statements.count && segment->statements.items[first].target != 0) {
        first++;
    }
    return first;
}

/* planning.c */

/* Whether a run could start with the step at `first`. Runs no Python code. */
bool run_may_start(const Segment *segment, uint32_t first);

/* The longest run that starts at `first`, traced into `graph`, a new Graph. NULL if there is none; an exception is then
 * set if the cause is not just that the step is unfit. */
Run *run_plan(const Segment *segment, PyObject **registers, uint32_t first, PyObject *graph);

/* Does a step that only reads or computes a scalar, and says whether it gave what was recorded. It leaves no Exception
 * set, since the replay loop will raise that. */
bool step_holds(const Segment *segment, PyObject **registers, uint32_t first);

/* The run's inputs, as a new tuple. */
PyObject *run_inputs(const Run *run, PyObject *const *registers);

void run_free(Run *run);

/* deferring.c */

/* Whether the exit's statements from `first` up to `end` may be run after a run that they lie inside. */
bool effects_can_wait(const Segment *segment, uint32_t first, uint32_t end);

/* Makes all of a run's rechecks before it, apart from those whose answer a waiting effect decides. That is sound
 * because a run has no other effect inside it and runs none of the program's code. */
bool run_passes_its_rechecks(Segment *segment, const Run *run, PyObject **registers);

/* checking.c */

/* Compares the compiled run with its statements. Gives None if they agree; otherwise a str that says how they differ,
 * and in `*culprit` the first statement that does. NULL with an exception set if the compiled code raised. */
PyObject *run_check(const Segment *segment, const Run *run, PyObject *backend, PyObject *inputs, uint32_t *culprit);
