/* debugger/trace/read/reader.h: what the reader's own files share.
 *
 * Opening a stream makes a catalog of its records, and passes over the DETAIL ones, the *pieces*. A scene's pieces are
 * decoded when a cursor gets there. Nothing that is read is trusted. */
#pragma once

#include "debugger/target/journal.h"
#include "debugger/trace/format/format.h"
#include "debugger/trace/read/playback.h"
#include "translator/text/rows.h"

#define NOWHERE UINT32_MAX

/* Room for one more item in a VECTOR, zeroed. */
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
    Buffer window; /* What was read last. */
    uint64_t window_start;
} SliceReader;

int slice_reader_open(SliceReader *slice_reader, const char *folder);
void slice_reader_close(SliceReader *slice_reader);

/* Valid until the next call. Whatever cannot be read is zeroes. It must lie within the stream. */
const uint8_t *slice_reader_read(SliceReader *slice_reader, uint64_t offset, size_t length);

const SliceFile *slice_reader_slice_at(const SliceReader *slice_reader, uint64_t offset);

/* Whether a file has a slice's name, and its number. */
bool is_slice_name(const char *name, uint64_t *number);

/* ---- catalog.c and catalog_records.c ---- */

typedef struct {
    uint64_t offset; /* Of the fields. */
    uint32_t length;
} Extent;

typedef struct {
    Extent extent;
    uint32_t check, instructions;
    uint32_t scene, graph;   /* The first piece of its scene; and its graph, or NOWHERE. */
    uint32_t previous, next; /* Among that graph's. */
    uint64_t before;         /* The instructions in those before it. */
    bool has_rows, is_open, is_packed, is_checked, is_damaged, is_decoded;
} DetailRecord;

typedef struct RowLog RowLog;
typedef struct FactLog FactLog;

typedef struct {
    uint64_t number;      /* In the stream. */
    uint32_t first, last; /* Pieces. */
    uint32_t call;
    uint32_t item; /* That says it is finished, or NOWHERE. */
    uint64_t instructions;
    Extent summary;
    long replays;      /* As far as the tally has got. */
    bool is_replayed;  /* So it has all of its pieces. */
    uint64_t quiet_in; /* The debugger_generation in which nothing in it was of interest. */
    RowLog *log;
    FactLog *facts;
    PyObject *view; /* Of the whole of it, or NULL. */
} RecordedGraph;

typedef struct {
    uint64_t began, ended; /* The second is 0 if it never did. */
    uint32_t thread, routine;
    uint32_t step;
    uint32_t name;       /* In `names`: of what was called, if that has no routine. */
    uint16_t translator; /* In `names`. */
    uint8_t nesting;
    bool has_items;
} RecordedCall;

typedef struct {
    uint64_t began, ended;
    uint32_t thread, call; /* Its first, or NOWHERE. */
    uint32_t item;         /* The number of items before it. */
    uint16_t translator;
    bool is_finished;
} RecordedStep;

typedef struct {
    uint32_t text, cause, item;
    uint32_t detail_record, graph; /* At whose end its frames are; and the graph that it is about. Or NOWHERE. */
    bool is_consequence, is_cached;
    bool is_in_hit; /* Its frames are those at the end of a hit, which has these values. */
    Extent hit_values;
} RecordedEvent;

typedef struct {
    Extent extent;
    uint8_t kind;
    PyObject *record; /* Made on first use, like the next. */
    PyObject *reason; /* As bytes. */
} EventText;

typedef struct {
    uint32_t step, count;
} StepCount;

/* What a sparse playback knows of a cause in place of its events. */
typedef struct {
    uint32_t first_number; /* Of its first event, among all of the stream's. */
    uint64_t last_time;
    VECTOR(StepCount) steps;
    bool has_more_steps;
} CauseHistory;

typedef struct {
    uint32_t first;     /* Its first event, or NOWHERE. */
    long count, cached; /* As far as the tally has got, like the next. */
    uint64_t nanoseconds;
    bool is_changed; /* Since its row in the ledger was written. */
    CauseHistory history;
} RecordedCause;

typedef struct {
    uint64_t began, ended, instruction;
    uint32_t thread, place, name, library;
    int line;
} RecordedKernel;

typedef struct {
    uint32_t name;
    uint32_t step, kernel, hit; /* Its latest step, running kernel and replayed graph, or NOWHERE. */
    uint16_t nesting;
    Extent hit_values; /* Of that hit. */
} RecordedThread;

typedef struct {
    Extent extent;
    Routine *routine; /* Made on first use. */
} RoutineText;

typedef enum { ITEM_PIECE, ITEM_HIT, ITEM_EVENT, ITEM_GRAPH, ITEM_REPEAT, ITEM_CHARGE } ItemKind;

/* One thing that happened. A repeat is a cached path that the executor has run again, and whose pieces come before it.
 */
typedef struct {
    uint64_t before;      /* The instructions before it. */
    uint64_t time;        /* For a charge, its length. */
    uint32_t call, index; /* Of a piece, a graph (or NOWHERE), an event or a cause. */
    uint8_t kind;
    uint32_t values; /* For a hit: one more than an index in `hit_values`. */
} Item;

/* ---- scene.c ---- */

typedef enum { POINT_STEP, POINT_OPERATION, POINT_EXCEPTION, POINT_END } StopPointKind;

/* A frame as it was entered. */
typedef struct {
    uint32_t caller, routine, depth;
    uint32_t base; /* Its first slot. */
    int caller_index;
} SceneFrame;

/* Somewhere to stop; or the end of a piece, where an event's frames are. */
typedef struct {
    uint8_t kind, finiteness;
    bool entering;
    uint32_t frame, top; /* The innermost frame or NOWHERE, and the end of its slots. */
    int index, previous, previous_line;
    uint32_t changes;       /* How many of the scene's have been made. */
    uint32_t offset;        /* In its piece. */
    uint32_t steps;         /* In its piece, itself included. */
    Reference value, other; /* A result and a name; an exception; or a subject and the arguments. */
} StopPoint;

typedef enum { IN_SLOTS, IN_VALUES, IN_CELLS, STORE_COUNT } Store;

/* Making it swaps `value` with what is in the store, so making it again undoes it. */
typedef struct {
    uint32_t store, place;
    uint64_t value;
} Change;

/* The cells of a value, from the one that IN_VALUES gives for its number. A leaf's bytes are in the scene's. */
enum { CELL_KIND, CELL_START, CELL_SIZE, CELL_REGISTER, LEAF_CELLS };
enum { CELL_CLASS = 1, CELL_LENGTH, CELL_COUNT, CELL_CAPACITY, CELL_ITEMS };

typedef struct {
    uint32_t routine, point;
    Reference name, value;
} SceneGlobal;

/* A value that a slot held on entry. In the slots, a reference of the sort REFERS_TO_SLOT is the index of one. */
typedef struct {
    uint32_t origin;
    Reference value;
} EntryValue;

typedef struct {
    uint32_t first, count; /* Its pieces. There are none if it is not in use. */
    uint64_t used;
    Buffer bytes;
    VECTOR(uint32_t) starts; /* The first moment of each piece, and then their number. */
    VECTOR(StopPoint) points;
    VECTOR(SceneFrame) frames;
    VECTOR(SceneGlobal) globals;
    VECTOR(EntryValue) entry_values;
    WordTable outside;    /* One more than a value's number -> the register of that object from outside the graph. */
    WordTable namespaces; /* One more than a routine's index -> one more than the number of the dict of its globals. */
    VECTOR(Change) changes;
    VECTOR(uint64_t) stores[STORE_COUNT];
    uint32_t made; /* How many of the changes the stores show. */
} Scene;

enum { SCENES_KEPT = 6, COUNTED_DEPTHS = 256 };

/* ---- cursor.c ---- */

typedef struct {
    int64_t item;           /* -1 before the first, and their number after the last. */
    uint32_t detail_record; /* NOWHERE at an event that has no frames. */
    uint32_t point;         /* In the piece's scene. */
} Cursor;

struct Playback {
    int references;
    bool is_live; /* It is this process's own, so its files and routines are known already. */
    SliceReader slice_reader;
    int format;
    uint64_t slice_size;
    PyObject *facts, *problems;
    PyObject *unpacked;             /* The bytes of the packed piece that was read last, or NULL. */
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
    uint32_t omitted_steps, omitted_events; /* By a sparse catalog. */
    bool is_closed, is_cut_off;
    bool hides_secrets; /* See playback_hide_secrets(). */
    Scene scenes[SCENES_KEPT];
    uint64_t scene_uses;
    /* The place that the target shows. */
    Cursor cursor;
    uint32_t activations[COUNTED_DEPTHS]; /* How often a frame's start has been passed, by its depth. */
    PyObject *recorded_values, *symbols;  /* What has been made there: number -> (depth, value); address -> symbol. */
    StopPoint hit_end;                    /* See cursor_point(). */
    PyObject *read_hit;                   /* The values of the hit that was read last, or NULL. */
    uint64_t read_hit_offset;
    /* See tally.c. */
    CauseTotals cause_totals;
    PyObject *journal;
    uint32_t tallied, tallied_events;
    VECTOR(uint32_t) changed_causes;
};

/* Notes something that is wrong with this part of the stream. */
void catalog_damage_in(Playback *playback, Extent extent);

/* The index of the routine that has this number in the stream. If it is lost, that of one which says so. */
uint32_t catalog_routine(const Playback *playback, uint64_t number);

/* The bytes of a piece, valid until the slice reader or another piece is next read; or nothing, with `failed` set, if
 * it is damaged. */
Bytes piece_bytes(Playback *playback, uint32_t index);

static inline Bytes extent_bytes(Playback *playback, Extent extent) {
    const uint8_t *bytes = slice_reader_read(&playback->slice_reader, extent.offset, extent.length);
    return (Bytes){bytes, bytes + extent.length};
}

/* Borrowed: a str, or None. */
static inline PyObject *name_at(const Playback *playback, uint32_t index) {
    return item_at(playback->names, index);
}

/* The scene that has this piece. It is good until another is asked for. */
Scene *scene_of(Playback *playback, uint32_t detail_record);
void scene_clear(Scene *scene);

/* Makes the stores show a moment. */
void scene_go_to(Scene *scene, const StopPoint *point);

/* NULL unless a slot's reference is to such a value. */
static inline const EntryValue *scene_entry_value(const Scene *scene, Reference reference) {
    bool is_one = (reference & 3) == REFERS_TO_SLOT && reference >> 2 < scene->entry_values.count;
    return is_one ? &scene->entry_values.items[reference >> 2] : NULL;
}

/* What a slot held in the call that was recorded. */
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

/* Returns -1 with an error set, and stays where it is, if there is no such place. */
int cursor_seek(Playback *playback, RecordedPosition position);

/* These give NULL where there is none. */
static inline const Item *cursor_item(const Playback *playback) {
    int64_t item = playback->cursor.item;
    return item >= 0 && item < playback->items.count ? &playback->items.items[item] : NULL;
}
const StopPoint *cursor_point(Playback *playback, Scene **scene);
const RecordedEvent *cursor_event(const Playback *playback);

/* The number of the instruction that the cursor is at or in. */
uint64_t cursor_instruction(Playback *playback);

/* ---- definitions_reader.c: sources, routines and events ---- */

/* Never NULL. It lasts as long as the playback. */
Routine *recorded_routine(Playback *playback, uint32_t index);

/* Gives a file the text that the stream has for it, if any. */
SourceFile *recorded_file(Playback *playback, PyObject *name);

/* Adds a place to a dict. */
int recorded_place(Playback *playback, PyObject *dict, uint32_t index, int line);

/* A new record of an event, as the journal's are. With `key`, it also lends what tells its cause from others. */
PyObject *recorded_event(Playback *playback, uint32_t index, PyObject **key);

/* Its reason. */
const char *recorded_reason(Playback *playback, uint32_t index);

/* ---- hits.c ---- */

/* Whether the cursor is in a cache hit, or at the event that ends one. `values` is empty if the hit kept none. */
bool cursor_hit(const Playback *playback, Extent *values);

/* Whether the graph at the cursor makes sure of a place. If so, `number` is the register of what is there, or 0. */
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

/* The same for a local's slot, or the contents of the cell in it. NULL with no error set if it is unbound. */
PyObject *recorded_value_for_local(Playback *playback, Reference reference);
PyObject *recorded_value_for_global(Playback *playback, const SceneGlobal *global);

/* To be called when the cursor has moved. */
void recorded_values_forget(Playback *playback);

/* ---- row_log.c ---- */

/* A graph, as it was at a place in one of its pieces; or all of it, if `detail_record` is NOWHERE. */
PyObject *graph_view(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset);
/* The same, with the sizes of the hit that has these values. */
PyObject *graph_view_in_hit(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset, Extent values);
PyObject *graph_view_part(PyObject *capsule, GraphPart part);

/* A text with references to the sources of the graph's guards, as a str. */
PyObject *graph_expand(Playback *playback, uint32_t graph, uint32_t detail_record, uint32_t offset, Bytes text);

/* The summary of a finished graph without its "inputs", which is quick. */
PyObject *graph_outline(Playback *playback, uint32_t index);

void row_log_free(RowLog *log);

/* ---- frames.c ---- */

/* The members that answer for one place. The handle is the playback. */
extern const TargetType replay_view_type;

/* Fills in the step that the cursor is at. */
void view_step(Playback *playback, const Scene *scene, const StopPoint *point, TargetStep *step);

/* ---- tally.c ---- */

/* Makes `cause_totals` and `journal` cover the first `count` items. Returns -1 with an error set on failure. */
int totals_up_to(Playback *playback, uint32_t count);

/* ---- playback.c ---- */

/* Opens the stream that the trace writer is writing. */
Playback *playback_open_live(void);

void playback_release(Playback *playback);

/* Looks for damage in every piece. */
void playback_check(Playback *playback);

typedef struct {
    uint64_t first_instruction, instructions;
    long graphs, hits, breaks, fallbacks, misses;
} StepTotals;

/* One for each step. The caller frees them. */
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
