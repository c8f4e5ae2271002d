/* debugger/recording/catalog.h: what the two files that make a stream's catalog share. */
#pragma once

#include "debugger/recording/reader.h"

typedef struct {
    Playback *playback;
    WordTable graphs, texts, causes, threads; /* A number in the stream -> one more than an index. */
    bool in_scene;
    uint32_t scene_call, scene_graph, scene_piece; /* The last is its first, or NOWHERE. */
    Extent extent;                                 /* Of the record being read. */
    uint64_t cap, dropped_calls, dropped_events;
} Catalog;

/* ---- catalog.c ---- */

/* Each text is kept once, and only so many. */
void catalog_add_problem(Playback *playback, const char *text);

/* ---- catalog_records.c ---- */

/* For a DETAIL record of the current scene, of any of the three tags. */
void catalog_add_piece(Catalog *catalog, uint32_t count, uint32_t check, RecordTag tag);

/* For any other record. Returns false if its tag is unknown; sets `fields->failed` if it is malformed. */
bool catalog_add_record(Catalog *catalog, uint8_t tag, Bytes *fields);
