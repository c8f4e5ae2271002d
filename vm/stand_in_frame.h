/* vm/stand_in_frame.h: real Python frames that stand in for the executor's.
 *
 * Native code looks at the interpreter's frames to place a warning, to find `locals()` or to build a traceback. The
 * executor's frames are not among them, so without help it would see the caller of the captured function.
 *
 * A *stand-in* is a tiny code object with the name, file and position of one instruction. All that it does is to
 * call back into C. To make a native call, we run the stand-in of the outermost frame, whose callback runs that of
 * the next, and so on; the innermost callback makes the call. Each stand-in is given a dict of its frame's locals.
 *
 * That costs a real frame for each of ours, so an operation of a graph gets a single stand-in with no locals, which
 * is enough to place a warning. The callback keeps any exception aside until the stand-ins have returned, because
 * the executor adds traceback entries itself as it unwinds. */
#pragma once

#include "vm/executor.h"
#include "vm/supervisor.h"

int stand_ins_initialize(void);

/* Makes `call` beneath a stand-in for each visible frame, each with its locals. */
Outcome native_call(Executor *executor, const Call *call);

/* Makes `call` beneath one stand-in, which has no locals. A new reference, or NULL with an exception set that has no
 * traceback entry for the stand-in. */
PyObject *native_call_at(Code *code, int instruction, PyObject *globals, const Call *call);

/* Lets signal handlers and other threads run, as CPython does at the top of a loop. -1 if a handler raised. */
int native_give_way(Executor *executor);

/* A new traceback entry in front of `next` (a traceback or None), for the frame's current instruction. */
PyObject *traceback_for_frame(Frame *frame, PyObject *next);

/* The arguments with which `traceback_maker` builds an entry like this one again: a new tuple. NULL with no exception
 * set if the entry is not one of ours. */
PyObject *traceback_parts(PyObject *traceback);
extern PyObject *traceback_maker;
