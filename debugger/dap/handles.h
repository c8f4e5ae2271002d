/* debugger/dap/handles.h: the numbers by which the client names frames, scopes and values of the current stop. No
 * number is used twice, so one from an earlier stop is refused and never stands for something else. */
#pragma once

#include "debugger/support/text.h"

typedef enum {
    HANDLE_FRAME, /* The frame's level. */
    HANDLE_ROWS,  /* A list of (name, value, expression or None). */
    HANDLE_VALUE, /* (value, expression or None) */
} HandleKind;

/* Returns a new handle for `object`, which is stolen; or -1 with an exception set. */
long handles_add(HandleKind kind, PyObject *object);

/* The object of a handle, borrowed. If there is none, returns NULL with an error that calls the handle `what`. */
PyObject *handles_find(long handle, const char *what, HandleKind *kind);

/* The level of the frame that "frameId" names, 0 without one, or -1 with an error set. */
int handles_frame_level(PyObject *arguments);

/* Releases every value, so that the program goes on with no reference of ours. */
void handles_expire(void);
