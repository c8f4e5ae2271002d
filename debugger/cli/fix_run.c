#include "debugger/cli/fix_run.h"

#include "debugger/cli/run.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { OWN_WORDS = 10 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void redirect(int descriptor, const char *path, int flags) {
    int opened = open(path, flags, 0600);
    if (opened >= 0 && opened != descriptor) {
        dup2(opened, descriptor);
        close(opened);
    }
}

/* Every run must read the same input. A file can be read again; anything else reads as empty. */
static void rewind_input(void) {
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 || !S_ISREG(status.st_mode) || lseek(STDIN_FILENO, 0, SEEK_SET) < 0) {
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
    }
}

static int run_as_child(const Runner *runner, PyObject *job) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rewind_input();
    redirect(STDOUT_FILENO, bytes_of(field(job, "output")), O_WRONLY | O_CREAT | O_TRUNC);
    redirect(STDERR_FILENO, bytes_of(field(job, "errors")), O_WRONLY | O_CREAT | O_TRUNC);
    OWNED begun = field(job, "begin") ? PyObject_CallNoArgs(field(job, "begin")) : Py_NewRef(Py_None);
    if (begun == NULL) {
        complain("sotdb: %s", take_error());
        return EXIT_FAILURE;
    }
    const char **words = allocate(OWN_WORDS + runner->operand_count, sizeof *words);
    int count = 0;
    words[count++] = "explain";
    words[count++] = "--export-once";
    words[count++] = text_format("--format=%s", field(job, "format") ? field_text(job, "format") : "json");
    words[count++] = text_format("-o=%s", bytes_of(field(job, "report")));
    if (field(job, "patch") != NULL) {
        words[count++] = text_format("--patch=%s", bytes_of(field(job, "patch")));
    }
    if (strcmp(field_text(job, "mode"), "forecast") == 0) {
        words[count++] = "--native";
    }
    words[count++] = "--";
    for (int index = 0; index < runner->operand_count; index++) {
        words[count++] = runner->operands[index];
    }
    int status = explain_main(count, (char **)words);
    free((void *)words);
    return status;
}

static int wait_for(pid_t child, int *status) {
    int raw = 0;
    while (waitpid(child, &raw, 0) < 0) {
        if (errno != EINTR) {
            return fail("cannot wait for the program: %s", strerror(errno));
        }
        if (PyErr_CheckSignals() < 0) {
            kill(child, SIGKILL);
            waitpid(child, NULL, 0);
            return -1;
        }
    }
    *status = WIFSIGNALED(raw) ? 128 + WTERMSIG(raw) : WEXITSTATUS(raw);
    return PyErr_CheckSignals();
}

int runner_run(Runner *runner, PyObject *job) {
    complain("Run %d: %s", ++runner->count, field_text(job, "label"));
    console_flush();
    double start = now();
    OWNED child = call_python("os", "fork", "");
    if (child == NULL) {
        return -1;
    }
    if (number_of(child) == 0) {
        runner->is_child = true;
        runner->status = run_as_child(runner, job);
        return 0;
    }
    int status = wait_for((pid_t)number_of(child), &runner->status);
    runner->seconds = now() - start;
    return status;
}
