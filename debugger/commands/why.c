/* debugger/commands/why.c: commands that explain events and values. */
#include "debugger/commands/commands.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/run_text.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/session.h"
#include "debugger/session/size_expressions.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/show.h"
#include "debugger/target/sizes.h"

enum { CHAIN_LIMIT = 12 };

static PyObject *origin_of(Target *target, PyObject *value) {
    if (target->type->origin == NULL) {
        target_cannot(target->type, "where a value came from");
        return NULL;
    }
    return target->type->origin(target, value);
}

static void show_latest(const char *heading, PyObject *rows, Py_ssize_t limit) {
    Py_ssize_t left_out = Py_MAX(length_of(rows) - limit, 0);
    OWNED latest = length_of(rows) > 0 ? PySequence_GetSlice(rows, left_out, length_of(rows)) : NULL;
    if (latest != NULL) {
        say("%s\n", heading);
        if (left_out > 0) {
            say("  ... %s before these\n", text_count(left_out, "statement"));
        }
        show_rows(latest);
    }
}

/* Shows the symbolic sizes in `expression`, and how those from data were made. Returns whether it has any. */
static bool show_size_origin(Target *target, const char *expression, Py_ssize_t limit) {
    if (expression[0] == '\0' || sizes_show_named(target, expression) == 0) {
        return false;
    }
    OWNED statements = sizes_statements_behind(target, expression);
    PyErr_Clear();
    show_latest("It was made by:", statements, limit);
    return true;
}

static void show_offender(Target *target, PyObject *value) {
    say("The value is %s\n", value_describe(target, value, DETAIL_BRIEF));
    if (show_size_origin(target, size_expression(target, value), CHAIN_LIMIT)) {
        return;
    }
    OWNED origin = origin_of(target, value);
    PyErr_Clear();
    if (field(origin, "source") != NULL) {
        say("It was read from %s.\n", field_text(origin, "source"));
    }
    show_latest("It was made by:", field(origin, "statements"), CHAIN_LIMIT);
}

static void show_callers(const EventRecord *event) {
    PyObject *stack = event->stack;
    bool is_guard = event->kind == EVENT_GUARD_MISS;
    if (is_guard && event->file != NULL && !event->at_function) {
        say("The guard was made by the line shown.\n");
    }
    if (event_is_at_constraint(event)) { /* show_event() has shown its callers. */
        return;
    }
    for (Py_ssize_t level = is_guard ? 0 : 1; level < Py_MIN(length_of(stack), CHAIN_LIMIT); level++) {
        const Location *frame = AS(Location, item_at(stack, level));
        say("%s %s (%s:%ld)\n", level == 0 ? "It failed in" : "  called from", text_of(frame->function),
            source_short_name(frame->file), frame->line);
    }
}

int run_why(const char *arguments) {
    const Stop *stop = control_stop();
    EventRecord *event = stop && stop->event ? stop->event : journal_latest_event();
    int number = 0;
    if (parse_count(arguments, 1, &number) < 0) {
        return -1;
    }
    if (number > 0 && (event = journal_event(number)) == NULL) {
        return fail("there is no event %d; 'info events' lists them", number);
    }
    if (event == NULL) {
        say("There has been no break, fallback or guard miss.\n");
        return 0;
    }
    OWNED kept = Py_NewRef(event);
    bool is_current = stop != NULL && event == stop->event;
    if (!is_current && number == 0) {
        say("The latest event, number %ld:\n", event->number);
    }
    show_event(event);
    show_callers(event);
    if (is_current && stop->subject != NULL) {
        show_offender(stop->target, stop->subject);
    } else if (is_current && event_has_reason(event, REASON_SIZE_FROM_DATA)) {
        const char *detail = text_of(event->detail); /* It starts with what was needed. */
        (void)show_size_origin(stop->target, text_format("%.*s", (int)strcspn(detail, ";"), detail), CHAIN_LIMIT);
    }
    return 0;
}

int run_origin(const char *arguments) {
    Stop *stop = control_require_stop();
    if (stop == NULL || arguments[0] == '\0') {
        return stop ? fail("the expression is missing") : -1;
    }
    OWNED array = NULL;
    OWNED value = expression_evaluate_with_sizes(arguments, &array);
    if (value == NULL) {
        return -1;
    }
    size_t start = console_divert();
    bool is_symbolic = show_size_origin(stop->target, size_expression(stop->target, value), PY_SSIZE_T_MAX);
    OWNED sizes = console_collect(start);
    OWNED origin = is_symbolic ? Py_NewRef(Py_None) : origin_of(stop->target, array ? array : value);
    if (origin == NULL && array != NULL) { /* The translator has not read the array, or cannot tell. */
        PyErr_Clear();
        origin = PyDict_New();
    }
    if (sizes == NULL || origin == NULL) {
        return -1;
    }
    say("%s = %s\n%s", arguments, value_describe(stop->target, value, DETAIL_BRIEF), bytes_of(sizes));
    if (is_symbolic) {
        return 0;
    }
    if (array != NULL) {
        say("That has no symbol of its own. The array is %s\n", value_describe(stop->target, array, DETAIL_TERSE));
    }
    PyObject *statements = field(origin, "statements"), *guards = field(origin, "guards");
    if (field(origin, "source") != NULL) {
        say("It was read from %s.\n", field_text(origin, "source"));
    } else if (length_of(statements) == 0) {
        say("The graph has neither read nor made it: it is a constant, or has not been used yet.\n");
    }
    show_latest("It was made by:", statements, PY_SSIZE_T_MAX);
    show_latest("These guards depend on it, or on what it was made from:", guards, PY_SSIZE_T_MAX);
    say("%s", length_of(guards) > 0 ? "" : "No guard depends on it.\n");
    return 0;
}

static void show_traceback_row(PyObject *function, PyObject *name, long line) {
    say("  File \"%s\", line %ld, in %s\n", source_relative_name(name), line, text_of(function));
    SourceFile *file = source_named(name);
    const char *source = file ? source_line(file, (int)line) : NULL;
    if (source != NULL) {
        say("    %s\n", text_trim(source));
    }
}

static void show_event_traceback(const EventRecord *event) {
    PyObject *stack = event->stack;
    say("%s", length_of(stack) > 0 ? "Traceback of the translation (most recent call last):\n" : "");
    for (Py_ssize_t level = length_of(stack) - 1; level >= 0; level--) {
        const Location *frame = AS(Location, item_at(stack, level));
        show_traceback_row(frame->function, frame->file, frame->line);
    }
    show_event(event);
}

/* Prints an exception. One that `raising` is only now raising has no traceback yet, so the stop's frames serve as
 * one. */
static int show_exception(PyObject *exception, Target *raising) {
    TargetFrame frame;
    int count = 0;
    while (raising != NULL && raising->type->frame(raising, count, &frame) > 0) {
        count++;
    }
    say("%s", count > 0 ? "Traceback (most recent call last):\n" : "");
    for (int level = count - 1; level >= 0 && raising->type->frame(raising, level, &frame) > 0; level--) {
        show_traceback_row(frame.routine->name, frame.routine->file->name, frame.line);
    }
    OWNED lines = call_python("traceback", raising ? "format_exception_only" : "format_exception", "O", exception);
    FOR_EACH(line, lines) {
        say("%s", bytes_of(line));
    }
    return lines ? 0 : -1;
}

/* Prints where inside the translator the event was raised, if it was. */
static int show_failure(Target *target) {
    PyObject *failure = target != NULL && target->type->failure != NULL ? target->type->failure(target) : Py_None;
    if (failure == Py_None) {
        return 0;
    }
    say("Inside the translator:\n");
    return show_exception(failure, NULL);
}

int run_print_event(const char *arguments) {
    const Stop *stop = control_stop();
    OWNED handled = stop ? PyErr_GetHandledException() : Py_XNewRef(session.uncaught);
    if (stop != NULL && stop->event != NULL) {
        show_event_traceback(stop->event);
        return show_failure(stop->target);
    }
    if (stop != NULL && stop->exception != NULL) {
        return show_exception(stop->exception, stop->target);
    }
    if (handled != NULL && handled != Py_None) {
        return show_exception(handled, NULL);
    }
    say("There is no current event or exception.\n");
    return 0;
}

int run_explain(const char *arguments) {
    const char *name = arguments[0] == '\0' || arguments[0] == '-' ? "text" : take_word(&arguments);
    const ReportFormat *format = name ? report_format_named(report_formats, name) : NULL;
    run_text_expands = format != NULL && take_keyword(&arguments, "--expand");
    bool has_path = format != NULL && take_keyword(&arguments, "-o");
    const char *path = has_path ? take_word(&arguments) : NULL;
    if (format == NULL || (has_path && path == NULL)) {
        return -1;
    }
    if ((has_path && path[0] == '\0') || skip_spaces(arguments)[0] != '\0') {
        return fail("a format may be followed only by -o FILE, with --expand before it");
    }
    OWNED report = html_check_destination(format, path) < 0 ? NULL : report_of_session(format);
    return report == NULL ? -1 : has_path ? report_write(report, format, path) : format->show(report);
}

int run_info_events(const char *arguments) {
    int limit = INT_MAX;
    if (parse_count(arguments, 1, &limit) < 0) {
        return -1;
    }
    PyObject *events = journal_events();
    for (Py_ssize_t index = Py_MAX(length_of(events) - limit, 0); index < length_of(events);) {
        TEXT_SCOPE;
        const EventRecord *event = AS(EventRecord, item_at(events, index));
        const char *summary = event_summary(event);
        Py_ssize_t end = index + 1;
        while (end < length_of(events) && strcmp(event_summary(AS(EventRecord, item_at(events, end))), summary) == 0) {
            end++;
        }
        say("%-4ld %s%s\n", event->number, summary, end - index > 1 ? text_format(", %zd times", end - index) : "");
        index = end;
    }
    say("%s", length_of(events) > 0 ? "" : "No events.\n");
    return 0;
}

int run_info_reasons(const char *arguments) {
    int wanted = arguments[0] ? breakpoint_parse_event(arguments) : ALL_EVENTS;
    if (wanted < 0) {
        return -1;
    }
    OWNED rows = target_reasons();
    FOR_EACH(row, rows) {
        const char *event = text_of(item_at(row, 1));
        if (wanted == ALL_EVENTS || strcmp(event, breakpoint_event_name(wanted)) == 0) {
            say("%-8s %-16s %s\n", text_of(item_at(row, 0)), event, text_of(item_at(row, 2)));
        }
    }
    return rows ? 0 : -1;
}
