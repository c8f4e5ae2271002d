/* debugger/commands/dispatch.c: from a line of text to its command. */
#include "debugger/commands/commands.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

static bool is_called(const Command *command, const char *word) {
    for (size_t index = 0; index < COUNT_OF(command->aliases) && command->aliases[index] != NULL; index++) {
        if (PyOS_stricmp(command->aliases[index], word) == 0) {
            return true;
        }
    }
    return PyOS_stricmp(command->name, word) == 0;
}

static PyObject *names_in(const Command *table, const char *prefix) {
    PyObject *names = PyList_New(0);
    for (; table->name != NULL; table++) {
        if (PyOS_strnicmp(table->name, prefix, (Py_ssize_t)strlen(prefix)) == 0) {
            (void)list_add(names, string_from(table->name));
        }
    }
    return names;
}

const Command *command_find(const char **cursor, const Command *table) {
    const char *start = skip_spaces(*cursor);
    size_t length = Py_MAX(strcspn(start, " \t("), (size_t)(*start != '\0')); /* Also print(x), as fingers type it. */
    const char *word = text_format("%.*s", (int)length, start);
    *cursor = skip_spaces(start + length);
    const Command *by_prefix = NULL;
    int count = 0;
    for (const Command *command = table; command->name != NULL; command++) {
        if (is_called(command, word)) {
            return command;
        }
        if (PyOS_strnicmp(command->name, word, (Py_ssize_t)length) == 0) {
            by_prefix = command;
            count++;
        }
    }
    if (count == 1 && length > 0) {
        return by_prefix;
    }
    OWNED names = names_in(table, count > 0 ? word : "");
    if (length == 0) {
        set_error("a subcommand is missing: %s", text_join(names, ", "));
    } else if (count > 0) {
        set_error("'%s' is ambiguous: %s", word, text_join(names, ", "));
    } else if (table != command_table) {
        set_error("unknown subcommand '%s' (there are %s)%s", text_cut(word, 80), text_join(names, ", "),
                  text_suggestion(word, names));
    } else {
        const char *suggestion = text_suggestion(word, names);
        set_error("unknown command '%s'%s", text_cut(word, 80), suggestion[0] ? suggestion : "; try 'help'");
    }
    return NULL;
}

bool command_may_go_back(const char *line) {
    (void)take_keyword(&line, "(sotdb)");
    const Command *command = command_find(&line, command_table);
    PyErr_Clear();
    return command != NULL && command->flags & COMMAND_MAY_GO_BACK;
}

/* Where a comment begins: at a `#` that follows a space, outside quotes, and is not a frame's number. */
static size_t length_before_comment(const char *text) {
    char quote = 0;
    size_t index = 0;
    for (; text[index] != '\0'; index++) {
        if (text[index] == '\\' && text[index + 1] != '\0') {
            index++;
        } else if (quote == 0 && text[index] == '#' && (index == 0 || Py_ISSPACE(text[index - 1])) &&
                   !Py_ISDIGIT(text[index + 1])) {
            break;
        } else if (text[index] == quote) {
            quote = 0;
        } else if (quote == 0 && (text[index] == '"' || text[index] == '\'')) {
            quote = text[index];
        }
    }
    return index;
}

int command_execute(const char *line, const Command **found) {
    TEXT_SCOPE;
    line = skip_spaces(line);
    (void)take_keyword(&line, "(sotdb)"); /* The line may have been pasted from a transcript. */
    if (*line == '\0' || *line == '#') {
        return 0;
    }
    const Command *command = command_find(&line, command_table);
    if (command != NULL && command->subcommands != NULL) {
        command = command_find(&line, command->subcommands);
    }
    if (command == NULL) {
        return -1;
    }
    if (found != NULL) {
        *found = command;
    }
    const char *arguments =
        command->flags & COMMAND_RAW ? line : text_trim(text_format("%.*s", (int)length_before_comment(line), line));
    if (command->arguments == NULL && arguments[0] != '\0') {
        return fail("'%s' takes no arguments", command->name);
    }
    TargetFrame frame;
    if ((command->flags & COMMAND_SHOWS_FRAME) && control_stop() != NULL && control_selected_frame(&frame) < 0) {
        say("%s\n", take_error());
        return 0;
    }
    return command->run(arguments) < 0 || PyErr_Occurred() ? -1 : 0;
}

const char *take_path(const char *arguments) {
    const char *rest = arguments, *path = take_word(&rest);
    if (path == NULL) {
        return NULL;
    }
    if (arguments[0] == '\0') {
        set_error("the file's name is missing");
        return NULL;
    }
    OWNED expanded = call_python("os.path", "expanduser", "N", string_from(*rest ? arguments : path));
    return expanded ? bytes_of(expanded) : NULL;
}

int parse_count(const char *arguments, int minimum, int *count) {
    return arguments[0] == '\0' ? 0 : parse_number(arguments, "the argument", minimum, count);
}
