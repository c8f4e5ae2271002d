/* debugger/session/size_expressions.h: the user's expressions about sizes, and `catch size`. */
#pragma once

#include "debugger/session/session.h"

/* As expression_evaluate(), except that a read of symbolic sizes, such as `x.shape`, gives a placeholder that has their
 * symbols beside their values. If `array` is not NULL, it is set to the array of such a read, or else to NULL. */
PyObject *expression_evaluate_with_sizes(const char *text, PyObject **array);

/* As breakpoints_of_kind(), for the catchpoints that the constraint of a possible stop concerns. A catchpoint names a
 * size by its symbol, by its source, or as an expression in any frame. An array stands for all of its sizes. */
PyObject *breakpoints_matching_constraint(Stop *stop);
