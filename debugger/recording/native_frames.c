/* debugger/recording/native_frames.c: writes the frames and the steps of our own translator.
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

void native_frames_initialize(void) {
#define AS_USUAL_REACH(id, handler, operands, per_argument) reaches[OPERATION_##id] = (Reach){operands, per_argument};
#define AS_REACH(id, ...) reaches[OPERATION_##id] = (Reach){__VA_ARGS__};
    OPERATIONS(AS_USUAL_REACH)
    REACHES(AS_REACH)
}

/* ---- Slots ---- */

static inline uint32_t count_below(int top) {
    return (uint32_t)(top - SLOT_FIRST_LOCAL);
}

/* Where the slots that must be written start, if those that count end at `top`. */
static inline int first_changed(const Frame *frame, int top) {
    return Py_MIN(frame->unchanged, top);
}

/* Writes the slots that have changed, except for the last `left`; and returns how many the frame has lost besides. */
static uint32_t write_slots(Mirror *mirror, Frame *frame, int top, int left) {
    int slot = first_changed(frame, top);
    uint32_t pops = mirror->count - count_below(slot);
    for (; slot < top - left; slot++, pops = 0) {
        mirror_write_slots(pops, &(Slot){.reference = summarise(frame->slots[slot], SLOT_DEPTH)}, 1);
    }
    mirror->count = count_below(slot);
    frame->unchanged = slot;
    return pops;
}

static void write_local(const Frame *frame, int index) {
    spool_entry(ENTRY_SET, 2, index, summarise(frame->slots[SLOT_FIRST_LOCAL + index], SLOT_DEPTH), 0);
}

/* ---- Frames ---- */

static int last_line_of(const Frame *frame) {
    int index = frame->follower_instruction;
    return index >= 0 && frame->code->instructions[index].has_line ? frame->code->annotations[index].position.line
                                                                   : frame->follower_line;
}

/* For a frame that is in the middle of an instruction, or has yet to be announced at it. */
static void mirror_as_it_is(Mirror *mirror, Frame *frame) {
    if (mirror->touched != NULL) {
        mirror_refresh_touched(mirror, frame, false);
    }
    if (frame->current != mirror->index) {
        mirror_move(frame->current);
        mirror->doing = DOES_ANYTHING;
        frame->unchanged = SLOT_FIRST_LOCAL;
    }
    /* The instruction may yet replace what it has put there. */
    int unchanged = Py_MIN(Py_MAX(frame->unchanged, frame_stack_base(frame)), frame->top);
    mirror_write_slots(write_slots(mirror, frame, frame->top, 0), NULL, 0);
    mirror->count = count_below(frame->top);
    frame->unchanged = unchanged;
}

static inline bool is_beginning(const Frame *frame, int index) {
    return frame->follower_instruction < 0 && index == frame->code->body;
}

/* Makes the innermost mirror that of `frame`, which is visible or NULL, and returns it. If it is new, it is at `index`,
 * where `steps` says that a step follows at once. */
static Mirror *mirror_frames(Frame *frame, int index, bool steps) {
    while (scribe.top != NULL &&
           (frame == NULL || (scribe.top->depth >= frame->depth && scribe.top->serial != frame->serial))) {
        mirror_leave();
    }
    if (frame == NULL || (scribe.top != NULL && scribe.top->serial == frame->serial)) {
        return scribe.top;
    }
    Routine *routine = routine_for(frame->code);
    if (routine == NULL) {
        scribe_absorb();
        return NULL;
    }
    Frame *caller = frame_visible(frame->caller);
    bool is_called_by_top = caller != NULL && scribe.top != NULL && scribe.top->serial == caller->serial;
    Mirror *outer = is_called_by_top ? scribe.top : mirror_frames(caller, caller ? caller->current : 0, false);
    if (outer != NULL) {
        mirror_as_it_is(outer, caller);
    }
    bool is_new = !scene_has_routine(routine), begins = steps && is_beginning(frame, index);
    int line = frame->follower_instruction >= 0 || index <= frame->code->body
                   ? last_line_of(frame)
                   : frame->code->annotations[index - 1].position.line;
    Mirror *mirror = mirror_enter(routine, frame->serial, frame->depth, index,
                                  begins ? FRAME_BEGINS : frame->follower_instruction, line);
    mirror->doing = begins ? DOES_NO_MORE : DOES_ANYTHING;
    frame->unchanged = SLOT_FIRST_LOCAL;
    if (is_new) {
        free(routine->hints);
        routine->hints = allocate(frame->code->count, sizeof *routine->hints);
        summarise_globals(routine, frame_globals(frame));
    }
    mirror->hints = routine->hints;
    return mirror;
}

/* The same for a frame that is about to step, in less time after an ordinary return or call. */
static Py_NO_INLINE Mirror *change_frame(Frame *frame, int index) {
    Mirror *top = scribe.top;
    if (scribe.mirror_count > 1 && top[-1].serial == frame->serial) {
        mirror_leave();
        return top - 1;
    }
    Frame *caller = frame->caller;
    Routine *routine = (Routine *)(uintptr_t)frame->code->observer_note;
    if (top == NULL || caller == NULL || caller->serial != top->serial || caller->current != top->index ||
        caller->unchanged < caller->top || top->doing != DOES_NO_MORE || routine == NULL ||
        !scene_has_routine(routine) || !is_beginning(frame, index)) {
        return mirror_frames(frame, index, true);
    }
    mirror_write_slots(top->count - count_below(caller->top), NULL, 0);
    top->count = count_below(caller->unchanged = caller->top);
    Mirror *mirror = mirror_enter(routine, frame->serial, frame->depth, index, FRAME_BEGINS, -1);
    mirror->hints = routine->hints;
    frame->unchanged = SLOT_FIRST_LOCAL;
    return mirror;
}

static Frame *visible_frame(const Take *take) {
    return frame_visible(translation_frame(take->target.handle));
}

bool native_catch_up(Take *take) {
    if (!native_enter_scene(take)) {
        return false;
    }
    Frame *frame = visible_frame(take);
    Mirror *mirror = mirror_frames(frame, frame ? frame->current : 0, false);
    if (mirror != NULL) {
        mirror_as_it_is(mirror, frame);
    }
    return true;
}

void native_end_frames(Take *take) {
    Frame *frame = visible_frame(take);
    if (frame != NULL && ((Translation *)take->target.handle)->recording->recorder.has_variables) {
        frame_note_change(frame, SLOT_FIRST_LOCAL); /* It has been given back the real numbers. */
    }
    if (native_catch_up(take) && frame != NULL && scribe.top != NULL && scribe.top->touched != NULL) {
        mirror_refresh_touched(scribe.top, frame, true);
    }
}

/* ---- Steps ---- */

/* What is remembered of an instruction once it has run in a scene. One that has a line, and only replaces operands, has
 * HINT_SIMPLE plus their number. */
enum { HINT_NONE, HINT_PLANNED, HINT_SIMPLE, LAST_HINT = UINT8_MAX };

static bool has_plan(const Instruction *instruction) {
    return reaches[instruction->operation].doing == DOES_PUSH;
}

/* Tells the reader what each instruction pushes, from `index` to the end of its run. */
static Py_NO_INLINE void write_plans(uint8_t *hints, const Code *code, int index) {
    for (; index < code->count && has_plan(&code->instructions[index]) && hints[index] == HINT_NONE; index++) {
        const Instruction *instruction = &code->instructions[index];
        Reference pushed = instruction->operation == OPERATION_NOTHING ? PLAN_NOTHING
                           : instruction->operation == OPERATION_LOAD_LOCAL
                               ? (Reference)instruction->argument << 2 | REFERS_TO_SLOT
                               : summarise(instruction->constant, SLOT_DEPTH);
        spool_entry(ENTRY_PLAN, 2, index, pushed, 0);
        hints[index] = HINT_PLANNED;
    }
}

/* Writes the steps that follow so many pushes, of which the first is the mirror's current instruction. */
static Py_NO_INLINE void write_run(Mirror *mirror, const Frame *frame, int length) {
    if (mirror->hints[mirror->index] == HINT_NONE) {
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
        pops = write_slots(mirror, frame, top, MOST_STEP_PUSHES);
    }
    int first = first_changed(frame, top);
    for (int slot = first; slot < top; slot++) {
        pushed[slot - first].reference = summarise(frame->slots[slot], SLOT_DEPTH);
    }
    mirror_write_step(mirror, pops + mirror->count - count_below(first), pushed, top - first, index, entering);
}

/* Writes what else that instruction has done. Returns whether this has made the step too. */
static Py_NO_INLINE bool write_doing(Mirror *mirror, Frame *frame, int index, int top) {
    int argument = frame->code->instructions[mirror->index].argument, had = SLOT_FIRST_LOCAL + (int)mirror->count;
    Doing doing = mirror->doing;
    mirror->doing = DOES_NO_MORE;
    if (mirror->touched != NULL) {
        mirror_refresh_touched(mirror, frame, true);
    }
    switch (doing) {
    case DOES_PUSH:
        if (frame->unchanged == had && index == mirror->last + 1 &&
            top == had + (frame->code->instructions[mirror->index].operation != OPERATION_NOTHING)) {
            write_run(mirror, frame, 1);
            return true;
        }
        break;
    case DOES_STORE:
        if (frame->unchanged == had && top == had - 1) {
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

/* Prepares for the current instruction, which is about to run after the pushes from `first` on. */
static Py_NO_INLINE void expect(Mirror *mirror, Frame *frame, int first) {
    const Instruction *instruction = frame_instruction(frame);
    Reach reach = reaches[instruction->operation];
    if (RARELY(!instruction->has_line)) {
        for (int index = first; index < frame->current; index++) {
            frame->follower_instruction =
                frame->code->instructions[index].has_line ? index : frame->follower_instruction;
        }
        frame->follower_line = last_line_of(frame);
    }
    frame->follower_instruction = frame->current;
    int replaced =
        Py_MIN(reach.operands + reach.per_argument * instruction->argument, frame->top - frame_stack_base(frame));
    frame->unchanged = frame->top - replaced;
    mirror->doing = reach.doing == DOES_CALL && scribe.graph != 0 ? DOES_NO_MORE : reach.doing;
    if (reach.changes_in_place && !is_plain_operator(instruction)) {
        mirror_touch(mirror, frame, reach.doing == DOES_CALL);
    } else if (reach.doing == DOES_NO_MORE && instruction->has_line && replaced <= LAST_HINT - HINT_SIMPLE) {
        mirror->hints[frame->current] = (uint8_t)(HINT_SIMPLE + replaced);
    }
}

/* As write_step() and write_run(), in less time. Returns false, and writes nothing, if there is much to write. */
static inline Py_ALWAYS_INLINE bool write_short_steps(Mirror *mirror, const Frame *frame, int first, int top) {
    int changed = first_changed(frame, top);
    unsigned pushes = top - changed, pops = mirror->count - count_below(changed), run = frame->current - first;
    if (RARELY(pushes > 2 || pops > MOST_STEP_POPS ||
               (run > 0 && (run > LONGEST_RUN || mirror->hints[first] == HINT_NONE)))) {
        return false;
    }
    Reference lower = pushes > 1 ? summarise(frame->slots[top - 2], SLOT_DEPTH) : 0;
    Reference upper = pushes > 0 ? summarise(frame->slots[top - 1], SLOT_DEPTH) : 0;
    uint8_t *at = spool_room(LONGEST_STEP);
    if (RARELY(first != mirror->last + 1)) {
        *at = ENTRY_JUMP;
        at = put_number(at + 1, first);
    }
    *at++ = (uint8_t)(ENTRY_STEP | pops << 4 | pushes);
    at = pushes > 1 ? put_number(at, lower) : at;
    at = pushes > 0 ? put_number(at, upper) : at;
    if (run > 0) {
        *at++ = (uint8_t)(ENTRY_RUN | run);
        scribe.scene_runs += run;
    }
    spool.at = at;
    spool.count += 1 + run;
    mirror->index = mirror->last = frame->current;
    return true;
}

static inline Py_ALWAYS_INLINE void write_steps(Frame *frame, int first, int top) {
    Mirror *mirror = scribe.top;
    if (RARELY(mirror == NULL || mirror->serial != frame->serial) && (mirror = change_frame(frame, first)) == NULL) {
        return;
    }
    bool has_stepped = RARELY(mirror->doing != DOES_NO_MORE) && write_doing(mirror, frame, first, top);
    if (has_stepped || !write_short_steps(mirror, frame, first, top)) {
        if (!has_stepped) {
            write_step(mirror, frame, first, top, false);
        }
        if (frame->current != first) {
            write_run(mirror, frame, frame->current - first);
        }
    }
    spool_commit();
    mirror->count = count_below(frame->top);
    int replaced = mirror->hints[frame->current] - HINT_SIMPLE;
    if (replaced >= 0) {
        frame->follower_instruction = frame->current;
        frame->unchanged = frame->top - replaced;
    } else {
        expect(mirror, frame, first);
    }
}

/* For a step that may need another scene, or find the scribe busy. */
static Py_NO_INLINE void step_after_pause(Executor *executor, Frame *frame, int first, int top) {
    static const bool never = false;
    Take *take = scribe.dropping ? NULL : scribe_enter(executor);
    if (take != NULL && native_enter_scene(take)) {
        const Recording *recording = ((Translation *)executor)->recording;
        scribe.has_news = recording != NULL ? &recording->segment->has_news : &never;
        spool.writer = executor;
        write_steps(frame, first, top);
    } else if (scribe.dropping) {
        scribe.dropped_instructions += frame->current - first + 1;
    }
    if (take != NULL) {
        scribe_leave();
    }
}

void native_step(Executor *executor, Frame *frame, int first, int top) {
    if (RARELY(spool.writer != executor)) {
        step_after_pause(executor, frame, first, top);
        return;
    }
    scribe.busy = true;
    if (*scribe.has_news && !native_follow_graph(scribe.take)) {
        scribe.busy = false;
        step_after_pause(executor, frame, first, top);
        return;
    }
    write_steps(frame, first, top);
    scribe.busy = false;
}
