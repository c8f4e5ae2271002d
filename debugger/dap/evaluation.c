/* debugger/dap/evaluation.c: watches, hovers, and the console, which takes both expressions and our commands. */
#include "debugger/commands/commands.h"
#include "debugger/commands/completion.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/script.h"
#include "debugger/dap/handles.h"
#include "debugger/dap/places.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/session/size_expressions.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#define COMMAND_MARK '`'

static bool succeeds(int status) {
    PyErr_Clear();
    return status >= 0;
}

static bool is_variable(const char *name) {
    OWNED value = name[0] != '\0' ? expression_evaluate(name) : NULL;
    PyErr_Clear();
    return value != NULL && value != field(PyEval_GetBuiltins(), name);
}

/* Whether console input is one of our commands, and not an expression. `step` may be a variable, `list(x)` is a call,
 * and `q` is too often the query tensor to end the session; but `bt` and `p -x` are commands. */
static bool is_command(const char *text) {
    size_t length = 0;
    while (Py_ISALNUM(text[length]) || text[length] == '_') {
        length++;
    }
    const char *word = text_format("%.*s", (int)length, text);
    const char *rest = text_format("%.*s", (int)strcspn(text, "\n"), text);
    const Command *command = command_find(&rest, command_table);
    PyErr_Clear();
    if (*skip_spaces(text + length) == '=' || (command && command->run == run_quit && strcmp(word, "quit") != 0)) {
        return false;
    }
    bool is_expression = succeeds(expression_check(text));
    if (command == NULL) {
        return !is_expression && length > 0 && text[length] == ' ' && !is_variable(word);
    }
    return !is_expression || (!is_variable(word) && (text[length] != '(' || command->run == run_print));
}

static PyObject *run_commands_in(const char *text) {
    OWNED lines = PyList_New(0);
    while (*text != '\0') {
        size_t length = strcspn(text, "\n");
        if (list_add(lines, script_line(text_trim(text_format("%.*s", (int)length, text)), NULL, 0, 0)) < 0) {
            return NULL;
        }
        text += length + (text[length] == '\n');
    }
    if (lines == NULL || script_queue_first(lines) < 0) {
        return NULL;
    }
    int last = breakpoints_last_number();
    server_divert();
    repl_run_waiting();
    breakpoints_notify_changes(last);
    if (session.resuming && !session.quitting) {
        server_notify("continued",
                      Py_BuildValue("{slsO}", "threadId", current_thread_number(), "allThreadsContinued", Py_True));
    }
    return Py_BuildValue("{sNsi}", "result", server_collect(), "variablesReference", 0);
}

static PyObject *evaluate_at(int level, const char *text) {
    Stop *stop = control_stop();
    int selected = stop->selected;
    stop->selected = level;
    OWNED value = expression_check(text) < 0 ? NULL : expression_evaluate_with_sizes(text, NULL);
    stop->selected = selected;
    OWNED expression = value ? string_from(text_format(strpbrk(text, " +-*/%@&|^~<>=,") ? "(%s)" : "%s", text)) : NULL;
    return expression ? variable_describe("result", value, expression) : NULL;
}

/* The console follows the frame that the client selects, and `up` and `down` hold until it selects another. */
static int select_console_frame(PyObject *arguments) {
    static long followed;
    int level = handles_frame_level(arguments);
    if (level >= 0 && field(arguments, "frameId") != NULL && field_number(arguments, "frameId") != followed) {
        followed = field_number(arguments, "frameId");
        control_stop()->selected = level;
    }
    return level < 0 ? -1 : control_stop()->selected;
}

PyObject *answer_evaluate(PyObject *arguments) {
    const char *context = member_text(arguments, "context");
    bool is_console = context == NULL || strcmp(context, "repl") == 0;
    int level = is_console ? select_console_frame(arguments) : handles_frame_level(arguments);
    if (level < 0) {
        return NULL;
    }
    const char *text = text_trim(bytes_of(field(arguments, "expression")));
    if (is_console && (text[0] == '\0' || text[0] == COMMAND_MARK || is_command(text))) {
        return run_commands_in(text + (text[0] == COMMAND_MARK));
    }
    return evaluate_at(level, text);
}

/* ---- Completion ---- */

static bool is_word_byte(char byte) {
    return Py_ISALNUM(byte) || byte == '_' || (unsigned char)byte >= 0x80;
}

/* Describes `choice`, which takes the place of `typed` from the byte `start` on. */
static PyObject *describe_completion(const char *choice, const char *typed, size_t start, const char *type) {
    if (!server.habits.misreads_completion_start) {
        return Py_BuildValue("{sssssisi}", "label", choice, "type", type, "start",
                             server.first_column + text_utf16_length(typed, start), "length",
                             text_utf16_length(typed + start, SIZE_MAX));
    }
    size_t last_word = strlen(typed);
    while (last_word > start && is_word_byte(typed[last_word - 1])) {
        last_word--;
    }
    return Py_BuildValue("{sssssssi}", "label", choice, "type", type, "text", choice + (last_word - start), "length",
                         text_utf16_length(typed + last_word, SIZE_MAX));
}

/* Adds what may end `typed`, when it is read as if it followed `prefix`. */
static int add_completions(PyObject *targets, const char *prefix, const char *typed, const char *type) {
    const char *line = text_format("%s%s", prefix, typed);
    size_t start;
    OWNED choices = complete_line(line + (line[0] == COMMAND_MARK), &start);
    start += line[0] == COMMAND_MARK;
    FOR_EACH(choice, choices) {
        if (list_add(targets, describe_completion(text_of(choice), typed, start - strlen(prefix), type)) < 0) {
            return -1;
        }
    }
    return choices ? 0 : -1;
}

/* The part of the cursor's line before the cursor. The caller frees it. */
static char *text_before_cursor(PyObject *arguments) {
    const char *text = bytes_of(field(arguments, "text"));
    for (int line = line_from_client(member_number(arguments, "line", server.first_line));
         line > 1 && strchr(text, '\n') != NULL; line--) {
        text = strchr(text, '\n') + 1;
    }
    OWNED line = string_from(text_format("%.*s", (int)strcspn(text, "\n"), text));
    Py_ssize_t length = 0;
    for (long units = field_number(arguments, "column") - server.first_column;
         line != NULL && units > 0 && length < PyUnicode_GET_LENGTH(line); length++) {
        units -= PyUnicode_READ_CHAR(line, length) > 0xFFFF ? 2 : 1;
    }
    OWNED before = line ? PyUnicode_Substring(line, 0, length) : NULL;
    return text_copy(bytes_of(before));
}

PyObject *answer_completions(PyObject *arguments) {
    OWNED_TEXT typed = text_before_cursor(arguments);
    OWNED targets = select_console_frame(arguments) < 0 ? NULL : PyList_New(0);
    if (targets == NULL || add_completions(targets, "", typed, "text") < 0) {
        return NULL;
    }
    bool may_be_expression = typed[0] != COMMAND_MARK && (length_of(targets) == 0 || strpbrk(typed, " -") == NULL);
    if (may_be_expression && add_completions(targets, "print ", typed, "variable") < 0) {
        return NULL;
    }
    return Py_BuildValue("{sO}", "targets", targets);
}
