/* debugger/session/reports.c: what targets tell the debugger; see debugger/session/reports.h. */
#include "debugger/session/breakpoints.h"
#include "debugger/session/state.h"
#include "debugger/session/watch.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/journal.h"
#include "debugger/target/show.h"

void debugger_add_target(const TargetType *type) {
    if (target_register(type)) {
        control_refresh();
    }
}

bool debugger_watches(Routine *routine) {
    TEXT_SCOPE;
    if (debugger_ignores(routine) || session.forked) {
        return false;
    }
    uint64_t generation = debugger_generation;
    if (anyone_moving() || breakpoints_concern(routine)) {
        return true;
    }
    routine->ignored_in = generation;
    return false;
}

int debugger_step(Target *target, const TargetStep *step) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (!is_heard(thread) || thread->is_rehearsing || !debugger_watches(step->frame.routine)) {
        return 0;
    }
    if (control.history_is_partial && !keeps_history_of(target->type)) {
        control_keep_history(true);
        session.sink->began(target);
        session.sink->step(target, step);
    }
    thread->inside++;
    OWNED numbers = breakpoints_matching_step(step);
    watch_collect_changes(target, step, &numbers);
    bool arrived = motion_arrives(&thread->motion, target, step);
    thread->inside--;
    const char *arrival_note = arrived ? thread->motion.note : NULL;
    StopReason stop_reason = {
        .numbers = numbers,
        .certain = arrived || control.interrupted,
        .with_instruction = control.interrupted || (arrived && motion_is_by_instruction(&thread->motion)),
        .note = control.interrupted ? "Interrupted." : arrival_note,
    };
    return consider_stopping(&(Stop){target, .arrived = arrived}, stop_reason);
}

/* Stops for `catch nan`. Later operations mostly pass a NaN on, so each kind of value stops only once in a call. */
static int check_finite(Target *target, Thread *thread, const char *name, PyObject *result) {
    OWNED numbers = breakpoints_of_kind(BREAKPOINT_NAN);
    /* An "empty" array's memory is not initialised. */
    if (numbers == NULL || result == NULL || strstr(name, "empty") != NULL) {
        return 0;
    }
    thread->inside++;
    int found = value_non_finite(result) & ~thread->non_finite;
    thread->inside--;
    if (found == 0) {
        return 0;
    }
    thread->non_finite |= found;
    const char *note = text_format("%s made %s.", name, found & VALUE_HAS_NAN ? "a NaN" : "an infinity");
    return consider_stopping(&(Stop){target, .subject = result},
                             (StopReason){numbers, .note = note, .about_operation = true});
}

int debugger_operation(Target *target, const char *name, PyObject *result) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (!is_heard(thread) || thread->is_rehearsing) {
        return 0;
    }
    OWNED numbers = breakpoints_matching_operation(name);
    if (consider_stopping(&(Stop){target, .subject = result}, (StopReason){numbers, .about_operation = true}) < 0) {
        return -1;
    }
    return check_finite(target, thread, name, result);
}

int debugger_exception(Target *target, PyObject *exception, bool raised) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (!raised || !is_heard(thread)) {
        return 0;
    }
    session.sink->exception(target, exception);
    OWNED numbers = breakpoints_matching_exception(exception);
    bool stepping = motion_is_in(&thread->motion, target);
    if (numbers == NULL && !stepping) {
        return 0;
    }
    const char *note = text_format("Raised %s", value_describe(target, exception, DETAIL_BRIEF));
    if (numbers == NULL) {
        debugger_remark(note);
    }
    return consider_stopping(&(Stop){target, .exception = exception}, (StopReason){numbers, .note = note});
}

int debugger_breakpoint(Target *target) {
    TEXT_SCOPE;
    if (!is_heard(current_thread())) {
        return 0;
    }
    if (control_attach() < 0) {
        complain("sotdb: %s", take_error());
        return 0;
    }
    return consider_stopping(&(Stop){target}, (StopReason){.certain = true, .note = "Stopped by psdb.breakpoint()."});
}

int debugger_event(Target *target, EventRecord *event, PyObject *subject) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (!is_heard(thread)) {
        return 0;
    }
    if (journal_add_event(target, event, subject) < 0) {
        PyErr_Clear();
        return 0;
    }
    session.sink->event(target, event, subject);
    OWNED numbers = breakpoints_matching_event(event->kind, bytes_of(event->reason));
    if (numbers == NULL && motion_is_in(&thread->motion, target)) {
        debugger_remark(event_summary(event));
    }
    return consider_stopping(&(Stop){target, .event = event, .subject = subject}, (StopReason){numbers});
}

void debugger_charge(long cause, CostKind kind, double amount) {
    if (amount <= 0 || (cause == 0 && kind < COST_DISCARDED)) {
        return;
    }
    if (!current_thread()->is_rehearsing) {
        session.sink->charge(cause, kind, amount);
    }
    journal_charge(cause, kind, amount);
}

void debugger_graph(const TargetType *type, PyObject *graph) {
    TEXT_SCOPE;
    /* Otherwise the graph is not kept: a model's takes a megabyte. */
    if (is_heard(current_thread()) && anyone_may_look()) {
        journal_add_graph(type, graph);
    }
}

void debugger_kernel(const char *name, const char *library, bool enters) {
    TEXT_SCOPE;
    current_thread()->kernel = enters ? name : NULL;
    session.sink->kernel(name, library, enters);
}

void debugger_called(const TargetType *type) {
    TEXT_SCOPE;
    if (is_heard(current_thread()) && current_thread()->nesting == 0) {
        journal_add_step();
        session.sink->called(type);
    }
}

void debugger_began(Target *target) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    if (thread->nesting < NESTING_LIMIT) {
        thread->targets[thread->nesting] = *target;
    }
    if (thread->nesting++ == 0) {
        thread->non_finite = thread->looked_at = 0;
    }
    control.translations_in_progress++;
    journal_add_call();
    if (keeps_history_of(target->type) && is_heard(thread) && !thread->is_rehearsing) {
        session.sink->began(target);
    }
    if (thread->nesting == 1 && !target->type->reports_calls) {
        journal_add_step();
    }
}

void debugger_ended(Target *target) {
    TEXT_SCOPE;
    Thread *thread = current_thread();
    session.sink->ended(target);
    /* The debugger may have been attached after this translation began. */
    if (thread->nesting > 0) {
        thread->nesting--;
        control.translations_in_progress--;
    }
    if (thread->sequel != NULL && thread->nesting < thread->sequel_nesting) {
        OWNED done = PyObject_CallNoArgs(thread->sequel);
        if (done == NULL) {
            complain("sotdb: %s", take_error());
        }
        Py_CLEAR(thread->sequel);
    }
    if (thread->motion.kind != MOTION_NONE && thread->motion.handle == target->handle && is_heard(thread)) {
        debugger_remark("The translation has ended; running on to the next.");
        motion_outlive(&thread->motion);
    }
    if (control.interrupted && control.translations_in_progress == 0) {
        (void)Py_AddPendingCall(stop_if_still_interrupted, NULL);
    }
}

void debugger_remark(const char *text) {
    if (current_thread()->motion.kind != MOTION_NONE && is_heard(current_thread())) {
        say_styled(STYLE_FAINT, "%s", text);
        say("\n");
        console_flush();
    }
}
