#include "debugger/targets/playback/walk.h"

#include "debugger/session/reports.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"
#include "debugger/targets/playback/shown.h"
#include "debugger/targets/playback/stops.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/totals.h"
#include "debugger/trace/write/trace_writer.h"

#include <signal.h>

enum { POINTS_BETWEEN_SIGNALS = 1 << 14 };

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

/* ---- Walking ---- */

static bool is_at_present(void) {
    const Cursor *cursor = &shown.playback->cursor;
    return shown.visitor != 0 && cursor->item == shown.present.item &&
           (cursor_event(shown.playback) != NULL ||
            (cursor->detail_record == shown.present.detail_record && cursor->point == shown.present.point));
}

static bool is_stopped_by_signal(void) {
    bool is_raised = PyErr_CheckSignals() < 0;
    PyErr_Clear();
    if (is_raised && !control_is_interactive()) {
        control_quit(128 + SIGINT);
    } else if (is_raised || control_is_interrupted()) {
        stops_force("Interrupted.", true);
    } else {
        return false;
    }
    return true;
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
    if (!cursor_move(shown.playback, -direction, shown_includes)) {
        return false;
    }
    stops_force(kept, false);
    return true;
}

typedef enum { WALK_STOPPED, WALK_ENDED } WalkResult;

/* Carries out the last command's motion, up to the next stop and through that stop. Gives WALK_ENDED at the present of
 * a live stop, or at the end of a recording when no command has resumed from there. */
static WalkResult walk_on(void) {
    TEXT_SCOPE;
    Playback *playback = shown.playback;
    Motion *motion = control_motion();
    int direction = motion->backwards ? -1 : 1;
    stops_begin_walk(motion, direction);
    if (motion->kind == MOTION_JUMP) {
        RecordedPosition position = {motion->instruction, motion->event};
        bool is_end = position.instruction == 0 && position.event == 0;
        if (cursor_seek(playback, position) < 0 || is_at_present() || (is_end && shown.visitor != 0)) {
            PyErr_Clear();
            return WALK_ENDED;
        }
        stops_force(is_end ? note_at_end() : NULL, true);
        return WALK_STOPPED;
    }
    if (motion->from_start) {
        playback->cursor.item = -1;
        stops_forget_non_finite();
    }
    for (unsigned count = 1; cursor_move(playback, direction, stops_may_be_in); count++) {
        if (direction > 0 && is_at_present()) {
            return WALK_ENDED;
        }
        if (stops_consider_point() || (count % POINTS_BETWEEN_SIGNALS == 0 && is_stopped_by_signal())) {
            return WALK_STOPPED;
        }
    }
    unsigned long resumptions = session.resumptions;
    bool goes_on = (direction < 0 || shown.visitor == 0) && stop_at_edge(direction);
    return goes_on && (direction < 0 || session.resumptions != resumptions) ? WALK_STOPPED : WALK_ENDED;
}

static void begin_showing(Playback *playback) {
    shown.playback = playback;
    shown.type = playback_target_type;
    shown.type.stopped = shown_stopped;
    shown.type.caches = playback_caches;
    shown.type.opcode_counts = playback_opcode_counts;
    shown.type.reasons = playback_reasons;
    shown.target = (Target){&shown.type, playback};
    shown.remarked_hit = -1;
    shown.problems_said = shown.first_event = 0;
    stops_forget_non_finite();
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
    shown_set_journal(playback->items.count);
    shown_say_new_problems();
    return 0;
}

void walk_play(void) {
    session.phase = PROGRAM_RUNNING;
    control_take_interrupts();
    while (!session.quitting && walk_on() == WALK_STOPPED) {
    }
    shown_say_new_problems();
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
    stops_start_watching(&shown.target);
    while (!session.quitting && walk_on() == WALK_STOPPED) {
    }
    motion_clear(control_motion());
    leave_past();
    stops_start_watching(live);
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
    if (!cursor_move(playback, -1, shown_includes)) {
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
        (event > 0 && position->event <= 0) || (status == 0 && !shown_includes(playback, cursor_item(playback)));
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
            say(" of %llu, in step %u.\n", (unsigned long long)playback->instructions, shown_call_of(item)->step + 1);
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
