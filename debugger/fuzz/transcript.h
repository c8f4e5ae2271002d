/* debugger/fuzz/transcript.h: runs a program and writes down everything that it can be seen to do. */
#pragma once

#include "vm/python.h"

/* The file name under which programs are compiled. */
#define PROGRAM_FILE "program.py"

/* Runs module code with `capture` and `observe` defined, and returns lines of text that the caller frees. They hold
 * what it printed and warned, and for each `observe(value)` that value and every global not named with a leading
 * underscore: exact types, exact numbers, which objects are shared, and the tracebacks of exceptions.
 *
 * NULL with an exception set on failure. It takes over the process's output and warnings, so call it in a child. */
char *transcribe_run(PyObject *code, PyObject *capture);
