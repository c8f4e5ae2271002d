/* debugger/session/rehearsal.h: a call that a command makes at a stop, in order to hear its events.
 *
 * The debugger ordinarily ignores all that happens beneath a command. During a *rehearsal* it takes the reports of the
 * command's thread, into totals of their own. Nothing stops, and neither the journal nor a recording keeps any of it.
 */
#pragma once

#include "debugger/target/journal.h"

/* Calls `work` as a rehearsal, and returns its result. `heard` is given the totals, which the caller must clear. */
PyObject *rehearse(PyObject *(*work)(Target *), Target *target, CauseTotals *heard);

/* Has `function`, which this steals, called with no arguments once this thread's innermost translation has ended. */
void control_after_translation(PyObject *function);
