#include "translator/replay/replay.h"

#include "translator/backends/backends.h"
#include "translator/replay/guards.h"
#include "translator/replay/rechecks.h"
#include "vm/generator.h"
#include "vm/references.h"

#include <string.h>

enum { FEW_OPERANDS = 16 };

static bool registers_open(Registers *registers, const Segment *segment) {
    registers->count = segment->nodes.count;
    registers->slots = registers->count <= FEW_REGISTERS
                           ? memset(registers->few, 0, registers->count * sizeof(PyObject *))
                           : PyMem_Calloc(registers->count, sizeof(PyObject *));
    return registers->slots != NULL;
}

static void registers_close(Registers *registers) {
    for (uint32_t i = 1; i < registers->count; i++) {
        Py_XDECREF(registers->slots[i]);
    }
    if (registers->slots != registers->few) {
        PyMem_Free(registers->slots);
    }
}

int replay_check(Segment *segment, Executor *executor, PyObject **found) {
    Registers registers;
    if (!registers_open(&registers, segment)) {
        return (int)segment->guards.count;
    }
    int failed = guards_check(segment, executor, registers.slots, found);
    registers_close(&registers);
    return failed;
}

static PyObject *make_sequence(const Segment *segment, const Statement *statement, PyObject *const *registers) {
    const Operand *operands = segment->operands.items + statement->first_operand;
    PyObject *sequence = (statement->kind == STATEMENT_TUPLE ? PyTuple_New : PyList_New)(statement->operand_count);
    for (uint32_t i = 0; sequence != NULL && i < statement->operand_count; i++) {
        PySequence_Fast_ITEMS(sequence)[i] = Py_NewRef(operand_value(segment, registers, operands[i]));
    }
    return sequence;
}

static inline Py_ALWAYS_INLINE PyObject *make_call(const Segment *segment, const Statement *statement,
                                                   PyObject *const *registers) {
    const Operand *operands = segment->operands.items + statement->first_operand;
    PyObject *few[FEW_OPERANDS];
    uint32_t count = statement->operand_count;
    PyObject **arguments = count <= FEW_OPERANDS ? few : PyMem_Malloc(count * sizeof(PyObject *));
    if (arguments == NULL) {
        return PyErr_NoMemory();
    }
    for (uint32_t i = 0; i < count; i++) {
        arguments[i] = operand_value(segment, registers, operands[i]);
    }
    PyObject *keywords = segment->constants.items[~statement->keywords];
    Call call = {operand_value(segment, registers, statement->callable), arguments,
                 count - (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords)), keywords};
    PyObject *result = statement->globals > 0 ? native_call_at(statement->site.code, statement->site.instruction,
                                                               registers[statement->globals], &call)
                                              : call_run(&call);
    if (arguments != few) {
        PyMem_Free(arguments);
    }
    return result;
}

static inline Py_ALWAYS_INLINE PyObject *evaluate(const Segment *segment, const Statement *statement,
                                                  PyObject *const *registers) {
    if (statement->kind == STATEMENT_TUPLE || statement->kind == STATEMENT_LIST) {
        return make_sequence(segment, statement, registers);
    }
    return make_call(segment, statement, registers);
}

Py_NO_INLINE PyObject *replay_evaluate(const Segment *segment, const Statement *statement, PyObject *const *registers) {
    return evaluate(segment, statement, registers);
}

/* Checks a value against the parts from `*cursor` on, and fills their registers. */
static bool match(const Part **cursor, PyObject *value, PyObject **registers) {
    const Part *part = (*cursor)++;
    switch ((PartKind)part->kind) {
    case PART_CONSTANT:
        return value == part->expected || same_constant(part->expected, value);
    case PART_SAME:
        return value == registers[part->number];
    case PART_SEQUENCE: {
        bool fits = (PyObject *)Py_TYPE(value) == part->expected && Py_SIZE(value) == part->number;
        for (int i = 0; fits && i < part->number; i++) {
            fits = match(cursor, PySequence_Fast_ITEMS(value)[i], registers);
        }
        return fits;
    }
    default:
        Py_XSETREF(registers[part->number], Py_NewRef(value));
        return (PyObject *)Py_TYPE(value) == part->expected &&
               (part->kind == PART_ARRAY || !library_tells_apart(Py_TYPE(value)) || library_is_unshared(value));
    }
}

bool replay_matches(const Segment *segment, const Statement *statement, PyObject *value, PyObject **registers) {
    const Part *cursor = segment->parts.items + statement->first_part;
    return match(&cursor, value, registers);
}

/* Adds a register to `replay->values`. A value that cannot be added is left out, and so reads as unknown. */
static void report_value(const Replay *replay, PyObject *const *registers, Register number) {
    const Node *node = &replay->segment->nodes.items[number];
    if (registers[number] == NULL || (!node->is_array && node->kind != NODE_VARIABLE)) {
        return;
    }
    OWNED shape = node->is_array ? array_shape(registers[number]) : NULL;
    OWNED sizes = shape == NULL ? NULL : PySequence_Tuple(shape);
    PyObject *value = node->is_array ? sizes : registers[number];
    OWNED key = value == NULL ? NULL : PyLong_FromLong(number);
    if (key == NULL || PyDict_SetItem(replay->values, key, value) < 0) {
        PyErr_Clear();
    }
}

static void report_all_values(const Replay *replay, const Registers *registers) {
    for (uint32_t i = 1; replay->values != NULL && i < registers->count; i++) {
        report_value(replay, registers->slots, (Register)i);
    }
}

static void report_result(const Replay *replay, const Statement *statement, PyObject *const *registers) {
    for (uint32_t i = 0; i < statement->part_count; i++) {
        const Part *part = &replay->segment->parts.items[statement->first_part + i];
        if (part->kind == PART_ARRAY || part->kind == PART_VARIABLE) {
            report_value(replay, registers, part->number);
        }
    }
}

static inline void release_before(const Segment *segment, const Statement *statement, PyObject **registers) {
    for (uint32_t i = 0; i < statement->release_count; i++) {
        Py_CLEAR(registers[segment->releases.items[statement->first_release + i]]);
    }
}

/* The frames let go of the arrays that will die, so that their registers decide when. */
static void take_loans(const Segment *segment, const Executor *executor) {
    for (uint32_t i = 0; i < segment->loans.count; i++) {
        const Loan *loan = &segment->loans.items[i];
        Py_CLEAR(frame_at(executor, loan->depth)->slots[loan->slot]);
    }
}

/* What is in a register, or a placeholder that takes its place if it has died. Borrowed; NULL with an exception. */
static PyObject *revive(const Segment *segment, PyObject **registers, Register number) {
    if (registers[number] != NULL) {
        return registers[number];
    }
    return registers[number] = array_placeholder((PyTypeObject *)segment_array_type(segment, number));
}

static bool return_loans(const Segment *segment, const Executor *executor, PyObject **registers) {
    for (uint32_t i = 0; i < segment->loans.count; i++) {
        const Loan *loan = &segment->loans.items[i];
        PyObject *array = revive(segment, registers, loan->holder);
        if (array == NULL) {
            return false;
        }
        Py_XSETREF(frame_at(executor, loan->depth)->slots[loan->slot], Py_NewRef(array));
    }
    return true;
}

/* The inverse of match(). A new reference, or NULL with an exception set. */
static PyObject *reassemble(const Segment *segment, const Part **cursor, PyObject **registers) {
    const Part *part = (*cursor)++;
    if (part->kind != PART_SEQUENCE) {
        return Py_XNewRef(part->kind == PART_CONSTANT ? part->expected : revive(segment, registers, part->number));
    }
    PyObject *items = PyTuple_New(part->number);
    for (int i = 0; items != NULL && i < part->number; i++) {
        PyObject *item = reassemble(segment, cursor, registers);
        if (item == NULL) {
            Py_CLEAR(items);
        } else {
            PyTuple_SET_ITEM(items, i, item);
        }
    }
    if (items != NULL) {
        Py_SETREF(items, sequence_like((PyTypeObject *)part->expected, items));
    }
    return items;
}

/* The results of the library's statements before `index`, and then `last` if it is one too. */
static PyObject *results_so_far(const Segment *segment, PyObject **registers, uint32_t index, PyObject *last) {
    OWNED results = PyList_New(0);
    for (uint32_t i = 0; results != NULL && i < index + (last != NULL); i++) {
        const Statement *statement = &segment->statements.items[i];
        const Part *cursor = segment->parts.items + statement->first_part;
        if (reaches_a_library(statement->kind)) {
            OWNED value = i == index ? Py_NewRef(last) : reassemble(segment, &cursor, registers);
            if (value == NULL || PyList_Append(results, value) < 0) {
                return NULL;
            }
        }
    }
    return Py_XNewRef(results);
}

/* Gives the handover the objects that the effects so far have made. */
static bool collect_made_objects(Replay *replay, PyObject *const *registers) {
    const Segment *segment = replay->segment;
    Handover *handover = &replay->handover;
    bool is_done = (handover->published = PyList_New(0)) != NULL && (handover->tokens = PyList_New(0)) != NULL;
    for (uint32_t i = 0; is_done && i < segment->published.count; i++) {
        PyObject *object = registers[segment->published.items[i]];
        is_done = PyList_Append(handover->published, object != NULL ? object : Py_None) == 0;
    }
    for (uint32_t i = 0; is_done && i < replay->effects_done; i++) {
        const Statement *effect = &segment->exit.items[i];
        is_done = effect->kind != STATEMENT_EFFECT || effect->target == 0 ||
                  PyList_Append(handover->tokens, registers[effect->target]) == 0;
    }
    return is_done;
}

/* See Handover.reclassed. NULL with an exception set on failure. */
static PyObject *reclassed_inputs(const Segment *segment, PyObject *const *registers) {
    OWNED pairs = PyList_New(0);
    for (uint32_t i = 0; pairs != NULL && i < segment->guards.count; i++) {
        const Guard *guard = &segment->guards.items[i];
        PyObject *input =
            guard->check == CHECK_TYPE && segment->notes.items[i].heap_type ? registers[guard->target] : NULL;
        if (input != NULL && (PyObject *)Py_TYPE(input) != guard->expected && !class_is_frozen(Py_TYPE(input))) {
            OWNED pair = PyTuple_Pack(2, input, guard->expected);
            if (pair == NULL || PyList_Append(pairs, pair) < 0) {
                return NULL;
            }
        }
    }
    return Py_XNewRef(pairs);
}

/* Fills in the handover. Statement `index` gave `result`, or raised `exception`, or was not reached. Steals
 * whichever is not NULL. */
static ReplayOutcome hand_over(Replay *replay, PyObject **registers, uint32_t index, PyObject *result,
                               PyObject *exception) {
    const Segment *segment = replay->segment;
    replay->failed_statement = index;
    replay->failed_result = result;
    replay->handover = (Handover){(Segment *)Py_NewRef(segment), results_so_far(segment, registers, index, result),
                                  exception, .was_interfered_with = result == NULL && exception == NULL};
    if (exception != NULL && !reaches_a_library(segment->statements.items[index].kind)) {
        Py_CLEAR(replay->handover.exception); /* The executor computes a scalar itself, and so raises for itself. */
    }
    if (replay->handover.results != NULL &&
        (replay->handover.reclassed = reclassed_inputs(segment, registers)) != NULL &&
        (replay->handover.moved = moved_containers(segment, registers, replay->rechecks_done)) != NULL &&
        collect_made_objects(replay, registers) && read_log_fill(&replay->handover.log, segment, registers)) {
        return REPLAY_HANDED_OVER;
    }
    handover_clear(&replay->handover);
    PyErr_NoMemory();
    return REPLAY_BROKEN;
}

static bool shares_the_path(const Segment *segment, const Segment *other, uint32_t index) {
    return other != segment && other->obstacle == NULL && index < other->statements.count &&
           other->statements.items[index].approach == segment->statements.items[index].approach &&
           other->statements.items[index].lifetimes == segment->statements.items[index].lifetimes &&
           other->statements.items[index].effects_end == segment->statements.items[index].effects_end;
}

/* Gives `other` the results of the statements before `index`, which the two have in common. */
static void carry_over(const Segment *segment, PyObject *const *from, const Segment *other, PyObject **to,
                       uint32_t index) {
    for (uint32_t i = 0; i < segment->statements.items[index].effects_end; i++) {
        if (segment->exit.items[i].target != 0 && other->exit.items[i].target != 0) {
            to[other->exit.items[i].target] = Py_XNewRef(from[segment->exit.items[i].target]);
        }
    }
    for (uint32_t i = 0; i <= index; i++) {
        const Statement *mine = &segment->statements.items[i], *theirs = &other->statements.items[i];
        release_before(other, theirs, to);
        if (mine->target != 0 && i < index) {
            to[theirs->target] = Py_XNewRef(from[mine->target]);
        }
        for (uint32_t j = 0; i < index && j < mine->part_count; j++) {
            const Part *part = &segment->parts.items[mine->first_part + j];
            if (part->kind == PART_ARRAY || part->kind == PART_VARIABLE) {
                to[other->parts.items[theirs->first_part + j].number] = Py_XNewRef(from[part->number]);
            }
        }
    }
}

/* Goes on in `other`, if its guards held too and its statement `index` gave `result`. */
static bool turn_to(Replay *replay, Registers *registers, Segment *other, const ReadLog *log, PyObject *result) {
    uint32_t index = replay->failed_statement;
    Registers theirs = {PyMem_Calloc(other->nodes.count, sizeof(PyObject *)), other->nodes.count};
    if (theirs.slots == NULL) {
        return false;
    }
    bool fits = guards_hold_after(other, replay->executor, theirs.slots, index + 1, log);
    if (fits) {
        carry_over(replay->segment, registers->slots, other, theirs.slots, index);
        fits = replay_matches(other, &other->statements.items[index], result, theirs.slots);
    }
    if (!fits) {
        registers_close(&theirs);
        return false;
    }
    registers_close(registers);
    registers->slots = theirs.slots;
    registers->count = theirs.count;
    take_loans(other, replay->executor);
    Py_SETREF(replay->segment, (Segment *)Py_NewRef(other));
    replay->rechecks_done = other->statements.items[index].rechecks_end;
    if (replay->values != NULL) {
        PyDict_Clear(replay->values);
        report_all_values(replay, registers);
    }
    return true;
}

/* Looks for a segment that took the same path as far as the failed statement, and there got `result`. */
static bool turn(Replay *replay, Registers *registers, PyObject *result) {
    PyObject *segments = replay->entry->segments;
    OWNED own = Py_NewRef(replay->segment); /* The log borrows from the segment. */
    ReadLog log = {0};
    bool has_turned = false;
    for (Py_ssize_t i = 0; !has_turned && i < PyList_GET_SIZE(segments); i++) {
        OWNED other = Py_NewRef(PyList_GET_ITEM(segments, i));
        if (!shares_the_path(replay->segment, (Segment *)other, replay->failed_statement)) {
            continue;
        }
        if (log.reads == NULL && !read_log_fill(&log, replay->segment, registers->slots)) {
            break;
        }
        has_turned = turn_to(replay, registers, (Segment *)other, &log, result);
    }
    read_log_clear(&log);
    return has_turned;
}

ReplayOutcome replay_recover(Replay *replay, Registers *registers, uint32_t index, PyObject *result, bool may_turn) {
    frames_settle_handled(replay->executor->frame); /* Python code beneath a statement may have handled an exception. */
    PyObject *exception = PyErr_GetRaisedException();
    if (!return_loans(replay->segment, replay->executor, registers->slots)) {
        Py_XDECREF(exception);
        Py_XDECREF(result);
        return REPLAY_BROKEN;
    }
    replay->failed_statement = index;
    if (result != NULL && may_turn && turn(replay, registers, result)) {
        Py_DECREF(result);
        return REPLAY_FINISHED;
    }
    return hand_over(replay, registers->slots, index, result, exception);
}

static bool apply_effects(Replay *replay, PyObject **registers, uint32_t end);

ReplayOutcome replay_approach(Replay *replay, Registers *registers, uint32_t index) {
    Segment *segment = replay->segment;
    const Statement *statement = index < segment->statements.count ? &segment->statements.items[index] : NULL;
    uint32_t rechecks_end = statement != NULL ? statement->rechecks_end : segment->schedule.count;
    if (!rechecks_hold(segment, registers->slots, replay->rechecks_done, rechecks_end, true)) {
        return replay_recover(replay, registers, index, NULL, false);
    }
    for (uint32_t i = replay->rechecks_done; replay->values != NULL && i < rechecks_end; i++) {
        const Recheck *recheck = &segment->rechecks.items[segment->schedule.items[i]];
        report_value(replay, registers->slots, recheck->reloads ? recheck->expected : 0);
    }
    replay->rechecks_done = Py_MAX(replay->rechecks_done, rechecks_end);
    if (statement == NULL || statement->effects_end <= replay->effects_done) {
        return REPLAY_FINISHED;
    }
    uint32_t first = replay->effects_done;
    if (!apply_effects(replay, registers->slots, statement->effects_end)) {
        return_loans(segment, replay->executor, registers->slots);
        return REPLAY_BROKEN;
    }
    for (uint32_t i = first; i < statement->effects_end; i++) { /* What only served to build the stored objects. */
        const Node *node = &segment->nodes.items[segment->exit.items[i].target];
        if (node->kind == NODE_TEMPORARY && !node->published) {
            Py_CLEAR(registers->slots[segment->exit.items[i].target]);
        }
    }
    return REPLAY_FINISHED;
}

static inline ReplayOutcome run_statements(Replay *replay, Registers *registers, uint32_t first, uint32_t end) {
    uint32_t first_temporary = first;
    for (uint32_t i = first; i < end && i < replay->segment->statements.count; i++) {
        const Segment *segment = replay->segment;
        const Statement *statement = &segment->statements.items[i];
        bool is_ready =
            statement->rechecks_end <= replay->rechecks_done && statement->effects_end <= replay->effects_done;
        ReplayOutcome outcome = is_ready ? REPLAY_FINISHED : replay_approach(replay, registers, i);
        if (outcome != REPLAY_FINISHED) {
            return outcome;
        }
        release_before(segment, statement, registers->slots);
        PyObject *result = evaluate(segment, statement, registers->slots);
        if (result != NULL && statement->target != 0) {
            registers->slots[statement->target] = result;
            continue;
        }
        for (; reaches_a_library(statement->kind) && first_temporary <= i; first_temporary++) {
            Py_CLEAR(registers->slots[segment->statements.items[first_temporary].target]);
        }
        if (result != NULL && replay_matches(segment, statement, result, registers->slots)) {
            if (replay->values != NULL) {
                report_result(replay, statement, registers->slots);
            }
            Py_DECREF(result);
            if (sabotage.handover_period != 0 && reaches_a_library(statement->kind) &&
                ++sabotage.replayed_statements % sabotage.handover_period == 0) {
                return replay_recover(replay, registers, i + 1, NULL, false);
            }
            continue;
        }
        outcome = replay_recover(replay, registers, i, result, true);
        if (outcome != REPLAY_FINISHED) {
            return outcome;
        }
    }
    return REPLAY_FINISHED;
}

ReplayOutcome replay_stretch(Replay *replay, Registers *registers, uint32_t first, uint32_t end) {
    return run_statements(replay, registers, first, end);
}

static void fill_frame(const Segment *segment, const FrameImage *image, Frame *frame, PyObject *const *registers) {
    const Operand *operands = segment->operands.items + image->first_operand;
    while (frame->top > image->top) {
        PyObject *dropped = frame->slots[--frame->top];
        Py_XDECREF(dropped);
    }
    while (frame->top < image->top) {
        frame->slots[frame->top++] = NULL;
    }
    frame->current = image->current;
    frame->next = image->next;
    frame->on_return = image->on_return;
    frame->retry_depth = image->retry_depth;
    frame->returns_none = image->returns_none;
    frame->retrying = image->retrying;
    for (int i = 0; i < image->top; i++) {
        if (operands[i] != OPERAND_KEEP) {
            Py_XSETREF(*frame_slot(frame, i), Py_XNewRef(operand_value(segment, registers, operands[i])));
        }
    }
}

static Frame *build_frame(const Segment *segment, const FrameImage *image, PyObject *const *registers) {
    Frame *frame = frame_new(image->code);
    if (frame != NULL) {
        fill_frame(segment, image, frame, registers);
    }
    return frame;
}

static PyObject *build_generator(const Replay *replay, const Statement *statement, PyObject *const *registers) {
    const Segment *segment = replay->segment;
    const FrameImage *image = &segment->images.items[statement->image];
    const Operand *names = segment->operands.items + statement->first_operand;
    Frame *frame = image->code == NULL ? NULL : build_frame(segment, image, registers);
    if (frame == NULL && image->code != NULL) {
        return NULL;
    }
    return generator_new(frame, operand_value(segment, registers, names[0]),
                         operand_value(segment, registers, names[1]), replay->executor->owner, image->started);
}

/* Runs the exit's statements from `replay->effects_done` up to `end`. */
static bool apply_effects(Replay *replay, PyObject **registers, uint32_t end) {
    const Segment *segment = replay->segment;
    while (replay->effects_done < end) {
        const Statement *statement = &segment->exit.items[replay->effects_done++];
        PyObject *result = statement->kind == STATEMENT_GENERATOR ? build_generator(replay, statement, registers)
                                                                  : replay_evaluate(segment, statement, registers);
        if (result == NULL) {
            return false;
        }
        if (statement->target != 0) {
            registers[statement->target] = result;
        } else {
            Py_DECREF(result);
        }
    }
    return true;
}

static bool leave_frames(const Replay *replay, PyObject *const *registers) {
    const Segment *segment = replay->segment;
    Executor *executor = replay->executor;
    while (executor->frame != NULL && executor->frame->depth >= segment->kept_frames) {
        executor_pop(executor);
    }
    for (uint32_t i = segment->first_image; i < segment->images.count; i++) {
        const FrameImage *image = &segment->images.items[i];
        if (image->depth < segment->kept_frames) {
            fill_frame(segment, image, frame_at(executor, image->depth), registers);
            continue;
        }
        Frame *frame = image->generator == OPERAND_NULL ? build_frame(segment, image, registers)
                                                        : generator_activate(generator_of(registers[image->generator]));
        if (frame == NULL) {
            return false;
        }
        executor_push(executor, frame);
    }
    return true;
}

static ReplayOutcome conclude(Replay *replay, PyObject **registers) {
    const Segment *segment = replay->segment;
    Executor *executor = replay->executor;
    if (!apply_effects(replay, registers, segment->exit.count) || !leave_frames(replay, registers)) {
        return REPLAY_BROKEN;
    }
    if (segment->ending == END_PAUSE) {
        executor->pause = segment->pause;
        Py_XINCREF(executor->pause.detail);
        replay->status = RUN_PAUSED;
        return REPLAY_FINISHED;
    }
    executor->result = Py_NewRef(operand_value(segment, registers, segment->result));
    replay->status = segment->ending == END_RETURN ? RUN_RETURNED : RUN_RAISED;
    return REPLAY_FINISHED;
}

static inline ReplayOutcome run_body(Replay *replay, Registers *registers) {
    rechecks_begin(replay->segment, registers->slots);
    report_all_values(replay, registers);
    take_loans(replay->segment, replay->executor);
    ReplayOutcome outcome =
        replay->has_backend ? backend_replay(replay, registers) : run_statements(replay, registers, 0, UINT32_MAX);
    if (outcome == REPLAY_FINISHED && replay->rechecks_done < replay->segment->schedule.count) {
        outcome = replay_approach(replay, registers, replay->segment->statements.count);
    }
    return outcome == REPLAY_FINISHED ? conclude(replay, registers->slots) : outcome;
}

ReplayOutcome replay_run(Replay *replay) {
    Registers registers;
    if (!registers_open(&registers, replay->segment)) {
        return REPLAY_MISSED;
    }
    int missed = guards_check(replay->segment, replay->executor, registers.slots, NULL);
    ReplayOutcome outcome = missed == GUARDS_HOLD ? run_body(replay, &registers) : REPLAY_MISSED;
    if (missed != GUARDS_HOLD) {
        replay->segment->last_miss = (uint32_t)missed;
    }
    registers_close(&registers);
    if (outcome == REPLAY_FINISHED && replay->status == RUN_RAISED) {
        PyErr_SetRaisedException(replay->executor->result);
    }
    return outcome;
}
