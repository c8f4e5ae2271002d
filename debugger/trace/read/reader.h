/* debugger/trace/read/reader.h: what the reader's own files share.
 *
 * A stream can be far larger than memory, so it is read in two levels. Opening a stream makes a *catalog*: one pass
 * over the records that yields a list of *items* in order of time, each a DETAIL record, a cache hit, an event or a
 * graph. The pass reads only the header of a DETAIL record, whose count of instructions is enough to number them all.
 *
 * A *cursor* is a place among the items. When the cursor enters a DETAIL record, the whole scene around that record is
 * decoded into *stop points* and the changes between them. Each change can be undone, which is what makes a step
 * backwards as cheap as a step forwards; see scene.c. The last few scenes are kept.
 *
 * A recording may be damaged, or come from a stranger, so nothing that is read is trusted: every index is checked, and
 * every size has a limit. What cannot be read is left out, and named in `problems`. */
#pragma once

#include "debugger/target/journal.h"
#include "debugger/trace/format/format.h"
#include "debugger/trace/read/playback.h"
#include "translator/text/rows.h"

#define NOWHERE UINT32_MAX

/* Appends a zeroed item to a VECTOR, and returns a pointer to that item. */
#define GROW(vector)                                                                                                   \
    ((__typeof__((vector).items))vector_grow((void **)&(vector).items, &(vector).count, &(vector).capacity,            \
                                             sizeof *(vector).items))
void *vector_grow(void **items, uint32_t *count, uint32_t *capacity, size_t size);

/* ---- slice_reader.c: the slices of a stream, end to end ---- */

typedef struct {
    uint64_t number, start, size;
} SliceFile;

typedef struct {
    char *folder; /* NULL for a stream in memory. */
    const uint8_t *memory;
    VECTOR(SliceFile) slices;
    uint64_t size;
    int file;
    uint32_t open_slice;
    Buffer window; /* The bytes that were read last. */
    uint64_t window_start;
} SliceReader;

int slice_reader_open(SliceReader *slice_reader, const char *folder);
void slice_reader_close(SliceReader *slice_reader);

/* Reads a range that must lie within the stream. Bytes that cannot be read are zeroes. The result is valid until the
 * next call. */
const uint8_t *slice_reader_read(SliceReader *slice_reader, uint64_t offset, size_t length);

const SliceFile *slice_reader_slice_at(const SliceReader *slice_reader, uint64_t offset);

/* Whether `name` is that of a slice. If so, sets `*number`. */
bool is_slice_name(const char *name, uint64_t *number);

/* ---- catalog.c and catalog_records.c ---- */

typedef struct {
    uint64_t offset; /* Of a record's fields, in the stream. */
    uint32_t length;
} Extent;

typedef struct {
    Extent extent;
    uint32_t check, instructions;
    uint32_t scene, graph;   /* The first DETAIL record of the scene; and the graph, or NOWHERE. */
    uint32_t previous, next; /* The neighbours among that graph's DETAIL records, or NOWHERE. */
    uint64_t before;         /* How many instructions that graph's earlier records hold. */
    bool has_rows, is_open, is_packed, is_checked, is_damaged, is_decoded;
} DetailRecord;

typedef struct RowLog RowLog;
typedef struct FactLog FactLog;

typedef struct {
    uint64_t number;      /* In the stream. */
    uint32_t first, last; /* The ends of the graph's list of DETAIL records. */
    uint32_t call;
    uint32_t item; /* The index in `items` at which the graph was finished, or NOWHERE. */
    uint64_t instructions;
    Extent summary;
    long replays;      /* Cache hits, as far as totals_up_to() has counted. */
    bool is_replayed;  /* A hit has been read, so no more DETAIL records are added. */
    uint64_t quiet_in; /* The debugger_generation in which no breakpoint matched in the graph. */
    RowLog *log;
    FactLog *facts;
    PyObject *view; /* A view of the whole graph, or NULL. */
} RecordedGraph;

typedef struct {
    uint64_t began, ended; /* `ended` is 0 if the call never returned. */
    uint32_t thread, routine;
    uint32_t step;
    uint32_t name;       /* In `names`: what was called, if that has no routine. */
    uint16_t translator; /* In `names`. */
    uint8_t nesting;
    bool has_items;
} RecordedCall;

typedef struct {
    uint64_t began, ended;
    uint32_t thread, call; /* `call` is the step's first, or NOWHERE. */
    uint32_t item;         /* How many items come before the step. */
    uint16_t translator;
    bool is_finished;
} RecordedStep;

typedef struct {
    uint32_t text, cause, item;
    /* The DETAIL record at whose end the event's frames are, and the graph that the event is about. Either may be
     * NOWHERE. */
    uint32_t detail_record, graph;
    bool is_consequence, is_cached;
    bool is_in_hit; /* The event's frames are those at the end of a hit, whose values are `hit_values`. */
    Extent hit_values;
} RecordedEvent;

typedef struct {
    Extent extent;
    uint8_t kind;
    PyObject *record; /* Made on first use, like `reason`. */
    PyObject *reason; /* As bytes. */
} EventText;

typedef struct {
    uint32_t step, count;
} StepCount;

/* What a sparse playback knows of a cause in place of its events. */
typedef struct {
    uint32_t first_number; /* The number of the cause's first event, among all of the stream's. */
    uint64_t last_time;
    VECTOR(StepCount) steps;
    bool has_more_steps;
} CauseHistory;

typedef struct {
    uint32_t first;     /* The cause's first event, or NOWHERE. */
    long count, cached; /* As far as totals_up_to() has counted, like `nanoseconds`. */
    uint64_t nanoseconds;
    bool is_changed; /* Changed since the cause's row in `cause_totals` was written. */
    CauseHistory history;
} RecordedCause;

typedef struct {
    uint64_t began, ended, instruction;
    uint32_t thread, place, name, library;
    int line;
} RecordedKernel;

typedef struct {
    uint32_t name;
    uint32_t step, kernel, hit; /* The thread's latest step, running kernel and last graph replayed, or NOWHERE. */
    uint16_t nesting;
    Extent hit_values; /* Of that hit. */
} RecordedThread;

typedef struct {
    Extent extent;
    Routine *routine; /* Made on first use. */
} RoutineText;

typedef enum { ITEM_PIECE, ITEM_HIT, ITEM_EVENT, ITEM_GRAPH, ITEM_REPEAT, ITEM_CHARGE } ItemKind;

/* One thing that happened. A repeat is a cached path that the executor has run again; its DETAIL records come before
 * it. A charge is time that a cause has cost. */
typedef struct {
    uint64_t before; /* How many instructions come before the item. */
    uint64_t time;   /* For a charge, its duration. */
    /* By `kind`, `index` is that of a DETAIL record, a graph (or NOWHERE), an event or a cause. */
    uint32_t call, index;
    uint8_t kind;
    uint32_t values; /* For a hit: one more than an index in `hit_values`. */
} Item;

/* ---- scene.c ---- */

typedef enum { POINT_STEP, POINT_OPERATION, POINT_EXCEPTION, POINT_END } StopPointKind;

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
    /* By `kind`: an operation's result and name; an exception; or an event's subject and arguments. */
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

/* ---- cursor.c ---- */

typedef struct {
    int64_t item;           /* -1 before the first item, and the number of items after the last. */
    uint32_t detail_record; /* NOWHERE at an event that has no frames. */
    uint32_t point;         /* An index into the `points` of that record's scene. */
} Cursor;

struct Playback {
    int references;
    bool is_live; /* The stream is this process's own, so its files and routines are known already. */
    SliceReader slice_reader;
    int format;
    uint64_t slice_size;
    PyObject *facts, *problems;
    PyObject *unpacked;             /* The bytes of the packed DETAIL record that was read last, or NULL. */
    PyObject *sources;              /* name -> (offset, length) */
    PyObject *names, *name_numbers; /* A list of str, of which the first is None; and bytes -> its index there. */
    VECTOR(Item) items;
    VECTOR(DetailRecord) detail_records;
    VECTOR(RecordedGraph) graphs;
    VECTOR(RecordedCall) calls;
    VECTOR(RecordedStep) steps;
    VECTOR(RecordedEvent) events;
    VECTOR(EventText) texts;
    VECTOR(RecordedCause) causes;
    VECTOR(RecordedKernel) kernels;
    VECTOR(RecordedThread) threads;
    VECTOR(RoutineText) routines;
    VECTOR(Extent) hit_values;
    WordTable routine_numbers, open_calls; /* A number in the stream -> one more than an index. */
    uint64_t began, ended, instructions, unknown_records, dropped_instructions;
    uint32_t omitted_steps, omitted_events; /* Left out by a sparse catalog. */
    bool is_closed, is_cut_off;
    bool hides_secrets; /* See playback_hide_secrets(). */
    Scene scenes[SCENES_KEPT];
    uint64_t scene_uses;
    /* The place that the target shows. */
    Cursor cursor;
    uint32_t activations[COUNTED_DEPTHS]; /* How often a frame's start has been passed, by its depth. */
    /* The objects made at the cursor: number -> (depth, value); and address -> (symbol, value). */
    PyObject *recorded_values, *symbols;
    StopPoint hit_end;  /* See cursor_point(). */
    PyObject *read_hit; /* The values of the hit that was read last, or NULL. */
    uint64_t read_hit_offset;
    /* See totals.c. */
    CauseTotals cause_totals;
    PyObject *journal;
    uint32_t tallied, tallied_events;
    VECTOR(uint32_t) changed_causes;
};

/* Adds to `problems` that this part of the stream is damaged. */
void catalog_damage_in(Playback *playback, Extent extent);

/* The index of the routine that has this number in the stream: 0 if its record is lost, and NOWHERE for number 0. */
uint32_t catalog_routine(const Playback *playback, uint64_t number);

/* The entries of a DETAIL record, valid until the stream is next read. `failed` is set if the record is damaged. */
Bytes piece_bytes(Playback *playback, uint32_t index);

static inline Bytes extent_bytes(Playback *playback, Extent extent) {
    const uint8_t *bytes = slice_reader_read(&playback->slice_reader, extent.offset, extent.length);
    return (Bytes){bytes, bytes + extent.length};
}

/* Borrowed: a str, or None. */
static inline PyObject *name_at(const Playback *playback, uint32_t index) {
    return item_at(playback->names, index);
}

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

/* ---- definitions_reader.c: sources, routines and events ---- */

/* The routine at `index`, which is never NULL and lasts as long as the playback. */
Routine *recorded_routine(Playback *playback, uint32_t index);

/* The SourceFile of this name, given the text that the stream has for it, if any. */
SourceFile *recorded_file(Playback *playback, PyObject *name);

/* Adds "file", "line" and "function" to `dict`, from the routine at `index`, which may be NOWHERE. */
int recorded_place(Playback *playback, PyObject *dict, uint32_t index, int line);

/* A new record of an event, as the journal's are. Unless `key` is NULL, also lends the key of the event's cause. */
PyObject *recorded_event(Playback *playback, uint32_t index, PyObject **key);

/* The id of an event's reason. */
const char *recorded_reason(Playback *playback, uint32_t index);

/* ---- hits.c ---- */

/* Whether the cursor is in a cache hit, or at the event that ends one. `values` is empty if the hit kept none. */
bool cursor_hit(const Playback *playback, Extent *values);

/* Whether the graph at the cursor guarantees what is in a place. If so, `number` is that value's register, or 0. */
bool hit_knows_place(Playback *playback, const StopPoint *point, uint32_t holder, uint64_t key, uint32_t *number);
void fact_log_free(FactLog *log);

/* Both are a str or None, and are borrowed until another hit is read. See python/sotdb/_trace/recorded_hits.py. */
typedef struct {
    PyObject *old_type, *text;
} HitValue;

/* Returns whether the hit has a value for this register or origin. */
bool hit_value(Playback *playback, Extent extent, HitValueKind kind, uint32_t number, HitValue *value);
bool hit_has_scalars(Playback *playback, Extent extent);

/* A new dict from symbol to (old_type, text). */
PyObject *hit_values_by_symbol(Playback *playback, Extent extent, uint32_t graph, HitValueKind kind);

/* ---- recorded_values.c ---- */

/* A new object that the debugger shows as it would have shown the value at the cursor. */
PyObject *recorded_value_for(Playback *playback, Reference reference);

/* Like recorded_value_for(), for a local's slot or the contents of the cell in that slot. Returns NULL, with no error
 * set, if the local is unbound. */
PyObject *recorded_value_for_local(Playback *playback, Reference reference);
PyObject *recorded_value_for_global(Playback *playback, const SceneGlobal *global);

/* Drops the objects made so far. Call it when the cursor has moved. */
void recorded_values_forget(Playback *playback);

/* ---- row_log.c ---- */

/* A view of a graph as it was at `offset` in one of its DETAIL records; or of all of it, for NOWHERE. */
PyObject *graph_view(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset);
/* Like graph_view(), with the sizes of the cache hit that has these values. */
PyObject *graph_view_in_hit(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset, Extent values);
PyObject *graph_view_part(PyObject *capsule, GraphPart part);

/* Makes a str of `text`, with its references to the sources of the graph's guards written out. */
PyObject *graph_expand(Playback *playback, uint32_t graph, uint32_t detail_record, uint32_t offset, Bytes text);

/* The summary of a finished graph without its "inputs", which is quick. */
PyObject *graph_outline(Playback *playback, uint32_t index);

void row_log_free(RowLog *log);

/* ---- frames.c ---- */

/* The members of TargetType that answer for the cursor's place. The handle is the playback. */
extern const TargetType playback_target_type;

/* Fills in the step that the cursor is at. */
void view_step(Playback *playback, const Scene *scene, const StopPoint *point, TargetStep *step);

/* ---- totals.c ---- */

/* Makes `cause_totals` and `journal` cover the first `count` items. Returns -1 with an error set on failure. */
int totals_up_to(Playback *playback, uint32_t count);

/* ---- playback.c ---- */

/* Opens the stream that the trace writer is writing. */
Playback *playback_open_live(void);

void playback_release(Playback *playback);

/* Reads every DETAIL record, so that `problems` names all damage. */
void playback_check(Playback *playback);

typedef struct {
    uint64_t first_instruction, instructions;
    long graphs, hits, breaks, fallbacks, misses;
} StepTotals;

/* An array with the totals of each step, which the caller frees. */
StepTotals *playback_step_totals(Playback *playback);

/* A top-level captured call, whose "seconds" are None unless something was translated, or replayed by us:
 * {"step": int from 1, "translator", place, "thread", "time", "seconds", "finished": bool, "first_instruction",
 *  "instructions", "graphs", "hits", "breaks", "fallbacks", "misses"} */
PyObject *playback_step(Playback *playback, uint32_t index, const StepTotals *totals);

/* An event as the journal's records are (debugger/target/journal.h), and with "time", "rank", "thread", "step",
 * "instruction" (the latest before it), "grouping" (a Grouping) and "cause". Its "number" is RecordedPosition.event. */
PyObject *playback_event(Playback *playback, uint32_t index);

/* The "kernel" of playback_facts(). */
PyObject *playback_running_kernel(Playback *playback);

/* Borrowed: the name of what a call called, or None. */
PyObject *playback_call_name(Playback *playback, const RecordedCall *call);

static inline double seconds_of(uint64_t nanoseconds) {
    return (double)nanoseconds / 1e9;
}
