/* debugger/dap/frames.c: threads, and the inlined call stack of the one that is stopped. */
#include "debugger/dap/bytecode.h"
#include "debugger/dap/handles.h"
#include "debugger/dap/places.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"

/* The client's number for a thread, whose own identifier does not fit the protocol's 32 bits. The main thread is 1. */
static long thread_number(PyObject *identifier) {
    static PyObject *numbers;
    if (numbers == NULL) {
        OWNED main = call_python("threading", "main_thread", "");
        numbers = main ? Py_BuildValue("{Ni}", PyObject_GetAttrString(main, "ident"), 1) : NULL;
    }
    OWNED next = numbers && identifier ? PyLong_FromSsize_t(PyDict_GET_SIZE(numbers) + 1) : NULL;
    long number = next ? number_of(PyDict_SetDefault(numbers, identifier, next)) : -1;
    PyErr_Clear();
    return Py_MAX(number, 1);
}

long current_thread_number(void) {
    OWNED identifier = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    return thread_number(identifier);
}

PyObject *answer_threads(PyObject *arguments) {
    OWNED threads = call_python("threading", "enumerate", "");
    OWNED rows = threads ? PyList_New(0) : NULL;
    /* `threading` may not list a thread that C code has started. */
    long unlisted = control_stop() ? current_thread_number() : 0;
    FOR_EACH(thread, threads) {
        OWNED name = PyObject_GetAttrString(thread, "name");
        OWNED identifier = name ? PyObject_GetAttrString(thread, "ident") : NULL;
        long number = identifier && identifier != Py_None ? thread_number(identifier) : 0;
        if (identifier == NULL ||
            (number > 0 && list_add(rows, Py_BuildValue("{slss}", "id", number, "name", text_of(name))) < 0)) {
            return NULL;
        }
        unlisted = number == unlisted ? 0 : unlisted;
    }
    if (unlisted > 0 && list_add(rows, Py_BuildValue("{slss}", "id", unlisted, "name", "Native thread")) < 0) {
        return NULL;
    }
    return Py_BuildValue("{sO}", "threads", rows);
}

/* `file` may be NULL. */
static PyObject *describe_place(int level, const char *name, SourceFile *file, Span span) {
    OWNED title = string_from(name);
    long handle = title ? handles_add(HANDLE_FRAME, PyLong_FromLong(level)) : -1;
    OWNED row = handle < 0 ? NULL : Py_BuildValue("{slsOsisi}", "id", handle, "name", title, "line", 0, "column", 0);
    if (row == NULL ||
        (file != NULL && (field_set(row, "source", source_describe(file)) < 0 || span_describe(row, file, span) < 0))) {
        return NULL;
    }
    return Py_NewRef(row);
}

/* The span to highlight in a frame. An event's own span is the better one: that of a branch instruction, for one, may
 * be the whole statement. */
static Span frame_span(const TargetFrame *frame, const EventRecord *event) {
    if (event != NULL && event->line == frame->line && event->column >= 0 &&
        strcmp(bytes_of(event->file), frame->routine->file->path) == 0) {
        return event_span(event);
    }
    int index = routine_find(frame->routine, frame->offset);
    PyErr_Clear();
    if (index >= 0 && frame->line > 0 && frame->routine->instructions[index].span.line == frame->line) {
        return frame->routine->instructions[index].span;
    }
    return (Span){frame->line > 0 ? frame->line : frame->routine->first_line, -1, -1, -1};
}

static PyObject *describe_frame(const TargetFrame *frame, int level) {
    Span span = frame_span(frame, level == 0 ? control_stop()->event : NULL);
    OWNED row = describe_place(level, text_of(frame->routine->qualified_name), frame->routine->file, span);
    return row && field_set(row, "instructionPointerReference", address_describe(frame->routine, frame->offset)) == 0
               ? Py_NewRef(row)
               : NULL;
}

/* Makes up a frame for a stop before the call's first, since the client needs one to show a place and variables. */
static PyObject *describe_missing_frame(const EventRecord *event) {
    if (event == NULL) {
        return describe_place(0, "(no frame)", NULL, (Span){0});
    }
    SourceFile *file = event->file ? source_named(event->file) : NULL;
    const char *name = event->function ? text_of(event->function) : "(no frame)";
    return PyErr_Occurred() ? NULL : describe_place(0, name, file, event_span(event));
}

PyObject *answer_stack_trace(PyObject *arguments) {
    long thread = member_number(arguments, "threadId", current_thread_number());
    if (thread != current_thread_number()) {
        set_error("thread %ld is not stopped", thread);
        return NULL;
    }
    long first = member_number(arguments, "startFrame", 0), wanted = member_number(arguments, "levels", 0);
    Stop *stop = control_stop();
    OWNED rows = PyList_New(0);
    TargetFrame frame;
    int count = 0, found;
    for (; (found = stop->target->type->frame(stop->target, count, &frame)) > 0; count++) {
        if (count >= first && (wanted == 0 || count < first + wanted) &&
            list_add(rows, describe_frame(&frame, count)) < 0) {
            return NULL;
        }
    }
    if (found < 0 || (count == 0 && first == 0 && list_add(rows, describe_missing_frame(stop->event)) < 0)) {
        return NULL;
    }
    return Py_BuildValue("{sOsi}", "stackFrames", rows, "totalFrames", Py_MAX(count, 1));
}
