/* debugger/targets/replay.h: a recording as the program being debugged.
 *
 * It reports its steps and events as any target does, so breakpoints, stops and motions need nothing more. To go
 * backwards, pass control_resume() a Motion with `backwards` set, or run a `reverse-` command. At either end of the
 * recording it stops, with a note. */
#pragma once

#include "debugger/recording/playback.h"

/* Opens a recording, a stream or a bundle in place of a program. `rank` picks the stream; -1 picks the first. Call it
 * after control_attach(). Returns -1 with an error set. */
int replay_open(const char *path, int rank);

/* Plays it, where `sotdb run` would run the program. It returns when the user quits, or when the end is reached with
 * nobody to take commands from. */
void replay_play(void);

/* Whether this thread's stop has a past that the `reverse-` commands can visit. */
bool replay_can_reverse(void);

/* `sotdb replay` */
int replay_main(int argc, char **argv);
