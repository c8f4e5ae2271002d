/* debugger/targets/playback/walk.h: a recording as the program being debugged, and the past of a live stop.
 *
 * Both are walked moment by moment, and stop through the same door as a live target. To go backwards, pass
 * control_resume() a Motion with `backwards` set, as the `reverse-` commands do. At either end a walk stops, with a
 * note. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/trace/read/playback.h"

/* Opens a stream in place of a program. Call it once the debugger is attached. Returns -1 with an error set. */
int replay_open(const char *stream);
void replay_close(void);

/* Plays it, where `sotdb run` would run the program, between control_enter() and control_leave(). It returns when the
 * user quits, or when the end is reached and no command resumes. */
void replay_play(void);

/* Whether a recording is open. */
bool replay_is_open(void);

/* Readies the past for a motion backwards, or for one to `position`, unless that is NULL. At a live stop, events are
 * numbered as in the journal. Returns -1 with an error set if there is no past, or no such position. */
int replay_prepare(RecordedPosition *position);

/* The same for the start of a step, whose position it fills in. */
int replay_find_step(int step, RecordedPosition *position);

/* Says where the stop is in its recording or its history. Returns -1 with an error set if it has neither. */
int replay_show_position(void);

/* The playback that is being walked, or NULL. */
Playback *replay_playback(void);

/* The answers that cover a whole recording, for TargetType. (answers.c) */
PyObject *replay_caches(void);
PyObject *replay_opcode_counts(void);
PyObject *replay_reasons(void);
