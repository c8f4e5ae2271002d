#include "debugger/control.h"

#include "debugger/breakpoints.h"
#include "debugger/console.h"
#include "debugger/journal.h"
#include "debugger/rank.h"
#include "debugger/recording/scribe.h"
#include "debugger/repl.h"
#include "debugger/restart.h"
#include "debugger/targets/plain.h"
#include "debugger/targets/replay.h"
#include "debugger/values.h"
#include "debugger/views.h"
#include "debugger/watch.h"

#include <signal.h>

enum { NESTING_LIMIT = 16 };

/* Records are never freed: one is reused when its thread's identifier is. */
typedef struct Thread {
    struct Thread *next;
    unsigned long identifier;
    int inside;  /* The debugger itself is running on this thread. */
    int nesting; /* Translations in progress, of which the outermost are in `targets`. */
    Target targets[NESTING_LIMIT];
    int looked_at;  /* The selected frame of control_look(), between calls. */
    int non_finite; /* The kinds of value that `catch nan` has already stopped for in this call. */
    Motion motion;
    Stop *stop;
    bool waiting;
    const char *kernel; /* The one whose C code is running, or NULL. */
} Thread;

Session session;
uint64_t debugger_generation = 1;

static _Thread_local Thread *own_thread;
static Thread *threads;
static PyThread_type_lock turn;
static bool attached, interrupted, anyone_stopped, history_is_settled;
static int translations_in_progress;

static Thread *find_thread(unsigned long identifier) {
    Thread *thread = threads;
    while (thread != NULL && thread->identifier != identifier) {
        thread = thread->next;
    }
    return thread;
}

static Thread *this_thread(void) {
    if (own_thread == NULL) {
        unsigned long identifier = PyThread_get_thread_ident();
        own_thread = find_thread(identifier);
        if (own_thread == NULL) {
            own_thread = allocate(1, sizeof *own_thread);
            own_thread->next = threads;
            threads = own_thread;
        }
        motion_clear(&own_thread->motion);
        *own_thread = (Thread){.next = own_thread->next, .identifier = identifier};
    }
    return own_thread;
}

static bool anyone_moving(void) {
    for (const Thread *thread = threads; thread != NULL; thread = thread->next) {
        if (thread->motion.kind != MOTION_NONE) {
            return true;
        }
    }
    return interrupted;
}

static bool any_enabled(BreakpointKind first, BreakpointKind second) {
    return breakpoints_enabled_count(first) + breakpoints_enabled_count(second) > 0;
}

void control_keep_history(bool keep) {
    history_is_settled = true;
    scribe_keep_history(keep);
}

void control_refresh(void) {
    if (session.debugs && !history_is_settled && !session.forked &&
        (breakpoints_count() > 0 || anyone_moving() || control_is_interactive())) {
        control_keep_history(true);
    }
    Attention attention = {0};
    if (((attached && !session.forked) || journal_is_wanted()) && !session.quitting) {
        attention.events = true;
        attention.instructions = anyone_moving() || any_enabled(BREAKPOINT_LINE, BREAKPOINT_FUNCTION) ||
                                 any_enabled(BREAKPOINT_OPCODE, BREAKPOINT_WATCH);
        attention.operations = any_enabled(BREAKPOINT_OPERATION, BREAKPOINT_NAN);
        attention.exceptions = anyone_moving() || breakpoints_enabled_count(BREAKPOINT_EXCEPTION) > 0;
    }
    attention.events |= attention.history = scribe_is_on;
    attention.operations |= scribe_wants_operations();
    debugger_generation++;
    const TargetType *type;
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        if (type->attend != NULL) {
            type->attend(attention);
        }
    }
}

static void note_fork(void) {
    session.forked = true;
    if (own_thread == NULL || own_thread->inside == 0) {
        turn = NULL; /* Whoever held it was left behind. */
    }
}

static PyObject *report_at_exit(PyObject *self, PyObject *unused) {
    if (!session.launched && !session.quitting && !session.forked) {
        breakpoints_report_unreached();
    }
    Py_RETURN_NONE;
}

int control_load_adapters(void) {
    static bool loaded;
    OWNED installed = loaded ? Py_NewRef(Py_None) : call_python("sotdb.adapters", "install", "");
    loaded = true;
    return installed ? 0 : -1;
}

int control_attach(void) {
    static PyMethodDef at_exit = {"report_at_exit", report_at_exit, METH_NOARGS};
    if (attached) {
        /* A child that sets a breakpoint of its own means it. */
        session.forked &= session.launched || !rank_is_chosen();
        return 0;
    }
    /* An import at a stop would change what the program's own import of that module means to the translator. */
    OWNED helpers = PyImport_ImportModule("sotdb._expressions");
    OWNED registered = helpers ? call_python("atexit", "register", "N", PyCFunction_New(&at_exit, NULL)) : NULL;
    if (registered == NULL) {
        return -1;
    }
    pthread_atfork(NULL, NULL, note_fork);
    attached = true;
    session.forked = !rank_is_chosen();
    control_refresh();
    return control_load_adapters();
}

bool control_is_interactive(void) {
    return !session.batch && rank_is_chosen() && (session.editor != NULL || console_terminal() >= 0);
}

void control_enter(void) {
    Thread *thread = this_thread();
    if (thread->inside++ > 0) {
        return;
    }
    if (turn == NULL && (turn = PyThread_allocate_lock()) == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    if (!PyThread_acquire_lock(turn, NOWAIT_LOCK)) {
        thread->waiting = true;
        PyThreadState *state = PyEval_SaveThread();
        PyThread_acquire_lock(turn, WAIT_LOCK);
        PyEval_RestoreThread(state);
        thread->waiting = false;
    }
}

void control_leave(void) {
    if (--this_thread()->inside == 0) {
        PyThread_release_lock(turn);
    }
}

Stop *control_stop(void) {
    return this_thread()->stop;
}

Stop *control_require_stop(void) {
    if (control_stop() == NULL) {
        set_error("%s", session.phase == PROGRAM_NOT_STARTED ? "the program has not started; use 'run'"
                        : session.phase == PROGRAM_ENDED     ? "the program has ended"
                                                             : "no translation is in progress");
    }
    return control_stop();
}

int control_selected_frame(TargetFrame *frame) {
    Stop *stop = control_require_stop();
    int found = stop ? stop->target->type->frame(stop->target, stop->selected, frame) : -1;
    return found == 0  ? fail("this stop is before the call's first frame; 'args' shows the call, and 'step' enters it")
           : found < 0 ? -1
                       : 0;
}

int control_look(int (*look)(const char *), const char *arguments) {
    Thread *thread = this_thread();
    if (thread->stop != NULL || thread->nesting == 0) {
        return look(arguments);
    }
    Target target = thread->targets[Py_MIN(thread->nesting, NESTING_LIMIT) - 1];
    Stop stop = {.target = &target, .selected = thread->looked_at};
    TargetFrame frame;
    if (target.type->frame(&target, stop.selected, &frame) <= 0) {
        PyErr_Clear();
        stop.selected = 0;
    }
    control_enter();
    thread->stop = &stop;
    int status = look(arguments);
    thread->stop = NULL;
    thread->looked_at = stop.selected;
    control_leave();
    return status;
}

void control_resume(const Motion *motion) {
    if (motion != NULL) {
        motion_clear(&this_thread()->motion);
        this_thread()->motion = *motion;
    }
    session.resuming = true;
    session.resumptions++;
}

Motion *control_motion(void) {
    return &this_thread()->motion;
}

bool control_is_interrupted(void) {
    return interrupted;
}

void control_quit(int status) {
    session.quitting = session.resuming = true;
    session.status = status;
}

const char *control_thread_state(unsigned long identifier) {
    const Thread *thread = find_thread(identifier);
    return thread == NULL        ? "running"
           : thread->stop        ? "stopped"
           : thread->waiting     ? "waiting to stop"
           : thread->kernel      ? text_format("in the kernel %s", thread->kernel)
           : thread->nesting > 0 ? "translating"
           : thread->inside > 0  ? "at the prompt"
                                 : "running";
}

/* ---- Stopping ---- */

static bool is_main_thread(void) {
    OWNED main = call_python("threading", "main_thread", "");
    OWNED identifier = main ? PyObject_GetAttrString(main, "ident") : NULL;
    bool same = identifier == NULL || PyLong_AsUnsignedLong(identifier) == PyThread_get_thread_ident();
    PyErr_Clear();
    return same;
}

/* The main thread unwinds, so that the program's files are closed. From any other, SystemExit would end too little. */
static int leave_program(void) {
    static bool tried;
    console_flush();
    if (tried || !is_main_thread()) {
        restart_or_exit(session.status);
    }
    tried = true;
    OWNED status = PyLong_FromLong(session.status);
    PyErr_SetObject(PyExc_SystemExit, status);
    return -1;
}

/* Whether a breakpoint whose place has been reached stops the program. */
static bool triggers(long number) {
    Breakpoint *breakpoint = breakpoints_find(number);
    if (breakpoint == NULL || !breakpoint->enabled) {
        return false;
    }
    breakpoint->reached = true;
    OWNED_TEXT condition = text_copy(breakpoint->request.condition);
    int holds = condition ? expression_holds(condition) : 1;
    if (holds < 0) {
        complain("The condition of breakpoint %ld failed: %s", number, take_error());
    }
    if (holds == 0 || (breakpoint = breakpoints_find(number)) == NULL) {
        return false;
    }
    breakpoint->hits++;
    if (holds > 0 && breakpoint->ignore_count > 0) {
        breakpoint->ignore_count--;
        return false;
    }
    return holds < 0 || session.editor == NULL || !session.editor->passes(number);
}

static void announce(const Stop *stop, const Occasion *occasion, PyObject *hits) {
    if (session.editor == NULL && !is_main_thread()) {
        OWNED thread = call_python("threading", "current_thread", "");
        OWNED name = thread ? PyObject_GetAttrString(thread, "name") : NULL;
        PyErr_Clear();
        say("[Thread %s]\n", text_of(name));
    }
    if (occasion->note != NULL) {
        say("%s\n", occasion->note);
    }
    Buffer titles = {0};
    bool with_instruction = occasion->with_instruction;
    FOR_EACH(number, hits) {
        const Breakpoint *breakpoint = breakpoints_find(number_of(number));
        if (breakpoint != NULL) {
            buffer_format(&titles, "%s, ", breakpoint_title(breakpoint));
            with_instruction |= breakpoint->request.kind == BREAKPOINT_OPCODE || breakpoint->request.offset >= 0;
            watch_show_change(breakpoint);
        }
    }
    OWNED_TEXT prefix = buffer_take(&titles);
    if (stop->event != NULL) {
        show_event(stop->event);
    } else if ((session.editor == NULL && show_frame(stop->target, 0, prefix, with_instruction) < 0) ||
               (occasion->about_operation && show_last_statement(stop->target) < 0)) {
        complain("%s", take_error());
    }
    show_displays();
}

/* Gives the commands of the breakpoints that were hit, as a list of lists, and whether all of them ask for silence. */
static PyObject *gather_commands(PyObject *hits, bool *silent) {
    PyObject *lists = PyList_New(0);
    FOR_EACH(number, hits) {
        const Breakpoint *breakpoint = breakpoints_find(number_of(number));
        PyObject *commands = breakpoint ? breakpoint->commands : NULL;
        *silent &= repl_is_silent(commands);
        if (commands != NULL) {
            (void)list_add(lists, Py_NewRef(commands));
        }
    }
    return lists;
}

static void stop_at(Thread *thread, Stop *stop, const Occasion *occasion, PyObject *hits) {
    interrupted = false;
    anyone_stopped = true;
    stop->hits = hits;
    stop->note = occasion->note;
    motion_clear(&thread->motion);
    if (stop->target->type->stopped != NULL) {
        stop->target->type->stopped(stop->target);
    }
    bool silent = !occasion->certain;
    OWNED lists = gather_commands(hits, &silent);
    view_forget_listing();
    if (!silent) {
        announce(stop, occasion, hits);
    }
    FOR_EACH(number, hits) {
        Breakpoint *breakpoint = breakpoints_find(number_of(number));
        if (breakpoint != NULL && breakpoint->request.temporary) {
            breakpoints_delete(breakpoint);
        }
    }
    repl_run(lists);
    anyone_stopped = false;
}

bool control_visit(Stop *stop, Occasion occasion) {
    Thread *thread = this_thread();
    OWNED_TEXT note = text_copy(occasion.note);
    occasion.note = note;
    thread->stop = stop;
    OWNED hits = PyList_New(0);
    FOR_EACH(number, occasion.numbers) {
        if (!session.quitting && triggers(number_of(number))) {
            (void)list_add(hits, Py_NewRef(number));
        }
    }
    bool stops = !session.quitting && (occasion.certain || length_of(hits) > 0);
    if (stops) {
        stop_at(thread, stop, &occasion, hits);
    }
    PyErr_Clear();
    thread->stop = NULL;
    return stops;
}

/* Every report that may stop comes here. */
static int consider(Stop *stop, Occasion occasion) {
    if (session.forked || (!occasion.certain && occasion.numbers == NULL)) {
        return 0;
    }
    OWNED_TEXT note = text_copy(occasion.note);
    occasion.note = note;
    control_enter();
    bool stops = control_visit(stop, occasion);
    while (replay_is_wanted()) {
        replay_visit_past(stop->target);
        stop->selected = 0;
        stop->arrived = true;
        (void)control_visit(stop, (Occasion){.certain = true, .note = "Back at the present."});
    }
    if (stops && !history_is_settled) {
        control_keep_history(true);
    }
    if (stops && this_thread()->nesting > 0) { /* Its history may have to start here. */
        scribe_began(stop->target);
    }
    int status = stops && session.quitting ? leave_program() : 0;
    control_leave();
    return status;
}

static bool is_heard(const Thread *thread) {
    return thread->inside == 0 && !session.quitting && (!session.forked || journal_is_wanted() || scribe_is_on);
}

/* ---- Ctrl-C ---- */

int control_stop_in(Target *target, const char *note) {
    return is_heard(this_thread()) ? consider(&(Stop){target}, (Occasion){.certain = true, .note = note}) : 0;
}

int control_stop_outside(const char *note) {
    Target target = plain_target();
    return control_stop_in(&target, note);
}

/* This thread's innermost translation, if it has a frame in which it can be stopped at once. */
static Target *stoppable_target(Thread *thread) {
    Target *target = thread->nesting > 0 ? &thread->targets[Py_MIN(thread->nesting, NESTING_LIMIT) - 1] : NULL;
    TargetFrame frame;
    bool stoppable = target != NULL && target->type->stops_anywhere && target->type->frame(target, 0, &frame) > 0;
    PyErr_Clear();
    return stoppable ? target : NULL;
}

static int stop_if_still_interrupted(void *unused) {
    return interrupted && translations_in_progress == 0 ? control_stop_outside("Interrupted outside translation.") : 0;
}

/* The second interruption is for a program that is stuck in a call which the translator runs natively. */
int control_interrupt(void) {
    Thread *thread = this_thread();
    if (anyone_stopped) {
        return 0;
    }
    Target *target = thread->inside > 0 ? NULL : stoppable_target(thread);
    if (target != NULL) {
        return control_stop_in(target, "Interrupted.");
    }
    if (thread->inside > 0 || (translations_in_progress > 0 && !interrupted)) {
        interrupted = true;
        control_refresh();
        return 0;
    }
    return control_stop_outside("Interrupted outside translation.");
}

static PyObject *handle_interrupt(PyObject *self, PyObject *arguments) {
    /* While the debugger notes an event it runs Python code of its own, in which a KeyboardInterrupt would be lost. */
    bool is_noting = this_thread()->inside > 0 && !anyone_stopped && !interrupted && !session.quitting &&
                     !session.forked && translations_in_progress > 0;
    if ((!is_noting && !is_heard(this_thread())) || !control_is_interactive() || session.phase != PROGRAM_RUNNING) {
        PyErr_SetNone(PyExc_KeyboardInterrupt);
        return NULL;
    }
    if (!anyone_stopped) {
        say("\n");
    }
    return control_interrupt() < 0 ? NULL : Py_NewRef(Py_None);
}

void control_take_interrupts(void) {
    static PyMethodDef handler = {"stop_in_sotdb", handle_interrupt, METH_VARARGS};
    OWNED current = control_is_interactive() ? call_python("_signal", "getsignal", "i", SIGINT) : NULL;
    OWNED usual = current ? python_attribute("_signal", "default_int_handler") : NULL;
    if (usual != NULL && current == usual) {
        Py_XDECREF(call_python("_signal", "signal", "iN", SIGINT, PyCFunction_New(&handler, NULL)));
    }
    PyErr_Clear(); /* Only the main thread may. */
}

/* ---- Reports ---- */

bool debugger_watches(Routine *routine) {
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
    Thread *thread = this_thread();
    if (!is_heard(thread) || !debugger_watches(step->frame.routine)) {
        return 0;
    }
    thread->inside++;
    OWNED numbers = breakpoints_matching_step(step);
    watch_collect_changes(target, step, &numbers);
    bool arrived = motion_arrives(&thread->motion, target, step);
    thread->inside--;
    Occasion occasion = {
        .numbers = numbers,
        .certain = arrived || interrupted,
        .with_instruction = interrupted || (arrived && motion_is_by_instruction(&thread->motion)),
        .note = interrupted ? "Interrupted."
                : arrived   ? thread->motion.note
                            : NULL,
    };
    return consider(&(Stop){target, .arrived = arrived}, occasion);
}

/* Later operations mostly pass a NaN on, so each kind of value stops once in a call. */
static int check_finite(Target *target, Thread *thread, const char *name, PyObject *result) {
    OWNED numbers = breakpoints_of_kind(BREAKPOINT_NAN);
    if (numbers == NULL || result == NULL || strstr(name, "empty") != NULL) { /* Whose memory is not initialised. */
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
    return consider(&(Stop){target, .subject = result}, (Occasion){numbers, .note = note, .about_operation = true});
}

int debugger_operation(Target *target, const char *name, PyObject *result) {
    Thread *thread = this_thread();
    if (!is_heard(thread)) {
        return 0;
    }
    OWNED numbers = breakpoints_matching_operation(name);
    if (consider(&(Stop){target, .subject = result}, (Occasion){numbers, .about_operation = true}) < 0) {
        return -1;
    }
    return check_finite(target, thread, name, result);
}

int debugger_exception(Target *target, PyObject *exception, bool raised) {
    Thread *thread = this_thread();
    if (!raised || !is_heard(thread)) {
        return 0;
    }
    scribe_exception(target, exception);
    OWNED numbers = breakpoints_matching_exception(exception);
    bool stepping = motion_is_in(&thread->motion, target);
    if (numbers == NULL && !stepping) {
        return 0;
    }
    const char *note = text_format("Raised %s", value_describe(target, exception, DETAIL_BRIEF));
    if (numbers == NULL) {
        debugger_remark(note);
    }
    return consider(&(Stop){target, .exception = exception}, (Occasion){numbers, .note = note});
}

int debugger_breakpoint(Target *target) {
    if (!is_heard(this_thread())) {
        return 0;
    }
    if (control_attach() < 0) {
        complain("sotdb: %s", take_error());
        return 0;
    }
    return consider(&(Stop){target}, (Occasion){.certain = true, .note = "Stopped by psdb.breakpoint()."});
}

int debugger_event(Target *target, TargetEvent *event) {
    Thread *thread = this_thread();
    if (!is_heard(thread)) {
        return 0;
    }
    OWNED record = journal_add_event(target, event);
    if (record == NULL) {
        PyErr_Clear();
        return 0;
    }
    scribe_event(target, event, field(record, "stack"));
    OWNED numbers = breakpoints_matching_event(event->kind, event->reason);
    if (numbers == NULL && motion_is_in(&thread->motion, target)) {
        debugger_remark(event_summary(record));
    }
    return consider(&(Stop){target, .event = record, .subject = event->subject}, (Occasion){numbers});
}

void debugger_graph(const TargetType *type, PyObject *graph) {
    if (is_heard(this_thread())) {
        journal_add_graph(type, graph);
    }
}

void debugger_kernel(const char *name, const char *library, bool enters) {
    this_thread()->kernel = enters ? name : NULL;
    scribe_kernel(name, library, enters);
}

void debugger_called(const TargetType *type) {
    if (is_heard(this_thread()) && this_thread()->nesting == 0) {
        journal_add_step();
        scribe_called(type);
    }
}

void debugger_began(Target *target) {
    Thread *thread = this_thread();
    if (thread->nesting < NESTING_LIMIT) {
        thread->targets[thread->nesting] = *target;
    }
    if (thread->nesting++ == 0) {
        thread->non_finite = thread->looked_at = 0;
    }
    translations_in_progress++;
    journal_add_call();
    if (scribe_is_on && is_heard(thread)) {
        scribe_began(target);
    }
    if (thread->nesting == 1 && !target->type->reports_calls) {
        journal_add_step();
    }
}

void debugger_ended(Target *target) {
    Thread *thread = this_thread();
    scribe_ended(target);
    /* The debugger may have been attached after this translation began. */
    if (thread->nesting > 0) {
        thread->nesting--;
        translations_in_progress--;
    }
    if (thread->motion.kind != MOTION_NONE && thread->motion.handle == target->handle && is_heard(thread)) {
        debugger_remark("The translation has ended; running on to the next.");
        motion_outlive(&thread->motion);
    }
    if (interrupted && translations_in_progress == 0) {
        (void)Py_AddPendingCall(stop_if_still_interrupted, NULL);
    }
}

void debugger_remark(const char *text) {
    if (this_thread()->motion.kind != MOTION_NONE && is_heard(this_thread())) {
        say_styled(STYLE_FAINT, "%s", text);
        say("\n");
        console_flush();
    }
}
