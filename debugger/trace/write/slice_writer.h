/* debugger/trace/write/slice_writer.h: where the process's records go: slices on disk, or memory.
 *
 * The end of the newest slice is mapped, so what has been committed is in the file at once, whatever then happens to
 * the process. Its blocks are reserved first, so a full disk is an error here and never a signal. After a failure the
 * stream is ended, and whatever is written is thrown away. */
#pragma once

#include "debugger/trace/format/format.h"

typedef struct {
    uint8_t *at, *end; /* Entries are written at `at`. There is no room between records. */
    uint8_t *header;   /* Of the DETAIL record that is open, or NULL. */
    uint32_t count;    /* Its count. */
    uint8_t *window, *window_end;
    uint64_t window_start; /* The offset in the stream of `window`. */
    uint64_t slice_size, limit;
    char *folder;   /* NULL for a stream in memory. */
    uint64_t saved; /* How much longer the stream would be if nothing had been packed. */
    bool packs;     /* DETAIL records are compressed as they end, which is slow, and calls Python. */
    bool failed;
} Spool;

extern Spool spool;

/* Starts a stream in `folder`, which exists, or in memory if that is NULL. */
void spool_open(const char *folder, uint64_t slice_size, uint64_t limit);

/* Writes the last record, and gives back the room after it. It needs no Python. */
void spool_close(uint64_t time);

/* Lets go of a stream and leaves its files alone, as the child of a fork must. */
void spool_forget(void);

static inline uint64_t spool_size(void) {
    return spool.window_start + (uint64_t)(spool.at - spool.window);
}

/* The size of what a reader has to go through. */
static inline uint64_t spool_unpacked_size(void) {
    return spool_size() + spool.saved;
}

/* Writes a whole record, and empties `fields` but keeps its memory. */
void spool_record(RecordTag tag, Buffer *fields);

/* Takes back the last record, which has `length` bytes of fields. */
void spool_take_back(size_t length);

/* Ends the DETAIL record that is open, if any. */
void spool_seal(void);

void spool_make_room(size_t size);

/* Room for whole entries. The caller sets `spool.at` to their end. */
static inline uint8_t *spool_room(size_t size) {
    if ((size_t)(spool.end - spool.at) < size) {
        spool_make_room(size);
    }
    return spool.at;
}

/* Makes the entries so far count, should the process end now. A DETAIL record must be open. */
static inline void spool_commit(void) {
    uint64_t length = (uint64_t)(spool.at - spool.header) - HEADER_SIZE;
    __atomic_signal_fence(__ATOMIC_RELEASE);
    store_word(spool.header, RECORD_OPEN_DETAIL | length << 8 | (uint64_t)spool.count << 32);
}

/* An entry of up to three numbers. */
static inline void spool_entry(EntryTag tag, int count, uint64_t first, uint64_t second, uint64_t third) {
    uint8_t *at = spool_room(1 + 3 * LONGEST_NUMBER);
    *at++ = tag;
    at = count > 0 ? put_number(at, first) : at;
    at = count > 1 ? put_number(at, second) : at;
    spool.at = count > 2 ? put_number(at, third) : at;
}

/* Around an entry that has a length, of at most `size` bytes. The first gives the place for its body, and the second
 * takes the end of that. */
static inline uint8_t *spool_begin_entry(EntryTag tag, size_t size) {
    uint8_t *at = spool_room(size + 1 + LONGEST_NUMBER);
    *at = tag;
    return at + 2;
}

static inline void spool_end_entry(uint8_t *end) {
    uint8_t *body = spool.at + 2, prefix[LONGEST_NUMBER];
    size_t length = (size_t)(end - body);
    if (length < 128) {
        spool.at[1] = (uint8_t)length;
        spool.at = end;
        return;
    }
    size_t size = (size_t)(put_number(prefix, length) - prefix);
    memmove(body + size - 1, body, length);
    memcpy(body - 1, prefix, size);
    spool.at = end + size - 1;
}
