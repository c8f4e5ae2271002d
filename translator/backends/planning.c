/* translator/backends/planning.c: finds how far a run reaches.
 *
 * The statements are done on a copy of the registers, in which the adapter's *fake tensors*, which have metadata but
 * no data, take the place of the real ones. The adapter refuses an operation that is impure or whose shape depends
 * on data, and the run ends there. Reads of metadata are answered by the fake tensors, and must give what was
 * recorded; so the run needs no check inside it. */
#include "translator/backends/run.h"
#include "translator/kernels/kernel.h"
#include "translator/text/text.h"

/* What follows from the dtypes, shapes, strides and devices of a run's inputs. */
#define STATIC_METADATA                                                                                                \
    "shape size dim ndim ndimension numel nelement __len__ dtype device get_device layout type element_size itemsize " \
    "nbytes stride is_contiguous requires_grad result_type is_floating_point is_complex is_signed is_same_size "       \
    "is_cpu is_cuda is_xpu is_mps is_meta is_sparse is_sparse_csr is_nested is_mkldnn is_quantized"

typedef enum {
    FROM_BEFORE,   /* Made before the run, and not used by its graph. */
    FROM_METADATA, /* A scalar that follows from the metadata of such arrays, and is not used either. */
    TAKEN_IN,      /* An input, or an assumed scalar. */
    MADE_INSIDE,
} Provenance;

typedef struct {
    const Segment *segment;
    PyObject **registers;
    PyObject **fake_registers; /* A copy of the registers, with fake tensors in it. Owned. */
    uint8_t *provenance;
    PyObject *graph;
    WordTable fake_tensors; /* The addresses of the fake tensors. */
    Run *run;
} Planner;

static bool make_room(void **items, uint32_t count, uint32_t *capacity, size_t size) {
    void *larger = count < *capacity ? *items : PyMem_Realloc(*items, (*capacity = count * 2 + 8) * size);
    if (larger == NULL) {
        *capacity = count;
        PyErr_NoMemory();
        return false;
    }
    *items = larger;
    return true;
}

/* False, with an exception set, when memory runs out. */
#define PUSH(vector, ...)                                                                                              \
    (make_room((void **)&(vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items) &&                \
     ((vector).items[(vector).count++] = __VA_ARGS__, true))

/* Runs the statement that follows with `operand` pointing at each operand of the step. They lie side by side. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_OPERAND(operand, segment, first)                                                                      \
    for (const Operand *operand = (segment)->operands.items + (segment)->statements.items[first].first_operand,        \
                       *end_of_step = operands_end(segment, step_last(segment, first));                                \
         operand < end_of_step; operand++)
// NOLINTEND(bugprone-macro-parentheses)

static const Operand *operands_end(const Segment *segment, uint32_t index) {
    const Statement *statement = &segment->statements.items[index];
    return segment->operands.items + statement->first_operand + statement->operand_count;
}

static const Statement *main_statement(const Segment *segment, uint32_t first) {
    return &segment->statements.items[step_last(segment, first)];
}

static bool is_tensor_type(PyObject *type) {
    const Library *library = library_of_type((PyTypeObject *)type);
    return library != NULL && library->table->compiles;
}

static bool is_input_tensor(const Segment *segment, Register number) {
    const Node *node = &segment->nodes.items[number];
    return node->is_array && is_tensor_type(segment_array_type(segment, number));
}

bool run_may_start(const Segment *segment, uint32_t first) {
    const Statement *statement = main_statement(segment, first);
    bool is_inside_a_step = first > 0 && segment->statements.items[first - 1].target != 0;
    if (statement->kind != STATEMENT_OPERATION || statement->callable > 0 || is_inside_a_step ||
        is_kernel(operand_value(segment, NULL, statement->callable))) {
        return false;
    }
    const LibraryFunction *function = library_function(operand_value(segment, NULL, statement->callable));
    if (function != NULL && function->rule->opaque) {
        return false;
    }
    bool has_tensor = false;
    for (uint32_t i = 0; i < statement->part_count; i++) {
        const Part *part = &segment->parts.items[statement->first_part + i];
        if (part->kind == PART_VARIABLE || (part->kind == PART_ARRAY && !is_tensor_type(part->expected))) {
            return false;
        }
        has_tensor |= part->kind == PART_ARRAY;
    }
    FOR_EACH_OPERAND(operand, segment, first) {
        has_tensor |= *operand > 0 && is_input_tensor(segment, *operand);
    }
    return has_tensor;
}

/* Builds the step's containers. */
static bool begin_step(const Segment *segment, PyObject **registers, uint32_t first) {
    for (const Statement *each = &segment->statements.items[first]; each->target != 0; each++) {
        Py_XSETREF(registers[each->target], replay_evaluate(segment, each, registers));
        if (registers[each->target] == NULL) {
            return false;
        }
    }
    return true;
}

static void end_step(const Segment *segment, PyObject **registers, uint32_t first) {
    for (const Statement *each = &segment->statements.items[first]; each->target != 0; each++) {
        Py_CLEAR(registers[each->target]);
    }
}

bool step_holds(const Segment *segment, PyObject **registers, uint32_t first) {
    const Statement *statement = main_statement(segment, first);
    OWNED result = begin_step(segment, registers, first) ? replay_evaluate(segment, statement, registers) : NULL;
    end_step(segment, registers, first);
    if (result == NULL && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
    }
    return result != NULL && replay_matches(segment, statement, result, registers);
}

static bool add_fake_tensor(Planner *planner, Register number, PyObject *tensor) {
    Py_XSETREF(planner->fake_registers[number], Py_NewRef(tensor));
    return table_put(&planner->fake_tensors, (uintptr_t)tensor, true) || PyErr_NoMemory() != NULL;
}

/* Makes a register an input of the run, or a scalar that it assumes. False if it can be neither, as for a float that
 * varies, such as a learning rate, which would need a compilation for each call. */
static bool take_in(Planner *planner, Register number) {
    const Node *node = &planner->segment->nodes.items[number];
    PyObject *value = planner->registers[number];
    Provenance provenance = planner->provenance[number];
    if (node->kind == NODE_TEMPORARY || provenance >= TAKEN_IN) {
        return true;
    }
    planner->provenance[number] = TAKEN_IN;
    if (node->kind == NODE_VARIABLE) {
        return (provenance == FROM_METADATA || !PyFloat_CheckExact(value)) &&
               PUSH(planner->run->assumed, (KnownScalar){number, Py_NewRef(value)});
    }
    OWNED fake =
        is_input_tensor(planner->segment, number) ? PyObject_CallMethod(planner->graph, "input", "(O)", value) : NULL;
    return fake != NULL && fake != Py_None && add_fake_tensor(planner, number, fake) &&
           PUSH(planner->run->inputs, number);
}

static bool take_in_operands(Planner *planner, uint32_t first) {
    FOR_EACH_OPERAND(operand, planner->segment, first) {
        if (*operand > 0 && !take_in(planner, *operand)) {
            return false;
        }
    }
    return true;
}

/* Matches a result of fake tensors against the statement's parts, as a replay does a real one. Whether a tensor is
 * new must be as recorded too. */
static bool match_fake_tensors(Planner *planner, const Part **cursor, PyObject *value) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        bool fits = (PyTuple_Check(value) || PyList_Check(value)) && length_of(value) == part->number;
        for (int i = 0; fits && i < part->number; i++) {
            fits = match_fake_tensors(planner, cursor, item_at(value, i));
        }
        return fits;
    }
    if (part->kind != PART_ARRAY) {
        return value == (part->kind == PART_SAME ? planner->fake_registers[part->number] : part->expected);
    }
    OWNED is_new = table_get(&planner->fake_tensors, (uintptr_t)value) != 0
                       ? NULL
                       : PyObject_CallMethod(planner->graph, "has", "(O)", value);
    planner->provenance[part->number] = MADE_INSIDE;
    return is_new == Py_True && add_fake_tensor(planner, part->number, value);
}

/* Calls a method of the graph with the statement's callable, arguments, keywords and place. */
static PyObject *offer(Planner *planner, const char *method, uint32_t first) {
    const Segment *segment = planner->segment;
    const Statement *statement = main_statement(segment, first);
    PyObject *arguments = begin_step(segment, planner->fake_registers, first) ? PyList_New(0) : NULL;
    for (uint32_t i = 0; arguments != NULL && i < statement->operand_count; i++) {
        Operand operand = segment->operands.items[statement->first_operand + i];
        append_new(&arguments, Py_NewRef(operand_value(segment, planner->fake_registers, operand)));
    }
    PyObject *keywords = operand_value(segment, NULL, statement->keywords);
    if (arguments == NULL) {
        return NULL;
    }
    PyObject *callable = operand_value(segment, planner->fake_registers, statement->callable);
    return PyObject_CallMethod(planner->graph, method, "ONNN", callable, arguments,
                               keywords != NULL ? Py_NewRef(keywords) : PyTuple_New(0), site_place(statement->site));
}

static bool plan_operation(Planner *planner, uint32_t first) {
    const Segment *segment = planner->segment;
    const Part *cursor = segment->parts.items + main_statement(segment, first)->first_part;
    OWNED result =
        run_may_start(segment, first) && take_in_operands(planner, first) ? offer(planner, "operation", first) : NULL;
    return result != NULL && result != Py_NotImplemented && match_fake_tensors(planner, &cursor, result) &&
           PUSH(planner->run->operations, step_last(segment, first));
}

/* An action can join a run only if it changes nothing, such as switching off gradients that are off. */
static bool plan_action(Planner *planner, uint32_t first) {
    FOR_EACH_OPERAND(operand, planner->segment, first) {
        if (*operand > 0) {
            return false;
        }
    }
    OWNED is_idle = offer(planner, "is_idle", first);
    return is_idle == Py_True;
}

static bool is_static(const Segment *segment, const Statement *statement) {
    PyObject *callable = statement->callable < 0 ? operand_value(segment, NULL, statement->callable) : NULL;
    OWNED name = statement->name == NULL ? NULL : PyUnicode_FromString(statement->name);
    return statement->kind == STATEMENT_SCALAR || callable == OBJECT(is) || callable == OBJECT(hasattr) ||
           (name != NULL && is_among(STATIC_METADATA, name));
}

static bool plan_read(Planner *planner, uint32_t first) {
    const Segment *segment = planner->segment;
    const Statement *statement = main_statement(segment, first);
    Provenance provenance = FROM_METADATA;
    FOR_EACH_OPERAND(operand, segment, first) {
        Provenance its = *operand > 0 ? planner->provenance[*operand] : FROM_METADATA;
        bool is_free = its == FROM_BEFORE && segment->nodes.items[*operand].kind == NODE_VARIABLE;
        provenance = its == MADE_INSIDE || provenance == MADE_INSIDE ? MADE_INSIDE : is_free ? FROM_BEFORE : provenance;
    }
    bool fits;
    if (provenance == MADE_INSIDE) {
        fits = is_static(segment, statement) && take_in_operands(planner, first) &&
               step_holds(segment, planner->fake_registers, first);
    } else {
        fits = step_holds(segment, planner->registers, first) && PUSH(planner->run->hoisted, first);
    }
    for (uint32_t i = 0; fits && i < statement->part_count; i++) {
        const Part *part = &segment->parts.items[statement->first_part + i];
        if (part->kind == PART_VARIABLE && provenance == MADE_INSIDE) {
            fits = PUSH(planner->run->computed,
                        (KnownScalar){part->number, Py_NewRef(planner->fake_registers[part->number])});
        } else if (part->kind == PART_VARIABLE) {
            Py_XSETREF(planner->fake_registers[part->number], Py_NewRef(planner->registers[part->number]));
        }
        if (part->kind == PART_VARIABLE) {
            planner->provenance[part->number] = provenance;
        }
    }
    return fits;
}

static void drop_scalars(KnownScalar *scalars, uint32_t *count, uint32_t kept) {
    while (*count > kept) {
        Py_DECREF(scalars[--*count].value);
    }
}

/* The first statement from `index` on that reaches a library, or NULL. */
static const Statement *epoch_closer(const Segment *segment, uint32_t index) {
    while (index < segment->statements.count && !reaches_a_library(segment->statements.items[index].kind)) {
        index++;
    }
    return index < segment->statements.count ? &segment->statements.items[index] : NULL;
}

/* Whether the epoch of the run's next step has side effects still to come, which cannot wait for the run's end. */
static bool meets_effects(const Segment *segment, const Run *run) {
    const Statement *closer = epoch_closer(segment, run->end);
    const Statement *passed = run->end > run->first ? &segment->statements.items[run->end - 1] : closer;
    return passed != NULL &&
           !effects_can_wait(segment, passed->effects_end, closer != NULL ? closer->effects_end : segment->exit.count);
}

static bool plan_step(Planner *planner, uint32_t first) {
    switch (main_statement(planner->segment, first)->kind) {
    case STATEMENT_OPERATION:
        return plan_operation(planner, first);
    case STATEMENT_ACTION:
        return plan_action(planner, first);
    default:
        return plan_read(planner, first);
    }
}

/* Adds the next step to the run. False, with the run left as it was, if the step cannot join it. */
static bool extend(Planner *planner) {
    Run *run = planner->run;
    if (meets_effects(planner->segment, run)) {
        return false;
    }
    uint32_t inputs = run->inputs.count, assumed = run->assumed.count;
    if (!plan_step(planner, run->end)) {
        run->inputs.count = inputs;
        drop_scalars(run->assumed.items, &run->assumed.count, assumed);
        return false;
    }
    run->end = step_last(planner->segment, run->end) + 1;
    return true;
}

/* Marks the arrays that something after the run may need. The executor, if it takes over, may need any that is alive.
 */
static void mark_needed(const Segment *segment, const Run *run, bool *needed) {
    const Statement *last = &segment->statements.items[run->end - 1], *next = epoch_closer(segment, run->end);
    /* A recheck that fails may lead the executor to use an array that this path drops. */
    bool may_hand_over = last->rechecks_end < (next != NULL ? next->rechecks_end : segment->schedule.count);
    if (run->end == segment->statements.count && !may_hand_over) {
        for (uint32_t i = segment_exit_operands(segment); i < segment->operands.count; i++) {
            needed[Py_MAX(segment->operands.items[i], 0)] = true;
        }
        needed[segment->ending == END_PAUSE ? 0 : Py_MAX(segment->result, 0)] = true;
        return;
    }
    memset(needed, true, segment->nodes.count);
    const Statement *passed = may_hand_over || next != main_statement(segment, run->end) ? last : next;
    for (uint32_t i = segment->statements.items[run->first].first_release;
         i < passed->first_release + passed->release_count; i++) {
        needed[segment->releases.items[i]] = false;
    }
}

static bool finish(Planner *planner) {
    const Segment *segment = planner->segment;
    Run *run = planner->run;
    bool *needed = PyMem_Calloc(segment->nodes.count, sizeof(bool));
    if (needed == NULL) {
        return PyErr_NoMemory() != NULL;
    }
    mark_needed(segment, run, needed);
    PyObject *outputs = PyList_New(0);
    for (Register i = 1; outputs != NULL && i < (Register)segment->nodes.count; i++) {
        const Node *node = &segment->nodes.items[i];
        if (needed[i] && node->is_array && planner->provenance[i] == MADE_INSIDE && node->maker < (int32_t)run->end) {
            append_new(&outputs, PUSH(run->outputs, i) ? Py_NewRef(planner->fake_registers[i]) : NULL);
        }
    }
    PyMem_Free(needed);
    OWNED owned = outputs;
    OWNED inputs = outputs != NULL && run->outputs.count > 0 ? run_inputs(run, planner->registers) : NULL;
    run->graph = Py_NewRef(planner->graph);
    run->guard =
        inputs ? PyObject_CallMethod(run->graph, "close", "IOO", run->operations.count, inputs, outputs) : NULL;
    return run->guard != NULL;
}

Run *run_plan(const Segment *segment, PyObject **registers, uint32_t first, PyObject *graph) {
    uint32_t count = segment->nodes.count;
    Planner planner = {segment,
                       registers,
                       PyMem_Calloc(count, sizeof(PyObject *)),
                       PyMem_Calloc(count, 1),
                       graph,
                       .run = PyMem_Calloc(1, sizeof(Run))};
    bool planned = false;
    if (planner.fake_registers == NULL || planner.provenance == NULL || planner.run == NULL) {
        PyErr_NoMemory();
    } else {
        for (uint32_t i = 1; i < count; i++) {
            planner.fake_registers[i] = Py_XNewRef(registers[i]);
        }
        planner.run->first = planner.run->end = first;
        for (bool grows = true; grows && planner.run->end < segment->statements.count;) {
            grows = extend(&planner);
        }
        planned = !PyErr_Occurred() && planner.run->end > first && finish(&planner);
        for (uint32_t i = 1; i < count; i++) {
            Py_XDECREF(planner.fake_registers[i]);
        }
    }
    PyMem_Free(planner.fake_registers);
    PyMem_Free(planner.provenance);
    table_clear(&planner.fake_tensors);
    if (!planned) {
        run_free(planner.run);
    }
    return planned ? planner.run : NULL;
}

PyObject *run_inputs(const Run *run, PyObject *const *registers) {
    PyObject *inputs = PyTuple_New(run->inputs.count);
    for (uint32_t i = 0; inputs != NULL && i < run->inputs.count; i++) {
        PyTuple_SET_ITEM(inputs, i, Py_NewRef(registers[run->inputs.items[i]]));
    }
    return inputs;
}

void run_free(Run *run) {
    if (run == NULL) {
        return;
    }
    drop_scalars(run->assumed.items, &run->assumed.count, 0);
    drop_scalars(run->computed.items, &run->computed.count, 0);
    Py_XDECREF(run->graph);
    Py_XDECREF(run->guard);
    Py_XDECREF(run->compiled);
    void *memory[] = {run->hoisted.items,
                      run->operations.items,
                      run->assumed.items,
                      run->computed.items,
                      run->inputs.items,
                      run->outputs.items,
                      run};
    for (size_t i = 0; i < COUNT_OF(memory); i++) {
        PyMem_Free(memory[i]);
    }
}
