/* debugger/trace/write/trace_writer.h: writes down what the translators do: into a recording, or else into memory, so
 * that a live stop has a past.
 *
 * Every call needs the GIL and no pending exception, and leaves none. Nothing here can fail the program. */
#pragma once

#include "debugger/target/target.h"

/* Whether anything is being written down. The reports below do nothing otherwise. */
extern bool writer_is_on;

/* Records this process, and those that it starts, beneath `folder`. A stream begins with the process's first
 * translation. Returns -1 with an error set if the folder, or one of the SOTDB_RECORD_ variables, will not do. */
int writer_record_to(const char *folder);

/* Whether that has been done. */
bool writer_is_recording(void);

/* Starts or stops keeping the latest past in memory. A recording takes its place. */
void writer_keep_history(bool keep);

/* Whether each operation's result must be examined for NaNs, even if that means translating cached code again. */
bool writer_wants_operations(void);

/* Ends the stream, as happens by itself when Python exits. It needs no GIL. */
void writer_close(void);

/* Closes the stream and masks what has turned out to be a secret since it was written, if anything has. It needs
 * Python, and is called at exit. */
void writer_clean(void);

/* Has our own translator report to the trace writer, or not. (debugger/trace/write/follow_native.c) */
void writer_follow_native(bool follow);

/* ---- Reports, as in debugger/target/target.h ---- */

/* It may also be called for a translation that is under way, and does nothing if it has been. */
void writer_began(Target *target);
void writer_ended(Target *target);
/* `stack` is that of the journal's record. */
void writer_event(Target *target, const TargetEvent *event,
                  PyObject *record); /* The journal's, whose texts are masked. */
void writer_charge(long cause, double seconds);
void writer_exception(Target *target, PyObject *exception);
void writer_called(const TargetType *type);
void writer_kernel(const char *name, const char *library, bool enters);

/* For a translator other than our own. (debugger/trace/write/follow_target.c) */
void writer_step(Target *target, const TargetStep *step);
void writer_operation(Target *target, const char *name);
void writer_graph(Target *target, PyObject *graph);

/* ---- Looking back ---- */

/* Writes down the state of a translation that has stopped, and gives its number in the stream; or 0 with an error set
 * that says why it has no past. Until writer_release(), the stream does not change, and other threads wait. */
uint64_t writer_hold(Target *target);
void writer_release(void);
