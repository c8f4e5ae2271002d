/* debugger/fuzz/transcript.h: runs a program and writes down everything that it can be seen to do. */
#pragma once

#include "vm/python.h"

/* The file name under which programs are compiled. */
#define PROGRAM_FILE "program.py"

/* Runs module code with `capture` and `observe` defined, and returns its transcript, which the caller frees; or NULL
 * with an exception set. The transcript has what the code printed and warned, and for each `observe(value)`, that value
 * and every global without a leading underscore: exact types, exact numbers, which objects are shared, and the
 * tracebacks of exceptions. Call this in a child process, since it takes over the output and the warnings. */
char *transcribe_run(PyObject *code, PyObject *capture);
