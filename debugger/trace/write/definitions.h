/* debugger/trace/write/definitions.h: writes each routine and source file that a stream needs. */
#pragma once

#include "debugger/trace/write/writer.h"

/* The number of a routine, and of a place that has no bytecode. Each is written, with its source file, on first use. */
uint64_t routine_number(Routine *routine);
uint64_t place_number(PyObject *file, PyObject *function);

/* Has each definition written again on its next use, so that a lost slice does not spoil the slices after it. */
void definitions_expire(void);
