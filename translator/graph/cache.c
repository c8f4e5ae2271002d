#include "translator/graph/cache.h"

static uint64_t state_of(const Frame *frame) {
    return (uint64_t)frame->current << 36 | (uint64_t)frame->top << 16 | frame->retry_depth << 8 |
           frame->on_return << 2 | frame->returns_none << 1 | frame->resumed;
}

static bool stands_at(const Entry *entry, const Frame *frame) {
    if (entry->depth != frame->depth) {
        return false;
    }
    for (; frame != NULL; frame = frame->caller) {
        if (entry->frames[frame->depth].code != frame->code || entry->frames[frame->depth].state != state_of(frame)) {
            return false;
        }
    }
    return true;
}

static Entry *add_entry(Cache *cache, uint64_t key, Frame *frame) {
    if (cache->entries.count == cache->entries.capacity) {
        uint32_t capacity = cache->entries.capacity * 2 + 4;
        Entry **larger = PyMem_RawRealloc(cache->entries.items, capacity * sizeof(Entry *));
        if (larger == NULL) {
            return NULL;
        }
        cache->entries.items = larger;
        cache->entries.capacity = capacity;
    }
    Entry *entry = PyMem_RawCalloc(1, sizeof(Entry) + (frame->depth + 1) * sizeof entry->frames[0]);
    PyObject *segments = PyList_New(0);
    if (entry == NULL || segments == NULL || cache->entries.count == cache->entries.capacity ||
        !table_put(&cache->by_stack, key, (uintptr_t)entry)) {
        PyErr_Clear();
        Py_XDECREF(segments);
        PyMem_RawFree(entry);
        return NULL;
    }
    entry->segments = segments;
    entry->site = site_of(frame);
    entry->depth = frame->depth;
    for (; frame != NULL; frame = frame->caller) {
        Py_INCREF(frame->code->object);
        entry->frames[frame->depth].code = frame->code;
        entry->frames[frame->depth].state = state_of(frame);
    }
    return cache->entries.items[cache->entries.count++] = entry;
}

Entry *cache_entry(Cache *cache, Frame *frame) {
    uint64_t key = 0;
    for (const Frame *each = frame; each != NULL; each = each->caller) {
        key = table_mix(table_mix(key, (uintptr_t)each->code), state_of(each));
    }
    for (Entry *entry; (entry = (Entry *)table_get(&cache->by_stack, key)) != NULL; key = table_mix(key, 1)) {
        if (stands_at(entry, frame)) {
            return entry;
        }
    }
    return cache->entries.count < MOST_ENTRIES ? add_entry(cache, key, frame) : NULL;
}

static void cache_free(Cache *cache) {
    for (uint32_t i = 0; i < cache->entries.count; i++) {
        Entry *entry = cache->entries.items[i];
        Py_DECREF(entry->segments);
        for (int depth = 0; depth <= entry->depth; depth++) {
            Py_DECREF(entry->frames[depth].code->object);
        }
        table_clear(&entry->history);
        PyMem_RawFree(entry->first_values.items);
        PyMem_RawFree(entry);
    }
    PyMem_RawFree(cache->entries.items);
    table_clear(&cache->by_stack);
    table_clear(&cache->interferences);
    cache_type.tp_free(cache);
}

PyTypeObject cache_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.Cache",
    .tp_basicsize = sizeof(Cache),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)cache_free,
};
