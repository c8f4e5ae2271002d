/* debugger/trace/write/value_snapshots.h: writes the values of a scene. */
#pragma once

#include "debugger/trace/write/writer.h"

/* How many levels of a frame's values are written: enough for all that a brief description shows. */
enum { SLOT_DEPTH = 2 };

/* Says where the symbols of the coming snapshots come from: `builder`, which may be NULL, or else `target`, whose
 * values never change in place. */
void snapshots_begin(const SegmentBuilder *builder, Target *target);
void snapshots_end(void);

/* Writes whatever the reader does not yet know of `value`, which may be NULL, and returns its Reference. */
Reference snapshot_value(PyObject *value, int depth);

/* Writes what has changed in place in a value, or the symbol that an array has been given, if the scene has it. */
void value_snapshot_refresh(PyObject *value);

/* Whether the scene has this value as one that can change in place. */
bool value_snapshot_is_mutable(PyObject *value);

Reference snapshot_text(const char *text);

/* Writes those of `globals` that the routine names. */
void snapshot_globals(Routine *routine, PyObject *globals);
