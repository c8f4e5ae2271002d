#include "debugger/commands/completion.h"

#include "debugger/commands/commands.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <glob.h>

typedef struct {
    PyObject *found; /* A set of str. */
    const char *word;
    bool any_case;
} Choices;

static void offer(Choices *choices, const char *text) {
    size_t length = strlen(choices->word);
    bool fits = choices->any_case ? PyOS_strnicmp(text, choices->word, (Py_ssize_t)length) == 0
                                  : strncmp(text, choices->word, length) == 0;
    OWNED string = fits ? string_from(text) : NULL;
    if (string != NULL) {
        (void)PySet_Add(choices->found, string);
    }
}

/* Steals `names`, any iterable of str or NULL. Private names are offered only once their underscore is typed. */
static void offer_all(Choices *choices, const char *prefix, PyObject *names) {
    OWNED list = list_from(names);
    PyErr_Clear();
    OWNED_TEXT start = text_copy(prefix);
    FOR_EACH(name, list) {
        if (bytes_of(name)[0] != '_' || strlen(choices->word) > strlen(start)) {
            offer(choices, text_format("%s%s", start, bytes_of(name)));
        }
    }
}

static void offer_commands(Choices *choices, const Command *table) {
    choices->any_case = true;
    for (; table->name != NULL; table++) {
        offer(choices, table->name);
    }
}

static void offer_paths(Choices *choices, bool sources_only) {
    glob_t paths;
    if (strpbrk(choices->word, "*?[") == NULL &&
        glob(text_format("%s*", choices->word), GLOB_MARK, NULL, &paths) == 0) {
        for (size_t index = 0; index < paths.gl_pathc; index++) {
            const char *path = paths.gl_pathv[index];
            if (!sources_only || text_ends(path, "/") || text_ends(path, ".py")) {
                offer(choices, text_format("%s%s", path, sources_only && text_ends(path, ".py") ? ":" : ""));
            }
        }
        globfree(&paths);
    }
}

static void offer_functions(Choices *choices, const char *prefix, SourceFile *file) {
    OWNED codes = file ? source_code_objects(file) : NULL;
    OWNED names = PyList_New(0);
    FOR_EACH(object, codes) {
        const PyCodeObject *code = (PyCodeObject *)object;
        if ((code->co_flags & CO_OPTIMIZED) && bytes_of(code->co_name)[0] != '<') {
            (void)list_add(names, Py_NewRef(code->co_name));
            (void)list_add(names,
                           Py_NewRef(strchr(bytes_of(code->co_qualname), '<') ? code->co_name : code->co_qualname));
        }
    }
    offer_all(choices, prefix, Py_XNewRef(names));
}

static void offer_locations(Choices *choices) {
    const char *colon = strrchr(choices->word, ':');
    if (colon != NULL) {
        OWNED_TEXT owner = text_copy(text_format("%.*s", (int)(colon - choices->word), choices->word));
        offer_functions(choices, text_format("%s:", owner), source_find(owner));
        return;
    }
    TargetFrame frame;
    SourceFile *here = control_selected_frame(&frame) == 0 ? frame.routine->file : NULL;
    PyErr_Clear();
    offer_functions(choices, "", here);
    offer_functions(choices, "", source_script());
    offer_paths(choices, true);
    /* Libraries have thousands of files, which would bury the user's own names. */
    OWNED names = PySet_GET_SIZE(choices->found) == 0 ? source_loaded_names() : NULL;
    FOR_EACH(name, names) {
        if (text_ends(bytes_of(name), ".py")) {
            offer(choices, text_format("%s:", path_basename(bytes_of(name))));
        }
    }
}

static void offer_variables(Choices *choices) {
    const char *dot = strrchr(choices->word, '.');
    if (dot != NULL) {
        OWNED_TEXT owner = text_copy(text_format("%.*s", (int)(dot - choices->word), choices->word));
        offer_all(choices, text_format("%s.", owner), expression_attribute_names(owner));
        return;
    }
    Stop *stop = control_stop();
    const TargetType *type = stop ? stop->target->type : NULL;
    if (type == NULL) {
        offer_all(choices, "", python_attribute("__main__", "__dict__"));
        return;
    }
    offer_all(choices, "", type->locals ? type->locals(stop->target, stop->selected) : NULL);
    offer_all(choices, "", type->globals ? type->globals(stop->target, stop->selected) : NULL);
}

static void offer_events(Choices *choices, const char *before) {
    choices->any_case = true;
    if (before[0] == '\0') {
        offer_all(choices, "", breakpoint_event_names());
        offer(choices, "nan");
        offer(choices, "size");
        offer(choices, "exception");
        return;
    }
    int event = breakpoint_parse_event(text_trim(before));
    PyErr_Clear();
    const TargetType *type;
    for (int index = 0; event >= 0 && (type = target_type_at(index)) != NULL; index++) {
        OWNED reasons = type->reasons ? type->reasons() : NULL;
        PyObject *name, *kind;
        for (Py_ssize_t position = 0; reasons != NULL && PyDict_Next(reasons, &position, &name, &kind);) {
            if (event == ALL_EVENTS || strcmp(bytes_of(kind), breakpoint_event_name(event)) == 0) {
                offer(choices, bytes_of(name));
            }
        }
    }
}

/* The command that `line` names in full, and the `*arguments` typed so far; NULL if there is none yet. */
static const Command *command_of(const char *line, const char **arguments) {
    *arguments = line;
    const Command *command = command_find(arguments, command_table);
    if (command != NULL && command->subcommands != NULL && **arguments != '\0') {
        command = command_find(arguments, command->subcommands);
    }
    PyErr_Clear();
    return command;
}

static bool is_in_expression(const char *line) {
    const char *arguments;
    const Command *command = strpbrk(skip_spaces(line), " \t") ? command_of(line, &arguments) : NULL;
    return command != NULL && (command->completion == COMPLETE_EXPRESSION || strstr(line, " if ") != NULL);
}

static void offer_arguments(Choices *choices, const char *before) {
    const char *arguments;
    const Command *command = command_of(before, &arguments);
    if (command == NULL) {
        return;
    }
    if (command->subcommands != NULL) {
        offer_commands(choices, command->subcommands);
    } else if (command->completion == COMPLETE_COMMAND) {
        const Command *topic = *arguments ? command_of(arguments, &arguments) : NULL;
        offer_commands(choices, topic && topic->subcommands ? topic->subcommands : command_table);
    } else if (command->completion == COMPLETE_LOCATION && take_keyword(&arguments, "opcode")) {
        choices->any_case = true;
        offer_all(choices, "", python_attribute("opcode", "opmap"));
    } else if (command->completion == COMPLETE_LOCATION) {
        offer_locations(choices);
    } else if (command->completion == COMPLETE_EVENT) {
        offer_events(choices, arguments);
    } else if (command->completion == COMPLETE_PATH) {
        offer_paths(choices, false);
    }
}

static bool is_name_byte(char byte) {
    return Py_ISALNUM(byte) || byte == '_' || byte == '.' || (unsigned char)byte >= 0x80;
}

PyObject *complete_line(const char *line, size_t *start) {
    bool in_expression = is_in_expression(line);
    *start = strlen(line);
    while (*start > 0 && (in_expression ? is_name_byte(line[*start - 1]) : !Py_ISSPACE(line[*start - 1]))) {
        --*start;
    }
    OWNED found = PySet_New(NULL);
    OWNED_TEXT before = text_copy(text_format("%.*s", (int)*start, line));
    Choices choices = {.found = found, .word = line + *start};
    if (found == NULL) {
        return NULL;
    }
    if (in_expression) {
        offer_variables(&choices);
    } else if (*skip_spaces(before) == '\0') {
        offer_commands(&choices, command_table);
    } else {
        offer_arguments(&choices, before);
    }
    PyErr_Clear();
    OWNED sorted = PySequence_List(found);
    return sorted == NULL || PyList_Sort(sorted) < 0 ? NULL : Py_NewRef(sorted);
}

bool completion_goes_on(const char *line, const char *choice) {
    return text_ends(choice, "/") || text_ends(choice, ":") || is_in_expression(line);
}
