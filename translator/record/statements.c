/* translator/record/statements.c: which calls enter the graph, and making them. */
#include "translator/backends/backends.h"
#include "translator/capture/controls.h"
#include "translator/capture/translation.h"
#include "translator/record/builder.h"
#include "vm/operations.h"

enum { LONGEST_CONTEXT_CHAIN = 100 };

typedef struct {
    StatementKind kind;
    ResultRule rule;
    const Library *library;
    const char *name;
    bool unpredictable, opaque;
} Plan;

static Outcome diverge(SegmentBuilder *builder) {
    builder_fail(builder, REASON_RECORDER_FAULT);
    return executor_boundary(builder->executor);
}

/* The next statement of the replay that reached a library, which this one must be. */
static const Statement *next_of_the_replay(Handover *handover) {
    const Statement *statements = handover->segment->statements.items;
    while (!reaches_a_library(statements[handover->next_statement].kind)) {
        handover->next_statement++;
    }
    return &statements[handover->next_statement];
}

/* Moves past the replay's next statement, and returns it. NULL if it is not the one that the executor has come to. */
static const Statement *statement_of_the_replay(SegmentBuilder *builder, StatementKind kind) {
    const Statement *earlier = next_of_the_replay(&builder->handover);
    builder->handover.next_statement++;
    Site site = site_of(builder->executor->frame);
    bool same = earlier->site.code == site.code && earlier->site.instruction == site.instruction &&
                (earlier->kind == STATEMENT_ACTION) == (kind == STATEMENT_ACTION);
    return same ? earlier : NULL;
}

/* Raises the replay's exception, which this steals. The replay was not inside the program's handlers, so the context
 * that they give is added now. */
static void raise_as_if_here(SegmentBuilder *builder, PyObject *exception) {
    PyObject *outer = outer_exception(builder->executor), *handled = PyErr_GetHandledException();
    PyObject *first = Py_NewRef(exception), *context = NULL;
    bool is_end = false; /* Whether `context` is what was being handled when the replay began. */
    for (int i = 0; i < LONGEST_CONTEXT_CHAIN; i++) {
        context = PyException_GetContext(first);
        is_end = context == NULL || context == outer || context == handled ||
                 node_at(builder, register_of(builder, context))->kind == NODE_OUTSIDE;
        if (is_end) {
            break;
        }
        Py_SETREF(first, context);
        context = NULL;
    }
    if (is_end) {
        PyException_SetContext(first, Py_XNewRef(handled));
    }
    Py_XDECREF(context);
    Py_XDECREF(handled);
    Py_DECREF(first);
    PyErr_SetRaisedException(exception);
}

static PyObject *result_of_the_replay(SegmentBuilder *builder) {
    Handover *handover = &builder->handover;
    if (handover->next_result + (handover->exception == NULL) == PyList_GET_SIZE(handover->results)) {
        retrace_finish(builder);
    }
    if (handover->next_result == PyList_GET_SIZE(handover->results)) {
        raise_as_if_here(builder, handover->exception);
        handover->exception = NULL;
        return NULL;
    }
    PyObject *result = Py_NewRef(PyList_GET_ITEM(handover->results, handover->next_result));
    PyList_SetItem(handover->results, handover->next_result++, Py_NewRef(Py_None));
    return result;
}

/* The call has been made and cannot be recorded, so the segment ends before it and the instruction takes its outcome.
 */
static Outcome pause_after_all(SegmentBuilder *builder, const Call *call, PyObject *result, Verdict verdict) {
    Executor *executor = builder->executor;
    if (result == NULL) {
        executor->pause.early_exception = PyErr_GetRaisedException();
        return executor_boundary(executor);
    }
    executor->pause.early_result = result;
    if (verdict == VERDICT_SHARED_SCALAR) {
        return executor_boundary(executor);
    }
    PyObject *subject = NULL;
    for (Py_ssize_t i = call_size(call); i-- > 0;) {
        subject = is_array(executor, call->arguments[i]) ? call->arguments[i] : subject;
    }
    Reason reason = verdict == VERDICT_DATA ? REASON_ARRAY_DATA_READ : REASON_UNRECORDED_OPERATION;
    return executor_break(executor, reason, call->callable, subject);
}

static void forget_constants(SegmentBuilder *builder, const Call *call) {
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        node_at(builder, register_of(builder, call->arguments[i]))->known = false;
    }
}

/* Ends the segment before the current instruction, which the next segment starts with. */
static Outcome cut_before(SegmentBuilder *builder) {
    Executor *executor = builder->executor;
    if (executor->instructions == builder->first_instruction) {
        return executor_boundary(executor);
    }
    executor->frame->retrying = true;
    executor->pause.kind = PAUSE_CUT;
    return OUTCOME_PAUSED;
}

static uint64_t stack_hash(const Frame *frame) {
    uint64_t hash = 0;
    for (; frame != NULL; frame = frame->caller) {
        hash = table_mix(hash, (uintptr_t)frame->code + ((uint64_t)frame->current << 48));
    }
    return hash;
}

/* Other code may run beneath the newest statement, so it ends an epoch. */
static void end_epoch(SegmentBuilder *builder) {
    Segment *segment = builder->segment;
    flush_before_statement(builder);
    builder->last_stack = stack_hash(builder->executor->frame);
    segment->statements.items[segment->statements.count - 1].stack = builder->last_stack;
    builder->epoch++;
    if (!is_retracing(builder)) {
        builder->recorder.epoch = builder->epoch;
    }
}

/* Whether a read of metadata is given text. Only then can it warn, as for a dtype's old name. */
static bool may_parse_text(const Call *call, const Survey *survey) {
    bool has_text = survey->has_container;
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        has_text |= PyUnicode_CheckExact(call->arguments[i]);
    }
    return has_text && call->callable != OBJECT(getattr) && call->callable != OBJECT(hasattr);
}

static Outcome make_statement(SegmentBuilder *builder, const Call *call, Plan plan, const Survey *survey) {
    Executor *executor = builder->executor;
    Segment *segment = builder->segment;
    bool replayed = is_retracing(builder);
    if (!replayed && keeps_order(builder) &&
        (builder->must_cut || !can_flush(builder) || (plan.opaque && !can_publish_arguments(builder, call)))) {
        return cut_before(builder);
    }
    /* A warning from the call names the instruction that made it, through a stand-in frame. */
    bool is_silent = plan.kind == STATEMENT_READ && !plan.opaque && !may_parse_text(call, survey);
    Frame *frame = is_silent ? NULL : frame_visible(executor->frame);
    PyObject *globals = frame == NULL ? NULL : globals_of(executor, frame);
    uint32_t first = segment->statements.count;
    Statement *statement = (plan.opaque ? add_opaque_call : add_call)(builder, plan.kind, call);
    if (statement == NULL && builder->failure == REASON_NONE) {
        return OUTCOME_DECLINED;
    }
    if (statement != NULL) {
        statement->name = plan.name;
        Register holder = globals == NULL ? 0 : register_of(builder, globals);
        statement->globals = holder != 0 ? holder : OPERAND_NULL;
        end_epoch(builder);
    }
    const Statement *earlier = replayed ? statement_of_the_replay(builder, plan.kind) : NULL;
    if (replayed && (earlier == NULL || builder->failure != REASON_NONE)) {
        return diverge(builder);
    }
    builder->unseen_calls += !replayed && (plan.opaque || call->callable == OBJECT(memoized_call));
    PyObject *result;
    if (replayed) {
        result = result_of_the_replay(builder);
    } else {
        result = frame != NULL ? native_call_at(frame->code, frame->current, globals, call) : call_run(call);
        loops_check_order(builder);
    }
    /* The results before the last were judged when the replayed segment was recorded. */
    Verdict verdict = result == NULL || is_retracing(builder) ? VERDICT_FINE : judge_result(builder, result, plan.rule);
    if (result == NULL || verdict != VERDICT_FINE) {
        retract_statements(builder, first);
        return pause_after_all(builder, call, result, verdict);
    }
    if (builder->failure != REASON_NONE) {
        return outcome_of(executor, result);
    }
    bool known =
        plan.library != NULL && plan.library->table->folds && !plan.unpredictable && !survey->has_unknown_array;
    if (!known && plan.kind == STATEMENT_OPERATION && (result == Py_None || plan.rule == RESULT_SCALAR)) {
        forget_constants(builder, call);
    }
    result = bind_result(builder, result, plan.rule, known, is_retracing(builder) ? earlier : NULL);
    if (plan.kind == STATEMENT_READ && is_array(executor, result)) { /* Such as x.type(dtype). */
        segment->statements.items[segment->statements.count - 1].kind = plan.kind = STATEMENT_OPERATION;
    }
    segment->operation_count += plan.kind == STATEMENT_OPERATION;
    if (!is_retracing(builder) && cache_cuts_after(builder->translation->cache, builder->last_stack)) {
        builder->cuts_now = builder->recorder.attention = true;
    }
    int reported = 0;
    if (replayed) {
        reported = backend_report_finding(builder, result);
    } else if (plan.kind == STATEMENT_OPERATION) {
        reported = translation_report_operation(builder->translation, plan.name, result);
    }
    if (reported < 0) {
        builder->disturbed = true;
        Py_CLEAR(result);
    }
    return outcome_of(executor, result);
}

bool survey_call(SegmentBuilder *builder, const Call *call, Survey *survey) {
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        if (!survey_argument(builder, call->arguments[i], survey)) {
            return false;
        }
    }
    return true;
}

static bool guard_libraries(SegmentBuilder *builder, const Library *library, const Survey *survey) {
    bool free_of_modes = library == NULL || guard_library(builder, library);
    for (int i = 0; survey->libraries >> i != 0; i++) {
        free_of_modes &= !(survey->libraries >> i & 1) || guard_library(builder, library_numbered(i));
    }
    return free_of_modes;
}

static Outcome record(SegmentBuilder *builder, const Call *call, Plan plan) {
    Survey survey = {0};
    if (!plan.opaque && !survey_call(builder, call, &survey)) {
        return OUTCOME_DECLINED;
    }
    plan.rule = plan.opaque ? RESULT_OBJECTS : plan.rule;
    plan.library = plan.library != NULL ? plan.library : survey.library;
    if (!guard_libraries(builder, plan.library, &survey)) {
        return executor_break(builder->executor, REASON_ARRAY_MODE, call->callable, NULL);
    }
    return make_statement(builder, call, plan, &survey);
}

Outcome statements_read_data(Recorder *recorder, const Call *call) {
    SegmentBuilder *builder = builder_of(recorder);
    Survey survey = {0};
    if (!survey_call(builder, call, &survey) || survey.has_container || survey.has_unknown_array) {
        return OUTCOME_DECLINED;
    }
    const char *field = call->callable == OBJECT(getattr) ? PyUnicode_AsUTF8(call->arguments[1]) : NULL;
    return make_statement(builder, call, (Plan){STATEMENT_READ, RESULT_METADATA, NULL, field}, &survey);
}

/* With listeners, the answer depends on the state at this point of the path, so it takes a statement. */
static bool needs_a_statement(SegmentBuilder *builder, const Call *call, const Library *library) {
    if (!is_retracing(builder)) {
        return library_has_listeners(library);
    }
    Operand next = next_of_the_replay(&builder->handover)->callable;
    return next < 0 && operand_value(builder->handover.segment, NULL, next) == call->callable;
}

static Outcome ask_about_dispatch(SegmentBuilder *builder, const Call *call, const Library *library) {
    if (needs_a_statement(builder, call, library)) {
        return record(builder, call, (Plan){STATEMENT_READ, RESULT_METADATA, library});
    }
    Survey survey = {0};
    if (!survey_call(builder, call, &survey)) {
        return OUTCOME_DECLINED;
    }
    for (Py_ssize_t i = 0; i < call->count; i++) {
        if (is_container(call->arguments[i])) {
            Py_DECREF(builder_open(&builder->recorder, call->arguments[i], OPEN_VIEW));
        }
    }
    guard_library(builder, library);
    return is_retracing(builder) ? outcome_truth(builder->executor, false) : call_directly(builder->executor, call);
}

static Outcome call_by_role(SegmentBuilder *builder, const Call *call, const LibraryFunction *function) {
    Executor *executor = builder->executor;
    Role role = function->rule->role;
    Plan plan = {STATEMENT_OPERATION,        RESULT_ARRAYS,         function->library, function->name,
                 role == ROLE_UNPREDICTABLE, function->rule->opaque};
    switch (role) {
    case ROLE_DATA:
        return break_at_call(executor, call, REASON_ARRAY_DATA_READ);
    case ROLE_EXCLUDED:
        return break_at_call(executor, call,
                             function->rule->reason != REASON_NONE ? function->rule->reason
                                                                   : REASON_UNRECORDED_OPERATION);
    case ROLE_DISPATCH:
        return ask_about_dispatch(builder, call, function->library);
    case ROLE_COMPILING:
        return builder->compiling ? outcome_truth(executor, !controls_leave_uncompiled(executor->frame))
                                  : OUTCOME_DECLINED;
    case ROLE_METADATA:
    case ROLE_ACTION:
        plan.kind = role == ROLE_ACTION ? STATEMENT_ACTION : STATEMENT_READ;
        plan.rule = RESULT_METADATA;
        return record(builder, call, plan);
    case ROLE_OPERATION:
    case ROLE_UNPREDICTABLE:
        plan.rule = plan.unpredictable ? RESULT_RANDOM : RESULT_ARRAYS;
        return record(builder, call, plan);
    case ROLE_REPLACED:
        return call_with_first(executor, PyDict_GetItemString(vm_prelude_globals, function->rule->prelude),
                               call->callable, call);
    case ROLE_KERNEL:
        return record(builder, call, (Plan){STATEMENT_OPERATION, RESULT_SCALAR, NULL, function->name, true});
    default:
        return OUTCOME_DECLINED;
    }
}

Outcome statements_intercept(Recorder *recorder, const Call *call) {
    SegmentBuilder *builder = builder_of(recorder);
    Outcome outcome = builder->compiling ? controls_call(builder->executor, call) : OUTCOME_DECLINED;
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    const Frame *frame = builder->executor->frame;
    PyObject *self = frame->code->object->co_argcount > 0 ? frame->slots[SLOT_FIRST_LOCAL] : NULL;
    const LibraryFunction *function = library_discover(call->callable, self);
    if (function == NULL || function->rule->role == ROLE_NONE) {
        return OUTCOME_DECLINED;
    }
    builder_pin(recorder, call->callable);
    outcome = call_by_role(builder, call, function);
    /* Python code that cannot be an operation with these arguments can still be inlined. */
    if (outcome != OUTCOME_DECLINED || PyFunction_Check(call->callable)) {
        return outcome;
    }
    return break_at_call(builder->executor, call, REASON_UNSUPPORTED_ARGUMENT);
}

/* Only an instruction's own operand is a temporary. An argument of a function such as operator.add may be borrowed. */
static PyObject *reusing_a_temporary(SegmentBuilder *builder, const Call *call) {
    Operation operation = frame_instruction(builder->executor->frame)->operation;
    return operation == OPERATION_BINARY || operation == OPERATION_UNARY ? numpy_reusing_temporaries(call) : NULL;
}

static Outcome apply_operator(SegmentBuilder *builder, const Call *call) {
    if (call->callable == OBJECT(hasattr)) {
        return record(builder, call, (Plan){STATEMENT_READ, RESULT_METADATA});
    }
    Plan plan = {STATEMENT_OPERATION, RESULT_ARRAYS, NULL, ((PyCFunctionObject *)call->callable)->m_ml->ml_name};
    /* A result that a replay has obtained must be recorded with the function that gave it. */
    const Statement *earlier = is_retracing(builder) ? next_of_the_replay(&builder->handover) : NULL;
    PyObject *function = NULL;
    if (earlier == NULL) {
        function = reusing_a_temporary(builder, call);
    } else if (earlier->name == plan.name && earlier->callable < 0) {
        function = Py_NewRef(operand_value(builder->handover.segment, NULL, earlier->callable));
    }
    Outcome outcome =
        record(builder, &(Call){function != NULL ? function : call->callable, call->arguments, call->count}, plan);
    Py_XDECREF(function);
    return outcome;
}

Outcome statements_operate(Recorder *recorder, const Call *call) {
    SegmentBuilder *builder = builder_of(recorder);
    if (!is_field(call->callable)) {
        return apply_operator(builder, call);
    }
    const LibraryFunction *function = library_function(call->callable);
    if (function == NULL) {
        return OUTCOME_DECLINED;
    }
    return call_by_role(builder, CALL(OBJECT(getattr), call->arguments[0], PyDescr_NAME(call->callable)), function);
}

Outcome statements_consult(Recorder *recorder, const Call *call) {
    for (Py_ssize_t i = 0; i < call->count; i++) {
        builder_pin(recorder, call->arguments[i]);
    }
    return make_statement(builder_of(recorder), call, (Plan){STATEMENT_ACTION, RESULT_FIXED}, &(Survey){0});
}

Outcome statements_draw(Recorder *recorder, const Call *call) {
    return make_statement(builder_of(recorder), call, (Plan){STATEMENT_ACTION, RESULT_RANDOM}, &(Survey){0});
}

/* Two sources gave one constant. Being equal on a replay would not make them one object, so each must be this one. */
static void require_same_constant(SegmentBuilder *builder, PyObject *constant) {
    Guard *first = NULL, *guards = builder->segment->guards.items;
    for (Guard *guard = guards; guard < guards + builder->segment->guards.count; guard++) {
        if (guard->expected == constant && (guard->check == CHECK_VALUE || guard->check == CHECK_IDENTITY)) {
            if (first != NULL) {
                segment_revise(builder->segment, first);
                first->check = guard->check = CHECK_IDENTITY;
            }
            first = guard;
        }
    }
}

Outcome statements_compare_identity(Recorder *recorder, PyObject *left, PyObject *right) {
    SegmentBuilder *builder = builder_of(recorder);
    if (library_nature(Py_TYPE(left)) == NATURE_ARRAY) {
        Outcome outcome = record(builder, CALL(OBJECT(is), left, right), (Plan){STATEMENT_READ, RESULT_METADATA});
        return outcome != OUTCOME_DECLINED ? outcome : executor_boundary(builder->executor);
    }
    Register first = register_of(builder, left), second = register_of(builder, right);
    if (left == right && first == 0 && is_constant(left)) {
        require_same_constant(builder, left);
    }
    const Node *nodes[] = {node_at(builder, first), node_at(builder, second)};
    bool settled = (nodes[0]->pinned && nodes[1]->pinned && !is_builtin_function(left)) || nodes[0]->published ||
                   nodes[1]->published;
    if (left != right && nodes[0]->kind == NODE_OUTSIDE && nodes[1]->kind == NODE_OUTSIDE && !settled) {
        uint64_t pair = table_mix(table_mix(CHECK_DIFFERENT, first), second);
        if (table_get(&builder->entered, pair) == 0 && builder_put(builder, &builder->entered, pair, true)) {
            add_guard(builder, (Guard){SOURCE_REGISTER, CHECK_DIFFERENT, .owner = first, .other = second}, pair);
        }
    }
    return outcome_truth(builder->executor, left == right);
}
