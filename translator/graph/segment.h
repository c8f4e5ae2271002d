/* translator/graph/segment.h: one recorded path, and the graph (SIR) in it.
 *
 * A replay checks the guards, which also load the inputs into registers; runs the statements; and then runs the exit:
 * it builds the objects that outlive the segment, and leaves the frames as the executor would have.
 *
 * Other code can run beneath any statement that reaches a library: a hook, a callback, a signal handler, another
 * thread. So reads and writes of Python's heap keep their order with those statements. The stretch after each such
 * statement is an *epoch*. The guards on entry only predict what a later epoch will read, and a *recheck* confirms it
 * at its place. An epoch's side effects are applied at its end, after its rechecks, with nothing between that lets
 * other code run. translator/replay/replay.h says what happens when a recheck fails. */
#pragma once

#include "translator/libraries/libraries.h"
#include "vm/executor.h"
#include "vm/table.h"
#include "vm/vector.h"

/* Registers count from 1, so 0 is "none". An operand is a register, or the complement of a constant's index. */
typedef int32_t Register;
typedef int32_t Operand;
enum { OPERAND_NULL = ~0, OPERAND_KEEP = INT32_MIN };

/* The instruction to blame. `code` is NULL when no code of the program's is involved. */
typedef struct {
    Code *code;
    int instruction;
} Site;

/* Where a guard gets its value, besides the kinds of vm/access.h. */
enum {
    SOURCE_SLOT = ACCESS_COUNT, /* Slot `index` of the frame at depth `owner`. */
    SOURCE_REGISTER,            /* One more check on `owner`. */
    SOURCE_WEAK,                /* What the weak reference `key` refers to. */
    SOURCE_OUTER_EXCEPTION,     /* The exception that the captured function's caller is handling. */
};

typedef enum {
    CHECK_NOTHING,
    CHECK_PRESENT,
    CHECK_ABSENT,
    CHECK_NO_FINALIZER, /* The value has no finalizer, or is absent. */
    /* The value's type is `expected`, which is borrowed: it is static, or an earlier guard has found it alive. */
    CHECK_TYPE,
    CHECK_VALUE,
    CHECK_IDENTITY,
    CHECK_WEAK,       /* The value is what the weak reference `expected` refers to. */
    CHECK_DEFINITION, /* The value is the C function `expected`, bound to anything. */
    CHECK_SAME,       /* The value is the object in the register `other`. */
    CHECK_DIFFERENT,
    CHECK_SIZE,  /* A tuple of `other` items. */
    CHECK_ARRAY, /* `expected` is (dtype, shape), and `other` has a bit for each dimension that may vary. */
    CHECK_STATE, /* As CHECK_VALUE, for a setting of an array library. */
} Check;

/* Loads a value from `source` and checks it, and may keep it in the register `target`; see replay/guards.h. */
typedef struct {
    uint8_t source, check;
    Register target;
    Operand owner, key, extra;
    int32_t other;
    union {
        int32_t index;
        uint64_t version;   /* For a lookup in a class or a dict, which has no index: when `cached` was found there. */
        PyCFunction getter; /* For CHECK_STATE: the C code of `owner`, which takes `cached` alone; or NULL. */
    };
    PyObject *cached; /* Borrowed. */
    PyObject *expected;
} Guard;

/* The facts about a guard that a replay seldom needs, kept apart so that the guards stay dense. */
typedef struct {
    Site site;
    Site model_site;      /* The nearest that is outside the libraries, if there is one. */
    PyObject *label;      /* The name of the variable, if it has one. Borrowed from a code object. */
    uint32_t position;    /* The number of statements before the guard was made. */
    int32_t first_symbol; /* For CHECK_ARRAY, the number of its first varying dimension. */
    Operand example;      /* For a symbolic scalar, the constant that it was when recorded. */
    bool heap_type;       /* For CHECK_TYPE, the class can die. */
} GuardNote;

/* The kinds of recheck besides those of vm/access.h. */
enum {
    RECHECK_CLASS = ACCESS_COUNT, /* Every guard on the class `owner`, unless it still has the version `expected`. */
    RECHECK_ITEMS,                /* The length of the tuple `expected`, and `count` of its items from `index` on. */
    RECHECK_LISTED_ITEMS,         /* All the items: the `count` operands from `index` on in `listed`. */
    RECHECK_UNMOVED,              /* `owner` has kept its items in place since the witness `expected` was made. */
};

/* A read that is made in its epoch, and must give the operand `expected`. A length must exceed that by `count`. */
typedef struct {
    uint8_t kind;
    bool reloads; /* Nothing has used the symbolic scalar `expected` yet, so it takes whatever value is there. */
    Operand owner, key, extra, expected;
    int32_t index, count;
    uint32_t epoch;   /* The last epoch that the recheck was scheduled in. */
    uint64_t version; /* Of a dict, when `cached` was found in it. */
    PyObject *cached; /* Borrowed. */
} Recheck;

typedef enum {
    /* The first three kinds reach into an array library. They never run twice: a retrace is handed their results. */
    STATEMENT_OPERATION,
    STATEMENT_READ,   /* Metadata or a setting. */
    STATEMENT_ACTION, /* Changes a setting, prints, or calls a memoizing function. */
    /* The other kinds are pure Python. */
    STATEMENT_SCALAR,
    STATEMENT_TUPLE,
    STATEMENT_LIST,
    STATEMENT_CALL,
    STATEMENT_GENERATOR, /* Its frame is `images[image]`; the operands are its two names. */
    STATEMENT_EFFECT,
} StatementKind;

static inline bool reaches_a_library(StatementKind kind) {
    return kind <= STATEMENT_ACTION;
}

/* What a statement's result must look like, in prefix order. */
typedef enum { PART_ARRAY, PART_VARIABLE, PART_CONSTANT, PART_SAME, PART_SEQUENCE } PartKind;

typedef struct {
    uint8_t kind;
    int32_t number;     /* The register, or the length of a sequence. */
    PyObject *expected; /* The constant; otherwise the type. */
    PyObject *metadata; /* For an array, (dtype, shape) as recorded. */
} Part;

typedef struct {
    uint8_t kind;
    Register target; /* For the kinds that have no parts. */
    Operand callable, keywords, globals;
    uint32_t first_operand, operand_count;
    uint32_t first_part, part_count;
    uint32_t first_release, release_count; /* Registers that are dead before the statement runs. */
    uint32_t rechecks_end, effects_end;    /* How much of `schedule`, and then of `exit`, is done before it runs. */
    uint32_t image;
    Site site;
    const char *name;
    uint64_t approach;  /* A hash of the path up to here, without this statement's result. */
    uint64_t departure; /* A hash of the path with that result. */
    uint64_t lifetimes; /* A hash of which arrays have died. */
    uint64_t stack;     /* For a statement that reaches a library, a hash of the frames' instructions. */
} Statement;

/* A frame as the exit leaves it. */
typedef struct {
    Code *code;
    int current, next, top;
    uint8_t on_return, retry_depth;
    bool returns_none, retrying, started;
    Operand generator;      /* The generator that owns the frame, if the exit builds one; otherwise OPERAND_NULL. */
    uint32_t first_operand; /* One for each slot. */
    int depth;
} FrameImage;

typedef enum { NODE_TEMPORARY, NODE_OUTSIDE, NODE_RESULT, NODE_VARIABLE, NODE_ADDRESS, NODE_TOKEN } NodeKind;

/* What is known of a register. The pointers are NULL once the segment has been built. */
typedef struct {
    uint8_t kind : 3;
    uint8_t chain_length : 4; /* The number of visits chained to this node; see record/visits.h. */
    bool is_array : 1, is_dictionary : 1, from_statement : 1, dead : 1, written : 1;
    bool distinct : 1;    /* The path depends on the object's being none of the other outside objects. */
    bool random : 1;      /* A variable that comes from a random draw. */
    bool pinned : 1;      /* The value or the identity is guarded. */
    bool measured : 1;    /* An array's dtype and shape are guarded; or a container's items are, some as variables. */
    bool opened : 1;      /* A container's items are all fixed, so the real one can be used freely. */
    bool known : 1;       /* An array that was made from constants alone. */
    bool published : 1;   /* The segment has made the object, and stored it where other code can reach it. */
    uint16_t chain_marks; /* A bit for the hash of each visit in the chain. */
    uint32_t last_visit;
    int32_t maker;  /* The guard or statement that fills the register. */
    int32_t symbol; /* N of vN or sN. */
    uint32_t last_whole_effect;
    uint32_t recheck; /* One more than the index of the latest recheck of a class, or of all of a container's items. */
    uint32_t shadow;  /* One more than the index of a container's shadow; see record/shadows.c. */
    uint32_t holds;   /* How many times the object is among the `contents` of other nodes. */
    uint64_t path;    /* A hash of where the value came from, which is the same in other segments of the entry. */
    PyObject *object; /* Owned, except an array that `weak` watches. */
    PyObject *weak;
    PyObject *original; /* The real object, where `object` is a copy made to have an address of its own. */
    PyObject *contents; /* A container's items on entry, once it has been opened or changed. */
} Node;

/* An entry slot whose array dies during the segment, so that the frame must let go of it. */
typedef struct {
    int depth, slot;
    Register holder;
} Loan;

typedef enum { END_NOT_YET, END_RETURN, END_RAISE, END_PAUSE } Ending;

typedef struct Segment {
    PyObject_HEAD VECTOR(PyObject *) constants; /* The first is NULL. */
    VECTOR(Node) nodes;
    VECTOR(Guard) guards;
    VECTOR(GuardNote) notes;
    /* The objects that are written or `distinct`. Each must differ from the rest of `peers`. */
    VECTOR(Register) written;
    VECTOR(Register) peers;
    VECTOR(Statement) statements;
    VECTOR(Statement) exit; /* Side effects and what builds their values. Each statement has some before it. */
    VECTOR(Recheck) rechecks;
    VECTOR(uint32_t) schedule;          /* The rechecks in order, by index. One may come many times. */
    VECTOR(uint32_t) rechecked_classes; /* The rechecks of that kind, by index. */
    VECTOR(Operand) listed;
    VECTOR(Register) published; /* The published objects whose identity matters, in order. */
    VECTOR(Operand) operands;
    VECTOR(Part) parts;
    VECTOR(Register) releases;
    VECTOR(Loan) loans;
    VECTOR(FrameImage) images;
    VECTOR(Code *) codes; /* Each holds a reference to its code object. */
    WordTable symbolic;   /* The paths that were taken to vary. */
    uint32_t first_image; /* From here on, `images` is the changed part of the stack at the exit, outermost first. */
    int kept_frames;      /* How many of the entry's frames are still there at the exit. */
    Ending ending;
    Operand result;
    Pause pause;          /* For END_PAUSE, without its subject or early result. */
    bool provisional;     /* The segment ends at a call that raised, and is dropped once that call succeeds. */
    const char *obstacle; /* Why the executor must run this path every time, or NULL. */
    Site start, end;
    uint64_t signature;
    int number, operation_count, array_symbols, scalar_symbols;
    uint64_t replays;
    uint32_t last_miss; /* The guard that failed most recently. */
    /* How many more calls the executor is to run, so that it can record the paths that branch off. */
    uint8_t executor_runs;
    double seconds;
    struct RunStart *run_starts;                /* A backend's, one for each statement; or NULL. */
    void (*free_runs)(struct Segment *segment); /* Set by the backend that makes `run_starts`. */
    uint32_t settled_guards; /* The guards before this one have not changed since their rows were given out. */
    uint64_t trace_note;     /* For the trace writer, to remember something about this segment. Starts at 0. */
} Segment;

extern PyTypeObject segment_type;

static inline PyObject *operand_value(const Segment *segment, PyObject *const *registers, Operand operand) {
    return operand >= 0 ? registers[operand] : segment->constants.items[~operand];
}

/* The statement that fills a temporary or a published object's register. That of the latter is in the exit. */
static inline const Statement *segment_maker(const Segment *segment, const Node *node) {
    return node->maker < 0 ? &segment->exit.items[-node->maker - 1] : &segment->statements.items[node->maker];
}

static inline bool is_latest_result(const Segment *segment, const Node *node) {
    return node->from_statement && node->maker + 1U == segment->statements.count;
}

/* The operands from here on are those of the last effects, and of the frames that the exit leaves. */
static inline uint32_t segment_exit_operands(const Segment *segment) {
    const Statement *last =
        segment->statements.count == 0 ? NULL : &segment->statements.items[segment->statements.count - 1];
    return last == NULL ? 0 : last->first_operand + last->operand_count;
}

/* The last statement before the one at `index` that reaches a library, or NULL. */
static inline const Statement *epoch_opener(const Segment *segment, uint32_t index) {
    while (index > 0 && !reaches_a_library(segment->statements.items[index - 1].kind)) {
        index--;
    }
    return index == 0 ? NULL : &segment->statements.items[index - 1];
}

/* The exact type of the array in a register. Borrowed. */
PyObject *segment_array_type(const Segment *segment, Register number);

/* Tells the trace writer that a guard's check or label has changed after the instruction that made it. */
static inline void segment_revise(Segment *segment, const Guard *guard) {
    segment->settled_guards = Py_MIN(segment->settled_guards, (uint32_t)(guard - segment->guards.items));
}

/* Gives up what a guard expects. */
void guard_clear(Guard *guard);

/* Removes the parts from `first` on. */
void segment_drop_parts(Segment *segment, uint32_t first);
