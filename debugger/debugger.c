/* debugger/debugger.c: the debugger's functions in `sotdb._core`. */
#include "debugger/debugger.h"

#include "debugger/cli/cli.h"
#include "debugger/cli/usage/usage.h"
#include "debugger/commands/commands.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/script.h"
#include "debugger/job/job.h"
#include "debugger/objects/manager.h"
#include "debugger/objects/setup.h"
#include "debugger/objects/totals.h"
#include "debugger/session/rank.h"
#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/session/trial_tracing.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/targets/forecast/forecast.h"
#include "debugger/targets/native/native.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/write/trace_writer.h"
#include "translator/inspect.h"
#include "vm/access.h"

/* Runs the commands up to the first that resumes the program, and leaves the rest for its stops. */
static PyObject *load_commands(PyObject *module, PyObject *path) {
    TEXT_SCOPE;
    if (!rank_is_chosen()) {
        Py_RETURN_NONE;
    }
    OWNED lines = Py_BuildValue("[N]", script_line(text_format("source %s", text_quote(bytes_of(path))), NULL, 0, 0));
    if (lines == NULL || control_attach() < 0 || script_queue_first(lines) < 0) {
        return NULL;
    }
    control_enter();
    session.phase = PROGRAM_NOT_STARTED;
    repl_run_queue();
    session.phase = PROGRAM_RUNNING;
    control_leave();
    if (session.quitting) {
        OWNED status = PyLong_FromLong(session.status);
        PyErr_SetObject(PyExc_SystemExit, status);
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *version_of_class(PyObject *module, PyObject *class) {
    return PyType_Check(class) ? PyLong_FromUnsignedLong(class_version((PyTypeObject *)class))
                               : PyErr_Format(PyExc_TypeError, "expected a class, not %s", Py_TYPE(class)->tp_name);
}

static PyObject *record_to(PyObject *module, PyObject *folder) {
    TEXT_SCOPE;
    OWNED_TEXT path = text_copy(bytes_of(folder));
    if (writer_record_to(path) < 0) {
        complain("sotdb: %s. The program runs on.", take_error());
    }
    Py_RETURN_NONE;
}

static PyObject *note_unseen(PyObject *module, PyObject *what) {
    TEXT_SCOPE;
    job_note_unseen(bytes_of(what));
    Py_RETURN_NONE;
}

static PyObject *refuse(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *what, *message;
    if (!PyArg_ParseTuple(arguments, "UU", &what, &message)) {
        return NULL;
    }
    job_note_refusal(bytes_of(what));
    complain("sotdb: %s", bytes_of(message));
    Py_RETURN_NONE;
}

static PyObject *capture_as_compiler(PyObject *module, PyObject *arguments) {
    PyObject *callable, *backend, *framework;
    int fullgraph;
    if (!PyArg_ParseTuple(arguments, "OpOO", &callable, &fullgraph, &backend, &framework)) {
        return NULL;
    }
    return native_capture_as_compiler(callable, fullgraph, backend, framework);
}

static PyObject *manual(PyObject *module, PyObject *unused) {
    TEXT_SCOPE;
    return commands_manual();
}

static PyObject *mask_arguments(PyObject *module, PyObject *words) {
    return secrets_mask_arguments(words);
}

static void note_guarded(PyObject *source, PyObject *value) {
    secrets_learn_value(source, value, 1);
}

static PyObject *mask_constant(PyObject *text) {
    return secrets_mask_string(text, TEXT_IS_PROSE);
}

static PyMethodDef functions[] = {
    {"main", cli_main, METH_NOARGS, "Run the sotdb command on sys.argv, and return its exit status."},
    {"load_commands", load_commands, METH_O, "Run a script of commands in a program that sotdb did not start."},
    {"record_to", record_to, METH_O, "Write a recording of a program that sotdb did not start."},
    {"join_job", job_join, METH_VARARGS, "Add what this process meets to the report of the one that started it."},
    {"refuse", refuse, METH_VARARGS, "Like note_unseen, with a message now and a failing exit status later."},
    {"note_unseen", note_unseen, METH_O, "Say in the report that it lacks the causes of something."},
    {"class_version", version_of_class, METH_O, "A number that no other class, or other state of this one, has; or 0."},
    {"mask_arguments", mask_arguments, METH_O, "A list of the words of a command line, with secrets masked."},
    {"capture_as_compiler", capture_as_compiler, METH_VARARGS,
     "Capture a callable in place of its framework's compiler."},
    {"commands_manual", manual, METH_NOARGS, "The manual of the commands, as Markdown."},
    {NULL},
};

int debugger_initialize(PyObject *module) {
    static const Censor censor = {note_guarded, mask_constant};
    translator_censor = &censor;
    session.frontend = &repl_frontend;
    writer_initialize(stream_clean);
    if (PyModule_AddObjectRef(module, "CommandError", command_error()) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", sotdb_version) < 0 ||
        PyModule_AddFunctions(module, functions) < 0 || target_initialize(module) < 0 ||
        manager_object_initialize(module) < 0 || totals_object_initialize(module) < 0 ||
        setup_functions_initialize(module) < 0 || adapter_initialize(module) < 0 || forecast_initialize(module) < 0 ||
        tracing_initialize(module) < 0) {
        return -1;
    }
    debugger_add_target(&native_target_type);
    return 0;
}
