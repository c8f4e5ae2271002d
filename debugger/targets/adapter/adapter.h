/* debugger/targets/adapter/adapter.h: translators written in Python, such as Dynamo and Paddle SOT, as targets.
 *
 * These translators have no interface for a debugger, so an *adapter* (python/sotdb/adapters) patches one at run time.
 * The adapter knows where its translator keeps things, and nothing else. It makes a `Port`, which is a TargetType, and
 * puts the port's *hooks* in place of a few of the translator's functions: the one that translates a frame, and the one
 * that simulates an instruction. The hooks report to the session, and answer its questions by asking the adapter.
 * Everything that two such translators have in common is here: the inlined frames, stepping, which event follows from
 * which, and what each has cost.
 *
 * The frames need no help from the translator. It inlines a callee from within the caller's step, so the calls of the
 * step hook that are in progress are the call stack; each has an Activation. A translator runs its own rewriting of the
 * bytecode, which align.c maps back to the user's.
 *
 * A fault in an adapter must not change the program, so its exceptions end in port_absorb(). */
#pragma once

#include "debugger/support/text.h"
#include "debugger/target/target.h"

typedef struct {
    PyObject ob_base;
    TargetType type;
    PyObject *reader;                          /* The adapter: see Reader in python/sotdb/adapters/_common.py. */
    PyObject *position;                        /* The adapter's method of that name, which is called at every step. */
    PyObject *snapshot_frame, *snapshot_graph; /* The adapter's methods of those names, while the past is being kept. */
    /* A function, or a line of it -> (cause, its place, whether the function was being inlined, its reason), of the
     * last break there. */
    PyObject *broken;
    PyObject *missed;  /* function -> the cause of its last GuardMiss. */
    bool has_faulted;  /* The user has been told of a fault in the adapter. */
    bool runs_python;  /* CPython itself runs the code: see python_steps.c. */
    unsigned declined; /* A bit for each kind of breakpoint that the user has been told cannot stop here. */
} Port;

/* One frame of the translator's. Reference-counted, because an event may be reported after its frames have unwound. */
typedef struct Activation {
    int references;
    struct Activation *caller; /* Owned, or NULL. */
    struct Activation *callee; /* Owned: the latest callee, until the current step ends. */
    /* This activation; or, for a loop that the translator runs as a function, the frame that has the loop. */
    struct Activation *owner;
    PyObject *executor; /* The translator's object for the frame. */
    PyObject *code;     /* The user's own. */
    Routine *routine;
    PyObject *offsets;  /* For each of the executor's instructions, its offset in `code` or -1. NULL until needed. */
    long index;         /* Of the executor's current instruction. */
    int instruction;    /* The index in `routine` of the last instruction announced, or 0. */
    PyObject *operands; /* A list: the stack as it was before that instruction. */
    int depth;
    uint64_t serial;
    int last_offset, last_line; /* As last reported to the debugger, or -1. Only those of an `owner` are used. */
} Activation;

/* One translation: the translator's work on one frame, with all its attempts. */
typedef struct Tracing {
    struct Tracing *outer;
    Port *port;
    PyObject *code;      /* The user's own, of the outermost frame. */
    Activation *root;    /* Owned: the outermost frame of the latest attempt, or NULL. */
    Activation *running; /* The innermost frame that is in a step, or NULL. */
    Activation *failed;  /* Owned: the innermost frame that `failure` has left, or NULL. */
    PyObject *failure;   /* The object by which the adapter identifies the latest exception. */
    PyObject *reported;  /* A list of (failure, reason, cause), so that nothing is reported twice. */
    PyObject *miss;      /* A GuardMiss that waits for the first frame, or NULL. */
    /* A list of the names of the operations that the current step has added to the graph, or NULL. */
    PyObject *operations;
    PyObject *constraints;  /* Likewise, the indices of the constraints on sizes that the step has added. */
    PyObject *graph;        /* The finished graph, or NULL. */
    bool failure_explained; /* The latest `failure` has been reported. */
    bool before_step;       /* The debugger has not yet heard of the current instruction. */
    bool resumed;           /* The code is the rest of a function, after a break. */
    int attempts;
    char *note;         /* Owned: why the user sees this code now, to be said at the attempt's first stop. */
    char *latest_place; /* Owned: the place of `latest_cause`. */
    /* Causes, or 0: of the guard miss that began this translation, of the break that made it necessary, and of its own
     * latest event. */
    long miss_cause, earlier_cause, latest_cause;
    bool abandoned;                    /* The translation will make no graph. */
    double began, charged, step_began; /* On the clock of tracing_clock(). */
    double backend_began;
    double paused;
} Tracing;

/* ---- port.c ---- */

extern Attention adapter_attention;

/* The innermost translation on this thread, or NULL. */
extern _Thread_local Tracing *current_tracing;

/* Adds `Port` and `align` to the module. */
int adapter_initialize(PyObject *module);

/* Deals with the exception that an adapter has raised. A fault is reported once and goes no further, and 0 is returned.
 * The user's wish to quit or to interrupt stays pending, and -1 is returned. */
int port_absorb(Port *port);

/* Calls a method of the adapter. */
#define port_ask(port, ...) PyObject_CallMethod((port)->reader, __VA_ARGS__)

static inline Target tracing_target(Tracing *tracing) {
    return (Target){&tracing->port->type, tracing};
}

/* ---- checks.c ---- */

/* Takes note of an event that has been reported, if one of psdb's checks forbids it. */
void check_note_event(Tracing *tracing, const EventRecord *event);

/* Outside any translation, raises the event that was noted. Returns -1 if it did. */
int check_raise_violation(void);

/* ---- hook.c ---- */

typedef enum { HOOK_CALL, HOOK_STEP, HOOK_TRANSLATION, HOOK_PYTHON } HookKind;

int hook_initialize(void);

/* A callable that stands for `original`, and adds no frame to a traceback. `before` and `after` may be None. */
PyObject *hook_new(Port *port, HookKind kind, PyObject *original, PyObject *before, PyObject *after);

/* ---- frames.c ---- */

/* Makes `executor` the running frame, and sets `*entered` unless the frame is not to be followed. Returns -1 if the
 * user has quit. Whatever is returned, a frame that was entered needs step_leave(). */
int step_enter(Tracing *tracing, PyObject *executor, Activation **entered);

/* Ends a step. `error` is what the step raised, or NULL. */
int step_leave(Tracing *tracing, Activation *activation, PyObject *error);

/* Releases all of the translator's objects. */
void tracing_drop_frames(Tracing *tracing);

/* Releases the frame that has just ended, and the latest failure with its frames. */
void tracing_drop_ended_frame(Tracing *tracing);
void tracing_drop_failure(Tracing *tracing);

/* The innermost frame; between steps, the outermost. NULL if there is none. */
Activation *tracing_innermost(const Tracing *tracing);

/* The user's instruction that a frame is at, or NULL with an exception set. */
const RoutineInstruction *activation_instruction(Port *port, Activation *activation);

/* Fills in the members that answer for frames and values. */
void frames_serve(TargetType *type);

/* ---- python_steps.c ---- */

/* Calls `function` as PyObject_Vectorcall() does, and makes a step of each instruction of the user's that runs. */
PyObject *python_steps_call(Tracing *tracing, PyObject *function, PyObject *const *values, size_t count,
                            PyObject *names);

/* ---- align.c ---- */

/* `_core.align(code, rows)` */
PyObject *align_instructions(PyObject *module, PyObject *arguments);

/* ---- causes.c ---- */

void tracing_begin(Tracing *tracing, Port *port, PyObject *code, bool resumed);
void tracing_end(Tracing *tracing);

/* Notes that a new outermost frame, and so a new attempt, has begun. */
void tracing_attempt(Tracing *tracing);

/* Seconds, not counting those spent in the debugger. */
double tracing_clock(const Tracing *tracing);

/* Runs a statement that may stop at the prompt, with the translation's clock paused. */
#define WITHOUT_CLOCK(tracing, statement)                                                                              \
    do {                                                                                                               \
        double stopped_at = tracing_clock(tracing);                                                                    \
        statement;                                                                                                     \
        (tracing)->paused += tracing_clock(tracing) - stopped_at;                                                      \
    } while (0)

/* `events` is a list of dicts: a cause, and then its consequences. If `failure` is that of an exception which has left
 * a frame, they are reported in that frame. Returns -1 if the user has quit. */
int tracing_report(Tracing *tracing, PyObject *events, PyObject *failure);

/* A new list of (cause, reason) for each break that has split or given up a running caller, the nearest first. It is
 * empty if the user asked for the frame that is about to be translated. */
PyObject *port_breaks_above(const Port *port);

/* Reports the GuardMiss that is waiting, if there is one. Its dict may name a cause that it "follows" or "repeats", and
 * is given the number of its own "cause". */
int tracing_report_miss(Tracing *tracing);

/* Reports that a function is no longer translated, because of its guard misses. */
int port_report_limit(Port *port, PyObject *code, PyObject *dict);

/* A new event from an adapter's dict. If memory runs out, the event is lost: the result is NULL, with no error set. */
EventRecord *adapter_read_event(PyObject *dict);

/* ---- mismatch.c ---- */

/* `report_mismatch(translator, event, frames)` */
PyObject *mismatch_report(PyObject *module, PyObject *arguments);

/* ---- graphs.c ---- */

/* Fills in the members that answer for graphs. */
void graphs_serve(TargetType *type);
