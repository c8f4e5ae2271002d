#include "debugger/objects/totals.h"

#include "debugger/reports/baseline.h"
#include "debugger/reports/cause.h"
#include "debugger/reports/graphs/export.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/report.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

typedef struct {
    PyObject ob_base;
    CauseTotals totals;
} Totals;

static PyObject *totals_new(PyTypeObject *class, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    Totals *self = control_load_adapters() < 0 ? NULL : (Totals *)class->tp_alloc(class, 0);
    if (self != NULL) {
        journal_open(&self->totals);
        control_refresh();
    }
    return (PyObject *)self;
}

static PyObject *totals_close(PyObject *self, PyObject *unused) {
    TEXT_SCOPE;
    journal_close(&((Totals *)self)->totals);
    control_refresh();
    Py_RETURN_NONE;
}

static void totals_release(PyObject *self) {
    PyTypeObject *class = Py_TYPE(self);
    journal_close(&((Totals *)self)->totals);
    cause_totals_clear(&((Totals *)self)->totals);
    class->tp_free(self);
    Py_DECREF(class);
}

static PyObject *describe_graphs(const CauseTotals *totals) {
    OWNED graphs = PyList_New(0);
    FOR_EACH(entry, totals->graphs) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        if (summary == NULL || field_set(summary, "text", graph_entry_part(entry, GRAPH_TEXT)) < 0 ||
            field_set(summary, "export", export_function(entry)) < 0 || list_add(graphs, Py_NewRef(summary)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(graphs);
}

static PyObject *text_of_report(PyObject *report, const CauseTotals *totals) {
    if (totals->calls == 0 && totals->causes == NULL && field_number(report, "graphs") == 0 &&
        field(report, "unseen") == NULL) {
        return string_from(totals->steps > 0 ? "Nothing was compiled: every call ran graphs that had been made before."
                                             : "Nothing was compiled: no function from sotdb.capture, torch.compile or "
                                               "paddle.jit.to_static was called.");
    }
    size_t start = console_divert();
    (void)report_show(report);
    return console_collect(start);
}

static PyObject *list_unaccepted(PyObject *report, PyObject *path) {
    TEXT_SCOPE;
    return baseline_entries_lacking(bytes_of(path), report);
}

static PyObject *totals_conclude(PyObject *self, PyObject *unused) {
    static PyMethodDef unaccepted = {"unaccepted", list_unaccepted, METH_O,
                                     "An entry for each cause that this baseline lacks."};
    TEXT_SCOPE;
    const CauseTotals *totals = &((Totals *)self)->totals;
    OWNED report = report_build(totals);
    OWNED text = report ? text_of_report(report, totals) : NULL;
    OWNED page = text ? html_deferred(report, totals) : NULL;
    return page ? Py_BuildValue("(NNOON)", report_data(report), describe_graphs(totals), text, page,
                                PyCFunction_New(&unaccepted, report))
                : NULL;
}

static PyObject *extend_baseline(PyObject *module, PyObject *arguments) {
    TEXT_SCOPE;
    PyObject *path, *entries;
    if (!PyArg_ParseTuple(arguments, "UO!", &path, &PyList_Type, &entries) ||
        baseline_extend(bytes_of(path), entries) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

int totals_object_initialize(PyObject *module) {
    static PyMethodDef methods[] = {
        {"close", totals_close, METH_NOARGS, "Count nothing more."},
        {"conclude", totals_conclude, METH_NOARGS,
         "The report so far: data, graphs, text, page(title), unaccepted(path)."},
        {NULL},
    };
    static PyMethodDef functions[] = {
        {"extend_baseline", extend_baseline, METH_VARARGS, "Add entries to a baseline, which need not exist."},
        {NULL},
    };
    static PyType_Slot slots[] = {{Py_tp_doc, "Totals(): counts what every translator does from now on."},
                                  {Py_tp_new, totals_new},
                                  {Py_tp_dealloc, totals_release},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec specification = {"sotdb._core.Totals", sizeof(Totals), 0, Py_TPFLAGS_DEFAULT, slots};
    OWNED class = PyType_FromSpec(&specification);
    if (class == NULL || PyModule_AddType(module, (PyTypeObject *)class) < 0) {
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
