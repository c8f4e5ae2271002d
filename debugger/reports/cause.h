/* debugger/reports/cause.h: the plain data that triage passes around.
 *
 * A *cause* is a dict with those keys of a report's row (docs/formats.md) that say what happened and where, and:
 *   "statement"    the text of its line, without indentation or comment
 *   "occurrence"   how many lines above it have that text in a function of that name; None unless the file was read
 *   "at_function"  the place is only where the function starts
 *   "identity"     what classes a native crash, wherever it was called from
 *   "fatal"        it ended the process
 *   "incidental"   it is what a launcher or another rank says when a process fails
 *
 * A *sighting* is a dict that says how often one process met a cause: "cause", "rank", "count", "first_seen" and
 * "last_seen". One from a log has "excerpt", "excerpt_size", "first_line" and "last_line"; one from a recording has
 * "position" and "time". Both have "steps", as "STEP:COUNT STEP:COUNT", for the first STEPS_LIMIT steps in which it was
 * met; in a log, a step is a compilation. The store adds "run" and "input". A PyObject that is returned is new, or NULL
 * with an error set. */
#pragma once

#include "debugger/support/string_view.h"
#include "debugger/target/target.h"

#define CRASH_EVENT "Crash"

/* Past these, text, stacks and lists of consequences are cut. */
enum { FIELD_LIMIT = 1000, STACK_LIMIT = 32, CONSEQUENCES_LIMIT = 32, STEPS_LIMIT = 200 };

/* Whether a row has a known event and a reason. */
bool cause_is_valid(PyObject *row);

/* A cause from a row that may come from anywhere: a value of the wrong type is left out. */
PyObject *cause_from(PyObject *row);

/* A row for the "consequences" of another. */
PyObject *consequence_from(PyObject *cause);

/* Sets "statement" and "occurrence" from the lines of the cause's file, a list of str. `occurrences` is a dict, empty
 * at first, by which the causes of one report go through each file only once. Returns -1 on failure. */
int cause_note_statement(PyObject *cause, PyObject *lines, PyObject *occurrences);

Grouping cause_grouping(const char *reason);

/* An InnerError or a crash. */
bool event_is_error(const char *event);

/* From 0 for a crash, through inner errors, fallbacks and breaks, to guard misses; -1 for no event at all. */
int event_order(const char *event);

/* Steals both times. A rank of -1 is none. */
PyObject *sighting_new(PyObject *cause, long rank, long count, PyObject *first_seen, PyObject *last_seen);

/* The dict or list under `key` of `table`, which `make` supplies if there is none. Borrowed; NULL on failure. */
PyObject *table_entry(PyObject *table, PyObject *key, PyObject *(*make)(void));
PyObject *new_list(void);
PyObject *new_set(void);

/* A sorted list of the items of `iterable`. */
PyObject *sorted_list(PyObject *iterable);
