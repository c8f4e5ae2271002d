/* translator/replay/rechecks.h: makes a segment's rechecks during a replay. See Recheck in translator/graph/segment.h.
 */
#pragma once

#include "translator/graph/segment.h"

/* Notes in `registers` the version of each class that will be rechecked. The guards have just been found to hold. */
void rechecks_begin(const Segment *segment, PyObject **registers);

/* Makes the rechecks of the schedule from `first` up to `end`, and says whether all held. Only with `may_reload` does a
 * symbolic scalar take a new value. */
bool rechecks_hold(Segment *segment, PyObject **registers, uint32_t first, uint32_t end, bool may_reload);

/* Whether a builtin container still has these `count` items, given as ACCESS_CONTENTS does. Only the length, and the
 * items from `first` up to `end`, need be compared. */
bool container_has_items(PyObject *container, PyObject *const *items, Py_ssize_t count, Py_ssize_t first,
                         Py_ssize_t end);

/* Whether they are one object, or equal constants. Either may be NULL. */
bool is_same_value(PyObject *expected, PyObject *value);
