/* debugger/trace/write/stream.h: the state of the stream that the trace writer is writing, for its own files. */
#pragma once

#include "debugger/trace/write/writer.h"

#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/targets/native/native.h"

enum {
    SCENE_SIZE = 512 << 10,
    LEAST_DEFINITION_LIFE = 4 << 20,
    HISTORY_KEPT = 32 << 20, /* Past it, the history starts afresh once no translation is in progress. */
    HISTORY_LIMIT = 256 << 20,
    LAST_RECORDS = 8 << 10, /* What is left under the cap when only the count of what is dropped is kept up. */
    MOST_EVENT_TEXTS = 1 << 16,
};

typedef struct {
    char *folder;
    uint64_t slice_size, limit;
    bool examines, keeps_history;
} TraceWriterSettings;
extern TraceWriterSettings writer_settings;

typedef struct {
    bool open, full;
    unsigned long writer; /* The thread that made the trace writer busy. */
    uint64_t epoch, calls, events, definitions_end, dropped_calls, dropped_events, dropped_written;
    size_t last_dropped; /* The length of the DROPPED record, if that is the last. */
    WordTable event_texts, threads;
    size_t first_secrets; /* How many were known before anything was written. */
} TraceWriterStream;
extern TraceWriterStream writer_stream;

/* Adds at most twelve numbers to the record being made. */
void put_numbers(const uint64_t *numbers, size_t count);
#define PUT_NUMBERS(...) put_numbers((const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

/* trace_writer.c */
void open_stream(void);
void write_dropped(void);
void discard_history(void);
bool take_turn(void);
OpenTranslation **link_to_take(const void *handle);

/* exit.c: for a stream on disk that has just been opened. */
void writer_close_at_any_exit(void);
