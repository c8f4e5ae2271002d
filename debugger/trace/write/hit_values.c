/* debugger/trace/write/hit_values.c: writes the record of a cache hit. A hit runs no instructions, so its record refers
 * to those of the call that made the graph, and adds the values in which the two calls differ.
 * debugger/trace/read/hits.c reads them. */
#include "debugger/support/pydata.h"
#include "debugger/trace/write/follow_native.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/stream.h"

enum { LONGEST_KEPT_TEXT = 1000 };

static struct {
    /* A graph's number -> {the register of each array: the (dtype, shape) that its scenes show, or None if the graph
     * does not check them}. */
    PyObject *arrays;
    uint32_t generation; /* Of the stream that the graph numbers belong to. */
} followed;

/* ---- The call that is written in full ---- */

static int note_array(PyObject *arrays, Register number, PyObject *metadata) {
    OWNED key = PyLong_FromLong(number);
    bool has_shape = metadata != NULL && PyTuple_Check(PyTuple_GET_ITEM(metadata, 1));
    return key ? PyDict_SetItem(arrays, key, has_shape ? metadata : Py_None) : -1;
}

static PyObject *arrays_of(const Segment *segment) {
    OWNED arrays = PyDict_New();
    int status = arrays ? 0 : -1;
    for (uint32_t index = 0; status == 0 && index < segment->guards.count; index++) {
        const Guard *guard = &segment->guards.items[index];
        if (guard->check == CHECK_ARRAY) {
            status = note_array(arrays, guard->owner, guard->expected);
        } else if (segment->nodes.items[guard->target].is_array) {
            status = note_array(arrays, guard->target, NULL);
        }
    }
    for (uint32_t index = 0; status == 0 && index < segment->parts.count; index++) {
        const Part *part = &segment->parts.items[index];
        status = part->kind == PART_ARRAY ? note_array(arrays, part->number, part->metadata) : 0;
    }
    return status == 0 ? Py_NewRef(arrays) : NULL;
}

void hits_note_graph(uint64_t graph, const Segment *segment) {
    if (followed.arrays == NULL || followed.generation != trace_writer.generation) {
        Py_XSETREF(followed.arrays, PyDict_New());
        followed.generation = trace_writer.generation;
    }
    OWNED number = PyLong_FromUnsignedLongLong(graph);
    OWNED arrays = number && followed.arrays ? arrays_of(segment) : NULL;
    if (arrays != NULL) {
        (void)PyDict_SetItem(followed.arrays, number, arrays);
    }
    writer_absorb();
}

/* ---- A hit's values ---- */

static void begin_value(HitValues *values, HitValueKind kind, uint32_t number, const TextBuffer *symbol) {
    values->count++;
    field_put_number(&values->fields, (uint64_t)number << 2 | kind);
    field_put_bytes(&values->fields, symbol ? symbol->text.bytes : NULL, symbol ? symbol->text.length : 0);
}

static bool is_plain_scalar(PyObject *value) {
    return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value);
}

/* Adds a scalar as text. The field is NULL for a NULL value, or for one that is too long. */
static void put_scalar(HitValues *values, PyObject *value) {
    OWNED text = NULL;
    if (value != NULL && PyUnicode_CheckExact(value)) {
        OWNED shown = writer_masks() ? secrets_mask_string(value, TEXT_IS_VALUE) : Py_NewRef(value);
        text = shown ? PyUnicode_FromFormat("'%U", shown) : NULL;
    } else if (value != NULL && is_plain_scalar(value)) {
        text = PyLong_CheckExact(value) ? PyNumber_ToBase(value, 16) : PyObject_Repr(value);
    }
    field_put_string(&values->fields, text && PyUnicode_GET_LENGTH(text) <= LONGEST_KEPT_TEXT ? text : NULL);
    writer_absorb();
}

/* A plain scalar is kept whole, an array as its type, and an instance of the program's as its class. */
static void add_slot(HitValues *values, uint32_t origin, PyObject *value) {
    if (value == NULL || is_plain_scalar(value)) {
        begin_value(values, HIT_SLOT, origin, NULL);
        put_scalar(values, value);
        return;
    }
    bool is_array = library_nature(Py_TYPE(value)) == NATURE_ARRAY;
    if (is_array || !class_is_frozen(Py_TYPE(value))) {
        TextBuffer buffer = {0};
        format_into(&buffer, is_array ? "[%V" : "<%V>", is_array ? value : (PyObject *)Py_TYPE(value));
        begin_value(values, HIT_SLOT, origin, NULL);
        field_put_bytes(&values->fields, buffer.text.bytes, buffer.text.length);
        free(buffer.text.bytes);
    }
}

void hits_note_entry(OpenTranslation *ongoing) {
    const Frame *innermost = ((Translation *)ongoing->target.handle)->executor.frame;
    bool is_first = innermost->caller == NULL && innermost->current == 0;
    HitValues *values = &ongoing->hit_values;
    values->count = values->fields.length = 0;
    for (const Frame *frame = innermost; frame != NULL; frame = frame->caller) {
        for (int slot = SLOT_FIRST_LOCAL; !frame->code->hidden && slot < frame->top; slot++) {
            if (slot_may_differ(frame, slot, is_first)) {
                add_slot(values, origin_of(frame->depth, slot), frame->slots[slot]);
            }
        }
    }
}

static void begin_register(HitValues *values, HitValueKind kind, TextBuffer *buffer, Register number) {
    buffer->text.length = 0;
    format_register(buffer, number);
    begin_value(values, kind, number, buffer);
}

/* Adds an array's type, as in `float32[2,3]`. `dtype` and `shape` are NULL if unknown; `rank` then counts the sizes. */
static void put_type(HitValues *values, TextBuffer *buffer, PyObject *dtype, PyObject *shape, Py_ssize_t rank) {
    buffer->text.length = 0;
    if (dtype != NULL) {
        format_dtype(buffer, dtype);
    }
    format_into(buffer, dtype != NULL ? "[" : "?[");
    for (Py_ssize_t index = 0; index < (shape ? length_of(shape) : rank); index++) {
        format_into(buffer, index > 0 ? "," : "");
        format_into(buffer, shape ? "%V" : "?", item_at(shape, index));
    }
    format_into(buffer, "]");
    field_put_bytes(&values->fields, buffer->text.bytes, buffer->text.length);
}

static void add_arrays(HitValues *values, TextBuffer *buffer, PyObject *arrays, PyObject *given,
                       bool missing_are_alike) {
    PyObject *number, *metadata;
    for (Py_ssize_t position = 0; PyDict_Next(arrays, &position, &number, &metadata);) {
        PyObject *dtype = item_at(metadata, 0), *old = item_at(metadata, 1), *shape = PyDict_GetItem(given, number);
        if (old != NULL && (shape ? PyObject_RichCompareBool(old, shape, Py_EQ) == 1 : missing_are_alike)) {
            continue;
        }
        begin_register(values, HIT_ARRAY, buffer, (Register)number_of(number));
        if (old != NULL) {
            put_type(values, buffer, dtype, old, 0);
        } else {
            field_put_text(&values->fields, "");
        }
        put_type(values, buffer, dtype, shape, old ? length_of(old) : 1);
    }
}

/* Adds the symbolic scalars. The inputs come first, so that a string made from a secret is masked too. */
static void add_scalars(HitValues *values, TextBuffer *buffer, PyObject *given) {
    PyObject *number, *value;
    for (Py_ssize_t position = 0; PyDict_Next(given, &position, &number, &value);) {
        const Node *node = &buffer->segment->nodes.items[number_of(number)];
        if (node->kind != NODE_VARIABLE) {
            continue;
        }
        OWNED source =
            PyUnicode_Check(value) && !node->from_statement ? source_text(buffer->segment, node->maker) : NULL;
        writer_learn(source, value, 0);
        begin_register(values, HIT_SCALAR, buffer, (Register)number_of(number));
        put_scalar(values, value);
    }
}

void hits_write(OpenTranslation *ongoing, uint64_t graph, const Segment *segment, PyObject *given) {
    OWNED number =
        followed.arrays && followed.generation == trace_writer.generation ? PyLong_FromUnsignedLongLong(graph) : NULL;
    PyObject *arrays = number ? PyDict_GetItem(followed.arrays, number) : NULL;
    if (arrays != NULL) {
        /* A backend's compiled code keeps its intermediate arrays to itself. */
        bool has_backend = ((Translation *)ongoing->target.handle)->captured->options.backend != NULL;
        TextBuffer buffer = {segment, .referable = UINT32_MAX};
        add_scalars(&ongoing->hit_values, &buffer, given);
        add_arrays(&ongoing->hit_values, &buffer, arrays, given, has_backend && segment->scalar_symbols == 0);
        free(buffer.text.bytes);
    }
    writer_absorb();
    write_hit(ongoing, graph, arrays ? &ongoing->hit_values : NULL);
}
