/* debugger/target/sizes.h: shows a graph's symbolic sizes and their constraints (GRAPH_SIZES and GRAPH_CONSTRAINTS).
 *
 * A size is known here by its *expression*, a text such as "s77" or "2*u0 + 1" in which symbols are whole words.
 * `entry` is a graph entry (journal.h). A function that returns an int gives -1, with an error set, on failure. */
#pragma once

#include "debugger/target/target.h"

/* Whether `symbol` is a whole word of `text`. */
bool text_has_symbol(const char *text, const char *symbol);

/* A new list in which each size is followed by its constraints: [{"symbol": only of a size, "text", place}]. */
PyObject *sizes_outline(PyObject *entry);

/* Every size of the graph, each with its constraints. Symbolic floats of the inputs are only counted, unless asked for.
 */
int sizes_show_all(PyObject *entry, bool with_floats);

/* A part of the graph that `target` is building, as graph_entry_part() gives it; an empty list if there is no graph. */
PyObject *target_graph_part(Target *target, GraphPart part);

/* Temporary text. The first gives "f32[s0,4]" for an array, and NULL for anything else. The second gives a text with
 * the expressions of a size, or of several in a sequence, and "" for anything else. */
const char *array_symbolic_type(Target *target, PyObject *value);
const char *size_expression(Target *target, PyObject *value);

/* Shows the sizes that `expression` names, each with its constraints, and returns how many there are. */
int sizes_show_named(Target *target, const char *expression);

/* A new list of the statements that led to `expression`, oldest first, as far as it comes from data. */
PyObject *sizes_statements_behind(Target *target, const char *expression);

/* "Constrained: x.shape[0] == 9" for a row of GRAPH_CONSTRAINTS. Temporary text. */
const char *constraint_note(Target *target, PyObject *constraint);

/* GRAPH_SIZES or GRAPH_CONSTRAINTS of a graph of sotdb's own translator, from the other parts that `read` gives. */
PyObject *sizes_of_own_graph(PyObject *(*read)(PyObject *graph, GraphPart part), PyObject *graph, GraphPart part);
