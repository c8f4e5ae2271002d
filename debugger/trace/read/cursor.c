/* debugger/trace/read/cursor.c: moves through a stream in either direction. A cache hit has no instructions of its own,
 * so the cursor goes through the DETAIL records of the graph that the hit replayed. */
#include "debugger/trace/read/cursor.h"

#include "debugger/support/errors.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"

/* The stop point for the event that ends a cache hit. When a segment ends, its frames get back the real numbers of the
 * call that made the graph, which a hit must not show. So this point has the frames of the step before `end`. */
static const StopPoint *before_end(Playback *playback, const Scene *scene, const StopPoint *end) {
    const StopPoint *step = end;
    while (step > scene->points.items && step->kind != POINT_STEP) {
        step--;
    }
    playback->hit_end = *end;
    playback->hit_end.frame = step->kind == POINT_STEP ? step->frame : NOWHERE;
    playback->hit_end.top = step->top;
    playback->hit_end.index = step->index;
    playback->hit_end.changes = step->changes;
    return &playback->hit_end;
}

const StopPoint *cursor_point(Playback *playback, Scene **scene) {
    if (cursor_item(playback) == NULL || playback->cursor.detail_record == NOWHERE) {
        return NULL;
    }
    *scene = scene_of(playback, playback->cursor.detail_record);
    if (cursor_item(playback)->kind != ITEM_EVENT) {
        return playback->cursor.point < (*scene)->points.count ? &(*scene)->points.items[playback->cursor.point] : NULL;
    }
    const uint32_t *starts = &(*scene)->starts.items[playback->cursor.detail_record - (*scene)->first];
    const StopPoint *last = starts[1] > starts[0] ? &(*scene)->points.items[starts[1] - 1] : NULL;
    if (last == NULL || last->kind != POINT_END) {
        return NULL;
    }
    Extent values;
    return cursor_hit(playback, &values) && hit_has_scalars(playback, values) ? before_end(playback, *scene, last)
                                                                              : last;
}

const RecordedEvent *cursor_event(const Playback *playback) {
    const Item *item = cursor_item(playback);
    return item != NULL && item->kind == ITEM_EVENT ? &playback->events.items[item->index] : NULL;
}

uint64_t cursor_instruction(Playback *playback) {
    const Item *item = cursor_item(playback);
    Scene *scene;
    const StopPoint *point = item != NULL && item->kind != ITEM_EVENT ? cursor_point(playback, &scene) : NULL;
    if (point == NULL) {
        return item != NULL ? item->before : playback->cursor.item < 0 ? 0 : playback->instructions;
    }
    return item->before +
           (item->kind == ITEM_HIT ? playback->detail_records.items[playback->cursor.detail_record].before : 0) +
           point->steps;
}

static void count_activation(Playback *playback, const Scene *scene, const StopPoint *point) {
    if (point->entering && point->kind == POINT_STEP) {
        playback->activations[scene->frames.items[point->frame].depth % COUNTED_DEPTHS]++;
    }
}

/* Moves to the next stop point in the cursor's DETAIL record. `arrives` says that the cursor comes from outside it. */
static bool move_in_detail(Playback *playback, int direction, bool arrives) {
    Cursor *cursor = &playback->cursor;
    const Scene *scene = scene_of(playback, cursor->detail_record);
    const uint32_t *starts = &scene->starts.items[cursor->detail_record - scene->first];
    if (!arrives && direction < 0 && cursor->point < scene->points.count) {
        count_activation(playback, scene, &scene->points.items[cursor->point]);
    }
    int64_t next = !arrives ? (int64_t)cursor->point + direction : direction > 0 ? starts[0] : (int64_t)starts[1] - 1;
    for (; next >= starts[0] && next < starts[1]; next += direction) {
        if (scene->points.items[next].kind != POINT_END) {
            cursor->point = (uint32_t)next;
            count_activation(playback, scene, &scene->points.items[next]);
            return true;
        }
    }
    return false;
}

/* Moves to the first stop point in the DETAIL records of a hit, searching from `detail_record` in `direction`. */
static bool move_in_hit(Playback *playback, uint32_t detail_record, int direction) {
    while (detail_record != NOWHERE) {
        playback->cursor.detail_record = detail_record;
        if (move_in_detail(playback, direction, true)) {
            return true;
        }
        const DetailRecord *record = &playback->detail_records.items[detail_record];
        detail_record = direction > 0 ? record->next : record->previous;
    }
    return false;
}

static bool move_into_item(Playback *playback, const Item *item, int direction) {
    if (item->kind == ITEM_HIT && item->index != NOWHERE) {
        const RecordedGraph *graph = &playback->graphs.items[item->index];
        return move_in_hit(playback, direction > 0 ? graph->first : graph->last, direction);
    }
    playback->cursor.detail_record =
        item->kind == ITEM_EVENT ? playback->events.items[item->index].detail_record : item->index;
    return item->kind == ITEM_EVENT || (item->kind == ITEM_DETAIL && move_in_detail(playback, direction, true));
}

static bool move(Playback *playback, int direction, ItemFilter *filter) {
    Cursor *cursor = &playback->cursor;
    const Item *item = cursor_item(playback);
    if (item != NULL && item->kind != ITEM_EVENT) {
        const DetailRecord *detail_record = &playback->detail_records.items[cursor->detail_record];
        if (move_in_detail(playback, direction, false) ||
            (item->kind == ITEM_HIT &&
             move_in_hit(playback, direction > 0 ? detail_record->next : detail_record->previous, direction))) {
            return true;
        }
    }
    for (cursor->item += direction; (item = cursor_item(playback)) != NULL; cursor->item += direction) {
        if ((filter == NULL || filter(playback, item)) && move_into_item(playback, item, direction)) {
            return true;
        }
    }
    cursor->item = direction > 0 ? (int64_t)playback->items.count : -1;
    return false;
}

bool cursor_move(Playback *playback, int direction, ItemFilter *filter) {
    recorded_values_forget(playback);
    return move(playback, direction, filter);
}

bool cursor_is_last(Playback *playback) {
    Cursor here = playback->cursor;
    uint32_t activations[COUNTED_DEPTHS];
    memcpy(activations, playback->activations, sizeof activations);
    bool is_last = !move(playback, 1, NULL);
    memcpy(playback->activations, activations, sizeof activations);
    playback->cursor = here;
    return is_last;
}

/* The index of the item that contains an instruction: the last with fewer instructions than that before it. */
static uint32_t item_with_instruction(const Playback *playback, uint64_t instruction) {
    uint32_t low = 0, high = playback->items.count - 1;
    while (low < high) {
        uint32_t middle = low + (high - low + 1) / 2;
        if (playback->items.items[middle].before < instruction) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    return low;
}

static bool find_instruction(Playback *playback, uint64_t instruction, Cursor *cursor) {
    cursor->item = item_with_instruction(playback, instruction);
    const Item *item = &playback->items.items[cursor->item];
    uint64_t steps = instruction - item->before;
    cursor->detail_record = item->kind == ITEM_DETAIL ? item->index : NOWHERE;
    if (item->kind == ITEM_HIT && item->index != NOWHERE) {
        cursor->detail_record = playback->graphs.items[item->index].first;
    }
    while (item->kind == ITEM_HIT && cursor->detail_record != NOWHERE &&
           steps > playback->detail_records.items[cursor->detail_record].instructions) {
        steps -= playback->detail_records.items[cursor->detail_record].instructions;
        cursor->detail_record = playback->detail_records.items[cursor->detail_record].next;
    }
    if (cursor->detail_record == NOWHERE) {
        return false;
    }
    const Scene *scene = scene_of(playback, cursor->detail_record);
    const uint32_t *starts = &scene->starts.items[cursor->detail_record - scene->first];
    for (cursor->point = starts[0]; cursor->point < starts[1]; cursor->point++) {
        if (scene->points.items[cursor->point].steps == steps) {
            return true;
        }
    }
    return false;
}

int cursor_seek(Playback *playback, RecordedPosition position) {
    Cursor cursor = playback->cursor;
    if (position.event > (long)playback->events.count || position.event < 0) {
        return fail("there is no event %ld; the recording has %s", position.event,
                    text_count(playback->events.count, "event"));
    }
    if (position.event > 0) {
        const RecordedEvent *event = &playback->events.items[position.event - 1];
        cursor = (Cursor){event->item, event->detail_record};
    } else if (position.instruction < 0 || (uint64_t)position.instruction > playback->instructions) {
        return fail("there is no instruction %ld; the recording has %s", position.instruction,
                    text_count((long)playback->instructions, "instruction"));
    } else if (position.instruction > 0 && !find_instruction(playback, (uint64_t)position.instruction, &cursor)) {
        return fail("instruction %ld is in a part of the recording that is damaged", position.instruction);
    } else if (position.instruction == 0) {
        playback->cursor.item = playback->items.count;
        if (cursor_move(playback, -1, NULL)) {
            return 0;
        }
        playback->cursor = cursor;
        return fail("the recording holds no instruction and no event");
    }
    recorded_values_forget(playback);
    playback->cursor = cursor;
    return 0;
}
