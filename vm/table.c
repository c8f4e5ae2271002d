#include "vm/table.h"

enum { FIRST_CAPACITY = 32 };

static TableEntry *place_of(const WordTable *table, uintptr_t key) {
    uint32_t i = table_start(table, key);
    while (table->entries[i].key != key && table->entries[i].key != 0) {
        i = (i + 1) & table->mask;
    }
    return &table->entries[i];
}

static bool grow(WordTable *table) {
    uint32_t capacity = table->entries == NULL ? FIRST_CAPACITY : (table->mask + 1) * 2;
    WordTable larger = {PyMem_RawCalloc(capacity, sizeof(TableEntry)), capacity - 1, table->count};
    if (larger.entries == NULL) {
        return false;
    }
    for (uint32_t i = 0; table->entries != NULL && i <= table->mask; i++) {
        if (table->entries[i].key != 0) {
            *place_of(&larger, table->entries[i].key) = table->entries[i];
        }
    }
    PyMem_RawFree(table->entries);
    *table = larger;
    return true;
}

bool table_put(WordTable *table, uintptr_t key, uintptr_t value) {
    TableEntry *entry = table->entries == NULL ? NULL : place_of(table, key);
    if (entry == NULL || entry->key == 0) {
        if (table->count * 2 >= table->mask) {
            if (!grow(table)) {
                return false;
            }
            entry = NULL;
        }
        entry = entry == NULL ? place_of(table, key) : entry;
        table->count++;
    }
    *entry = (TableEntry){key, value};
    return true;
}

void table_remove(WordTable *table, uintptr_t key) {
    TableEntry *entry = table->entries == NULL ? NULL : place_of(table, key);
    if (entry == NULL || entry->key == 0) {
        return;
    }
    /* Later entries of the same run move back, so that no search stops early at the hole. */
    uint32_t hole = (uint32_t)(entry - table->entries);
    for (uint32_t i = (hole + 1) & table->mask; table->entries[i].key != 0; i = (i + 1) & table->mask) {
        if (((i - table_start(table, table->entries[i].key)) & table->mask) >= ((i - hole) & table->mask)) {
            table->entries[hole] = table->entries[i];
            hole = i;
        }
    }
    table->entries[hole] = (TableEntry){0, 0};
    table->count--;
}

void table_clear(WordTable *table) {
    PyMem_RawFree(table->entries);
    *table = (WordTable){0};
}
