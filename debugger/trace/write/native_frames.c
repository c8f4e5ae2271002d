/* debugger/trace/write/native_frames.c: writes the frames of our own translator, as they begin, end and are
 * interrupted.
 */
#include "debugger/support/memory.h"
#include "debugger/trace/write/follow_native.h"
#include "debugger/trace/write/following.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshots.h"

uint32_t written_frame_write_changed(WrittenFrame *written_frame, Frame *frame, int left) {
    int slot = first_changed(frame);
    uint32_t pops = written_frame->count - count_below(slot);
    for (; slot < frame->top - left; slot++, pops = 0) {
        written_frame_write_slots(pops, &(Slot){.reference = snapshot_slot(frame, slot)}, 1);
    }
    written_frame->count = count_below(slot);
    frame->unchanged = slot;
    return pops;
}

/* Writes the present state of a frame, with no step. The frame is in the middle of an instruction, or its step to that
 * instruction has not been reported yet. */
static void write_frame_state(WrittenFrame *written_frame, Frame *frame) {
    if (written_frame->touched != NULL) {
        written_frame_refresh_touched(written_frame, frame, false);
    }
    if (frame->current != written_frame->index) {
        written_frame_move(frame->current);
        written_frame->effect = DOES_ANYTHING;
        frame->unchanged = SLOT_FIRST_LOCAL;
    }
    /* The instruction may yet replace the operands that it has pushed so far. */
    int unchanged = Py_MIN(Py_MAX(frame->unchanged, frame_stack_base(frame)), frame->top);
    written_frame_write_slots(written_frame_write_changed(written_frame, frame, 0), NULL, 0);
    written_frame->count = count_below(frame->top);
    frame->unchanged = unchanged;
}

WrittenFrame *sync_native_frames(Frame *frame, bool steps) {
    while (trace_writer.top != NULL &&
           (frame == NULL || (trace_writer.top->depth >= frame->depth && trace_writer.top->serial != frame->serial))) {
        written_frame_leave();
    }
    if (frame == NULL || (trace_writer.top != NULL && trace_writer.top->serial == frame->serial)) {
        return trace_writer.top;
    }
    Routine *routine = routine_for(frame->code);
    if (routine == NULL) {
        writer_absorb();
        return NULL;
    }
    for (int index = 0; index < frame->code->local_count; index++) {
        writer_learn(item_at(frame->code->local_names, index), frame->slots[SLOT_FIRST_LOCAL + index], 0);
    }
    Frame *caller = frame_visible(frame->caller);
    WrittenFrame *outer = sync_native_frames(caller, false);
    if (outer != NULL) {
        write_frame_state(outer, caller);
    }
    bool is_new = !scene_has_routine(routine), begins = steps && is_beginning(frame);
    int index = frame->current;
    bool joins_midway = frame->trace_instruction < 0 && index > frame->code->body;
    int line = joins_midway ? frame->code->annotations[index - 1].position.line : last_line_of(frame);
    WrittenFrame *written_frame = written_frame_enter(routine, frame->serial, frame->depth, index,
                                                      begins ? FRAME_BEGINS : frame->trace_instruction, line);
    written_frame->effect = begins ? DOES_NO_MORE : DOES_ANYTHING;
    frame->unchanged = SLOT_FIRST_LOCAL;
    if (is_new) {
        free(routine->hints);
        routine->hints = allocate(frame->code->count, sizeof *routine->hints);
        snapshot_globals(routine, frame_globals(frame));
    }
    return written_frame;
}

static Frame *visible_frame(const OpenTranslation *ongoing) {
    return frame_visible(translation_frame(ongoing->target.handle));
}

bool native_catch_up(OpenTranslation *ongoing) {
    if (!native_enter_scene(ongoing)) {
        return false;
    }
    Frame *frame = visible_frame(ongoing);
    WrittenFrame *written_frame = sync_native_frames(frame, false);
    if (written_frame != NULL) {
        write_frame_state(written_frame, frame);
    }
    return true;
}

void native_end_frames(OpenTranslation *ongoing) {
    Frame *frame = visible_frame(ongoing);
    if (frame != NULL && ((Translation *)ongoing->target.handle)->builder->recorder.has_variables) {
        frame_note_change(frame, SLOT_FIRST_LOCAL); /* The frame has real numbers again, in place of symbolic ones. */
    }
    if (native_catch_up(ongoing) && frame != NULL && trace_writer.top != NULL && trace_writer.top->touched != NULL) {
        written_frame_refresh_touched(trace_writer.top, frame, true);
    }
}
