/* debugger/reports/cause.h: what reports and triage pass around: causes, and sightings of them.
 *
 * A *cause* is one row of a report: an event that stands for all those with the same root, and their totals. A
 * *sighting* says how often one process met a cause. Sightings share their causes, and causes their events, so whoever
 * needs one changed makes a copy. debugger/support/structs.h explains the tables, and debugger/target/event.h the
 * forms. An object that is returned is new, or NULL with an error set. */
#pragma once

#include "debugger/support/string_view.h"
#include "debugger/target/target.h"

/* Past these, text, stacks and lists of consequences are cut. */
enum { FIELD_LIMIT = 1000, STACK_LIMIT = 32, CONSEQUENCES_LIMIT = 32, STEPS_LIMIT = 200 };

/* How a cause compares with a baseline or with an earlier run, in the order of a diff's rows. */
typedef enum { BASELINE_NONE, BASELINE_NEW, BASELINE_ABSENT, BASELINE_UPDATED, BASELINE_UNCHANGED } BaselineState;
extern const char *const baseline_state_names[];

// clang-format off
#define CONSEQUENCE_FIELDS(X)                                                                                          \
    X(NAME,   event,    "event",    IN_CAUSES) /* The name of its kind. */                                             \
    X(NAME,   reason,   "reason",   IN_CAUSES)                                                                         \
    X(TEXT,   message,  "message",  IN_CAUSES)                                                                         \
    X(TEXT,   detail,   "detail",   IN_REPORT) \
    X(COUNT,  count,    "count",    IN_REPORT) \
    X(NAME,   file,     "file",     IN_CAUSES)                                                                         \
    X(NUMBER, line,     "line",     IN_CAUSES)                                                                         \
    X(NAME,   function, "function", IN_CAUSES)

#define CAUSE_FIELDS(X)                                                                                                \
    X(NAME,      signature,    "signature",    IN_REPORT | IN_TRIAGE)                                                  \
    X(COUNT,     count,        "count",        IN_REPORT | IN_TRIAGE)                                                  \
    X(COUNT,     cached_count, "cached_count", IN_REPORT)                                                              \
    X(REAL,      seconds,      "seconds",      IN_REPORT)                                                              \
    X(COUNT,     graphs,       "graphs",       IN_REPORT) /* Those that it made necessary. */ \
    X(LIST(Location), eager,   "eager",        IN_REPORT) /* Where it left code uncompiled. */ \
    X(INLINE(EventRecord), event, NULL,        IN_CAUSES) /* The first of its events. */                               \
    X(STATEMENT, statement,    "statement",    IN_CAUSES) /* Its line, without indentation or comment. */              \
    /* How many lines above it have that text in a function of that name. Absent unless the file was read. */          \
    X(NUMBER,    occurrence,   "occurrence",   IN_CAUSES)                                                              \
    X(STATEMENT, identity,     "identity",     IN_STORE | IN_TRIAGE) /* Classes a native crash, whoever called. */     \
    X(FLAG,      fatal,        "fatal",        IN_CAUSES) /* It raised in the program, or ended the process. */                       \
    X(LIST(Consequence), consequences, "consequences", IN_CAUSES)                                                      \
    X(DATA,      patch,        "patch",        IN_REPORT | IF_PRESENT) /* See cause_patches.h. */                      \
    X(DATA,      runs,         "runs",         IN_TRIAGE) /* A sorted list of str, as the next is of int. */           \
    X(NUMBER,    children, "child_processes", IN_REPORT | IF_PRESENT) /* How many of them met it. */ \
    X(DATA,      ranks,        "ranks",        IN_REPORT | IN_TRIAGE | IF_PRESENT)                                                              \
    X(NAME,      first_seen,   "first_seen",   IN_TRIAGE)                                                              \
    X(NAME,      last_seen,    "last_seen",    IN_TRIAGE)                                                              \
    X(LIST(Location), places,  "places",       IN_TRIAGE)                                                              \
    X(NAMED(BaselineState, baseline_state_names), baseline, "baseline", IN_REPORT | IN_TRIAGE | IF_PRESENT)            \
    X(NUMBER,    count_before, "count_before", IN_TRIAGE | IF_PRESENT) /* In a diff. */                                \
    X(LIST(Sighting), sightings, "sightings",  IN_TRIAGE | IF_PRESENT) /* In `triage show`, like the next. */          \
    X(DATA,      excerpt,      "excerpt",      IN_TRIAGE | IF_PRESENT) /* As runs_excerpt() gives it, even None. */

#define SIGHTING_FIELDS(X)                                                                                             \
    X(SHARED(Cause), cause, NULL,    0)                                                                                \
    X(NAME,   signature,    NULL,    0)         /* Set by signatures_assign(), for which the next is scratch. */       \
    X(DATA,   traits,       NULL,    0)                                                                                \
    X(NAME,   run,          "run",   IN_TRIAGE)                                                                        \
    X(NUMBER, rank,         "rank",  IN_TRIAGE)                                                                        \
    X(COUNT,  count,        "count", IN_TRIAGE)                                                                        \
    X(NUMBER, input,        NULL,    0)         /* Tells the file or stream that has it from others. */                \
    X(NAME,   path,         "path",  IN_TRIAGE) /* Of that input, if the sighting is from the store. */                \
    X(NAME,   first_seen,   NULL,    0)                                                                                \
    X(NAME,   last_seen,    NULL,    0)                                                                                \
    /* "STEP:COUNT STEP:COUNT", for the first STEPS_LIMIT steps that met it. In a log, a step is a compilation. */     \
    X(NAME,   steps,        NULL,    0)                                                                                \
    X(LIST(Consequence), led_to, NULL, 0)       /* The incidental failures that summary_fold() put down to it. */      \
    /* From a log: the lines of its first record, their text, and its size before it was cut. */                       \
    X(NUMBER, first_line,   "line",  IN_TRIAGE)                                                                        \
    X(NUMBER, last_line,    NULL,    0)                                                                                \
    X(TEXT,   excerpt,      NULL,    0)                                                                                \
    X(NUMBER, excerpt_size, NULL,    0)                                                                                \
    X(NUMBER, excerpt_id,   NULL,    0)         /* The store gives this in place of the text. */                       \
    /* From a recording: when it was first met, and where, as in a RecordedPosition. */                                \
    X(FLAG,   recorded,     NULL,    0)                                                                                \
    X(REAL,   time,         NULL,    0)                                                                                \
    X(COUNT,  instruction,  NULL,    0)                                                                                \
    X(COUNT,  event_number, NULL,    0)
// clang-format on

/* An event that a cause led to. */
DECLARE_STRUCT(Consequence, CONSEQUENCE_FIELDS);

DECLARE_STRUCT(Cause, CAUSE_FIELDS);
DECLARE_STRUCT(Sighting, SIGHTING_FIELDS);

/* ---- Causes ---- */

/* A cause that has only its event, to which it takes its own reference. */
Cause *cause_new(EventRecord *event);

/* What triage keeps of a cause (IN_STORE): within the limits, masked, and with a message if its reason has one. */
Cause *cause_trimmed(const Cause *whole);

/* Whether plain data has a known event and a reason. */
bool cause_data_is_valid(PyObject *row);

/* A trimmed cause from valid data that may come from anywhere: a value of the wrong type is left out. */
Cause *cause_from_data(PyObject *row);

/* A dict, with its keys in the order that format 1 has. */
PyObject *cause_to_data(const Cause *cause, Form form);

/* Masks a cause and its event in place. Returns -1 on failure. */
int cause_mask_secrets(Cause *cause);

/* Sets `statement` and `occurrence` from the lines of the cause's file, a list of str. `occurrences` is a dict, empty
 * at first, by which the causes of one report go through each file only once. Returns -1 on failure. */
int cause_note_statement(Cause *cause, PyObject *lines, PyObject *occurrences);

Grouping cause_grouping(const char *reason);

/* An InnerError or a crash. */
bool event_is_error(EventKind kind);

Consequence *consequence_of(const EventRecord *event);

/* Takes its own reference to `cause`. A rank of -1 is none. */
Sighting *sighting_new(Cause *cause, long rank, long count);

/* ---- Tables ---- */

/* The dict or list under `key` of `table`, which `make` supplies if there is none. Borrowed; NULL on failure. */
PyObject *table_entry(PyObject *table, PyObject *key, PyObject *(*make)(void));
PyObject *new_list(void);
PyObject *new_set(void);

/* A sorted list of the items of `iterable`. */
PyObject *sorted_list(PyObject *iterable);
