/* debugger/cli/usage/usage.h: how the command line explains itself. `--help`, the manual page and the shells'
 * completion all read the same tables: the subcommands (cli.c), each one's options, the examples and the debugger's
 * commands. */
#pragma once

#include "debugger/support/options.h"

extern const char sotdb_version[];

typedef struct {
    const char *subcommand;
    const char *line; /* As typed at a shell. */
    const char *purpose;
} Example;

/* A subcommand's examples in order, then NULL. */
const Example *example_at(const Subcommand *subcommand, size_t index);

/* "sotdb run [OPTIONS] ...", as temporary text. */
const char *usage_line(const Subcommand *subcommand);

/* Those that return an int give the exit status. */
int usage_show_overview(void);
int usage_show_version(void);
void usage_show_help(const Subcommand *subcommand, const Option *options);

int man_main(int argc, char **argv);
int completion_main(int argc, char **argv);
