/* debugger/recording/summaries.c: writes values down, as far as the debugger shows them. It reads no array's contents,
 * and runs none of the program's code.
 *
 * Under our own translator a summary belongs to an address, so that a change in place shows wherever the object is
 * held. The object cannot be kept alive, so another may have taken its address: each time that it turns up it is read
 * again and what differs is written, unless the translator has it in a register, which proves it the same. Other
 * translators make new objects for every look, and change none of the real ones, so there equal contents share a
 * summary. */
#include "debugger/recording/writer.h"

#include "debugger/values.h"
#include "translator/inspect.h"

enum {
    MOST_ITEMS = 100, /* As many as `print` shows. */
    MOST_NESTED_ITEMS = 16,
    LONGEST_STRING = 1000,
    LONGEST_INTEGER = 4096, /* In bits. */
    LEAST_TABLE = 1024,
    MOST_CHANGES = 3, /* With more, the whole container is written again. */
    /* Once a scene is this far past its end, values are no longer followed. */
    MOST_OVERRUN = 2 << 20,
};

/* Added to an address to make a key of another sort. */
enum { KEY_CLASS = 1, KEY_FUNCTION, KEY_METHOD, KEY_DEFINITION, KEY_OPAQUE, KEY_GLOBALS, KEY_CONTENTS };

/* How the instances of a class are summarised, besides the kinds of container. */
enum { AS_DESCRIBED = VALUE_KIND_COUNT, AS_FIXED, AS_OPAQUE, AS_VIEW, AS_PLACEHOLDER };

typedef struct {
    uintptr_t key;
    PyTypeObject *type;              /* Only compared. */
    uint64_t contents;               /* The hash of a leaf, or the length of a container. */
    uint32_t first, count, capacity; /* Its items, in `items`. */
    Register proof;
    uint8_t kind, depth;
    bool is_written;
} Summary;

static struct {
    const Recording *recording;
    Target *target;
    Summary *summaries;
    uint32_t count, capacity;
    uint32_t *table, mask; /* One more than a summary's number, or 0. */
    Slot *items;
    uint32_t item_count, item_capacity;
    PyObject *kept; /* A list of the objects whose addresses are keys for good. */
    Words words;
} heap;

static inline Reference reference_to(uint32_t number) {
    return (Reference)number << 2 | REFERS_TO_VALUE;
}

/* ---- The table ---- */

static inline uint32_t *place_of_key(uintptr_t key) {
    uint32_t index = (uint32_t)((uint64_t)key * 0x9E3779B97F4A7C15U >> 36) & heap.mask;
    while (heap.table[index] != 0 && heap.summaries[heap.table[index] - 1].key != key) {
        index = (index + 1) & heap.mask;
    }
    return &heap.table[index];
}

/* Pointers to summaries last only until the next is added. */
static inline Summary *find(uintptr_t key) {
    uint32_t found = *place_of_key(key);
    return found == 0 ? NULL : &heap.summaries[found - 1];
}

static inline uint32_t number_of_summary(const Summary *summary) {
    return (uint32_t)(summary - heap.summaries);
}

static void resize_table(uint32_t size) {
    free(heap.table);
    heap.table = allocate(size, sizeof *heap.table);
    heap.mask = size - 1;
    for (uint32_t number = 0; number < heap.count; number++) {
        *place_of_key(heap.summaries[number].key) = number + 1;
    }
}

static Summary *find_or_add(uintptr_t key) {
    uint32_t *place = place_of_key(key);
    if (*place != 0) {
        return &heap.summaries[*place - 1];
    }
    if (heap.count == heap.capacity) {
        heap.capacity = 2 * heap.capacity + LEAST_TABLE;
        heap.summaries = reallocate(heap.summaries, heap.capacity, sizeof(Summary));
    }
    heap.summaries[heap.count] = (Summary){key};
    *place = ++heap.count;
    if (heap.count > heap.mask / 2) {
        resize_table(4 * (heap.mask + 1));
    }
    return &heap.summaries[heap.count - 1];
}

static void keep(PyObject *object) {
    heap.kept = heap.kept ? heap.kept : PyList_New(0);
    if (heap.kept == NULL || PyList_Append(heap.kept, object) < 0) {
        Py_INCREF(object);
        PyErr_Clear();
    }
}

void summaries_begin(const Recording *recording, Target *target) {
    heap.recording = recording;
    heap.target = target;
    heap.words.segment = recording ? recording->segment : NULL;
    heap.words.referable = UINT32_MAX;
    if (heap.table == NULL) {
        resize_table(LEAST_TABLE);
    }
}

void summaries_end(void) {
    uint32_t count = heap.count;
    heap.count = heap.item_count = 0;
    heap.recording = NULL;
    if (count > 0 && count < heap.mask / 32 && heap.mask >= LEAST_TABLE) {
        resize_table(LEAST_TABLE);
    } else if (count > 0) {
        memset(heap.table, 0, (heap.mask + 1UL) * sizeof *heap.table);
    }
    Py_CLEAR(heap.kept);
}

static inline Register register_in_segment(PyObject *value) {
    return heap.recording == NULL ? 0 : register_of(heap.recording, value);
}

/* ---- Leaves ---- */

static Reference write_leaf(Summary *summary, ValueKind kind, const void *bytes, size_t length) {
    uint8_t *at = put_number(spool_begin_entry(ENTRY_VALUE, length + 1 + LONGEST_NUMBER), number_of_summary(summary));
    *at++ = summary->kind = kind;
    summary->is_written = true;
    summary->count = 0;
    if (length > 0) {
        memcpy(at, bytes, length);
    }
    spool_end_entry(at + length);
    return reference_to(number_of_summary(summary));
}

/* One that is known by what it says, and so never changes. */
static Reference shared_leaf(ValueKind kind, const void *bytes, size_t length) {
    Summary *summary = find_or_add((uintptr_t)(hash_of_bytes(bytes, length) + kind) << 3 | KEY_CONTENTS);
    return summary->is_written ? reference_to(number_of_summary(summary)) : write_leaf(summary, kind, bytes, length);
}

/* One that belongs to the address of `value`, and is written again if it has changed. */
static Reference own_leaf(PyObject *value, ValueKind kind, const void *bytes, size_t length) {
    uint64_t hash = length == sizeof hash ? load_word(bytes) : hash_of_bytes(bytes, length);
    Summary *summary = find_or_add((uintptr_t)value);
    bool is_same = summary->is_written && summary->kind == kind && summary->contents == hash;
    summary->type = Py_TYPE(value);
    summary->contents = hash;
    summary->proof = 0;
    return is_same ? reference_to(number_of_summary(summary)) : write_leaf(summary, kind, bytes, length);
}

Reference summarise_text(const char *text) {
    return shared_leaf(VALUE_STRING, text, strnlen(text, LONGEST_STRING));
}

static Reference described(PyObject *value, bool can_change) {
    const char *text = value_describe(NULL, value, DETAIL_BRIEF);
    return can_change && heap.target == NULL ? own_leaf(value, VALUE_TEXT, text, strlen(text))
                                             : shared_leaf(VALUE_TEXT, text, strlen(text));
}

/* The description of `value` is decided by `key`, which lasts as long as `anchor` does, or for ever if that is NULL. */
static Reference described_once(PyObject *value, uintptr_t key, PyObject *anchor) {
    Summary *summary = find(key);
    if (summary != NULL && (anchor != value || (summary->proof < 0 && summary->is_written))) {
        return reference_to(number_of_summary(summary));
    }
    char quick[128];
    PyObject *name =
        PyFunction_Check(value) && PyUnicode_IS_ASCII(anchor) && PyUnicode_GET_LENGTH(anchor) < 100 ? anchor : NULL;
    if (name != NULL) { /* The commonest, as value_describe() words it. */
        memcpy(stpcpy(stpcpy(quick, "<function "), PyUnicode_DATA(name)), ">", 2);
    }
    const char *text = name != NULL ? quick : value_describe(NULL, value, DETAIL_BRIEF);
    if (anchor != NULL) {
        keep(anchor);
    }
    summary = find_or_add(key);
    summary->proof = -1;
    summary->type = Py_TYPE(value);
    summary->depth = UINT8_MAX;
    return write_leaf(summary, VALUE_TEXT, text, strlen(text));
}

static Reference summarise_string(PyObject *value) {
    if (PyUnicode_GET_LENGTH(value) > LONGEST_STRING) {
        return described(value, false);
    }
    if (!PyUnicode_IS_ASCII(value)) {
        OWNED bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogatepass");
        return bytes ? shared_leaf(VALUE_STRING, PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)) : REFERENCE_UNKNOWN;
    }
    return shared_leaf(VALUE_STRING, PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value));
}

/* Starts `heap.words` with a field: the value's symbol, if it has one. */
static void spell_symbol(PyObject *value, Register number) {
    Words *words = &heap.words;
    const Node *node = number == 0 ? NULL : node_at(heap.recording, number);
    OWNED symbol = heap.target && heap.target->type->symbol ? heap.target->type->symbol(heap.target, value) : NULL;
    scribe_absorb();
    words->length = 0;
    spell(words, symbol != NULL && PyUnicode_Check(symbol) ? "  %U" : "  ", symbol);
    if (node != NULL && (node->is_array || node->kind == NODE_VARIABLE)) {
        spell_register(words, number);
    }
    if (words->length >= 2) { /* Its length always takes two bytes. */
        words->length = Py_MIN(words->length, (size_t)LONGEST_ROW_FIELD);
        words->bytes[0] = (char)((words->length - 1) | 128);
        words->bytes[1] = (char)((words->length - 1) >> 7);
    }
}

static Reference summarise_number(PyObject *value) {
    int overflow = 0;
    long long integer = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    Register number = heap.recording && heap.recording->recorder.has_variables ? register_in_segment(value) : 0;
    if (number != 0 && node_at(heap.recording, number)->kind == NODE_VARIABLE) {
        OWNED text = PyFloat_CheckExact(value) ? PyObject_Repr(value) : PyNumber_ToBase(value, 16);
        spell_symbol(value, number);
        spell(&heap.words, text ? "%U" : "", text);
        return own_leaf(value, VALUE_SYMBOLIC, heap.words.bytes, Py_MIN(heap.words.length, (size_t)LONGEST_INTEGER));
    }
    if (PyFloat_CheckExact(value)) {
        uint64_t bits;
        memcpy(&bits, &((PyFloatObject *)value)->ob_fval, sizeof bits);
        bits = little_endian(bits);
        return heap.target ? shared_leaf(VALUE_FLOAT, &bits, sizeof bits)
                           : own_leaf(value, VALUE_FLOAT, &bits, sizeof bits);
    }
    if (overflow == 0 && zigzag(integer) >> 62 == 0) {
        return zigzag(integer) << 2 | REFERS_TO_INTEGER;
    }
    OWNED text = PyNumber_ToBase(value, 16);
    return text == NULL || PyUnicode_GET_LENGTH(text) > LONGEST_INTEGER / 4
               ? described(value, false)
               : shared_leaf(VALUE_INTEGER, PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text));
}

static Reference summarise_array(PyObject *value) {
    Register number = register_in_segment(value);
    OWNED metadata = array_metadata(value);
    spell_symbol(value, number);
    spell_metadata(&heap.words, metadata, 0, 0);
    Reference reference =
        own_leaf(value, VALUE_ARRAY, heap.words.bytes, Py_MIN(heap.words.length, 2UL * LONGEST_ROW_FIELD));
    heap.summaries[reference >> 2].proof = number;
    heap.summaries[reference >> 2].depth = UINT8_MAX;
    if (heap.target != NULL) {
        keep(value);
    }
    return reference;
}

/* An adapter's array has its sizes on this call after its type, in which they may be symbols. */
static Reference summarise_placeholder(PyObject *value) {
    OWNED attributes = PyObject_GenericGetDict(value, NULL);
    PyErr_Clear();
    PyObject *shape = attributes && PyDict_GET_SIZE(attributes) > 0 ? field(attributes, "shape") : NULL;
    const char *text = PyUnicode_IS_ASCII(value) ? PyUnicode_DATA(value) : bytes_of(value), *type = strstr(text, ": ");
    if (shape == NULL) {
        return shared_leaf(VALUE_TEXT, text, strnlen(text, LONGEST_STRING));
    }
    static Buffer fields;
    fields.length = 0;
    field_put_bytes(&fields, text, type ? type - text : 0);
    buffer_add(&fields, type ? type + 2 : text);
    if (strpbrk(strchr(fields.bytes + 1, '[') ? strchr(fields.bytes + 1, '[') : "", "s~?") != NULL) {
        FOR_EACH(size, shape) {
            buffer_format(&fields, "\n%ld", PyLong_CheckExact(size) ? number_of(size) : -1);
        }
    }
    return shared_leaf(VALUE_ARRAY, fields.bytes, Py_MIN(fields.length, 2UL * LONGEST_ROW_FIELD));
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

/* A repr is asked for only where it is known to be short, and to show no other object. */
static int manner_by_name(PyTypeObject *type) {
    static const char *const fixed[] = {"ellipsis", "NotImplementedType", "method_descriptor", "module", "code", "Enum",
                                        "Flag"};
    static const char *const shown[] = {"range",
                                        "complex",
                                        "bytearray",
                                        "generator",
                                        "decimal.Decimal",
                                        "Fraction",
                                        "PurePath",
                                        "datetime.date",
                                        "datetime.time",
                                        "datetime.timedelta",
                                        "re.Pattern",
                                        "itertools.count",
                                        "wrapper_descriptor",
                                        "getset_descriptor",
                                        "member_descriptor",
                                        "numpy.ufunc",
                                        "types.GenericAlias",
                                        "types.UnionType"};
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

static int manner_of(PyObject *value) {
    Nature nature = library_nature(Py_TYPE(value));
    return target_is_placeholder(value)       ? AS_PLACEHOLDER
           : PyTuple_Check(value)             ? VALUE_TUPLE
           : PyList_Check(value)              ? VALUE_LIST
           : PySet_Check(value)               ? VALUE_SET
           : PyFrozenSet_Check(value)         ? VALUE_FROZEN_SET
           : PyDict_Check(value)              ? VALUE_DICT
           : PyExceptionInstance_Check(value) ? VALUE_EXCEPTION
           : PyCell_Check(value)              ? VALUE_CELL
           : nature == NATURE_ARRAY           ? VALUE_ARRAY
           : nature == NATURE_VALUE           ? AS_FIXED
           : PyType_Check(value)              ? AS_FIXED
           : extends_an_atom(value)           ? (manner_by_name(Py_TYPE(value)) == AS_FIXED ? AS_FIXED : AS_DESCRIBED)
                                              : manner_by_name(Py_TYPE(value));
}

/* The summary of a class is its name, and its `depth` is the manner of its instances. An exception's class has the
 * names of its bases too, for `catch exception`. */
static Summary *class_of(PyObject *value) {
    PyTypeObject *type = Py_TYPE(value);
    Summary *summary = find((uintptr_t)type | KEY_CLASS);
    if (summary != NULL) {
        return summary;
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
    keep((PyObject *)type);
    summary = find_or_add((uintptr_t)type | KEY_CLASS);
    summary->depth = (uint8_t)manner;
    (void)write_leaf(summary, VALUE_STRING, names.bytes, Py_MIN(names.length, (size_t)LONGEST_STRING));
    free(names.bytes);
    return summary;
}

/* ---- Containers ---- */

typedef struct {
    ValueKind kind;
    Reference class;
    uint64_t length;
    uint32_t count;
    Slot items[2 * MOST_ITEMS]; /* Each object is owned, or NULL. */
} Contents;

static void add_item(Contents *contents, PyObject *item) {
    contents->items[contents->count++].object = item;
}

static void read_iterated(Contents *contents, PyObject *iterator, uint32_t limit, bool are_pairs) {
    PyObject *item;
    for (uint32_t index = 0; iterator != NULL && index < limit && (item = PyIter_Next(iterator)) != NULL; index++) {
        add_item(contents, are_pairs ? Py_XNewRef(item_at(item, 0)) : Py_NewRef(item));
        if (are_pairs) {
            add_item(contents, Py_XNewRef(item_at(item, 1)));
        }
        Py_DECREF(item);
    }
    Py_XDECREF(iterator);
    scribe_absorb();
}

static void read_sequence(Contents *contents, PyObject *sequence, uint32_t limit) {
    contents->length = (uint64_t)length_of(sequence);
    for (uint32_t index = 0; index < Py_MIN(contents->length, limit); index++) {
        add_item(contents, Py_XNewRef(item_at(sequence, index)));
    }
}

/* An OrderedDict keeps an order of its own, and finds it by looking each key up. */
static bool has_plain_keys(PyObject *dict) {
    PyObject *key;
    for (Py_ssize_t position = 0, seen = 0; seen <= MOST_ITEMS && PyDict_Next(dict, &position, &key, NULL); seen++) {
        if (seen == MOST_ITEMS || !is_atom(key)) {
            return false;
        }
    }
    return true;
}

static void read_dict(Contents *contents, PyObject *dict, uint32_t limit) {
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    if (contents->length > 1 && limit > 0 && PyODict_Check(dict) && has_plain_keys(dict)) {
        OWNED items = PyObject_CallMethod((PyObject *)&PyODict_Type, "items", "O", dict);
        read_iterated(contents, items ? PyObject_GetIter(items) : NULL, limit, true);
        return;
    }
    PyObject *key, *item;
    for (Py_ssize_t position = 0;
         contents->count < 2 * Py_MIN(limit, contents->length) && PyDict_Next(dict, &position, &key, &item);) {
        add_item(contents, Py_NewRef(key));
        add_item(contents, Py_NewRef(item));
    }
}

/* Private fields that hold an empty dict or set are left out: each layer of a model has a dozen, for its hooks. */
static void read_fields(Contents *contents, PyObject *dict) {
    contents->kind = VALUE_DICT;
    contents->count = 0;
    contents->length = (uint64_t)PyDict_GET_SIZE(dict);
    PyObject *key, *item;
    for (Py_ssize_t position = 0; contents->count < 2 * MOST_ITEMS && PyDict_Next(dict, &position, &key, &item);) {
        bool is_empty =
            PyDict_Check(item) ? PyDict_GET_SIZE(item) == 0 : PySet_CheckExact(item) && PySet_GET_SIZE(item) == 0;
        if (!is_empty || !PyUnicode_CheckExact(key) || PyUnicode_READ_CHAR(key, 0) != '_') {
            add_item(contents, Py_NewRef(key));
            add_item(contents, Py_NewRef(item));
        }
    }
}

static void read_contents(Contents *contents, PyObject *value, int manner, uint32_t limit) {
    contents->kind = manner == AS_VIEW ? VALUE_LIST : manner;
    contents->count = 0;
    contents->length = 1;
    if (manner == VALUE_TUPLE || manner == VALUE_LIST || manner == VALUE_EXCEPTION) {
        read_sequence(contents, manner == VALUE_EXCEPTION ? ((PyBaseExceptionObject *)value)->args : value, limit);
    } else if (manner == VALUE_DICT) {
        read_dict(contents, value, limit);
    } else if (manner == VALUE_SET || manner == VALUE_FROZEN_SET || manner == AS_VIEW) {
        PyTypeObject *base = manner == AS_VIEW ? Py_TYPE(value) : &PyFrozenSet_Type;
        contents->length = (uint64_t)base->tp_as_sequence->sq_length(value);
        read_iterated(contents, limit > 0 && contents->length > 0 ? base->tp_iter(value) : NULL, limit, false);
    } else if (manner == VALUE_CELL && limit > 0) {
        add_item(contents, Py_XNewRef(PyCell_GET(value)));
    } else if (limit > 0) {
        add_item(contents, PyObject_GenericGetDict(value, NULL));
        PyErr_Clear();
    }
}

static void write_container(Summary *summary, const Contents *contents) {
    uint8_t *at = spool_begin_entry(ENTRY_VALUE, (contents->count + 4UL) * LONGEST_NUMBER);
    at = put_number(at, number_of_summary(summary));
    *at++ = summary->kind = contents->kind;
    at = put_number(put_number(at, contents->class), contents->length);
    for (uint32_t index = 0; index < contents->count; index++) {
        at = put_number(at, contents->items[index].reference);
    }
    spool_end_entry(at);
    summary->is_written = true;
}

static void write_changes(Summary *summary, const Contents *contents, bool is_same_object) {

    uint32_t changed[MOST_CHANGES + 1], count = is_same_object && contents->count >= summary->count ? 0 : UINT8_MAX;
    for (uint32_t index = 0; index < contents->count && count <= MOST_CHANGES; index++) {
        if (index >= summary->count ||
            heap.items[summary->first + index].reference != contents->items[index].reference) {
            changed[count++] = index;
        }
    }
    if (count > MOST_CHANGES) {
        write_container(summary, contents);
        return;
    }
    for (uint32_t index = 0; index < count; index++) {
        spool_entry(ENTRY_ITEM, 3, number_of_summary(summary), changed[index],
                    contents->items[changed[index]].reference);
    }
    if (summary->contents != contents->length) {
        spool_entry(ENTRY_LENGTH, 2, number_of_summary(summary), contents->length, 0);
    }
}

static void remember_items(Summary *summary, const Contents *contents) {
    if (contents->count > summary->capacity) {
        summary->capacity = summary->capacity == 0 ? contents->count : 2 * contents->count;
        summary->first = heap.item_count;
        if ((heap.item_count += summary->capacity) > heap.item_capacity) {
            heap.item_capacity = 2 * heap.item_count;
            heap.items = reallocate(heap.items, heap.item_capacity, sizeof(Slot));
        }
    }
    for (uint32_t index = 0; index < contents->count; index++) {
        heap.items[summary->first + index] = contents->items[index];
    }
    summary->count = contents->count;
    summary->contents = contents->length;
}

static Reference shared_container(const Contents *contents) {
    uint64_t hash = table_mix(table_mix(contents->kind, contents->class), contents->length);
    for (uint32_t index = 0; index < contents->count; index++) {
        hash = table_mix(hash, contents->items[index].reference);
    }
    Summary *summary = find_or_add((uintptr_t)hash << 3 | KEY_CONTENTS);
    if (!summary->is_written) {
        write_container(summary, contents);
    }
    return reference_to(number_of_summary(summary));
}

static bool is_summary_of(const Summary *summary, PyObject *value) {
    return summary != NULL && summary->type == Py_TYPE(value) && summary->kind >= VALUE_TUPLE;
}

static bool has_same_items(const Summary *summary, const Contents *contents) {
    bool is_same = summary->contents == contents->length && summary->count == contents->count;
    for (uint32_t index = 0; is_same && index < contents->count; index++) {
        is_same = heap.items[summary->first + index].object == contents->items[index].object;
    }
    return is_same;
}

/* What is known of a container that has turned up. */
typedef unsigned Occasion;
enum {
    SEEN_AGAIN = 0,   /* It may be another object than the one that had this address. */
    SEEN_FIELDS = 1,  /* It is an instance's dictionary. */
    SEEN_CHANGED = 2, /* It is the same object, and so is each item that has kept its place. */
};

static Reference summarise_container(PyObject *value, int manner, int depth, Occasion occasion);

static void summarise_items(Contents *contents, const Summary *known, int depth, Occasion occasion) {
    uint32_t first = known ? known->first : 0, trusted = known && (occasion & SEEN_CHANGED) ? known->count : 0;
    for (uint32_t index = 0; index < contents->count; index++) {
        Slot *item = &contents->items[index];
        if (contents->kind == VALUE_INSTANCE && item->object != NULL && PyDict_CheckExact(item->object)) {
            bool is_same = trusted > 0 && heap.items[first].object == item->object;
            item->reference =
                summarise_container(item->object, VALUE_DICT, depth, SEEN_FIELDS | (is_same ? SEEN_CHANGED : 0));
        } else if (index < trusted && heap.items[first + index].object == item->object) {
            item->reference = heap.items[first + index].reference;
        } else {
            bool is_passed_on = contents->kind == VALUE_CELL && item->object != NULL && !PyCell_Check(item->object);
            item->reference = summarise(item->object, is_passed_on ? depth : depth - 1);
        }
    }
}

static void release_items(Contents *contents) {
    for (uint32_t index = 0; index < contents->count; index++) {
        Py_XDECREF(contents->items[index].object);
    }
}

/* What is known of a container is never given up because it has turned up deeper inside another. */
static Reference summarise_container(PyObject *value, int manner, int depth, Occasion occasion) {
    bool is_shared = heap.target != NULL && manner != VALUE_INSTANCE;
    bool is_exact =
        PyTuple_CheckExact(value) || PyList_CheckExact(value) || PyDict_CheckExact(value) || PySet_CheckExact(value);
    Contents contents;
    contents.class = is_exact ? REFERENCE_UNBOUND : reference_to(number_of_summary(class_of(value)));
    Summary *known = is_shared ? NULL : find((uintptr_t)value);
    known = is_summary_of(known, value) ? known : NULL;
    uint32_t limit = depth <= 0 ? 0 : depth >= SLOT_DEPTH ? MOST_ITEMS : MOST_NESTED_ITEMS;
    uint32_t had = known == NULL ? 0 : known->count / (manner == VALUE_DICT ? 2 : 1);
    bool had_all = known != NULL && known->depth > 0 && (occasion & SEEN_CHANGED) && had == known->contents;
    if (occasion & SEEN_FIELDS) {
        read_fields(&contents, value);
    } else {
        read_contents(&contents, value, manner, had_all ? MOST_ITEMS : Py_MAX(limit, had));
    }
    if (depth <= 0 && known != NULL) {
        bool is_same = has_same_items(known, &contents);
        release_items(&contents);
        contents.count = 0;
        if (is_same) {
            return reference_to(number_of_summary(known));
        }
    }
    summarise_items(&contents, known, depth, occasion);
    Reference reference = is_shared ? shared_container(&contents) : 0;
    if (!is_shared) {
        Summary *summary = find_or_add((uintptr_t)value);
        bool was_known = is_summary_of(summary, value);
        write_changes(summary, &contents, was_known);
        remember_items(summary, &contents);
        Register proof = heap.target != NULL ? -1 : register_in_segment(value);
        summary->type = Py_TYPE(value);
        summary->depth = (uint8_t)Py_MAX(depth, 0);
        summary->proof = proof;
        reference = reference_to(number_of_summary(summary));
        if (heap.target != NULL && !was_known) {
            keep(value);
        }
    }
    release_items(&contents);
    return reference;
}

/* ---- Values ---- */

static Reference summarise_other(PyObject *value, int depth) {
    PyObject *function = PyMethod_Check(value) ? PyMethod_GET_FUNCTION(value) : value;
    if (PyFunction_Check(function)) {
        PyObject *name = ((PyFunctionObject *)function)->func_qualname;
        return described_once(value, (uintptr_t)name | (function == value ? KEY_FUNCTION : KEY_METHOD), name);
    }
    if (is_builtin_function(value)) {
        const char *name = ((PyCFunctionObject *)value)->m_ml->ml_name;
        return described_once(value, (uintptr_t)hash_of_bytes(name, strlen(name)) << 3 | KEY_DEFINITION, NULL);
    }
    if (Py_IS_TYPE(value, &PySuper_Type)) { /* It shows the names of two classes. */
        PyObject *class = referent_at(value, 1), *actual = referent_at(value, 2);
        uintptr_t key = (uintptr_t)table_mix((uintptr_t) class, (uintptr_t)actual) << 3 | KEY_DEFINITION;
        return actual != NULL ? described_once(value, key, actual) : described(value, false);
    }
    if (PyBytes_CheckExact(value)) {
        return PyBytes_GET_SIZE(value) > LONGEST_STRING
                   ? described(value, false)
                   : shared_leaf(VALUE_BYTES, PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value));
    }
    if (PySlice_Check(value) && is_constant(value)) {
        return described(value, false);
    }
    uint32_t class = number_of_summary(class_of(value));
    int manner = heap.summaries[class].depth;
    switch (manner) {
    case VALUE_ARRAY:
        return summarise_array(value);
    case AS_PLACEHOLDER:
        return summarise_placeholder(value);
    case AS_FIXED:
        return described_once(value, (uintptr_t)value, value);
    case AS_DESCRIBED:
        return described(value, true);
    case AS_OPAQUE: {
        Summary *summary = find_or_add((uintptr_t)Py_TYPE(value) | KEY_OPAQUE);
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

Reference summarise_object(PyObject *value, int depth) {
    PyTypeObject *type = Py_TYPE(value);
    if (type == &PyLong_Type || type == &PyFloat_Type) {
        return summarise_number(value);
    }
    if (type == &PyBool_Type) {
        return value == Py_True ? REFERENCE_TRUE : REFERENCE_FALSE;
    }
    if (spool_size() > scribe.scene_end + MOST_OVERRUN || heap.count >= MOST_SCENE_VALUES / 2) {
        return REFERENCE_UNKNOWN;
    }
    if (type == &PyUnicode_Type) {
        return summarise_string(value);
    }
    const Summary *known = type == &PyFunction_Type ? NULL : find((uintptr_t)value);
    if (known != NULL && known->proof != 0 && known->type == type && known->depth >= depth &&
        (known->proof < 0 || known->proof == register_in_segment(value))) {
        return reference_to(number_of_summary(known));
    }
    return type == &PyTuple_Type  ? summarise_container(value, VALUE_TUPLE, depth, SEEN_AGAIN)
           : type == &PyDict_Type ? summarise_container(value, VALUE_DICT, depth, SEEN_AGAIN)
                                  : summarise_other(value, depth);
}

bool summary_is_mutable(PyObject *value) {
    const Summary *summary = find((uintptr_t)value);
    return summary != NULL && summary->type == Py_TYPE(value) && summary->kind != VALUE_TUPLE &&
           (summary->kind > VALUE_TUPLE || (summary->kind == VALUE_TEXT && summary->proof == 0));
}

void summary_refresh(PyObject *value) {
    const Summary *summary = find((uintptr_t)value);
    if (summary == NULL || summary->type != Py_TYPE(value)) {
        return;
    }
    if (summary->kind >= VALUE_TUPLE) {
        int depth = summary->depth;
        (void)summarise_container(value, class_of(value)->depth, Py_MAX(depth, 1), SEEN_CHANGED);
    } else if (summary->kind == VALUE_ARRAY || summary->kind == VALUE_TEXT) {
        (void)summarise_other(value, SLOT_DEPTH);
    }
}

bool summaries_lack_globals(Routine *routine) {
    return find((uintptr_t)routine->recorded_as << 3 | KEY_GLOBALS) == NULL;
}

void summarise_globals(Routine *routine, PyObject *globals) {
    (void)find_or_add((uintptr_t)routine->recorded_as << 3 | KEY_GLOBALS);
    FOR_EACH(name, routine->code->co_names) {
        OWNED value = PyDict_Check(globals) ? Py_XNewRef(PyDict_GetItem(globals, name)) : NULL;
        if (value != NULL) {
            Reference key = summarise(name, 0);
            spool_entry(ENTRY_GLOBAL, 3, routine->recorded_as, key, summarise(value, SLOT_DEPTH - 1));
        }
    }
}
