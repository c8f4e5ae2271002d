#include "vm/executor.h"

#include "vm/generator.h"
#include "vm/instructions/instructions.h"
#include "vm/protocol/builtins.h"

uint64_t executor_opcode_counts[256];
uint64_t executor_last_serial;
bool library_filter[LIBRARY_FILTER_SIZE];

int vm_initialize(void) {
    static bool ready;
    if (!ready && (opcodes_initialize() < 0 || objects_initialize() < 0 || stand_ins_initialize() < 0 ||
                   generators_initialize() < 0 || plain_iterators_initialize() < 0 || builtins_initialize() < 0)) {
        return -1;
    }
    ready = true;
    return 0;
}

void pause_clear(Pause *pause) {
    Pause held = *pause;
    *pause = (Pause){0};
    Py_XDECREF(held.detail);
    Py_XDECREF(held.subject);
    Py_XDECREF(held.early_result);
    Py_XDECREF(held.early_exception);
}

Outcome executor_break(Executor *executor, Reason reason, PyObject *culprit, PyObject *subject) {
    Pause *pause = &executor->pause;
    pause->kind = PAUSE_EVENT;
    pause->reason = reason;
    Py_XSETREF(pause->detail, culprit == NULL ? NULL : callable_name(culprit));
    Py_XSETREF(pause->subject, Py_XNewRef(subject));
    PyErr_Clear();
    return OUTCOME_PAUSED;
}

void executor_push(Executor *executor, Frame *frame) {
    frame->caller = executor->frame;
    frame->depth = frame->caller == NULL ? 0 : frame->caller->depth + 1;
    frame->serial = frame->serial != 0 ? frame->serial : ++executor_last_serial;
    executor->frame = frame;
    if (frame_handles_exceptions(frame)) {
        frame->handling.previous_item = executor->thread->exc_info;
        executor->thread->exc_info = &frame->handling;
    }
}

PyObject *outer_exception(const Executor *executor) {
    for (const _PyErr_StackItem *item = executor->outer_handling; item != NULL; item = item->previous_item) {
        if (item->exc_value != NULL && item->exc_value != Py_None) {
            return item->exc_value;
        }
    }
    return NULL;
}

void executor_unlink(Executor *executor) {
    Frame *frame = executor->frame;
    if (frame_handles_exceptions(frame)) {
        executor->thread->exc_info = frame->handling.previous_item;
    }
    executor->frame = frame->caller;
}

/* How far from the top of the caller's stack the operand lies that the frame's result replaces or drops. */
static int operand_depth(const Frame *frame) {
    return frame->on_return >= RETURN_NEXT_ITEM ? ITERATOR_SLOTS : Py_MAX(frame->retry_depth, 1);
}

void executor_pop(Executor *executor) {
    Frame *frame = executor->frame, *caller = frame->caller;
    /* These actions replace or drop an operand of the caller's, outside any instruction that the recorder hears of. */
    if (frame->on_return >= RETURN_RETRY && caller != NULL && caller->origins != NULL && executor->recorder != NULL) {
        RECORDER(executor, use_slot, caller, caller->top - operand_depth(frame));
    }
    executor_unlink(executor);
    if (frame->resumed) {
        generator_finish(frame);
    } else {
        frame_free(frame);
    }
}

static inline Py_ALWAYS_INLINE Step deliver(Frame *frame, ReturnAction action, int retry_depth, PyObject *value) {
    switch (action) {
    case RETURN_ITERATOR:
        return push_iterator(frame, value);
    case RETURN_DISCARD:
        Py_DECREF(value);
        return STEP_CONTINUE;
    case RETURN_NEGATE:
        Py_SETREF(value, PyBool_FromLong(value == Py_False));
        return push(frame, value);
    case RETURN_JUMP_OR_POP:
        Py_DECREF(value);
        return jump_or_pop(frame, value == Py_True);
    case RETURN_RETRY:
        frame->next = frame->current;
        frame->retrying = true;
        Py_SETREF(*operands(frame, retry_depth), value);
        return STEP_CONTINUE;
    default:
        return push(frame, value);
    }
}

Step finish_iteration(Frame *frame, ReturnAction action, PyObject *value) {
    if (action != RETURN_NEXT_ITEM && action != RETURN_DELEGATED) {
        PyObject *stop = PyObject_Vectorcall(PyExc_StopIteration, &value, value != Py_None, NULL);
        if (stop != NULL) {
            PyErr_SetObject(PyExc_StopIteration, stop);
            Py_DECREF(stop);
        }
        Py_DECREF(value);
        return STEP_RAISED;
    }
    frame->next = frame_instruction(frame)->argument;
    drop(frame, ITERATOR_SLOTS);
    return deliver(frame, action == RETURN_DELEGATED ? RETURN_PUSH : RETURN_DISCARD, 0, value);
}

Step finish_slowly(Executor *executor, Frame *frame, Outcome outcome, int count, ReturnAction action) {
    if (outcome == OUTCOME_VALUE) {
        PyObject *result = executor->result;
        drop(frame, count);
        return deliver(frame, action, 0, result);
    }
    if (outcome != OUTCOME_FRAME) {
        if (outcome == OUTCOME_DECLINED) {
            executor_break(executor, REASON_UNSUPPORTED_ARGUMENT, NULL, NULL);
        }
        return outcome == OUTCOME_RAISED ? STEP_RAISED : STEP_PAUSED;
    }
    Frame *callee = executor->callee;
    PyObject *thrown = executor->thrown;
    executor->thrown = NULL;
    drop(frame, count);
    callee->on_return = action;
    executor_push(executor, callee);
    if (thrown != NULL) {
        generator_set_thrown(callee, thrown);
    }
    return thrown == NULL ? STEP_CONTINUE : STEP_RAISED;
}

Step retry_with(Executor *executor, Frame *frame, int depth, const Call *conversion) {
    Outcome outcome = call_prelude(executor, conversion);
    if (outcome == OUTCOME_FRAME) {
        executor->callee->retry_depth = (uint8_t)depth;
    }
    return finish(executor, frame, outcome, 0, RETURN_RETRY);
}

Step execute_yield(Executor *executor, Frame *frame, const Instruction *instruction) {
    /* A replay can end a frame that it found running, but not put it back to sleep. */
    if (frame->origins != NULL && executor->recorder != NULL) {
        return finish(executor, frame, executor_boundary(executor), 0, RETURN_PUSH);
    }
    PyObject *value = pop(frame);
    ReturnAction action = frame->on_return;
    executor_unlink(executor);
    generator_suspend(frame);
    if (executor->frame != NULL) {
        return deliver(executor->frame, action, 0, value);
    }
    executor->result = value;
    executor->status = RUN_YIELDED;
    return STEP_DONE;
}

Step leave_frame(Executor *executor, PyObject *value) {
    Frame *frame = executor->frame;
    bool was_generator = frame->resumed;
    ReturnAction action = frame->on_return;
    int retry_depth = frame->retry_depth;
    PyObject *instance = was_generator ? NULL : Py_XNewRef(frame->slots[SLOT_SUBJECT]);
    if (frame->returns_none) {
        Py_SETREF(value, Py_NewRef(Py_None));
    }
    executor_pop(executor);
    if (instance != NULL && value != Py_None) {
        PyErr_Format(PyExc_TypeError, "__init__() should return None, not '%.200s'", Py_TYPE(value)->tp_name);
        Py_DECREF(instance);
        Py_DECREF(value);
        return STEP_RAISED;
    }
    if (instance != NULL) {
        Py_SETREF(value, instance);
    }
    if (executor->frame == NULL) {
        executor->result = value;
        executor->status = RUN_RETURNED;
        return STEP_DONE;
    }
    return was_generator ? finish_iteration(executor->frame, action, value)
                         : deliver(executor->frame, action, retry_depth, value);
}

/* A traceback entry shows the frame's locals, so the recorder must know where each came from. */
static void use_all_locals(Executor *executor, Frame *frame) {
    globals_of(executor, frame);
    for (int i = 0; i < frame->code->local_count; i++) {
        PyObject *value = use_local(executor, frame, i);
        if (value != NULL && frame->code->is_cell[i] && PyCell_Check(value)) {
            PyObject *content = peek(executor, ACCESS_CELL, value, NULL);
            pin_scalar(executor, content != NULL && is_atom(content) ? content : Py_None);
        }
    }
}

static void add_traceback_entry(Executor *executor, Frame *frame, PyObject *exception) {
    if (executor->recorder != NULL) {
        use_all_locals(executor, frame);
    }
    PyObject *inner = PyException_GetTraceback(exception);
    PyObject *entry = traceback_for_frame(frame, inner == NULL ? Py_None : inner);
    if (entry == NULL || PyException_SetTraceback(exception, entry) < 0) {
        PyErr_Clear(); /* The program's exception matters more than its traceback. */
    }
    Py_XDECREF(entry);
    Py_XDECREF(inner);
}

/* The RuntimeError that replaces a StopIteration which leaves a generator (PEP 479). Steals `stop`. */
static PyObject *replace_stop_iteration(PyObject *stop) {
    PyObject *error = PyObject_CallFunction(PyExc_RuntimeError, "s", "generator raised StopIteration");
    if (error == NULL) {
        Py_DECREF(stop);
        return PyErr_GetRaisedException();
    }
    PyException_SetCause(error, Py_NewRef(stop));
    PyException_SetContext(error, stop);
    return error;
}

static void cut_stack(Executor *executor, Frame *frame, int top) {
    if (frame->origins != NULL && executor->recorder != NULL) {
        RECORDER(executor, before_unwinding, frame, top);
    }
    while (frame->top > top) {
        Py_XDECREF(pop(frame));
    }
}

static void enter_handler(Executor *executor, Frame *frame, PyObject *exception) {
    const Annotation *annotation = frame_annotation(frame);
    cut_stack(executor, frame, frame_stack_base(frame) + annotation->handler_depth);
    frame_note_change(frame, frame->top);
    if (annotation->handler_lasti) {
        push(frame, Py_NewRef(Py_None)); /* Only a real frame's line number would use it. */
    }
    push(frame, exception);
    frame->next = annotation->handler;
}

/* Fills in an AttributeError's `name` and `obj`, as CPython does in order to suggest other names. The hooks and
 * properties that raise one have the object as their first argument. */
static void describe_missing_attribute(Executor *executor, Frame *frame, PyObject *exception) {
    PyAttributeErrorObject *error = (PyAttributeErrorObject *)exception;
    if (frame->caller == NULL || frame_instruction(frame->caller)->operation != OPERATION_LOAD_ATTRIBUTE ||
        !PyErr_GivenExceptionMatches(exception, PyExc_AttributeError) || error->name != NULL || error->obj != NULL ||
        is_outside(executor, exception)) {
        return;
    }
    PyCodeObject *code = frame->code->object;
    bool is_hook = code->co_name == NAME(getattr) || code->co_name == NAME(getattribute);
    int index = code->co_argcount == (is_hook ? 2 : 1) ? 0 : -1;
    if ((PyObject *)code == PyFunction_GET_CODE(PRELUDE(attribute_or_hook))) {
        index = 2;
    }
    PyObject *object = index < 0 ? NULL : use_local(executor, frame, index);
    if (object != NULL && frame->code->is_cell[index]) {
        object = peek(executor, ACCESS_CELL, object, NULL);
    }
    error->name = Py_NewRef(frame_instruction(frame->caller)->constant);
    error->obj = Py_XNewRef(object);
}

static Step unwind(Executor *executor, bool needs_entry) {
    PyObject *exception = PyErr_GetRaisedException();
    executor->unwindings++;
    if (executor->recorder != NULL) {
        executor->recorder->methods->use_handled(executor->recorder);
    }
    for (Frame *frame = executor->frame; frame != NULL; frame = executor->frame, needs_entry = true) {
        frame->retrying = false;
        if (needs_entry && !frame->code->hidden) {
            add_traceback_entry(executor, frame, exception);
            if (executor->hooks->exception != NULL && executor->hooks->exception(executor, frame, exception) < 0) {
                Py_SETREF(exception, PyErr_GetRaisedException());
            }
        }
        if (frame_annotation(frame)->handler >= 0) {
            enter_handler(executor, frame, exception);
            return STEP_CONTINUE;
        }
        ReturnAction action = frame->on_return;
        bool stops = PyErr_GivenExceptionMatches(exception, PyExc_StopIteration), was_generator = frame->resumed;
        describe_missing_attribute(executor, frame, exception);
        cut_stack(executor, frame, frame_stack_base(frame));
        executor_pop(executor);
        if (stops && was_generator) {
            exception = replace_stop_iteration(exception);
        } else if (stops && (action == RETURN_NEXT_ITEM || action == RETURN_DELEGATED)) {
            PyObject *value = ((PyStopIterationObject *)exception)->value;
            value = Py_NewRef(value == NULL ? Py_None : value);
            Py_DECREF(exception);
            return finish_iteration(executor->frame, action, value);
        }
    }
    PyErr_SetRaisedException(exception);
    executor->status = RUN_RAISED;
    return STEP_DONE;
}

static inline Py_ALWAYS_INLINE Step dispatch(Executor *executor, Frame *frame, const Instruction *instruction) {
#define AS_CASE(id, handler, operands, per_argument)                                                                   \
    case OPERATION_##id:                                                                                               \
        return execute_##handler(executor, frame, instruction);
    switch ((Operation)instruction->operation) {
        OPERATIONS(AS_CASE)
    case OPERATION_COUNT:
        break;
    }
    return STEP_CONTINUE;
}

/* Settles what an instruction left: unwinds, or puts a paused frame back at its instruction. */
static RunStatus settle(Executor *executor, Step step) {
    if (step == STEP_RAISED || step == STEP_RAISED_AGAIN) {
        step = unwind(executor, step == STEP_RAISED);
    }
    if (step == STEP_DONE) {
        return executor->status;
    }
    Frame *frame = executor->frame;
    if (step == STEP_PAUSED) {
        frame->next = frame->current;
        return RUN_PAUSED;
    }
    frame->current = frame->next;
    return RUN_GOING;
}

static inline Py_ALWAYS_INLINE Step run_instruction(Executor *executor, Frame *frame) {
    const Instruction *instruction = &frame->code->instructions[frame->current];
    uint8_t opcode = instruction->opcode; /* A return can free the code. */
    frame->next = frame->current + 1;
    frame->retrying = false;
    Step step = dispatch(executor, frame, instruction);
    if (step != STEP_PAUSED) {
        executor->instructions++;
        executor_opcode_counts[opcode]++;
    }
    return step;
}

/* Runs the pushes that come next (see is_a_push()). They cannot change whether the loop must attend to anything, so
 * nothing is checked between them. */
static inline Py_ALWAYS_INLINE void run_pushes(Executor *executor, Frame *frame) {
    const Instruction *first = &frame->code->instructions[frame->next], *instruction = first;
    PyObject **top = frame->slots + frame->top;
    for (; is_a_push(frame, instruction); executor_opcode_counts[instruction++->opcode]++) {
        if (instruction->operation == OPERATION_LOAD_LOCAL) {
            *top++ = Py_NewRef(frame->slots[SLOT_FIRST_LOCAL + instruction->argument]);
        } else if (instruction->operation == OPERATION_LOAD_CONSTANT) {
            *top++ = Py_NewRef(instruction->constant);
        }
    }
    frame->top = (int)(top - frame->slots);
    frame->current = frame->next + (int)(instruction - first);
    executor->instructions += instruction - first;
}

uint64_t stepping_generation = 1;

static inline bool is_shown(const Frame *frame) {
    return !frame->code->hidden && !frame->retrying && frame->current >= frame->code->body;
}

static int announce(Executor *executor, Frame *frame) {
    return is_shown(frame) && executor->hooks->instruction != NULL ? executor->hooks->instruction(executor, frame) : 0;
}

static inline bool is_watched(const Executor *executor, const Frame *frame) {
    return *executor->stepping && frame->code->ignored_in != stepping_generation;
}

/* Moves to the next instruction, and tells the recorder and the observer. The instruction is to run if the result is
 * STEP_CONTINUE. */
static Step prepare(Executor *executor, Frame *frame) {
    Recorder *recorder = executor->recorder;
    frame->current = frame->next;
    if (recorder != NULL && recorder->attention && recorder->methods->should_cut(recorder)) {
        executor->pause.kind = PAUSE_CUT;
        return STEP_PAUSED;
    }
    if (executor->hooks->follow != NULL && is_shown(frame)) {
        executor->hooks->follow(executor, frame);
    }
    if (is_watched(executor, frame) && announce(executor, frame) != 0) {
        return STEP_RAISED;
    }
    if (executor->examine != NULL && is_shown(frame) && executor->examine(executor, frame) != 0) {
        return STEP_RAISED;
    }
    if (frame->origins != NULL && recorder != NULL) {
        recorder->methods->before_instruction(recorder, frame);
    }
    return STEP_CONTINUE;
}

RunStatus executor_run(Executor *executor) {
    const bool *asked = executor->recorder != NULL ? &executor->recorder->attention : &(bool){false};
    const bool *attention = executor->examine != NULL ? &(bool){true} : asked;
    for (;;) {
        Frame *frame = executor->frame;
        Step step = STEP_CONTINUE;
        if (*attention || frame->origins != NULL || is_watched(executor, frame) || executor->hooks->follow != NULL) {
            step = prepare(executor, frame);
        } else {
            run_pushes(executor, frame);
        }
        step = step == STEP_CONTINUE ? run_instruction(executor, frame) : step;
        RunStatus status = step == STEP_CONTINUE ? RUN_GOING : settle(executor, step);
        if (status != RUN_GOING) {
            return status;
        }
    }
}

RunStatus executor_step(Executor *executor) {
    return settle(executor, run_instruction(executor, executor->frame));
}

RunStatus executor_raise(Executor *executor) {
    return settle(executor, STEP_RAISED);
}
