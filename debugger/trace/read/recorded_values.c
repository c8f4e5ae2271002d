/* debugger/trace/read/recorded_values.c: makes objects out of value snapshots, for expressions to read and for the
 * debugger to show. Their classes are in python/sotdb/_trace/recorded.py.
 *
 * In a cache hit the snapshots are another call's. Unless the graph guarantees a snapshot, it is then replaced by the
 * hit's own value, or shown as unknown; see hits.c. */

#include "debugger/trace/read/recorded_values.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"
#include "translator/inspect.h"

/* Deeper than `print` shows. */
enum { DEEPEST_VALUE = 5 };

typedef struct {
    Playback *playback;
    const Scene *scene;
    const StopPoint *point;
    bool is_in_hit;
    Extent hit_values;
} Maker;

/* A value as it is found in some place. */
typedef struct {
    Reference reference;
    /* The rest is for a cache hit. */
    bool is_unknown;
    uint32_t number; /* The register that the graph gives to what is in that place, or 0. */
    PyObject *text;  /* The hit's own value, or NULL. */
} Found;

static PyObject *make(const Maker *maker, Found found, int depth);

void recorded_values_forget(Playback *playback) {
    if (playback->recorded_values != NULL) {
        Py_CLEAR(playback->recorded_values);
        Py_CLEAR(playback->symbols);
    }
}

static PyObject *not_recorded(void) {
    return call_python("sotdb._trace.recorded", "Shown", "s", "<not recorded>");
}

static PyObject *unknown(void) {
    return call_python("sotdb._debugger.unknown", "Unknown", "");
}

/* ---- Places ---- */

static bool knows(const Maker *maker, uint32_t holder, uint64_t key, uint32_t *number) {
    return hit_knows_place(maker->playback, maker->point, holder, key, number ? number : &(uint32_t){0});
}

/* In a hit, the register of a value that may differ from what was recorded. Otherwise 0. */
static uint32_t register_of_value(const Maker *maker, Found found) {
    if (!maker->is_in_hit || (found.reference & 3) != REFERS_TO_VALUE) {
        return found.number;
    }
    const uint64_t *cells = scene_value(maker->scene, found.reference);
    uint32_t number = cells != NULL && cells[CELL_KIND] < VALUE_TUPLE ? (uint32_t)cells[CELL_REGISTER] : 0;
    number = number != 0 ? number : (uint32_t)table_get(&maker->scene->outside, (found.reference >> 2) + 1);
    return number != 0 ? number : found.number;
}

/* What a slot held on entry to a hit. The graph may know more of an object than the hit's own outline does. */
static Found found_on_entry(const Maker *maker, const EntryValue *entry) {
    Found found = {entry->value};
    HitValue own, array;
    bool has_own = hit_value(maker->playback, maker->hit_values, HIT_SLOT, entry->origin, &own);
    bool is_checked = entry->value != REFERENCE_UNBOUND && knows(maker, 0, entry->origin, &found.number);
    if (!has_own) {
        found.is_unknown = !is_checked;
        return found;
    }
    if (own.text == Py_None) {
        return (Found){REFERENCE_UNBOUND};
    }
    bool is_outline = strchr("[<", text_of(own.text)[0]) != NULL;
    bool lacks_dtype = hit_value(maker->playback, maker->hit_values, HIT_ARRAY, found.number, &array) &&
                       text_of(array.old_type)[0] == '\0';
    if (is_checked && is_outline && !lacks_dtype) {
        return found;
    }
    return (Found){is_checked && is_outline ? entry->value : REFERENCE_UNKNOWN, .text = own.text};
}

static Found found_in_slot(const Maker *maker, Reference reference) {
    const EntryValue *entry = scene_entry_value(maker->scene, reference);
    Found found = {entry ? entry->value : reference};
    if (maker->is_in_hit && maker->hit_values.length == 0) {
        found.is_unknown = found.reference != REFERENCE_UNBOUND;
        return found;
    }
    return maker->is_in_hit && entry != NULL ? found_on_entry(maker, entry) : found;
}

/* An item of the container whose register is `holder`, which is 0 outside a hit. `key` refers to an index or a key. */
static Found found_in_container(const Maker *maker, uint32_t holder, Reference key, Reference item) {
    Found found = {item};
    if (holder == 0) {
        return found;
    }
    Bytes name = scene_leaf(maker->scene, key);
    uint64_t place = name.at != NULL ? fact_key_of_string(name.at, bytes_left(name)) : key;
    uint32_t blurred = 0; /* The graph has written to some place, or has a variable in one, that no fact names. */
    bool is_placed = !knows(maker, holder, FACT_OF_ANY_PLACE, &blurred) &&
                     (name.at != NULL || (key & 3) == REFERS_TO_INTEGER) && knows(maker, holder, place, &found.number);
    found.is_unknown = !is_placed && (blurred == REGISTER_NOT_KEPT || !knows(maker, holder, FACT_OF_ALL, NULL));
    return found;
}

static Reference index_as_key(uint64_t index) {
    return zigzag((int64_t)index) << 2 | REFERS_TO_INTEGER;
}

/* ---- Values ---- */

static PyObject *take_symbol(const Maker *maker, Bytes *bytes) {
    Bytes text = take_field(bytes);
    Playback *playback = maker->playback;
    uint32_t detail_record = playback->cursor.detail_record;
    if (bytes_left(text) == 0) {
        Py_RETURN_NONE;
    }
    uint32_t graph = playback->detail_records.items[detail_record].graph;
    return graph_expand(playback, graph, detail_record, maker->point->offset, text);
}

/* Steals `value`. */
static PyObject *named(const Maker *maker, PyObject *value, PyObject *symbol) {
    OWNED owned = value;
    OWNED address = owned ? PyLong_FromVoidPtr(owned) : NULL;
    OWNED entry = address ? PyTuple_Pack(2, symbol, owned) : NULL;
    return entry && PyDict_SetItem(maker->playback->symbols, address, entry) == 0 ? Py_NewRef(owned) : NULL;
}

static PyObject *scalar_of_hit(const Maker *maker, uint32_t number) {
    HitValue own;
    (void)hit_value(maker->playback, maker->hit_values, HIT_SCALAR, number, &own);
    return call_python("sotdb._trace.recorded_hits", "scalar", "O", own.text);
}

static PyObject *make_symbolic(const Maker *maker, Bytes bytes, bool is_array, uint32_t number) {
    OWNED symbol = take_symbol(maker, &bytes);
    OWNED text = symbol ? string_of_bytes(bytes) : NULL;
    HitValue own;
    if (text != NULL && is_array && hit_value(maker->playback, maker->hit_values, HIT_ARRAY, number, &own)) {
        Py_SETREF(text, call_python("sotdb._trace.recorded_hits", "array_type", "O(OO)", text, own.old_type, own.text));
    }
    if (text == NULL) {
        return NULL;
    }
    if (is_array) {
        return named(maker, call_python("sotdb._trace.recorded", "array", "OO", symbol, text), symbol);
    }
    OWNED scalar =
        number != 0 ? scalar_of_hit(maker, number) : call_python("sotdb._trace.recorded", "number", "O", text);
    bool is_number = scalar != NULL && (PyLong_CheckExact(scalar) || PyFloat_CheckExact(scalar));
    return is_number ? named(maker, distinct_number(scalar), symbol) : Py_XNewRef(scalar);
}

static PyObject *make_leaf(const Maker *maker, ValueKind kind, Bytes bytes, uint32_t number) {
    if (number != 0 && kind == VALUE_TEXT && !knows(maker, number, FACT_OF_ALL, NULL)) {
        return unknown();
    }
    if (number != 0 && kind != VALUE_TEXT && kind < VALUE_ARRAY) {
        return scalar_of_hit(maker, number);
    }
    if (maker->playback->hides_secrets) {
        Buffer storage = {0};
        StringView masked = mask_leaf(kind, view_of_bytes(bytes), &storage);
        (void)text_scope_adopt(storage.bytes);
        bytes = (Bytes){(const uint8_t *)masked.start, (const uint8_t *)masked.start + masked.length};
    }
    const char *start = (const char *)bytes.at;
    Py_ssize_t length = (Py_ssize_t)bytes_left(bytes);
    switch (kind) {
    case VALUE_STRING: {
        PyObject *string = PyUnicode_DecodeUTF8(start, length, "surrogatepass");
        PyErr_Clear();
        return string ? string : not_recorded();
    }
    case VALUE_BYTES:
        return PyBytes_FromStringAndSize(start, length);
    case VALUE_FLOAT:
        return length == sizeof(double) ? PyFloat_FromDouble(PyFloat_Unpack8(start, true)) : not_recorded();
    case VALUE_ARRAY:
    case VALUE_SYMBOLIC:
        return make_symbolic(maker, bytes, kind == VALUE_ARRAY, number);
    default:
        return call_python("sotdb._trace.recorded", kind == VALUE_INTEGER ? "number" : "Shown", "N",
                           string_of_bytes(bytes));
    }
}

/* The items of a container, which are a dict's keys and values in turn. */
static PyObject *make_items(const Maker *maker, const uint64_t *cells, int depth, uint32_t holder) {
    ValueKind kind = (ValueKind)cells[CELL_KIND];
    OWNED items = PyList_New(0);
    for (uint64_t index = 0; depth > 0 && kind != VALUE_CELL && index < cells[CELL_COUNT]; index++) {
        const uint64_t *place = &cells[CELL_ITEMS + index], *item = scene_value(maker->scene, *place);
        bool is_fields = kind == VALUE_INSTANCE && item != NULL && item[CELL_KIND] == VALUE_DICT;
        Found found = {*place};
        if (is_fields) {
            found.number = holder != 0 ? REGISTER_NOT_KEPT : 0; /* Applies unless the dict has a register of its own. */
        } else if (kind != VALUE_DICT || index % 2 == 1) {
            found = found_in_container(maker, holder, kind == VALUE_DICT ? place[-1] : index_as_key(index), *place);
        }
        if (list_add(items, make(maker, found, is_fields ? depth : depth - 1)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(items);
}

static PyObject *make_container(const Maker *maker, const uint64_t *cells, int depth, uint32_t holder) {
    static const char *const kinds[] = {
        [VALUE_TUPLE] = "tuple", [VALUE_LIST] = "list",         [VALUE_SET] = "set",   [VALUE_FROZEN_SET] = "frozenset",
        [VALUE_DICT] = "dict",   [VALUE_INSTANCE] = "instance", [VALUE_CELL] = "cell", [VALUE_EXCEPTION] = "exception"};
    ValueKind kind = (ValueKind)cells[CELL_KIND];
    bool is_measured =
        holder == 0 || kind == VALUE_INSTANCE || kind == VALUE_CELL || knows(maker, holder, FACT_OF_ALL, NULL);
    if (!is_measured && kind != VALUE_DICT) {
        return unknown();
    }
    OWNED items = make_items(maker, cells, depth, holder);
    OWNED entries = kind == VALUE_DICT && maker->playback->hides_secrets ? dict_of_items(items) : NULL;
    if (entries != NULL && is_environment(entries)) {
        Py_SETREF(items, PyList_New(0));
    }
    if (items != NULL && !is_measured) {
        return call_python("sotdb._trace.recorded", "unmeasured_dict", "NO",
                           string_of_bytes(scene_leaf(maker->scene, cells[CELL_CLASS])), items);
    }
    if (items != NULL && kind == VALUE_TUPLE && cells[CELL_CLASS] == REFERENCE_UNBOUND &&
        cells[CELL_LENGTH] == (uint64_t)length_of(items)) {
        return PyList_AsTuple(items);
    }
    return items ? call_python("sotdb._trace.recorded", "container", "sNOL", kinds[kind],
                               string_of_bytes(scene_leaf(maker->scene, cells[CELL_CLASS])), items,
                               (long long)(cells[CELL_LENGTH] & INT64_MAX))
                 : NULL;
}

static PyObject *make(const Maker *maker, Found found, int depth) {
    Reference reference = found.reference;
    uint32_t number = register_of_value(maker, found);
    if (found.is_unknown) {
        return unknown();
    }
    if (found.text != NULL) {
        Bytes array = scene_leaf(maker->scene, reference); /* The snapshot serves only for its symbol. */
        OWNED symbol = take_symbol(maker, &array);
        return symbol ? named(maker, call_python("sotdb._trace.recorded_hits", "on_entry", "OO", found.text, symbol),
                              symbol)
                      : NULL;
    }
    if ((reference & 3) == REFERS_TO_INTEGER) {
        return number != 0 ? scalar_of_hit(maker, number) : PyLong_FromLongLong(unzigzag(reference >> 2));
    }
    if (reference == REFERENCE_NONE || reference == REFERENCE_TRUE || reference == REFERENCE_FALSE) {
        return Py_NewRef(reference == REFERENCE_NONE ? Py_None : reference == REFERENCE_TRUE ? Py_True : Py_False);
    }
    const uint64_t *cells = scene_value(maker->scene, reference);
    if (cells == NULL) {
        return reference == REFERENCE_UNBOUND ? call_python("sotdb._trace.recorded", "Shown", "s", "NULL")
                                              : not_recorded();
    }
    depth = cells[CELL_KIND] < VALUE_TUPLE ? DEEPEST_VALUE : depth;
    OWNED key = PyLong_FromUnsignedLongLong((uint64_t)number << 32 | reference);
    PyObject *known = key ? PyDict_GetItem(maker->playback->recorded_values, key) : NULL;
    if (known != NULL && number_of(item_at(known, 0)) >= depth) {
        return Py_NewRef(item_at(known, 1));
    }
    if (key == NULL) {
        return NULL;
    }
    OWNED value = cells[CELL_KIND] < VALUE_TUPLE
                      ? make_leaf(maker, (ValueKind)cells[CELL_KIND], scene_leaf(maker->scene, reference), number)
                      : make_container(maker, cells, depth, number);
    OWNED entry = value ? Py_BuildValue("(iO)", depth, value) : NULL;
    return entry && PyDict_SetItem(maker->playback->recorded_values, key, entry) == 0 ? Py_NewRef(value) : NULL;
}

/* Fills in `maker` for the cursor. Returns false if the cursor is at no stop point, or with an error set. */
static bool begin_making(Playback *playback, Maker *maker) {
    Scene *scene;
    const StopPoint *point = cursor_point(playback, &scene);
    if (playback->recorded_values == NULL &&
        ((playback->symbols = PyDict_New()) == NULL || (playback->recorded_values = PyDict_New()) == NULL)) {
        return false;
    }
    if (point != NULL) {
        scene_go_to(scene, point);
        *maker = (Maker){playback, scene, point};
        maker->is_in_hit = cursor_hit(playback, &maker->hit_values);
    }
    return point != NULL;
}

PyObject *recorded_value_for(Playback *playback, Reference reference) {
    Maker maker;
    if (!begin_making(playback, &maker)) {
        return PyErr_Occurred() ? NULL : not_recorded();
    }
    return make(&maker, found_in_slot(&maker, reference), DEEPEST_VALUE);
}

PyObject *recorded_value_for_local(Playback *playback, Reference reference) {
    Maker maker;
    if (!begin_making(playback, &maker)) {
        return NULL;
    }
    Found found = found_in_slot(&maker, reference);
    const uint64_t *cells = found.is_unknown ? NULL : scene_value(maker.scene, found.reference);
    if (cells != NULL && cells[CELL_KIND] == VALUE_CELL) {
        Reference contents = cells[CELL_COUNT] > 0 ? cells[CELL_ITEMS] : REFERENCE_UNKNOWN;
        found = found_in_container(&maker, register_of_value(&maker, found), index_as_key(0), contents);
    }
    return found.reference == REFERENCE_UNBOUND && !found.is_unknown ? NULL : make(&maker, found, DEEPEST_VALUE);
}

PyObject *recorded_value_for_global(Playback *playback, const SceneGlobal *global) {
    Maker maker;
    if (!begin_making(playback, &maker)) {
        return PyErr_Occurred() ? NULL : not_recorded();
    }
    uintptr_t globals = table_get(&maker.scene->namespaces, global->routine + 1UL);
    uint32_t holder = globals == 0 ? 0 : (uint32_t)table_get(&maker.scene->outside, globals);
    holder = holder != 0 ? holder : REGISTER_NOT_KEPT;
    return make(&maker, found_in_container(&maker, maker.is_in_hit ? holder : 0, global->name, global->value),
                DEEPEST_VALUE);
}
