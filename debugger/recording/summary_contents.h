/* debugger/recording/summary_contents.h: takes the first items of a container, and runs none of the program's code. It
 * is all inline so that summary_containers.c can have a copy for each common kind. */
#pragma once

#include "debugger/recording/summary.h"

typedef struct {
    ValueKind kind;
    uint32_t count;
    Reference class;
    uint64_t length;
    Slot items[2 * MOST_ITEMS]; /* Each object is owned, or NULL. */
} Contents;

static inline void add_item(Contents *contents, PyObject *item) {
    contents->items[contents->count++].object = item;
}

static inline void read_iterated(Contents *contents, PyObject *iterator, uint32_t limit, bool are_pairs) {
    PyObject *item;
    for (uint32_t index = 0; iterator != NULL && index < limit && (item = PyIter_Next(iterator)) != NULL; index++) {
        add_item(contents, are_pairs ? Py_XNewRef(item_at(item, 0)) : Py_NewRef(item));
        if (are_pairs) {
            add_item(contents, Py_XNewRef(item_at(item, 1)));
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    scribe_absorb();
}

static inline void read_sequence(Contents *contents, PyObject *sequence, uint32_t limit) {
    contents->length = sequence == NULL ? 0 : (uint64_t)Py_SIZE(sequence);
    contents->count = (uint32_t)Py_MIN(contents->length, limit);
    for (uint32_t index = 0; index < contents->count; index++) {
        contents->items[index].object = Py_XNewRef(PySequence_Fast_ITEMS(sequence)[index]);
    }
}

/* An OrderedDict keeps an order of its own, and finds it by looking each key up. */
static inline bool has_plain_keys(PyObject *dict) {
    PyObject *key;
    for (Py_ssize_t position = 0, seen = 0; seen <= MOST_ITEMS && PyDict_Next(dict, &position, &key, NULL); seen++) {
        if (seen == MOST_ITEMS || !is_atom(key)) {
            return false;
        }
    }
    return true;
}

static inline void read_dict(Contents *contents, PyObject *dict, uint32_t limit) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    if (!PyDict_CheckExact(dict) && contents->length > 1 && limit > 0 && PyODict_Check(dict) && has_plain_keys(dict)) {
        OWNED items = PyObject_CallMethod((PyObject *)&PyODict_Type, "items", "O", dict);
        read_iterated(contents, items ? PyObject_GetIter(items) : NULL, limit, true);
        return;
    }
    contents->count = 2 * (uint32_t)Py_MIN(limit, contents->length);
    Py_ssize_t position = 0;
    for (Slot *pair = contents->items, *end = pair + contents->count; pair < end; pair += 2) {
        (void)PyDict_Next(dict, &position, &pair[0].object, &pair[1].object);
        __builtin_prefetch(pair[1].object, 1); /* A layer's fields are mostly out of the cache. */
        __builtin_prefetch(&heap.table[first_place_of((uintptr_t)pair[1].object)]);
    }
    for (uint32_t index = 0; index < contents->count; index++) {
        Py_INCREF(contents->items[index].object);
    }
}

/* Private fields that hold an empty dict or set are left out: each layer of a model has a dozen, for its hooks. */
static inline void read_notable_fields(Contents *contents, PyObject *dict) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    PyObject *key, *item;
    for (Py_ssize_t position = 0; contents->count < 2 * MOST_ITEMS && PyDict_Next(dict, &position, &key, &item);) {
        bool is_empty =
            PyDict_Check(item) ? PyDict_GET_SIZE(item) == 0 : PySet_CheckExact(item) && PySet_GET_SIZE(item) == 0;
        if (!is_empty || !PyUnicode_CheckExact(key) || PyUnicode_READ_CHAR(key, 0) != '_') {
            add_item(contents, Py_NewRef(key));
            add_item(contents, Py_NewRef(item));
        }
    }
}

static inline Py_ALWAYS_INLINE void read_contents(Contents *contents, PyObject *value, int manner, uint32_t limit) {
    contents->kind = manner == AS_VIEW ? VALUE_LIST : manner;
    contents->count = 0;
    contents->length = 1;
    if (manner == VALUE_TUPLE || manner == VALUE_LIST || manner == VALUE_EXCEPTION) {
        read_sequence(contents, manner == VALUE_EXCEPTION ? ((PyBaseExceptionObject *)value)->args : value, limit);
    } else if (manner == VALUE_DICT) {
        read_dict(contents, value, limit);
    } else if (manner == VALUE_SET || manner == VALUE_FROZEN_SET || manner == AS_VIEW) {
        PyTypeObject *base = manner == AS_VIEW ? Py_TYPE(value) : &PyFrozenSet_Type;
        contents->length = (uint64_t)base->tp_as_sequence->sq_length(value);
        if (limit > 0 && contents->length > 0) {
            read_iterated(contents, base->tp_iter(value), limit, false);
        }
    } else if (manner == VALUE_CELL && limit > 0) {
        add_item(contents, Py_XNewRef(PyCell_GET(value)));
    } else if (limit > 0) {
        add_item(contents, PyObject_GenericGetDict(value, NULL));
        if (contents->items[0].object == NULL) {
            PyErr_Clear();
        }
    }
}

static inline Py_ALWAYS_INLINE void release_items(Contents *contents) {
    for (uint32_t index = 0, count = contents->count; index < count; index++) {
        Py_XDECREF(contents->items[index].object);
    }
}
