/* debugger/trace/read/playback.h: the inside of an open stream. Most users need only debugger/trace/read/reader.h.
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
#include "debugger/trace/read/reader.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"
#include "vm/table.h"

/* ---- The catalog (catalog.c and catalog_records.c) ---- */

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
    EventRecord *record; /* Made on first use, like `reason`. */
    PyObject *reason;    /* As bytes. */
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
    uint32_t first;                    /* The cause's first event, or NOWHERE. */
    long count, cached;                /* As far as totals_up_to() has counted, like `nanoseconds`. */
    uint64_t charged[COST_KIND_COUNT]; /* In billionths. */
    bool is_changed;                   /* Changed since the cause's row in `cause_totals` was written. */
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

typedef enum { ITEM_DETAIL, ITEM_HIT, ITEM_EVENT, ITEM_GRAPH, ITEM_REPEAT, ITEM_CHARGE } ItemKind;

/* One thing that happened. A repeat is a cached path that the executor has run again; its DETAIL records come before
 * it. A charge is a cost of a cause, and its index is the cause's times COST_KIND_COUNT, plus its CostKind. */
typedef struct {
    uint64_t before; /* How many instructions come before the item. */
    uint64_t time;   /* For a charge, its amount in billionths. */
    /* By `kind`, `index` is that of a DETAIL record, a graph (or NOWHERE), an event or a cause. */
    uint32_t call, index;
    uint8_t kind;
    uint32_t values; /* For a hit: one more than an index in `hit_values`. */
} Item;

/* ---- The playback ---- */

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
    uint64_t charged[COST_KIND_COUNT]; /* Its `costs` in billionths, which add and subtract exactly. */
    PyObject *journal;
    uint32_t counted_items, counted_events;
    VECTOR(uint32_t) changed_causes;
    StepTotals *step_totals; /* One for each step, or NULL until they are needed. See iterator.c. */
};

/* Adds to `problems` that this part of the stream is damaged. */
void catalog_damage_in(Playback *playback, Extent extent);

/* The index of the routine that has this number in the stream: 0 if its record is lost, and NOWHERE for number 0. */
uint32_t catalog_routine(const Playback *playback, uint64_t number);

/* The entries of a DETAIL record, valid until the stream is next read. `failed` is set if the record is damaged. */
Bytes detail_bytes(Playback *playback, uint32_t index);

static inline Bytes extent_bytes(Playback *playback, Extent extent) {
    const uint8_t *bytes = slice_reader_read(&playback->slice_reader, extent.offset, extent.length);
    return (Bytes){bytes, bytes + extent.length};
}

/* Borrowed: a str, or None. */
static inline PyObject *name_at(const Playback *playback, uint32_t index) {
    return item_at(playback->names, index);
}

/* ---- playback.c ---- */

void playback_release(Playback *playback);

/* A top-level captured call, whose "seconds" are None unless something was translated, or replayed by us:
 * {"step": int from 1, "translator", place, "thread", "time", "seconds", "finished": bool, "first_instruction",
 *  "instructions", "graphs", "hits", "breaks", "fallbacks", "misses"} */
PyObject *playback_step(Playback *playback, uint32_t index, const StepTotals *totals);

/* A new dict of an event in the form IN_EXPORT, with its "time", "rank", "thread", "step", "instruction" (the latest
 * before it) and "cause". Its "number" is RecordedPosition.event. */
PyObject *playback_event(Playback *playback, uint32_t index);

/* The "kernel" of playback_facts(). */
PyObject *playback_running_kernel(Playback *playback);

/* Borrowed: the name of what a call called, or None. */
PyObject *playback_call_name(Playback *playback, const RecordedCall *call);
