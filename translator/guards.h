/* translator/guards.h: checking a segment's guards, which also loads its inputs. */
#pragma once

#include "translator/segment.h"

enum { GUARDS_HOLD = -1 };

/* Returns GUARDS_HOLD, or the index of the first guard that fails; the number of guards if two objects are one.
 * `registers` starts as NULLs and owns what has been loaded either way. When a replay turns from another segment after
 * `statements_run` statements, the guards on what those may have changed have already been passed there.
 * If `found` is given it receives what the failing guard saw: a new reference, or NULL. */
int guards_check(Segment *segment, Executor *executor, PyObject **registers, int statements_run, PyObject **found);

/* The frame at `depth` in the executor's stack. */
static inline Frame *frame_at(const Executor *executor, int depth) {
    Frame *frame = executor->frame;
    while (frame->depth > depth) {
        frame = frame->caller;
    }
    return frame;
}
