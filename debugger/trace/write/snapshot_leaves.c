/* debugger/trace/write/snapshot_leaves.c: snapshots of values without parts, and of classes. */
#include "debugger/support/pydata.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/value_snapshot.h"
#include "debugger/trace/write/value_snapshots.h"

/* ---- Leaves ---- */

/* Writes a leaf that is keyed by the address of `value`, unless the reader has the same bytes already. */
static Reference own_leaf(PyObject *value, ValueKind kind, const void *bytes, size_t length) {
    uint64_t hash = hash_of_bytes(bytes, length);
    ValueSnapshot *snapshot = value_snapshot_under_or_new((uintptr_t)value);
    bool is_same = snapshot->is_written && snapshot->kind == kind && snapshot->hash == hash;
    snapshot->hash = hash;
    Reference reference = is_same ? reference_to(snapshot) : value_snapshot_write(snapshot, kind, bytes, length);
    value_snapshot_link(snapshot, value);
    return reference;
}

Reference snapshot_text(const char *text) {
    return value_snapshot_shared(VALUE_STRING, text, strnlen(text, LONGEST_STRING));
}

Reference value_snapshot_described(PyObject *value, bool can_change) {
    const char *text = value_describe(NULL, value, DETAIL_BRIEF);
    /* Two long secrets may start alike, so a string whose start shows a secret is masked whole before it is cut. */
    if (writer_mask(view_of(text), TEXT_IS_PROSE).start != text) {
        OWNED masked = secrets_mask_string(value, TEXT_IS_VALUE);
        writer_absorb();
        text = masked ? value_describe(NULL, masked, DETAIL_BRIEF) : text;
    }
    return can_change && value_table.target == NULL ? own_leaf(value, VALUE_TEXT, text, strlen(text))
                                                    : value_snapshot_shared(VALUE_TEXT, text, strlen(text));
}

static ValueSnapshot *lasting_snapshot(uintptr_t key, PyObject *anchor) {
    if (anchor != NULL) {
        snapshots_keep(anchor);
    }
    ValueSnapshot *snapshot = value_snapshot_under_or_new(key);
    snapshot->depth = ANY_DEPTH;
    snapshot->lasts = true;
    return snapshot;
}

/* Writes the description of `value` once in each scene. `key` must decide the description, and stay valid while
 * `anchor` lives, or for ever if that is NULL. */
Reference value_snapshot_described_once(PyObject *value, uintptr_t key, PyObject *anchor) {
    ValueSnapshot *snapshot = value_snapshot_under(key);
    if (snapshot != NULL && snapshot->lasts) {
        return reference_to(snapshot);
    }
    const char *text = value_describe(NULL, value, DETAIL_BRIEF);
    snapshot = lasting_snapshot(key, anchor);
    (void)value_snapshot_write(snapshot, VALUE_TEXT, text, strlen(text));
    if (key == (uintptr_t)value) {
        value_snapshot_link(snapshot, value);
    }
    return reference_to(snapshot);
}

static bool is_symbolic(PyObject *value) {
    return value_table.builder != NULL &&
           node_at(value_table.builder, register_in_segment(value))->kind == NODE_VARIABLE;
}

Reference snapshot_string(PyObject *value) {
    if (is_symbolic(value)) {
        OWNED bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass");
        if (bytes == NULL || PyUnicode_GET_LENGTH(value) > LONGEST_STRING) {
            return value_snapshot_described(value, true);
        }
        return own_leaf(value, VALUE_STRING, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes));
    }
    if (PyUnicode_GET_LENGTH(value) > LONGEST_STRING) {
        return value_snapshot_described(value, false);
    }
    if (!PyUnicode_IS_ASCII(value)) {
        OWNED bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass");
        return bytes ? value_snapshot_shared(VALUE_STRING, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes))
                     : REFERENCE_UNKNOWN;
    }
    if (!PyUnicode_CHECK_INTERNED(value)) {
        return value_snapshot_shared(VALUE_STRING, PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value));
    }
    /* An interned string is mostly a name, which turns up again and again. Keyed by address, it needs no hashing. */
    return value_snapshot_write(lasting_snapshot((uintptr_t)value, value), VALUE_STRING, PyUnicode_DATA(value),
                                PyUnicode_GET_LENGTH(value));
}

/* Starts `value_table.words` with a field: the value's symbol, if it has one. */
static void format_symbol(PyObject *value, Register number) {
    TextBuffer *buffer = &value_table.buffer;
    const Node *node = number == 0 ? NULL : node_at(value_table.builder, number);
    Target *target = value_table.target;
    OWNED symbol = target && target->type->symbol ? target->type->symbol(target, value) : NULL;
    if (target != NULL) {
        writer_absorb();
    }
    buffer->text.length = 0;
    format_into(buffer, symbol != NULL && PyUnicode_Check(symbol) ? "  %U" : "  ", symbol);
    if (node != NULL && (node->is_array || node->kind == NODE_VARIABLE)) {
        format_register(buffer, number);
    }
    if (buffer->text.length >= 2) { /* The field's length always takes two bytes, for which the spaces made room. */
        buffer->text.length = Py_MIN(buffer->text.length, (size_t)LONGEST_ROW_FIELD);
        buffer->text.bytes[0] = (char)((buffer->text.length - 1) | 128);
        buffer->text.bytes[1] = (char)((buffer->text.length - 1) >> 7);
    }
}

/* Whether an adapter has a symbol for a number. CPython's shared integers are by far the most, and can have none. */
static bool has_adapters_symbol(PyObject *value, long long integer) {
    Target *target = value_table.target;
    OWNED shared = target != NULL && PyLong_CheckExact(value) ? PyLong_FromLongLong(integer) : NULL;
    OWNED symbol =
        shared != NULL && shared != value && target->type->symbol ? target->type->symbol(target, value) : NULL;
    if (shared != NULL) {
        writer_absorb();
    }
    return symbol != NULL && symbol != Py_None;
}

Reference snapshot_number(PyObject *value) {
    int overflow = 0;
    long long integer = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    Register number = register_in_segment(value);
    if (is_symbolic(value) || has_adapters_symbol(value, integer)) {
        OWNED text = PyFloat_CheckExact(value) ? PyObject_Repr(value) : PyNumber_ToBase(value, 16);
        format_symbol(value, number);
        format_into(&value_table.buffer, text ? "%U" : "", text);
        return own_leaf(value, VALUE_SYMBOLIC, value_table.buffer.text.bytes,
                        Py_MIN(value_table.buffer.text.length, (size_t)LONGEST_INTEGER));
    }
    if (PyFloat_CheckExact(value)) {
        uint64_t bits;
        memcpy(&bits, &((PyFloatObject *)value)->ob_fval, sizeof bits);
        bits = little_endian(bits);
        return value_table.target ? value_snapshot_shared(VALUE_FLOAT, &bits, sizeof bits)
                                  : own_leaf(value, VALUE_FLOAT, &bits, sizeof bits);
    }
    if (overflow == 0 && zigzag(integer) >> 62 == 0 && number == 0) {
        return zigzag(integer) << 2 | REFERS_TO_INTEGER;
    }
    OWNED text = PyNumber_ToBase(value, 16);
    if (text == NULL || PyUnicode_GET_LENGTH(text) > LONGEST_INTEGER / 4) {
        return value_snapshot_described(value, false);
    }
    if (number != 0) { /* An id(), which differs from call to call. */
        return own_leaf(value, VALUE_INTEGER, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text));
    }
    return value_snapshot_shared(VALUE_INTEGER, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text));
}

/* An array's dtype and shape. While the executor retraces a replay, a result that has died is an empty placeholder, so
 * they come from its statement. */
static PyObject *metadata_of(PyObject *array, Register number) {
    const Node *node = number != 0 && is_retracing(value_table.builder) ? node_at(value_table.builder, number) : NULL;
    if (node != NULL && node->from_statement) {
        const Segment *segment = value_table.builder->segment;
        for (uint32_t index = segment->parts.count; index-- > segment->statements.items[node->maker].first_part;) {
            if (segment->parts.items[index].metadata != NULL && segment->parts.items[index].number == number) {
                return Py_NewRef(segment->parts.items[index].metadata);
            }
        }
    }
    return array_metadata(array);
}

Reference snapshot_array(PyObject *value) {
    Register number = register_in_segment(value);
    OWNED metadata = metadata_of(value, number);
    if (value_table.target != NULL) {
        snapshots_keep(value);
    }
    format_symbol(value, number);
    format_metadata(&value_table.buffer, metadata, 0, 0);
    return own_leaf(value, VALUE_ARRAY, value_table.buffer.text.bytes,
                    Py_MIN(value_table.buffer.text.length, 2UL * LONGEST_ROW_FIELD));
}

/* The snapshot of an adapter's placeholder. If an array's type has symbolic sizes, the sizes of this call follow it. */
Reference snapshot_placeholder(PyObject *value) {
    OWNED attributes = PyObject_GenericGetDict(value, NULL);
    PyErr_Clear();
    PyObject *shape = attributes && PyDict_GET_SIZE(attributes) > 0 ? field(attributes, "shape") : NULL;
    const char *text = PyUnicode_IS_ASCII(value) ? PyUnicode_DATA(value) : bytes_of(value), *type = strstr(text, ": ");
    if (shape == NULL) {
        return value_snapshot_shared(VALUE_TEXT, text, strnlen(text, LONGEST_STRING));
    }
    static Buffer fields;
    fields.length = 0;
    field_put_bytes(&fields, text, type ? type - text : 0);
    buffer_add(&fields, type ? type + 2 : text);
    if (strpbrk(strchr(fields.bytes + 1, '[') ? strchr(fields.bytes + 1, '[') : "", "su~?") != NULL) {
        FOR_EACH(size, shape) {
            buffer_format(&fields, "\n%ld", PyLong_CheckExact(size) ? number_of(size) : -1);
        }
    }
    return value_snapshot_shared(VALUE_ARRAY, fields.bytes, Py_MIN(fields.length, 2UL * LONGEST_ROW_FIELD));
}

/* ---- Classes ---- */

static bool is_listed(const char *name, const char *const *names, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (strcmp(name, names[index]) == 0) {
            return true;
        }
    }
    return false;
}

/* How to snapshot the instances of `type`. A repr is asked for only where it is known to be short, to show no other
 * object, and not to change unseen as an iterator's does. */
static int manner_by_name(PyTypeObject *type) {
    static const char *const fixed[] = {"ellipsis",
                                        "NotImplementedType",
                                        "method_descriptor",
                                        "wrapper_descriptor",
                                        "getset_descriptor",
                                        "member_descriptor",
                                        "module",
                                        "code",
                                        "Enum",
                                        "Flag"};
    static const char *const shown[] = {
        "range",      "complex",     "bytearray",          "generator",      "decimal.Decimal",
        "Fraction",   "PurePath",    "datetime.date",      "datetime.time",  "datetime.timedelta",
        "re.Pattern", "numpy.ufunc", "types.GenericAlias", "types.UnionType"};
    static const char *const views[] = {"collections.deque", "dict_keys", "dict_values", "dict_items"};
    if (is_listed(type->tp_name, views, COUNT_OF(views))) {
        return AS_VIEW;
    }
    FOR_EACH(base, type->tp_mro) {
        const char *name = ((PyTypeObject *)base)->tp_name;
        if (is_listed(name, fixed, COUNT_OF(fixed)) || is_listed(name, shown, COUNT_OF(shown))) {
            return is_listed(name, fixed, COUNT_OF(fixed)) ? AS_FIXED : AS_DESCRIBED;
        }
    }
    bool has_dict = type->tp_dictoffset != 0 || (type->tp_flags & Py_TPFLAGS_MANAGED_DICT);
    return has_dict ? VALUE_INSTANCE : AS_OPAQUE;
}

/* See Excerpt in python/sotdb/adapters/_common.py. */
static bool is_excerpt(PyObject *value) {
    OWNED class =
        value_table.target && PyTuple_Check(value) ? python_attribute("sotdb.adapters._common", "Excerpt") : NULL;
    writer_absorb();
    return class == (PyObject *)Py_TYPE(value);
}

static int manner_of(PyObject *value) {
    Nature nature = library_nature(Py_TYPE(value));
    const struct {
        bool applies;
        int manner;
    } manners[] = {
        {target_is_placeholder(value), AS_PLACEHOLDER},
        {is_excerpt(value), AS_EXCERPT},
        {PyTuple_Check(value), VALUE_TUPLE},
        {PyList_Check(value), VALUE_LIST},
        {PySet_Check(value), VALUE_SET},
        {PyFrozenSet_Check(value), VALUE_FROZEN_SET},
        {PyDict_Check(value), VALUE_DICT},
        {PyExceptionInstance_Check(value), VALUE_EXCEPTION},
        {PyCell_Check(value), VALUE_CELL},
        {nature == NATURE_ARRAY, VALUE_ARRAY},
        {nature == NATURE_VALUE || PyType_Check(value), AS_FIXED},
    };
    for (size_t index = 0; index < COUNT_OF(manners); index++) {
        if (manners[index].applies) {
            return manners[index].manner;
        }
    }
    int manner = manner_by_name(Py_TYPE(value));
    return manner != AS_FIXED && extends_an_atom(value) ? AS_DESCRIBED : manner;
}

/* An exception's class is written with the names of its bases, for `catch exception`. */
ValueSnapshot *value_snapshot_of_class(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    ValueSnapshot *snapshot = value_snapshot_under((uintptr_t)type | KEY_CLASS);
    if (snapshot != NULL) {
        return snapshot;
    }
    int manner = manner_of(value);
    Buffer names = {0};
    FOR_EACH(base, type->tp_mro) {
        if (names.length == 0 || (manner == VALUE_EXCEPTION && base != (PyObject *)&PyBaseObject_Type)) {
            const char *name = ((PyTypeObject *)base)->tp_name, *dot = strrchr(name, '.');
            buffer_add(&names, names.length > 0 ? "\n" : "");
            buffer_add(&names, dot ? dot + 1 : name);
        }
    }
    snapshots_keep((PyObject *)type);
    snapshot = value_snapshot_under_or_new((uintptr_t)type | KEY_CLASS);
    snapshot->depth = (int8_t)manner;
    (void)value_snapshot_write(snapshot, VALUE_STRING, names.bytes, Py_MIN(names.length, (size_t)LONGEST_STRING));
    free(names.bytes);
    return snapshot;
}
