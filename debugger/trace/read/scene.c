/* debugger/trace/read/scene.c: decodes a scene into its stop points and the changes between them.
 *
 * The state of a scene is three arrays of words, the *stores*: the slots of all frames, the place of each value, and
 * the cells that describe the values. Decoding runs the scene's entries once, from the start. Each write to a store is
 * logged as a Change that keeps the word it overwrote, and each stop point notes how long the log was.
 *
 * To go to any point, forwards or backwards, scene_go_to() applies or undoes the changes in between. No state is
 * copied, so a move costs as much as its distance, and moving the cursor costs nothing until a value is asked for. */
#include "debugger/trace/read/scene.h"

#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/slice_reader.h"

enum {
    MOST_SCENE_BYTES = 64 << 20,
    MOST_CELLS = 4 << 20,
    MOST_POINTS = 1 << 20,
    MOST_ITEMS = 1024,
    ROOMY_SCENE = 1 << 18
};

/* What the steps of a frame depend on. */
typedef struct {
    int last, last_line;
    const Routine *routine;
    uint32_t number; /* The routine's number in the stream. */
} Progress;

typedef struct {
    Playback *playback;
    Scene *scene;
    StopPoint now;
    int jump; /* The index of the next step, or -1. */
    VECTOR(Progress) frames;
    WordTable origins; /* One more than a slot -> the origin of the next value that is put in it. */
    WordTable plans;   /* plan_key() -> one more than what the instruction pushes. */
} Decoder;

static inline void swap(Scene *scene, Change *change) {
    uint64_t *cell = &scene->stores[change->store].items[change->place], value = *cell;
    *cell = change->value;
    change->value = value;
}

static inline void change(Scene *scene, Store store, uint32_t place, uint64_t value) {
    while (scene->stores[store].count <= place) {
        (void)GROW(scene->stores[store]);
    }
    Change *made = scene->changes.count < scene->changes.capacity ? &scene->changes.items[scene->changes.count++]
                                                                  : GROW(scene->changes);
    *made = (Change){store, place, value};
    swap(scene, made);
}

void scene_go_to(Scene *scene, const StopPoint *point) {
    while (scene->made < point->changes) {
        swap(scene, &scene->changes.items[scene->made++]);
    }
    while (scene->made > point->changes) {
        swap(scene, &scene->changes.items[--scene->made]);
    }
}

const uint64_t *scene_value(const Scene *scene, Reference reference) {
    bool is_known = (reference & 3) == REFERS_TO_VALUE && reference >> 2 < scene->stores[IN_VALUES].count;
    uint64_t cell = is_known ? scene->stores[IN_VALUES].items[reference >> 2] : 0;
    return cell == 0 ? NULL : &scene->stores[IN_CELLS].items[cell];
}

Bytes scene_leaf(const Scene *scene, Reference reference) {
    const uint64_t *cells = scene_value(scene, reference);
    if (cells == NULL || cells[CELL_KIND] >= VALUE_TUPLE) {
        return (Bytes){0};
    }
    const uint8_t *start = (const uint8_t *)scene->bytes.bytes + cells[CELL_START];
    return (Bytes){start, start + cells[CELL_SIZE]};
}

/* ---- Values ---- */

static void add_cell(Scene *scene, uint64_t value) {
    *GROW(scene->stores[IN_CELLS]) = value;
}

static bool read_value(Decoder *decoder, Bytes body) {
    Scene *scene = decoder->scene;
    uint64_t number = take_number(&body), kind = take_number(&body);
    uint32_t first = scene->stores[IN_CELLS].count;
    if (body.failed || number >= MOST_SCENE_VALUES) {
        return false;
    }
    if (kind >= VALUE_KIND_COUNT) { /* A kind from a later version shows as not recorded. */
        change(scene, IN_VALUES, (uint32_t)number, 0);
        return true;
    }
    add_cell(scene, kind);
    if (kind < VALUE_TUPLE) {
        add_cell(scene, (uint64_t)(body.at - (const uint8_t *)scene->bytes.bytes));
        add_cell(scene, bytes_left(body));
        add_cell(scene, 0);
    } else {
        add_cell(scene, take_number(&body));
        add_cell(scene, take_number(&body));
        add_cell(scene, 0);
        add_cell(scene, 0);
        uint64_t count = 0;
        for (; bytes_left(body) > 0 && count < MOST_ITEMS; count++) {
            add_cell(scene, take_number(&body));
        }
        scene->stores[IN_CELLS].items[first + CELL_COUNT] = scene->stores[IN_CELLS].items[first + CELL_CAPACITY] =
            count;
    }
    change(scene, IN_VALUES, (uint32_t)number, first);
    return !body.failed;
}

/* The first cell of the container with this number, or 0. */
static uint32_t container_numbered(const Scene *scene, uint64_t number) {
    const uint64_t *cells = number < MOST_SCENE_VALUES ? scene_value(scene, number << 2) : NULL;
    return cells && cells[CELL_KIND] >= VALUE_TUPLE ? (uint32_t)(cells - scene->stores[IN_CELLS].items) : 0;
}

static bool set_item(Scene *scene, uint64_t number, uint64_t place, Reference value) {
    uint32_t first = container_numbered(scene, number);
    uint64_t count = first ? scene->stores[IN_CELLS].items[first + CELL_COUNT] : 0;
    if (first == 0 || place > count || place >= MOST_ITEMS) {
        return false;
    }
    if (place == scene->stores[IN_CELLS].items[first + CELL_CAPACITY]) {
        uint32_t copy = scene->stores[IN_CELLS].count;
        for (uint64_t index = 0; index < CELL_ITEMS + 2 * count + 2; index++) {
            add_cell(scene,
                     index < CELL_ITEMS + count ? scene->stores[IN_CELLS].items[first + index] : REFERENCE_UNKNOWN);
        }
        scene->stores[IN_CELLS].items[copy + CELL_CAPACITY] = 2 * count + 2;
        change(scene, IN_VALUES, (uint32_t)number, first = copy);
    }
    change(scene, IN_CELLS, first + CELL_ITEMS + (uint32_t)place, value);
    if (place == count) {
        change(scene, IN_CELLS, first + CELL_COUNT, count + 1);
    }
    return true;
}

/* Reads an entry that ties a value to the translator's registers; see hits.c. */
static bool read_link(Decoder *decoder, const DetailEntry *entry) {
    Scene *scene = decoder->scene;
    Bytes body = entry->body;
    uint32_t subject = (uint32_t)take_number(&body), number = (uint32_t)take_number(&body);
    const uint64_t *cells = scene_value(scene, (Reference)subject << 2);
    if (entry->tag == ENTRY_ORIGIN && decoder->now.frame != NOWHERE) {
        (void)table_put(&decoder->origins, scene->frames.items[decoder->now.frame].base + 1UL + subject, number);
    } else if (entry->tag == ENTRY_REGISTER && cells != NULL && cells[CELL_KIND] < VALUE_TUPLE) {
        scene->stores[IN_CELLS].items[cells - scene->stores[IN_CELLS].items + CELL_REGISTER] = number;
    } else if (entry->tag == ENTRY_OUTSIDE) {
        (void)table_put(&scene->outside, subject + 1UL, number);
    } else if (entry->tag == ENTRY_NAMESPACE) {
        (void)table_put(&scene->namespaces, catalog_routine(decoder->playback, subject) + 1UL, number + 1UL);
    }
    return !body.failed;
}

/* ---- Frames and stop points ---- */

static inline void fill_slot(Decoder *decoder, uint32_t slot, Reference value) {
    Scene *scene = decoder->scene;
    uint32_t origin = (uint32_t)table_get(&decoder->origins, slot + 1UL);
    if (origin != 0) {
        table_remove(&decoder->origins, slot + 1UL);
        *GROW(scene->entry_values) = (EntryValue){origin, value};
        value = (Reference)(scene->entry_values.count - 1) << 2 | REFERS_TO_SLOT;
    }
    change(scene, IN_SLOTS, slot, value);
}

static int index_from(uint64_t number) {
    return (int)Py_MIN(number, INT_MAX / 2);
}

static void add_point(Decoder *decoder, StopPointKind kind, Reference value, Reference other) {
    Scene *scene = decoder->scene;
    StopPoint *point = scene->points.count < scene->points.capacity ? &scene->points.items[scene->points.count++]
                                                                    : GROW(scene->points);
    *point = decoder->now;
    point->kind = kind;
    point->changes = scene->changes.count;
    point->value = value;
    point->other = other;
}

static bool enter(Decoder *decoder, const uint64_t *numbers) {
    Scene *scene = decoder->scene;
    uint32_t routine = catalog_routine(decoder->playback, numbers[0] ? numbers[0] : UINT64_MAX);
    *GROW(scene->frames) = (SceneFrame){decoder->now.frame, routine, (uint32_t)Py_MIN(numbers[1], MOST_FRAMES - 1),
                                        decoder->now.top, decoder->now.index};
    *GROW(decoder->frames) = (Progress){index_from(numbers[3]) - 1, index_from(numbers[4]) - 1,
                                        recorded_routine(decoder->playback, routine), (uint32_t)numbers[0]};
    decoder->now.frame = scene->frames.count - 1;
    decoder->now.index = index_from(numbers[2]);
    return decoder->frames.count <= MOST_FRAMES;
}

static inline bool move_slots(Decoder *decoder, uint64_t pops, const Reference *pushed, int count) {
    if (pops > decoder->now.top - decoder->scene->frames.items[decoder->now.frame].base) {
        return false;
    }
    decoder->now.top -= (uint32_t)pops;
    for (int index = 0; index < count; index++) {
        fill_slot(decoder, decoder->now.top++, pushed[index]);
    }
    return true;
}

static inline void step(Decoder *decoder) {
    Progress *progress = &decoder->frames.items[decoder->frames.count - 1];
    StopPoint *now = &decoder->now;
    now->previous = progress->last;
    now->previous_line = progress->last_line;
    now->index = progress->last = decoder->jump >= 0 ? decoder->jump : index_from(progress->last + 1);
    now->steps++;
    add_point(decoder, POINT_STEP, 0, 0);
    if (now->index < progress->routine->instruction_count &&
        progress->routine->instructions[now->index].span.line >= 0) {
        progress->last_line = progress->routine->instructions[now->index].span.line;
    }
    decoder->jump = -1;
    now->entering = false;
}

static inline uintptr_t plan_key(const Decoder *decoder, int index) {
    return (uintptr_t)decoder->frames.items[decoder->frames.count - 1].number << 32 | (uint32_t)(index + 1);
}

static inline bool set_slot(Decoder *decoder, uint64_t slot, Reference value) {
    uint32_t base = decoder->scene->frames.items[decoder->now.frame].base;
    if (slot < decoder->now.top - base) {
        fill_slot(decoder, base + (uint32_t)slot, value);
    }
    return slot < decoder->now.top - base;
}

/* Pushes what the PLAN of the last step's instruction says, and makes a step at the next instruction. */
static inline bool follow_plan(Decoder *decoder) {
    const Scene *scene = decoder->scene;
    uint32_t base = scene->frames.items[decoder->now.frame].base;
    Reference pushed = table_get(&decoder->plans, plan_key(decoder, decoder->now.index)) - 1;
    if ((pushed & 3) == REFERS_TO_SLOT) { /* A missing plan also lands here, as a slot out of range. */
        if (pushed >> 2 >= decoder->now.top - base) {
            return false;
        }
        pushed = scene->stores[IN_SLOTS].items[base + (pushed >> 2)];
    }
    (void)move_slots(decoder, 0, &pushed, pushed != PLAN_NOTHING);
    step(decoder);
    return true;
}

/* Returns false if the entry makes no sense. */
static inline bool apply_in_frame(Decoder *decoder, const DetailEntry *entry) {
    const SceneFrame *frame = &decoder->scene->frames.items[decoder->now.frame];
    const uint64_t *numbers = entry->numbers;
    switch (entry->tag) {
    case ENTRY_STEP:
        if (!move_slots(decoder, entry->pops, numbers, entry->count)) {
            return false;
        }
        step(decoder);
        return true;
    case ENTRY_POP:
        return move_slots(decoder, numbers[0], NULL, 0);
    case ENTRY_PUSH:
        return move_slots(decoder, 0, numbers, 1);
    case ENTRY_SET:
        return set_slot(decoder, numbers[0], numbers[1]);
    case ENTRY_STORE:
        return move_slots(decoder, 1, NULL, 0) &&
               set_slot(decoder, numbers[0], decoder->scene->stores[IN_SLOTS].items[decoder->now.top]);
    case ENTRY_PLAN:
        return table_put(&decoder->plans, plan_key(decoder, index_from(numbers[0])), numbers[1] + 1);
    case ENTRY_RUN:
        for (int count = 0; count < entry->steps; count++) {
            if (!follow_plan(decoder)) {
                return false;
            }
        }
        return true;
    case ENTRY_AT:
        decoder->now.index = index_from(numbers[0]);
        return true;
    case ENTRY_LEAVE:
        decoder->now.top = frame->base;
        decoder->now.index = frame->caller_index;
        decoder->now.frame = frame->caller;
        decoder->frames.count--;
        return true;
    default:
        decoder->jump = index_from(numbers[0]);
        decoder->now.entering = entry->tag == ENTRY_FIRST;
        return true;
    }
}

static inline bool apply(Decoder *decoder, const DetailEntry *entry, bool is_first_reading) {
    Scene *scene = decoder->scene;
    const uint64_t *numbers = entry->numbers;
    switch (entry->tag) {
    case ENTRY_STEP:
    case ENTRY_POP:
    case ENTRY_PUSH:
    case ENTRY_SET:
    case ENTRY_STORE:
    case ENTRY_PLAN:
    case ENTRY_RUN:
    case ENTRY_JUMP:
    case ENTRY_FIRST:
    case ENTRY_AT:
    case ENTRY_LEAVE:
        return decoder->now.frame != NOWHERE && apply_in_frame(decoder, entry);
    case ENTRY_ENTER:
        return enter(decoder, numbers);
    case ENTRY_BEGIN:
        decoder->jump = index_from(numbers[2]);
        decoder->now.entering = true;
        return enter(decoder, (const uint64_t[]){numbers[0], numbers[1], numbers[2], 0, 0});
    case ENTRY_ROW:
    case ENTRY_LIKE:
    case ENTRY_GRAPH_NAME:
    case ENTRY_FACT: /* These are for row_log.c and hits.c. */
        return true;
    case ENTRY_ORIGIN:
    case ENTRY_REGISTER:
    case ENTRY_OUTSIDE:
    case ENTRY_NAMESPACE:
        return read_link(decoder, entry);
    case ENTRY_VALUE:
        return read_value(decoder, entry->body);
    case ENTRY_ITEM:
        return set_item(scene, numbers[0], numbers[1], numbers[2]);
    case ENTRY_LENGTH:
        if (container_numbered(scene, numbers[0]) != 0) {
            change(scene, IN_CELLS, container_numbered(scene, numbers[0]) + CELL_LENGTH, numbers[1]);
        }
        return true;
    case ENTRY_OPERATION:
        decoder->now.finiteness = (uint8_t)numbers[2];
        add_point(decoder, POINT_OPERATION, numbers[1], numbers[0]);
        return true;
    case ENTRY_EXCEPTION:
        add_point(decoder, POINT_EXCEPTION, numbers[0], 0);
        return true;
    case ENTRY_CONSTRAINT:
        add_point(decoder, POINT_CONSTRAINT, REFERENCE_UNBOUND, numbers[0]);
        return true;
    case ENTRY_SUBJECT:
        decoder->now.value = numbers[0];
        decoder->now.other = numbers[1];
        return true;
    case ENTRY_GLOBAL:
        *GROW(scene->globals) =
            (SceneGlobal){catalog_routine(decoder->playback, numbers[0]), scene->points.count, numbers[1], numbers[2]};
        return true;
    default:
        decoder->playback->unknown_records += is_first_reading;
        return true;
    }
}

static bool is_within_limits(const Decoder *decoder) {
    const Scene *scene = decoder->scene;
    return decoder->plans.count + decoder->origins.count + scene->outside.count + scene->namespaces.count <
               MOST_POINTS &&
           scene->changes.count < MOST_CELLS && scene->stores[IN_CELLS].count < MOST_CELLS &&
           scene->points.count < MOST_POINTS && scene->frames.count + scene->globals.count < MOST_POINTS;
}

/* Decodes one DETAIL record of the scene. Returns whether all of the record could be read. */
static bool read_detail(Decoder *decoder, uint32_t index) {
    Scene *scene = decoder->scene;
    Bytes bytes = detail_bytes(decoder->playback, index);
    DetailRecord *detail_record = &decoder->playback->detail_records.items[index];
    size_t start = scene->bytes.length;
    if (bytes.failed) {
        return false;
    }
    bool is_sound = start + bytes_left(bytes) <= MOST_SCENE_BYTES;
    buffer_append(&scene->bytes, (const char *)bytes.at, is_sound ? bytes_left(bytes) : 0);
    const uint8_t *first = (const uint8_t *)scene->bytes.bytes + start;
    bytes = (Bytes){first, first + (scene->bytes.length - start)};
    decoder->now.steps = 0;
    decoder->now.value = decoder->now.other = REFERENCE_UNBOUND;
    for (DetailEntry entry; is_sound && take_entry(&bytes, &entry);) {
        decoder->now.offset = (uint32_t)(bytes.at - first);
        is_sound = apply(decoder, &entry, !detail_record->is_decoded) && is_within_limits(decoder);
    }
    detail_record->is_decoded = true;
    if (!is_sound || bytes.failed || decoder->now.steps != detail_record->instructions) {
        catalog_damage_in(decoder->playback, detail_record->extent);
        return false;
    }
    add_point(decoder, POINT_END, decoder->now.value, decoder->now.other);
    return true;
}

/* Each DETAIL record builds on those before it, so none is read after a damaged one. */
static void read_scene(Playback *playback, Scene *scene, uint32_t first) {
    scene->first = first;
    scene->count = scene->starts.count = scene->points.count = scene->frames.count = scene->globals.count =
        scene->changes.count = 0;
    scene->bytes.length = scene->entry_values.count = 0;
    table_clear(&scene->outside);
    table_clear(&scene->namespaces);
    for (int store = 0; store < STORE_COUNT; store++) {
        scene->stores[store].count = 0;
    }
    add_cell(scene, 0);
    Decoder decoder = {playback, scene, {.frame = NOWHERE}, -1};
    bool is_sound = true;
    for (; first + scene->count < playback->detail_records.count &&
           playback->detail_records.items[first + scene->count].scene == first;
         scene->count++) {
        *GROW(scene->starts) = scene->points.count;
        is_sound = is_sound && read_detail(&decoder, first + scene->count);
    }
    *GROW(scene->starts) = scene->points.count;
    scene->made = scene->changes.count;
    free(decoder.frames.items);
    table_clear(&decoder.plans);
    table_clear(&decoder.origins);
}

Scene *scene_of(Playback *playback, uint32_t detail_record) {
    Scene *oldest = playback->scenes;
    for (Scene *scene = playback->scenes; scene < playback->scenes + SCENES_KEPT; scene++) {
        if (detail_record - scene->first < scene->count) {
            scene->used = ++playback->scene_uses;
            return scene;
        }
        oldest = scene->used < oldest->used ? scene : oldest;
    }
    for (Scene *scene = playback->scenes; scene < playback->scenes + SCENES_KEPT; scene++) {
        if (scene->changes.capacity + scene->points.capacity + scene->bytes.capacity / 8 +
                scene->stores[IN_CELLS].capacity >
            2UL * ROOMY_SCENE) {
            scene_clear(scene);
        }
    }
    read_scene(playback, oldest, playback->detail_records.items[detail_record].scene);
    oldest->used = ++playback->scene_uses;
    return oldest;
}

void scene_clear(Scene *scene) {
    void *arrays[] = {scene->bytes.bytes,   scene->starts.items,  scene->points.items,      scene->frames.items,
                      scene->globals.items, scene->changes.items, scene->entry_values.items};
    for (size_t index = 0; index < COUNT_OF(arrays); index++) {
        free(arrays[index]);
    }
    for (int store = 0; store < STORE_COUNT; store++) {
        free(scene->stores[store].items);
    }
    table_clear(&scene->outside);
    table_clear(&scene->namespaces);
    *scene = (Scene){0};
}
