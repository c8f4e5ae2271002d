#include "debugger/targets/playback/stops.h"

#include "debugger/session/breakpoints.h"
#include "debugger/session/reports.h"
#include "debugger/session/size_expressions.h"
#include "debugger/session/watch.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/show.h"
#include "debugger/target/sizes.h"
#include "debugger/targets/playback/shown.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"

/* The state of one walk, from a stop to the next. */
static struct {
    Motion *motion;
    int direction;
    uint32_t call; /* The call in which the motion began, or NOWHERE. */
    bool needs_detail;
    /* The graph of the hit being walked through, while no breakpoint has matched in it; or NOWHERE. */
    uint32_t quiet_graph;
    uint32_t non_finite_call;
    bool said_unexamined;
    int non_finite; /* The kinds of value that `catch nan` has stopped for in `non_finite_call`. */
} walk;

void stops_begin_walk(Motion *motion, int direction) {
    static const BreakpointKind in_detail[] = {BREAKPOINT_LINE,      BREAKPOINT_FUNCTION, BREAKPOINT_OPCODE,
                                               BREAKPOINT_OPERATION, BREAKPOINT_WATCH,    BREAKPOINT_NAN,
                                               BREAKPOINT_SIZE,      BREAKPOINT_EXCEPTION};
    const Item *item = cursor_item(shown.playback);
    walk.motion = motion;
    walk.direction = direction;
    walk.call = item ? item->call : NOWHERE;
    walk.quiet_graph = NOWHERE;
    walk.needs_detail = walk.said_unexamined = false;
    for (size_t index = 0; index < COUNT_OF(in_detail); index++) {
        walk.needs_detail |= breakpoints_enabled_count(in_detail[index]) > 0;
    }
}

void stops_forget_non_finite(void) {
    walk.non_finite = 0;
}

void stops_start_watching(Target *target) {
    Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        if (breakpoint->request.kind == BREAKPOINT_WATCH) {
            Py_CLEAR(breakpoint->snapshots);
            watch_begin(breakpoint, target, 0);
        }
    }
}

/* The value that a stop point refers to, or NULL if there is none. */
static PyObject *value_of_point(Reference reference) {
    PyObject *value = reference == REFERENCE_UNBOUND ? NULL : recorded_value_for(shown.playback, reference);
    PyErr_Clear();
    return value;
}

/* Offers the session a stop at the cursor. Returns whether the session stopped. */
static bool visit(StopReason stop_reason, bool arrived) {
    Playback *playback = shown.playback;
    Scene *scene;
    const StopPoint *point = cursor_point(playback, &scene);
    const Item *item = cursor_item(playback);
    bool is_exception = point != NULL && point->kind == POINT_EXCEPTION;
    OWNED_TEXT note = text_copy(stop_reason.note);
    OWNED value = point != NULL && point->kind != POINT_STEP ? value_of_point(point->value) : NULL;
    OWNED_AS(EventRecord) event = item->kind == ITEM_EVENT ? recorded_event(playback, item->index) : NULL;
    if (event != NULL) {
        event->number += shown.first_event;
    }
    PyErr_Clear();
    stop_reason.note = note;
    Stop stop = {&shown.target, .event = event, .subject = is_exception ? NULL : value,
                 .exception = is_exception && value != NULL && PyExceptionInstance_Check(value) ? value : NULL,
                 .arrived = arrived};
    return control_visit(&stop, stop_reason);
}

void stops_force(const char *note, bool with_instruction) {
    OWNED_TEXT kept = text_copy(note);
    stops_start_watching(&shown.target);
    (void)visit((StopReason){.certain = true, .with_instruction = with_instruction, .note = kept}, true);
}

/* Tells the user, once in a walk, that `catch nan` has passed over results. */
static void say_unexamined(const char *which) {
    if (!walk.said_unexamined && breakpoints_enabled_count(BREAKPOINT_NAN) > 0) {
        walk.said_unexamined = true;
        complain("sotdb: the results of %s were not examined for NaNs, so 'catch nan' cannot see them. To examine them "
                 "all, record our own translator with SOTDB_RECORD_NAN=1.",
                 which);
    }
}

bool stops_may_be_in(Playback *playback, const Item *item) {
    TEXT_SCOPE;
    if (walk.quiet_graph != NOWHERE) {
        playback->graphs.items[walk.quiet_graph].quiet_in = debugger_generation;
        walk.quiet_graph = NOWHERE;
    }
    if (item->kind == ITEM_HIT && shown_includes(playback, item)) {
        say_unexamined("cache hits");
    }
    if (!shown_includes(playback, item) || item->kind == ITEM_EVENT || walk.motion->kind != MOTION_NONE) {
        return shown_includes(playback, item);
    }
    if (item->kind == ITEM_HIT && item->index != NOWHERE && walk.needs_detail &&
        breakpoints_enabled_count(BREAKPOINT_WATCH) == 0) {
        walk.quiet_graph = item->index;
        return playback->graphs.items[item->index].quiet_in != debugger_generation;
    }
    return walk.needs_detail;
}

/* Whether the user's motion applies to `item`. A motion belongs to the thread on which it began, and carries on into
 * the next call when its own has ended. */
static bool motion_applies(const Item *item) {
    if (walk.motion->kind == MOTION_NONE || walk.call == NOWHERE) {
        return walk.motion->kind != MOTION_NONE;
    }
    const RecordedCall *anchor = &shown.playback->calls.items[walk.call];
    if (shown_call_of(item)->thread != anchor->thread) {
        return false;
    }
    if (item->call != walk.call && shown_call_of(item)->nesting <= anchor->nesting && walk.motion->handle != NULL) {
        say_styled(STYLE_FAINT, walk.direction > 0 ? "The translation has ended; running on to the next."
                                                   : "The translation began here; going back to the one before.");
        say("\n");
        motion_outlive(walk.motion);
    }
    walk.call = walk.motion->handle == NULL ? item->call : walk.call;
    return true;
}

static bool at_step(const Item *item, const Scene *scene, const StopPoint *point) {
    if (debugger_ignores(recorded_routine(shown.playback, scene->frames.items[point->frame].routine))) {
        return false;
    }
    TargetStep step;
    view_step(shown.playback, scene, point, &step);
    if (!debugger_watches(step.frame.routine)) {
        return false;
    }
    OWNED numbers = breakpoints_matching_step(&step);
    TargetStep watched = step;
    /* Going backwards, the instruction that changed a value is the current one. */
    watched.previous_offset = walk.direction > 0 ? step.previous_offset : -1;
    watch_collect_changes(&shown.target, &watched, &numbers);
    bool arrived = motion_applies(item) && motion_arrives(walk.motion, &shown.target, &step);
    walk.quiet_graph = numbers ? NOWHERE : walk.quiet_graph;
    return (arrived || numbers != NULL) &&
           visit((StopReason){numbers, arrived, arrived && motion_is_by_instruction(walk.motion),
                              arrived ? walk.motion->note : NULL},
                 arrived);
}

/* Stops for `catch nan`. Later operations mostly pass a NaN on, so going forwards each kind of value stops only once in
 * a call. */
static bool at_non_finite(const Item *item, const char *name, int finiteness) {
    OWNED numbers = breakpoints_of_kind(BREAKPOINT_NAN);
    /* What was examined for a hit's graph is another call's result. */
    if (item->kind == ITEM_HIT || finiteness == NOT_EXAMINED) {
        say_unexamined(item->kind == ITEM_HIT ? "cache hits" : "some operations");
        return false;
    }
    walk.non_finite = walk.non_finite_call == item->call && walk.direction > 0 ? walk.non_finite : 0;
    walk.non_finite_call = item->call;
    int found = numbers ? finiteness & (HAS_NAN | HAS_INFINITY) : 0;
    walk.quiet_graph = found ? NOWHERE : walk.quiet_graph;
    if ((found &= ~walk.non_finite) == 0) {
        return false;
    }
    walk.non_finite |= found;
    return visit((StopReason){numbers,
                              .note = text_format("%s made %s.", name, found & HAS_NAN ? "a NaN" : "an infinity"),
                              .about_operation = true},
                 false);
}

static bool at_operation(const Item *item, Scene *scene, const StopPoint *point) {
    if (breakpoints_enabled_count(BREAKPOINT_OPERATION) + breakpoints_enabled_count(BREAKPOINT_NAN) == 0) {
        return false;
    }
    scene_go_to(scene, point);
    OWNED string = string_of_bytes(scene_leaf(scene, point->other));
    OWNED_TEXT name = text_copy(text_of(string));
    OWNED numbers = breakpoints_matching_operation(name);
    int finiteness = point->finiteness;
    walk.quiet_graph = numbers ? NOWHERE : walk.quiet_graph;
    return (numbers != NULL && visit((StopReason){numbers, .about_operation = true}, false)) ||
           at_non_finite(item, name, finiteness);
}

/* Stops for `catch size` at each constraint from `first` on, and before `end`. */
static bool at_constraints(long first, long end) {
    bool is_wanted = first >= 0 && breakpoints_enabled_count(BREAKPOINT_SIZE) > 0;
    OWNED constraints = is_wanted ? target_graph_part(&shown.target, GRAPH_CONSTRAINTS) : NULL;
    PyErr_Clear();
    for (long index = first; index >= 0 && index < Py_MIN(end, length_of(constraints)); index++) {
        Stop stop = {&shown.target, .constraint = item_at(constraints, index)};
        OWNED numbers = breakpoints_matching_constraint(&stop);
        walk.quiet_graph = NOWHERE;
        if (numbers != NULL &&
            control_visit(&stop, (StopReason){numbers, .note = constraint_note(stop.target, stop.constraint)})) {
            return true;
        }
    }
    return false;
}

/* Our own translator's constraints are found at the step that follows them, as in a live run. */
static bool after_own_constraints(const Scene *scene, const StopPoint *point) {
    if (breakpoints_enabled_count(BREAKPOINT_SIZE) == 0) {
        return false;
    }
    uint32_t detail_record = shown.playback->cursor.detail_record;
    bool is_first = point == scene->points.items || point[-1].kind == POINT_END;
    uint32_t graph = shown.playback->detail_records.items[detail_record].graph;
    return at_constraints(
        graph_constraints_before(shown.playback, graph, detail_record, is_first ? 0 : point[-1].offset, point->offset),
        LONG_MAX);
}

static void remark(const char *text) {
    say_styled(STYLE_FAINT, "%s", text);
    say("\n");
}

static bool at_exception(const Item *item, const StopPoint *point) {
    bool is_stepping = motion_applies(item) && motion_is_in(walk.motion, &shown.target);
    OWNED exception =
        is_stepping || breakpoints_enabled_count(BREAKPOINT_EXCEPTION) > 0 ? value_of_point(point->value) : NULL;
    OWNED numbers = exception ? breakpoints_matching_exception(exception) : NULL;
    const char *note =
        exception ? text_format("Raised %s", value_describe(&shown.target, exception, DETAIL_BRIEF)) : NULL;
    if (numbers == NULL && note != NULL && is_stepping) {
        remark(note);
    }
    walk.quiet_graph = numbers ? NOWHERE : walk.quiet_graph;
    return numbers != NULL && visit((StopReason){numbers, .note = note}, false);
}

static bool at_event(const Item *item) {
    Playback *playback = shown.playback;
    EventKind kind = playback->texts.items[playback->events.items[item->index].text].kind;
    OWNED numbers = breakpoints_enabled_count(BREAKPOINT_EVENT) > 0
                        ? breakpoints_matching_event(kind, recorded_reason(playback, item->index))
                        : NULL;
    if (numbers == NULL && motion_applies(item) && motion_is_in(walk.motion, &shown.target)) {
        OWNED_AS(EventRecord) event = recorded_event(playback, item->index);
        PyErr_Clear();
        if (event != NULL) {
            remark(event_summary(event));
        }
    }
    return numbers != NULL && visit((StopReason){numbers}, false);
}

bool stops_consider_point(void) {
    TEXT_SCOPE;
    const Item *item = cursor_item(shown.playback);
    Scene *scene;
    const StopPoint *point = item->kind == ITEM_EVENT ? NULL : cursor_point(shown.playback, &scene);
    if (point == NULL) {
        return item->kind == ITEM_EVENT && at_event(item);
    }
    if (point->kind == POINT_STEP) {
        return after_own_constraints(scene, point) || at_step(item, scene, point);
    }
    if (point->kind == POINT_CONSTRAINT) {
        long key = (long)Py_MIN(point->other, INT_MAX);
        return at_constraints(key, key + 1);
    }
    return point->kind == POINT_OPERATION ? at_operation(item, scene, point) : at_exception(item, point);
}
