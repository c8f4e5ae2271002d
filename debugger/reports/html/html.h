/* debugger/reports/html/html.h: a report as one web page that needs no network.
 *
 * The page (page/) is fixed, and reads the report from one block of JSON. So none of the program's text is ever part of
 * its markup. Those functions that return an int give -1 with an exception set on failure. */
#pragma once

#include "debugger/reports/report.h"

/* Prints a report of causes as the page, with whichever of "title", "timeline" and "details" the report has. */
int html_show(PyObject *report);

/* Fails if `format` is HTML and, for want of a `path`, would be written to a terminal. */
int html_check_destination(const ReportFormat *format, const char *path);

/* Adds a title, a timeline and details (graphs, source and bytecode) to a report that was built from `cause_totals`. */
int html_add_details(PyObject *report, const CauseTotals *cause_totals, PyObject *title);

/* A new callable that takes a title and gives the whole page as a str. The work is put off until it is called, and
 * `cause_totals` need not last until then. */
PyObject *html_deferred(PyObject *report, const CauseTotals *cause_totals);
