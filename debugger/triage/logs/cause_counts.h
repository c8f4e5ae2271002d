/* debugger/triage/logs/cause_counts.h: counts what the parsers find in one log, in memory that does not grow with its
 * size. */
#pragma once

#include "debugger/reports/cause.h"
#include "debugger/triage/logs/line_prefix.h"

enum { RECORD_LIMIT = 1 << 20, CAUSES_LIMIT = 20000, SIGHTINGS_LIMIT = 500000 };

/* One record of a log: the lines that tell of one thing, without their prefixes. */
typedef struct {
    Buffer text;
    size_t size; /* What `text` would hold if it had no limit; 0 if the record is closed. */
    LogLine first;
    long last_line;
} Record;

typedef struct {
    StringView file, function, statement;
    int line; /* 0 if it is not known. */
} Place;

/* A log may tell of one event in several ways, its *witnesses*. Each is counted alone, and the greatest count is
 * used. */
typedef enum { WITNESS_RECORD, WITNESS_WARNING, WITNESS_ERROR, WITNESS_SUMMARY, WITNESS_COUNT } Witness;

/* One event that a parser has found. The members mean what those of a cause do (debugger/reports/cause.h). */
typedef struct {
    EventKind kind;
    const char *translator, *reason;
    StringView message, hint, advice, detail, source, old_value, new_value, dimension, identity;
    Place place;
    StringView frames; /* Text that holds the stack as a traceback does. */
    bool innermost_first, at_function, fatal, incidental;
    /* The finding comes from a line that is cut off, so it counts only if its change is known already. */
    bool is_doubtful;
    Witness witness;
    long repeats; /* How many events the finding stands for, less one. */
} Finding;

typedef struct {
    PyObject *numbers; /* The key of a cause, a sighting, a consequence or a change -> its number. */
    PyObject *causes;  /* A list of (cause, excerpt, the excerpt's whole size, whether its statement is known). */
    struct SightingCounts *sightings;
    long sighting_count, step_count;
    size_t excerpt_bytes;
    long dropped;                     /* Findings past the limits. */
    long unreadable, unreadable_line; /* Records that gave nothing, and where the first is. */
    Buffer key;
} CauseCounts;

/* Counts a finding. Returns the number of its cause, or -1 if it was not counted. Only lack of memory sets an error. */
long counts_add(CauseCounts *cause_counts, const Record *record, const Finding *finding);

/* Lists something that a cause led to, once. A fatal consequence makes the cause fatal. Does nothing if `cause` is -1.
 */
void counts_add_consequence(CauseCounts *cause_counts, long cause, const Finding *finding);

/* Takes the last consequence off the list if it has this reason, since a later record has shown it to be untrue. */
void counts_retract_consequence(CauseCounts *cause_counts, long cause, const char *reason);

/* What is known of a line: that it breaks; that its break gives a value, or a size, which came out of an array. */
typedef enum { MARK_BREAKS, MARK_GIVES_VALUE, MARK_GIVES_SIZE } LineMark;

/* The cause that first put this mark on the line, or -1. If none has, `cause` does, unless it is -1. */
long counts_mark(CauseCounts *cause_counts, LineMark mark, Place place, long cause);

/* Counts a record that was not understood. */
void counts_skip(CauseCounts *cause_counts, const Record *record);

/* A new list of sightings (cause.h), in the order of the log. `written` is when the log last changed. */
PyObject *counts_sightings(const CauseCounts *cause_counts, time_t written);

void counts_clear(CauseCounts *cause_counts);

/* Parses the next `File "...", line N, in NAME` of a traceback's text, with its statement. False at the end. */
bool frames_next(StringView *frames, Place *place);

/* The last frame in a traceback's text; {0} if there is none. */
Place frames_last(StringView frames);

/* Whether a place is in model code (debugger/target/user_place.h). A log shows a wrapper only by its name. */
bool place_is_model_code(Place place);

/* A GuardMiss with no place, as guard_words() reads the guard. */
Finding finding_of_guard(StringView guard, const char *translator);
