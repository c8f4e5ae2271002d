/* translator/observer.h: how a debugger watches translation. Nothing an observer reads changes what is recorded. */
#pragma once

#include "vm/recorder.h"

/* One call of a captured function, or one resumption of a captured generator, on one thread. */
typedef struct Translation Translation;

/* A break, a fallback, an inner error or a guard miss. Everything here is borrowed for the length of the callback. */
typedef struct {
    Reason reason;    /* Gives the kind, the message and the hint. */
    PyObject *detail; /* A short str naming the culprit ("builtins.print", the failed guard), or NULL. */
    /* The place: the innermost visible instruction; the refused instruction of a refused code object; for a
     * GuardMiss the instruction that made the guard. `code` is NULL when no Python code is involved. */
    Code *code;
    int instruction;
    bool cached;       /* A break met again at the end of a replayed segment. */
    PyObject *subject; /* The offending value, such as the array that a branch tests, or NULL. */
    /* For a GuardMiss, all str: what was read ("x.shape[0]"), and how it was and is. Otherwise NULL. */
    PyObject *source, *old_value, *new_value;
    /* For a GuardMiss on a shape, the dimension that changed. Otherwise -1. */
    int dimension;
    /* For a GuardMiss, the nearest instruction outside the libraries that led to the guard; `model_code` may be NULL.
     */
    Code *model_code;
    int model_instruction;
    bool is_fatal; /* `fullgraph` or a check forbids it, so the call ends with an error. */
} Event;

/* Callbacks run on the translating thread with the GIL held and no exception pending, and must leave none unless they
 * return -1, which raises it in the program at the current instruction. They may release the GIL. Captured functions
 * that they call run natively, and are neither recorded nor counted. Any callback may be NULL. */
typedef struct {
    /* Asked for each code object that a cached segment ran. If any answer is true, the executor runs that path again
     * in place of the replay loop, so the callbacks below see it. The cache and the guards end up the same. */
    bool (*watches)(Code *code);
    /* Like `watches`, for a cached segment that ends in an event of this reason. */
    bool (*catches)(Reason reason);
    /* Before each instruction outside the prelude, while `observer_wants_instructions` is true. */
    int (*instruction)(Translation *translation, Frame *frame);
    /* After an array operation has run and entered the graph, with its frames still in place. `result` is borrowed. */
    int (*operation)(Translation *translation, const char *name, PyObject *result);
    /* At the origin of an event, with the frames and operands in place. */
    int (*event)(Translation *translation, const Event *event);
    /* An exception has reached `frame`, which has not yet looked for a handler. Once per frame that it passes. */
    int (*exception)(Translation *translation, Frame *frame, PyObject *exception);
    /* `psdb.breakpoint()` was called under translation. */
    int (*breakpoint)(Translation *translation);
    /* Before a call of a captured function that no other encloses. */
    int (*admits)(void);
    /* Just before a backend compiles part of a graph, and just after. */
    void (*compiling)(bool begins);
    /* A new segment is complete; see translator/inspect.h. Borrowed. */
    void (*recorded)(Translation *translation, PyObject *graph);
    /* Around each Translation. They nest when code beneath a break calls a captured function. */
    void (*began)(Translation *translation);
    void (*ended)(Translation *translation);
    /* Just before a native kernel's C code runs, and just after, on any thread and with or without a translation.
     * `name` is "MANIFEST.KERNEL", and `library` the path of the binary. Both last as long as the process. */
    void (*kernel)(const char *name, const char *library, bool enters);
} Observer;

/* The callbacks of the trace writer, which follows everything that translation does in order to write a recording.
 * Unlike an observer it cannot stop the program or raise. Each callback comes before the observer's own, under the
 * same conditions. */
typedef struct {
    /* ExecutorHooks.follow, called also while the executor retraces a replay. An executor is the first member of its
     * Translation. */
    void (*instruction)(Executor *executor, Frame *frame);
    void (*hidden_write)(Executor *executor, PyObject *target, const Access *place); /* ExecutorHooks.follow_write */
    void (*operation)(Translation *translation, const char *name, PyObject *result);
    /* Around the executor's work on a segment. `cached` is what the cache holds for that path, or NULL. */
    void (*segment_began)(Translation *translation);
    void (*segment_ended)(Translation *translation, PyObject *cached);
    /* Whether the trace writer has followed the executor through this cached segment. If not, the executor runs that
     * path again. */
    bool (*knows)(PyObject *graph);
    /* A segment has been replayed. `values` is a dict from register number to this call's value: a symbolic scalar
     * itself, or the shape of an array as a tuple. What a backend's compiled code kept to itself is missing. */
    void (*replayed)(Translation *translation, PyObject *graph, PyObject *values);
} TraceHooks;

/* Follows each call that takes the place of a framework's compiler, to say what that framework would do with it. The
 * executor runs such a call even where a segment is cached, and only the faults and the backend's failures among its
 * own events are reported. The callbacks run as an observer's do. */
typedef struct {
    /* Returns the state that the other two are given, or NULL if the call has no forecast. */
    void *(*began)(Translation *translation, PyObject *framework);
    int (*instruction)(void *state, Frame *frame); /* Before each instruction outside the prelude. */
    PyObject *(*ended)(void *state);               /* Returns a new exception with which to end the call, or NULL. */
} Forecaster;

extern const Forecaster *translator_forecaster; /* Or NULL. */

/* Like translator_observe(), for the trace writer's hooks. */
void translator_set_trace_hooks(const TraceHooks *new_hooks);

/* The process has at most one observer, which must outlive its use. NULL removes it. */
void translator_observe(const Observer *observer);

/* The one flag that the executor tests per instruction. The observer sets it, from a signal handler if it likes. */
extern volatile _Atomic bool observer_wants_instructions;
