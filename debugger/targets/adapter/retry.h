/* debugger/targets/adapter/retry.h: `retry` under a framework's translator; see sotdb/_retry/frameworks.py. */
#pragma once

#include "debugger/target/target.h"

/* The adapter of a translator that has one, borrowed; otherwise NULL. */
PyObject *adapter_of(const TargetType *type);

/* Translates the stopped call again, and gives how it ended. The target must have an adapter. */
PyObject *adapter_retry(Target *target);
