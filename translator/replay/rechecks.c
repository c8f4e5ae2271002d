#include "translator/replay/rechecks.h"

#include "translator/graph/constants.h"
#include "translator/replay/guards.h"
#include "vm/protocol/protocol.h"
#include "vm/references.h"

#include <string.h>

bool is_same_value(PyObject *expected, PyObject *value) {
    if (expected == value || expected == NULL || value == NULL || !Py_IS_TYPE(value, Py_TYPE(expected))) {
        return expected == value;
    }
    bool goes_by_value = is_constant(expected) || library_nature(Py_TYPE(expected)) == NATURE_VALUE;
    return goes_by_value && same_constant(expected, value);
}

static bool are_same_values(PyObject *const *expected, PyObject *const *values, Py_ssize_t first, Py_ssize_t end) {
    for (Py_ssize_t i = first; i < end; i++) {
        if (!is_same_value(expected[i], values[i])) {
            return false;
        }
    }
    return true;
}

static bool has_keys(PyObject *container, PyObject *const *items, Py_ssize_t first, Py_ssize_t end) {
    bool is_dictionary = PyDict_Check(container);
    for (Py_ssize_t i = first; i < end; i += is_dictionary ? 2 : 1) {
        OWNED found = access_fetch(&(Access){is_dictionary ? ACCESS_ITEM : ACCESS_MEMBERSHIP, container, items[i]});
        if (!is_same_value(is_dictionary ? items[i + 1] : Py_True, found)) {
            return false;
        }
    }
    return true;
}

bool container_has_items(PyObject *container, PyObject *const *items, Py_ssize_t count, Py_ssize_t first,
                         Py_ssize_t end) {
    if (container_length(container) * (PyDict_Check(container) ? 2 : 1) != count) {
        return false;
    }
    if (PyList_Check(container)) {
        return are_same_values(items, PySequence_Fast_ITEMS(container), first, end);
    }
    bool is_whole = first == 0 && end == count;
    if (!is_whole && (PyDict_Check(container) || PySet_Check(container))) {
        return has_keys(container, items, first, end);
    }
    OWNED now = access_fetch(&(Access){ACCESS_CONTENTS, container});
    if (now != NULL && are_same_values(items, PySequence_Fast_ITEMS(now), first, end)) {
        return true;
    }
    return PySet_Check(container) && has_keys(container, items, first, end); /* Equal sets may differ in order. */
}

PyObject *witness_of(PyObject *container) {
    return class_builtin_base(Py_TYPE(container))->tp_iter(container);
}

/* The container counts such changes, and shows the count only by copying it into each iterator. An iterator's first
 * word is left out, since in an OrderedDict's it has padding. */
bool items_have_moved(PyObject *container, PyObject *witness) {
    if (witness == NULL) {
        return false;
    }
    size_t skipped = sizeof(PyObject) + sizeof(void *), size = Py_TYPE(witness)->tp_basicsize - skipped;
    PyObject *pending = PyErr_GetRaisedException();
    OWNED fresh = witness_of(container);
    PyErr_SetRaisedException(pending);
    return fresh != NULL && memcmp((char *)fresh + skipped, (char *)witness + skipped, size) != 0;
}

PyObject *moved_containers(const Segment *segment, PyObject *const *registers, uint32_t first) {
    OWNED moved = PyList_New(0);
    for (uint32_t i = first; moved != NULL && i < segment->schedule.count; i++) {
        const Recheck *recheck = &segment->rechecks.items[segment->schedule.items[i]];
        if (recheck->kind != RECHECK_UNMOVED) {
            break;
        }
        PyObject *container = registers[recheck->owner];
        if (items_have_moved(container, registers[recheck->expected]) && PyList_Append(moved, container) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(moved);
}

static bool has_listed_items(const Segment *segment, const Recheck *recheck, PyObject *const *registers) {
    PyObject **items = PyMem_Malloc((recheck->count + 1) * sizeof(PyObject *));
    for (int32_t i = 0; items != NULL && i < recheck->count; i++) {
        items[i] = operand_value(segment, registers, segment->listed.items[recheck->index + i]);
    }
    bool holds =
        items != NULL && container_has_items(registers[recheck->owner], items, recheck->count, 0, recheck->count);
    PyMem_Free(items);
    return holds;
}

/* Keeps the class's version in the recheck's register. If memory runs out none is kept, and the class is then looked
 * at in full. */
static void note_version(const Recheck *recheck, PyObject **registers) {
    unsigned version = class_version((PyTypeObject *)registers[recheck->owner]);
    Py_XSETREF(registers[recheck->expected], version == 0 ? NULL : PyLong_FromUnsignedLong(version));
    if (registers[recheck->expected] == NULL) {
        PyErr_Clear();
    }
}

void rechecks_begin(const Segment *segment, PyObject **registers) {
    for (uint32_t i = 0; i < segment->rechecked_classes.count; i++) {
        note_version(&segment->rechecks.items[segment->rechecked_classes.items[i]], registers);
    }
}

static bool class_is_unchanged(Segment *segment, const Recheck *recheck, PyObject **registers) {
    PyObject *kept_version = registers[recheck->expected];
    if (kept_version != NULL &&
        PyLong_AsUnsignedLong(kept_version) == ((PyTypeObject *)registers[recheck->owner])->tp_version_tag) {
        return true;
    }
    if (!guards_on_class_still_hold(segment, registers, recheck->owner)) {
        return false;
    }
    note_version(recheck, registers);
    return true;
}

static bool reload(const Segment *segment, const Recheck *recheck, PyObject **registers, PyObject *value) {
    if (!recheck->reloads || value == NULL || segment->nodes.items[recheck->expected].pinned ||
        !Py_IS_TYPE(value, Py_TYPE(registers[recheck->expected]))) {
        return false;
    }
    Py_SETREF(registers[recheck->expected], Py_NewRef(value));
    return true;
}

static inline bool holds(Segment *segment, Recheck *recheck, PyObject **registers, bool may_reload) {
    PyObject *owner = operand_value(segment, registers, recheck->owner);
    PyObject *key = operand_value(segment, registers, recheck->key);
    PyObject *expected = operand_value(segment, registers, recheck->expected);
    switch (recheck->kind) {
    case ACCESS_ITEM:
        if (dictionary_entry(owner, key, recheck->key < 0, &recheck->version, &recheck->cached) == expected) {
            return true;
        }
        break;
    case RECHECK_CLASS:
        return class_is_unchanged(segment, recheck, registers);
    case RECHECK_ITEMS:
        return container_has_items(owner, PySequence_Fast_ITEMS(expected), PyTuple_GET_SIZE(expected), recheck->index,
                                   recheck->index + recheck->count);
    case RECHECK_LISTED_ITEMS:
        return has_listed_items(segment, recheck, registers);
    case RECHECK_UNMOVED:
        return !items_have_moved(owner, expected);
    case ACCESS_NAMESPACE: /* An instance's class can be assigned too, and is the key. */
        if ((PyObject *)Py_TYPE(owner) != key) {
            return false;
        }
        break;
    case ACCESS_LENGTH:
        if (container_length(owner) == (expected == NULL ? 0 : PyLong_AsSsize_t(expected)) + recheck->count) {
            return true;
        }
        if (recheck->count != 0) {
            return false;
        }
        break;
    default:
        break;
    }
    OWNED value = access_fetch(
        &(Access){recheck->kind, owner, key, operand_value(segment, registers, recheck->extra), recheck->index});
    return value == expected || is_same_value(expected, value) ||
           (may_reload && reload(segment, recheck, registers, value));
}

bool rechecks_hold(Segment *segment, PyObject **registers, uint32_t first, uint32_t end, bool may_reload) {
    for (uint32_t i = first; i < end; i++) {
        if (!holds(segment, &segment->rechecks.items[segment->schedule.items[i]], registers, may_reload)) {
            return false;
        }
    }
    return true;
}
