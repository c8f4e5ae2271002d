#include "debugger/commands/repl.h"

#include "debugger/commands/commands.h"
#include "debugger/commands/prompt.h"
#include "debugger/commands/restart.h"
#include "debugger/commands/script.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/playback/walk.h"

static struct {
    PyObject *current_line; /* The script line being run, borrowed; NULL at the prompt. */
    char *repeatable;       /* What an empty line at the prompt stands for. */
    bool warned;            /* The user has been told that there is no terminal. */
} repl;

int repl_depth(void) {
    return repl.current_line ? (int)number_of(item_at(repl.current_line, LINE_DEPTH)) : 0;
}

static bool is_silent(PyObject *commands) {
    return length_of(commands) > 0 && PyOS_stricmp(bytes_of(item_at(item_at(commands, 0), LINE_TEXT)), "silent") == 0;
}

PyObject *repl_next_line(void) {
    if (repl.current_line == NULL) {
        console_flush();
        OWNED_TEXT typed = NULL;
        return prompt_read("> ", &typed) == PROMPT_LINE ? script_line(text_trim(typed), NULL, 0, 0) : NULL;
    }
    OWNED line = script_queue_take();
    bool same_source = line != NULL && PyObject_RichCompareBool(item_at(line, LINE_FILE),
                                                                item_at(repl.current_line, LINE_FILE), Py_EQ) == 1;
    return same_source ? Py_NewRef(line) : NULL;
}

/* Returns whether the line succeeded. */
static bool run_script_line(PyObject *line) {
    TEXT_SCOPE;
    const char *text = bytes_of(item_at(line, LINE_TEXT));
    console_log_command(text);
    repl.current_line = line;
    int status = command_execute(text, NULL);
    repl.current_line = NULL;
    if (status == 0) {
        console_flush();
        return true;
    }
    PyObject *file = item_at(line, LINE_FILE);
    const char *place =
        file == Py_None ? "" : text_format("%s:%ld: ", text_of(file), number_of(item_at(line, LINE_NUMBER)));
    complain("%s%s", place, take_error());
    /* Later commands may depend on the one that failed, so they are dropped. */
    long dropped = script_queue_clear();
    if (!control_is_interactive()) {
        control_quit(1);
    } else if (dropped > 0) {
        say("Skipped the %s after it.\n", text_count(dropped, "command"));
    }
    return false;
}

static void run_typed_line(const char *typed) {
    OWNED_TEXT text = text_copy(*skip_spaces(typed) || repl.repeatable == NULL ? text_trim(typed) : repl.repeatable);
    console_log_command(text);
    const Command *command = NULL;
    if (command_execute(text, &command) < 0) {
        complain("%s", take_error());
        command = NULL;
    }
    free(repl.repeatable);
    repl.repeatable = NULL;
    if (command != NULL && (command->flags & (COMMAND_REPEATS | COMMAND_REPEATS_BARE))) {
        repl.repeatable = text_copy(command->flags & COMMAND_REPEATS ? text : command->name);
    }
    console_page();
}

/* As in gdb, a command that resumes the program ends its list. */
static void run_breakpoint_commands(PyObject *lists) {
    FOR_EACH(commands, lists) {
        for (Py_ssize_t index = is_silent(commands); index < length_of(commands) && !session.resuming; index++) {
            if (!run_script_line(item_at(commands, index))) {
                return;
            }
        }
    }
}

void repl_run_waiting(void) {
    while (!session.resuming) {
        OWNED line = script_queue_take();
        if (line == NULL) {
            break;
        }
        (void)run_script_line(line);
    }
}

static void run_prompt(void) {
    if (session.editor != NULL && !session.resuming) {
        session.editor->converse();
        return;
    }
    while (!session.resuming && control_is_interactive()) {
        TEXT_SCOPE;
        control_take_interrupts();
        console_flush();
        OWNED_TEXT typed = NULL;
        PromptResult result = prompt_read("(sotdb) ", &typed);
        if (result == PROMPT_LINE) {
            run_typed_line(typed);
            repl_run_waiting(); /* What `source` has read. */
        } else if (result == PROMPT_END) {
            (void)command_execute("quit", NULL);
        }
    }
    if (!session.resuming && !session.batch && !repl.warned && session.phase != PROGRAM_ENDED) {
        repl.warned = true;
        complain("sotdb: there is no terminal to prompt at, so the program runs on. Give commands with %s.",
                 session.launched ? "-x FILE, or with -x - on standard input" : "SOTDB_BREAKPOINTS=FILE");
    }
}

static void finish(void) {
    session.resuming = false;
    console_flush();
    control_refresh();
}

void repl_run(PyObject *lists) {
    console_flush();
    run_breakpoint_commands(lists);
    repl_run_waiting();
    run_prompt();
    finish();
}

void repl_run_queue(void) {
    repl_run_waiting();
    finish();
}

static void begin_stop(bool silent) {
    view_forget_listing();
    if (!walk_has_recording()) {
        source_read_own_files();
    }
    if (!silent) {
        show_displays();
    }
}

const Frontend repl_frontend = {
    .is_silent = is_silent,
    .stopped = begin_stop,
    .run = repl_run,
    .may_go_back = script_goes_back,
    .exit = restart_or_exit,
};
