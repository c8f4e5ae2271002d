/* debugger/recording/follow_native.c: follows our own translator. It reads the executor's frames in place, since asking
 * through debugger/target.h would cost a hundred times what an instruction does. */
#include "debugger/recording/writer.h"

#include "debugger/breakpoints.h"
#include "debugger/values.h"
#include "translator/inspect.h"
#include "translator/translation.h"
#include "vm/operations.h"

#include <math.h>

enum { MOST_EXAMINED_BYTES = 64 << 10, REMEMBERED_FUNCTIONS = 64 };

static Routine *routine_for(Code *code) {
    if (code->observer_note == 0) {
        code->observer_note = (uintptr_t)routine_of(code->object);
    }
    return (Routine *)(uintptr_t)code->observer_note;
}

static uint64_t place_of_site(Site site) {
    Routine *routine = site.code ? routine_for(site.code) : NULL;
    return routine ? routine_number(routine) : 0;
}

/* A segment's note is its graph's number in the stream that the upper half names. */
static uint64_t number_in_note(const Segment *segment) {
    return segment->follower_note >> 32 == scribe.generation ? (uint32_t)segment->follower_note : 0;
}

/* ---- The graph ---- */

static RowPlace row_place(Site site) {
    return site.code ? (RowPlace){place_of_site(site), site_line(site), site.code->annotations[site.instruction].offset}
                     : (RowPlace){0, -1, -1};
}

static void take_row(const Row *row) {
    write_row(row->kind, row->key, row_place(row->site), row->words.bytes, row->ends, row->field_count);
}

static inline uint32_t growth_of(const Recording *recording) {
    const Segment *segment = recording->segment;
    return segment->nodes.count + segment->guards.count + segment->settled_guards + segment->statements.count +
           recording->effects.count;
}

/* An array gets its symbol when the graph first reads it, wherever it is held by then. */
static void follow_graph(Take *take, Translation *translation) {
    const Recording *recording = translation->recording;
    const Segment *segment = recording->segment;
    if (!take->is_named) {
        take->is_named = true;
        uint64_t place = place_of_site(segment->start);
        write_graph_name(text_format("SIR_%d", segment->number), place, place ? site_line(segment->start) : -1);
    }
    uint64_t size = spool_size();
    rows_advance(translation, &take->rows, take_row);
    scribe_extend_scene(spool_size() - size);
    for (; take->nodes < segment->nodes.count; take->nodes++) {
        const Node *node = &segment->nodes.items[take->nodes];
        if (node->is_array && node->object != NULL && !node->from_statement) {
            summary_refresh(node->object);
        }
    }
    take->growth = growth_of(recording);
}

static void begin_graph(Take *take, bool is_whole) {
    take->graph = ++scribe.graph_count;
    take->is_whole = is_whole;
    take->is_named = false;
    take->nodes = take->growth = 0;
    take->rows.statements = take->rows.effects = take->rows.guards.count = 0;
}

static bool enter_scene(Take *take) {
    Translation *translation = take->target.handle;
    if (translation->recording != NULL && take->graph == 0) {
        begin_graph(take, false);
    }
    if (!scribe_scene(take, translation->recording ? take->graph : 0)) {
        return false;
    }
    summaries_begin(translation->recording, NULL);
    if (translation->recording != NULL && (take->growth != growth_of(translation->recording) || !take->is_named)) {
        follow_graph(take, translation);
    }
    return true;
}

/* ---- Changes in place ---- */

/* Whether a C function is known to leave its first operand as it is. */
static bool only_reads(const PyMethodDef *definition) {
    static const char *const readers[] = {"len", "isinstance", "hasattr", "getattr", "callable", "id",    "iter",
                                          "get", "keys",       "values",  "items",   "copy",     "index", "count"};
    static struct {
        const PyMethodDef *definition;
        bool reads;
    } remembered[REMEMBERED_FUNCTIONS];
    size_t place = (uintptr_t)definition / sizeof *definition % REMEMBERED_FUNCTIONS;
    if (remembered[place].definition != definition) {
        remembered[place].definition = definition;
        remembered[place].reads = false;
        for (size_t index = 0; index < COUNT_OF(readers); index++) {
            remembered[place].reads |= strcmp(definition->ml_name, readers[index]) == 0;
        }
    }
    return remembered[place].reads;
}

/* What a C function changes is the object that it is bound to, or else its first argument. */
static PyObject *receiver_of_call(const Mirror *mirror, const Code *code, const Instruction *instruction) {
    const Slot *end = mirror->slots + mirror->count;
    const Slot *operand =
        mirror->slots + Py_MAX((int)mirror->count - instruction_operand_count(instruction), code->local_count);
    operand += operand < end && operand->object == NULL;
    PyObject *callable = operand < end ? operand++->object : NULL;
    operand += operand < end && operand->object == NULL;
    PyObject *first = operand < end ? operand->object : NULL;
    if (callable == NULL || PyFunction_Check(callable) || PyType_Check(callable)) {
        return NULL;
    }
    if (is_builtin_function(callable)) {
        PyObject *self = ((PyCFunctionObject *)callable)->m_self;
        return only_reads(((PyCFunctionObject *)callable)->m_ml)      ? NULL
               : self && !PyModule_Check(self) && !PyType_Check(self) ? self
                                                                      : first;
    }
    if (Py_IS_TYPE(callable, &PyMethodDescr_Type)) {
        return only_reads(((PyMethodDescrObject *)callable)->d_method) ? NULL : first;
    }
    if (PyMethod_Check(callable)) {
        return PyFunction_Check(PyMethod_GET_FUNCTION(callable)) ? NULL : PyMethod_GET_SELF(callable);
    }
    if (Py_IS_TYPE(callable, TYPE(method_wrapper))) { /* Such as super().__setattr__. */
        return referent_at(callable, 1);
    }
    return Py_IS_TYPE(callable, &PyWrapperDescr_Type) ? first : NULL;
}

/* The object that an instruction may change in place, or NULL. */
static inline PyObject *receiver_of(const Mirror *mirror, const Code *code, const Instruction *instruction) {
    const Slot *end = mirror->slots + mirror->count;
    switch (instruction->operation) {
    case OPERATION_STORE_ATTRIBUTE:
    case OPERATION_DELETE_ATTRIBUTE:
        return end[-1].object;
    case OPERATION_BINARY:
        return is_atom(end[-2].object) || (instruction->argument == OPERATOR_SUBSCRIPT &&
                                           (PyDict_CheckExact(end[-2].object) || !PyDict_Check(end[-2].object)))
                   ? NULL
                   : end[-2].object;
    case OPERATION_STORE_ITEM:
    case OPERATION_DELETE_ITEM:
        return end[-2].object;
    case OPERATION_STORE_SLICE:
        return end[-3].object;
    case OPERATION_LIST_APPEND:
    case OPERATION_SET_ADD:
    case OPERATION_LIST_EXTEND:
    case OPERATION_SET_UPDATE:
    case OPERATION_MAP_UPDATE:
    case OPERATION_MERGE_KEYWORDS:
        return end[-1 - instruction->argument].object;
    case OPERATION_MAP_ADD:
        return end[-2 - instruction->argument].object;
    case OPERATION_STORE_CELL:
    case OPERATION_DELETE_CELL:
        return mirror->slots[instruction->argument].object;
    case OPERATION_CALL:
    case OPERATION_CALL_WITH_KEYWORDS:
    case OPERATION_CALL_UNPACKED:
        return receiver_of_call(mirror, code, instruction);
    default:
        return NULL;
    }
}

/* The instruction itself keeps its operand alive until it ends, so holding it until the next begins changes nothing
 * that the program can see. But the translator counts the references to an object that has a finalizer. */
static void touch(Mirror *mirror, const Frame *frame, PyObject *receiver) {
    if (summary_is_mutable(receiver)) {
        bool is_shared = Py_REFCNT(receiver) > 1;
        for (uint32_t slot = frame->top - SLOT_FIRST_LOCAL; slot < mirror->count; slot++) {
            is_shared |= mirror->slots[slot].object == receiver; /* It is about to be pushed. */
        }
        mirror->touched = receiver;
        mirror->holds_touched = is_shared && Py_TYPE(receiver)->tp_finalize == NULL;
        if (mirror->holds_touched) {
            Py_INCREF(receiver);
        }
    }
}

static void refresh_touched(Mirror *mirror, const Frame *frame, bool has_ended) {
    bool is_alive = mirror->holds_touched;
    for (int slot = SLOT_FIRST_LOCAL; !is_alive && slot < frame->top; slot++) {
        is_alive = frame->slots[slot] == mirror->touched;
    }
    if (is_alive) {
        summary_refresh(mirror->touched);
    }
    if (has_ended) {
        PyObject *held = mirror->holds_touched ? mirror->touched : NULL;
        mirror->touched = NULL;
        mirror->holds_touched = false;
        Py_XDECREF(held);
    }
}

/* ---- Frames ---- */

static void compare_locals(Mirror *mirror, const Frame *frame, bool afresh) {
    PyObject *const *objects = frame->slots + SLOT_FIRST_LOCAL;
    for (uint32_t index = 0; index < Py_MIN((uint32_t)frame->code->local_count, mirror->count); index++) {
        Slot *slot = &mirror->slots[index];
        Reference reference =
            afresh || slot->object != objects[index] ? summarise(objects[index], SLOT_DEPTH) : slot->reference;
        if (reference != slot->reference) {
            spool_entry(ENTRY_SET, 2, index, reference, 0);
        }
        *slot = (Slot){objects[index], reference};
    }
}

/* Mirrors the slots from `kept` on. */
static inline void replace_slots(Mirror *mirror, const Frame *frame, uint32_t kept) {
    PyObject *const *objects = frame->slots + SLOT_FIRST_LOCAL;
    mirror->count = (uint32_t)(frame->top - SLOT_FIRST_LOCAL);
    for (; kept < mirror->count; kept++) {
        mirror->slots[kept] = (Slot){objects[kept], summarise(objects[kept], SLOT_DEPTH)};
    }
}

/* How many of the slots are as they were. */
static inline uint32_t count_kept(const Mirror *mirror, const Frame *frame) {
    PyObject *const *objects = frame->slots + SLOT_FIRST_LOCAL;
    uint32_t common = Py_MIN(mirror->count, (uint32_t)(frame->top - SLOT_FIRST_LOCAL));
    uint32_t kept = Py_MIN((uint32_t)frame->code->local_count, common);
    while (kept < common && mirror->slots[kept].object == objects[kept]) {
        kept++;
    }
    return kept;
}

/* For a frame that is in the middle of an instruction, or has yet to be announced at it. */
static void mirror_as_it_is(const Frame *frame) {
    Mirror *mirror = scribe.top;
    if (mirror->touched != NULL) {
        refresh_touched(mirror, frame, false);
    }
    if (frame->origins != NULL || frame->current != mirror->index) {
        compare_locals(mirror, frame, false);
    }
    uint32_t had = mirror->count, kept = count_kept(mirror, frame);
    replace_slots(mirror, frame, kept);
    mirror_write_slots(had, kept);
    mirror_move(frame->current);
}

static int last_line_of(const Frame *frame) {
    int index = frame->follower_instruction;
    return index >= 0 && frame->code->instructions[index].has_line ? frame->code->annotations[index].position.line
                                                                   : frame->follower_line;
}

static inline void note_step(Frame *frame, const Instruction *instruction, int index) {
    if (!instruction->has_line) {
        frame->follower_line = last_line_of(frame);
    }
    frame->follower_instruction = index;
}

/* Makes the innermost mirror that of `frame`, which is visible or NULL. */
static void mirror_frames(Frame *frame) {
    while (scribe.top != NULL &&
           (frame == NULL || (scribe.top->depth >= frame->depth && scribe.top->serial != frame->serial))) {
        mirror_leave();
    }
    Routine *routine =
        frame == NULL || (scribe.top != NULL && scribe.top->serial == frame->serial) ? NULL : routine_for(frame->code);
    if (routine == NULL) {
        return;
    }
    Frame *caller = frame_visible(frame->caller);
    mirror_frames(caller);
    if (caller != NULL && scribe.top != NULL) {
        mirror_as_it_is(caller);
    }
    int line = frame->follower_instruction >= 0 || frame->current <= frame->code->body
                   ? last_line_of(frame)
                   : frame->code->annotations[frame->current - 1].position.line;
    Mirror *mirror = mirror_enter(routine, &(TargetFrame){.depth = frame->depth, .serial = frame->serial},
                                  frame->current, frame->follower_instruction, line);
    mirror_reserve(mirror, frame->code->local_count + frame->code->object->co_stacksize + 2);
    if (summaries_lack_globals(routine)) {
        summarise_globals(routine, frame_globals(frame));
    }
}

bool native_catch_up(Take *take) {
    if (!enter_scene(take)) {
        return false;
    }
    Frame *frame = frame_visible(translation_frame(take->target.handle));
    mirror_frames(frame);
    if (frame != NULL && scribe.top != NULL) {
        mirror_as_it_is(frame);
    }
    return true;
}

uint64_t native_graph_of_event(Take *take) {
    const Translation *translation = take->target.handle;
    return translation->graph != NULL && translation->recording == NULL ? number_in_note(translation->graph) : 0;
}

/* ---- Steps ---- */

/* Mirrors what the frame's last instruction has done, and returns how many of its slots are as they were. */
static inline uint32_t follow_instruction(Mirror *mirror, const Frame *frame, const Translation *translation) {
    const Instruction *last = &frame->code->instructions[mirror->index];
    PyObject *const *objects = frame->slots + SLOT_FIRST_LOCAL;
    uint32_t had = mirror->count, count = (uint32_t)(frame->top - SLOT_FIRST_LOCAL);
    Slot *slots = mirror->slots;
    switch (last->operation) {
    case OPERATION_LOAD_LOCAL:
        if (count == had + 1 && objects[had] == slots[last->argument].object) {
            slots[mirror->count++] = slots[last->argument];
            return had;
        }
        break;
    case OPERATION_STORE_LOCAL:
        if (count + 1 == had && objects[last->argument] == slots[count].object) {
            slots[last->argument] = slots[--mirror->count];
            spool_entry(ENTRY_SET, 2, last->argument, slots[count].reference, 0);
            return count;
        }
        /* FALLTHROUGH */
    case OPERATION_DELETE_LOCAL:
    case OPERATION_TAKE_LOCAL:
    case OPERATION_STORE_LOAD_LOCALS:
    case OPERATION_STORE_STORE_LOCALS:
    case OPERATION_MAKE_CELL:
        compare_locals(mirror, frame, false);
        break;
    case OPERATION_STORE_GLOBAL:
        summarise_globals(mirror->routine, frame_globals(frame));
        break;
    case OPERATION_CALL:
    case OPERATION_CALL_WITH_KEYWORDS:
    case OPERATION_CALL_UNPACKED:
        if (translation->recording == NULL) { /* The callee has run unseen. */
            compare_locals(mirror, frame, true);
        }
        break;
    default:
        break;
    }
    uint32_t kept = count_kept(mirror, frame);
    /* A result may have the address of an operand that the prelude has freed. */
    if (kept == count && count > (uint32_t)frame->code->local_count &&
        had - count < (uint32_t)instruction_operand_count(last)) {
        kept--;
    }
    replace_slots(mirror, frame, kept);
    return kept;
}

/* Writes the steps after the pushes that are about to run, and returns the instruction that follows them. */
static inline const Instruction *write_pushes(Mirror *mirror, Frame *frame, const Instruction *instruction) {
    int index = frame->current;
    for (; is_a_push(frame, instruction); note_step(frame, ++instruction, ++index)) {
        Slot *slot = &mirror->slots[mirror->count];
        if (instruction->operation == OPERATION_NOTHING) {
            mirror_write_next(NULL);
            continue;
        }
        PyObject *local = frame->slots[SLOT_FIRST_LOCAL +
                                       (instruction->operation == OPERATION_LOAD_LOCAL ? instruction->argument : 0)];
        PyObject *value = instruction->operation == OPERATION_LOAD_LOCAL ? local : instruction->constant;
        bool is_mirrored =
            instruction->operation == OPERATION_LOAD_LOCAL && mirror->slots[instruction->argument].object == value;
        *slot =
            (Slot){value, is_mirrored ? mirror->slots[instruction->argument].reference : summarise(value, SLOT_DEPTH)};
        mirror->count++;
        mirror_write_next(slot);
    }
    mirror->index = mirror->last = index;
    return instruction;
}

static inline Py_ALWAYS_INLINE void write_step(const Translation *translation, Frame *frame, bool and_pushes) {
    Mirror *mirror = scribe.top;
    if (mirror->touched != NULL) {
        refresh_touched(mirror, frame, true);
    }
    uint32_t had = mirror->count, kept = 0;
    if (had < (uint32_t)frame->code->local_count) {
        replace_slots(mirror, frame, 0);
    } else {
        kept = follow_instruction(mirror, frame, translation);
    }
    /* A symbolic scalar takes the place of the real one in its slot. */
    if (frame->origins != NULL && translation->recording != NULL && translation->recording->recorder.has_variables) {
        compare_locals(mirror, frame, false);
    }
    const Instruction *instruction = frame_instruction(frame);
    mirror_write_step(had, kept, frame->current,
                      frame->follower_instruction < 0 && frame->current == frame->code->body);
    note_step(frame, instruction, frame->current);
    instruction = and_pushes ? write_pushes(mirror, frame, instruction) : instruction;
    spool_commit();
    PyObject *receiver = receiver_of(mirror, frame->code, instruction);
    if (receiver != NULL) {
        touch(mirror, frame, receiver);
    }
}

static uint64_t count_steps(const Frame *frame, bool and_pushes) {
    uint64_t count = 1;
    while (and_pushes && is_a_push(frame, frame_instruction(frame) + count - 1)) {
        count++;
    }
    return count;
}

/* Returns whether the step is to be written; scribe_leave() must then follow. */
static Py_NO_INLINE bool prepare_scene(Translation *translation, Frame *frame, bool and_pushes) {
    Take *take = scribe.dropping ? NULL : scribe_enter(translation);
    bool is_written = take != NULL && enter_scene(take);
    if (!is_written && scribe.dropping) {
        scribe.dropped_instructions += count_steps(frame, and_pushes);
    }
    if (!is_written && take != NULL) {
        scribe_leave();
    }
    return is_written;
}

static void on_instruction(Executor *executor, Frame *frame, bool and_pushes) {
    Translation *translation = (Translation *)executor;
    Take *take = scribe.take;
    const Recording *recording = translation->recording;
    bool is_usual = !scribe.busy && take != NULL && take->target.handle == translation &&
                    spool_size() < scribe.scene_end && (recording != NULL) == (scribe.graph != 0);
    if (!is_usual && !prepare_scene(translation, frame, and_pushes)) {
        return;
    }
    scribe.busy = true;
    if (is_usual && recording != NULL && take->growth != growth_of(recording)) {
        follow_graph(take, translation);
    }
    if (scribe.top == NULL || scribe.top->serial != frame->serial) {
        mirror_frames(frame);
    }
    if (scribe.top != NULL && scribe.top->serial == frame->serial) {
        write_step(translation, frame, and_pushes);
    }
    if (is_usual) {
        scribe.busy = false;
    } else {
        scribe_leave();
    }
}

/* ---- Operations and segments ---- */

/* Looking at a small NumPy array costs less than making it did. */
static Finiteness examine_buffer(PyObject *array) {
    Py_buffer view;
    if (!PyObject_CheckBuffer(array) || PyObject_GetBuffer(array, &view, PyBUF_ANY_CONTIGUOUS | PyBUF_FORMAT) < 0) {
        PyErr_Clear();
        return NOT_EXAMINED;
    }
    bool is_float = strcmp(view.format, "f") == 0, is_double = strcmp(view.format, "d") == 0;
    int found = is_float || is_double                  ? (view.len > MOST_EXAMINED_BYTES ? NOT_EXAMINED : FINITE)
                : strpbrk(view.format, "efdg") != NULL ? NOT_EXAMINED
                                                       : FINITE;
    for (Py_ssize_t start = 0; (is_float || is_double) && found != NOT_EXAMINED && start < view.len;
         start += view.itemsize) {
        union {
            float narrow;
            double wide;
        } element;
        if (is_float) {
            memcpy(&element.narrow, (char *)view.buf + start, sizeof(float));
        } else {
            memcpy(&element.wide, (char *)view.buf + start, sizeof(double));
        }
        double number = is_float ? element.narrow : element.wide;
        if (!isfinite(number)) {
            found |= isnan(number) ? HAS_NAN : HAS_INFINITY;
        }
    }
    PyBuffer_Release(&view);
    return found;
}

static Finiteness examine(const char *name, PyObject *result) {
    if (result == Py_None || (name != NULL && strstr(name, "empty") != NULL)) { /* Whose memory is not initialised. */
        return FINITE;
    }
    Finiteness found = examine_buffer(result);
    if (found != NOT_EXAMINED || (!scribe_wants_operations() && breakpoints_enabled_count(BREAKPOINT_NAN) == 0)) {
        return found;
    }
    int kinds = value_non_finite(result);
    return (kinds & VALUE_HAS_NAN ? HAS_NAN : 0) | (kinds & VALUE_HAS_INFINITY ? HAS_INFINITY : 0);
}

static void on_operation(Translation *translation, const char *name, PyObject *result) {
    Take *take = scribe_enter(translation);
    if (take != NULL) {
        if (native_catch_up(take)) {
            Register number = register_of(translation->recording, result);
            const Segment *segment = translation->recording->segment;
            const Node *node = &segment->nodes.items[number];
            if (node->is_array && (!node->from_statement || node->maker + 1U != segment->statements.count)) {
                summary_refresh(result); /* An operation in place may have changed its shape. */
            }
            write_operation(name, summarise(result, SLOT_DEPTH), examine(name, result));
        }
        scribe_leave();
    }
}

static void on_segment_began(Translation *translation) {
    Take *take = scribe_enter(translation);
    if (take != NULL) {
        begin_graph(take, true);
        take->after_hit = false;
        if (scribe.take == take) {
            scribe_end_scene();
        }
        scribe_leave();
    }
}

static void write_segment(Take *take, Segment *segment, Segment *cached) {
    OWNED end = graph_ending((PyObject *)segment);
    GraphFacts facts = {.place = row_place(scribe.dropping ? (Site){0} : segment->start),
                        .operations = segment->operation_count,
                        .seconds = segment->seconds,
                        .is_new = cached == segment,
                        .repeats = cached == NULL || cached == segment ? 0 : number_in_note(cached)};
    graph_count_parts((PyObject *)segment, &facts.guards, &facts.effects);
    facts.name = text_format("SIR_%d", segment->number);
    facts.end = bytes_of(end);
    write_graph(take, &facts);
}

static void on_segment_ended(Translation *translation, PyObject *graph) {
    PyObject *raised = PyErr_GetRaisedException();
    Take *take = scribe_enter(translation);
    if (take != NULL) {
        Segment *cached = (Segment *)graph;
        if (take->graph == 0) {
            begin_graph(take, false);
        }
        take->growth = 0; /* Its exit has been made. */
        (void)native_catch_up(take);
        if (scribe.top != NULL && scribe.top->touched != NULL) {
            refresh_touched(scribe.top, frame_visible(translation_frame(translation)), true);
        }
        write_segment(take, translation->recording->segment, cached);
        if (cached != NULL && take->is_whole && number_in_note(cached) == 0) {
            cached->follower_note = (uint64_t)scribe.generation << 32 | (uint32_t)take->graph;
        }
        scribe_leave();
    }
    PyErr_SetRaisedException(raised);
}

static bool knows(PyObject *graph) {
    return number_in_note((Segment *)graph) != 0 || scribe.takes == NULL || scribe.dropping;
}

static void on_replayed(Translation *translation, PyObject *graph) {
    Take *take = scribe_enter(translation);
    if (take == NULL) {
        return;
    }
    write_hit(take, number_in_note((Segment *)graph));
    Frame *frame = frame_visible(translation_frame(translation));
    if (frame != NULL && ((Segment *)graph)->pause.kind != PAUSE_CUT) {
        frame->follower_instruction = frame->current;
        frame->follower_line = -1;
    }
    scribe_leave();
}

void scribe_follow_native(bool follow) {
    static const Follower follower_of_ours = {on_instruction,   on_operation, on_segment_began,
                                              on_segment_ended, knows,        on_replayed};
    translator_follow(follow ? &follower_of_ours : NULL);
}
