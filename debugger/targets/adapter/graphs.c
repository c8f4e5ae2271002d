/* debugger/targets/adapter/graphs.c: answers for graphs, which an adapter gives as plain data (see Graph in
 * python/sotdb/adapters/_common.py). So a finished graph keeps none of the program's objects alive. */
#include "debugger/support/pydata.h"
#include "debugger/target/plain_graph.h"
#include "debugger/targets/adapter/adapter.h"

static PyObject *adapter_graph(Target *target) {
    const Tracing *tracing = target->handle;
    const Activation *activation = tracing_innermost(tracing);
    return activation ? port_ask(tracing->port, "graph", "(O)", activation->executor) : Py_NewRef(Py_None);
}

static PyObject *summary_of(PyObject *graph) {
    OWNED summary = PyDict_Copy(graph);
    if (summary == NULL || PyDict_DelItemString(summary, "statements") < 0 ||
        field_set(summary, "sizes", Py_NewRef(Py_None)) < 0 ||
        field_set(summary, "constraints", Py_NewRef(Py_None)) < 0 ||
        field_set(summary, "operations", PyLong_FromSsize_t(length_of(field(graph, "statements")))) < 0 ||
        field_set(summary, "guards", PyLong_FromSsize_t(length_of(field(graph, "guards")))) < 0 ||
        field_set(summary, "finished", PyBool_FromLong(field(graph, "end") != NULL)) < 0) {
        return NULL;
    }
    return Py_NewRef(summary);
}

static PyObject *adapter_graph_part(PyObject *graph, GraphPart part) {
    switch (part) {
    case GRAPH_SUMMARY:
        return summary_of(graph);
    case GRAPH_STATEMENTS:
        return Py_XNewRef(field(graph, "statements"));
    case GRAPH_GUARDS:
        return Py_XNewRef(field(graph, "guards"));
    case GRAPH_TEXT:
        return plain_graph_text(graph, false);
    case GRAPH_SIZES: /* With no such key the result is NULL with no error, which says that the adapter cannot tell. */
        return Py_XNewRef(field(graph, "sizes"));
    case GRAPH_CONSTRAINTS:
        return Py_XNewRef(field(graph, "constraints"));
    default:
        PyErr_SetNone(PyExc_NotImplementedError);
        return NULL;
    }
}

static PyObject *adapter_symbol(Target *target, PyObject *value) {
    return port_ask(((Tracing *)target->handle)->port, "symbol", "(O)", value);
}

static PyObject *adapter_origin(Target *target, PyObject *value) {
    OWNED symbol = adapter_symbol(target, value);
    if (symbol == Py_None) {
        target_cannot(target->type, "the origin of a value that is not in the graph");
        return NULL;
    }
    OWNED graph = symbol ? adapter_graph(target) : NULL;
    return graph ? plain_graph_origin(graph, symbol) : NULL;
}

static PyObject *adapter_snapshot_graph(Target *target) {
    const Tracing *tracing = target->handle;
    const Activation *activation = tracing_innermost(tracing);
    return activation ? PyObject_CallOneArg(tracing->port->snapshot_graph, activation->executor) : Py_NewRef(Py_None);
}

void graphs_serve(TargetType *type) {
    type->graph = adapter_graph;
    type->snapshot_graph = adapter_snapshot_graph;
    type->graph_part = adapter_graph_part;
    type->symbol = adapter_symbol;
    type->origin = adapter_origin;
}
