/* debugger/session/trial_tracing.h: what a trial run (python/sotdb/_trial/) needs and Python does not offer: a tracer
 * that outlives its own exceptions, and the operands of a traced frame. */
#pragma once

#include "vm/python.h"

/* Adds its functions to `module`. Returns -1 with an exception set on failure. */
int tracing_initialize(PyObject *module);
