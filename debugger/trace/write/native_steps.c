/* debugger/trace/write/native_steps.c: writes the steps of our own translator.
 *
 * The writer keeps no copy of a frame's slots, only their number. Before an instruction runs, its InstructionRule says
 * which slots it may replace, and those are written at the next step. An instruction that only loads a local or a
 * constant gets a PLAN entry once in each scene, and from then on the reader repeats the load for itself. */
#include "debugger/trace/write/follow_native.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshots.h"

typedef struct {
    uint8_t operands, per_argument; /* How many operands the instruction may replace, as in vm/operations.h. */
    InstructionEffect effect;
} InstructionRule;

/* X(operation, operands, per_argument, effect), for the operations that do more, or less, than replace the operands
 * that they read. */
#define INSTRUCTION_RULES(X)                                                                                           \
    X(NOTHING, 0, 0, DOES_PUSH)                                                                                        \
    X(LOAD_CONSTANT, 0, 0, DOES_PUSH)                                                                                  \
    X(LOAD_LOCAL, 0, 0, DOES_PUSH)                                                                                     \
    X(SWAP, 0, 1, DOES_NO_MORE)                                                                                        \
    X(NEXT_ITEM, 0, 0, DOES_NO_MORE)                                                                                   \
    X(STORE_LOCAL, 0, 0, DOES_STORE)                                                                                   \
    X(DELETE_LOCAL, 0, 0, DOES_WRITE_LOCAL)                                                                            \
    X(TAKE_LOCAL, 0, 0, DOES_WRITE_LOCAL)                                                                              \
    X(MAKE_CELL, 0, 0, DOES_WRITE_LOCAL)                                                                               \
    X(STORE_LOAD_LOCALS, 1, 0, DOES_WRITE_LOCALS)                                                                      \
    X(STORE_STORE_LOCALS, 0, 0, DOES_WRITE_LOCALS)                                                                     \
    X(STORE_GLOBAL, 1, 0, DOES_WRITE_GLOBAL)                                                                           \
    X(LIST_APPEND, 1, 0, DOES_NO_MORE)                                                                                 \
    X(SET_ADD, 1, 0, DOES_NO_MORE)                                                                                     \
    X(MAP_ADD, 2, 0, DOES_NO_MORE)                                                                                     \
    X(LIST_EXTEND, 1, 0, DOES_NO_MORE)                                                                                 \
    X(SET_UPDATE, 1, 0, DOES_NO_MORE)                                                                                  \
    X(MAP_UPDATE, 1, 0, DOES_NO_MORE)                                                                                  \
    X(MERGE_KEYWORDS, 1, 0, DOES_NO_MORE)                                                                              \
    X(CALL, 2, 1, DOES_CALL)                                                                                           \
    X(CALL_WITH_KEYWORDS, 3, 1, DOES_CALL)                                                                             \
    X(CALL_UNPACKED, 3, 1, DOES_CALL)

static InstructionRule rules[OPERATION_COUNT];

void native_steps_initialize(void) {
#define AS_USUAL_RULE(id, handler, operands, per_argument)                                                             \
    rules[OPERATION_##id] = (InstructionRule){operands, per_argument};
#define AS_RULE(id, ...) rules[OPERATION_##id] = (InstructionRule){__VA_ARGS__};
    OPERATIONS(AS_USUAL_RULE)
    INSTRUCTION_RULES(AS_RULE)
}

bool is_a_call(const Instruction *instruction) {
    return rules[instruction->operation].effect == DOES_CALL;
}

static void write_local(const Frame *frame, int index) {
    writer_learn(item_at(frame->code->local_names, index), frame->slots[SLOT_FIRST_LOCAL + index], 0);
    slices_entry(ENTRY_SET, 2, index, snapshot_slot(frame, SLOT_FIRST_LOCAL + index), 0);
}

static Reference plan_of(const Instruction *instruction) {
    switch (instruction->operation) {
    case OPERATION_LOAD_LOCAL:
        return (Reference)instruction->argument << 2 | REFERS_TO_SLOT;
    case OPERATION_LOAD_CONSTANT:
        return snapshot_value(instruction->constant, SLOT_DEPTH);
    default:
        return PLAN_NOTHING;
    }
}

/* Writes the step after an instruction that did as its plan says. `routine->hints` marks the plans already written. */
static void write_planned_step(WrittenFrame *written_frame, const Instruction *done) {
    if (!written_frame->routine->hints[written_frame->index]) {
        written_frame->routine->hints[written_frame->index] = true;
        slices_entry(ENTRY_PLAN, 2, written_frame->index, plan_of(done), 0);
    }
    slices_entry(ENTRY_RUN | 1, 0, 0, 0, 0);
    slice_writer.count++;
    written_frame->index = ++written_frame->last;
}

/* Writes a step, with the slots that have changed. */
static void write_step(WrittenFrame *written_frame, Frame *frame, bool entering) {
    Slot pushed[MOST_STEP_PUSHES];
    uint32_t pops = written_frame_write_changed(written_frame, frame, MOST_STEP_PUSHES);
    int first = first_changed(frame), count = frame->top - first;
    for (int index = 0; index < count; index++) {
        pushed[index].reference = snapshot_slot(frame, first + index);
    }
    written_frame_write_step(written_frame, pops, pushed, count, frame->current, entering);
}

/* Looks for secrets in a value that has just been loaded from an attribute, or is about to be stored: only then does
 * the value have a name to judge by. */
static void learn_from_operands(const Frame *frame, const Instruction *done) {
    const Instruction *next = frame_instruction(frame);
    int count = frame->top - frame_stack_base(frame);
    PyObject *const *end = frame->slots + frame->top;
    if (count > 0 && done->operation == OPERATION_LOAD_ATTRIBUTE) {
        writer_learn(done->constant, end[-1], 0);
    }
    if (count > 0 && (next->operation == OPERATION_STORE_LOCAL || next->operation == OPERATION_STORE_CELL)) {
        writer_learn(item_at(frame->code->local_names, next->argument), end[-1], 0);
    } else if (count > 0 && next->operation == OPERATION_STORE_GLOBAL) {
        writer_learn(next->constant, end[-1], 0);
    } else if (count > 0 && next->operation == OPERATION_LOAD_LOCAL && frame->current + 1 < frame->code->count &&
               next[1].operation == OPERATION_STORE_ATTRIBUTE) {
        writer_learn(next[1].constant, end[-1], 0);
    }
}

/* Writes what the frame's last instruction has done, and the step to its current one. The instruction's rule is not
 * trusted if the instruction raised, or if the translator has replaced slots meanwhile. */
static void write_outcome(WrittenFrame *written_frame, Frame *frame) {
    const Instruction *done = &frame->code->instructions[written_frame->index];
    int had = SLOT_FIRST_LOCAL + (int)written_frame->count;
    bool is_undisturbed = frame->unchanged == had;
    learn_from_operands(frame, done);
    if (written_frame->touched != NULL) {
        written_frame_refresh_touched(written_frame, frame, true);
    }
    switch (written_frame->effect) {
    case DOES_PUSH:
        if (is_undisturbed && frame->current == written_frame->last + 1 &&
            frame->top == had + (done->operation != OPERATION_NOTHING)) {
            write_planned_step(written_frame, done);
            return;
        }
        break;
    case DOES_STORE:
        if (is_undisturbed && frame->top == had - 1) {
            slices_entry(ENTRY_STORE, 1, done->argument, 0, 0);
            written_frame->count--;
            break;
        }
        /* FALLTHROUGH */
    case DOES_WRITE_LOCAL:
        write_local(frame, done->argument);
        break;
    case DOES_WRITE_LOCALS:
        write_local(frame, FIRST_OF_PAIR(done->argument));
        write_local(frame, SECOND_OF_PAIR(done->argument));
        break;
    case DOES_WRITE_GLOBAL:
        snapshot_globals(written_frame->routine, frame_globals(frame));
        break;
    case DOES_CALL: /* The callee ran unseen, and may have changed any local in place. */
        for (int slot = SLOT_FIRST_LOCAL; slot < frame_stack_base(frame); slot++) {
            (void)snapshot_value(frame->slots[slot], SLOT_DEPTH);
        }
        break;
    case DOES_ANYTHING:
        frame->unchanged = SLOT_FIRST_LOCAL;
        break;
    case DOES_NO_MORE:
        break;
    }
    write_step(written_frame, frame, written_frame->effect == DOES_ANYTHING && is_beginning(frame));
}

/* Notes what the current instruction, which is about to run, may change. */
static void expect(WrittenFrame *written_frame, Frame *frame) {
    const Instruction *instruction = frame_instruction(frame);
    InstructionRule rule = rules[instruction->operation];
    int replaced = rule.operands + rule.per_argument * instruction->argument;
    if (!instruction->has_line) {
        frame->trace_line = last_line_of(frame);
    }
    frame->trace_instruction = frame->current;
    frame->unchanged = Py_MAX(frame->top - replaced, frame_stack_base(frame));
    written_frame->count = count_below(frame->top);
    written_frame->effect = rule.effect;
    if (rule.effect != DOES_CALL) {
        written_frame_touch(written_frame, frame);
    } else if (trace_writer.graph == 0) {
        written_frame_touch_by_call(written_frame, frame);
    } else {
        written_frame->effect = DOES_NO_MORE; /* In a segment, a callee's writes are reported. */
    }
}

void native_step(Executor *executor, Frame *frame) {
    OpenTranslation *ongoing = trace_writer.dropping ? NULL : writer_enter(executor);
    WrittenFrame *written_frame =
        ongoing != NULL && native_enter_scene(ongoing) ? sync_native_frames(frame, true) : NULL;
    if (written_frame != NULL) {
        write_outcome(written_frame, frame);
        expect(written_frame, frame);
    }
    trace_writer.dropped_instructions += trace_writer.dropping;
    if (ongoing != NULL) {
        writer_leave();
    }
}
