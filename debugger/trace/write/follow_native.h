/* debugger/trace/write/follow_native.h: what the files that record our own translator share. These files read the
 * executor's frames in place, since asking through debugger/target/target.h would cost a hundred times what an
 * instruction does. */
#pragma once

#include "debugger/trace/write/writer.h"

static inline uint32_t count_below(int top) {
    return (uint32_t)(top - SLOT_FIRST_LOCAL);
}

/* The first slot that may differ from what has been written. */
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

/* Makes the current scene that of the translation and its graph, and writes the graph's new rows. Returns false if
 * detail is being dropped. */
bool native_enter_scene(OpenTranslation *ongoing);

/* ---- native_frames.c ---- */

/* Writes the slots that have changed, except for the last `left`. Returns how many pops remain to be written. */
uint32_t written_frame_write_changed(WrittenFrame *written_frame, Frame *frame, int left);

/* Writes frames as left and entered until the innermost written frame is that of `frame`, which is visible or NULL.
 * Returns that written frame, or NULL for lack of memory. `steps` says that a step follows at once. */
WrittenFrame *sync_native_frames(Frame *frame, bool steps);

/* Like native_catch_up(), for when the segment has ended, and with it any instruction that was under way. */
void native_end_frames(OpenTranslation *ongoing);

/* ---- native_steps.c ---- */

void native_steps_initialize(void);
bool is_a_call(const Instruction *instruction);

/* TraceHooks.instruction */
void native_step(Executor *executor, Frame *frame);

/* ---- native_changes.c ---- */

/* Both set `written_frame->touched` to the object that the current instruction may change in place, if the scene has a
 * snapshot of that object. The second is for a call outside any segment, whose operands are the slots from
 * `frame->unchanged` up. */
void written_frame_touch(WrittenFrame *written_frame, const Frame *frame);
void written_frame_touch_by_call(WrittenFrame *written_frame, const Frame *frame);

/* Writes what has changed in `written_frame->touched`, and releases that object if the instruction has ended. */
void written_frame_refresh_touched(WrittenFrame *written_frame, const Frame *frame, bool has_ended);

/* TraceHooks.hidden_write */
void native_hidden_write(Executor *executor, PyObject *target, const Access *place);

/* ---- hit_facts.c ---- */

/* Whether a slot that is unchanged since the segment began may hold something else in a cache hit. */
bool slot_may_differ(const Frame *frame, int slot, bool is_first_segment);

/* Like snapshot_value(), for a slot that is about to be written. Also writes the origin of the slot's value. */
Reference snapshot_slot(const Frame *frame, int slot);

/* Writes the facts that a guard establishes. The row formatter calls this for each guard. */
void native_follow_guard(const Segment *segment, uint32_t index);

/* Writes the fact that the program has changed `target`, at a `place` that may be NULL. */
void native_follow_write(const SegmentBuilder *builder, PyObject *target, const Access *place);

/* ---- hit_values.c ---- */

/* Remembers the arrays of `segment`, which has ended, so that a hit of `graph` need write only those that differ. */
void hits_note_graph(uint64_t graph, const Segment *segment);

/* Collects the values in the frames. Call it before a cache hit is replayed, while the frames are as on entry. */
void hits_note_entry(OpenTranslation *ongoing);

/* Writes the HIT record. `given` is as for TraceHooks.replayed. */
void hits_write(OpenTranslation *ongoing, uint64_t graph, const Segment *segment, PyObject *given);
