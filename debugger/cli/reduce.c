#include "debugger/cli/reduce.h"

#include "debugger/cli/check_options.h"
#include "debugger/cli/fix_run.h"
#include "debugger/cli/run.h"
#include "debugger/code/source.h"
#include "debugger/fuzz/reducer.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

#include <signal.h>
#include <time.h>

enum { DEFAULT_SECONDS = 60, SECONDS_BETWEEN_NEWS = 5, ERROR_LINES_SHOWN = 6 };

static struct {
    const char *path, *signature;
    int seconds; /* For shrinking. */
} request = {.seconds = DEFAULT_SECONDS};

static struct {
    PyObject *judge;
    PyObject *draft, *best; /* The bodies of two scripts that show the cause, or NULL. */
    double deadline, told_at;
    long trials;
} shrinking;

static double now(void) {
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static const char *lines_text(PyObject *text) {
    long count = 0;
    for (const char *at = bytes_of(text); (at = strchr(at, '\n')) != NULL; at++) {
        count++;
    }
    return text_count(count, "line");
}

static PyObject *path_in(PyObject *folder, const char *name) {
    return PyUnicode_FromFormat("%U/%s", folder, name);
}

/* ---- The program's two runs ---- */

/* Steals `begin`. */
static int run_program_once(Runner *runner, PyObject *folder, const char *label, const char *report, PyObject *begin) {
    OWNED job = Py_BuildValue("{sssssNsssNsN}", "label", label, "mode", "real", "report", path_in(folder, report),
                              "output", "/dev/null", "errors", path_in(folder, "errors"), "begin", begin);
    return job == NULL || runner_run(runner, job) < 0 || runner->is_child ? -1 : 0;
}

/* Fails, after showing the end of what the program wrote to standard error. */
static int fail_after_run(const Runner *runner, PyObject *folder, const char *problem) {
    OWNED lines = call_python("sotdb._reduce.judge", "last_lines", "Ni", path_in(folder, "errors"), ERROR_LINES_SHOWN);
    PyErr_Clear();
    FOR_EACH(line, lines) {
        OWNED masked = secrets_mask_string(line, TEXT_IS_PROSE);
        complain("  %s", text_of(masked));
    }
    return fail("%s%s", problem,
                runner->status != 0 ? text_format("; the program ended with status %d", runner->status) : "");
}

static PyObject *find_cause(Runner *runner, PyObject *folder) {
    check_settings.is_on = true;
    if (run_program_once(runner, folder, "finding the causes", "report.json", Py_NewRef(Py_None)) < 0) {
        return NULL;
    }
    PyObject *cause = call_python("sotdb._reduce.judge", "choose", "NN", path_in(folder, "report.json"),
                                  string_from(request.signature));
    if (cause == Py_None) {
        Py_DECREF(cause);
        const char *problem = "the run has no break, recompile, crash of the compiler or mismatch to reduce";
        (void)(runner->status != 0 ? fail_after_run(runner, folder, problem) : fail("%s", problem));
        return NULL;
    }
    if (cause != NULL) {
        complain("Reducing %s: %s [%s] at %s:%ld", field_text(cause, "signature"), field_text(cause, "event"),
                 field_text(cause, "reason"), field(cause, "file") ? source_short_name(field(cause, "file")) : "?",
                 field_number(cause, "line"));
    }
    return cause;
}

static PyObject *record_drafts(Runner *runner, PyObject *folder, PyObject *cause) {
    check_settings.is_on = false;
    OWNED path = path_in(folder, "drafts.json");
    PyObject *begin =
        call_python("functools", "partial", "NOO", python_attribute("sotdb._reduce.recorder", "record"), cause, path);
    if (run_program_once(runner, folder, "recording what the call reads", "unused.json", begin) < 0) {
        return NULL;
    }
    PyObject *drafts = call_python("sotdb._reduce.judge", "read_json", "O", path);
    if (drafts != NULL && length_of(drafts) == 0) {
        Py_CLEAR(drafts);
        (void)fail_after_run(runner, folder, "no call of torch.compile, to_static or sotdb.capture could be recorded");
    }
    return drafts;
}

/* ---- Shrinking ---- */

/* Keeps the first draft that shows the cause. */
static int adopt_a_draft(PyObject *drafts) {
    FOR_EACH(draft, drafts) {
        TEXT_SCOPE;
        OWNED body = secrets_mask_string(field(draft, "text"), TEXT_IS_SOURCE);
        complain("Trying %s (%s)", field_text(draft, "title"), lines_text(body));
        OWNED shows = body ? PyObject_CallMethod(shrinking.judge, "adopt", "OO", draft, body) : NULL;
        if (shows == NULL) {
            return -1;
        }
        if (shows == Py_True) {
            shrinking.draft = Py_NewRef(body);
            shrinking.best = Py_NewRef(body);
            return 0;
        }
    }
    return fail("none of these scripts shows the cause; 'sotdb collect' can pack a recording of the run instead");
}

/* holds(body): whether a smaller script shows the cause. Raises TimeoutError when the time is up. */
static PyObject *holds(PyObject *unused, PyObject *body) {
    TEXT_SCOPE;
    if (now() > shrinking.deadline) {
        PyErr_SetNone(PyExc_TimeoutError);
        return NULL;
    }
    PyObject *shows = PyObject_CallMethod(shrinking.judge, "shows", "O", body);
    shrinking.trials++;
    if (shows == Py_True) {
        Py_SETREF(shrinking.best, Py_NewRef(body));
    }
    if (shows != NULL && now() > shrinking.told_at + SECONDS_BETWEEN_NEWS) {
        shrinking.told_at = now();
        complain("Shrinking: %s after %s", lines_text(shrinking.best), text_count(shrinking.trials, "trial"));
    }
    return shows;
}

static CandidateAnswer test_candidate(char *program, void *context) {
    TEXT_SCOPE;
    OWNED body = string_from(program);
    OWNED shows = body && PyErr_CheckSignals() == 0 ? holds(NULL, body) : NULL;
    if (shows == NULL) { /* The reducer would clear the exception. */
        *(PyObject **)context = PyErr_GetRaisedException();
        return CANDIDATE_STOP;
    }
    return shows == Py_True ? CANDIDATE_ACCEPTED : CANDIDATE_REJECTED;
}

/* Leaves the smallest script in `shrinking.best`. Running out of time, and being interrupted, are no failures. */
static int shrink(void) {
    static PyMethodDef test = {"holds", holds, METH_O};
    complain("Shrinking it, for up to %d s. Ctrl-C keeps the best so far.", request.seconds);
    shrinking.told_at = now();
    shrinking.deadline = now() + request.seconds;
    OWNED done = call_python("sotdb._reduce.tidy", "shrink", "ON", shrinking.draft, PyCFunction_New(&test, NULL));
    PyObject *stopper = PyErr_GetRaisedException();
    if (done != NULL) {
        char *program = text_copy(bytes_of(shrinking.best));
        reduce_program(&program, test_candidate, (void *)&stopper);
        free(program);
    }
    PyErr_SetRaisedException(stopper);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TimeoutError)) {
        complain("Stopped shrinking after %d s; --time allows more.", request.seconds);
    } else if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        complain("Stopped early, with the best script so far.");
    } else if (PyErr_Occurred()) {
        return -1;
    }
    PyErr_Clear();
    return 0;
}

/* Writes the best script that a fresh process bears out. A fork may have had what that process lacks. */
static int confirm_and_write(void) {
    PyObject *bodies[] = {shrinking.best, shrinking.draft};
    for (int index = 0; index < 1 + (shrinking.best != shrinking.draft); index++) {
        OWNED text = PyObject_CallMethod(shrinking.judge, "finished", "O", bodies[index]);
        complain("Running %s in a fresh process", index == 0 ? "the script" : "the script as it was before shrinking");
        OWNED shows = text ? PyObject_CallMethod(shrinking.judge, "confirm", "O", text) : NULL;
        if (shows == NULL || (shows == Py_True && write_file(request.path, text) < 0)) {
            return -1;
        }
        if (shows == Py_True) {
            complain("Wrote %s (%s). Read it before you send it: it has lines of your code%s.", request.path,
                     lines_text(text), strstr(bytes_of(text), "particular values") ? ", and some of your values" : "");
            return 0;
        }
    }
    return fail("the script does not show the cause in a fresh process");
}

static int reduce(Runner *runner, PyObject *folder) {
    OWNED cause = find_cause(runner, folder);
    OWNED drafts = cause ? record_drafts(runner, folder, cause) : NULL;
    if (drafts == NULL) {
        return -1;
    }
    check_settings.is_on = strcmp(field_text(cause, "event"), "Mismatch") == 0;
    session.batch = true;
    session.phase = PROGRAM_ENDED; /* The trials are no steps of the program's. */
    Py_XDECREF(call_python("signal", "signal", "iN", SIGTERM, python_attribute("signal", "default_int_handler")));
    if (PyErr_Occurred() || control_attach() < 0 || check_install() < 0 ||
        (shrinking.judge = call_python("sotdb._reduce.judge", "Judge", "OO", cause, folder)) == NULL) {
        return -1;
    }
    return adopt_a_draft(drafts) < 0 || shrink() < 0 ? -1 : confirm_and_write();
}

static int take_seconds(const char *text) {
    return parse_number(text, "--time", 0, &request.seconds);
}

int reduce_main(int argc, char **argv) {
    const Option options[] = {
        {"-o", "FILE", "The script to write.", .text = &request.path},
        {"--cause", "SIGNATURE", "This cause, in place of the report's first row.", .text = &request.signature},
        {"--time", "SECS", "Time to shrink the script (default 60).", .take = take_seconds},
        {NULL},
    };
    Runner runner = {.operands = argv};
    int status = program_parse_options(options, argc, argv, &runner.operand_count);
    if (status >= 0) {
        return status;
    }
    if (request.path == NULL) {
        set_error("name the script to write with -o FILE");
    }
    bool is_ready = request.path != NULL && check_writable(request.path) == 0;
    OWNED folder = is_ready ? call_python("tempfile", "mkdtemp", "ss", "", "sotdb-reduce-") : NULL;
    if (folder == NULL) {
        return usage_error();
    }
    complain("sotdb reduce runs the program twice, with its output hidden.");
    status = reduce(&runner, folder) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    if (runner.is_child) {
        return runner.status;
    }
    if (status != EXIT_SUCCESS) {
        status = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) ? 128 + SIGINT : status;
        const char *problem = take_error();
        complain("sotdb: %s", status == EXIT_FAILURE ? problem : "interrupted before there was a script to write");
    }
    Py_XDECREF(call_python("shutil", "rmtree", "OO", folder, Py_True));
    return status;
}
