#include "debugger/reports/listing.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/report.h"
#include "debugger/support/console.h"
#include "debugger/target/show.h"

enum { PLACES_SHOWN = 6, NAMES_SHOWN = 3, RANGES_SHOWN = 12, DIFFERENCES_SHOWN = 8, GROUPS_SHOWN = 20 };

/* "rank 3", "ranks 0-2, 5". */
static const char *ranks_text(PyObject *ranks) {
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

static const char *place_and_function(PyObject *place) {
    return text_format("%s%s%s", place_text(place), field(place, "function") ? " in " : "",
                       field_text(place, "function"));
}

static const char *change_text(PyObject *row) {
    const char *what = "dtype";
    if (field(row, "dimension") != NULL) {
        what = text_format("size %ld", field_number(row, "dimension"));
    } else if (strcmp(field_text(row, "reason"), reason_descriptions[REASON_SHAPE_CHANGED].name) == 0) {
        what = "rank";
    }
    return text_format("%s went from %s to %s", what, field_text(row, "old"),
                       field(row, "new") ? field_text(row, "new") : "another");
}

static bool is_change(PyObject *row) {
    return cause_grouping(field_text(row, "reason")) == GROUP_BY_CHANGE && field(row, "old") != NULL;
}

const char *listing_line(PyObject *row) {
    const char *where = "";
    if (is_change(row)) {
        where = text_format(": %s", change_text(row));
    } else if (field(row, "file") != NULL) {
        where = text_format(" at %s", place_and_function(row));
    }
    return text_format("%s %s [%s]%s", field_text(row, "signature"), field_text(row, "event"),
                       field_text(row, "reason"), where);
}

static void show_places(PyObject *row, Py_ssize_t limit) {
    PyObject *places = field(row, "places");
    bool are_several = length_of(places) > 1;
    for (Py_ssize_t index = 0; index < (are_several ? Py_MIN(length_of(places), limit) : 1); index++) {
        PyObject *place = are_several ? item_at(places, index) : row;
        if (field(place, "file") != NULL) {
            say("  --> ");
            say_styled(STYLE_PLACE, "%s", place_and_function(place));
            say("%s\n", are_several ? text_format(", %s", text_count(field_number(place, "count"), "time")) : "");
        }
    }
    if (length_of(places) > limit) {
        say("  ... and %s\n", text_count(length_of(places) - limit, "more place"));
    }
}

static void show_cause(PyObject *row, Py_ssize_t places) {
    say_styled(STYLE_EVENT, "%s", field_text(row, "event"));
    say(": %s  ", text_cut(field_text(row, "message"), 400));
    say_styled(STYLE_FAINT, "[%s]\n", field_text(row, "reason"));
    show_places(row, places);
    if (field(row, "statement") != NULL && !is_change(row)) {
        say_styled(STYLE_FAINT, "%5ld |", field_number(row, "line"));
        say(" %s\n", text_cut(field_text(row, "statement"), 400));
    }
    bool is_guard = strcmp(field_text(row, "event"), event_kind_names[EVENT_GUARD_MISS]) == 0;
    const char *notes[][2] = {{"change", is_change(row) ? change_text(row) : ""},
                              {is_guard ? "guard" : "culprit", is_change(row) ? "" : field_text(row, "detail")},
                              {"hint", field_text(row, "hint")}};
    for (size_t index = 0; index < COUNT_OF(notes); index++) {
        if (notes[index][1][0] != '\0') {
            say("  %s: %s\n", notes[index][0], text_cut(notes[index][1], 400));
        }
    }
    report_show_consequences(field(row, "consequences"));
}

void listing_show_cause(PyObject *row) {
    show_cause(row, PLACES_SHOWN);
}

static void show_totals(PyObject *row) {
    PyObject *runs = field(row, "runs"), *ranks = field(row, "ranks");
    const char *first = field_text(row, "first_seen"), *last = field_text(row, "last_seen");
    say_styled(STYLE_NAME, "%s", field_text(row, "signature"));
    say("  %s in %s%s%s; %s%s%s%s\n", text_count(field_number(row, "count"), "time"),
        length_of(runs) <= NAMES_SHOWN ? text_join(runs, ", ") : text_count(length_of(runs), "run"),
        length_of(ranks) > 0 ? ", on " : "", length_of(ranks) > 0 ? ranks_text(ranks) : "", first,
        strcmp(first, last) ? " to " : "", strcmp(first, last) ? last : "",
        strcmp(field_text(row, "baseline"), "new") == 0 ? "; new" : "");
}

static void show_outliers(PyObject *report) {
    PyObject *outliers = field(report, "outliers");
    OWNED rows = PyDict_New();
    FOR_EACH(row, field(report, "causes")) {
        (void)field_set(rows, field_text(row, "signature"), Py_NewRef(row));
    }
    say("%s", length_of(outliers) > 0 ? "\nRanks that compile differently can wait for each other for ever.\n" : "");
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(outliers), GROUPS_SHOWN); index++) {
        PyObject *outlier = item_at(outliers, index), *differences = field(outlier, "differences");
        say("In %s, %s differ%s from %s:\n", field_text(outlier, "run"), ranks_text(field(outlier, "ranks")),
            length_of(field(outlier, "ranks")) == 1 ? "s" : "", ranks_text(field(outlier, "others")));
        for (Py_ssize_t shown = 0; shown < Py_MIN(length_of(differences), DIFFERENCES_SHOWN); shown++) {
            PyObject *difference = item_at(differences, shown), *row = field(rows, field_text(difference, "signature"));
            say("  %s, against %ld: %s\n", text_count(field_number(difference, "count"), "time"),
                field_number(difference, "usual"), row ? listing_line(row) : field_text(difference, "signature"));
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
    FOR_EACH(row, field(report, "causes")) {
        TEXT_SCOPE;
        say("\n");
        show_totals(row);
        listing_show_cause(row);
    }
    show_outliers(report);
}

static void show_one(PyObject *row) {
    show_totals(row);
    show_cause(row, PY_SSIZE_T_MAX);
    say("%s", length_of(field(row, "stack")) > 0 ? "\nStack:\n" : "");
    for (Py_ssize_t level = 0; level < length_of(field(row, "stack")); level++) {
        PyObject *frame = item_at(field(row, "stack"), level);
        say("  #%zd %s (%s)\n", level, field_text(frame, "function"), place_text(frame));
    }
    say("\nSeen:\n");
    FOR_EACH(seen, field(row, "sightings")) {
        say("  %s in %s%s, from %s%s\n", text_count(field_number(seen, "count"), "time"), field_text(seen, "run"),
            field(seen, "rank") ? text_format(" on rank %ld", field_number(seen, "rank")) : "",
            source_short_name(field(seen, "path")),
            field(seen, "line") ? text_format(":%ld", field_number(seen, "line")) : "");
    }
    PyObject *excerpt = field(row, "excerpt");
    if (excerpt != NULL) {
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
    static const char *const headings[][2] = {{"new", "New"}, {"absent", "Gone"}, {"updated", "Changed in count"}};
    PyObject *runs = field(report, "runs");
    Py_ssize_t unchanged = length_of(field(report, "causes"));
    say("From %s to %s:\n", text_of(item_at(runs, 0)), text_of(item_at(runs, 1)));
    for (size_t index = 0; index < COUNT_OF(headings); index++) {
        Py_ssize_t before = unchanged;
        FOR_EACH(row, field(report, "causes")) {
            if (strcmp(field_text(row, "baseline"), headings[index][0]) == 0) {
                say("%s", unchanged-- == before ? text_format("%s:\n", headings[index][1]) : "");
                say("  %ld -> %ld  %s\n", field_number(row, "count_before"), field_number(row, "count"),
                    listing_line(row));
            }
        }
    }
    say("%s unchanged.\n", text_count(unchanged, "cause"));
}

int listing_show(PyObject *report) {
    if (strcmp(field_text(report, "kind"), "diff") == 0) {
        show_difference(report);
    } else if (strcmp(field_text(report, "kind"), "cause") == 0) {
        show_one(item_at(field(report, "causes"), 0));
    } else {
        show_list(report);
    }
    return PyErr_Occurred() ? -1 : 0;
}
