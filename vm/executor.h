/* vm/executor.h: runs bytecode on an explicit stack of frames. Every call needs the GIL.
 *
 * The executor is a complete interpreter that works on the program's real objects. While it has a recorder
 * (vm/recorder.h), a call of a Python function pushes another Frame and does not recurse in C, so the state of the
 * whole captured call is data that the translator can guard and rebuild.
 *
 * At an instruction that cannot be recorded, the executor *pauses* with the operands still in place. The translator
 * then ends its segment, has executor_step() run that one instruction for real, and goes on with a new segment. */
#pragma once

#include "vm/operations.h"
#include "vm/recorder.h"

typedef enum {
    RUN_GOING,    /* Only from executor_step(): there is more to run. */
    RUN_PAUSED,   /* See `pause`. The current instruction has not run, and its operands are in place. */
    RUN_RETURNED, /* The root returned `result`. */
    RUN_YIELDED,  /* The root, a generator's frame, yielded `result`. */
    RUN_RAISED,   /* An exception left the root, and is set. */
} RunStatus;

typedef enum {
    PAUSE_EVENT,    /* A break or a fallback: the instruction must run for real. */
    PAUSE_BOUNDARY, /* Like PAUSE_EVENT, but unreported: the next item of an iterator from outside, say. */
    PAUSE_CUT,      /* The recorder asked to stop between two instructions. */
} PauseKind;

typedef struct {
    PauseKind kind;
    Reason reason;
    Code *refused;     /* For a fallback, the callee that cannot be executed. */
    PyObject *detail;  /* Owned, or NULL. */
    PyObject *subject; /* Owned, or NULL. */
    /* The call was made before it turned out to be unrecordable. One of these then owns what came of it, and running
     * the instruction for real uses that and does not call again. */
    PyObject *early_result, *early_exception;
} Pause;

/* The callbacks by which the layer above watches an executor. Each may be NULL. A result of -1 raises the pending
 * exception in the program. */
typedef struct {
    int (*instruction)(Executor *executor, Frame *frame);
    /* Like `instruction`, for the trace writer, which cannot stop the program. Called in every visible frame. */
    void (*follow)(Executor *executor, Frame *frame);
    /* For the trace writer: mutate() has just written to `target`. The writer hears nothing else of the prelude. */
    void (*follow_write)(Executor *executor, PyObject *target, const Access *place);
    int (*exception)(Executor *executor, Frame *frame, PyObject *exception);
} ExecutorHooks;

struct Executor {
    Frame *frame;       /* The innermost frame. */
    Recorder *recorder; /* When NULL, everything that is not the prelude is called natively. */
    PyObject *owner;    /* Borrowed. Generators made here keep it, to be resumed under it later. */
    PyThreadState *thread;
    const _PyErr_StackItem *outer_handling; /* The thread's stack of handled exceptions when the executor started. */
    const ExecutorHooks *hooks;
    const volatile _Atomic bool *stepping; /* Never NULL. While it is true, the instruction hook is called. */
    /* NULL, or like ExecutorHooks.instruction, but called in every visible frame, and after that hook. */
    int (*examine)(Executor *executor, Frame *frame);
    PyObject *result;
    PyObject *result_self; /* Set with a method that was looked up but not bound. Owned. */
    Frame *callee;
    PyObject *thrown; /* An exception to raise in `callee`, a generator's frame, once it is pushed. Owned. */
    Pause pause;
    RunStatus status;
    uint64_t instructions;      /* How many have run so far. */
    uint64_t instruction_limit; /* Past this count, the recorder is asked whether to end the segment. */
    unsigned jumps, unwindings;
};

/* Calls nest this deep inside one executor before a callee runs natively instead. */
enum { DEEPEST_INLINING = 200 };

/* How often each opcode has run. */
extern uint64_t executor_opcode_counts[256];

/* The serial of the newest frame. */
extern uint64_t executor_last_serial;

/* Prepares the executor's tables and the prelude; later calls do nothing. -1 with an exception set on failure. */
int vm_initialize(void);

/* Makes `frame` the innermost, taking it over. */
void executor_push(Executor *executor, Frame *frame);

/* Removes the innermost frame for good. A generator that owns it is finished. */
void executor_pop(Executor *executor);

/* Runs until the root ends or, with a recorder, until a pause. */
RunStatus executor_run(Executor *executor);

/* Runs the current instruction for real. The recorder must be NULL. */
RunStatus executor_step(Executor *executor);

/* Raises the pending exception at the current instruction, and unwinds to its handler. */
RunStatus executor_raise(Executor *executor);

/* The exception that the root's caller is handling. Borrowed, or NULL. */
PyObject *outer_exception(const Executor *executor);

/* Whether an instruction only pushes a constant or a bound local, or does nothing. About half of all do. */
static inline bool is_a_push(const Frame *frame, const Instruction *instruction) {
    if (instruction->operation == OPERATION_LOAD_LOCAL) {
        return frame->slots[SLOT_FIRST_LOCAL + instruction->argument] != NULL;
    }
    return instruction->operation == OPERATION_LOAD_CONSTANT || instruction->operation == OPERATION_NOTHING;
}

/* Releases what a pause holds. */
void pause_clear(Pause *pause);

/* A new frame for `call`, whose callable is a Python function, with its arguments bound. Returns NULL with no
 * exception set if they do not fit, so that the caller can get CPython's own message by calling natively. */
Frame *frame_for_call(Executor *executor, const Call *call, Code *code);

/* Steals `result` into `executor->result`. NULL means that an exception is set. */
static inline Outcome outcome_of(Executor *executor, PyObject *result) {
    executor->result = result;
    return result == NULL ? OUTCOME_RAISED : OUTCOME_VALUE;
}

/* Pauses for a break. `culprit`, a callable or a type, and `subject` are borrowed and may be NULL. */
Outcome executor_break(Executor *executor, Reason reason, PyObject *culprit, PyObject *subject);

/* Pauses so that the instruction runs for real, with no event reported. */
static inline Outcome executor_boundary(Executor *executor) {
    executor->pause.kind = PAUSE_BOUNDARY;
    return OUTCOME_PAUSED;
}
