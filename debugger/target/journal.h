/* debugger/target/journal.h: what has happened so far: the latest events and graphs, and totals by root cause. */
#pragma once

#include "debugger/target/costs.h"
#include "debugger/target/target.h"

/* At least this many of the latest events, and of the latest graphs, are kept. Totals cover all. */
enum { JOURNAL_KEEPS = 1000 };

/* A timeline stops growing at this length. */
enum { TIMELINE_KEEPS = 100000 };

// clang-format off
#define CAUSE_TALLY_FIELDS(X)                                                                                          \
    X(SHARED(EventRecord), first, NULL, 0)                                                                             \
    X(COUNT, count,        NULL, 0)                                                                                    \
    X(COUNT, cached_count, NULL, 0)                                                                                    \
    X(COUNT, graphs,       NULL, 0) \
    X(FLAG,  fatal,        NULL, 0) \
    X(COUNT, children, NULL, 0) /* How many child processes met it. */ \
    X(DATA,  ranks, NULL, 0) /* A set of those that met it, in a report of several; or NULL. */ \
    X(REAL,  seconds,      NULL, 0)                                                                                    \
    X(DATA,  repeats,      NULL, 0) /* A dict from each journal_consequence_key() to how often it was met. */ \
    X(DATA,  consequences, NULL, 0) /* A dict from each journal_consequence_key() to its first event. */
// clang-format on

/* How often one root cause was met, and what it cost and led to. */
DECLARE_STRUCT(CauseTally, CAUSE_TALLY_FIELDS);

/* Totals over some stretch of the program. Start from {0}. */
typedef struct CauseTotals {
    struct CauseTotals *next;
    PyObject *causes; /* A dict from the number of each cause to its CauseTally; or NULL. */
    PyObject *graphs; /* A list of graph entries, or NULL. */
    /* [(step, a consequence or else its cause's first event, None) or (step, None, a graph's number)], without cached
     * events; or NULL. */
    PyObject *timeline;
    long steps; /* Captured calls begun that no other encloses. */
    long calls; /* Translations begun. */
    long dropped_graphs, dropped_operations;
    double dropped_seconds;
    double costs[COST_KIND_COUNT]; /* All that was charged, to any cause or to none. */
    bool is_whole_job;             /* These are the session's, with those of the job's other processes. */
    PyObject *unseen; /* In those, a list of what they lack, each as a noun phrase. See debugger/job/job.h. */
    struct {
        long processes, graphs, operations;
        double seconds;
    } elsewhere; /* What other processes recorded, which `graphs` does not hold. */
} CauseTotals;

/* Covers the whole session. */
extern CauseTotals session_totals;

/* Between these two calls, all is counted in `cause_totals` as well. Follow each call with control_refresh(). */
void journal_open(CauseTotals *cause_totals);
void journal_close(CauseTotals *cause_totals);
void cause_totals_clear(CauseTotals *cause_totals);

/* What the journal had when it was set aside. */
typedef struct {
    CauseTotals totals;
    PyObject *events;
    long event_count;
} JournalAside;

/* Between these two calls, events and totals start afresh. The second gives the fresh totals to `heard`. */
void journal_set_aside(JournalAside *aside);
void journal_take_back(JournalAside *aside, CauseTotals *heard);

/* Whether any totals besides the session's are open. */
bool journal_is_wanted(void);

/* Completes an event, as debugger_event() says, masks its secrets and keeps it. Returns -1 with an error set. */
int journal_add_event(Target *target, EventRecord *event, PyObject *subject);
void journal_add_graph(const TargetType *type, PyObject *graph);
void journal_add_call(void);
void journal_add_step(void);

/* As debugger_charge(). */
void journal_charge(long cause, CostKind kind, double amount);

/* For a recording, which keeps its own journal: a new tally with nothing counted, or NULL; what tells a consequence
 * from the others of its cause; and a way to put the recording's events and totals in place of the session's. */
CauseTally *cause_tally_new(EventRecord *first);
PyObject *journal_consequence_key(const EventRecord *event);
void journal_show(PyObject *records, const CauseTotals *cause_totals);

/* Counts a consequence under its key, or takes it back if `direction` is -1. Returns -1 with an error set. */
int cause_tally_fold(CauseTally *tally, PyObject *key, EventRecord *event, int direction);

/* A borrowed list of EventRecords, oldest first; or NULL. */
PyObject *journal_events(void);

/* Borrowed: the event with this number, or NULL if it is not kept; and the latest, or NULL. */
EventRecord *journal_event(long number);
EventRecord *journal_latest_event(void);

/* A graph entry pairs a graph with the target type that can read it. */
PyObject *graph_entry(const TargetType *type, PyObject *graph);
const TargetType *graph_entry_type(PyObject *entry);
PyObject *graph_entry_part(PyObject *entry, GraphPart part);
