/* debugger/recording/summary_table.c: finds the summary that belongs to a key. */
#include "debugger/recording/summary.h"

SummaryHeap heap;

static void resize_table(uint32_t size) {
    free(heap.table);
    heap.table = allocate(size, sizeof *heap.table);
    heap.mask = size - 1;
    for (uint32_t number = 0; number < heap.count; number++) {
        *place_of_key(heap.summaries[number].key) = number + 1;
    }
}

Summary *summary_under_or_new(uintptr_t key) {
    uint32_t *place = place_of_key(key);
    if (*place != 0) {
        return &heap.summaries[*place - 1];
    }
    if (heap.count == heap.capacity) {
        heap.capacity = 2 * heap.capacity + LEAST_TABLE;
        heap.summaries = reallocate(heap.summaries, heap.capacity, sizeof(Summary));
    }
    heap.summaries[heap.count] = (Summary){key};
    *place = ++heap.count;
    if (heap.count > heap.mask / 2) {
        resize_table(4 * (heap.mask + 1));
    }
    return &heap.summaries[heap.count - 1];
}

void summaries_keep(PyObject *object) {
    heap.kept = heap.kept ? heap.kept : PyList_New(0);
    if (heap.kept == NULL || PyList_Append(heap.kept, object) < 0) {
        Py_INCREF(object);
        PyErr_Clear();
    }
}

void summaries_begin(const Recording *recording, Target *target) {
    heap.recording = recording;
    heap.target = target;
    heap.words.segment = recording ? recording->segment : NULL;
    heap.words.referable = UINT32_MAX;
    if (heap.table == NULL) {
        resize_table(LEAST_TABLE);
    }
}

void summaries_end(void) {
    uint32_t count = heap.count;
    heap.count = heap.item_count = 0;
    heap.recording = NULL;
    if (count > 0 && count < heap.mask / 32 && heap.mask >= LEAST_TABLE) {
        resize_table(LEAST_TABLE);
    } else if (count > 0) {
        memset(heap.table, 0, (heap.mask + 1UL) * sizeof *heap.table);
    }
    Py_CLEAR(heap.kept);
}
