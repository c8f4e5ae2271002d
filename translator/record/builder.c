#include "translator/record/builder.h"

#include "translator/capture/translation.h"

enum { LABELLING_INSTRUCTIONS = 300 };

void builder_fail(SegmentBuilder *builder, Reason reason) {
    PyObject *exception = PyErr_GetRaisedException();
    if (builder->failure == REASON_NONE) {
        builder->failure = reason;
        builder->failure_detail = exception == NULL ? NULL : PyObject_Repr(exception);
        PyErr_Clear();
    }
    builder->recorder.attention = true;
    Py_XDECREF(exception);
}

void builder_obstacle(SegmentBuilder *builder, const char *obstacle) {
    if (builder->segment->obstacle == NULL) {
        builder->segment->obstacle = obstacle;
    }
}

void builder_enter_code(Recorder *recorder, Code *code) {
    SegmentBuilder *builder = builder_of(recorder);
    code->entered_by = recorder->serial;
    if (table_get(&builder->entered, (uintptr_t)code) != 0 ||
        !builder_put(builder, &builder->entered, (uintptr_t)code, true)) {
        return;
    }
    Code **place = APPEND(builder, builder->segment->codes);
    if (place != NULL) {
        *place = code;
        Py_INCREF(code->object);
    }
}

static bool is_outside_object(Recorder *recorder, PyObject *object) {
    SegmentBuilder *builder = builder_of(recorder);
    /* After a failure the table is incomplete. Saying yes makes the executor pause, which is safe. */
    return builder->failure != REASON_NONE || node_at(builder, register_of(builder, object))->kind == NODE_OUTSIDE;
}

static bool is_written(Recorder *recorder, PyObject *object) {
    const SegmentBuilder *builder = builder_of(recorder);
    return node_at(builder, register_of(builder, object))->written;
}

static bool is_variable(Recorder *recorder, PyObject *object) {
    const SegmentBuilder *builder = builder_of(recorder);
    const Node *node = node_at(builder, register_of(builder, object));
    /* A value may have become a variable since the replay that is being followed was recorded. */
    return node->kind == NODE_VARIABLE && !node->pinned && !is_retracing(builder);
}

static void note_trouble(Recorder *recorder, Trouble trouble, const char *what) {
    if (trouble == TROUBLE_DISTURBED) {
        builder_of(recorder)->disturbed = true;
    } else if (trouble == TROUBLE_UNRETRACEABLE) {
        builder_of(recorder)->must_cut = true;
    } else {
        builder_obstacle(builder_of(recorder), what);
    }
}

/* When a module or a method is captured, the root is a frame of the prelude, which knows its inputs only as
 * `args[0]` and so on. Each takes the name and the place of the first parameter of the program's that it is bound to.
 */
static void label_inputs(SegmentBuilder *builder) {
    Frame *frame = builder->executor->frame;
    Segment *segment = builder->segment;
    builder->labelled = builder->executor->instructions > LABELLING_INSTRUCTIONS || builder->failure != REASON_NONE;
    if (builder->labelled || frame->code->hidden || frame->current != 0) {
        return;
    }
    builder->root_guards = builder->root_guards != 0 ? builder->root_guards : segment->guards.count;
    for (int i = 0; i < frame->code->object->co_argcount + frame->code->object->co_kwonlyargcount; i++) {
        PyObject *value = frame->slots[SLOT_FIRST_LOCAL + i];
        Register number = register_of(builder, value);
        for (uint32_t j = 0; j < builder->root_guards; j++) {
            const Guard *guard = &segment->guards.items[j];
            GuardNote *note = &segment->notes.items[j];
            bool loads_it =
                number != 0 ? guard->target == number : guard->source == ACCESS_INDEX && guard->expected == value;
            if (loads_it && note->site.code == NULL) {
                segment_revise(segment, guard);
                note->label = PyTuple_GET_ITEM(frame->code->local_names, i);
                note->site = (Site){frame->code, frame->code->body};
                break;
            }
        }
    }
}

static bool should_cut(Recorder *recorder) {
    SegmentBuilder *builder = builder_of(recorder);
    const Segment *segment = builder->segment;
    const Executor *executor = builder->executor;
    if (!builder->labelled) {
        label_inputs(builder);
    }
    if (is_retracing(builder)) {
        return builder->failure != REASON_NONE;
    }
    if (builder->failure == REASON_NONE &&
        (segment->statements.count > MOST_STATEMENTS || segment->guards.count > MOST_GUARDS ||
         executor->instructions > executor->instruction_limit)) {
        builder->failure = REASON_TRACE_TOO_LONG;
    }
    if (builder->failure != REASON_NONE || builder->cuts_now || builder->translation->interruption != NULL) {
        return true;
    }
    /* The program has dropped an object that only the recorder now holds, and its finalizer is due. */
    for (uint32_t i = 0; i < builder->finalizable.count; i++) {
        const Node *node = node_at(builder, builder->finalizable.items[i]);
        if (Py_REFCNT(node->object) <= 1 + (Py_ssize_t)node->holds) {
            return true;
        }
    }
    recorder->attention = builder->finalizable.count > 0 || !builder->labelled;
    return false;
}

static const RecorderMethods methods = {
    .nature = library_listed_nature,
    .is_outside = is_outside_object,
    .is_written = is_written,
    .is_variable = is_variable,
    .read = builder_read,
    .read_name = builder_read_name,
    .renew = builder_renew,
    .is_empty = builder_is_empty,
    .visible = builder_visible,
    .iterated = builder_iterated,
    .open = builder_open,
    .pin = builder_pin,
    .compare_identity = statements_compare_identity,
    .note_address = builder_note_address,
    .derive = statements_derive,
    .draw = statements_draw,
    .will_write = builder_will_write,
    .write = builder_write,
    .use_slot = slots_use,
    .use_handled = slots_use_handled,
    .before_instruction = slots_before_instruction,
    .before_unwinding = slots_before_unwinding,
    .enter_code = builder_enter_code,
    .trouble = note_trouble,
    .intercept = statements_intercept,
    .operate = statements_operate,
    .read_data = statements_read_data,
    .consult = statements_consult,
    .should_cut = should_cut,
};

Segment *builder_new_segment(void) {
    Segment *segment = (Segment *)segment_type.tp_alloc(&segment_type, 0);
    if (segment != NULL) {
        /* Register 0 and the NULL constant are there from the start, for whatever has failed to get its own. */
        segment->nodes.items = PyMem_RawCalloc(1, sizeof(Node));
        segment->constants.items = PyMem_RawCalloc(1, sizeof(PyObject *));
        if (segment->nodes.items == NULL || segment->constants.items == NULL) {
            Py_CLEAR(segment);
        } else {
            segment->last_miss = UINT32_MAX;
            segment->nodes.count = segment->nodes.capacity = segment->constants.count = segment->constants.capacity = 1;
        }
    }
    PyErr_Clear();
    return segment;
}

void builder_begin(SegmentBuilder *builder) {
    Executor *executor = builder->executor;
    static uint64_t serial;
    builder->recorder = (Recorder){&methods, ++serial};
    const Handover *handover = &builder->handover;
    if (handover->segment != NULL && (PyList_GET_SIZE(handover->results) > 0 || handover->exception != NULL)) {
        retrace_begin(builder);
    }
    builder->first_instruction = executor->instructions;
    builder->first_guide = (Segment *)Py_XNewRef(builder->guide);
    Py_XINCREF(builder->guide);
    builder->first_serial = executor_last_serial;
    builder->labelled = executor->instructions > 0 || !executor->frame->code->hidden;
    builder->recorder.attention = !builder->labelled;
    builder->segment->start = site_of(executor->frame);
    builder->is_first = executor->frame->caller == NULL && executor->frame->current == 0;
    executor->recorder = &builder->recorder;
    executor->instruction_limit = executor->instructions + MOST_INSTRUCTIONS;
    workspace_take(builder);
    if (libraries_refresh() < 0) {
        builder_made(builder, NULL);
    }
    recall_history(builder);
    slots_mark(builder);
}

void builder_complete(SegmentBuilder *builder, RunStatus status, PyObject *raised) {
    Segment *segment = builder->segment;
    const Pause *pause = &builder->executor->pause;
    if (is_retracing(builder)) {
        builder->diverged = true;
        retrace_finish(builder);
    }
    loops_recheck(builder);
    segment->ending = status == RUN_PAUSED ? END_PAUSE : status == RUN_RAISED ? END_RAISE : END_RETURN;
    segment->end = site_of(builder->executor->frame);
    if (status == RUN_PAUSED) {
        segment->pause = (Pause){pause->kind, pause->reason, pause->refused, Py_XNewRef(pause->detail)};
        segment->provisional = pause->early_exception != NULL;
        slots_forget_operands(builder);
    }
    if (segment->pause.refused != NULL) {
        builder_enter_code(&builder->recorder, segment->pause.refused);
    }
    describe_exit(builder, status, raised);
    fix_compared_addresses(builder);
    uint64_t end = table_mix((uintptr_t)segment->end.code + segment->ending, segment->end.instruction);
    segment->signature = table_mix(table_mix(builder->path, builder->guard_path), end);
}

PyObject *handover_metadata(const Handover *handover, Register number, PyObject *metadata) {
    PyObject *key = handover->shapes != NULL && metadata != NULL ? PyLong_FromLong(number) : NULL;
    PyObject *shape = key ? PyDict_GetItem(handover->shapes, key) : NULL;
    Py_XDECREF(key);
    PyObject *recorded = shape ? PyTuple_GET_ITEM(metadata, 1) : NULL;
    bool fits = shape != NULL && PyTuple_Check(shape) && PyTuple_Check(recorded) && Py_SIZE(shape) == Py_SIZE(recorded);
    return fits ? PyTuple_Pack(2, PyTuple_GET_ITEM(metadata, 0), shape) : Py_XNewRef(metadata);
}

void handover_clear(Handover *handover) {
    Py_CLEAR(handover->shapes);
    Py_CLEAR(handover->finding);
    Py_CLEAR(handover->segment);
    Py_CLEAR(handover->results);
    Py_CLEAR(handover->exception);
    Py_CLEAR(handover->published);
    Py_CLEAR(handover->tokens);
    Py_CLEAR(handover->reclassed);
    Py_CLEAR(handover->moved);
    read_log_clear(&handover->log);
}

static void release_nodes(Segment *segment) {
    /* The weak references go first, so that no array's death is reported any more. */
    for (uint32_t i = 0; i < segment->nodes.count; i++) {
        Node *node = &segment->nodes.items[i];
        node->object = node->weak != NULL ? NULL : node->object;
        node->kind = node->published ? NODE_TEMPORARY : node->kind;
        Py_CLEAR(node->weak);
    }
    for (uint32_t i = 0; i < segment->nodes.count; i++) {
        Py_CLEAR(segment->nodes.items[i].object);
        Py_CLEAR(segment->nodes.items[i].original);
        Py_CLEAR(segment->nodes.items[i].contents);
    }
}

void builder_end(SegmentBuilder *builder) {
    restore_originals(builder);
    builder->executor->recorder = NULL;
    for (Frame *frame = builder->executor->frame; frame != NULL; frame = frame->caller) {
        PyMem_Free(frame->origins);
        frame->origins = NULL;
    }
    table_clear(&builder->watchers);

    for (uint32_t i = 0; i < builder->loops.count; i++) {
        loop_clear(&builder->loops.items[i]);
    }
    release_nodes(builder->segment);
    for (uint32_t i = 0; i < builder->shadows.count; i++) {
        Py_XDECREF(builder->shadows.items[i].current);
        Py_XDECREF(builder->shadows.items[i].flushed);
    }
    for (uint32_t i = 0; i < builder->visits.count; i++) {
        Py_XDECREF(builder->visits.items[i].access.key);
        Py_XDECREF(builder->visits.items[i].used);
    }
    for (uint32_t i = 0; i < builder->effects.count; i++) {
        Py_DECREF(builder->effects.items[i].callable);
        Py_XDECREF(builder->effects.items[i].arguments);
        Py_XDECREF(builder->effects.items[i].keywords);
    }
    workspace_return(builder);
    table_clear(&builder->entered);

    PyMem_RawFree(builder->effects.items);
    PyMem_RawFree(builder->shadows.items);
    PyMem_RawFree(builder->loops.items);
    PyMem_RawFree(builder->published.items);
    PyMem_RawFree(builder->finalizable.items);
    PyMem_RawFree(builder->operand_slots.items);
    Py_CLEAR(builder->on_death);
    Py_CLEAR(builder->escaped);
    Py_CLEAR(builder->failure_detail);
    Py_CLEAR(builder->guide);
    Py_CLEAR(builder->first_guide);
    handover_clear(&builder->handover);
}
