#include "debugger/trace/read/records.h"

#include "debugger/support/memory.h"
#include "debugger/trace/read/slice_reader.h"

typedef struct {
    SliceReader slice_reader;
    StreamRecord record;
    RecordVisitor *visit;
    void *context;
} Walk;

/* Checksums are off for fuzzing, since a fuzzer would never get past them. */
bool record_checks_out(const void *bytes, size_t length, uint32_t check) {
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    return check != 0;
#else
    return check_of_bytes(bytes, length) == check;
#endif
}

bool is_record_header(const uint8_t *header) {
    uint64_t checks = load_word(header + 8);
    if (header[0] == RECORD_OPEN_DETAIL) {
        return checks == (CHECK_OF_OPEN_RECORD | (uint64_t)CHECK_OF_OPEN_RECORD << 32);
    }
    return header[0] != 0 && record_checks_out(header, HEADER_SIZE - 4, (uint32_t)(checks >> 32));
}

/* Makes a DETAIL record that is cut short into an open one, of its whole entries. */
static void keep_whole_entries(StreamRecord *record) {
    Bytes rest = record->fields;
    record->tag = RECORD_OPEN_DETAIL;
    record->count = COUNT_HAS_ROWS;
    record->fields.end = rest.at;
    for (DetailEntry entry; take_entry(&rest, &entry); record->fields.end = rest.at) {
        record->count += (uint32_t)entry.steps;
    }
}

/* Visits the record whose header is at `offset`, and whose fields may go on until `end`. */
static int visit_record(Walk *walk, uint64_t offset, uint64_t end) {
    TEXT_SCOPE;
    StreamRecord *record = &walk->record;
    const uint8_t *header = slice_reader_read(&walk->slice_reader, offset, HEADER_SIZE);
    uint64_t word = load_word(header);
    uint32_t check = (uint32_t)load_word(header + 8), length = (uint32_t)word >> 8;
    record->tag = (uint8_t)word;
    record->count = (uint32_t)(word >> 32);
    record->length = Py_MIN(length, end - offset - HEADER_SIZE);
    const uint8_t *fields = slice_reader_read(&walk->slice_reader, offset + HEADER_SIZE, record->length);
    record->fields = (Bytes){fields, fields + record->length};
    if (record->length < length && record->tag != RECORD_DETAIL && record->tag != RECORD_OPEN_DETAIL) {
        return 0;
    }
    if (record->length < length) {
        keep_whole_entries(record);
    }
    record->fields.failed = record->tag != RECORD_OPEN_DETAIL && !record_checks_out(fields, length, check);
    OWNED unpacked = NULL;
    if (record->tag == RECORD_PACKED_DETAIL && !record->fields.failed) {
        unpacked = call_python("sotdb._trace.streams", "unpack", "y#i", fields, (Py_ssize_t)length, LONGEST_PACKED);
        if (unpacked == NULL && !PyErr_ExceptionMatches(PyExc_Exception)) {
            return -1;
        }
        PyErr_Clear();
        fields = unpacked ? (const uint8_t *)PyBytes_AS_STRING(unpacked) : NULL;
        record->fields = unpacked ? (Bytes){fields, fields + PyBytes_GET_SIZE(unpacked)} : (Bytes){.failed = true};
    }
    int status = walk->visit(record, walk->context);
    record->follows_gap = false;
    return status < 0 ? -1 : PyErr_CheckSignals();
}

/* Goes through slices that have no gap between them. */
static int walk_run(Walk *walk, uint64_t offset, uint64_t end) {
    while (offset + HEADER_SIZE <= end) {
        if (!is_record_header(slice_reader_read(&walk->slice_reader, offset, HEADER_SIZE))) {
            walk->record.follows_gap = true;
            offset++;
        } else if (visit_record(walk, offset, end) < 0) {
            return -1;
        } else {
            offset += HEADER_SIZE + walk->record.length;
        }
    }
    walk->record.follows_gap = true;
    return 0;
}

/* Returns where the records start. Without a signature, the largest slice tells the size of each. */
static uint64_t read_signature(Walk *walk) {
    StreamRecord *record = &walk->record;
    const SliceReader *slice_reader = &walk->slice_reader;
    *record = (StreamRecord){RECORDING_FORMAT, .follows_gap = true};
    for (uint32_t index = 0; index < slice_reader->slices.count; index++) {
        record->slice_size = Py_MAX(record->slice_size, slice_reader->slices.items[index].size);
    }
    if (slice_reader->slices.items[0].number != 0 || slice_reader->slices.items[0].size < SIGNATURE_SIZE) {
        return 0;
    }
    const uint8_t *signature = slice_reader_read(&walk->slice_reader, 0, SIGNATURE_SIZE);
    uint64_t word = load_word(signature + 8);
    if (memcmp(signature, STREAM_MAGIC, 8) == 0 && (uint16_t)word == (uint16_t) ~(word >> 16) &&
        word >> 32 >= record->slice_size) {
        *record = (StreamRecord){(uint16_t)word, word >> 32};
    }
    return SIGNATURE_SIZE;
}

int stream_each_record(const char *stream, RecordVisitor *visit, void *context) {
    Walk walk = {.visit = visit, .context = context};
    int status = slice_reader_open(&walk.slice_reader, stream);
    uint64_t offset = status < 0 ? 0 : read_signature(&walk);
    for (uint32_t index = 1; status == 0 && index < walk.slice_reader.slices.count; index++) {
        const SliceFile *slice = &walk.slice_reader.slices.items[index];
        if (slice->number != slice[-1].number + 1 || slice[-1].size != walk.record.slice_size) {
            status = walk_run(&walk, offset, slice->start);
            offset = slice->start;
        }
    }
    status = status < 0 ? -1 : walk_run(&walk, offset, walk.slice_reader.size);
    slice_reader_close(&walk.slice_reader);
    return status;
}
