/* debugger/session/session.h: the state of the debugging session, and the decision to stop.
 *
 * The debugger lives in the program's own process and has no thread of its own. A target calls it with a *report*
 * (reports.h) before each instruction and at each event. The session matches the report against the breakpoints and the
 * thread's motion. To stop, it simply does not return: it runs the user's commands inside the report, on the program's
 * thread, with the target's frames still live beneath. A command that resumes sets `session.resuming`, and the report
 * returns.
 *
 * One thread at a time is stopped. A lock, the *turn*, is held from control_enter() to control_leave(). Other threads
 * run on until they too have a reason to stop, and then wait for the turn with the GIL released. Each thread has its
 * own motion and its own stop. While the debugger runs on a thread, as to evaluate a condition, reports from that
 * thread are ignored, so the debugger never stops within itself. */
#pragma once

#include "debugger/session/motion.h"
#include "debugger/session/trace_sink.h"

typedef struct {
    Target *target;
    int selected;         /* The level of the selected frame. */
    EventRecord *event;   /* NULL unless the stop is at an event. Borrowed, like the next two. */
    PyObject *subject;    /* The offending value, or NULL. */
    PyObject *exception;  /* The exception being raised, or NULL. */
    PyObject *constraint; /* For `catch size`: the new row of GRAPH_CONSTRAINTS. Otherwise NULL. Borrowed. */
    bool arrived;         /* A motion ends here. */
    PyObject *hits;       /* Set on stopping: a list of the numbers of the breakpoints that were hit. */
    const char *note;     /* Set on stopping: the line that was said first, or NULL. */
} Stop;

/* Why a report may turn into a stop. */
typedef struct {
    PyObject *numbers;     /* Borrowed: the breakpoints that match, or NULL. */
    bool certain;          /* Stop whatever the breakpoints' conditions say. */
    bool with_instruction; /* Show the instruction as well as the line. */
    const char *note;      /* A line to say first, or NULL. */
    bool about_operation;  /* Show the statement that has just entered the graph. */
} StopReason;

/* What runs the user's commands. The REPL implements it (debugger/commands/repl.h). */
typedef struct {
    /* Whether a breakpoint's commands, which may be NULL, ask that its stop not be announced. */
    bool (*is_silent)(PyObject *commands);
    /* The program has stopped, and unless `silent` the session has just said where. */
    void (*stopped)(bool silent);
    /* Runs commands until `session.resuming`, starting with `lists`: those of each breakpoint that was hit. */
    void (*run)(PyObject *lists);
    /* Whether any command that has been given in advance may go into the past. */
    bool (*may_go_back)(void);
    /* Ends the process without unwinding the program, and does not return. */
    void (*exit)(int status);
} Frontend;

/* An editor, which takes the place of the prompt and shows for itself where the program has stopped. */
typedef struct {
    void (*converse)(void);      /* Runs commands until `session.resuming`. */
    bool (*passes)(long number); /* Whether to go on past a breakpoint that has just been hit. */
} Editor;

typedef enum { PROGRAM_RUNNING, PROGRAM_NOT_STARTED, PROGRAM_ENDED } ProgramPhase;

typedef struct {
    ProgramPhase phase;
    bool launched; /* By the `sotdb` command, and not by plain Python. */
    bool debugs;   /* The command was `sotdb run`. */
    bool batch;
    bool enforces_checks;      /* The program has a function under one of psdb's checks. */
    bool skips_backends;       /* `--trace-only` */
    bool resuming;             /* Set by a command that lets the program go on. */
    unsigned long resumptions; /* How many times a command has let the program go on. */
    bool quitting;
    bool forked;        /* This is a child of the debugged process, or another rank of its job, and is left alone. */
    int status;         /* The exit status, once the program has ended or the user has quit. */
    PyObject *uncaught; /* The exception that ended the program, or NULL. */
    PyObject *program_name;   /* The script or module that the `sotdb` command runs, or NULL. */
    const Frontend *frontend; /* Set, like the next, when the module is imported. */
    const TraceSink *sink;
    const Editor *editor; /* Or NULL. */
    /* Set once a command has gone into the past of a live stop, and called after each stop's commands. If they asked
     * for the past, this goes there, and returns true when the user is back at the present or has quit. */
    bool (*visit_past)(Target *live);
} Session;

extern Session session;

/* Starts to watch translation; until then, the debugger costs nothing. Returns -1 with an exception set on failure. */
int control_attach(void);
bool control_is_attached(void);

/* Like control_attach(), where no program will run, so that nothing need be imported before it is used. */
int control_attach_without_program(void);

/* Makes the other translators targets as the program imports them, as control_attach() does. */
int control_load_adapters(void);

/* Settles whether the past is kept for the `reverse-` commands, which otherwise depends on whether a stop is likely. */
void control_keep_history(bool keep);

/* Tells the targets what is wanted of them now. */
void control_refresh(void);

/* Whether there is a person to prompt. */
bool control_is_interactive(void);

/* Lets Ctrl-C stop the program, if there is a person to prompt and the program has no handler of its own. */
void control_take_interrupts(void);

/* Stops the running program as soon as it can, as Ctrl-C does. For a signal's handler; returns -1 if the user quits. */
int control_interrupt(void);

/* Around commands that run outside a stop. These hold the turn, and keep what the commands run from being reported. */
void control_enter(void);
void control_leave(void);

/* Whether the debugger itself is running on this thread. Safe in the child of a fork. */
bool control_is_inside(void);

/* This thread's stop, or NULL. */
Stop *control_stop(void);

/* Like control_stop(), but with NULL it sets an error that says why there is no stop. */
Stop *control_require_stop(void);

/* Fills in the selected frame of this thread's stop, or returns -1 with an error set. */
int control_selected_frame(TargetFrame *frame);

/* Runs `look` on this thread's stop, or on its translation in progress as if it were stopped. */
int control_look(int (*look)(const char *), const char *arguments);

/* Stops in the interpreter's own frames, outside any translation. */
int control_stop_outside(const char *note);

/* Stops in a translation in progress, at no breakpoint or event. */
int control_stop_in(Target *target, const char *note);

/* For a target that drives itself, between control_enter() and control_leave(): stops if `stop_reason` calls for it,
 * and returns whether it did. */
bool control_visit(Stop *stop, StopReason stop_reason);

/* For such a target: this thread's motion, and whether the user has asked to stop. */
Motion *control_motion(void);
bool control_is_interrupted(void);

/* Lets the program go on when the current command returns; with a `motion`, only that far. */
void control_resume(const Motion *motion);

/* Ends the session when the current command returns. */
void control_quit(int status);

/* What the thread with this identifier is doing, as temporary text. */
const char *control_thread_state(unsigned long identifier);
