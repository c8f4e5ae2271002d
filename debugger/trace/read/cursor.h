/* debugger/trace/read/cursor.h: moves a playback from one stop point to another. */
#pragma once

#include "debugger/trace/read/playback.h"

/* Whether a move should go into an item, or pass over it. */
typedef bool ItemFilter(Playback *playback, const Item *item);

/* Moves to the next step, operation, exception or event, forwards (1) or backwards (-1). Returns false past either end.
 */
bool cursor_move(Playback *playback, int direction, ItemFilter *filter);

/* Whether a move forwards would fail. */
bool cursor_is_last(Playback *playback);

/* Moves to `position`. If there is no such place, stays and returns -1 with an error set. */
int cursor_seek(Playback *playback, RecordedPosition position);

/* The item, stop point and event at the cursor. Each is NULL where there is none. */
static inline const Item *cursor_item(const Playback *playback) {
    int64_t item = playback->cursor.item;
    return item >= 0 && item < playback->items.count ? &playback->items.items[item] : NULL;
}
const StopPoint *cursor_point(Playback *playback, Scene **scene);
const RecordedEvent *cursor_event(const Playback *playback);

/* The number of the instruction that the cursor is at or in. */
uint64_t cursor_instruction(Playback *playback);
