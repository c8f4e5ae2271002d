/* debugger/session/threads.c: each thread's own state, and whose turn it is at the prompt. */
#include "debugger/session/state.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/progress_line.h"
#include "debugger/target/journal.h"

static _Thread_local Thread *own_thread;
static struct {
    Thread *threads;
    PyThread_type_lock turn;
} all_threads;

static Thread *find_thread(unsigned long identifier) {
    Thread *thread = all_threads.threads;
    while (thread != NULL && thread->identifier != identifier) {
        thread = thread->next;
    }
    return thread;
}

Thread *current_thread(void) {
    if (own_thread == NULL) {
        unsigned long identifier = PyThread_get_thread_ident();
        own_thread = find_thread(identifier);
        if (own_thread == NULL) {
            own_thread = allocate(1, sizeof *own_thread);
            own_thread->next = all_threads.threads;
            all_threads.threads = own_thread;
        }
        motion_clear(&own_thread->motion);
        *own_thread = (Thread){.next = own_thread->next, .identifier = identifier};
    }
    return own_thread;
}

bool anyone_moving(void) {
    for (const Thread *thread = all_threads.threads; thread != NULL; thread = thread->next) {
        if (thread->motion.kind != MOTION_NONE) {
            return true;
        }
    }
    return control.interrupted;
}

bool is_heard(const Thread *thread) {
    return thread->inside == 0 && !session.quitting && (!session.forked || journal_is_wanted() || sink_is_on());
}

void threads_note_fork(void) {
    session.forked = true;
    if (own_thread == NULL || own_thread->inside == 0) {
        all_threads.turn = NULL; /* The thread that held the turn does not exist in the child. */
    }
}

bool control_is_inside(void) {
    return own_thread != NULL && own_thread->inside > 0;
}

void control_enter(void) {
    Thread *thread = current_thread();
    if (thread->inside++ > 0) {
        return;
    }
    progress_line_hide();
    if (all_threads.turn == NULL && (all_threads.turn = PyThread_allocate_lock()) == NULL) {
        Py_FatalError("sotdb: out of memory");
    }
    if (!PyThread_acquire_lock(all_threads.turn, NOWAIT_LOCK)) {
        thread->waiting = true;
        PyThreadState *state = PyEval_SaveThread();
        PyThread_acquire_lock(all_threads.turn, WAIT_LOCK);
        PyEval_RestoreThread(state);
        thread->waiting = false;
    }
}

void control_leave(void) {
    if (--current_thread()->inside == 0) {
        progress_line_show();
        PyThread_release_lock(all_threads.turn);
    }
}

Stop *control_stop(void) {
    return current_thread()->stop;
}

Stop *control_require_stop(void) {
    static const char *const reasons[] = {[PROGRAM_RUNNING] = "no translation is in progress",
                                          [PROGRAM_NOT_STARTED] = "the program has not started; use 'run'",
                                          [PROGRAM_ENDED] = "the program has ended"};
    if (control_stop() == NULL) {
        set_error("%s", reasons[session.phase]);
    }
    return control_stop();
}

int control_selected_frame(TargetFrame *frame) {
    Stop *stop = control_require_stop();
    int found = stop ? stop->target->type->frame(stop->target, stop->selected, frame) : -1;
    if (found == 0) {
        return fail("this stop is before the call's first frame; 'args' shows the call, and 'step' enters it");
    }
    return found < 0 ? -1 : 0;
}

int control_look(int (*look)(const char *), const char *arguments) {
    Thread *thread = current_thread();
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
        motion_clear(&current_thread()->motion);
        current_thread()->motion = *motion;
    }
    session.resuming = true;
    session.resumptions++;
}

Motion *control_motion(void) {
    return &current_thread()->motion;
}

const char *control_thread_state(unsigned long identifier) {
    const Thread *thread = find_thread(identifier);
    if (thread == NULL) {
        return "running";
    }
    if (thread->stop != NULL) {
        return "stopped";
    }
    if (thread->waiting) {
        return "waiting to stop";
    }
    if (thread->kernel != NULL) {
        return text_format("in the kernel %s", thread->kernel);
    }
    if (thread->nesting > 0) {
        return "translating";
    }
    return thread->inside > 0 ? "at the prompt" : "running";
}
