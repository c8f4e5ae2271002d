#include "debugger/dap/handles.h"

static PyObject *entries; /* A list of (kind, object), or NULL. */
static long first = 1;

long handles_add(HandleKind kind, PyObject *object) {
    entries = entries ? entries : PyList_New(0);
    return list_add(entries, Py_BuildValue("(iN)", (int)kind, object)) < 0 ? -1 : first + length_of(entries) - 1;
}

PyObject *handles_find(long handle, const char *what, HandleKind *kind) {
    PyObject *entry = item_at(entries, handle - first);
    if (entry == NULL) {
        set_error("%s %ld %s", what, handle,
                  handle > 0 && handle < first ? "expired when the program went on" : "does not exist");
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
    first += length_of(entries);
    Py_CLEAR(entries);
}
