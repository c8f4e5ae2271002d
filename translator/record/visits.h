/* translator/record/visits.h: finds the earlier write of a place, or a read of it that no note stands for. */
#pragma once

#include "translator/record/recording.h"

/* The kind of a Visit that stands for a write. */
#define WRITE ACCESS_COUNT

static inline bool is_keyed(AccessKind kind) {
    return kind == ACCESS_ITEM || kind == ACCESS_MEMBERSHIP || kind == WRITE;
}

static inline uint64_t key_hash(const Access *access) {
    PyObject *key = access->key;
    if (key != NULL && PyUnicode_CheckExact(key) && ((PyASCIIObject *)key)->hash != -1) {
        return (uint64_t)((PyASCIIObject *)key)->hash;
    }
    bool by_value = key != NULL && (PyUnicode_CheckExact(key) || (is_keyed(access->kind) && is_constant(key)));
    return by_value ? (uint64_t)PyObject_Hash(key) : (uintptr_t)key;
}

static inline bool is_same_access(const Access *known, const Access *access) {
    if (known->kind != access->kind || known->owner != access->owner || known->extra != access->extra ||
        known->index != access->index) {
        return false;
    }
    return known->key == access->key ||
           (known->key != NULL && access->key != NULL && is_constant(known->key) && is_constant(access->key) &&
            PyObject_RichCompareBool(known->key, access->key, Py_EQ) > 0);
}

/* The first visits to an object are chained to its node, which is far kinder to the processor's cache than a table of
 * them all. Only those past LONGEST_CHAIN, as in a large configuration, go into `visited`. */
enum { LONGEST_CHAIN = 15 };

static inline uint16_t mark_of(uint64_t hash) {
    return 1U << (hash >> 60);
}

static inline uint64_t visit_hash(const Access *access, Register owner) {
    return table_mix((uint64_t)owner << 32 ^ (uint64_t)access->index << 8 ^ access->kind,
                     key_hash(access) ^ (uintptr_t)access->extra);
}

/* NULL if there has been none. */
static inline Visit *find_visit(Recording *recording, const Access *access, Register owner) {
    const Node *node = node_at(recording, owner);
    uint64_t hash = node->chain_length == 0 ? 0 : visit_hash(access, owner);
    Visit *visits = recording->visits.items;
    for (uint32_t at = node->chain_marks & mark_of(hash) ? node->last_visit : 0; at != 0; at = visits[at - 1].earlier) {
        if (visits[at - 1].hash == (uint32_t)hash && is_same_access(&visits[at - 1].access, access)) {
            return &visits[at - 1];
        }
    }
    for (uintptr_t at; node->chain_length == LONGEST_CHAIN && (at = table_get(&recording->visited, hash)) != 0;
         hash = table_mix(hash, 1)) {
        if (is_same_access(&visits[at - 1].access, access)) {
            return &visits[at - 1];
        }
    }
    return NULL;
}

static inline Visit *add_visit(Recording *recording, const Access *access, Register owner) {
    Visit *visit = APPEND(recording, recording->visits);
    if (visit == NULL) {
        return NULL;
    }
    Node *node = node_at(recording, owner);
    uint64_t hash = visit_hash(access, owner);
    *visit = (Visit){*access, .hash = (uint32_t)hash, .earlier = node->last_visit};
    Py_XINCREF(access->key);
    if (node->chain_length == LONGEST_CHAIN) {
        while (table_get(&recording->visited, hash) != 0) {
            hash = table_mix(hash, 1);
        }
        return recording_put(recording, &recording->visited, hash, recording->visits.count) ? visit : NULL;
    }
    node->chain_length++;
    node->chain_marks |= mark_of(hash);
    node->last_visit = recording->visits.count;
    return visit;
}

/* A context variable has one value, whatever default it is asked with. */
static inline Access as_write(const Access *place) {
    return (Access){WRITE, place->owner, place->kind == ACCESS_CONTEXT ? NULL : place->key};
}
