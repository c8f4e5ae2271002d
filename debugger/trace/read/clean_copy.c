/* debugger/trace/read/clean_copy.c: copies a stream record by record, and masks each text on the way. */
#include "debugger/support/errors.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/records.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { OPCODE_COUNT = 256 };

typedef struct {
    const char *folder;
    uint64_t size, slice_size;
    FILE *slice;
    WordTable fates;
    uint64_t entry;
    bool has_masked;
    Buffer fields, body, storage; /* The record being made; one of its entries; one of its texts. */
} Copy;

/* ---- Fields. Each function parses from `from`, and appends to `to`. ---- */

static uint64_t copy_number(Bytes *from, Buffer *to) {
    const uint8_t *start = from->at;
    uint64_t number = take_number(from);
    buffer_add_view(to, view_of_bytes((Bytes){start, from->at}));
    return number;
}

static void copy_rest(Bytes *from, Buffer *to) {
    buffer_add_view(to, view_of_bytes(take_bytes(from, bytes_left(*from))));
}

/* Copies fields by a `layout`, which has a letter for each: n, a number; k, a text that is kept; t, a text that is
 * masked; r, a row's field. A star copies the rest, which must hold none of the program's values. */
static void copy_fields(Copy *copy, const char *layout, Bytes *from, Buffer *to) {
    for (; *layout != '\0' && bytes_left(*from) > 0; layout++) {
        if (*layout == 'n') {
            (void)copy_number(from, to);
        } else if (*layout == '*') {
            copy_rest(from, to);
        } else {
            StringView text = view_of_bytes(take_field(from));
            StringView masked = text;
            if (*layout == 'r') {
                masked = mask_row_field(text, &copy->storage);
            } else if (*layout != 'k') {
                masked = secrets_mask(text, TEXT_IS_PROSE, &copy->storage);
            }
            copy->has_masked |= masked.start != text.start;
            field_put_bytes(to, masked.start, masked.length);
        }
    }
}

/* Bytes of an unknown layout cannot be masked, so they are kept only if no secret shows in them. */
static void copy_unknown(Copy *copy, Bytes *from, Buffer *to) {
    StringView bytes = view_of_bytes(*from);
    if (secrets_mask(bytes, TEXT_IS_VALUE, &copy->storage).start == bytes.start) {
        copy_rest(from, to);
    } else {
        copy->has_masked = true;
    }
}

/* ---- Entries ---- */

static void copy_value(Copy *copy, Bytes *from, EntryFate fate) {
    (void)copy_number(from, &copy->body);
    uint64_t kind = copy_number(from, &copy->body);
    if (kind >= VALUE_KIND_COUNT) {
        copy_unknown(copy, from, &copy->body);
    } else if (kind >= VALUE_TUPLE) {
        copy_fields(copy, fate == ENTRY_LOSES_ITEMS ? "nn" : "*", from, &copy->body);
    } else {
        StringView contents = view_of_bytes(*from), masked = mask_leaf(kind, contents, &copy->storage);
        copy->has_masked |= masked.start != contents.start;
        buffer_add_view(&copy->body, masked);
    }
}

static void copy_entry_with_length(Copy *copy, DetailEntry *entry, EntryFate fate) {
    copy->body.length = 0;
    if (entry->tag == ENTRY_VALUE) {
        copy_value(copy, &entry->body, fate);
    } else if (entry->tag == ENTRY_ROW) {
        bool is_statement = copy_number(&entry->body, &copy->body) == ROW_STATEMENT;
        copy_fields(copy, is_statement ? "nnnnrrrrr" : "nnnrrrrr", &entry->body, &copy->body);
    } else if (entry->tag <= ENTRY_FACT) {
        copy_rest(&entry->body, &copy->body);
    } else {
        copy_unknown(copy, &entry->body, &copy->body);
    }
    buffer_append(&copy->fields, (char[]){(char)entry->tag}, 1);
    field_put_number(&copy->fields, copy->body.length);
    buffer_add_view(&copy->fields, view_in(&copy->body));
}

static void copy_entries(Copy *copy, Bytes from) {
    const uint8_t *start = from.at;
    for (DetailEntry entry; take_entry(&from, &entry); start = from.at) {
        EntryFate fate = (EntryFate)table_get(&copy->fates, ++copy->entry);
        copy->has_masked |= fate != ENTRY_IS_KEPT;
        if (fate == ENTRY_IS_DROPPED) {
            continue;
        }
        if (entry.tag >= ENTRY_VALUE && entry.tag < ENTRY_STEP) {
            copy_entry_with_length(copy, &entry, fate);
        } else {
            buffer_add_view(&copy->fields, view_of_bytes((Bytes){start, from.at}));
        }
    }
    if (from.failed) { /* A bad tag makes a reader of the copy find damage in the same place. */
        buffer_append(&copy->fields, (char[]){ENTRY_NONE}, 1);
    }
}

/* ---- Records ---- */

static int copy_stream(Copy *copy, Bytes *from) {
    (void)copy_number(from, &copy->fields);
    StringView text = view_of_bytes(take_field(from));
    OWNED facts = json_parse(text, "the facts");
    PyErr_Clear();
    PyObject *words = field(facts, "argv");
    OWNED masked = secrets_mask_arguments(words);
    if (length_of(words) > 0 && (masked == NULL || PyObject_RichCompareBool(words, masked, Py_EQ) != 1)) {
        OWNED rewritten = field_set(facts, "argv", Py_XNewRef(masked)) < 0 ? NULL : json_text(facts, JSON_LINE);
        copy->has_masked = true;
        field_put_string(&copy->fields, rewritten);
        return rewritten ? 0 : -1;
    }
    field_put_bytes(&copy->fields, text.start, facts ? text.length : 0);
    return 0;
}

static int copy_source(Copy *copy, Bytes *from) {
    copy_fields(copy, "k", from, &copy->fields);
    Bytes stored = *from;
    uint64_t flags;
    OWNED bytes = take_source_bytes(from, &flags);
    OWNED masked = bytes ? secrets_mask_string(bytes, TEXT_IS_SOURCE) : PyBytes_FromString("");
    if (masked == bytes) {
        buffer_add_view(&copy->fields, view_of_bytes((Bytes){stored.at, from->at}));
        return masked ? 0 : -1;
    }
    OWNED packed = masked ? call_python("zlib", "compress", "O", masked) : NULL;
    copy->has_masked = true;
    field_put_number(&copy->fields, flags | SOURCE_IS_COMPRESSED);
    field_put_bytes(&copy->fields, packed ? PyBytes_AS_STRING(packed) : NULL, packed ? PyBytes_GET_SIZE(packed) : 0);
    return packed ? 0 : -1;
}

/* The meaning of an instruction's argument may be a constant. */
static void copy_routine(Copy *copy, Bytes *from) {
    copy_fields(copy, "nkkknn", from, &copy->fields);
    for (uint64_t count = copy_number(from, &copy->fields); count > 0 && bytes_left(*from) > 0; count--) {
        copy_fields(copy, "k", from, &copy->fields);
    }
    bool is_named[OPCODE_COUNT] = {false};
    while (bytes_left(*from) > 0) {
        uint8_t opcode = *from->at++;
        buffer_append(&copy->fields, (const char *)&opcode, 1);
        copy_fields(copy, is_named[opcode] ? "nnnnnnt" : "nnnnnntk", from, &copy->fields);
        is_named[opcode] = true;
    }
}

/* A string among a hit's values is stored after a quote. */
static void copy_hit(Copy *copy, Bytes *from) {
    copy_fields(copy, "nnn", from, &copy->fields);
    uint64_t count = bytes_left(*from) > 0 ? copy_number(from, &copy->fields) : 0;
    for (; count > 0 && bytes_left(*from) > 0; count--) {
        bool is_array = (copy_number(from, &copy->fields) & 3) == HIT_ARRAY;
        copy_fields(copy, is_array ? "rk" : "r", from, &copy->fields);
        Bytes ahead = *from;
        StringView text = view_of_bytes(take_field(&ahead));
        if (!view_take(&text, "'")) {
            copy_fields(copy, "k", from, &copy->fields);
            continue;
        }
        StringView masked = secrets_mask(text, TEXT_IS_VALUE, &copy->storage);
        copy->has_masked |= masked.start != text.start;
        field_put_number(&copy->fields, 1 + strlen("'") + masked.length);
        buffer_add(&copy->fields, "'");
        buffer_add_view(&copy->fields, masked);
        *from = ahead;
    }
}

/* Puts the masked fields of a record in `copy->fields`. */
static int clean_record(Copy *copy, RecordTag tag, Bytes from) {
    static const char *const layouts[] = {[RECORD_END] = "*",
                                          [RECORD_DROPPED] = "*",
                                          [RECORD_THREAD] = "nt",
                                          [RECORD_CALL] = "*",
                                          [RECORD_RETURN] = "*",
                                          [RECORD_SCENE] = "*",
                                          [RECORD_GRAPH] = "nnnnnnnnnnnnkt",
                                          [RECORD_EVENT_TEXT] = "nnnnnnnnnktttkkttt*",
                                          [RECORD_EVENT] = "*",
                                          [RECORD_CHARGE] = "*",
                                          [RECORD_KERNEL] = "*",
                                          [RECORD_STEP] = "*"};
    int status = 0;
    if (record_is_detail(tag)) {
        copy_entries(copy, from);
        return 0;
    }
    if (tag == RECORD_STREAM) {
        status = copy_stream(copy, &from);
    } else if (tag == RECORD_SOURCE) {
        status = copy_source(copy, &from);
    } else if (tag == RECORD_HIT) {
        copy_hit(copy, &from);
    } else if (tag == RECORD_ROUTINE) {
        copy_routine(copy, &from);
    } else if (tag < COUNT_OF(layouts) && layouts[tag] != NULL) {
        copy_fields(copy, layouts[tag], &from, &copy->fields);
    }
    copy_unknown(copy, &from, &copy->fields);
    return status;
}

/* ---- Slices ---- */

static int cannot_write(const Copy *copy) {
    return fail("cannot write in %s: %s", copy->folder, strerror(errno));
}

static int close_slice(Copy *copy) {
    FILE *slice = copy->slice;
    copy->slice = NULL;
    return slice != NULL && fclose(slice) != 0 && !PyErr_Occurred() ? cannot_write(copy) : 0;
}

static int open_slice(Copy *copy) {
    const char *path =
        text_format("%s/%llu" SLICE_SUFFIX, copy->folder, (unsigned long long)(copy->size / copy->slice_size));
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    copy->slice = file < 0 ? NULL : fdopen(file, "w");
    return copy->slice == NULL ? cannot_write(copy) : 0;
}

static int write_bytes(Copy *copy, StringView bytes) {
    while (bytes.length > 0) {
        if (copy->size % copy->slice_size == 0 && (close_slice(copy) < 0 || open_slice(copy) < 0)) {
            return -1;
        }
        size_t length = Py_MIN(bytes.length, copy->slice_size - copy->size % copy->slice_size);
        if (fwrite(bytes.start, 1, length, copy->slice) != length) {
            return cannot_write(copy);
        }
        copy->size += length;
        bytes = view_from(bytes, length);
    }
    return 0;
}

static int write_words(Copy *copy, uint64_t first, uint64_t second) {
    char bytes[2 * sizeof first];
    store_word(bytes, first);
    store_word(bytes + sizeof first, second);
    return write_bytes(copy, (StringView){bytes, sizeof bytes});
}

static int write_record(Copy *copy, RecordTag tag, uint32_t count, StringView fields, bool is_damaged) {
    uint8_t header[HEADER_SIZE];
    uint64_t check = check_of_bytes(fields.start, fields.length) ^ is_damaged;
    store_word(header, tag | (uint64_t)fields.length << 8 | (uint64_t)count << 32);
    store_word(header + 8, check);
    check |= (uint64_t)check_of_bytes(header, HEADER_SIZE - 4) << 32;
    check = tag == RECORD_OPEN_DETAIL ? CHECK_OF_OPEN_RECORD | (uint64_t)CHECK_OF_OPEN_RECORD << 32 : check;
    return write_words(copy, load_word(header), check) < 0 ? -1 : write_bytes(copy, fields);
}

static int copy_record(const StreamRecord *record, void *context) {
    enum { SMALLEST_SLICE = 4096 };
    TEXT_SCOPE;
    Copy *copy = context;
    if (copy->size == 0) {
        copy->slice_size = Py_MIN(Py_MAX(record->slice_size, (uint64_t)SMALLEST_SLICE), UINT32_MAX);
        uint64_t format = (uint64_t)record->format | (uint64_t)(uint16_t)~record->format << 16;
        if (write_words(copy, load_word(STREAM_MAGIC), format | copy->slice_size << 32) < 0) {
            return -1;
        }
    }
    /* Bytes that are no header mark the gap. */
    if (record->follows_gap && write_words(copy, UINT64_MAX, UINT64_MAX) < 0) {
        return -1;
    }
    copy->fields.length = 0;
    if (!record->fields.failed && clean_record(copy, record->tag, record->fields) < 0) {
        return -1;
    }
    if (record->fields.failed || copy->fields.length > LONGEST_RECORD) {
        /* The length is kept, since it bounds a DETAIL record's count. */
        OWNED_TEXT blank = allocate(record->length + 1, 1);
        return write_record(copy, record->tag, record->count, (StringView){blank, record->length}, true);
    }
    if (record->tag != RECORD_PACKED_DETAIL || copy->fields.length > LONGEST_PACKED) {
        RecordTag tag = record->tag == RECORD_PACKED_DETAIL ? RECORD_DETAIL : record->tag;
        return write_record(copy, tag, record->count, view_in(&copy->fields), false);
    }
    OWNED packed = call_python("zlib", "compress", "y#", copy->fields.length > 0 ? copy->fields.bytes : "",
                               (Py_ssize_t)copy->fields.length);
    return packed ? write_record(copy, record->tag, record->count,
                                 (StringView){PyBytes_AS_STRING(packed), PyBytes_GET_SIZE(packed)}, false)
                  : -1;
}

int stream_copy_clean(const char *stream, const char *folder) {
    Copy copy = {folder};
    bool has_failed =
        stream_learn_secrets(stream, &copy.fates) < 0 || stream_each_record(stream, copy_record, &copy) < 0;
    has_failed |= close_slice(&copy) < 0;
    table_clear(&copy.fates);
    free(copy.fields.bytes);
    free(copy.body.bytes);
    free(copy.storage.bytes);
    return has_failed ? -1 : copy.has_masked;
}

/* The copy and the old stream lie in a hidden folder, which readers skip. */
int stream_clean(const char *stream) {
    TEXT_SCOPE;
    StringView name = view_after_last(view_of(stream), "/");
    OWNED_TEXT spare = text_copy(text_format("%.*s.%s.XXXXXX", (int)(name.start - stream), stream, name.start));
    if (mkdtemp(spare) == NULL) {
        return fail("cannot write beside %s: %s", stream, strerror(errno));
    }
    const char *fresh = text_format("%s/new", spare), *old = text_format("%s/old", spare);
    int status = mkdir(fresh, S_IRWXU) < 0 ? fail("cannot write in %s: %s", spare, strerror(errno))
                                           : stream_copy_clean(stream, fresh);
    if (status > 0 && (rename(stream, old) < 0 || rename(fresh, stream) < 0)) {
        return fail("cannot put %s in place of %s: %s", fresh, stream, strerror(errno));
    }
    PyObject *pending = PyErr_GetRaisedException();
    Py_XDECREF(call_python("shutil", "rmtree", "NO", string_from(spare), Py_True));
    PyErr_SetRaisedException(pending);
    return Py_MIN(status, 0);
}
