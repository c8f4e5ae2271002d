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

/* ---- trace_writer.c ---- */

/* Begins a report on the translation with this handle. Returns NULL, and needs no writer_leave(), if that translation
 * is not being written, or if this thread is inside a report already. */
OpenTranslation *writer_enter(void *handle);
void writer_leave(void);

/* Clears the pending exception, but keeps a Ctrl-C for the program. */
void writer_absorb(void);

/* Nanoseconds since the epoch, on a clock that never goes back. */
uint64_t writer_time(void);

/* Whether there is still room for the records of calls, events and graphs. */
bool writer_has_room(void);
