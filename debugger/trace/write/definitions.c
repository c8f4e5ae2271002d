/* debugger/trace/write/definitions.c: writes the source files and the routines that a stream refers to. */
#include "debugger/trace/write/definitions.h"

#include "debugger/code/disassembly.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { LEAST_COMPRESSED = 4096, OPCODE_COUNT = 256 };
enum { QUICK_LEVEL = 2, THOROUGH_LEVEL = 5 }; /* Levels of zlib, whose first is no quicker than its second. */

static struct {
    uint32_t era; /* Changes when the definitions expire, after which each is written again. */
    uint32_t routine_count;
    PyObject *files, *places; /* What this era has written: a set of file names, and (file, function) -> number. */
    uint32_t tables_era;
} written = {.era = 1};

void definitions_expire(void) {
    written.era++;
}

static bool prepare_tables(void) {
    if (written.tables_era != written.era) {
        Py_XSETREF(written.files, PySet_New(NULL));
        Py_XSETREF(written.places, PyDict_New());
        written.tables_era = written.era;
    }
    return written.files != NULL && written.places != NULL;
}

/* ---- Sources ---- */

/* The bytes of a regular file; otherwise whatever `linecache` has under that name, as for a notebook's cell. */
static PyObject *text_of_file(SourceFile *file, bool *is_decoded) {
    PyObject *patched = source_patched_bytes(file);
    if (patched != NULL) {
        return patched;
    }
    int descriptor = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    PyObject *bytes = NULL;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size <= LARGEST_SOURCE && (bytes = PyBytes_FromStringAndSize(NULL, status.st_size)) != NULL &&
        read(descriptor, PyBytes_AS_STRING(bytes), status.st_size) != status.st_size) {
        Py_CLEAR(bytes);
    }
    if (descriptor >= 0) {
        close(descriptor);
        return bytes;
    }
    *is_decoded = true;
    OWNED nothing = source_line_count(file) > 0 ? PyUnicode_New(0, 0) : NULL;
    OWNED text = nothing ? PyUnicode_Join(nothing, file->lines) : NULL;
    return text ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
}

/* Beside an adapter's translation, which takes seconds, smaller sources are worth twice the time. */
static int compression_level(void) {
    const OpenTranslation *latest = trace_writer.open_translations;
    return latest != NULL && latest->target.type->snapshot_frame != NULL ? THOROUGH_LEVEL : QUICK_LEVEL;
}

static void write_source(SourceFile *file) {
    if (slice_writer.folder == NULL || !prepare_tables() || PySet_Contains(written.files, file->name) != 0 ||
        PySet_Add(written.files, file->name) < 0) {
        return;
    }
    bool is_decoded = false;
    OWNED real_text = text_of_file(file, &is_decoded);
    OWNED text = secrets_mask_string(real_text, TEXT_IS_SOURCE);
    bool compresses = text != NULL && PyBytes_GET_SIZE(text) >= LEAST_COMPRESSED;
    OWNED stored = compresses ? call_python("zlib", "compress", "Oi", text, compression_level()) : Py_XNewRef(text);
    if (stored == NULL || PyBytes_GET_SIZE(text) > LARGEST_SOURCE ||
        slices_size() + PyBytes_GET_SIZE(stored) > slice_writer.limit - slice_writer.limit / 8) {
        return;
    }
    field_put_string(&trace_writer.fields, file->name);
    field_put_number(&trace_writer.fields, (compresses ? SOURCE_IS_COMPRESSED : 0) | (is_decoded ? SOURCE_IS_UTF8 : 0));
    field_put_bytes(&trace_writer.fields, PyBytes_AS_STRING(stored), PyBytes_GET_SIZE(stored));
    slices_record(RECORD_SOURCE, &trace_writer.fields);
}

/* ---- Routines ---- */

static void put_meaning(Buffer *fields, PyObject *meaning) {
    bool is_long = meaning != NULL && PyUnicode_Check(meaning) &&
                   (!PyUnicode_IS_ASCII(meaning) || PyUnicode_GET_LENGTH(meaning) > LONGEST_MEANING);
    if (is_long) {
        field_put_text(fields, meaning_as_shown(meaning));
    } else {
        field_put_string(fields, meaning);
    }
}

/* An opcode's name follows its first use in the routine. */
static void put_instructions(Buffer *fields, const Disassembly *listing) {
    bool is_named[OPCODE_COUNT] = {false};
    int offset = 0, line = listing->code->object->co_firstlineno;
    for (int index = 0; index < listing->code->count; index++) {
        const Instruction *instruction = &listing->code->instructions[index];
        const Annotation *annotation = &listing->code->annotations[index];
        Position position = annotation->position;
        uint8_t bytes[8 * LONGEST_NUMBER], *at = bytes;
        *at++ = instruction->opcode;
        at = put_number(at, (uint64_t)(annotation->offset - offset) << 1 | (listing->labels[index] != 0));
        at = put_number(put_number(at, zigzag(position.line - line)), zigzag(position.end_line - position.line));
        at = put_number(put_number(at, position.column + 1), position.end_column + 1);
        at = put_number(at, listing->arguments[index] + 1);
        buffer_append(fields, (char *)bytes, at - bytes);
        OWNED real_meaning = disassembly_meaning(listing, index);
        OWNED meaning = writer_masks() ? secrets_mask_string(real_meaning, TEXT_IS_PROSE) : Py_XNewRef(real_meaning);
        writer_absorb();
        put_meaning(fields, meaning);
        if (!is_named[instruction->opcode]) {
            is_named[instruction->opcode] = true;
            field_put_text(fields, opcode_name(instruction->opcode));
        }
        offset = annotation->offset;
        line = position.line;
    }
}

static void put_code(Buffer *fields, PyCodeObject *object) {
    Disassembly listing;
    if (disassembly_open(&listing, object) < 0) {
        field_put_number(fields, 0);
        return;
    }
    field_put_number(fields, listing.code->local_count);
    FOR_EACH(name, listing.code->local_names) {
        field_put_string(fields, name);
    }
    put_instructions(fields, &listing);
    disassembly_close(&listing);
}

static void write_routine(uint32_t number, const Routine *routine) {
    write_source(routine->file);
    writer_absorb();
    Buffer *fields = &trace_writer.fields;
    field_put_number(fields, number);
    field_put_string(fields, routine->file->name);
    field_put_string(fields, routine->name);
    field_put_string(fields, routine->qualified_name);
    field_put_number(fields, Py_MAX(routine->first_line, -1) + 1);
    field_put_number(fields, routine->argument_count + 1);
    if (routine->code != NULL) {
        put_code(fields, routine->code);
    }
    writer_absorb();
    slices_record(RECORD_ROUTINE, fields);
}

uint64_t routine_number(Routine *routine) {
    if (routine->recorded_in != written.era) {
        uint64_t size = slices_unpacked_size();
        routine->recorded_in = written.era;
        routine->recorded_as = routine->recorded_as ? routine->recorded_as : ++written.routine_count;
        write_routine(routine->recorded_as, routine);
        writer_extend_scene(slices_unpacked_size() - size);
    }
    return routine->recorded_as;
}

uint64_t place_number(PyObject *file, PyObject *function) {
    bool is_place = file != NULL && PyUnicode_CheckExact(file) && prepare_tables();
    OWNED key = is_place ? PyTuple_Pack(2, file, or_none(function)) : NULL;
    PyObject *known = key ? PyDict_GetItem(written.places, key) : NULL;
    SourceFile *source = key && known == NULL ? source_named(file) : NULL;
    OWNED number = source ? PyLong_FromUnsignedLong(++written.routine_count) : Py_XNewRef(known);
    if (source != NULL && number != NULL && PyDict_SetItem(written.places, key, number) == 0) {
        write_routine(written.routine_count, &(Routine){.file = source, .name = function, .qualified_name = function});
    }
    writer_absorb();
    return number ? (uint64_t)number_of(number) : 0;
}
