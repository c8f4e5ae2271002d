#include "debugger/targets/playback/walk.h"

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
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"
#include "debugger/trace/read/totals.h"
#include "debugger/trace/write/trace_writer.h"

#include <signal.h>

enum { POINTS_BETWEEN_SIGNALS = 1 << 14 };

static struct {
    Playback *playback;
    TargetType type;
    Target target;
    Py_ssize_t problems_said;
    int64_t remarked_hit; /* The item that the user was last told is a cache hit. */
    /* For the past of a live stop: */
    unsigned long visitor; /* The thread whose past is shown, or 0 for a recording. */
    uint32_t first_item, thread;
    Cursor present;
    long first_event; /* Added to the playback's event numbers, to give those of the live journal. */
} shown;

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

Playback *walk_playback(void) {
    return shown.playback;
}

bool walk_has_recording(void) {
    return shown.playback != NULL && shown.visitor == 0;
}

/* Whether a command at this thread's live stop has asked for its past. */
static bool walk_wants_past(void) {
    return shown.visitor == PyThread_get_thread_ident();
}

/* ---- Stops ---- */

static void say_new_problems(void) {
    for (; shown.visitor == 0 && shown.problems_said < length_of(shown.playback->problems); shown.problems_said++) {
        complain("sotdb: %s", text_of(item_at(shown.playback->problems, shown.problems_said)));
    }
}

/* Has the journal show what had happened after `count` items. */
static void show_journal(uint32_t count) {
    if (shown.visitor == 0 && totals_up_to(shown.playback, count) == 0) {
        journal_show(shown.playback->journal, &shown.playback->cause_totals);
    }
    PyErr_Clear();
}

static void on_stopped(Target *target) {
    Playback *playback = shown.playback;
    const Item *item = cursor_item(playback);
    const RecordedEvent *event = cursor_event(playback);
    Cursor here = playback->cursor;
    show_journal(cursor_is_last(playback) ? playback->items.count : (uint32_t)here.item + (event != NULL));
    say_new_problems();
    if (item != NULL && item->kind == ITEM_HIT && shown.remarked_hit != here.item) {
        shown.remarked_hit = here.item;
        OWNED outline = graph_outline(playback, item->index);
        PyErr_Clear();
        Extent values;
        (void)cursor_hit(playback, &values);
        say_styled(STYLE_FAINT, "[a cache hit of %s: %s]", field_text(outline, "name"),
                   values.length > 0 ? "what the graph did not read may be unknown"
                                     : "this recording does not have its values");
        say("\n");
    }
}

static void start_watching(Target *target) {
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

/* Stops at the cursor unconditionally, as at the end of a jump. */
static void stop_here(const char *note, bool with_instruction) {
    OWNED_TEXT kept = text_copy(note);
    start_watching(&shown.target);
    (void)visit((StopReason){.certain = true, .with_instruction = with_instruction, .note = kept}, true);
}

/* ---- What stops a walk ---- */

static const RecordedCall *call_of(const Item *item) {
    return &shown.playback->calls.items[item->call];
}

static bool is_in_bounds(Playback *playback, const Item *item) {
    return shown.visitor == 0 ||
           (item - playback->items.items >= shown.first_item && call_of(item)->thread == shown.thread);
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

/* The walk's ItemFilter. `continue` skips the instructions unless a breakpoint needs them, and skips the hits of a
 * graph in which no breakpoint matched the last time. */
static bool is_worth_entering(Playback *playback, const Item *item) {
    TEXT_SCOPE;
    if (walk.quiet_graph != NOWHERE) {
        playback->graphs.items[walk.quiet_graph].quiet_in = debugger_generation;
        walk.quiet_graph = NOWHERE;
    }
    if (item->kind == ITEM_HIT && is_in_bounds(playback, item)) {
        say_unexamined("cache hits");
    }
    if (!is_in_bounds(playback, item) || item->kind == ITEM_EVENT || walk.motion->kind != MOTION_NONE) {
        return is_in_bounds(playback, item);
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
    if (call_of(item)->thread != anchor->thread) {
        return false;
    }
    if (item->call != walk.call && call_of(item)->nesting <= anchor->nesting && walk.motion->handle != NULL) {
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

/* Tests the breakpoints and the motion at the cursor. Returns whether the session stopped. */
static bool consider_point(void) {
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

/* ---- Walking ---- */

static bool is_at_present(void) {
    const Cursor *cursor = &shown.playback->cursor;
    return shown.visitor != 0 && cursor->item == shown.present.item &&
           (cursor_event(shown.playback) != NULL ||
            (cursor->detail_record == shown.present.detail_record && cursor->point == shown.present.point));
}

static bool stops_for_signal(void) {
    bool is_raised = PyErr_CheckSignals() < 0;
    PyErr_Clear();
    if (is_raised && !control_is_interactive()) {
        control_quit(128 + SIGINT);
    } else if (is_raised || control_is_interrupted()) {
        stop_here("Interrupted.", true);
    } else {
        return false;
    }
    return true;
}

static void begin_walk(void) {
    static const BreakpointKind in_detail[] = {BREAKPOINT_LINE,      BREAKPOINT_FUNCTION, BREAKPOINT_OPCODE,
                                               BREAKPOINT_OPERATION, BREAKPOINT_WATCH,    BREAKPOINT_NAN,
                                               BREAKPOINT_SIZE,      BREAKPOINT_EXCEPTION};
    const Item *item = cursor_item(shown.playback);
    walk.motion = control_motion();
    walk.direction = walk.motion->backwards ? -1 : 1;
    walk.call = item ? item->call : NOWHERE;
    walk.quiet_graph = NOWHERE;
    walk.needs_detail = walk.said_unexamined = false;
    for (size_t index = 0; index < COUNT_OF(in_detail); index++) {
        walk.needs_detail |= breakpoints_enabled_count(in_detail[index]) > 0;
    }
}

static const char *note_at_end(void) {
    OWNED kernel = playback_running_kernel(shown.playback);
    PyErr_Clear();
    if (kernel != NULL && kernel != Py_None) {
        return text_format("This is the end of the recording. The process died in the native kernel %s (%s)%s%s.",
                           field_text(kernel, "name"), field_text(kernel, "library"),
                           field(kernel, "file") ? ", called at " : "", place_text(kernel));
    }
    return shown.playback->is_cut_off ? "This is the end of the recording, which is cut off."
                                      : "This is the end of the recording.";
}

/* Stops at the last point in `direction`, once the cursor has run past it. Returns false if there is no point. */
static bool stop_at_edge(int direction) {
    playback_check(shown.playback); /* The walk may have skipped damaged records without reading them. */
    const char *note_at_start =
        shown.visitor ? "This is the start of the translation's history." : "This is the start of the recording.";
    OWNED_TEXT kept = text_copy(direction > 0 ? note_at_end() : note_at_start);
    if (!cursor_move(shown.playback, -direction, is_in_bounds)) {
        return false;
    }
    stop_here(kept, false);
    return true;
}

typedef enum { WALK_STOPPED, WALK_ENDED } WalkResult;

/* Carries out the last command's motion, up to the next stop and through that stop. Gives WALK_ENDED at the present of
 * a live stop, or at the end of a recording when no command has resumed from there. */
static WalkResult walk_on(void) {
    TEXT_SCOPE;
    Playback *playback = shown.playback;
    begin_walk();
    if (walk.motion->kind == MOTION_JUMP) {
        RecordedPosition position = {walk.motion->instruction, walk.motion->event};
        bool is_end = position.instruction == 0 && position.event == 0;
        if (cursor_seek(playback, position) < 0 || is_at_present() || (is_end && shown.visitor != 0)) {
            PyErr_Clear();
            return WALK_ENDED;
        }
        stop_here(is_end ? note_at_end() : NULL, true);
        return WALK_STOPPED;
    }
    if (walk.motion->from_start) {
        playback->cursor.item = -1;
        walk.non_finite = 0;
    }
    for (unsigned count = 1; cursor_move(playback, walk.direction, is_worth_entering); count++) {
        if (walk.direction > 0 && is_at_present()) {
            return WALK_ENDED;
        }
        if (consider_point() || (count % POINTS_BETWEEN_SIGNALS == 0 && stops_for_signal())) {
            return WALK_STOPPED;
        }
    }
    unsigned long resumptions = session.resumptions;
    bool goes_on = (walk.direction < 0 || shown.visitor == 0) && stop_at_edge(walk.direction);
    return goes_on && (walk.direction < 0 || session.resumptions != resumptions) ? WALK_STOPPED : WALK_ENDED;
}

static void begin_showing(Playback *playback) {
    shown.playback = playback;
    shown.type = playback_target_type;
    shown.type.stopped = on_stopped;
    shown.type.caches = playback_caches;
    shown.type.opcode_counts = playback_opcode_counts;
    shown.type.reasons = playback_reasons;
    shown.target = (Target){&shown.type, playback};
    shown.remarked_hit = -1;
    shown.problems_said = shown.first_event = 0;
    walk.non_finite = 0;
}

void walk_close(void) {
    Playback *playback = shown.playback;
    if (walk_has_recording()) {
        journal_show(NULL, &(CauseTotals){0});
    }
    shown.playback = NULL;
    shown.visitor = 0;
    playback_close(playback);
}

/* ---- A recording ---- */

/* Marks the recording's source files as loaded. The script is the file that the recorded command line names, or else
 * the first. */
static void load_files(Playback *playback) {
    OWNED names = PyDict_Keys(playback->sources);
    OWNED_TEXT script = text_copy(path_basename(bytes_of(item_at(field(playback->facts, "argv"), 0))));
    SourceFile *chosen = NULL;
    FOR_EACH(name, names) {
        SourceFile *file = recorded_file(playback, name);
        if (file != NULL) {
            source_set_script(file);
            chosen = chosen == NULL || strcmp(path_basename(file->path), script) == 0 ? file : chosen;
        }
    }
    if (chosen != NULL) {
        source_set_script(chosen);
    }
    PyErr_Clear();
}

int walk_open(const char *stream) {
    Playback *playback = playback_open(stream);
    if (playback == NULL) {
        return -1;
    }
    begin_showing(playback);
    debugger_add_target(&shown.type);
    load_files(playback);
    show_journal(playback->items.count);
    say_new_problems();
    return 0;
}

void walk_play(void) {
    session.phase = PROGRAM_RUNNING;
    control_take_interrupts();
    while (!session.quitting && walk_on() == WALK_STOPPED) {
    }
    say_new_problems();
    if (shown.playback->unknown_records > 0) {
        complain("sotdb: skipped %s of kinds that this sotdb does not know.",
                 text_count((long)shown.playback->unknown_records, "record"));
    }
}

/* ---- The past of a live stop ---- */

static void leave_past(void) {
    walk_close();
    writer_release();
}

/* Session.visit_past */
static bool visit_past(Target *live) {
    if (!walk_wants_past()) {
        return false;
    }
    Motion *motion = control_motion();
    motion_begin(motion, &shown.target, motion->level);
    start_watching(&shown.target);
    while (!session.quitting && walk_on() == WALK_STOPPED) {
    }
    motion_clear(control_motion());
    leave_past();
    start_watching(live);
    return true;
}

static int open_past(Target *live) {
    session.visit_past = visit_past;
    uint64_t number = writer_hold(live);
    Playback *playback = number == 0 ? NULL : playback_open_live();
    if (playback == NULL) {
        PyObject *error = PyErr_GetRaisedException();
        if (number != 0) {
            writer_release();
        }
        PyErr_SetRaisedException(error);
        return -1;
    }
    begin_showing(playback);
    shown.visitor = PyThread_get_thread_ident();
    uint32_t call = (uint32_t)table_get(&playback->open_calls, number) - 1;
    shown.thread = call == NOWHERE ? NOWHERE : playback->calls.items[call].thread;
    for (shown.first_item = 0;
         shown.first_item < playback->items.count && playback->items.items[shown.first_item].call != call;) {
        shown.first_item++;
    }
    const EventRecord *latest = journal_latest_event();
    shown.first_event = (latest ? latest->number : 0) - playback->events.count;
    playback->cursor.item = playback->items.count;
    if (!cursor_move(playback, -1, is_in_bounds)) {
        leave_past();
        return fail("this translation has no history yet; 'set history on' keeps each from its start");
    }
    shown.present = playback->cursor;
    return 0;
}

static int check_position(RecordedPosition *position) {
    Playback *playback = shown.playback;
    Cursor here = playback->cursor;
    long event = position->event;
    position->event -= event > 0 ? shown.first_event : 0;
    int status = event > 0 && position->event <= 0 ? 0 : cursor_seek(playback, *position);
    bool is_outside =
        (event > 0 && position->event <= 0) || (status == 0 && !is_in_bounds(playback, cursor_item(playback)));
    playback->cursor = here;
    recorded_values_forget(playback);
    if (is_outside || (status < 0 && shown.visitor != 0)) {
        return fail("that is not in the past of this translation; 'info recording' says what is");
    }
    return status;
}

int walk_prepare(RecordedPosition *position) {
    bool opens = shown.playback == NULL;
    if (opens && (control_require_stop() == NULL || open_past(control_stop()->target) < 0)) {
        return -1;
    }
    if (position != NULL && check_position(position) < 0) {
        PyObject *error = PyErr_GetRaisedException();
        if (opens) {
            leave_past();
        }
        PyErr_SetRaisedException(error);
        return -1;
    }
    return 0;
}

int walk_find_step(int step, RecordedPosition *position) {
    if (!walk_has_recording()) {
        return fail("only a recording has other steps to go to");
    }
    uint32_t count = 0;
    position->instruction = 0;
    TraceItem item;
    for (TraceIterator all = {shown.playback, TRACE_STEP}; trace_next(&all, &item);) {
        if (++count == (uint32_t)step) {
            position->instruction = (long)item.totals->first_instruction;
        }
    }
    if ((uint32_t)step > count) {
        return fail("there is no step %d; the recording has %s", step, text_count(count, "step"));
    }
    return position->instruction == 0 ? fail("step %d has no instructions in the recording", step) : 0;
}

int walk_show_position(void) {
    bool opens = shown.playback == NULL;
    if (walk_prepare(NULL) < 0) {
        return -1;
    }
    Playback *playback = shown.playback;
    const Item *item = cursor_item(playback);
    if (item != NULL) {
        say("At instruction %llu", (unsigned long long)cursor_instruction(playback));
        say("%s", item->kind == ITEM_EVENT ? text_format(", event %ld", shown.first_event + item->index + 1) : "");
        if (shown.visitor == 0) {
            say(" of %llu, in step %u.\n", (unsigned long long)playback->instructions, call_of(item)->step + 1);
        } else {
            say("; this translation's history runs from %llu to %llu.\n",
                (unsigned long long)playback->items.items[shown.first_item].before + 1,
                (unsigned long long)playback->instructions);
        }
    }
    if (opens) {
        leave_past();
    }
    return 0;
}
