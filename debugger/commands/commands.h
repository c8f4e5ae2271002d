/* debugger/commands/commands.h: the command table, from which dispatch, help, completion and the manual all come. */
#pragma once

#include "debugger/support/text.h"

enum {
    COMMAND_REPEATS = 1,      /* An empty line at the prompt runs the command again. */
    COMMAND_REPEATS_BARE = 2, /* Like COMMAND_REPEATS, but without the arguments. */
    COMMAND_RAW = 4,          /* A `#` in the arguments does not begin a comment. */
    COMMAND_SHOWS_FRAME = 8,  /* At a stop that has no frame, the command says so and succeeds. */
    COMMAND_MAY_GO_BACK = 16, /* The command needs the past, or brings commands that are not known yet. */
};

typedef enum {
    COMPLETE_NOTHING,
    COMPLETE_COMMAND,
    COMPLETE_LOCATION,
    COMPLETE_EXPRESSION,
    COMPLETE_EVENT,
    COMPLETE_PATH,
} Completion;

typedef struct Command {
    const char *topic; /* On the first command of each section of the help. */
    const char *name;
    const char *aliases[3];
    const char *arguments; /* As the usage line shows them; NULL if the command takes none. */
    const char *summary;
    const char *details; /* Optional. */
    int flags;
    Completion completion;
    int (*run)(const char *arguments); /* Returns -1 with an exception set on failure. */
    const struct Command *subcommands; /* In place of `run`. */
} Command;

/* Ends with a NULL name, like each table of subcommands. */
extern const Command command_table[];

/* Parses a word, and finds it in `table` by name, alias or unique prefix, in any letter case. Returns NULL with an
 * error set if there is no such command. */
const Command *command_find(const char **cursor, const Command *table);

/* Whether the command of this line has COMMAND_MAY_GO_BACK. False if it has no command. */
bool command_may_go_back(const char *line);

/* Runs one line, and stores its command in `*found` unless that is NULL. Returns -1 with an exception set. */
int command_execute(const char *line, const Command **found);

/* The text of docs/commands.md, as a new str. */
PyObject *commands_manual(void);

/* Parses all of `arguments` as one path, quoted or not, with `~` expanded. Temporary text; NULL with an error set. */
const char *take_path(const char *arguments);

/* Reads an optional count, which must be all that `arguments` holds, and leaves `*count` alone if there is none. */
int parse_count(const char *arguments, int minimum, int *count);

/* moving.c */
int run_run(const char *arguments);
int run_restart(const char *arguments);
int run_start(const char *arguments);
int run_continue(const char *arguments);
int run_step(const char *arguments);
int run_next(const char *arguments);
int run_step_instruction(const char *arguments);
int run_next_instruction(const char *arguments);
int run_finish(const char *arguments);
int run_until(const char *arguments);
int run_reverse_continue(const char *arguments);
int run_reverse_step(const char *arguments);
int run_reverse_next(const char *arguments);
int run_reverse_step_instruction(const char *arguments);
int run_reverse_next_instruction(const char *arguments);
int run_reverse_finish(const char *arguments);
int run_goto(const char *arguments);
int run_quit(const char *arguments);

/* stopping.c */
int run_break(const char *arguments);
int run_temporary_break(const char *arguments);
int run_add_lines(const char *arguments);
int run_catch(const char *arguments);
int run_temporary_catch(const char *arguments);
int run_watch(const char *arguments);
int run_condition(const char *arguments);
int run_ignore(const char *arguments);
int run_enable(const char *arguments);
int run_disable(const char *arguments);
int run_delete(const char *arguments);
int run_clear(const char *arguments);
int run_commands(const char *arguments);
int run_info_breakpoints(const char *arguments);

/* frames.c */
/* Makes the next bare `list` start from the selected frame again. */
void view_forget_listing(void);
int run_backtrace(const char *arguments);
int run_frame(const char *arguments);
int run_up(const char *arguments);
int run_down(const char *arguments);
int run_list(const char *arguments);
int run_disassemble(const char *arguments);
int run_info_threads(const char *arguments);

/* data.c */
/* Shows the expressions of `display`. */
void show_displays(void);
int run_print(const char *arguments);
int run_locals(const char *arguments);
int run_arguments(const char *arguments);
int run_stack(const char *arguments);
int run_opcode(const char *arguments);
int run_display(const char *arguments);
int run_undisplay(const char *arguments);
int run_info_display(const char *arguments);

/* graphs.c */
int run_sir(const char *arguments);
int run_guards(const char *arguments);
int run_shapes(const char *arguments);
int run_effects(const char *arguments);
int run_cache(const char *arguments);
int run_info_graphs(const char *arguments);
int run_info_opcodes(const char *arguments);

/* playback_info.c */
int run_info_recording(const char *arguments);
int run_info_steps(const char *arguments);
/* `info threads` in a recording. */
int playback_show_threads(void);

/* kernels.c */
int run_call(const char *arguments);
int run_info_kernels(const char *arguments);

/* why.c */
int run_why(const char *arguments);
int run_fix(const char *arguments);
int run_origin(const char *arguments);
int run_print_event(const char *arguments);
int run_explain(const char *arguments);
int run_info_events(const char *arguments);
int run_info_reasons(const char *arguments);

/* editor.c */
/* Whether `edit` has opened the script after it was compiled and before it started. */
bool edit_has_outdated_script(void);
int run_edit(const char *arguments);

/* retry.c */
int run_retry(const char *arguments);

/* scripting.c */
int run_source(const char *arguments);
int run_save_breakpoints(const char *arguments);
int run_echo(const char *arguments);
int run_assert(const char *arguments);
int run_set_logging(const char *arguments);
int run_set_history(const char *arguments);
int run_set_pagination(const char *arguments);
int run_set_colour(const char *arguments);
int run_complete(const char *arguments);

/* help.c */
int run_help(const char *arguments);
