#include "debugger/cli/run.h"

#include "debugger/cli/backend_options.h"
#include "debugger/cli/check_options.h"
#include "debugger/cli/termination.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/restart.h"
#include "debugger/commands/script.h"
#include "debugger/job/job.h"
#include "debugger/reports/baseline.h"
#include "debugger/reports/cause.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/report.h"
#include "debugger/reports/run_text.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/rank.h"
#include "debugger/session/session.h"
#include "debugger/session/steps.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/old_output.h"
#include "debugger/support/options.h"
#include "debugger/support/pydata.h"
#include "debugger/target/export_surveys.h"
#include "debugger/trace/write/trace_writer.h"

#include <fcntl.h>
#include <signal.h>

static struct {
    const char *module;
    const char *record; /* The folder given with --record. */
    PyObject *captures; /* A list of the names given with --capture. */
    bool native;
    PyObject *commands; /* A list of script lines. */
    PyObject *code;     /* The script's code; or None for a module, a zip application or a folder. */
} program;

static int add_capture(const char *name) {
    program.captures = program.captures ? program.captures : PyList_New(0);
    return list_add(program.captures, string_from(name));
}

static int add_patch(const char *path) {
    protect_file(path, "the patch");
    OWNED taken = call_python("sotdb._patch", "take_option", "N", string_from(path));
    return taken ? 0 : -1;
}

int program_add_command(const char *command) {
    program.commands = program.commands ? program.commands : PyList_New(0);
    return list_add(program.commands, script_line(command, NULL, 0, 0));
}

int program_add_script(const char *path) {
    protect_file(path, SCRIPT_ROLE);
    return program_add_command(text_format("source %s", text_quote(path)));
}

// clang-format off
#define PROGRAM_OPTIONS                                                                                                \
    {"-m", "MODULE", "Run a module, as `python -m` does.", .text = &program.module, .ends_options = true},             \
    {"--capture", "NAME", "Capture FILE:QUALNAME or MODULE:QUALNAME, with no edit. May be repeated.",                  \
     .take = add_capture},                                                                                             \
    {"--patch", "FILE", "Run as if this unified diff were applied, with nothing changed on disk.", .take = add_patch}, \
    {"--record", "DIR", "Write a recording, for 'sotdb replay' and 'sotdb export'.", .text = &program.record},            \
    {"--rank", "N", "Under torchrun, the rank to debug, which is 0 by default; or 'all', for one report of all.", \
     .take = rank_choose}, \
    {"--steps", "N", "End the program after N top-level compiled calls, with status 0.", .take = steps_choose}, \
    {"--trace-only", NULL, "Trace as usual, but skip the compiler backend.", .flag = &session.skips_backends}, \
    {"--native", NULL, "Stand in for torch.compile and paddle.jit.to_static.", .flag = &program.native},                 \
    CHECK_OPTIONS, \
    BACKEND_OPTIONS
// clang-format on

/* Warns of --native or --capture after the script's name. Options there go to the program, but these two are more
 * likely a slip, which changes what is debugged. */
static void point_out_late_options(int count, char **operands) {
    for (int index = 0; index < count; index++) {
        if ((strcmp(operands[index], "--native") == 0 && !program.native) ||
            (strcmp(operands[index], "--capture") == 0 && !program.captures)) {
            complain("sotdb: %s comes after the program's name, so it goes to the program and not to sotdb.",
                     operands[index]);
        }
    }
}

/* Keeps outputs from replacing the script, or a file that its arguments name, alone or as in --config=FILE. */
static void protect_operands(int count, char **operands) {
    for (int index = 0; index < count; index++) {
        const char *equals = operands[index][0] == '-' ? strchr(operands[index], '=') : NULL;
        const char *path = equals ? equals + 1 : operands[index];
        if (access(path, F_OK) == 0) {
            protect_file(path, index == 0 && program.module == NULL ? "the program" : "the program's argument");
        }
    }
}

int program_parse_options(const Option *own, int argc, char **argv, int *operand_count) {
    const Option shared[] = {PROGRAM_OPTIONS, {NULL}};
    size_t count = 0;
    while (own[count].name != NULL) {
        count++;
    }
    Option *options = allocate(count + COUNT_OF(shared), sizeof *options);
    memcpy(options, own, count * sizeof *own);
    memcpy(options + count, shared, sizeof shared);
    int status = options_parse(options, true, argc, argv, operand_count);
    free(options);
    if (status >= 0) {
        return status;
    }
    if (program.record != NULL || (*operand_count == 0 && program.module == NULL)) {
        set_error(program.record ? "--record is for one run, and this command makes several"
                                 : "name a script, or a module with -m");
        return usage_error();
    }
    protect_operands(*operand_count, argv);
    return -1;
}

/* Makes the process look as it would under `python SCRIPT`. Returns -1 to go on, or else the exit status. */
static int prepare(int count, char **operands) {
    OWNED arguments = PyList_New(0);
    for (int index = 0; index < count; index++) {
        (void)list_add(arguments, string_from(operands[index]));
    }
    point_out_late_options(count, operands);
    if (backend_skip_if(session.skips_backends) < 0) {
        return usage_error();
    }
    const char *record = program.record ? program.record : getenv("SOTDB_RECORD");
    session.launched = true;
    session.phase = PROGRAM_NOT_STARTED;
    if (arguments == NULL || control_attach() < 0 || check_install() < 0 ||
        (record != NULL && record[0] != '\0' && writer_record_to(record) < 0)) {
        return usage_error();
    }
    OWNED prepared = call_python("sotdb._launch", "prepare", "NOOO", string_from(program.module), arguments,
                                 or_none(program.captures), program.native ? Py_True : Py_False);
    if (prepared == NULL && PyErr_ExceptionMatches(PyExc_SyntaxError)) {
        OWNED error = PyErr_GetRaisedException();
        const PySyntaxErrorObject *syntax = (PySyntaxErrorObject *)error;
        complain("%s:%ld: %s: %s", count > 0 ? operands[0] : "", Py_MAX(number_of(syntax->lineno), 1),
                 Py_TYPE(error)->tp_name, text_of(syntax->msg));
        return EXIT_FAILURE;
    }
    if (prepared == NULL || job_begin(program.native, program.captures) < 0) {
        return usage_error();
    }
    session.program_name = string_from(program.module ? program.module : operands[0]);
    program.code = Py_NewRef(item_at(prepared, 0));
    SourceFile *script = item_at(prepared, 1) != Py_None ? source_named(item_at(prepared, 1)) : NULL;
    if (script != NULL) {
        source_set_script(script);
    }
    return -1;
}

/* Treats the pending exception as the interpreter does one that ends a program. */
static int status_of_failure(void) {
    if (!PyErr_ExceptionMatches(PyExc_SystemExit)) {
        int status = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) ? 128 + SIGINT : EXIT_FAILURE;
        session.uncaught = PyErr_GetRaisedException();
        PyErr_SetRaisedException(Py_XNewRef(session.uncaught));
        console_flush();
        PyErr_Print();
        return status;
    }
    OWNED request = PyErr_GetRaisedException();
    OWNED code = PyObject_GetAttrString(request, "code");
    PyErr_Clear();
    if (code == NULL || code == Py_None || PyLong_Check(code)) {
        return code == NULL ? EXIT_FAILURE : code == Py_None ? EXIT_SUCCESS : (int)(number_of(code) & 0xFF);
    }
    PySys_FormatStderr("%S\n", code);
    return EXIT_FAILURE;
}

/* The program's other threads would keep the process alive after the user has asked to quit. */
static int status_after_quitting(void) {
    OWNED count = call_python("threading", "active_count", "");
    PyErr_Clear();
    if (number_of(count) > 1 && session.phase != PROGRAM_ENDED) {
        console_flush();
        restart_or_exit(session.status);
    }
    return session.status;
}

static PyObject *run_main_module(PyObject *globals) {
    if (program.code != Py_None) {
        return PyEval_EvalCode(program.code, globals, globals);
    }
    return program.module ? call_python("runpy", "_run_module_as_main", "N", string_from(program.module))
                          : call_python("runpy", "_run_module_as_main", "sO", "__main__", Py_False);
}

/* Runs the program and waits for its threads. The call comes from C, so tracebacks have no frame of sotdb's. */
static void run_program(void) {
    session.phase = PROGRAM_RUNNING;
    control_take_interrupts();
    OWNED globals = python_attribute("__main__", "__dict__");
    OWNED result = globals ? run_main_module(globals) : NULL;
    int status = result ? EXIT_SUCCESS : status_of_failure();
    if (steps_are_spent() && !session.quitting) {
        status = session.uncaught ? status : EXIT_SUCCESS;
        Py_XDECREF(call_python("sotdb._job.ending", "abandon_the_rest", ""));
        PyErr_Clear();
    }
    if (!session.quitting) {
        Py_XDECREF(call_python("threading", "_shutdown", ""));
        PyErr_Clear();
    }
    if (session.quitting) {
        return;
    }
    session.status = session.forked ? status : backend_check_status(status);
    session.phase = PROGRAM_ENDED;
    job_conclude(status);
    if (!session.forked && session.status == EXIT_SUCCESS && job_has_refused()) {
        session.status = EXIT_FAILURE;
    }
    OWNED problems = session.forked ? NULL : call_python("sotdb._launch", "unmet_captures", "");
    PyErr_Clear();
    FOR_EACH(problem, problems) {
        complain("sotdb: %s", text_of(problem));
    }
}

static void take_commands(void) {
    control_enter();
    repl_run(NULL);
    control_leave();
}

/* The init file runs first, then SOTDB_BREAKPOINTS, then the command line's. */
static int queue_commands(bool with_init) {
    OWNED given = program.commands;
    program.commands = NULL;
    const char *carried_over = restart_begin();
    if (carried_over != NULL) {
        return program_add_script(carried_over) < 0 ? -1 : script_queue_first(program.commands);
    }
    const char *init = with_init ? user_file_path("XDG_CONFIG_HOME", ".config", "init") : NULL;
    const char *named = getenv("SOTDB_BREAKPOINTS");
    if ((init != NULL && access(init, F_OK) == 0 && program_add_script(init) < 0) ||
        (named != NULL && named[0] != '\0' && program_add_script(named) < 0)) {
        return -1;
    }
    return script_queue_first(given) < 0 ? -1 : script_queue_first(program.commands);
}

int program_queue_commands(bool with_init, const char *advice) {
    if (queue_commands(with_init) < 0) {
        return -1;
    }
    if (control_is_interactive() && length_of(program.commands) == 0) {
        say("Type 'help' for the commands, and %s.\n", advice);
    }
    return 0;
}

int run_main(int argc, char **argv) {
    bool no_init = false;
    const Option options[] = {
        COMMAND_OPTIONS(no_init),
        PROGRAM_OPTIONS,
        {NULL},
    };
    int count, status = options_parse(options, true, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    session.debugs = true;
    protect_operands(count, argv);
    if ((status = prepare(count, argv)) >= 0) {
        return status;
    }
    if (session.forked) { /* Another rank has the terminal. */
        run_program();
        return session.status;
    }
    if (program_queue_commands(!no_init, "'run' to start the program") < 0) {
        return usage_error();
    }
    take_commands();
    if (!session.quitting) {
        run_program();
    }
    if (session.quitting || session.forked) {
        return session.forked ? session.status : status_after_quitting();
    }
    breakpoints_report_unreached();
    check_tell();
    session.status = check_status(session.status, NULL, false);
    if (!job_has_captured() && !job_has_refused()) {
        complain("sotdb: nothing was captured; use --capture FILE:QUALNAME, @sotdb.capture or --native.");
    }
    if (control_is_interactive()) {
        say("The program exited with status %d.\n", session.status);
    }
    take_commands();
    return session.status;
}

/* Sends what the program prints to standard error. Returns a descriptor of the real standard output. */
static int set_output_aside(void) {
    console_flush();
    int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    if (output >= 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    return output;
}

static int write_report(PyObject *report, const ReportFormat *format, const char *path, int output) {
    console_flush();
    if (output >= 0) {
        dup2(output, STDOUT_FILENO);
    } else if (path == NULL) {
        say("\n");
    }
    int status = report_write(report, format, path);
    if (output >= 0) { /* The program's exit handlers have yet to run, and may print. */
        dup2(STDERR_FILENO, STDOUT_FILENO);
        close(output);
    }
    return status;
}

static struct {
    const ReportFormat *format;
    char *path; /* Absolute, since the program may change its folder; or NULL. */
    int output; /* As set_output_aside() gives it, or -1. */
    Baseline baseline;
} explanation;

/* Writes the report of a program that ends with `status`, and returns the status of the command. */
static int conclude_explanation(int status) {
    OWNED report = report_of_session(explanation.format);
    if (baseline_mark(&explanation.baseline, report) < 0) {
        complain("sotdb: %s", take_error());
        return EXIT_FAILURE;
    }
    if (old_output_discard() < 0 ||
        write_report(report, explanation.format, explanation.path, explanation.output) < 0) {
        complain("sotdb: %s", take_error());
        if (explanation.path != NULL) { /* The run may have taken hours, so its report is printed rather than lost. */
            (void)write_report(report, report_formats, NULL, -1);
            PyErr_Clear();
        }
        return EXIT_FAILURE;
    }
    if (explanation.path != NULL || explanation.format->show != report_show) {
        check_tell();
    }
    FOR_EACH_AS(Cause, cause, explanation.baseline.name == NULL ? field(report, "causes") : NULL) {
        if (cause->event->kind == EVENT_MISMATCH && status == EXIT_SUCCESS) { /* A fork may have found it. */
            status = EXIT_FAILURE;
        }
    }
    return baseline_conclude(&explanation.baseline, report,
                             check_status(status, report, explanation.baseline.name != NULL));
}

static int choose_destination(const char *path) {
    if (html_check_destination(explanation.format, path) < 0 || (path != NULL && check_writable(path) < 0)) {
        return -1;
    }
    if (path == NULL) {
        return 0;
    }
    OWNED folder = path[0] == '/' ? NULL : call_python("os", "getcwd", "");
    explanation.path = text_copy(folder ? text_format("%s/%s", bytes_of(folder), path) : path);
    return PyErr_Occurred() ? -1 : rank_is_chosen() ? old_output_set_aside(explanation.path) : 0;
}

int explain_main(int argc, char **argv) {
    const char *format_name = "text", *path = NULL;
    bool exports_once = false;
    const Option options[] = {
        {"--format", "FORMAT",
         REPORT_FORMATS_HELP " Unless it is text, the program's own output goes to standard error.",
         .text = &format_name, CHOICES(report_formats)},
        {"-o", "FILE", "Write the report to a file.", .text = &path},
        EXPAND_OPTION,
        {"--export-once", NULL, "Do not try a torch.export again to find all its obstacles and its dynamic_shapes.",
         .flag = &exports_once},
        BASELINE_OPTIONS(explanation.baseline),
        PROGRAM_OPTIONS,
        {NULL},
    };
    int count, status = options_parse(options, true, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    protect_operands(count, argv);
    explanation.format = report_format_named(report_formats, format_name);
    if (explanation.format == NULL || baseline_open(&explanation.baseline) < 0 || choose_destination(path) < 0) {
        return usage_error();
    }
    session.batch = true;
    export_surveys_are_wanted = !exports_once && !check_settings.is_the_task;
    if ((status = prepare(count, argv)) >= 0) {
        if (status != EXIT_FAILURE || old_output_discard() < 0) { /* A syntax error is a run that failed. */
            PyErr_Clear();
            old_output_put_back();
        }
        return status;
    }
    explanation.output = path == NULL && explanation.format->show != report_show ? set_output_aside() : -1;
    if (!session.forked && termination_watch(conclude_explanation) < 0) {
        old_output_put_back();
        return usage_error();
    }
    run_program();
    return session.forked ? session.status : termination_conclude(session.status);
}

int check_main(int argc, char **argv) {
    check_settings = (CheckSettings){.is_on = true, .is_the_task = true};
    return explain_main(argc, argv);
}
