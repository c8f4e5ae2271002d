/* debugger/session/expressions.h: evaluates the user's expressions, with no side effect. */
#pragma once

#include "vm/python.h"

/* Returns -1 with an error set unless `text` is a Python expression. */
int expression_check(const char *text);

/* Evaluates in the selected frame of this thread's stop; without one, in `__main__`. */
PyObject *expression_evaluate(const char *text);

/* For the text `(ARGUMENT, ...)`: a tuple of the positional arguments and a dict of the rest, with arrays copied. */
PyObject *expression_copied_arguments(const char *text);

/* A new list of the attributes of a dotted name. None of the program's code runs. */
PyObject *expression_attribute_names(const char *dotted_name);

/* Whether an expression is true: 1, 0, or -1 with an exception set. */
int expression_holds(const char *text);
