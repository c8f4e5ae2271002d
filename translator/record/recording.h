/* translator/record/recording.h: the recorder of vm/recorder.h, which fills in one segment.
 *
 * No function here sets an exception. After a failure each does nothing, and the executor is asked to stop. */
#pragma once

#include "translator/cache.h"
#include "translator/constants.h"
#include "translator/observer.h"
#include "vm/protocol/protocol.h"

/* The results that a failed replay had already obtained, for the executor to use on its way to the same point. */
typedef struct {
    Segment *segment;    /* Owned. NULL when there is no such replay. */
    PyObject *results;   /* A list, one for each statement that reached a library. */
    PyObject *exception; /* Raised by the statement after those, or NULL. */
    PyObject *finding;   /* How a backend's result for the last of them differed, or NULL. Owned. */
    Py_ssize_t next_result;
    uint32_t next_statement, next_guard;
} Handover;

/* A write to an outside object, or a read that a note (vm/notes.h) cannot stand for, so that it is guarded once. */
typedef struct {
    Access access;   /* Its key is owned; the rest only identifies. */
    PyObject *seen;  /* What was there. It only identifies, unless `used` is set. */
    PyObject *used;  /* What the executor was given, where nothing else keeps it alive or it is not `seen`. Owned. */
    uint32_t effect; /* For a write: one more than the effect that last stored there. */
    uint32_t hash;
    uint32_t earlier; /* One more than the index of the visit before it in its owner's chain. */
} Visit;

typedef struct {
    PyObject *callable, *arguments, *keywords; /* Owned. */
    Register token;
    Site site;
} Effect;

/* An entry slot that the current instruction has looked at. */
typedef struct {
    int slot;
    uint32_t origin, guard;
} Glance;

typedef struct {
    Recorder recorder; /* Its `addresses` give registers. */
    Executor *executor;
    Translation *translation;
    Entry *entry;
    Segment *segment;
    WordTable watchers; /* Weak reference to an array -> register. */
    WordTable visited;  /* Hash of an access -> one more than its index in `visits`, past a chain. */
    WordTable entered;  /* The Code in `segment->codes`, and what has been guarded about slots and pairs. */
    VECTOR(Visit) visits;
    VECTOR(Effect) effects;
    VECTOR(Register) finalizable;
    VECTOR(Glance) glances;
    Frame *glanced_frame;
    uint64_t glanced_at; /* The executor's count of instructions then. */
    PyObject *on_death;  /* The callback of the weak references. */
    PyObject *escaped;   /* A list of its own objects that outlive it, once it is complete. */
    /* For the follower: how many writes to outside objects have begun or ended; how many calls have run the program's
     * code natively; and the range of the effects that have been replaced since their rows were given out. */
    uint32_t writes, unseen_calls, first_replaced, end_of_replaced;
    uint32_t first_release;               /* Of the next statement. */
    uint32_t root_guards;                 /* How many were made before the first visible frame. */
    uint32_t returned_origin;             /* Of what the root is about to return. */
    uint64_t path, lifetimes, guard_path; /* Running hashes; see Statement. */
    uint64_t library_calls, first_serial;
    unsigned libraries_guarded, libraries_in_a_mode; /* A bit for each. */
    bool handled_used, labelled, disturbed, compiling;
    bool is_first;         /* It starts at the first instruction of the root. */
    bool is_first_attempt; /* At this entry. */
    bool diverged;         /* The executor did not follow the path of the replay that it took over from. */
    Reason failure;
    uint64_t inspected; /* See unseen.c. */
    PyObject *failure_detail;
    /* The cached segment whose guards hold, when the executor is running that path again. */
    Segment *guide, *first_guide;
    Handover handover;
} Recording;

/* recording.c */

/* An empty segment, or NULL if memory has run out. */
Segment *recording_new_segment(void);
/* Starts at the executor's current instruction and makes itself its recorder. The caller has set the executor, the
 * translation, the entry, the segment, `compiling`, and perhaps a guide (borrowed) and a handover (owned). */
void recording_begin(Recording *recording);
/* Completes the segment, given how the run ended. The frames are left as they are. */
void recording_complete(Recording *recording, RunStatus status, PyObject *raised);
/* Lets go of the program's objects. The segment stays, for the caller to release. */
void recording_end(Recording *recording);
void handover_clear(Handover *handover);

static inline Recording *recording_of(Recorder *recorder) {
    return (Recording *)recorder;
}

static inline Node *node_at(const Recording *recording, Register number) {
    return &recording->segment->nodes.items[number];
}

static inline Py_ALWAYS_INLINE Register register_of(const Recording *recording, PyObject *object) {
    return (Register)table_get(&recording->recorder.addresses, (uintptr_t)object);
}

/* The id() of a constant or of an object made in the segment, which `contents` holds. No register has it. */
static inline bool is_new_address(const Node *node) {
    return node->kind == NODE_ADDRESS && node->contents != NULL;
}

static inline bool is_catching_up(const Recording *recording) {
    const Handover *handover = &recording->handover;
    return handover->segment != NULL &&
           (handover->next_result < PyList_GET_SIZE(handover->results) || handover->exception != NULL);
}

/* Notes the pending exception, if any, and clears it. */
void recording_fail(Recording *recording, Reason reason);
void recording_obstacle(Recording *recording, const char *obstacle);
void recording_enter_code(Recorder *recorder, Code *code);

/* memory.c: every allocation of the recorder's, so that a failure is handled, and can be injected, in one place. */

/* Faults on purpose, for the tests that show that they are noticed. */
typedef struct {
    uint64_t allocations, fail_at;
    unsigned dropped_checks; /* A bit for each Check that is not recorded. */
} Sabotage;
extern Sabotage sabotage;

static inline Py_ALWAYS_INLINE bool may_allocate(Recording *recording) {
    if (++sabotage.allocations == sabotage.fail_at) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
    }
    return recording->failure == REASON_NONE;
}

/* Room for one more item, which the caller fills in, or NULL. It is good until the vector next grows. */
#define APPEND(recording, vector)                                                                                      \
    (may_allocate(recording) &&                                                                                        \
             ((vector).count < (vector).capacity ||                                                                    \
              recording_grow((recording), (void **)&(vector).items, &(vector).capacity, sizeof *(vector).items))       \
         ? &(vector).items[(vector).count++]                                                                           \
         : NULL)
bool recording_grow(Recording *recording, void **items, uint32_t *capacity, size_t size);

static inline Py_ALWAYS_INLINE bool recording_put(Recording *recording, WordTable *table, uintptr_t key,
                                                  uintptr_t value) {
    if (may_allocate(recording) && !table_put(table, key, value)) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
    }
    return recording->failure == REASON_NONE;
}

/* Passes on an object that the recorder has just made, or NULL. */
PyObject *recording_made(Recording *recording, PyObject *object);

/* Growing a model's vectors and tables from nothing costs a tenth of its first call. So a recording works in the
 * memory that the one before it used, and its segment gets copies of just the right size. */
void workspace_take(Recording *recording);
void workspace_settle(Segment *segment);
void workspace_return(Recording *recording);

/* nodes.c */

Register add_node(Recording *recording, NodeKind kind, PyObject *object, uint64_t path);

static inline Py_ALWAYS_INLINE Operand add_constant(Recording *recording, PyObject *constant) {
    PyObject **place = constant == NULL ? NULL : APPEND(recording, recording->segment->constants);
    if (place == NULL) {
        return OPERAND_NULL;
    }
    *place = Py_NewRef(constant);
    return ~(Operand)(place - recording->segment->constants.items);
}

/* Takes over what `guard` expects. Returns the stored guard, which is good until the next is added, or NULL. */
Guard *add_guard(Recording *recording, Guard guard, uint64_t path);
/* Names the newest guard with this source after a local of `code`, if the number is that of one. */
void label_newest_guard(Recording *recording, int source, const Code *code, int local);
typedef enum { VARY_NEVER, VARY_IF_SEEN_TO, VARY_AT_ONCE } Variation;
/* Guards on `value`, which `guard` loads, and returns what the executor should use for it. Borrowed. */
PyObject *adopt(Recording *recording, Guard guard, uint64_t path, PyObject *value, Variation variation);
/* An operand for an object that the segment relies on by identity, such as a class. */
Operand fixed_object(Recording *recording, PyObject *object);
/* Readies the entry's history for has_come_to_vary(). */
void recall_history(Recording *recording);
/* Counts `value` among those that `path` has had, and says whether the path is now symbolic. */
bool has_come_to_vary(Recording *recording, uint64_t path, PyObject *value);
/* Makes a variable for `value`, and returns its register. */
Register add_variable(Recording *recording, PyObject *value, uint64_t path);
void recording_pin(Recorder *recorder, PyObject *object);
bool has_finalizer(PyObject *object);

/* reads.c */
PyObject *recording_read(Recorder *recorder, const Access *access);
PyObject *recording_read_name(Recorder *recorder, AccessKind kind, PyObject *dictionary, PyObject *name);
void recording_find_empty(Recorder *recorder, PyObject *dictionary);
PyObject *recording_open(Recorder *recorder, PyObject *container, Opening opening);
/* Fixes every item of a container, so that it can be used freely from now on. */
void open_for_good(Recording *recording, PyObject *container);
void recording_note_address(Recorder *recorder, PyObject *object, PyObject *address);

/* writes.c */

bool recording_will_write(Recorder *recorder, PyObject *target, const Access *place);
void recording_wrote(Recorder *recorder, const Call *call, const Access *place, PyObject *result);

/* slots.c: what was in the frames on entry is guarded only once it is looked at. */
bool slots_mark(Recording *recording);
void slots_use(Recorder *recorder, Frame *frame, int index);
void slots_use_handled(Recorder *recorder);
void slots_before_instruction(Recorder *recorder, Frame *frame);
void slots_before_unwinding(Recorder *recorder, Frame *frame, int top);
/* The current instruction has paused, so the values that it only looked at need no guard. */
void slots_forget_glances(Recording *recording);
/* An operand for what was in the entry slot that `origin` names. */
Operand slots_pass_through(Recording *recording, uint32_t origin);
/* The origin of a slot that still holds what it did on entry. */
static inline uint32_t origin_of(int depth, int slot) {
    return ((uint32_t)depth << 20 | (uint32_t)slot) + 1;
}

/* statements.c */
Outcome statements_intercept(Recorder *recorder, const Call *call);
Outcome statements_operate(Recorder *recorder, const Call *call);
Outcome statements_read_data(Recorder *recorder, const Call *call);
Outcome statements_consult(Recorder *recorder, const Call *call);
Outcome statements_compare_identity(Recorder *recorder, PyObject *left, PyObject *right);
Outcome statements_draw(Recorder *recorder, const Call *call);
Outcome statements_derive(Recorder *recorder, const Call *call, PyObject *result);

/* unseen.c: around a call that runs the program's code natively. The second takes what the first has returned. */

uint64_t unseen_call_begin(Recording *recording);
void unseen_call_end(Recording *recording, uint64_t before);

/* arguments.c: the operands of a statement. */

typedef struct {
    const Library *library; /* Of the first array. */
    unsigned libraries;     /* A bit for each whose arrays are among them. */
    bool has_variable, has_unknown_array, has_container;
} Survey;

/* Whether an array library can be given this without running the program's code. Records nothing. */
bool survey_argument(Recording *recording, PyObject *value, Survey *survey);
bool survey_call(Recording *recording, const Call *call, Survey *survey);
/* Adds statements that build the call's containers, then one for the call, which it returns. NULL on failure, or if
 * an argument cannot be described; the segment is then as it was. */
Statement *add_call(Recording *recording, StatementKind kind, const Call *call);
/* Takes back the statements from `first` on. */
void retract_statements(Recording *recording, uint32_t first);
/* Guards on the library's settings, once. False if one of its modes is on. */
bool guard_library(Recording *recording, const Library *library);

/* results.c */

/* What may be in a result besides arrays, and what becomes of it. */
typedef enum {
    RESULT_ARRAYS,   /* Nothing. */
    RESULT_METADATA, /* Constants, until they have been seen to vary. */
    RESULT_FIXED,    /* Anything, which must then be the same every time. */
    RESULT_SCALAR,   /* Variables. */
    RESULT_RANDOM,   /* Variables on which no path may depend. */
} ResultRule;
typedef enum { VERDICT_FINE, VERDICT_DATA, VERDICT_FOREIGN, VERDICT_SHARED_SCALAR } Verdict;

Verdict judge_result(Recording *recording, PyObject *result, ResultRule rule);
/* Gives the last statement its parts. Steals `result`, and returns what the executor should use. `earlier` is the
 * statement of the replay whose result this is, if any. */
PyObject *bind_result(Recording *recording, PyObject *result, ResultRule rule, bool known, const Statement *earlier);

/* exit.c */
void describe_exit(Recording *recording, RunStatus status, PyObject *raised);
/* Puts the real objects back in place of variables, in what the program can reach at once. */
void restore_originals(Recording *recording);

/* describe.c: operands that rebuild what outlives the segment. */

typedef struct {
    Recording *recording;
    WordTable described; /* Object -> operand, for its own objects. */
    PyObject *kept;      /* A list, which keeps those addresses from being reused. */
    PyObject *cells;     /* A list of the cells still to be filled. */
    PyObject *iterators; /* A list of (iterator, state), to be positioned once the effects are applied. */
    WordTable filling;   /* The objects whose contents are being described. */
    Py_ssize_t filled_cells;
    int depth;
} Description;

Operand describe(Description *description, PyObject *value);
/* Adds a statement to the exit. */
Statement *add_exit_statement(Description *description, StatementKind kind, PyObject *callable, const Operand *operands,
                              size_t count);
/* Describes the slots of a frame. */
FrameImage describe_frame(Description *description, Frame *frame);
void describe_cells(Description *description);
void describe_positions(Description *description);
