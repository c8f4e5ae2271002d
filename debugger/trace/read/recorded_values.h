/* debugger/trace/read/recorded_values.h: objects that stand for the values in a stream. */
#pragma once

#include "debugger/trace/read/playback.h"

/* A new object that the debugger shows as it would have shown the value at the cursor. */
PyObject *recorded_value_for(Playback *playback, Reference reference);

/* Like recorded_value_for(), for a local's slot or the contents of the cell in that slot. Returns NULL, with no error
 * set, if the local is unbound. */
PyObject *recorded_value_for_local(Playback *playback, Reference reference);
PyObject *recorded_value_for_global(Playback *playback, const SceneGlobal *global);

/* Drops the objects made so far. Call it when the cursor has moved. */
void recorded_values_forget(Playback *playback);
