/* debugger/dap/launch.c: requests that begin and end a session. A launch becomes a command line of `sotdb run` or
 * `sotdb replay`, so the editor and the terminal start a program in the same way. */
#include "debugger/commands/commands.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/script.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

static const char *const capabilities[] = {
    "supportsCompletionsRequest",
    "supportsConditionalBreakpoints",
    "supportsConfigurationDoneRequest",
    "supportsDataBreakpoints",
    "supportsDelayedStackTraceLoading",
    "supportsDisassembleRequest",
    "supportsEvaluateForHovers",
    "supportsExceptionFilterOptions",
    "supportsExceptionInfoRequest",
    "supportsFunctionBreakpoints",
    "supportsHitConditionalBreakpoints",
    "supportsInstructionBreakpoints",
    "supportsLogPoints",
    "supportsStepBack",
    "supportsSteppingGranularity",
    "supportsTerminateRequest",
};

/* The members of a launch request that are the options of the same name. */
static const char *const options[] = {"native", "capture", "backend", "record", "patch"};

static PyObject *command_line; /* A list of str. */

static ClientHabits habits_of(PyObject *arguments) {
    static const ClientHabits clients[] = {
        {"neovim", .misreads_completion_start = true, .ignores_paused_thread = true},
        {"vscode", .misreads_completion_start = true},
    };
    /* Older releases of nvim-dap spell the member "clientId". */
    const char *name = field_text(arguments, field(arguments, "clientID") ? "clientID" : "clientId");
    for (size_t index = 0; index < COUNT_OF(clients); index++) {
        if (strcmp(clients[index].client_id, name) == 0) {
            return clients[index];
        }
    }
    return (ClientHabits){0};
}

PyObject *answer_initialize(PyObject *arguments) {
    const char *format = member_text(arguments, "pathFormat");
    if (server.initialized || (format != NULL && strcmp(format, "path") != 0)) {
        set_error("%s", server.initialized ? "'initialize' may be sent only once" : "'pathFormat' must be \"path\"");
        return NULL;
    }
    OWNED body = Py_BuildValue("{sN}", "exceptionBreakpointFilters", exception_filters());
    for (size_t index = 0; index < COUNT_OF(capabilities); index++) {
        if (field_set(body, capabilities[index], Py_NewRef(Py_True)) < 0) {
            return NULL;
        }
    }
    server.first_line = field(arguments, "linesStartAt1") != Py_False;
    server.first_column = field(arguments, "columnsStartAt1") != Py_False;
    server.habits = habits_of(arguments);
    server.initialized = true;
    server_notify("initialized", Py_NewRef(Py_None));
    return Py_NewRef(body);
}

/* A new list of what a member holds: nothing, one value, or a list of them. */
static PyObject *values_of(PyObject *arguments, const char *name) {
    PyObject *value = field(arguments, name);
    if (value == NULL || value == Py_False) {
        return PyList_New(0);
    }
    return PyList_Check(value) ? Py_NewRef(value) : Py_BuildValue("[O]", value);
}

static int add_options(PyObject *words, PyObject *arguments) {
    for (size_t index = 0; index < COUNT_OF(options); index++) {
        OWNED values = values_of(arguments, options[index]);
        if (length_of(values) > 0 && member_text(arguments, "recording") != NULL) {
            return fail("'%s' is for a program, not for a recording", options[index]);
        }
        FOR_EACH(value, values) {
            if (list_add(words, value == Py_True ? PyUnicode_FromFormat("--%s", options[index])
                                                 : PyUnicode_FromFormat("--%s=%U", options[index], value)) < 0) {
                return -1;
            }
        }
    }
    return 0;
}

/* The program's arguments. A single string is split as a shell would split it, though no shell sees it. */
static PyObject *program_arguments(PyObject *arguments) {
    PyObject *given = field(arguments, "args");
    PyObject *words =
        given && PyUnicode_Check(given) ? call_python("shlex", "split", "O", given) : values_of(arguments, "args");
    if (words == NULL) {
        const char *cause = take_error();
        set_error("'args' cannot be split into words: %s", cause);
    }
    return words;
}

static PyObject *make_command_line(PyObject *arguments) {
    const char *program = member_text(arguments, "program"), *module = member_text(arguments, "module");
    const char *recording = member_text(arguments, "recording");
    if ((program != NULL) + (module != NULL) + (recording != NULL) != 1) {
        set_error("the launch request needs exactly one of 'program', 'module' and 'recording'");
        return NULL;
    }
    OWNED words = Py_BuildValue("[ss]", recording ? "replay" : "run", "-nx");
    OWNED subject = string_from(program ? program : module ? module : recording);
    OWNED rest = recording ? PyList_New(0) : program_arguments(arguments);
    bool is_made = words && subject && rest && add_options(words, arguments) == 0 &&
                   list_add(words, string_from(module ? "-m" : "--")) == 0 && PyList_Append(words, subject) == 0;
    return is_made ? PySequence_Concat(words, rest) : NULL;
}

/* Applies PYTHONPATH, for which the interpreter has started too early. The first entry stays the script's. */
static int extend_search_path(PyObject *folders) {
    OWNED entries = PyObject_CallMethod(folders, "split", "s", ":");
    for (Py_ssize_t index = length_of(entries) - 1; index >= 0; index--) {
        OWNED folder = call_python("os.path", "abspath", "O", item_at(entries, index));
        if (folder == NULL || PyList_Insert(PySys_GetObject("path"), 1, folder) < 0) {
            return -1;
        }
    }
    return entries ? 0 : -1;
}

static int change_environment(PyObject *settings) {
    OWNED variables = python_attribute("os", "environ");
    /* The commands that SOTDB_BREAKPOINTS names could start the program before the client is ready. */
    OWNED done = variables ? PyObject_CallMethod(variables, "pop", "sO", "SOTDB_BREAKPOINTS", Py_None) : NULL;
    PyObject *name, *value;
    for (Py_ssize_t position = 0; done && settings && PyDict_Next(settings, &position, &name, &value);) {
        if (strcmp(bytes_of(name), "SOTDB_BREAKPOINTS") == 0) {
            return fail("in place of SOTDB_BREAKPOINTS, give \"commands\": [\"source FILE\"]");
        }
        Py_SETREF(done, PyObject_CallMethod(variables, value == Py_None ? "pop" : "__setitem__", "OO", name, value));
        if (done == NULL) {
            const char *cause = take_error();
            return fail("cannot set the variable '%s': %s", text_cut(text_of(name), 80), cause);
        }
    }
    return done == NULL ? -1 : field(settings, "PYTHONPATH") ? extend_search_path(field(settings, "PYTHONPATH")) : 0;
}

PyObject *answer_launch(PyObject *arguments) {
    if (server.launch != NULL) {
        set_error("a session has only one launch");
        return NULL;
    }
    Py_XSETREF(command_line, make_command_line(arguments));
    const char *folder = command_line ? member_text(arguments, "cwd") : NULL;
    if (command_line == NULL ||
        (folder != NULL && chdir(folder) < 0 && fail("cannot enter %s: %s", folder, strerror(errno)) < 0) ||
        change_environment(field(arguments, "env")) < 0) {
        return NULL;
    }
    server.launch = Py_NewRef(arguments);
    Py_RETURN_NONE;
}

bool launch_is_recording(void) {
    return member_text(server.launch, "recording") != NULL;
}

/* Makes the program's output line-buffered: it goes to a pipe, but a person is watching. */
static void buffer_by_line(void) {
    OWNED reconfigure = PyObject_GetAttrString(or_none(PySys_GetObject("stdout")), "reconfigure");
    OWNED keywords = reconfigure ? Py_BuildValue("{sO}", "line_buffering", Py_True) : NULL;
    Py_XDECREF(keywords ? PyObject_VectorcallDict(reconfigure, NULL, 0, keywords) : NULL);
    PyErr_Clear();
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
}

int launch_run(void) {
    buffer_by_line();
    int status = server.run_subcommand(command_line);
    if (PyErr_Occurred()) {
        complain("%s", take_error());
    }
    return status;
}

void launch_announce(void) {
    /* Without this event, Helix 25.07 has no thread selected at the first stop, and refuses to step. */
    server_notify("thread", Py_BuildValue("{sssl}", "reason", "started", "threadId", current_thread_number()));
}

void launch_begin(void) {
    OWNED commands = values_of(server.launch, "commands");
    OWNED lines = PyList_New(0);
    for (Py_ssize_t index = 0; index < length_of(commands); index++) {
        (void)list_add(lines, script_line(bytes_of(item_at(commands, index)), "commands", (int)index + 1, 0));
    }
    int last = breakpoints_last_number();
    if (lines != NULL && script_queue_first(lines) == 0) {
        repl_run_waiting();
    }
    breakpoints_notify_changes(last);
    if (!session.resuming && command_execute(field_is_true(server.launch, "stopOnEntry") ? "start" : "run", NULL) < 0) {
        complain("%s", take_error());
    }
}

PyObject *answer_attach(PyObject *arguments) {
    set_error("sotdb cannot attach to a running process; use \"request\": \"launch\"");
    return NULL;
}

PyObject *answer_configuration_done(PyObject *arguments) {
    server.configured = true;
    Py_RETURN_NONE;
}

/* Like `quit`, lets the program unwind, so that its files are closed. */
PyObject *answer_terminate(PyObject *arguments) {
    server.terminating = true;
    if (control_stop() != NULL || server.launch == NULL || !server.configured) {
        control_quit(EXIT_SUCCESS);
    } else if (server_interrupt() < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}
