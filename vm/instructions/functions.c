/* vm/instructions/functions.c: calling functions, and making them. */
#include "vm/instructions/instructions.h"

static Outcome fail_super(const char *problem) {
    PyErr_Format(PyExc_RuntimeError, "super(): %s", problem);
    return OUTCOME_RAISED;
}

/* super() finds its arguments in the calling frame, which native code cannot see. */
static Py_NO_INLINE Outcome call_bare_super(Executor *executor, Frame *frame) {
    const Code *code = frame->code;
    if (code->object->co_argcount == 0) {
        return fail_super("no arguments");
    }
    PyObject *self = use_local(executor, frame, 0);
    if (self != NULL && code->is_cell[0]) {
        self = peek(executor, ACCESS_CELL, self, NULL);
    }
    if (self == NULL) {
        return fail_super("arg[0] deleted");
    }
    for (int i = code->local_count - code->free_count; i < code->local_count; i++) {
        if (!is_the_same_name(PyTuple_GET_ITEM(code->local_names, i), NAME(class))) {
            continue;
        }
        PyObject *class = peek(executor, ACCESS_CELL, use_local(executor, frame, i), NULL);
        if (class != NULL && !PyType_Check(class)) {
            PyErr_Format(PyExc_RuntimeError, "super(): __class__ is not a type (%s)", Py_TYPE(class)->tp_name);
            return OUTCOME_RAISED;
        }
        if (class == NULL) {
            return fail_super("empty __class__ cell");
        }
        const Call *call = CALL(&PySuper_Type, class, self);
        Outcome outcome = perform(executor, builtin_super, call);
        return outcome != OUTCOME_DECLINED ? outcome : call_object(executor, call);
    }
    return fail_super("__class__ cell not found");
}

static inline Py_ALWAYS_INLINE Outcome call_from(Executor *executor, Frame *frame, const Call *call) {
    bool is_bare_super = call->callable == (PyObject *)&PySuper_Type && call_size(call) == 0;
    return is_bare_super ? call_bare_super(executor, frame) : call_object(executor, call);
}

/* The two entries beneath the arguments are a method and its self, or a callable and a NULL in either order. */
static Step call_on_stack(Executor *executor, Frame *frame, int count, PyObject *keywords, int above) {
    PyObject **given = operands(frame, count + 2 + above);
    bool has_self = given[0] != NULL && given[1] != NULL;
    Call call = {given[0] != NULL ? given[0] : given[1], given + 2 - has_self,
                 count + has_self - (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords)), keywords};
    return finish(executor, frame, call_from(executor, frame, &call), count + 2 + above, RETURN_PUSH);
}

Step execute_call(Executor *executor, Frame *frame, const Instruction *instruction) {
    return call_on_stack(executor, frame, instruction->argument, instruction->constant, 0);
}

Step execute_call_with_keywords(Executor *executor, Frame *frame, const Instruction *instruction) {
    return call_on_stack(executor, frame, instruction->argument, *operands(frame, 1), 1);
}

/* A new tuple of the positional arguments and then the keywords' values; their names go to `names`. */
static PyObject *flatten(PyObject *positional, PyObject *keywords, PyObject **names) {
    Py_ssize_t count = PyTuple_GET_SIZE(positional), named = PyDict_GET_SIZE(keywords);
    PyObject *all = PyTuple_New(count + named), *name, *value;
    if (all == NULL || (*names = PyTuple_New(named)) == NULL) {
        Py_XDECREF(all);
        return NULL;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyTuple_SET_ITEM(all, i, Py_NewRef(PyTuple_GET_ITEM(positional, i)));
    }
    for (Py_ssize_t position = 0, i = 0; PyDict_Next(keywords, &position, &name, &value); i++) {
        PyTuple_SET_ITEM(*names, i, Py_NewRef(name));
        PyTuple_SET_ITEM(all, count + i, Py_NewRef(value));
    }
    return all;
}

static Outcome call_unpacked(Executor *executor, Frame *frame, PyObject *callable, PyObject *positional,
                             PyObject *keywords) {
    Call call = {callable, PySequence_Fast_ITEMS(positional), PyTuple_GET_SIZE(positional)};
    if (keywords == NULL || PyDict_GET_SIZE(keywords) == 0) {
        return call_from(executor, frame, &call);
    }
    if (!PyArg_ValidateKeywordArguments(keywords)) {
        return OUTCOME_RAISED;
    }
    PyObject *all = flatten(positional, keywords, &call.keywords);
    if (all == NULL) {
        return OUTCOME_RAISED;
    }
    call.arguments = PySequence_Fast_ITEMS(all);
    bool exact_names = executor->recorder == NULL || is_plain(executor, call.keywords, PLAIN_VALUE, false);
    Outcome outcome = exact_names ? call_from(executor, frame, &call) : executor_boundary(executor);
    Py_DECREF(all);
    Py_DECREF(call.keywords);
    return outcome;
}

/* callable and NULL, positional[, keywords or NULL] -> result. The keywords are always an exact dict. */
Step execute_call_unpacked(Executor *executor, Frame *frame, const Instruction *instruction) {
    int count = 3 + instruction->argument;
    PyObject **given = operands(frame, count);
    PyObject *callable = given[0] != NULL ? given[0] : given[1];
    if (!PyTuple_CheckExact(given[2])) {
        return retry_with(executor, frame, count - 2, CALL(PRELUDE(starred_arguments), callable, given[2]));
    }
    PyObject *positional = items_now(executor, given[2]);
    PyObject *keywords = count == 4 && given[3] != NULL ? items_now(executor, given[3]) : NULL;
    Outcome outcome = call_unpacked(executor, frame, callable, positional, keywords);
    Py_DECREF(positional);
    Py_XDECREF(keywords);
    return finish(executor, frame, outcome, count, RETURN_PUSH);
}

enum { PART_DEFAULTS = 1, PART_KEYWORD_DEFAULTS = 2, PART_ANNOTATIONS = 4, PART_CLOSURE = 8, PART_ANNOTATE = 16 };

/* The compiler gives annotations as a tuple of names and values in turn. */
static int set_annotations(Executor *executor, PyObject *function, PyObject *pairs) {
    PyObject *annotations = PyDict_New(), *items = items_now(executor, pairs);
    int status = annotations == NULL ? -1 : 0;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(items); i += 2) {
        status = PyDict_SetItem(annotations, PyTuple_GET_ITEM(items, i), PyTuple_GET_ITEM(items, i + 1));
    }
    status = status < 0 ? -1 : PyFunction_SetAnnotations(function, annotations);
    Py_XDECREF(annotations);
    Py_DECREF(items);
    return status;
}

static int set_part(Executor *executor, PyObject *function, int part, PyObject *value) {
    switch (part) {
    case PART_DEFAULTS:
        return PyFunction_SetDefaults(function, value);
    case PART_KEYWORD_DEFAULTS:
        return PyFunction_SetKwDefaults(function, value);
    case PART_ANNOTATIONS:
        return set_annotations(executor, function, value);
    case PART_CLOSURE:
        return PyFunction_SetClosure(function, value);
    default:
        return PyObject_SetAttr(function, NAME(annotate), value);
    }
}

/* parts..., code -> function. The argument has a bit for each part that is there. */
Step execute_make_function(Executor *executor, Frame *frame, const Instruction *instruction) {
    peek(executor, ACCESS_BUILTINS, frame->slots[SLOT_FUNCTION], NULL);
    PyObject *globals = globals_of(executor, frame);
    PyObject *function = PyFunction_New(*operands(frame, 1), globals);
    int count = 1;
    for (int part = PART_CLOSURE; function != NULL && part != 0; part >>= 1) {
        if (instruction->argument & part && set_part(executor, function, part, *operands(frame, ++count)) < 0) {
            Py_CLEAR(function);
        }
    }
    return replace_operands(frame, count, function);
}

/* part, function -> function */
Step execute_set_function_part(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    if (is_outside(executor, given[1])) {
        return finish(executor, frame, executor_boundary(executor), 0, RETURN_PUSH);
    }
    bool done = set_part(executor, given[1], instruction->argument, given[0]) == 0;
    return replace_operands(frame, 2, done ? Py_NewRef(given[1]) : NULL);
}
