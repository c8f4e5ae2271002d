#include "debugger/objects/manager.h"

#include "debugger/commands/commands.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

/* ---- Breakpoints and events ---- */

/* The strings in `request` are temporary. */
static int read_place(PyObject *arguments, PyObject *keywords, const char *format, BreakpointRequest *request) {
    static char *names[] = {"file", "line", "co_name", "offset", "condition", NULL};
    PyObject *file, *offset = Py_None;
    *request = (BreakpointRequest){.kind = BREAKPOINT_LINE, .offset = NO_OFFSET};
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, format, names, PyUnicode_FSDecoder, &file, &request->line,
                                     &request->name, &offset, &request->condition)) {
        return -1;
    }
    request->file = bytes_of(file);
    Py_DECREF(file);
    if (request->file[0] == '\0') {
        return fail("the file is missing");
    }
    if (offset != Py_None && parse_number(text_of(offset), "the offset", 0, &request->offset) < 0) {
        return -1;
    }
    return parse_number(text_format("%d", request->line), "the line", 1, &request->line);
}

static PyObject *manager_add(PyObject *self, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    BreakpointRequest request;
    Breakpoint *breakpoint =
        read_place(arguments, keywords, "O&i|zOz:add", &request) < 0 ? NULL : breakpoints_add(&request);
    if (breakpoint == NULL) {
        return NULL;
    }
    int number = breakpoint->number;
    if (breakpoint->line != request.line) {
        breakpoint_announce(breakpoint);
        console_flush();
    }
    return PyLong_FromLong(number);
}

static PyObject *manager_remove(PyObject *self, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    if (keywords == NULL && length_of(arguments) == 1 && PyLong_Check(item_at(arguments, 0))) {
        return run_delete(text_of(item_at(arguments, 0))) < 0 ? NULL : Py_NewRef(Py_None);
    }
    BreakpointRequest request;
    if (read_place(arguments, keywords, "O&i|zOz:remove", &request) < 0) {
        return NULL;
    }
    if (breakpoints_delete_like(&request) == 0) {
        set_error("there is no breakpoint at %s:%d", request.file, request.line);
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *manager_hit(PyObject *self, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    BreakpointRequest place;
    OWNED name = read_place(arguments, keywords, "O&i|zOz:hit", &place) < 0 ? NULL : string_from(place.file);
    SourceFile *file = name ? source_named(name) : NULL;
    OWNED numbers = file ? breakpoints_matching_line(file, place.line, place.name, place.offset) : NULL;
    return file ? PyBool_FromLong(numbers != NULL) : NULL;
}

/* Deletes the catchpoints for one event or for all; or, with -1, every other kind of breakpoint. */
static PyObject *delete_some(int event) {
    TEXT_SCOPE;
    for (int index = breakpoints_count() - 1; index >= 0; index--) {
        Breakpoint *breakpoint = breakpoints_at_index(index);
        bool is_event = breakpoint->request.kind == BREAKPOINT_EVENT;
        if (event < 0 ? !is_event : is_event && (event == ALL_EVENTS || event == breakpoint->request.event)) {
            breakpoints_delete(breakpoint);
        }
    }
    Py_RETURN_NONE;
}

static PyObject *manager_clear(PyObject *self, PyObject *unused) {
    return delete_some(-1);
}

/* An event is given by its name or by its class. */
static int read_event(PyObject *event) {
    OWNED name = PyType_Check(event) ? PyType_GetName((PyTypeObject *)event) : Py_NewRef(event);
    return breakpoint_parse_event(text_of(name));
}

static int catch_event(int event) {
    const Breakpoint *breakpoint;
    OWNED numbers = breakpoints_of_kind(BREAKPOINT_EVENT);
    FOR_EACH(number, numbers) {
        breakpoint = breakpoints_find(number_of(number));
        if (breakpoint->request.event == event && !breakpoint->request.name && !breakpoint->request.condition) {
            return 0;
        }
    }
    return breakpoints_add(&(BreakpointRequest){.kind = BREAKPOINT_EVENT, .event = event, .offset = NO_OFFSET}) ? 0
                                                                                                                : -1;
}

static char *event_keywords[] = {"name", NULL};

static PyObject *manager_add_event(PyObject *self, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    PyObject *name;
    int event =
        PyArg_ParseTupleAndKeywords(arguments, keywords, "O:add_event", event_keywords, &name) ? read_event(name) : -1;
    return event < 0 || catch_event(event) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *manager_clear_event(PyObject *self, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    PyObject *name = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:clear_event", event_keywords, &name)) {
        return NULL;
    }
    int event = name == Py_None ? ALL_EVENTS : read_event(name);
    if (event < 0) {
        return NULL;
    }
    /* To clear one event out of "All" is to keep the others. */
    bool had_all = event != ALL_EVENTS && breakpoints_delete_like(&(BreakpointRequest){
                                              .kind = BREAKPOINT_EVENT, .event = ALL_EVENTS, .offset = NO_OFFSET}) > 0;
    for (int other = 0; had_all && other < EVENT_KIND_COUNT; other++) {
        if (catch_event(other) < 0) {
            return NULL;
        }
    }
    return delete_some(event);
}

static PyObject *manager_on_event(PyObject *self, PyObject *name) {
    TEXT_SCOPE;
    int event = read_event(name);
    OWNED numbers = event < 0 ? NULL : breakpoints_matching_event((EventKind)event, NULL);
    if (event < 0 || (numbers != NULL &&
                      control_stop_outside(text_format("%s, by BM.on_event().", breakpoint_event_name(event))) < 0)) {
        return NULL;
    }
    return PyBool_FromLong(numbers != NULL);
}

static PyObject *list_breakpoints(PyObject *self, void *unused) {
    TEXT_SCOPE;
    OWNED rows = PyList_New(0);
    const Breakpoint *breakpoint;
    for (int index = 0; (breakpoint = breakpoints_at_index(index)) != NULL; index++) {
        const BreakpointRequest *request = &breakpoint->request;
        bool has_line = request->kind == BREAKPOINT_LINE;
        if (request->kind != BREAKPOINT_EVENT &&
            list_add(rows,
                     Py_BuildValue("{si sN sN sN sN sN sN sN sl}", "number", breakpoint->number, "command",
                                   string_from(breakpoint_command(breakpoint)), "file", string_from(request->file),
                                   "line", has_line ? PyLong_FromLong(breakpoint->line) : Py_NewRef(Py_None), "co_name",
                                   string_from(has_line ? request->name : NULL), "offset",
                                   request->offset < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(request->offset),
                                   "condition", string_from(request->condition), "enabled",
                                   PyBool_FromLong(breakpoint->enabled), "hits", breakpoint->hits)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

static PyObject *list_events(PyObject *self, void *unused) {
    TEXT_SCOPE;
    OWNED numbers = breakpoints_of_kind(BREAKPOINT_EVENT);
    OWNED names = PyList_New(0);
    FOR_EACH(number, numbers) {
        if (list_add(names, string_from(breakpoint_event_name(breakpoints_find(number_of(number))->request.event))) <
            0) {
            return NULL;
        }
    }
    return Py_XNewRef(names);
}

/* ---- Commands as methods. They print to sys.stdout, as Python code expects. ---- */

static PyObject *look(int (*run)(const char *), PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    OWNED values = PySequence_List(arguments);
    OWNED named = keywords ? PyDict_Values(keywords) : PyList_New(0);
    if (values == NULL || named == NULL || PyList_SetSlice(values, PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, named) < 0) {
        return NULL;
    }
    PyObject *words = length_of(values) == 1 && length_of(item_at(values, 0)) > 0 ? item_at(values, 0) : values;
    const char *line = text_join(words, " ");
    size_t start = console_divert();
    int status = control_look(run, line);
    OWNED text = console_collect(start);
    if (status < 0 || text == NULL || PyFile_WriteObject(text, PySys_GetObject("stdout"), Py_PRINT_RAW) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

/* X(name, command, parameters, documentation) */
#define LOOKING_METHODS(X)                                                                                             \
    X(addn, run_add_lines, ", *lines", "Add a breakpoint on each of several lines of the selected frame's file.")      \
    X(locate, run_frame, ", level=None", "Select the frame at a level, 0 being the innermost, and print it.")          \
    X(up, run_up, ", count=1", "Select the caller.")                                                                   \
    X(down, run_down, ", count=1", "Select the callee.")                                                               \
    X(bt, run_backtrace, "", "Print the inlined frames, innermost first.")                                             \
    X(dis, run_disassemble, ", range=5", "Print the source and the instructions around the current one.")              \
    X(opcode, run_opcode, "", "Print the current instruction and the operand stack.")                                  \
    X(sir, run_sir, ", graph=None", "Print the graph so far, or an earlier one.")

#define AS_FUNCTION(name, command, parameters, documentation)                                                          \
    static PyObject *manager_##name(PyObject *self, PyObject *arguments, PyObject *keywords) {                         \
        return look(command, arguments, keywords);                                                                     \
    }
LOOKING_METHODS(AS_FUNCTION)

static PyObject *manager_print_event(PyObject *self, PyObject *arguments) {
    PyObject *exception = Py_None;
    if (!PyArg_ParseTuple(arguments, "|O:pe", &exception)) {
        return NULL;
    }
    if (exception == Py_None) {
        return look(run_print_event, arguments, NULL);
    }
    return call_python("traceback", "print_exception", "O", exception);
}

#define WITH_KEYWORDS(function) (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS
#define AS_METHOD_ROW(name, command, parameters, documentation)                                                        \
    {#name, WITH_KEYWORDS(manager_##name), #name "($self" parameters ")\n--\n\n" documentation},

static PyMethodDef methods[] = {
    {"add", WITH_KEYWORDS(manager_add),
     "add($self, file, line, co_name=None, offset=None, condition=None)\n--\n\n"
     "Stop when translation arrives at a line, or at one instruction of it. Returns the breakpoint's number."},
    {"remove", WITH_KEYWORDS(manager_remove),
     "remove($self, file, line=None, co_name=None, offset=None)\n--\n\n"
     "Remove the breakpoints at a place, or the one whose number is given alone."},
    {"clear", manager_clear, METH_NOARGS, "clear($self)\n--\n\nRemove every breakpoint. Events stay as they are."},
    {"hit", WITH_KEYWORDS(manager_hit),
     "hit($self, file, line, co_name=None, offset=None)\n--\n\nWhether an enabled breakpoint matches this place."},
    {"add_event", WITH_KEYWORDS(manager_add_event),
     "add_event($self, name)\n--\n\nStop at BreakGraphError, FallbackError, InnerError, GuardMiss, Mismatch or All."},
    {"clear_event", WITH_KEYWORDS(manager_clear_event),
     "clear_event($self, name=None)\n--\n\nNo longer stop at an event, or at any."},
    {"on_event", manager_on_event, METH_O,
     "on_event($self, name, /)\n--\n\nStop here if this event is being caught. Returns whether it is."},
    {"pe", manager_print_event, METH_VARARGS,
     "pe($self, exception=None, /)\n--\n\nPrint an exception, or the current event, with its traceback."},
    LOOKING_METHODS(AS_METHOD_ROW){NULL},
};

static PyGetSetDef attributes[] = {
    {"breakpoints", list_breakpoints, NULL, "A list of dicts that describe the breakpoints."},
    {"events", list_events, NULL, "The names of the events that are being caught."},
    {NULL},
};

int manager_object_initialize(PyObject *module) {
    static PyType_Slot slots[] = {{Py_tp_doc, "The class of sotdb.BM, which is its only instance."},
                                  {Py_tp_methods, methods},
                                  {Py_tp_getset, attributes},
                                  {0}};
    static PyType_Spec specification = {"sotdb._core.BreakpointManager", sizeof(PyObject), 0,
                                        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    OWNED type = PyType_FromSpec(&specification);
    OWNED instance = type ? PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
    return PyModule_AddObjectRef(module, "BM", instance) < 0 ? -1 : PyModule_AddType(module, (PyTypeObject *)type);
}
