/* debugger/dap/processes.h: starting processes that cannot be left behind. */
#pragma once

#include "vm/python.h"

#include <signal.h>

/* Like fork(), for a process with one thread. The child leads a session of its own, so it has no part in the editor's
 * terminal or process group, and it is sent the signal `farewell` when its parent ends. */
pid_t processes_fork(int farewell);

/* From now on, a descendant whose parent ends becomes this process's child. */
void processes_adopt_orphans(void);

/* Kills every descendant, even one that has left its process group, and waits for them. */
void processes_end_all(void);

/* What a shell would call the exit status, from what waitpid() gives. */
int processes_exit_code(int status);
