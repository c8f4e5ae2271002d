/* debugger/commands/stopping.c: commands that set and manage breakpoints. */
#include "debugger/commands/commands.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/script.h"
#include "debugger/session/session.h"
#include "debugger/session/watch.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

static const TargetFrame *frame_if_stopped(TargetFrame *frame) {
    int status = control_stop() ? control_selected_frame(frame) : -1;
    PyErr_Clear();
    return status < 0 ? NULL : frame;
}

static Breakpoint *add(BreakpointRequest *request, bool temporary) {
    request->temporary = temporary;
    Breakpoint *breakpoint = breakpoints_add(request);
    if (breakpoint != NULL) {
        breakpoint_announce(breakpoint);
    }
    return breakpoint;
}

static int set_breakpoint(const char *arguments, bool temporary) {
    TargetFrame frame;
    BreakpointRequest request;
    return breakpoint_parse_break(arguments, frame_if_stopped(&frame), &request) < 0 || !add(&request, temporary) ? -1
                                                                                                                  : 0;
}

int run_break(const char *arguments) {
    return set_breakpoint(arguments, false);
}

int run_temporary_break(const char *arguments) {
    return set_breakpoint(arguments, true);
}

int run_add_lines(const char *arguments) {
    int line;
    const char *cursor = arguments;
    do {
        if (parse_number(take_word(&cursor), "the line", 1, &line) < 0) {
            return -1;
        }
    } while (*cursor != '\0');
    while (*arguments != '\0') {
        if (run_break(take_word(&arguments)) < 0) {
            return -1;
        }
    }
    return 0;
}

static int set_catchpoint(const char *arguments, bool temporary) {
    BreakpointRequest request;
    return breakpoint_parse_catch(arguments, &request) < 0 || add(&request, temporary) == NULL ? -1 : 0;
}

int run_catch(const char *arguments) {
    return set_catchpoint(arguments, false);
}

int run_temporary_catch(const char *arguments) {
    return set_catchpoint(arguments, true);
}

int run_watch(const char *arguments) {
    TargetFrame frame;
    const TargetFrame *here = frame_if_stopped(&frame);
    BreakpointRequest request;
    if (breakpoint_parse_watch(arguments, &request) < 0) {
        return -1;
    }
    OWNED root = string_from(text_format("%.*s", (int)strcspn(request.name, "."), request.name));
    PyObject *names = here && root ? routine_local_names(here->routine) : NULL;
    if (request.scope == NULL && names != NULL && PySequence_Contains(names, root) == 1) {
        request.scope = bytes_of(here->routine->qualified_name);
    }
    Breakpoint *watchpoint = add(&request, false);
    if (watchpoint != NULL && here != NULL) {
        watch_begin(watchpoint, control_stop()->target, control_stop()->selected);
    }
    return watchpoint ? 0 : -1;
}

static Breakpoint *named_breakpoint(const char *word) {
    int number = breakpoints_last_number();
    if (word == NULL ||
        (strcmp(word, "$bpnum") != 0 && parse_number(word, "the breakpoint's number", 1, &number) < 0)) {
        return NULL;
    }
    Breakpoint *breakpoint = breakpoints_find(number);
    if (breakpoint == NULL) {
        set_error(number > 0 ? "there is no breakpoint %d" : "there are no breakpoints", number);
    }
    return breakpoint;
}

int run_condition(const char *arguments) {
    Breakpoint *breakpoint = named_breakpoint(take_word(&arguments));
    (void)take_keyword(&arguments, "if");
    if (breakpoint == NULL || breakpoints_set_condition(breakpoint, arguments) < 0) {
        return -1;
    }
    say("%s now stops %s%s.\n", breakpoint_title(breakpoint), arguments[0] ? "if " : "without condition", arguments);
    return 0;
}

int run_ignore(const char *arguments) {
    Breakpoint *breakpoint = named_breakpoint(take_word(&arguments));
    if (breakpoint == NULL || parse_number(arguments, "the count", 0, &breakpoint->ignore_count) < 0) {
        return -1;
    }
    say("%s will pass over its next %s.\n", breakpoint_title(breakpoint),
        breakpoint->ignore_count == 1 ? "hit" : text_count(breakpoint->ignore_count, "hit"));
    return 0;
}

static int add_range(PyObject *numbers, int first, int last) {
    Py_ssize_t before = length_of(numbers);
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        if (breakpoint->number >= first && breakpoint->number <= last) {
            (void)list_add(numbers, PyLong_FromLong(breakpoint->number));
        }
    }
    return length_of(numbers) > before;
}

static int add_selection(PyObject *numbers, const char *word) {
    const char *dash = word && word[0] ? strchr(word + 1, '-') : NULL;
    if (dash == NULL) {
        const Breakpoint *breakpoint = named_breakpoint(word);
        return breakpoint ? list_add(numbers, PyLong_FromLong(breakpoint->number)) : -1;
    }
    int first, last;
    if (parse_number(text_format("%.*s", (int)(dash - word), word), "a range's start", 1, &first) < 0 ||
        parse_number(dash + 1, "a range's end", first, &last) < 0) {
        return -1;
    }
    return add_range(numbers, first, last) ? 0 : fail("there are no breakpoints from %d to %d", first, last);
}

/* Acts on all the breakpoints named or, if one name is wrong, on none. */
static int for_each_named(const char *arguments, void (*act)(Breakpoint *)) {
    OWNED numbers = PyList_New(0);
    if (arguments[0] == '\0') {
        (void)add_range(numbers, 1, INT_MAX);
    }
    while (*arguments != '\0') {
        if (add_selection(numbers, take_word(&arguments)) < 0) {
            return -1;
        }
    }
    for (Py_ssize_t index = length_of(numbers) - 1; index >= 0; index--) {
        Breakpoint *breakpoint = breakpoints_find(number_of(item_at(numbers, index)));
        if (breakpoint != NULL) {
            act(breakpoint);
        }
    }
    return 0;
}

static void enable(Breakpoint *breakpoint) {
    breakpoints_enable(breakpoint, true);
}

static void disable(Breakpoint *breakpoint) {
    breakpoints_enable(breakpoint, false);
}

int run_enable(const char *arguments) {
    return for_each_named(arguments, enable);
}

int run_disable(const char *arguments) {
    return for_each_named(arguments, disable);
}

int run_delete(const char *arguments) {
    return for_each_named(arguments, breakpoints_delete);
}

int run_clear(const char *arguments) {
    TargetFrame frame;
    BreakpointRequest request;
    if (breakpoint_parse_break(arguments, frame_if_stopped(&frame), &request) < 0) {
        return -1;
    }
    int count = breakpoints_delete_like(&request);
    if (count == 0) {
        return fail("there is no breakpoint at %s", arguments[0] ? arguments : "this line");
    }
    say("Deleted %s.\n", text_count(count, "breakpoint"));
    return 0;
}

/* Reads the body of `commands`, up to `end`. */
static PyObject *read_body(void) {
    OWNED body = PyList_New(0);
    for (;;) {
        OWNED line = repl_next_line();
        if (line == NULL) {
            set_error("'commands' has no 'end'");
            return NULL;
        }
        const char *text = text_trim(bytes_of(item_at(line, LINE_TEXT)));
        if (take_keyword(&text, "end")) {
            return Py_XNewRef(body);
        }
        if (text[0] != '\0' && text[0] != '#' && list_add(body, Py_NewRef(line)) < 0) {
            return NULL;
        }
    }
}

int run_commands(const char *arguments) {
    Breakpoint *breakpoint = named_breakpoint(arguments[0] ? arguments : "$bpnum");
    if (breakpoint == NULL) {
        return -1;
    }
    int number = breakpoint->number;
    OWNED body = read_body();
    if (body != NULL && (breakpoint = breakpoints_find(number)) != NULL) {
        Py_XSETREF(breakpoint->commands, length_of(body) > 0 ? Py_NewRef(body) : NULL);
    }
    return body ? 0 : -1;
}

int run_info_breakpoints(const char *arguments) {
    say(breakpoints_at_index(0) ? "Num  Enabled  Hits  What\n" : "No breakpoints.\n");
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        say("%-4d %-7s %5ld  %s%s\n", breakpoint->number, breakpoint->enabled ? "yes" : "no", breakpoint->hits,
            breakpoint_command(breakpoint), breakpoint_is_pending(breakpoint) ? " (pending)" : "");
        if (breakpoint->ignore_count > 0) {
            say("%22spasses over its next %s\n", "", text_count(breakpoint->ignore_count, "hit"));
        }
        FOR_EACH(line, breakpoint->commands) {
            say("%22s%s\n", "", text_of(item_at(line, LINE_TEXT)));
        }
    }
    return 0;
}
