/* debugger/commands/help.c: the command table as help at the prompt, and as the manual. */
#include "debugger/commands/commands.h"
#include "debugger/support/console.h"

enum { HELP_WIDTH = 100, MANUAL_WIDTH = 120 };

static const char conventions[] =
    "A command may be shortened to any unique prefix, and typed in any letter case. A `#` after a space begins a "
    "comment. At the prompt, an empty line repeats a command that moves or lists.";

static const char manual_opening[] =
    "These are the commands at the prompt of `sotdb run` and `sotdb replay`. A session often goes like this:\n\n"
    "```\n"
    "catch All    # stop at any break, fallback or recompile\n"
    "run          # start the program\n"
    "why          # explain the stop\n"
    "sir          # show the graph so far\n"
    "continue\n"
    "```\n\n";

/* Fills each paragraph to `width`. Indented lines are left as they are. */
static void say_wrapped(const char *text, int width) {
    while (*text != '\0') {
        int length = (int)strcspn(text, "\n");
        if (length > width && *text != ' ') {
            for (length = width; length > 1 && text[length] != ' ';) {
                length--;
            }
        }
        say("%.*s\n", length, text);
        text += length + (text[length] != '\0');
    }
}

static const char *full_name(const Command *parent, const Command *command) {
    return parent ? text_format("%s %s", parent->name, command->name) : command->name;
}

static const char *usage(const Command *parent, const Command *command) {
    return text_format("%s%s%s", full_name(parent, command), command->arguments ? " " : "",
                       command->arguments ? command->arguments : "");
}

static void say_description(const Command *parent, const Command *command, int width) {
    Buffer text = {0};
    buffer_add(&text, command->summary);
    for (size_t index = 0; index < COUNT_OF(command->aliases) && command->aliases[index] != NULL; index++) {
        buffer_format(&text, "%s`%s%s%s`", index > 0 ? ", " : " Also ", parent ? parent->name : "", parent ? " " : "",
                      command->aliases[index]);
    }
    buffer_format(&text, "%s%s%s", command->aliases[0] ? "." : "", command->details ? "\n\n" : "",
                  command->details ? command->details : "");
    say_wrapped(buffer_temporary(&text), width);
}

static void say_summaries(const Command *parent, const Command *table) {
    for (const Command *command = table; command->name != NULL; command++) {
        if (command->topic != NULL) {
            say("%s", command == table ? "" : "\n");
            say_styled(STYLE_MARK, "%s", command->topic);
            say("\n");
        }
        if (command->subcommands != NULL) {
            say_summaries(command, command->subcommands);
        } else {
            say_styled(STYLE_NAME, "  %-17s", full_name(parent, command));
            say(" %s\n", command->summary);
        }
    }
}

int run_help(const char *arguments) {
    if (arguments[0] == '\0') {
        say_summaries(NULL, command_table);
        say("\n`help COMMAND` says more.\n");
        say_wrapped(conventions, HELP_WIDTH);
        return 0;
    }
    const Command *parent = NULL, *command = command_find(&arguments, command_table);
    if (command != NULL && command->subcommands != NULL && arguments[0] != '\0') {
        parent = command;
        command = command_find(&arguments, parent->subcommands);
    }
    if (command == NULL) {
        return -1;
    }
    if (command->subcommands != NULL) {
        say_summaries(command, command->subcommands);
    } else {
        say_styled(STYLE_NAME, "%s", usage(parent, command));
        say("\n");
        say_description(parent, command, HELP_WIDTH);
    }
    return 0;
}

static void say_manual(const Command *parent, const Command *table) {
    for (const Command *command = table; command->name != NULL; command++) {
        if (command->topic != NULL) {
            say("\n## %s\n", command->topic);
        }
        if (command->subcommands != NULL) {
            say_manual(command, command->subcommands);
        } else {
            say("\n### `%s`\n\n", usage(parent, command));
            say_description(parent, command, MANUAL_WIDTH);
        }
    }
}

PyObject *commands_manual(void) {
    size_t start = console_divert();
    say("<!-- Generated from debugger/commands/table.c, which says how. -->\n# Commands\n\n");
    say("%s", manual_opening);
    say_wrapped(conventions, MANUAL_WIDTH);
    say("[debugging.md](debugging.md) covers the command line and scripts.\n");
    say_manual(NULL, command_table);
    return console_collect(start);
}
