/* debugger/trace/read/hits.c: what is known of the values in a cache hit.
 *
 * A hit runs no instructions, so it is shown through those of the call that made its graph. That call's values hold for
 * the hit only as far as the graph guarantees them, and to show any others would mislead the user. Two things say how
 * far:
 *
 *   - The hit's record has the hit's own symbolic scalars, the types of its arrays where they differ, and an outline of
 *     what its frames held on entry.
 *   - The graph's *facts* name the places that its guards check or its effects write: a slot on entry, an entry of a
 *     dict, or all the items of a container. Any other place outside the graph may have held anything.
 *
 * recorded_values.c asks here before it shows a value. hit_values.c and hit_facts.c, in trace/write/, write the two. */

#include "debugger/trace/read/hits.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"

typedef struct {
    uint32_t detail_record, offset; /* Where the FACT entry ends. */
    uint32_t number;                /* The register that the place's value has, or 0. */
    uint32_t earlier;               /* One more than the index of the previous fact on the same place, or 0. */
    bool is_write;
} Fact;

struct FactLog {
    VECTOR(Fact) facts;
    WordTable latest; /* A holder and a key -> one more than the index of a fact. */
};

/* ---- The graph's facts ---- */

static void add_fact(FactLog *log, Bytes body, uint32_t detail_record, uint32_t offset) {
    uint64_t holder = take_number(&body), place = table_mix(holder, take_number(&body));
    Fact fact = {detail_record, offset, (uint32_t)take_number(&body), (uint32_t)table_get(&log->latest, place)};
    uint64_t sort = take_number(&body);
    fact.is_write = sort == FACT_WRITTEN;
    if (sort == FACT_WITHDRAWN && fact.earlier != 0) {
        table_remove(&log->latest, place);
    }
    const Fact *earlier = fact.earlier == 0 ? NULL : &log->facts.items[fact.earlier - 1];
    bool is_news = earlier == NULL || earlier->is_write != fact.is_write || earlier->number != fact.number;
    if (sort <= FACT_WRITTEN && is_news && !body.failed) {
        *GROW(log->facts) = fact;
        (void)table_put(&log->latest, place, log->facts.count);
    }
}

static const FactLog *facts_of(Playback *playback, uint32_t index) {
    RecordedGraph *graph = &playback->graphs.items[index];
    if (graph->facts != NULL) {
        return graph->facts;
    }
    graph->facts = allocate(1, sizeof *graph->facts);
    for (uint32_t detail_record = graph->first; detail_record != NOWHERE;
         detail_record = playback->detail_records.items[detail_record].next) {
        Bytes bytes =
            playback->detail_records.items[detail_record].has_rows ? detail_bytes(playback, detail_record) : (Bytes){0};
        const uint8_t *first = bytes.at;
        for (DetailEntry entry; take_entry(&bytes, &entry);) {
            if (entry.tag == ENTRY_FACT) {
                add_fact(graph->facts, entry.body, detail_record, (uint32_t)(bytes.at - first));
            }
        }
    }
    return graph->facts;
}

void fact_log_free(FactLog *log) {
    if (log != NULL) {
        free(log->facts.items);
        table_clear(&log->latest);
        free(log);
    }
}

/* A fact counts from where it was written. A guard's fact also counts before that, since what a guard checks has held
 * from the start, unless the graph had written to the place. */
bool hit_knows_place(Playback *playback, const StopPoint *point, uint32_t holder, uint64_t key, uint32_t *number) {
    uint32_t detail_record = playback->cursor.detail_record,
             graph = playback->detail_records.items[detail_record].graph;
    const FactLog *log = graph == NOWHERE ? NULL : facts_of(playback, graph);
    for (uintptr_t found = log ? table_get(&log->latest, table_mix(holder, key)) : 0; found != 0;) {
        const Fact *fact = &log->facts.items[found - 1];
        bool is_past = fact->detail_record < detail_record ||
                       (fact->detail_record == detail_record && fact->offset <= point->offset);
        if (is_past || (fact->earlier == 0 && !fact->is_write)) {
            *number = fact->number;
            return true;
        }
        found = fact->earlier;
    }
    return false;
}

/* ---- The hit's own values ---- */

bool cursor_hit(const Playback *playback, Extent *values) {
    const Item *item = cursor_item(playback);
    const RecordedEvent *event = cursor_event(playback);
    if (event != NULL) {
        *values = event->hit_values;
        return event->is_in_hit;
    }
    bool is_hit = item != NULL && item->kind == ITEM_HIT;
    *values = is_hit ? playback->hit_values.items[item->values - 1] : (Extent){0};
    return is_hit;
}

static PyObject *take_text(const Playback *playback, Bytes *bytes) {
    OWNED text = take_string(bytes);
    return playback->hides_secrets ? secrets_mask_string(text, TEXT_IS_VALUE) : Py_XNewRef(text);
}

static PyObject *read_values(Playback *playback, Extent extent) {
    Bytes bytes = extent_bytes(playback, extent);
    OWNED values = PyDict_New();
    for (uint64_t count = take_number(&bytes); values != NULL && count > 0 && bytes_left(bytes) > 0; count--) {
        uint64_t key = take_number(&bytes);
        Bytes symbol = take_field(&bytes), old = (key & 3) == HIT_ARRAY ? take_field(&bytes) : (Bytes){0};
        OWNED number = PyLong_FromUnsignedLongLong(key);
        OWNED value = Py_BuildValue("(y#NN)", symbol.at ? (const char *)symbol.at : "", (Py_ssize_t)bytes_left(symbol),
                                    string_of_bytes(old), take_text(playback, &bytes));
        if (number == NULL || value == NULL || PyDict_SetItem(values, number, value) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(values);
}

/* Borrowed: a dict from key to (the symbol as bytes with references, the old type or None, the text or None). */
static PyObject *values_at(Playback *playback, Extent extent) {
    if (playback->read_hit == NULL || playback->read_hit_offset != extent.offset) {
        Py_XSETREF(playback->read_hit, extent.length > 0 ? read_values(playback, extent) : PyDict_New());
        playback->read_hit_offset = extent.offset;
        PyErr_Clear();
    }
    return playback->read_hit;
}

bool hit_value(Playback *playback, Extent extent, HitValueKind kind, uint32_t number, HitValue *value) {
    PyObject *values = values_at(playback, extent);
    OWNED key = PyLong_FromUnsignedLongLong((uint64_t)number << 2 | kind);
    PyObject *found = values && key ? PyDict_GetItem(values, key) : NULL;
    *value = (HitValue){item_at(found, 1), or_none(item_at(found, 2))};
    return found != NULL;
}

bool hit_has_scalars(Playback *playback, Extent extent) {
    PyObject *values = values_at(playback, extent), *key;
    for (Py_ssize_t position = 0; values != NULL && PyDict_Next(values, &position, &key, NULL);) {
        if ((PyLong_AsUnsignedLongLong(key) & 3) == HIT_SCALAR) {
            return true;
        }
    }
    return false;
}

PyObject *hit_values_by_symbol(Playback *playback, Extent extent, uint32_t graph, HitValueKind kind) {
    OWNED values = Py_XNewRef(values_at(playback, extent));
    OWNED named = PyDict_New();
    PyObject *key, *value;
    for (Py_ssize_t position = 0; named != NULL && values != NULL && PyDict_Next(values, &position, &key, &value);) {
        if ((PyLong_AsUnsignedLongLong(key) & 3) != kind) {
            continue;
        }
        const uint8_t *start = (const uint8_t *)PyBytes_AS_STRING(item_at(value, 0));
        OWNED symbol = graph_expand(playback, graph, NOWHERE, 0, (Bytes){start, start + Py_SIZE(item_at(value, 0))});
        OWNED texts = PyTuple_GetSlice(value, 1, 3);
        if (symbol == NULL || texts == NULL || PyDict_SetItem(named, symbol, texts) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(named);
}
