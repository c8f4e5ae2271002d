#include "translator/record/builder.h"

#include "translator/capture/translation.h"

enum { LABELLING_INSTRUCTIONS = 300 };

void recording_fail(Recording *recording, Reason reason) {
    PyObject *exception = PyErr_GetRaisedException();
    if (recording->failure == REASON_NONE) {
        recording->failure = reason;
        recording->failure_detail = exception == NULL ? NULL : PyObject_Repr(exception);
        PyErr_Clear();
    }
    recording->recorder.attention = true;
    Py_XDECREF(exception);
}

void recording_obstacle(Recording *recording, const char *obstacle) {
    if (recording->segment->obstacle == NULL) {
        recording->segment->obstacle = obstacle;
    }
}

void recording_enter_code(Recorder *recorder, Code *code) {
    Recording *recording = recording_of(recorder);
    code->entered_by = recorder->serial;
    if (table_get(&recording->entered, (uintptr_t)code) != 0 ||
        !recording_put(recording, &recording->entered, (uintptr_t)code, true)) {
        return;
    }
    Code **place = APPEND(recording, recording->segment->codes);
    if (place != NULL) {
        *place = code;
        Py_INCREF(code->object);
    }
}

static bool is_outside_object(Recorder *recorder, PyObject *object) {
    Recording *recording = recording_of(recorder);
    /* After a failure the table is incomplete. Saying yes makes the executor pause, which is safe. */
    return recording->failure != REASON_NONE ||
           node_at(recording, register_of(recording, object))->kind == NODE_OUTSIDE;
}

static bool is_written(Recorder *recorder, PyObject *object) {
    const Recording *recording = recording_of(recorder);
    return node_at(recording, register_of(recording, object))->written;
}

static bool is_variable(Recorder *recorder, PyObject *object) {
    const Recording *recording = recording_of(recorder);
    const Node *node = node_at(recording, register_of(recording, object));
    /* A value may have become a variable since the replay that is being followed was recorded. */
    return node->kind == NODE_VARIABLE && !node->pinned && !is_catching_up(recording);
}

static void note_trouble(Recorder *recorder, Trouble trouble, const char *what) {
    if (trouble == TROUBLE_DISTURBED) {
        recording_of(recorder)->disturbed = true;
    } else if (trouble == TROUBLE_UNRETRACEABLE) {
        recording_of(recorder)->must_cut = true;
    } else {
        recording_obstacle(recording_of(recorder), what);
    }
}

/* When a module or a method is captured, the root is a frame of the prelude, which knows its inputs only as
 * `args[0]` and so on. Each takes the name and the place of the first parameter of the program's that it is bound to.
 */
static void label_inputs(Recording *recording) {
    Frame *frame = recording->executor->frame;
    Segment *segment = recording->segment;
    recording->labelled =
        recording->executor->instructions > LABELLING_INSTRUCTIONS || recording->failure != REASON_NONE;
    if (recording->labelled || frame->code->hidden || frame->current != 0) {
        return;
    }
    recording->root_guards = recording->root_guards != 0 ? recording->root_guards : segment->guards.count;
    for (int i = 0; i < frame->code->object->co_argcount + frame->code->object->co_kwonlyargcount; i++) {
        PyObject *value = frame->slots[SLOT_FIRST_LOCAL + i];
        Register number = register_of(recording, value);
        for (uint32_t j = 0; j < recording->root_guards; j++) {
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
    Recording *recording = recording_of(recorder);
    const Segment *segment = recording->segment;
    const Executor *executor = recording->executor;
    if (!recording->labelled) {
        label_inputs(recording);
    }
    if (is_catching_up(recording)) {
        return recording->failure != REASON_NONE;
    }
    if (recording->failure == REASON_NONE &&
        (segment->statements.count > MOST_STATEMENTS || segment->guards.count > MOST_GUARDS ||
         executor->instructions > executor->instruction_limit)) {
        recording->failure = REASON_TRACE_TOO_LONG;
    }
    if (recording->failure != REASON_NONE || recording->cuts_now || recording->translation->interruption != NULL) {
        return true;
    }
    /* The program has dropped an object that only the recorder now holds, and its finalizer is due. */
    for (uint32_t i = 0; i < recording->finalizable.count; i++) {
        const Node *node = node_at(recording, recording->finalizable.items[i]);
        if (Py_REFCNT(node->object) <= 1 + (Py_ssize_t)node->holds) {
            return true;
        }
    }
    recorder->attention = recording->finalizable.count > 0 || !recording->labelled;
    return false;
}

static const RecorderMethods methods = {
    .nature = library_listed_nature,
    .is_outside = is_outside_object,
    .is_written = is_written,
    .is_variable = is_variable,
    .read = recording_read,
    .read_name = recording_read_name,
    .renew = recording_renew,
    .is_empty = recording_is_empty,
    .visible = recording_visible,
    .iterated = recording_iterated,
    .open = recording_open,
    .pin = recording_pin,
    .compare_identity = statements_compare_identity,
    .note_address = recording_note_address,
    .derive = statements_derive,
    .draw = statements_draw,
    .will_write = recording_will_write,
    .write = recording_write,
    .use_slot = slots_use,
    .use_handled = slots_use_handled,
    .before_instruction = slots_before_instruction,
    .before_unwinding = slots_before_unwinding,
    .enter_code = recording_enter_code,
    .trouble = note_trouble,
    .intercept = statements_intercept,
    .operate = statements_operate,
    .read_data = statements_read_data,
    .consult = statements_consult,
    .should_cut = should_cut,
};

Segment *recording_new_segment(void) {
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

void recording_begin(Recording *recording) {
    Executor *executor = recording->executor;
    static uint64_t serial;
    recording->recorder = (Recorder){&methods, ++serial};
    const Handover *handover = &recording->handover;
    if (handover->segment != NULL && (PyList_GET_SIZE(handover->results) > 0 || handover->exception != NULL)) {
        retrace_begin(recording);
    }
    recording->first_instruction = executor->instructions;
    recording->first_guide = (Segment *)Py_XNewRef(recording->guide);
    Py_XINCREF(recording->guide);
    recording->first_serial = executor_last_serial;
    recording->labelled = executor->instructions > 0 || !executor->frame->code->hidden;
    recording->recorder.attention = !recording->labelled;
    recording->segment->start = site_of(executor->frame);
    recording->is_first = executor->frame->caller == NULL && executor->frame->current == 0;
    executor->recorder = &recording->recorder;
    executor->instruction_limit = executor->instructions + MOST_INSTRUCTIONS;
    workspace_take(recording);
    if (libraries_refresh() < 0) {
        recording_made(recording, NULL);
    }
    recall_history(recording);
    slots_mark(recording);
}

void recording_complete(Recording *recording, RunStatus status, PyObject *raised) {
    Segment *segment = recording->segment;
    const Pause *pause = &recording->executor->pause;
    if (is_catching_up(recording)) {
        recording->diverged = true;
        retrace_finish(recording);
    }
    loops_recheck(recording);
    segment->ending = status == RUN_PAUSED ? END_PAUSE : status == RUN_RAISED ? END_RAISE : END_RETURN;
    segment->end = site_of(recording->executor->frame);
    if (status == RUN_PAUSED) {
        segment->pause = (Pause){pause->kind, pause->reason, pause->refused, Py_XNewRef(pause->detail)};
        segment->provisional = pause->early_exception != NULL;
        slots_forget_glances(recording);
    }
    if (segment->pause.refused != NULL) {
        recording_enter_code(&recording->recorder, segment->pause.refused);
    }
    describe_exit(recording, status, raised);
    fix_compared_addresses(recording);
    uint64_t end = table_mix((uintptr_t)segment->end.code + segment->ending, segment->end.instruction);
    segment->signature = table_mix(table_mix(recording->path, recording->guard_path), end);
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

void recording_end(Recording *recording) {
    restore_originals(recording);
    recording->executor->recorder = NULL;
    for (Frame *frame = recording->executor->frame; frame != NULL; frame = frame->caller) {
        PyMem_Free(frame->origins);
        frame->origins = NULL;
    }
    table_clear(&recording->watchers);

    for (uint32_t i = 0; i < recording->loops.count; i++) {
        loop_clear(&recording->loops.items[i]);
    }
    release_nodes(recording->segment);
    for (uint32_t i = 0; i < recording->shadows.count; i++) {
        Py_XDECREF(recording->shadows.items[i].current);
        Py_XDECREF(recording->shadows.items[i].flushed);
    }
    for (uint32_t i = 0; i < recording->visits.count; i++) {
        Py_XDECREF(recording->visits.items[i].access.key);
        Py_XDECREF(recording->visits.items[i].used);
    }
    for (uint32_t i = 0; i < recording->effects.count; i++) {
        Py_DECREF(recording->effects.items[i].callable);
        Py_XDECREF(recording->effects.items[i].arguments);
        Py_XDECREF(recording->effects.items[i].keywords);
    }
    workspace_return(recording);
    table_clear(&recording->entered);

    PyMem_RawFree(recording->effects.items);
    PyMem_RawFree(recording->shadows.items);
    PyMem_RawFree(recording->loops.items);
    PyMem_RawFree(recording->published.items);
    PyMem_RawFree(recording->finalizable.items);
    PyMem_RawFree(recording->glances.items);
    Py_CLEAR(recording->on_death);
    Py_CLEAR(recording->escaped);
    Py_CLEAR(recording->failure_detail);
    Py_CLEAR(recording->guide);
    Py_CLEAR(recording->first_guide);
    handover_clear(&recording->handover);
}
