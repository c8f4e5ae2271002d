/* debugger/trace/write/writer.h: what the trace writer's own files share.
 *
 * A *scene* is a stretch of one translation that can be read by itself: it starts with no frames and no values. The
 * trace writer mirrors the frames that a reader of the current scene would have, and writes only what differs. */
#pragma once

#include "debugger/support/secrets.h"
#include "debugger/trace/write/slice_writer.h"
#include "debugger/trace/write/trace_writer.h"
#include "translator/text/rows.h"

typedef struct {
    PyObject *object; /* Only compared. */
    Reference reference;
} Slot;

/* What our own translator's current instruction does to its frame, besides replacing its operands. */
typedef enum {
    DOES_NO_MORE,
    DOES_PUSH, /* As its plan says. */
    DOES_STORE,
    DOES_WRITE_LOCAL,
    DOES_WRITE_LOCALS,
    DOES_WRITE_GLOBAL,
    DOES_CALL,
    DOES_ANYTHING,
} InstructionEffect;

typedef struct {
    uint64_t serial;
    int depth;
    int index, last; /* The instruction that it is at, and that of its last step or -1. */
    uint32_t count;  /* Of its slots: its locals, then its operands. */
    Routine *routine;
    /* Our own translator's: what the current instruction may change in place, and what else it does. */
    PyObject *touched;
    bool holds_touched;
    InstructionEffect effect;
    /* Another's: the slots, and what they came from, which it keeps alive. */
    uint32_t capacity;
    uint32_t older_statements; /* How many the graph had when it was entered. */
    Slot *slots;
    PyObject *snapshot_frame;
} WrittenFrame;

/* The fields that follow a HIT record's graph and their count; see hit_values.c. */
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
    bool after_hit;         /* The latest that happened was a replay. */
    bool is_named;          /* The graph's name has been written. */
    RowProgress rows;       /* For our own translator. */
    HitValues hit_values;   /* The same: those of the replay that is under way. */
    PyObject *parts;        /* For another: the graph's rows as last written. */
    bool has_changed_array; /* One of those has changed in a way that the callers' variables may show. */
} OpenTranslation;

typedef struct {
    OpenTranslation *open_translations;
    OpenTranslation *ongoing; /* Whose scene is being written, or NULL. */
    uint64_t scene;           /* Counts them. */
    uint64_t graph;           /* That scene's. */
    uint64_t scene_end;       /* The unpacked size of the stream at which another should begin. */
    uint32_t unseen_calls;    /* The count of the scene's recording, when the scene began. */
    WrittenFrame *written_frames;
    WrittenFrame *top; /* The innermost, or NULL. */
    int frame_count, frame_capacity;
    bool busy;           /* A report is being written. It may run Python code, and so lose the GIL. */
    bool dropping;       /* The cap is near, so nothing but calls, events and summaries is written. */
    uint32_t generation; /* Changes with the stream. */
    uint64_t graph_count, dropped_instructions;
    Buffer fields; /* For the record being made. */
} TraceWriter;

extern TraceWriter trace_writer;

/* ---- trace_writer.c and scenes.c ---- */

/* Begins a report. Returns NULL, and needs no writer_leave(), if there is nothing to write to. */
OpenTranslation *writer_enter(void *handle);
void writer_leave(void);

/* Clears the pending exception, but keeps a Ctrl-C for the program. */
void writer_absorb(void);

/* Nanoseconds since the epoch, on a clock that never goes back. */
uint64_t writer_time(void);

/* Makes the current scene one of `ongoing` and `graph`, beginning another if it is not, or is long enough. Returns
 * false if such detail is being dropped. */
bool writer_scene(OpenTranslation *ongoing, uint64_t graph);
void writer_end_scene(void);

/* Makes up for what has been written in the scene and is no burden to its reader. */
void writer_extend_scene(uint64_t size);

/* Whether the scene has had a frame of this routine. If not, written_frame_enter() is to be followed by
 * snapshot_globals().
 */
static inline bool scene_has_routine(const Routine *routine) {
    return routine->scene == trace_writer.scene;
}

/* With `last` at FRAME_BEGINS, the next step is at `index`, and is the first of the activation. */
enum { FRAME_BEGINS = -2 };
WrittenFrame *written_frame_enter(Routine *routine, uint64_t serial, int depth, int index, int last, int last_line);
void written_frame_leave(void);
void written_frame_move(int index);

/* Writes that the innermost frame has lost so many slots, and then gained these. */
void written_frame_write_slots(uint32_t pops, const Slot *pushed, uint32_t count);

/* The same, and then a step at the instruction `index`. It counts from the next slices_commit(). */
void written_frame_write_step(WrittenFrame *written_frame, uint32_t pops, const Slot *pushed, uint32_t count, int index,
                              bool entering);

typedef struct {
    uint64_t routine; /* A number from routine_number() or place_number(), or 0. */
    int line, offset; /* Or -1. */
} RowPlace;

/* `ends` gives where each field ends in `bytes`. */
void write_row(RowKind kind, uint32_t key, RowPlace place, const char *bytes, const size_t *ends, int count);
void write_like_guard(uint32_t key, uint32_t model, uint32_t origin);
void write_graph_name(const char *name, uint64_t place, int line);
void write_operation(const char *name, Reference result, Finiteness finiteness);

typedef struct {
    const char *name, *end;
    RowPlace place;
    long operations, guards, effects; /* -1 if the translator does not say. */
    double seconds;
    bool is_new;      /* Otherwise a cached path has been run again, */
    uint64_t repeats; /* which is that of this graph, or 0. */
} GraphFacts;

void write_graph(OpenTranslation *ongoing, const GraphFacts *facts);
/* `values` is NULL if they are not known. */
void write_hit(OpenTranslation *ongoing, uint64_t graph, const HitValues *values);

/* Whether there is still room for calls, events and the summaries of graphs. */
bool writer_has_room(void);

/* ---- follow_native.c and follow_target.c ---- */

/* Brings the scene up to date with the translator, between its steps. Returns false if detail is being dropped. */
bool native_catch_up(OpenTranslation *ongoing);
bool target_catch_up(OpenTranslation *ongoing);

/* The number of the graph that an event of our own translator's is about, or 0. */
uint64_t native_graph_of_event(OpenTranslation *ongoing);

/* ---- secrets.c ---- */

/* False for the past of a live stop, which stays in memory and shows real values. The next two then do nothing. */
bool writer_masks(void);

/* As secrets_mask(). The result is valid until the next call. */
StringView writer_mask(StringView text, TextKind kind);
void writer_learn(PyObject *name, PyObject *value, int depth);

int writer_clean_at_exit(void);

/* ---- definitions.c ---- */

/* The numbers of a routine, and of a mere place. Each is written, with its source file, when it is first needed. */
uint64_t routine_number(Routine *routine);
uint64_t place_number(PyObject *file, PyObject *function);

/* Has everything written again when it is next needed, so that the loss of a slice costs little besides. */
void definitions_expire(void);

/* ---- value_snapshots.c ---- */

/* How deep the values in a frame are followed. What a brief description shows is all there. */
enum { SLOT_DEPTH = 2 };

/* Starts the values of a scene. Symbols come from `builder`, which may be NULL, or else from `target`, whose values
 * never change in place. */
void snapshots_begin(const SegmentBuilder *builder, Target *target);
void snapshots_end(void);

/* Writes whatever a reader does not yet know of a value, which may be NULL. */
Reference snapshot_value(PyObject *value, int depth);

/* Writes what has changed in place in a value, or the symbol that an array has been given, if the scene has it. */
void value_snapshot_refresh(PyObject *value);

/* Whether the scene has this value as one that can change in place. */
bool value_snapshot_is_mutable(PyObject *value);

Reference snapshot_text(const char *text);

/* Those of `globals` that a routine names. */
void snapshot_globals(Routine *routine, PyObject *globals);
