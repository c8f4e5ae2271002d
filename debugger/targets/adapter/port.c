/* debugger/targets/adapter/port.c: `_core.Port`, through which an adapter speaks to the debugger. */
#include "debugger/job/job.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/session/steps.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/export_surveys.h"
#include "debugger/target/guard_words.h"
#include "debugger/target/user_place.h"
#include "debugger/targets/adapter/adapter.h"
#include "debugger/targets/adapter/progress.h"
#include "translator/inspect.h"

Attention adapter_attention;
_Thread_local Tracing *current_tracing;

int port_absorb(Port *port) {
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        return -1;
    }
    const char *fault = take_error();
    if (!port->has_faulted) {
        port->has_faulted = true;
        job_note_unseen(text_format("some events of %s, since sotdb's adapter failed", port->type.name));
        complain("sotdb: the %s adapter failed (%s). The program runs on, but stops and events may be missed.",
                 port->type.name, fault);
    }
    return 0;
}

static Tracing *tracing_of(PyObject *port) {
    return current_tracing != NULL && current_tracing->port == (Port *)port ? current_tracing : NULL;
}

static PyObject *none_unless_failed(int status) {
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *make_hook(PyObject *self, PyObject *arguments, HookKind kind) {
    PyObject *original, *before = Py_None, *after = Py_None;
    if (!PyArg_ParseTuple(arguments, "O|OO", &original, &before, &after)) {
        return NULL;
    }
    return hook_new((Port *)self, kind, original, before, after);
}

static PyObject *port_hook(PyObject *self, PyObject *arguments) {
    return make_hook(self, arguments, HOOK_CALL);
}

static PyObject *port_hook_step(PyObject *self, PyObject *arguments) {
    return make_hook(self, arguments, HOOK_STEP);
}

static PyObject *port_hook_translation(PyObject *self, PyObject *arguments) {
    return make_hook(self, arguments, HOOK_TRANSLATION);
}

static PyObject *port_hook_python(PyObject *self, PyObject *arguments) {
    return make_hook(self, arguments, HOOK_PYTHON);
}

/* Borrowed: the adapter's object for the failure whose events this thread is reporting, or NULL. */
static _Thread_local PyObject *reported_failure;

static PyObject *adapter_failure(Target *target) {
    return reported_failure != NULL && PyExceptionInstance_Check(reported_failure) ? reported_failure : Py_None;
}

static PyObject *port_report(PyObject *self, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *events, *failure = Py_None;
    if (!PyArg_ParseTuple(arguments, "O!|O", &PyList_Type, &events, &failure)) {
        return NULL;
    }
    PyObject *outer = reported_failure;
    reported_failure = failure;
    int status = tracing_of(self) ? tracing_report(current_tracing, events, failure) : 0;
    reported_failure = outer;
    return none_unless_failed(status);
}

static PyObject *port_report_unexplained(PyObject *self, PyObject *event) {
    TEXT_SCOPE;
    Tracing *tracing = tracing_of(self);
    if (tracing == NULL || tracing->failure_explained) {
        Py_RETURN_NONE;
    }
    OWNED events = Py_BuildValue("[O]", event);
    return events ? none_unless_failed(tracing_report(tracing, events, Py_None)) : NULL;
}

static PyObject *port_miss(PyObject *self, PyObject *event) {
    if (tracing_of(self) != NULL && current_tracing->miss_cause == 0) {
        Py_XSETREF(current_tracing->miss, Py_NewRef(event));
    }
    Py_RETURN_NONE;
}

static PyObject *port_limit(PyObject *self, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *code, *event;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyCode_Type, &code, &event)) {
        return NULL;
    }
    return none_unless_failed(port_report_limit((Port *)self, code, event));
}

static PyObject *port_operation(PyObject *self, PyObject *name) {
    Tracing *tracing = adapter_attention.operations || adapter_attention.history ? tracing_of(self) : NULL;
    if (tracing != NULL && tracing->operations == NULL) {
        tracing->operations = PyList_New(0);
    }
    return none_unless_failed(tracing ? list_add(tracing->operations, Py_NewRef(name)) : 0);
}

static PyObject *port_constrained(PyObject *self, PyObject *index) {
    Tracing *tracing =
        adapter_attention.history || breakpoints_enabled_count(BREAKPOINT_SIZE) > 0 ? tracing_of(self) : NULL;
    if (tracing != NULL && tracing->constraints == NULL) {
        tracing->constraints = PyList_New(0);
    }
    return none_unless_failed(tracing ? list_add(tracing->constraints, Py_NewRef(index)) : 0);
}

static PyObject *distinct_number_for_python(PyObject *module, PyObject *number) {
    return PyLong_CheckExact(number) || PyFloat_CheckExact(number) ? distinct_number(number) : Py_NewRef(number);
}

static PyObject *port_finish(PyObject *self, PyObject *graph) {
    Tracing *tracing = tracing_of(self);
    if (tracing != NULL) {
        Py_XSETREF(tracing->graph, length_of(field(graph, "statements")) > 0 ? Py_NewRef(graph) : NULL);
        tracing_drop_frames(tracing);
    }
    Py_RETURN_NONE;
}

static PyObject *port_skips_backends(PyObject *self, PyObject *unused) {
    return PyBool_FromLong(session.skips_backends);
}

static PyObject *port_called(PyObject *self, PyObject *is_outermost) {
    OWNED counts = steps_limit() > 0 ? PyObject_CallNoArgs(is_outermost) : Py_NewRef(Py_False);
    if (counts == NULL || (counts == Py_True && debugger_admit_call() < 0)) {
        return NULL;
    }
    debugger_called(&((Port *)self)->type);
    Py_RETURN_NONE;
}

static PyObject *port_breaks(PyObject *self, PyObject *unused) {
    return port_breaks_above((Port *)self);
}

static PyObject *port_backend(PyObject *self, PyObject *begins) {
    Tracing *tracing = tracing_of(self);
    if (tracing != NULL && begins == Py_True) {
        tracing->backend_began = tracing_clock(tracing);
        tracing_show_progress(tracing, "the backend has");
    } else if (tracing != NULL) {
        tracing_show_progress(tracing, "tracing");
        debugger_charge(0, COST_BACKEND, tracing_clock(tracing) - tracing->backend_began);
    }
    Py_RETURN_NONE;
}

static PyObject *port_fail(PyObject *self, PyObject *unused) {
    const Tracing *tracing = tracing_of(self);
    if (tracing == NULL) {
        Py_RETURN_NONE;
    }
    TEXT_SCOPE;
    int status = tracing_report_miss(current_tracing);
    debugger_charge(tracing->latest_cause ? tracing->latest_cause : tracing->miss_cause, COST_FAILURE, 1);
    return none_unless_failed(status);
}

static PyObject *port_root(PyObject *self, PyObject *unused) {
    Tracing *tracing = tracing_of(self);
    return Py_NewRef(tracing && tracing->root ? tracing->root->executor : Py_None);
}

static PyObject *port_innermost(PyObject *self, PyObject *unused) {
    Tracing *tracing = tracing_of(self);
    return Py_NewRef(tracing && tracing->running ? tracing->running->executor : Py_None);
}

static PyObject *port_pause(PyObject *self, PyObject *note) {
    TEXT_SCOPE;
    Tracing *tracing = tracing_of(self);
    if (tracing == NULL) {
        return none_unless_failed(control_stop_outside(text_of(note)));
    }
    Target target = tracing_target(tracing);
    int status;
    WITHOUT_CLOCK(tracing, status = control_stop_in(&target, text_of(note)));
    return none_unless_failed(status);
}

static PyObject *port_unclocked(PyObject *self, PyObject *function) {
    Tracing *tracing = tracing_of(self);
    if (tracing == NULL) {
        return PyObject_CallNoArgs(function);
    }
    PyObject *result;
    WITHOUT_CLOCK(tracing, result = PyObject_CallNoArgs(function));
    return result;
}

static PyObject *surveys_exports(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(export_surveys_are_wanted && !session.forked);
}

static PyObject *note_export(PyObject *module, PyObject *findings) {
    return none_unless_failed(export_surveys_add(findings));
}

static PyObject *port_warn(PyObject *self, PyObject *text) {
    TEXT_SCOPE;
    if (!session.forked) {
        complain("sotdb: %s", text_of(text));
    }
    Py_RETURN_NONE;
}

static void attend(Attention attention) {
    adapter_attention = attention;
    adapter_attention.events |= session.enforces_checks; /* Our own translator needs no debugger for those. */
}

/* A port is never freed, since its TargetType must last. */
static PyObject *port_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    const char *name;
    PyObject *reader;
    OWNED self = PyArg_ParseTuple(arguments, "sO", &name, &reader) ? class->tp_alloc(class, 0) : NULL;
    Port *port = (Port *)self;
    if (port == NULL || (port->broken = PyDict_New()) == NULL || (port->missed = PyDict_New()) == NULL ||
        (port->snapshot_frame = PyObject_GetAttrString(reader, "snapshot_frame")) == NULL ||
        (port->snapshot_graph = PyObject_GetAttrString(reader, "snapshot_graph")) == NULL ||
        (port->position = PyObject_GetAttrString(reader, "position")) == NULL) {
        return NULL;
    }
    port->reader = Py_NewRef(reader);
    port->type = (TargetType){.name = text_copy(name), .stops_anywhere = true, .reports_calls = true, .attend = attend};
    port->type.failure = adapter_failure;
    OWNED kin = PyObject_GetAttrString(reader, "kin");
    PyErr_Clear();
    port->type.kin = kin != NULL && PyUnicode_Check(kin) ? text_copy(PyUnicode_AsUTF8(kin)) : NULL;
    frames_serve(&port->type);
    graphs_serve(&port->type);
    debugger_add_target(&((Port *)Py_NewRef(self))->type);
    return Py_NewRef(self);
}

int adapter_initialize(PyObject *module) {
    static PyMethodDef methods[] = {
        {"hook", port_hook, METH_VARARGS, "Wrap a function in before(...) and after(result or exception, ...)."},
        {"hook_step", port_hook_step, METH_VARARGS, "Wrap the method that translates one instruction."},
        {"hook_translation", port_hook_translation, METH_VARARGS, "Wrap the function that translates one frame."},
        {"hook_python", port_hook_python, METH_VARARGS, "Wrap a function that lets CPython run the user's code."},
        {"report", port_report, METH_VARARGS, "Report a cause and its consequences, where a failure began."},
        {"report_unexplained", port_report_unexplained, METH_O, "Report what ended a translation, unless a step has."},
        {"miss", port_miss, METH_O, "Report the GuardMiss that began this translation."},
        {"limit", port_limit, METH_VARARGS, "Report that a function is not translated, or not again."},
        {"operation", port_operation, METH_O, "Report an operation that has entered the graph."},
        {"constrained", port_constrained, METH_O, "Report a new constraint on a size, by its index in the graph."},
        {"finish", port_finish, METH_O, "Hand over the finished graph, or None, and let go of the frames."},
        {"called", port_called, METH_O, "Report a call of a compiled function, and a way to ask if it is outermost."},
        {"skips_backends", port_skips_backends, METH_NOARGS, "Whether graphs are to run without being compiled."},
        {"breaks_above", port_breaks, METH_NOARGS, "The cause and reason of each break among the callers."},
        {"backend", port_backend, METH_O, "Report that the compiler backend begins, or that it has ended."},
        {"fail", port_fail, METH_NOARGS, "Report that the latest cause raises an exception in the program."},
        {"root", port_root, METH_NOARGS, "The executor of the outermost frame, or None."},
        {"innermost", port_innermost, METH_NOARGS, "The executor whose step is running, or None."},
        {"pause", port_pause, METH_O, "Stop here, at the program's request."},
        {"unclocked", port_unclocked, METH_O, "Call a function whose time is the debugger's own."},
        {"warn", port_warn, METH_O, "Tell the user of a problem."},
        {NULL},
    };
    static PyMethodDef functions[] = {
        {"read_guard", guard_words_for_python, METH_VARARGS, "The event for a translator's failed guard."},
        {"is_model_code", model_code_for_python, METH_VARARGS, "Whether a line is one that its user can change."},
        {"surveys_exports", surveys_exports, METH_NOARGS, "Whether each torch.export is to be tried again."},
        {"note_export", note_export, METH_O, "Keep the findings about one export, for the report."},
        {"distinct_number", distinct_number_for_python, METH_O, "An equal int or float that has an id of its own."},
        {"align", align_instructions, METH_VARARGS, "The offset in a code object of each rewritten instruction."},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_doc, "Port(name, reader): makes another translator a target."},
                                  {Py_tp_new, port_new},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec specification = {"sotdb._core.Port", sizeof(Port), 0, Py_TPFLAGS_DEFAULT, slots};
    OWNED class = PyType_FromSpec(&specification);
    if (class == NULL || hook_initialize() < 0 || PyModule_AddType(module, (PyTypeObject *)class) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
