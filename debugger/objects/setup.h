/* debugger/objects/setup.h: the functions by which a program that sotdb did not start sets the debugger up. */
#pragma once

#include "vm/python.h"

/* Returns -1 with an exception set on failure. */
int setup_functions_initialize(PyObject *module);
