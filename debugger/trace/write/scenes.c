/* debugger/trace/write/scenes.c: writes scenes, and the frames and graphs in them. */
#include "debugger/trace/write/stream.h"

/* ---- Scenes and frames ---- */

static void drop_mirror(void) {
    Mirror *mirror = &scribe.mirrors[--scribe.mirror_count];
    scribe.top = scribe.mirror_count > 0 ? mirror - 1 : NULL;
    if (mirror->holds_touched) {
        Py_DECREF(mirror->touched);
    }
    Py_CLEAR(mirror->glance);
}

void scribe_end_scene(void) {
    scribe.take = NULL;
    while (scribe.mirror_count > 0) {
        drop_mirror();
    }
    summaries_end();
}

bool scribe_scene(Take *take, uint64_t graph) {
    if (scribe.take == take && scribe.graph == graph && spool_unpacked_size() < scribe.scene_end && !spool.failed) {
        return true;
    }
    scribe_end_scene();
    uint64_t size = spool_size(), detail_limit = spool.limit - spool.limit / 8;
    if ((scribe.dropping |= !scribe_has_room() || size >= detail_limit)) {
        return false;
    }
    if (size >= scribe_stream.definitions_end && spool.folder != NULL) {
        scribe_stream.definitions_end = size + Py_MAX(spool.slice_size, (uint64_t)LEAST_DEFINITION_LIFE);
        table_clear(&scribe_stream.event_texts);
        definitions_expire();
    }
    scribe.take = take;
    scribe.scene++;
    scribe.graph = graph;
    scribe.scene_end = Py_MIN(size + SCENE_SIZE, detail_limit) + spool.saved;
    take->after_hit = false;
    field_put_number(&scribe.fields, take->number);
    field_put_number(&scribe.fields, graph);
    spool_record(RECORD_SCENE, &scribe.fields);
    return true;
}

void scribe_extend_scene(uint64_t size) {
    scribe.scene_end = Py_MIN(scribe.scene_end + size, spool.limit - spool.limit / 8 + spool.saved);
}

static void make_room_for_mirror(void) {
    scribe.mirror_capacity = 2 * scribe.mirror_capacity + 16;
    scribe.mirrors = reallocate(scribe.mirrors, scribe.mirror_capacity, sizeof(Mirror));
    memset(scribe.mirrors + scribe.mirror_count, 0, (scribe.mirror_capacity - scribe.mirror_count) * sizeof(Mirror));
}

Mirror *mirror_enter(Routine *routine, uint64_t serial, int depth, int index, int last, int last_line) {
    if (!scene_has_routine(routine)) {
        (void)routine_number(routine);
        routine->scene = scribe.scene;
    }
    if (scribe.mirror_count == scribe.mirror_capacity) {
        make_room_for_mirror();
    }
    Mirror *mirror = scribe.top = &scribe.mirrors[scribe.mirror_count++];
    *mirror = (Mirror){serial,
                       depth,
                       index,
                       last == FRAME_BEGINS ? index - 1 : last,
                       .routine = routine,
                       .capacity = mirror->capacity,
                       .slots = mirror->slots};
    uint8_t *at = spool_room(1 + 5 * LONGEST_NUMBER);
    *at++ = last == FRAME_BEGINS ? ENTRY_BEGIN : ENTRY_ENTER;
    at = put_number(put_number(put_number(at, routine->recorded_as), depth), index);
    spool.at = last == FRAME_BEGINS ? at : put_number(put_number(at, last + 1), last_line + 1);
    return mirror;
}

void mirror_leave(void) {
    drop_mirror();
    spool_entry(ENTRY_LEAVE, 0, 0, 0, 0);
}

void mirror_write_slots(uint32_t pops, const Slot *pushed, uint32_t count) {
    if (pops > 0) {
        spool_entry(ENTRY_POP, 1, pops, 0, 0);
    }
    for (uint32_t index = 0; index < count; index++) {
        spool_entry(ENTRY_PUSH, 1, pushed[index].reference, 0, 0);
    }
}

void mirror_write_step(Mirror *mirror, uint32_t pops, const Slot *pushed, uint32_t count, int index, bool entering) {
    if (pops > MOST_STEP_POPS || count > MOST_STEP_PUSHES) {
        uint32_t early = count - Py_MIN(count, MOST_STEP_PUSHES);
        mirror_write_slots(pops, pushed, early);
        pushed += early;
        count -= early;
        pops = 0;
    }
    uint8_t *at = spool_room(LONGEST_STEP);
    if (entering || index != mirror->last + 1) {
        *at++ = entering ? ENTRY_FIRST : ENTRY_JUMP;
        at = put_number(at, index);
    }
    *at++ = (uint8_t)(ENTRY_STEP | pops << 4 | count);
    for (uint32_t each = 0; each < count; each++) {
        at = put_number(at, pushed[each].reference);
    }
    spool.at = at;
    spool.count++;
    mirror->index = mirror->last = index;
}

void mirror_move(int index) {
    if (scribe.top->index != index) {
        scribe.top->index = index;
        spool_entry(ENTRY_AT, 1, index, 0, 0);
    }
}

/* ---- Graphs ---- */

void write_row(RowKind kind, uint32_t key, RowPlace place, const char *bytes, const size_t *ends, int count) {
    size_t size = Py_MIN(count > 0 ? ends[count - 1] : 0, (size_t)count * LONGEST_ROW_FIELD);
    uint8_t *at = spool_begin_entry(ENTRY_ROW, size + (size_t)(5 + count) * LONGEST_NUMBER);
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
    spool_end_entry(at);
    spool.count |= COUNT_HAS_ROWS;
}

void write_graph_name(const char *name, uint64_t place, int line) {
    size_t length = strnlen(name, LONGEST_ROW_FIELD);
    uint8_t *at = spool_begin_entry(ENTRY_GRAPH_NAME, length + 2UL * LONGEST_NUMBER);
    at = put_number(put_number(at, place), line + 1);
    memcpy(at, name, length);
    spool_end_entry(at + length);
    spool.count |= COUNT_HAS_ROWS;
}

void write_operation(const char *name, Reference result, Finiteness finiteness) {
    spool_entry(ENTRY_OPERATION, 3, summarise_text(name ? name : ""), result, finiteness);
}

void put_numbers(const uint64_t *numbers, size_t count) {
    uint8_t bytes[12 * LONGEST_NUMBER], *end = bytes;
    for (size_t index = 0; index < count; index++) {
        end = put_number(end, numbers[index]);
    }
    buffer_append(&scribe.fields, (char *)bytes, end - bytes);
}

void write_graph(Take *take, const GraphFacts *facts) {
    if (scribe_has_room()) {
        PUT_NUMBERS(take->number, scribe_time(), take->graph, facts->is_new, facts->repeats,
                    (uint64_t)(facts->seconds * 1e9), facts->place.routine, facts->place.line + 1,
                    facts->place.offset + 1, facts->operations + 1, facts->guards + 1, facts->effects + 1);
        field_put_text(&scribe.fields, facts->name);
        Slice end = scribe_mask(slice_of(facts->end), TEXT_IS_PROSE);
        field_put_bytes(&scribe.fields, end.start, end.length);
        spool_record(RECORD_GRAPH, &scribe.fields);
    }
}

void write_hit(Take *take, uint64_t graph, const HitValues *values) {
    if (scribe.take == take) {
        scribe_end_scene();
    }
    take->after_hit = true;
    if (scribe_has_room()) {
        PUT_NUMBERS(take->number, scribe_time(), graph);
        if (values != NULL && values->fields.length < LONGEST_RECORD / 2) {
            field_put_number(&scribe.fields, values->count);
            buffer_append(&scribe.fields, values->count > 0 ? values->fields.bytes : "", values->fields.length);
        }
        spool_record(RECORD_HIT, &scribe.fields);
    }
}
