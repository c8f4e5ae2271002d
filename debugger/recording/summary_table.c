/* debugger/recording/summary_table.c: finds the summary that belongs to a key. */
#include "debugger/recording/summary.h"

SummaryHeap heap;

/* The table has two places for each summary that there is room for. */
static void resize(uint32_t capacity) {
    heap.capacity = capacity;
    heap.summaries = reallocate(heap.summaries, capacity, sizeof(Summary));
    free(heap.table);
    heap.table = allocate(2UL * capacity, sizeof *heap.table);
    heap.mask = 2 * capacity - 1;
    for (uint32_t number = 0; number < heap.count; number++) {
        *place_of_key(heap.summaries[number].key) = number + 1;
    }
}

Summary *summary_grow_and_add(uintptr_t key) {
    resize(4 * heap.capacity);
    return summary_under_or_new(key);
}

Summary *summary_under_or_new(uintptr_t key) {
    return summary_at(place_of_key(key), key);
}

void summaries_keep(PyObject *object) {
    heap.kept = heap.kept ? heap.kept : PyList_New(0);
    if (heap.kept == NULL || PyList_Append(heap.kept, object) < 0) {
        Py_INCREF(object);
        PyErr_Clear();
    }
}

void summaries_begin(const Recording *recording, Target *target) {
    if (heap.count == 0) {
        heap.writes = recording ? recording->writes : 0;
        heap.fillings = recording ? recording->fillings : 0;
        heap.unseen_calls = recording ? recording->unseen_calls : 0;
        for (int kind = 0; kind < EMPTY_KIND_COUNT; kind++) {
            heap.empties[kind] = REFERENCE_UNKNOWN;
        }
    }
    heap.recording = recording;
    heap.target = target;
    heap.words.segment = recording ? recording->segment : NULL;
    heap.words.referable = UINT32_MAX;
    if (heap.table == NULL) {
        resize(LEAST_SUMMARIES);
    }
}

void summaries_end(void) {
    uint32_t count = heap.count;
    heap.count = heap.vouched.count = 0;
    heap.shares_empties = heap.has_shared_empties = false;
    known_values_forget();
    heap.recording = NULL;
    if (count > 0 && count < heap.capacity / 16 && heap.capacity > LEAST_SUMMARIES) {
        resize(LEAST_SUMMARIES);
    } else if (count > 0) {
        memset(heap.table, 0, (heap.mask + 1UL) * sizeof *heap.table);
    }
    Py_CLEAR(heap.kept);
}
