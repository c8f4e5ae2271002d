/* debugger/cli/usage/usage.h: how the command line explains itself. `--help`, the manual page and the shells'
 * completion all read the same tables: the subcommands (cli.c), each one's options, the examples and the debugger's
 * commands. */
#pragma once

#include "debugger/cli/cli.h"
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

/* The functions that return an int give the exit status. */
int usage_show_overview(void);
int usage_show_version(void);

/* For `options_help`. */
void usage_show_help(const char *name, const Option *options);

/* Calls `visit` with a subcommand's table of options, which lasts only as long as the call. */
typedef void (*OptionsVisitor)(const Subcommand *subcommand, const Option *options, void *context);
void options_visit(const Subcommand *subcommand, OptionsVisitor visit, void *context);

int man_main(int argc, char **argv);
int completion_main(int argc, char **argv);
