/* debugger/session/trial_shortcuts.h: the steps of a trial run that need no call of its tracer.
 *
 * Nearly all that a model does is harmless: it reads attributes, calls Python functions, and calls native functions
 * that the tracer has already found to write nothing. Deciding that here makes a trial several times faster. Whatever
 * is in doubt goes to the tracer. python/sotdb/_trial/shortcuts.py fills the tables. */
#pragma once

#include "vm/python.h"

/* The fields of the Shortcuts tuple there, borrowed. */
typedef struct {
    PyObject *made, *substitutes; /* The journal's. */
    PyObject *plans;              /* By the id of a code object whose plan depends on nothing else: (code, plan). */
    PyObject *natives;            /* By native_key(): (the function, its NativeKind). */
    PyObject *own_work, *exempt;  /* The two plans that have no steps. */
} Shortcuts;

/* Reads a slot of the frame that is being looked at. Borrowed, or NULL. */
typedef PyObject *SlotReader(PyFrameObject *frame, int index);

/* Borrowed: the plan of a frame that is starting; or NULL if the tracer must say. `callers_plan` may be NULL. */
PyObject *shortcut_plan(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *callers_plan, SlotReader *slot);

/* Whether the tracer would do nothing at a Step, once its result has been claimed. */
bool shortcut_passes(const Shortcuts *shortcuts, PyFrameObject *frame, PyObject *step, SlotReader *slot);

/* `native_key(function)`: an int that a native function has in common with all its bound forms. */
PyObject *shortcut_native_key(PyObject *module, PyObject *function);
