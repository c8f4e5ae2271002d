/* debugger/support/options.h: the options of a subcommand, parsed and explained from one table. */
#pragma once

#include "debugger/support/text.h"

enum { EXIT_USAGE = 2 };

typedef struct {
    const char *name;  /* With its dashes. */
    const char *value; /* What the help calls the option's value; NULL if there is none. */
    const char *help;
    /* Exactly one of these three receives the option. */
    bool *flag;
    const char **text;
    int (*take)(const char *value); /* Returns -1 with an error set. */
    bool ends_options;              /* What follows the value belongs to the program. */
    const void *choices;            /* Optional, for the shells. Set both with CHOICES(). */
    size_t choice_size;
} Option;

/* For a table whose rows are names or begin with one, and which ends with a NULL name. */
#define CHOICES(table) .choices = (table), .choice_size = sizeof *(table)

/* The values that an option is known to take in order, then NULL. */
const char *option_choice(const Option *option, size_t index);

/* The option that an argument gives, or NULL. As in gdb, a long option may have one dash or two. */
const Option *option_named(const Option *options, const char *argument);

/* What --help does. The command line sets it before it runs a subcommand. */
extern void (*options_help)(const char *subcommand, const Option *options);

/* Parses argv[1..] by `options`, which ends with a NULL name; argv[0] is the subcommand's name. Operands are moved to
 * the front of argv and counted in `*operand_count`. With `operand_ends_options`, all from the first one on are
 * operands. Returns -1 to go on, or else the exit status, having printed the help or the mistake. */
int options_parse(const Option *options, bool operand_ends_options, int argc, char **argv, int *operand_count);

/* Complains of the pending error as wrong usage, and returns EXIT_USAGE. */
int usage_error(void);
