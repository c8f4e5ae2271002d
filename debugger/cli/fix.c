/* The search itself is python/sotdb/_fix/search.py, a generator of the runs that it needs. This file carries out each
 * run, and then writes, applies and shows what was found. */
#include "debugger/cli/fix.h"

#include "debugger/cli/fix_run.h"
#include "debugger/cli/run.h"
#include "debugger/reports/cause_patches.h"
#include "debugger/reports/fix_table.h"
#include "debugger/reports/report.h"
#include "debugger/session/steps.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/options.h"
#include "debugger/support/pydata.h"

#include <signal.h>

enum { SHORTEST_SIGNATURE = 4 };

static struct {
    const char *patch_path;
    const char *report_path;
    const char *format_name;
    bool applies;
    PyObject *asked; /* A list of the signatures given with --cause. */
} request;

static int add_cause(const char *signature) {
    if (strlen(signature) < SHORTEST_SIGNATURE || signature[strspn(signature, "0123456789abcdef")] != '\0') {
        return fail("--cause needs a cause's signature, or its first %d characters or more, not '%s'",
                    SHORTEST_SIGNATURE, signature);
    }
    request.asked = request.asked ? request.asked : PyList_New(0);
    return list_add(request.asked, string_from(signature));
}

static int check_request(void) {
    OWNED given = python_attribute("sotdb._patch", "diff_paths");
    if (request.applies && length_of(given) > 0) {
        return fail("--apply cannot go with --patch, since the new patch builds on the given one; apply that first");
    }
    if (request.format_name != NULL && request.report_path == NULL) {
        return fail("--format is that of the report; name its file with --report");
    }
    if (request.format_name == NULL) {
        request.format_name = request.report_path && text_ends(request.report_path, ".sarif") ? "sarif" : "html";
    }
    if (report_format_named(report_formats, request.format_name) == NULL ||
        (request.patch_path != NULL && check_writable(request.patch_path) < 0)) {
        return -1;
    }
    protect_file(request.report_path ? request.patch_path : NULL, "the patch");
    int status = request.report_path ? check_writable(request.report_path) : 0;
    if (request.patch_path != NULL) {
        unprotect_file(request.patch_path, "the patch");
    }
    return status;
}

/* The outcome, as fix_table.h has it; or NULL, in a child or with an error set. */
static PyObject *search(Runner *runner, PyObject *folder) {
    OWNED asked = request.asked ? Py_NewRef(request.asked) : PyList_New(0);
    OWNED searching = call_python("sotdb._fix.search", "search", "OOi(yy)", folder, asked, steps_limit(),
                                  request.patch_path, request.report_path);
    PyObject *result = searching ? Py_NewRef(Py_None) : NULL;
    while (result != NULL) {
        TEXT_SCOPE;
        OWNED sent = result;
        OWNED job = NULL;
        if (PyIter_Send(searching, sent, &job) != PYGEN_NEXT) {
            return Py_XNewRef(job);
        }
        bool goes_on = runner_run(runner, job) == 0 && !runner->is_child;
        result = goes_on ? Py_BuildValue("(id)", runner->status, runner->seconds) : NULL;
    }
    return NULL;
}

static int finish_with(AtomicFile *file, PyObject *bytes) {
    (void)fwrite(PyBytes_AS_STRING(bytes), 1, PyBytes_GET_SIZE(bytes), file->file);
    return atomic_file_finish(file);
}

/* A terminal gets the diff as escaped text, and anything else its exact bytes. */
static int write_patch(PyObject *diff) {
    AtomicFile file;
    if (request.patch_path != NULL) {
        return atomic_file_begin(&file, request.patch_path) < 0 ? -1 : finish_with(&file, diff);
    }
    if (isatty(STDOUT_FILENO)) {
        say("\n%s", PyBytes_AS_STRING(diff));
        return 0;
    }
    (void)fwrite(PyBytes_AS_STRING(diff), 1, PyBytes_GET_SIZE(diff), stdout);
    return fflush(stdout) == 0 ? 0 : fail("cannot write the patch: %s", strerror(errno));
}

static int check_unchanged(PyObject *file) {
    OWNED path = call_python("pathlib", "Path", "O", field(file, "path"));
    OWNED present = path ? PyObject_CallMethod(path, "read_bytes", NULL) : NULL;
    int is_same = present ? PyObject_RichCompareBool(present, field(file, "old"), Py_EQ) : -1;
    if (is_same == 0) {
        return fail("%s has changed since the first run, so nothing was applied", field_text(file, "name"));
    }
    if (is_same > 0 && access(bytes_of(field(file, "path")), W_OK) < 0) {
        return fail("cannot write %s, so nothing was applied: %s", field_text(file, "name"), strerror(errno));
    }
    return is_same;
}

/* Edits the user's own files, and no installed one. */
static int apply(PyObject *files) {
    FOR_EACH(file, files) {
        if (!field_is_true(file, "is_installed") && check_unchanged(file) < 0) {
            return -1;
        }
    }
    FOR_EACH(file, files) {
        AtomicFile source;
        if (!field_is_true(file, "is_installed") &&
            (atomic_file_begin_source(&source, bytes_of(field(file, "path"))) < 0 ||
             finish_with(&source, field(file, "new")) < 0)) {
            return -1;
        }
    }
    return 0;
}

/* Runs the unpatched program once more, since a page needs the graphs that only the program's process has. */
static int write_report(Runner *runner, PyObject *outcome) {
    FOR_EACH(row, field(outcome, "rows")) {
        if (field(row, "patch") != NULL && cause_patches_add(field(row, "signature"), field(row, "patch")) < 0) {
            return -1;
        }
    }
    OWNED job = Py_BuildValue("{sssNsssssssN}", "label", "as it is, for the report", "report",
                              string_from(request.report_path), "format", request.format_name, "output", "/dev/null",
                              "errors", "/dev/null", "begin", python_attribute("sotdb._fix.runs", "seed"));
    if (job == NULL || runner_run(runner, job) < 0) {
        return -1;
    }
    bool is_written = runner->is_child || access(request.report_path, F_OK) == 0;
    return is_written ? 0
                      : fail("the run for %s ended with status %d, and no report", request.report_path, runner->status);
}

static void complain_in_lines(const char *text) {
    for (const char *end; *text != '\0'; text = *end ? end + 1 : end) {
        end = text + strcspn(text, "\n");
        complain("%.*s", (int)(end - text), text);
    }
}

/* The table goes to standard error if standard output has the diff. */
static void show_table(PyObject *outcome, bool is_applied) {
    size_t start = console_divert();
    fix_table_show(outcome, request.patch_path, is_applied);
    OWNED table = console_collect(start);
    if (request.patch_path != NULL) {
        say("\n%s\n", text_trim(bytes_of(table)));
    } else {
        complain_in_lines(text_format("\n%s", text_trim(bytes_of(table))));
    }
}

static int conclude(Runner *runner, PyObject *outcome) {
    if (field(outcome, "failure") != NULL) {
        bool is_refused = field_number(outcome, "status") == EXIT_USAGE;
        complain_in_lines(bytes_of(field(outcome, "failure")));
        if (!is_refused) {
            complain("sotdb: the program fails as it is, with no cause that a remedy could remove.");
        }
        return is_refused ? EXIT_USAGE : EXIT_FAILURE;
    }
    if (!field_is_true(outcome, "is_captured")) {
        complain("sotdb: nothing was captured; use torch.compile, paddle.jit.to_static, @sotdb.capture or --capture.");
        return EXIT_FAILURE;
    }
    PyObject *unmet = field(outcome, "unmet");
    bool applies = request.applies && length_of(unmet) == 0;
    int status = write_patch(field(outcome, "diff"));
    if (status == 0 && request.report_path != NULL) {
        status = write_report(runner, outcome);
    }
    if (runner->is_child) {
        return runner->status;
    }
    status = status == 0 && applies ? apply(field(outcome, "files")) : status;
    const char *problem = status < 0 ? take_error() : NULL;
    show_table(outcome, applies && status == 0);
    if (problem != NULL) {
        complain("sotdb: %s", problem);
        return EXIT_FAILURE;
    }
    if (length_of(unmet) > 0) {
        complain("sotdb: no cause has the signature %s", text_join(unmet, " or "));
        return EXIT_USAGE;
    }
    return field_number(outcome, "left") > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int fix_main(int argc, char **argv) {
    const Option options[] = {
        {"-o", "PATCH", "Write the diff to a file, and not to standard output.", .text = &request.patch_path},
        {"--apply", NULL, "Also edit your files. An installed package is never edited.", .flag = &request.applies},
        {"--cause", "SIGNATURE", "Allow a remedy that changes behaviour, for this cause. May be repeated.",
         .take = add_cause},
        {"--report", "FILE", "Write a report of the causes, each with its patch.", .text = &request.report_path},
        {"--format", "FORMAT", "The report's: html, sarif or json. The default is sarif for a .sarif file, or html.",
         .text = &request.format_name, CHOICES(report_formats)},
        {NULL},
    };
    Runner runner = {.operands = argv};
    int status = program_parse_options(options, argc, argv, &runner.operand_count);
    if (status >= 0) {
        return status;
    }
    OWNED folder = check_request() < 0 ? NULL : call_python("tempfile", "mkdtemp", "ss", "", "sotdb-fix-");
    if (folder == NULL) {
        return usage_error();
    }
    complain("sotdb fix may run the program more than once, with its output hidden.");
    OWNED outcome = search(&runner, folder);
    if (runner.is_child) {
        return runner.status;
    }
    bool is_interrupted = outcome == NULL && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    if (outcome == NULL) {
        const char *problem = take_error();
        complain("sotdb: %s", is_interrupted ? "interrupted; no file was changed" : problem);
    }
    Py_XDECREF(call_python("shutil", "rmtree", "OO", folder, Py_True));
    if (outcome == NULL) {
        return is_interrupted ? 128 + SIGINT : EXIT_FAILURE;
    }
    return conclude(&runner, outcome);
}
