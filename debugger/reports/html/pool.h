/* debugger/reports/html/pool.h: tables in which each distinct value is stored once.
 *
 * A recompiled graph repeats nearly all the text of the one before it. So a table's cells are indexes into one list of
 * values, row after row. A pool is a dict from each value to its index, so its keys in order are that list. `unpack` in
 * page/data.js reads a table back. */
#pragma once

#include "debugger/support/text.h"

/* A new {"columns": names, "cells": indexes} of `rows`, a list of dicts whose values are None, int, str or lists of
 * those. `columns` ends with NULL. */
PyObject *pool_table(PyObject *pool, PyObject *rows, const char *const *columns);
