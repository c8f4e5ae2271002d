#include "translator/replay/guards.h"

#include "translator/graph/constants.h"
#include "translator/graph/places.h"
#include "translator/record/builder.h"
#include "translator/replay/rechecks.h"
#include "vm/references.h"

static bool has_shape(const Guard *guard, PyObject *shape) {
    PyObject *wanted = PyTuple_GET_ITEM(guard->expected, 1);
    if (shape == NULL || wanted == Py_None || Py_SIZE(shape) != PyTuple_GET_SIZE(wanted)) {
        return shape == NULL && wanted == Py_None;
    }
    for (int i = 0; i < PyTuple_GET_SIZE(wanted); i++) {
        PyObject *size = PySequence_Fast_ITEMS(shape)[i];
        bool varies = i < 31 && guard->other >> i & 1;
        if (size != PyTuple_GET_ITEM(wanted, i) && !varies && !same_constant(PyTuple_GET_ITEM(wanted, i), size)) {
            return false;
        }
    }
    return true;
}

static bool has_metadata(const Guard *guard, PyObject *array) {
    PyObject *dtype = array_dtype(array), *shape = array_shape(array);
    bool fits = dtype != NULL && same_dtype(PyTuple_GET_ITEM(guard->expected, 0), dtype) && has_shape(guard, shape);
    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return fits;
}

static bool has_definition(const Guard *guard, PyObject *value) {
    PyObject *known = guard->expected;
    if (!is_builtin_function(value)) {
        return false;
    }
    PyCFunctionObject *function = (PyCFunctionObject *)value;
    return is_builtin_function(known) ? function->m_ml == ((PyCFunctionObject *)known)->m_ml &&
                                            function->m_self == ((PyCFunctionObject *)known)->m_self
                                      : function->m_ml == ((PyMethodDescrObject *)known)->d_method;
}

static inline bool passes(const Guard *guard, PyObject *value, PyObject *const *registers) {
    if (value == NULL) {
        return guard->check == CHECK_ABSENT || guard->check == CHECK_NO_FINALIZER ||
               (guard->check == CHECK_NOTHING && guard->source == SOURCE_SLOT) ||
               (guard->check == CHECK_NOTHING && guard->target == 0);
    }
    switch ((Check)guard->check) {
    case CHECK_TYPE:
        return (PyObject *)Py_TYPE(value) == guard->expected;
    case CHECK_VALUE:
    case CHECK_STATE:
        return value == guard->expected || same_constant(guard->expected, value);
    case CHECK_SAME:
        return value == registers[guard->other];
    case CHECK_DIFFERENT:
        return value != registers[guard->other];
    case CHECK_IDENTITY:
        return value == guard->expected;
    case CHECK_WEAK:
        return value == weak_target(guard->expected);
    case CHECK_DEFINITION:
        return value == guard->expected || has_definition(guard, value);
    case CHECK_SIZE:
        return PyTuple_GET_SIZE(value) == guard->other;
    case CHECK_ARRAY:
        return has_metadata(guard, value);
    case CHECK_NO_FINALIZER:
        return !has_finalizer(value);
    case CHECK_ABSENT:
        return false;
    case CHECK_NOTHING:
    case CHECK_PRESENT:
        break;
    }
    return true;
}

static PyObject *operand_or_null(const Segment *segment, PyObject *const *registers, Operand operand) {
    return operand == 0 ? NULL : operand_value(segment, registers, operand);
}

static inline Access access_of(const Segment *segment, const Guard *guard, PyObject *const *registers) {
    bool has_index =
        guard->source == ACCESS_INDEX || guard->source == ACCESS_REFERENT || guard->source == ACCESS_FINALIZER;
    return (Access){guard->source, operand_or_null(segment, registers, guard->owner),
                    operand_or_null(segment, registers, guard->key), operand_or_null(segment, registers, guard->extra),
                    has_index ? guard->index : 0};
}

static PyObject *load_by_access(const Segment *segment, const Guard *guard, PyObject *const *registers) {
    Access access = access_of(segment, guard, registers);
    return access_fetch(&access);
}

bool guard_reads_a_changing_place(const Segment *segment, const Guard *guard, PyObject *const *registers,
                                  Access *access) {
    if (guard->source >= ACCESS_COUNT || guard->check == CHECK_STATE) {
        return false;
    }
    *access = access_of(segment, guard, registers);
    return access->owner != NULL && place_can_change(access);
}

/* Looks up a guard's name in a class. A class that has not changed gives what it gave last time. */
static inline PyObject *load_from_class(const Segment *segment, Guard *guard, PyObject *const *registers) {
    PyTypeObject *type = (PyTypeObject *)registers[guard->owner];
    if (guard->version == 0 || guard->version != type->tp_version_tag) {
        guard->version = class_version(type);
        guard->cached = class_lookup(type, operand_value(segment, registers, guard->key),
                                     operand_value(segment, registers, guard->extra));
    }
    return guard->cached;
}

static inline PyObject *load_from_dictionary(const Segment *segment, Guard *guard, PyObject *const *registers) {
    return dictionary_entry(registers[guard->owner], operand_value(segment, registers, guard->key), guard->key < 0,
                            &guard->version, &guard->cached);
}

/* The value at the guard's source. A new reference, or NULL. */
static inline PyObject *load(const Segment *segment, Guard *guard, Executor *executor, PyObject *const *registers) {
    PyObject *value;
    switch (guard->source) {
    case ACCESS_ITEM:
        return Py_XNewRef(load_from_dictionary(segment, guard, registers));
    case ACCESS_MEMBERSHIP:
        if (!PyDict_Check(registers[guard->owner])) {
            return load_by_access(segment, guard, registers);
        }
        return load_from_dictionary(segment, guard, registers) == NULL ? NULL : Py_NewRef(Py_True);
    case ACCESS_CLASS_ITEM:
        return Py_XNewRef(load_from_class(segment, guard, registers));
    case SOURCE_SLOT:
        return Py_XNewRef(*frame_slot(frame_at(executor, guard->owner), guard->index));
    case SOURCE_REGISTER:
        return Py_XNewRef(operand_value(segment, registers, guard->owner));
    case SOURCE_WEAK:
        return Py_XNewRef(weak_target(operand_value(segment, registers, guard->key)));
    case ACCESS_QUERY:
        if (guard->check == CHECK_STATE && guard->getter != NULL) {
            value = guard->getter(guard->cached, NULL);
            return value != NULL ? value : (PyErr_Clear(), NULL);
        }
        return load_by_access(segment, guard, registers);
    case ACCESS_GLOBALS:
        return Py_NewRef(PyFunction_GET_GLOBALS(registers[guard->owner]));
    case SOURCE_OUTER_EXCEPTION:
        return Py_XNewRef(outer_exception(executor));
    default:
        return load_by_access(segment, guard, registers);
    }
}

static bool written_objects_are_distinct(const Segment *segment, PyObject *const *registers) {
    enum { FILTER_BITS = 1024 };
    if (segment->peers.count < 2) {
        return true;
    }
    uint64_t filter[FILTER_BITS / 64] = {0};
    for (uint32_t i = 0; i < segment->written.count; i++) {
        size_t bit = ((uintptr_t)registers[segment->written.items[i]] >> 6) % FILTER_BITS;
        filter[bit / 64] |= (uint64_t)1 << bit % 64;
    }
    for (uint32_t i = 0; i < segment->peers.count; i++) {
        Register peer = segment->peers.items[i];
        size_t bit = ((uintptr_t)registers[peer] >> 6) % FILTER_BITS;
        for (uint32_t j = 0; filter[bit / 64] >> bit % 64 & 1 && j < segment->written.count; j++) {
            if (segment->written.items[j] != peer && registers[segment->written.items[j]] == registers[peer]) {
                return false;
            }
        }
    }
    return true;
}

/* Checks `value`, and keeps it in the guard's register if there is one. Steals `value`, unless the guard fails. */
static inline bool accept(const Guard *guard, PyObject *value, PyObject **registers) {
    if (!passes(guard, value, registers)) {
        return false;
    }
    if (guard->target != 0) {
        registers[guard->target] = value;
    } else {
        Py_XDECREF(value);
    }
    return true;
}

int guards_check(Segment *segment, Executor *executor, PyObject **registers, PyObject **found) {
    Guard *first = segment->guards.items, *end = first + segment->guards.count;
    for (Guard *guard = first; guard < end; guard++) {
        if (guard->check == CHECK_SIZE && guard->other == 0 && container_length(registers[guard->owner]) == 0) {
            continue; /* Every layer of a model has several empty dicts, for its hooks. */
        }
        PyObject *value = load(segment, guard, executor, registers);
        if (accept(guard, value, registers)) {
            continue;
        }
        if (found != NULL) {
            *found = value;
        } else {
            Py_XDECREF(value);
        }
        return (int)(guard - first);
    }
    return written_objects_are_distinct(segment, registers) ? GUARDS_HOLD : (int)segment->guards.count;
}

bool guards_hold_after(Segment *segment, Executor *executor, PyObject **registers, uint32_t statements_run,
                       const ReadLog *log) {
    for (uint32_t i = 0; i < segment->guards.count; i++) {
        Guard *guard = &segment->guards.items[i];
        bool is_past = segment->notes.items[i].position < statements_run;
        if (is_past && guard->check >= CHECK_ARRAY) {
            continue;
        }
        Access access;
        PyObject *value = NULL;
        bool can_change = guard_reads_a_changing_place(segment, guard, registers, &access);
        if (can_change && read_log_find(log, &access, &value)) {
            Py_XINCREF(value);
        } else if (can_change && is_past) {
            return false; /* What was there at the time is not known. */
        } else {
            value = load(segment, guard, executor, registers);
        }
        if (!accept(guard, value, registers)) {
            Py_XDECREF(value);
            return false;
        }
    }
    return written_objects_are_distinct(segment, registers);
}

bool guards_on_class_still_hold(Segment *segment, PyObject *const *registers, Register class) {
    for (Guard *guard = segment->guards.items; guard < segment->guards.items + segment->guards.count; guard++) {
        if (guard->owner != class || (guard->source != ACCESS_CLASS_ITEM && guard->source != ACCESS_SUBTYPE)) {
            continue;
        }
        OWNED value = load_by_access(segment, guard, registers);
        if (guard->target != 0 ? !is_same_value(registers[guard->target], value) : !passes(guard, value, registers)) {
            return false;
        }
    }
    return true;
}
