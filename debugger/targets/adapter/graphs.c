/* debugger/targets/adapter/graphs.c: answers for graphs, which an adapter gives as plain data (see Graph in
 * python/sotdb/adapters/_common.py). So a finished graph keeps none of the program's objects alive. */
#include "debugger/support/console.h"
#include "debugger/target/show.h"
#include "debugger/targets/adapter/adapter.h"

static PyObject *adapter_graph(Target *target) {
    const Tracing *tracing = target->handle;
    const Activation *activation = tracing_innermost(tracing);
    return activation ? port_ask(tracing->port, "graph", "(O)", activation->executor) : Py_NewRef(Py_None);
}

static PyObject *summary_of(PyObject *graph) {
    OWNED summary = PyDict_Copy(graph);
    if (summary == NULL || PyDict_DelItemString(summary, "statements") < 0 ||
        field_set(summary, "operations", PyLong_FromSsize_t(length_of(field(graph, "statements")))) < 0 ||
        field_set(summary, "guards", PyLong_FromSsize_t(length_of(field(graph, "guards")))) < 0 ||
        field_set(summary, "finished", PyBool_FromLong(field(graph, "end") != NULL)) < 0) {
        return NULL;
    }
    return Py_NewRef(summary);
}

PyObject *plain_graph_text(PyObject *graph) {
    size_t start = console_divert();
    say("%s(", field_text(graph, "name"));
    PyObject *inputs = field(graph, "inputs");
    FOR_EACH(input, inputs) {
        say("%s%s: %s", input == item_at(inputs, 0) ? "" : ", ", field_text(input, "symbol"),
            field_text(input, "type"));
    }
    say(")\n");
    show_rows(field(graph, "statements"));
    return console_collect(start);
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
        return plain_graph_text(graph);
    default:
        PyErr_SetNone(PyExc_NotImplementedError);
        return NULL;
    }
}

static PyObject *adapter_symbol(Target *target, PyObject *value) {
    return port_ask(((Tracing *)target->handle)->port, "symbol", "(O)", value);
}

static bool has_any(PyObject *set, PyObject *items) {
    FOR_EACH(item, items) {
        if (PySet_Contains(set, item) == 1) {
            return true;
        }
    }
    return false;
}

/* The statements that lead to the `needed` symbols, oldest first. Adds the symbols that they read. */
static PyObject *statements_behind(PyObject *statements, PyObject *needed) {
    OWNED found = PyList_New(0);
    for (Py_ssize_t index = length_of(statements) - 1; found != NULL && index >= 0; index--) {
        PyObject *statement = item_at(statements, index);
        if (!has_any(needed, field(statement, "results"))) {
            continue;
        }
        OWNED updated = PyObject_CallMethod(needed, "update", "(O)", or_none(field(statement, "operands")));
        if (updated == NULL || PyList_Append(found, statement) < 0) {
            return NULL;
        }
    }
    return found == NULL || PyList_Reverse(found) < 0 ? NULL : Py_NewRef(found);
}

PyObject *plain_graph_origin(PyObject *graph, PyObject *symbol) {
    OWNED needed = PySet_New(NULL);
    OWNED statements =
        needed && PySet_Add(needed, symbol) == 0 ? statements_behind(field(graph, "statements"), needed) : NULL;
    if (statements == NULL) {
        return NULL;
    }
    PyObject *inputs = field(graph, "inputs"), *all_guards = field(graph, "guards"), *source = NULL;
    OWNED guards = PyList_New(0);
    FOR_EACH(input, inputs) {
        if (field(input, "source") == NULL || PySet_Contains(needed, or_none(field(input, "symbol"))) != 1) {
            continue;
        }
        source = PyObject_RichCompareBool(field(input, "symbol"), symbol, Py_EQ) == 1 ? field(input, "source") : source;
        FOR_EACH(guard, all_guards) {
            if (PyObject_RichCompareBool(or_none(field(guard, "source")), field(input, "source"), Py_EQ) == 1) {
                (void)list_add(guards, Py_NewRef(guard));
            }
        }
    }
    return Py_BuildValue("{sOsOsO}", "source", or_none(source), "statements", statements, "guards", guards);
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
