#include "translator/replay/read_log.h"

#include "translator/graph/constants.h"
#include "translator/graph/places.h"
#include "translator/replay/guards.h"

/* The read of that place, or NULL. `*hash` is left at the place's key in the table, taken or free. */
static const LoggedRead *find(const ReadLog *log, const Access *access, uint64_t *hash) {
    *hash = access_hash(access, (uintptr_t)access->owner);
    for (uintptr_t at; (at = table_get(&log->places, *hash)) != 0; *hash = table_mix(*hash, 1)) {
        if (is_same_access(&log->reads[at - 1].access, access)) {
            return &log->reads[at - 1];
        }
    }
    return NULL;
}

/* Whether the guard tells what it found. If so, `*value` is a new reference, or NULL. */
static bool value_found_by(const Guard *guard, const Access *access, PyObject *const *registers, PyObject **value) {
    if (guard->target != 0 || guard->check == CHECK_SAME) {
        *value = Py_XNewRef(registers[guard->target != 0 ? guard->target : guard->other]);
        return *value != NULL;
    }
    switch (guard->check) {
    case CHECK_ABSENT:
        *value = NULL;
        return true;
    case CHECK_SIZE: /* With no register for the items, there were none. */
        *value = PyTuple_New(0);
        return true;
    case CHECK_IDENTITY:
        *value = Py_NewRef(guard->expected);
        return true;
    case CHECK_VALUE: /* The program's own object is better than its equal, for as long as it is there. */
        *value = access_fetch(access);
        if (*value == NULL || !same_constant(guard->expected, *value)) {
            Py_XSETREF(*value, Py_NewRef(guard->expected));
        }
        return true;
    default:
        return false;
    }
}

bool read_log_fill(ReadLog *log, const Segment *segment, PyObject *const *registers) {
    log->reads = PyMem_Malloc((segment->guards.count + 1) * sizeof(LoggedRead));
    if (log->reads == NULL) {
        return false;
    }
    for (const Guard *guard = segment->guards.items; guard < segment->guards.items + segment->guards.count; guard++) {
        Access access;
        PyObject *value;
        uint64_t hash;
        if (!guard_reads_a_changing_place(segment, guard, registers, &access) || find(log, &access, &hash) != NULL ||
            !value_found_by(guard, &access, registers, &value)) {
            continue;
        }
        Py_XINCREF(access.key);
        log->reads[log->count++] = (LoggedRead){access, value};
        if (!table_put(&log->places, hash, log->count)) {
            return false;
        }
    }
    return true;
}

bool read_log_find(const ReadLog *log, const Access *access, PyObject **value) {
    uint64_t hash;
    const LoggedRead *read = find(log, access, &hash);
    if (read != NULL) {
        *value = read->value;
        return true;
    }
    if (!is_keyed(access->kind)) {
        return false;
    }
    /* An entry tells whether its key is there, and a missing key tells that there is no entry. */
    bool asks_for_entry = access->kind == ACCESS_ITEM;
    read = find(log, &(Access){asks_for_entry ? ACCESS_MEMBERSHIP : ACCESS_ITEM, access->owner, access->key}, &hash);
    if (read == NULL || (asks_for_entry && read->value != NULL)) {
        return false;
    }
    *value = read->value != NULL ? Py_True : NULL;
    return true;
}

void read_log_clear(ReadLog *log) {
    ReadLog held = *log;
    *log = (ReadLog){0};
    for (uint32_t i = 0; i < held.count; i++) {
        Py_XDECREF(held.reads[i].access.key);
        Py_XDECREF(held.reads[i].value);
    }
    PyMem_Free(held.reads);
    table_clear(&held.places);
}
