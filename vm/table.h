/* vm/table.h: a hash table from a nonzero word, usually an address, to a word. */
#pragma once

#include "vm/python.h"

typedef struct {
    uintptr_t key, value;
} TableEntry;

/* All zeroes is an empty table. */
typedef struct {
    TableEntry *entries;
    uint32_t mask, count;
} WordTable;

static inline uint32_t table_start(const WordTable *table, uintptr_t key) {
    return (uint32_t)((uint64_t)key * 0x9E3779B97F4A7C15U >> 36) & table->mask;
}

/* 0 for a key that is not there. */
static inline Py_ALWAYS_INLINE uintptr_t table_get(const WordTable *table, uintptr_t key) {
    if (table->entries == NULL) {
        return 0;
    }
    uint32_t i = table_start(table, key);
    while (table->entries[i].key != key && table->entries[i].key != 0) {
        i = (i + 1) & table->mask;
    }
    return table->entries[i].value;
}

/* Returns false, with no exception set, when memory runs out. Replacing a value always succeeds. */
bool table_put(WordTable *table, uintptr_t key, uintptr_t value);

void table_remove(WordTable *table, uintptr_t key);
void table_clear(WordTable *table);

/* Combines words into a key. Never 0. */
static inline uint64_t table_mix(uint64_t hash, uint64_t word) {
    hash = (hash * 0x9E3779B97F4A7C15U ^ word) * 0xFF51AFD7ED558CCDU;
    return (hash ^ hash >> 32) | 1U << 31;
}
