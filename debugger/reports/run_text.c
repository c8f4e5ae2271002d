#include "debugger/reports/run_text.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/listing.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/checks.h"
#include "debugger/target/show.h"
#include "debugger/targets/forecast/forecast.h"

enum { CAUSES_IN_FULL = 8, CAUSES_SHOWN = 30, EAGER_SHOWN = 3, LONGEST_GUARD = 100 };

bool run_text_expands;

const char *duration_text(double seconds) {
    return seconds < 1 ? text_format("%.1f ms", seconds * 1000) : text_format("%.1f s", seconds);
}

/* "forward (model.py:12)" */
static const char *function_text(PyObject *function, PyObject *file, long line) {
    const char *path = file ? source_short_name(file) : "?", *name = strrchr(path, '/');
    return text_format("%s (%s:%ld)", text_of(function), name ? name + 1 : path, line);
}

bool run_is_forecast(PyObject *report) {
    bool has_one = forecast_was_made;
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        has_one |= cause->event->forecast;
    }
    return has_one;
}

static void show_headline(PyObject *report) {
    Py_ssize_t causes = length_of(field(report, "causes"));
    say("%s with %s, recorded in %s", text_count(field_number(report, "graphs"), "graph"),
        text_count(field_number(report, "operations"), "operation"), duration_text(field_real(report, "seconds")));
    if (field_real(report, "backend_seconds") > 0) {
        say(" (%s tracing, %s in the backend)", duration_text(field_real(report, "tracing_seconds")),
            duration_text(field_real(report, "backend_seconds")));
    }
    const char *none = field(report, "unseen") ? "no causes in what was seen" : "no breaks, fallbacks or recompiles";
    say("; %s.\n", causes > 0 ? text_count(causes, "cause") : none);
    if (run_is_forecast(report)) {
        say("The causes are a forecast for the framework's translator. The graphs and the time above are sotdb's "
            "own.\n");
    }
    long others = field_number(report, "other_processes");
    if (others > 0) {
        say("This includes %ld other process%s.\n", others, others == 1 ? "" : "es");
    }
}

static void show_cost(const Cause *cause, Py_ssize_t number) {
    if (cause->event->kind == EVENT_MISMATCH) { /* What it costs is no time. */
        say("%zd. %s: ", number, text_count(cause->count, "call"));
        return;
    }
    if (cause->event->forecast) { /* The framework's time is not known. */
        say("%zd. %s%s", number, cause->fatal ? "fatal, " : "", cause->event->hidden_behind ? "hidden, " : "");
        say("%s%s: ", text_count(cause->count, "time"),
            cause->graphs > 0 ? text_format(", %s", text_count(cause->graphs, "graph")) : "");
        return;
    }
    say("%zd. %s%s, ", number, cause->fatal ? "fatal, " : "", text_count(cause->count, "time"));
    if (cause->graphs > 0) {
        say("%s, ", text_count(cause->graphs, "graph"));
    }
    say("%s: ", duration_text(cause->seconds));
}

static void show_processes(const Cause *cause) {
    if (cause->ranks != NULL) {
        say("  on %s\n", ranks_text(cause->ranks));
    } else if (cause->children > 0) {
        say("  met in %ld child process%s\n", cause->children, cause->children == 1 ? "" : "es");
    }
}

static void show_eager(const Cause *cause) {
    Py_ssize_t all = length_of(cause->eager), shown = run_text_expands ? all : Py_MIN(all, EAGER_SHOWN);
    for (Py_ssize_t index = 0; index < shown; index++) {
        const Location *place = AS(Location, item_at(cause->eager, index));
        say("%s%s", index == 0 ? "  left eager: " : ", ", function_text(place->function, place->file, place->line));
    }
    if (all > 0) {
        say("%s\n", all > shown ? text_format(" and %zd more", all - shown) : "");
    }
}

/* "  led to: 2 fallbacks, 9 recompiles" */
static void show_folded_consequences(const Cause *cause) {
    static const char *const nouns[EVENT_KIND_COUNT] = {[EVENT_BREAK] = "break",
                                                        [EVENT_FALLBACK] = "fallback",
                                                        [EVENT_INNER_ERROR] = "inner error",
                                                        [EVENT_GUARD_MISS] = "recompile",
                                                        [EVENT_MISMATCH] = "mismatch"};
    const char *separator = "  led to: ";
    for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        long count = 0;
        FOR_EACH_AS(Consequence, row, cause->consequences) {
            count += strcmp(bytes_of(row->event), event_names[kind]) == 0 ? row->count : 0;
        }
        if (count > 0) {
            say("%s%s", separator, text_count(count, nouns[kind]));
            separator = ", ";
        }
    }
    say("\n");
}

static void show_each_consequence(const Cause *cause) {
    FOR_EACH_AS(Consequence, row, cause->consequences) {
        TEXT_SCOPE;
        say("    %s in ", text_of(row->event));
        say_styled(STYLE_PLACE, "%s", function_text(row->function, row->file, row->line));
        say("%s: %s", row->count > 1 ? text_format(", %ld times", row->count) : "", text_of(row->message));
        if (row->detail != NULL && strcmp(bytes_of(row->event), event_names[EVENT_GUARD_MISS]) == 0) {
            say_styled(STYLE_FAINT, "  %s", text_cut(text_of(row->detail), LONGEST_GUARD));
        }
        say("\n");
    }
}

static void show_in_full(const Cause *cause, Py_ssize_t number) {
    say("\n");
    show_cost(cause, number);
    show_event(cause->event);
    show_processes(cause);
    show_eager(cause);
    if (length_of(cause->consequences) > 0) {
        show_folded_consequences(cause);
    }
    if (run_text_expands) {
        show_each_consequence(cause);
    }
}

static void show_checks(PyObject *summary) {
    PyObject *gaps = field(summary, "gaps");
    if (summary != NULL && !check_settings.is_the_task) {
        say("\n%s\n", field_text(summary, "text"));
    } else if (length_of(gaps) > 0) {
        say("\n");
    }
    FOR_EACH(gap, gaps) {
        say("%s\n", field_text(gap, "text"));
    }
}

void run_text_show(PyObject *report) {
    PyObject *causes = field(report, "causes");
    Py_ssize_t all = length_of(causes), shown = run_text_expands ? all : Py_MIN(all, CAUSES_SHOWN);
    bool is_folded = false;
    if (check_settings.is_the_task && field(report, "check") != NULL) {
        say("%s\n", field_text(field(report, "check"), "text"));
    } else {
        show_headline(report);
    }
    FOR_EACH(what, field(report, "unseen")) {
        say("Not seen: %s.\n", text_of(what));
    }
    for (Py_ssize_t index = 0; index < shown; index++) {
        TEXT_SCOPE;
        const Cause *cause = AS(Cause, item_at(causes, index));
        if (run_text_expands || index < CAUSES_IN_FULL) {
            show_in_full(cause, index + 1);
        } else {
            say("%s", index == CAUSES_IN_FULL ? "\n" : "");
            show_cost(cause, index + 1);
            say("%s\n", event_summary(cause->event));
        }
        is_folded |= index >= CAUSES_IN_FULL || length_of(cause->consequences) > 0;
    }
    if (all > shown) {
        say("... and %s\n", text_count(all - shown, "more cause"));
    }
    show_checks(field(report, "check"));
    if (is_folded && !run_text_expands) {
        say("\n");
        say_styled(STYLE_FAINT, "--expand opens what is folded.");
        say("\n");
    }
}
