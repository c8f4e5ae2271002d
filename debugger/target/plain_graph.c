#include "debugger/target/plain_graph.h"

#include "debugger/support/console.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"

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
