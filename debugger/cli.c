#include "debugger/cli.h"

#include "debugger/console.h"
#include "debugger/fuzz/fuzz.h"
#include "debugger/opcodes.h"
#include "debugger/options.h"
#include "debugger/program.h"

typedef struct {
    const char *name;
    const char *arguments;
    const char *summary;
    int (*main)(int argc, char **argv); /* argv[0] is the name. It runs with the GIL, and returns the exit status. */
} Subcommand;

static const Subcommand subcommands[] = {
    {"run", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]", "Debug the translation of a program.", run_main},
    {"explain", "[OPTIONS] (SCRIPT | -m MODULE) [ARG...]",
     "Run a program to its end, and report why it broke graphs or recompiled.", explain_main},
    {"opcodes", "[OPTIONS] PATH...", "Count the opcodes in files and folders, without running them.", opcodes_main},
    {"fuzz", "[OPTIONS] [FILE...]", "Compare generated programs, or saved ones, plain and captured.", fuzz_main},
};

void cli_show_usage(const char *name) {
    for (size_t index = 0; index < COUNT_OF(subcommands); index++) {
        if (strcmp(subcommands[index].name, name) == 0) {
            say("usage: sotdb %s %s\n\n%s\n", name, subcommands[index].arguments, subcommands[index].summary);
        }
    }
}

static int show_overview(void) {
    say("usage: sotdb COMMAND [ARG...]\n\nsotdb is gdb for graph capture.\n\ncommands:\n");
    for (size_t index = 0; index < COUNT_OF(subcommands); index++) {
        say("  %-9s %s\n", subcommands[index].name, subcommands[index].summary);
    }
    say("\n'sotdb COMMAND --help' lists a command's options, and 'sotdb --version' gives the version.\n");
    return EXIT_SUCCESS;
}

static int show_version(void) {
    OWNED version = call_python("importlib.metadata", "version", "s", "sotdb");
    PyErr_Clear();
    say("sotdb %s, on Python %d.%d\n", version ? text_of(version) : "(not installed)", PY_MAJOR_VERSION,
        PY_MINOR_VERSION);
    return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv) {
    const char *name = argc > 0 ? argv[0] : "";
    if (strcmp(name, "-h") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "help") == 0) {
        return show_overview();
    }
    if (strcmp(name, "--version") == 0) {
        return show_version();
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

PyObject *cli_main(PyObject *module, PyObject *unused) {
    OWNED given = list_from(python_attribute("sys", "argv"));
    OWNED encoded = given ? PyList_New(0) : NULL;
    for (Py_ssize_t index = 1; index < length_of(given); index++) {
        if (list_add(encoded, PyBytes_FromString(bytes_of(item_at(given, index)))) < 0) {
            return NULL;
        }
    }
    if (encoded == NULL) {
        return NULL;
    }
    int argc = (int)length_of(encoded);
    char **argv = allocate(argc + 1, sizeof *argv);
    for (int index = 0; index < argc; index++) {
        argv[index] = PyBytes_AS_STRING(item_at(encoded, index));
    }
    int status = dispatch(argc, argv);
    free(argv);
    console_flush();
    return PyErr_Occurred() ? NULL : PyLong_FromLong(status);
}
