/* debugger/trace/format/format.h: the bytes of a stream, for the writer and the reader. The manual has every field.
 *
 * A recording holds one *stream* for each process. A stream is only appended to, and is cut into files of equal size,
 * called *slices*. It starts with a signature, and the rest is *records*: a header of 16 bytes, then fields. The header
 * gives the record's tag and length, a checksum of the fields and a checksum of itself. So a reader can skip a record
 * without parsing it, can tell damage from data, and can find the next sound record after a damaged one.
 *
 * Most kinds of record are rare: a call, a graph, an event, a cache hit, a source file. The bulk of a stream is DETAIL
 * records, which hold *entries* of a few bytes each: "one instruction ran, popped two values and pushed this one". A
 * reader builds its catalog from the rare records and the headers of the DETAIL records, and parses entries only where
 * the user looks.
 *
 * An entry gives a change, and not a state, so entries make sense only from the start of their *scene*. A SCENE record
 * resets the reader to no frames and no values, which bounds the work of going to any instruction.
 *
 * Numbers are LEB128 varints. Tags and constants are stored on disk: add new ones, and never renumber the old. */
#pragma once

#include "debugger/support/text.h"

#define STREAM_MAGIC "SOTDBREC"
#define SLICE_SUFFIX ".slice"

enum {
    RECORDING_FORMAT = 3, /* Each format only adds to the one before. */
    SIGNATURE_SIZE = 16,  /* The magic; the format and its complement, two bytes each; the size of a slice. */
    /* The tag; the length, in three bytes; a count; a checksum of the fields; a checksum of these twelve bytes. */
    HEADER_SIZE = 16,
    LONGEST_RECORD = (1 << 24) - 1,
    LONGEST_PACKED = 1 << 20, /* The size of a packed record, once unpacked. */
    LONGEST_NUMBER = 10,
    LONGEST_ROW_FIELD = 2000,
    LARGEST_SOURCE = 8 << 20,
    MOST_SCENE_VALUES = 1 << 20,
    MOST_FRAMES = 4096,
};

/* A flag in a DETAIL record's count of instructions: the record holds rows of a graph. */
#define COUNT_HAS_ROWS 0x80000000U

/* Stands for both checksums of an OPEN_DETAIL record, which changes too often to be summed. */
#define CHECK_OF_OPEN_RECORD 0x4E45504FU

typedef enum {
    RECORD_STREAM = 1,
    RECORD_END,
    RECORD_DROPPED,
    RECORD_SOURCE,
    RECORD_ROUTINE,
    RECORD_THREAD,
    RECORD_CALL,
    RECORD_RETURN,
    RECORD_SCENE,
    RECORD_DETAIL,
    RECORD_OPEN_DETAIL, /* A DETAIL that was still growing when the process ended. */
    RECORD_GRAPH,
    RECORD_HIT,
    RECORD_EVENT_TEXT,
    RECORD_EVENT,
    RECORD_CHARGE,
    RECORD_KERNEL,
    RECORD_STEP,
    RECORD_PACKED_DETAIL, /* A DETAIL, compressed with zlib. */
} RecordTag;

enum { SOURCE_IS_COMPRESSED = 1, SOURCE_IS_UTF8 = 2 };

/* Where a reader finds the frames that belong to an event. */
typedef enum { STATE_NONE, STATE_OF_SCENE, STATE_OF_HIT } EventState;

/* How a captured call counts among the program's steps, such as those of a training loop. */
typedef enum { CALL_IS_A_STEP, CALL_IS_NESTED, CALL_JOINS_A_STEP } CallRole;

/* The entries of a fixed layout, as X(id, how many numbers follow the tag). Each comment names the numbers. */
#define FIXED_ENTRIES(X)                                                                                               \
    X(POP, 1)        /* count */                                                                                       \
    X(PUSH, 1)       /* value */                                                                                       \
    X(SET, 2)        /* slot, value */                                                                                 \
    X(JUMP, 1)       /* the index of the next step's instruction */                                                    \
    X(FIRST, 1)      /* as JUMP, for a frame's first step */                                                           \
    X(AT, 1)         /* the index of an instruction that the frame is at, with no step */                              \
    X(ENTER, 5)      /* routine, depth, index, one more than the last step's index, one more than its line */          \
    X(LEAVE, 0)      /* */                                                                                             \
    X(ITEM, 3)       /* container, place, value */                                                                     \
    X(LENGTH, 2)     /* container, length */                                                                           \
    X(OPERATION, 3)  /* name, result, a Finiteness */                                                                  \
    X(EXCEPTION, 1)  /* value */                                                                                       \
    X(SUBJECT, 2)    /* for the next event: its offending value, and the arguments of a call that has no frame */      \
    X(GLOBAL, 3)     /* routine, name, value */                                                                        \
    X(STORE, 1)      /* the slot into which the top of the stack is popped */                                          \
    X(PLAN, 2)       /* an instruction's index, and what it always pushes: a constant or a slot */                     \
    X(BEGIN, 3)      /* routine, depth, index: ENTER and FIRST in one */                                               \
    X(LIKE, 3)       /* a guard's key; how far back is a guard with the same row, and the one that its source names */ \
    X(CONSTRAINT, 1) /* the key of a ROW_CONSTRAINT that the current instruction has added */

#define AS_ENTRY_TAG(id, numbers) ENTRY_##id,
typedef enum {
    ENTRY_NONE,
    FIXED_ENTRIES(AS_ENTRY_TAG) ENTRY_FIXED_COUNT,
    ENTRY_RUN = 0x20, /* The low five bits count steps, each after an instruction that has a PLAN. */
    /* From here to ENTRY_STEP a length follows the tag, so a reader can pass over what it does not know. */
    ENTRY_VALUE = 0x40,
    ENTRY_ROW,
    ENTRY_GRAPH_NAME,
    /* The next five tell a reader which values also hold for a cache hit; see trace/read/hits.c. A register is the
     * translator's number for a value of the graph. */
    ENTRY_ORIGIN,    /* slot, origin: the next value put in this slot is what a slot held on entry */
    ENTRY_REGISTER,  /* value, register: as it is now defined, the value is a symbolic scalar or a result */
    ENTRY_OUTSIDE,   /* value, register: in all of the scene, the value is an object from outside the graph */
    ENTRY_NAMESPACE, /* routine, value: the dict of the routine's globals */
    ENTRY_FACT, /* the register of a holder or 0 for the frames, a key, the register of what is there, a FactSort */
    ENTRY_STEP = 0x80, /* The next three bits count the values popped, and the low four those pushed. */
} EntryTag;

enum { MOST_STEP_POPS = 7, MOST_STEP_PUSHES = 15, LONGEST_RUN = 31 };
enum { LONGEST_STEP = 2 + (MOST_STEP_PUSHES + 1) * LONGEST_NUMBER }; /* In bytes, with a JUMP before it. */

/* The kind of a ROW entry, with its fields. */
typedef enum {
    ROW_INPUT,      /* source, symbol, type, and the values of its symbolic sizes if it has any: "s0 = 12" */
    ROW_STATEMENT,  /* text, name, symbol, type, and a fifth field if the result is a constant */
    ROW_GUARD,      /* source, text */
    ROW_CHECK,      /* source, text: a guard that is checked in place */
    ROW_EFFECT,     /* text */
    ROW_SIZE,       /* symbol, source, maker, value, range */
    ROW_CONSTRAINT, /* symbols, text, callers */
    ROW_KIND_COUNT,
} RowKind;

enum { MOST_ROW_FIELDS = 5, FIRST_FORMAT_WITH_SIZES = 3 };

/* The keys of GRAPH_SIZES and GRAPH_CONSTRAINTS that the fields of these two kinds of row hold. */
#define SIZE_ROW_KEYS "symbol", "source", "maker", "value", "range"
#define CONSTRAINT_ROW_KEYS "symbols", "text", "callers"

/* The bytes that stand for a guard's source in a row's field. */
enum {
    WORD_OWN_SOURCE = 1, /* That of the guard which the row describes. */
    WORD_SOURCE_OF = 2,  /* That of the guard whose index follows. */
    WORD_SAME_START = 3, /* As many bytes from the start of the previous guard's source as the number that follows. */
};

/* The kind of an event, and how it is grouped, in an EVENT_TEXT record. */
enum { STORED_BREAK, STORED_FALLBACK, STORED_INNER_ERROR, STORED_GUARD_MISS, STORED_MISMATCH, STORED_EVENT_KIND_COUNT };
enum { STORED_BY_LINE, STORED_BY_CHANGE, STORED_BY_SETTING };

typedef enum { FACT_CHECKED, FACT_WRITTEN, FACT_WITHDRAWN } FactSort;

/* The key of a FACT entry is a slot's origin; an integer, as a Reference; a fact_key_of_string(); or one of these. */
enum {
    FACT_OF_ALL = 2,       /* All of a container's items, or the identity of anything else. */
    FACT_OF_ANY_PLACE = 6, /* For a write whose place is not known. */
};

/* The register of a value that depends on the call, in a way that no hit keeps. */
enum { REGISTER_NOT_KEPT = INT32_MAX };

/* The key of one of a hit's values is four times a register, or an origin, plus one of these. */
typedef enum { HIT_SCALAR, HIT_SLOT, HIT_ARRAY } HitValueKind;

typedef enum { FINITE = 0, HAS_NAN = 1, HAS_INFINITY = 2, NOT_EXAMINED = 4 } Finiteness;

/* A value in a slot or a container. The two lowest bits say whether the rest is the number of a VALUE entry, a small
 * integer, or one of the REFERENCE_ constants. */
typedef uint64_t Reference;
enum { REFERS_TO_VALUE, REFERS_TO_INTEGER, REFERS_TO_CONSTANT, REFERS_TO_SLOT /* On disk, only in a PLAN. */ };
enum { REFERENCE_UNBOUND = 2, REFERENCE_NONE = 6, REFERENCE_FALSE = 10, REFERENCE_TRUE = 14, REFERENCE_UNKNOWN = 18 };
enum { PLAN_NOTHING = 22 };

typedef enum {
    VALUE_TEXT, /* A description, which is shown unchanged. */
    VALUE_STRING,
    VALUE_BYTES,
    VALUE_FLOAT,
    VALUE_INTEGER,  /* In hexadecimal. */
    VALUE_ARRAY,    /* Symbol, type, and perhaps the sizes. */
    VALUE_SYMBOLIC, /* Symbol, and a number's own kind and bytes. */
    /* The rest have a class's name, a length, and the first few of their items. */
    VALUE_TUPLE,
    VALUE_LIST,
    VALUE_SET,
    VALUE_FROZEN_SET,
    VALUE_DICT,
    VALUE_INSTANCE,
    VALUE_CELL,
    VALUE_EXCEPTION,
    VALUE_KIND_COUNT,
} ValueKind;

static inline uint64_t zigzag(int64_t number) {
    return (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t number) {
    return (int64_t)(number >> 1 ^ (0 - (number & 1)));
}

/* Writes a varint: seven bits to a byte, lowest first. Returns the end of what was written. */
static inline uint8_t *put_number(uint8_t *at, uint64_t number) {
    for (; number >= 128; number >>= 7) {
        *at++ = (uint8_t)(number | 128);
    }
    *at++ = (uint8_t)number;
    return at;
}

static inline uint64_t little_endian(uint64_t word) {
#if PY_BIG_ENDIAN
    return __builtin_bswap64(word);
#else
    return word;
#endif
}

static inline uint64_t load_word(const void *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return little_endian(word);
}

static inline void store_word(void *at, uint64_t word) {
    word = little_endian(word);
    memcpy(at, &word, sizeof word);
}

static inline uint64_t stir(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 29;
}

uint64_t hash_of_bytes(const void *bytes, size_t length);

static inline uint32_t check_of_bytes(const void *bytes, size_t length) {
    return (uint32_t)(hash_of_bytes(bytes, length) >> 32);
}

static inline uint64_t fact_key_of_string(const void *bytes, size_t length) {
    return (uint64_t)check_of_bytes(bytes, length) << 2;
}

/* ---- Writing the fields of a record ---- */

void field_put_number(Buffer *fields, uint64_t number);
void field_put_bytes(Buffer *fields, const void *bytes, size_t length);
void field_put_text(Buffer *fields, const char *text);   /* A reader can tell NULL from "". */
void field_put_string(Buffer *fields, PyObject *string); /* NULL, or anything but a str, is written as a NULL text. */

/* ---- Reading the fields of a record ----
 *
 * Each take_*() parses one item and moves past it. Past the end, or at a number that is too long, `failed` is set and
 * every result is 0 or empty, so a caller checks once, after the last field. */

typedef struct {
    const uint8_t *at, *end;
    bool failed;
} Bytes;

uint64_t take_long_number(Bytes *bytes);

static inline uint64_t take_number(Bytes *bytes) {
    return bytes->at < bytes->end && *bytes->at < 128 ? *bytes->at++ : take_long_number(bytes);
}

/* Parses a number that is stored as one more than its value, so that -1 fits. */
int take_optional(Bytes *bytes);

Bytes take_bytes(Bytes *bytes, uint64_t length);

/* Parses what a field_put_*() wrote for a text. A NULL text has a NULL `at`. */
Bytes take_field(Bytes *bytes);

/* Like take_field(), but gives a new str, or None. Returns NULL only for lack of memory. */
PyObject *take_string(Bytes *bytes);
PyObject *string_of_bytes(Bytes bytes);

static inline size_t bytes_left(Bytes bytes) {
    return bytes.at == NULL ? 0 : (size_t)(bytes.end - bytes.at);
}

typedef struct {
    EntryTag tag;
    int steps, pops,
        count; /* How many steps the entry stands for; how many values a step pops; how many `numbers` there are. */
    uint64_t numbers[MOST_STEP_PUSHES];
    Bytes body; /* Only for an entry that has a length. */
} DetailEntry;

/* Parses the next entry. Returns false at the end, or with `failed` set. */
bool take_entry(Bytes *bytes, DetailEntry *entry);
