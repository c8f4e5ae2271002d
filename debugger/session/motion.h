/* debugger/session/motion.h: how far `step`, `next` and their kin let one thread go.
 *
 * A motion sets no hidden breakpoints. It is *anchored* at the frame in which it began, by that frame's translation,
 * depth and serial. Each later step is compared with the anchor: a deeper frame is a callee, which `next` runs over; a
 * shallower one, or another serial, means that the frame has ended. The same test works backwards, in a recording. */
#pragma once

#include "debugger/target/target.h"

typedef enum {
    MOTION_NONE,
    MOTION_STEP,
    MOTION_NEXT,
    MOTION_STEP_INSTRUCTION,
    MOTION_NEXT_INSTRUCTION,
    MOTION_UNTIL,
    MOTION_FINISH,
    MOTION_JUMP, /* To a position in the past, or in a recording. */
} MotionKind;

typedef struct {
    MotionKind kind;
    int count;
    bool backwards;          /* Through the past. With MOTION_NONE, as far as a breakpoint. */
    bool from_start;         /* Begin again at the start of the recording. */
    long instruction, event; /* For MOTION_JUMP, as in RecordedPosition. */
    int level;               /* Of the frame in which the motion began. */
    /* The anchor. With no handle, the motion ends at the first line of any translation. */
    void *handle;
    int depth;
    uint64_t serial;
    bool outermost;
    int line;   /* For MOTION_UNTIL: the first line that will do. */
    char *note; /* Owned: what to say on arrival, or NULL. */
} Motion;

/* Anchors a motion at the frame at `level`, if the target is a translator and has one. */
void motion_begin(Motion *motion, Target *target, int level);

/* Advances a motion by one step of the target, and returns whether the motion ends there. */
bool motion_arrives(Motion *motion, Target *target, const TargetStep *step);

/* Whether the user is stepping through the target's innermost frame, and not over it. */
bool motion_is_in(const Motion *motion, Target *target);

bool motion_is_by_instruction(const Motion *motion);

/* Drops the anchor of a motion whose translation has ended. */
void motion_outlive(Motion *motion);

void motion_clear(Motion *motion);
