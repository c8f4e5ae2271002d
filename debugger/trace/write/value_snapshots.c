/* debugger/trace/write/value_snapshots.c: writes values down, as far as the debugger shows them. It reads no array's
 * contents, and runs none of the program's code.
 *
 * Under our own translator a summary belongs to an address, so that a change in place shows wherever the object is
 * held. The object cannot be kept alive, so another may have taken its address: each time that it turns up it is read
 * again, and written if it differs, unless a register of the translator's keeps it alive. Other translators make new
 * objects for every look, and change none of the real ones, so there equal contents share a summary. */
#include "debugger/trace/write/value_snapshot.h"

static uintptr_t key_of_slice(const PySliceObject *slice) {
    uint64_t bounds = table_mix(constant_hash(slice->start), constant_hash(slice->stop));
    return (uintptr_t)table_mix(bounds, constant_hash(slice->step)) << 3 | KEY_DEFINITION;
}

static Reference summarise_slice(PyObject *value) {
    const PySliceObject *slice = (PySliceObject *)value;
    if (register_in_segment(slice->start) || register_in_segment(slice->stop) || register_in_segment(slice->step)) {
        Reference reference = summary_described(value, true);
        write_link(ENTRY_REGISTER, reference >> 2, REGISTER_NOT_KEPT);
        return reference;
    }
    return is_constant(value) ? summary_described_once(value, key_of_slice(slice), NULL)
                              : summary_described(value, false);
}

/* Whether it is bound to nothing that the program could see die. */
static bool is_module_function(PyObject *builtin) {
    PyObject *self = ((PyCFunctionObject *)builtin)->m_self;
    return self == NULL || is_a_module(self);
}

static Reference summarise_builtin(PyObject *value) {
    if (is_module_function(value)) {
        return summary_described_once(value, (uintptr_t)value, value);
    }
    const char *name = ((PyCFunctionObject *)value)->m_ml->ml_name;
    return summary_described_once(value, (uintptr_t)hash_of_bytes(name, strlen(name)) << 3 | KEY_DEFINITION, NULL);
}

/* Functions of one name share their summary. `function` is the value itself, or that of a method. */
static Reference summarise_function(PyObject *value, PyObject *function) {
    PyObject *name = ((PyFunctionObject *)function)->func_qualname;
    return summary_described_once(value, (uintptr_t)name | (function == value ? KEY_FUNCTION : KEY_METHOD), name);
}

static Reference summarise_by_class(PyObject *value, int depth, Encounter encounter) {
    int manner = summary_of_class(value)->depth;
    switch (manner) {
    case VALUE_ARRAY:
        return summarise_array(value);
    case AS_PLACEHOLDER:
        return summarise_placeholder(value);
    case AS_FIXED:
        return summary_described_once(value, (uintptr_t)value, value);
    case AS_DESCRIBED:
        return summary_described(value, true);
    default:
        return summarise_container(value, manner, depth, encounter);
    }
}

static Reference read_value(PyObject *value, int depth, Encounter encounter) {
    PyObject *function = PyMethod_Check(value) ? PyMethod_GET_FUNCTION(value) : value;
    if (PyFunction_Check(function)) {
        return summarise_function(value, function);
    }
    if (PyUnicode_CheckExact(value)) {
        return summarise_string(value);
    }
    if (is_builtin_function(value)) {
        return summarise_builtin(value);
    }
    if (Py_IS_TYPE(value, &PySuper_Type)) { /* It shows the names of two classes. */
        PyObject *class = referent_at(value, 1), *actual = referent_at(value, 2);
        uintptr_t key = (uintptr_t)table_mix((uintptr_t) class, (uintptr_t)actual) << 3 | KEY_DEFINITION;
        return actual != NULL ? summary_described_once(value, key, actual) : summary_described(value, false);
    }
    if (PyBytes_CheckExact(value) && PyBytes_GET_SIZE(value) <= LONGEST_STRING) {
        return summary_shared(VALUE_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    }
    if (PyBytes_CheckExact(value)) {
        return summary_described(value, false);
    }
    if (PySlice_Check(value)) {
        return summarise_slice(value);
    }
    return summarise_by_class(value, depth, encounter);
}

/* Whether the summary under a value's address is sure to be of that value, and to go deep enough. */
static bool still_stands(const Summary *summary, PyObject *value, int depth) {
    if (summary->lasts) {
        return summary->depth >= depth;
    }
    return summary->kind == VALUE_ARRAY && summary->linked_register != 0 &&
           heap.recording->segment->nodes.items[summary->linked_register].object == value;
}

Reference summarise(PyObject *value, int depth) {
    if (value == NULL || value == Py_None) {
        return value == NULL ? REFERENCE_UNBOUND : REFERENCE_NONE;
    }
    if (PyBool_Check(value)) {
        return value == Py_True ? REFERENCE_TRUE : REFERENCE_FALSE;
    }
    if (PyLong_CheckExact(value) || PyFloat_CheckExact(value)) {
        return summarise_number(value);
    }
    const Summary *summary = summary_under((uintptr_t)value);
    if (summary != NULL && still_stands(summary, value, depth)) {
        return reference_to(summary);
    }
    if (spool_unpacked_size() > scribe.scene_end + MOST_OVERRUN || heap.summaries.count >= MOST_SCENE_VALUES / 2) {
        return REFERENCE_UNKNOWN;
    }
    return read_value(value, depth, SEEN_AGAIN);
}

bool summary_is_mutable(PyObject *value) {
    const Summary *summary = summary_under((uintptr_t)value);
    return summary != NULL && summary->is_written &&
           (summary->kind > VALUE_TUPLE || (summary->kind == VALUE_TEXT && !summary->lasts));
}

void summary_refresh(PyObject *value) {
    if (summary_under((uintptr_t)value) != NULL && !is_atom(value)) {
        (void)read_value(value, SLOT_DEPTH, SEEN_CHANGED);
    }
}

void summarise_globals(Routine *routine, PyObject *globals) {
    if (heap.recording != NULL) { /* The dict gets a number, by which the graph's facts on its entries are found. */
        Summary *summary = summary_under_or_new((uintptr_t)globals);
        summary_link(summary, globals);
        write_link(ENTRY_NAMESPACE, routine->recorded_as, number_of_summary(summary));
    }
    FOR_EACH(name, routine->code->co_names) {
        OWNED value = PyDict_Check(globals) ? Py_XNewRef(PyDict_GetItem(globals, name)) : NULL;
        if (value != NULL) {
            scribe_learn(name, value, 1);
            Reference key = summarise(name, 0);
            spool_entry(ENTRY_GLOBAL, 3, routine->recorded_as, key, summarise(value, SLOT_DEPTH - 1));
        }
    }
}
