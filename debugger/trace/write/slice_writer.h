/* debugger/trace/write/slice_writer.h: appends the process's records to slice files, or to memory.
 *
 * A recording must survive a crash, with no system call for each instruction. So the end of the stream is mapped, as
 * the *window*, and whatever has been committed is in the file at once. The window's disk blocks are reserved before it
 * is mapped, so a full disk is an error here and never a SIGBUS.
 *
 * Entries go into an open DETAIL record, whose length slices_commit() updates with one store. Sealing the record adds
 * its checksums. After a failure the stream is ended, and later writes go to memory that nobody reads, so callers need
 * not check for errors. */
#pragma once

#include "debugger/trace/format/format.h"

typedef struct {
    uint8_t *at, *end; /* The room for entries, which is empty while no DETAIL record is open. */
    uint8_t *header;   /* Of the DETAIL record that is open, or NULL. */
    uint32_t count;    /* The count for the open record's header. */
    uint8_t *window, *window_end;
    uint64_t window_start; /* The offset in the stream of `window`. */
    uint64_t slice_size, limit;
    char *folder;   /* NULL for a stream in memory. */
    uint64_t saved; /* How much longer the stream would be if nothing had been packed. */
    bool packs;     /* Whether to compress DETAIL records as they end, which is slow, and calls Python. */
    bool failed;
} SliceWriter;

extern SliceWriter slice_writer;

/* Starts a stream in `folder`, which exists, or in memory if that is NULL. */
void slices_open(const char *folder, uint64_t slice_size, uint64_t limit);

/* Between these two, the files of a stream on disk hold its records alone, and may be replaced. Writing then goes on at
 * their end. The stream must not have failed. */
void slices_pause(void);
void slices_resume(void);

/* Writes the END record, and frees the disk space after it. Needs no Python. */
void slices_close(uint64_t time);

/* Abandons the stream and leaves its files alone, as the child of a fork must. */
void slices_forget(void);

static inline uint64_t slices_size(void) {
    return slice_writer.window_start + (uint64_t)(slice_writer.at - slice_writer.window);
}

/* The size that the stream would have unpacked, which measures a reader's work. */
static inline uint64_t slices_unpacked_size(void) {
    return slices_size() + slice_writer.saved;
}

/* Writes a whole record, and empties `fields` but keeps its memory. */
void slices_record(RecordTag tag, Buffer *fields);

/* Removes the last record, which has `length` bytes of fields. */
void slices_take_back(size_t length);

/* Ends the DETAIL record that is open, if any. */
void slices_seal(void);

void slices_make_room(size_t size);

/* Returns room for `size` bytes of whole entries. The caller sets `slice_writer.at` to their end. */
static inline uint8_t *slices_room(size_t size) {
    if ((size_t)(slice_writer.end - slice_writer.at) < size) {
        slices_make_room(size);
    }
    return slice_writer.at;
}

/* Makes the entries so far survive, should the process end now. A DETAIL record must be open. */
static inline void slices_commit(void) {
    uint64_t length = (uint64_t)(slice_writer.at - slice_writer.header) - HEADER_SIZE;
    __atomic_signal_fence(__ATOMIC_RELEASE);
    store_word(slice_writer.header, RECORD_OPEN_DETAIL | length << 8 | (uint64_t)slice_writer.count << 32);
}

/* Writes an entry of `count` numbers, at most three. */
static inline void slices_entry(EntryTag tag, int count, uint64_t first, uint64_t second, uint64_t third) {
    uint8_t *at = slices_room(1 + 3 * LONGEST_NUMBER);
    *at++ = tag;
    at = count > 0 ? put_number(at, first) : at;
    at = count > 1 ? put_number(at, second) : at;
    slice_writer.at = count > 2 ? put_number(at, third) : at;
}

/* These two write an entry that has a length. slices_begin_entry() returns the place for a body of at most `size`
 * bytes, and slices_end_entry() is given the end of that body. */
static inline uint8_t *slices_begin_entry(EntryTag tag, size_t size) {
    uint8_t *at = slices_room(size + 1 + LONGEST_NUMBER);
    *at = tag;
    return at + 2;
}

static inline void slices_end_entry(uint8_t *end) {
    uint8_t *body = slice_writer.at + 2, prefix[LONGEST_NUMBER];
    size_t length = (size_t)(end - body);
    if (length < 128) {
        slice_writer.at[1] = (uint8_t)length;
        slice_writer.at = end;
        return;
    }
    size_t size = (size_t)(put_number(prefix, length) - prefix);
    memmove(body + size - 1, body, length);
    memcpy(body - 1, prefix, size);
    slice_writer.at = end + size - 1;
}
