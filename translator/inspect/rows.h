/* translator/inspect/rows.h: a graph as rows of text, given out as they are made, for the trace writer. */
#pragma once

#include "translator/record/builder.h"
#include "translator/text/buffer.h"

typedef enum {
    GRAPH_ROW_INPUT,     /* source, symbol, type, and the values of its symbolic sizes if it has any: "s0 = 12" */
    GRAPH_ROW_STATEMENT, /* text, name, symbol, type, and a fifth field if the result is a constant */
    GRAPH_ROW_GUARD,     /* source, text */
    GRAPH_ROW_CHECK,     /* source, text: a guard that is checked in place */
    GRAPH_ROW_EFFECT,    /* text */
    GRAPH_ROW_KIND_COUNT,
} GraphRowKind;

enum { MOST_GRAPH_ROW_FIELDS = 5 };

/* One line of a graph. Its fields lie one after the other in `buffer`, and may refer to the sources of guards
 * (translator/text/buffer.h). */
typedef struct {
    GraphRowKind kind;
    uint32_t key; /* Orders the rows of a kind. A row replaces an earlier one with its key. */
    Site site;
    int field_count; /* 0 removes the row. */
    size_t ends[MOST_GRAPH_ROW_FIELDS];
    TextBuffer buffer;
} Row;

/* What has been given out of one segment. Start from {0}, and restart it for each segment. */
typedef struct {
    uint32_t statements, effects, writes;
    VECTOR(uint8_t) guards; /* For each guard, what its row depends on that may yet change. */
    Row row;
} RowProgress;

typedef struct {
    void (*take)(const Row *row);
    /* The guard with this index is new, or has been revised. */
    void (*guard)(const Segment *segment, uint32_t index);
} RowTaker;

void row_progress_restart(RowProgress *progress);

/* Gives out each row that is new or has changed in the segment that `translation` is building. */
void rows_advance(Translation *translation, RowProgress *progress, const RowTaker *taker);

void row_progress_clear(RowProgress *progress);

/* Adds the fields of an input's row. Returns false if the guard is not on an input. */
bool row_of_input(Row *row, uint32_t guard);

/* Like format_effect(), for a segment that is still being built, whose effects hold the program's objects and not
 * operands. */
void format_pending_effect(TextBuffer *buffer, const SegmentBuilder *builder, const Effect *effect);

/* Reads that only confirm what was recorded are shown among the guards, as checks. */
bool statement_is_shown(const Segment *segment, const Statement *statement);
bool statement_is_checked(const Segment *segment, const Statement *statement);
