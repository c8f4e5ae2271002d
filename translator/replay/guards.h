/* translator/replay/guards.h: checking a segment's guards, which also loads its inputs.
 *
 * A segment is right only for a call that would read the same things. Each first read that the executor made of an
 * outside object left a *guard*, which has a source (a slot of a frame, or one of the reads of vm/access.h) and a
 * check (a type, a value, an identity, absence, an array's dtype and shape).
 *
 * The guards run in the order in which they were made, and each may keep its value in a register that later guards
 * read from. So `self.layer.weight` is a short chain of guards, and checking them all also loads the graph's inputs.
 * None runs the program's code or changes the heap, so after a miss the next segment can simply be tried.
 *
 * Guards describe the heap on entry. The last check is that each object which the segment writes differs from the
 * others that it reads, since otherwise a read could see a write that no guard accounts for. What other code changes
 * later in the call is caught by rechecks (translator/replay/rechecks.h). */
#pragma once

#include "translator/replay/read_log.h"

enum { GUARDS_HOLD = -1 };

/* Returns GUARDS_HOLD, or the index of the first guard that fails; the number of guards if two objects are one.
 * `registers` starts as NULLs and owns what has been loaded either way. If `found` is given it receives what the
 * failing guard saw: a new reference, or NULL. */
int guards_check(Segment *segment, Executor *executor, PyObject **registers, PyObject **found);

/* Like guards_check(), for a replay that turns from another segment after `statements_run` statements. The heap is
 * taken from that replay's log. The guards on the arrays and settings that it may have changed have been passed there.
 */
bool guards_hold_after(Segment *segment, Executor *executor, PyObject **registers, uint32_t statements_run,
                       const ReadLog *log);

/* Whether a class still has all that the guards have found in it. */
bool guards_on_class_still_hold(Segment *segment, PyObject *const *registers, Register class);

/* Whether the guard reads a place that other code could change. If so, it fills in `access`, all borrowed. */
bool guard_reads_a_changing_place(const Segment *segment, const Guard *guard, PyObject *const *registers,
                                  Access *access);

/* A dict's entry, borrowed, or NULL. With a key that `is_fixed`, a dict that still has `*version` gives `*cached`. */
static inline PyObject *dictionary_entry(PyObject *dictionary, PyObject *key, bool is_fixed, uint64_t *version,
                                         PyObject **cached) {
    uint64_t now = is_fixed ? dictionary_version(dictionary) : 0;
    if (now == 0 || now != *version) {
        *cached = PyDict_GetItemWithError(dictionary, key);
        *version = now;
        if (*cached == NULL && PyErr_Occurred()) {
            PyErr_Clear();
        }
    }
    return *cached;
}

/* The frame at `depth` in the executor's stack. */
static inline Frame *frame_at(const Executor *executor, int depth) {
    Frame *frame = executor->frame;
    while (frame->depth > depth) {
        frame = frame->caller;
    }
    return frame;
}
