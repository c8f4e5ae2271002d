/* vm/protocol/items.c: subscripts, membership and length. Containers from outside are read one key at a time. */
#include "vm/protocol/builtins.h"
#include "vm/references.h"

/* Sends `container[...]` to the class's special method, or to the array library. */
static Outcome subscript(Executor *executor, const Call *call, PyObject *name) {
    PyObject *container = call->arguments[0];
    if (is_array(executor, container) && name != NAME(delitem)) {
        Outcome outcome = RECORDER(executor, operate, call);
        if (outcome != OUTCOME_DECLINED) {
            return outcome;
        }
    }
    PyObject *method = class_item(executor, Py_TYPE(container), name);
    return method == NULL ? OUTCOME_MISSING : call_special(executor, &(Call){method, call->arguments, call->count});
}

Outcome item_get(Executor *executor, const Call *call) {
    PyObject *container = call->arguments[0];
    Outcome outcome = PyDict_CheckExact(container) ? builtin_dictionary_item(executor, call) : OUTCOME_DECLINED;
    outcome = outcome == OUTCOME_DECLINED ? subscript(executor, call, NAME(getitem)) : outcome;
    if (outcome != OUTCOME_MISSING) {
        return outcome;
    }
    PyObject *method =
        PyType_Check(container) ? class_item(executor, (PyTypeObject *)container, NAME(class_getitem)) : NULL;
    if (method == NULL || Py_IS_TYPE(method, &PyClassMethodDescr_Type)) {
        return call_directly(executor, call);
    }
    return call_prelude(executor, CALL(PRELUDE(class_subscript), container, call->arguments[1]));
}

/* operator.setitem and operator.delitem */
Outcome builtin_set_item(Executor *executor, const Call *call) {
    bool deletes = callable_key(call->callable) == callable_key(OBJECT(delitem));
    Outcome outcome = OUTCOME_MISSING;
    if (call->count == (deletes ? 2 : 3) && call->keywords == NULL) {
        outcome = subscript(executor, call, deletes ? NAME(delitem) : NAME(setitem));
    }
    return outcome == OUTCOME_MISSING ? call_directly(executor, call) : returning_none(executor, outcome);
}

/* operator.contains */
Outcome builtin_contains(Executor *executor, const Call *call) {
    if (call->count != 2 || is_array(executor, call->arguments[0])) {
        return break_at_call(executor, call, REASON_ARRAY_DATA_READ);
    }
    Outcome outcome = PyDict_CheckExact(call->arguments[0]) ? builtin_keyed_contains(executor, call) : OUTCOME_DECLINED;
    if (outcome != OUTCOME_DECLINED) {
        return outcome;
    }
    PyObject *method = class_item(executor, Py_TYPE(call->arguments[0]), NAME(contains));
    if (method != NULL && (wrapped_function(method) != NULL || Py_IS_TYPE(method, &PyMethodDescr_Type))) {
        return call_object(executor, &(Call){method, call->arguments, 2});
    }
    return call_prelude(executor, &(Call){PRELUDE(contains), call->arguments, 2});
}

Outcome builtin_len(Executor *executor, const Call *call) {
    PyObject *method = NULL;
    if (call->count == 1 && call->keywords == NULL) {
        method = class_item(executor, Py_TYPE(call->arguments[0]), NAME(len));
    }
    if (method == NULL) {
        return call_directly(executor, call); /* The call raises TypeError. */
    }
    return wrapped_function(method) != NULL ? call_object(executor, CALL(method, call->arguments[0]))
                                            : call_prelude(executor, CALL(PRELUDE(length), method, call->arguments[0]));
}

Outcome builtin_container_length(Executor *executor, const Call *call) {
    PyObject *length = call->count == 1 ? read_access(executor, &(Access){ACCESS_LENGTH, call->arguments[0]}) : NULL;
    return length == NULL ? OUTCOME_DECLINED : outcome_of(executor, length);
}

/* `list[:stop]` or `list[-count:]` and the like, of a list from outside, by reading only those items. Declines for a
 * slice whose extent depends on the list's length. */
static Outcome slice_by_items(Executor *executor, PyObject *list, PySliceObject *slice) {
    bool has_start = PyLong_CheckExact(slice->start), has_stop = PyLong_CheckExact(slice->stop);
    if (slice->step != Py_None || (!has_start && slice->start != Py_None) || (!has_stop && slice->stop != Py_None) ||
        !is_plain(executor, (PyObject *)slice, PLAIN_VALUE, false)) {
        return OUTCOME_DECLINED;
    }
    Py_ssize_t start = has_start ? PyNumber_AsSsize_t(slice->start, NULL) : 0;
    Py_ssize_t stop = has_stop ? PyNumber_AsSsize_t(slice->stop, NULL) : 0;
    bool from_the_end = start < 0;
    if (from_the_end ? has_stop && stop >= 0 : !has_stop || stop < 0) {
        return OUTCOME_DECLINED;
    }
    OWNED items = PyList_New(0);
    for (Py_ssize_t i = from_the_end ? stop - 1 : start; items != NULL && start <= i && i < stop;
         i += from_the_end ? -1 : 1) {
        OWNED item = read_access(executor, &(Access){ACCESS_INDEX, list, .index = i});
        if (item == NULL) {
            break;
        }
        if (PyList_Append(items, item) < 0) {
            return OUTCOME_RAISED;
        }
    }
    return items == NULL || (from_the_end && PyList_Reverse(items) < 0) ? OUTCOME_RAISED
                                                                        : outcome_borrowed(executor, items);
}

Outcome builtin_sequence_item(Executor *executor, const Call *call) {
    if (call->count == 2 && PySlice_Check(call->arguments[1]) && PyList_Check(call->arguments[0]) &&
        is_outside(executor, call->arguments[0])) {
        return slice_by_items(executor, call->arguments[0], (PySliceObject *)call->arguments[1]);
    }
    if (call->count != 2 || !PyLong_CheckExact(call->arguments[1])) {
        return OUTCOME_DECLINED;
    }
    pin_scalar(executor, call->arguments[1]);
    Py_ssize_t index = PyNumber_AsSsize_t(call->arguments[1], NULL);
    PyObject *item = read_access(executor, &(Access){ACCESS_INDEX, call->arguments[0], .index = index});
    return item != NULL ? outcome_of(executor, item) : call_looking(executor, call, 1);
}

/* Whether the second of `least` to `most` arguments can be looked up without running Python code or raising. */
static bool has_plain_key(Executor *executor, const Call *call, Py_ssize_t least, Py_ssize_t most) {
    if (call->count < least || call->count > most || call->keywords != NULL) {
        return false;
    }
    if (PyUnicode_CheckExact(call->arguments[1])) {
        pin_scalar(executor, call->arguments[1]);
        return true;
    }
    if (!is_plain(executor, call->arguments[1], PLAIN_KEY, false)) {
        return false;
    }
    if (PyObject_Hash(call->arguments[1]) == -1) {
        PyErr_Clear();
        return false;
    }
    return true;
}

static PyObject *entry_of(Executor *executor, const Call *call) {
    return read_access(executor, &(Access){ACCESS_ITEM, call->arguments[0], call->arguments[1]});
}

Outcome builtin_dictionary_item(Executor *executor, const Call *call) {
    if (!has_plain_key(executor, call, 2, 2)) {
        return OUTCOME_DECLINED;
    }
    PyObject *value = entry_of(executor, call);
    if (value != NULL) {
        return outcome_of(executor, value);
    }
    PyObject *hook = class_item(executor, Py_TYPE(call->arguments[0]), NAME(missing));
    return hook == NULL ? call_looking(executor, call, 1) : call_special(executor, &(Call){hook, call->arguments, 2});
}

Outcome builtin_dictionary_get(Executor *executor, const Call *call) {
    if (!has_plain_key(executor, call, 2, 3)) {
        return OUTCOME_DECLINED;
    }
    PyObject *value = entry_of(executor, call);
    return outcome_of(executor, value != NULL ? value : Py_NewRef(call->count == 3 ? call->arguments[2] : Py_None));
}

/* `in` for dicts and sets. */
Outcome builtin_keyed_contains(Executor *executor, const Call *call) {
    if (!has_plain_key(executor, call, 2, 2)) {
        return OUTCOME_DECLINED;
    }
    return outcome_truth(executor, has_member(executor, call->arguments[0], call->arguments[1]));
}

static Outcome change_entry(Executor *executor, const Call *call) {
    return mutate(executor, call->arguments[0], &(Access){ACCESS_ITEM, call->arguments[0], call->arguments[1]}, call);
}

Outcome builtin_dictionary_store(Executor *executor, const Call *call) {
    /* A key that keeps changing, as in `log[step] = loss`, would need a segment for each of its values. */
    if (call->count == 3 && RECORDER(executor, is_variable, call->arguments[1]) &&
        is_outside(executor, call->arguments[0])) {
        return executor_boundary(executor);
    }
    return has_plain_key(executor, call, 3, 3) ? change_entry(executor, call) : OUTCOME_DECLINED;
}

/* __delitem__, pop and setdefault: what they do depends on the entry. */
Outcome builtin_dictionary_take(Executor *executor, const Call *call) {
    PyObject *dictionary = call->arguments[0];
    bool may_call_overrides = PyDescr_TYPE(call->callable) == &PyODict_Type && !PyODict_CheckExact(dictionary) &&
                              wrapped_function(call->callable) == NULL;
    if (may_call_overrides || !has_plain_key(executor, call, 2, 3)) {
        return OUTCOME_DECLINED;
    }
    PyObject *before = entry_of(executor, call);
    bool inserts = PyUnicode_CompareWithASCIIString(PyDescr_NAME(call->callable), "setdefault") == 0;
    if (before != NULL && inserts) {
        return outcome_of(executor, before);
    }
    Outcome outcome = (before == NULL) == inserts ? change_entry(executor, call) : call_looking(executor, call, 1);
    if (before != NULL && outcome == OUTCOME_VALUE && wrapped_function(call->callable) == NULL) {
        Py_SETREF(executor->result, Py_NewRef(before)); /* The value that was read may be a variable. */
    }
    Py_XDECREF(before);
    return outcome;
}

Outcome builtin_context_get(Executor *executor, const Call *call) {
    if (call->count > 2 || call->keywords != NULL) {
        return OUTCOME_DECLINED;
    }
    Access access = {ACCESS_CONTEXT, call->arguments[0], call->count == 2 ? Py_NotImplemented : NULL};
    PyObject *value = read_access(executor, &access);
    if (value != NULL && value != access.key) {
        return outcome_of(executor, value);
    }
    Py_XDECREF(value);
    return call->count == 2 ? outcome_borrowed(executor, call->arguments[1]) : ask_again(executor, call);
}

/* Whether `items` can be iterated without running code, which might look at or change the list that they go into. */
static bool gives_items_at_once(Executor *executor, PyObject *items, PyObject *list) {
    return is_atom(items) || is_dictionary_view(items) || (is_container(items) && class_is_frozen(Py_TYPE(items))) ||
           (is_plain_iterator(executor, items) && !is_outside(executor, list));
}

Outcome builtin_sequence_store(Executor *executor, const Call *call) {
    if (call->count != 3 || !PySlice_Check(call->arguments[1])) {
        return signature_call(executor, call, "uve");
    }
    /* Versions differ in whether a slice's bounds are settled before or after the items are taken. */
    PyObject *items = call->arguments[2];
    bool at_once = gives_items_at_once(executor, items, call->arguments[0]) || is_plain_iterator(executor, items);
    return at_once && items != Py_None && !PyNumber_Check(items) ? signature_call(executor, call, "uvs")
                                                                 : OUTCOME_DECLINED;
}

/* Declines, for the prelude, when taking the items runs code, which must see the list grow. */
Outcome builtin_list_extend(Executor *executor, const Call *call) {
    bool at_once = gives_items_at_once(executor, call->arguments[call->count - 1], call->arguments[0]);
    return at_once ? signature_call(executor, call, "ws") : OUTCOME_DECLINED;
}
