/* debugger/trace/write/trace_writer.h: writes down what the translators do.
 *
 * The writer has two uses. For `sotdb record` it writes a recording to disk. At a live prompt it writes the same bytes
 * to memory, as *history*, which is what lets a live stop step backwards. writer.h explains how it works.
 *
 * Every call needs the GIL and no pending exception, and leaves none. Nothing here can fail the program. */
#pragma once

#include "debugger/target/costs.h"
#include "debugger/target/target.h"

/* Makes the trace writer the session's TraceSink. `clean_stream` masks the secrets in a stream on disk, which takes a
 * reader; see writer_clean(). */
void writer_initialize(int (*clean_stream)(const char *folder));

/* Whether anything is being written down. The reports below do nothing otherwise. */
bool writer_is_on(void);

/* Records this process, and those that it starts, beneath `folder`. A stream begins with the process's first
 * translation. Returns -1 with an error set if the folder, or one of the SOTDB_RECORD_ variables, will not do. */
int writer_record_to(const char *folder);

/* Whether writer_record_to() has succeeded. */
bool writer_is_recording(void);

/* Starts or stops keeping history in memory. While a recording is being made, the recording serves as history. */
void writer_keep_history(bool keep);

/* Whether each operation's result must be examined for NaNs, even if that means translating cached code again. */
bool writer_wants_operations(void);

/* Ends the stream, as happens by itself when Python exits. Needs no GIL. */
void writer_close(void);

/* If a secret has been learned since the stream was last clean, closes the stream and masks the secret throughout.
 * Needs Python, and is called at exit. */
void writer_clean(void);

/* Has our own translator report to the trace writer, or not. (debugger/trace/write/follow_native.c) */
void writer_follow_native(bool follow);

/* ---- Reports, as in debugger/session/reports.h ---- */

/* Opens a translation in the stream. Safe to call for one that is under way, or that is open already. */
void writer_began(Target *target);
void writer_ended(Target *target);
void writer_event(Target *target, const EventRecord *event, PyObject *subject);
void writer_charge(long cause, CostKind kind, double amount);
void writer_exception(Target *target, PyObject *exception);
void writer_called(const TargetType *type);
void writer_kernel(const char *name, const char *library, bool enters);

/* For a translator other than our own. (debugger/trace/write/follow_target.c) */
void writer_step(Target *target, const TargetStep *step);
void writer_operation(Target *target, const char *name);
void writer_constraint(Target *target, long index);
void writer_graph(Target *target, PyObject *graph);

/* ---- Looking back ---- */

/* Freezes the stream, so that the past of a stopped translation can be read, and returns that translation's number.
 * Returns 0, with an error set, if it has no past. Until writer_release(), other threads wait. */
uint64_t writer_hold(Target *target);
void writer_release(void);
