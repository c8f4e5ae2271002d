/* debugger/targets/playback/walk.h: debugs a recording in place of a program, and the past of a live stop.
 *
 * A live target runs and asks the session at each step whether to stop. A *walk* does the same with a playback: it
 * moves the cursor from one stop point to the next, tests the breakpoints and the user's motion at each, and stops
 * through control_visit(). So every command works on a recording as it does live. Nothing is executed, and the cursor
 * moves either way at the same cost, so reverse execution is only a walk with the direction turned: pass
 * control_resume() a Motion with `backwards` set, as the `reverse-` commands do. At either end a walk stops, with a
 * note.
 *
 * To go back from a live stop, the trace writer's history is frozen and opened as a playback. The program waits at its
 * stop while the user walks there, and carries on once the walk returns to the present. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/trace/read/reader.h"

/* Opens a stream in place of a program. Call it once the debugger is attached. Returns -1 with an error set. */
int walk_open(const char *stream);
void walk_close(void);

/* Plays the recording, where `sotdb run` would run the program, between control_enter() and control_leave(). Returns
 * when the user quits, or when the end is reached and no command resumes. */
void walk_play(void);

/* Whether a recording is open. */
bool walk_has_recording(void);

/* Prepares a motion backwards, or one to `position` unless that is NULL. At a live stop this opens the history, in
 * which events are numbered as in the journal. Returns -1 with an error set if there is no past, or no such
 * position. */
int walk_prepare(RecordedPosition *position);

/* Fills in the position at which a step of the recording starts. Returns -1 with an error set if there is none. */
int walk_find_step(int step, RecordedPosition *position);

/* Prints where the stop is in its recording or history. Returns -1 with an error set if the stop has neither. */
int walk_show_position(void);

/* The playback that is being walked, or NULL. */
Playback *walk_playback(void);

/* The answers that cover a whole recording, for TargetType. (answers.c) */
PyObject *playback_caches(void);
PyObject *playback_opcode_counts(void);
PyObject *playback_reasons(void);
