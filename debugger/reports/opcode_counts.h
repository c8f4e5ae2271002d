/* debugger/reports/opcode_counts.h: histograms of opcodes. A row is {"name", "count", "refused": [refusals]}. */
#pragma once

#include "vm/python.h"

/* `sotdb opcodes` */
int opcodes_main(int argc, char **argv);

/* Adds to an opcode's row in the dict `rows`. Returns the row, borrowed, or NULL with an exception set. */
PyObject *opcodes_count(PyObject *rows, const char *name, long count);

/* Reads "count" or "alpha". */
int opcodes_parse_order(const char *text, bool *by_name);

/* A new list of the rows. */
PyObject *opcodes_sorted(PyObject *rows, bool by_name);

void opcodes_show_rows(PyObject *sorted);
