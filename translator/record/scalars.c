/* translator/record/scalars.c: pure Python calls on variables become statements, so that the variables stay so. */
#include "translator/record/builder.h"

typedef struct {
    bool variable, random, address;
} Holdings;

static void look_within(SegmentBuilder *builder, PyObject *value, Holdings *found, int depth);

static void look_at_items(SegmentBuilder *builder, PyObject *container, Holdings *found, int depth) {
    const Node *node = node_at(builder, register_of(builder, container));
    bool is_unopened = node->kind == NODE_OUTSIDE && !node->opened;
    if (is_unopened && !node->measured) {
        return; /* The call did not look inside the container. */
    }
    PyObject *items = is_unopened ? PyList_AsTuple(node->contents) : visible_items(builder, container);
    items = builder_made(builder, items);
    for (Py_ssize_t i = 0; items != NULL && i < PyTuple_GET_SIZE(items); i++) {
        look_within(builder, PyTuple_GET_ITEM(items, i), found, depth + 1);
    }
    Py_XDECREF(items);
}

static void look_within(SegmentBuilder *builder, PyObject *value, Holdings *found, int depth) {
    const Node *node = node_at(builder, register_of(builder, value));
    if (is_atom(value)) {
        found->address |= node->kind == NODE_ADDRESS;
        found->variable |= node->kind == NODE_ADDRESS || (node->kind == NODE_VARIABLE && !node->pinned);
        found->random |= node->random && !node->pinned;
    } else if (depth > DEEPEST_PLAIN_VALUE) {
        return;
    } else if (is_container(value)) {
        look_at_items(builder, value, found, depth);
    } else if (PySlice_Check(value) || is_dictionary_view(value)) {
        for (int i = 0; i < (PySlice_Check(value) ? 3 : 1); i++) {
            look_within(builder, referent_at(value, i), found, depth + 1);
        }
    }
}

static bool fits_in_registers(PyObject *result) {
    bool is_pair = PyTuple_CheckExact(result) && Py_SIZE(result) == 2 && is_constant(result); /* From divmod(). */
    return is_pair || PyBool_Check(result) || (is_atom(result) && can_vary(result));
}

Outcome statements_derive(Recorder *recorder, const Call *call, PyObject *result) {
    SegmentBuilder *builder = builder_of(recorder);
    Executor *executor = builder->executor;
    PyObject *raised = PyErr_GetRaisedException();
    Holdings found = {0};
    for (Py_ssize_t i = 0; i < call_size(call); i++) {
        look_within(builder, call->arguments[i], &found, 0);
    }
    /* Each coin toss would double the number of paths, so it starts a segment of its own. */
    if (found.random && result != NULL && PyBool_Check(result)) {
        Py_DECREF(result);
        return executor_break(executor, REASON_RANDOM_BRANCH, NULL, NULL);
    }
    Survey survey = {0};
    if (found.variable && result != NULL && fits_in_registers(result) && survey_call(builder, call, &survey) &&
        add_call(builder, STATEMENT_SCALAR, call) != NULL) {
        return outcome_of(executor,
                          bind_result(builder, result, found.random ? RESULT_RANDOM : RESULT_SCALAR, false, NULL));
    }
    if (result != NULL && is_nan(result) && Py_REFCNT(result) == 1) {
        note_new_nan(builder, result);
    }
    /* The result has no place in a register, so the values that it came from are fixed. */
    if (found.address) {
        builder_obstacle(builder, "it computes with an id()");
    }
    for (Py_ssize_t i = 0; found.variable && i < call_size(call); i++) {
        is_plain(executor, call->arguments[i], PLAIN_COMPARABLE, false);
    }
    PyErr_SetRaisedException(raised);
    return outcome_of(executor, result);
}
