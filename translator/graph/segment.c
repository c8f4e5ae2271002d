#include "translator/graph/segment.h"

#include "vm/references.h"

PyObject *segment_array_type(const Segment *segment, Register number) {
    const Node *node = &segment->nodes.items[number];
    if (!node->from_statement) {
        return segment->guards.items[node->maker].expected;
    }
    const Part *part = segment->parts.items + segment->statements.items[node->maker].first_part;
    while (part->kind != PART_ARRAY || part->number != number) {
        part++;
    }
    return part->expected;
}

void guard_clear(Guard *guard) {
    PyObject *expected = guard->check == CHECK_TYPE ? NULL : guard->expected;
    guard->expected = NULL;
    guard->check = CHECK_NOTHING;
    Py_XDECREF(expected);
}

void segment_drop_parts(Segment *segment, uint32_t first) {
    while (segment->parts.count > first) {
        Part part = segment->parts.items[--segment->parts.count];
        Py_XDECREF(part.expected);
        Py_XDECREF(part.metadata);
    }
}

static void segment_free(Segment *segment) {
    if (segment->free_runs != NULL) {
        segment->free_runs(segment);
    }
    for (uint32_t i = 0; i < segment->constants.count; i++) {
        Py_XDECREF(segment->constants.items[i]);
    }
    for (uint32_t i = 0; i < segment->guards.count; i++) {
        guard_clear(&segment->guards.items[i]);
    }
    for (uint32_t i = 0; i < segment->codes.count; i++) {
        Py_DECREF(segment->codes.items[i]->object);
    }
    segment_drop_parts(segment, 0);
    pause_clear(&segment->pause);
    table_clear(&segment->symbolic);
    void *vectors[] = {segment->constants.items,
                       segment->nodes.items,
                       segment->guards.items,
                       segment->notes.items,
                       segment->written.items,
                       segment->peers.items,
                       segment->statements.items,
                       segment->exit.items,
                       segment->operands.items,
                       segment->parts.items,
                       segment->releases.items,
                       segment->loans.items,
                       segment->images.items,
                       segment->codes.items,
                       segment->rechecks.items,
                       segment->schedule.items,
                       segment->rechecked_classes.items,
                       segment->listed.items,
                       segment->published.items};
    for (size_t i = 0; i < COUNT_OF(vectors); i++) {
        PyMem_RawFree(vectors[i]);
    }
    segment_type.tp_free(segment);
}

PyTypeObject segment_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb.Segment",
    .tp_doc = "One recorded path through captured code.",
    .tp_basicsize = sizeof(Segment),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)segment_free,
};
