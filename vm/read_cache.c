#include "vm/read_cache.h"

enum { FIRST_CAPACITY = 64, GROWTH = 2 };

/* The table of those who have no memory yet. Its one place stays free. */
static Note nowhere;

void notes_free(Notes *notes) {
    if (notes->items != &nowhere) {
        PyMem_RawFree(notes->items);
    }
    *notes = (Notes){&nowhere, .stamp = NOTE_KIND_LIMIT};
}

void notes_reset(Notes *notes) {
    notes->count = 0;
    notes->stamp += NOTE_KIND_LIMIT;
    if (notes->items == NULL || notes->stamp == 0) {
        notes_free(notes);
    }
}

bool notes_grow(Notes *notes) {
    uint32_t capacity = Py_MAX((notes->mask + 1) * GROWTH, (uint32_t)FIRST_CAPACITY);
    Notes larger = {PyMem_RawCalloc(capacity, sizeof(Note)), capacity - 1, .stamp = notes->stamp};
    if (larger.items == NULL) {
        return false;
    }
    for (const Note *note = notes->items; note <= notes->items + notes->mask; note++) {
        if (note_is_taken(notes, note)) {
            *notes_add(&larger, note_kind(notes, note), note->owner, note->key, NULL, 0) = *note;
        }
    }
    notes_free(notes);
    *notes = larger;
    return true;
}
