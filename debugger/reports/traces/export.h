/* debugger/reports/traces/export.h: `sotdb export`, which turns a recording into what other tools read. */
#pragma once

#include "debugger/trace/read/reader.h"

int export_main(int argc, char **argv);

/* Each writes the streams, a list of their folders, one at a time. They return -1 with an error set. */
int export_sqlite(PyObject *streams, const char *path);
int export_perfetto(PyObject *streams, const char *path);

/* Opens a stream for either export, and tells the user of whatever is wrong with it. */
Playback *export_open(PyObject *stream);

/* Handles the error of a stream that cannot be opened: complains and returns 0, unless the stream is the only one. */
int export_skip(PyObject *streams);

/* Shows how far a long export has got. Call it often. Returns -1 with an exception set after Ctrl-C. */
int export_progress(const Playback *playback, uint64_t done, uint64_t total);
