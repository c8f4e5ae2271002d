#include "debugger/target/hints.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/user_place.h"
#include "vm/file_roles.h"

/* (reason, file, line, column) -> the hint of the latest break there, for when cached code meets the break again. */
static PyObject *chosen;

/* Steals `facts`, a dict of what the event itself does not hold. */
static void choose(EventRecord *event, PyObject *facts) {
    OWNED all = facts;
    OWNED own = all ? struct_to_data(event, IN_ADAPTER) : NULL;
    const Location *entry = event_library_entry(event);
    const char *file = entry ? bytes_of(entry->file) : NULL;
    const char *library = file && path_from_package(file) ? path_from_package(file) : file;
    if (own == NULL || PyDict_Update(all, own) < 0 || field_set(all, "library", string_from(library)) < 0 ||
        field_set(all, "translator", Py_NewRef(or_none(event->translator))) < 0 ||
        set_member(&event->hint, call_python("sotdb._hints", "choose", "O", all)) < 0) {
        PyErr_Clear();
    }
}

/* A new list of the names of the operations that computed a value, oldest first. */
static PyObject *operations_behind(Target *target, PyObject *subject) {
    OWNED origin = subject && target->type->origin ? target->type->origin(target, subject) : NULL;
    PyErr_Clear();
    OWNED names = PyList_New(0);
    FOR_EACH(statement, field(origin, "statements")) {
        if (list_add(names, string_from(field_text(statement, "name"))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(names);
}

void hint_choose_live(Target *target, EventRecord *event, PyObject *subject, bool is_moved) {
    TEXT_SCOPE;
    chosen = chosen ? chosen : PyDict_New();
    OWNED key =
        chosen ? Py_BuildValue("(OOll)", event->reason, or_none(event->file), event->line, event->column) : NULL;
    PyObject *earlier = key && event->cached ? PyDict_GetItem(chosen, key) : NULL;
    if (earlier != NULL) {
        (void)set_member(&event->hint, Py_NewRef(earlier));
        return;
    }
    SourceFile *file = event->file && event->kind == EVENT_BREAK ? source_named(event->file) : NULL;
    PyObject *lines = file != NULL && source_line_count(file) > 0 ? file->lines : Py_None;
    choose(event, Py_BuildValue("{sOslsNsO}", "lines", lines, "column", event->column, "operations",
                                operations_behind(target, subject), "is_in_wrapper", is_moved ? Py_True : Py_False));
    if (key == NULL || PyDict_SetItem(chosen, key, or_none(event->hint)) < 0) {
        PyErr_Clear();
    }
}

void hint_choose_logged(EventRecord *event, PyObject *statement) {
    TEXT_SCOPE;
    choose(event, Py_BuildValue("{sO}", "statement", or_none(statement)));
}
