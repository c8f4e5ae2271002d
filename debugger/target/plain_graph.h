/* debugger/target/plain_graph.h: answers for a graph that is plain data, as those of adapters and recordings are.
 *
 * Such a graph is a GRAPH_SUMMARY whose "statements" and "guards" are lists, as GRAPH_STATEMENTS and GRAPH_GUARDS give.
 */
#pragma once

#include "vm/python.h"

/* As GRAPH_TEXT, for every target. `is_own` says that sotdb made the graph; its heading then tells where each input is
 * from, and what its symbolic sizes were. */
PyObject *plain_graph_text(PyObject *graph, bool is_own);

/* As TargetType.origin, for the value that has this symbol. */
PyObject *plain_graph_origin(PyObject *graph, PyObject *symbol);

/* A new list of the statements that lead to a set of `needed` symbols, oldest first. Adds the symbols that they read.
 */
PyObject *statements_behind(PyObject *statements, PyObject *needed);
