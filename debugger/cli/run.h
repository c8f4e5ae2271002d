/* debugger/cli/run.h: the subcommands that run the user's program in this process. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/support/options.h"

int run_main(int argc, char **argv);
int explain_main(int argc, char **argv);

/* For a subcommand that runs the program in child processes: options_parse() for `own` and for the options of every
 * command that runs a program. The latter stay in force for an explain_main() in a child. */
int program_parse_options(const Option *own, int argc, char **argv, int *operand_count);

int check_main(int argc, char **argv);

/* `sotdb replay`, which plays back a recording in place of a program. (replay.c) */
int replay_main(int argc, char **argv);

/* The options that give commands, which `sotdb replay` has too. */
// clang-format off
#define COMMAND_OPTIONS(no_init)                                                                                       \
    {"-x", "FILE", "Run the commands in a file, or load a JSON breakpoint file; - is standard input.",                 \
     .take = program_add_script},                                                                                      \
    {"-ex", "COMMAND", "Run one command. Both may be repeated, and run in the order given.",                           \
     .take = program_add_command},                                                                                     \
    {"--batch", NULL, "Never prompt. When the commands are used up, the program runs to its end.",                     \
     .flag = &session.batch},                                                                                          \
    {"-nx", NULL, "Do not read the init file.", .flag = &(no_init)}
// clang-format on

int program_add_script(const char *path);
int program_add_command(const char *command);

/* Queues the commands of -x and -ex, after the init file and SOTDB_BREAKPOINTS. If there are none, greets the user with
 * `advice`. */
int program_queue_commands(bool with_init, const char *advice);
