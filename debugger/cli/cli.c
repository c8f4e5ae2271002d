#include "debugger/cli/cli.h"

#include "debugger/cli/fix.h"
#include "debugger/cli/reduce.h"
#include "debugger/cli/run.h"
#include "debugger/cli/usage/usage.h"
#include "debugger/dap/dap.h"
#include "debugger/fuzz/fuzz.h"
#include "debugger/reports/opcode_counts.h"
#include "debugger/reports/traces/export.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/options.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/triage.h"

static int serve_editor(int argc, char **argv) {
    return dap_main(argc, argv, cli_run);
}

static const Subcommand subcommands[] = {
    {"run", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]", "Debug the translation of a program.", run_main},
    {"explain", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]",
     "Run a program to its end, and report why it broke graphs or recompiled.", explain_main},
    {"check", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]",
     "Run a program, and compare its compiled calls with plain Python.", check_main},
    {"fix", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]",
     "Try remedies for a program's causes, and write a patch of those that work.", fix_main},
    {"reduce", "[OPTIONS] -o FILE (SCRIPT | -m MODULE) [ARG...]",
     "Cut a cause down to a small script that needs only the framework.", reduce_main},
    {"replay", "[OPTIONS] RECORDING_OR_BUNDLE", "Debug a recording, forwards and backwards.", replay_main},
    {"export", "RECORDING (--sqlite FILE | --perfetto FILE)", "Turn a recording into a database or a timeline.",
     export_main},
    {"triage", "[OPTIONS] (FILE... | import PATH... | list | show SIGNATURE | diff RUN RUN)",
     "Reduce logs, recordings and reports to a short list of causes.", triage_main},
    {"collect", "[OPTIONS] (RECORDING | LOG) -o BUNDLE", "Pack a failure into one file, for whoever can fix it.",
     collect_main},
    {"opcodes", "[OPTIONS] PATH...", "Count the opcodes in files and folders, without running them.", opcodes_main},
    {"fuzz", "[OPTIONS] [FILE...]", "Compare generated programs, or saved ones, plain and captured.", fuzz_main},
    {"dap", "", "Serve an editor, by the Debug Adapter Protocol on standard input and output.", serve_editor},
    {"man", "", "Print the manual page, in the form that `man` reads.", man_main},
    {"completion", "(bash | zsh | fish)", "Print the script that lets a shell complete sotdb's arguments.",
     completion_main},
};

const Subcommand *cli_subcommand_at(size_t index) {
    return index < COUNT_OF(subcommands) ? &subcommands[index] : NULL;
}

const Subcommand *cli_subcommand_named(const char *name) {
    for (size_t index = 0; index < COUNT_OF(subcommands); index++) {
        if (strcmp(subcommands[index].name, name) == 0) {
            return &subcommands[index];
        }
    }
    return NULL;
}

static int dispatch(int argc, char **argv) {
    const char *name = argc > 0 ? argv[0] : "";
    if (strcmp(name, "-h") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "help") == 0) {
        return argc > 1 && argv[1][0] != '-' ? dispatch(2, (char *[]){argv[1], "--help", NULL}) : usage_show_overview();
    }
    if (strcmp(name, "--version") == 0) {
        return usage_show_version();
    }
    OWNED names = PyList_New(0);
    for (size_t index = 0; index < COUNT_OF(subcommands); index++) {
        if (strcmp(subcommands[index].name, name) == 0) {
            return subcommands[index].main(argc, argv);
        }
        (void)list_add(names, string_from(subcommands[index].name));
    }
    if (argc == 0) {
        set_error("name a command (%s), or see 'sotdb --help'", text_join(names, ", "));
    } else if (text_ends(name, ".py")) {
        set_error("unknown command '%s'; did you mean 'sotdb run %s'?", name, name);
    } else {
        set_error("unknown command '%s' (the commands are %s)%s", name, text_join(names, ", "),
                  text_suggestion(name, names));
    }
    return usage_error();
}

int cli_run(PyObject *words) {
    TEXT_SCOPE;
    OWNED encoded = PyList_New(0);
    FOR_EACH(word, words) {
        if (list_add(encoded, PyBytes_FromString(bytes_of(word))) < 0) {
            return EXIT_FAILURE;
        }
    }
    int argc = (int)length_of(encoded);
    char **argv = allocate(argc + 1, sizeof *argv);
    for (int index = 0; index < argc; index++) {
        argv[index] = PyBytes_AS_STRING(item_at(encoded, index));
    }
    options_help = usage_show_help;
    int status = dispatch(argc, argv);
    free(argv);
    console_flush();
    int cause = console_take_failure();
    if (cause != 0 && cause != EPIPE) { /* A reader such as `head` may have had all that it wanted. */
        complain("sotdb: cannot write to standard output: %s", strerror(cause));
        return status != 0 ? status : EXIT_FAILURE;
    }
    return status;
}

PyObject *cli_main(PyObject *module, PyObject *unused) {
    OWNED given = list_from(python_attribute("sys", "argv"));
    OWNED words = given ? PyList_GetSlice(given, 1, PY_SSIZE_T_MAX) : NULL;
    int status = words ? cli_run(words) : EXIT_FAILURE;
    return PyErr_Occurred() ? NULL : PyLong_FromLong(status);
}
