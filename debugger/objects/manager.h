/* debugger/objects/manager.h: `sotdb.BM`, the breakpoint manager as Python sees it. */
#pragma once

#include "vm/python.h"

/* Adds `BM` and its class to the module. Returns -1 with an exception set on failure. */
int manager_object_initialize(PyObject *module);
