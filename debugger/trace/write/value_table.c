/* debugger/trace/write/value_table.c: the value snapshots of the current scene, by their keys. */
#include "debugger/support/memory.h"
#include "debugger/trace/format/masked_fields.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshot.h"
#include "debugger/trace/write/value_snapshots.h"

ValueTable value_table;

ValueSnapshot *value_snapshot_under_or_new(uintptr_t key) {
    ValueSnapshot *snapshot = value_snapshot_under(key);
    if (snapshot == NULL) {
        if (value_table.snapshots.count == value_table.snapshots.capacity) {
            value_table.snapshots.capacity = 2 * value_table.snapshots.capacity + 256;
            value_table.snapshots.items =
                reallocate(value_table.snapshots.items, value_table.snapshots.capacity, sizeof *snapshot);
        }
        snapshot = &value_table.snapshots.items[value_table.snapshots.count++];
        *snapshot = (ValueSnapshot){key};
        (void)table_put(&value_table.numbers, key, value_table.snapshots.count);
    }
    return snapshot;
}

void snapshots_keep(PyObject *object) {
    value_table.kept = value_table.kept ? value_table.kept : PyList_New(0);
    if (value_table.kept == NULL || PyList_Append(value_table.kept, object) < 0) {
        Py_INCREF(object);
        PyErr_Clear();
    }
}

Reference value_snapshot_write(ValueSnapshot *snapshot, ValueKind kind, const void *bytes, size_t length) {
    static Buffer storage;
    if (writer_masks()) {
        StringView masked = mask_leaf(kind, (StringView){bytes, length}, &storage);
        bytes = masked.start;
        length = masked.length;
    }
    uint8_t *at =
        put_number(slices_begin_entry(ENTRY_VALUE, length + 1 + LONGEST_NUMBER), number_of_snapshot(snapshot));
    *at++ = snapshot->kind = kind;
    snapshot->is_written = true;
    snapshot->linked_register = 0;
    if (length > 0) {
        memcpy(at, bytes, length);
    }
    slices_end_entry(at + length);
    return reference_to(snapshot);
}

Reference value_snapshot_shared(ValueKind kind, const void *bytes, size_t length) {
    ValueSnapshot *snapshot =
        value_snapshot_under_or_new((uintptr_t)(hash_of_bytes(bytes, length) + kind) << 3 | KEY_CONTENTS);
    return snapshot->is_written ? reference_to(snapshot) : value_snapshot_write(snapshot, kind, bytes, length);
}

void snapshots_begin(const SegmentBuilder *builder, Target *target) {
    value_table.builder = builder;
    value_table.target = target;
    value_table.buffer.segment = builder ? builder->segment : NULL;
    value_table.buffer.referable = UINT32_MAX;
}

void snapshots_end(void) {
    while (value_table.snapshots.count > 0) {
        free(value_table.snapshots.items[--value_table.snapshots.count].items);
    }
    table_clear(&value_table.numbers);
    value_table.builder = NULL;
    Py_CLEAR(value_table.kept);
}
