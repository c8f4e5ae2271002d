/* translator/graph/places.h: tells when two accesses name one place in Python's heap, and whether that place can
 * change. */
#pragma once

#include "vm/protocol/protocol.h"

/* The kind of an access that stands for a write to a place. */
#define WRITE ACCESS_COUNT

static inline bool is_keyed(AccessKind kind) {
    return kind == ACCESS_ITEM || kind == ACCESS_MEMBERSHIP || kind == WRITE;
}

static inline bool reads_items(AccessKind kind) {
    return kind <= ACCESS_CONTENTS;
}

static inline uint64_t key_hash(const Access *access) {
    PyObject *key = access->key;
    if (key != NULL && PyUnicode_CheckExact(key) && ((PyASCIIObject *)key)->hash != -1) {
        return (uint64_t)((PyASCIIObject *)key)->hash;
    }
    bool by_value = key != NULL && (PyUnicode_CheckExact(key) || (is_keyed(access->kind) && is_constant(key)));
    return by_value ? (uint64_t)PyObject_Hash(key) : (uintptr_t)key;
}

/* A hash of the place. `owner` is any number that identifies the access's owner. */
static inline uint64_t access_hash(const Access *access, uint64_t owner) {
    return table_mix(owner << 24 ^ (uint64_t)access->index << 8 ^ access->kind,
                     key_hash(access) ^ (uintptr_t)access->extra);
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

/* Whether other code could make the access give something else. */
static inline bool place_can_change(const Access *access) {
    if (reads_items(access->kind)) {
        return is_mutable_container(access->owner);
    }
    if (access->kind == ACCESS_DESCRIPTOR && Py_IS_TYPE(access->key, &PyMemberDescr_Type)) {
        return !(((PyMemberDescrObject *)access->key)->d_member->flags & READONLY);
    }
    return !access_is_fixed(access->kind);
}
