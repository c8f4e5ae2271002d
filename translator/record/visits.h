/* translator/record/visits.h: finds the earlier write of a place, or a read of it that the read cache does not hold. */
#pragma once

#include "translator/graph/places.h"
#include "translator/record/builder.h"

/* Whether reading twice can give two objects although nothing has changed. */
static inline bool makes_its_result(const Access *access) {
    return access->kind == ACCESS_QUERY ||
           (access->kind == ACCESS_DESCRIPTOR && Py_IS_TYPE(access->key, &PyGetSetDescr_Type));
}

static inline int32_t clamped_index(const Access *access) {
    return (int32_t)Py_MAX(Py_MIN(access->index, INT32_MAX), INT32_MIN);
}

/* The first visits to an object are chained to its node, which is far kinder to the processor's cache than a table of
 * them all. Only those past LONGEST_CHAIN, as in a large configuration, go into `visited`. */
enum { LONGEST_CHAIN = 15 };

static inline uint16_t mark_of(uint64_t hash) {
    return 1U << (hash >> 60);
}

/* The visit of this place, or NULL if there has been none. */
static inline Visit *find_visit(SegmentBuilder *builder, const Access *access, Register owner) {
    const Node *node = node_at(builder, owner);
    uint64_t hash = node->chain_length == 0 ? 0 : access_hash(access, owner);
    Visit *visits = builder->visits.items;
    for (uint32_t at = node->chain_marks & mark_of(hash) ? node->last_visit : 0; at != 0; at = visits[at - 1].earlier) {
        if (visits[at - 1].hash == (uint32_t)hash && is_same_access(&visits[at - 1].access, access)) {
            return &visits[at - 1];
        }
    }
    for (uintptr_t at; node->chain_length == LONGEST_CHAIN && (at = table_get(&builder->visited, hash)) != 0;
         hash = table_mix(hash, 1)) {
        if (is_same_access(&visits[at - 1].access, access)) {
            return &visits[at - 1];
        }
    }
    return NULL;
}

static inline Visit *add_visit(SegmentBuilder *builder, const Access *access, Register owner) {
    Visit *visit = APPEND(builder, builder->visits);
    if (visit == NULL) {
        return NULL;
    }
    Node *node = node_at(builder, owner);
    uint64_t hash = access_hash(access, owner);
    *visit = (Visit){*access, .hash = (uint32_t)hash, .earlier = node->last_visit};
    Py_XINCREF(access->key);
    if (node->chain_length == LONGEST_CHAIN) {
        while (table_get(&builder->visited, hash) != 0) {
            hash = table_mix(hash, 1);
        }
        return builder_put(builder, &builder->visited, hash, builder->visits.count) ? visit : NULL;
    }
    node->chain_length++;
    node->chain_marks |= mark_of(hash);
    node->last_visit = builder->visits.count;
    return visit;
}

/* The visit of this place, added if need be. NULL after a failure. */
static inline Visit *find_or_add_visit(SegmentBuilder *builder, const Access *access, Register owner) {
    Visit *visit = find_visit(builder, access, owner);
    return visit != NULL ? visit : add_visit(builder, access, owner);
}

/* The access under which a write to `place` is filed. A context variable has one value, whatever default it is asked
 * with. */
static inline Access as_write(const Access *place) {
    return (Access){WRITE, place->owner, place->kind == ACCESS_CONTEXT ? NULL : place->key};
}
