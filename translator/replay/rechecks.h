/* translator/replay/rechecks.h: makes a segment's rechecks during a replay. See Recheck in
 * translator/graph/segment.h.
 *
 * The guards read everything on entry, but the program read much of it later, after operations. A hook, a callback,
 * a signal handler or another thread can run beneath any operation and change what comes next. So each place that an
 * epoch reads, and that can change, is read again at the start of that epoch, and must give what the segment
 * expects. The builder puts these *rechecks* on the segment's schedule (record/scheduling.c).
 *
 * Most are cheap: one comparison of a class's version covers every guard on that class. A symbolic scalar that
 * nothing has used yet simply takes the new value. Any other difference makes the replay hand over. If that happens
 * again after the same operation, the path is recorded anew and ends there, so that those reads become the guards of
 * the next segment. */
#pragma once

#include "translator/graph/segment.h"

/* Keeps in `registers` the version of each class that will be rechecked. The guards have just been found to hold. */
void rechecks_begin(const Segment *segment, PyObject **registers);

/* Makes the rechecks of the schedule from `first` up to `end`, and says whether all held. Only with `may_reload` does a
 * symbolic scalar take a new value. */
bool rechecks_hold(Segment *segment, PyObject **registers, uint32_t first, uint32_t end, bool may_reload);

/* Whether a builtin container still has these `count` items, given as ACCESS_CONTENTS does. Only the length, and the
 * items from `first` up to `end`, need be compared. */
bool container_has_items(PyObject *container, PyObject *const *items, Py_ssize_t count, Py_ssize_t first,
                         Py_ssize_t end);

/* A new *witness* of a deque or an OrderedDict: an iterator that is never advanced. NULL with an exception set. */
PyObject *witness_of(PyObject *container);

/* Whether items have been added, removed or reordered since the witness was made, if there is one. A loop over the
 * container then raises, even if the items are equal to what they were. */
bool items_have_moved(PyObject *container, PyObject *witness);

/* A new list of the containers whose items have moved, in the epoch whose rechecks begin at `first` in the schedule. */
PyObject *moved_containers(const Segment *segment, PyObject *const *registers, uint32_t first);

/* Whether the two are one object, or equal constants. Either may be NULL. */
bool is_same_value(PyObject *expected, PyObject *value);
