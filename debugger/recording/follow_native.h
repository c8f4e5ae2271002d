/* debugger/recording/follow_native.h: what the files that follow our own translator share.
 *
 * They read the executor's frames in place, since asking through debugger/target.h would cost a hundred times what an
 * instruction does. */
#pragma once

#include "debugger/recording/writer.h"

#include "translator/translation.h"

/* NULL, with an exception set, only for lack of memory. */
static inline Routine *routine_for(Code *code) {
    if (code->observer_note == 0) {
        code->observer_note = (uintptr_t)routine_of(code->object);
    }
    return (Routine *)(uintptr_t)code->observer_note;
}

/* ---- follow_native.c ---- */

/* Makes the current scene that of the translation and its graph, whose rows it brings up to date. Returns false if
 * detail is being dropped. */
bool native_enter_scene(Take *take);

/* Brings the rows up to date, in a scene that has a graph. Returns false if that has had to end the scene. */
bool native_follow_graph(Take *take);

/* ---- native_frames.c ---- */

void native_frames_initialize(void);

/* Follower.instruction */
void native_step(Executor *executor, Frame *frame, int first, int top);

/* As native_catch_up(), once the segment has ended, and with it any instruction that was under way. */
void native_end_frames(Take *take);

/* ---- native_changes.c ---- */

/* Notes in the mirror what the current instruction may change in place, if that is anything that the scene has. */
void mirror_touch(Mirror *mirror, const Frame *frame, bool is_call);

/* Writes what has changed in `mirror->touched`, and lets go of it if the instruction has ended. */
void mirror_refresh_touched(Mirror *mirror, const Frame *frame, bool has_ended);

/* Follower.hidden_write */
void native_hidden_write(Executor *executor, PyObject *target);
