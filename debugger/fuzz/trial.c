#include "debugger/fuzz/trial.h"

#include "debugger/fuzz/transcript.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/text.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#define AS_VERDICT_ROW(id, name, finding) {name, finding},
static const struct {
    const char *name;
    bool finding;
} verdicts[] = {VERDICTS(AS_VERDICT_ROW)};

const char *verdict_name(Verdict verdict) {
    return verdicts[verdict].name;
}

bool verdict_is_finding(Verdict verdict) {
    return verdicts[verdict].finding;
}

/* Limits processor time, so that a busy machine causes no false hang. A looser limit on wall time ends a deadlock. */
static void limit_time(double seconds) {
    struct itimerval limit = {.it_value = {(time_t)seconds, (suseconds_t)((seconds - (time_t)seconds) * 1e6)}};
    setitimer(ITIMER_PROF, &limit, NULL);
    alarm((unsigned)(seconds * 10) + 1);
}

static void describe_difference(Outcome *outcome, const char *plain, const char *captured) {
    enum { BEFORE = 120, SHOWN = 300 };
    size_t at = 0, line = 0;
    for (; plain[at] == captured[at]; at++) {
        line = plain[at] == '\n' ? at + 1 : line;
    }
    size_t start = at - line > SHOWN - BEFORE ? at - BEFORE : line;
    int label = start == line ? 0 : (int)Py_MIN(strcspn(plain + line, ":") + 1, 40);
    const char *gap = start == line ? "" : " ...";
    snprintf(outcome->detail, sizeof outcome->detail, "plain:    %.*s%s%.*s\ncaptured: %.*s%s%.*s", label, plain + line,
             gap, (int)Py_MIN(strcspn(plain + start, "\n"), SHOWN - 20), plain + start, label, plain + line, gap,
             (int)Py_MIN(strcspn(captured + start, "\n"), SHOWN - 20), captured + start);
}

static PyObject *identity(PyObject *self, PyObject *arguments, PyObject *keywords);
static PyMethodDef plain_capture = {"capture", AS_METHOD(identity), METH_VARARGS | METH_KEYWORDS};

/* The `capture` of a plain run, which returns its function unchanged. It refuses what the real one refuses, or the
 * reducer would turn any finding into that difference. */
static PyObject *identity(PyObject *self, PyObject *arguments, PyObject *keywords) {
    OWNED capture = python_attribute("sotdb._core", "capture");
    OWNED captured = capture ? PyObject_Call(capture, arguments, keywords) : NULL;
    if (captured == NULL) {
        return NULL;
    }
    /* Without a function, the call makes a decorator with options. */
    bool has_function = PyTuple_GET_SIZE(arguments) > 0 && PyTuple_GET_ITEM(arguments, 0) != Py_None;
    return has_function ? Py_NewRef(PyTuple_GET_ITEM(arguments, 0)) : PyCFunction_New(&plain_capture, NULL);
}

static char *run_plain(PyObject *code, double seconds) {
    PyObject *capture = PyCFunction_New(&plain_capture, NULL);
    limit_time(seconds);
    char *transcript = capture == NULL ? NULL : transcribe_run(code, capture);
    Py_XDECREF(capture);
    return transcript;
}

static char *run_captured(PyObject *code, double seconds, Outcome *outcome, long *inner_errors) {
    OWNED reset = call_python("sotdb", "reset", "");
    OWNED capture = reset ? python_attribute("sotdb", "capture") : NULL;
    limit_time(seconds);
    char *transcript = capture ? transcribe_run(code, capture) : NULL;
    OWNED counters = transcript ? call_python("sotdb", "stats", "") : NULL;
    if (counters != NULL) {
        outcome->translations = field_number(counters, "translations");
        outcome->replays = field_number(counters, "replays");
        outcome->breaks = field_number(counters, "breaks");
        *inner_errors = field_number(counters, "inner_errors");
    }
    return transcript;
}

/* Runs a program plain and captured, and fills in `outcome`. The process may die at any point, so the verdict is always
 * kept at the one that would then be right. */
static void judge(const char *program, double seconds, Outcome *outcome) {
    TEXT_SCOPE;
    outcome->verdict = VERDICT_UNUSABLE;
    limit_time(seconds);
    PyObject *code = Py_CompileString(program, PROGRAM_FILE, Py_file_input);
    char *plain = code == NULL ? NULL : run_plain(code, seconds);
    char *captured = NULL, *again = NULL;
    long inner_errors = 0;
    if (plain != NULL) {
        outcome->verdict = VERDICT_CRASH;
        captured = run_captured(code, seconds, outcome, &inner_errors);
    }
    if (PyErr_Occurred() || captured == NULL) {
        OWNED error = PyErr_GetRaisedException(); /* The error's str names the line of a syntax error. */
        snprintf(outcome->detail, sizeof outcome->detail, "%s: %s", Py_TYPE(or_none(error))->tp_name, text_of(error));
    } else if (strcmp(plain, captured) == 0) {
        outcome->verdict = inner_errors > 0 ? VERDICT_INNER_ERROR : VERDICT_SAME;
    } else if ((again = run_plain(code, seconds)) != NULL && strcmp(plain, again) == 0) {
        outcome->verdict = VERDICT_MISMATCH;
        describe_difference(outcome, plain, captured);
    } else {
        PyErr_Clear();
        outcome->verdict = VERDICT_UNUSABLE;
        snprintf(outcome->detail, sizeof outcome->detail, "two plain runs differ");
    }
    free(plain);
    free(captured);
    free(again);
    Py_XDECREF(code);
}

static size_t shared_size(const Batch *batch) {
    return batch->count * sizeof(Outcome) + sizeof(*batch->finished);
}

static _Noreturn void run_child(Batch *batch, double seconds) {
    signal(SIGINT, SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    signal(SIGPROF, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (size_t index = 0; index < batch->count; index++) {
        judge(batch->programs[index], seconds, &batch->outcomes[index]);
        *batch->finished = index + 1;
    }
    _exit(0);
}

int batch_start(Batch *batch, char *const *programs, size_t count, double seconds) {
    *batch = (Batch){.programs = programs, .count = count};
    batch->outcomes = mmap(NULL, shared_size(batch), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (batch->outcomes == MAP_FAILED) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    batch->finished = (size_t *)(batch->outcomes + count);
    fflush(NULL);
    PyOS_BeforeFork();
    batch->child = fork();
    if (batch->child == 0) {
        PyOS_AfterFork_Child();
        run_child(batch, seconds);
    }
    int failure = errno;
    PyOS_AfterFork_Parent();
    if (batch->child < 0) {
        munmap(batch->outcomes, shared_size(batch));
        errno = failure;
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

static void describe_end(Outcome *outcome, int status) {
    int number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (number == SIGPROF || number == SIGALRM) {
        outcome->verdict = outcome->verdict == VERDICT_CRASH ? VERDICT_HANG : VERDICT_UNUSABLE;
        snprintf(outcome->detail, sizeof outcome->detail, "it ran past the time limit");
    } else {
        outcome->verdict = outcome->verdict == VERDICT_CRASH ? VERDICT_CRASH : VERDICT_UNUSABLE;
        snprintf(outcome->detail, sizeof outcome->detail, "the process ended: %s",
                 number != 0 ? strsignal(number) : "it exited");
    }
}

int batch_finish(Batch *batch, Outcome *outcomes) {
    int status = 0;
    do {
        if (PyErr_Occurred() || PyErr_CheckSignals() < 0) {
            kill(batch->child, SIGKILL);
        }
    } while (waitpid(batch->child, &status, 0) < 0 && errno == EINTR);
    if (*batch->finished < batch->count) {
        describe_end(&batch->outcomes[*batch->finished], status);
    }
    memcpy(outcomes, batch->outcomes, batch->count * sizeof(Outcome));
    munmap(batch->outcomes, shared_size(batch));
    return PyErr_Occurred() ? -1 : 0;
}

int try_program(char *program, double seconds, Outcome *outcome) {
    TEXT_SCOPE;
    Batch batch;
    return batch_start(&batch, &program, 1, seconds) < 0 ? -1 : batch_finish(&batch, outcome);
}
