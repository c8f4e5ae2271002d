/* vm/instructions/variables.c: the stack, locals, cells and globals. */
#include "vm/instructions/instructions.h"

Step execute_refused(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyErr_Format(PyExc_SystemError, "sotdb entered code that it refuses, at %s", opcode_name(instruction->opcode));
    return STEP_RAISED;
}

Step execute_nothing(Executor *executor, Frame *frame, const Instruction *instruction) {
    return STEP_CONTINUE;
}

Step execute_pop(Executor *executor, Frame *frame, const Instruction *instruction) {
    drop(frame, instruction->argument);
    return STEP_CONTINUE;
}

Step execute_push_null(Executor *executor, Frame *frame, const Instruction *instruction) {
    return push(frame, NULL);
}

Step execute_copy(Executor *executor, Frame *frame, const Instruction *instruction) {
    return push(frame, Py_XNewRef(*operands(frame, instruction->argument)));
}

Step execute_swap(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *top = *operands(frame, 1);
    *operands(frame, 1) = *operands(frame, instruction->argument);
    *operands(frame, instruction->argument) = top;
    return STEP_CONTINUE;
}

Step execute_load_constant(Executor *executor, Frame *frame, const Instruction *instruction) {
    return push(frame, Py_NewRef(instruction->constant));
}

static Step raise_named(PyObject *class, const char *format, PyObject *name) {
    PyErr_Format(class, format, name);
    PyObject *exception = PyErr_GetRaisedException();
    if (class == PyExc_NameError && PyObject_SetAttrString(exception, "name", name) < 0) {
        PyErr_Clear();
    }
    PyErr_SetRaisedException(exception);
    return STEP_RAISED;
}

Step raise_name_error(const char *format, PyObject *name) {
    return raise_named(PyExc_NameError, format, name);
}

static Step raise_unbound(const Frame *frame, int index) {
    PyObject *name = PyTuple_GET_ITEM(frame->code->local_names, index);
    if (index >= frame->code->local_count - frame->code->free_count) {
        return raise_name_error(
            "cannot access free variable '%U' where it is not associated with a value in enclosing scope", name);
    }
    return raise_named(PyExc_UnboundLocalError,
                       "cannot access local variable '%U' where it is not associated with a value", name);
}

static inline Step load_local(Frame *frame, int index) {
    PyObject *value = frame->slots[SLOT_FIRST_LOCAL + index];
    return value == NULL ? raise_unbound(frame, index) : push(frame, Py_NewRef(value));
}

static inline Step store_local(Frame *frame, int index, PyObject *value) {
    Py_XSETREF(frame->slots[SLOT_FIRST_LOCAL + index], value);
    return STEP_CONTINUE;
}

Step execute_load_local(Executor *executor, Frame *frame, const Instruction *instruction) {
    return load_local(frame, instruction->argument);
}

Step execute_store_local(Executor *executor, Frame *frame, const Instruction *instruction) {
    return store_local(frame, instruction->argument, pop(frame));
}

Step execute_delete_local(Executor *executor, Frame *frame, const Instruction *instruction) {
    int index = instruction->argument;
    return frame->slots[SLOT_FIRST_LOCAL + index] == NULL ? raise_unbound(frame, index)
                                                          : store_local(frame, index, NULL);
}

Step execute_take_local(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *value = frame->slots[SLOT_FIRST_LOCAL + instruction->argument];
    frame->slots[SLOT_FIRST_LOCAL + instruction->argument] = NULL;
    return push(frame, value);
}

Step execute_load_load_locals(Executor *executor, Frame *frame, const Instruction *instruction) {
    Step step = load_local(frame, FIRST_OF_PAIR(instruction->argument));
    return step == STEP_CONTINUE ? load_local(frame, SECOND_OF_PAIR(instruction->argument)) : step;
}

Step execute_store_load_locals(Executor *executor, Frame *frame, const Instruction *instruction) {
    store_local(frame, FIRST_OF_PAIR(instruction->argument), pop(frame));
    return load_local(frame, SECOND_OF_PAIR(instruction->argument));
}

Step execute_store_store_locals(Executor *executor, Frame *frame, const Instruction *instruction) {
    store_local(frame, FIRST_OF_PAIR(instruction->argument), pop(frame));
    return store_local(frame, SECOND_OF_PAIR(instruction->argument), pop(frame));
}

Step execute_make_cell(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *cell = PyCell_New(use_local(executor, frame, instruction->argument));
    return cell == NULL ? STEP_RAISED : store_local(frame, instruction->argument, cell);
}

Step execute_copy_free_variables(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *closure = peek(executor, ACCESS_CLOSURE, frame->slots[SLOT_FUNCTION], NULL);
    int first = frame->code->local_count - instruction->argument;
    for (int i = 0; i < instruction->argument; i++) {
        store_local(frame, first + i, read_access(executor, &(Access){ACCESS_INDEX, closure, .index = i}));
    }
    return STEP_CONTINUE;
}

Step execute_load_cell(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *value = read_access(executor, &(Access){ACCESS_CELL, use_local(executor, frame, instruction->argument)});
    return value == NULL ? raise_unbound(frame, instruction->argument) : push(frame, value);
}

Step execute_store_cell(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *cell = use_local(executor, frame, instruction->argument);
    return finish(executor, frame, store_in_cell(executor, cell, *operands(frame, 1)), 1, RETURN_DISCARD);
}

Step execute_delete_cell(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *cell = use_local(executor, frame, instruction->argument);
    if (peek(executor, ACCESS_CELL, cell, NULL) == NULL) {
        return raise_unbound(frame, instruction->argument);
    }
    return finish(executor, frame, store_in_cell(executor, cell, NULL), 0, RETURN_DISCARD);
}

static Outcome look_up_in_mapping(Executor *executor, PyObject *mapping, PyObject *name) {
    if (executor->recorder != NULL) {
        return executor_break(executor, REASON_UNSUPPORTED_OBJECT, (PyObject *)Py_TYPE(mapping), mapping);
    }
    Outcome outcome = outcome_of(executor, PyObject_GetItem(mapping, name));
    if (outcome == OUTCOME_RAISED && PyErr_ExceptionMatches(PyExc_KeyError)) {
        PyErr_Clear();
        return OUTCOME_MISSING;
    }
    return outcome;
}

/* A name in the globals or the builtins. A mapping that is not an exact dict runs its own code. */
static inline Py_ALWAYS_INLINE Outcome look_up(Executor *executor, Frame *frame, AccessKind scope, PyObject *name) {
    PyObject *mapping = peek(executor, scope, frame->slots[SLOT_FUNCTION], NULL);
    if (!PyDict_CheckExact(mapping)) {
        return look_up_in_mapping(executor, mapping, name);
    }
    executor->result = read_access(executor, &(Access){ACCESS_ITEM, mapping, name});
    return executor->result == NULL ? OUTCOME_MISSING : OUTCOME_VALUE;
}

/* Takes over the lazy import that is the executor's result. CPython imports, and binds the name, when it evaluates it.
 */
static Py_NO_INLINE Outcome resolve_global(Executor *executor, Frame *frame, PyObject *name) {
    Py_DECREF(executor->result);
    return executor->recorder != NULL ? executor_break(executor, REASON_LAZY_IMPORT, NULL, NULL)
                                      : native_call(executor, CALL(OBJECT(eval), name, frame_globals(frame)));
}

Step execute_load_global(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = look_up(executor, frame, ACCESS_GLOBALS, instruction->constant);
    if (outcome == OUTCOME_MISSING) {
        outcome = look_up(executor, frame, ACCESS_BUILTINS, instruction->constant);
    }
    if (outcome == OUTCOME_MISSING) {
        return raise_name_error("name '%.200U' is not defined", instruction->constant);
    }
    if (outcome == OUTCOME_VALUE && is_lazy_import(executor->result)) {
        outcome = resolve_global(executor, frame, instruction->constant);
    }
    if (outcome == OUTCOME_VALUE && instruction->flag) {
        push(frame, NULL);
    }
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}

Step execute_store_global(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *globals = globals_of(executor, frame);
    Outcome outcome = store_in_dictionary(executor, globals, instruction->constant, *operands(frame, 1));
    return finish(executor, frame, outcome, 1, RETURN_DISCARD);
}

Step execute_delete_global(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *globals = globals_of(executor, frame);
    if (peek(executor, ACCESS_MEMBERSHIP, globals, instruction->constant) == NULL) {
        return raise_name_error("name '%.200U' is not defined", instruction->constant);
    }
    return finish(executor, frame, store_in_dictionary(executor, globals, instruction->constant, NULL), 0,
                  RETURN_DISCARD);
}

Step execute_load_build_class(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = look_up(executor, frame, ACCESS_BUILTINS, NAME(build_class));
    return outcome == OUTCOME_MISSING ? raise_name_error("%U not found", NAME(build_class))
                                      : finish(executor, frame, outcome, 0, RETURN_PUSH);
}

/* The absolute name of an import, or NULL where only importlib can tell. */
static PyObject *absolute_name(Executor *executor, PyObject *globals, PyObject *name, long level) {
    if (level == 0) {
        return Py_NewRef(name);
    }
    PyObject *package = peek(executor, ACCESS_ITEM, globals, NAME(package));
    if (package == NULL || !PyUnicode_CheckExact(package)) {
        return NULL;
    }
    pin_scalar(executor, package);
    Py_ssize_t end = PyUnicode_GET_LENGTH(package);
    while (--level > 0 && end > 0) {
        end = PyUnicode_FindChar(package, '.', 0, end, -1);
    }
    PyObject *base = end > 0 ? PyUnicode_Substring(package, 0, end) : NULL;
    if (base != NULL && PyUnicode_GET_LENGTH(name) > 0) {
        Py_SETREF(base, PyUnicode_FromFormat("%U.%U", base, name));
    }
    return base;
}

static PyObject *loaded_module(Executor *executor, PyObject *name) {
    PyObject *modules = peek(executor, ACCESS_MODULES, NULL, NULL);
    PyObject *module = name == NULL ? NULL : peek(executor, ACCESS_ITEM, modules, name);
    Py_XDECREF(name);
    return module != NULL && PyModule_Check(module) ? module : NULL;
}

/* What an import gives when it has nothing left to load. Borrowed, or NULL. */
static PyObject *already_imported(Executor *executor, PyObject *globals, PyObject *name, PyObject **given) {
    PyObject *wanted = given[1];
    PyObject *module = loaded_module(executor, absolute_name(executor, globals, name, PyLong_AsLong(given[0])));
    if (module != NULL && wanted == Py_None) {
        Py_ssize_t dot = PyUnicode_FindChar(name, '.', 0, PyUnicode_GET_LENGTH(name), 1);
        return dot < 0 ? module : loaded_module(executor, PyUnicode_Substring(name, 0, dot));
    }
    PyObject *namespace = module == NULL ? NULL : peek(executor, ACCESS_NAMESPACE, module, NULL);
    bool is_package = namespace != NULL && peek(executor, ACCESS_MEMBERSHIP, namespace, NAME(path)) != NULL;
    for (Py_ssize_t i = 0; is_package && i < PyTuple_GET_SIZE(wanted); i++) {
        if (peek(executor, ACCESS_MEMBERSHIP, namespace, PyTuple_GET_ITEM(wanted, i)) == NULL) {
            return NULL;
        }
    }
    return module;
}

/* level, names -> module */
Step execute_import_module(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    Outcome outcome = look_up(executor, frame, ACCESS_BUILTINS, NAME(import));
    if (outcome != OUTCOME_VALUE) {
        if (outcome == OUTCOME_MISSING) {
            PyErr_SetString(PyExc_ImportError, "__import__ not found");
        }
        return outcome == OUTCOME_PAUSED ? STEP_PAUSED : STEP_RAISED;
    }
    PyObject *importer = executor->result, *module = NULL;
    PyObject *globals = globals_of(executor, frame);
    if (executor->recorder != NULL && importer == OBJECT(import)) {
        RECORDER(executor, pin, importer);
        module = already_imported(executor, globals, instruction->constant, given);
    }
    outcome = module != NULL
                  ? outcome_borrowed(executor, module)
                  : call_object(executor, CALL(importer, instruction->constant, globals, Py_None, given[1], given[0]));
    Py_DECREF(importer);
    return finish(executor, frame, outcome, 2, RETURN_PUSH);
}

Step execute_import_from(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = call_prelude(executor, CALL(PRELUDE(import_from), *operands(frame, 1), instruction->constant));
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}
