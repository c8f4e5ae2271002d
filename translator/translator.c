/* translator/translator.c: the translator's functions in the extension module. */
#include "translator/backends/backends.h"
#include "translator/capture/controls.h"
#include "translator/capture/translation.h"
#include "translator/kernels/kernel.h"
#include "vm/operations.h"

#include <string.h>

/* `capture(fullgraph=True)`, waiting for its function. */
static PyObject *decorator_with(PyObject *module, PyObject *keywords) {
    PyObject *capture = PyObject_GetAttrString(module, "capture");
    PyObject *partial = capture == NULL ? NULL : object_at_path("functools.partial");
    PyObject *decorator = partial == NULL ? NULL : PyObject_VectorcallDict(partial, &capture, 1, keywords);
    Py_XDECREF(capture);
    Py_XDECREF(partial);
    return decorator;
}

static PyObject *capture(PyObject *module, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"fn", "backend", "fullgraph", NULL};
    PyObject *callable = Py_None, *backend = Py_None;
    int fullgraph = 0;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O$Op:capture", names, &callable, &backend, &fullgraph)) {
        return NULL;
    }
    if (callable != Py_None) {
        return translator_capture(callable, (CaptureOptions){.fullgraph = fullgraph, .backend = backend});
    }
    if (backend_choose(&(PyObject *){backend}) < 0) {
        return NULL;
    }
    PyObject *options = Py_BuildValue("{sOsO}", "backend", backend, "fullgraph", fullgraph ? Py_True : Py_False);
    PyObject *decorator = options == NULL ? NULL : decorator_with(module, options);
    Py_XDECREF(options);
    return decorator;
}

static PyObject *stats(PyObject *module, PyObject *unused) {
    typedef unsigned long long Count;
    uint64_t instructions = counters.instructions;
    for (const Translation *running = this_thread.current; running != NULL; running = running->outer) {
        instructions += running->executor.instructions;
    }
    return Py_BuildValue("{sKsKsKsKsKsKsKsKsKsK}", "instructions", (Count)instructions, "translations",
                         (Count)counters.translations, "replays", (Count)counters.replays, "ops", (Count)counters.ops,
                         "breaks", (Count)counters.breaks, "fallbacks", (Count)counters.fallbacks, "inner_errors",
                         (Count)counters.inner_errors, "compilations", (Count)counters.compilations, "compiled_runs",
                         (Count)counters.compiled_runs, "backend_errors", (Count)counters.backend_errors);
}

static PyObject *reset(PyObject *module, PyObject *unused) {
    translator_forget();
    counters = (Counters){.generation = counters.generation + 1};
    memset(executor_opcode_counts, 0, sizeof executor_opcode_counts);
    Py_RETURN_NONE;
}

static PyObject *opcode_support(PyObject *module, PyObject *unused) {
    return opcodes_support();
}

static PyObject *testing(PyObject *module, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"drop_guard", "fail_allocation", "hand_over_every", NULL};
    static const struct {
        const char *name;
        Check check;
    } kinds[] = {{"value", CHECK_VALUE}, {"type", CHECK_TYPE}, {"absent", CHECK_ABSENT}, {"alias", CHECK_SAME}};
    const char *dropped = NULL;
    unsigned long long fail_at = 0, handover_period = 0, allocations = sabotage.allocations;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$zKK:_testing", names, &dropped, &fail_at,
                                     &handover_period)) {
        return NULL;
    }
    sabotage = (Sabotage){.fail_at = fail_at, .handover_period = handover_period};
    for (size_t i = 0; dropped != NULL && i < COUNT_OF(kinds); i++) {
        sabotage.dropped_checks |= strcmp(dropped, kinds[i].name) == 0 ? 1U << kinds[i].check : 0;
    }
    if (dropped != NULL && sabotage.dropped_checks == 0) {
        return PyErr_Format(PyExc_ValueError, "no kind of guard is named %s", dropped);
    }
    return PyLong_FromUnsignedLongLong(allocations);
}

static PyMethodDef functions[] = {
    {"capture", AS_METHOD(capture), METH_VARARGS | METH_KEYWORDS,
     "capture(fn=None, *, backend=None, fullgraph=False)\n--\n\n"
     "Wrap a callable so that its array operations are recorded as graphs and replayed. It behaves as before.\n"
     "A backend is a torch.compile backend or its name, and is given the pure parts of each graph.\n"
     "With fullgraph=True, the first break or fallback is raised. Without fn, this returns a decorator."},
    {"stats", stats, METH_NOARGS, "stats()\n--\n\nThe translator's counters since the last reset()."},
    {"reset", reset, METH_NOARGS, "reset()\n--\n\nEmpty every cache and zero the counters."},
    {"_opcode_support", opcode_support, METH_NOARGS, "Each opcode's name -> None, or the reason for refusing it."},
    {"_library_role", library_describe, METH_O, "(role, why) of an array library's function, or None."},
    {"_testing", AS_METHOD(testing), METH_VARARGS | METH_KEYWORDS,
     "Leave out a kind of guard, fail the recorder's Nth allocation, or hand over after each Nth replayed statement.\n"
     "Returns the allocations since the last call."},
    {NULL},
};

int translator_initialize(PyObject *module) {
    if (PyType_Ready(&segment_type) < 0 || PyType_Ready(&cache_type) < 0 || PyType_Ready(&captured_type) < 0) {
        return -1;
    }
    if (events_initialize(module) < 0 || psdb_initialize(module) < 0 || controls_initialize(module) < 0 ||
        kernels_initialize(module) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
