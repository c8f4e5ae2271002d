/* vm/read_cache.h: the reads that a recorder has guarded, so that the executor can repeat them without asking it.
 *
 * A forward pass repeats most of its reads many times, and only the first needs a guard. That first read leaves a
 * *cached read* in this hash table. The executor uses a cached read if the place still holds the same value and the
 * recorder has heard of the read in the current epoch (see cached_read_is_usable() in vm/recorder.h).
 *
 * No cached read is dropped while the segment is built, so a read that is not in the table is new. */
#pragma once

#include "vm/access.h"

/* The kinds of cached read besides those of vm/access.h. Each holds while a class keeps its version. */
enum {
    /* Instances of `owner` find `key` in their own dictionary, or else as the class's attribute `value`, which may be
       NULL. */
    CACHED_ORDINARY_ATTRIBUTE = ACCESS_COUNT,
    /* The classes after `owner` in the MRO of the class `value` have been guarded for `key`. The cached read's
     * version is that of `value`. */
    CACHED_INHERITED,
    CACHED_KIND_LIMIT = 32,
};

/* Every object is borrowed: whoever caches a read keeps its owner and its key alive. */
typedef struct {
    PyObject *owner, *key, *value; /* The key of an item of a tuple is its index. */
    uint32_t stamp;                /* The table's stamp plus the kind. Any other value marks a free place. */
    unsigned version;              /* The version of the owner, if that is a class or a dict; or 0. */
    uint32_t epoch;                /* The latest epoch in which the recorder has heard of the read. */
    uint32_t recheck;              /* For the recorder: which of its rechecks repeats this read. */
} CachedRead;

typedef struct {
    CachedRead *items;
    uint32_t mask, count;
    uint32_t stamp; /* A multiple of CACHED_KIND_LIMIT. */
} ReadCache;

/* Empties the table, which may be all zeroes, by changing its stamp. Keeps the memory, and cannot fail. */
void read_cache_reset(ReadCache *read_cache);
void read_cache_free(ReadCache *read_cache);
bool read_cache_grow(ReadCache *read_cache);

static inline PyObject *cached_read_key(const Access *access) {
    return access->kind == ACCESS_INDEX ? (PyObject *)access->index : access->key; // NOLINT(performance-no-int-to-ptr)
}

static inline unsigned cached_read_kind(const ReadCache *read_cache, const CachedRead *cached) {
    return cached->stamp - read_cache->stamp;
}

static inline bool cached_read_is_taken(const ReadCache *read_cache, const CachedRead *cached) {
    return (cached->stamp ^ read_cache->stamp) < CACHED_KIND_LIMIT;
}

static inline uint32_t read_cache_start(const ReadCache *read_cache, unsigned kind, const PyObject *owner,
                                        const PyObject *key) {
    return (uint32_t)(((uintptr_t)owner + ((uintptr_t)key << 17) + kind) * 0x9E3779B97F4A7C15U >> 42) &
           read_cache->mask;
}

/* The cached read of this kind, owner and key, or NULL if there is none. */
static inline Py_ALWAYS_INLINE CachedRead *read_cache_find(const ReadCache *read_cache, unsigned kind, PyObject *owner,
                                                           PyObject *key) {
    for (uint32_t i = read_cache_start(read_cache, kind, owner, key);; i = (i + 1) & read_cache->mask) {
        CachedRead *cached = &read_cache->items[i];
        if (cached->stamp == read_cache->stamp + kind && cached->owner == owner && cached->key == key) {
            return cached;
        }
        if (!cached_read_is_taken(read_cache, cached)) {
            return NULL;
        }
    }
}

/* Adds a read that is not cached yet. NULL, with no exception set, when memory runs out. */
static inline Py_ALWAYS_INLINE CachedRead *read_cache_add(ReadCache *read_cache, unsigned kind, PyObject *owner,
                                                          PyObject *key, PyObject *value, unsigned version) {
    if (read_cache->count >= read_cache->mask / 2 && !read_cache_grow(read_cache)) {
        return NULL;
    }
    uint32_t i = read_cache_start(read_cache, kind, owner, key);
    while (cached_read_is_taken(read_cache, &read_cache->items[i])) {
        i = (i + 1) & read_cache->mask;
    }
    read_cache->items[i] = (CachedRead){owner, key, value, read_cache->stamp + kind, version};
    read_cache->count++;
    return &read_cache->items[i];
}

/* Whether the read would still give the cached value. Unseen code, or the segment itself, may have written there. */
static inline Py_ALWAYS_INLINE bool cached_read_holds(const CachedRead *cached, unsigned kind) {
    PyObject *owner = cached->owner;
    switch (kind) {
    case ACCESS_ITEM:
    case ACCESS_MEMBERSHIP: {
        if (cached->version != 0 && (unsigned)dictionary_version(owner) == cached->version) {
            return true;
        }
        PyObject *entry = PyDict_GetItemWithError(owner, cached->key);
        return kind == ACCESS_ITEM ? entry == cached->value : (entry == NULL) == (cached->value == NULL);
    }
    case ACCESS_DESCRIPTOR:
        return member_of(owner, cached->key) == cached->value;
    case ACCESS_CELL:
        return PyCell_GET(owner) == cached->value;
    case ACCESS_CODE:
        return ((PyFunctionObject *)owner)->func_code == cached->value;
    case ACCESS_DEFAULTS:
        return ((PyFunctionObject *)owner)->func_defaults == cached->value;
    case ACCESS_KEYWORD_DEFAULTS:
        return ((PyFunctionObject *)owner)->func_kwdefaults == cached->value;
    case ACCESS_CLASS_ITEM:
    case ACCESS_SUBTYPE:
    case CACHED_ORDINARY_ATTRIBUTE:
        return cached->version != 0 && ((PyTypeObject *)owner)->tp_version_tag == cached->version;
    default:
        return true; /* The rest cannot be assigned inside a segment. */
    }
}
