/* debugger/reports/report.h: one row per root cause, as data and in each format that `--format` offers. */
#pragma once

#include "debugger/support/atomic_file.h"
#include "debugger/target/journal.h"
#include "debugger/trace/read/reader.h"

enum { CAUSES_FORMAT_VERSION = 1 };

/* A *report* is a dict with the keys of the JSON report, whose "causes" is a list of Cause (cause.h). This gives a new
 * one, with its causes ranked. */
PyObject *report_build(const CauseTotals *cause_totals);

/* A new dict of a report as plain data. */
PyObject *report_data(PyObject *report);

/* A new list of the causes in a recording, ranked and without signatures. */
PyObject *report_recorded_causes(Playback *playback);

/* Says a report as text: that of a run, or one of triage's, which has a "kind". */
int report_show(PyObject *report);
void report_show_consequences(PyObject *consequences);

/* Says any plain data as JSON. */
int report_show_json(PyObject *report);

typedef struct {
    const char *name;
    int (*show)(PyObject *report);
} ReportFormat;

/* Looks a format up in a table that ends with a NULL name. Returns NULL with an error that lists the known ones. */
const ReportFormat *report_format_named(const ReportFormat *formats, const char *name);

/* The formats of a report of causes. */
extern const ReportFormat report_formats[];
#define REPORT_FORMATS_HELP "text, json, sarif or html."

/* A new report of the session so far, with all that `format` can show. */
PyObject *report_of_session(const ReportFormat *format);

/* Writes a report to the file at `path`, or to standard output if that is NULL. */
int report_write(PyObject *report, const ReportFormat *format, const char *path);
