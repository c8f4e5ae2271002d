#include "debugger/triage/triage.h"

#include "debugger/reports/baseline.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/report.h"
#include "debugger/reports/signature.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/import.h"
#include "debugger/triage/runs.h"
#include "debugger/triage/summary.h"

#include <signal.h>

typedef struct {
    const char *database, *format_name, *output, *run, *rank, *event, *reason, *translator, *file, *since;
    const ReportFormat *format;
    Baseline baseline;
    int rank_number; /* -1 for any. */
    char **operands;
    int count;
    Database *store;
    PyObject *all; /* As runs_load() gives it, and folded. */
    int status;
    long files;
    bool is_storeless; /* The operands are files to list, in a store that lasts only as long as the command. */
} Request;

int triage_failure(void) {
    if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        return 128 + SIGINT;
    }
    complain("sotdb: %s", take_error());
    return EXIT_FAILURE;
}

/* ---- import ---- */

/* A new list with one sighting of each cause, which counts those of all ranks. */
static PyObject *without_ranks(PyObject *sightings) {
    OWNED by_cause = PyDict_New();
    FOR_EACH_AS(Sighting, sighting, sightings) {
        OWNED address = by_cause ? PyLong_FromVoidPtr(sighting->cause) : NULL;
        OWNED_AS(Sighting) fresh = sighting_new(sighting->cause, -1, 0);
        Sighting *total = address ? AS(Sighting, PyDict_SetDefault(by_cause, address, (PyObject *)fresh)) : NULL;
        if (total == NULL) {
            return NULL;
        }
        total->count += sighting->count;
    }
    return by_cause ? PyDict_Values(by_cause) : NULL;
}

static int say_imported(PyObject *imported, const char *path) {
    OWNED sightings = without_ranks(field(imported, "sightings"));
    OWNED folded = sightings == NULL || signatures_assign(sightings) < 0 ? NULL : summary_fold(sightings);
    OWNED signatures = folded ? PySet_New(NULL) : NULL;
    long events = 0;
    FOR_EACH_AS(Sighting, sighting, folded) {
        events += sighting->count;
        if (signatures == NULL || PySet_Add(signatures, sighting->signature) < 0) {
            return -1;
        }
    }
    if (signatures == NULL) {
        return -1;
    }
    say("%s: %s; %s of %s%s%s\n", path, text_join(field(imported, "kinds"), ", "), text_count(events, "event"),
        text_count(PySet_GET_SIZE(signatures), "cause"),
        strcmp(path, field_text(imported, "run")) ? text_format("; run %s", field_text(imported, "run")) : "",
        field(imported, "grown") ? "; it has grown since it was last imported" : "");
    return 0;
}

static int import_one(PyObject *imported, void *context) {
    Request *request = context;
    const char *given = field_text(imported, "path");
    const char *path = strcmp(given, "-") == 0 ? "standard input" : given;
    request->files++;
    if (field(imported, "error") != NULL) {
        complain("sotdb: %s", field_text(imported, "error"));
        request->status = EXIT_FAILURE;
        return 0;
    }
    FOR_EACH(problem, field(imported, "problems")) {
        complain("sotdb: %s: %s", path, text_of(problem));
    }
    /* A log with no failure still stands for a run or a rank; a stray file in a folder does not. */
    bool is_recognised = length_of(field(imported, "kinds")) > 0;
    if ((is_recognised || field_is_true(imported, "named") || field(imported, "rank") != NULL ||
         request->run != NULL) &&
        runs_add(request->store, imported, request->run) < 0) {
        return -1;
    }
    if (!is_recognised) {
        complain("sotdb: %s: nothing was recognised", path);
    } else if (request->is_storeless) {
        return 0;
    } else if (field(imported, "same_as") != NULL) {
        say("%s: already imported, in run %s\n", path, field_text(imported, "run"));
    } else if (say_imported(imported, path) < 0) {
        return -1;
    }
    console_flush();
    return 0;
}

static PyObject *import_all(Request *request) {
    for (int index = 0; index < Py_MAX(request->count, 1); index++) {
        const char *path = request->count > 0 ? request->operands[index] : "-";
        long before = request->files;
        if (import_each(path, import_one, request) < 0) {
            return NULL;
        }
        if (request->files == before) {
            complain("sotdb: %s: nothing was recognised, since it has no files", path);
        }
    }
    Py_RETURN_NONE;
}

/* ---- list, show and diff ---- */

/* "break" and "guard" will do for the names of events. */
static bool is_event(const char *event, const char *typed) {
    return typed[0] != '\0' && PyOS_strnicmp(event, typed, (Py_ssize_t)strlen(typed)) == 0;
}

static bool is_wanted(const Request *request, const EventRecord *event) {
    TEXT_SCOPE;
    return (request->event == NULL || is_event(event_names[event->kind], request->event)) &&
           (request->reason == NULL || strstr(text_of(event->reason), request->reason) != NULL) &&
           (request->translator == NULL || strcmp(text_of(event->translator), request->translator) == 0) &&
           (request->file == NULL || strstr(bytes_of(event->file), request->file) != NULL);
}

static bool are_equal(PyObject *left, PyObject *right) {
    return left != NULL && PyObject_RichCompareBool(left, right, Py_EQ) > 0;
}

/* The sightings that pass the filters, of one run unless that is NULL, and of one rank unless that is -1. */
static PyObject *sightings_of(const Request *request, PyObject *run, int rank) {
    OWNED kept = PyList_New(0);
    FOR_EACH_AS(Sighting, sighting, field(request->all, "sightings")) {
        if ((run == NULL || are_equal(sighting->run, run)) && (rank < 0 || sighting->rank == rank) &&
            is_wanted(request, sighting->cause->event) && list_add(kept, Py_NewRef(sighting)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

static PyObject *rows_of(const Request *request, PyObject *run) {
    OWNED sightings = sightings_of(request, run, request->rank_number);
    OWNED rows = sightings ? summary_rows(sightings) : NULL;
    OWNED kept = rows ? PyList_New(0) : NULL;
    FOR_EACH_AS(Cause, row, rows) {
        if ((request->since == NULL || strcmp(text_of(row->first_seen), request->since) >= 0) &&
            list_add(kept, Py_NewRef(row)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

/* Steals both lists. */
static PyObject *report_of(const char *kind, PyObject *runs, PyObject *causes) {
    return Py_BuildValue("{sisssNsN}", "format", CAUSES_FORMAT_VERSION, "kind", kind, "runs", runs, "causes", causes);
}

static PyObject *list_causes(Request *request) {
    PyObject *runs = field(request->all, "runs"), *run = request->run ? runs_find(runs, request->run) : NULL;
    OWNED sightings = PyErr_Occurred() ? NULL : sightings_of(request, run, -1);
    OWNED outliers = sightings ? summary_outliers(sightings, field(request->all, "ranks")) : NULL;
    OWNED report =
        outliers ? report_of("triage", run ? Py_BuildValue("[O]", run) : Py_NewRef(runs), rows_of(request, run)) : NULL;
    if (field_set(report, "outliers", Py_XNewRef(outliers)) < 0 ||
        (request->format->show == html_show &&
         field_set(report, "timeline", summary_timeline(sightings, field(report, "causes"))) < 0)) {
        return NULL;
    }
    return Py_NewRef(report);
}

static PyObject *show_cause(Request *request) {
    PyObject *run = request->run ? runs_find(field(request->all, "runs"), request->run) : NULL;
    OWNED rows = PyErr_Occurred() ? NULL : rows_of(request, run);
    Cause *row = rows ? summary_find(rows, request->operands[0]) : NULL;
    OWNED sightings = row ? sightings_of(request, run, request->rank_number) : NULL;
    if (sightings == NULL) {
        return NULL;
    }
    row->excerpt = Py_NewRef(Py_None);
    FOR_EACH_AS(Sighting, sighting, sightings) {
        if (!are_equal(sighting->signature, row->signature)) {
            continue;
        }
        if (row->excerpt == Py_None) {
            Py_SETREF(row->excerpt, runs_excerpt(request->store, sighting));
        }
        if (row->excerpt == NULL || add_struct(&row->sightings, sighting) < 0) {
            return NULL;
        }
    }
    return report_of("cause", Py_NewRef(row->runs), Py_BuildValue("[O]", row));
}

static PyObject *compare_runs(Request *request) {
    PyObject *first = runs_find(field(request->all, "runs"), request->operands[0]);
    PyObject *second = first ? runs_find(field(request->all, "runs"), request->operands[1]) : NULL;
    OWNED before = second ? rows_of(request, first) : NULL;
    OWNED after = before ? rows_of(request, second) : NULL;
    return after ? report_of("diff", Py_BuildValue("[OO]", first, second), summary_difference(before, after)) : NULL;
}

/* ---- The command line ---- */

typedef struct {
    const char *name, *operands;
    int count;                          /* How many operands the action takes; -1 for any. */
    PyObject *(*run)(Request *request); /* Gives a report, or None. */
} Action;

static const Action actions[] = {{"import", "PATH...", -1, import_all},
                                 {"list", "no operand", 0, list_causes},
                                 {"show", "one SIGNATURE", 1, show_cause},
                                 {"diff", "two runs", 2, compare_runs}};

static const Action list_files = {"triage", "FILE...", -1, list_causes};

/* A word that is no action is a file, unless there is none such and it reads like a mistyped action. */
static const Action *action_named(const char *name) {
    OWNED names = PyList_New(0);
    for (size_t index = 0; index < COUNT_OF(actions); index++) {
        if (name != NULL && strcmp(actions[index].name, name) == 0) {
            return &actions[index];
        }
        (void)list_add(names, string_from(actions[index].name));
    }
    if (name != NULL && (strcmp(name, "-") == 0 || strpbrk(name, "./") != NULL || access(name, F_OK) == 0)) {
        return &list_files;
    }
    set_error("%s (the actions are %s)%s",
              name ? text_format("'%s' is neither a file nor an action", name) : "name a file or an action",
              text_join(names, ", "), name ? text_suggestion(name, names) : "");
    return NULL;
}

static int check_filters(Request *request) {
    bool is_known = request->event == NULL;
    for (int kind = 0; !is_known && event_names[kind] != NULL; kind++) {
        is_known = is_event(event_names[kind], request->event);
    }
    if (!is_known) {
        return fail(
            "--event must be BreakGraphError, FallbackError, GuardMiss, InnerError, Mismatch or Crash, not '%s'",
            request->event);
    }
    if (request->since != NULL) {
        OWNED any_date = call_python("datetime", "datetime", "iii", 1, 1, 1);
        OWNED parsed =
            any_date ? PyObject_CallMethod(any_date, "fromisoformat", "N", string_from(request->since)) : NULL;
        OWNED text = parsed ? PyObject_CallMethod(parsed, "strftime", "s", "%Y-%m-%dT%H:%M:%S") : NULL;
        if (text == NULL) {
            return fail("--since must be a date such as 2026-03-01, with or without a time, not '%s'", request->since);
        }
        request->since = bytes_of(text);
    }
    return request->rank ? parse_number(request->rank, "--rank", 0, &request->rank_number) : 0;
}

static int check_request(Request *request, const Action *action, const Option *options) {
    bool imports = action->run == import_all;
    for (; imports && options->name != NULL; options++) {
        if (options->text != &request->database && options->text != &request->run &&
            (options->text ? *options->text != NULL : *options->flag)) {
            return fail("import takes no %s", options->name);
        }
    }
    if ((action->count >= 0 && request->count != action->count) ||
        (imports && request->count == 0 && isatty(STDIN_FILENO))) {
        return fail("%s takes %s", action->name, action->operands);
    }
    if (action->run == compare_runs && request->run != NULL) {
        return fail("diff takes no --run");
    }
    if (request->is_storeless && request->database != NULL) {
        return fail("--db needs an action; 'sotdb triage import' keeps files in a store");
    }
    if (action->run != list_causes && (request->baseline.name != NULL || request->baseline.update)) {
        return fail("only list takes a baseline");
    }
    request->database = request->database || request->is_storeless ? request->database : "sotdb.db";
    if (check_filters(request) < 0 || (imports && check_unprotected(request->database, request->database) < 0)) {
        return -1;
    }
    if (!request->is_storeless) {
        protect_file(request->database, "the store");
    }
    for (int index = 0; request->is_storeless && index < request->count; index++) {
        protect_file(request->operands[index], "an input");
    }
    if (baseline_open(&request->baseline) < 0) {
        return -1;
    }
    return request->output != NULL ? check_writable(request->output) : 0;
}

static int carry_out(Request *request, const Action *action) {
    bool imports = action->run == import_all;
    request->store = store_open(request->database, imports || request->is_storeless);
    if (request->store != NULL && request->is_storeless) {
        Py_XDECREF(import_all(request));
    }
    OWNED all = !PyErr_Occurred() && !imports ? runs_load(request->store) : NULL;
    if (all != NULL) {
        (void)field_set(request->all = all, "sightings", summary_fold(field(all, "sightings")));
    }
    OWNED report = PyErr_Occurred() ? NULL : action->run(request);
    database_close(request->store);
    if (report == NULL || (!imports && (baseline_mark(&request->baseline, report) < 0 ||
                                        report_write(report, request->format, request->output) < 0))) {
        return baseline_conclude(&request->baseline, NULL, triage_failure());
    }
    return baseline_conclude(&request->baseline, report, request->status);
}

int triage_main(int argc, char **argv) {
    Request request = {.rank_number = -1};
    const Option options[] = {
        {"--db", "FILE", "The store (default sotdb.db).", .text = &request.database},
        {"--run", "NAME", "Import as this run, in place of those that the paths suggest; or look at it alone.",
         .text = &request.run},
        {"--rank", "N", "Only what this rank met.", .text = &request.rank},
        {"--event", "NAME", "Only BreakGraphError, FallbackError, GuardMiss, InnerError, Mismatch or Crash.",
         .text = &request.event},
        {"--reason", "TEXT", "Only causes whose reason has this text.", .text = &request.reason},
        {"--translator", "NAME", "Only those of sotdb, dynamo or paddle.", .text = &request.translator},
        {"--file", "TEXT", "Only those in files whose path has this text.", .text = &request.file},
        {"--since", "DATE", "Only those first seen at or after this date or time.", .text = &request.since},
        {"--format", "FORMAT", REPORT_FORMATS_HELP, .text = &request.format_name, CHOICES(report_formats)},
        {"-o", "FILE", "Write the report to a file.", .text = &request.output},
        BASELINE_OPTIONS(request.baseline),
        {NULL},
    };
    int status = options_parse(options, false, argc, argv, &request.count);
    if (status >= 0) {
        return status;
    }
    const Action *action = action_named(request.count > 0 ? argv[0] : NULL);
    request.is_storeless = action == &list_files;
    request.operands = request.is_storeless ? argv : argv + 1;
    request.count -= !request.is_storeless;
    const ReportFormat *format = request.format =
        action ? report_format_named(report_formats, request.format_name ? request.format_name : "text") : NULL;
    if (format == NULL || check_request(&request, action, options) < 0 ||
        html_check_destination(format, request.output) < 0) {
        return usage_error();
    }
    PyGC_Disable(); /* There are many small dicts, and no cycles. */
    return carry_out(&request, action);
}
