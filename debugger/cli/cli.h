/* debugger/cli/cli.h: the `sotdb` command. */
#pragma once

#include "vm/python.h"

/* `sotdb._core.main()`: runs the subcommand that sys.argv names, and gives its exit status. */
PyObject *cli_main(PyObject *module, PyObject *unused);

/* Like cli_main(), for a list of str that begins with the subcommand. May leave an exception set. */
int cli_run(PyObject *words);

/* One subcommand. Its examples are in debugger/cli/usage/examples.c. */
typedef struct {
    const char *name;
    const char *arguments;
    const char *summary;
    /* Runs the subcommand, with the GIL, and returns the exit status. argv[0] is the name. It must call options_parse()
     * before it does anything else, which is how the manual page and the shells learn its options. */
    int (*main)(int argc, char **argv);
} Subcommand;

/* The subcommands in order, then NULL. */
const Subcommand *cli_subcommand_at(size_t index);

/* The subcommand of this name, or NULL. */
const Subcommand *cli_subcommand_named(const char *name);
