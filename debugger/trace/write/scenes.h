/* debugger/trace/write/scenes.h: writes scenes, with their frames and rows, and the records of graphs and hits. */
#pragma once

#include "debugger/trace/write/writer.h"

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
