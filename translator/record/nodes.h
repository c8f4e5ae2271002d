/* translator/record/nodes.h: the parts of nodes.c that a model's thousands of reads go through, to be inlined. */
#pragma once

#include "translator/record/builder.h"

/* Takes out a check that a test has asked to be dropped. */
void sabotage_guard(Guard *guard);

/* As add_guard(). */
static inline Py_ALWAYS_INLINE Guard *append_guard(SegmentBuilder *builder, Guard guard, uint64_t path) {
    Segment *segment = builder->segment;
    GuardNote *note = APPEND(builder, segment->notes);
    Guard *stored = note == NULL ? NULL : APPEND(builder, segment->guards);
    if (stored == NULL) {
        Py_XDECREF(guard.check == CHECK_TYPE ? NULL : guard.expected);
        return NULL;
    }
    *stored = guard;
    if (sabotage.dropped_checks != 0) {
        sabotage_guard(stored);
    }
    *note = (GuardNote){.site = site_of(builder->executor->frame),
                        .model_site = model_site_of(builder->executor->frame),
                        .position = segment->statements.count,
                        .heap_type = stored->check == CHECK_TYPE && !class_is_frozen((PyTypeObject *)guard.expected)};
    builder->guard_path = table_mix(builder->guard_path, path + stored->check);
    builder->recorder.attention |= segment->guards.count > MOST_GUARDS;
    return stored;
}

/* Like adopt(), for a bare dictionary that is new to the segment. */
static inline Py_ALWAYS_INLINE void adopt_dictionary(SegmentBuilder *builder, Guard guard, uint64_t path,
                                                     PyObject *value) {
    Segment *segment = builder->segment;
    Node *node = APPEND(builder, segment->nodes);
    if (node == NULL) {
        return;
    }
    *node = (Node){NODE_OUTSIDE, .is_dictionary = true, .maker = (int32_t)segment->guards.count, .path = path,
                   .object = Py_NewRef(value)};
    guard.check = CHECK_TYPE;
    guard.expected = (PyObject *)Py_TYPE(value);
    guard.target = (Register)segment->nodes.count - 1;
    builder_put(builder, &builder->recorder.addresses, (uintptr_t)value, guard.target);
    append_guard(builder, guard, table_mix(path, (uintptr_t)Py_TYPE(value)));
}
