/* debugger/recording/summaries.c: writes values down, as far as the debugger shows them. It reads no array's contents,
 * and runs none of the program's code.
 *
 * Under our own translator a summary belongs to an address, so that a change in place shows wherever the object is
 * held. The object cannot be kept alive, so another may have taken its address: each time that it turns up it is read
 * again, and written if it differs, unless a register of the translator's or a dict's version proves it the same. Other
 * translators make new objects for every look, and change none of the real ones, so there equal contents share a
 * summary. */
#include "debugger/recording/summary.h"

static uintptr_t key_of_slice(const PySliceObject *slice) {
    uint64_t bounds = table_mix(constant_hash(slice->start), constant_hash(slice->stop));
    return (uintptr_t)table_mix(bounds, constant_hash(slice->step)) << 3 | KEY_DEFINITION;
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

/* `place` is the place_of_key() of its address. */
static Py_NO_INLINE Reference summarise_other(PyObject *value, uint32_t *place, int depth, Encounter encounter) {
    if (is_builtin_function(value)) {
        return summarise_builtin(value);
    }
    if (Py_IS_TYPE(value, &PySuper_Type)) { /* It shows the names of two classes. */
        PyObject *class = referent_at(value, 1), *actual = referent_at(value, 2);
        uintptr_t key = (uintptr_t)table_mix((uintptr_t) class, (uintptr_t)actual) << 3 | KEY_DEFINITION;
        return actual != NULL ? summary_described_once(value, key, actual) : summary_described(value, false);
    }
    if (PyBytes_CheckExact(value)) {
        return PyBytes_GET_SIZE(value) > LONGEST_STRING
                   ? summary_described(value, false)
                   : shared_leaf(VALUE_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    }
    if (PySlice_Check(value)) {
        return is_constant(value) ? summary_described_once(value, key_of_slice((PySliceObject *)value), NULL)
                                  : summary_described(value, false);
    }
    uint32_t count = heap.count;
    int manner = summary_of_class(value)->depth;
    place = heap.count == count ? place : place_of_key((uintptr_t)value);
    switch (manner) {
    case VALUE_ARRAY:
        return summarise_array(value);
    case AS_PLACEHOLDER:
        return summarise_placeholder(value);
    case AS_FIXED:
        return summary_described_once(value, (uintptr_t)value, value);
    case AS_DESCRIBED:
        heap.restless++;
        return summary_described(value, true);
    case AS_OPAQUE:
        return summarise_opaque(value);
    case AS_VIEW:
        heap.restless++;
        return heap.target == NULL && is_dictionary_view(value)
                   ? summarise_view(value, depth)
                   : summarise_container(value, place, manner, depth, encounter);
    case VALUE_DICT:
        return summarise_dict(value, place, depth, encounter);
    default:
        return summarise_container(value, place, manner, depth, encounter);
    }
}

/* For a value that the scene has no room for. */
static Reference leave_out(void) {
    heap.restless++;
    heap.shallow++;
    return REFERENCE_UNKNOWN;
}

static Py_NO_INLINE Reference summarise_unproven(PyObject *value, uint32_t *place, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (summaries_are_full()) {
        return leave_out();
    }
    return type == &PyDict_Type || type == &PyODict_Type ? summarise_dict(value, place, depth, SEEN_AGAIN)
           : type == &PyTuple_Type   ? summarise_container(value, place, VALUE_TUPLE, depth, SEEN_AGAIN)
           : type == &PyList_Type    ? summarise_container(value, place, VALUE_LIST, depth, SEEN_AGAIN)
           : type == &PyCell_Type    ? summarise_cell(value, place, depth)
           : type == &PyUnicode_Type ? summarise_string(value)
                                     : summarise_other(value, place, depth, SEEN_AGAIN);
}

static inline bool is_in_its_register(PyObject *value, const Summary *summary) {
    return summary->kind == VALUE_ARRAY && summary->witness != 0 &&
           heap.recording->segment->nodes.items[summary->witness].object == value;
}

static inline Py_ALWAYS_INLINE Reference summarise_by_its_address(PyObject *value, int depth) {
    uint32_t *place = place_of_key((uintptr_t)value);
    if (*place == 0) {
        return summarise_unproven(value, place, depth);
    }
    const Summary *summary = &heap.summaries[*place - 1];
    Reference reference = reference_to(*place - 1);
    if (summary->proven_depth >= Py_MAX(depth, SLOT_DEPTH)) {
        return known_value_note(value, reference);
    }
    if (summary->proven_depth >= depth) {
        heap.shallow++;
        return reference;
    }
    return is_in_its_register(value, summary) ? reference : summarise_unproven(value, place, depth);
}

/* For an exact dict or OrderedDict. One that nothing else holds has no register. */
static Py_NO_INLINE Reference summarise_empty(PyObject *value, int depth) {
    Register number = heap.shares_empties && Py_REFCNT(value) > 1 ? register_in_segment(value) : 0;
    if (number != 0) { /* One that has only just been read is most likely not read again. */
        Reference reference = summarise_outside_empty(value);
        return number + 1U == heap.recording->segment->nodes.count ? reference : known_value_note(value, reference);
    }
    return summarise_by_its_address(value, depth);
}

/* `function` is the value itself, or that of a method. */
static Py_NO_INLINE Reference summarise_function(PyObject *value, PyObject *function) {
    uintptr_t key = key_of_function(function, function == value ? KEY_FUNCTION : KEY_METHOD);
    if (summaries_are_full() && summary_under(key) == NULL) {
        return leave_out();
    }
    Reference reference = summary_described_once(value, key, ((PyFunctionObject *)function)->func_qualname);
    return function == value && register_in_segment(value) != 0 ? known_value_note(value, reference) : reference;
}

Reference summarise_object(PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (type == &PyLong_Type || type == &PyFloat_Type) {
        return summarise_number(value);
    }
    if (value == Py_None || type == &PyBool_Type) {
        return known_value_note(value, value == Py_None   ? REFERENCE_NONE
                                       : value == Py_True ? REFERENCE_TRUE
                                                          : REFERENCE_FALSE);
    }
    if ((type == &PyODict_Type || type == &PyDict_Type) && PyDict_GET_SIZE(value) == 0) {
        return summarise_empty(value, depth);
    }
    PyObject *function = type == &PyMethod_Type ? PyMethod_GET_FUNCTION(value) : value;
    return PyFunction_Check(function) ? summarise_function(value, function) : summarise_by_its_address(value, depth);
}

bool summary_is_mutable(PyObject *value) {
    const Summary *summary = summary_under((uintptr_t)value);
    return summary != NULL &&
           (summary->kind > VALUE_TUPLE || (summary->kind == VALUE_TEXT && summary->proven_depth == NO_DEPTH));
}

void summary_refresh(PyObject *value) {
    uint32_t *place = place_of_key((uintptr_t)value);
    if (*place == 0) {
        return;
    }
    if (heap.summaries[*place - 1].is_vouched && heap.summaries[*place - 1].kind != VALUE_ARRAY) {
        summaries_withdraw_vouchers(); /* It is the segment's own, or that would have been done. */
    }
    if (PyDict_CheckExact(value)) {
        (void)summarise_dict(value, place, SLOT_DEPTH, SEEN_CHANGED);
    } else if (PyCell_Check(value)) {
        (void)summarise_cell(value, place, SLOT_DEPTH);
    } else if (!is_atom(value)) {
        (void)summarise_other(value, place, SLOT_DEPTH, SEEN_CHANGED);
    }
}

void summarise_globals(Routine *routine, PyObject *globals) {
    FOR_EACH(name, routine->code->co_names) {
        OWNED value = PyDict_Check(globals) ? Py_XNewRef(PyDict_GetItem(globals, name)) : NULL;
        if (value != NULL) {
            Reference key = summarise(name, 0);
            spool_entry(ENTRY_GLOBAL, 3, routine->recorded_as, key, summarise(value, SLOT_DEPTH - 1));
        }
    }
}
