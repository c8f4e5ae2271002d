/* debugger/session/breakpoint_text.c: breakpoints as users type them, and as the debugger says them back. */
#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

enum { UNREACHED_LIMIT = 20 };

#define AS_WORDS(id, noun, command) {noun, command},
static const struct { const char *noun, *command; } kind_words[] = {BREAKPOINT_KINDS(AS_WORDS)};

const char *breakpoint_event_name(int event) {
    return event == ALL_EVENTS ? "All" : event_kind_names[event];
}

PyObject *breakpoint_event_names(void) {
    PyObject *names = PyList_New(0);
    for (int event = 0; event <= ALL_EVENTS; event++) {
        (void)list_add(names, string_from(breakpoint_event_name(event)));
    }
    return names;
}

int breakpoint_parse_event(const char *name) {
    for (int event = 0; event <= ALL_EVENTS; event++) {
        if (PyOS_stricmp(name, breakpoint_event_name(event)) == 0) {
            return event;
        }
    }
    OWNED names = breakpoint_event_names();
    return fail("unknown event '%s' (the events are %s)%s", text_cut(name, 80), text_join(names, ", "),
                text_suggestion(name, names));
}

static bool starts_condition(const char *text) {
    return PyOS_strnicmp(text, "if", 2) == 0 && (text[2] == '\0' || text[2] == '(' || Py_ISSPACE(text[2]));
}

/* Parses the `if EXPRESSION` in which every kind of breakpoint may end. */
static int parse_condition(const char *rest, BreakpointRequest *request) {
    if (starts_condition(rest)) {
        request->condition = text_trim(rest + 2);
        return request->condition[0] ? 0 : fail("'if' needs an expression");
    }
    return *rest ? fail("unexpected '%s'; see 'help %s'", text_cut(rest, 80), kind_words[request->kind].command) : 0;
}

static int take_name(const char **cursor, const char *what, const char **name) {
    *name = take_word(cursor);
    return *name == NULL ? -1 : (*name)[0] == '\0' ? fail("%s is missing", what) : 0;
}

static bool is_dotted_name(const char *text) {
    for (const char *next = text; *next != '\0'; next++) {
        if (!Py_ISALNUM(*next) && (unsigned char)*next < 0x80 && strchr("_.<>", *next) == NULL) {
            return false;
        }
    }
    return text[0] != '\0' && text[0] != '.' && !Py_ISDIGIT(text[0]) && !text_ends(text, ".") && !strstr(text, "..");
}

static int parse_opcode(const char **cursor, BreakpointRequest *request) {
    const char *typed;
    if (take_name(cursor, "the opcode's name", &typed) < 0) {
        return -1;
    }
    OWNED name = string_from(typed);
    OWNED upper = name ? PyObject_CallMethod(name, "upper", NULL) : NULL;
    OWNED known = upper ? list_from(python_attribute("opcode", "opmap")) : NULL;
    if (known == NULL) {
        return -1;
    }
    request->kind = BREAKPOINT_OPCODE;
    request->name = bytes_of(upper);
    if (PySequence_Contains(known, upper) != 1) {
        return fail("Python %d.%d has no opcode '%s'%s", PY_MAJOR_VERSION, PY_MINOR_VERSION, typed,
                    text_suggestion(typed, known));
    }
    return 0;
}

static bool starts_clause(const char *text) {
    return *text == '\0' || starts_condition(text) || take_keyword(&text, "in") || take_keyword(&text, "at");
}

/* Parses a location. A path with spaces needs no quotes, since the location goes on to the word with the colon. */
static const char *take_location(const char **cursor) {
    const char *start = skip_spaces(*cursor), *word = take_word(cursor);
    if (word == NULL || strchr(word, ':') != NULL || *start == '"' || *start == '\'' || starts_condition(*cursor)) {
        return word;
    }
    const char *colon = strchr(*cursor, ':');
    if (colon == NULL || (starts_clause(*cursor) && (colon - start < 3 || !text_starts(colon - 3, ".py")))) {
        return word;
    }
    const char *end = colon + strcspn(colon, " \t");
    *cursor = skip_spaces(end);
    return text_format("%.*s", (int)(end - start), start);
}

static int parse_line_here(const char *location, const TargetFrame *here, BreakpointRequest *request) {
    const SourceFile *file = here ? here->routine->file : source_script();
    if (file == NULL || (location[0] == '\0' && here == NULL)) {
        return fail("there is no current %s; give FILE:LINE or a function", location[0] ? "file" : "line");
    }
    request->file = file->path;
    request->line = here ? Py_MAX(here->line, 1) : 1;
    return location[0] ? parse_number(location, "the line", 1, &request->line) : 0;
}

static int parse_location(const char *location, const TargetFrame *here, BreakpointRequest *request) {
    const char *colon = strrchr(location, ':');
    if (colon == NULL && (location[0] == '\0' || Py_ISDIGIT(location[0]) || location[0] == '-')) {
        return parse_line_here(location, here, request);
    }
    if (text_starts(location, "\u201c") || text_starts(location, "\u2018")) {
        return fail("'%s' has typographic quotes; use straight ones", text_cut(location, 80));
    }
    if (colon == location) {
        return fail("the file is missing before '%s'", location);
    }
    if (colon == NULL && (text_ends(location, ".py") || strchr(location, '/') != NULL)) {
        return fail("the line is missing; write %s:LINE", location);
    }
    const char *owner = colon ? text_format("%.*s", (int)(colon - location), location) : NULL;
    const char *rest = colon ? colon + 1 : location;
    const char *earlier = owner ? strrchr(owner, ':') : NULL;
    if (earlier != NULL && text_is_digits(earlier + 1) && (rest[0] == '\0' || text_is_digits(rest))) {
        return parse_location(owner, here, request); /* As compilers and linters write a place: FILE:LINE:COLUMN. */
    }
    if (!is_dotted_name(rest)) {
        request->file = owner;
        return colon ? parse_number(rest, "the line", 1, &request->line)
                     : fail("'%s' is not FILE:LINE, a function or MODULE:QUALNAME", text_cut(location, 80));
    }
    request->kind = BREAKPOINT_FUNCTION;
    request->name = rest;
    if (owner != NULL) {
        *(is_dotted_name(owner) && !text_ends(owner, ".py") ? &request->module : &request->file) = owner;
    }
    return 0;
}

int breakpoint_parse_break(const char *arguments, const TargetFrame *here, BreakpointRequest *request) {
    *request = (BreakpointRequest){.kind = BREAKPOINT_LINE, .offset = NO_OFFSET};
    if (take_keyword(&arguments, "opcode")) {
        return parse_opcode(&arguments, request) < 0 ? -1 : parse_condition(arguments, request);
    }
    if (take_keyword(&arguments, "op")) {
        request->kind = BREAKPOINT_OPERATION;
        return take_name(&arguments, "the operation's name", &request->name) < 0 ? -1
                                                                                 : parse_condition(arguments, request);
    }
    const char *location = starts_condition(arguments) ? "" : take_location(&arguments);
    if (location == NULL || parse_location(location, here, request) < 0) {
        return -1;
    }
    while (request->kind == BREAKPOINT_LINE) {
        if (take_keyword(&arguments, "in")) {
            if (take_name(&arguments, "the name after 'in'", &request->name) < 0) {
                return -1;
            }
        } else if (!take_keyword(&arguments, "at")) {
            break;
        } else {
            arguments += *arguments == '+'; /* As `bt` and `dis` write it. */
            if (parse_number(take_word(&arguments), "the offset", 0, &request->offset) < 0) {
                return -1;
            }
        }
    }
    return parse_condition(arguments, request);
}

/* Checks the reason that a catchpoint names. Translators that are not loaded yet bring reasons of their own, so only a
 * likely slip is refused. */
static int check_reason(const BreakpointRequest *request) {
    OWNED names = PyList_New(0);
    OWNED rows = target_reasons();
    FOR_EACH(row, rows) {
        PyObject *event = item_at(row, 1), *name = item_at(row, 2);
        if (PyOS_stricmp(request->name, PyUnicode_AsUTF8(name)) != 0) {
            (void)list_add(names, Py_NewRef(name));
        } else if (request->event == ALL_EVENTS || !strcmp(bytes_of(event), event_kind_names[request->event])) {
            return 0;
        } else {
            return fail("'%s' is a reason for %s, not for %s", request->name, text_of(event),
                        event_kind_names[request->event]);
        }
    }
    PyErr_Clear();
    const char *suggestion = text_suggestion(request->name, names);
    if (suggestion[0] != '\0' && strchr(request->name, ' ') == NULL) {
        return fail("unknown reason '%s'%s", request->name, suggestion);
    }
    say("No translator loaded so far has the reason '%s'; 'info reasons' lists theirs.\n", request->name);
    return 0;
}

/* Parses `[EXPRESSION] [if EXPRESSION]`. The first runs up to the word `if`. */
static int parse_size(const char *arguments, BreakpointRequest *request) {
    const char *rest = arguments;
    while (*rest != '\0' && !(starts_condition(rest) && (rest == arguments || Py_ISSPACE(rest[-1])))) {
        rest++;
    }
    request->kind = BREAKPOINT_SIZE;
    request->name = rest > arguments ? text_trim(text_format("%.*s", (int)(rest - arguments), arguments)) : NULL;
    if (request->name != NULL && strpbrk(request->name, "\r\n") != NULL) {
        return fail("a size must be on one line");
    }
    return request->name != NULL && expression_check(request->name) < 0 ? -1 : parse_condition(rest, request);
}

int breakpoint_parse_catch(const char *arguments, BreakpointRequest *request) {
    *request = (BreakpointRequest){.kind = BREAKPOINT_EVENT, .offset = NO_OFFSET};
    if (take_keyword(&arguments, "nan")) {
        request->kind = BREAKPOINT_NAN;
        return parse_condition(arguments, request);
    }
    if (take_keyword(&arguments, "size")) {
        return parse_size(arguments, request);
    }
    if (take_keyword(&arguments, "exception") || take_keyword(&arguments, "throw")) {
        request->kind = BREAKPOINT_EXCEPTION;
    } else {
        const char *name = take_word(&arguments);
        if (name != NULL && name[0] == '\0') {
            OWNED names = breakpoint_event_names();
            return fail("name what to catch: %s, nan, size or exception", text_join(names, ", "));
        }
        if (name == NULL || (request->event = breakpoint_parse_event(name)) < 0) {
            return -1;
        }
    }
    if (*arguments != '\0' && !starts_condition(arguments) && take_name(&arguments, "the name", &request->name) < 0) {
        return -1;
    }
    if (parse_condition(arguments, request) < 0) {
        return -1;
    }
    return request->kind == BREAKPOINT_EVENT && request->name != NULL ? check_reason(request) : 0;
}

int breakpoint_parse_watch(const char *arguments, BreakpointRequest *request) {
    *request = (BreakpointRequest){.kind = BREAKPOINT_WATCH, .offset = NO_OFFSET};
    if (take_name(&arguments, "the variable's name", &request->name) < 0) {
        return -1;
    }
    if (!is_dotted_name(request->name) || strpbrk(request->name, "<>") != NULL) {
        return fail("'%s' is not a variable, or a chain of attributes such as self.count", text_cut(request->name, 80));
    }
    if (take_keyword(&arguments, "in") && take_name(&arguments, "the function after 'in'", &request->scope) < 0) {
        return -1;
    }
    return parse_condition(arguments, request);
}

const char *breakpoint_title(const Breakpoint *breakpoint) {
    const char *noun = kind_words[breakpoint->request.kind].noun;
    if (breakpoint->request.temporary) {
        return text_format("Temporary %c%s %d", Py_TOLOWER(noun[0]), noun + 1, breakpoint->number);
    }
    return text_format("%s %d", noun, breakpoint->number);
}

static const char *clause(const char *keyword, const char *word) {
    return word ? text_format("%s%s", keyword, text_quote(word)) : "";
}

const char *breakpoint_place(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    OWNED path = request->file ? string_from(request->file) : NULL;
    const char *owner = path ? text_quote(source_relative_name(path)) : request->module;
    switch (request->kind) {
    case BREAKPOINT_LINE:
        return text_format("%s:%d%s%s", owner ? owner : "", breakpoint->line, clause(" in ", request->name),
                           request->offset == NO_OFFSET ? "" : text_format(" at %d", request->offset));
    case BREAKPOINT_FUNCTION:
        return text_format("%s%s%s", owner ? owner : "", owner ? ":" : "", request->name);
    case BREAKPOINT_OPCODE:
        return clause("opcode ", request->name);
    case BREAKPOINT_OPERATION:
        return clause("op ", request->name);
    case BREAKPOINT_WATCH:
        return text_format("%s%s", request->name, clause(" in ", request->scope));
    case BREAKPOINT_EVENT:
        return text_format("%s%s", breakpoint_event_name(request->event), clause(" ", request->name));
    case BREAKPOINT_EXCEPTION:
        return text_format("exception%s", clause(" ", request->name));
    case BREAKPOINT_SIZE:
        return request->name ? text_format("size %s", request->name) : "size";
    default:
        return "nan";
    }
}

const char *breakpoint_command(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    return text_format("%s%s %s%s%s", request->temporary ? "t" : "", kind_words[request->kind].command,
                       breakpoint_place(breakpoint), request->condition ? " if " : "",
                       request->condition ? request->condition : "");
}

void breakpoint_announce(const Breakpoint *breakpoint) {
    const BreakpointRequest *request = &breakpoint->request;
    bool moved = breakpoint->line != request->line;
    say("%s%s", breakpoint_title(breakpoint), request->kind <= BREAKPOINT_OPERATION ? " at " : ": ");
    say_styled(STYLE_PLACE, "%s", breakpoint_place(breakpoint));
    if (request->condition != NULL) {
        say(" if %s", request->condition);
    }
    if (moved) {
        say(" (moved from line %d, which has no code)", request->line);
    }
    if (breakpoint_is_pending(breakpoint)) {
        say(" (pending until the %s is imported)", request->module ? "module" : "file");
    }
    say("\n");
    SourceFile *file = request->kind == BREAKPOINT_LINE ? source_script() : NULL;
    if (file != NULL && source_matches(file, request->file, breakpoint->real_path) &&
        source_line_is_top_level(file, breakpoint->line)) {
        say("That line is outside any function, and only code that is being translated can stop.\n");
    }
}

void breakpoints_report_unreached(void) {
    int count = 0;
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        if (breakpoint->request.kind > BREAKPOINT_OPERATION || breakpoint->reached || !breakpoint->enabled ||
            ++count > UNREACHED_LIMIT) {
            continue;
        }
        const char *cause = " under translation";
        if (breakpoint_is_pending(breakpoint)) {
            cause = breakpoint->request.module ? ": no such module was imported" : ": no such file was imported";
        }
        complain("%s at %s was never reached%s.", breakpoint_title(breakpoint), breakpoint_place(breakpoint), cause);
    }
    if (count > UNREACHED_LIMIT) {
        complain("%s never reached.", text_count(count - UNREACHED_LIMIT, "more breakpoint"));
    }
}
