/* debugger/trace/read/playback.h: reads a recording. docs/formats.md has the format.
 *
 * A recording is a folder with one *stream* for each process: a subfolder of numbered slices. Opening one runs none of
 * its code, and needs neither the framework nor the source files. Every call needs the GIL. A PyObject that is returned
 * is a new reference to plain data, or NULL with an error set. Times are seconds since the epoch. */
#pragma once

#include "debugger/target/journal.h"

typedef struct Playback Playback;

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

/* For one cause among those totals, adds to `row` its "rank", its "last_time", the "time", "instruction" and "number"
 * of its first event, and "steps": [(step, count)] for the first steps that met it. */
int playback_add_history(Playback *playback, PyObject *totals, PyObject *row);

/* The finished graphs, oldest first, as entries for graph_entry_part() (debugger/target/journal.h), which may be kept
 * after the playback is closed. A summary also has "step" and "time". */
PyObject *playback_graphs(Playback *playback);

/* The recorded text of a source file as a list of lines, or None. */
PyObject *playback_source(Playback *playback, PyObject *file);

/* Moves to a position, and fills in a target that answers for it until the next move: frames with their routines
 * (source and instructions), locals, stack and the graph so far. Returns -1 with an error set if it is not there. */
int playback_seek(Playback *playback, RecordedPosition position, Target *target);
