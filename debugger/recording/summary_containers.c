/* debugger/recording/summary_containers.c: containers and instances, and what changes in them. */
#include "debugger/recording/summary.h"

static void add_item(Contents *contents, PyObject *item) {
    contents->items[contents->count++].object = item;
}

static void read_iterated(Contents *contents, PyObject *iterator, uint32_t limit, bool are_pairs) {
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

static void read_sequence(Contents *contents, PyObject *sequence, uint32_t limit) {
    contents->length = (uint64_t)length_of(sequence);
    for (uint32_t index = 0; index < Py_MIN(contents->length, limit); index++) {
        add_item(contents, Py_XNewRef(item_at(sequence, index)));
    }
}

/* An OrderedDict keeps an order of its own, and finds it by looking each key up. */
static bool has_plain_keys(PyObject *dict) {
    PyObject *key;
    for (Py_ssize_t position = 0, seen = 0; seen <= MOST_ITEMS && PyDict_Next(dict, &position, &key, NULL); seen++) {
        if (seen == MOST_ITEMS || !is_atom(key)) {
            return false;
        }
    }
    return true;
}

static void read_dict(Contents *contents, PyObject *dict, uint32_t limit) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    if (contents->length > 1 && limit > 0 && PyODict_Check(dict) && has_plain_keys(dict)) {
        OWNED items = PyObject_CallMethod((PyObject *)&PyODict_Type, "items", "O", dict);
        read_iterated(contents, items ? PyObject_GetIter(items) : NULL, limit, true);
        return;
    }
    PyObject *key, *item;
    for (Py_ssize_t position = 0;
         contents->count < 2 * Py_MIN(limit, contents->length) && PyDict_Next(dict, &position, &key, &item);) {
        add_item(contents, Py_NewRef(key));
        add_item(contents, Py_NewRef(item));
    }
}

/* Private fields that hold an empty dict or set are left out: each layer of a model has a dozen, for its hooks. */
static void read_fields(Contents *contents, PyObject *dict) {
    contents->kind = VALUE_DICT;
    contents->count = 0;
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
        read_iterated(contents, limit > 0 && contents->length > 0 ? base->tp_iter(value) : NULL, limit, false);
    } else if (manner == VALUE_CELL && limit > 0) {
        add_item(contents, Py_XNewRef(PyCell_GET(value)));
    } else if (limit > 0) {
        add_item(contents, PyObject_GenericGetDict(value, NULL));
        PyErr_Clear();
    }
}

void write_container(Summary *summary, const Contents *contents) {
    uint8_t *at = spool_begin_entry(ENTRY_VALUE, (contents->count + 4UL) * LONGEST_NUMBER);
    at = put_number(at, number_of_summary(summary));
    *at++ = summary->kind = contents->kind;
    at = put_number(put_number(at, contents->class), contents->length);
    for (uint32_t index = 0; index < contents->count; index++) {
        at = put_number(at, contents->items[index].reference);
    }
    spool_end_entry(at);
    summary->is_written = true;
}

static inline Py_ALWAYS_INLINE void write_changes(Summary *summary, const Contents *contents, bool is_same_object) {
    uint32_t changed[MOST_CHANGES + 1], count = is_same_object && contents->count >= summary->count ? 0 : UINT8_MAX;
    for (uint32_t index = 0; index < contents->count && count <= MOST_CHANGES; index++) {
        if (index >= summary->count ||
            heap.items[summary->first + index].reference != contents->items[index].reference) {
            changed[count++] = index;
        }
    }
    if (count > MOST_CHANGES) {
        write_container(summary, contents);
        return;
    }
    for (uint32_t index = 0; index < count; index++) {
        spool_entry(ENTRY_ITEM, 3, number_of_summary(summary), changed[index],
                    contents->items[changed[index]].reference);
    }
    if (summary->contents != contents->length) {
        spool_entry(ENTRY_LENGTH, 2, number_of_summary(summary), contents->length, 0);
    }
}

static inline Py_ALWAYS_INLINE void remember_items(Summary *summary, const Contents *contents) {
    if (contents->count > summary->capacity) {
        summary->capacity = summary->capacity == 0 ? contents->count : 2 * contents->count;
        summary->first = heap.item_count;
        if ((heap.item_count += summary->capacity) > heap.item_capacity) {
            heap.item_capacity = 2 * heap.item_count;
            heap.items = reallocate(heap.items, heap.item_capacity, sizeof(Slot));
        }
    }
    for (uint32_t index = 0; index < contents->count; index++) {
        heap.items[summary->first + index] = contents->items[index];
    }
    summary->count = contents->count;
    summary->contents = contents->length;
}

static Reference shared_container(const Contents *contents) {
    uint64_t hash = table_mix(table_mix(contents->kind, contents->class), contents->length);
    for (uint32_t index = 0; index < contents->count; index++) {
        hash = table_mix(hash, contents->items[index].reference);
    }
    Summary *summary = summary_under_or_new((uintptr_t)hash << 3 | KEY_CONTENTS);
    if (!summary->is_written) {
        write_container(summary, contents);
    }
    return reference_to(number_of_summary(summary));
}

static bool is_summary_of(const Summary *summary, PyObject *value) {
    return summary != NULL && summary->type == Py_TYPE(value) && summary->kind >= VALUE_TUPLE;
}

static bool has_same_items(const Summary *summary, const Contents *contents) {
    bool is_same = summary->contents == contents->length && summary->count == contents->count;
    for (uint32_t index = 0; is_same && index < contents->count; index++) {
        is_same = heap.items[summary->first + index].object == contents->items[index].object;
    }
    return is_same;
}

static inline Py_ALWAYS_INLINE void summarise_items(Contents *contents, int manner, const Summary *known, int depth,
                                                    Encounter encounter) {
    uint32_t first = known ? known->first : 0, trusted = known && (encounter & SEEN_CHANGED) ? known->count : 0;
    for (uint32_t index = 0; index < contents->count; index++) {
        Slot *item = &contents->items[index];
        if (manner == VALUE_INSTANCE && item->object != NULL && PyDict_CheckExact(item->object)) {
            bool is_same = trusted > 0 && heap.items[first].object == item->object;
            item->reference =
                summarise_container(item->object, VALUE_DICT, depth, SEEN_FIELDS | (is_same ? SEEN_CHANGED : 0));
        } else if (index < trusted && heap.items[first + index].object == item->object) {
            item->reference = heap.items[first + index].reference;
        } else {
            bool is_passed_on = manner == VALUE_CELL && item->object != NULL && !PyCell_Check(item->object);
            item->reference = summarise(item->object, is_passed_on ? depth : depth - 1);
        }
    }
}

static inline Py_ALWAYS_INLINE void release_items(Contents *contents) {
    for (uint32_t index = 0; index < contents->count; index++) {
        Py_XDECREF(contents->items[index].object);
    }
}

/* What is known of a container is never given up because it has turned up deeper inside another. */
static inline Py_ALWAYS_INLINE Reference summarise_as(PyObject *value, int manner, Reference class, int depth,
                                                      Encounter encounter) {
    bool is_shared = heap.target != NULL && manner != VALUE_INSTANCE;
    Contents contents;
    contents.class = class;
    Summary *known = is_shared ? NULL : summary_under((uintptr_t)value);
    uint32_t number = known == NULL ? 0 : number_of_summary(known) + 1;
    known = is_summary_of(known, value) ? known : NULL;
    uint32_t limit = depth <= 0 ? 0 : depth >= SLOT_DEPTH ? MOST_ITEMS : MOST_NESTED_ITEMS;
    uint32_t had = known == NULL ? 0 : known->count / (manner == VALUE_DICT ? 2 : 1);
    bool had_all = known != NULL && known->depth > 0 && (encounter & SEEN_CHANGED) && had == known->contents;
    if (encounter & SEEN_FIELDS) {
        read_fields(&contents, value);
    } else {
        read_contents(&contents, value, manner, had_all ? MOST_ITEMS : Py_MAX(limit, had));
    }
    if (depth <= 0 && known != NULL) {
        bool is_same = has_same_items(known, &contents);
        release_items(&contents);
        contents.count = 0;
        if (is_same) {
            return reference_to(number_of_summary(known));
        }
    }
    summarise_items(&contents, manner, known, depth, encounter);
    Reference reference = is_shared ? shared_container(&contents) : 0;
    if (!is_shared) {
        Summary *summary = number != 0 ? &heap.summaries[number - 1] : summary_under_or_new((uintptr_t)value);
        bool was_known = is_summary_of(summary, value);
        write_changes(summary, &contents, was_known);
        remember_items(summary, &contents);
        Register proof = heap.target != NULL ? -1 : register_in_segment(value);
        summary->type = Py_TYPE(value);
        summary->depth = (uint8_t)Py_MAX(depth, 0);
        summary->proof = proof;
        reference = reference_to(number_of_summary(summary));
        if (heap.target != NULL && !was_known) {
            summaries_keep(value);
        }
    }
    release_items(&contents);
    return reference;
}

Reference summarise_container(PyObject *value, int manner, int depth, Encounter encounter) {
    bool is_exact =
        PyTuple_CheckExact(value) || PyList_CheckExact(value) || PyDict_CheckExact(value) || PySet_CheckExact(value);
    Reference class = is_exact ? REFERENCE_UNBOUND : reference_to(number_of_summary(summary_of_class(value)));
    /* The commonest kinds each get a copy of the code, without what they do not need. */
    return manner == VALUE_CELL       ? summarise_as(value, VALUE_CELL, class, depth, encounter & SEEN_CHANGED)
           : manner == VALUE_DICT     ? summarise_as(value, VALUE_DICT, class, depth, encounter)
           : manner == VALUE_INSTANCE ? summarise_as(value, VALUE_INSTANCE, class, depth, encounter & SEEN_CHANGED)
                                      : summarise_as(value, manner, class, depth, encounter & SEEN_CHANGED);
}

/* The short tuples that calls make come and go too fast to be worth following by address. */
Reference summarise_tuple(PyObject *tuple, int depth) {
    uint32_t count = (uint32_t)PyTuple_GET_SIZE(tuple);
    if ((depth <= 0 && count > 0) || count > MOST_NESTED_ITEMS || (count > 0 && register_in_segment(tuple) != 0)) {
        return summarise_container(tuple, VALUE_TUPLE, depth, SEEN_AGAIN);
    }
    Contents contents;
    contents.kind = VALUE_TUPLE;
    contents.class = REFERENCE_UNBOUND;
    contents.length = contents.count = count;
    for (uint32_t index = 0; index < count; index++) {
        contents.items[index].reference = summarise(PyTuple_GET_ITEM(tuple, index), depth - 1);
    }
    return shared_container(&contents);
}
