/* debugger/trace/write/value_snapshots.c: writes down the program's values, as far as the debugger shows them.
 *
 * A *snapshot* is what a recording keeps of one value: a number or a short string whole, an array as its symbol and
 * type, a container as its first items, to a small depth. Making one reads no array's contents and runs none of the
 * program's code. Each snapshot has a number within its scene, by which slots and containers refer to it. The value
 * table finds a snapshot by its key, so that a value met again costs only that number.
 *
 * Under our own translator, the key of a mutable object is its address. A change in place is then written once, and
 * shows wherever the object is held. The writer cannot keep such an object alive, since the program would see it die
 * late, so another object may have come to have that address. Each time that an address turns up, the object is
 * therefore read again, and written if it differs; unless one of the translator's registers keeps it alive.
 *
 * Other translators make new objects for every look at a frame, and change none of the real ones. There the key of a
 * container is a hash of its contents, and equal containers share a snapshot. */
#include "debugger/trace/write/value_snapshots.h"

#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshot.h"

static uintptr_t key_of_slice(const PySliceObject *slice) {
    uint64_t bounds = table_mix(constant_hash(slice->start), constant_hash(slice->stop));
    return (uintptr_t)table_mix(bounds, constant_hash(slice->step)) << 3 | KEY_DEFINITION;
}

static Reference snapshot_slice(PyObject *value) {
    const PySliceObject *slice = (PySliceObject *)value;
    if (register_in_segment(slice->start) || register_in_segment(slice->stop) || register_in_segment(slice->step)) {
        Reference reference = value_snapshot_described(value, true);
        write_link(ENTRY_REGISTER, reference >> 2, REGISTER_NOT_KEPT);
        return reference;
    }
    return is_constant(value) ? value_snapshot_described_once(value, key_of_slice(slice), NULL)
                              : value_snapshot_described(value, false);
}

/* Whether a builtin is bound to nothing that the program could see die, so that keeping it alive is safe. */
static bool is_module_function(PyObject *builtin) {
    PyObject *self = ((PyCFunctionObject *)builtin)->m_self;
    return self == NULL || is_a_module(self);
}

static Reference snapshot_builtin(PyObject *value) {
    if (is_module_function(value)) {
        return value_snapshot_described_once(value, (uintptr_t)value, value);
    }
    const char *name = ((PyCFunctionObject *)value)->m_ml->ml_name;
    return value_snapshot_described_once(value, (uintptr_t)hash_of_bytes(name, strlen(name)) << 3 | KEY_DEFINITION,
                                         NULL);
}

/* Functions of one name share a snapshot. `function` is `value` itself, or the function of a method. */
static Reference snapshot_function(PyObject *value, PyObject *function) {
    PyObject *name = ((PyFunctionObject *)function)->func_qualname;
    return value_snapshot_described_once(value, (uintptr_t)name | (function == value ? KEY_FUNCTION : KEY_METHOD),
                                         name);
}

static Reference snapshot_by_class(PyObject *value, int depth, Encounter encounter) {
    int manner = value_snapshot_of_class(value)->depth;
    switch (manner) {
    case VALUE_ARRAY:
        return snapshot_array(value);
    case AS_PLACEHOLDER:
        return snapshot_placeholder(value);
    case AS_FIXED:
        return value_snapshot_described_once(value, (uintptr_t)value, value);
    case AS_DESCRIBED:
        return value_snapshot_described(value, true);
    default:
        return snapshot_container(value, manner, depth, encounter);
    }
}

static Reference read_value(PyObject *value, int depth, Encounter encounter) {
    PyObject *function = PyMethod_Check(value) ? PyMethod_GET_FUNCTION(value) : value;
    if (PyFunction_Check(function)) {
        return snapshot_function(value, function);
    }
    if (PyUnicode_CheckExact(value)) {
        return snapshot_string(value);
    }
    if (is_builtin_function(value)) {
        return snapshot_builtin(value);
    }
    if (Py_IS_TYPE(value, &PySuper_Type)) { /* The description of a super object depends only on two classes. */
        PyObject *class = referent_at(value, 1), *actual = referent_at(value, 2);
        uintptr_t key = (uintptr_t)table_mix((uintptr_t) class, (uintptr_t)actual) << 3 | KEY_DEFINITION;
        return actual != NULL ? value_snapshot_described_once(value, key, actual)
                              : value_snapshot_described(value, false);
    }
    if (PyBytes_CheckExact(value) && PyBytes_GET_SIZE(value) <= LONGEST_STRING) {
        return value_snapshot_shared(VALUE_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    }
    if (PyBytes_CheckExact(value)) {
        return value_snapshot_described(value, false);
    }
    if (PySlice_Check(value)) {
        return snapshot_slice(value);
    }
    return snapshot_by_class(value, depth, encounter);
}

/* Whether the snapshot under a value's address is sure to be of that value, and to go deep enough. */
static bool still_stands(const ValueSnapshot *snapshot, PyObject *value, int depth) {
    if (snapshot->lasts) {
        return snapshot->depth >= depth;
    }
    return snapshot->kind == VALUE_ARRAY && snapshot->linked_register != 0 &&
           value_table.builder->segment->nodes.items[snapshot->linked_register].object == value;
}

Reference snapshot_value(PyObject *value, int depth) {
    if (value == NULL || value == Py_None) {
        return value == NULL ? REFERENCE_UNBOUND : REFERENCE_NONE;
    }
    if (PyBool_Check(value)) {
        return value == Py_True ? REFERENCE_TRUE : REFERENCE_FALSE;
    }
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) {
        return snapshot_number(value);
    }
    const ValueSnapshot *snapshot = value_snapshot_under((uintptr_t)value);
    if (snapshot != NULL && still_stands(snapshot, value, depth)) {
        return reference_to(snapshot);
    }
    if (slices_unpacked_size() > trace_writer.scene_end + MOST_OVERRUN ||
        value_table.snapshots.count >= MOST_SCENE_VALUES / 2) {
        return REFERENCE_UNKNOWN;
    }
    return read_value(value, depth, SEEN_AGAIN);
}

bool value_snapshot_is_mutable(PyObject *value) {
    const ValueSnapshot *snapshot = value_snapshot_under((uintptr_t)value);
    return snapshot != NULL && snapshot->is_written &&
           (snapshot->kind > VALUE_TUPLE || (snapshot->kind == VALUE_TEXT && !snapshot->lasts));
}

void value_snapshot_refresh(PyObject *value) {
    if (value_snapshot_under((uintptr_t)value) != NULL && !is_atom(value)) {
        (void)read_value(value, SLOT_DEPTH, SEEN_CHANGED);
    }
}

void snapshot_globals(Routine *routine, PyObject *globals) {
    if (value_table.builder !=
        NULL) { /* The dict gets a number, by which the graph's facts on its entries are found. */
        ValueSnapshot *snapshot = value_snapshot_under_or_new((uintptr_t)globals);
        value_snapshot_link(snapshot, globals);
        write_link(ENTRY_NAMESPACE, routine->recorded_as, number_of_snapshot(snapshot));
    }
    FOR_EACH(name, routine->code->co_names) {
        OWNED value = PyDict_Check(globals) ? Py_XNewRef(PyDict_GetItem(globals, name)) : NULL;
        if (value != NULL) {
            writer_learn(name, value, 1);
            Reference key = snapshot_value(name, 0);
            slices_entry(ENTRY_GLOBAL, 3, routine->recorded_as, key, snapshot_value(value, SLOT_DEPTH - 1));
        }
    }
}
