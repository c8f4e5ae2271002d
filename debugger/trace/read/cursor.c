/* debugger/trace/read/cursor.c: moves through a stream in either direction. A cache hit is passed through by way of the
 * pieces of the graph that it replayed. */
#include "debugger/trace/read/reader.h"

/* When a segment ends, its frames get back the real numbers of the call that recorded it, which a hit must not show. So
 * the hit's last event has the frames of the step before. */
static const Moment *before_end(Playback *playback, const Scene *scene, const Moment *end) {
    const Moment *step = end;
    while (step > scene->moments.items && step->kind != MOMENT_STEP) {
        step--;
    }
    playback->hit_end = *end;
    playback->hit_end.frame = step->kind == MOMENT_STEP ? step->frame : NOWHERE;
    playback->hit_end.top = step->top;
    playback->hit_end.index = step->index;
    playback->hit_end.changes = step->changes;
    return &playback->hit_end;
}

const Moment *cursor_moment(Playback *playback, Scene **scene) {
    if (cursor_item(playback) == NULL || playback->cursor.piece == NOWHERE) {
        return NULL;
    }
    *scene = scene_of(playback, playback->cursor.piece);
    if (cursor_item(playback)->kind != ITEM_EVENT) {
        return playback->cursor.moment < (*scene)->moments.count ? &(*scene)->moments.items[playback->cursor.moment]
                                                                 : NULL;
    }
    const uint32_t *starts = &(*scene)->starts.items[playback->cursor.piece - (*scene)->first];
    const Moment *last = starts[1] > starts[0] ? &(*scene)->moments.items[starts[1] - 1] : NULL;
    if (last == NULL || last->kind != MOMENT_END) {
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
    const Moment *moment = item != NULL && item->kind != ITEM_EVENT ? cursor_moment(playback, &scene) : NULL;
    if (moment == NULL) {
        return item != NULL ? item->before : playback->cursor.item < 0 ? 0 : playback->instructions;
    }
    return item->before + (item->kind == ITEM_HIT ? playback->pieces.items[playback->cursor.piece].before : 0) +
           moment->steps;
}

static void count_activation(Playback *playback, const Scene *scene, const Moment *moment) {
    if (moment->entering && moment->kind == MOMENT_STEP) {
        playback->activations[scene->frames.items[moment->frame].depth % COUNTED_DEPTHS]++;
    }
}

/* Moves to the next moment of the cursor's piece, starting from outside it if `arrives`. */
static bool move_in_piece(Playback *playback, int direction, bool arrives) {
    Cursor *cursor = &playback->cursor;
    const Scene *scene = scene_of(playback, cursor->piece);
    const uint32_t *starts = &scene->starts.items[cursor->piece - scene->first];
    if (!arrives && direction < 0 && cursor->moment < scene->moments.count) {
        count_activation(playback, scene, &scene->moments.items[cursor->moment]);
    }
    int64_t next = !arrives ? (int64_t)cursor->moment + direction : direction > 0 ? starts[0] : (int64_t)starts[1] - 1;
    for (; next >= starts[0] && next < starts[1]; next += direction) {
        if (scene->moments.items[next].kind != MOMENT_END) {
            cursor->moment = (uint32_t)next;
            count_activation(playback, scene, &scene->moments.items[next]);
            return true;
        }
    }
    return false;
}

/* Goes through the pieces of a hit, from `piece` on. */
static bool move_in_hit(Playback *playback, uint32_t piece, int direction) {
    for (; piece != NOWHERE;
         piece = direction > 0 ? playback->pieces.items[piece].next : playback->pieces.items[piece].previous) {
        playback->cursor.piece = piece;
        if (move_in_piece(playback, direction, true)) {
            return true;
        }
    }
    return false;
}

static bool move_into_item(Playback *playback, const Item *item, int direction) {
    if (item->kind == ITEM_HIT && item->index != NOWHERE) {
        const RecordedGraph *graph = &playback->graphs.items[item->index];
        return move_in_hit(playback, direction > 0 ? graph->first : graph->last, direction);
    }
    playback->cursor.piece = item->kind == ITEM_EVENT ? playback->events.items[item->index].piece : item->index;
    return item->kind == ITEM_EVENT || (item->kind == ITEM_PIECE && move_in_piece(playback, direction, true));
}

static bool move(Playback *playback, int direction, ItemFilter *filter) {
    Cursor *cursor = &playback->cursor;
    const Item *item = cursor_item(playback);
    if (item != NULL && item->kind != ITEM_EVENT) {
        const Piece *piece = &playback->pieces.items[cursor->piece];
        if (move_in_piece(playback, direction, false) ||
            (item->kind == ITEM_HIT &&
             move_in_hit(playback, direction > 0 ? piece->next : piece->previous, direction))) {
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
    stand_ins_forget(playback);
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

/* The last item that has fewer instructions before it. */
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
    cursor->piece = item->kind == ITEM_PIECE                           ? item->index
                    : item->kind == ITEM_HIT && item->index != NOWHERE ? playback->graphs.items[item->index].first
                                                                       : NOWHERE;
    while (item->kind == ITEM_HIT && cursor->piece != NOWHERE &&
           steps > playback->pieces.items[cursor->piece].instructions) {
        steps -= playback->pieces.items[cursor->piece].instructions;
        cursor->piece = playback->pieces.items[cursor->piece].next;
    }
    if (cursor->piece == NOWHERE) {
        return false;
    }
    const Scene *scene = scene_of(playback, cursor->piece);
    const uint32_t *starts = &scene->starts.items[cursor->piece - scene->first];
    for (cursor->moment = starts[0]; cursor->moment < starts[1]; cursor->moment++) {
        if (scene->moments.items[cursor->moment].steps == steps) {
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
        cursor = (Cursor){event->item, event->piece};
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
    stand_ins_forget(playback);
    playback->cursor = cursor;
    return 0;
}
