/* vm/protocol/operators.c: arithmetic, comparison, truth and identity. */
#include "vm/protocol/builtins.h"

static bool is_in_place(OperatorId id) {
    return id >= OPERATOR_ADD_IN_PLACE && id <= OPERATOR_XOR_IN_PLACE;
}

static bool is_comparison(OperatorId id) {
    return id >= OPERATOR_LESS && id <= OPERATOR_GREATER_OR_EQUAL;
}

static Outcome truth_of(Executor *executor, OperatorId id, const Call *call) {
    PyObject *object = call->arguments[0];
    Nature nature = nature_of(executor, object);
    if (nature == NATURE_ARRAY) {
        Outcome outcome = RECORDER(executor, read_data, call);
        return outcome != OUTCOME_DECLINED ? outcome
                                           : executor_break(executor, REASON_DATA_DEPENDENT_BRANCH, NULL, object);
    }
    if (nature == NATURE_VALUE) {
        return call_directly(executor, call);
    }
    if (is_found_empty(executor, object)) {
        return outcome_truth(executor, id == OPERATOR_NOT);
    }
    PyObject *method = class_item(executor, Py_TYPE(object), NAME(bool));
    PyObject *length = method == NULL ? class_item(executor, Py_TYPE(object), NAME(len)) : NULL;
    if (method == NULL && length == NULL) {
        return outcome_truth(executor, id == OPERATOR_TRUTH);
    }
    if (wrapped_function(length) == NULL || !is_container(object)) {
        return call_prelude(executor, CALL(id == OPERATOR_TRUTH ? PRELUDE(truth) : PRELUDE(negation), object));
    }
    PyObject *count = read_access(executor, &(Access){ACCESS_LENGTH, object});
    if (count == NULL) {
        return outcome_of(executor, PyErr_NoMemory());
    }
    Outcome outcome = compute(executor, CALL(call->callable, count));
    Py_DECREF(count);
    return outcome;
}

static Outcome unary(Executor *executor, OperatorId id, const Call *call) {
    PyObject *operand = call->arguments[0];
    if (id == OPERATOR_TRUTH || id == OPERATOR_NOT) {
        return truth_of(executor, id, call);
    }
    Outcome outcome = is_array(executor, operand) ? RECORDER(executor, operate, call) : OUTCOME_DECLINED;
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    PyObject *method = class_item(executor, Py_TYPE(operand), vm_operators[id].method);
    return method == NULL ? call_directly(executor, call) : call_special(executor, CALL(method, operand));
}

/* Whether the object compares by its value alone, so that trying is_plain() wastes no guard on its identity. */
static bool is_compared_by_value(Executor *executor, PyObject *object) {
    return is_atom(object) || is_container(object) || PyType_Check(object) ||
           nature_of(executor, object) == NATURE_VALUE;
}

/* Whether comparing a library's value with `other` must be a statement. An unshared value may carry state, and
 * comparing with a str parses the str, which may warn. */
static bool is_asked_in_place(Executor *executor, PyObject *value, PyObject *other) {
    return nature_of(executor, value) == NATURE_VALUE && !is_array(executor, other) &&
           (is_unshared_value(executor, value) || PyUnicode_CheckExact(other));
}

static Outcome comparison(Executor *executor, OperatorId id, const Call *call) {
    PyObject *left = call->arguments[0], *right = call->arguments[1];
    Plainness needed = id == OPERATOR_EQUAL || id == OPERATOR_NOT_EQUAL ? PLAIN_COMPARABLE : PLAIN_VALUE;
    Outcome outcome = OUTCOME_DECLINED;
    if (is_asked_in_place(executor, left, right) || is_asked_in_place(executor, right, left)) {
        outcome = RECORDER(executor, read_data, call);
    }
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    if (is_compared_by_value(executor, left) && is_compared_by_value(executor, right) &&
        is_plain(executor, left, needed, true) && is_plain(executor, right, needed, true)) {
        return compute(executor, call);
    }
    const Operator *row = &vm_operators[id];
    PyObject *method = class_item(executor, Py_TYPE(left), row->method);
    PyObject *reflected = class_item(executor, Py_TYPE(right), row->reflected);
    if (id == OPERATOR_EQUAL && method == OBJECT(object_eq) && reflected == OBJECT(object_eq)) {
        return identity_test(executor, left, right);
    }
    if (Py_IS_TYPE(method, &PyProperty_Type) || Py_IS_TYPE(reflected, &PyProperty_Type)) {
        return executor_boundary(executor); /* Some versions pass over an error from its getter. */
    }
    /* Members of an enumeration of numbers or strings. */
    if (extends_an_atom(left) && extends_an_atom(right) && wrapped_function(method) != NULL &&
        wrapped_function(reflected) != NULL && is_plain(executor, left, PLAIN_COMPARABLE, true) &&
        is_plain(executor, right, PLAIN_COMPARABLE, true)) {
        return compute(executor, call);
    }
    return call_prelude(executor, CALL(PRELUDE(compare), left, right, row->method, row->reflected, row->symbol));
}

static Outcome arithmetic(Executor *executor, OperatorId id, const Call *call) {
    PyObject *left = call->arguments[0], *right = call->arguments[1];
    const Operator *row = &vm_operators[id];
    bool same_sequence = Py_TYPE(left) == Py_TYPE(right) && (PyTuple_CheckExact(left) || PyList_CheckExact(left));
    if (same_sequence && id == OPERATOR_ADD) {
        return signature_call(executor, call, "o");
    }
    if (!is_in_place(id)) {
        return call_prelude(executor, CALL(PRELUDE(binary), left, right, row->method, row->reflected, row->symbol));
    }
    const Operator *plain = row - OPERATOR_ADD_IN_PLACE;
    return call_prelude(executor, CALL(PRELUDE(binary_in_place), left, right, plain->method, plain->reflected,
                                       row->symbol, row->method));
}

Outcome operator_apply(Executor *executor, OperatorId id, const Call *call) {
    PyObject *left = call->arguments[0], *right = call->arguments[call->count - 1];
    if ((PYTHON_AT_LEAST(12) && id == OPERATOR_INVERT && PyBool_Check(left)) ||
        (left == Py_NotImplemented && (id == OPERATOR_TRUTH || id == OPERATOR_NOT))) {
        return executor_boundary(executor); /* The operator warns, which needs a real frame. */
    }
    if (is_atom(left) && is_atom(right)) {
        return compute(executor, call);
    }
    if (call->count == 1 || id == OPERATOR_SUBSCRIPT) {
        return call->count == 1 ? unary(executor, id, call) : item_get(executor, call);
    }
    if (is_array(executor, left) || is_array(executor, right)) {
        /* `items *= count` changes the list, and `text % array` prints the data. */
        if (!is_array(executor, left) && (PyUnicode_Check(left) ? id == OPERATOR_REMAINDER || is_in_place(id)
                                                                : is_in_place(id) && is_container(left))) {
            return break_at_call(executor, call, REASON_ARRAY_DATA_READ);
        }
        Outcome outcome = RECORDER(executor, operate, call);
        if (outcome != OUTCOME_DECLINED) {
            return outcome;
        }
    }
    return is_comparison(id) ? comparison(executor, id, call) : arithmetic(executor, id, call);
}

Outcome builtin_operator(Executor *executor, const Call *call) {
    /* abs() has a function of its own in `builtins`. */
    OperatorId id = OPERATOR_ABSOLUTE;
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        id = callable_key(vm_operators[i].function) == callable_key(call->callable) ? (OperatorId)i : id;
    }
    if (call->count != (id >= OPERATOR_NEGATIVE ? 1 : 2) || call->keywords != NULL) {
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    return operator_apply(executor, id, &(Call){vm_operators[id].function, call->arguments, call->count});
}

Outcome builtin_bool(Executor *executor, const Call *call) {
    if (call->count != 1 || call->keywords != NULL) {
        return call_directly(executor, call);
    }
    if (is_array(executor, call->arguments[0])) {
        return break_at_call(executor, call, REASON_ARRAY_DATA_READ);
    }
    return operator_apply(executor, OPERATOR_TRUTH, CALL(vm_operators[OPERATOR_TRUTH].function, call->arguments[0]));
}

static bool is_shared_integer(PyObject *object) {
    int overflow = 0;
    long value = PyLong_CheckExact(object) ? PyLong_AsLongAndOverflow(object, &overflow) : LONG_MAX;
    return overflow == 0 && is_small_integer(value);
}

Outcome identity_test(Executor *executor, PyObject *left, PyObject *right) {
    bool is_singleton = left == Py_None || PyBool_Check(left) || left == Py_Ellipsis || left == Py_NotImplemented;
    if (Py_TYPE(left) != Py_TYPE(right) || is_singleton || (left == right && is_shared_integer(left))) {
        return outcome_truth(executor, left == right);
    }
    if (is_unshared_value(executor, left) || is_unshared_value(executor, right)) {
        return RECORDER(executor, read_data, CALL(OBJECT(is), left, right));
    }
    if (left == right || (!is_atom(left) && !(is_constant(left) && is_constant(right)))) {
        return RECORDER(executor, compare_identity, left, right);
    }
    /* Guards fix a constant's value but not its address, so only unequal or shared ones have an answer. */
    is_plain(executor, left, PLAIN_VALUE, false);
    is_plain(executor, right, PLAIN_VALUE, false);
    int equal = PyObject_RichCompareBool(left, right, Py_EQ);
    if (equal == 0 || is_shared_integer(left)) {
        return outcome_truth(executor, equal > 0);
    }
    return equal < 0 ? OUTCOME_RAISED : executor_boundary(executor);
}

Outcome builtin_is(Executor *executor, const Call *call) {
    return call->count == 2 ? identity_test(executor, call->arguments[0], call->arguments[1]) : OUTCOME_DECLINED;
}

/* `|` in an annotation, as in `list[int] | None`. */
Outcome builtin_union(Executor *executor, const Call *call) {
    if (call->count != 2 || (call->arguments[1] != Py_None && !PyType_CheckExact(call->arguments[1]))) {
        return OUTCOME_DECLINED;
    }
    if (is_outside(executor, call->arguments[0])) {
        RECORDER(executor, pin, call->arguments[0]);
    }
    return call_directly(executor, call);
}

/* object.__eq__ */
Outcome builtin_object_equality(Executor *executor, const Call *call) {
    Outcome outcome = builtin_is(executor, call);
    if (outcome == OUTCOME_VALUE && executor->result == Py_False) {
        Py_SETREF(executor->result, Py_NewRef(Py_NotImplemented));
    }
    return outcome;
}

/* A frozenset hashes the hashes that it has stored, and asks nothing of its items. */
Outcome builtin_hash(Executor *executor, const Call *call) {
    bool is_own_set =
        call->count == 1 && PyFrozenSet_CheckExact(call->arguments[0]) && !is_outside(executor, call->arguments[0]);
    return is_own_set ? call_directly(executor, call) : OUTCOME_DECLINED;
}

Outcome builtin_id(Executor *executor, const Call *call) {
    Outcome outcome = call_directly(executor, call);
    if (outcome == OUTCOME_VALUE) {
        RECORDER(executor, note_address, call->arguments[0], executor->result);
    }
    return outcome;
}
