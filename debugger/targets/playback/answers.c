/* debugger/targets/playback/answers.c: the answers of a TargetType that cover a whole recording. */
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/playback/walk.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"

/* Returns the list under `member` in the row that `table` has for `key`, borrowed. `row` is added if there is none.
 * Steals `key` and `row`. */
static PyObject *list_in(PyObject *table, PyObject *key, PyObject *row, const char *member) {
    OWNED own_key = key;
    OWNED own_row = row;
    return own_key && own_row ? field(PyDict_SetDefault(table, own_key, own_row), member) : NULL;
}

/* A recording does not name cache entries, so graphs are grouped by the place where they start. */
PyObject *playback_caches(void) {
    Playback *playback = walk_has_recording() ? walk_playback() : NULL;
    OWNED functions = PyDict_New();
    OWNED starts = functions ? PyDict_New() : NULL;
    for (uint32_t index = 0; starts != NULL && playback != NULL && index < playback->counted_items; index++) {
        const Item *item = &playback->items.items[index];
        OWNED outline = item->kind == ITEM_GRAPH ? graph_outline(playback, item->index) : NULL;
        if (item->kind != ITEM_GRAPH) {
            continue;
        }
        const RecordedCall *call = &playback->calls.items[item->call];
        PyObject *name = call->routine == NOWHERE ? playback_call_name(playback, call)
                                                  : recorded_routine(playback, call->routine)->qualified_name;
        PyObject *entries = outline ? list_in(functions, Py_BuildValue("(IO)", call->routine, name),
                                              Py_BuildValue("{sOs[]}", "function", name, "entries"), "entries")
                                    : NULL;
        OWNED key = entries ? Py_BuildValue("(IOOOO)", call->routine, name, or_none(field(outline, "file")),
                                            or_none(field(outline, "line")), or_none(field(outline, "offset")))
                            : NULL;
        bool is_new = key != NULL && PyDict_GetItem(starts, key) == NULL;
        PyObject *graphs = key && field_set(outline, "graphs", PyList_New(0)) == 0
                               ? list_in(starts, Py_NewRef(key), Py_NewRef(outline), "graphs")
                               : NULL;
        if (graphs == NULL || list_add(graphs, graph_view(playback, item->index, NOWHERE, 0)) < 0 ||
            (is_new && list_add(entries, Py_NewRef(outline)) < 0)) {
            return NULL;
        }
    }
    return starts ? PyDict_Values(functions) : NULL;
}

static void count_detail(Playback *playback, uint32_t detail_record, uint32_t end, uint64_t **counts) {
    const Scene *scene = scene_of(playback, detail_record);
    const uint32_t *starts = &scene->starts.items[detail_record - scene->first];
    for (uint32_t index = starts[0]; index < Py_MIN(starts[1], end); index++) {
        const StopPoint *point = &scene->points.items[index];
        uint32_t routine = point->kind == POINT_STEP ? scene->frames.items[point->frame].routine : 0;
        int count = recorded_routine(playback, routine)->instruction_count;
        if (point->index < count) {
            counts[routine] = counts[routine] ? counts[routine] : allocate(count, sizeof **counts);
            counts[routine][point->index]++;
        }
    }
}

PyObject *playback_opcode_counts(void) {
    Playback *playback = walk_has_recording() ? walk_playback() : NULL;
    PyObject *rows = PyList_New(0);
    if (playback == NULL) {
        return rows;
    }
    uint64_t **counts = allocate(playback->routines.count, sizeof *counts);
    for (uint32_t index = 0; index <= playback->counted_items && index < playback->items.count; index++) {
        if (playback->items.items[index].kind == ITEM_DETAIL &&
            (index < playback->counted_items || index == playback->cursor.item)) {
            count_detail(playback, playback->items.items[index].index,
                         index < playback->counted_items ? NOWHERE : playback->cursor.point, counts);
        }
    }
    for (uint32_t routine = 0; routine < playback->routines.count; routine++) {
        for (int index = 0; counts[routine] != NULL && index < recorded_routine(playback, routine)->instruction_count;
             index++) {
            if (counts[routine][index] > 0) {
                (void)list_add(
                    rows,
                    Py_BuildValue("(NK)", string_from(recorded_routine(playback, routine)->instructions[index].opname),
                                  (unsigned long long)counts[routine][index]));
            }
        }
        free(counts[routine]);
    }
    free(counts);
    return rows;
}

PyObject *playback_reasons(void) {
    Playback *playback = walk_playback();
    OWNED reasons = PyDict_New();
    for (uint32_t index = 0; reasons != NULL && playback != NULL && index < playback->events.count; index++) {
        const RecordedEvent *event = &playback->events.items[index];
        const char *kind = event_kind_names[playback->texts.items[event->text].kind];
        if (!event->is_cached && field_set(reasons, recorded_reason(playback, index), string_from(kind)) < 0) {
            PyErr_Clear();
        }
    }
    return Py_XNewRef(reasons);
}
