#include "debugger/target/plain_graph.h"

#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"

enum { INPUTS_ON_ONE_LINE = 4 };

static void show_heading(PyObject *graph, bool is_own) {
    PyObject *inputs = field(graph, "inputs");
    bool is_wrapped = is_own && length_of(inputs) > INPUTS_ON_ONE_LINE;
    const char *separator = is_wrapped ? "\n    " : "";
    say("%s(", field_text(graph, "name"));
    FOR_EACH(input, inputs) {
        const char *symbol = field_text(input, "symbol"), *source = field_text(input, "source");
        say("%s%s: %s", separator, symbol, field_text(input, "type"));
        if (is_own && strcmp(symbol, source) != 0) {
            say(" = %s", source);
        }
        separator = is_wrapped ? ",\n    " : ", ";
    }
    say(")");
    separator = "  where ";
    FOR_EACH(input, inputs) {
        if (is_own && field(input, "sizes") != NULL) {
            say("%s%s", separator, field_text(input, "sizes"));
            separator = ", ";
        }
    }
    say("\n");
}

PyObject *plain_graph_text(PyObject *graph, bool is_own) {
    TEXT_SCOPE;
    size_t start = console_divert();
    show_heading(graph, is_own);
    (is_own ? show_own_statements : show_rows)(field(graph, "statements"));
    OWNED text = console_collect(start);
    return text && is_own ? PyObject_CallMethod(text, "removesuffix", "s", "\n") : Py_XNewRef(text);
}

static bool has_any(PyObject *set, PyObject *items) {
    FOR_EACH(item, items) {
        if (PySet_Contains(set, item) == 1) {
            return true;
        }
    }
    return false;
}

PyObject *statements_behind(PyObject *statements, PyObject *needed) {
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
