/* translator/capture/controls.h: the functions that a framework's compiler treats in a way of its own.
 *
 * Under `--native` the translator takes that compiler's place, so it must treat them alike. They are known by their
 * code, since a decorator such as torch.compiler.disable makes a new function each time. */
#pragma once

#include "vm/protocol/protocol.h"

/* Adds `substitute` and `skip_callee` to the module. -1 with an exception set on failure. */
int controls_initialize(PyObject *module);

/* Makes a call of substituted code in its own way, and declines any other. */
Handler controls_call;

/* Whether the compiler would run this frame as it stands, although it compiles the frame's callers and callees. */
bool controls_leave_uncompiled(Frame *frame);
