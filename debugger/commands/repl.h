/* debugger/commands/repl.h: the loop that takes commands from scripts and from the prompt, and runs them. Call these
 * between control_enter() and control_leave(). */
#pragma once

#include "debugger/session/session.h"

extern const Frontend repl_frontend;

/* Runs commands until one lets the program go on or ends the session: first `lists`, the lists of script lines of the
 * breakpoints that were hit (or NULL), then those that wait in the queue, then a person's. With no person to prompt,
 * this returns when the queue is empty, and a command that fails ends the session with status 1. */
void repl_run(PyObject *lists);

/* Like repl_run(), for the queue alone. */
void repl_run_queue(void);

/* For an editor, within repl_run(): runs the queue until it is empty or `session.resuming` is set. */
void repl_run_waiting(void);

/* A new reference to the next script line from wherever the current command came from, for the body of `commands`.
 * NULL, with no exception, if that source has ended. */
PyObject *repl_next_line(void);

/* How deeply `source` nests at the current command. */
int repl_depth(void);
