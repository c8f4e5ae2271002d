/* tests/unit/support.h: an embedded interpreter for a Criterion suite.
 *
 *     TestSuite(name, .init = python_start, .fini = python_stop);
 */
#pragma once

#include "vm/python.h"

#include <criterion/criterion.h>

void python_start(void);
/* Aborts if the test left an exception pending: Criterion ignores a failed assertion in `.fini`. */
void python_stop(void);

/* Runs statements in `__main__`. An exception fails the test. */
void python_run(const char *statements);
/* A new reference to the value of an expression in `__main__`. An exception fails the test. */
PyObject *python_evaluate(const char *expression);
