#include "debugger/session/motion.h"

#include "debugger/session/breakpoints.h"
#include "debugger/support/text.h"
#include "debugger/target/describe_value.h"

void motion_begin(Motion *motion, Target *target, int level) {
    TargetFrame frame, caller;
    motion->handle = NULL;
    motion->level = level;
    if (target != NULL && target->type->frame(target, level, &frame) > 0) {
        motion->handle = target->handle;
        motion->depth = frame.depth;
        motion->serial = frame.serial;
        motion->outermost = target->type->frame(target, level + 1, &caller) <= 0;
    }
    PyErr_Clear();
}

void motion_clear(Motion *motion) {
    free(motion->note);
    *motion = (Motion){MOTION_NONE};
}

void motion_outlive(Motion *motion) {
    motion->handle = NULL;
    free(motion->note);
    motion->note = NULL;
}

bool motion_is_by_instruction(const Motion *motion) {
    return motion->kind == MOTION_STEP_INSTRUCTION || motion->kind == MOTION_NEXT_INSTRUCTION;
}

static bool enters_calls(const Motion *motion) {
    return motion->kind == MOTION_STEP || motion->kind == MOTION_STEP_INSTRUCTION;
}

bool motion_is_in(const Motion *motion, Target *target) {
    if (motion->kind == MOTION_NONE || motion->handle != target->handle) {
        return false;
    }
    TargetFrame frame;
    int found = target->type->frame(target, 0, &frame);
    PyErr_Clear();
    return found > 0 && (enters_calls(motion) || frame.depth <= motion->depth);
}

/* The value that the frame is about to return or yield, or NULL if the target cannot tell. */
static const char *outgoing_value(Target *target, const TargetFrame *frame) {
    if (opcode_traits(frame->opname) & OPCODE_HOLDS_RESULT) {
        int index = routine_find(frame->routine, frame->offset);
        const char *constant = index < 0 ? NULL : strchr(frame->routine->instructions[index].operand, '(');
        return constant ? text_format("%.*s", (int)strlen(constant) - 2, constant + 1) : NULL;
    }
    OWNED stack = target->type->stack ? target->type->stack(target, 0) : NULL;
    return length_of(stack) > 0 ? value_describe(target, item_at(stack, length_of(stack) - 1), DETAIL_BRIEF) : NULL;
}

/* For `finish`: notes the value that the frame returns, and says whether to stop here. Only the outermost frame does,
 * at its own last instruction, since it has no caller to stop in. */
static bool finishes(Motion *motion, Target *target, const TargetFrame *frame) {
    unsigned traits = opcode_traits(frame->opname);
    if (!(traits & (OPCODE_RETURNS | OPCODE_YIELDS))) {
        return false;
    }
    const char *value = outgoing_value(target, frame);
    PyErr_Clear();
    bool yields = traits & OPCODE_YIELDS;
    const char *verb = motion->outermost ? (yields ? "About to yield" : "About to return")
                                         : (yields ? "Value yielded:" : "Value returned:");
    free(motion->note);
    motion->note = value ? text_copy(text_format("%s %s", verb, value)) : NULL;
    return motion->outermost;
}

/* Going backwards, a line is reached where it began, and a caller at the instruction that made the call. */
static bool completes_one_backwards(const Motion *motion, const TargetStep *step) {
    const TargetFrame *frame = &step->frame;
    bool is_anchored = motion->handle != NULL;
    if (is_anchored && frame->depth > motion->depth && !enters_calls(motion)) {
        return false;
    }
    if (is_anchored && frame->depth < motion->depth) {
        return frame->line >= 0 || motion_is_by_instruction(motion);
    }
    if (motion->kind == MOTION_FINISH) {
        return !is_anchored || (motion->outermost && step->entering);
    }
    return motion_is_by_instruction(motion) || step_arrives(step);
}

static bool completes_one(Motion *motion, Target *target, const TargetStep *step) {
    const TargetFrame *frame = &step->frame;
    bool has_place = frame->line >= 0 || motion_is_by_instruction(motion);
    if (motion->handle == NULL) {
        return has_place;
    }
    if (motion->handle != target->handle || frame->depth > motion->depth) {
        return enters_calls(motion) && has_place;
    }
    if (frame->depth < motion->depth || frame->serial != motion->serial) {
        return has_place;
    }
    switch (motion->kind) {
    case MOTION_FINISH:
        return finishes(motion, target, frame);
    case MOTION_UNTIL:
        return frame->line >= motion->line && step_arrives(step);
    default:
        return motion_is_by_instruction(motion) || step_arrives(step);
    }
}

bool motion_arrives(Motion *motion, Target *target, const TargetStep *step) {
    if (motion->kind == MOTION_NONE ||
        !(motion->backwards ? completes_one_backwards(motion, step) : completes_one(motion, target, step))) {
        return false;
    }
    if (--motion->count <= 0) {
        return true;
    }
    motion_outlive(motion);
    motion_begin(motion, target, 0);
    motion->line = step->frame.line + 1;
    return false;
}
