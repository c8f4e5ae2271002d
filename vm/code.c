#include "vm/code.h"

#include "vm/file_roles.h"
#include "vm/objects.h"
#include "vm/operations.h"

#include <string.h>

#if !PYTHON_AT_LEAST(12)
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

enum { CACHE_OPCODE = 0, UNIT_BYTES = 2 };

static Py_ssize_t extra_index = -1;

/* This code object's place in a small cache of decoded code. Without the cache, asking a code object for its extra
 * data would cost two misses of the processor's cache at every call. */
static Code **recent_place(const PyCodeObject *object) {
    enum { RECENT_COUNT = 509 };
    static Code *recent[RECENT_COUNT];
    return &recent[(uint32_t)((uintptr_t)object >> 4) % RECENT_COUNT];
}

static void code_free(void *pointer) {
    Code *code = pointer;
    if (code == NULL) {
        return;
    }
    *recent_place(code->object) = NULL;
    for (int i = 0; i < code->count; i++) {
        Py_XDECREF(code->annotations[i].stand_in);
    }
    Py_XDECREF(code->local_names);
    PyMem_Free(code->is_cell);
    PyMem_Free(code);
}

/* The two tables of a code object are described in CPython's InternalDocs (code_objects, exception_handling). */
typedef struct {
    const uint8_t *at, *end;
} Table;

static Table table_of(PyObject *bytes) {
    const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(bytes);
    return (Table){start, start + PyBytes_GET_SIZE(bytes)};
}

static int read_byte(Table *table) {
    return table->at < table->end ? *table->at++ : 0;
}

static int read_low_first(Table *table) {
    unsigned value = 0;
    for (int shift = 0, byte = 64; (byte & 64) && shift < 32; shift += 6) {
        byte = read_byte(table);
        value |= (unsigned)(byte & 63) << shift;
    }
    return (int)value;
}

static int read_signed(Table *table) {
    int value = read_low_first(table);
    return value & 1 ? -(value >> 1) : value >> 1;
}

static int read_high_first(Table *table) {
    unsigned value = 0;
    for (int byte = 64; byte & 64;) {
        byte = read_byte(table);
        value = value << 6 | (byte & 63);
    }
    return (int)value;
}

static Position read_position(Table *table, int form, int *line) {
    enum { ONE_LINE = 10, NO_COLUMNS = 13, LONG = 14, NONE = 15 };
    Position position = {-1, -1, -1, -1};
    if (form == NONE) {
        return position;
    }
    *line += form >= NO_COLUMNS ? read_signed(table) : form >= ONE_LINE ? form - ONE_LINE : 0;
    position.line = position.end_line = *line;
    if (form == LONG) {
        position.end_line += read_low_first(table);
        position.column = read_low_first(table) - 1;
        position.end_column = read_low_first(table) - 1;
    } else if (form < ONE_LINE) {
        int byte = read_byte(table);
        position.column = form << 3 | byte >> 4;
        position.end_column = position.column + (byte & 15);
    } else if (form != NO_COLUMNS) {
        position.column = read_byte(table);
        position.end_column = read_byte(table);
    }
    return position;
}

static void decode_positions(Code *code) {
    Table table = table_of(code->object->co_linetable);
    Position position = {-1, -1, -1, -1};
    int line = code->object->co_firstlineno, covered = 0;
    for (int i = 0; i < code->count; i++) {
        while (covered <= code->annotations[i].offset) {
            int head = table.at < table.end ? read_byte(&table) : 255;
            position = read_position(&table, head >> 3 & 15, &line);
            covered += ((head & 7) + 1) * UNIT_BYTES;
        }
        code->annotations[i].position = position;
        code->instructions[i].has_line = position.line >= 0;
    }
}

/* The first instruction at or after a byte offset. */
static int index_at(const Code *code, int offset) {
    int low = 0, high = code->count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (code->annotations[middle].offset < offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void decode_handlers(Code *code) {
    for (Table table = table_of(code->object->co_exceptiontable); table.at < table.end;) {
        int start = read_high_first(&table) * UNIT_BYTES;
        int end = start + read_high_first(&table) * UNIT_BYTES;
        int handler = index_at(code, read_high_first(&table) * UNIT_BYTES);
        int depth = read_high_first(&table);
        for (int i = index_at(code, start); i < code->count && code->annotations[i].offset < end; i++) {
            code->annotations[i].handler = handler;
            code->annotations[i].handler_depth = depth >> 1;
            code->annotations[i].handler_lasti = depth & 1;
        }
    }
}

static void decode_instructions(Code *code, const uint8_t *bytes, int size) {
    int extension = 0, index = 0;
    for (int offset = 0; offset < size; offset += UNIT_BYTES) {
        if (bytes[offset] != CACHE_OPCODE) {
            int argument = extension | bytes[offset + 1];
            extension = strcmp(opcode_name(bytes[offset]), "EXTENDED_ARG") == 0 ? (int)((unsigned)argument << 8) : 0;
            code->annotations[index] = (Annotation){.offset = offset, .handler = -1};
            code->instructions[index++] = (Instruction){.opcode = bytes[offset], .argument = argument};
        }
    }
    for (int i = 0; i < code->count; i++) {
        Instruction *instruction = &code->instructions[i];
        int direction = opcode_translate(instruction, code->object);
        if (direction != 0) {
            int following = i + 1 < code->count ? code->annotations[i + 1].offset : size;
            instruction->argument = index_at(code, following + direction * instruction->argument * UNIT_BYTES);
        }
        if (code->body == 0 && opcode_starts_body(instruction->opcode, instruction->argument)) {
            code->body = i + 1;
        }
        if (instruction->operation == OPERATION_REFUSED && code->refusal == REASON_NONE) {
            code->refusal = instruction->argument;
            code->refused_at = i;
        }
    }
}

/* A cell that is also an argument or a local shares that slot; the other cells follow, then the free variables. */
static int decode_locals(Code *code) {
    PyObject *plain = PyCode_GetVarnames(code->object);
    PyObject *cells = PyCode_GetCellvars(code->object);
    PyObject *free = PyCode_GetFreevars(code->object);
    PyObject *names = plain && cells && free ? PySequence_List(plain) : NULL;
    if (names != NULL) {
        code->free_count = (int)PyTuple_GET_SIZE(free);
        code->is_cell = PyMem_Calloc(PyList_GET_SIZE(names) + PyTuple_GET_SIZE(cells) + code->free_count + 1, 1);
    }
    int status = code->is_cell == NULL ? -1 : 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(cells) + code->free_count; i++) {
        bool is_free = i >= PyTuple_GET_SIZE(cells);
        PyObject *name = is_free ? PyTuple_GET_ITEM(free, i - PyTuple_GET_SIZE(cells)) : PyTuple_GET_ITEM(cells, i);
        bool shares = !is_free && PySequence_Contains(plain, name) > 0;
        code->is_cell[shares ? PySequence_Index(plain, name) : PyList_GET_SIZE(names)] = true;
        status = shares ? 0 : PyList_Append(names, name);
    }
    if (status == 0) {
        code->local_count = (int)PyList_GET_SIZE(names);
        code->local_names = PyList_AsTuple(names);
    }
    Py_XDECREF(plain);
    Py_XDECREF(cells);
    Py_XDECREF(free);
    Py_XDECREF(names);
    if (code->local_names == NULL && !PyErr_Occurred()) {
        PyErr_NoMemory();
    }
    return code->local_names == NULL ? -1 : 0;
}

static bool is_in_library(PyCodeObject *object) {
    PyObject *path = PyUnicode_AsEncodedString(object->co_filename, "utf-8", "replace");
    bool is_library = path != NULL && path_is_library(PyBytes_AS_STRING(path));
    Py_XDECREF(path);
    return is_library;
}

static bool is_in_prelude(PyCodeObject *object) {
    PyObject *sample = PRELUDE(call);
    if (sample == NULL) {
        return false;
    }
    PyObject *path = ((PyCodeObject *)PyFunction_GET_CODE(sample))->co_filename;
    PyObject *folder = PyUnicode_Substring(path, 0, PyUnicode_FindChar(path, '/', 0, PY_SSIZE_T_MAX, -1) + 1);
    bool is_inside = folder != NULL && PyUnicode_Tailmatch(object->co_filename, folder, 0, PY_SSIZE_T_MAX, -1) > 0;
    Py_XDECREF(folder);
    PyErr_Clear();
    return is_inside;
}

static Code *decode(PyCodeObject *object) {
    PyObject *bytecode = PyCode_GetCode(object);
    if (bytecode == NULL) {
        return NULL;
    }
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    int size = (int)PyBytes_GET_SIZE(bytecode), count = 0;
    for (int offset = 0; offset < size; offset += UNIT_BYTES) {
        count += bytes[offset] != CACHE_OPCODE;
    }
    /* One more, left as a refused instruction, so that looking ahead stays in bounds. */
    Code *code = PyMem_Calloc(1, sizeof(Code) + (count + 1) * (sizeof(Instruction) + sizeof(Annotation)));
    if (code == NULL) {
        Py_DECREF(bytecode);
        return (Code *)PyErr_NoMemory();
    }
    code->object = object;
    code->count = count;
    code->annotations = (Annotation *)(code->instructions + count + 1);
    code->hidden = is_in_prelude(object);
    code->is_library = is_in_library(object);
    decode_instructions(code, bytes, size);
    Py_DECREF(bytecode);
    decode_positions(code);
    decode_handlers(code);
    opcodes_settle(code);
    if (object->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR | CO_ITERABLE_COROUTINE)) {
        code->refusal = REASON_ASYNC_CODE;
        code->refused_at = code->body > 0 ? code->body - 1 : 0;
    } else if (!(object->co_flags & CO_OPTIMIZED) && code->refusal == REASON_NONE) {
        code->refusal = REASON_NAMESPACE_BODY;
    }
    if (decode_locals(code) < 0) {
        code_free(code);
        return NULL;
    }
    return code;
}

static Py_NO_INLINE Code *attached_code(PyCodeObject *object) {
    if (extra_index < 0) {
        if (opcodes_initialize() < 0) {
            return NULL;
        }
        if ((extra_index = PyUnstable_Eval_RequestCodeExtraIndex(code_free)) < 0) {
            PyErr_SetString(PyExc_RuntimeError, "other tools have taken every slot that a code object has for them");
            return NULL;
        }
    }
    void *known = NULL;
    if (PyUnstable_Code_GetExtra((PyObject *)object, extra_index, &known) < 0 || known != NULL) {
        return known;
    }
    Code *code = decode(object);
    /* Decoding can run the collector, and so another thread, which may have got there first. */
    if (code != NULL && (PyUnstable_Code_GetExtra((PyObject *)object, extra_index, &known) < 0 || known != NULL ||
                         PyUnstable_Code_SetExtra((PyObject *)object, extra_index, code) < 0)) {
        code_free(code);
        return known;
    }
    return code;
}

Code *code_of(PyCodeObject *object) {
    Code **place = recent_place(object);
    if (*place == NULL || (*place)->object != object) {
        Code *code = attached_code(object);
        *place = code;
    }
    return *place;
}
