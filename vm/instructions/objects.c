/* vm/instructions/objects.c: attributes, operators and subscripts. */
#include "vm/instructions/instructions.h"

/* Completes a lookup. For a call it leaves two entries: a method and its self, or NULL and any other callable. */
static Step finish_lookup(Executor *executor, Frame *frame, Outcome outcome, int count, bool for_call) {
    PyObject *self = executor->result_self;
    executor->result_self = NULL;
    if (!for_call || (outcome != OUTCOME_VALUE && outcome != OUTCOME_FRAME)) {
        return finish(executor, frame, outcome, count, RETURN_PUSH);
    }
    if (self != NULL) {
        finish(executor, frame, outcome, count, RETURN_PUSH);
        return push(frame, self);
    }
    drop(frame, count);
    push(frame, NULL);
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}

Step execute_load_attribute(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *object = *operands(frame, 1), *name = instruction->constant;
    Outcome outcome = executor->recorder == NULL ? native_call(executor, CALL(OBJECT(getattr), object, name))
                                                 : attribute_get_often(executor, object, name, instruction->flag);
    if (outcome == OUTCOME_MISSING) {
        outcome = raise_for_attribute(executor, CALL(OBJECT(getattr), object, name));
    }
    return finish_lookup(executor, frame, outcome, 1, instruction->flag);
}

/* super, class, self -> attribute */
Step execute_load_super_attribute(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 3);
    bool is_builtin = given[0] == (PyObject *)&PySuper_Type;
    Outcome outcome = OUTCOME_DECLINED;
    if (executor->recorder != NULL && is_builtin) {
        outcome = attribute_of_super(executor, given[1], given[2], instruction->constant, instruction->flag);
    }
    if (outcome == OUTCOME_DECLINED) {
        PyObject *explicit = is_builtin || instruction->argument & 2 ? Py_True : Py_False;
        outcome = call_prelude(
            executor, CALL(PRELUDE(super_attribute), given[0], given[1], given[2], instruction->constant, explicit));
    }
    return finish_lookup(executor, frame, outcome, 3, instruction->flag);
}

/* value, object -> */
Step execute_store_attribute(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    Outcome outcome =
        perform(executor, attribute_set, CALL(OBJECT(setattr), given[1], instruction->constant, given[0]));
    return finish(executor, frame, outcome, 2, RETURN_DISCARD);
}

Step execute_delete_attribute(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome =
        perform(executor, attribute_set, CALL(OBJECT(delattr), *operands(frame, 1), instruction->constant));
    return finish(executor, frame, outcome, 1, RETURN_DISCARD);
}

static inline Outcome apply(Executor *executor, OperatorId id, PyObject *const *given, int count) {
    Call call = {vm_operators[id].function, given, count};
    if (executor->recorder != NULL) {
        return operator_apply(executor, id, &call);
    }
    /* Binary operators on atoms never look for a frame. `~True` does, to warn. */
    return count == 2 && is_atom(given[0]) && is_atom(given[1]) ? call_directly(executor, &call)
                                                                : native_call(executor, &call);
}

Step execute_unary(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *operand = *operands(frame, 1);
    Outcome outcome;
    if (instruction->argument < OPERATOR_COUNT) {
        outcome = apply(executor, instruction->argument, &operand, 1);
    } else if (instruction->argument == UNARY_ITERATOR) {
        return finish_with_iterator(executor, frame);
    } else if (instruction->argument == UNARY_TUPLE) {
        outcome = call_object(executor, CALL(&PyTuple_Type, operand));
    } else {
        outcome = call_object(executor, CALL(text_converter(instruction->argument - UNARY_CONVERT), operand));
    }
    return finish(executor, frame, outcome, 1, RETURN_PUSH);
}

/* Whether this is a name looked up in an exact dict: the commonest subscript and `in`, which skip the protocol. */
static inline bool is_named_entry(const Executor *executor, PyObject *container, PyObject *key) {
    return PyDict_CheckExact(container) && is_name(key) && executor->recorder != NULL;
}

Step execute_binary(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    PyObject *entry = NULL;
    if (instruction->argument == OPERATOR_SUBSCRIPT && is_named_entry(executor, given[0], given[1])) {
        entry = read_access(executor, &(Access){ACCESS_ITEM, given[0], given[1]});
    }
    if (entry != NULL) {
        return replace_operands(frame, 2, entry);
    }
    bool needs_coercion = instruction->flag && !(is_atom(given[0]) && is_atom(given[1]));
    PyObject *function = vm_operators[instruction->argument].function;
    Outcome outcome = needs_coercion
                          ? call_prelude(executor, CALL(PRELUDE(compare_to_bool), function, given[0], given[1]))
                          : apply(executor, instruction->argument, given, 2);
    return finish(executor, frame, outcome, 2, RETURN_PUSH);
}

Step execute_is(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    Outcome outcome = executor->recorder == NULL ? outcome_truth(executor, given[0] == given[1])
                                                 : identity_test(executor, given[0], given[1]);
    return finish(executor, frame, outcome, 2, instruction->flag ? RETURN_NEGATE : RETURN_PUSH);
}

/* item, container -> bool */
Step execute_contains(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    if (is_named_entry(executor, given[1], given[0])) {
        bool truth = has_member(executor, given[1], given[0]) != instruction->flag;
        return replace_operands(frame, 2, Py_NewRef(truth ? Py_True : Py_False));
    }
    Outcome outcome = perform(executor, builtin_contains, CALL(OBJECT(contains), given[1], given[0]));
    return finish(executor, frame, outcome, 2, instruction->flag ? RETURN_NEGATE : RETURN_PUSH);
}

/* value, container, key -> */
Step execute_store_item(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 3);
    Outcome outcome = perform(executor, builtin_set_item, CALL(OBJECT(setitem), given[1], given[2], given[0]));
    return finish(executor, frame, outcome, 3, RETURN_DISCARD);
}

Step execute_delete_item(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = perform(executor, builtin_set_item, &(Call){OBJECT(delitem), operands(frame, 2), 2});
    return finish(executor, frame, outcome, 2, RETURN_DISCARD);
}

/* container, start, stop -> item */
Step execute_load_slice(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 3);
    PyObject *slice = PySlice_New(given[1], given[2], NULL);
    Outcome outcome =
        slice == NULL ? OUTCOME_RAISED : apply(executor, OPERATOR_SUBSCRIPT, (PyObject *[]){given[0], slice}, 2);
    Py_XDECREF(slice);
    return finish(executor, frame, outcome, 3, RETURN_PUSH);
}

/* value, container, start, stop -> */
Step execute_store_slice(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 4);
    PyObject *slice = PySlice_New(given[2], given[3], NULL);
    if (slice == NULL) {
        return STEP_RAISED;
    }
    Outcome outcome = perform(executor, builtin_set_item, CALL(OBJECT(setitem), given[1], slice, given[0]));
    Py_DECREF(slice);
    return finish(executor, frame, outcome, 4, RETURN_DISCARD);
}

Step execute_get_length(Executor *executor, Frame *frame, const Instruction *instruction) {
    return finish(executor, frame, perform(executor, builtin_len, CALL(OBJECT(len), *operands(frame, 1))), 0,
                  RETURN_PUSH);
}

Step execute_match_kind(Executor *executor, Frame *frame, const Instruction *instruction) {
    return push(frame, PyBool_FromLong((long)(Py_TYPE(*operands(frame, 1))->tp_flags & instruction->argument)));
}

/* subject, keys -> subject, keys, values or None */
Step execute_match_keys(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = call_prelude(executor, &(Call){PRELUDE(match_keys), operands(frame, 2), 2});
    return finish(executor, frame, outcome, 0, RETURN_PUSH);
}

/* subject, class, names -> attributes or None */
Step execute_match_class(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 3);
    PyObject *count = PyLong_FromLong(instruction->argument);
    if (count == NULL) {
        return STEP_RAISED;
    }
    Outcome outcome = call_prelude(executor, CALL(PRELUDE(match_class), given[0], given[1], given[2], count));
    Py_DECREF(count);
    return finish(executor, frame, outcome, 3, RETURN_PUSH);
}
