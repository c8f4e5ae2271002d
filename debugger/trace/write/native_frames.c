/* debugger/trace/write/native_frames.c: writes the frames of our own translator, as they begin, end and are
 * interrupted.
 */
#include "debugger/trace/write/follow_native.h"

#include "translator/inspect.h"

uint32_t mirror_write_changed(Mirror *mirror, Frame *frame, int left) {
    int slot = first_changed(frame);
    uint32_t pops = mirror->count - count_below(slot);
    for (; slot < frame->top - left; slot++, pops = 0) {
        mirror_write_slots(pops, &(Slot){.reference = summarise_slot(frame, slot)}, 1);
    }
    mirror->count = count_below(slot);
    frame->unchanged = slot;
    return pops;
}

/* For a frame that is in the middle of an instruction, or has yet to be announced at it. */
static void mirror_as_it_is(Mirror *mirror, Frame *frame) {
    if (mirror->touched != NULL) {
        mirror_refresh_touched(mirror, frame, false);
    }
    if (frame->current != mirror->index) {
        mirror_move(frame->current);
        mirror->doing = DOES_ANYTHING;
        frame->unchanged = SLOT_FIRST_LOCAL;
    }
    /* The instruction may yet replace what it has put there. */
    int unchanged = Py_MIN(Py_MAX(frame->unchanged, frame_stack_base(frame)), frame->top);
    mirror_write_slots(mirror_write_changed(mirror, frame, 0), NULL, 0);
    mirror->count = count_below(frame->top);
    frame->unchanged = unchanged;
}

Mirror *mirror_frames_to(Frame *frame, bool steps) {
    while (scribe.top != NULL &&
           (frame == NULL || (scribe.top->depth >= frame->depth && scribe.top->serial != frame->serial))) {
        mirror_leave();
    }
    if (frame == NULL || (scribe.top != NULL && scribe.top->serial == frame->serial)) {
        return scribe.top;
    }
    Routine *routine = routine_for(frame->code);
    if (routine == NULL) {
        scribe_absorb();
        return NULL;
    }
    for (int index = 0; index < frame->code->local_count; index++) {
        scribe_learn(item_at(frame->code->local_names, index), frame->slots[SLOT_FIRST_LOCAL + index], 0);
    }
    Frame *caller = frame_visible(frame->caller);
    Mirror *outer = mirror_frames_to(caller, false);
    if (outer != NULL) {
        mirror_as_it_is(outer, caller);
    }
    bool is_new = !scene_has_routine(routine), begins = steps && is_beginning(frame);
    int index = frame->current;
    int line = frame->follower_instruction >= 0 || index <= frame->code->body
                   ? last_line_of(frame)
                   : frame->code->annotations[index - 1].position.line;
    Mirror *mirror = mirror_enter(routine, frame->serial, frame->depth, index,
                                  begins ? FRAME_BEGINS : frame->follower_instruction, line);
    mirror->doing = begins ? DOES_NO_MORE : DOES_ANYTHING;
    frame->unchanged = SLOT_FIRST_LOCAL;
    if (is_new) {
        free(routine->hints);
        routine->hints = allocate(frame->code->count, sizeof *routine->hints);
        summarise_globals(routine, frame_globals(frame));
    }
    return mirror;
}

static Frame *visible_frame(const Take *take) {
    return frame_visible(translation_frame(take->target.handle));
}

bool native_catch_up(Take *take) {
    if (!native_enter_scene(take)) {
        return false;
    }
    Frame *frame = visible_frame(take);
    Mirror *mirror = mirror_frames_to(frame, false);
    if (mirror != NULL) {
        mirror_as_it_is(mirror, frame);
    }
    return true;
}

void native_end_frames(Take *take) {
    Frame *frame = visible_frame(take);
    if (frame != NULL && ((Translation *)take->target.handle)->recording->recorder.has_variables) {
        frame_note_change(frame, SLOT_FIRST_LOCAL); /* It has been given back the real numbers. */
    }
    if (native_catch_up(take) && frame != NULL && scribe.top != NULL && scribe.top->touched != NULL) {
        mirror_refresh_touched(scribe.top, frame, true);
    }
}
