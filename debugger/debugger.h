/* debugger/debugger.h: what the extension module needs from the debugger. */
#pragma once

#include "vm/python.h"

/* Adds the debugger's names to `module`. Returns -1 with an exception set on failure. */
int debugger_initialize(PyObject *module);
