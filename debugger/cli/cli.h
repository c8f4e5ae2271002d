/* debugger/cli/cli.h: the `sotdb` command. */
#pragma once

#include "vm/python.h"

/* `sotdb._core.main()`: runs the subcommand that sys.argv names, and gives its exit status. */
PyObject *cli_main(PyObject *module, PyObject *unused);

/* The same for a list of str that begins with the subcommand. It may leave an exception set. */
int cli_run(PyObject *words);

/* Its examples are in debugger/cli/usage/examples.c. */
typedef struct {
    const char *name;
    const char *arguments;
    const char *summary;
    /* argv[0] is the name. It runs with the GIL, and returns the exit status. It calls options_parse() before it does
     * anything else, which is how the manual page and the shells learn its options. */
    int (*main)(int argc, char **argv);
} Subcommand;

/* The subcommands in order, then NULL. */
const Subcommand *cli_subcommand_at(size_t index);

/* NULL if there is none. */
const Subcommand *cli_subcommand_named(const char *name);
