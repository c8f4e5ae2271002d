/* debugger/cli.h: the `sotdb` command. */
#pragma once

#include "vm/python.h"

/* `sotdb._core.main()`: runs the subcommand that sys.argv names, and gives its exit status. */
PyObject *cli_main(PyObject *module, PyObject *unused);

/* Says a subcommand's usage line and summary. */
void cli_show_usage(const char *name);
