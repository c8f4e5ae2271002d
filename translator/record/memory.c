#include "translator/record/builder.h"

#include <string.h>

/* A workspace that has grown past this many guards is not kept. */
enum { LARGEST_KEPT_WORKSPACE = 65536 };

/* In bytes. A larger vector that fills most of its block keeps it, and the workspace gets another. */
enum { LARGEST_COPY = 32 << 10 };

Sabotage sabotage;

bool builder_grow(SegmentBuilder *builder, void **items, uint32_t *capacity, size_t size) {
    uint32_t larger = *capacity * 2 + 8;
    void *moved = PyMem_RawRealloc(*items, larger * size);
    if (moved == NULL) {
        builder_fail(builder, REASON_OUT_OF_MEMORY);
        return false;
    }
    *items = moved;
    *capacity = larger;
    return true;
}

PyObject *builder_made(SegmentBuilder *builder, PyObject *object) {
    if (object == NULL) {
        bool out_of_memory = !PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_MemoryError);
        builder_fail(builder, out_of_memory ? REASON_OUT_OF_MEMORY : REASON_RECORDER_FAULT);
    } else if (!may_allocate(builder)) {
        Py_CLEAR(object);
    }
    return object;
}

typedef struct {
    void *items;
    uint32_t capacity;
} Spare;

/* X(field): the vectors that grow with the size of a model. */
#define LARGE_VECTORS(X) X(nodes) X(constants) X(guards) X(notes) X(statements) X(rechecks) X(schedule)

#define AS_SPARE(field) Spare field;
static struct {
    LARGE_VECTORS(AS_SPARE)
    Spare visits;
    WordTable addresses, visited;
    ReadCache read_cache;
} workspace;

static void take(Spare *spare, void **items, uint32_t count, uint32_t *capacity, size_t size) {
    if (spare->capacity > *capacity) {
        if (count > 0) {
            memcpy(spare->items, *items, count * size);
        }
        PyMem_RawFree(*items);
        *items = spare->items;
        *capacity = spare->capacity;
        *spare = (Spare){0};
    }
}

/* The vector keeps its large block if there is no memory for a small one. */
static void give_back(Spare *spare, void **items, uint32_t count, uint32_t *capacity, size_t size) {
    bool is_wanted = *capacity > spare->capacity && *capacity <= LARGEST_KEPT_WORKSPACE;
    if (is_wanted && count > *capacity / 2 && count * size > LARGEST_COPY) {
        PyMem_RawFree(spare->items);
        spare->items = PyMem_RawMalloc(*capacity * size);
        spare->capacity = spare->items == NULL ? 0 : *capacity;
        void *shrunk = PyMem_RawRealloc(*items, count * size);
        *items = shrunk != NULL ? shrunk : *items;
        *capacity = count;
        return;
    }
    void *exact = is_wanted ? PyMem_RawMalloc(count * size) : NULL;
    if (exact != NULL) {
        PyMem_RawFree(spare->items);
        *spare = (Spare){*items, *capacity};
        *items = memcpy(exact, *items, count * size);
        *capacity = count;
    }
}

#define PARTS_OF(vector) (void **)&(vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items

void workspace_take(SegmentBuilder *builder) {
#define TAKE(field) take(&workspace.field, PARTS_OF(builder->segment->field));
    LARGE_VECTORS(TAKE)
    take(&workspace.visits, PARTS_OF(builder->visits));
    builder->recorder.addresses = workspace.addresses;
    builder->visited = workspace.visited;
    workspace.addresses = workspace.visited = (WordTable){0};
    builder->recorder.read_cache = workspace.read_cache;
    workspace.read_cache = (ReadCache){0};
    read_cache_reset(&builder->recorder.read_cache);
}

/* Emptying a table that is far larger than its use would cost each small segment more than the table saves. */
static void give_back_table(WordTable *spare, WordTable *table) {
    if (spare->entries == NULL && table->count > table->mask / 32 && table->count <= LARGEST_KEPT_WORKSPACE) {
        memset(table->entries, 0, (table->mask + 1) * sizeof(TableEntry));
        *spare = (WordTable){table->entries, table->mask};
    } else {
        table_clear(table);
    }
}

void workspace_settle(Segment *segment) {
#define GIVE_BACK(field) give_back(&workspace.field, PARTS_OF(segment->field));
    LARGE_VECTORS(GIVE_BACK)
}

void workspace_return(SegmentBuilder *builder) {
    builder->visits.count = 0;
    give_back(&workspace.visits, PARTS_OF(builder->visits));
    PyMem_RawFree(builder->visits.items);
    give_back_table(&workspace.addresses, &builder->recorder.addresses);
    give_back_table(&workspace.visited, &builder->visited);
    ReadCache *read_cache = &builder->recorder.read_cache;
    if (read_cache->mask >= workspace.read_cache.mask && read_cache->count <= LARGEST_KEPT_WORKSPACE) {
        read_cache_free(&workspace.read_cache);
        workspace.read_cache = *read_cache;
    } else {
        read_cache_free(read_cache);
    }
}
