/* debugger/cli/termination.h: lets `explain` write its report when the process is about to end without returning from
 * the program. */
#pragma once

/* Has `conclude` called, once and with the GIL, before SIGTERM, SIGHUP or `os._exit` ends this process. `conclude` is
 * given the exit status, and returns the one to use; a signal still ends the process as that signal. The program sees
 * the default disposition of each signal, and a handler that it installs takes the place of ours. Forked children end
 * as they would have. Returns -1 with an exception set on failure. */
int termination_watch(int (*conclude)(int status));

/* Calls `conclude` for a program that has ended by itself, and returns its result. A signal that comes meanwhile waits.
 */
int termination_conclude(int status);
