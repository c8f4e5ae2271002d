/* debugger/recording/stand_ins.c: makes objects out of the summaries of values, for expressions to read and for the
 * debugger to show. Their classes are in python/sotdb/_recorded.py. */
#include "debugger/recording/reader.h"

#include "debugger/recording/masking.h"
#include "translator/constants.h"

/* Deeper than `print` shows. */
enum { DEEPEST_STAND_IN = 5 };

typedef struct {
    Playback *playback;
    const Scene *scene;
    const Moment *moment;
} Maker;

static PyObject *make(const Maker *maker, Reference reference, int depth);

void stand_ins_forget(Playback *playback) {
    if (playback->stand_ins != NULL) {
        Py_CLEAR(playback->stand_ins);
        Py_CLEAR(playback->symbols);
    }
}

static PyObject *not_recorded(void) {
    return call_python("sotdb._recorded", "Shown", "s", "<not recorded>");
}

static PyObject *take_symbol(const Maker *maker, Bytes *bytes) {
    Bytes text = take_field(bytes);
    Playback *playback = maker->playback;
    uint32_t piece = playback->cursor.piece;
    return bytes_left(text) == 0
               ? Py_NewRef(Py_None)
               : graph_expand(playback, playback->pieces.items[piece].graph, piece, maker->moment->offset, text);
}

/* Steals `value`. */
static PyObject *named(const Maker *maker, PyObject *value, PyObject *symbol) {
    OWNED owned = value;
    OWNED address = owned ? PyLong_FromVoidPtr(owned) : NULL;
    OWNED entry = address ? PyTuple_Pack(2, symbol, owned) : NULL;
    return entry && PyDict_SetItem(maker->playback->symbols, address, entry) == 0 ? Py_NewRef(owned) : NULL;
}

static PyObject *make_symbolic(const Maker *maker, Bytes bytes, bool is_array) {
    OWNED symbol = take_symbol(maker, &bytes);
    OWNED text = symbol ? string_of_bytes(bytes) : NULL;
    if (text == NULL) {
        return NULL;
    }
    if (is_array) {
        return named(maker, call_python("sotdb._recorded", "array", "OO", symbol, text), symbol);
    }
    OWNED number = call_python("sotdb._recorded", "number", "O", text);
    return number && can_vary(number) && !PyUnicode_Check(number) ? named(maker, twin_of(number), symbol)
                                                                  : Py_XNewRef(number);
}

static PyObject *make_leaf(const Maker *maker, ValueKind kind, Bytes bytes) {
    if (maker->playback->hides_secrets) {
        Buffer storage = {0};
        Slice masked = mask_leaf(kind, slice_of_bytes(bytes), &storage);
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
        return make_symbolic(maker, bytes, kind == VALUE_ARRAY);
    default:
        return call_python("sotdb._recorded", kind == VALUE_INTEGER ? "number" : "Shown", "N", string_of_bytes(bytes));
    }
}

static PyObject *make_container(const Maker *maker, const uint64_t *cells, int depth) {
    static const char *const kinds[] = {
        [VALUE_TUPLE] = "tuple", [VALUE_LIST] = "list",         [VALUE_SET] = "set",   [VALUE_FROZEN_SET] = "frozenset",
        [VALUE_DICT] = "dict",   [VALUE_INSTANCE] = "instance", [VALUE_CELL] = "cell", [VALUE_EXCEPTION] = "exception"};
    ValueKind kind = (ValueKind)cells[CELL_KIND];
    OWNED items = PyList_New(0);
    for (uint64_t index = 0; depth > 0 && kind != VALUE_CELL && index < cells[CELL_COUNT]; index++) {
        const uint64_t *item = scene_value(maker->scene, cells[CELL_ITEMS + index]);
        bool is_fields = kind == VALUE_INSTANCE && item != NULL && item[CELL_KIND] == VALUE_DICT;
        if (list_add(items, make(maker, cells[CELL_ITEMS + index], is_fields ? depth : depth - 1)) < 0) {
            return NULL;
        }
    }
    OWNED entries = kind == VALUE_DICT && maker->playback->hides_secrets ? dict_of_items(items) : NULL;
    if (entries != NULL && is_environment(entries)) {
        Py_SETREF(items, PyList_New(0));
    }
    if (items != NULL && kind == VALUE_TUPLE && cells[CELL_CLASS] == REFERENCE_UNBOUND &&
        cells[CELL_LENGTH] == (uint64_t)length_of(items)) {
        return PyList_AsTuple(items);
    }
    return items ? call_python("sotdb._recorded", "container", "sNOL", kinds[kind],
                               string_of_bytes(scene_leaf(maker->scene, cells[CELL_CLASS])), items,
                               (long long)(cells[CELL_LENGTH] & INT64_MAX))
                 : NULL;
}

static PyObject *make(const Maker *maker, Reference reference, int depth) {
    if ((reference & 3) == REFERS_TO_INTEGER) {
        return PyLong_FromLongLong(unzigzag(reference >> 2));
    }
    if (reference == REFERENCE_NONE || reference == REFERENCE_TRUE || reference == REFERENCE_FALSE) {
        return Py_NewRef(reference == REFERENCE_NONE ? Py_None : reference == REFERENCE_TRUE ? Py_True : Py_False);
    }
    const uint64_t *cells = scene_value(maker->scene, reference);
    if (cells == NULL) {
        return reference == REFERENCE_UNBOUND ? call_python("sotdb._recorded", "Shown", "s", "NULL") : not_recorded();
    }
    depth = cells[CELL_KIND] < VALUE_TUPLE ? DEEPEST_STAND_IN : depth;
    OWNED key = PyLong_FromUnsignedLongLong(reference);
    PyObject *known = key ? PyDict_GetItem(maker->playback->stand_ins, key) : NULL;
    if (known != NULL && number_of(item_at(known, 0)) >= depth) {
        return Py_NewRef(item_at(known, 1));
    }
    OWNED value = key == NULL ? NULL
                  : cells[CELL_KIND] < VALUE_TUPLE
                      ? make_leaf(maker, (ValueKind)cells[CELL_KIND], scene_leaf(maker->scene, reference))
                      : make_container(maker, cells, depth);
    OWNED entry = value ? Py_BuildValue("(iO)", depth, value) : NULL;
    return entry && PyDict_SetItem(maker->playback->stand_ins, key, entry) == 0 ? Py_NewRef(value) : NULL;
}

PyObject *stand_in_for(Playback *playback, Reference reference) {
    Scene *scene;
    const Moment *moment = cursor_moment(playback, &scene);
    if (playback->stand_ins == NULL &&
        ((playback->symbols = PyDict_New()) == NULL || (playback->stand_ins = PyDict_New()) == NULL)) {
        return NULL;
    }
    if (moment == NULL) {
        return not_recorded();
    }
    scene_go_to(scene, moment);
    return make(&(Maker){playback, scene, moment}, reference, DEEPEST_STAND_IN);
}
