/* debugger/commands/playback_info.c: what can be said of a recording as a whole. */
#include "debugger/commands/commands.h"
#include "debugger/reports/opcode_counts.h"
#include "debugger/support/console.h"
#include "debugger/target/show.h"
#include "debugger/targets/playback/walk.h"
#include "debugger/trace/read/reader.h"

int run_info_recording(const char *arguments) {
    OWNED facts = replay_is_open() ? playback_facts(replay_playback()) : NULL;
    if (facts == NULL) {
        return replay_is_open() ? -1 : replay_show_position();
    }
    say("%s: %s, %s and %s, in %s.\n", field_text(facts, "path"),
        text_count(field_number(facts, "instructions"), "instruction"),
        text_count(field_number(facts, "events"), "event"), text_count(field_number(facts, "steps"), "step"),
        text_count(field_number(facts, "bytes"), "byte"));
    if (field(facts, "python") != NULL) {
        say("Recorded by sotdb %s on Python %s", field_text(facts, "sotdb"), field_text(facts, "python"));
        PyObject *name, *version;
        for (Py_ssize_t position = 0; PyDict_Next(field(facts, "packages"), &position, &name, &version);) {
            say(", %s %s", text_of(name), text_of(version));
        }
        say(".\nProcess %ld on %s%s%s: %s\n", field_number(facts, "pid"), field_text(facts, "host"),
            field(facts, "rank") ? ", rank " : "", field_text(facts, "rank"), text_join(field(facts, "argv"), " "));
    }
    PyObject *problems = field(facts, "problems");
    FOR_EACH(problem, problems) {
        say("%s\n", text_of(problem));
    }
    if (field_number(facts, "unknown_records") > 0) {
        say("Skipped %s of kinds that this sotdb does not know.\n",
            text_count(field_number(facts, "unknown_records"), "record"));
    }
    return replay_show_position();
}

int run_info_steps(const char *arguments) {
    int limit = INT_MAX;
    if (!replay_is_open() || parse_count(arguments, 1, &limit) < 0) {
        return replay_is_open() ? -1 : fail("only a recording lists its steps; make one with --record");
    }
    Playback *playback = replay_playback();
    StepTotals *totals = playback_step_totals(playback);
    say("Step     Time  Instructions  Graphs  Hits  Breaks  Misses  Function\n");
    for (uint32_t index = playback->steps.count - Py_MIN(playback->steps.count, (uint32_t)limit);
         index < playback->steps.count; index++) {
        TEXT_SCOPE;
        const RecordedStep *step = &playback->steps.items[index];
        const StepTotals *row = &totals[index];
        say("%-4u %8s  %12llu  %6ld  %4ld  %6ld  %6ld  %s%s\n", index + 1,
            step->ended ? text_format("%.1f ms", seconds_of(step->ended - step->began) * 1000) : "",
            (unsigned long long)row->instructions, row->graphs, row->hits, row->breaks, row->misses,
            step->call == NOWHERE ? "(nothing translated)"
                                  : text_of(playback_call_name(playback, &playback->calls.items[step->call])),
            step->is_finished ? "" : " (never returned)");
    }
    free(totals);
    return 0;
}

int replay_show_threads(void) {
    Playback *playback = replay_playback();
    const Item *item = control_stop() ? cursor_item(playback) : NULL;
    for (uint32_t index = 0; index < playback->threads.count; index++) {
        bool is_current = item != NULL && playback->calls.items[item->call].thread == index;
        say("%c %-3u %-24s %s", is_current ? '*' : ' ', index + 1,
            text_of(name_at(playback, playback->threads.items[index].name)), is_current ? "stopped" : "recorded");
        TargetFrame frame;
        if (is_current && control_stop()->target->type->frame(control_stop()->target, 0, &frame) > 0) {
            say(" in ");
            show_frame_heading(&frame);
        }
        say("\n");
    }
    return 0;
}

/* Borrowed. The list under `member` in the row that `table` has for `key`, which is first made from `row`. Steals both.
 */
static PyObject *list_in(PyObject *table, PyObject *key, PyObject *row, const char *member) {
    OWNED own_key = key;
    OWNED own_row = row;
    return own_key && own_row ? field(PyDict_SetDefault(table, own_key, own_row), member) : NULL;
}

/* A graph's entry is known by the place where it starts. */
PyObject *replay_caches(void) {
    Playback *playback = replay_is_open() ? replay_playback() : NULL;
    OWNED functions = PyDict_New();
    OWNED starts = functions ? PyDict_New() : NULL;
    for (uint32_t index = 0; starts != NULL && playback != NULL && index < playback->tallied; index++) {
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

static void count_piece(Playback *playback, uint32_t piece, uint32_t end, uint64_t **counts) {
    const Scene *scene = scene_of(playback, piece);
    const uint32_t *starts = &scene->starts.items[piece - scene->first];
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

PyObject *replay_opcode_counts(void) {
    Playback *playback = replay_is_open() ? replay_playback() : NULL;
    PyObject *rows = PyList_New(0);
    if (playback == NULL) {
        return rows;
    }
    uint64_t **counts = allocate(playback->routines.count, sizeof *counts);
    for (uint32_t index = 0; index <= playback->tallied && index < playback->items.count; index++) {
        if (playback->items.items[index].kind == ITEM_PIECE &&
            (index < playback->tallied || index == playback->cursor.item)) {
            count_piece(playback, playback->items.items[index].index,
                        index < playback->tallied ? NOWHERE : playback->cursor.point, counts);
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

PyObject *replay_reasons(void) {
    Playback *playback = replay_playback();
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
