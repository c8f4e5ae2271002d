/* debugger/trace/format/format.h: the bytes of a stream, for its writer and its reader. docs/recording.md describes
 * them.
 *
 * A stream is a signature and then *records*. The bulk of it is in DETAIL records, which hold small *entries*, and
 * which a reader passes over by their length until it needs them. */
#pragma once

#include "debugger/support/text.h"

#define STREAM_MAGIC "SOTDBREC"
#define SLICE_SUFFIX ".slice"

enum {
    RECORDING_FORMAT = 2, /* Each has only added to the one before it. */
    SIGNATURE_SIZE = 16,  /* The magic; the format and its complement, two bytes each; the size of a slice. */
    HEADER_SIZE = 16,     /* The tag; the length, in three bytes; a count; the check of the rest; the check of these. */
    LONGEST_RECORD = (1 << 24) - 1,
    LONGEST_PACKED = 1 << 20, /* Once it is unpacked. */
    LONGEST_NUMBER = 10,
    LONGEST_ROW_FIELD = 2000,
    LARGEST_SOURCE = 8 << 20,
    MOST_SCENE_VALUES = 1 << 20,
    MOST_FRAMES = 4096,
};

/* In the count of a DETAIL record, beside the number of its instructions: it holds rows of a graph. */
#define COUNT_HAS_ROWS 0x80000000U

/* Both checks of an OPEN_DETAIL record. */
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
    RECORD_OPEN_DETAIL, /* One that was still growing when the process ended. */
    RECORD_GRAPH,
    RECORD_HIT,
    RECORD_EVENT_TEXT,
    RECORD_EVENT,
    RECORD_CHARGE,
    RECORD_KERNEL,
    RECORD_STEP,
    RECORD_PACKED_DETAIL, /* The same as a DETAIL, compressed with zlib. */
} RecordTag;

enum { SOURCE_IS_COMPRESSED = 1, SOURCE_IS_UTF8 = 2 };

/* Where the frames of an event are. */
typedef enum { STATE_NONE, STATE_OF_SCENE, STATE_OF_HIT } EventState;

/* How a call counts among the steps. */
typedef enum { CALL_IS_A_STEP, CALL_IS_NESTED, CALL_JOINS_A_STEP } CallRole;

/* X(id, how many numbers follow its tag) */
#define FIXED_ENTRIES(X)                                                                                               \
    X(POP, 1)       /* count */                                                                                        \
    X(PUSH, 1)      /* value */                                                                                        \
    X(SET, 2)       /* slot, value */                                                                                  \
    X(JUMP, 1)      /* the index of the next step's instruction */                                                     \
    X(FIRST, 1)     /* the same, when it is the first of its activation */                                             \
    X(AT, 1)        /* the index of an instruction that the frame is at, with no step */                               \
    X(ENTER, 5)     /* routine, depth, index, one more than the last step's index, one more than its line */           \
    X(LEAVE, 0)     /* */                                                                                              \
    X(ITEM, 3)      /* container, place, value */                                                                      \
    X(LENGTH, 2)    /* container, length */                                                                            \
    X(OPERATION, 3) /* name, result, a Finiteness */                                                                   \
    X(EXCEPTION, 1) /* value */                                                                                        \
    X(SUBJECT, 2)   /* for the next event: its offending value, and the arguments of a call that has no frame */       \
    X(GLOBAL, 3)    /* routine, name, value */                                                                         \
    X(STORE, 1)     /* the slot into which the top of the stack is popped */                                           \
    X(PLAN, 2)      /* the index of an instruction that always pushes the same, and what it pushes */                  \
    X(BEGIN, 3)     /* routine, depth, index: ENTER and FIRST in one */                                                \
    X(LIKE, 3)      /* a guard's key; how far back is a guard with the same row, and the one that its source names */

#define AS_ENTRY_TAG(id, numbers) ENTRY_##id,
typedef enum {
    ENTRY_NONE,
    FIXED_ENTRIES(AS_ENTRY_TAG) ENTRY_FIXED_COUNT,
    ENTRY_RUN = 0x20, /* With, in the last five bits, how many steps follow instructions that have a PLAN. */
    /* From here to ENTRY_STEP a length follows the tag, so a reader can pass over what it does not know. */
    ENTRY_VALUE = 0x40,
    ENTRY_ROW,
    ENTRY_GRAPH_NAME,
    /* These say how far the values hold for a cache hit; see hits.c. A register is the translator's. */
    ENTRY_ORIGIN,    /* slot, origin: the next value put in this slot is what a slot held on entry */
    ENTRY_REGISTER,  /* value, register: as it is now defined, the value is a symbolic scalar or a result */
    ENTRY_OUTSIDE,   /* value, register: in all of the scene, the value is an object from outside the graph */
    ENTRY_NAMESPACE, /* routine, value: the dict of the routine's globals */
    ENTRY_FACT, /* the register of a holder or 0 for the frames, a key, the register of what is there, a FactSort */
    ENTRY_STEP =
        0x80, /* With the number of values popped in the next three bits, and of those pushed in the last four. */
} EntryTag;

enum { MOST_STEP_POPS = 7, MOST_STEP_PUSHES = 15, LONGEST_RUN = 31 };
enum { LONGEST_STEP = 2 + (MOST_STEP_PUSHES + 1) * LONGEST_NUMBER }; /* With a JUMP before it. */

/* In a row's field, beside those of translator/text/buffer.h: so many bytes from the start of the previous guard's
 * source. */
enum { WORD_SAME_START = 3 };

typedef enum { FACT_CHECKED, FACT_WRITTEN, FACT_WITHDRAWN } FactSort;

/* The key of a fact is an origin; an integer, as a Reference; a fact_key_of_string(); or one of these. */
enum {
    FACT_OF_ALL = 2,       /* All of a container's items, or the identity of anything else. */
    FACT_OF_ANY_PLACE = 6, /* For a write whose place is not known. */
};

/* The register of a value that depends on the call, in a way that no hit keeps. */
enum { REGISTER_NOT_KEPT = INT32_MAX };

/* The key of one of a hit's values is four times a register, or an origin, plus one of these. */
typedef enum { HIT_SCALAR, HIT_SLOT, HIT_ARRAY } HitValueKind;

typedef enum { FINITE = 0, HAS_NAN = 1, HAS_INFINITY = 2, NOT_EXAMINED = 4 } Finiteness;

/* A value in a slot or a container. Its two lowest bits say whether the rest is the number of a VALUE entry, a small
 * integer, or one of the constants below. */
typedef uint64_t Reference;
enum { REFERS_TO_VALUE, REFERS_TO_INTEGER, REFERS_TO_CONSTANT, REFERS_TO_SLOT /* On disk, only in a PLAN. */ };
enum { REFERENCE_UNBOUND = 2, REFERENCE_NONE = 6, REFERENCE_FALSE = 10, REFERENCE_TRUE = 14, REFERENCE_UNKNOWN = 18 };
enum { PLAN_NOTHING = 22 };

typedef enum {
    VALUE_TEXT, /* Shown as it stands. */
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

/* Seven bits to a byte, lowest first. Returns the end. */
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
void field_put_text(Buffer *fields, const char *text);   /* NULL, too, can be told from "". */
void field_put_string(Buffer *fields, PyObject *string); /* NULL or anything but a str is as NULL above. */

/* ---- Reading. Past the end, or at a number that is too long, `failed` is set and everything is 0 or empty. ---- */

typedef struct {
    const uint8_t *at, *end;
    bool failed;
} Bytes;

uint64_t take_long_number(Bytes *bytes);

static inline uint64_t take_number(Bytes *bytes) {
    return bytes->at < bytes->end && *bytes->at < 128 ? *bytes->at++ : take_long_number(bytes);
}

/* A number that is stored as one more than it is, so that -1 fits. */
int take_optional(Bytes *bytes);

Bytes take_bytes(Bytes *bytes, uint64_t length);

/* What field_put_bytes() and its kin wrote. A missing one has a NULL `at`. */
Bytes take_field(Bytes *bytes);

/* The same as a new str, or None. NULL only for lack of memory. */
PyObject *take_string(Bytes *bytes);
PyObject *string_of_bytes(Bytes bytes);

static inline size_t bytes_left(Bytes bytes) {
    return bytes.at == NULL ? 0 : (size_t)(bytes.end - bytes.at);
}

typedef struct {
    EntryTag tag;
    int steps, pops,
        count; /* How many steps it stands for; how many values a step pops; how many `numbers` there are. */
    uint64_t numbers[MOST_STEP_PUSHES];
    Bytes body; /* Of one that has a length. */
} DetailEntry;

/* Returns false at the end, or with `failed` set. */
bool take_entry(Bytes *bytes, DetailEntry *entry);
