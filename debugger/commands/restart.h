/* debugger/commands/restart.h: running the program again. The process replaces itself, so nothing of the first run is
 * left but the breakpoints and the commands that were still waiting, and edits to any module take effect. */
#pragma once

/* Notes the folder, arguments and environment, before the program can change them. In a process that is itself a
 * restart, returns the path of the script that carries its breakpoints and commands over, as temporary text; otherwise
 * NULL. */
const char *restart_begin(void);

/* Arranges to start again once the interpreter has shut down. Returns -1 with an error set on failure. */
int restart_request(void);

/* Writes out the program's open files. Then ends the process at once, or starts again if that was requested. */
_Noreturn void restart_or_exit(int status);
