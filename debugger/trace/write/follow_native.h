/* debugger/trace/write/follow_native.h: what the files that follow our own translator share.
 *
 * They read the executor's frames in place, since asking through debugger/target/target.h would cost a hundred times
 * what an instruction does. */
#pragma once

#include "debugger/trace/write/writer.h"

#include "translator/capture/translation.h"

/* NULL, with an exception set, only for lack of memory. */
static inline Routine *routine_for(Code *code) {
    if (code->observer_note == 0) {
        code->observer_note = (uintptr_t)routine_of(code->object);
    }
    return (Routine *)(uintptr_t)code->observer_note;
}

static inline uint32_t count_below(int top) {
    return (uint32_t)(top - SLOT_FIRST_LOCAL);
}

/* Where the slots that must be written start. */
static inline int first_changed(const Frame *frame) {
    return Py_MIN(frame->unchanged, frame->top);
}

static inline int last_line_of(const Frame *frame) {
    int index = frame->trace_instruction;
    return index >= 0 && frame->code->instructions[index].has_line ? frame->code->annotations[index].position.line
                                                                   : frame->trace_line;
}

static inline bool is_beginning(const Frame *frame) {
    return frame->trace_instruction < 0 && frame->current == frame->code->body;
}

/* ---- follow_native.c ---- */

/* Makes the current scene that of the translation and its graph, whose rows it brings up to date. Returns false if
 * detail is being dropped. */
bool native_enter_scene(OpenTranslation *ongoing);

/* ---- native_frames.c ---- */

/* Writes the slots that have changed, except for the last `left`; and returns how many the frame has lost besides. */
uint32_t written_frame_write_changed(WrittenFrame *written_frame, Frame *frame, int left);

/* Makes the innermost mirror that of `frame`, which is visible or NULL, and returns it; or NULL for lack of memory.
 * `steps` says that a step follows at once. */
WrittenFrame *written_frame_frames_to(Frame *frame, bool steps);

/* As native_catch_up(), once the segment has ended, and with it any instruction that was under way. */
void native_end_frames(OpenTranslation *ongoing);

/* ---- native_steps.c ---- */

void native_steps_initialize(void);
bool is_a_call(const Instruction *instruction);

/* Follower.instruction */
void native_step(Executor *executor, Frame *frame);

/* ---- native_changes.c ---- */

/* Notes in the mirror what the current instruction may change in place, if that is anything that the scene has. The
 * second is for a call outside any segment, whose operands are the slots that the frame no longer has as `unchanged`.
 */
void written_frame_touch(WrittenFrame *written_frame, const Frame *frame);
void written_frame_touch_by_call(WrittenFrame *written_frame, const Frame *frame);

/* Writes what has changed in `written_frame->touched`, and lets go of it if the instruction has ended. */
void written_frame_refresh_touched(WrittenFrame *written_frame, const Frame *frame, bool has_ended);

/* Follower.hidden_write */
void native_hidden_write(Executor *executor, PyObject *target, const Access *place);

/* ---- hit_facts.c ---- */

/* Whether a slot that still holds what it did on entry may hold something else in a cache hit. */
bool slot_may_differ(const Frame *frame, int slot, bool is_first_segment);

/* As summarise(), for a value that is about to be written to this slot. */
Reference snapshot_slot(const Frame *frame, int slot);

/* RowTaker.guard */
void native_follow_guard(const Segment *segment, uint32_t index);

/* For a write to `target`, at a `place` that may be NULL. */
void native_follow_write(const SegmentBuilder *builder, PyObject *target, const Access *place);

/* ---- hit_values.c ---- */

/* To be called with the segment whose instructions the hits of `graph` will refer to, once it has ended. */
void hits_note_graph(uint64_t graph, const Segment *segment);

/* To be called before a replay, while the frames are as they were on entry. */
void hits_note_entry(OpenTranslation *ongoing);

/* `given` is as for Follower.replayed. */
void hits_write(OpenTranslation *ongoing, uint64_t graph, const Segment *segment, PyObject *given);
