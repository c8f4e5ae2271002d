#include "debugger/session/watch.h"

#include "debugger/support/console.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"

/* Breakpoint.snapshots maps (thread, depth) for a local, or (the address of its file,) for a global, to (serial,
 * fingerprint, description); and "change" to the last (old description, new description). It has "unknown" once the
 * user has been told that a cache hit hides the value. */

static const char unbound[] = "<unbound>";

/* Reads the watched value into `*value`, which stays NULL while it is unbound. Returns its key in the snapshots, or
 * NULL if the name means nothing in this frame. */
static PyObject *read_watched(const char *name, Target *target, int level, const TargetFrame *frame, PyObject **value) {
    OWNED whole = string_from(name);
    OWNED parts = whole ? PyObject_CallMethod(whole, "split", "s", ".") : NULL;
    PyObject *names = parts ? routine_local_names(frame->routine) : NULL;
    bool is_local = names != NULL && PySequence_Contains(names, item_at(parts, 0)) == 1;
    PyObject *(*read_scope)(Target *, int) = is_local ? target->type->locals : target->type->globals;
    OWNED scope = names && read_scope ? read_scope(target, level) : NULL;
    *value = scope ? Py_XNewRef(PyDict_GetItem(scope, item_at(parts, 0))) : NULL;
    if (scope == NULL || (!is_local && *value == NULL)) {
        return NULL;
    }
    for (Py_ssize_t index = 1; *value != NULL && index < length_of(parts); index++) {
        Py_SETREF(*value,
                  call_python("sotdb._debugger.expressions", "watched_attribute", "OO", *value, item_at(parts, index)));
    }
    PyErr_Clear();
    return is_local ? Py_BuildValue("(ki)", PyThread_get_thread_ident(), frame->depth)
                    : Py_BuildValue("(N)", PyLong_FromVoidPtr(frame->routine->file));
}

/* Takes a new snapshot, and returns whether it differs from the last of the same activation. */
static bool has_changed(long number, Target *target, int level, const TargetFrame *frame) {
    Breakpoint *watchpoint = breakpoints_find(number);
    const char *scope = watchpoint ? watchpoint->request.scope : NULL;
    if (watchpoint == NULL || (scope != NULL && !routine_is_named(frame->routine->qualified_name, scope))) {
        return false;
    }
    OWNED value = NULL;
    OWNED key = read_watched(watchpoint->request.name, target, level, frame, &value);
    OWNED fingerprint = key == NULL ? NULL : value ? value_fingerprint(value) : Py_NewRef(Py_None);
    if (fingerprint == NULL || (watchpoint = breakpoints_find(number)) == NULL ||
        (watchpoint->snapshots == NULL && (watchpoint->snapshots = PyDict_New()) == NULL)) {
        return false;
    }
    OWNED snapshots = Py_NewRef(watchpoint->snapshots);
    if (value != NULL && value_is_unknown(value)) {
        if (field(snapshots, "unknown") == NULL) {
            complain("Watchpoint %ld cannot see %s in a cache hit that did not keep it, and may miss a change there.",
                     number, watchpoint->request.name);
        }
        (void)field_set(snapshots, "unknown", Py_NewRef(Py_True));
        return false;
    }
    OWNED old = Py_XNewRef(PyDict_GetItem(snapshots, key));
    unsigned long long serial = length_of(key) == 2 ? frame->serial : 0;
    bool comparable = old != NULL && PyLong_AsUnsignedLongLong(item_at(old, 0)) == serial;
    if (comparable && PyObject_RichCompareBool(item_at(old, 1), fingerprint, Py_EQ) == 1) {
        return false;
    }
    OWNED description = string_from(value ? value_describe(target, value, DETAIL_BRIEF) : unbound);
    OWNED snapshot = Py_BuildValue("(KOO)", serial, fingerprint, description);
    return snapshot != NULL && PyDict_SetItem(snapshots, key, snapshot) == 0 && comparable &&
           field_set(snapshots, "change", PyTuple_Pack(2, item_at(old, 2), description)) == 0;
}

void watch_begin(Breakpoint *watchpoint, Target *target, int level) {
    TargetFrame frame;
    if (target->type->frame(target, level, &frame) > 0) {
        (void)has_changed(watchpoint->number, target, level, &frame);
    }
    PyErr_Clear();
}

/* Whether the last instruction cannot have changed a variable. Checksums of arrays are costly, and most instructions
 * only move references to the stack. */
static bool follows_harmless_instruction(const TargetStep *step) {
    int index = step->previous_offset < 0 ? -1 : routine_find(step->frame.routine, step->previous_offset);
    PyErr_Clear();
    return index >= 0 && step->frame.routine->instructions[index].traits & OPCODE_KEEPS_WATCHED;
}

void watch_collect_changes(Target *target, const TargetStep *step, PyObject **numbers) {
    OWNED watchpoints = breakpoints_of_kind(BREAKPOINT_WATCH);
    if (watchpoints == NULL || follows_harmless_instruction(step)) {
        return;
    }
    FOR_EACH(number, watchpoints) {
        if (has_changed(number_of(number), target, 0, &step->frame)) {
            *numbers = *numbers ? *numbers : PyList_New(0);
            (void)list_add(*numbers, Py_NewRef(number));
        }
        PyErr_Clear();
    }
}

void watch_show_change(const Breakpoint *breakpoint) {
    PyObject *change = field(breakpoint->snapshots, "change");
    if (change != NULL) {
        say_styled(STYLE_NAME, "%s", breakpoint->request.name);
        say(" changed\n  old: %s\n  new: %s\n", text_of(item_at(change, 0)), text_of(item_at(change, 1)));
    }
}
