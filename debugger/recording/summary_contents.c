/* debugger/recording/summary_contents.c: takes the first items of any container, and runs none of the program's code.
 */
#include "debugger/recording/summary_body.h"

typedef struct {
    ValueKind kind;
    uint32_t count;
    bool are_pairs; /* Those of a dict's items(), which are made for the occasion. Their addresses mean nothing. */
    Reference class;
    uint64_t length;
    Slot items[2 * MOST_ITEMS]; /* Each object is owned, or NULL. */
} Contents;

/* What was last written of the long containers that the program changes, so that only the change need be. Each has the
 * place that its number gives it, until another takes that. */
static struct {
    uint32_t number;
    Contents contents; /* Its objects are only compared. */
} copies[COPIES_KEPT];

/* ---- Reading ---- */

static inline void add_item(Contents *contents, PyObject *item) {
    contents->items[contents->count++] = (Slot){item, REFERENCE_UNKNOWN};
}

static inline void read_iterated(Contents *contents, PyObject *iterator, uint32_t limit, bool splits) {
    PyObject *item;
    for (uint32_t index = 0; iterator != NULL && index < limit && (item = PyIter_Next(iterator)) != NULL; index++) {
        add_item(contents, splits ? Py_XNewRef(item_at(item, 0)) : Py_NewRef(item));
        if (splits) {
            add_item(contents, Py_XNewRef(item_at(item, 1)));
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    scribe_absorb();
}

static inline void read_sequence(Contents *contents, PyObject *sequence, uint32_t limit) {
    contents->length = sequence == NULL ? 0 : (uint64_t)Py_SIZE(sequence);
    while (contents->count < Py_MIN(contents->length, limit)) {
        add_item(contents, Py_XNewRef(PySequence_Fast_ITEMS(sequence)[contents->count]));
    }
}

static inline void read_dict(Contents *contents, PyObject *dict, uint32_t limit) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    if (limit > 0 && has_own_order(dict) && PyDict_GET_SIZE(dict) <= MOST_ITEMS && value_has_plain_keys(dict)) {
        OWNED items = PyObject_CallMethod((PyObject *)&PyODict_Type, "items", "O", dict);
        read_iterated(contents, items ? PyObject_GetIter(items) : NULL, limit, true);
        return;
    }
    PyObject *key, *item;
    for (Py_ssize_t position = 0; contents->count < 2 * limit && PyDict_Next(dict, &position, &key, &item);) {
        add_item(contents, Py_NewRef(key));
        add_item(contents, Py_NewRef(item));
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

static void read_contents(Contents *contents, PyObject *value, int manner, uint32_t limit) {
    contents->kind = kind_of_manner(manner);
    contents->class = class_of(value);
    contents->count = 0;
    contents->are_pairs = PyDictItems_Check(value);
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

/* Gives a reference to each item that has none. */
static void summarise_items(Contents *contents, int manner, int depth, Encounter encounter) {
    for (Slot *item = contents->items, *end = item + contents->count; item < end; item++) {
        if (item->reference == REFERENCE_UNKNOWN) {
            item->reference = contents->are_pairs
                                  ? summarise_by_contents(item->object, VALUE_TUPLE, Py_MAX(depth - 1, 1), SEEN_AGAIN)
                                  : summarise_item(item->object, manner, depth, encounter);
        }
    }
}

/* Lets go of the items. */
static Body body_of(BodyBytes bytes, const Contents *contents) {
    Body body = body_begin(bytes, contents->kind, contents->class, contents->length);
    for (const Slot *item = contents->items, *end = item + contents->count; item < end; item++) {
        if (contents->are_pairs) {
            body_witness_item(&body, PyTuple_GET_ITEM(item->object, 0));
        }
        body_add(&body, contents->are_pairs ? PyTuple_GET_ITEM(item->object, 1) : item->object, item->reference);
        Py_XDECREF(item->object);
    }
    body.is_whole = contents->count == contents->length << (contents->kind == VALUE_DICT);
    return body;
}

Body contents_read(BodyBytes bytes, PyObject *value, int manner, uint32_t limit, int depth, Encounter encounter) {
    Contents contents;
    read_contents(&contents, value, manner, limit);
    summarise_items(&contents, manner, depth, encounter);
    return body_of(bytes, &contents);
}

uint32_t contents_witness(PyObject *value, int manner, uint32_t limit) {
    Contents contents;
    BodyBytes bytes;
    read_contents(&contents, value, manner, limit);
    Body body = body_of(bytes, &contents);
    return body_witness(&body);
}

/* ---- Changes ---- */

/* Returns false, and writes nothing, if too much differs. */
static bool write_changes(uint32_t number, const Contents *old, const Contents *contents) {
    uint32_t changed[MOST_CHANGES + 1], count = 0;
    for (uint32_t index = 0; index < contents->count && count <= MOST_CHANGES; index++) {
        if (index >= old->count || old->items[index].reference != contents->items[index].reference) {
            changed[count++] = index;
        }
    }
    if (count > MOST_CHANGES || contents->count < old->count || contents->kind != old->kind ||
        contents->class != old->class) {
        return false;
    }
    for (uint32_t index = 0; index < count; index++) {
        spool_entry(ENTRY_ITEM, 3, number, changed[index], contents->items[changed[index]].reference);
    }
    if (old->length != contents->length) {
        spool_entry(ENTRY_LENGTH, 2, number, contents->length, 0);
    }
    return true;
}

static const Contents *copy_numbered(uint32_t number) {
    bool is_kept = heap.summaries[number].has_copy && copies[number % COPIES_KEPT].number == number;
    return is_kept ? &copies[number % COPIES_KEPT].contents : NULL;
}

Body contents_read_changes(BodyBytes bytes, PyObject *value, int manner, uint32_t limit, int depth, Encounter encounter,
                           uint32_t number) {
    Contents contents;
    read_contents(&contents, value, manner, limit);
    /* Summarising an item may make another copy, so those that are as they were are looked up first. */
    const Contents *old = copy_numbered(number);
    for (uint32_t index = 0; old != NULL && index < Py_MIN(old->count, contents.count); index++) {
        if (old->items[index].object == contents.items[index].object) {
            contents.items[index].reference = old->items[index].reference;
        }
    }
    summarise_items(&contents, manner, depth, encounter);
    Body body = body_of(bytes, &contents);
    old = copy_numbered(number);
    if ((heap.summaries[number].has_copy = old != NULL || contents.count >= LEAST_COPIED)) {
        if (old == NULL || !write_changes(number, old, &contents)) {
            body_write(&body, number);
        }
        copies[number % COPIES_KEPT].number = number;
        memcpy(&copies[number % COPIES_KEPT].contents, &contents,
               offsetof(Contents, items) + contents.count * sizeof(Slot));
    }
    return body;
}

/* ---- Summaries that belong to no address ---- */

static Reference shared_container(Body body) {
    Summary *summary = summary_under_or_new((uintptr_t)body_hash(&body) << 3 | KEY_CONTENTS);
    if (!summary->is_written) {
        summary->is_written = true;
        body_write(&body, number_of_summary(summary));
    }
    return reference_to(number_of_summary(summary));
}

static Reference shared_empty(PyObject *value, ValueKind kind) {
    BodyBytes bytes;
    return shared_container(body_begin(bytes, kind, class_of(value), 0));
}

Reference summarise_as_any_empty(PyObject *value) {
    return shared_empty(value, PySet_CheckExact(value) ? VALUE_SET : VALUE_DICT);
}

Reference summarise_opaque(PyObject *value) {
    return shared_empty(value, VALUE_INSTANCE);
}

Reference summarise_by_contents(PyObject *value, int manner, int depth, Encounter encounter) {
    Contents contents;
    BodyBytes bytes;
    read_contents(&contents, value, manner, encounter & SEEN_FIELDS ? 0 : limit_at(depth, encounter));
    if (encounter & SEEN_FIELDS) {
        read_notable_fields(&contents, value);
    }
    summarise_items(&contents, manner, depth, SEEN_AGAIN);
    heap.shallow += depth < SLOT_DEPTH;
    return shared_container(body_of(bytes, &contents));
}
