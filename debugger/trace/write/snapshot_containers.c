/* debugger/trace/write/snapshot_containers.c: snapshots of containers and instances.
 *
 * A container is written in three stages. First its leading items are read and held, since making a snapshot of one may
 * run Python code. Then each item gets its snapshot, because an item's entry must come before the container's. Last,
 * the container itself is written: whole, as a few changed items, or not at all if the reader has it already. */
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshot.h"
#include "debugger/trace/write/value_snapshots.h"

enum { MOST_CHANGES = 3 }; /* With more, the whole container is written again. */

typedef struct {
    int manner;
    ValueKind kind;
    Reference class; /* REFERENCE_UNBOUND for the builtin class of its kind. */
    uint64_t length;
    bool are_pairs; /* The items are pairs from a dict's items(), so their addresses mean nothing. */
    uint32_t count;
    PyObject *objects[2 * MOST_ITEMS]; /* Owned, or NULL. */
    WrittenItem items[2 * MOST_ITEMS];
} Contents;

/* ---- Reading, which runs none of the program's code ---- */

/* Steals `item`. */
static void add_item(Contents *contents, PyObject *item) {
    uintptr_t address = (uintptr_t)item;
    if (contents->are_pairs) {
        address = table_mix((uintptr_t)item_at(item, 0), (uintptr_t)item_at(item, 1));
    }
    contents->objects[contents->count] = item;
    contents->items[contents->count++] = (WrittenItem){address, REFERENCE_UNKNOWN};
}

/* Steals `iterator`. */
static void read_iterated(Contents *contents, PyObject *iterator, uint32_t limit, bool splits) {
    PyObject *item;
    for (uint32_t index = 0; iterator != NULL && index < limit && (item = PyIter_Next(iterator)) != NULL; index++) {
        add_item(contents, splits ? Py_XNewRef(item_at(item, 0)) : Py_NewRef(item));
        if (splits) {
            add_item(contents, Py_XNewRef(item_at(item, 1)));
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    writer_absorb();
}

static void read_sequence(Contents *contents, PyObject *sequence, uint32_t limit) {
    contents->length = sequence == NULL ? 0 : (uint64_t)Py_SIZE(sequence);
    while (contents->count < Py_MIN(contents->length, limit)) {
        add_item(contents, Py_XNewRef(PySequence_Fast_ITEMS(sequence)[contents->count]));
    }
}

/* Whether a field is private and holds an empty dict or set. Each layer of a model has a dozen, for its hooks. */
static bool is_idle_field(PyObject *name, PyObject *value) {
    bool is_empty =
        PyDict_Check(value) ? PyDict_GET_SIZE(value) == 0 : PySet_CheckExact(value) && PySet_GET_SIZE(value) == 0;
    return is_empty && PyUnicode_CheckExact(name) && PyUnicode_READ_CHAR(name, 0) == '_';
}

static void read_dict(Contents *contents, PyObject *dict, uint32_t limit, Encounter encounter) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    /* The environment may hold secrets, so an entry is written only where the code reads it. */
    if (limit > 0 && writer_masks() && is_environment(dict)) {
        return;
    }
    bool has_own_order = !PyDict_CheckExact(dict) && contents->length > 1 && PyODict_Check(dict);
    if (limit > 0 && has_own_order) {
        OWNED items = value_ordered_entries(dict, limit);
        read_iterated(contents, items ? PyObject_GetIter(items) : NULL, limit, true);
        return;
    }
    bool skips_idle_fields = value_table.target != NULL && (encounter & SEEN_FIELDS);
    PyObject *key, *item;
    for (Py_ssize_t position = 0; contents->count < 2 * limit && PyDict_Next(dict, &position, &key, &item);) {
        if (!skips_idle_fields || !is_idle_field(key, item)) {
            add_item(contents, Py_NewRef(key));
            add_item(contents, Py_NewRef(item));
        }
    }
}

static ValueKind kind_of_manner(int manner) {
    return manner == AS_VIEW ? VALUE_LIST : manner == AS_OPAQUE ? VALUE_INSTANCE : manner;
}

/* Reads the first `limit` items, or entries, into `contents`. An instance's one item is its dictionary. */
static void read_contents(Contents *contents, PyObject *value, int manner, uint32_t limit, Encounter encounter) {
    bool is_builtin = PyDict_CheckExact(value) || PyTuple_CheckExact(value) || PyList_CheckExact(value) ||
                      PySet_CheckExact(value) || PyCell_Check(value);
    contents->manner = manner;
    contents->kind = kind_of_manner(manner);
    contents->class = is_builtin ? REFERENCE_UNBOUND : reference_to(value_snapshot_of_class(value));
    contents->length = manner != AS_OPAQUE;
    contents->are_pairs = manner == AS_VIEW && PyDictItems_Check(value);
    contents->count = 0;
    if (limit > 0 && manner != VALUE_INSTANCE) {
        writer_learn(NULL, value, 1);
    }
    if (manner == VALUE_TUPLE || manner == VALUE_LIST || manner == VALUE_EXCEPTION) {
        read_sequence(contents, manner == VALUE_EXCEPTION ? ((PyBaseExceptionObject *)value)->args : value, limit);
    } else if (manner == VALUE_DICT) {
        read_dict(contents, value, limit, encounter);
    } else if (manner == VALUE_SET || manner == VALUE_FROZEN_SET || manner == AS_VIEW) {
        PyTypeObject *base = manner == AS_VIEW ? Py_TYPE(value) : &PyFrozenSet_Type;
        contents->length = (uint64_t)base->tp_as_sequence->sq_length(value);
        if (limit > 0 && contents->length > 0) {
            read_iterated(contents, base->tp_iter(value), limit, false);
        }
    } else if (manner == VALUE_CELL && limit > 0) {
        add_item(contents, Py_XNewRef(PyCell_GET(value)));
    } else if (manner == VALUE_INSTANCE && limit > 0) {
        add_item(contents, PyObject_GenericGetDict(value, NULL));
        PyErr_Clear();
    }
}

/* The most items, or entries, that a snapshot at this depth keeps. */
static uint32_t limit_at(int depth, Encounter encounter) {
    if (depth <= 0) {
        return 0;
    }
    return depth >= SLOT_DEPTH || (encounter & SEEN_FIELDS) ? MOST_ITEMS : MOST_NESTED_ITEMS;
}

/* ---- Writing ---- */

static Reference snapshot_by_contents(PyObject *value, int manner, int depth, Encounter encounter);

/* The snapshot of an item, which may be NULL, of a container that is followed to `depth`. */
static Reference snapshot_item(const Contents *contents, PyObject *item, int depth, Encounter encounter) {
    if (item == NULL) {
        return REFERENCE_UNBOUND;
    }
    if (contents->are_pairs) {
        return snapshot_by_contents(item, VALUE_TUPLE, Py_MAX(depth - 1, 1), SEEN_AGAIN);
    }
    if (contents->manner == VALUE_INSTANCE && PyDict_CheckExact(item)) {
        return snapshot_container(item, VALUE_DICT, depth, encounter | SEEN_FIELDS);
    }
    return snapshot_value(item, contents->manner == VALUE_CELL && !PyCell_Check(item) ? depth : depth - 1);
}

/* Gives a Reference to each item that has none, and releases the objects. */
static void snapshot_items(Contents *contents, int depth, Encounter encounter) {
    for (uint32_t index = 0; index < contents->count; index++) {
        if (contents->items[index].reference == REFERENCE_UNKNOWN) {
            contents->items[index].reference = snapshot_item(contents, contents->objects[index], depth, encounter);
        }
    }
    for (uint32_t index = 0; index < contents->count; index++) {
        Py_XDECREF(contents->objects[index]);
    }
}

/* Writes a container as `snapshot`; or, if that is NULL, as the snapshot shared by all with these contents. */
static Reference write_whole(ValueSnapshot *snapshot, const Contents *contents) {
    uint8_t bytes[(2 * MOST_ITEMS + 2) * LONGEST_NUMBER];
    uint8_t *end = put_number(put_number(bytes, contents->class), contents->length);
    for (uint32_t index = 0; index < contents->count; index++) {
        end = put_number(end, contents->items[index].reference);
    }
    return snapshot ? value_snapshot_write(snapshot, contents->kind, bytes, end - bytes)
                    : value_snapshot_shared(contents->kind, bytes, end - bytes);
}

/* Writes the items that differ from those of `old`. Returns false, and writes nothing, if too much differs. */
static bool write_changes(const ValueSnapshot *old, const Contents *contents) {
    if (old->kind != contents->kind || old->class != contents->class || old->count > contents->count) {
        return false;
    }
    uint32_t changed[MOST_CHANGES], count = 0;
    for (uint32_t index = 0; index < contents->count; index++) {
        if (index < old->count && old->items[index].reference == contents->items[index].reference) {
            continue;
        }
        if (count == MOST_CHANGES) {
            return false;
        }
        changed[count++] = index;
    }
    for (uint32_t each = 0; each < count; each++) {
        slices_entry(ENTRY_ITEM, 3, number_of_snapshot(old), changed[each], contents->items[changed[each]].reference);
    }
    if (old->length != contents->length) {
        slices_entry(ENTRY_LENGTH, 2, number_of_snapshot(old), contents->length, 0);
    }
    return true;
}

static void bring_up_to_date(ValueSnapshot *snapshot, const Contents *contents) {
    if (!write_changes(snapshot, contents)) {
        (void)write_whole(snapshot, contents);
    }
    if (contents->count > snapshot->count) {
        snapshot->items = reallocate(snapshot->items, contents->count, sizeof *snapshot->items);
    }
    for (uint32_t index = 0; index < contents->count; index++) {
        snapshot->items[index] = contents->items[index];
    }
    snapshot->class = contents->class;
    snapshot->length = contents->length;
    snapshot->count = contents->count;
}

static Reference snapshot_by_contents(PyObject *value, int manner, int depth, Encounter encounter) {
    Contents contents;
    PyObject *held = manner == AS_EXCERPT ? PyTuple_GET_ITEM(value, 0) : value;
    read_contents(&contents, held, held == value ? manner : value_snapshot_of_class(held)->depth,
                  limit_at(depth, encounter), encounter);
    if (manner == AS_EXCERPT) {
        contents.length = (uint64_t)number_of(PyTuple_GET_ITEM(value, 1));
    }
    snapshot_items(&contents, depth, SEEN_AGAIN);
    return write_whole(NULL, &contents);
}

/* Gives each item that has kept its place the Reference that it had. Returns whether all items have. */
static bool reuse_references(Contents *contents, const ValueSnapshot *old) {
    uint32_t reused = 0;
    for (uint32_t index = 0; index < Py_MIN(old->count, contents->count); index++) {
        if (old->items[index].address == contents->items[index].address) {
            contents->items[index].reference = old->items[index].reference;
            reused++;
        }
    }
    return reused == contents->count;
}

/* Writes or updates the container snapshot that has this key. A snapshot keeps its items when the container turns up
 * again, nested too deep for items to be followed; they stay valid for as long as they are the same objects. */
static Reference snapshot_under(uintptr_t key, PyObject *value, int manner, int depth, Encounter encounter) {
    uint32_t number = number_of_snapshot(value_snapshot_under_or_new(key));
    const ValueSnapshot *old = &value_table.snapshots.items[number];
    uint32_t had = old->kind == kind_of_manner(manner) ? old->count >> (manner == VALUE_DICT) : 0;
    Contents contents;
    read_contents(&contents, value, manner, Py_MAX(limit_at(depth, encounter), had), encounter);
    old = &value_table.snapshots.items[number];
    if (depth <= 0 && !reuse_references(&contents, old)) {
        while (contents.count > 0) {
            Py_XDECREF(contents.objects[--contents.count]);
        }
    } else if ((encounter & SEEN_CHANGED) && had > 0 && manner != VALUE_INSTANCE && old->depth >= depth) {
        (void)reuse_references(&contents, old);
    }
    snapshot_items(&contents, depth, encounter);
    ValueSnapshot *snapshot = &value_table.snapshots.items[number];
    bring_up_to_date(snapshot, &contents);
    value_snapshot_link(snapshot, value);
    snapshot->depth = (int8_t)(contents.length == 0 ? ANY_DEPTH : depth);
    if (!snapshot->lasts && value_table.target != NULL) {
        snapshots_keep(value);
    }
    snapshot->lasts |= value_table.target != NULL || (!(encounter & SEEN_CHANGED) && register_in_segment(value) != 0);
    return reference_to(snapshot);
}

/* ---- Views of a dict ----
 *
 * A view changes with its dict, but cannot be found from the dict. So a view's snapshot is keyed by the dict's address
 * and the view's class. */

static uintptr_t key_of_view(const PyObject *dict, const PyTypeObject *class) {
    return (uintptr_t)table_mix((uintptr_t)dict, (uintptr_t) class) << 3 | KEY_VIEW;
}

static Reference snapshot_view(PyObject *view, int depth) {
    PyObject *dict = referent_at(view, 0);
    (void)snapshot_value(dict, 0); /* Only a dict that has a snapshot is watched for changes. */
    Reference reference = snapshot_under(key_of_view(dict, Py_TYPE(view)), view, AS_VIEW, depth, SEEN_AGAIN);
    if (value_table.builder != NULL && node_at(value_table.builder, register_in_segment(dict))->kind == NODE_OUTSIDE) {
        write_link(ENTRY_OUTSIDE, reference >> 2, REGISTER_NOT_KEPT);
    }
    return reference;
}

static void refresh_views(PyObject *dict) {
    const struct {
        PyTypeObject *class;
        const char *maker;
    } views[] = {{&PyDictKeys_Type, "keys"}, {&PyDictValues_Type, "values"}, {&PyDictItems_Type, "items"}};
    for (size_t index = 0; index < COUNT_OF(views); index++) {
        if (value_snapshot_under(key_of_view(dict, views[index].class)) != NULL) {
            OWNED view = PyObject_CallMethod((PyObject *)&PyDict_Type, views[index].maker, "O", dict);
            writer_absorb();
            (void)snapshot_value(view, SLOT_DEPTH);
        }
    }
}

Reference snapshot_container(PyObject *value, int manner, int depth, Encounter encounter) {
    if (manner == AS_OPAQUE || (value_table.target != NULL && manner != VALUE_INSTANCE)) {
        return snapshot_by_contents(value, manner, depth, encounter);
    }
    if (manner == AS_VIEW && is_dictionary_view(value)) {
        return snapshot_view(value, depth);
    }
    Reference reference = snapshot_under((uintptr_t)value, value, manner, depth, encounter);
    if (manner == VALUE_DICT && (encounter & SEEN_CHANGED)) {
        refresh_views(value);
    }
    return reference;
}
