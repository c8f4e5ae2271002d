/* debugger/session/reports.h: what a target tells the debugger. The types are in debugger/target/target.h.
 *
 * No exception may be pending. The reports that return an int may stop at the prompt, and release the GIL meanwhile.
 * They return -1 only when the user quits, with a SystemExit that the target must let through to the program. Reports
 * that come from code which the debugger itself is running are ignored. */
#pragma once

#include "debugger/target/costs.h"
#include "debugger/target/target.h"

/* Registers a translator, as target_register() does, and tells it what to report. */
void debugger_add_target(const TargetType *type);

/* Changes whenever the answer of debugger_watches() may. */
extern uint64_t debugger_generation;

/* Whether the instructions of `routine` must be reported, even if that means translating cached code again. */
bool debugger_watches(Routine *routine);

/* True if debugger_watches() is known to be false. Cheap enough to ask at every instruction. */
static inline bool debugger_ignores(const Routine *routine) {
    return routine->ignored_in == debugger_generation;
}

/* Before an instruction. */
int debugger_step(Target *target, const TargetStep *step);

/* After an array operation has entered the graph. `result` is borrowed, and NULL if there is no real one. */
int debugger_operation(Target *target, const char *name, PyObject *result);

/* After a size has been constrained. `index` is that of the new row among the graph's GRAPH_CONSTRAINTS. */
int debugger_constraint(Target *target, long index);

/* The program's own exception has been raised in the innermost frame (`raised`), or is passing through it. */
int debugger_exception(Target *target, PyObject *exception, bool raised);

/* The program asks to stop here, as with `psdb.breakpoint()`. */
int debugger_breakpoint(Target *target);

/* At the origin of an event. The target may have no frames. `subject` is the offending value, for TargetType.origin, or
 * NULL. The debugger keeps the event, and sets its `number`, `translator`, `stack` and `cause`.
 *
 * For a mere consequence or repeat of an earlier event, the target sets `consequence`, and the `cause` of that event.
 * Such an event is listed and can be caught, but is folded into the row of its cause. */
int debugger_event(Target *target, EventRecord *event, PyObject *subject);

/* Adds to a cost of a cause, or of none if `cause` is 0. */
void debugger_charge(long cause, CostKind kind, double amount);

/* A graph is complete. The debugger keeps a reference, and reads it through TargetType.graph_part. */
void debugger_graph(const TargetType *type, PyObject *graph);

/* Just before a native kernel's C code runs, and just after, with or without a translation, even from the prompt.
 * `name` is "MANIFEST.KERNEL", and `library` the path of the binary. Both last as long as the process. */
void debugger_kernel(const char *name, const char *library, bool enters);

/* Before a call of a compiled function that no other encloses. Returns -1, with SystemExit set, if the program has
 * taken all of its `--steps`. (steps.c) */
int debugger_admit_call(void);

/* The program calls a compiled function, which begins a step. Only for a target with `reports_calls`. */
void debugger_called(const TargetType *type);

/* Around each translation. They may nest. */
void debugger_began(Target *target);
void debugger_ended(Target *target);

/* Tells the user something, such as that a translation has restarted, if they are stepping on this thread. */
void debugger_remark(const char *text);
