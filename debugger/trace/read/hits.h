/* debugger/trace/read/hits.h: what a stream says of the values in a cache hit. */
#pragma once

#include "debugger/trace/read/playback.h"

/* Whether the cursor is in a cache hit, or at the event that ends one. `values` is empty if the hit kept none. */
bool cursor_hit(const Playback *playback, Extent *values);

/* Whether the graph at the cursor guarantees what is in a place. If so, `number` is that value's register, or 0. */
bool hit_knows_place(Playback *playback, const StopPoint *point, uint32_t holder, uint64_t key, uint32_t *number);
void fact_log_free(FactLog *log);

/* The two texts of a hit, each a str or None, borrowed until another hit is read. See
 * python/sotdb/_trace/recorded_hits.py. */
typedef struct {
    PyObject *old_type, *text;
} HitValue;

/* Returns whether the hit has a value for this register or origin. */
bool hit_value(Playback *playback, Extent extent, HitValueKind kind, uint32_t number, HitValue *value);
bool hit_has_scalars(Playback *playback, Extent extent);

/* A new dict from symbol to (old_type, text). */
PyObject *hit_values_by_symbol(Playback *playback, Extent extent, uint32_t graph, HitValueKind kind);
