/* debugger/support/secrets/data.c: masks strings, and the plain data that reports and graphs are made of. */
#include "debugger/support/pydata.h"
#include "debugger/support/secrets/parts.h"

enum { DEEPEST_DATA = 16 };

/* Fields that are never masked: they name code or kinds, and readers look things up by them. */
static const char *const keys_of_names[] = {"file", "function", "event", "reason", "translator", "signature"};

static bool is_key(PyObject *key, const char *name) {
    return PyUnicode_Check(key) && PyUnicode_CompareWithASCIIString(key, name) == 0;
}

static bool holds_a_name(PyObject *key) {
    for (size_t index = 0; index < COUNT_OF(keys_of_names); index++) {
        if (is_key(key, keys_of_names[index])) {
            return true;
        }
    }
    return false;
}

PyObject *string_of_masked(StringView text) {
    return PyUnicode_DecodeUTF8(text.length > 0 ? text.start : "", (Py_ssize_t)text.length, "surrogateescape");
}

PyObject *secrets_mask_string(PyObject *string, TextKind kind) {
    OWNED holder = NULL;
    Buffer storage = {0};
    StringView text = bytes_in(string, &holder), masked = secrets_mask(text, kind, &storage);
    if (masked.start == text.start) {
        free(storage.bytes);
        return Py_XNewRef(string);
    }
    PyObject *copy = PyUnicode_Check(string) ? string_of_masked(masked)
                                             : PyBytes_FromStringAndSize(masked.start, (Py_ssize_t)masked.length);
    free(storage.bytes);
    return copy;
}

PyObject *secrets_mask_arguments(PyObject *words) {
    learn_arguments(words);
    OWNED masked = PyList_New(0);
    FOR_EACH(word, words) {
        if (list_add(masked, secrets_mask_string(word, TEXT_IS_VALUE)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(masked);
}

void secrets_learn_change(PyObject *name, PyObject *old_value, PyObject *new_value) {
    PyObject *const sides[] = {old_value, new_value};
    OWNED holder = NULL;
    StringView source = bytes_in(name, &holder);
    for (size_t side = 0; source.start != NULL && side < COUNT_OF(sides); side++) {
        OWNED value_holder = NULL;
        StringView value = bytes_in(sides[side], &value_holder);
        if (value.start != NULL) {
            Buffer comparison = {0};
            buffer_add_view(&comparison, source);
            buffer_add(&comparison, " == ");
            buffer_add_view(&comparison, value);
            secrets_learn_text(view_in(&comparison), TEXT_IS_PROSE);
            free(comparison.bytes);
        }
    }
}

static void learn_data(PyObject *data, int depth) {
    if (PyUnicode_Check(data)) {
        OWNED holder = NULL;
        secrets_learn_text(bytes_in(data, &holder), TEXT_IS_PROSE);
    } else if (PyDict_Check(data) && depth < DEEPEST_DATA) {
        secrets_learn_change(field(data, "source"), field(data, "old"), field(data, "new"));
        PyObject *key, *value;
        for (Py_ssize_t position = 0; PyDict_Next(data, &position, &key, &value);) {
            if (PyUnicode_Check(value) ? !holds_a_name(key) : value != Py_None) {
                learn_data(value, depth + 1);
            }
        }
    } else if (depth < DEEPEST_DATA) {
        FOR_EACH(item, data) {
            learn_data(item, depth + 1);
        }
    }
}

void secrets_learn_data(PyObject *data) {
    if (data != NULL) {
        learn_data(data, 0);
    }
}

PyObject *secrets_mask_statement_string(PyObject *line) {
    OWNED holder = NULL;
    OWNED masked = secrets_mask_statement(bytes_in(line, &holder));
    return Py_XNewRef(masked && PyUnicode_Compare(masked, line) == 0 ? line : masked);
}

static PyObject *mask_data(PyObject *data, int depth);

static PyObject *mask_entry(PyObject *key, PyObject *value, int depth) {
    if (PyUnicode_Check(value) && (is_key(key, "statement") || is_key(key, "identity"))) { /* Parts of a signature. */
        return secrets_mask_statement_string(value);
    }
    return PyUnicode_Check(value) && holds_a_name(key) ? Py_NewRef(value) : mask_data(value, depth + 1);
}

static PyObject *mask_dict(PyObject *dict, int depth) {
    OWNED copy = NULL;
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        OWNED masked = mask_entry(key, value, depth);
        if (masked != value && copy == NULL) {
            copy = masked ? PyDict_Copy(dict) : NULL;
        }
        if (masked != value && (masked == NULL || copy == NULL || PyDict_SetItem(copy, key, masked) < 0)) {
            return NULL;
        }
    }
    return Py_NewRef(copy ? copy : dict);
}

static PyObject *mask_sequence(PyObject *sequence, int depth) {
    OWNED copy = NULL;
    for (Py_ssize_t index = 0; index < length_of(sequence); index++) {
        OWNED masked = mask_data(item_at(sequence, index), depth + 1);
        if (masked == item_at(sequence, index)) {
            continue;
        }
        if (masked == NULL || (copy == NULL && (copy = PySequence_List(sequence)) == NULL)) {
            return NULL;
        }
        (void)PyList_SetItem(copy, index, Py_NewRef(masked));
    }
    return copy && PyTuple_Check(sequence) ? PyList_AsTuple(copy) : Py_NewRef(copy ? copy : sequence);
}

static PyObject *mask_data(PyObject *data, int depth) {
    if (PyUnicode_Check(data) || depth >= DEEPEST_DATA) {
        return secrets_mask_string(data, TEXT_IS_PROSE);
    }
    return PyDict_Check(data) ? mask_dict(data, depth) : mask_sequence(data, depth);
}

PyObject *secrets_mask_data(PyObject *data) {
    secrets_learn_data(data);
    return data ? mask_data(data, 0) : NULL;
}
