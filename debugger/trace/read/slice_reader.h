/* debugger/trace/read/slice_reader.h: the slices of a stream, read end to end. */
#pragma once

#include "debugger/trace/format/format.h"
#include "vm/vector.h"

/* Appends a zeroed item to a VECTOR, and returns a pointer to that item. */
#define GROW(vector)                                                                                                   \
    ((__typeof__((vector).items))vector_grow((void **)&(vector).items, &(vector).count, &(vector).capacity,            \
                                             sizeof *(vector).items))
void *vector_grow(void **items, uint32_t *count, uint32_t *capacity, size_t size);

typedef struct {
    uint64_t offset; /* Of a record's fields, in the stream. */
    uint32_t length;
} Extent;

typedef struct {
    uint64_t number, start, size;
} SliceFile;

typedef struct {
    char *folder; /* NULL for a stream in memory. */
    const uint8_t *memory;
    VECTOR(SliceFile) slices;
    uint64_t size;
    int file;
    uint32_t open_slice;
    Buffer window; /* The bytes that were read last. */
    uint64_t window_start;
} SliceReader;

int slice_reader_open(SliceReader *slice_reader, const char *folder);
void slice_reader_close(SliceReader *slice_reader);

/* Reads a range that must lie within the stream. Bytes that cannot be read are zeroes. The result is valid until the
 * next call. */
const uint8_t *slice_reader_read(SliceReader *slice_reader, uint64_t offset, size_t length);

const SliceFile *slice_reader_slice_at(const SliceReader *slice_reader, uint64_t offset);

/* Whether `name` is that of a slice. If so, sets `*number`. */
bool is_slice_name(const char *name, uint64_t *number);
