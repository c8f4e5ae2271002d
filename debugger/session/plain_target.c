#include "debugger/session/plain_target.h"

#include "debugger/session/session.h"
#include "debugger/support/text.h"

#include <frameobject.h>

/* Under the `sotdb` command, the frames outside the program's `__main__` are our own launcher's. */
static bool ends_program(PyFrameObject *frame) {
    OWNED code = (PyObject *)PyFrame_GetCode(frame);
    OWNED globals = PyFrame_GetGlobals(frame);
    return session.launched && !(((PyCodeObject *)code)->co_flags & CO_OPTIMIZED) &&
           globals == PyModule_GetDict(PyImport_AddModule("__main__"));
}

/* The interpreter's frame at `level`, as a new reference; or NULL with no exception. */
static PyObject *frame_at(int level) {
    PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
    for (; frame != NULL && level > 0; level--) {
        Py_SETREF(frame, ends_program(frame) ? NULL : PyFrame_GetBack(frame));
    }
    return (PyObject *)frame;
}

static int plain_frame(Target *target, int level, TargetFrame *view) {
    OWNED object = frame_at(level);
    if (object == NULL) {
        return 0;
    }
    PyFrameObject *frame = (PyFrameObject *)object;
    OWNED code = (PyObject *)PyFrame_GetCode(frame);
    Routine *routine = routine_of((PyCodeObject *)code);
    int index = routine ? routine_find(routine, PyFrame_GetLasti(frame)) : -1;
    if (index < 0) {
        return -1;
    }
    *view = (TargetFrame){.routine = routine,
                          .offset = routine->instructions[index].offset,
                          .line = PyFrame_GetLineNumber(frame),
                          .opname = routine->instructions[index].opname,
                          .depth = -level,
                          .serial = (uintptr_t)frame};
    return 1;
}

static PyObject *plain_locals(Target *target, int level) {
    OWNED frame = frame_at(level);
    OWNED locals = frame ? PyFrame_GetLocals((PyFrameObject *)frame) : PyDict_New();
    return locals ? PyObject_CallOneArg((PyObject *)&PyDict_Type, locals) : NULL;
}

static PyObject *plain_globals(Target *target, int level) {
    OWNED frame = frame_at(level);
    return frame ? PyFrame_GetGlobals((PyFrameObject *)frame) : PyDict_New();
}

Target plain_target(void) {
    static const TargetType type = {
        .name = "plain Python", .frame = plain_frame, .locals = plain_locals, .globals = plain_globals};
    return (Target){&type, NULL};
}
