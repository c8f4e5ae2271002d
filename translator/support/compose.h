/* translator/support/compose.h: builds a str from parts that may have failed. Each function gives a new reference, or
 * NULL with an exception set. */
#pragma once

#include "vm/python.h"

/* PyUnicode_FromFormat, for which each %U is stolen and may be NULL. Only %U, %s and %d are known. */
PyObject *compose(const char *format, ...);

/* separator.join(list). Steals `list`, which holds str. */
PyObject *join_new(const char *separator, PyObject *list);

/* Appends a stolen item, or clears the list if that is NULL. */
void append_new(PyObject **list, PyObject *item);
