/* debugger/trace/read/catalog.c: goes once through the records of a stream, checks them, and notes what is
 * damaged or missing. */
#include "debugger/trace/read/catalog.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/records.h"
#include "debugger/trace/read/slice_reader.h"

enum { MOST_PROBLEMS = 50, SEARCHED_AT_ONCE = 1 << 16, MOST_ITEMS = 1 << 30 };

/* ---- Problems ---- */

void catalog_add_problem(Playback *playback, const char *text) {
    OWNED problem = string_from(length_of(playback->problems) < MOST_PROBLEMS ? text : "More is damaged or missing.");
    if (problem != NULL && PySequence_Contains(playback->problems, problem) == 0) {
        (void)list_add(playback->problems, Py_NewRef(problem));
    }
    PyErr_Clear();
}

static void catalog_damage(Playback *playback, uint64_t offset) {
    unsigned long long number =
        playback->slice_reader.folder ? slice_reader_slice_at(&playback->slice_reader, offset)->number : 0;
    catalog_add_problem(
        playback,
        text_format("Slice %llu" SLICE_SUFFIX " is damaged; the part that cannot be read is left out.", number));
}

static void note_missing_slices(Playback *playback) {
    for (uint32_t index = 0; index < playback->slice_reader.slices.count; index++) {
        const SliceFile *slice = &playback->slice_reader.slices.items[index];
        unsigned long long first = index == 0 ? 0 : slice[-1].number + 1, last = slice->number - 1;
        if (slice->number > first) {
            const char *one = text_format("Slice %llu" SLICE_SUFFIX " is missing.", first);
            const char *many =
                text_format("Slices %llu" SLICE_SUFFIX " to %llu" SLICE_SUFFIX " are missing.", first, last);
            catalog_add_problem(playback, first == last ? one : many);
        }
        if (index + 1 < playback->slice_reader.slices.count && slice->size != playback->slice_size) {
            catalog_add_problem(
                playback, text_format("Slice %llu" SLICE_SUFFIX " is damaged: it has %llu bytes, and should have %llu.",
                                      (unsigned long long)slice->number, (unsigned long long)slice->size,
                                      (unsigned long long)playback->slice_size));
        }
    }
}

/* ---- Going through the stream ---- */

/* Decompresses a packed DETAIL record. The result has `failed` set if the data is bad. */
static Bytes unpack(Playback *playback, Bytes packed) {
    PyObject *pending = PyErr_GetRaisedException();
    Py_XSETREF(playback->unpacked, call_python("sotdb._trace.streams", "unpack", "y#i", packed.at,
                                               (Py_ssize_t)bytes_left(packed), LONGEST_PACKED));
    PyErr_SetRaisedException(pending);
    if (playback->unpacked == NULL) {
        return (Bytes){.failed = true};
    }
    const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(playback->unpacked);
    return (Bytes){start, start + PyBytes_GET_SIZE(playback->unpacked)};
}

Bytes detail_bytes(Playback *playback, uint32_t index) {
    DetailRecord *detail_record = &playback->detail_records.items[index];
    if (detail_record->is_damaged) {
        return (Bytes){.failed = true};
    }
    Bytes bytes = extent_bytes(playback, detail_record->extent);
    bytes.failed = !detail_record->is_checked && !detail_record->is_open &&
                   !record_checks_out(bytes.at, detail_record->extent.length, detail_record->check);
    bytes = detail_record->is_packed && !bytes.failed ? unpack(playback, bytes) : bytes;
    detail_record->is_checked = true;
    if (bytes.failed) {
        detail_record->is_damaged = true;
        catalog_damage_in(playback, detail_record->extent);
    }
    return bytes.failed ? (Bytes){.failed = true} : bytes;
}

void catalog_damage_in(Playback *playback, Extent extent) {
    TEXT_SCOPE;
    const SliceReader *slice_reader = &playback->slice_reader;
    unsigned long long first = slice_reader->folder ? slice_reader_slice_at(slice_reader, extent.offset)->number : 0;
    unsigned long long last = first;
    if (slice_reader->folder != NULL && extent.length > 0) {
        last = slice_reader_slice_at(slice_reader, extent.offset + extent.length - 1)->number;
    }
    if (first == last) {
        catalog_damage(playback, extent.offset);
    } else {
        catalog_add_problem(playback, text_format("A record that runs from slice %llu" SLICE_SUFFIX
                                                  " to %llu" SLICE_SUFFIX " is damaged, and is left out.",
                                                  first, last));
    }
}

/* The offset of the next sound header before `end`, or `end`. Sets `*first_byte` to the offset of the first byte on the
 * way that is not 0. */
static uint64_t find_header(SliceReader *slice_reader, uint64_t offset, uint64_t end, uint64_t *first_byte) {
    *first_byte = UINT64_MAX;
    while (offset < end) {
        size_t length = Py_MIN(end - offset, (uint64_t)SEARCHED_AT_ONCE + HEADER_SIZE);
        const uint8_t *bytes = slice_reader_read(slice_reader, offset, length);
        for (size_t index = 0; index < Py_MIN(length, (size_t)SEARCHED_AT_ONCE); index++) {
            if (bytes[index] != 0 && index + HEADER_SIZE <= length && is_record_header(bytes + index)) {
                return offset + index;
            }
            *first_byte = bytes[index] != 0 ? Py_MIN(*first_byte, offset + index) : *first_byte;
        }
        offset += SEARCHED_AT_ONCE;
    }
    return end;
}

static void read_record(Catalog *catalog, uint8_t tag, uint32_t count, uint32_t check) {
    TEXT_SCOPE;
    Playback *playback = catalog->playback;
    if (tag == RECORD_DETAIL || tag == RECORD_OPEN_DETAIL || tag == RECORD_PACKED_DETAIL) {
        if (catalog->in_scene) {
            catalog_add_detail(catalog, count, check, tag);
        }
        return;
    }
    Bytes fields = extent_bytes(playback, catalog->extent);
    if (!record_checks_out(fields.at, catalog->extent.length, check)) {
        fields.failed = true;
    } else if (!catalog_add_record(catalog, tag, &fields)) {
        playback->unknown_records++;
    }
    if (fields.failed) {
        catalog->in_scene &= tag != RECORD_SCENE;
        catalog_damage_in(playback, catalog->extent);
    }
}

/* Adds the whole entries of a DETAIL record that is cut short. They can be read, though their checksum cannot hold. */
static void read_torn_detail(Catalog *catalog, uint32_t length) {
    catalog->extent.length = length;
    Bytes bytes = extent_bytes(catalog->playback, catalog->extent);
    const uint8_t *start = bytes.at;
    uint32_t steps = 0;
    catalog->extent.length = 0;
    for (DetailEntry entry; take_entry(&bytes, &entry);) {
        steps += entry.steps;
        catalog->extent.length = (uint32_t)(bytes.at - start);
    }
    read_record(catalog, RECORD_OPEN_DETAIL, steps | COUNT_HAS_ROWS, 0);
}

/* Reads a run of slices that has no gap in it. Bad bytes next to a gap, or to the end, are not reported again. */
static void read_run(Catalog *catalog, uint64_t offset, uint64_t end, bool follows_gap) {
    Playback *playback = catalog->playback;
    catalog->in_scene = false;
    while (end - offset >= HEADER_SIZE && playback->items.count < MOST_ITEMS) {
        const uint8_t *header = slice_reader_read(&playback->slice_reader, offset, HEADER_SIZE);
        if (!is_record_header(header)) {
            uint64_t first_byte, next = find_header(&playback->slice_reader, offset, end, &first_byte);
            bool is_unfinished_record = next == end &&
                                        (header = slice_reader_read(&playback->slice_reader, offset, 1))[0] == 0 &&
                                        !playback->is_closed;
            if (!follows_gap && !is_unfinished_record && (next < end || first_byte < end)) {
                catalog_damage_in(playback, (Extent){offset, Py_MIN(next - offset, (uint64_t)HEADER_SIZE)});
            }
            catalog->in_scene = false;
            offset = next;
            continue;
        }
        uint64_t word = load_word(header);
        uint32_t check = (uint32_t)load_word(header + 8);
        catalog->extent = (Extent){offset + HEADER_SIZE, (uint32_t)word >> 8};
        if (catalog->extent.length > end - catalog->extent.offset) {
            if ((uint8_t)word == RECORD_DETAIL || (uint8_t)word == RECORD_OPEN_DETAIL) {
                read_torn_detail(catalog, (uint32_t)(end - catalog->extent.offset));
            }
            return;
        }
        offset = catalog->extent.offset + catalog->extent.length;
        read_record(catalog, (uint8_t)word, (uint32_t)(word >> 32), check);
        follows_gap = (uint8_t)word == RECORD_OPEN_DETAIL; /* The writer may have died in the middle of an entry. */
    }
}

/* Returns the offset of the first record, or -1 with an error set. */
static int read_signature(Playback *playback) {
    SliceReader *slice_reader = &playback->slice_reader;
    uint64_t largest = 0;
    for (uint32_t index = 0; index < slice_reader->slices.count; index++) {
        largest = Py_MAX(largest, slice_reader->slices.items[index].size);
    }
    playback->format = RECORDING_FORMAT;
    playback->slice_size = largest;
    if (slice_reader->slices.count > 0 &&
        (slice_reader->slices.items[0].number != 0 || slice_reader->slices.items[0].size < SIGNATURE_SIZE)) {
        return 0;
    }
    const uint8_t *signature = slice_reader_read(slice_reader, 0, SIGNATURE_SIZE);
    uint64_t word = load_word(signature + 8);
    if (memcmp(signature, STREAM_MAGIC, 8) != 0 || (uint16_t)word != (uint16_t) ~(word >> 16) || word >> 32 < largest) {
        catalog_damage(playback, 0);
    } else if ((uint16_t)word == 0 || (uint16_t)word > RECORDING_FORMAT) {
        return fail("%s is a recording of format %d, and this sotdb reads formats up to %d; use a newer one",
                    slice_reader->folder, (uint16_t)word, RECORDING_FORMAT);
    } else {
        playback->format = (uint16_t)word;
        playback->slice_size = word >> 32;
    }
    return SIGNATURE_SIZE;
}

static void conclude(Catalog *catalog) {
    Playback *playback = catalog->playback;
    if (playback->dropped_instructions + catalog->dropped_calls + catalog->dropped_events > 0) {
        catalog_add_problem(
            playback, text_format("The recording reached its cap of %llu bytes, and dropped the last %s, %s and %s.",
                                  (unsigned long long)catalog->cap,
                                  text_count((long)playback->dropped_instructions, "instruction"),
                                  text_count((long)catalog->dropped_calls, "call"),
                                  text_count((long)catalog->dropped_events, "event")));
    }
    if (!playback->is_closed && !playback->is_live) {
        playback->is_cut_off = true;
        catalog_add_problem(
            playback,
            text_format("The recording is cut off in slice %llu" SLICE_SUFFIX
                        ", and is read up to its last whole record: the process crashed, was killed "
                        "or is still running, or the rest is missing.",
                        (unsigned long long)playback->slice_reader.slices.items[playback->slice_reader.slices.count - 1]
                            .number));
    }
    table_clear(&catalog->graphs);
    table_clear(&catalog->texts);
    table_clear(&catalog->causes);
    table_clear(&catalog->threads);
    if (catalog->sparse != NULL) {
        sparse_clear(catalog->sparse);
    }
}

int catalog_read(Playback *playback, Sparse *sparse) {
    const SliceReader *slice_reader = &playback->slice_reader;
    int start = read_signature(playback);
    if (start < 0) {
        return -1;
    }
    Catalog catalog = {playback, sparse};
    (void)GROW(playback->routines); /* Routine 0 stands for every routine whose record is lost. */
    note_missing_slices(playback);
    uint64_t offset = (uint64_t)start;
    bool follows_gap = start == 0;
    for (uint32_t index = 1; index < slice_reader->slices.count; index++) {
        const SliceFile *slice = &slice_reader->slices.items[index];
        if (slice->number != slice[-1].number + 1 || slice[-1].size != playback->slice_size) {
            read_run(&catalog, offset, slice->start, follows_gap);
            offset = slice->start;
            follows_gap = true;
        }
    }
    read_run(&catalog, offset, slice_reader->size, follows_gap);
    conclude(&catalog);
    if (playback->began == 0 && playback->items.count == 0 && !playback->is_live) {
        return fail("nothing in %s can be read as a recording. %s", slice_reader->folder,
                    text_join(playback->problems, " "));
    }
    return 0;
}
