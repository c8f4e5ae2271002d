/* translator/record/exit.c: how a segment ends: its last side effects, then its result or the frames that it leaves. */
#include "translator/record/builder.h"
#include "vm/generator.h"

void describe_effect(Description *description, Effect *effect) {
    SegmentBuilder *builder = description->builder;
    Py_ssize_t count = PyTuple_GET_SIZE(effect->arguments);
    Operand *operands = PyMem_Malloc(count * sizeof(Operand));
    if (operands == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
        return;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        operands[i] = describe(description, PyTuple_GET_ITEM(effect->arguments, i));
    }
    describe_cells(description); /* Cells are filled first: once a function is stored, another thread could call it. */
    Operand keywords = add_constant(builder, effect->keywords);
    Statement *statement = add_exit_statement(description, STATEMENT_EFFECT, effect->callable, operands, count);
    PyMem_Free(operands);
    if (statement != NULL) {
        effect->statement = builder->segment->exit.count - 1;
        statement->keywords = keywords;
        statement->site = effect->site;
        statement->target = effect->token;
        node_at(builder, effect->token)->from_statement = effect->token != 0;
    }
}

/* Whether the segment has left the frame just as it found it. */
static bool is_untouched(const Frame *frame) {
    bool untouched = frame->origins != NULL && frame->origins[SLOT_FUNCTION] != 0;
    return untouched && frame->origins[SLOT_HANDLED] != 0;
}

static void describe_stack(Description *description) {
    SegmentBuilder *builder = description->builder;
    Segment *segment = builder->segment;
    Frame *innermost = builder->executor->frame;
    FrameImage *images = PyMem_Calloc(innermost->depth + 1, sizeof(FrameImage));
    if (images == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
        return;
    }
    bool callee_was_there = false;
    for (Frame *frame = innermost; frame != NULL; frame = frame->caller) {
        bool was_there = frame->origins != NULL;
        segment->kept_frames += was_there;
        if (frame->resumed && !was_there) {
            images[frame->depth] = (FrameImage){frame->code,
                                                .on_return = frame->on_return,
                                                .retry_depth = frame->retry_depth,
                                                .returns_none = frame->returns_none,
                                                .depth = frame->depth,
                                                .generator = describe(description, generator_shell(frame))};
        } else if (!callee_was_there || !is_untouched(frame)) {
            images[frame->depth] = describe_frame(description, frame);
        }
        callee_was_there = was_there;
    }
    describe_cells(description);
    segment->first_image = segment->images.count;
    for (int depth = 0; depth <= innermost->depth; depth++) {
        FrameImage *image = images[depth].code == NULL ? NULL : APPEND(builder, segment->images);
        if (image != NULL) {
            *image = images[depth];
        }
    }
    PyMem_Free(images);
}

static void describe_ending(Description *description, RunStatus status, PyObject *raised) {
    SegmentBuilder *builder = description->builder;
    Segment *segment = builder->segment;
    for (uint32_t i = builder->flushed_effects; i < builder->effects.count; i++) {
        describe_effect(description, &builder->effects.items[i]);
    }
    if (status == RUN_PAUSED) {
        describe_stack(description);
    } else {
        segment->result = status == RUN_RETURNED && builder->returned_origin != 0
                              ? slots_pass_through(builder, builder->returned_origin)
                              : describe(description, status == RUN_RAISED ? raised : builder->executor->result);
        describe_cells(description);
        segment->first_image = segment->images.count;
    }
    describe_positions(description);
}

/* Two outside objects that were different when recorded must be so on a replay, if one of them is written. */
static void list_aliases(SegmentBuilder *builder) {
    Segment *segment = builder->segment;
    WordTable written_types = {0};
    for (Register i = 1; i < (Register)segment->nodes.count && !(sabotage.dropped_checks & 1U << CHECK_SAME); i++) {
        const Node *node = node_at(builder, i);
        Register *place = NULL;
        if ((node->written || node->distinct) && node->object != NULL && !node->published) {
            place = APPEND(builder, segment->written);
        }
        if (place != NULL) {
            *place = i;
            builder_put(builder, &written_types, (uintptr_t)Py_TYPE(node_at(builder, i)->object), true);
        }
    }
    for (Register i = 1; written_types.count > 0 && i < (Register)segment->nodes.count; i++) {
        const Node *node = node_at(builder, i);
        bool is_peer = node->kind == NODE_OUTSIDE && node->object != NULL && !node->dead && !node->published &&
                       table_get(&written_types, (uintptr_t)Py_TYPE(node->object));
        Register *place = is_peer ? APPEND(builder, segment->peers) : NULL;
        if (place != NULL) {
            *place = i;
        }
    }
    table_clear(&written_types);
}

static void list_loans(SegmentBuilder *builder) {
    Segment *segment = builder->segment;
    /* An array that died after the last statement goes with the frames. */
    for (uint32_t i = builder->first_release; i < segment->releases.count; i++) {
        node_at(builder, segment->releases.items[i])->dead = false;
    }
    for (uint32_t i = 0; i < segment->guards.count; i++) {
        const Guard *guard = &segment->guards.items[i];
        Register holder = guard->check == CHECK_SAME ? guard->other : guard->target;
        Loan *loan =
            guard->source == SOURCE_SLOT && node_at(builder, holder)->dead ? APPEND(builder, segment->loans) : NULL;
        if (loan != NULL) {
            *loan = (Loan){guard->owner, guard->index, holder};
        }
    }
}

void describe_exit(SegmentBuilder *builder, RunStatus status, PyObject *raised) {
    Description description = description_begin(builder);
    if (builder->failure == REASON_NONE) {
        describe_ending(&description, status, raised);
        list_aliases(builder);
        list_loans(builder);
    }
    builder->escaped = description_end(&description);
}

static PyObject *original_of(SegmentBuilder *builder, PyObject *value) {
    return value == NULL ? NULL : node_at(builder, register_of(builder, value))->original;
}

static void restore_in(SegmentBuilder *builder, PyObject **place) {
    PyObject *original = original_of(builder, *place);
    if (original != NULL) {
        Py_SETREF(*place, Py_NewRef(original));
    }
}

static void restore_within(SegmentBuilder *builder, PyObject *holder) {
    PyObject *key, *value;
    if (PyList_Check(holder) || PyTuple_Check(holder)) {
        for (Py_ssize_t i = 0; i < Py_SIZE(holder); i++) {
            restore_in(builder, &PySequence_Fast_ITEMS(holder)[i]);
        }
    } else if (PyCell_Check(holder)) {
        restore_in(builder, &((PyCellObject *)holder)->ob_ref);
    }
    for (Py_ssize_t position = 0; PyDict_Check(holder) && PyDict_Next(holder, &position, &key, &value);) {
        if (is_atom(key) && original_of(builder, value) != NULL &&
            PyDict_SetItem(holder, key, original_of(builder, value)) < 0) {
            PyErr_Clear();
        }
    }
}

/* A builder that failed has no list of what escapes, so the segment's own tuples and lists are searched a few levels
 * down. */
static void restore_at(SegmentBuilder *builder, PyObject **place, int levels) {
    restore_in(builder, place);
    PyObject *value = *place;
    if (value == NULL || levels == 0 || (!PyTuple_CheckExact(value) && !PyList_CheckExact(value))) {
        return;
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(value); i++) {
        restore_at(builder, &PySequence_Fast_ITEMS(value)[i], levels - 1);
    }
}

void restore_originals(SegmentBuilder *builder) {
    if (!builder->recorder.has_variables) {
        return;
    }
    Executor *executor = builder->executor;
    int levels = builder->failure == REASON_NONE ? 0 : 3;
    if (executor->frame == NULL && executor->status == RUN_RETURNED) {
        restore_at(builder, &executor->result, levels);
    }
    for (Frame *frame = executor->frame; frame != NULL; frame = frame->caller) {
        for (int i = SLOT_FIRST_LOCAL; i < frame->top; i++) {
            restore_at(builder, &frame->slots[i], levels);
        }
    }
    for (Py_ssize_t i = 0; builder->escaped != NULL && i < PyList_GET_SIZE(builder->escaped); i++) {
        restore_within(builder, PyList_GET_ITEM(builder->escaped, i));
    }
    for (Register i = 1; i < (Register)builder->segment->nodes.count; i++) {
        const Node *node = node_at(builder, i);
        if ((node->written || node->published) && node->object != NULL) {
            restore_within(builder, node->object);
        }
    }
}
