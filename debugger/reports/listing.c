#include "debugger/reports/listing.h"

#include "debugger/reports/report.h"
#include "debugger/reports/signature.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/modules.h"
#include "debugger/target/show.h"

enum { PLACES_SHOWN = 6, NAMES_SHOWN = 3, RANGES_SHOWN = 12, DIFFERENCES_SHOWN = 8, GROUPS_SHOWN = 20 };

const char *ranks_text(PyObject *ranks) {
    Buffer text = {0};
    buffer_add(&text, length_of(ranks) == 1 ? "rank " : "ranks ");
    Py_ssize_t index = 0;
    for (int ranges = 0; index < length_of(ranks) && ranges < RANGES_SHOWN; ranges++) {
        long first = number_of(item_at(ranks, index)), last = first;
        while (++index < length_of(ranks) && number_of(item_at(ranks, index)) - 1 == last) {
            last++;
        }
        buffer_format(&text, last > first ? "%s%ld-%ld" : "%s%ld", ranges > 0 ? ", " : "", first, last);
    }
    buffer_add(&text, index < length_of(ranks) ? text_format(" and %zd more", length_of(ranks) - index) : "");
    return buffer_temporary(&text);
}

static const char *place_and_function(const Location *place) {
    return text_format("%s%s%s", file_line_text(place->file, place->line), place->function ? " in " : "",
                       text_of(place->function));
}

static const char *change_text(const EventRecord *event) {
    const char *what = event_has_reason(event, REASON_SHAPE_CHANGED) ? "rank" : "dtype";
    if (event->dimension >= 0) {
        what = text_format("size %ld", event->dimension);
    }
    return text_format("%s went from %s to %s", what, text_of(event->old_value),
                       event->new_value ? text_of(event->new_value) : "another");
}

static bool is_change(const EventRecord *event) {
    return cause_grouping(text_of(event->reason)) == GROUP_BY_CHANGE && event->old_value != NULL;
}

const char *listing_line(const Cause *cause) {
    const EventRecord *event = cause->event;
    const char *where = "";
    if (is_change(event)) {
        OWNED_AS(Location) place = recompiled_function(event);
        where = text_format(" in %s%s: %s", text_of(place->function), module_text(place->module_class, place->module),
                            change_text(event));
    } else if (event->file != NULL) {
        OWNED_AS(Location) place = event_location(event);
        where = text_format(" at %s", place_and_function(place));
    }
    return text_format("%s %s [%s]%s", text_of(cause->signature), event_names[event->kind], text_of(event->reason),
                       where);
}

static void show_places(const Cause *cause, Py_ssize_t limit) {
    PyObject *places = cause->places;
    OWNED_AS(Location) own = event_location(cause->event);
    bool are_several = length_of(places) > 1;
    for (Py_ssize_t index = 0; index < (are_several ? Py_MIN(length_of(places), limit) : 1); index++) {
        const Location *place = are_several ? AS(Location, item_at(places, index)) : own;
        if (place->file != NULL) {
            say("  --> ");
            say_styled(STYLE_PLACE, "%s", place_and_function(place));
            say("%s\n", are_several ? text_format(", %s", text_count(place->count, "time")) : "");
        }
    }
    if (length_of(places) > limit) {
        say("  ... and %s\n", text_count(length_of(places) - limit, "more place"));
    }
}

static void show_cause(const Cause *cause, Py_ssize_t places) {
    const EventRecord *event = cause->event;
    say_styled(STYLE_EVENT, "%s", event_names[event->kind]);
    say(": %s  ", text_cut(text_of(event->message), 400));
    say_styled(STYLE_FAINT, "[%s]\n", text_of(event->reason));
    show_places(cause, places);
    if (cause->statement != NULL && !is_change(event)) {
        say_styled(STYLE_FAINT, "%5ld |", event->line);
        say(" %s\n", text_cut(text_of(cause->statement), 400));
    }
    bool is_guard = event->kind == EVENT_GUARD_MISS;
    const char *source = text_of(event->source);
    bool has_name = is_change(event) && !text_starts(source, "___stack"); /* Dynamo's name for a value that has none. */
    const char *notes[][2] = {{"array", has_name ? source : ""},
                              {"change", is_change(event) ? change_text(event) : ""},
                              {is_guard ? "guard" : "culprit", is_change(event) ? "" : text_of(event->detail)},
                              {"hint", text_of(event->hint)}};
    for (size_t index = 0; index < COUNT_OF(notes); index++) {
        if (notes[index][1][0] != '\0') {
            say("  %s: %s\n", notes[index][0], text_cut(notes[index][1], 400));
        }
    }
    report_show_consequences(cause->consequences);
}

void listing_show_cause(const Cause *cause) {
    show_cause(cause, PLACES_SHOWN);
}

static void show_totals(const Cause *cause) {
    PyObject *runs = cause->runs, *ranks = cause->ranks;
    const char *first = text_of(cause->first_seen), *last = text_of(cause->last_seen);
    say_styled(STYLE_NAME, "%s", text_of(cause->signature));
    say("  %s%s in %s%s%s; %s%s%s%s\n", cause->fatal ? "fatal, " : "", text_count(cause->count, "time"),
        length_of(runs) <= NAMES_SHOWN ? text_join(runs, ", ") : text_count(length_of(runs), "run"),
        length_of(ranks) > 0 ? ", on " : "", length_of(ranks) > 0 ? ranks_text(ranks) : "", first,
        strcmp(first, last) ? " to " : "", strcmp(first, last) ? last : "",
        cause->baseline == BASELINE_NEW ? "; new" : "");
}

static void show_outliers(PyObject *report) {
    PyObject *outliers = field(report, "outliers");
    OWNED rows = PyDict_New();
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        (void)field_set(rows, text_of(cause->signature), Py_NewRef(cause));
    }
    say("%s", length_of(outliers) > 0 ? "\nRanks that compile differently can wait for each other for ever.\n" : "");
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(outliers), GROUPS_SHOWN); index++) {
        PyObject *outlier = item_at(outliers, index), *differences = field(outlier, "differences");
        say("In %s, %s differ%s from %s:\n", field_text(outlier, "run"), ranks_text(field(outlier, "ranks")),
            length_of(field(outlier, "ranks")) == 1 ? "s" : "", ranks_text(field(outlier, "others")));
        for (Py_ssize_t shown = 0; shown < Py_MIN(length_of(differences), DIFFERENCES_SHOWN); shown++) {
            PyObject *difference = item_at(differences, shown);
            const Cause *cause = AS(Cause, field(rows, field_text(difference, "signature")));
            say("  %s, against %ld: %s\n", text_count(field_number(difference, "count"), "time"),
                field_number(difference, "usual"), cause ? listing_line(cause) : field_text(difference, "signature"));
        }
        if (length_of(differences) > DIFFERENCES_SHOWN) {
            say("  ... and %zd more\n", length_of(differences) - DIFFERENCES_SHOWN);
        }
    }
    if (length_of(outliers) > GROUPS_SHOWN) {
        say("... and %zd more; --run picks one run\n", length_of(outliers) - GROUPS_SHOWN);
    }
}

static void show_list(PyObject *report) {
    say("%s in %s.\n", text_count(length_of(field(report, "causes")), "cause"),
        text_count(length_of(field(report, "runs")), "run"));
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        TEXT_SCOPE;
        say("\n");
        show_totals(cause);
        listing_show_cause(cause);
    }
    show_outliers(report);
}

static void show_one(const Cause *cause) {
    show_totals(cause);
    show_cause(cause, PY_SSIZE_T_MAX);
    say("%s", length_of(cause->event->stack) > 0 ? "\nStack:\n" : "");
    for (Py_ssize_t level = 0; level < length_of(cause->event->stack); level++) {
        const Location *frame = AS(Location, item_at(cause->event->stack, level));
        say("  #%zd %s (%s)\n", level, text_of(frame->function), file_line_text(frame->file, frame->line));
    }
    say("\nSeen:\n");
    FOR_EACH_AS(Sighting, seen, cause->sightings) {
        say("  %s in %s%s, from %s%s\n", text_count(seen->count, "time"), text_of(seen->run),
            seen->rank >= 0 ? text_format(" on rank %ld", seen->rank) : "", source_short_name(seen->path),
            seen->first_line >= 0 ? text_format(":%ld", seen->first_line) : "");
    }
    PyObject *excerpt = cause->excerpt;
    if (excerpt != Py_None) {
        say("\nThe record%s:\n",
            field_is_true(excerpt, "is_cut") ? text_format(", cut from %ld bytes", field_number(excerpt, "size")) : "");
        const char *text = bytes_of(field(excerpt, "text"));
        for (StringView rest = view_trim(view_of(text)); rest.length > 0;) {
            StringView line = view_take_line(&rest);
            say("%s%s\n", line.length > 0 ? "  " : "", view_text(line));
        }
    }
}

static void show_difference(PyObject *report) {
    static const char *const headings[] = {
        [BASELINE_NEW] = "New", [BASELINE_ABSENT] = "Gone", [BASELINE_UPDATED] = "Changed in count"};
    PyObject *runs = field(report, "runs");
    Py_ssize_t unchanged = length_of(field(report, "causes"));
    say("From %s to %s:\n", text_of(item_at(runs, 0)), text_of(item_at(runs, 1)));
    for (BaselineState state = BASELINE_NEW; state < COUNT_OF(headings); state++) {
        Py_ssize_t before = unchanged;
        FOR_EACH_AS(Cause, cause, field(report, "causes")) {
            if (cause->baseline == state) {
                say("%s", unchanged-- == before ? text_format("%s:\n", headings[state]) : "");
                say("  %ld -> %ld  %s\n", cause->count_before, cause->count, listing_line(cause));
            }
        }
    }
    say("%s unchanged.\n", text_count(unchanged, "cause"));
}

int listing_show(PyObject *report) {
    if (strcmp(field_text(report, "kind"), "diff") == 0) {
        show_difference(report);
    } else if (strcmp(field_text(report, "kind"), "cause") == 0) {
        show_one(AS(Cause, item_at(field(report, "causes"), 0)));
    } else {
        show_list(report);
    }
    return PyErr_Occurred() ? -1 : 0;
}
