/* debugger/trace/read/records.h: goes through the records of a stream one by one, and keeps nothing. */
#pragma once

#include "debugger/support/pydata.h"
#include "debugger/trace/format/format.h"

typedef struct {
    int format; /* Of the stream, like `slice_size`. */
    uint64_t slice_size;
    RecordTag tag;
    uint32_t count;
    Bytes fields;     /* Valid during the visit, and unpacked. `failed` is set if they are damaged. */
    size_t length;    /* Of the fields as they are stored. */
    bool follows_gap; /* The bytes before this record are missing, or are no record. */
} StreamRecord;

static inline bool record_is_detail(RecordTag tag) {
    return tag == RECORD_DETAIL || tag == RECORD_OPEN_DETAIL || tag == RECORD_PACKED_DETAIL;
}

bool record_checks_out(const void *bytes, size_t length, uint32_t check);

/* Whether HEADER_SIZE bytes are the header of a record. */
bool is_record_header(const uint8_t *header);

/* A visitor returns -1, with an error set, to end the walk. */
typedef int RecordVisitor(const StreamRecord *record, void *context);

/* Returns -1 with an error set if the stream cannot be opened or a visit fails. */
int stream_each_record(const char *stream, RecordVisitor *visit, void *context);

/* Parses the contents of the file in a SOURCE record, whose name has been parsed already. Returns NULL, with no error
 * set, if they are damaged. */
static inline PyObject *take_source_bytes(Bytes *fields, uint64_t *flags) {
    *flags = take_number(fields);
    Bytes text = take_field(fields);
    OWNED stored = PyBytes_FromStringAndSize((const char *)text.at, (Py_ssize_t)bytes_left(text));
    PyObject *bytes = stored && (*flags & SOURCE_IS_COMPRESSED)
                          ? call_python("sotdb._trace.streams", "unpack", "Oi", stored, LARGEST_SOURCE + 1)
                          : Py_XNewRef(stored);
    PyErr_Clear();
    return bytes;
}
