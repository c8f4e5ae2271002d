/* debugger/trace/read/row_log.h: the graphs of a stream, rebuilt from their rows. */
#pragma once

#include "debugger/trace/read/playback.h"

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

/* For a graph of our own translator, which records no constraints on sizes but only checks. If a check was written
 * between two offsets of a DETAIL record, gives the number of constraints at the first; otherwise -1. */
long graph_constraints_before(Playback *playback, uint32_t graph, uint32_t detail_record, uint32_t from, uint32_t to);
