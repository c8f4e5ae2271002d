/* vm/stand_in_frame.h: real Python frames that stand in for the executor's.
 *
 * Native code looks at the interpreter's frames to place a warning, to find `locals()` or to build a traceback. A
 * stand-in is a tiny code object with the name, file and position of one instruction, which calls back into C. */
#pragma once

#include "vm/executor.h"

int native_initialize(void);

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
