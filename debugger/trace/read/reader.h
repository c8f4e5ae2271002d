/* debugger/trace/read/reader.h: reads a recording. docs/formats.md has the format.
 *
 * A recording is a folder with one *stream* for each process: a subfolder of numbered slices. Opening one runs none of
 * its code, and needs neither the framework nor the source files. Every call needs the GIL. A PyObject that is returned
 * is a new reference to plain data, or NULL with an error set. Times are seconds since the epoch. */
#pragma once

#include "debugger/target/journal.h"

typedef struct Playback Playback;

/* In place of an index: there is no such thing. */
#define NOWHERE UINT32_MAX

/* A place in a stream. Both count from 1. `event` decides unless it is 0; with both 0, the place is the last. */
typedef struct {
    long instruction;
    long event;
} RecordedPosition;

/* A list of the folders (str) of the streams at `path`, by rank and then by the time that they began. A stream, or one
 * of its slices, gives just that stream. A stream is copied by copying the files in its folder. */
PyObject *playback_streams(const char *path);

/* Opens one stream, even if it is cut off or damaged. NULL with an error set if nothing of it can be read. */
Playback *playback_open(const char *stream);

/* These two open a stream sparsely, with memory that grows with its causes and not with its events. Both support
 * playback_facts() and playback_source(). playback_open_causes() is for playback_cause_totals(). playback_open_at() is
 * for playback_seek() to `*position`, which it rewrites for that purpose; its playback_graphs() are the few there. */
Playback *playback_open_causes(const char *stream, int most_steps);
Playback *playback_open_at(const char *stream, RecordedPosition *position);

/* Opens the stream that the trace writer is writing. */
Playback *playback_open_live(void);

void playback_close(Playback *playback);

/* {"format": int, "path", "sotdb", "python", "platform", "host", "pid": int, "rank": int or None, "world_size": int or
 *  None, "argv": [str], "folder", "masked", "packages": {name: version}, "began": float, "ended": float (the last time
 * known), "instructions": int, "events": int, "steps": int, "bytes": int, "cut_off": bool (the process did not close
 * it), "unknown_records": int, "dropped_instructions": int (by the cap), "problems": [a sentence for each thing that is
 * cut off, damaged, missing or dropped], "kernel": None, or {"name", "library", place, "time", "instruction"} for a
 * native kernel that never returned} */
PyObject *playback_facts(Playback *playback);

/* Borrowed: the totals of the whole stream; or NULL with an error set. */
const CauseTotals *playback_cause_totals(Playback *playback);

/* When a cause was met. */
typedef struct {
    RecordedPosition first;
    double first_time, last_time;
    PyObject *steps; /* A new list of (step, count) for the first steps that met it; or NULL with an error set. */
} RecordedHistory;

/* `first` is the first event of a cause among those totals, or a copy of it. */
RecordedHistory playback_cause_history(Playback *playback, const EventRecord *first);

/* The finished graphs, oldest first, as entries for graph_entry_part() (debugger/target/journal.h), which may be kept
 * after the playback is closed. A summary also has "step" and "time". */
PyObject *playback_graphs(Playback *playback);

/* The recorded text of a source file as a list of lines, or None. */
PyObject *playback_source(Playback *playback, PyObject *file);

/* Moves to a position, and fills in a target that answers for it until the next move: frames with their routines
 * (source and instructions), locals, stack and the graph so far. Returns -1 with an error set if it is not there. */
int playback_seek(Playback *playback, RecordedPosition position, Target *target);

/* The index of the thread at the current position, or NOWHERE. */
uint32_t playback_thread(const Playback *playback);

/* Reads every DETAIL record, so that `problems` names all damage. */
void playback_check(Playback *playback);

static inline double seconds_of(uint64_t nanoseconds) {
    return (double)nanoseconds / 1e9;
}

/* What is known of a stream as soon as it is open. All of it is borrowed. */
typedef struct {
    const char *path;
    PyObject *process;     /* Those of playback_facts() that describe the process, such as "pid", "host" and "rank". */
    PyObject *problems;    /* A list of those that have been found so far. */
    uint64_t began, ended; /* In nanoseconds since the epoch. */
    uint64_t instructions;
} TraceOverview;

TraceOverview trace_overview(const Playback *playback);

/* ---- Going through a stream ----
 *
 *     TraceItem item;
 *     for (TraceIterator all = {playback, TRACE_GRAPH | TRACE_EVENT}; trace_next(&all, &item);) { ... }
 *
 * The threads come first, then the steps, then the calls, then the graphs, hits and events as they happened, and last
 * the kernels. Single instructions are not among them: playback_seek() goes to one. */

typedef enum {
    TRACE_THREAD = 1,
    TRACE_STEP = 2,
    TRACE_CALL = 4,
    TRACE_GRAPH = 8, /* A graph has been recorded. */
    TRACE_HIT = 16,  /* A cached graph has been run. */
    TRACE_EVENT = 32,
    TRACE_KERNEL = 64,
    TRACE_ALL = 127,
} TraceKind;

typedef struct {
    uint64_t first_instruction, instructions;
    long graphs, hits, breaks, fallbacks, misses;
} StepTotals;

/* Objects are borrowed, and are a str or None. Indices count from 0, and times are nanoseconds since the epoch. A
 * member that does not apply to the kind is 0 or NULL. */
typedef struct {
    TraceKind kind;
    uint32_t index; /* Among those of its kind. For a hit, that of its graph, or NOWHERE. */
    uint32_t thread, step;
    PyObject *name;        /* Of a thread or a kernel, or of what a step or a call called. */
    uint64_t began, ended; /* The second is 0 if it is not known. A graph, a hit or an event has only the first. */
    uint64_t call_began;   /* For those three: when the call began that it happened in. */
    uint64_t instruction;  /* For those and a kernel: how many instructions came before it. */
    /* A step: */
    bool has_call, is_finished;
    const StepTotals *totals;
    /* A call: */
    PyObject *translator;
    int nesting;
    bool begins_step;
    /* A kernel: */
    PyObject *library;
} TraceItem;

/* Start from {playback, kinds}. */
typedef struct {
    Playback *playback;
    unsigned kinds;       /* The TraceKinds that are wanted. */
    uint64_t done, total; /* How far it has come, for showing progress. */
} TraceIterator;

/* Fills in the next item, or returns false at the end. It cannot fail. */
bool trace_next(TraceIterator *iterator, TraceItem *item);

/* A new dict that says more of a step, an event, or the graph of a TRACE_GRAPH or a TRACE_HIT. Otherwise it is empty.
 */
PyObject *trace_describe(Playback *playback, const TraceItem *item);
