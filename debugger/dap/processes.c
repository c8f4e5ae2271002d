#include "debugger/dap/processes.h"

#include "debugger/support/command_words.h"
#include "debugger/support/text.h"

#include <dirent.h>
#include <sys/prctl.h>
#include <sys/wait.h>

pid_t processes_fork(int farewell) {
    pid_t parent = getpid();
    (void)signal(SIGCHLD, SIG_DFL); /* If the client left it ignored, exit statuses would be lost. */
    PyOS_BeforeFork();
    pid_t child = fork();
    if (child != 0) {
        int cause = errno;
        PyOS_AfterFork_Parent();
        errno = cause;
        return child;
    }
    PyOS_AfterFork_Child();
    (void)setsid();
    (void)prctl(PR_SET_PDEATHSIG, farewell);
    if (getppid() != parent) {
        _exit(EXIT_FAILURE);
    }
    return 0;
}

void processes_adopt_orphans(void) {
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Kills this process's children, and returns how many. A child's number cannot pass to another process until we have
 * waited for it, so no stranger is hit. */
static int kill_children(void) {
    DIR *processes = opendir("/proc");
    int count = 0;
    for (const struct dirent *entry; processes != NULL && (entry = readdir(processes)) != NULL;) {
        pid_t process = text_is_digits(entry->d_name) ? (pid_t)strtol(entry->d_name, NULL, 10) : 0;
        siginfo_t unused;
        bool is_child = process > 0 && waitid(P_PID, process, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
        if (is_child && kill(process, SIGKILL) == 0) {
            (void)waitpid(process, NULL, 0);
            count++;
        }
    }
    if (processes != NULL) {
        closedir(processes);
    }
    return count;
}

/* Each round makes orphans of the next generation. */
void processes_end_all(void) {
    while (kill_children() > 0) {
    }
}

int processes_exit_code(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
