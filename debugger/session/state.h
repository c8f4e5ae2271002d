/* debugger/session/state.h: what the files that implement debugger/session/session.h share. */
#pragma once

#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/support/text.h"

enum { NESTING_LIMIT = 16 };

/* The debugger's state for one thread. Never freed, but reused when the thread's identifier is. */
typedef struct Thread {
    struct Thread *next;
    unsigned long identifier;
    int inside;  /* Above 0 while the debugger itself is running on this thread. */
    int nesting; /* Translations in progress, of which the outermost are in `targets`. */
    Target targets[NESTING_LIMIT];
    int looked_at;  /* The selected frame of control_look(), between calls. */
    int non_finite; /* The kinds of value that `catch nan` has already stopped for in this call. */
    Motion motion;
    Stop *stop;
    bool waiting;
    bool is_rehearsing; /* See rehearsal.h, as for the next two. */
    PyObject *sequel;   /* To be called when `nesting` falls below `sequel_nesting`; or NULL. */
    int sequel_nesting;
    const char *kernel; /* The native kernel whose C code is running, or NULL. */
} Thread;

typedef struct {
    bool interrupted; /* Ctrl-C is waiting for a place to stop. */
    bool anyone_stopped;
    bool history_is_settled; /* Whether to keep the past has been decided. */
    bool history_is_partial; /* Until that is decided, only our own translator's past is kept. */
    int translations_in_progress;
} Control;
extern Control control;

static inline bool sink_is_on(void) {
    return session.sink != NULL && session.sink->is_on();
}

/* threads.c */
Thread *current_thread(void);
bool anyone_moving(void);
/* Whether reports from this thread are the program's, and anyone wants them. */
bool is_heard(const Thread *thread);
/* Call this in the child of a fork. */
void threads_note_fork(void);

/* attach.c */
/* Whether there is a debugger, or a report being made, and not just a recording. */
bool anyone_may_look(void);
/* Whether a command may go into the past: false only in a batch run whose commands never do. */
bool may_go_back(void);
bool keeps_history_of(const TargetType *type);

/* stopping.c: every report that may stop comes here. -1, with SystemExit set, if the user quits. */
int consider_stopping(Stop *stop, StopReason stop_reason);

/* interrupts.c: for Py_AddPendingCall(). */
int stop_if_still_interrupted(void *unused);
