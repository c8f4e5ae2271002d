/* debugger/targets/adapter/mismatch.c: reports a Mismatch, in the frames that plain Python had at the wrong line.
 *
 * A mismatch is found after both calls have ended, so its frames are a copy: a list of (code, offset, locals, globals),
 * from the innermost out. */
#include "debugger/session/reports.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/trace/write/trace_writer.h"

enum { FRAME_CODE, FRAME_OFFSET, FRAME_LOCALS, FRAME_GLOBALS };

/* Borrowed, or NULL past the outermost frame. */
static PyObject *frame_part(Target *target, int level, int part) {
    return item_at(item_at(target->handle, level), part);
}

static int copied_frame(Target *target, int level, TargetFrame *view) {
    PyObject *code = frame_part(target, level, FRAME_CODE);
    if (code == NULL || !PyCode_Check(code)) {
        return 0;
    }
    Routine *routine = routine_of((PyCodeObject *)code);
    int index = routine ? routine_find(routine, (int)number_of(frame_part(target, level, FRAME_OFFSET))) : -1;
    if (index < 0) {
        return -1;
    }
    const RoutineInstruction *instruction = &routine->instructions[index];
    *view = (TargetFrame){.routine = routine,
                          .offset = instruction->offset,
                          .line = instruction->span.line,
                          .opname = instruction->opname,
                          .depth = (int)length_of(target->handle) - level,
                          .serial = (uintptr_t)item_at(target->handle, level)};
    return 1;
}

static PyObject *copied_locals(Target *target, int level) {
    PyObject *locals = frame_part(target, level, FRAME_LOCALS);
    return locals ? PyDict_Copy(locals) : PyDict_New();
}

static PyObject *copied_globals(Target *target, int level) {
    PyObject *globals = frame_part(target, level, FRAME_GLOBALS);
    return globals ? Py_NewRef(globals) : PyDict_New();
}

static PyObject *snapshot_copied_frame(Target *target, int level, bool afresh) {
    return Py_BuildValue("(N[])", copied_locals(target, level));
}

static void place_in_innermost(Target *target, EventRecord *event) {
    TargetFrame frame;
    if (copied_frame(target, 0, &frame) > 0) {
        Py_XSETREF(event->file, Py_NewRef(frame.routine->code->co_filename));
        Py_XSETREF(event->function, Py_NewRef(frame.routine->code->co_name));
        event_set_span(event, frame.routine->instructions[routine_find(frame.routine, frame.offset)].span);
    }
    PyErr_Clear();
}

PyObject *mismatch_report(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    TargetType type = {.frame = copied_frame,
                       .locals = copied_locals,
                       .globals = copied_globals,
                       .snapshot_frame = snapshot_copied_frame,
                       .reports_calls = true};
    PyObject *dict, *frames;
    if (!PyArg_ParseTuple(arguments, "sO!O!", &type.name, &PyDict_Type, &dict, &PyList_Type, &frames)) {
        return NULL;
    }
    OWNED_AS(EventRecord) event = adapter_read_event(dict);
    if (event == NULL) {
        return PyErr_NoMemory();
    }
    Target target = {&type, frames};
    place_in_innermost(&target, event);
    writer_began(&target);
    int status = debugger_event(&target, event, NULL);
    PyObject *error = PyErr_GetRaisedException();
    writer_ended(&target);
    PyErr_SetRaisedException(error);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}
