/* debugger/dap/handles.h: the numbers by which the client names frames, scopes and values of the current stop.
 * None is used twice, so one from an earlier stop is refused and never stands for something else. */
#pragma once

#include "debugger/support/text.h"

typedef enum {
    HANDLE_FRAME, /* Its level. */
    HANDLE_ROWS,  /* A list of (name, value, expression or None). */
    HANDLE_VALUE, /* (value, expression or None) */
} HandleKind;

/* Steals `object`. Returns -1 with an exception set on failure. */
long handles_add(HandleKind kind, PyObject *object);

/* Borrowed. NULL with an error set that speaks of `what`, if there is no such handle. */
PyObject *handles_find(long handle, const char *what, HandleKind *kind);

/* The level of the frame that "frameId" names, 0 without one, or -1 with an error set. */
int handles_frame_level(PyObject *arguments);

/* Lets go of every value, so that the program goes on with no reference of ours. */
void handles_expire(void);
