#include "debugger/dap/handles.h"

#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

static struct {
    PyObject *entries; /* A list of (kind, object), or NULL. */
    long first;
} handles = {.first = 1};

long handles_add(HandleKind kind, PyObject *object) {
    handles.entries = handles.entries ? handles.entries : PyList_New(0);
    return list_add(handles.entries, Py_BuildValue("(iN)", (int)kind, object)) < 0
               ? -1
               : handles.first + length_of(handles.entries) - 1;
}

PyObject *handles_find(long handle, const char *what, HandleKind *kind) {
    PyObject *entry = item_at(handles.entries, handle - handles.first);
    if (entry == NULL) {
        set_error("%s %ld %s", what, handle,
                  handle > 0 && handle < handles.first ? "expired when the program went on" : "does not exist");
        return NULL;
    }
    *kind = (HandleKind)number_of(item_at(entry, 0));
    return item_at(entry, 1);
}

int handles_frame_level(PyObject *arguments) {
    if (field(arguments, "frameId") == NULL) {
        return 0;
    }
    HandleKind kind;
    long handle = field_number(arguments, "frameId");
    PyObject *level = handles_find(handle, "frame", &kind);
    return level == NULL ? -1 : kind == HANDLE_FRAME ? (int)number_of(level) : fail("%ld is not a frame", handle);
}

void handles_expire(void) {
    handles.first += length_of(handles.entries);
    Py_CLEAR(handles.entries);
}
