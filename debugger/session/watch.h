/* debugger/session/watch.h: watchpoints. They compare descriptions and checksums, and so keep none of the program's
 * values alive. A local is followed separately in each activation, and a global across all. */
#pragma once

#include "debugger/session/breakpoints.h"

/* Makes the present value, in the frame at `level`, the watchpoint's starting point. */
void watch_begin(Breakpoint *watchpoint, Target *target, int level);

/* Adds the watchpoints whose values have changed to `*numbers`, a list that may be NULL. */
void watch_collect_changes(Target *target, const TargetStep *step, PyObject **numbers);

/* Says the old and the new value. Does nothing for other kinds of breakpoint. */
void watch_show_change(const Breakpoint *breakpoint);
