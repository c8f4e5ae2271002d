/* vm/instructions/containers.c: displays, comprehensions, unpacking and f-strings. */
#include "vm/instructions/instructions.h"
#include "vm/references.h"

/* A new tuple or list of the top `count` entries, which stay where they are. */
static PyObject *gather(Frame *frame, int count, PyObject *(*make)(Py_ssize_t)) {
    PyObject *sequence = make(count);
    for (int i = 0; sequence != NULL && i < count; i++) {
        PySequence_Fast_ITEMS(sequence)[i] = Py_NewRef(operands(frame, count)[i]);
    }
    return sequence;
}

Step execute_build_tuple(Executor *executor, Frame *frame, const Instruction *instruction) {
    return replace_operands(frame, instruction->argument, gather(frame, instruction->argument, PyTuple_New));
}

Step execute_build_list(Executor *executor, Frame *frame, const Instruction *instruction) {
    return replace_operands(frame, instruction->argument, gather(frame, instruction->argument, PyList_New));
}

/* Calls `function` with `first`, unless that is NULL, and a tuple of the top `count` entries. */
static Step call_with_gathered(Executor *executor, Frame *frame, int count, PyObject *function, PyObject *first) {
    PyObject *items = gather(frame, count, PyTuple_New);
    if (items == NULL) {
        return STEP_RAISED;
    }
    Outcome outcome = call_object(executor, first == NULL ? CALL(function, items) : CALL(function, first, items));
    Py_DECREF(items);
    return finish(executor, frame, outcome, count, RETURN_PUSH);
}

Step execute_build_set(Executor *executor, Frame *frame, const Instruction *instruction) {
    return call_with_gathered(executor, frame, instruction->argument, (PyObject *)&PySet_Type, NULL);
}

Step execute_build_string(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *pieces = gather(frame, instruction->argument, PyTuple_New);
    if (pieces == NULL) {
        return STEP_RAISED;
    }
    const Call *call = CALL(OBJECT(join), NAME(empty), pieces);
    Outcome outcome = executor->recorder != NULL && is_plain(executor, pieces, PLAIN_VALUE, true)
                          ? compute(executor, call)
                          : call_object(executor, call);
    Py_DECREF(pieces);
    return finish(executor, frame, outcome, instruction->argument, RETURN_PUSH);
}

static Step build_dictionary(Executor *executor, Frame *frame, PyObject **keys, PyObject **values, int stride,
                             int count, int consumed) {
    for (int i = 0; executor->recorder != NULL && i < count; i++) {
        PyObject *key = keys[(ptrdiff_t)i * stride];
        if (!is_plain(executor, key, PLAIN_KEY, false)) {
            executor_break(executor, REASON_UNSUPPORTED_ARGUMENT, (PyObject *)&PyDict_Type, key);
            return STEP_PAUSED;
        }
    }
    PyObject *dictionary = PyDict_New();
    for (ptrdiff_t i = 0; dictionary != NULL && i < count; i++) {
        if (PyDict_SetItem(dictionary, keys[i * stride], values[i * stride]) < 0) {
            Py_CLEAR(dictionary);
        }
    }
    return replace_operands(frame, consumed, dictionary);
}

Step execute_build_map(Executor *executor, Frame *frame, const Instruction *instruction) {
    int count = instruction->argument;
    PyObject **given = operands(frame, 2 * count);
    return build_dictionary(executor, frame, given, given + 1, 2, count, 2 * count);
}

/* values..., keys -> dict. The keys are a constant of the instruction before. */
Step execute_build_keyed_map(Executor *executor, Frame *frame, const Instruction *instruction) {
    int count = instruction->argument;
    PyObject **given = operands(frame, count + 1);
    if (executor->recorder != NULL) {
        Py_DECREF(open_container(executor, given[count], OPEN_REAL));
    }
    return build_dictionary(executor, frame, PySequence_Fast_ITEMS(given[count]), given, 1, count, count + 1);
}

Step execute_build_slice(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, instruction->argument);
    PyObject *slice = PySlice_New(given[0], given[1], instruction->argument == 3 ? given[2] : NULL);
    return replace_operands(frame, instruction->argument, slice);
}

/* value, expression[, specification] -> Interpolation. The argument is the conversion times four, plus the count. */
Step execute_build_interpolation(Executor *executor, Frame *frame, const Instruction *instruction) {
    int count = instruction->argument & 3;
    PyObject *conversion = PyLong_FromLong(instruction->argument >> 2);
    PyObject **given = operands(frame, count);
    Outcome outcome = call_prelude(executor, CALL(PRELUDE(build_interpolation), given[0], given[1], conversion,
                                                  count == 3 ? given[2] : NAME(empty)));
    Py_DECREF(conversion);
    return finish(executor, frame, outcome, count, RETURN_PUSH);
}

Step execute_build_template(Executor *executor, Frame *frame, const Instruction *instruction) {
    Outcome outcome = call_prelude(executor, &(Call){PRELUDE(build_template), operands(frame, 2), 2});
    return finish(executor, frame, outcome, 2, RETURN_PUSH);
}

/* The container under construction, beneath the top `count` entries. After a break it is from outside. */
static PyObject *under_construction(Frame *frame, const Instruction *instruction, int count) {
    return *operands(frame, count + instruction->argument);
}

static Step add_to_container(Executor *executor, Frame *frame, const Call *call, int count) {
    return finish(executor, frame, call_object(executor, call), count, RETURN_DISCARD);
}

Step execute_list_append(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *list = under_construction(frame, instruction, 1);
    Outcome outcome = mutate(executor, list, NULL, CALL(OBJECT(list_append), list, *operands(frame, 1)));
    return finish(executor, frame, outcome, 1, RETURN_DISCARD);
}

Step execute_set_add(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *set = under_construction(frame, instruction, 1);
    return add_to_container(executor, frame, CALL(OBJECT(set_add), set, *operands(frame, 1)), 1);
}

Step execute_map_add(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject **given = operands(frame, 2);
    PyObject *dictionary = under_construction(frame, instruction, 2);
    return add_to_container(executor, frame, CALL(OBJECT(dict_setitem), dictionary, given[0], given[1]), 2);
}

Step execute_list_extend(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *list = under_construction(frame, instruction, 1), *items = *operands(frame, 1);
    if (Py_TYPE(items)->tp_iter != NULL || PySequence_Check(items)) {
        return add_to_container(executor, frame, CALL(OBJECT(list_extend), list, items), 1);
    }
    PyErr_Format(PyExc_TypeError, "Value after * must be an iterable, not %.200s", Py_TYPE(items)->tp_name);
    raised_about(executor, &items, 1);
    return STEP_RAISED;
}

Step execute_set_update(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *set = under_construction(frame, instruction, 1);
    return add_to_container(executor, frame, CALL(OBJECT(set_update), set, *operands(frame, 1)), 1);
}

Step execute_map_update(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *dictionary = under_construction(frame, instruction, 1), *items = *operands(frame, 1);
    if (PyDict_CheckExact(items)) {
        return add_to_container(executor, frame, CALL(OBJECT(dict_update), dictionary, items), 1);
    }
    return finish(executor, frame, call_prelude(executor, CALL(PRELUDE(update_map), dictionary, items)), 1,
                  RETURN_DISCARD);
}

/* The function whose keyword arguments are being merged: one of the two entries beneath the positional ones. */
static PyObject *function_being_called(Frame *frame, const Instruction *instruction) {
    PyObject **pair = operands(frame, instruction->argument + 4);
    return pair[0] != NULL ? pair[0] : pair[1];
}

Step execute_merge_keywords(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *keywords = under_construction(frame, instruction, 1), *more = *operands(frame, 1), *name, *value;
    PyObject *function = function_being_called(frame, instruction);
    if (!PyDict_CheckExact(more)) {
        return retry_with(executor, frame, 1, CALL(PRELUDE(keywords_of), function, more));
    }
    OWNED items = items_now(executor, more);
    if (PyDict_GET_SIZE(items) == 0) {
        drop(frame, 1);
        return STEP_CONTINUE;
    }
    for (Py_ssize_t position = 0; PyDict_Next(items, &position, &name, &value);) {
        if (executor->recorder != NULL && !PyUnicode_CheckExact(name)) {
            return finish(executor, frame, executor_boundary(executor), 0, RETURN_PUSH);
        }
        if (peek(executor, ACCESS_MEMBERSHIP, keywords, name) != NULL) {
            Outcome outcome = executor->recorder != NULL
                                  ? executor_boundary(executor)
                                  : fail_natively(executor, CALL(PRELUDE(fail_to_merge), function, keywords, more));
            return finish(executor, frame, outcome, 1, RETURN_DISCARD);
        }
    }
    return add_to_container(executor, frame, CALL(OBJECT(dict_update), keywords, more), 1);
}

/* Pushes items[start..end) last first. */
static void push_reversed(Frame *frame, PyObject *items, Py_ssize_t start, Py_ssize_t end) {
    while (end > start) {
        push(frame, Py_NewRef(PySequence_Fast_ITEMS(items)[--end]));
    }
}

Step execute_unpack(Executor *executor, Frame *frame, const Instruction *instruction) {
    PyObject *sequence = *operands(frame, 1);
    bool starred = instruction->flag;
    int before = starred ? BEFORE_STAR(instruction->argument) : instruction->argument;
    int after = starred ? AFTER_STAR(instruction->argument) : 0;
    bool direct = PyList_CheckExact(sequence) ||
                  (PyTuple_Check(sequence) && class_item(executor, Py_TYPE(sequence), NAME(iter)) ==
                                                  class_lookup(&PyTuple_Type, NAME(iter), NULL));
    OWNED items = direct ? items_now(executor, sequence) : NULL;
    if (!direct || Py_SIZE(items) < before + after || (!starred && Py_SIZE(items) > before)) {
        PyObject *shape = Py_BuildValue("(ii)", before, starred ? after : -1);
        Step step =
            shape == NULL ? STEP_RAISED : retry_with(executor, frame, 1, CALL(PRELUDE(unpack), sequence, shape));
        Py_XDECREF(shape);
        return step;
    }
    Py_ssize_t tail = Py_SIZE(items) - after;
    PyObject *middle = starred ? PyList_New(tail - before) : NULL;
    if (starred && middle == NULL) {
        return STEP_RAISED;
    }
    sequence = pop(frame);
    push_reversed(frame, items, tail, Py_SIZE(items));
    for (Py_ssize_t i = before; i < tail; i++) {
        PyList_SET_ITEM(middle, i - before, Py_NewRef(PySequence_Fast_ITEMS(items)[i]));
    }
    if (starred) {
        push(frame, middle);
    }
    push_reversed(frame, items, 0, before);
    Py_DECREF(sequence);
    return STEP_CONTINUE;
}

static Step format_value(Executor *executor, Frame *frame, int conversion, int count) {
    PyObject **given = operands(frame, count);
    PyObject *specification = count == 2 ? given[1] : NAME(empty);
    const Call *plain = CALL(OBJECT(format), given[0], specification);
    const Call *converted = CALL(PRELUDE(convert_and_format), given[0], text_converter(conversion), specification);
    Outcome outcome = conversion == 0 ? call_object(executor, plain) : call_prelude(executor, converted);
    return finish(executor, frame, outcome, count, RETURN_PUSH);
}

Step execute_format(Executor *executor, Frame *frame, const Instruction *instruction) {
    return format_value(executor, frame, instruction->argument, 1);
}

Step execute_format_with_specification(Executor *executor, Frame *frame, const Instruction *instruction) {
    return format_value(executor, frame, instruction->argument, 2);
}
