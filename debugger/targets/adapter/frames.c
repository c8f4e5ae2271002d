/* debugger/targets/adapter/frames.c: follows a translator's steps, and answers for its frames and values. */
#include "debugger/session/reports.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/trace/write/trace_writer.h"

/* As Role in python/sotdb/adapters/_common.py. */
enum { ROLE_ROOT, ROLE_CALLEE, ROLE_LOOP };

/* ---- Activations ---- */

static Activation *retain(Activation *activation) {
    if (activation != NULL) {
        activation->references++;
    }
    return activation;
}

/* Steals `value`. */
static void assign(Activation **slot, Activation *value) {
    Activation *old = *slot;
    *slot = value;
    while (old != NULL && --old->references == 0) {
        Activation *caller = old->caller;
        Py_DECREF(old->executor);
        Py_DECREF(old->code);
        Py_XDECREF(old->offsets);
        Py_XDECREF(old->operands);
        free(old);
        old = caller;
    }
}

/* A copy of a frame and its callers as they are now. Real frames move on as an exception unwinds them. */
static Activation *copy_chain(const Activation *activation) {
    if (activation == NULL) {
        return NULL;
    }
    Activation *copy = allocate(1, sizeof *copy);
    *copy = *activation;
    copy->references = 1;
    copy->caller = copy_chain(activation->caller);
    copy->callee = NULL;
    copy->owner = copy;
    copy->operands = activation->operands ? PySequence_List(activation->operands) : NULL;
    Py_INCREF(copy->executor);
    Py_INCREF(copy->code);
    Py_XINCREF(copy->offsets);
    return copy;
}

void tracing_drop_ended_frame(Tracing *tracing) {
    assign(tracing->running ? &tracing->running->callee : &tracing->root, NULL);
}

void tracing_drop_failure(Tracing *tracing) {
    assign(&tracing->failed, NULL);
    Py_CLEAR(tracing->failure);
}

void tracing_drop_frames(Tracing *tracing) {
    assign(&tracing->root, NULL);
    tracing_drop_failure(tracing);
    Py_CLEAR(tracing->reported);
    Py_CLEAR(tracing->constraints);
}

Activation *tracing_innermost(const Tracing *tracing) {
    return tracing->running ? tracing->running : tracing->root;
}

/* The activation for an executor, made on first sight. Borrowed; NULL, with no exception, for a callee with no
 * caller. */
static Activation *activation_of(Tracing *tracing, PyObject *executor) {
    static uint64_t serials;
    Activation *caller = tracing->running, **slot = caller ? &caller->callee : &tracing->root;
    if (*slot != NULL && (*slot)->executor == executor) {
        return *slot;
    }
    OWNED identity = port_ask(tracing->port, "identify", "(O)", executor);
    PyObject *code;
    int role;
    if (identity == NULL || !PyArg_ParseTuple(identity, "O!i", &PyCode_Type, &code, &role)) {
        return NULL;
    }
    Routine *routine = caller || role == ROLE_ROOT ? routine_of((PyCodeObject *)code) : NULL;
    if (routine == NULL) {
        return NULL;
    }
    Activation *activation = allocate(1, sizeof *activation);
    *activation = (Activation){.references = 1,
                               .caller = retain(caller),
                               .owner = caller && role == ROLE_LOOP ? caller->owner : activation,
                               .executor = Py_NewRef(executor),
                               .code = Py_NewRef(code),
                               .routine = routine,
                               .depth = caller ? caller->depth + 1 : 0,
                               .serial = ++serials,
                               .last_offset = -1,
                               .last_line = -1};
    assign(slot, activation);
    if (caller == NULL) {
        tracing_attempt(tracing);
    }
    return activation;
}

static int read_offsets(Port *port, Activation *activation) {
    if (activation->offsets != NULL) {
        return 0;
    }
    OWNED offsets = port_ask(port, "offsets", "(O)", activation->executor);
    if (offsets == NULL || routine_find(activation->routine, 0) < 0) {
        return -1;
    }
    Py_XSETREF(activation->offsets, Py_NewRef(offsets));
    return 0;
}

static int offset_at(const Activation *activation, long index) {
    return (int)number_of(item_at(activation->offsets, index));
}

/* At an instruction that the translator has added, this gives the nearest of the user's. */
const RoutineInstruction *activation_instruction(Port *port, Activation *activation) {
    if (read_offsets(port, activation) < 0) {
        return NULL;
    }
    int offset = -1;
    for (long index = activation->index; offset < 0 && index >= 0; index--) {
        offset = offset_at(activation, index);
    }
    for (long index = activation->index; offset < 0 && index < length_of(activation->offsets); index++) {
        offset = offset_at(activation, index);
    }
    return &activation->routine->instructions[routine_find(activation->routine, offset)];
}

static TargetFrame view_of(const Activation *activation, const RoutineInstruction *instruction) {
    return (TargetFrame){.routine = activation->routine,
                         .offset = instruction->offset,
                         .line = instruction->span.line,
                         .opname = instruction->opname,
                         .depth = activation->owner->depth,
                         .serial = activation->owner->serial};
}

static void remember_position(Activation *activation, const RoutineInstruction *instruction) {
    activation->owner->last_offset = instruction->offset;
    if (instruction->span.line >= 0) {
        activation->owner->last_line = instruction->span.line;
    }
}

/* ---- Steps ---- */

/* The index of the first instruction after those that set the frame up. */
static int body_of(const Routine *routine) {
    for (int index = 0; index < routine->instruction_count; index++) {
        if (routine->instructions[index].traits & OPCODE_STARTS_BODY) {
            return index + 1;
        }
    }
    return 0;
}

/* One of the user's instructions may be several of the translator's, and is reported at the first of them. */
static int announce_instruction(Tracing *tracing, Activation *activation) {
    Routine *routine = activation->routine;
    int offset = offset_at(activation, activation->index);
    if (offset < 0 || offset == activation->owner->last_offset) {
        return 0;
    }
    /* The instruction is mostly the one after the last, which saves two searches. */
    int index = activation->instruction + 1;
    if (index == 1 || index >= routine->instruction_count || routine->instructions[index].offset != offset) {
        if ((index = routine_find(routine, offset)) < body_of(routine)) {
            return 0;
        }
    }
    activation->instruction = index;
    if (tracing_report_miss(tracing) < 0) {
        return -1;
    }
    const RoutineInstruction *instruction = &routine->instructions[index];
    TargetStep step = {.frame = view_of(activation, instruction),
                       .previous_offset = activation->owner->last_offset,
                       .previous_line = activation->owner->last_line};
    if (step.previous_offset < 0) {
        while (index > 0 && routine->instructions[index - 1].traits & OPCODE_IS_PREFIX) {
            index--;
        }
        step.entering = index == body_of(routine);
        step.previous_line = step.entering ? -1 : routine->instructions[index - 1].span.line;
    }
    remember_position(activation, instruction);
    Target target = tracing_target(tracing);
    int status;
    WITHOUT_CLOCK(tracing, writer_step(&target, &step); status = debugger_step(&target, &step));
    return status;
}

/* Reports each instruction that a step covers. While the step runs, the frame is at the last of them. */
static int announce_step(Tracing *tracing, Activation *activation, long first, long last) {
    bool wanted = tracing->miss || adapter_attention.history ||
                  (adapter_attention.instructions && debugger_watches(activation->routine));
    int status = 0;
    if (!wanted) {
        activation->owner->last_offset = -1;
    } else if (read_offsets(tracing->port, activation) < 0) {
        status = port_absorb(tracing->port);
    } else {
        tracing->before_step = true;
        for (activation->index = first; status == 0 && activation->index <= last; activation->index++) {
            status = announce_instruction(tracing, activation);
        }
        tracing->before_step = false;
    }
    activation->index = last;
    return status;
}

/* Updates the activation's copy of the stack. Most of the stack is as it was, and is left alone. */
static int copy_operands(Activation *activation, PyObject *stack) {
    if (activation->operands == NULL && (activation->operands = PyList_New(0)) == NULL) {
        return -1;
    }
    PyObject *operands = activation->operands;
    Py_ssize_t same = 0;
    while (same < length_of(stack) && item_at(stack, same) == item_at(operands, same)) {
        same++;
    }
    int status = same < length_of(operands) ? PyList_SetSlice(operands, same, PY_SSIZE_T_MAX, NULL) : 0;
    for (; status == 0 && same < length_of(stack); same++) {
        status = PyList_Append(operands, item_at(stack, same));
    }
    return status;
}

int step_enter(Tracing *tracing, PyObject *executor, Activation **entered) {
    Activation *activation = adapter_attention.events ? activation_of(tracing, executor) : NULL;
    OWNED position = activation ? PyObject_CallOneArg(tracing->port->position, executor) : NULL;
    if (position == NULL) {
        return PyErr_Occurred() ? port_absorb(tracing->port) : 0;
    }
    long first = number_of(item_at(position, 0)), last = number_of(item_at(position, 1));
    if (copy_operands(activation, first < 0 ? NULL : item_at(position, 2)) < 0) {
        return port_absorb(tracing->port);
    }
    activation->index = first;
    *entered = tracing->running = retain(activation);
    int status = announce_step(tracing, activation, first, last);
    if (activation->caller == NULL) {
        tracing->step_began = tracing_clock(tracing);
    }
    return status;
}

static int announce_operations(Tracing *tracing) {
    OWNED names = tracing->operations;
    tracing->operations = NULL;
    Target target = tracing_target(tracing);
    int status = 0;
    for (Py_ssize_t index = 0; status == 0 && index < length_of(names); index++) {
        const char *name = text_of(item_at(names, index));
        WITHOUT_CLOCK(tracing, writer_operation(&target, name); status = debugger_operation(&target, name, NULL));
    }
    return status;
}

/* The translator is in the middle of an operation when it constrains a size, so that is announced after the step. */
static int announce_constraints(Tracing *tracing) {
    OWNED indices = tracing->constraints;
    tracing->constraints = NULL;
    Target target = tracing_target(tracing);
    int status = 0;
    for (Py_ssize_t each = 0; status == 0 && each < length_of(indices); each++) {
        long index = number_of(item_at(indices, each));
        WITHOUT_CLOCK(tracing, writer_constraint(&target, index); status = debugger_constraint(&target, index));
    }
    return status;
}

/* Notes the first frame that an exception leaves, which is where it began. The adapter says when it becomes an
 * event. */
static int follow_failure(Tracing *tracing, Activation *activation, PyObject *error) {
    Py_CLEAR(tracing->operations);
    if (!PyErr_GivenExceptionMatches(error, PyExc_Exception)) {
        return 0;
    }
    OWNED failure = port_ask(tracing->port, "failure", "(O)", error);
    bool is_new = failure != NULL && failure != tracing->failure, is_real = tracing->port->runs_python;
    if (is_new) {
        Py_XSETREF(tracing->failure, Py_NewRef(failure));
        assign(&tracing->failed, is_real ? copy_chain(activation) : retain(activation));
        tracing->failure_explained = false;
    }
    if (is_new && is_real) {
        Target target = tracing_target(tracing);
        int status;
        WITHOUT_CLOCK(tracing, status = debugger_exception(&target, error, true));
        if (status < 0) {
            return -1;
        }
    }
    OWNED ignored = failure ? port_ask(tracing->port, "step_failed", "OO", activation->executor, error) : NULL;
    return ignored ? 0 : port_absorb(tracing->port);
}

int step_leave(Tracing *tracing, Activation *activation, PyObject *error) {
    bool is_ending = error != NULL && !PyErr_GivenExceptionMatches(error, PyExc_Exception);
    int status = is_ending ? 0 : announce_constraints(tracing);
    if (status == 0) {
        status = error ? follow_failure(tracing, activation, error) : announce_operations(tracing);
    }
    tracing->running = activation->caller;
    assign(&activation->callee, NULL);
    assign(&activation, NULL);
    return status;
}

/* ---- Answers ---- */

static Port *port_of(const Target *target) {
    return ((Tracing *)target->handle)->port;
}

static Activation *activation_at(const Target *target, int level) {
    Activation *activation = tracing_innermost(target->handle);
    for (; activation != NULL && level > 0; level--) {
        activation = activation->owner->caller;
    }
    return activation;
}

static int adapter_frame(Target *target, int level, TargetFrame *frame) {
    Activation *activation = activation_at(target, level);
    const RoutineInstruction *instruction = activation ? activation_instruction(port_of(target), activation) : NULL;
    if (instruction != NULL) {
        *frame = view_of(activation, instruction);
    }
    return instruction ? 1 : activation ? -1 : 0;
}

/* The user's own variables, in their order: generated code has more, in an order of its own. */
static PyObject *adapter_locals(Target *target, int level) {
    Activation *activation = activation_at(target, level);
    OWNED locals = PyDict_New();
    if (activation == NULL || locals == NULL) {
        return Py_XNewRef(locals);
    }
    OWNED all = port_ask(port_of(target), "locals", "(O)", activation->owner->executor);
    OWNED inner = all && activation != activation->owner
                      ? port_ask(port_of(target), "locals", "(O)", activation->executor)
                      : Py_XNewRef(all);
    PyObject *names = inner && PyDict_Update(all, inner) == 0 ? routine_local_names(activation->routine) : NULL;
    FOR_EACH(name, names) {
        PyObject *value = PyDict_GetItem(all, name);
        if (value != NULL && PyDict_SetItem(locals, name, value) < 0) {
            return NULL;
        }
    }
    return names ? Py_NewRef(locals) : NULL;
}

static PyObject *adapter_globals(Target *target, int level) {
    Activation *activation = activation_at(target, level);
    return activation ? port_ask(port_of(target), "globals", "(O)", activation->executor) : PyDict_New();
}

static PyObject *adapter_stack(Target *target, int level) {
    Activation *activation = activation_at(target, level);
    if (activation && activation->operands) {
        return port_ask(port_of(target), "values", "OO", activation->executor, activation->operands);
    }
    return PyList_New(0);
}

/* Asks the adapter directly, except in a loop that runs as a function, whose variables are in two executors. */
static PyObject *adapter_snapshot_frame(Target *target, int level, bool afresh) {
    Activation *activation = activation_at(target, level);
    if (activation == NULL || activation != activation->owner || activation->operands == NULL) {
        return Py_BuildValue("(NN)", adapter_locals(target, level), adapter_stack(target, level));
    }
    PyObject *arguments[] = {activation->executor, activation->operands, afresh ? Py_True : Py_False};
    return PyObject_Vectorcall(port_of(target)->snapshot_frame, arguments, COUNT_OF(arguments), NULL);
}

static PyObject *adapter_called(Target *target) {
    return ((Tracing *)target->handle)->code;
}

static void adapter_evaluating(Target *target, bool begins) {
    Py_XDECREF(port_ask(port_of(target), "evaluating", "(O)", begins ? Py_True : Py_False));
    PyErr_Clear();
}

/* Brings the frames' positions up to date, since those that were not being watched have not kept track. */
static void adapter_stopped(Target *target) {
    Tracing *tracing = target->handle;
    Activation *activation;
    for (int level = tracing->before_step; (activation = activation_at(target, level)) != NULL; level++) {
        const RoutineInstruction *instruction = activation_instruction(tracing->port, activation);
        if (instruction != NULL) {
            remember_position(activation, instruction);
        }
        PyErr_Clear();
    }
    if (tracing->note != NULL) {
        say_styled(STYLE_FAINT, "[%s %s]", target->type->name, tracing->note);
        say("\n");
        free(tracing->note);
        tracing->note = NULL;
    }
}

void frames_serve(TargetType *type) {
    type->frame = adapter_frame;
    type->locals = adapter_locals;
    type->globals = adapter_globals;
    type->stack = adapter_stack;
    type->snapshot_frame = adapter_snapshot_frame;
    type->called = adapter_called;
    type->evaluating = adapter_evaluating;
    type->stopped = adapter_stopped;
}
