/* debugger/trace/write/follow_target.c: records a translator other than our own, through debugger/target/target.h.
 *
 * Such a translator does not say what an instruction has changed. So at each step the writer asks for a snapshot of the
 * frame and of the graph, compares them with those that it wrote last, and writes the difference. Asking is slow, so
 * the last instruction's opcode decides how much is asked for. */
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/definitions.h"
#include "debugger/trace/write/following.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshots.h"
#include "debugger/trace/write/writer.h"

/* What an instruction may have changed, besides the top of the stack. */
typedef enum { CHANGED_NOTHING, CHANGED_FRAME, CHANGED_OPERANDS, CHANGED_ANYTHING } ChangedPart;

static ChangedPart part_changed_by(const RoutineInstruction *instruction) {
    if (instruction->traits & OPCODE_ONLY_MOVES) {
        return CHANGED_NOTHING;
    }
    if (instruction->traits & OPCODE_WRITES_OBJECT) {
        return CHANGED_ANYTHING;
    }
    bool is_in_place = strstr(instruction->operand, "=)") != NULL;
    return instruction->traits & OPCODE_CALLS || is_in_place ? CHANGED_OPERANDS : CHANGED_FRAME;
}

/* ---- The graph ---- */

/* `OpenTranslation.parts` is a list. At each RowKind it has the rows as last written, and at PART_GRAPH the graph that
 * they came from. */
enum { PART_GRAPH = ROW_KIND_COUNT };

/* Like bytes_of() for a field of `row`, but mostly without a copy, so the result lasts no longer than the row. */
static const char *field_bytes(PyObject *row, const char *name) {
    PyObject *string = field(row, name);
    return string && PyUnicode_Check(string) && PyUnicode_IS_ASCII(string) ? PyUnicode_DATA(string) : bytes_of(string);
}

/* Adds a guard's source and text, shortened by markers: sources are long and mostly start alike, and a guard's text
 * mostly contains its source. */
static void add_guard_fields(Buffer *bytes, size_t *ends, PyObject *row, PyObject *previous_source) {
    const char *source = field_bytes(row, "source"), *earlier = bytes_of(previous_source);
    const char *text = field_bytes(row, "text");
    size_t shared = 0, length = strlen(source);
    while (shared < LONGEST_ROW_FIELD / 2 && source[shared] != '\0' && source[shared] == earlier[shared]) {
        shared++;
    }
    if (shared > 0) {
        buffer_append(bytes, (char[]){WORD_SAME_START}, 1);
        field_put_number(bytes, shared);
    }
    buffer_append(bytes, source + shared, length - shared);
    ends[0] = bytes->length;
    for (const char *found; length > 1 && (found = strstr(text, source)) != NULL; text = found + length) {
        buffer_append(bytes, text, found - text);
        buffer_append(bytes, (char[]){WORD_OWN_SOURCE}, 1);
    }
    buffer_add(bytes, text);
    ends[1] = bytes->length;
}

static void write_dict_row(RowKind kind, PyObject *rows, Py_ssize_t index) {
    static const char *const fields[][MOST_ROW_FIELDS + 1] = {[ROW_INPUT] = {"source", "symbol", "type"},
                                                              [ROW_STATEMENT] = {"text", "name", "symbol", "type"},
                                                              [ROW_SIZE] = {SIZE_ROW_KEYS},
                                                              [ROW_CONSTRAINT] = {CONSTRAINT_ROW_KEYS}};
    static Buffer bytes;
    OWNED row = secrets_mask_data(item_at(rows, index));
    size_t ends[MOST_ROW_FIELDS];
    int count = 0;
    RowPlace place = {place_number(field(row, "file"), field(row, "function")), (int)field_number(row, "line"),
                      kind == ROW_STATEMENT ? (int)field_number(row, "offset") : -1};
    bytes.length = 0;
    if (row != NULL && kind == ROW_GUARD) {
        OWNED previous = secrets_mask_data(field(item_at(rows, index - 1), "source"));
        add_guard_fields(&bytes, ends, row, previous);
        count = 2;
    }
    for (; row != NULL && kind != ROW_GUARD && fields[kind][count] != NULL; ends[count++] = bytes.length) {
        buffer_add(&bytes, field_bytes(row, fields[kind][count]));
    }
    writer_absorb();
    write_row(kind, (uint32_t)index, place, bytes.bytes, ends, count);
}

static bool is_equal(PyObject *one, PyObject *other) {
    return one == other || (one != NULL && other != NULL && PyObject_RichCompareBool(one, other, Py_EQ) == 1);
}

/* Whether a changed row gives an array another type, or renames one that is older than the innermost frame. */
static bool may_show_in_a_caller(RowKind kind, Py_ssize_t key, PyObject *row, PyObject *old) {
    bool is_older = kind == ROW_STATEMENT && trace_writer.top != NULL && key < trace_writer.top->older_statements;
    return !is_equal(field(row, "type"), field(old, "type")) ||
           (is_older && !is_equal(field(row, "symbol"), field(old, "symbol")));
}

/* Whether two rows agree in the fields that are written. Other fields come and go as the graph is finished. */
static bool is_written_alike(PyObject *row, PyObject *old) {
    static const char *const names[] = {"text",   "symbol", "type",     "source", "name",
                                        "offset", "line",   "function", "file",   "range"};
    if (row == old || row == NULL || old == NULL) {
        return row == old;
    }
    for (size_t index = 0; index < COUNT_OF(names); index++) {
        if (!is_equal(field(row, names[index]), field(old, names[index]))) {
            return false;
        }
    }
    return true;
}

/* Writes the rows that differ from those last written; the first `kept` are known not to. A guard is also written again
 * when the source of the guard before it changes, since its own source may refer to the start of that one. */
static void write_changed_rows(OpenTranslation *ongoing, RowKind kind, PyObject *rows, Py_ssize_t kept) {
    PyObject *written = item_at(ongoing->parts, kind);
    Py_ssize_t count = length_of(rows), had = length_of(written), key = Py_MIN(kept, Py_MIN(count, had));
    if (key == count && key == had) {
        return;
    }
    for (bool follows_change = false; key < Py_MAX(count, had); key++) {
        PyObject *row = item_at(rows, key), *old = item_at(written, key);
        bool is_changed = !is_written_alike(row, old);
        if (is_changed || follows_change) {
            write_dict_row(kind, rows, key);
        }
        ongoing->has_changed_array |= is_changed && row && old && may_show_in_a_caller(kind, key, row, old);
        follows_change =
            is_changed && kind == ROW_GUARD && key + 1 < had && !is_equal(field(row, "source"), field(old, "source"));
        if (row != NULL && row != old) {
            (void)(old ? PyList_SetItem(written, key, Py_NewRef(row)) : PyList_Append(written, row));
        }
    }
    (void)PyList_SetSlice(written, count, PY_SSIZE_T_MAX, NULL);
    writer_absorb();
}

/* Writes what is new in `graph`, which is plain data. The adapter may change the graph's lists later, and then passes a
 * new dict; rows never change. For "kept", see Reader.snapshot_graph in python/sotdb/adapters/_common.py. */
static void follow_graph(OpenTranslation *ongoing, PyObject *graph) {
    static const char *const names[PART_GRAPH] = {[ROW_INPUT] = "inputs",
                                                  [ROW_STATEMENT] = "statements",
                                                  [ROW_GUARD] = "guards",
                                                  [ROW_SIZE] = "sizes",
                                                  [ROW_CONSTRAINT] = "constraints"};
    PyObject *last = item_at(ongoing->parts, PART_GRAPH);
    if (graph == NULL || graph == last || !PyDict_Check(graph)) {
        return;
    }
    if (ongoing->parts == NULL && (ongoing->parts = Py_BuildValue("[[][][][][][][]O]", Py_None)) == NULL) {
        writer_absorb();
        return;
    }
    uint64_t size = slices_unpacked_size();
    PyObject *kept = last != NULL ? field(graph, "kept") : NULL;
    if (kept == NULL && !is_equal(field(graph, "name"), field(last, "name"))) {
        uint64_t place = place_number(field(graph, "file"), field(graph, "function"));
        write_graph_name(bytes_of(field(graph, "name")), place, (int)field_number(graph, "line"));
    }
    for (RowKind kind = 0; kind < COUNT_OF(names); kind++) {
        PyObject *count = names[kind] ? field(kept, names[kind]) : NULL;
        if (names[kind] != NULL && (kept == NULL || count != NULL)) {
            write_changed_rows(ongoing, kind, field(graph, names[kind]), Py_MAX(number_of(count), 0));
        }
    }
    (void)PyList_SetItem(ongoing->parts, PART_GRAPH, Py_NewRef(graph));
    writer_extend_scene(slices_unpacked_size() - size);
}

static bool enter_scene(OpenTranslation *ongoing) {
    ongoing->graph = ongoing->graph ? ongoing->graph : ++trace_writer.graph_count;
    bool is_new = trace_writer.ongoing != ongoing;
    if (!writer_scene(ongoing, ongoing->graph)) {
        return false;
    }
    if (is_new) { /* Loads the array libraries, by which snapshots tell arrays from other objects. */
        Py_XDECREF(target_array_type(Py_None));
        (void)libraries_refresh();
        writer_absorb();
    }
    snapshots_begin(NULL, &ongoing->target);
    return true;
}

static void follow_current_graph(OpenTranslation *ongoing) {
    Target *target = &ongoing->target;
    OWNED graph = target->type->snapshot_graph ? target->type->snapshot_graph(target) : NULL;
    writer_absorb();
    follow_graph(ongoing, graph);
}

/* ---- Frames ---- */

static PyObject *snapshot_frame_at(Target *target, const Code *code, int level, bool afresh) {
    PyObject *snapshot = code ? target->type->snapshot_frame(target, level, afresh) : NULL;
    writer_absorb();
    return snapshot;
}

/* The value in slot `index` of a frame's snapshot, which is (locals, stack). Borrowed, or NULL. */
static PyObject *value_in_slot(PyObject *snapshot_frame, const Code *code, uint32_t index) {
    PyObject *locals = item_at(snapshot_frame, 0);
    if (index >= (uint32_t)code->local_count) {
        return item_at(item_at(snapshot_frame, 1), index - code->local_count);
    }
    return locals != NULL ? PyDict_GetItem(locals, item_at(code->local_names, index)) : NULL;
}

/* Whether a slot needs no new snapshot. Identity is not enough for a real array, which may have got a symbol. */
static bool is_as_written(const Slot *slot, PyObject *value, bool may_be_renamed) {
    return slot->object == value &&
           (!may_be_renamed || value == NULL || library_nature(Py_TYPE(value)) != NATURE_ARRAY);
}

/* Updates the innermost written frame from the target's frame at `level`, and writes the locals that changed. Returns
 * how many slots, from the bottom, need not be pushed again. */
static uint32_t follow_values(Target *target, int level, bool afresh) {
    WrittenFrame *written_frame = trace_writer.top;
    const Code *code = code_of(written_frame->routine->code);
    OWNED snapshot_frame = snapshot_frame_at(target, code, level, afresh);
    uint32_t local_count = code ? (uint32_t)code->local_count : 0, had = written_frame->count;
    uint32_t count = code ? local_count + (uint32_t)length_of(item_at(snapshot_frame, 1)) : 0,
             kept = Py_MIN(had, count);
    if (count > written_frame->capacity) {
        written_frame->capacity = count + 32;
        written_frame->slots = reallocate(written_frame->slots, written_frame->capacity, sizeof(Slot));
    }
    writer_learn(NULL, item_at(snapshot_frame, 0), 1);
    for (uint32_t index = 0; index < count; index++) {
        Slot *slot = &written_frame->slots[index];
        PyObject *value = value_in_slot(snapshot_frame, code, index);
        bool is_same = index < had && is_as_written(slot, value, afresh);
        Reference reference = is_same ? slot->reference : snapshot_value(value, SLOT_DEPTH);
        if (index < kept && reference != slot->reference && index < local_count) {
            slices_entry(ENTRY_SET, 2, index, reference, 0);
        } else if (index < kept && reference != slot->reference) {
            kept = index;
        }
        *slot = (Slot){value, reference};
    }
    written_frame->count = count;
    Py_XSETREF(written_frame->snapshot_frame, Py_XNewRef(snapshot_frame));
    return kept;
}

static int index_of(const TargetFrame *frame, int offset) {
    int index = offset < 0 ? -1 : routine_find(frame->routine, offset);
    writer_absorb();
    return index;
}

static int current_index(const TargetFrame *frame) {
    int index = index_of(frame, frame->offset);
    return index < 0 ? 0 : index;
}

static void write_frame_state(Target *target, int level, const TargetFrame *frame) {
    uint32_t had = trace_writer.top->count, kept = follow_values(target, level, true);
    written_frame_write_slots(had - kept, trace_writer.top->slots + kept, trace_writer.top->count - kept);
    written_frame_move(current_index(frame));
}

/* Writes frames as left and entered until the innermost written frame is the target's frame at `level`. `step` is NULL
 * if there is no such frame. Returns whether nothing had to be written. */
static bool sync_target_frames(Target *target, int level, const TargetStep *step) {
    const TargetFrame *frame = step ? &step->frame : NULL;
    int had = trace_writer.frame_count;
    while (trace_writer.top != NULL &&
           (frame == NULL || (trace_writer.top->depth >= frame->depth && trace_writer.top->serial != frame->serial))) {
        written_frame_leave();
    }
    if (frame == NULL || (trace_writer.top != NULL && trace_writer.top->serial == frame->serial)) {
        return had == trace_writer.frame_count;
    }
    TargetStep caller = {0};
    bool has_caller = level < MOST_FRAMES - 1 && target->type->frame(target, level + 1, &caller.frame) > 0;
    writer_absorb();
    caller.previous_offset = caller.frame.offset;
    caller.previous_line = caller.frame.line;
    (void)sync_target_frames(target, level + 1, has_caller ? &caller : NULL);
    if (has_caller) {
        write_frame_state(target, level + 1, &caller.frame);
    }
    bool is_new = !scene_has_routine(frame->routine);
    (void)written_frame_enter(frame->routine, frame->serial, frame->depth, current_index(frame),
                              index_of(frame, step->previous_offset), step->previous_line);
    trace_writer.top->older_statements = (uint32_t)length_of(item_at(trace_writer.ongoing->parts, ROW_STATEMENT));
    if (is_new) {
        OWNED globals = target->type->globals(target, level);
        writer_absorb();
        snapshot_globals(frame->routine, or_none(globals));
    }
    return false;
}

/* Whether the frame's last instruction was a call of something that is bound to a container, or an operator on one. */
static bool may_have_changed_a_container(const WrittenFrame *written_frame) {
    PyObject *stack = item_at(written_frame->snapshot_frame, 1);
    const RoutineInstruction *last = &written_frame->routine->instructions[written_frame->last];
    static const char *const changers[] = {"append", "extend",     "insert", "pop",     "remove", "clear",
                                           "update", "setdefault", "add",    "discard", "sort",   "reverse"};
    FOR_EACH(operand, stack) {
        bool is_attribute = target_is_placeholder(operand) && PyUnicode_IS_ASCII(operand) &&
                            text_starts(PyUnicode_DATA(operand), "<attribute ");
        for (size_t index = 0; is_attribute && index < COUNT_OF(changers); index++) {
            if (text_starts((const char *)PyUnicode_DATA(operand) + strlen("<attribute "), changers[index])) {
                return true;
            }
        }
    }
    return last->traits & OPCODE_IS_BINARY && PyList_Check(or_none(item_at(stack, length_of(stack) - 2)));
}

static bool holds_a_container(const WrittenFrame *written_frame) {
    for (uint32_t index = 0; index < written_frame->count; index++) {
        PyObject *value = or_none(written_frame->slots[index].object);
        if (PyList_Check(value) || PyDict_Check(value) || PySet_Check(value) || PyTuple_Check(value)) {
            return true;
        }
    }
    return false;
}

static bool is_up_to_date(Target *target, int level) {
    const WrittenFrame *written_frame = trace_writer.top - level;
    const Code *code = code_of(written_frame->routine->code);
    OWNED snapshot_frame = snapshot_frame_at(target, code, level, true);
    bool is_same =
        snapshot_frame != NULL && written_frame->count == code->local_count + length_of(item_at(snapshot_frame, 1));
    for (uint32_t index = 0; is_same && index < written_frame->count; index++) {
        const Slot *slot = &written_frame->slots[index];
        PyObject *value = value_in_slot(snapshot_frame, code, index);
        is_same = is_as_written(slot, value, true) || snapshot_value(value, SLOT_DEPTH) == slot->reference;
    }
    return is_same;
}

/* Leaves the written frames above the outermost caller whose variables show a change in place. Entries apply only to
 * the innermost frame, so this is how a caller is written again; the frames above it are then entered anew. Unless an
 * array has changed, the search starts at the first caller that holds a container. */
static void leave_down_to_changed_caller(Target *target, bool has_changed_array) {
    int level = trace_writer.frame_count - 1;
    while (level > 0 && !has_changed_array && !holds_a_container(trace_writer.top - level)) {
        level--;
    }
    while (level > 0 && is_up_to_date(target, level)) {
        level--;
    }
    for (; level > 0; level--) {
        written_frame_leave();
    }
}

void writer_step(Target *target, const TargetStep *step) {
    OpenTranslation *ongoing = trace_writer.dropping ? NULL : writer_enter(target->handle);
    if (ongoing == NULL || !enter_scene(ongoing)) {
        trace_writer.dropped_instructions += trace_writer.dropping;
        if (ongoing != NULL) {
            writer_leave();
        }
        return;
    }
    bool goes_on = trace_writer.top != NULL && trace_writer.top->serial == step->frame.serial;
    ChangedPart changed = CHANGED_FRAME;
    if (goes_on && trace_writer.top->last >= 0) {
        changed = part_changed_by(&trace_writer.top->routine->instructions[trace_writer.top->last]);
    }
    if (changed != CHANGED_NOTHING) {
        follow_current_graph(ongoing);
    }
    if ((goes_on && ongoing->has_changed_array) || changed == CHANGED_ANYTHING ||
        (changed == CHANGED_OPERANDS && may_have_changed_a_container(trace_writer.top))) {
        leave_down_to_changed_caller(target, ongoing->has_changed_array);
        ongoing->has_changed_array = false;
    }
    (void)sync_target_frames(target, 0, step);
    uint32_t had = trace_writer.top->count, kept = follow_values(target, 0, changed != CHANGED_NOTHING);
    written_frame_write_step(trace_writer.top, had - kept, trace_writer.top->slots + kept,
                             trace_writer.top->count - kept, current_index(&step->frame), step->entering);
    writer_leave();
}

bool target_catch_up(OpenTranslation *ongoing) {
    Target *target = &ongoing->target;
    if (!enter_scene(ongoing)) {
        return false;
    }
    TargetStep step = {.previous_offset = -1, .previous_line = -1};
    bool has_frame = target->type->frame(target, 0, &step.frame) > 0;
    writer_absorb();
    follow_current_graph(ongoing);
    (void)sync_target_frames(target, 0, has_frame ? &step : NULL);
    if (has_frame) {
        write_frame_state(target, 0, &step.frame);
    }
    return true;
}

void writer_operation(Target *target, const char *name) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing != NULL) {
        if (target_catch_up(ongoing)) {
            write_operation(name, REFERENCE_UNBOUND, NOT_EXAMINED);
        }
        writer_leave();
    }
}

void writer_constraint(Target *target, long index) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing != NULL) {
        if (target_catch_up(ongoing)) {
            slices_entry(ENTRY_CONSTRAINT, 1, index, 0, 0);
        }
        writer_leave();
    }
}

void writer_graph(Target *target, PyObject *graph) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing == NULL) {
        return;
    }
    if (enter_scene(ongoing)) {
        follow_graph(ongoing, graph);
    }
    GraphFacts facts = {
        .place = {trace_writer.dropping ? 0 : place_number(field(graph, "file"), field(graph, "function")),
                  (int)field_number(graph, "line"), 0},
        .operations = length_of(field(graph, "statements")),
        .guards = length_of(field(graph, "guards")),
        .effects = -1,
        .seconds = field_real(graph, "seconds"),
        .is_new = true};
    facts.name = bytes_of(field(graph, "name"));
    facts.end = bytes_of(field(graph, "end"));
    write_graph(ongoing, &facts);
    writer_leave();
}
