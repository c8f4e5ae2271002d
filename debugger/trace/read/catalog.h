/* debugger/trace/read/catalog.h: what the files that make a stream's catalog share. */
#pragma once

#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/slice_reader.h"

/* What is needed to show one position. Graphs are given by their numbers in the stream; 0 is none. */
typedef struct {
    uint64_t scene;    /* The offset of the SCENE record. */
    uint64_t running;  /* The graph that was being made or replayed. */
    uint64_t subject;  /* The graph that the event is about. */
    uint64_t finished; /* The latest graph that had been finished. */
} Focus;

/* The state of a sparse reading, which keeps few records; see catalog_sparse.c. */
typedef struct {
    RecordedPosition position; /* The position to be shown, or {0} for none. */
    uint32_t most_steps;       /* The most steps to keep in each cause's history. */
    Focus kept, found;
    uint32_t kept_event; /* One more than the index of the event at `position`, or 0. */
    uint64_t latest_finished;
    WordTable consequences; /* The pairs of a cause and a text that have been kept. */
    VECTOR(uint32_t) free_calls;
    RecordedStep any_step; /* Written in place of each step, and never read. */
} Sparse;

typedef struct {
    Playback *playback;
    Sparse *sparse;                           /* NULL if everything is kept. */
    WordTable graphs, texts, causes, threads; /* A number in the stream -> one more than an index. */
    bool in_scene;
    /* The current scene's call, graph and first DETAIL record, or NOWHERE. */
    uint32_t scene_call, scene_graph, scene_detail;
    uint64_t scene_offset;
    Extent extent; /* Of the record being read. */
    uint64_t cap, dropped_calls, dropped_events;
} Catalog;

/* ---- catalog.c ---- */

/* Reads the records of `playback->slice_reader` into the catalog. `sparse` may be NULL. Returns -1 with an error set if
 * nothing of the stream can be read. */
int catalog_read(Playback *playback, Sparse *sparse);

/* Adds a sentence to `playback->problems`. Repeats are dropped, and so is all past a limit. */
void catalog_add_problem(Playback *playback, const char *text);

/* ---- catalog_records.c ---- */

/* Adds a DETAIL record of the current scene, whether plain, open or packed. */
void catalog_add_detail(Catalog *catalog, uint32_t count, uint32_t check, RecordTag tag);

/* Adds any other record. Returns false if its tag is unknown; sets `fields->failed` if it is malformed. */
bool catalog_add_record(Catalog *catalog, uint8_t tag, Bytes *fields);

/* ---- catalog_sparse.c ----
 *
 * Each of these is called only for a sparse catalog, as the record in question is read. */

bool sparse_keeps_graph(const Catalog *catalog, uint32_t index);
bool sparse_keeps_detail(Catalog *catalog, uint32_t index);

/* Whether to keep an event. One that is not kept is added to its cause's totals. `running` is the graph that was being
 * made or replayed, or NOWHERE. */
bool sparse_keeps_event(Catalog *catalog, RecordedEvent *event, uint32_t call, uint64_t time, uint32_t running);

/* Whether the wanted position is among the next `count` instructions, which belong to `graph`. */
bool sparse_meets_instructions(Catalog *catalog, uint64_t count, uint32_t graph);

/* Forgets a graph that only ran a cached path again, since no hit will name it. */
void sparse_drop_repeat(Catalog *catalog, uint32_t index);

/* Frees what one reading used, and has the next reading keep the focus that this one found. */
void sparse_clear(Sparse *sparse);
