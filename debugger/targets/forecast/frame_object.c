/* debugger/targets/forecast/frame_object.c: `ForecastFrame`, through which the rules see a frame and report events. */
#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/forecast/forecast.h"
#include "debugger/targets/native/native.h"
#include "translator/inspect.h"
#include "vm/operations.h"

#include <structmember.h>

static size_t slot_count(const Frame *frame) {
    return (size_t)frame_stack_base(frame) + (size_t)frame->code->object->co_stacksize + 1;
}

uint8_t *forecast_frame_marks(ForecastFrame *frame) {
    frame->marks = frame->marks ? frame->marks : allocate(slot_count(frame->frame), 1);
    return frame->marks;
}

static bool is_running(const ForecastFrame *self) {
    if (self->frame == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "the frame has ended");
    }
    return self->frame != NULL;
}

static bool is_in_a_call(const ForecastFrame *self) {
    if (self->walk == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "the frame's call has ended");
    }
    return self->walk != NULL;
}

/* ---- Looking ---- */

static PyObject *get_offset(ForecastFrame *self, void *unused) {
    const Code *code = code_of((PyCodeObject *)self->code);
    return code ? PyLong_FromLong(code->annotations[self->instruction].offset) : NULL;
}

static PyObject *get_line(ForecastFrame *self, void *unused) {
    const Code *code = code_of((PyCodeObject *)self->code);
    return code ? PyLong_FromLong(native_span(code, self->instruction).line) : NULL;
}

static PyObject *get_function(ForecastFrame *self, void *unused) {
    return is_running(self) ? Py_NewRef(self->frame->slots[SLOT_FUNCTION]) : NULL;
}

static PyObject *get_model_place(ForecastFrame *self, void *unused) {
    const ForecastFrame *model = is_running(self) ? model_frame(self) : NULL;
    return model ? Py_BuildValue("(Oi)", ((PyCodeObject *)model->code)->co_filename,
                                 model->frame->code->annotations[model->instruction].position.line)
                 : NULL;
}

static PyObject *get_operations(ForecastFrame *self, void *unused) {
    return is_in_a_call(self) ? PyLong_FromLong(self->walk->operations - self->operations_at_start) : NULL;
}

static PyObject *get_settled_operations(ForecastFrame *self, void *unused) {
    return PyLong_FromLong(self->operations_at_checkpoint - self->operations_at_start);
}

/* Whether a jump back to before the current instruction comes sooner than a return. */
static PyObject *get_is_in_loop(ForecastFrame *self, void *unused) {
    const Code *code = code_of((PyCodeObject *)self->code);
    for (int index = self->instruction + 1; code != NULL && index < code->count; index++) {
        Operation operation = code->instructions[index].operation;
        if (operation == OPERATION_RETURN || operation == OPERATION_RETURN_CONSTANT) {
            break;
        }
        bool is_jump =
            operation == OPERATION_JUMP || operation == OPERATION_JUMP_IF || operation == OPERATION_JUMP_IF_NONE;
        if (is_jump && code->instructions[index].argument < self->instruction) {
            Py_RETURN_TRUE;
        }
    }
    return code ? Py_NewRef(Py_False) : NULL;
}

/* Whether the innermost handler is that of a `try`, and not that of a `with` or of an inlined comprehension. */
static PyObject *get_is_in_try(ForecastFrame *self, void *unused) {
    const Code *code = code_of((PyCodeObject *)self->code);
    int handler = code ? code->annotations[self->instruction].handler : -1;
    bool is_in_try = handler >= 0 && code->instructions[handler].operation != OPERATION_SWAP &&
                     code->instructions[handler + 1].operation != OPERATION_EXIT_CONTEXT;
    return code ? PyBool_FromLong(is_in_try) : NULL;
}

static PyObject *get_coming(ForecastFrame *self, PyObject *count) {
    const Code *code = code_of((PyCodeObject *)self->code);
    OWNED names = code ? PyList_New(0) : NULL;
    for (int index = self->instruction; names != NULL && index < code->count && length_of(names) < number_of(count);
         index++) {
        if (list_add(names, PyUnicode_FromString(opcode_name(code->instructions[index].opcode))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(names);
}

/* A frame inside an operation notes no reads, so there the graph is that of a caller. */
static PyObject *get_source(ForecastFrame *self, PyObject *value) {
    const ForecastFrame *frame = self;
    while (frame->treatment == TREATMENT_OPERATION && frame->caller != NULL) {
        frame = frame->caller;
    }
    return Py_NewRef(or_none(frame->reads ? reads_source_of(frame->reads, value) : NULL));
}

static PyObject *get_locals(ForecastFrame *self, PyObject *unused) {
    return is_running(self) ? frame_locals(self->frame) : NULL;
}

static PyObject *get_stack(ForecastFrame *self, PyObject *unused) {
    OWNED stack = is_running(self) ? PyList_New(0) : NULL;
    for (int slot = stack ? frame_stack_base(self->frame) : 0; stack != NULL && slot < self->frame->top; slot++) {
        if (PyList_Append(stack, or_none(self->frame->slots[slot])) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(stack);
}

static PyObject *get_origin(ForecastFrame *self, PyObject *value) {
    return is_in_a_call(self) ? translation_origin(self->walk->translation, value) : NULL;
}

/* ---- Graphs ---- */

static PyObject *start_graph(ForecastFrame *self, PyObject *unused) {
    Reads *reads = is_running(self) ? (Reads *)PyObject_CallNoArgs((PyObject *)&reads_type) : NULL;
    if (reads == NULL) {
        return NULL;
    }
    Py_XSETREF(self->reads, reads);
    Py_CLEAR(self->awaited);
    memset(forecast_frame_marks(self), 0, slot_count(self->frame));
    self->operations_at_start = self->operations_at_checkpoint = self->walk->operations;
    self->is_root = true;
    self->treatment = TREATMENT_TRACED;
    for (int slot = frame_stack_base(self->frame), number = 0; slot < self->frame->top; slot++) {
        PyObject *value = self->frame->slots[slot];
        OWNED source = value ? PyUnicode_FromFormat("___stack%d", number++) : NULL;
        if (value != NULL && (source == NULL || reads_add(self, source, value) < 0)) {
            return NULL;
        }
    }
    return Py_NewRef(reads);
}

static PyObject *end_graph(ForecastFrame *self, PyObject *unused) {
    Py_CLEAR(self->reads);
    Py_CLEAR(self->awaited);
    Py_RETURN_NONE;
}

/* ---- Reporting ---- */

/* Gives the event the frame's place, unless it has one. */
static void locate(const ForecastFrame *self, EventRecord *event) {
    const PyCodeObject *object = (PyCodeObject *)self->code;
    const Code *code = event->file == NULL ? code_of((PyCodeObject *)self->code) : NULL;
    PyErr_Clear();
    if (code != NULL) {
        event->file = Py_NewRef(object->co_filename);
        Py_XSETREF(event->function, Py_NewRef(object->co_name));
        Span span = native_span(code, self->instruction);
        int line = code->annotations[self->instruction].position.line;
        /* A branch stays on its own line, as in the framework's logs. */
        event_set_span(event, line < 0 || span.line == line ? span : (Span){line, -1, -1, -1});
    }
}

static int describe(EventRecord *event) {
    Reason reason = reason_named(bytes_of(event->reason));
    event->grouping = reason_grouping(reason);
    bool is_worded = event->message != NULL && *bytes_of(event->message) != '\0';
    if (!is_worded && reason != REASON_NONE &&
        set_member(&event->message, string_from(reason_descriptions[reason].message)) < 0) {
        return -1;
    }
    return event->hint ? 0 : set_member(&event->hint, string_from(reason_descriptions[reason].hint));
}

static PyObject *report(ForecastFrame *self, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *data, *subject = Py_None;
    if (!PyArg_ParseTuple(arguments, "O!|O", &PyDict_Type, &data, &subject) || !is_in_a_call(self)) {
        return NULL;
    }
    OWNED_AS(EventRecord) event = event_new(EVENT_BREAK, "unknown", NULL, NULL);
    if (event == NULL || struct_from_data(event, data, IN_ADAPTER) < 0 || describe(event) < 0 ||
        set_member(&event->translator, string_from(field_text(data, "translator"))) < 0) {
        return NULL;
    }
    locate(self, event);
    event->forecast = true;
    event->consequence = field_number(data, "follows") > 0;
    event->cause = Py_MAX(Py_MAX(field_number(data, "follows"), field_number(data, "repeats")), 0);
    Target target = {&native_target_type, self->walk->translation};
    if (debugger_event(&target, event, subject == Py_None ? NULL : subject) < 0) {
        return NULL;
    }
    debugger_charge(event->cause, COST_FAILURE, field_is_true(data, "fatal"));
    return Py_BuildValue("(lOl)", event->cause, or_none(event->file), event->line);
}

static PyObject *charge_graph(ForecastFrame *self, PyObject *cause) {
    TEXT_SCOPE;
    debugger_charge(Py_MAX(number_of(cause), 0), COST_GRAPHS, 1);
    Py_RETURN_NONE;
}

static PyObject *fail_call(ForecastFrame *self, PyObject *arguments) {
    PyObject *error;
    if (!PyArg_ParseTuple(arguments, "O!", PyExc_BaseException, &error) || !is_in_a_call(self)) {
        return NULL;
    }
    Py_XSETREF(self->walk->failure, Py_NewRef(error));
    return PyBool_FromLong(session.batch);
}

/* ---- The type ---- */

static void forecast_frame_free(ForecastFrame *self) {
    Py_XDECREF(self->caller);
    Py_XDECREF(self->code);
    Py_XDECREF(self->note);
    Py_XDECREF(self->reads);
    Py_XDECREF(self->awaited);
    free(self->marks);
    forecast_frame_type.tp_free(self);
}

static PyMemberDef members[] = {
    {"caller", T_OBJECT, offsetof(ForecastFrame, caller), READONLY},
    {"code", T_OBJECT, offsetof(ForecastFrame, code), READONLY},
    {"reads", T_OBJECT, offsetof(ForecastFrame, reads), READONLY},
    {"note", T_OBJECT, offsetof(ForecastFrame, note)},
    {"treatment", T_INT, offsetof(ForecastFrame, treatment)},
    {"is_root", T_BOOL, offsetof(ForecastFrame, is_root)},
    {"is_interrupted", T_BOOL, offsetof(ForecastFrame, is_interrupted)},
    {"disables_callee", T_BOOL, offsetof(ForecastFrame, disables_callee)},
    {"gives_data", T_BOOL, offsetof(ForecastFrame, gives_data)},
    {NULL},
};

static PyGetSetDef fields[] = {
    {"offset", (getter)get_offset},
    {"line", (getter)get_line},
    {"function", (getter)get_function},
    {"model_place", (getter)get_model_place},
    {"operations", (getter)get_operations},
    {"settled_operations", (getter)get_settled_operations},
    {"is_in_loop", (getter)get_is_in_loop},
    {"is_in_try", (getter)get_is_in_try},
    {NULL},
};

static PyMethodDef methods[] = {
    {"locals", AS_METHOD(get_locals), METH_NOARGS, "A dict of the bound locals."},
    {"stack", AS_METHOD(get_stack), METH_NOARGS, "A list of the operand stack, with None for NULL."},
    {"coming", AS_METHOD(get_coming), METH_O, "The names of so many opcodes, from the current one on."},
    {"source_of", AS_METHOD(get_source), METH_O, "The source by which the graph has read an object, or None."},
    {"charge_graph", AS_METHOD(charge_graph), METH_O, "Count one more graph that a cause has made necessary."},
    {"origin", AS_METHOD(get_origin), METH_O, "The source of a value, and the statements that made it."},
    {"start_graph", AS_METHOD(start_graph), METH_NOARGS, "Trace the frame alone from here on; return its new Reads."},
    {"end_graph", AS_METHOD(end_graph), METH_NOARGS, "Stop noting what the frame reads."},
    {"report", AS_METHOD(report), METH_VARARGS, "Report an event and its subject; return its cause, file and line."},
    {"fail", AS_METHOD(fail_call), METH_VARARGS, "End the call with an error; return whether it first runs on."},
    {NULL},
};

PyTypeObject forecast_frame_type = {
    .ob_base = PyVarObject_HEAD_INIT(NULL, 0).tp_name = "sotdb._core.ForecastFrame",
    .tp_basicsize = sizeof(ForecastFrame),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_dealloc = (destructor)forecast_frame_free,
    .tp_members = members,
    .tp_getset = fields,
    .tp_methods = methods,
};
