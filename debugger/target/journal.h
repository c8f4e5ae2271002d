/* debugger/target/journal.h: what has happened so far: the latest events and graphs, and totals by root cause. */
#pragma once

#include "debugger/target/target.h"

/* At least this many of the latest events, and of the latest graphs, are kept. Totals cover all. */
enum { JOURNAL_KEEPS = 1000 };

/* A timeline stops growing at this length. */
enum { TIMELINE_KEEPS = 100000 };

/* Totals over some stretch of the program. Start from {0}. */
typedef struct CauseTotals {
    struct CauseTotals *next;
    PyObject *causes; /* cause -> {"first": its first event, "key": tuple, "count", "cached", "seconds"}; or NULL. */
    PyObject *graphs; /* A list of graph entries, or NULL. */
    /* [(step, its cause's first event, None) or (step, None, a graph's number)], without cached events; or NULL. */
    PyObject *timeline;
    long steps; /* Captured calls begun that no other encloses. */
    long calls; /* Translations begun. */
    long dropped_graphs, dropped_operations;
    double dropped_seconds;
} CauseTotals;

/* Covers the whole session. */
extern CauseTotals session_totals;

/* Between these two calls, all is counted in `cause_totals` as well. Follow each call with control_refresh(). */
void journal_open(CauseTotals *cause_totals);
void journal_close(CauseTotals *cause_totals);
void cause_totals_clear(CauseTotals *cause_totals);

/* Whether any totals besides the session's are open. */
bool journal_is_wanted(void);

/* Records an event, and sets its `cause`. The record is a dict: "number", "event", "reason", "translator", "message",
 * "hint", "detail", a place, "end_line", "column", "end_column", "source", "old", "new", "dimension", "cached",
 * "consequence", "at_function", and "stack", a list of (function, file, line) from the innermost frame out. */
PyObject *journal_add_event(Target *target, TargetEvent *event);
void journal_add_graph(const TargetType *type, PyObject *graph);
void journal_add_call(void);
void journal_add_step(void);

/* Adds to the cost of a cause. */
void journal_charge(long cause, double seconds);

/* For a recording, which keeps its own: a new record that is kept nowhere; what tells an event's cause from others;
 * and a way to put its records and totals in place of the session's. */
PyObject *journal_describe(const char *translator, const TargetEvent *event, PyObject *stack);
PyObject *journal_cause_key(const char *translator, const TargetEvent *event);
void journal_show(PyObject *records, const CauseTotals *cause_totals);

/* A borrowed list of records, oldest first; or NULL. */
PyObject *journal_events(void);

/* A graph entry pairs a graph with the target type that can read it. */
PyObject *graph_entry(const TargetType *type, PyObject *graph);
const TargetType *graph_entry_type(PyObject *entry);
PyObject *graph_entry_part(PyObject *entry, GraphPart part);
