/* debugger/trace/write/scenes.c: writes scenes, and the frames and graphs in them. writer.h says what a scene is. */
#include "debugger/trace/write/scenes.h"

#include "debugger/support/memory.h"
#include "debugger/trace/write/definitions.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/stream.h"
#include "debugger/trace/write/value_snapshots.h"

/* ---- Scenes and frames ---- */

static void drop_written_frame(void) {
    WrittenFrame *written_frame = &trace_writer.written_frames[--trace_writer.frame_count];
    trace_writer.top = trace_writer.frame_count > 0 ? written_frame - 1 : NULL;
    if (written_frame->holds_touched) {
        Py_DECREF(written_frame->touched);
    }
    Py_CLEAR(written_frame->snapshot_frame);
}

void writer_end_scene(void) {
    trace_writer.ongoing = NULL;
    while (trace_writer.frame_count > 0) {
        drop_written_frame();
    }
    snapshots_end();
}

bool writer_scene(OpenTranslation *ongoing, uint64_t graph) {
    if (trace_writer.ongoing == ongoing && trace_writer.graph == graph &&
        slices_unpacked_size() < trace_writer.scene_end && !slice_writer.failed) {
        return true;
    }
    writer_end_scene();
    uint64_t size = slices_size(), detail_limit = slice_writer.limit - slice_writer.limit / 8;
    if ((trace_writer.dropping |= !writer_has_room() || size >= detail_limit)) {
        return false;
    }
    if (size >= writer_stream.definitions_end && slice_writer.folder != NULL) {
        writer_stream.definitions_end = size + Py_MAX(slice_writer.slice_size, (uint64_t)LEAST_DEFINITION_LIFE);
        table_clear(&writer_stream.event_texts);
        definitions_expire();
    }
    trace_writer.ongoing = ongoing;
    trace_writer.scene++;
    trace_writer.graph = graph;
    trace_writer.scene_end = Py_MIN(size + SCENE_SIZE, detail_limit) + slice_writer.saved;
    ongoing->after_hit = false;
    field_put_number(&trace_writer.fields, ongoing->number);
    field_put_number(&trace_writer.fields, graph);
    slices_record(RECORD_SCENE, &trace_writer.fields);
    return true;
}

void writer_extend_scene(uint64_t size) {
    trace_writer.scene_end =
        Py_MIN(trace_writer.scene_end + size, slice_writer.limit - slice_writer.limit / 8 + slice_writer.saved);
}

static void grow_written_frames(void) {
    trace_writer.frame_capacity = 2 * trace_writer.frame_capacity + 16;
    trace_writer.written_frames =
        reallocate(trace_writer.written_frames, trace_writer.frame_capacity, sizeof(WrittenFrame));
    memset(trace_writer.written_frames + trace_writer.frame_count, 0,
           (trace_writer.frame_capacity - trace_writer.frame_count) * sizeof(WrittenFrame));
}

WrittenFrame *written_frame_enter(Routine *routine, uint64_t serial, int depth, int index, int last, int last_line) {
    if (!scene_has_routine(routine)) {
        (void)routine_number(routine);
        routine->scene = trace_writer.scene;
    }
    if (trace_writer.frame_count == trace_writer.frame_capacity) {
        grow_written_frames();
    }
    WrittenFrame *written_frame = trace_writer.top = &trace_writer.written_frames[trace_writer.frame_count++];
    *written_frame = (WrittenFrame){serial,
                                    depth,
                                    index,
                                    last == FRAME_BEGINS ? index - 1 : last,
                                    .routine = routine,
                                    .capacity = written_frame->capacity,
                                    .slots = written_frame->slots};
    uint8_t *at = slices_room(1 + 5 * LONGEST_NUMBER);
    *at++ = last == FRAME_BEGINS ? ENTRY_BEGIN : ENTRY_ENTER;
    at = put_number(put_number(put_number(at, routine->recorded_as), depth), index);
    slice_writer.at = last == FRAME_BEGINS ? at : put_number(put_number(at, last + 1), last_line + 1);
    return written_frame;
}

void written_frame_leave(void) {
    drop_written_frame();
    slices_entry(ENTRY_LEAVE, 0, 0, 0, 0);
}

void written_frame_write_slots(uint32_t pops, const Slot *pushed, uint32_t count) {
    if (pops > 0) {
        slices_entry(ENTRY_POP, 1, pops, 0, 0);
    }
    for (uint32_t index = 0; index < count; index++) {
        slices_entry(ENTRY_PUSH, 1, pushed[index].reference, 0, 0);
    }
}

void written_frame_write_step(WrittenFrame *written_frame, uint32_t pops, const Slot *pushed, uint32_t count, int index,
                              bool entering) {
    if (pops > MOST_STEP_POPS || count > MOST_STEP_PUSHES) {
        uint32_t early = count - Py_MIN(count, MOST_STEP_PUSHES);
        written_frame_write_slots(pops, pushed, early);
        pushed += early;
        count -= early;
        pops = 0;
    }
    uint8_t *at = slices_room(LONGEST_STEP);
    if (entering || index != written_frame->last + 1) {
        *at++ = entering ? ENTRY_FIRST : ENTRY_JUMP;
        at = put_number(at, index);
    }
    *at++ = (uint8_t)(ENTRY_STEP | pops << 4 | count);
    for (uint32_t each = 0; each < count; each++) {
        at = put_number(at, pushed[each].reference);
    }
    slice_writer.at = at;
    slice_writer.count++;
    written_frame->index = written_frame->last = index;
}

void written_frame_move(int index) {
    if (trace_writer.top->index != index) {
        trace_writer.top->index = index;
        slices_entry(ENTRY_AT, 1, index, 0, 0);
    }
}

/* ---- Graphs ---- */

void write_row(RowKind kind, uint32_t key, RowPlace place, const char *bytes, const size_t *ends, int count) {
    size_t size = Py_MIN(count > 0 ? ends[count - 1] : 0, (size_t)count * LONGEST_ROW_FIELD);
    uint8_t *at = slices_begin_entry(ENTRY_ROW, size + (size_t)(5 + count) * LONGEST_NUMBER);
    *at++ = kind;
    at = put_number(put_number(put_number(at, key), place.routine), place.line + 1);
    at = kind == ROW_STATEMENT ? put_number(at, place.offset + 1) : at;
    for (size_t index = 0, start = 0; index < (size_t)count; start = ends[index++]) {
        size_t length = Py_MIN(ends[index] - start, (size_t)LONGEST_ROW_FIELD);
        at = put_number(at, length + 1);
        if (length > 0) {
            memcpy(at, bytes + start, length);
            at += length;
        }
    }
    slices_end_entry(at);
    slice_writer.count |= COUNT_HAS_ROWS;
}

void write_graph_name(const char *name, uint64_t place, int line) {
    size_t length = strnlen(name, LONGEST_ROW_FIELD);
    uint8_t *at = slices_begin_entry(ENTRY_GRAPH_NAME, length + 2UL * LONGEST_NUMBER);
    at = put_number(put_number(at, place), line + 1);
    memcpy(at, name, length);
    slices_end_entry(at + length);
    slice_writer.count |= COUNT_HAS_ROWS;
}

void write_operation(const char *name, Reference result, Finiteness finiteness) {
    slices_entry(ENTRY_OPERATION, 3, snapshot_text(name ? name : ""), result, finiteness);
}

void put_numbers(const uint64_t *numbers, size_t count) {
    uint8_t bytes[12 * LONGEST_NUMBER], *end = bytes;
    for (size_t index = 0; index < count; index++) {
        end = put_number(end, numbers[index]);
    }
    buffer_append(&trace_writer.fields, (char *)bytes, end - bytes);
}

void write_graph(OpenTranslation *ongoing, const GraphFacts *facts) {
    if (writer_has_room()) {
        PUT_NUMBERS(ongoing->number, writer_time(), ongoing->graph, facts->is_new, facts->repeats,
                    (uint64_t)(facts->seconds * 1e9), facts->place.routine, facts->place.line + 1,
                    facts->place.offset + 1, facts->operations + 1, facts->guards + 1, facts->effects + 1);
        field_put_text(&trace_writer.fields, facts->name);
        StringView end = writer_mask(view_of(facts->end), TEXT_IS_PROSE);
        field_put_bytes(&trace_writer.fields, end.start, end.length);
        slices_record(RECORD_GRAPH, &trace_writer.fields);
    }
}

void write_hit(OpenTranslation *ongoing, uint64_t graph, const HitValues *values) {
    if (trace_writer.ongoing == ongoing) {
        writer_end_scene();
    }
    ongoing->after_hit = true;
    if (writer_has_room()) {
        PUT_NUMBERS(ongoing->number, writer_time(), graph);
        if (values != NULL && values->fields.length < LONGEST_RECORD / 2) {
            field_put_number(&trace_writer.fields, values->count);
            buffer_append(&trace_writer.fields, values->count > 0 ? values->fields.bytes : "", values->fields.length);
        }
        slices_record(RECORD_HIT, &trace_writer.fields);
    }
}
