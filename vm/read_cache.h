/* vm/read_cache.h: the reads that a recorder has guarded, so that the executor can repeat them without telling it.
 *
 * A forward pass repeats most of its reads many times. No note is ever dropped, so a read that has none is new. */
#pragma once

#include "vm/access.h"

/* The kinds of note besides those of vm/access.h. Each holds while a class keeps its version. */
enum {
    /* Instances of `owner` find `key` in their own dictionary, or else as the class's attribute `value`, which may be
       NULL. */
    NOTE_ORDINARY_ATTRIBUTE = ACCESS_COUNT,
    /* What follows `owner` in the MRO of the class `value` has been guarded for `key`. This has the version of `value`.
     */
    NOTE_INHERITED,
    NOTE_KIND_LIMIT = 32,
};

/* Everything is borrowed: whoever leaves a note keeps its owner and its key alive. */
typedef struct {
    PyObject *owner, *key, *value; /* The key of an item of a tuple is its index. */
    uint32_t stamp;                /* The table's, plus the kind. Any other marks a free place. */
    unsigned version;              /* Of the owner, if it is a class or a dict; or 0. */
    uint32_t epoch;                /* The last in which the recorder has heard of the read. */
    uint32_t recheck;              /* The recorder's. */
} Note;

typedef struct {
    Note *items;
    uint32_t mask, count;
    uint32_t stamp; /* A multiple of NOTE_KIND_LIMIT. */
} Notes;

/* Empties the table, which may be all zeroes, and keeps its memory. It cannot fail. */
void notes_reset(Notes *notes);
void notes_free(Notes *notes);
bool notes_grow(Notes *notes);

static inline PyObject *note_key(const Access *access) {
    return access->kind == ACCESS_INDEX ? (PyObject *)access->index : access->key; // NOLINT(performance-no-int-to-ptr)
}

static inline unsigned note_kind(const Notes *notes, const Note *note) {
    return note->stamp - notes->stamp;
}

static inline bool note_is_taken(const Notes *notes, const Note *note) {
    return (note->stamp ^ notes->stamp) < NOTE_KIND_LIMIT;
}

static inline uint32_t notes_start(const Notes *notes, unsigned kind, const PyObject *owner, const PyObject *key) {
    return (uint32_t)(((uintptr_t)owner + ((uintptr_t)key << 17) + kind) * 0x9E3779B97F4A7C15U >> 42) & notes->mask;
}

/* NULL if there is none. */
static inline Py_ALWAYS_INLINE Note *notes_find(const Notes *notes, unsigned kind, PyObject *owner, PyObject *key) {
    for (uint32_t i = notes_start(notes, kind, owner, key);; i = (i + 1) & notes->mask) {
        Note *note = &notes->items[i];
        if (note->stamp == notes->stamp + kind && note->owner == owner && note->key == key) {
            return note;
        }
        if (!note_is_taken(notes, note)) {
            return NULL;
        }
    }
}

/* Adds a note that is not there yet. NULL, with no exception set, when memory runs out. */
static inline Py_ALWAYS_INLINE Note *notes_add(Notes *notes, unsigned kind, PyObject *owner, PyObject *key,
                                               PyObject *value, unsigned version) {
    if (notes->count >= notes->mask / 2 && !notes_grow(notes)) {
        return NULL;
    }
    uint32_t i = notes_start(notes, kind, owner, key);
    while (note_is_taken(notes, &notes->items[i])) {
        i = (i + 1) & notes->mask;
    }
    notes->items[i] = (Note){owner, key, value, notes->stamp + kind, version};
    notes->count++;
    return &notes->items[i];
}

/* Whether the read would still give what the note says. Unseen code, or the segment itself, may have written there. */
static inline Py_ALWAYS_INLINE bool note_holds(const Note *note, unsigned kind) {
    PyObject *owner = note->owner;
    switch (kind) {
    case ACCESS_ITEM:
    case ACCESS_MEMBERSHIP: {
        if (note->version != 0 && (unsigned)dictionary_version(owner) == note->version) {
            return true;
        }
        PyObject *entry = PyDict_GetItemWithError(owner, note->key);
        return kind == ACCESS_ITEM ? entry == note->value : (entry == NULL) == (note->value == NULL);
    }
    case ACCESS_DESCRIPTOR:
        return member_of(owner, note->key) == note->value;
    case ACCESS_CELL:
        return PyCell_GET(owner) == note->value;
    case ACCESS_CODE:
        return ((PyFunctionObject *)owner)->func_code == note->value;
    case ACCESS_DEFAULTS:
        return ((PyFunctionObject *)owner)->func_defaults == note->value;
    case ACCESS_KEYWORD_DEFAULTS:
        return ((PyFunctionObject *)owner)->func_kwdefaults == note->value;
    case ACCESS_CLASS_ITEM:
    case ACCESS_SUBTYPE:
    case NOTE_ORDINARY_ATTRIBUTE:
        return note->version != 0 && ((PyTypeObject *)owner)->tp_version_tag == note->version;
    default:
        return true; /* The rest cannot be assigned inside a segment. */
    }
}
