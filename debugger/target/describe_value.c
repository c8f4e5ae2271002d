#include "debugger/target/describe_value.h"

#include "debugger/support/pydata.h"
#include "debugger/support/text.h"
#include "translator/inspect.h"
#include "vm/protocol/protocol.h"
#include "vm/table.h"

enum { MOST_SORTED_MEMBERS = 16 }; /* A recording keeps at least this many of a set's members. */

typedef struct {
    size_t length; /* No item is begun once the text is this long. */
    int items, depth, characters;
} Limits;

static const Limits limits_by_detail[] = {
    [DETAIL_TERSE] = {60, 4, 2, 40}, [DETAIL_BRIEF] = {120, 8, 2, 80}, [DETAIL_FULL] = {2000, 100, 4, 1000}};

typedef struct {
    Buffer text;
    Target *target;
    Detail detail;
    Limits limits;
} Describer;

static void describe(Describer *describer, PyObject *value, int depth);

static const char *class_name(PyObject *value) {
    OWNED name = PyType_GetName(Py_TYPE(value));
    return text_of(name);
}

/* Steals `text`; in its absence, names the class of `value`. */
static void add_text(Describer *describer, PyObject *text, PyObject *value) {
    OWNED owned = text;
    PyErr_Clear();
    const char *shown = owned ? text_of(owned) : text_format("<%s>", class_name(value));
    buffer_add(&describer->text, text_cut(shown, 4 * (size_t)describer->limits.characters));
}

/* The value's symbol, or NULL. */
static PyObject *symbol_of(const Describer *describer, PyObject *value) {
    Target *target = describer->target;
    PyObject *symbol = target && target->type->symbol ? target->type->symbol(target, value) : NULL;
    PyErr_Clear();
    if (symbol == Py_None) {
        Py_CLEAR(symbol);
    }
    return symbol;
}

static PyObject *read_array_type(PyObject *self, PyObject *value) {
    return target_array_type(value);
}

PyObject *value_array_type(PyObject *value) {
    static PyMethodDef reader = {"read_array_type", read_array_type, METH_O};
    if (!is_array_class(Py_TYPE(value))) {
        return target_array_type(value);
    }
    return call_python("sotdb._debugger.arrays", "unobserved", "NO", PyCFunction_New(&reader, NULL), value);
}

static bool describe_array(Describer *describer, PyObject *value, int depth) {
    OWNED type = value_array_type(value);
    PyErr_Clear();
    if (type == NULL || type == Py_None) {
        return false;
    }
    OWNED symbol = symbol_of(describer, value);
    buffer_format(&describer->text, "%s%s%s", text_of(symbol), symbol ? ": " : "", text_of(type));
    if (depth == 0 && describer->detail != DETAIL_TERSE) {
        OWNED contents = call_python("sotdb._debugger.arrays", "summarise", "O", value);
        PyErr_Clear();
        buffer_format(&describer->text, "%s%s", contents ? " " : "", text_of(contents));
    }
    return true;
}

/* How many items of a container a recording does not hold. */
static Py_ssize_t left_out_of(PyObject *value) {
    PyObject *base = Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE ? item_at(Py_TYPE(value)->tp_bases, 0) : NULL;
    PyObject *module = base ? field(PyImport_GetModuleDict(), "sotdb._trace.recorded") : NULL;
    bool is_partial = module != NULL && PyModule_Check(module) && base == field(PyModule_GetDict(module), "Partial");
    OWNED count = is_partial ? PyObject_GetAttrString(value, "left_out") : NULL;
    return Py_MAX(number_of(count), 0);
}

/* Begins the next of `count` items, of which `known` can be shown, or says how many are left out and returns false. */
static bool begin_item(Describer *describer, Py_ssize_t index, Py_ssize_t known, Py_ssize_t count, int depth) {
    buffer_add(&describer->text, index > 0 ? ", " : "");
    if (depth < describer->limits.depth && index < Py_MIN(known, describer->limits.items) &&
        describer->text.length < describer->limits.length) {
        return true;
    }
    buffer_format(&describer->text, index > 0 ? "... %zd more" : "... %zd in all", count - index);
    return false;
}

/* An iterator over a small set. A set's own order differs between runs, and between a run and its playback, so one of
 * only strings or only integers is sorted. */
static PyObject *members_in_order(PyObject *set) {
    OWNED members = list_from(PySet_Type.tp_iter(set));
    bool are_strings = true, are_integers = true;
    FOR_EACH(member, members) {
        are_strings &= PyUnicode_CheckExact(member);
        are_integers &= PyLong_CheckExact(member);
    }
    return members == NULL || ((are_strings || are_integers) && PyList_Sort(members) < 0) ? NULL
                                                                                          : PyObject_GetIter(members);
}

/* Reads through `base`, so that a subclass's own methods do not run. */
static void describe_items(Describer *describer, PyObject *value, PyTypeObject *base, const char *brackets, int depth) {
    bool exact = Py_TYPE(value) == base && base != &PyFrozenSet_Type;
    Py_ssize_t known = base->tp_as_sequence->sq_length(value), count = known + left_out_of(value);
    if (count == 0 && brackets[0] == '{') {
        buffer_format(&describer->text, "%s()", class_name(value));
        return;
    }
    buffer_format(&describer->text, "%s%c", exact ? "" : class_name(value), brackets[0]);
    OWNED items =
        PyAnySet_Check(value) && count <= MOST_SORTED_MEMBERS ? members_in_order(value) : base->tp_iter(value);
    for (Py_ssize_t index = 0; items != NULL && index < count && begin_item(describer, index, known, count, depth);
         index++) {
        OWNED item = PyIter_Next(items);
        if (item != NULL) {
            describe(describer, item, depth + 1);
        }
    }
    buffer_format(&describer->text, "%s%c", count == 1 && brackets[0] == '(' ? "," : "", brackets[1]);
}

typedef struct {
    WordTable ranks; /* A key's address -> its place in the order, from 1. */
    Py_ssize_t wanted;
} KeyOrder;

/* Ends the traversal once enough keys are ranked. A plain dict cannot be a key, and is the instance's `__dict__`. */
static int rank_key(PyObject *key, void *context) {
    KeyOrder *order = context;
    if (!PyDict_CheckExact(key) && table_get(&order->ranks, (uintptr_t)key) == 0 &&
        !table_put(&order->ranks, (uintptr_t)key, order->ranks.count + 1)) {
        return -1;
    }
    return order->ranks.count >= order->wanted;
}

/* Iterating would hash each key. The collector's traversal does not, and visits the keys first and in order. */
PyObject *value_ordered_entries(PyObject *dict, Py_ssize_t limit) {
    KeyOrder order = {.wanted = Py_MIN(limit, PyDict_GET_SIZE(dict))};
    bool is_ranked = order.wanted == 0 || PyODict_Type.tp_traverse(dict, rank_key, &order) >= 0;
    OWNED ranked = is_ranked ? PyList_New(0) : PyErr_NoMemory();
    PyObject *key, *item;
    for (Py_ssize_t position = 0;
         ranked != NULL && length_of(ranked) < order.wanted && PyDict_Next(dict, &position, &key, &item);) {
        Py_ssize_t rank = (Py_ssize_t)table_get(&order.ranks, (uintptr_t)key);
        if (rank > 0 && list_add(ranked, Py_BuildValue("(n(OO))", rank, key, item)) < 0) {
            Py_CLEAR(ranked);
        }
    }
    table_clear(&order.ranks);
    OWNED entries = ranked != NULL && PyList_Sort(ranked) == 0 ? PyList_New(0) : NULL; /* No two ranks are equal. */
    for (Py_ssize_t index = 0; entries != NULL && index < length_of(ranked); index++) {
        if (PyList_Append(entries, item_at(item_at(ranked, index), 1)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(entries);
}

PyObject *value_entries(PyObject *dict) {
    return PyODict_Check(dict) ? value_ordered_entries(dict, PY_SSIZE_T_MAX) : PyDict_Items(dict);
}

static void describe_entries(Describer *describer, PyObject *dict, bool as_fields, int depth) {
    OWNED entries = value_entries(dict);
    Py_ssize_t count = length_of(entries) + left_out_of(dict);
    for (Py_ssize_t index = 0; index < count && begin_item(describer, index, length_of(entries), count, depth);
         index++) {
        PyObject *key = item_at(item_at(entries, index), 0);
        if (as_fields && PyUnicode_Check(key)) {
            buffer_format(&describer->text, "%s=", text_of(key));
        } else {
            describe(describer, key, depth + 1);
            buffer_add(&describer->text, ": ");
        }
        describe(describer, item_at(item_at(entries, index), 1), depth + 1);
    }
}

static void describe_string(Describer *describer, PyObject *value) {
    Py_ssize_t length = PyObject_Length(value), limit = describer->limits.characters;
    OWNED start = PySequence_GetSlice(value, 0, limit);
    add_text(describer, start ? PyObject_Repr(start) : NULL, value);
    if (length > limit) {
        buffer_format(&describer->text, "... (%zd long)", length);
    }
}

static bool describe_callable(Describer *describer, PyObject *value) {
    PyObject *function = PyMethod_Check(value) ? PyMethod_GET_FUNCTION(value) : value;
    const char *opening;
    OWNED name = NULL;
    if (PyFunction_Check(function)) {
        opening = function == value ? "<function " : "<method ";
        name = Py_NewRef(((PyFunctionObject *)function)->func_qualname);
    } else if (PyType_Check(value)) {
        opening = "<class ";
        name = PyType_GetQualName((PyTypeObject *)value);
    } else if (PyCode_Check(value)) {
        opening = "<code ";
        name = Py_NewRef(((PyCodeObject *)value)->co_qualname);
    } else if (PyCFunction_Check(value)) {
        opening = "<function ";
        name = string_from(((PyCFunctionObject *)value)->m_ml->ml_name);
    } else if (PyGen_Check(value) || PyObject_TypeCheck(value, &PyMethodDescr_Type)) {
        opening = PyGen_Check(value) ? "<generator " : "<method ";
        name = PyObject_GetAttrString(value, "__qualname__");
    } else if (PyModule_Check(value)) {
        opening = "<module ";
        name = PyModule_GetNameObject(value);
    } else {
        return false;
    }
    PyErr_Clear();
    buffer_add(&describer->text, opening); /* Quicker than a format: a recording describes hundreds. */
    buffer_add_text_of(&describer->text, name);
    buffer_add(&describer->text, ">");
    return true;
}

/* A shortcut for harmless_form(), for the classes that a recording meets most. */
static bool has_harmless_repr(PyTypeObject *type) {
    return type == &PySuper_Type || type == &PyWrapperDescr_Type ||
           (class_is_frozen(type) && is_library_value_class(type));
}

static void describe_object(Describer *describer, PyObject *value, int depth) {
    OWNED own = has_harmless_repr(Py_TYPE(value))
                    ? PyObject_Repr(value)
                    : call_python("sotdb._debugger.safe_repr", "harmless_form", "O", value);
    if (own != NULL && PyList_Check(own)) {
        buffer_add(&describer->text, class_name(value));
        describe(describer, own, depth);
        return;
    }
    if (own != NULL && own != Py_None) {
        add_text(describer, Py_NewRef(own), value);
        return;
    }
    PyErr_Clear();
    OWNED fields = describer->detail == DETAIL_FULL && depth == 0
                       ? call_python("sotdb._debugger.safe_repr", "public_fields", "O", value)
                       : NULL;
    PyErr_Clear();
    if (fields == NULL || PyDict_GET_SIZE(fields) == 0) {
        buffer_format(&describer->text, "<%s>", class_name(value));
        return;
    }
    describer->target = NULL; /* The symbol of a field would mostly repeat its name. */
    buffer_format(&describer->text, "%s(", class_name(value));
    describe_entries(describer, fields, true, depth);
    buffer_add(&describer->text, ")");
}

/* A recording keeps a slice as this text, so the text has no symbols or items, and is the same at any depth. */
static void describe_slice(Describer *describer, const PySliceObject *slice) {
    PyObject *bounds[] = {slice->start, slice->stop, slice->step};
    Target *target = describer->target;
    describer->target = NULL;
    for (size_t index = 0; index < COUNT_OF(bounds); index++) {
        buffer_add(&describer->text, index == 0 ? "slice(" : ", ");
        if (PySlice_Check(bounds[index])) {
            buffer_add(&describer->text, "<slice>");
        } else {
            describe(describer, bounds[index], describer->limits.depth);
        }
    }
    buffer_add(&describer->text, ")");
    describer->target = target;
}

static void describe_number(Describer *describer, PyObject *value) {
    OWNED symbol = symbol_of(describer, value);
    buffer_format(&describer->text, "%s%s", text_of(symbol), symbol ? ": " : "");
    add_text(describer, PyObject_Repr(value), value);
}

static void describe(Describer *describer, PyObject *value, int depth) {
    if (target_is_placeholder(value)) {
        add_text(describer, Py_NewRef(value), value);
    } else if (PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyBool_Check(value)) {
        describe_number(describer, value);
    } else if (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) || PyByteArray_CheckExact(value)) {
        describe_string(describer, value);
    } else if (PyTuple_Check(value) || PyList_Check(value)) {
        bool is_list = PyList_Check(value);
        describe_items(describer, value, is_list ? &PyList_Type : &PyTuple_Type, is_list ? "[]" : "()", depth);
    } else if (PyAnySet_Check(value)) {
        describe_items(describer, value, PySet_Check(value) ? &PySet_Type : &PyFrozenSet_Type, "{}", depth);
    } else if (PyDict_Check(value)) {
        buffer_format(&describer->text, "%s{", PyDict_CheckExact(value) ? "" : class_name(value));
        describe_entries(describer, value, false, depth);
        buffer_add(&describer->text, "}");
    } else if (PyExceptionInstance_Check(value)) {
        PyObject *arguments = ((PyBaseExceptionObject *)value)->args;
        buffer_format(&describer->text, "%s(", class_name(value));
        for (Py_ssize_t index = 0; index < length_of(arguments) &&
                                   begin_item(describer, index, length_of(arguments), length_of(arguments), depth);
             index++) {
            describe(describer, item_at(arguments, index), depth + 1);
        }
        buffer_add(&describer->text, ")");
    } else if (is_constant(value)) {
        add_text(describer, PyObject_Repr(value), value);
    } else if (PySlice_Check(value)) {
        describe_slice(describer, (PySliceObject *)value);
    } else if (!describe_callable(describer, value) && !describe_array(describer, value, depth)) {
        describe_object(describer, value, depth);
    }
    PyErr_Clear();
}

const char *value_describe(Target *target, PyObject *value, Detail detail) {
    Describer describer = {.target = target, .detail = detail, .limits = limits_by_detail[detail]};
    describe(&describer, value, 0);
    return buffer_temporary(&describer.text);
}

PyObject *value_fingerprint(PyObject *value) {
    OWNED type = value_array_type(value);
    if (type != NULL && type != Py_None) {
        return Py_BuildValue("(ON)", type, call_python("sotdb._debugger.arrays", "checksum", "O", value));
    }
    PyErr_Clear();
    return string_from(value_describe(NULL, value, DETAIL_FULL));
}

bool value_is_unknown(PyObject *value) {
    OWNED class = target_is_placeholder(value) ? python_attribute("sotdb._debugger.unknown", "Unknown") : NULL;
    PyErr_Clear();
    return class == (PyObject *)Py_TYPE(value);
}

int value_non_finite(PyObject *value) {
    OWNED found = call_python("sotdb._debugger.arrays", "non_finite", "O", value);
    PyErr_Clear();
    return (item_at(found, 0) == Py_True ? VALUE_HAS_NAN : 0) | (item_at(found, 1) == Py_True ? VALUE_HAS_INFINITY : 0);
}
