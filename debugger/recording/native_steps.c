/* debugger/recording/native_steps.c: writes the steps of our own translator.
 *
 * Nothing is kept of a frame's slots but their number. Before an instruction runs, a table says which of them it may
 * replace, and those are written once it has. What only loads a local or a constant, the reader repeats for itself. */
#include "debugger/recording/follow_native.h"

#include "translator/inspect.h"

typedef struct {
    uint8_t operands, per_argument; /* How many it may replace, as in vm/operations.h. */
    uint8_t doing;
    bool changes_in_place; /* It may have a receiver; see native_changes.c. */
} Reach;

/* Those that do more than replace the operands that they look at, or less. */
#define REACHES(X)                                                                                                     \
    X(NOTHING, 0, 0, DOES_PUSH, false)                                                                                 \
    X(LOAD_CONSTANT, 0, 0, DOES_PUSH, false)                                                                           \
    X(LOAD_LOCAL, 0, 0, DOES_PUSH, false)                                                                              \
    X(SWAP, 0, 1, DOES_NO_MORE, false)                                                                                 \
    X(NEXT_ITEM, 0, 0, DOES_NO_MORE, false)                                                                            \
    X(STORE_LOCAL, 0, 0, DOES_STORE, false)                                                                            \
    X(DELETE_LOCAL, 0, 0, DOES_WRITE_LOCAL, false)                                                                     \
    X(TAKE_LOCAL, 0, 0, DOES_WRITE_LOCAL, false)                                                                       \
    X(MAKE_CELL, 0, 0, DOES_WRITE_LOCAL, false)                                                                        \
    X(STORE_LOAD_LOCALS, 1, 0, DOES_WRITE_LOCALS, false)                                                               \
    X(STORE_STORE_LOCALS, 0, 0, DOES_WRITE_LOCALS, false)                                                              \
    X(STORE_GLOBAL, 1, 0, DOES_WRITE_GLOBAL, false)                                                                    \
    X(STORE_CELL, 1, 0, DOES_NO_MORE, true)                                                                            \
    X(DELETE_CELL, 0, 0, DOES_NO_MORE, true)                                                                           \
    X(STORE_ATTRIBUTE, 2, 0, DOES_NO_MORE, true)                                                                       \
    X(DELETE_ATTRIBUTE, 1, 0, DOES_NO_MORE, true)                                                                      \
    X(BINARY, 2, 0, DOES_NO_MORE, true)                                                                                \
    X(STORE_ITEM, 3, 0, DOES_NO_MORE, true)                                                                            \
    X(DELETE_ITEM, 2, 0, DOES_NO_MORE, true)                                                                           \
    X(STORE_SLICE, 4, 0, DOES_NO_MORE, true)                                                                           \
    X(LIST_APPEND, 1, 0, DOES_NO_MORE, true)                                                                           \
    X(SET_ADD, 1, 0, DOES_NO_MORE, true)                                                                               \
    X(MAP_ADD, 2, 0, DOES_NO_MORE, true)                                                                               \
    X(LIST_EXTEND, 1, 0, DOES_NO_MORE, true)                                                                           \
    X(SET_UPDATE, 1, 0, DOES_NO_MORE, true)                                                                            \
    X(MAP_UPDATE, 1, 0, DOES_NO_MORE, true)                                                                            \
    X(MERGE_KEYWORDS, 1, 0, DOES_NO_MORE, true)                                                                        \
    X(CALL, 2, 1, DOES_CALL, true)                                                                                     \
    X(CALL_WITH_KEYWORDS, 3, 1, DOES_CALL, true)                                                                       \
    X(CALL_UNPACKED, 3, 1, DOES_CALL, true)

static Reach reaches[OPERATION_COUNT];

void native_steps_initialize(void) {
#define AS_USUAL_REACH(id, handler, operands, per_argument) reaches[OPERATION_##id] = (Reach){operands, per_argument};
#define AS_REACH(id, ...) reaches[OPERATION_##id] = (Reach){__VA_ARGS__};
    OPERATIONS(AS_USUAL_REACH)
    REACHES(AS_REACH)
}

bool is_a_call(const Instruction *instruction) {
    return reaches[instruction->operation].doing == DOES_CALL;
}

/* ---- Any step ---- */

static void write_local(const Frame *frame, int index) {
    spool_entry(ENTRY_SET, 2, index, summarise(frame->slots[SLOT_FIRST_LOCAL + index], SLOT_DEPTH), 0);
}

static bool has_plan(const Instruction *instruction) {
    return reaches[instruction->operation].doing == DOES_PUSH;
}

/* Tells the reader what each instruction pushes, from `index` to the end of its run. */
static Py_NO_INLINE void write_plans(Hint *hints, const Code *code, int index) {
    for (; index < code->count && has_plan(&code->instructions[index]) && hints[index].kind == HINT_NONE; index++) {
        const Instruction *instruction = &code->instructions[index];
        Reference pushed = instruction->operation == OPERATION_NOTHING ? PLAN_NOTHING
                           : instruction->operation == OPERATION_LOAD_LOCAL
                               ? (Reference)instruction->argument << 2 | REFERS_TO_SLOT
                               : summarise(instruction->constant, SLOT_DEPTH);
        spool_entry(ENTRY_PLAN, 2, index, pushed, 0);
        hints[index] = (Hint){instruction->has_line ? HINT_PLAIN : HINT_PLANNED, DOES_PUSH};
    }
}

/* Writes the steps that follow so many pushes, of which the first is the mirror's current instruction. */
static Py_NO_INLINE void write_run(Mirror *mirror, const Frame *frame, int length) {
    if (mirror->hints[mirror->index].kind == HINT_NONE) {
        write_plans(mirror->hints, frame->code, mirror->index);
    }
    mirror->index = mirror->last += length;
    scribe.scene_runs += length;
    for (int part; length > 0; length -= part) {
        part = Py_MIN(length, LONGEST_RUN);
        spool_entry(ENTRY_RUN | part, 0, 0, 0, 0);
        spool.count += part;
    }
}

/* Writes a step at `index`, after whatever the frame's last instruction has done to the slots below `top`. */
static Py_NO_INLINE void write_step(Mirror *mirror, Frame *frame, int index, int top, bool entering) {
    Slot pushed[MOST_STEP_PUSHES];
    uint32_t pops = 0;
    if (top - first_changed(frame, top) > MOST_STEP_PUSHES) {
        pops = mirror_write_changed(mirror, frame, top, MOST_STEP_PUSHES);
    }
    int first = first_changed(frame, top);
    for (int slot = first; slot < top; slot++) {
        pushed[slot - first].reference = summarise(frame->slots[slot], SLOT_DEPTH);
    }
    mirror_write_step(mirror, pops + mirror->count - count_below(first), pushed, top - first, index, entering);
}

/* Whether that instruction has gone by its plan, and so on to `index`. */
static inline bool has_only_pushed(const Mirror *mirror, const Frame *frame, int index, int top) {
    int had = SLOT_FIRST_LOCAL + (int)mirror->count;
    return mirror->doing == DOES_PUSH && frame->unchanged == had && index == mirror->last + 1 &&
           top == had + (frame->code->instructions[mirror->index].operation != OPERATION_NOTHING);
}

/* Whether it has popped a value into a local. */
static inline bool has_only_stored(const Mirror *mirror, const Frame *frame, int top) {
    int had = SLOT_FIRST_LOCAL + (int)mirror->count;
    return mirror->doing == DOES_STORE && frame->unchanged == had && top == had - 1;
}

/* Writes what else that instruction has done. Returns whether this has made the step too. */
static Py_NO_INLINE bool write_doing(Mirror *mirror, Frame *frame, int index, int top) {
    int argument = frame->code->instructions[mirror->index].argument;
    if (mirror->touched != NULL) {
        mirror_refresh_touched(mirror, frame, true);
    }
    switch ((Doing)mirror->doing) {
    case DOES_PUSH:
        if (has_only_pushed(mirror, frame, index, top)) {
            write_run(mirror, frame, 1);
            return true;
        }
        break;
    case DOES_STORE:
        if (has_only_stored(mirror, frame, top)) {
            spool_entry(ENTRY_STORE, 1, argument, 0, 0);
            mirror->count--;
            break;
        }
        /* FALLTHROUGH */
    case DOES_WRITE_LOCAL:
        write_local(frame, argument);
        break;
    case DOES_WRITE_LOCALS:
        write_local(frame, FIRST_OF_PAIR(argument));
        write_local(frame, SECOND_OF_PAIR(argument));
        break;
    case DOES_WRITE_GLOBAL:
        summarise_globals(mirror->routine, frame_globals(frame));
        break;
    case DOES_CALL: /* Its callee has run unseen. */
        for (int slot = SLOT_FIRST_LOCAL; slot < frame_stack_base(frame); slot++) {
            (void)summarise(frame->slots[slot], SLOT_DEPTH);
        }
        break;
    case DOES_ANYTHING:
        frame->unchanged = SLOT_FIRST_LOCAL;
        write_step(mirror, frame, index, top, is_beginning(frame, index));
        return true;
    case DOES_TOUCH:
    case DOES_NO_MORE:
        break;
    }
    return false;
}

/* Any but `+=` and its like, and a subscript, which may add to a defaultdict. */
static inline bool is_plain_operator(const Instruction *instruction) {
    return instruction->operation == OPERATION_BINARY &&
           (instruction->argument < OPERATOR_ADD_IN_PLACE || instruction->argument > OPERATOR_SUBSCRIPT);
}

/* Prepares for the current instruction, which is about to run. */
static inline Py_ALWAYS_INLINE void expect_as(Mirror *mirror, Frame *frame, Hint hint) {
    frame->follower_instruction = frame->current;
    frame->unchanged = frame->top - hint.replaced;
    mirror->doing = hint.doing;
    if (hint.kind == HINT_CALLS) {
        mirror_touch_by_call(mirror, frame);
    } else if (hint.kind == HINT_CHANGES) {
        mirror_touch(mirror, frame);
    }
}

/* The same for one that has no hint to go by, and comes after the pushes from `first` on. */
static Py_NO_INLINE void expect(Mirror *mirror, Frame *frame, int first) {
    const Instruction *instruction = frame_instruction(frame);
    Reach reach = reaches[instruction->operation];
    if (!instruction->has_line) {
        for (int index = first; index < frame->current; index++) {
            frame->follower_instruction =
                frame->code->instructions[index].has_line ? index : frame->follower_instruction;
        }
        frame->follower_line = last_line_of(frame);
    }
    int replaced =
        Py_MIN(reach.operands + reach.per_argument * instruction->argument, frame->top - frame_stack_base(frame));
    if (reach.doing == DOES_CALL && scribe.graph != 0) { /* In a segment, a callee's writes are reported. */
        reach = (Reach){.doing = DOES_NO_MORE};
    }
    Hint hint = {reach.doing == DOES_CALL                                    ? HINT_CALLS
                 : reach.changes_in_place && !is_plain_operator(instruction) ? HINT_CHANGES
                                                                             : HINT_PLAIN,
                 reach.doing, replaced};
    if (instruction->has_line && reach.doing != DOES_PUSH) {
        mirror->hints[frame->current] = hint;
    }
    expect_as(mirror, frame, hint);
}

/* ---- The way from the executor ----
 *
 * A step takes about a hundred machine instructions, to which saving registers for a call would add. So each function
 * here deals with one thing that may be the matter, and ends by calling the next. The scribe is busy only around what
 * may run Python code. */

static inline Py_ALWAYS_INLINE void end_steps(Mirror *mirror, Frame *frame, int first) {
    spool_commit();
    mirror->count = count_below(frame->top);
    Hint hint = mirror->hints[frame->current];
    if (hint.kind >= HINT_PLAIN) {
        expect_as(mirror, frame, hint);
    } else {
        expect(mirror, frame, first);
    }
}

/* Writes any steps at all, in the mirror's frame. */
static Py_NO_INLINE void step_in_full(Mirror *mirror, Frame *frame, int first, int top) {
    scribe.busy = true;
    if (mirror->doing == DOES_NO_MORE || !write_doing(mirror, frame, first, top)) {
        write_step(mirror, frame, first, top, false);
    }
    if (frame->current != first) {
        write_run(mirror, frame, frame->current - first);
    }
    scribe.busy = false;
    end_steps(mirror, frame, first);
}

/* Whether the steps can be written between begin_short_steps() and end_short_steps(). */
static inline Py_ALWAYS_INLINE bool are_short(const Mirror *mirror, const Frame *frame, int first, unsigned pops) {
    return pops <= MOST_STEP_POPS && frame->current - first <= LONGEST_RUN && first < SHORT_NUMBERS &&
           mirror->hints[first].kind != HINT_NONE;
}

/* Returns the place for the values pushed. There must be room for LONGEST_STEP. */
static inline Py_ALWAYS_INLINE uint8_t *begin_short_steps(const Mirror *mirror, int first, unsigned pops,
                                                          unsigned pushes) {
    uint8_t *at = spool.at;
    if (first != mirror->last + 1) {
        *at = ENTRY_JUMP;
        at = put_short_number(at + 1, first);
    }
    *at = (uint8_t)(ENTRY_STEP | pops << 4 | pushes);
    return at + 1;
}

static inline Py_ALWAYS_INLINE void end_short_steps(Mirror *mirror, Frame *frame, int first, uint8_t *at) {
    unsigned run = frame->current - first;
    *at = (uint8_t)(ENTRY_RUN | run);
    spool.at = at + (run > 0);
    spool.count += 1 + run;
    scribe.scene_runs += run;
    mirror->index = mirror->last = frame->current;
    end_steps(mirror, frame, first);
}

/* For steps after an instruction that has pushed several values, or one that is not known. */
static Py_NO_INLINE void step_with_values(Mirror *mirror, Frame *frame, int first, int top) {
    int changed = first_changed(frame, top);
    unsigned pushes = top - changed, pops = mirror->count - count_below(changed);
    if (RARELY(pushes > MOST_STEP_PUSHES || !are_short(mirror, frame, first, pops))) {
        step_in_full(mirror, frame, first, top);
        return;
    }
    uint8_t values[LONGEST_STEP], *end = values;
    scribe.busy = true;
    for (PyObject **slot = frame->slots + changed; slot < frame->slots + top; slot++) {
        const KnownValue *known = known_place_of(*slot);
        end = known->object == *slot ? put_known(end, known) : put_number(end, summarise_object(*slot, SLOT_DEPTH));
    }
    (void)spool_room(LONGEST_STEP);
    scribe.busy = false;
    uint8_t *at = begin_short_steps(mirror, first, pops, pushes);
    end_short_steps(mirror, frame, first, put_few_bytes(at, values, end - values));
}

static Py_NO_INLINE void step_with_new_value(Mirror *mirror, Frame *frame, int first, unsigned pops, PyObject *value) {
    scribe.busy = true;
    Reference reference = summarise_object(value, SLOT_DEPTH);
    (void)spool_room(LONGEST_STEP);
    scribe.busy = false;
    end_short_steps(mirror, frame, first, put_number(begin_short_steps(mirror, first, pops, 1), reference));
}

/* For steps after an instruction that has only replaced operands. */
static Py_NO_INLINE void step_in_frame(Mirror *mirror, Frame *frame, int first, int top) {
    int changed = first_changed(frame, top);
    unsigned pushes = top - changed, pops = mirror->count - count_below(changed);
    if (RARELY(pushes > 1 || !are_short(mirror, frame, first, pops) || spool.end - spool.at < LONGEST_STEP)) {
        step_with_values(mirror, frame, first, top);
    } else if (pushes == 0) {
        end_short_steps(mirror, frame, first, begin_short_steps(mirror, first, pops, 0));
    } else if (known_place_of(frame->slots[changed])->object == frame->slots[changed]) {
        const KnownValue *known = known_place_of(frame->slots[changed]);
        end_short_steps(mirror, frame, first, put_known(begin_short_steps(mirror, first, pops, 1), known));
    } else {
        step_with_new_value(mirror, frame, first, pops, frame->slots[changed]);
    }
}

static Py_NO_INLINE void step_after_doing(Mirror *mirror, Frame *frame, int first, int top) {
    const Instruction *done = &frame->code->instructions[mirror->index];
    bool has_room = spool.end - spool.at >= LONGEST_STEP;
    if (has_room && has_only_stored(mirror, frame, top) && done->argument < SHORT_NUMBERS) {
        mirror->doing = DOES_NO_MORE;
        mirror->count--;
        *spool.at = ENTRY_STORE;
        spool.at = put_short_number(spool.at + 1, done->argument);
        step_in_frame(mirror, frame, first, top);
    } else if (has_room && has_only_pushed(mirror, frame, first, top) && first == frame->current &&
               mirror->hints[mirror->index].kind != HINT_NONE) {
        *spool.at++ = ENTRY_RUN | 1;
        spool.count++;
        scribe.scene_runs++;
        mirror->index = mirror->last = first;
        end_steps(mirror, frame, first);
    } else {
        step_in_full(mirror, frame, first, top);
    }
}

static inline Py_ALWAYS_INLINE void step_in_mirror(Mirror *mirror, Frame *frame, int first, int top) {
    if (mirror->doing == DOES_NO_MORE) {
        step_in_frame(mirror, frame, first, top);
    } else {
        step_after_doing(mirror, frame, first, top);
    }
}

static Py_NO_INLINE void step_in_other_frame(Frame *frame, int first, int top) {
    scribe.busy = true;
    Mirror *mirror = mirror_change_frame(frame, first);
    scribe.busy = false;
    if (mirror != NULL) {
        step_in_mirror(mirror, frame, first, top);
    }
}

static inline Py_ALWAYS_INLINE void step_in_scene(Frame *frame, int first, int top) {
    if (scribe.top != NULL && scribe.top->serial == frame->serial) {
        step_in_mirror(scribe.top, frame, first, top);
    } else {
        step_in_other_frame(frame, first, top);
    }
}

/* For a step that may need another scene, or find the scribe busy. */
static Py_NO_INLINE void step_after_pause(Executor *executor, Frame *frame, int first, int top) {
    static const uint8_t none = 0;
    Take *take = scribe.dropping ? NULL : scribe_enter(executor);
    bool has_scene = take != NULL && native_enter_scene(take);
    if (has_scene) {
        const Recording *recording = ((Translation *)executor)->recording;
        scribe.news = recording != NULL ? &recording->segment->news : &none;
        spool.writer = executor;
    } else if (scribe.dropping) {
        scribe.dropped_instructions += frame->current - first + 1;
    }
    if (take != NULL) {
        scribe_leave();
    }
    if (has_scene) {
        step_in_scene(frame, first, top);
    }
}

static Py_NO_INLINE void step_after_news(Executor *executor, Frame *frame, int first, int top) {
    scribe.busy = true;
    bool goes_on = true;
    if (*scribe.news == NEWS_OF_GUARDS) {
        native_follow_guards(scribe.take);
    } else {
        goes_on = native_follow_graph(scribe.take);
    }
    scribe.busy = false;
    if (goes_on) {
        step_in_scene(frame, first, top);
    } else {
        step_after_pause(executor, frame, first, top);
    }
}

void native_step(Executor *executor, Frame *frame, int first, int top) {
    if (RARELY(spool.writer != executor)) {
        step_after_pause(executor, frame, first, top);
    } else if (*scribe.news != 0) {
        step_after_news(executor, frame, first, top);
    } else {
        step_in_scene(frame, first, top);
    }
}
