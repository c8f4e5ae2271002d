/* translator/views/sources.h: where a guard's value comes from. A recording asks this of every guard. */
#pragma once

#include "translator/segment.h"

static inline Py_ALWAYS_INLINE PyObject *constant_at(const Segment *segment, Operand operand) {
    return operand < 0 ? segment->constants.items[~operand] : NULL;
}

/* The guard that loaded a register, or NULL if a statement made it. */
static inline Py_ALWAYS_INLINE const Guard *loader_of(const Segment *segment, Operand operand) {
    const Node *node = operand > 0 ? &segment->nodes.items[operand] : NULL;
    bool loaded = node != NULL && !node->from_statement && node->kind != NODE_TOKEN && node->maker >= 0 &&
                  (uint32_t)node->maker < segment->guards.count;
    return loaded ? &segment->guards.items[node->maker] : NULL;
}

/* The commonest sources are a name and at most one other source: name, owner, owner.name, owner[name], name in owner.
 */
typedef enum { FORM_OTHER, FORM_NAME, FORM_OWNER, FORM_ATTRIBUTE, FORM_ENTRY, FORM_MEMBER } SourceShape;
typedef struct {
    SourceShape shape;
    Operand owner;
    PyObject *name; /* Borrowed. */
} SourceForm;

static inline Py_ALWAYS_INLINE SourceForm form_of_entry(const Segment *segment, Operand owner, PyObject *name) {
    const Guard *dictionary = PyUnicode_Check(name) ? loader_of(segment, owner) : NULL;
    int source = dictionary != NULL ? dictionary->source : -1;
    if (source == ACCESS_GLOBALS || source == ACCESS_BUILTINS) {
        return (SourceForm){FORM_NAME, 0, name};
    }
    if (source == ACCESS_NAMESPACE) {
        return (SourceForm){FORM_ATTRIBUTE, dictionary->owner, name};
    }
    const Guard *holder = source == ACCESS_ITEM ? loader_of(segment, dictionary->owner) : NULL;
    PyObject *holder_name = source == ACCESS_ITEM ? constant_at(segment, dictionary->key) : NULL;
    bool is_plumbing =
        holder_name != NULL && holder != NULL && holder->source == ACCESS_NAMESPACE && library_is_plumbing(holder_name);
    return is_plumbing ? (SourceForm){FORM_ATTRIBUTE, holder->owner, name} : (SourceForm){FORM_ENTRY, owner, name};
}

/* How a guard's source is worded, unless it has a label. */
static inline Py_ALWAYS_INLINE SourceForm form_of_source(const Segment *segment, const Guard *guard) {
    PyObject *name = constant_at(segment, guard->key);
    if (guard->source == ACCESS_ITEM && name != NULL) {
        return form_of_entry(segment, guard->owner, name);
    }
    SourceShape shape = guard->source == ACCESS_CONTENTS || guard->source == SOURCE_REGISTER      ? FORM_OWNER
                        : guard->source == ACCESS_NAMESPACE || guard->source == ACCESS_CLASS_ITEM ? FORM_ATTRIBUTE
                        : guard->source == ACCESS_MEMBERSHIP && name != NULL                      ? FORM_MEMBER
                                                                                                  : FORM_OTHER;
    return (SourceForm){shape, guard->owner, guard->source == ACCESS_NAMESPACE ? NAME(dict) : name};
}
