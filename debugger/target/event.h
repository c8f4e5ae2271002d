/* debugger/target/event.h: an event, which is a break, a fallback, an error, a guard miss or a mismatch, of any
 * translator.
 *
 * A target makes the event and reports it (debugger_event). The journal completes it and masks its secrets. From then
 * on the event is shared, so whoever needs it changed makes a copy. Recordings, reports and logs give the same struct.
 * debugger/support/structs.h explains the tables. */
#pragma once

#include "debugger/code/routine.h"
#include "debugger/support/structs.h"
#include "vm/reasons.h" /* Only for EventKind: every translator's events are of these kinds. */

/* The forms in which events and causes are plain data. */
enum {
    IN_ADAPTER = 1 << 0, /* An event as a Python adapter reports it. */
    IN_EXPORT = 1 << 1,  /* An event of `sotdb export`. */
    IN_REPORT = 1 << 2,  /* A cause of `sotdb explain`. */
    IN_STORE = 1 << 3,   /* A cause as triage stores it, and all that triage reads of a report or a bundle. */
    IN_TRIAGE = 1 << 4,  /* A cause with its totals, in triage's reports and in a bundle. */
    IN_CAUSES = IN_REPORT | IN_STORE | IN_TRIAGE,
    IN_ALL = IN_ADAPTER | IN_EXPORT | IN_CAUSES,
};

/* One more kind, which no translator reports: triage learns of it from a log or from the end of a recording. */
#define EVENT_CRASH EVENT_KIND_COUNT

/* By kind, the crash included, and then NULL. */
extern const char *const event_names[];

/* Which events of one reason share a root cause. */
typedef enum {
    GROUP_BY_LINE,    /* The same file and line: breaks, fallbacks, guards on values. */
    GROUP_BY_CHANGE,  /* The same dimension, old value and new value: shapes and dtypes. */
    GROUP_BY_SETTING, /* The same source: global state. */
} Grouping;

// clang-format off
#define LOCATION_FIELDS(X)                                                                                             \
    X(NAME,   file,     "file",     IN_ALL)                                                                            \
    X(NUMBER, line,     "line",     IN_ALL)                                                                            \
    X(NAME,   function, "function", IN_ALL)                                                                            \
    X(NAME,   module_class, "module_class", IN_EXPORT | IN_CAUSES | IF_PRESENT) /* These two: see modules.h. */        \
    X(TEXT,   module,   "module",   IN_EXPORT | IN_CAUSES | IF_PRESENT)                                                \
    X(NUMBER, count,    "count",    IN_TRIAGE | IF_PRESENT) /* Among the places of a cause: how often it was there. */

#define EVENT_FIELDS(X)                                                                                                \
    X(COUNT,  number,      "number",      IN_EXPORT)  /* Counts a session's events, or a recording's, from 1. */       \
    X(NAMED(EventKind, event_names), kind, "event", IN_ALL)                                                            \
    X(NAME,   reason,      "reason",      IN_ALL)     /* Never absent: a stable name, in the translator's words. */    \
    X(NAME,   translator,  "translator",  IN_EXPORT | IN_CAUSES)                                                       \
    X(NAME,   file,        "file",        IN_ALL)     /* For a guard miss, the place is where the guard was made. */   \
    X(NUMBER, line,        "line",        IN_ALL)                                                                      \
    X(NAME,   function,    "function",    IN_ALL)                                                                      \
    X(NAME,   module_class, "module_class", IN_EXPORT | IN_CAUSES | IF_PRESENT) /* These two: see modules.h. */        \
    X(TEXT,   module,   "module",   IN_EXPORT | IN_CAUSES | IF_PRESENT)                                                \
    X(TEXT,   message,     "message",     IN_ALL)                                                                      \
    X(TEXT,   hint,        "hint",        IN_ALL)                                                                      \
    X(TEXT,   advice,      "advice",      IN_ADAPTER) /* The framework's own, which the hint then takes in. */         \
    X(TEXT,   detail,      "detail",      IN_ALL)     /* Names the culprit or the failed guard. */                     \
    X(NUMBER, end_line,    "end_line",    IN_ADAPTER | IN_EXPORT | IN_REPORT) /* These three are as in a Span. */      \
    X(NUMBER, column,      "column",      IN_ADAPTER | IN_EXPORT | IN_REPORT)                                          \
    X(NUMBER, end_column,  "end_column",  IN_ADAPTER | IN_EXPORT | IN_REPORT)                                          \
    X(TEXT,   source,      "source",      IN_ALL)     /* What a failed guard read. The next two are its change. */     \
    X(TEXT,   old_value,   "old",         IN_ALL)                                                                      \
    X(TEXT,   new_value,   "new",         IN_ALL)                                                                      \
    X(NUMBER, dimension,   "dimension",   IN_ALL)     /* Of a shape that changed. */                                   \
    X(FLAG,   cached,      "cached",      IN_EXPORT)  /* Met again in cached code. */                                  \
    X(FLAG,   consequence, "consequence", IN_EXPORT)  /* It only follows from `cause`; see debugger_event(). */        \
    X(FLAG,   at_function, "at_function", IN_ALL)     /* The place is only where the function starts. */               \
    /* No cause in itself where another is known: a frame with nothing to compile, or a launcher's complaint. */       \
    X(FLAG,   incidental,  "incidental",  IN_ADAPTER | IN_STORE | IN_TRIAGE)                                           \
    X(FLAG,   forecast,    "forecast",    IN_EXPORT | IN_CAUSES | IF_PRESENT) /* `translator` itself did not run. */   \
    /* For a forecast break: FILE:LINE of the one that keeps the translator from getting this far. */                  \
    X(TEXT,   hidden_behind, "hidden_behind", IN_ALL | IF_PRESENT)                                                     \
    X(LIST(Location), stack, "stack",     IN_ALL)                /* From the innermost frame out. */                   \
    X(ENUM(Grouping), grouping, "grouping", IN_EXPORT)                                                                 \
    X(COUNT,  cause,       NULL,          0)          /* The number of its root cause, from 1. */
// clang-format on

/* A line of the program, such as a frame of a stack. */
DECLARE_STRUCT(Location, LOCATION_FIELDS);

DECLARE_STRUCT(EventRecord, EVENT_FIELDS);

/* A new location, which takes its own references. Either str may be NULL or None. */
Location *location_new(PyObject *file, long line, PyObject *function);

/* A new event, or NULL with an error set. `message` and `hint` may be NULL. */
EventRecord *event_new(EventKind kind, const char *reason, const char *message, const char *hint);

/* A new location of the event itself. */
Location *event_location(const EventRecord *event);

Span event_span(const EventRecord *event);
void event_set_span(EventRecord *event, Span span);

bool event_has_reason(const EventRecord *event, Reason reason);

/* Whether the event is at the line that constrained a size. Its stack is then that line's, from an earlier time. */
bool event_is_at_constraint(const EventRecord *event);

/* The one of our own translator's reasons that has this name, or REASON_NONE. */
Reason reason_named(const char *name);

/* How the events of one of our own reasons are grouped. */
Grouping reason_grouping(Reason reason);

/* The second learns too, and masks the event in place. It returns -1 with an error set on failure. */
void event_learn_secrets(const EventRecord *event);
int event_mask_secrets(EventRecord *event);
