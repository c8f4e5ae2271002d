/* debugger/recording/summary_containers.c: containers and instances, and what changes in them. */
#include "debugger/recording/summary_contents.h"

#include <stddef.h>

/* What was last written of the long containers that the program changes, so that only the change need be. Each has the
 * place that its number gives it, until another takes that. */
static struct {
    uint32_t number;
    Contents contents; /* Its objects are only compared. */
} copies[COPIES_KEPT];

static inline uint32_t limit_at(int depth, Encounter encounter) {
    return depth <= 0 ? 0 : depth >= SLOT_DEPTH || (encounter & SEEN_FIELDS) ? MOST_ITEMS : MOST_NESTED_ITEMS;
}

static inline Py_ALWAYS_INLINE Reference class_of(PyObject *value) {
    bool is_exact = PyDict_CheckExact(value) || PyTuple_CheckExact(value) || PyList_CheckExact(value) ||
                    PySet_CheckExact(value) || PyCell_Check(value);
    return is_exact ? REFERENCE_UNBOUND : reference_to(number_of_summary(summary_of_class(value)));
}

/* ---- Writing ---- */

static inline Py_ALWAYS_INLINE uint64_t hash_of_header(const Contents *contents) {
    return stir(contents->class << 8 | contents->kind, contents->length << 40 ^ contents->length >> 24);
}

static inline Py_ALWAYS_INLINE uint64_t hash_of_contents(const Contents *contents) {
    uint64_t hash = hash_of_header(contents);
    for (uint32_t index = 0; index < contents->count; index++) {
        hash = stir(hash, contents->items[index].reference);
    }
    return hash;
}

static inline Py_ALWAYS_INLINE uint32_t hash_of_addresses(const Contents *contents) {
    uint64_t hash = hash_of_header(contents);
    for (uint32_t index = 0; index < contents->count; index++) {
        hash = stir(hash, (uintptr_t)contents->items[index].object);
    }
    return (uint32_t)(hash >> 32);
}

static inline Py_ALWAYS_INLINE void write_container(Summary *summary, const Contents *contents) {
    uint8_t *at = spool_begin_entry(ENTRY_VALUE, (contents->count + 4UL) * LONGEST_NUMBER);
    at = put_number(at, number_of_summary(summary));
    *at++ = contents->kind;
    at = put_number(put_number(at, contents->class), contents->length);
    for (const Slot *item = contents->items, *end = item + contents->count; item < end; item++) {
        at = put_number(at, item->reference);
    }
    spool_end_entry(at);
}

static inline const Contents *copy_of(const Summary *summary) {
    uint32_t number = number_of_summary(summary);
    return summary->has_copy && copies[number % COPIES_KEPT].number == number ? &copies[number % COPIES_KEPT].contents
                                                                              : NULL;
}

/* Returns false, and writes nothing, if too much differs. */
static bool write_changes(uint32_t number, const Contents *old, const Contents *contents) {
    uint32_t changed[MOST_CHANGES + 1], count = 0;
    for (uint32_t index = 0; index < contents->count && count <= MOST_CHANGES; index++) {
        if (index >= old->count || old->items[index].reference != contents->items[index].reference) {
            changed[count++] = index;
        }
    }
    if (count > MOST_CHANGES || contents->count < old->count || contents->class != old->class) {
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

static Py_NO_INLINE void write_and_copy(Summary *summary, const Contents *contents) {
    uint32_t number = number_of_summary(summary);
    const Contents *old = copy_of(summary);
    if (old == NULL || old->kind != contents->kind || !write_changes(number, old, contents)) {
        write_container(summary, contents);
    }
    copies[number % COPIES_KEPT].number = number;
    memcpy(&copies[number % COPIES_KEPT].contents, contents,
           offsetof(Contents, items) + contents->count * sizeof(Slot));
    summary->has_copy = true;
}

/* The one summary for all that have these contents. */
static Reference shared_container(const Contents *contents) {
    Summary *summary = summary_under_or_new((uintptr_t)hash_of_contents(contents) << 3 | KEY_CONTENTS);
    if (!summary->is_written) {
        summary->is_written = true;
        write_container(summary, contents);
    }
    return reference_to(number_of_summary(summary));
}

static Reference shared_empty(PyObject *value, ValueKind kind) {
    Contents contents;
    contents.kind = kind;
    contents.class = class_of(value);
    contents.length = contents.count = 0;
    return shared_container(&contents);
}

Reference summarise_as_any_empty(PyObject *value) {
    return shared_empty(value, PySet_CheckExact(value) ? VALUE_SET : VALUE_DICT);
}

Reference summarise_opaque(PyObject *value) {
    return shared_empty(value, VALUE_INSTANCE);
}

/* ---- Items ---- */

static inline Py_ALWAYS_INLINE Reference summarise_item(PyObject *item, int manner, int depth, Encounter encounter) {
    if (manner == VALUE_INSTANCE && item != NULL && PyDict_CheckExact(item)) {
        return summarise_dict(item, place_of_key((uintptr_t)item), depth, encounter | SEEN_FIELDS);
    }
    return summarise(item, manner == VALUE_CELL && item != NULL && !PyCell_Check(item) ? depth : depth - 1);
}

static inline bool is_instance(PyObject *item) {
    return (Py_TYPE(item)->tp_flags & Py_TPFLAGS_HEAPTYPE) && summary_of_class(item)->depth == VALUE_INSTANCE;
}

/* The instances in a container from outside, such as a model's layers, are about to be used. Reading them in full now
 * saves reading them twice. */
static inline Py_ALWAYS_INLINE Reference summarise_outside_item(PyObject *item, int depth, bool is_field, bool is_new) {
    /* Once it has been seen, its holder may be the segment's own. It is held by that, and by the caller. */
    if (is_new && heap.shares_empties && is_empty_table(item) && Py_REFCNT(item) == 2) {
        return summarise_outside_empty(item);
    }
    return summarise(item, !is_field && depth == SLOT_DEPTH && is_instance(item) ? depth : depth - 1);
}

/* Instances mostly have the same fields as the last, in the same order. */
static inline Py_ALWAYS_INLINE Reference summarise_field_name(PyObject *name, uint32_t index, int depth) {
    Slot *last = &heap.field_names[index];
    if (last->object == name) {
        return last->reference;
    }
    Reference reference = summarise(name, depth);
    bool is_kept = PyUnicode_CheckExact(name) && (reference & 3) == REFERS_TO_VALUE &&
                   heap.summaries[reference >> 2].key == (uintptr_t)name;
    if (is_kept && (index == 0 || last[-1].object != NULL)) {
        *last = (Slot){name, reference};
    }
    return reference;
}

static inline Py_ALWAYS_INLINE void summarise_outside_items(Contents *contents, int depth, bool are_fields,
                                                            bool is_new) {
    for (uint32_t index = 0; index < contents->count; index++) {
        Slot *item = &contents->items[index];
        if (contents->kind == VALUE_DICT) {
            item->reference = are_fields ? summarise_field_name(item->object, index / 2, depth - 1)
                                         : summarise(item->object, depth - 1);
            item = &contents->items[++index];
        }
        item->reference =
            item->object == NULL ? REFERENCE_UNBOUND : summarise_outside_item(item->object, depth, are_fields, is_new);
    }
}

/* Summarising an item may make another copy, so those that are as they were are looked up first. */
static Py_NO_INLINE void summarise_changed_items(Contents *contents, const Contents *old, int depth) {
    for (uint32_t index = 0; index < contents->count; index++) {
        bool is_same = index < old->count && old->items[index].object == contents->items[index].object;
        contents->items[index].reference = is_same ? old->items[index].reference : REFERENCE_UNKNOWN;
    }
    for (Slot *item = contents->items; item < contents->items + contents->count; item++) {
        item->reference = item->reference == REFERENCE_UNKNOWN ? summarise(item->object, depth - 1) : item->reference;
    }
}

/* ---- Containers ---- */

static Py_NO_INLINE Reference summarise_by_contents(PyObject *value, int manner, int depth, Encounter encounter) {
    Contents contents;
    contents.class = class_of(value);
    read_contents(&contents, value, manner, encounter & SEEN_FIELDS ? 0 : limit_at(depth, encounter));
    if (encounter & SEEN_FIELDS) {
        read_notable_fields(&contents, value);
    }
    for (uint32_t index = 0; index < contents.count; index++) {
        contents.items[index].reference = summarise_item(contents.items[index].object, manner, depth, SEEN_AGAIN);
    }
    release_items(&contents);
    return shared_container(&contents);
}

/* Whether the object will keep its address until the scene ends. */
static inline Py_ALWAYS_INLINE bool will_last(PyObject *value, const Summary *summary, int depth) {
    if (summary->proven_depth != NO_DEPTH) {
        return !summary->is_vouched;
    }
    if (heap.target != NULL) {
        summaries_keep(value);
        return true;
    }
    return !heap.is_outside && (depth >= SLOT_DEPTH || summary->is_written) && register_in_segment(value) != 0;
}

/* What is known of a container is never given up because it has turned up deeper inside another. */
static inline Py_ALWAYS_INLINE Reference summarise_by_address(PyObject *value, uint32_t number, int manner, int depth,
                                                              Encounter encounter) {
    Contents contents;
    contents.class = class_of(value);
    Summary *summary = &heap.summaries[number];
    bool lasts = will_last(value, summary, depth), was_outside = heap.is_outside, is_new = !summary->is_written;
    bool is_outside = (was_outside || lasts || summary->is_vouched) && heap.target == NULL;
    uint32_t had = summary->kind == (manner == AS_VIEW ? VALUE_LIST : manner) ? summary->count : 0;
    read_contents(&contents, value, manner, Py_MAX(limit_at(depth, encounter), manner == VALUE_DICT ? had / 2 : had));
    uint32_t witness = hash_of_addresses(&contents);
    if (depth <= 0 && contents.count > 0) {
        release_items(&contents);
        if (witness == heap.summaries[number].witness) {
            return reference_to(number);
        }
        contents.count = 0;
    }
    /* What a view gives may be made for the occasion, and what is being changed is not worth vouching for. */
    heap.is_outside = is_outside && manner != AS_VIEW && !(encounter & SEEN_CHANGED);
    const Contents *old = encounter & SEEN_CHANGED ? copy_of(&heap.summaries[number]) : NULL;
    if (old != NULL) {
        summarise_changed_items(&contents, old, depth);
    } else if (heap.is_outside && manner <= VALUE_DICT) {
        summarise_outside_items(&contents, depth, encounter & SEEN_FIELDS, is_new);
    } else {
        for (Slot *item = contents.items, *end = item + contents.count; item < end; item++) {
            item->reference = summarise_item(item->object, manner, depth, encounter);
        }
    }
    heap.is_outside = was_outside;
    summary = &heap.summaries[number];
    bool is_read_once = was_outside && is_new && manner == VALUE_DICT && depth >= SLOT_DEPTH; /* Most likely. */
    uint64_t hash = is_read_once ? 0 : hash_of_contents(&contents);
    if (summary->has_copy || ((encounter & SEEN_CHANGED) && contents.count >= LEAST_COPIED)) {
        write_and_copy(summary, &contents);
    } else if (is_new || hash != summary->contents || summary->kind != contents.kind) {
        write_container(summary, &contents);
    }
    summary->contents = hash;
    summary->witness = witness;
    summary->kind = contents.kind;
    summary->is_written = true;
    summary->count = (uint8_t)contents.count;
    summary->depth = (int8_t)(contents.length == 0 ? ANY_DEPTH : Py_MAX(depth, 0));
    summary->is_vouched &= !lasts;
    summary->proven_depth = (int8_t)(lasts || summary->is_vouched ? summary->depth : NO_DEPTH);
    summary_vouch(summary);
    release_items(&contents);
    return reference_to(number);
}

static Py_NO_INLINE Reference summarise_entries(PyObject *dict, uint32_t number, int depth, Encounter encounter) {
    return summarise_by_address(dict, number, VALUE_DICT, depth, encounter);
}

/* The empty dicts that calls make are common enough to take a shorter way. */
static inline Reference summarise_empty_dict(uint32_t number) {
    Contents contents;
    contents.kind = VALUE_DICT;
    contents.class = REFERENCE_UNBOUND;
    contents.length = contents.count = 0;
    Summary *summary = &heap.summaries[number];
    uint64_t hash = hash_of_header(&contents);
    if (hash != summary->contents || summary->kind != VALUE_DICT) {
        write_container(summary, &contents);
        *summary = (Summary){summary->key,       .contents = hash,   .kind = VALUE_DICT,
                             .is_written = true, .depth = ANY_DEPTH, .proven_depth = NO_DEPTH};
    }
    return reference_to(number);
}

Reference summarise_dict(PyObject *dict, uint32_t *place, int depth, Encounter encounter) {
    if (heap.target != NULL) {
        return summarise_by_contents(dict, VALUE_DICT, depth, encounter);
    }
    const Summary *summary = summary_at(place, (uintptr_t)dict);
    uint32_t number = number_of_summary(summary);
    return encounter == SEEN_FIELDS && summary->proven_depth >= Py_MAX(depth, SLOT_DEPTH) ? reference_to(number)
           : PyDict_CheckExact(dict) && PyDict_GET_SIZE(dict) == 0                        ? summarise_empty_dict(number)
                                                                   : summarise_entries(dict, number, depth, encounter);
}

/* So do the cells that each call of a closure makes. */
Reference summarise_cell(PyObject *cell, uint32_t *place, int depth) {
    if (heap.target != NULL || heap.is_outside || depth < SLOT_DEPTH) {
        return summarise_container(cell, place, VALUE_CELL, depth, SEEN_AGAIN);
    }
    uint32_t number = number_of_summary(summary_at(place, (uintptr_t)cell));
    Contents contents;
    contents.kind = VALUE_CELL;
    contents.class = REFERENCE_UNBOUND;
    contents.length = contents.count = 1;
    contents.items[0].object = Py_XNewRef(PyCell_GET(cell));
    contents.items[0].reference = summarise_item(contents.items[0].object, VALUE_CELL, depth, SEEN_AGAIN);
    Summary *summary = &heap.summaries[number];
    uint64_t hash = hash_of_contents(&contents);
    if (hash != summary->contents || summary->kind != VALUE_CELL) {
        write_container(summary, &contents);
    }
    *summary = (Summary){summary->key,        .contents = hash,        .witness = hash_of_addresses(&contents),
                         .kind = VALUE_CELL,  .is_written = true,      .count = 1,
                         .depth = SLOT_DEPTH, .proven_depth = NO_DEPTH};
    release_items(&contents);
    return reference_to(number);
}

Reference summarise_container(PyObject *value, uint32_t *place, int manner, int depth, Encounter encounter) {
    if (heap.target != NULL && manner != VALUE_INSTANCE) {
        return summarise_by_contents(value, manner, depth, SEEN_AGAIN);
    }
    uint32_t number = number_of_summary(summary_at(place, (uintptr_t)value));
    /* The commonest kinds each get a copy of the code, without what they do not need. */
    return manner == VALUE_TUPLE      ? summarise_by_address(value, number, VALUE_TUPLE, depth, SEEN_AGAIN)
           : manner == VALUE_INSTANCE ? summarise_by_address(value, number, VALUE_INSTANCE, depth, encounter)
                                      : summarise_by_address(value, number, manner, depth, encounter);
}
