/* debugger/target/sizes.h: shows a graph's symbolic sizes and their constraints (GRAPH_SIZES and GRAPH_CONSTRAINTS).
 *
 * A size is known here by its *expression*, a text such as "s77" or "2*u0 + 1" in which symbols are whole words.
 * `entry` is a graph entry (journal.h). A function that returns an int gives -1, with an error set, on failure. */
#pragma once

#include "debugger/target/target.h"

/* Whether `symbol` is a whole word of `text`. */
bool text_has_symbol(const char *text, const char *symbol);

/* "x.shape[0] = 9, at least 2" for a row of GRAPH_SIZES. Temporary text. */
const char *size_summary(PyObject *size);

/* Every size of the graph, each with its constraints. */
int sizes_show_all(PyObject *entry);

/* The sizes that `expression` names, each with its constraints. Returns how many there are. */
int sizes_show_named(PyObject *entry, const char *expression);

/* GRAPH_SIZES or GRAPH_CONSTRAINTS of a graph of sotdb's own translator, from the other parts that `read` gives. */
PyObject *sizes_of_own_graph(PyObject *(*read)(PyObject *graph, GraphPart part), PyObject *graph, GraphPart part);
