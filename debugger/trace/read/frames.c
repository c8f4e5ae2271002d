
#include "debugger/trace/read/frames.h"

#include "debugger/support/pydata.h"
#include "debugger/target/plain_graph.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"

/* One frame at the cursor's stop point. */
typedef struct {
    Scene *scene;
    const StopPoint *point;
    const SceneFrame *frame; /* NULL if there is none. */
    int index;
    uint32_t top;
} Spot;

static Spot spot_at(Playback *playback, int level) {
    Spot spot = {0};
    if ((spot.point = cursor_point(playback, &spot.scene)) == NULL) {
        return spot;
    }
    spot.index = spot.point->index;
    spot.top = spot.point->top;
    uint32_t frame = spot.point->frame;
    for (; frame != NOWHERE && level > 0; level--) {
        const SceneFrame *callee = &spot.scene->frames.items[frame];
        spot.index = callee->caller_index;
        spot.top = callee->base;
        frame = callee->caller;
    }
    spot.frame = frame == NOWHERE ? NULL : &spot.scene->frames.items[frame];
    return spot;
}

/* Describes a frame of a scene. A nested captured call counts as deeper than all the frames of the call around it. */
static void fill_frame(Playback *playback, const SceneFrame *frame, int index, TargetFrame *view) {
    Routine *routine = recorded_routine(playback, frame->routine);
    const RoutineInstruction *instruction = index < routine->instruction_count ? &routine->instructions[index] : NULL;
    uint32_t call = cursor_item(playback)->call;
    *view = (TargetFrame){.routine = routine,
                          .offset = instruction ? instruction->offset : 0,
                          .line = instruction ? instruction->span.line : -1,
                          .opname = instruction ? instruction->opname : "<lost>",
                          .depth = playback->calls.items[call].nesting * MOST_FRAMES + (int)frame->depth,
                          .serial = table_mix((uint64_t)call << 32 | frame->routine,
                                              playback->activations[frame->depth % COUNTED_DEPTHS])};
}

void view_step(Playback *playback, const Scene *scene, const StopPoint *point, TargetStep *step) {
    fill_frame(playback, &scene->frames.items[point->frame], point->index, &step->frame);
    const Routine *routine = step->frame.routine;
    bool has_previous = point->previous >= 0 && point->previous < routine->instruction_count;
    step->entering = point->entering;
    step->previous_offset = has_previous ? routine->instructions[point->previous].offset : -1;
    step->previous_line = point->previous_line;
}

static int recorded_frame(Target *target, int level, TargetFrame *view) {
    Spot spot = spot_at(target->handle, level);
    if (spot.frame != NULL) {
        fill_frame(target->handle, spot.frame, spot.index, view);
    }
    return spot.frame != NULL;
}

static PyObject *arguments_without_frame(Playback *playback, const Spot *spot) {
    bool has_them = spot->point != NULL && spot->point->kind == POINT_END;
    OWNED arguments = has_them ? recorded_value_for(playback, spot->point->other) : NULL;
    PyErr_Clear();
    return arguments && PyDict_CheckExact(arguments) ? PyDict_Copy(arguments) : PyDict_New();
}

static PyObject *recorded_locals(Target *target, int level) {
    Playback *playback = target->handle;
    Spot spot = spot_at(playback, level);
    if (spot.frame == NULL) {
        return arguments_without_frame(playback, &spot);
    }
    scene_go_to(spot.scene, spot.point);
    PyObject *names = recorded_routine(playback, spot.frame->routine)->local_names;
    OWNED locals = PyDict_New();
    for (uint32_t index = 0; locals != NULL && index < Py_MIN(length_of(names), spot.top - spot.frame->base); index++) {
        OWNED value = recorded_value_for_local(playback, spot.scene->stores[IN_SLOTS].items[spot.frame->base + index]);
        if (value == NULL ? PyErr_Occurred() != NULL : PyDict_SetItem(locals, item_at(names, index), value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(locals);
}

static uint32_t point_number(const Playback *playback, const Spot *spot) {
    return spot->point == &playback->hit_end ? spot->scene->points.count : spot->point - spot->scene->points.items;
}

/* The globals that the routines of the frame's file have named so far in the scene. */
static PyObject *recorded_globals(Target *target, int level) {
    Playback *playback = target->handle;
    Spot spot = spot_at(playback, level);
    OWNED globals = PyDict_New();
    for (uint32_t index = spot.frame ? spot.scene->globals.count : 0; globals != NULL && index-- > 0;) {
        const SceneGlobal *global = &spot.scene->globals.items[index];
        if (global->point > point_number(playback, &spot) || global->routine == NOWHERE ||
            recorded_routine(playback, global->routine)->file !=
                recorded_routine(playback, spot.frame->routine)->file) {
            continue;
        }
        scene_go_to(spot.scene, spot.point);
        OWNED name = string_of_bytes(scene_leaf(spot.scene, global->name));
        bool is_wanted = name != NULL && PyUnicode_CheckExact(name) && !text_starts(bytes_of(name), "__builtins__") &&
                         PyDict_GetItem(globals, name) == NULL;
        OWNED value = is_wanted ? recorded_value_for_global(playback, global) : NULL;
        if (name == NULL || (is_wanted && (value == NULL || PyDict_SetItem(globals, name, value) < 0))) {
            return NULL;
        }
    }
    return Py_XNewRef(globals);
}

static PyObject *recorded_stack(Target *target, int level) {
    Playback *playback = target->handle;
    Spot spot = spot_at(playback, level);
    OWNED stack = PyList_New(0);
    if (spot.frame == NULL) {
        return Py_XNewRef(stack);
    }
    scene_go_to(spot.scene, spot.point);
    Py_ssize_t local_count = length_of(recorded_routine(playback, spot.frame->routine)->local_names);
    for (Py_ssize_t slot = spot.frame->base + local_count; slot < spot.top; slot++) {
        if (list_add(stack, recorded_value_for(playback, spot.scene->stores[IN_SLOTS].items[slot])) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(stack);
}

static PyObject *recorded_symbol(Target *target, PyObject *value) {
    PyObject *symbols = ((Playback *)target->handle)->symbols;
    OWNED address = symbols ? PyLong_FromVoidPtr(value) : NULL;
    return Py_NewRef(or_none(item_at(address ? PyDict_GetItem(symbols, address) : NULL, 0)));
}

static PyObject *recorded_graph(Target *target) {
    Playback *playback = target->handle;
    const RecordedEvent *event = cursor_event(playback);
    Scene *scene;
    const StopPoint *point = cursor_point(playback, &scene);
    uint32_t graph = point ? playback->detail_records.items[playback->cursor.detail_record].graph : NOWHERE;
    bool is_finished = event != NULL && graph != NOWHERE && playback->graphs.items[graph].item <= event->item;
    if (event != NULL && event->graph != NOWHERE) {
        graph = event->graph;
        is_finished = true;
    }
    if (graph == NOWHERE) {
        Py_RETURN_NONE;
    }
    uint32_t detail_record = is_finished ? NOWHERE : playback->cursor.detail_record, offset = point ? point->offset : 0;
    Extent values;
    return cursor_hit(playback, &values) ? graph_view_in_hit(playback, graph, detail_record, offset, values)
                                         : graph_view(playback, graph, detail_record, offset);
}

static PyObject *recorded_origin(Target *target, PyObject *value) {
    OWNED symbol = recorded_symbol(target, value);
    OWNED graph = symbol != Py_None ? recorded_graph(target) : Py_NewRef(Py_None);
    if (graph == Py_None) {
        target_cannot(target->type, "the origin of a value that is not in the graph");
        return NULL;
    }
    OWNED parts = graph ? graph_view_part(graph, GRAPH_SUMMARY) : NULL;
    if (parts == NULL || field_set(parts, "statements", graph_view_part(graph, GRAPH_STATEMENTS)) < 0 ||
        field_set(parts, "guards", graph_view_part(graph, GRAPH_GUARDS)) < 0) {
        return NULL;
    }
    return plain_graph_origin(parts, symbol);
}

const TargetType playback_target_type = {
    .name = "replay",
    .frame = recorded_frame,
    .locals = recorded_locals,
    .globals = recorded_globals,
    .stack = recorded_stack,
    .symbol = recorded_symbol,
    .origin = recorded_origin,
    .graph = recorded_graph,
    .graph_part = graph_view_part,
};
