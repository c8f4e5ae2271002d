/* translator/record/unseen.c: notices what a memoizing function has changed while it ran natively.
 *
 * A read that is repeated is compared with the first, but not one of an object that the segment has written to or read
 * in full. So those objects are compared before and after the call. */
#include "translator/record/recording.h"
#include "vm/references.h"

/* Of the nodes and items that one recording looks at for this. Past it, anything is taken to have changed. */
enum { MOST_INSPECTED = 1 << 24 };

typedef struct {
    uint64_t hash, count;
} Fingerprint;

static int add_referent(PyObject *referent, void *state) {
    Fingerprint *fingerprint = state;
    fingerprint->hash = table_mix(fingerprint->hash, (uintptr_t)referent);
    fingerprint->count++;
    return 0;
}

static void add_object(Fingerprint *fingerprint, PyObject *object) {
    if (PyContextVar_CheckExact(object)) {
        OWNED value = access_fetch(&(Access){ACCESS_CONTEXT, object});
        add_referent(value, fingerprint);
    } else if (PyDict_Check(object)) { /* It does not show the collector its names. */
        PyObject *key, *value;
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value);) {
            add_referent(key, fingerprint);
            add_referent(value, fingerprint);
        }
    } else if (PyObject_IS_GC(object)) {
        Py_TYPE(object)->tp_traverse(object, add_referent, fingerprint);
    }
}

static uint64_t fingerprint_of_the_unchecked(Recording *recording) {
    const Segment *segment = recording->segment;
    Fingerprint fingerprint = {.count = segment->nodes.count};
    recording->disturbed |= recording->inspected > MOST_INSPECTED;
    for (uint32_t i = 0; !recording->disturbed && i < segment->nodes.count; i++) {
        const Node *node = &segment->nodes.items[i];
        if (node->kind == NODE_OUTSIDE && !node->is_array && (node->written || node->measured)) {
            fingerprint.hash = table_mix(fingerprint.hash, i);
            add_object(&fingerprint, node->object);
        }
    }
    recording->inspected += fingerprint.count;
    return fingerprint.hash;
}

uint64_t unseen_call_begin(Recording *recording) {
    recording->unseen_calls++;
    return fingerprint_of_the_unchecked(recording);
}

void unseen_call_end(Recording *recording, uint64_t before) {
    recording->disturbed |= fingerprint_of_the_unchecked(recording) != before;
}
