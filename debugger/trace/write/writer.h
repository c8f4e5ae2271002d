/* debugger/trace/write/writer.h: what the trace writer's own files share.
 *
 * Writing every frame at every instruction would be far too large, so the writer stores differences. For each frame it
 * keeps a WrittenFrame, which is that frame as a reader of the stream would now have it. When the translator reports a
 * step, the writer compares the real frames with the written ones, and adds the entries that make them agree.
 *
 * Differences alone would make a reader start from the beginning to reach any instruction. So the stream is divided
 * into *scenes*, which serve as the key frames of a video do. A scene is a stretch of one translation that can be read
 * by itself: it starts with no frames and no values, and its first entries rebuild those that are live. A new scene
 * begins with each graph, when another translation or thread reports, and when the scene has reached SCENE_SIZE. Going
 * to an instruction therefore reads at most one scene's frames, and damage stays within its scene.
 *
 * Each report is bracketed by writer_enter() and writer_leave(). These let one thread write at a time, and commit the
 * report's entries together. Near the stream's cap the writer stops beginning scenes, and only counts what it drops. */
#pragma once

#include "debugger/support/secrets.h"
#include "debugger/trace/write/slice_writer.h"
#include "debugger/trace/write/trace_writer.h"
#include "translator/segments.h"

typedef struct {
    PyObject *object; /* Borrowed, and only ever compared. */
    Reference reference;
} Slot;

/* What our own translator's current instruction does to its frame, besides replacing its operands. */
typedef enum {
    DOES_NO_MORE,
    DOES_PUSH, /* Pushes what its PLAN entry says. */
    DOES_STORE,
    DOES_WRITE_LOCAL,
    DOES_WRITE_LOCALS,
    DOES_WRITE_GLOBAL,
    DOES_CALL,
    DOES_ANYTHING,
} InstructionEffect;

/* A frame as a reader of the current scene has it. */
typedef struct {
    uint64_t serial;
    int depth;
    int index, last; /* The frame's current instruction; and that of its last step, or -1. */
    uint32_t count;  /* Of the frame's slots: its locals, then its operands. */
    Routine *routine;
    /* For our own translator: the object that the current instruction may change in place, whether a reference to that
     * object is held, and what else the instruction does. */
    PyObject *touched;
    bool holds_touched;
    InstructionEffect effect;
    /* For other translators: the slots as written, and the frame snapshot that keeps their objects alive. */
    uint32_t capacity;
    uint32_t older_statements; /* How many statements the graph had when the frame was entered. */
    Slot *slots;
    PyObject *snapshot_frame;
} WrittenFrame;

/* The values of a HIT record, already encoded, and their count; see hit_values.c. */
typedef struct {
    uint64_t count;
    Buffer fields;
} HitValues;

/* One translation in progress. */
typedef struct OpenTranslation {
    struct OpenTranslation *next;
    Target target;
    unsigned long thread;
    uint64_t number;
    uint64_t graph;         /* The number of the graph being made, or 0. */
    bool is_whole;          /* That graph has been followed from its start. */
    bool after_hit;         /* The translation's latest record is a cache hit. */
    bool is_named;          /* The graph's name has been written. */
    RowProgress rows;       /* For our own translator: how many of the graph's rows are written. */
    HitValues hit_values;   /* For our own translator: the values of the cache hit under way. */
    PyObject *parts;        /* For other translators: the graph's rows as last written. */
    bool has_changed_array; /* A row has changed in a way that the callers' variables may show. */
} OpenTranslation;

typedef struct {
    OpenTranslation *open_translations;
    OpenTranslation *ongoing; /* The translation whose scene is being written, or NULL. */
    uint64_t scene;           /* How many scenes have begun. */
    uint64_t graph;           /* The number of the current scene's graph, or 0. */
    uint64_t scene_end;       /* The unpacked size of the stream at which a new scene should begin. */
    uint32_t unseen_calls;    /* SegmentBuilder.unseen_calls, as it was when the scene began. */
    WrittenFrame *written_frames;
    WrittenFrame *top; /* The innermost written frame, or NULL. */
    int frame_count, frame_capacity;
    bool busy;           /* A report is being written, which may run Python code and so lose the GIL. */
    bool dropping;       /* The cap is near, so no more scenes are written. */
    uint32_t generation; /* Changes with each new stream, so that old graph numbers are not reused. */
    uint64_t graph_count, dropped_instructions;
    Buffer fields; /* For the record being made. */
} TraceWriter;

extern TraceWriter trace_writer;

/* ---- trace_writer.c and scenes.c ---- */

/* Begins a report on the translation with this handle. Returns NULL, and needs no writer_leave(), if that translation
 * is not being written, or if this thread is inside a report already. */
OpenTranslation *writer_enter(void *handle);
void writer_leave(void);

/* Clears the pending exception, but keeps a Ctrl-C for the program. */
void writer_absorb(void);

/* Nanoseconds since the epoch, on a clock that never goes back. */
uint64_t writer_time(void);

/* Makes sure that the current scene is of `ongoing` and `graph`, and is not too long, by beginning a new one if needed.
 * Returns false if detail is being dropped. */
bool writer_scene(OpenTranslation *ongoing, uint64_t graph);
void writer_end_scene(void);

/* Lets the scene run `size` bytes longer, for rows and definitions, which do not slow the reading of its frames. */
void writer_extend_scene(uint64_t size);

/* Whether the scene has had a frame of this routine. If not, call snapshot_globals() after written_frame_enter(). */
static inline bool scene_has_routine(const Routine *routine) {
    return routine->scene == trace_writer.scene;
}

/* With `last` at FRAME_BEGINS, the next step is at `index`, and is the first of the activation. */
enum { FRAME_BEGINS = -2 };
WrittenFrame *written_frame_enter(Routine *routine, uint64_t serial, int depth, int index, int last, int last_line);
void written_frame_leave(void);
void written_frame_move(int index);

/* Writes that the innermost frame has lost `pops` slots, and then gained those in `pushed`. */
void written_frame_write_slots(uint32_t pops, const Slot *pushed, uint32_t count);

/* Like written_frame_write_slots(), and then writes a step to the instruction `index`. */
void written_frame_write_step(WrittenFrame *written_frame, uint32_t pops, const Slot *pushed, uint32_t count, int index,
                              bool entering);

typedef struct {
    uint64_t routine; /* A number from routine_number() or place_number(), or 0. */
    int line, offset; /* Or -1. */
} RowPlace;

/* Writes a row of the graph. `ends` gives where each of its `count` fields ends in `bytes`. */
void write_row(RowKind kind, uint32_t key, RowPlace place, const char *bytes, const size_t *ends, int count);
void write_graph_name(const char *name, uint64_t place, int line);
void write_operation(const char *name, Reference result, Finiteness finiteness);

typedef struct {
    const char *name, *end;
    RowPlace place;
    long operations, guards, effects; /* -1 if the translator does not say. */
    double seconds;
    bool is_new;      /* False if a cached path has been translated again. */
    uint64_t repeats; /* The number of the graph of that cached path, or 0. */
} GraphFacts;

void write_graph(OpenTranslation *ongoing, const GraphFacts *facts);
/* Writes a HIT record. `values` is NULL if the hit's values are not known. */
void write_hit(OpenTranslation *ongoing, uint64_t graph, const HitValues *values);

/* Whether there is still room for the records of calls, events and graphs. */
bool writer_has_room(void);

/* ---- follow_native.c and follow_target.c ---- */

/* Brings the scene up to date with the translator, between its steps. Returns false if detail is being dropped. */
bool native_catch_up(OpenTranslation *ongoing);
bool target_catch_up(OpenTranslation *ongoing);

/* The number of the graph that an event of our own translator's is about, or 0. */
uint64_t native_graph_of_event(OpenTranslation *ongoing);

/* ---- secrets.c ---- */

/* Whether secrets are masked. History stays in memory and shows real values, so for it the next two do nothing. */
bool writer_masks(void);

/* Like secrets_mask(). The result is valid until the next call. */
StringView writer_mask(StringView text, TextKind kind);
void writer_learn(PyObject *name, PyObject *value, int depth);

int writer_clean_at_exit(void);

/* ---- definitions.c ---- */

/* The number of a routine, and of a place that has no bytecode. Each is written, with its source file, on first use. */
uint64_t routine_number(Routine *routine);
uint64_t place_number(PyObject *file, PyObject *function);

/* Has each definition written again on its next use, so that a lost slice does not spoil the slices after it. */
void definitions_expire(void);

/* ---- value_snapshots.c ---- */

/* How many levels of a frame's values are written: enough for all that a brief description shows. */
enum { SLOT_DEPTH = 2 };

/* Says where the symbols of the coming snapshots come from: `builder`, which may be NULL, or else `target`, whose
 * values never change in place. */
void snapshots_begin(const SegmentBuilder *builder, Target *target);
void snapshots_end(void);

/* Writes whatever the reader does not yet know of `value`, which may be NULL, and returns its Reference. */
Reference snapshot_value(PyObject *value, int depth);

/* Writes what has changed in place in a value, or the symbol that an array has been given, if the scene has it. */
void value_snapshot_refresh(PyObject *value);

/* Whether the scene has this value as one that can change in place. */
bool value_snapshot_is_mutable(PyObject *value);

Reference snapshot_text(const char *text);

/* Writes those of `globals` that the routine names. */
void snapshot_globals(Routine *routine, PyObject *globals);
