/* translator/backends/checking.c: finds the first statement at which compiled code goes wrong, by bisection.
 *
 * Each probe compiles the first so many operations of the run. If a probe returns every value that it makes, then one
 * that is wrong stays wrong in every longer probe, and bisection finds the very first. But returning everything keeps a
 * compiler from fusing, which may hide the fault. Then probes return only what the rest of the run reads, and bisection
 * finds an operation that turns a right prefix into a wrong one. */
#include "translator/backends/run.h"
#include "translator/capture/translation.h"
#include "translator/text/text.h"

/* Compiles and checks the first `count` operations. Gives None, or how they differ; NULL with an exception set. */
static PyObject *probe(const Run *run, PyObject *backend, PyObject *inputs, uint32_t count, bool returns_everything) {
    counters.compilations++;
    return PyObject_CallMethod(run->graph, "probe", "OOIOd", backend, inputs, count,
                               returns_everything ? Py_True : Py_False, backend_settings.tolerance);
}

/* Gives the number of operations in the shortest wrong prefix, and replaces `*difference` by that prefix's. */
static uint32_t bisect(const Run *run, PyObject *backend, PyObject *inputs, PyObject **difference) {
    uint32_t right = 0, wrong = run->operations.count;
    OWNED whole = wrong > 1 ? probe(run, backend, inputs, wrong, true) : Py_NewRef(Py_None);
    if (whole != NULL && whole != Py_None) {
        Py_SETREF(*difference, Py_NewRef(whole));
    }
    while (!PyErr_Occurred() && wrong - right > 1) {
        uint32_t middle = right + (wrong - right) / 2;
        OWNED found = probe(run, backend, inputs, middle, whole != Py_None);
        if (found == Py_None) {
            right = middle;
        } else if (found != NULL) {
            wrong = middle;
            Py_SETREF(*difference, Py_NewRef(found));
        }
    }
    return wrong;
}

PyObject *run_check(const Segment *segment, const Run *run, PyObject *backend, PyObject *inputs, uint32_t *culprit) {
    OWNED difference =
        PyObject_CallMethod(run->graph, "compare", "OOd", run->compiled, inputs, backend_settings.tolerance);
    backend_settings.checked += difference != NULL;
    if (difference == NULL || difference == Py_None) {
        return Py_XNewRef(difference);
    }
    backend_settings.mismatches++;
    *culprit = run->operations.items[bisect(run, backend, inputs, &difference) - 1];
    bool was_cut_short = PyErr_Occurred();
    if (was_cut_short && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return NULL;
    }
    PyErr_Clear();
    return compose("%s%U: %U", was_cut_short ? "a shorter graph failed to compile, so at or before " : "",
                   statement_text(segment, &segment->statements.items[*culprit]), Py_NewRef(difference));
}
