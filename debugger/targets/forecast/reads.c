/* debugger/targets/forecast/reads.c: what a framework's graph would depend on.
 *
 * The variables of the frame that is compiled are sources, and so are globals. An attribute or an item of an object
 * that has a source has one too. So a read is noted in two steps: the instruction gives the source, and the next one
 * finds the value on the stack. No object is kept alive: a *fact* is a plain value, a class, or the rules' own
 * description of an array. For a variable whose array has another source already, it is a tuple of that source. */
#include "debugger/support/pydata.h"
#include "debugger/targets/forecast/forecast.h"
#include "translator/inspect.h"
#include "vm/protocol/protocol.h"

#include <structmember.h>

enum { MOST_READS = 200000, MOST_ITEMS = 256, DEEPEST_CONTAINER = 4 };

/* The class is part of the key, since an object that has died may leave its address to another. */
static uintptr_t key_of_object(PyObject *object) {
    return table_mix((uintptr_t)object, (uintptr_t)Py_TYPE(object));
}

PyObject *reads_source_of(const Reads *reads, PyObject *object) {
    return object ? (PyObject *)table_get(&reads->sources, key_of_object(object)) : NULL;
}

/* Whether guards tell the object from others of its class, and it lives as long as its module anyway. */
static bool is_lasting(PyObject *value) {
    static PyObject *enumeration;
    enumeration = enumeration ? enumeration : python_attribute("enum", "Enum");
    PyErr_Clear();
    PyObject *self = PyCFunction_Check(value) ? ((PyCFunctionObject *)value)->m_self : value;
    return self == NULL || (self != value && PyModule_Check(self)) || PyType_Check(value) ||
           (enumeration != NULL && PyObject_TypeCheck(value, (PyTypeObject *)enumeration));
}

static PyObject *fact_of(const ForecastFrame *frame, PyObject *value) {
    if (is_atom(value) || is_lasting(value) || is_library_value_class(Py_TYPE(value))) {
        return Py_NewRef(value);
    }
    if (PyFunction_Check(value)) {
        return Py_NewRef(PyFunction_GET_CODE(value));
    }
    PyObject *described = frame->walk->described_class;
    if (is_array_object(value) || (PyType_Check(described) && PyObject_TypeCheck(value, (PyTypeObject *)described))) {
        return PyObject_CallMethod(frame->walk->forecast, "facts_of", "(O)", value);
    }
    return Py_NewRef(Py_TYPE(value));
}

static PyObject *place_of(const ForecastFrame *frame) {
    frame = model_frame(frame);
    return Py_BuildValue("(Oi)", frame->code, frame->frame->code->annotations[frame->instruction].position.line);
}

/* Steals `fact`. Returns 1 if the source is new. */
static int add_fact(ForecastFrame *frame, PyObject *source, PyObject *fact) {
    OWNED owned = fact;
    OWNED place = source && fact ? place_of(frame) : NULL;
    Py_ssize_t before = PyDict_GET_SIZE(frame->reads->facts);
    if (place == NULL || PyDict_SetDefault(frame->reads->facts, source, fact) == NULL ||
        PyDict_SetDefault(frame->reads->places, source, place) == NULL) {
        return -1;
    }
    return PyDict_GET_SIZE(frame->reads->facts) > before;
}

static bool is_plain_key(PyObject *key) {
    return PyUnicode_CheckExact(key) || PyLong_CheckExact(key);
}

static PyObject *item_source(PyObject *source, PyObject *key) {
    return PyUnicode_FromFormat("%U[%R]", source, key);
}

static int add_read(ForecastFrame *frame, PyObject *source, PyObject *value, int depth);

/* Notes the length of a tuple, a list or a dict, and its first items. */
static int add_items(ForecastFrame *frame, PyObject *source, PyObject *container, int depth) {
    bool is_dict = PyDict_Check(container);
    OWNED length = PyUnicode_FromFormat("len(%U)", source);
    int added = add_fact(frame, length, PyLong_FromSsize_t(is_dict ? PyDict_GET_SIZE(container) : Py_SIZE(container)));
    if (added <= 0 || depth >= DEEPEST_CONTAINER) {
        return Py_MIN(added, 0);
    }
    OWNED pairs = is_dict ? PyDict_Items(container) : NULL;
    PyObject *items = is_dict ? pairs : container;
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(items), MOST_ITEMS); index++) {
        PyObject *item = item_at(items, index);
        if (is_dict && !is_plain_key(item_at(item, 0))) {
            continue;
        }
        OWNED inner = is_dict ? item_source(source, item_at(item, 0)) : PyUnicode_FromFormat("%U[%zd]", source, index);
        if (inner == NULL || add_read(frame, inner, is_dict ? item_at(item, 1) : item, depth + 1) < 0) {
            return -1;
        }
    }
    return items ? 0 : -1;
}

static int add_read(ForecastFrame *frame, PyObject *source, PyObject *value, int depth) {
    Reads *reads = frame->reads;
    if (PyDict_GetItem(reads->facts, source) != NULL || PyDict_GET_SIZE(reads->facts) >= MOST_READS) {
        return 0;
    }
    if (add_fact(frame, source, fact_of(frame, value)) < 0) {
        return -1;
    }
    if (!is_atom(value) && reads_source_of(reads, value) == NULL) {
        (void)table_put(&reads->sources, key_of_object(value), (uintptr_t)source);
    }
    return PyTuple_Check(value) || PyList_Check(value) ? add_items(frame, source, value, depth) : 0;
}

int reads_add(ForecastFrame *frame, PyObject *source, PyObject *value) {
    return add_read(frame, source, value, 0);
}

/* ---- Instructions ---- */

/* For an instruction that goes through all of a dict. A tuple's or a list's items were noted when it was read. */
static int read_whole(ForecastFrame *frame, PyObject *object) {
    PyObject *source = object && PyDict_Check(object) ? reads_source_of(frame->reads, object) : NULL;
    return source ? add_items(frame, source, object, 0) : 0;
}

/* These two give a new source, or NULL, with no error set, for what has none. */
static PyObject *source_of_attribute(const ForecastFrame *frame, PyObject *owner, PyObject *name) {
    PyObject *source = reads_source_of(frame->reads, owner);
    bool has_one = source != NULL && !is_array_object(owner) && PyUnicode_CheckExact(name);
    return has_one ? PyUnicode_FromFormat("%U.%U", source, name) : NULL;
}

static PyObject *source_of_item(const ForecastFrame *frame, PyObject *owner, PyObject *key) {
    PyObject *source = reads_source_of(frame->reads, owner);
    return source != NULL && PyDict_Check(owner) && is_plain_key(key) ? item_source(source, key) : NULL;
}

static PyObject *source_of_global(const ForecastFrame *frame, PyObject *name) {
    if (frame->frame->code->is_library) {
        return NULL;
    }
    PyObject *globals = frame_globals(frame->frame);
    while (!frame->is_root && frame->caller != NULL) {
        frame = frame->caller;
    }
    PyObject *module = globals == frame_globals(frame->frame) ? NULL : PyDict_GetItemString(globals, "__name__");
    if (PyDict_GetItem(globals, name) == NULL) {
        return NULL;
    }
    return module != NULL && PyUnicode_Check(module) ? PyUnicode_FromFormat("G[%R].%U", module, name)
                                                     : PyUnicode_FromFormat("G[%R]", name);
}

/* These two steal `source`, which may be NULL. */
static int await(ForecastFrame *frame, PyObject *source) {
    Py_XSETREF(frame->awaited, source);
    return source == NULL && PyErr_Occurred() ? -1 : 0;
}

static int note_write(ForecastFrame *frame, PyObject *source) {
    OWNED owned = source;
    if (source == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    return PyDict_SetDefault(frame->reads->facts, source, Py_Ellipsis) ? 0 : -1;
}

/* Notes the first use of a variable of the compiled frame: a read, unless it is being set. */
static int use_variable(ForecastFrame *frame, int index, bool is_read) {
    uint8_t *mark = frame->is_root ? &forecast_frame_marks(frame)[SLOT_FIRST_LOCAL + index] : NULL;
    if (mark == NULL || *mark & MARK_STORED) {
        return 0;
    }
    *mark |= MARK_STORED;
    const Code *code = frame->frame->code;
    PyObject *value = frame->frame->slots[SLOT_FIRST_LOCAL + index];
    value = value != NULL && code->is_cell[index] && PyCell_Check(value) ? PyCell_GET(value) : value;
    PyObject *name = PyTuple_GET_ITEM(code->local_names, index);
    PyObject *twin = is_read && is_array_object(value) ? reads_source_of(frame->reads, value) : NULL;
    if (twin != NULL) {
        return Py_MIN(add_fact(frame, name, PyTuple_Pack(1, twin)), 0);
    }
    return is_read && value != NULL ? reads_add(frame, name, value) : 0;
}

static int use_two_variables(ForecastFrame *frame, int pair, bool is_first_read, bool is_second_read) {
    return use_variable(frame, FIRST_OF_PAIR(pair), is_first_read) < 0
               ? -1
               : use_variable(frame, SECOND_OF_PAIR(pair), is_second_read);
}

/* Notes the value that the last instruction pushed. A method that was loaded for a call leaves its `self` on top. */
static int settle_awaited(ForecastFrame *frame) {
    OWNED source = frame->awaited;
    frame->awaited = NULL;
    const Frame *real = frame->frame;
    if (source == NULL || real->top <= frame_stack_base(real) || real->current == 0) {
        return 0;
    }
    const Instruction *last = frame_instruction(real) - 1;
    PyObject **end = top_operands(frame, 0);
    bool is_method = last->operation == OPERATION_LOAD_ATTRIBUTE && last->flag && end[-2] != NULL;
    PyObject *value = end[-1] == NULL && last->operation == OPERATION_LOAD_GLOBAL ? end[-2] : end[-1];
    bool has_raised = frame_instruction(real)->operation == OPERATION_BEGIN_HANDLING;
    return has_raised || is_method || value == NULL ? 0 : reads_add(frame, source, value);
}

static int read_membership(ForecastFrame *frame, PyObject *container, PyObject *key) {
    PyObject *source = reads_source_of(frame->reads, container);
    bool has_one = source != NULL && is_plain_key(key) && (PyDict_Check(container) || PyAnySet_Check(container));
    bool is_negated = frame_instruction(frame->frame)->flag;
    return has_one ? await(frame, PyUnicode_FromFormat("%R %s %U", key, is_negated ? "not in" : "in", source)) : 0;
}

int reads_follow(ForecastFrame *frame, const Instruction *instruction) {
    PyObject **end = top_operands(frame, 0);
    if (frame->awaited != NULL && settle_awaited(frame) < 0) {
        return -1;
    }
    if (!frame->frame->code->is_library) {
        frame->reads->path = table_mix(frame->reads->path, frame->instruction);
    }
    switch (instruction->operation) {
    case OPERATION_LOAD_LOCAL:
    case OPERATION_LOAD_CELL:
        return use_variable(frame, instruction->argument, true);
    case OPERATION_STORE_LOCAL:
    case OPERATION_STORE_CELL:
        return use_variable(frame, instruction->argument, false);
    case OPERATION_LOAD_LOAD_LOCALS:
        return use_two_variables(frame, instruction->argument, true, true);
    case OPERATION_STORE_LOAD_LOCALS:
        return use_two_variables(frame, instruction->argument, false, true);
    case OPERATION_STORE_STORE_LOCALS:
        return use_two_variables(frame, instruction->argument, false, false);
    case OPERATION_LOAD_GLOBAL:
        return await(frame, source_of_global(frame, instruction->constant));
    case OPERATION_STORE_GLOBAL:
        return note_write(frame, source_of_global(frame, instruction->constant));
    case OPERATION_LOAD_ATTRIBUTE:
        return await(frame, source_of_attribute(frame, end[-1], instruction->constant));
    case OPERATION_STORE_ATTRIBUTE:
        return note_write(frame, source_of_attribute(frame, end[-1], instruction->constant));
    case OPERATION_BINARY:
        return instruction->argument == OPERATOR_SUBSCRIPT ? await(frame, source_of_item(frame, end[-2], end[-1])) : 0;
    case OPERATION_STORE_ITEM:
        return note_write(frame, source_of_item(frame, end[-2], end[-1]));
    case OPERATION_CONTAINS:
        return read_membership(frame, end[-1], end[-2]);
    case OPERATION_UNARY:
    case OPERATION_MAP_UPDATE:
    case OPERATION_MERGE_KEYWORDS:
        return read_whole(frame, end[-1]);
    default:
        return 0;
    }
}

static bool is_method_named(PyObject *callable, const char *name) {
    return Py_IS_TYPE(callable, &PyMethodDescr_Type) &&
           PyUnicode_CompareWithASCIIString(PyDescr_NAME(callable), name) == 0;
}

static int read_optional_item(ForecastFrame *frame, PyObject *container, PyObject *key) {
    if (!PyDict_Check(container) || !is_plain_key(key)) {
        return 0;
    }
    OWNED test = PyUnicode_FromFormat("%R in %U", key, reads_source_of(frame->reads, container));
    int is_there = test ? PyDict_Contains(container, key) : -1;
    if (is_there < 0 || add_fact(frame, test, PyBool_FromLong(is_there)) < 0) {
        return -1;
    }
    return is_there ? await(frame, source_of_item(frame, container, key)) : 0;
}

int reads_follow_call(ForecastFrame *frame, const Call *call) {
    PyObject *callable = call->callable, *first = call->count > 0 ? call->arguments[0] : NULL;
    if (reads_source_of(frame->reads, first) == NULL || PyFunction_Check(callable)) {
        return 0;
    }
    if (call->count > 1 && callable == OBJECT(getattr)) {
        return await(frame, source_of_attribute(frame, first, call->arguments[1]));
    }
    if (call->count == 2 && callable == OBJECT(hasattr) && PyUnicode_CheckExact(call->arguments[1])) {
        PyObject *source = reads_source_of(frame->reads, first);
        return await(frame, PyUnicode_FromFormat("hasattr(%U, %R)", source, call->arguments[1]));
    }
    if (call->count > 1 && (is_method_named(callable, "get") || is_method_named(callable, "pop"))) {
        return read_optional_item(frame, first, call->arguments[1]);
    }
    return call->count == 1 ? read_whole(frame, first) : 0;
}

/* ---- The type ---- */

static PyObject *reads_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    OWNED object = type->tp_alloc(type, 0);
    Reads *reads = (Reads *)object;
    bool is_whole = reads != NULL && (reads->facts = PyDict_New()) != NULL && (reads->places = PyDict_New()) != NULL;
    return is_whole ? Py_NewRef(object) : NULL;
}

static void reads_free(Reads *self) {
    Py_XDECREF(self->facts);
    Py_XDECREF(self->places);
    table_clear(&self->sources);
    reads_type.tp_free(self);
}

static PyMemberDef members[] = {{"facts", T_OBJECT, offsetof(Reads, facts), READONLY},
                                {"places", T_OBJECT, offsetof(Reads, places), READONLY},
                                {"path", T_ULONGLONG, offsetof(Reads, path), READONLY},
                                {NULL}};

PyTypeObject reads_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb._core.Reads",
    .tp_basicsize = sizeof(Reads),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = reads_new,
    .tp_dealloc = (destructor)reads_free,
    .tp_members = members,
};
