#include "debugger/reports/report.h"

#include "debugger/code/masked_source.h"
#include "debugger/job/job.h"
#include "debugger/reports/cause_patches.h"
#include "debugger/reports/check_text.h"
#include "debugger/reports/export_text.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/listing.h"
#include "debugger/reports/run_text.h"
#include "debugger/reports/sarif.h"
#include "debugger/reports/signature.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/target/checks.h"
#include "debugger/target/export_surveys.h"
#include "debugger/target/user_place.h"

enum { CONSEQUENCES_SHOWN = 4 };

/* Costs that differ by less than this differ by chance, and must not reorder the rows from run to run. */
static const double COST_RESOLUTION = 0.05;

/* Whether code that could have been compiled runs as plain Python. A wrapper or a comprehension that a break has cut
 * off does not count, since what it calls is still compiled. */
static bool leaves_code_eager(const EventRecord *event) {
    if (event->kind != EVENT_FALLBACK || strcmp(bytes_of(event->reason), "no_operations") == 0) {
        return false;
    }
    const Location *origin = AS(Location, item_at(event->stack, 0));
    bool is_skipped = event->consequence && text_starts(bytes_of(event->reason), "frame_");
    return !is_skipped || !(text_ends(bytes_of(event->function), "comp>") ||
                            (origin != NULL && origin->file != NULL && place_is_in_wrapper(origin)));
}

static int note_if_eager(Cause *cause, const EventRecord *event) {
    OWNED_AS(Location) place = leaves_code_eager(event) && event->file != NULL ? event_location(event) : NULL;
    if (place == NULL) {
        return 0;
    }
    /* The function that holds the cause tells the most, so it comes before the wrappers around it. */
    bool is_own = place->line == cause->event->line && cause->eager != NULL;
    return is_own ? PyList_Insert(cause->eager, 0, (PyObject *)place) : add_struct(&cause->eager, place);
}

/* The event that stands for a cause. A size's first change is reported before the translator has tried to make the size
 * symbolic. If a line then fixes it, that line is the cause. */
static EventRecord *leading_event(const CauseTally *tally) {
    bool is_change =
        event_has_reason(tally->first, REASON_SHAPE_CHANGED) || event_has_reason(tally->first, REASON_VALUE_CHANGED);
    PyObject *event;
    for (Py_ssize_t position = 0; is_change && PyDict_Next(tally->consequences, &position, NULL, &event);) {
        if (event_has_reason(AS(EventRecord, event), REASON_SIZE_CONSTRAINED)) {
            return AS(EventRecord, event);
        }
    }
    return tally->first;
}

static int add_consequences(Cause *cause, const CauseTally *tally) {
    const EventRecord *leading = leading_event(tally);
    PyObject *key, *event;
    for (Py_ssize_t position = 0; PyDict_Next(tally->consequences, &position, &key, &event);) {
        if (AS(EventRecord, event) == leading) {
            continue;
        }
        OWNED_AS(Consequence) consequence = consequence_of(AS(EventRecord, event));
        if (consequence == NULL || note_if_eager(cause, AS(EventRecord, event)) < 0) {
            return -1;
        }
        consequence->detail = Py_XNewRef(AS(EventRecord, event)->detail);
        consequence->count = number_of(PyDict_GetItem(tally->repeats, key));
        if (add_struct(&cause->consequences, consequence) < 0) {
            return -1;
        }
        struct_learn_secrets(consequence);
    }
    FOR_EACH(consequence, cause->consequences) {
        if (struct_mask_secrets(consequence) < 0) {
            return -1;
        }
    }
    return 0;
}

/* A new cause, which has no signature yet. `occurrences` is as for cause_note_statement(). */
static Cause *cause_of_tally(const CauseTally *tally, PyObject *occurrences) {
    TEXT_SCOPE;
    EventRecord *leading = leading_event(tally);
    SourceFile *file = leading->file ? source_named(leading->file) : NULL;
    if (file != NULL) {
        source_learn_secrets(file);
    }
    if (event_mask_secrets(leading) < 0) { /* More secrets may be known than when the event happened. */
        return NULL;
    }
    OWNED_AS(EventRecord) event = struct_copy(leading);
    event->cached = event->consequence = false; /* The copy stands for all the events of the cause. */
    OWNED_AS(Cause) cause = cause_new(event);
    cause->count = tally->count;
    cause->cached_count = tally->cached_count;
    cause->seconds = tally->seconds;
    cause->graphs = tally->graphs;
    cause->fatal = tally->fatal;
    cause->children = tally->children > 0 ? tally->children : -1;
    if (tally->ranks != NULL && set_member(&cause->ranks, sorted_list(tally->ranks)) < 0) {
        return NULL;
    }
    if (note_if_eager(cause, event) < 0) {
        return NULL;
    }
    PyObject *lines = file && source_line_count(file) > 0 ? file->lines : NULL;
    return cause_note_statement(cause, lines, occurrences) < 0 || add_consequences(cause, tally) < 0 ? NULL
                                                                                                     : RETAIN(cause);
}

/* Causes are signed as triage would keep them, so that a report and a log give one cause the same signature. */
static int sign_causes(PyObject *causes) {
    OWNED sightings = NULL;
    FOR_EACH_AS(Cause, cause, causes) {
        OWNED_AS(Cause) trimmed = cause_trimmed(cause);
        OWNED_AS(Sighting) sighting = trimmed ? sighting_new(trimmed, -1, cause->count) : NULL;
        if (add_struct(&sightings, sighting) < 0) {
            return -1;
        }
    }
    int status = signatures_assign(sightings);
    for (Py_ssize_t index = 0; status == 0 && index < length_of(causes); index++) {
        AS(Cause, item_at(causes, index))->signature = Py_NewRef(AS(Sighting, item_at(sightings, index))->signature);
    }
    return status;
}

/* Fatal causes and wrong results come first, then those that leave code uncompiled, then the rest, and last the hidden.
 */
static int tier_of(const CauseTally *tally) {
    bool is_eager = leaves_code_eager(tally->first) || event_is_error(tally->first->kind);
    PyObject *event;
    for (Py_ssize_t position = 0; !is_eager && PyDict_Next(tally->consequences, &position, NULL, &event);) {
        is_eager = leaves_code_eager(AS(EventRecord, event));
    }
    if (tally->first->hidden_behind != NULL) {
        return 3;
    }
    if (tally->fatal || tally->first->kind == EVENT_MISMATCH) {
        return 0;
    }
    return is_eager ? 1 : 2;
}

/* A new list of the totals of each cause, in the report's order. */
static PyObject *report_rank(const CauseTotals *cause_totals) {
    OWNED all = cause_totals->causes ? PyDict_Values(cause_totals->causes) : PyList_New(0);
    OWNED ranked = PyList_New(0);
    FOR_EACH_AS(CauseTally, tally, all) {
        if (check_settings.is_the_task && cause_totals->is_whole_job && tally->first->kind != EVENT_MISMATCH) {
            continue;
        }
        long cost = (long)(tally->seconds / COST_RESOLUTION);
        if (list_add(ranked, Py_BuildValue("(illnO)", tier_of(tally), -cost, -tally->count, length_of(ranked), tally)) <
            0) {
            return NULL;
        }
    }
    if (ranked == NULL || PyList_Sort(ranked) < 0) {
        return NULL;
    }
    for (Py_ssize_t index = 0; index < length_of(ranked); index++) {
        (void)PyList_SetItem(ranked, index, Py_NewRef(item_at(item_at(ranked, index), 4)));
    }
    return Py_NewRef(ranked);
}

/* A new list of the causes, which have no signatures yet. */
static PyObject *ranked_causes(const CauseTotals *cause_totals) {
    OWNED ranked = report_rank(cause_totals);
    OWNED occurrences = ranked ? PyDict_New() : NULL;
    OWNED causes = occurrences ? PyList_New(0) : NULL;
    FOR_EACH_AS(CauseTally, tally, causes ? ranked : NULL) {
        if (list_add(causes, (PyObject *)cause_of_tally(tally, occurrences)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(causes);
}

PyObject *report_recorded_causes(Playback *playback) {
    const CauseTotals *cause_totals = playback_cause_totals(playback);
    return cause_totals ? ranked_causes(cause_totals) : NULL;
}

/* Says which processes the report covers besides this one, and what it lacks. */
static int add_coverage(PyObject *report, const CauseTotals *cause_totals) {
    long others = cause_totals->elsewhere.processes;
    if (others > 0 && field_set(report, "other_processes", PyLong_FromLong(others)) < 0) {
        return -1;
    }
    return length_of(cause_totals->unseen) > 0 ? field_set(report, "unseen", secrets_mask_data(cause_totals->unseen))
                                               : 0;
}

PyObject *report_build(const CauseTotals *cause_totals) {
    secrets_learn_main();
    long operations = cause_totals->dropped_operations + cause_totals->elsewhere.operations;
    double seconds = cause_totals->dropped_seconds + cause_totals->costs[COST_DISCARDED];
    OWNED graphs = cause_totals->graphs ? PySequence_List(cause_totals->graphs) : NULL;
    FOR_EACH(entry, graphs) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        if (summary == NULL) {
            return NULL;
        }
        operations += Py_MAX(field_number(summary, "operations"), 0);
        seconds += field_real(summary, "seconds");
    }
    OWNED causes = ranked_causes(cause_totals);
    if (causes == NULL || sign_causes(causes) < 0 || cause_patches_attach(causes) < 0) {
        return NULL;
    }
    /* A recording may have charges and no discarded time, since each kind of cost is optional in one. */
    seconds = Py_MAX(seconds, cause_totals->costs[COST_SECONDS]) + cause_totals->elsewhere.seconds;
    double backend = Py_MIN(cause_totals->costs[COST_BACKEND], seconds);
    long graph_count = cause_totals->dropped_graphs + (long)length_of(graphs) + cause_totals->elsewhere.graphs;
    OWNED report = Py_BuildValue("{sislslslsdsdsdsO}", "format", CAUSES_FORMAT_VERSION, "calls", cause_totals->calls,
                                 "graphs", graph_count, "operations", operations, "seconds", seconds, "tracing_seconds",
                                 seconds - backend, "backend_seconds", backend, "causes", causes);
    return report == NULL || add_coverage(report, cause_totals) < 0 ? NULL : Py_NewRef(report);
}

PyObject *report_data(PyObject *report) {
    OWNED data = PyDict_Copy(report);
    Form form = field(report, "kind") ? IN_TRIAGE : IN_REPORT;
    return data == NULL || field_set(data, "causes", structs_to_data(field(report, "causes"), form)) < 0
               ? NULL
               : Py_NewRef(data);
}

void report_show_consequences(PyObject *consequences) {
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(consequences), CONSEQUENCES_SHOWN); index++) {
        const Consequence *row = AS(Consequence, item_at(consequences, index));
        say("  led to: %s%s%s: %s\n", text_of(row->event), row->function ? " in " : "", text_of(row->function),
            text_of(row->message));
    }
    if (length_of(consequences) > CONSEQUENCES_SHOWN) {
        say("  ... and %zd more\n", length_of(consequences) - CONSEQUENCES_SHOWN);
    }
}

PyObject *report_of_session(const ReportFormat *format) {
    __attribute__((cleanup(job_totals_clear))) CauseTotals cause_totals = {0};
    OWNED report = job_gather(&cause_totals) < 0 ? NULL : report_build(&cause_totals);
    FOR_EACH(what, format->show != report_show ? field(report, "unseen") : NULL) {
        complain("sotdb: not seen: %s.", text_of(what));
    }
    OWNED exports = report ? export_surveys_list() : NULL;
    if (exports == NULL || (length_of(exports) > 0 && field_set(report, "exports", Py_NewRef(exports)) < 0)) {
        return NULL;
    }
    if (check_settings.is_on && field_set(report, "check", check_summary()) < 0) {
        return NULL;
    }
    bool needs_details = format->show == html_show;
    if (needs_details && html_add_details(report, &cause_totals, or_none(session.program_name)) < 0) {
        return NULL;
    }
    return Py_XNewRef(report);
}

int report_show(PyObject *report) {
    PyObject *causes = field(report, "causes");
    if (field(report, "kind") != NULL) {
        return listing_show(report);
    }
    bool is_empty = field_number(report, "calls") == 0 && field_number(report, "graphs") == 0;
    if (is_empty && length_of(causes) == 0 && field(report, "check") == NULL && field(report, "unseen") == NULL) {
        say("Nothing was captured, so there is nothing to explain. To capture a function:\n"
            "  - name it on the command line: --capture FILE:QUALNAME, or --capture MODULE:QUALNAME\n"
            "  - or decorate it with @sotdb.capture\n"
            "  - or hand it to torch.compile or paddle.jit.to_static, with or without --native\n");
        return 0;
    }
    run_text_show(report);
    export_text_show(field(report, "exports"));
    return 0;
}

int report_show_json(PyObject *report) {
    OWNED text = json_text(report, JSON_INDENTED);
    say("%s", bytes_of(text));
    return text ? 0 : -1;
}

static int show_report_as_json(PyObject *report) {
    OWNED data = report_data(report);
    return report_show_json(data);
}

const ReportFormat report_formats[] = {
    {"text", report_show}, {"json", show_report_as_json}, {"sarif", sarif_show}, {"html", html_show}, {NULL}};

const ReportFormat *report_format_named(const ReportFormat *formats, const char *name) {
    OWNED names = PyList_New(0);
    for (; formats->name != NULL; formats++) {
        if (PyOS_stricmp(formats->name, name) == 0) {
            return formats;
        }
        (void)list_add(names, string_from(formats->name));
    }
    set_error("unknown format '%s' (the formats are %s)", name, text_join(names, ", "));
    return NULL;
}

int report_write(PyObject *report, const ReportFormat *format, const char *path) {
    if (path == NULL) {
        int status = format->show(report);
        console_flush();
        int cause = console_take_failure();
        return status == 0 && cause != 0 ? fail("cannot write the report: %s", strerror(cause)) : status;
    }
    size_t start = console_divert();
    int status = format->show(report);
    OWNED text = console_collect(start);
    return status < 0 || text == NULL ? -1 : write_file(path, text);
}
