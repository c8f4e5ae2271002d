/* debugger/targets/playback/stops.h: what stops a walk. Tests the breakpoints and the user's motion at the cursor. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/trace/read/playback.h"

/* Starts a walk from the cursor for `motion`. `direction` is 1 or -1. */
void stops_begin_walk(Motion *motion, int direction);

/* Has `catch nan` stop again for the kinds of value that it has stopped for in this call. */
void stops_forget_non_finite(void);

/* Has each watchpoint compare with the values that `target` has now. */
void stops_start_watching(Target *target);

/* The walk's ItemFilter. `continue` skips the instructions unless a breakpoint needs them, and skips the hits of a
 * graph in which no breakpoint matched the last time. */
bool stops_may_be_in(Playback *playback, const Item *item);

/* Tests the breakpoints and the motion at the cursor. Returns whether the session stopped. */
bool stops_consider_point(void);

/* Stops at the cursor unconditionally, as at the end of a jump. */
void stops_force(const char *note, bool with_instruction);
