/* debugger/trace/write/stream.h: the state of the stream that the trace writer is writing, for its own files. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/trace/write/writer.h"

enum {
    SCENE_SIZE = 512 << 10,
    LEAST_DEFINITION_LIFE = 4 << 20,
    HISTORY_KEPT = 32 << 20, /* Past this size, the history starts afresh once no translation is in progress. */
    HISTORY_LIMIT = 256 << 20,
    LAST_RECORDS = 8 << 10, /* The room kept under the cap for the DROPPED and END records. */
    MOST_EVENT_TEXTS = 1 << 16,
};

typedef struct {
    char *folder;
    uint64_t slice_size, limit;
    bool examines, keeps_history;
    int (*clean_stream)(const char *folder);
} TraceWriterSettings;
extern TraceWriterSettings writer_settings;

typedef struct {
    bool open, full;
    unsigned long writer; /* The thread that made the trace writer busy. */
    uint64_t epoch, calls, events, definitions_end, dropped_calls, dropped_events, dropped_written;
    size_t last_dropped; /* The length of the DROPPED record, if that is the last. */
    WordTable event_texts, threads;
    size_t masked_secrets;            /* How many secrets are known to be masked in all that has been written. */
    uint64_t cleanings, cleaned_size; /* How often the open stream has been cleaned, and its size the last time. */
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
OpenTranslation **link_to_translation(const void *handle);

/* exit.c: arranges for a stream on disk, just opened, to be closed even if Python's exit handlers do not run. */
void writer_close_at_any_exit(void);
