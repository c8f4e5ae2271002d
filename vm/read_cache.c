#include "vm/read_cache.h"

enum { FIRST_CAPACITY = 64, GROWTH = 2 };

/* The items of every table that has no memory yet. This one place always stays free. */
static CachedRead nowhere;

void read_cache_free(ReadCache *read_cache) {
    if (read_cache->items != &nowhere) {
        PyMem_RawFree(read_cache->items);
    }
    *read_cache = (ReadCache){&nowhere, .stamp = CACHED_KIND_LIMIT};
}

void read_cache_reset(ReadCache *read_cache) {
    read_cache->count = 0;
    read_cache->stamp += CACHED_KIND_LIMIT;
    if (read_cache->items == NULL || read_cache->stamp == 0) {
        read_cache_free(read_cache);
    }
}

bool read_cache_grow(ReadCache *read_cache) {
    uint32_t capacity = Py_MAX((read_cache->mask + 1) * GROWTH, (uint32_t)FIRST_CAPACITY);
    ReadCache larger = {PyMem_RawCalloc(capacity, sizeof(CachedRead)), capacity - 1, .stamp = read_cache->stamp};
    if (larger.items == NULL) {
        return false;
    }
    for (const CachedRead *cached = read_cache->items; cached <= read_cache->items + read_cache->mask; cached++) {
        if (cached_read_is_taken(read_cache, cached)) {
            *read_cache_add(&larger, cached_read_kind(read_cache, cached), cached->owner, cached->key, NULL, 0) =
                *cached;
        }
    }
    read_cache_free(read_cache);
    *read_cache = larger;
    return true;
}
