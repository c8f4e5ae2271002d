/* debugger/trace/read/frames.h: a playback as a target. */
#pragma once

#include "debugger/trace/read/playback.h"

/* The members of TargetType that answer for the cursor's place. The handle is the playback. */
extern const TargetType playback_target_type;

/* Fills in the step that the cursor is at. */
void view_step(Playback *playback, const Scene *scene, const StopPoint *point, TargetStep *step);
