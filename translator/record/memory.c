#include "translator/record/recording.h"

#include <string.h>

Sabotage sabotage;

static bool may_allocate(Recording *recording) {
    if (recording->failure != REASON_NONE) {
        return false;
    }
    if (++sabotage.allocations == sabotage.fail_at) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
        return false;
    }
    return true;
}

void *recording_append(Recording *recording, void **items, uint32_t *count, uint32_t *capacity, size_t size) {
    if (!may_allocate(recording)) {
        return NULL;
    }
    if (*count == *capacity) {
        uint32_t larger = *capacity * 2 + 8;
        void *moved = PyMem_RawRealloc(*items, larger * size);
        if (moved == NULL) {
            recording_fail(recording, REASON_OUT_OF_MEMORY);
            return NULL;
        }
        *items = moved;
        *capacity = larger;
    }
    return memset((char *)*items + (*count)++ * size, 0, size);
}

bool recording_put(Recording *recording, WordTable *table, uintptr_t key, uintptr_t value) {
    if (may_allocate(recording) && !table_put(table, key, value)) {
        recording_fail(recording, REASON_OUT_OF_MEMORY);
    }
    return recording->failure == REASON_NONE;
}

PyObject *recording_made(Recording *recording, PyObject *object) {
    if (object == NULL) {
        bool out_of_memory = !PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_MemoryError);
        recording_fail(recording, out_of_memory ? REASON_OUT_OF_MEMORY : REASON_RECORDER_FAULT);
    } else if (!may_allocate(recording)) {
        Py_CLEAR(object);
    }
    return object;
}
