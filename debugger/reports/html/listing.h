/* debugger/reports/html/listing.h: the source and bytecode behind a set of places.
 *
 * A page is passed around, so it holds only the functions that took part, and none of the rest of their files. */
#pragma once

#include "debugger/support/text.h"

/* Notes the place of each dict in `rows` in `places`, a dict that starts empty. Returns -1 with an exception set. */
int listing_note(PyObject *places, PyObject *rows);

/* A new list with one dict for each file of `places`, whose tables are in `pool` (see pool.h):
 * {"name", "lines": [[number, text]], "routines": [{"name", "qualified_name", "first", "last", "instructions"}]} */
PyObject *listing_files(PyObject *places, PyObject *pool);
