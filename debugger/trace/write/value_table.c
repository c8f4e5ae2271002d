/* debugger/trace/write/value_table.c: the summaries of the current scene, by their keys. */
#include "debugger/trace/write/value_snapshot.h"

#include "debugger/trace/read/masking.h"

SummaryHeap heap;

Summary *summary_under_or_new(uintptr_t key) {
    Summary *summary = summary_under(key);
    if (summary == NULL) {
        if (heap.summaries.count == heap.summaries.capacity) {
            heap.summaries.capacity = 2 * heap.summaries.capacity + 256;
            heap.summaries.items = reallocate(heap.summaries.items, heap.summaries.capacity, sizeof *summary);
        }
        summary = &heap.summaries.items[heap.summaries.count++];
        *summary = (Summary){key};
        (void)table_put(&heap.numbers, key, heap.summaries.count);
    }
    return summary;
}

void summaries_keep(PyObject *object) {
    heap.kept = heap.kept ? heap.kept : PyList_New(0);
    if (heap.kept == NULL || PyList_Append(heap.kept, object) < 0) {
        Py_INCREF(object);
        PyErr_Clear();
    }
}

Reference summary_write(Summary *summary, ValueKind kind, const void *bytes, size_t length) {
    static Buffer storage;
    if (scribe_masks()) {
        Slice masked = mask_leaf(kind, (Slice){bytes, length}, &storage);
        bytes = masked.start;
        length = masked.length;
    }
    uint8_t *at = put_number(spool_begin_entry(ENTRY_VALUE, length + 1 + LONGEST_NUMBER), number_of_summary(summary));
    *at++ = summary->kind = kind;
    summary->is_written = true;
    summary->linked_register = 0;
    if (length > 0) {
        memcpy(at, bytes, length);
    }
    spool_end_entry(at + length);
    return reference_to(summary);
}

Reference summary_shared(ValueKind kind, const void *bytes, size_t length) {
    Summary *summary = summary_under_or_new((uintptr_t)(hash_of_bytes(bytes, length) + kind) << 3 | KEY_CONTENTS);
    return summary->is_written ? reference_to(summary) : summary_write(summary, kind, bytes, length);
}

void summaries_begin(const Recording *recording, Target *target) {
    heap.recording = recording;
    heap.target = target;
    heap.words.segment = recording ? recording->segment : NULL;
    heap.words.referable = UINT32_MAX;
}

void summaries_end(void) {
    while (heap.summaries.count > 0) {
        free(heap.summaries.items[--heap.summaries.count].items);
    }
    table_clear(&heap.numbers);
    heap.recording = NULL;
    Py_CLEAR(heap.kept);
}
