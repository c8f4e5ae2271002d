/* debugger/recording/summary_containers.c: containers and instances, each under its address. */
#include "debugger/recording/summary_body.h"

/* ---- Items ---- */

Reference summarise_item(PyObject *item, int manner, int depth, Encounter encounter) {
    if (manner == VALUE_INSTANCE && item != NULL && PyDict_CheckExact(item)) {
        return summarise_dict(item, place_of_key((uintptr_t)item), depth, encounter | SEEN_FIELDS);
    }
    return summarise(item, manner == VALUE_CELL && item != NULL && !PyCell_Check(item) ? depth : depth - 1);
}

/* What may be assumed of a container's items. */
typedef struct {
    int8_t depth;
    /* The instances in a container from outside, such as a model's layers, are about to be used. Reading them in full
     * now saves reading them twice. */
    bool deepens;
    /* See summary_outside.c. Once an empty table has been seen, its holder may be the segment's own. */
    bool shares_empties;
} ItemRule;

static inline bool is_instance(PyObject *item) {
    return (Py_TYPE(item)->tp_flags & Py_TPFLAGS_HEAPTYPE) && summary_of_class(item)->depth == VALUE_INSTANCE;
}

static Py_NO_INLINE Reference summarise_by_rule(PyObject *item, ItemRule rule) {
    return summarise_object(item, rule.depth + (rule.deepens && is_instance(item)));
}

/* For an item that is not among the known values, and that the caller holds besides its container. */
static inline Py_ALWAYS_INLINE void add_held(Body *body, PyObject *item, ItemRule rule) {
    bool is_shared = rule.shares_empties && Py_REFCNT(item) == 2 && is_empty_table(item);
    body_add(body, item, is_shared ? summarise_outside_empty(item) : summarise_by_rule(item, rule));
}

/* `item` is borrowed from its container, which Python code may change meanwhile. */
static inline Py_ALWAYS_INLINE void add_borrowed(Body *body, PyObject *item, ItemRule rule) {
    if (!body_add_if_known(body, item)) {
        OWNED held = Py_NewRef(item);
        add_held(body, held, rule);
    }
}

static inline Py_ALWAYS_INLINE Body read_sequence(BodyBytes bytes, PyObject *sequence, ValueKind kind, uint32_t limit,
                                                  ItemRule rule) {
    Body body = body_begin(bytes, kind, class_of(sequence), Py_SIZE(sequence));
    while (body.count < Py_MIN(limit, Py_SIZE(sequence))) {
        add_borrowed(&body, PySequence_Fast_ITEMS(sequence)[body.count], rule);
    }
    body.is_whole = body.count == Py_SIZE(sequence);
    return body;
}

/* A layer's fields are mostly out of the processor's cache, so all are asked for before any is looked at. */
static inline Py_ALWAYS_INLINE Body read_entries(BodyBytes bytes, PyObject *dict, uint32_t limit, ItemRule rule) {
    Body body = body_begin(bytes, VALUE_DICT, class_of(dict), PyDict_GET_SIZE(dict));
    body.is_whole = limit >= PyDict_GET_SIZE(dict);
    PyObject *items[2 * MOST_ITEMS], **end = items + 2 * Py_MIN(limit, PyDict_GET_SIZE(dict));
    Py_ssize_t position = 0;
    for (PyObject **pair = items; pair < end; pair += 2) {
        (void)PyDict_Next(dict, &position, &pair[0], &pair[1]);
        __builtin_prefetch(pair[1], 1);
    }
    for (PyObject **item = items; item < end; item++) {
        Py_INCREF(*item);
    }
    for (PyObject **item = items; item < end; item++) {
        if (!body_add_if_known(&body, *item)) {
            add_held(&body, *item, rule);
        }
        Py_DECREF(*item);
    }
    return body;
}

/* An instance's one item is its dictionary. */
static inline Py_ALWAYS_INLINE Body read_instance(BodyBytes bytes, PyObject *instance, uint32_t limit, int depth,
                                                  Encounter encounter) {
    Body body = body_begin(bytes, VALUE_INSTANCE, reference_to(number_of_summary(summary_of_class(instance))), 1);
    if (limit > 0) {
        OWNED dict = PyObject_GenericGetDict(instance, NULL);
        if (dict == NULL) {
            PyErr_Clear();
        }
        body_add(&body, dict, summarise_item(dict, VALUE_INSTANCE, depth, encounter));
        body.is_whole = true;
    }
    return body;
}

/* ---- Containers ---- */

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

/* Writes a container unless a reader has it so. */
static inline Py_ALWAYS_INLINE void settle_contents(uint32_t number, const Body *body, bool is_written) {
    Summary *summary = &heap.summaries[number];
    uint64_t hash = body_hash(body);
    bool differs = hash != summary->contents || summary->kind != body->start[0];
    if (differs && !is_written) {
        body_write(body, number);
    }
    summary->has_copy &= is_written || (!differs && summary->witness == body_witness(body));
    summary->contents = hash;
    summary->witness = body_witness(body);
    summary->version = 0;
    summary->kind = body->start[0];
    summary->is_written = true;
    summary->count = (uint8_t)body->count;
}

/* What is known of a container is never given up because it has turned up deeper inside another. */
static inline Py_ALWAYS_INLINE Reference summarise_by_address(PyObject *value, uint32_t number, int manner, int depth,
                                                              Encounter encounter) {
    Summary *summary = &heap.summaries[number];
    bool lasts = will_last(value, summary, depth), was_outside = heap.is_outside;
    uint32_t had = summary->kind != kind_of_manner(manner) ? 0 : summary->count >> (manner == VALUE_DICT);
    uint32_t limit = depth <= 0 ? 0 : Py_MAX(limit_at(depth, encounter), had), shallow = heap.shallow;
    if (depth <= 0 && had > 0 && contents_witness(value, manner, had) == heap.summaries[number].witness) {
        heap.shallow++;
        return reference_to(number);
    }
    summary = &heap.summaries[number];
    /* What a view gives may be made for the occasion, and what is being changed is not worth vouching for. */
    heap.is_outside = (was_outside || lasts || summary->is_vouched) && heap.target == NULL && manner != AS_VIEW &&
                      !(encounter & SEEN_CHANGED);
    ItemRule rule = {(int8_t)(depth - 1), heap.is_outside && depth == SLOT_DEPTH && !(encounter & SEEN_FIELDS),
                     heap.is_outside && heap.shares_empties && !summary->is_written};
    bool is_changed = (encounter & SEEN_CHANGED) && manner != VALUE_INSTANCE;
    BodyBytes bytes;
    Body body = is_changed ? contents_read_changes(bytes, value, manner, limit, depth, encounter, number)
                : manner == VALUE_INSTANCE                      ? read_instance(bytes, value, limit, depth, encounter)
                : manner == VALUE_TUPLE || manner == VALUE_LIST ? read_sequence(bytes, value, manner, limit, rule)
                : manner == VALUE_DICT && !has_own_order(value)
                    ? read_entries(bytes, value, limit, rule)
                    : contents_read(bytes, value, manner, limit, depth, encounter);
    heap.is_outside = was_outside;
    summary = &heap.summaries[number];
    bool is_copied = is_changed && summary->has_copy;
    settle_contents(number, &body, is_copied);
    bool is_complete = body.is_whole && heap.shallow == shallow && !is_copied;
    summary->depth =
        (int8_t)(body.is_whole && body.count == 0 ? ANY_DEPTH : Py_MAX(depth, is_complete ? SLOT_DEPTH : 0));
    heap.shallow += summary->depth < SLOT_DEPTH;
    summary->is_vouched &= !lasts;
    summary->proven_depth = (int8_t)(lasts || summary->is_vouched ? summary->depth : NO_DEPTH);
    summary_vouch(summary);
    return reference_to(number);
}

/* A dict's version shows that it is the one that was read, with the same items. Changes inside those are written when
 * they are made, for as long as the translator sees them all. Returns 0 if it cannot be relied on. */
static inline uint32_t version_of(PyObject *dict) {
    bool is_followed = heap.recording != NULL && heap.recording->segment->ending == END_NOT_YET;
    return is_followed && PyDict_CheckExact(dict) ? (uint32_t)dictionary_version(dict) : 0;
}

static Py_NO_INLINE Reference summarise_entries(PyObject *dict, uint32_t number, int depth, Encounter encounter) {
    uint32_t version = version_of(dict), restless = heap.restless;
    Reference reference = summarise_by_address(dict, number, VALUE_DICT, depth, encounter);
    bool has_met_all = depth > 0 && !((encounter & SEEN_CHANGED) && heap.summaries[number].has_copy);
    heap.summaries[number].version = has_met_all && restless == heap.restless ? version : 0;
    return reference;
}

/* The empty dicts and the cells that calls make are common enough to take a shorter way. */
static inline Py_ALWAYS_INLINE Reference settle_unproven(uint32_t number, const Body *body, int depth) {
    settle_contents(number, body, false);
    Summary *summary = &heap.summaries[number];
    summary->depth = (int8_t)depth;
    summary->proven_depth = NO_DEPTH;
    summary->is_vouched = false;
    return reference_to(number);
}

static Py_NO_INLINE Reference summarise_empty_dict(uint32_t number) {
    uint8_t bytes[4 * COPY_STRIDE];
    Body body = body_begin(bytes, VALUE_DICT, REFERENCE_UNBOUND, 0);
    return settle_unproven(number, &body, ANY_DEPTH);
}

static inline Py_ALWAYS_INLINE Reference summarise_own_dict(PyObject *dict, uint32_t *place, int depth,
                                                            Encounter encounter) {
    const Summary *summary = summary_at(place, (uintptr_t)dict);
    uint32_t number = number_of_summary(summary);
    if (PyDict_CheckExact(dict) && PyDict_GET_SIZE(dict) == 0) {
        return summarise_empty_dict(number);
    }
    if (encounter == SEEN_FIELDS && summary->proven_depth >= Py_MAX(depth, SLOT_DEPTH)) {
        return reference_to(number);
    }
    if (summary->version != 0 && summary->version == version_of(dict) && summary->depth >= depth &&
        summary->count / 2 >= Py_MIN(limit_at(depth, encounter), PyDict_GET_SIZE(dict))) {
        heap.shallow += summary->depth < SLOT_DEPTH;
        return reference_to(number);
    }
    return summarise_entries(dict, number, depth, encounter);
}

static void refresh_views(PyObject *dict);

Reference summarise_dict(PyObject *dict, uint32_t *place, int depth, Encounter encounter) {
    if (heap.target != NULL) {
        return summarise_by_contents(dict, VALUE_DICT, depth, encounter);
    }
    Reference reference = summarise_own_dict(dict, place, depth, encounter);
    if (encounter & SEEN_CHANGED) {
        refresh_views(dict);
    }
    return reference;
}

Reference summarise_cell(PyObject *cell, uint32_t *place, int depth) {
    if (heap.target != NULL || heap.is_outside || depth < SLOT_DEPTH) {
        return summarise_container(cell, place, VALUE_CELL, depth, SEEN_AGAIN);
    }
    uint32_t number = number_of_summary(summary_at(place, (uintptr_t)cell));
    uint8_t bytes[4 * COPY_STRIDE];
    Body body = body_begin(bytes, VALUE_CELL, REFERENCE_UNBOUND, 1);
    PyObject *item = PyCell_GET(cell);
    add_borrowed(&body, item, (ItemRule){(int8_t)(depth - (item != NULL && PyCell_Check(item)))});
    return settle_unproven(number, &body, SLOT_DEPTH);
}

static Py_NO_INLINE Reference summarise_sequence(PyObject *value, uint32_t number, bool is_list, int depth) {
    return summarise_by_address(value, number, is_list ? VALUE_LIST : VALUE_TUPLE, depth, SEEN_AGAIN);
}

static Py_NO_INLINE Reference summarise_instance(PyObject *value, uint32_t number, int depth, Encounter encounter) {
    return summarise_by_address(value, number, VALUE_INSTANCE, depth, encounter);
}

static Py_NO_INLINE Reference summarise_any_container(PyObject *value, uint32_t number, int manner, int depth,
                                                      Encounter encounter) {
    return summarise_by_address(value, number, manner, depth, encounter);
}

Reference summarise_container(PyObject *value, uint32_t *place, int manner, int depth, Encounter encounter) {
    if (heap.target != NULL && manner != VALUE_INSTANCE) {
        return summarise_by_contents(value, manner, depth, SEEN_AGAIN);
    }
    uint32_t number = number_of_summary(summary_at(place, (uintptr_t)value));
    /* The commonest kinds each get a copy of the code, without what they do not need. */
    return manner == VALUE_TUPLE || (manner == VALUE_LIST && encounter == SEEN_AGAIN)
               ? summarise_sequence(value, number, manner == VALUE_LIST, depth)
           : manner == VALUE_INSTANCE ? summarise_instance(value, number, depth, encounter)
                                      : summarise_any_container(value, number, manner, depth, encounter);
}

/* ---- Views ----
 *
 * A view changes with its dict, from which there is no finding it. So its summary belongs to the dict's address, and is
 * shared by all of its class. */

static uintptr_t key_of_view(const PyObject *dict, const PyTypeObject *class) {
    return (uintptr_t)table_mix((uintptr_t)dict, (uintptr_t) class) << 3 | KEY_VIEW;
}

Reference summarise_view(PyObject *view, int depth) {
    PyObject *dict = referent_at(view, 0);
    (void)summarise(dict, 0); /* Only what has a summary is watched for changes. */
    const Summary *summary = summary_under_or_new(key_of_view(dict, Py_TYPE(view)));
    return summarise_any_container(view, number_of_summary(summary), AS_VIEW, depth, SEEN_AGAIN);
}

static void refresh_views(PyObject *dict) {
    const struct {
        PyTypeObject *class;
        const char *maker;
    } views[] = {{&PyDictKeys_Type, "keys"}, {&PyDictValues_Type, "values"}, {&PyDictItems_Type, "items"}};
    for (size_t index = 0; index < COUNT_OF(views); index++) {
        if (summary_under(key_of_view(dict, views[index].class)) != NULL) {
            OWNED view = PyObject_CallMethod((PyObject *)&PyDict_Type, views[index].maker, "O", dict);
            scribe_absorb();
            (void)summarise(view, SLOT_DEPTH);
        }
    }
}
