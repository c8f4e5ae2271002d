/* translator/libraries/torch_functions.c: which custom autograd.Functions can be one operation.
 *
 * Their `forward` is the program's code and runs beneath C, on every replay too. There it would miss the segment's
 * stores, which come last, and its own stores would slip past the guards. So it must be *closed*: its bytecode names
 * nothing that could lead to Python state. Whatever is read to find that out is guarded. */
#include "translator/libraries/libraries.h"
#include "vm/operations.h"

enum { DEEPEST_HELPER = 8 };

typedef struct {
    Executor *executor;
    PyTypeObject *function_class; /* Instances of this class have the methods of a context. */
    PyTypeObject *tensor_class;
} Inspection;

static bool is_closed(const Inspection *inspection, PyObject *function, bool takes_context, int depth);

#define TRUSTED_MODULES "math torch torch.nn torch.nn.functional torch.functional torch.fft torch.linalg torch.special"

/* Whether `namespace` is the dictionary of one of these modules. */
static bool belongs_to(const char *modules, PyObject *namespace) {
    PyObject *name = PyDict_GetItemWithError(namespace, NAME(name));
    return name != NULL && is_among(modules, name);
}

/* An entry of `namespace`, borrowed. NULL also if the segment has stored into `namespace`, since a replay will not
 * have done so yet. */
static PyObject *unwritten_entry(Executor *executor, PyObject *namespace, PyObject *name) {
    return RECORDER(executor, is_written, namespace) ? NULL : peek(executor, ACCESS_ITEM, namespace, name);
}

/* Whether a closed function may use this value of a global, or of a module's attribute. */
static bool is_harmless(const Inspection *inspection, PyObject *value, int depth) {
    if (is_constant(value) || library_nature(Py_TYPE(value)) == NATURE_VALUE) {
        return is_plain(inspection->executor, value, PLAIN_VALUE, false);
    }
    RECORDER(inspection->executor, pin, value);
    if (PyFunction_Check(value)) {
        return belongs_to("torch.functional torch.nn.functional", PyFunction_GET_GLOBALS(value)) ||
               is_closed(inspection, value, false, depth + 1);
    }
    const LibraryFunction *function = library_function(value);
    if (function != NULL) {
        return function->rule->role != ROLE_EXCLUDED && function->rule->role != ROLE_ACTION;
    }
    PyObject *module = is_builtin_function(value) ? ((PyCFunctionObject *)value)->m_self : NULL;
    return module != NULL && PyModule_CheckExact(module) && belongs_to(TRUSTED_MODULES, PyModule_GetDict(module));
}

/* Follows the load of a global at `*cursor` through any modules, and leaves the cursor at its last instruction. */
static bool loads_something_harmless(const Inspection *inspection, PyObject *function, const Instruction **cursor,
                                     int depth) {
    Executor *executor = inspection->executor;
    PyObject *name = (*cursor)->constant, *globals = peek(executor, ACCESS_GLOBALS, function, NULL);
    if (!PyDict_CheckExact(globals) || RECORDER(executor, is_written, globals)) {
        return false;
    }
    PyObject *value = peek(executor, ACCESS_ITEM, globals, name);
    if (value == NULL) {
        value = unwritten_entry(executor, peek(executor, ACCESS_BUILTINS, function, NULL), name);
        if (value == NULL || value != PyDict_GetItemWithError(PRELUDE(BUILTINS), name)) {
            return false;
        }
        RECORDER(executor, pin, value);
        return is_among("abs bool float int isinstance len max min range round tuple zip", name);
    }
    while (value != NULL && PyModule_CheckExact(value) && belongs_to(TRUSTED_MODULES, PyModule_GetDict(value)) &&
           (*cursor)[1].operation == OPERATION_LOAD_ATTRIBUTE) {
        value = unwritten_entry(executor, peek(executor, ACCESS_NAMESPACE, value, NULL), (++*cursor)->constant);
    }
    return value != NULL && is_harmless(inspection, value, depth);
}

/* Whether a closed function may read this attribute of a tensor, of something that a tensor gave, or of the context. */
static bool is_harmless_attribute(const Inspection *inspection, PyObject *name) {
    if (PyUnicode_READ_CHAR(name, 0) == '_' || is_among("backward grad_fn register_hook", name)) {
        return false;
    }
    if (is_among("save_for_backward save_for_forward mark_dirty mark_non_differentiable set_materialize_grads "
                 "needs_input_grad values indices",
                 name)) {
        return true;
    }
    PyObject *attribute = class_item(inspection->executor, inspection->tensor_class, name);
    return attribute != NULL && (PyFunction_Check(attribute) ? is_among("norm split unflatten unique", name)
                                                             : is_harmless(inspection, attribute, 0));
}

/* Whether the instruction leaves the first local on top of the stack. */
static bool loads_first_local(const Instruction *instruction) {
    bool is_pair = instruction->operation == OPERATION_LOAD_LOAD_LOCALS;
    return (is_pair || instruction->operation == OPERATION_LOAD_LOCAL) &&
           (is_pair ? SECOND_OF_PAIR(instruction->argument) : instruction->argument) == 0;
}

static bool stores_first_local(const Instruction *instruction) {
    int argument = instruction->argument;
    switch (instruction->operation) {
    case OPERATION_STORE_LOCAL:
        return argument == 0;
    case OPERATION_STORE_LOAD_LOCALS:
        return FIRST_OF_PAIR(argument) == 0;
    case OPERATION_STORE_STORE_LOCALS:
        return FIRST_OF_PAIR(argument) == 0 || SECOND_OF_PAIR(argument) == 0;
    default:
        return false;
    }
}

static bool is_closed_instruction(const Inspection *inspection, PyObject *function, const Instruction **cursor,
                                  bool takes_context, int depth) {
    const Instruction *instruction = *cursor;
    switch (instruction->operation) {
    case OPERATION_LOAD_GLOBAL:
        return loads_something_harmless(inspection, function, cursor, depth);
    case OPERATION_LOAD_ATTRIBUTE:
        return is_harmless_attribute(inspection, instruction->constant);
    case OPERATION_STORE_ATTRIBUTE:
        return takes_context && loads_first_local(instruction - 1) &&
               PyUnicode_READ_CHAR(instruction->constant, 0) != '_' &&
               class_item(inspection->executor, inspection->function_class, instruction->constant) == NULL;
    case OPERATION_COPY_FREE_VARIABLES:
    case OPERATION_STORE_GLOBAL:
    case OPERATION_DELETE_GLOBAL:
    case OPERATION_DELETE_ATTRIBUTE:
    case OPERATION_LOAD_BUILD_CLASS:
    case OPERATION_IMPORT_MODULE:
    case OPERATION_MAKE_FUNCTION:
    case OPERATION_MAKE_GENERATOR:
    case OPERATION_MATCH_CLASS:
        return false;
    default:
        return !takes_context || !stores_first_local(instruction);
    }
}

static bool has_constant_defaults(Executor *executor, PyObject *function, AccessKind kind) {
    PyObject *defaults = peek(executor, kind, function, NULL);
    return defaults == NULL ||
           (PyTuple_CheckExact(defaults) && is_constant(defaults) && is_plain(executor, defaults, PLAIN_VALUE, false));
}

static bool is_closed(const Inspection *inspection, PyObject *function, bool takes_context, int depth) {
    Executor *executor = inspection->executor;
    if (function == NULL || !PyFunction_Check(function) || depth > DEEPEST_HELPER) {
        return false;
    }
    const Code *code = code_of((PyCodeObject *)peek(executor, ACCESS_CODE, function, NULL));
    PyErr_Clear();
    bool closed = code != NULL && code->refusal == REASON_NONE &&
                  has_constant_defaults(executor, function, ACCESS_DEFAULTS) &&
                  has_constant_defaults(executor, function, ACCESS_KEYWORD_DEFAULTS);
    for (const Instruction *at = closed ? code->instructions : NULL; closed && at < code->instructions + code->count;
         at++) {
        closed = is_closed_instruction(inspection, function, &at, takes_context, depth);
    }
    return closed;
}

/* The function behind an attribute of the class. Borrowed. NULL unless the attribute is a static method. */
static PyObject *static_method(const Inspection *inspection, PyObject *name) {
    PyObject *method = class_item(inspection->executor, inspection->function_class, name);
    if (method == NULL || !Py_IS_TYPE(method, &PyStaticMethod_Type)) {
        return NULL;
    }
    return peek(inspection->executor, ACCESS_DESCRIPTOR, method, class_lookup(&PyStaticMethod_Type, NAME(func), NULL));
}

Outcome torch_apply_custom_function(Executor *executor, const Call *call) {
    Inspection inspection = {executor, (PyTypeObject *)((PyCFunctionObject *)call->callable)->m_self};
    for (Py_ssize_t i = 0; i < call->count; i++) {
        PyObject *argument = call->arguments[i];
        Nature nature = nature_of(executor, argument);
        if (nature == NATURE_ARRAY && library_of_array(argument)->table == &torch_table) {
            inspection.tensor_class = Py_TYPE(argument);
        } else if (nature != NATURE_VALUE && !is_constant(argument)) {
            return OUTCOME_DECLINED;
        }
    }
    if (call->keywords != NULL || inspection.tensor_class == NULL) {
        return OUTCOME_DECLINED;
    }
    /* With a `setup_context` of the program's, that is given the context and `forward` is not. */
    PyObject *setup = static_method(&inspection, NAME(setup_context));
    bool sets_up_in_forward = setup != NULL && PyFunction_Check(setup) &&
                              belongs_to("torch.autograd.function", PyFunction_GET_GLOBALS(setup));
    bool closed = is_closed(&inspection, static_method(&inspection, NAME(forward)), sets_up_in_forward, 0) &&
                  (sets_up_in_forward || is_closed(&inspection, setup, true, 0));
    return closed ? RECORDER(executor, operate, call) : OUTCOME_DECLINED;
}
