/* debugger/targets/forecast/walk.c: follows the executor's frames, and shows the rules what may concern them. */
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/forecast/forecast.h"
#include "translator/inspect.h"
#include "vm/protocol/protocol.h"

enum { MOST_ANSWERS = 50000, DEEPEST_OPERAND = 2 };

/* What the rules can be asked about a key, and the method that answers. */
typedef enum { ASK_TREATMENT, ASK_CALL, ASK_ATTRIBUTE, ASK_USE, QUESTION_COUNT } Question;
static const char *const question_methods[] = {"treatment_of", "rule_for_call", "rule_for_attribute", "rule_for_use"};

/* X(id, name): the instructions other than calls that rules are about. Use in table.py says what each is given. */
#define USES(X)                                                                                                        \
    X(BRANCH, "branch")                                                                                                \
    X(NEGATE, "negate")                                                                                                \
    X(ITERATE, "iterate")                                                                                              \
    X(GET_ITEM, "get_item")                                                                                            \
    X(SET_ITEM, "set_item")                                                                                            \
    X(SLICE, "slice")                                                                                                  \
    X(CONTAINS, "contains")                                                                                            \
    X(FORMAT, "format")                                                                                                \
    X(SET_ATTRIBUTE, "set_attribute")                                                                                  \
    X(YIELD, "yield")                                                                                                  \
    X(ENTER, "enter")
#define AS_USE(id, name) USE_##id,
#define AS_USE_NAME(id, name) name,
typedef enum { USES(AS_USE) USE_COUNT } Use;
static PyObject *use_names[USE_COUNT];

bool forecast_was_made;

const ForecastFrame *model_frame(const ForecastFrame *frame) {
    while (frame->frame->code->is_library && frame->caller != NULL) {
        frame = frame->caller;
    }
    return frame;
}

bool is_array_object(PyObject *object) {
    return object != NULL && *library_filter_mark(Py_TYPE(object)) && is_array_class(Py_TYPE(object));
}

/* ---- Asking the rules ---- */

/* What the answers about a callable are kept under. Functions that share their code share an answer, unless they may
 * have been marked or listed one by one. Instances share their class's. */
static PyObject *key_of(PyObject *callable) {
    if (PyFunction_Check(callable)) {
        const PyFunctionObject *function = (PyFunctionObject *)callable;
        bool is_marked = function->func_dict != NULL && PyDict_GET_SIZE(function->func_dict) > 0;
        const Code *code = function->func_closure ? code_of((PyCodeObject *)function->func_code) : NULL;
        PyErr_Clear();
        return is_marked || (code != NULL && code->is_library) ? callable : function->func_code;
    }
    bool is_descriptor = Py_IS_TYPE(callable, &PyMethodDescr_Type) || Py_IS_TYPE(callable, &PyWrapperDescr_Type);
    return is_descriptor || PyCFunction_Check(callable) || PyType_Check(callable) ? callable
                                                                                  : (PyObject *)Py_TYPE(callable);
}

/* The rules' answer about `subject`, from their cache if it has `key`. A new reference. The cache holds a function
 * only weakly, since its closure may hold arrays. */
static PyObject *ask(Walk *walk, Question question, PyObject *key, PyObject *subject) {
    bool is_instance = key == (PyObject *)Py_TYPE(subject);
    OWNED address = PyLong_FromUnsignedLongLong(((uintptr_t)key * QUESTION_COUNT + question) * 2 + is_instance);
    PyObject *known = address ? PyDict_GetItem(walk->answers, address) : NULL;
    OWNED holder = PyFunction_Check(key) ? PyWeakref_NewRef(key, NULL) : Py_NewRef(key);
    if (address == NULL || holder == NULL) {
        return NULL;
    }
    if (known != NULL && PyTuple_GET_ITEM(known, 0) == holder) {
        return Py_NewRef(PyTuple_GET_ITEM(known, 1));
    }
    if (PyDict_GET_SIZE(walk->answers) > MOST_ANSWERS) {
        PyDict_Clear(walk->answers);
    }
    OWNED answer = PyObject_CallMethod(walk->forecast, question_methods[question], "(O)", subject);
    OWNED entry = answer ? PyTuple_Pack(2, holder, answer) : NULL;
    return entry == NULL || PyDict_SetItem(walk->answers, address, entry) < 0 ? NULL : Py_NewRef(answer);
}

static int tell(Walk *walk, const char *method, ForecastFrame *frame) {
    OWNED done = PyObject_CallMethod(walk->forecast, method, "(O)", frame);
    return done ? 0 : -1;
}

/* Has the rules apply `rule` to a call. For a use, the callable is the use's name. */
static int apply(ForecastFrame *frame, PyObject *rule, const Call *call) {
    OWNED positional = PyTuple_New(call->count);
    OWNED named = positional ? PyDict_New() : NULL;
    for (Py_ssize_t index = 0; named != NULL && index < call_size(call); index++) {
        if (index < call->count) {
            PyTuple_SET_ITEM(positional, index, Py_NewRef(call->arguments[index]));
        } else if (PyDict_SetItem(named, item_at(call->keywords, index - call->count), call->arguments[index]) < 0) {
            return -1;
        }
    }
    OWNED done = named ? PyObject_CallMethod(frame->walk->forecast, "apply", "OOOOO", rule, frame, call->callable,
                                             positional, named)
                       : NULL;
    return done ? 0 : -1;
}

/* ---- Operands ---- */

static bool is_scalar_array(PyObject *object) {
    OWNED rank = is_array_object(object) ? PyObject_GetAttrString(object, "ndim") : NULL;
    PyErr_Clear();
    return number_of(rank) == 0;
}

/* Whether `test` holds for the value, or for anything in it if it is a tuple, a list or a slice. */
static bool holds(PyObject *value, bool (*test)(PyObject *), int depth) {
    if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        return test(slice->start) || test(slice->stop) || test(slice->step);
    }
    FOR_EACH(item, depth < DEEPEST_OPERAND ? value : NULL) {
        if (holds(item, test, depth + 1)) {
            return true;
        }
    }
    return test(value);
}

static bool call_holds(const Call *call, bool (*test)(PyObject *)) {
    for (Py_ssize_t index = 0; index < call_size(call); index++) {
        if (holds(call->arguments[index], test, 0)) {
            return true;
        }
    }
    return false;
}

/* ---- Instructions ---- */

/* `rule` is None, or a pair of a function and a Trigger of table.py. */
static int consider(ForecastFrame *frame, PyObject *rule, const Call *call) {
    enum { ALWAYS, WITH_ARRAY, WITH_SCALAR };
    if (rule == NULL || rule == Py_None) {
        return rule ? 0 : -1;
    }
    long trigger = number_of(item_at(rule, 1));
    frame->walk->operations += trigger == WITH_SCALAR;
    bool applies = trigger == ALWAYS || call_holds(call, trigger == WITH_ARRAY ? is_array_object : is_scalar_array) ||
                   (frame->gives_data && trigger == WITH_ARRAY);
    return applies ? apply(frame, item_at(rule, 0), call) : 0;
}

static int examine_call(ForecastFrame *frame, const Call *call);

static int examine_method(ForecastFrame *frame, PyObject *function, PyObject *self, const Call *call) {
    PyObject **arguments = allocate(call_size(call) + 1, sizeof(PyObject *));
    arguments[0] = self;
    for (Py_ssize_t index = 0; index < call_size(call); index++) {
        arguments[index + 1] = call->arguments[index];
    }
    int status = examine_call(frame, &(Call){function, arguments, call->count + 1, call->keywords});
    free((void *)arguments);
    return status;
}

/* The rules see a bound method as its function, with `self` for a first argument. */
static int examine_call(ForecastFrame *frame, const Call *call) {
    PyObject *callable = call->callable;
    if (PyMethod_Check(callable)) {
        return examine_method(frame, PyMethod_GET_FUNCTION(callable), PyMethod_GET_SELF(callable), call);
    }
    PyObject *self = PyCFunction_Check(callable) ? ((PyCFunctionObject *)callable)->m_self : NULL;
    PyObject *descriptor = self ? descriptor_of_builtin(callable) : NULL;
    if (descriptor != NULL) {
        return examine_method(frame, descriptor, self, call);
    }
    if (frame->reads != NULL && reads_follow_call(frame, call) < 0) {
        return -1;
    }
    OWNED rule = ask(frame->walk, ASK_CALL, key_of(callable), callable);
    return consider(frame, rule, call);
}

static int examine_call_on_stack(ForecastFrame *frame, int count, PyObject *keywords, int above) {
    PyObject **given = top_operands(frame, count + 2 + above);
    bool has_self = given[0] != NULL && given[1] != NULL;
    return examine_call(frame, &(Call){given[0] != NULL ? given[0] : given[1], given + 2 - has_self,
                                       count + has_self - length_of(keywords), keywords});
}

/* Of an iterable other than a tuple or a list, the arguments stay unseen: reading it would run the program's code. */
static int examine_unpacked_call(ForecastFrame *frame, const Instruction *instruction) {
    PyObject **given = top_operands(frame, 3 + instruction->argument);
    PyObject *keywords = instruction->argument > 0 ? given[3] : NULL, *name, *value;
    OWNED arguments = PyList_New(0);
    OWNED names = arguments ? PyList_New(0) : NULL;
    FOR_EACH(argument, names ? given[2] : NULL) {
        if (PyList_Append(arguments, argument) < 0) {
            return -1;
        }
    }
    for (Py_ssize_t position = 0;
         names != NULL && keywords != NULL && PyDict_Next(keywords, &position, &name, &value);) {
        if (PyUnicode_CheckExact(name) && (PyList_Append(arguments, value) < 0 || PyList_Append(names, name) < 0)) {
            return -1;
        }
    }
    OWNED fixed_names = names ? PyList_AsTuple(names) : NULL;
    return fixed_names == NULL
               ? -1
               : examine_call(frame, &(Call){given[0] != NULL ? given[0] : given[1], PySequence_Fast_ITEMS(arguments),
                                             length_of(arguments) - length_of(names), fixed_names});
}

static int examine_use(ForecastFrame *frame, Use use, PyObject *const *operands, int count) {
    OWNED rule = ask(frame->walk, ASK_USE, use_names[use], use_names[use]);
    return consider(frame, rule, &(Call){use_names[use], operands, count});
}

/* For the uses that concern the rules only if the top of the stack is an array, or depends on the contents of one. */
static int examine_top(ForecastFrame *frame, Use use) {
    PyObject **top = top_operands(frame, 1);
    return frame->gives_data || is_array_object(*top) ? examine_use(frame, use, top, 1) : 0;
}

static int examine_unary(ForecastFrame *frame, const Instruction *instruction) {
    switch (instruction->argument) {
    case OPERATOR_TRUTH: /* Since Python 3.13, this comes before a jump or a `not`. */
        return examine_top(frame, instruction[1].operation == OPERATION_UNARY ? USE_NEGATE : USE_BRANCH);
    case OPERATOR_NOT:
        return examine_top(frame, USE_NEGATE);
    case UNARY_ITERATOR:
        return examine_top(frame, USE_ITERATE);
    default:
        return 0;
    }
}

static int examine_attribute(ForecastFrame *frame, PyObject *name) {
    PyObject **owner = top_operands(frame, 1);
    OWNED rule = is_array_object(*owner) ? ask(frame->walk, ASK_ATTRIBUTE, name, name) : Py_NewRef(Py_None);
    return consider(frame, rule, &(Call){name, owner, 1});
}

static int examine_opcode(ForecastFrame *frame, PyObject *rule) {
    PyObject *top = frame->frame->top > frame_stack_base(frame->frame) ? *top_operands(frame, 1) : NULL;
    return consider(frame, rule, CALL(Py_None, or_none(top)));
}

static int examine_instruction(ForecastFrame *frame, const Instruction *instruction) {
    PyObject **end = top_operands(frame, 0), *rule = item_at(frame->walk->opcode_rules, instruction->opcode);
    if (rule != NULL && rule != Py_None) {
        return examine_opcode(frame, rule);
    }
    switch (instruction->operation) {
    case OPERATION_CALL:
        return examine_call_on_stack(frame, instruction->argument, instruction->constant, 0);
    case OPERATION_CALL_WITH_KEYWORDS:
        return examine_call_on_stack(frame, instruction->argument, end[-1], 1);
    case OPERATION_CALL_UNPACKED:
        return examine_unpacked_call(frame, instruction);
    case OPERATION_JUMP_IF:
    case OPERATION_JUMP_IF_OR_POP:
        return examine_top(frame, USE_BRANCH);
    case OPERATION_UNARY:
        return examine_unary(frame, instruction);
    case OPERATION_UNPACK:
        return examine_top(frame, USE_ITERATE);
    case OPERATION_YIELD:
        return examine_top(frame, USE_YIELD);
    case OPERATION_FORMAT:
        return examine_top(frame, USE_FORMAT);
    case OPERATION_FORMAT_WITH_SPECIFICATION:
        return examine_use(frame, USE_FORMAT, end - 2, 1);
    case OPERATION_BINARY:
        frame->walk->operations += is_array_object(end[-1]) || is_array_object(end[-2]);
        return instruction->argument == OPERATOR_SUBSCRIPT && (frame->gives_data || holds(end[-1], is_array_object, 0))
                   ? examine_use(frame, USE_GET_ITEM, end - 2, 2)
                   : 0;
    case OPERATION_STORE_ITEM:
        return examine_use(frame, USE_SET_ITEM, (PyObject *[]){end[-2], end[-1], end[-3]}, 3);
    case OPERATION_BUILD_SLICE:
        return examine_use(frame, USE_SLICE, end - instruction->argument, instruction->argument);
    case OPERATION_LOAD_SLICE:
    case OPERATION_STORE_SLICE:
        return examine_use(frame, USE_SLICE, end - 2, 2);
    case OPERATION_CONTAINS:
        return is_array_object(end[-1]) || is_array_object(end[-2])
                   ? examine_use(frame, USE_CONTAINS, (PyObject *[]){end[-1], end[-2]}, 2)
                   : 0;
    case OPERATION_LOAD_ATTRIBUTE:
        return examine_attribute(frame, instruction->constant);
    case OPERATION_STORE_ATTRIBUTE:
        return examine_use(frame, USE_SET_ATTRIBUTE, (PyObject *[]){end[-1], instruction->constant, end[-2]}, 3);
    case OPERATION_ENTER_CONTEXT:
        return examine_use(frame, USE_ENTER, end - 1, 1);
    case OPERATION_LOAD_CONTEXT_METHOD: /* Python 3.14 loads __exit__ first, from a copy of the manager. */
        return instruction[-1].operation == OPERATION_COPY ? examine_use(frame, USE_ENTER, end - 1, 1) : 0;
    default:
        return 0;
    }
}

/* ---- Values that depend on data ---- */

static bool can_carry_data(PyObject *value) {
    return value != NULL && value != Py_None &&
           (is_atom(value) || PyTuple_Check(value) || PyList_CheckExact(value) || PySlice_Check(value));
}

/* Marks the result of the frame's last instruction. */
static void settle_data(ForecastFrame *frame) {
    const Frame *real = frame->frame;
    for (int slot = frame->result_slot; slot < real->top && (frame->marks != NULL || frame->gives_data); slot++) {
        forecast_frame_marks(frame)[slot] = frame->gives_data && can_carry_data(real->slots[slot]) ? MARK_DATA : 0;
    }
    frame->gives_data = false;
}

/* Sets `gives_data` if an operand of the coming instruction depends on data, and follows such a value into a local. */
static void pass_data_on(ForecastFrame *frame, const Instruction *instruction) {
    const Frame *real = frame->frame;
    uint8_t *marks = frame->marks;
    frame->result_slot = Py_MAX(real->top - instruction_operand_count(instruction), frame_stack_base(real));
    for (int slot = frame->result_slot; marks != NULL && slot < real->top; slot++) {
        frame->gives_data |= (marks[slot] & MARK_DATA) != 0;
    }
    if (marks != NULL && instruction->operation == OPERATION_LOAD_LOCAL) {
        frame->gives_data = (marks[SLOT_FIRST_LOCAL + instruction->argument] & MARK_DATA) != 0;
    } else if (marks != NULL && instruction->operation == OPERATION_STORE_LOCAL) {
        marks[SLOT_FIRST_LOCAL + instruction->argument] = marks[real->top - 1] & MARK_DATA;
    }
}

/* ---- Frames ---- */

static ForecastFrame *innermost(const Walk *walk) {
    return (ForecastFrame *)item_at(walk->frames, length_of(walk->frames) - 1);
}

/* Ends the frames from `depth` inwards. Nothing else tells the walk that a frame has raised. */
static int leave_frames(Walk *walk, int depth) {
    int status = 0;
    for (ForecastFrame *frame; (frame = innermost(walk)) != NULL && frame->depth >= depth;) {
        frame->frame = NULL;
        if (status == 0 && frame->is_root && frame->reads != NULL && !walk->is_over) {
            status = tell(walk, "ends", frame);
        }
        frame->walk = NULL;
        Py_SET_SIZE(walk->frames, Py_SIZE(walk->frames) - 1);
        Py_DECREF(frame);
    }
    return status;
}

/* Settles what the framework does with a frame that has just been entered. */
static int choose_treatment(ForecastFrame *frame, bool is_beneath_a_model) {
    const ForecastFrame *caller = frame->caller;
    if (caller != NULL && caller->disables_callee) {
        frame->treatment = TREATMENT_IGNORED;
        return 0;
    }
    if (is_beneath_a_model && frame->frame->code->is_library) {
        frame->treatment = TREATMENT_MODELLED;
        return 0;
    }
    bool is_inlined = caller != NULL && caller->treatment <= TREATMENT_OPERATION && !caller->is_interrupted;
    if (caller != NULL && (caller->treatment == TREATMENT_IGNORED ||
                           (caller->treatment == TREATMENT_OPERATION && !caller->is_interrupted))) {
        frame->treatment = caller->treatment;
        return 0;
    }
    PyObject *function = frame->frame->slots[SLOT_FUNCTION];
    OWNED answer = ask(frame->walk, ASK_TREATMENT, key_of(function), function);
    if (answer == NULL) {
        return -1;
    }
    frame->treatment = (int)number_of(answer);
    if (is_inlined && frame->treatment == TREATMENT_TRACED) {
        frame->reads = (Reads *)Py_XNewRef(caller->reads);
    }
    bool is_settled = is_inlined || frame->treatment >= TREATMENT_PASSED;
    return is_settled ? 0 : tell(frame->walk, "begins", frame);
}

/* The ForecastFrame of the executor's innermost frame. Borrowed, or NULL with an error set. */
static ForecastFrame *frame_of(Walk *walk, Frame *real) {
    ForecastFrame *frame = innermost(walk);
    if (frame != NULL && frame->serial == real->serial && frame->depth == real->depth) {
        return frame;
    }
    if (leave_frames(walk, real->depth + 1) < 0) {
        return NULL;
    }
    frame = innermost(walk);
    if (frame != NULL && frame->serial == real->serial && frame->depth == real->depth) {
        return frame;
    }
    const Frame *calling = frame_visible(real->caller);
    if (leave_frames(walk, calling ? calling->depth + 1 : 0) < 0) {
        return NULL;
    }
    ForecastFrame *caller = innermost(walk);
    OWNED entered = forecast_frame_type.tp_alloc(&forecast_frame_type, 0);
    if (entered == NULL || PyList_Append(walk->frames, entered) < 0) {
        return NULL;
    }
    frame = (ForecastFrame *)entered;
    frame->walk = walk;
    frame->frame = real;
    frame->serial = real->serial;
    frame->depth = real->depth;
    frame->instruction = real->current;
    frame->result_slot = real->top;
    frame->code = Py_NewRef(real->code->object);
    frame->operations_at_start = frame->operations_at_checkpoint = walk->operations;
    bool is_beneath_a_model = caller != NULL && caller->treatment == TREATMENT_MODELLED;
    bool is_passed = is_beneath_a_model || (caller != NULL && caller->treatment == TREATMENT_PASSED);
    frame->caller = (ForecastFrame *)Py_XNewRef(is_passed ? caller->caller : caller);
    return choose_treatment(frame, is_beneath_a_model) < 0 ? NULL : frame;
}

static int step(Walk *walk, Frame *real) {
    ForecastFrame *frame = frame_of(walk, real);
    if (frame == NULL || frame->treatment > TREATMENT_EAGER) {
        return frame ? 0 : -1;
    }
    settle_data(frame);
    frame->disables_callee = false;
    if (frame->is_interrupted) {
        frame->is_interrupted = false;
        if (tell(walk, "resumes", frame) < 0) {
            return -1;
        }
    }
    if (real->top == frame_stack_base(real)) {
        frame->operations_at_checkpoint = walk->operations;
    }
    frame->instruction = real->current;
    const Instruction *instruction = frame_instruction(real);
    pass_data_on(frame, instruction);
    if (frame->reads != NULL && reads_follow(frame, instruction) < 0) {
        return -1;
    }
    /* The rules hear of a return while the frame is still there, so that a stop at a recompile can show it. */
    bool returns = instruction->operation == OPERATION_RETURN || instruction->operation == OPERATION_RETURN_CONSTANT;
    return returns && frame->is_root && frame->reads != NULL ? tell(walk, "ends", frame)
                                                             : examine_instruction(frame, instruction);
}

/* ---- The Forecaster ---- */

/* Deals with an exception of the rules. Only the user's wish to quit or to interrupt stays pending, and gives -1. */
static int absorb(Walk *walk) {
    static bool has_faulted;
    TEXT_SCOPE;
    if (walk != NULL) {
        walk->is_over = true;
    }
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    const char *fault = take_error();
    if (!has_faulted) {
        has_faulted = true;
        complain("sotdb: the forecast failed (%s). The program runs on, but causes may be missed.", fault);
    }
    return 0;
}

static void *on_began(Translation *translation, PyObject *framework) {
    OWNED forecast = call_python("sotdb._forecast", "begin", "O", framework);
    OWNED answers = forecast && forecast != Py_None ? PyObject_GetAttrString(forecast, "answers") : NULL;
    OWNED opcode_rules = answers ? PyObject_GetAttrString(forecast, "opcode_rules") : NULL;
    OWNED described_class = opcode_rules ? PyObject_GetAttrString(forecast, "described_class") : NULL;
    OWNED frames = described_class ? PyList_New(0) : NULL;
    if (frames == NULL) {
        if (PyErr_Occurred() && absorb(NULL) < 0) {
            PyErr_Clear();
        }
        return NULL;
    }
    forecast_was_made = true;
    Walk *walk = allocate(1, sizeof *walk);
    *walk = (Walk){
        translation,      Py_NewRef(forecast), Py_NewRef(answers), Py_NewRef(opcode_rules), Py_NewRef(described_class),
        Py_NewRef(frames)};
    return walk;
}

static int on_instruction(void *state, Frame *frame) {
    Walk *walk = state;
    if (walk->is_over) {
        return 0;
    }
    if (step(walk, frame) < 0) {
        return absorb(walk);
    }
    if (walk->failure == NULL || session.batch) {
        return 0;
    }
    walk->is_over = true;
    PyErr_SetRaisedException(Py_NewRef(walk->failure));
    return -1;
}

static PyObject *on_ended(void *state) {
    Walk *walk = state;
    if (leave_frames(walk, 0) < 0 && absorb(walk) < 0) {
        Py_XSETREF(walk->failure, PyErr_GetRaisedException());
    }
    OWNED done = PyObject_CallMethod(walk->forecast, "finish", NULL);
    if (done == NULL && absorb(walk) < 0) {
        Py_XSETREF(walk->failure, PyErr_GetRaisedException());
    }
    PyObject *failure = walk->failure;
    Py_DECREF(walk->forecast);
    Py_DECREF(walk->answers);
    Py_DECREF(walk->opcode_rules);
    Py_DECREF(walk->described_class);
    Py_DECREF(walk->frames);
    free(walk);
    return failure;
}

int forecast_initialize(PyObject *module) {
    static const char *const names[] = {USES(AS_USE_NAME)};
    static const Forecaster forecaster = {on_began, on_instruction, on_ended};
    for (int use = 0; use < USE_COUNT; use++) {
        if ((use_names[use] = PyUnicode_InternFromString(names[use])) == NULL) {
            return -1;
        }
    }
    translator_forecaster = &forecaster;
    return PyModule_AddType(module, &forecast_frame_type) < 0 ? -1 : PyModule_AddType(module, &reads_type);
}
