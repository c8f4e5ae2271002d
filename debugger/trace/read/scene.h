/* debugger/trace/read/scene.h: a scene, decoded: its stop points, its frames, and the changes that lead from one point
 * to the next. */
#pragma once

#include "debugger/trace/format/format.h"
#include "debugger/trace/read/reader.h"
#include "vm/table.h"
#include "vm/vector.h"

typedef enum { POINT_STEP, POINT_OPERATION, POINT_EXCEPTION, POINT_CONSTRAINT, POINT_END } StopPointKind;

/* A frame as it was entered. */
typedef struct {
    uint32_t caller, routine, depth;
    uint32_t base; /* The frame's first slot, in IN_SLOTS. */
    int caller_index;
} SceneFrame;

/* A place where the cursor can stop; or, as POINT_END, the end of a DETAIL record, where an event's frames are. */
typedef struct {
    uint8_t kind, finiteness;
    bool entering;
    uint32_t frame, top; /* The innermost frame or NOWHERE, and the end of its slots. */
    int index, previous, previous_line;
    uint32_t changes; /* How many of the scene's changes come before this point. */
    uint32_t offset;  /* In bytes, within the DETAIL record. */
    uint32_t steps;   /* How many steps the DETAIL record has had, this one included. */
    /* By `kind`: an operation's result and name; an exception; nothing and a constraint's key; or an event's subject
     * and arguments. */
    Reference value, other;
} StopPoint;

typedef enum { IN_SLOTS, IN_VALUES, IN_CELLS, STORE_COUNT } Store;

/* A change to one word of a store. Applying it swaps `value` with that word, so applying it again undoes it. */
typedef struct {
    uint32_t store, place;
    uint64_t value;
} Change;

/* A value is a run of cells in IN_CELLS, and IN_VALUES gives the first for each value's number. These are the offsets
 * of the cells, for a leaf and for a container. A leaf's bytes are in `Scene.bytes`. */
enum { CELL_KIND, CELL_START, CELL_SIZE, CELL_REGISTER, LEAF_CELLS };
enum { CELL_CLASS = 1, CELL_LENGTH, CELL_COUNT, CELL_CAPACITY, CELL_ITEMS };

typedef struct {
    uint32_t routine, point;
    Reference name, value;
} SceneGlobal;

/* A value that a slot held when the segment began. In IN_SLOTS, a REFERS_TO_SLOT reference is the index of one. */
typedef struct {
    uint32_t origin;
    Reference value;
} EntryValue;

typedef struct {
    uint32_t first, count; /* The scene's DETAIL records. `count` is 0 if the Scene is not in use. */
    uint64_t used;
    Buffer bytes;
    VECTOR(uint32_t) starts; /* The first stop point of each DETAIL record, and then the number of points. */
    VECTOR(StopPoint) points;
    VECTOR(SceneFrame) frames;
    VECTOR(SceneGlobal) globals;
    VECTOR(EntryValue) entry_values;
    WordTable outside;    /* One more than a value's number -> the register of that object from outside the graph. */
    WordTable namespaces; /* One more than a routine's index -> one more than the number of the dict of its globals. */
    VECTOR(Change) changes;
    VECTOR(uint64_t) stores[STORE_COUNT];
    uint32_t made; /* How many of the changes are applied to the stores. */
} Scene;

enum { SCENES_KEPT = 6, COUNTED_DEPTHS = 256 };

/* The decoded scene that contains this DETAIL record. The result is valid until another scene is asked for. */
Scene *scene_of(Playback *playback, uint32_t detail_record);
void scene_clear(Scene *scene);

/* Applies or undoes changes until the stores show `point`. */
void scene_go_to(Scene *scene, const StopPoint *point);

/* The EntryValue that a slot's reference names, or NULL for any other reference. */
static inline const EntryValue *scene_entry_value(const Scene *scene, Reference reference) {
    bool is_one = (reference & 3) == REFERS_TO_SLOT && reference >> 2 < scene->entry_values.count;
    return is_one ? &scene->entry_values.items[reference >> 2] : NULL;
}

/* What a slot held in the call that was recorded, as opposed to a later cache hit. */
static inline Reference scene_slot(const Scene *scene, uint32_t slot) {
    Reference reference = scene->stores[IN_SLOTS].items[slot];
    return scene_entry_value(scene, reference) ? scene_entry_value(scene, reference)->value : reference;
}

/* The cells of the value that `reference` names at present, or NULL. */
const uint64_t *scene_value(const Scene *scene, Reference reference);
Bytes scene_leaf(const Scene *scene, Reference reference);
