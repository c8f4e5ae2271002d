/* translator/backends/checking.c: compares a run's compiled code with its operations, and names the first that is
 * wrong. python/sotdb/_fx/ does the comparison and the bisection, as it does for `sotdb check`. */
#include "translator/backends/run.h"
#include "translator/capture/translation.h"
#include "translator/text/text.h"

PyObject *run_check(const Segment *segment, const Run *run, PyObject *backend, PyObject *inputs, uint32_t *culprit) {
    OWNED difference =
        PyObject_CallMethod(run->graph, "compare", "OOd", run->compiled, inputs, backend_settings.tolerance);
    backend_settings.checked += difference != NULL;
    if (difference == NULL || difference == Py_None) {
        return Py_XNewRef(difference);
    }
    backend_settings.mismatches++;
    OWNED module = PyImport_ImportModule("sotdb._fx");
    OWNED found = module ? PyObject_CallMethod(module, "find_culprit", "OOOdO", run->graph, backend, inputs,
                                               backend_settings.tolerance, difference)
                         : NULL;
    unsigned length, probes;
    PyObject *text;
    const char *caveat;
    int needs_fusion;
    if (found == NULL || !PyArg_ParseTuple(found, "IUsIp", &length, &text, &caveat, &probes, &needs_fusion)) {
        return NULL;
    }
    counters.compilations += probes;
    *culprit = run->operations.items[length - 1];
    return compose("%s%U: %U", caveat, statement_text(segment, &segment->statements.items[*culprit]), Py_NewRef(text));
}
