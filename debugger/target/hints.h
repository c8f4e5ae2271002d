/* debugger/target/hints.h: asks the chooser of hints (python/sotdb/_hints) about an event.
 *
 * The event comes with its default hint and the framework's advice, and leaves with the hint that is true of it. If the
 * chooser fails, the event keeps its default. No error is left set. */
#pragma once

#include "debugger/target/target.h"

/* `subject` is the offending value, or NULL. `is_moved` is the answer of event_move_to_user(). */
void hint_choose_live(Target *target, EventRecord *event, PyObject *subject, bool is_moved);

/* `statement` is the text of the event's line, or NULL: all that a log shows of the source. */
void hint_choose_logged(EventRecord *event, PyObject *statement);
