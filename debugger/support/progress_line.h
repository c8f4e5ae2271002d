/* debugger/support/progress_line.h: one line on the terminal that says what a long compile is doing.
 *
 * A compiler may stay in native code for minutes, so a thread of its own draws the line, without Python. The line
 * appears only once compiling has gone on for a while, and only if standard error is a terminal and this process is in
 * its foreground. Compiles that follow each other closely count as one. Nothing is left behind. */
#pragma once

/* Says what is being done from now on, as "tracing forward (model.py:12)"; NULL for nothing. */
void progress_line_set(const char *activity);

/* Takes the line away while the debugger prints or prompts, and brings it back. The calls nest. */
void progress_line_hide(void);
void progress_line_show(void);
