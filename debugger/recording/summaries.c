/* debugger/recording/summaries.c: writes values down, as far as the debugger shows them. It reads no array's contents,
 * and runs none of the program's code.
 *
 * Under our own translator a summary belongs to an address, so that a change in place shows wherever the object is
 * held. The object cannot be kept alive, so another may have taken its address: each time that it turns up it is read
 * again and what differs is written, unless the translator has it in a register, which proves it the same. Other
 * translators make new objects for every look, and change none of the real ones, so there equal contents share a
 * summary. */
#include "debugger/recording/summary.h"

static uint64_t hash_of_slice(const PySliceObject *slice) {
    return table_mix(table_mix(constant_hash(slice->start), constant_hash(slice->stop)), constant_hash(slice->step));
}

static Reference summarise_other(PyObject *value, int depth) {
    PyObject *function = PyMethod_Check(value) ? PyMethod_GET_FUNCTION(value) : value;
    if (PyFunction_Check(function)) {
        PyObject *name = ((PyFunctionObject *)function)->func_qualname;
        return summary_described_once(value, (uintptr_t)name | (function == value ? KEY_FUNCTION : KEY_METHOD), name);
    }
    if (is_builtin_function(value)) {
        const char *name = ((PyCFunctionObject *)value)->m_ml->ml_name;
        return summary_described_once(value, (uintptr_t)hash_of_bytes(name, strlen(name)) << 3 | KEY_DEFINITION, NULL);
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
    if (PySlice_Check(value) && is_constant(value)) {
        return summary_described_once(value, (uintptr_t)hash_of_slice((PySliceObject *)value) << 3 | KEY_DEFINITION,
                                      NULL);
    }
    uint32_t class = number_of_summary(summary_of_class(value));
    int manner = heap.summaries[class].depth;
    switch (manner) {
    case VALUE_ARRAY:
        return summarise_array(value);
    case AS_PLACEHOLDER:
        return summarise_placeholder(value);
    case AS_FIXED:
        return summary_described_once(value, (uintptr_t)value, value);
    case AS_DESCRIBED:
        return summary_described(value, true);
    case AS_OPAQUE: {
        Summary *summary = summary_under_or_new((uintptr_t)Py_TYPE(value) | KEY_OPAQUE);
        if (!summary->is_written) {
            Contents contents;
            contents.kind = VALUE_INSTANCE;
            contents.class = reference_to(class);
            contents.length = contents.count = 0;
            write_container(summary, &contents);
        }
        return reference_to(number_of_summary(summary));
    }
    default:
        return summarise_container(value, manner, depth, SEEN_AGAIN);
    }
}

static Py_NO_INLINE Reference summarise_afresh(PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (spool_size() > scribe.scene_end + MOST_OVERRUN || heap.count >= MOST_SCENE_VALUES / 2) {
        return REFERENCE_UNKNOWN;
    }
    return type == &PyUnicode_Type ? summarise_string(value)
           : type == &PyTuple_Type ? summarise_tuple(value, depth)
           : type == &PyDict_Type  ? summarise_container(value, VALUE_DICT, depth, SEEN_AGAIN)
           : type == &PyCell_Type  ? summarise_container(value, VALUE_CELL, depth, SEEN_AGAIN)
                                   : summarise_other(value, depth);
}

/* The key under which a value's summary is, if it has one. Functions of one name share theirs. */
static inline uintptr_t key_of(PyObject *value) {
    return PyFunction_Check(value) ? (uintptr_t)((PyFunctionObject *)value)->func_qualname | KEY_FUNCTION
                                   : (uintptr_t)value;
}

Reference summarise_object(PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (type == &PyLong_Type || type == &PyFloat_Type) {
        return summarise_number(value);
    }
    const Summary *known = summary_under(key_of(value));
    if (known == NULL || known->type != type) {
        return summarise_afresh(value, depth);
    }
    bool is_proven =
        known->proof != 0 && known->depth >= depth && (known->proof < 0 || known->proof == register_in_segment(value));
    /* Whichever empty dict now has this address, it is no different. */
    bool is_as_empty = type == &PyDict_Type && known->kind == VALUE_DICT && known->contents == 0 &&
                       PyDict_GET_SIZE(value) == 0 && known->depth >= depth;
    return is_proven || is_as_empty ? reference_to(number_of_summary(known)) : summarise_afresh(value, depth);
}

bool summary_is_mutable(PyObject *value) {
    const Summary *summary = summary_under((uintptr_t)value);
    return summary != NULL && summary->type == Py_TYPE(value) && summary->kind != VALUE_TUPLE &&
           (summary->kind > VALUE_TUPLE || (summary->kind == VALUE_TEXT && summary->proof == 0));
}

void summary_refresh(PyObject *value) {
    const Summary *summary = summary_under((uintptr_t)value);
    if (summary == NULL || summary->type != Py_TYPE(value)) {
        return;
    }
    if (summary->kind >= VALUE_TUPLE) {
        int depth = summary->depth;
        (void)summarise_container(value, summary_of_class(value)->depth, Py_MAX(depth, 1), SEEN_CHANGED);
    } else if (summary->kind == VALUE_ARRAY || summary->kind == VALUE_TEXT) {
        (void)summarise_other(value, SLOT_DEPTH);
    }
}

bool summaries_lack_globals(Routine *routine) {
    return summary_under((uintptr_t)routine->recorded_as << 3 | KEY_GLOBALS) == NULL;
}

void summarise_globals(Routine *routine, PyObject *globals) {
    (void)summary_under_or_new((uintptr_t)routine->recorded_as << 3 | KEY_GLOBALS);
    FOR_EACH(name, routine->code->co_names) {
        OWNED value = PyDict_Check(globals) ? Py_XNewRef(PyDict_GetItem(globals, name)) : NULL;
        if (value != NULL) {
            Reference key = summarise(name, 0);
            spool_entry(ENTRY_GLOBAL, 3, routine->recorded_as, key, summarise(value, SLOT_DEPTH - 1));
        }
    }
}
