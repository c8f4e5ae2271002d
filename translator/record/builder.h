/* translator/record/builder.h: the segment builder, which is the recorder of vm/recorder.h and fills in one segment.
 *
 * The builder knows objects by their address. Each outside object, array and variable has a *register*, described by
 * a Node, so a value keeps its identity through any container with no bookkeeping. What the executor reports becomes
 * the parts of the segment: a first read of an outside object a guard (reads.c), a write an effect (writes.c), and a
 * call into an array library a statement (statements.c). Objects that the segment makes are not followed at all;
 * those that are still reachable at its end are described from their contents then (escaping_objects.c).
 *
 * Three things can spoil a segment without harm to the call. An *obstacle* is something that a replay could not
 * repeat, so the segment is cached but the executor always runs its path. A *disturbed* segment, as by another
 * thread, is not cached. A *failure*, such as a lack of memory, ends translation for the call.
 *
 * No function here sets an exception. After a failure each does nothing, and the executor is asked to stop. */
#pragma once

#include "translator/graph/cache.h"
#include "translator/graph/constants.h"
#include "translator/observer.h"
#include "translator/replay/handover.h"
#include "vm/protocol/protocol.h"

/* A write to an outside object, or a read that a cached read (vm/read_cache.h) cannot stand for. The visit is kept
 * so that the place is guarded only once. */
typedef struct {
    Access access;  /* The key is owned; the rest is only compared by address. */
    PyObject *seen; /* What was there. Only compared by address, unless `used` is set. */
    /* What the executor was given, where nothing else keeps it alive or it is not `seen`. For a write to a cell, a slot
     * or a context variable: what is there now. Owned. */
    PyObject *used;
    uint32_t effect; /* For a write: one more than the effect that last stored there. */
    uint32_t epoch;  /* The last epoch in which the place was written or, for a read, rechecked. */
    bool is_unset;   /* A context variable has no value, and `used` is its default. */
    uint32_t hash;
    uint32_t earlier; /* One more than the index of the visit before it in its owner's chain. */
} Visit;

/* A write to an outside object, as the call that a replay makes to repeat it. */
typedef struct {
    PyObject *callable, *arguments, *keywords; /* Owned. The arguments are NULL once the effect has been flushed. */
    Register token;
    Register container; /* The container that the effect changes, or 0. */
    uint32_t statement; /* The effect's index in the segment's exit, once it is flushed. */
    Site site;
} Effect;

/* The builder's private copies of an outside container; see shadows.c. Both are owned, and are one object until the
 * container is written. */
typedef struct {
    PyObject *current; /* With all of the segment's writes. */
    PyObject *flushed; /* With the writes of earlier epochs, as a replay's rechecks will find the container. */
    Py_ssize_t first_length;
    bool is_partial; /* The shadow was made in a retrace, and has only what the segment has written. */
    bool has_pending_writes, has_counted_holds; /* Both since the last flush. */
} Shadow;

/* A builtin iterator over an outside container; see loops.c. Every object is owned. */
typedef struct {
    PyObject *iterator, *method, *source; /* The iterator is `method(source)`. The source may be a view. */
    PyObject *copy;                       /* The copy that the iterator goes over in a retrace, or NULL. */
    PyObject *witness; /* See witness_of(). NULL unless the loop needs one and has met a statement. */
    uint32_t recheck;  /* One more than the index of the recheck of the replay's witness. */
    Register container;
    Py_ssize_t remaining; /* This and `state` are as loops_recheck() last found them. */
    uint64_t state;
} Loop;

/* An entry slot that the current instruction has looked at. */
typedef struct {
    int slot;
    uint32_t origin, guard;
} OperandSlot;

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
    uint32_t flushed_effects; /* The effects before this index are in the segment's exit. */
    VECTOR(Shadow) shadows;
    VECTOR(Loop) loops;
    VECTOR(Register) published; /* The published objects that are still in use. */
    uint32_t published_in_use;  /* How many of those were in use at the last look. */
    VECTOR(Register) finalizable;
    VECTOR(OperandSlot) operand_slots;
    Frame *operands_frame;
    uint64_t operands_instruction; /* The executor's count of instructions when `operand_slots` was filled. */
    PyObject *on_death;            /* The callback of the weak references. */
    PyObject *escaped;             /* A list of the segment's own objects that outlive it, once it is complete. */
    /* For the trace writer: how many writes to outside objects have begun or ended; how many calls have run the
     * program's code natively; and the range of the effects that have been replaced since their rows were given out. */
    uint32_t writes, unseen_calls, first_replaced, end_of_replaced;
    uint32_t first_release;               /* The first release of the next statement. */
    uint32_t root_guards;                 /* How many guards were made before the first visible frame. */
    uint32_t returned_origin;             /* The origin of what the root is about to return. */
    uint64_t path, lifetimes, guard_path; /* Running hashes; see Statement. */
    uint32_t epoch;                       /* The number of statements so far that reach a library. */
    /* Statement.stack of the last such statement, and of the one before an interference. */
    uint64_t last_stack, interfered_at;
    uint64_t first_serial, first_instruction;
    unsigned libraries_guarded, libraries_in_a_mode; /* A bit for each library. */
    bool handled_used, labelled, disturbed, compiling;
    bool must_cut; /* A retrace could not repeat this epoch, so no statement may follow it. */
    bool cuts_now; /* See INTERFERENCES_BEFORE_A_CUT. */
    /* A retrace has left out writes, so the heap has the replay's objects in place of the executor's. */
    bool has_retraced_writes;
    bool has_lost_track; /* Some of the replay's objects could not be matched with the executor's. */
    bool takes_addresses;
    bool is_first;         /* The segment starts at the first instruction of the root. */
    bool is_first_attempt; /* No segment has been begun at this entry before. */
    bool diverged;         /* The executor did not follow the path of the replay that it took over from. */
    Reason failure;
    PyObject *failure_detail;
    /* The cached segment whose guards hold, when the executor is running that path again. */
    Segment *guide, *first_guide;
    Handover handover;
} SegmentBuilder;

/* builder.c */

/* An empty segment, or NULL if memory has run out. */
Segment *builder_new_segment(void);
/* Starts at the executor's current instruction, and makes the builder the executor's recorder. The caller has set
 * the executor, the translation, the entry, the segment, `compiling`, and perhaps a guide (borrowed) and a handover
 * (owned). */
void builder_begin(SegmentBuilder *builder);
/* Completes the segment, given how the run ended. The frames are left as they are. */
void builder_complete(SegmentBuilder *builder, RunStatus status, PyObject *raised);
/* Lets go of the program's objects. The segment stays, for the caller to release. */
void builder_end(SegmentBuilder *builder);
void handover_clear(Handover *handover);

/* A new reference to `metadata`, which the replayed segment has for this register, with the sizes of this call if they
 * are known. NULL gives NULL. */
PyObject *handover_metadata(const Handover *handover, Register number, PyObject *metadata);

static inline SegmentBuilder *builder_of(Recorder *recorder) {
    return (SegmentBuilder *)recorder;
}

static inline Node *node_at(const SegmentBuilder *builder, Register number) {
    return &builder->segment->nodes.items[number];
}

static inline Py_ALWAYS_INLINE Register register_of(const SegmentBuilder *builder, PyObject *object) {
    return (Register)table_get(&builder->recorder.addresses, (uintptr_t)object);
}

/* Whether the node is the id() of a constant or of an object made in the segment, which `contents` holds. No
 * register has that object. */
static inline bool is_new_address(const Node *node) {
    return node->kind == NODE_ADDRESS && node->contents != NULL;
}

/* Whether the executor is retracing a replay; see retrace.c. */
static inline bool is_retracing(const SegmentBuilder *builder) {
    return builder->recorder.retracing;
}

/* False once the segment is sure never to be replayed, so that the order of its reads and writes needs no record. */
static inline bool keeps_order(const SegmentBuilder *builder) {
    return builder->failure == REASON_NONE &&
           (is_retracing(builder) || (builder->segment->obstacle == NULL && !builder->disturbed));
}

/* Whether a read made now needs a recheck. Those of the first epoch need none, as the guards make them. */
static inline bool needs_rechecks(const SegmentBuilder *builder) {
    return builder->epoch > 0 && keeps_order(builder);
}

/* Whether the executor must leave the real container alone. */
static inline bool is_only_shadowed(const SegmentBuilder *builder, Register number) {
    return is_retracing(builder) && !node_at(builder, number)->published;
}

/* Keeps the segment out of the cache. The executor will record this path from its start when it next comes. */
static inline void note_lost_track(SegmentBuilder *builder) {
    builder->has_lost_track = builder->disturbed = true;
}

/* Gives up the segment. Keeps the text of the pending exception, if any, and clears it. */
void builder_fail(SegmentBuilder *builder, Reason reason);
/* Marks the segment as one that the executor must always run. `obstacle` says why, and must be static. */
void builder_obstacle(SegmentBuilder *builder, const char *obstacle);
void builder_enter_code(Recorder *recorder, Code *code);

/* memory.c: every allocation of the recorder's, so that a failure is handled, and can be injected, in one place. */

/* Faults on purpose, for the tests that show that they are noticed. A retrace is spared, since it can only give up with
 * a MemoryError. */
typedef struct {
    uint64_t allocations, fail_at;
    uint64_t replayed_statements, handover_period;
    unsigned dropped_checks; /* A bit for each Check that is not recorded. */
} Sabotage;
extern Sabotage sabotage;

static inline Py_ALWAYS_INLINE bool may_allocate(SegmentBuilder *builder) {
    if (!is_retracing(builder) && ++sabotage.allocations == sabotage.fail_at) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
    }
    return builder->failure == REASON_NONE;
}

/* Room for one more item, which the caller fills in, or NULL. The pointer is good until the vector next grows. */
#define APPEND(builder, vector)                                                                                        \
    (may_allocate(builder) &&                                                                                          \
             ((vector).count < (vector).capacity ||                                                                    \
              builder_grow((builder), (void **)&(vector).items, &(vector).capacity, sizeof *(vector).items))           \
         ? &(vector).items[(vector).count++]                                                                           \
         : NULL)
bool builder_grow(SegmentBuilder *builder, void **items, uint32_t *capacity, size_t size);

static inline Py_ALWAYS_INLINE bool builder_put(SegmentBuilder *builder, WordTable *table, uintptr_t key,
                                                uintptr_t value) {
    if (may_allocate(builder) && !table_put(table, key, value)) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
    }
    return builder->failure == REASON_NONE;
}

/* Passes on an object that the builder has just made. NULL, or a failure injected here, fails the builder and gives
 * NULL. */
PyObject *builder_made(SegmentBuilder *builder, PyObject *object);

/* Growing a model's vectors and tables from nothing costs a tenth of its first call. So a builder works in the
 * *workspace*, the memory that the one before it used, and its segment gets copies of just the right size. */
void workspace_take(SegmentBuilder *builder);
void workspace_settle(Segment *segment);
void workspace_return(SegmentBuilder *builder);

/* nodes.c */

Register add_node(SegmentBuilder *builder, NodeKind kind, PyObject *object, uint64_t path);

static inline Py_ALWAYS_INLINE Operand add_constant(SegmentBuilder *builder, PyObject *constant) {
    PyObject **place = constant == NULL ? NULL : APPEND(builder, builder->segment->constants);
    if (place == NULL) {
        return OPERAND_NULL;
    }
    *place = Py_NewRef(constant);
    return ~(Operand)(place - builder->segment->constants.items);
}

/* Takes over what `guard` expects. Returns the stored guard, which is good until the next is added, or NULL. */
Guard *add_guard(SegmentBuilder *builder, Guard guard, uint64_t path);
/* Names the newest guard with this source after a local of `code`, if the number is that of one. */
void label_newest_guard(SegmentBuilder *builder, int source, const Code *code, int local);
typedef enum { VARY_NEVER, VARY_IF_SEEN_TO, VARY_AT_ONCE } Variation;
/* Guards on `value`, which `guard` loads, and returns what the executor should use for it. Borrowed. */
PyObject *adopt(SegmentBuilder *builder, Guard guard, uint64_t path, PyObject *value, Variation variation);
/* An operand for an object that the segment relies on by identity, such as a class. */
Operand fixed_object(SegmentBuilder *builder, PyObject *object);
/* Readies the entry's history for has_come_to_vary(). */
void recall_history(SegmentBuilder *builder);
/* Counts `value` among those that `path` has had, and says whether the path is now symbolic. */
bool has_come_to_vary(SegmentBuilder *builder, uint64_t path, PyObject *value);
/* Makes a variable for `value`, and returns its register. */
Register add_variable(SegmentBuilder *builder, PyObject *value, uint64_t path);
void builder_pin(Recorder *recorder, PyObject *object);
bool has_finalizer(PyObject *object);

/* reads.c */
PyObject *builder_read(Recorder *recorder, const Access *access);
PyObject *builder_read_name(Recorder *recorder, AccessKind kind, PyObject *dictionary, PyObject *name);
bool builder_is_empty(Recorder *recorder, PyObject *dictionary);
PyObject *builder_open(Recorder *recorder, PyObject *container, Opening opening);
/* Fixes every item of a container, so that it can be used freely from now on. */
void open_for_good(SegmentBuilder *builder, PyObject *container);
/* An operand that a guard or a recheck can use for a key, or 0 if there is none. */
Operand key_operand(SegmentBuilder *builder, PyObject *key);
void builder_note_address(Recorder *recorder, PyObject *object, PyObject *address);

/* identities.c */

void note_new_nan(SegmentBuilder *builder, PyObject *nan);
/* Whether a constant is, or holds, an id() or a NaN that the segment has made. */
bool differs_at_each_replay(const SegmentBuilder *builder, PyObject *constant);
bool is_guarded_as_a_constant(const SegmentBuilder *builder, PyObject *nan);
/* Whether the node is the id() of a constant. A replay may have an equal constant at another address. */
bool is_address_of_a_constant(const Node *node);
/* Guards on each id(), if the segment has a fixed int that could be one. */
void fix_compared_addresses(SegmentBuilder *builder);

/* writes.c */

/* Marks an effect whose text has changed, so that the trace writer is given its row again. */
static inline void note_replaced_effect(SegmentBuilder *builder, uint32_t index) {
    builder->first_replaced = builder->end_of_replaced == 0 ? index : Py_MIN(builder->first_replaced, index);
    builder->end_of_replaced = Py_MAX(builder->end_of_replaced, index + 1);
    builder->writes++;
}

bool builder_will_write(Recorder *recorder, PyObject *target, const Access *place);
PyObject *builder_write(Recorder *recorder, PyObject *target, const Access *place, const Call *call);

/* rereads.c: reads of what the segment has written or has read in full, which need no new guard. */
PyObject *read_known(SegmentBuilder *builder, Register owner, const Access *access);

/* scheduling.c */

typedef struct {
    PyObject *value;   /* As the executor was given it. NULL for nothing. */
    bool is_first;     /* The place has just got its guard. */
    Py_ssize_t growth; /* How much a list has grown since its length was `value`. */
} Expectation;

/* Schedules a new recheck if one is needed, and then returns one more than its index. */
uint32_t recheck_read(SegmentBuilder *builder, Register owner, const Access *access, Expectation expectation);
/* Like recheck_read(), but these two schedule the recheck only once in each epoch. `visit` may be NULL. */
void recheck_visit(SegmentBuilder *builder, Register owner, Visit *visit, const Access *access,
                   Expectation expectation);
void recheck_cached_read(SegmentBuilder *builder, CachedRead *cached);
bool builder_renew(Recorder *recorder, CachedRead *cached);
/* Readies the recheck of an unwritten container whose `count` items the guards have loaded into `tuple`. */
void prepare_recheck_of_items(SegmentBuilder *builder, Register number, Register tuple, Py_ssize_t count);
/* The path depends on all the items of a container that has been measured, or on those from `first` up to `end`. */
void recheck_items(SegmentBuilder *builder, Register number);
void recheck_some_items(SegmentBuilder *builder, Register number, Py_ssize_t first, Py_ssize_t end);
/* Has a replay make a witness after the effects so far. Returns one more than the index of its recheck. */
uint32_t add_witness(SegmentBuilder *builder, Register container);
/* Puts that recheck on the schedule, whatever the epoch. `number` may be 0. */
void recheck_again(SegmentBuilder *builder, uint32_t number);
bool items_are_rechecked(const SegmentBuilder *builder, Register number);
/* Keeps the segment out of the cache, because other code has changed what it had read or written. */
void note_interference(SegmentBuilder *builder);

/* shadows.c */

/* The shadow of a container, made if need be. NULL unless keeps_order(). The pointer is good until the next shadow
 * is made. */
Shadow *shadow_of(SegmentBuilder *builder, Register number);
void shadow_drop(SegmentBuilder *builder, Register number);
/* Whether a copy can be given these items, a list or a tuple, without running the program's code. */
bool can_be_shadowed(PyObject *container, PyObject *items);
/* Readies the shadow for a write. `new_place` is the entry that is written for the first time, or NULL. */
void shadow_will_write(SegmentBuilder *builder, Register number, const Access *new_place);
/* Makes a call that changes the container, and keeps its shadow in step. */
PyObject *shadow_write(SegmentBuilder *builder, Register number, const Call *call);
void shadow_flush(SegmentBuilder *builder, Register number, const Call *call);
/* These compare the real heap with what the recorder expects. The first steals `value`, and returns what to use. */
PyObject *reconcile(SegmentBuilder *builder, Register number, PyObject *expected, PyObject *value);
bool shadow_agrees(SegmentBuilder *builder, Register number);
/* The outside container that can change and that `object` is, or is a view of; otherwise 0. */
Register mutable_source_of(const SegmentBuilder *builder, PyObject *object);
PyObject *builder_visible(Recorder *recorder, PyObject *object);
/* A tuple of the items of any container, as the executor is to see them. Adds no guard. */
PyObject *visible_items(SegmentBuilder *builder, PyObject *container);

/* loops.c */
void builder_iterated(Recorder *recorder, const Call *call, PyObject *iterator);
void loops_recheck(SegmentBuilder *builder);
/* These make and check the loops' witnesses: once a statement's effects are flushed, and once it has run for real. */
void loops_watch_order(SegmentBuilder *builder);
void loops_check_order(SegmentBuilder *builder);
/* At the end of a retrace, makes each loop go on over the real container. */
void loops_leave_copies(SegmentBuilder *builder);
void loop_clear(Loop *loop);

/* flush.c */

/* Whether a replay could apply the pending effects before a further statement. */
bool can_flush(SegmentBuilder *builder);
/* Whether publish_arguments() can do its work. */
bool can_publish_arguments(SegmentBuilder *builder, const Call *call);
/* Publishes the segment's own objects among the arguments of an opaque call, which is about to be added. */
void publish_arguments(SegmentBuilder *builder, const Call *call);
/* Gives the newest statement, which reaches a library, the rechecks, effects and releases that come before it. */
void flush_before_statement(SegmentBuilder *builder);

/* retrace.c */

/* A tuple of the items that an unwritten container has. NULL if, in a retrace, the replay had not read them all. */
PyObject *entry_items(SegmentBuilder *builder, PyObject *container);
/* access_fetch(), for a place that the segment has not written, as the replay found it. */
PyObject *retrace_read(SegmentBuilder *builder, Register owner, const Access *access);
/* Whether the replay has looked for `key`. If so, `*value` is borrowed, or NULL. Where the replay only asked whether
 * the key was there, its value was a constant, and another constant stands for it. */
bool retrace_entry(const SegmentBuilder *builder, PyObject *dictionary, PyObject *key, PyObject **value);
void retrace_begin(SegmentBuilder *builder);
void retrace_finish(SegmentBuilder *builder);

/* slots.c: what was in the frames on entry is guarded only once it is looked at. */
bool slots_mark(SegmentBuilder *builder);
void slots_use(Recorder *recorder, Frame *frame, int index);
void slots_use_handled(Recorder *recorder);
void slots_before_instruction(Recorder *recorder, Frame *frame);
void slots_before_unwinding(Recorder *recorder, Frame *frame, int top);
/* Takes back the guards on the values that the current instruction only looked at, now that it has paused. */
void slots_forget_operands(SegmentBuilder *builder);
/* An operand for what was in the entry slot that `origin` names. */
Operand slots_pass_through(SegmentBuilder *builder, uint32_t origin);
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

/* arguments.c: the operands of a statement. */

typedef struct {
    const Library *library; /* The library of the first array. */
    unsigned libraries;     /* A bit for each library whose arrays are among the arguments. */
    bool has_variable, has_unknown_array, has_container;
} Survey;

/* Whether an array library can be given this value without running the program's code. Records nothing. */
bool survey_argument(SegmentBuilder *builder, PyObject *value, Survey *survey);
bool survey_call(SegmentBuilder *builder, const Call *call, Survey *survey);
/* Adds statements that build the call's containers, then one for the call, which it returns. NULL on failure, or if
 * an argument cannot be described; the segment is then as it was. */
Statement *add_call(SegmentBuilder *builder, StatementKind kind, const Call *call);
/* Like add_call(), for an opaque call. It is given the objects themselves, where an operation gets copies. */
Statement *add_opaque_call(SegmentBuilder *builder, StatementKind kind, const Call *call);
/* Takes back the statements from `first` on. */
void retract_statements(SegmentBuilder *builder, uint32_t first);
/* Guards on the library's settings, once. False if one of its modes is on. */
bool guard_library(SegmentBuilder *builder, const Library *library);

/* results.c */

/* What may be in a result besides arrays, and what becomes of it. */
typedef enum {
    RESULT_ARRAYS,   /* Nothing. */
    RESULT_METADATA, /* Constants, until they have been seen to vary. */
    RESULT_OBJECTS,  /* Like RESULT_METADATA; also new handles, and objects that the segment knows. */
    RESULT_FIXED,    /* Anything, which must then be the same every time. */
    RESULT_SCALAR,   /* Variables. */
    RESULT_RANDOM,   /* Variables on which no path may depend. */
} ResultRule;
typedef enum { VERDICT_FINE, VERDICT_DATA, VERDICT_FOREIGN, VERDICT_SHARED_SCALAR } Verdict;

Verdict judge_result(SegmentBuilder *builder, PyObject *result, ResultRule rule);
/* Gives the last statement its parts. Steals `result`, and returns what the executor should use. `earlier` is the
 * statement of the replay whose result this is, if any. */
PyObject *bind_result(SegmentBuilder *builder, PyObject *result, ResultRule rule, bool known, const Statement *earlier);

/* exit.c */
void describe_exit(SegmentBuilder *builder, RunStatus status, PyObject *raised);
/* Puts the real objects back in place of variables, in what the program can reach at once. */
void restore_originals(SegmentBuilder *builder);

/* escaping_objects.c: operands that rebuild what outlives the segment. */

typedef struct {
    SegmentBuilder *builder;
    WordTable described; /* Object -> operand, for the segment's own objects. */
    PyObject *kept;      /* A list, which keeps those addresses from being reused. */
    PyObject *cells;     /* A list of the cells still to be filled. */
    PyObject *iterators; /* A list of (iterator, state), to be positioned once the effects are applied. */
    WordTable filling;   /* The objects whose contents are being described. */
    Py_ssize_t filled_cells;
    int depth;
    bool publishes; /* The objects will be used, and perhaps changed, after they are built. */
} Description;

Description description_begin(SegmentBuilder *builder);
/* Returns `kept`, for the caller to release. */
PyObject *description_end(Description *description);
Operand describe(Description *description, PyObject *value);
void describe_effect(Description *description, Effect *effect);
/* Whether the object belongs to the interpreter or the prelude, and lives as long as they do. */
bool is_permanent(PyObject *object);
/* Whether describe() makes a constant of an object that has no register. */
bool needs_no_building(const SegmentBuilder *builder, PyObject *object);
/* Whether two sets give the same objects in the same order. `other` may be NULL. */
bool iterates_alike(PyObject *set, PyObject *other);
/* The method of dict or OrderedDict that makes such a view. A new reference. */
PyObject *method_that_makes(PyObject *view);
/* Adds a statement to the exit. */
Statement *add_exit_statement(Description *description, StatementKind kind, PyObject *callable, const Operand *operands,
                              size_t count);
/* Describes the slots of a frame. */
FrameImage describe_frame(Description *description, Frame *frame);
void describe_cells(Description *description);
void describe_positions(Description *description);
