#include "debugger/reports/report.h"

#include "debugger/code/masked_source.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/listing.h"
#include "debugger/reports/sarif.h"
#include "debugger/reports/signature.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/json.h"
#include "debugger/support/secrets.h"
#include "debugger/target/show.h"

enum { CONSEQUENCES_SHOWN = 4 };

/* Costs that differ by less than this differ by chance, and must not reorder the rows from run to run. */
static const double COST_RESOLUTION = 0.05;

static PyObject *consequence_rows(PyObject *totals) {
    static const char *const copied[] = {"event", "reason", "message", "file", "line", "function"};
    OWNED records = field(totals, "consequences") ? PyDict_Values(field(totals, "consequences")) : NULL;
    OWNED rows = PyList_New(0);
    FOR_EACH(record, records) {
        OWNED row = PyDict_New();
        for (size_t index = 0; index < COUNT_OF(copied); index++) {
            if (field_set(row, copied[index], Py_NewRef(or_none(field(record, copied[index])))) < 0) {
                return NULL;
            }
        }
        if (list_add(rows, Py_NewRef(row)) < 0) {
            return NULL;
        }
    }
    return secrets_mask_data(rows);
}

/* The row has no signature yet. `occurrences` is as for cause_note_statement(). */
static PyObject *report_cause_row(PyObject *totals, PyObject *occurrences) {
    TEXT_SCOPE;
    static const char *const copied[] = {"event",   "reason", "translator", "file",      "line",       "function",
                                         "message", "hint",   "detail",     "end_line",  "column",     "end_column",
                                         "source",  "old",    "new",        "dimension", "at_function"};
    PyObject *first = field(totals, "first");
    SourceFile *file = field(first, "file") ? source_named(field(first, "file")) : NULL;
    if (file != NULL) {
        source_learn_secrets(file);
    }
    /* More secrets may be known than when the event happened. The timeline finds the row by this same record. */
    OWNED masked = secrets_mask_data(first);
    if (masked == NULL || (masked != first && PyDict_Update(first, masked) < 0)) {
        return NULL;
    }
    OWNED row = Py_BuildValue("{sOsOsOsd}", "signature", Py_None, "count", field(totals, "count"), "cached_count",
                              field(totals, "cached"), "seconds", field_real(totals, "seconds"));
    for (size_t index = 0; index < COUNT_OF(copied); index++) {
        if (field_set(row, copied[index], Py_NewRef(or_none(field(first, copied[index])))) < 0) {
            return NULL;
        }
    }
    OWNED stack = PyList_New(0);
    FOR_EACH(frame, field(first, "stack")) {
        if (list_add(stack, Py_BuildValue("{sOsOsO}", "function", item_at(frame, 0), "file", item_at(frame, 1), "line",
                                          item_at(frame, 2))) < 0) {
            return NULL;
        }
    }
    return field_set(row, "stack", Py_XNewRef(stack)) < 0 ||
                   cause_note_statement(row, file && source_line_count(file) > 0 ? file->lines : NULL, occurrences) <
                       0 ||
                   field_set(row, "consequences", consequence_rows(totals)) < 0
               ? NULL
               : Py_NewRef(row);
}

static int sign_rows(PyObject *rows) {
    OWNED sightings = PyList_New(0);
    FOR_EACH(row, rows) {
        if (list_add(sightings, Py_BuildValue("{sN}", "cause", cause_from(row))) < 0) {
            return -1;
        }
    }
    int status = sightings ? signatures_assign(sightings) : -1;
    for (Py_ssize_t index = 0; status == 0 && index < length_of(rows); index++) {
        status = field_set(item_at(rows, index), "signature", Py_NewRef(field(item_at(sightings, index), "signature")));
    }
    return status;
}

/* A new list of the totals of each cause, in the report's order. */
static PyObject *report_rank(const CauseTotals *cause_totals) {
    OWNED all = cause_totals->causes ? PyDict_Values(cause_totals->causes) : PyList_New(0);
    OWNED ranked = PyList_New(0);
    FOR_EACH(totals, all) {
        long cost = (long)(field_real(totals, "seconds") / COST_RESOLUTION);
        if (list_add(ranked,
                     Py_BuildValue("(llnO)", -field_number(totals, "count"), -cost, length_of(ranked), totals)) < 0) {
            return NULL;
        }
    }
    if (ranked == NULL || PyList_Sort(ranked) < 0) {
        return NULL;
    }
    for (Py_ssize_t index = 0; index < length_of(ranked); index++) {
        (void)PyList_SetItem(ranked, index, Py_NewRef(item_at(item_at(ranked, index), 3)));
    }
    return Py_NewRef(ranked);
}

static PyObject *ranked_causes(const CauseTotals *cause_totals) {
    OWNED ranked = report_rank(cause_totals);
    OWNED occurrences = ranked ? PyDict_New() : NULL;
    OWNED rows = occurrences ? PyList_New(0) : NULL;
    FOR_EACH(totals, rows ? ranked : NULL) {
        if (list_add(rows, report_cause_row(totals, occurrences)) < 0) {
            return NULL;
        }
    }
    return rows == NULL || sign_rows(rows) < 0 ? NULL : Py_NewRef(rows);
}

PyObject *report_recorded_causes(Playback *playback) {
    const CauseTotals *cause_totals = playback_cause_totals(playback);
    OWNED ranked = cause_totals ? report_rank(cause_totals) : NULL;
    OWNED occurrences = ranked ? PyDict_New() : NULL;
    OWNED rows = occurrences ? PyList_New(0) : NULL;
    FOR_EACH(totals, rows ? ranked : NULL) {
        TEXT_SCOPE;
        OWNED row = report_cause_row(totals, occurrences);
        if (row == NULL || playback_add_history(playback, totals, row) < 0 || PyList_Append(rows, row) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

PyObject *report_build(const CauseTotals *cause_totals) {
    secrets_learn_main();
    long operations = cause_totals->dropped_operations;
    double seconds = cause_totals->dropped_seconds;
    OWNED graphs = cause_totals->graphs ? PySequence_List(cause_totals->graphs) : NULL;
    FOR_EACH(entry, graphs) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        if (summary == NULL) {
            return NULL;
        }
        operations += Py_MAX(field_number(summary, "operations"), 0);
        seconds += field_real(summary, "seconds");
    }
    return Py_BuildValue("{sislslslsdsN}", "format", CAUSES_FORMAT_VERSION, "calls", cause_totals->calls, "graphs",
                         cause_totals->dropped_graphs + (long)length_of(graphs), "operations", operations, "seconds",
                         seconds, "causes", ranked_causes(cause_totals));
}

static const char *duration_text(double seconds) {
    return seconds < 1 ? text_format("%.1f ms", seconds * 1000) : text_format("%.1f s", seconds);
}

void report_show_consequences(PyObject *rows) {
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(rows), CONSEQUENCES_SHOWN); index++) {
        PyObject *row = item_at(rows, index);
        say("  led to: %s%s%s: %s\n", field_text(row, "event"), field(row, "function") ? " in " : "",
            field_text(row, "function"), field_text(row, "message"));
    }
    if (length_of(rows) > CONSEQUENCES_SHOWN) {
        say("  ... and %zd more\n", length_of(rows) - CONSEQUENCES_SHOWN);
    }
}

PyObject *report_of_session(const ReportFormat *format) {
    OWNED report = report_build(&session_totals);
    bool needs_details = report != NULL && format->show == html_show;
    if (needs_details && html_add_details(report, &session_totals, or_none(session.program_name)) < 0) {
        return NULL;
    }
    return Py_XNewRef(report);
}

int report_show(PyObject *report) {
    PyObject *causes = field(report, "causes");
    if (field(report, "kind") != NULL) {
        return listing_show(report);
    }
    if (field_number(report, "calls") == 0 && field_number(report, "graphs") == 0 && length_of(causes) == 0) {
        say("Nothing was captured, so there is nothing to explain. To capture a function:\n"
            "  - name it on the command line: --capture FILE:QUALNAME, or --capture MODULE:QUALNAME\n"
            "  - or decorate it with @sotdb.capture\n"
            "  - or hand it to torch.compile or paddle.jit.to_static, with or without --native\n");
        return 0;
    }
    say("%s with %s, recorded in %s; %s.\n", text_count(field_number(report, "graphs"), "graph"),
        text_count(field_number(report, "operations"), "operation"), duration_text(field_real(report, "seconds")),
        length_of(causes) > 0 ? text_count(length_of(causes), "cause") : "no breaks, fallbacks or recompiles");
    for (Py_ssize_t index = 0; index < length_of(causes); index++) {
        TEXT_SCOPE;
        PyObject *cause = item_at(causes, index);
        say("\n%zd. %s, %s: ", index + 1, text_count(field_number(cause, "count"), "time"),
            duration_text(field_real(cause, "seconds")));
        show_event(cause);
        report_show_consequences(field(cause, "consequences"));
    }
    return 0;
}

int report_show_json(PyObject *report) {
    OWNED text = json_text(report, JSON_INDENTED);
    say("%s", bytes_of(text));
    return text ? 0 : -1;
}

const ReportFormat report_formats[] = {
    {"text", report_show}, {"json", report_show_json}, {"sarif", sarif_show}, {"html", html_show}, {NULL}};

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
