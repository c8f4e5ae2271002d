/* A frame that was there on entry has an `origins` array beside its slots. Each says which entry slot the value came
 * from, or is 0 once the value has been looked at or was made in the segment. Instructions that only move a value
 * move its origin, so a loop counter that merely crosses a segment costs no guard. */
#include "translator/record/builder.h"
#include "vm/operations.h"

#include <string.h>

static int capacity_of(const Frame *frame) {
    return frame_stack_base(frame) + frame->code->object->co_stacksize + 2;
}

bool slots_mark(SegmentBuilder *builder) {
    for (Frame *frame = builder->executor->frame; frame != NULL; frame = frame->caller) {
        builder_enter_code(&builder->recorder, frame->code);
        if ((frame->origins = PyMem_Calloc(capacity_of(frame), sizeof(uint32_t))) == NULL) {
            builder_fail(builder, REASON_OUT_OF_MEMORY);
            return false;
        }
        for (int i = 0; i < frame->top; i++) {
            frame->origins[i] = origin_of(frame->depth, i);
        }
    }
    return true;
}

static Guard source_of(uint32_t origin) {
    return (Guard){SOURCE_SLOT, .owner = (int32_t)((origin - 1) >> 20), .index = (int32_t)((origin - 1) & 0xFFFFF)};
}

/* Names the newest guard after the variable that it loads. */
static void label_guard(SegmentBuilder *builder, uint32_t origin) {
    Guard source = source_of(origin);
    label_newest_guard(builder, SOURCE_SLOT, builder->entry->frames[source.owner].code,
                       source.index - SLOT_FIRST_LOCAL);
}

static void use_slot(SegmentBuilder *builder, Frame *frame, int index, Variation variation) {
    uint32_t origin = frame->origins[index];
    if (origin == 0) {
        return;
    }
    frame->origins[index] = 0;
    PyObject **slot = frame_slot(frame, index);
    /* Each copy of one slot must become the same variable. */
    uint64_t path = table_mix(SOURCE_SLOT, origin);
    Register variable = (Register)table_get(&builder->entered, path);
    PyObject *used = node_at(builder, variable)->object;
    if (variable == 0) {
        used = adopt(builder, source_of(origin), path, *slot, variation);
        label_guard(builder, origin);
    }
    if (used != *slot) {
        builder_put(builder, &builder->entered, path, register_of(builder, used));
        Py_SETREF(*slot, Py_NewRef(used));
        frame_note_change(frame, index);
    }
}

void slots_use(Recorder *recorder, Frame *frame, int index) {
    use_slot(builder_of(recorder), frame, index, VARY_IF_SEEN_TO);
}

Operand slots_pass_through(SegmentBuilder *builder, uint32_t origin) {
    Guard guard = source_of(origin);
    guard.target = add_node(builder, NODE_TEMPORARY, NULL, origin);
    add_guard(builder, guard, origin);
    label_guard(builder, origin);
    return guard.target;
}

void slots_use_handled(Recorder *recorder) {
    SegmentBuilder *builder = builder_of(recorder);
    if (builder->handled_used) {
        return;
    }
    builder->handled_used = true;
    frames_settle_handled(builder->executor->frame);
    for (Frame *frame = builder->executor->frame; frame != NULL; frame = frame->caller) {
        if (frame->origins != NULL && frame_handles_exceptions(frame)) {
            slots_use(recorder, frame, SLOT_HANDLED);
        }
    }
    adopt(builder, (Guard){SOURCE_OUTER_EXCEPTION}, SOURCE_OUTER_EXCEPTION, outer_exception(builder->executor),
          VARY_NEVER);
}

/* Forgets the origin of a value that is about to be dropped. When that frees memory or runs code, the builder must
 * see it happen. */
static void discard(Recorder *recorder, Frame *frame, int index) {
    PyObject *value = frame->slots[index];
    bool matters = value != NULL && frame->origins[index] != 0 &&
                   (library_nature(Py_TYPE(value)) == NATURE_ARRAY ? PyType_SUPPORTS_WEAKREFS(Py_TYPE(value))
                                                                   : has_finalizer(value));
    SegmentBuilder *builder = builder_of(recorder);
    if (matters) {
        slots_use(recorder, frame, index);
    } else if (frame->origins[index] != 0 && !builder->is_first) {
        /* A replay drops the value at the segment's end, which is too late if it has a finalizer. */
        Guard guard = source_of(frame->origins[index]);
        guard.check = CHECK_NO_FINALIZER;
        add_guard(builder, guard, frame->origins[index]);
        label_guard(builder, frame->origins[index]);
    }
    frame->origins[index] = 0;
}

static void discard_from(Recorder *recorder, Frame *frame, int first) {
    for (int i = first; i < frame->top; i++) {
        discard(recorder, frame, i);
    }
}

void slots_before_unwinding(Recorder *recorder, Frame *frame, int top) {
    discard_from(recorder, frame, top);
}

/* Whether a local is bound decides the path, even if its value is only passed on. */
static void require_binding(SegmentBuilder *builder, Frame *frame, int index) {
    uint32_t origin = frame->origins[index];
    uint64_t seen = table_mix(CHECK_PRESENT, origin);
    if (origin == 0 || table_get(&builder->entered, seen) != 0) {
        return;
    }
    Guard guard = source_of(origin);
    guard.check = frame->slots[index] == NULL ? CHECK_ABSENT : CHECK_PRESENT;
    /* In a root that has not started, the arguments are bound and nothing else is. */
    if (!builder->is_first && builder_put(builder, &builder->entered, seen, true)) {
        add_guard(builder, guard, seen);
        label_guard(builder, origin);
    }
}

static void load(SegmentBuilder *builder, Frame *frame, int local, int top) {
    require_binding(builder, frame, SLOT_FIRST_LOCAL + local);
    frame->origins[top] = frame->slots[SLOT_FIRST_LOCAL + local] == NULL ? 0 : frame->origins[SLOT_FIRST_LOCAL + local];
}

static void store(Recorder *recorder, Frame *frame, int local, int from) {
    discard(recorder, frame, SLOT_FIRST_LOCAL + local);
    frame->origins[SLOT_FIRST_LOCAL + local] = frame->origins[from];
    frame->origins[from] = 0;
}

static void use_operand(SegmentBuilder *builder, Frame *frame, int index) {
    uint32_t origin = frame->origins[index];
    if (origin == 0) {
        return;
    }
    uint32_t guard = builder->segment->guards.count;
    /* What a break has read, such as a loss, is often only put away. */
    Operation operation = frame_instruction(frame)->operation;
    bool only_stores =
        operation == OPERATION_BUILD_TUPLE || operation == OPERATION_BUILD_LIST || operation == OPERATION_LIST_APPEND;
    bool is_number = frame->slots[index] != NULL &&
                     (PyFloat_CheckExact(frame->slots[index]) || PyLong_CheckExact(frame->slots[index]));
    use_slot(builder, frame, index, only_stores && is_number && !builder->is_first ? VARY_AT_ONCE : VARY_IF_SEEN_TO);
    PyObject *value = frame->slots[index];
    OperandSlot *operand_slot = value != NULL && is_constant(value) ? APPEND(builder, builder->operand_slots) : NULL;
    if (operand_slot != NULL) {
        *operand_slot = (OperandSlot){index, origin, guard};
    }
}

void slots_forget_operands(SegmentBuilder *builder) {
    Frame *frame = builder->executor->frame;
    bool is_current =
        frame == builder->operands_frame && builder->operands_instruction == builder->executor->instructions;
    for (uint32_t i = 0; is_current && builder->failure == REASON_NONE && i < builder->operand_slots.count; i++) {
        OperandSlot operand_slot = builder->operand_slots.items[i];
        Guard *guard = &builder->segment->guards.items[operand_slot.guard];
        if (guard->check == CHECK_VALUE && guard->target == 0) {
            PyObject *type = (PyObject *)Py_TYPE(guard->expected);
            segment_revise(builder->segment, guard);
            guard_clear(guard);
            guard->check = CHECK_TYPE;
            guard->expected = type;
            frame->origins[operand_slot.slot] = operand_slot.origin;
        }
    }
}

static void before_return(SegmentBuilder *builder, Frame *frame, bool returns_top) {
    if (returns_top && frame->caller == NULL) {
        builder->returned_origin = frame->origins[frame->top - 1];
    } else if (returns_top) {
        slots_use(&builder->recorder, frame, frame->top - 1);
    }
    if (frame->caller != NULL) {
        discard_from(&builder->recorder, frame, SLOT_FIRST_LOCAL);
    }
}

void slots_before_instruction(Recorder *recorder, Frame *frame) {
    SegmentBuilder *builder = builder_of(recorder);
    const Instruction *instruction = frame_instruction(frame);
    uint32_t *origins = frame->origins, moved;
    int top = frame->top, argument = instruction->argument;
    if (origins[SLOT_FUNCTION] != 0 && frame->code->hidden && frame->code->free_count == 0) {
        origins[SLOT_FUNCTION] = 0; /* The prelude's functions never change. */
    }
    slots_use(recorder, frame, SLOT_FUNCTION);
    if (origins[SLOT_SUBJECT] != 0 && frame->caller != NULL && !frame->resumed) {
        slots_use(recorder, frame, SLOT_SUBJECT);
    }
    builder->operand_slots.count = 0;
    builder->operands_frame = frame;
    builder->operands_instruction = builder->executor->instructions;
    switch (instruction->operation) {
    case OPERATION_LOAD_LOCAL:
        load(builder, frame, argument, top);
        break;
    case OPERATION_LOAD_LOAD_LOCALS:
        load(builder, frame, FIRST_OF_PAIR(argument), top);
        load(builder, frame, SECOND_OF_PAIR(argument), top + 1);
        break;
    case OPERATION_STORE_LOCAL:
        store(recorder, frame, argument, top - 1);
        break;
    case OPERATION_STORE_LOAD_LOCALS:
        store(recorder, frame, FIRST_OF_PAIR(argument), top - 1);
        origins[top - 1] = origins[SLOT_FIRST_LOCAL + SECOND_OF_PAIR(argument)];
        break;
    case OPERATION_STORE_STORE_LOCALS:
        store(recorder, frame, FIRST_OF_PAIR(argument), top - 1);
        store(recorder, frame, SECOND_OF_PAIR(argument), top - 2);
        break;
    case OPERATION_DELETE_LOCAL:
        require_binding(builder, frame, SLOT_FIRST_LOCAL + argument);
        discard(recorder, frame, SLOT_FIRST_LOCAL + argument);
        break;
    case OPERATION_TAKE_LOCAL:
        origins[top] = origins[SLOT_FIRST_LOCAL + argument];
        origins[SLOT_FIRST_LOCAL + argument] = 0;
        break;
    case OPERATION_COPY_FREE_VARIABLES:
        memset(origins + frame_stack_base(frame) - argument, 0, argument * sizeof(uint32_t));
        break;
    case OPERATION_POP:
        for (int i = top - argument; i < top; i++) {
            discard(recorder, frame, i);
        }
        break;
    case OPERATION_COPY:
        origins[top] = origins[top - argument];
        break;
    case OPERATION_SWAP:
        moved = origins[top - 1];
        origins[top - 1] = origins[top - argument];
        origins[top - argument] = moved;
        break;
    case OPERATION_RETURN:
    case OPERATION_RETURN_CONSTANT:
        before_return(builder, frame, instruction->operation == OPERATION_RETURN);
        break;
    default:
        for (int i = Py_MAX(top - instruction_operand_count(instruction), frame_stack_base(frame)); i < top; i++) {
            use_operand(builder, frame, i);
        }
    }
}
