/* debugger/targets/adapter/retry.h: `retry` under a framework's translator; see sotdb/_retry/frameworks.py. */
#pragma once

#include "debugger/target/target.h"

/* The adapter of a framework's translator that has a cache, borrowed. NULL for any other target, such as an export. */
PyObject *adapter_of(const TargetType *type);

/* Translates the stopped call again, and gives how it ended. The target must have an adapter. */
PyObject *adapter_retry(Target *target);
