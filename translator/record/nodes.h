/* translator/record/nodes.h: the parts of nodes.c that a model's thousands of reads go through, to be inlined. */
#pragma once

#include "translator/record/builder.h"

/* Takes out a check that a test has asked to be dropped. */
void sabotage_guard(Guard *guard);

/* As add_guard(). */
static inline Py_ALWAYS_INLINE Guard *append_guard(Recording *recording, Guard guard, uint64_t path) {
    Segment *segment = recording->segment;
    GuardNote *note = APPEND(recording, segment->notes);
    Guard *stored = note == NULL ? NULL : APPEND(recording, segment->guards);
    if (stored == NULL) {
        Py_XDECREF(guard.check == CHECK_TYPE ? NULL : guard.expected);
        return NULL;
    }
    *stored = guard;
    if (sabotage.dropped_checks != 0) {
        sabotage_guard(stored);
    }
    *note = (GuardNote){.site = site_of(recording->executor->frame),
                        .position = segment->statements.count,
                        .heap_type = stored->check == CHECK_TYPE && !class_is_frozen((PyTypeObject *)guard.expected)};
    recording->guard_path = table_mix(recording->guard_path, path + stored->check);
    recording->recorder.attention |= segment->guards.count > MOST_GUARDS;
    return stored;
}

/* As adopt(), for a bare dictionary that is new to the recording. */
static inline Py_ALWAYS_INLINE void adopt_dictionary(Recording *recording, Guard guard, uint64_t path,
                                                     PyObject *value) {
    Segment *segment = recording->segment;
    Node *node = APPEND(recording, segment->nodes);
    if (node == NULL) {
        return;
    }
    *node = (Node){NODE_OUTSIDE, .is_dictionary = true, .maker = (int32_t)segment->guards.count, .path = path,
                   .object = Py_NewRef(value)};
    guard.check = CHECK_TYPE;
    guard.expected = (PyObject *)Py_TYPE(value);
    guard.target = (Register)segment->nodes.count - 1;
    recording_put(recording, &recording->recorder.addresses, (uintptr_t)value, guard.target);
    append_guard(recording, guard, table_mix(path, (uintptr_t)Py_TYPE(value)));
}
