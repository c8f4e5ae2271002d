/* debugger/triage/logs/log.h: finds the failures in a log of any kind, or of several kinds mixed. */
#pragma once

#include "debugger/support/input.h"

/* Reads the input to its end, and fills in the "kinds", "ranks", "sightings" and "problems" of an import (import.h).
 * `rank` is that of lines which name none, or -1. Returns -1 with an error set on an interruption or lack of memory. */
int log_read(Input *input, int rank, PyObject *imported);
