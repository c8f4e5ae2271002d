/* debugger/dap/variables.c: a frame's scopes, and the tree of values beneath them. */
#include "debugger/dap/handles.h"
#include "debugger/dap/parts.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/journal.h"
#include "debugger/target/show.h"
#include "debugger/target/sizes.h"

enum {
    PAGED_ABOVE = 100, /* More parts than this are offered to the client in pages. */
    PAGE_LIMIT = 10000,
};

/* ---- Scopes. Each gives a new list of (name, value, expression or None), or None if the target has no such thing. */

/* Steals `variables`. */
static PyObject *variable_rows(PyObject *variables) {
    OWNED owned = variables;
    OWNED entries = owned ? PyDict_Items(owned) : NULL;
    OWNED rows = entries ? PyList_New(0) : NULL;
    FOR_EACH(entry, entries) {
        const char *name = text_of(item_at(entry, 0));
        if (!(text_starts(name, "__") && text_ends(name, "__")) &&
            list_add(rows, Py_BuildValue("(sOs)", name, item_at(entry, 1), name)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

static PyObject *local_rows(Target *target, int level) {
    return target->type->locals ? variable_rows(target->type->locals(target, level)) : Py_NewRef(Py_None);
}

static bool has_frame(Target *target, int level) {
    TargetFrame frame;
    int found = target->type->frame(target, level, &frame);
    PyErr_Clear();
    return found > 0;
}

static PyObject *global_rows(Target *target, int level) {
    return target->type->globals && has_frame(target, level) ? variable_rows(target->type->globals(target, level))
                                                             : Py_NewRef(Py_None);
}

/* Top first, as `stack` numbers them. */
static PyObject *operand_rows(Target *target, int level) {
    if (target->type->stack == NULL || !has_frame(target, level)) {
        Py_RETURN_NONE;
    }
    OWNED stack = target->type->stack(target, level);
    OWNED rows = stack ? PyList_New(0) : NULL;
    for (Py_ssize_t depth = 0; depth < length_of(stack); depth++) {
        PyObject *operand = item_at(stack, length_of(stack) - 1 - depth);
        if (list_add(rows, Py_BuildValue("(sOO)", text_format("[%zd]", depth), operand, Py_None)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

/* Adds a row whose value is text. The row is named for the symbol in `row`, or else for its position. */
static int add_graph_row(PyObject *rows, PyObject *row, const char *text) {
    const char *type = field_text(row, "type"), *place = place_text(row);
    OWNED shown = string_from(text_format("%s%s%s%s", text_cut(text, 400),
                                          field_is_true(row, "in_place") ? "  (checked in place)" : "",
                                          place[0] ? "  # " : "", place));
    const char *name = field(row, "symbol")
                           ? text_format("%s%s%s", field_text(row, "symbol"), type[0] ? ": " : "", type)
                           : text_format("[%zd]", length_of(rows));
    return list_add(rows, shown ? Py_BuildValue("(sNO)", name, target_placeholder(shown), Py_None) : NULL);
}

static PyObject *graph_rows(Target *target, GraphPart part) {
    if (target->type->graph == NULL) {
        Py_RETURN_NONE;
    }
    OWNED graph = target->type->graph(target);
    if (graph == NULL || graph == Py_None) {
        return graph ? PyList_New(0) : NULL;
    }
    OWNED entry = graph_entry(target->type, graph);
    if (entry == NULL) {
        return NULL;
    }
    OWNED items = part == GRAPH_SIZES ? sizes_outline(entry) : graph_entry_part(entry, part);
    OWNED summary = items && part == GRAPH_STATEMENTS ? graph_entry_part(entry, GRAPH_SUMMARY) : NULL;
    OWNED rows = PyErr_Occurred() ? NULL : PyList_New(0);
    PyObject *inputs = field(summary, "inputs");
    FOR_EACH(input, inputs) {
        if (add_graph_row(rows, input, text_format("input %s", field_text(input, "source"))) < 0) {
            return NULL;
        }
    }
    FOR_EACH(item, items) {
        if (add_graph_row(rows, item, field_text(item, "text")) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

static PyObject *statement_rows(Target *target, int level) {
    return graph_rows(target, GRAPH_STATEMENTS);
}

static PyObject *guard_rows(Target *target, int level) {
    return graph_rows(target, GRAPH_GUARDS);
}

/* Each symbolic size, followed by its constraints. A graph without any has no such scope. */
static PyObject *size_rows(Target *target, int level) {
    PyObject *rows = graph_rows(target, GRAPH_SIZES);
    if (length_of(rows) == 0) {
        PyErr_Clear();
        Py_XSETREF(rows, Py_NewRef(Py_None));
    }
    return rows;
}

static const struct {
    const char *name, *hint;
    PyObject *(*rows)(Target *target, int level);
    bool expensive;
} scopes[] = {
    {"Locals", "locals", local_rows}, {"Operand stack", "registers", operand_rows},
    {"SIR", NULL, statement_rows},    {"Guards", NULL, guard_rows},
    {"Sizes", NULL, size_rows},       {"Globals", NULL, global_rows, true},
};

/* Steals `contents`. */
static int add_reference(PyObject *row, HandleKind kind, PyObject *contents, Py_ssize_t count) {
    long handle = handles_add(kind, contents);
    if (handle < 0 || field_set(row, "variablesReference", PyLong_FromLong(handle)) < 0) {
        return -1;
    }
    return count > PAGED_ABOVE ? field_set(row, "indexedVariables", PyLong_FromSsize_t(Py_MIN(count, INT_MAX))) : 0;
}

/* The one row of a scope that cannot be read, made from the pending error, so that the other scopes still show. */
static PyObject *explain_absence(void) {
    OWNED cause = string_from(take_error());
    return cause ? Py_BuildValue("[(sNO)]", "unavailable", target_placeholder(cause), Py_None) : NULL;
}

PyObject *answer_scopes(PyObject *arguments) {
    int level = handles_frame_level(arguments);
    OWNED answers = level < 0 ? NULL : PyList_New(0);
    for (size_t index = 0; answers != NULL && index < COUNT_OF(scopes); index++) {
        OWNED rows = scopes[index].rows(control_stop()->target, level);
        rows = rows ? rows : explain_absence();
        if (rows == Py_None) {
            continue;
        }
        OWNED scope =
            Py_BuildValue("{sssN}", "name", scopes[index].name, "expensive", PyBool_FromLong(scopes[index].expensive));
        if (add_reference(scope, HANDLE_ROWS, Py_XNewRef(rows), length_of(rows)) < 0 ||
            (scopes[index].hint && field_set(scope, "presentationHint", string_from(scopes[index].hint)) < 0) ||
            PyList_Append(answers, scope) < 0) {
            return NULL;
        }
    }
    return Py_BuildValue("{sO}", "scopes", answers);
}

/* ---- Values ---- */

PyObject *variable_describe(const char *key, PyObject *value, PyObject *expression) {
    if (target_is_placeholder(value)) {
        return Py_BuildValue("{sssi}", key, text_cut(text_of(value), 1000), "variablesReference", 0);
    }
    OWNED type = PyType_GetName(Py_TYPE(value));
    OWNED text = string_from(value_describe(control_stop()->target, value, DETAIL_BRIEF));
    OWNED row = Py_BuildValue("{sOsssi}", key, text, "type", text_of(type), "variablesReference", 0);
    Py_ssize_t count = row ? parts_count(value) : 0;
    if (count > 0 && add_reference(row, HANDLE_VALUE, PyTuple_Pack(2, value, expression), count) < 0) {
        return NULL;
    }
    return Py_XNewRef(row);
}

static PyObject *describe_row(PyObject *row) {
    PyObject *expression = item_at(row, 2);
    OWNED variable = variable_describe("value", item_at(row, 1), expression);
    if (field_set(variable, "name", Py_NewRef(item_at(row, 0))) < 0 ||
        (expression != Py_None && field_set(variable, "evaluateName", Py_NewRef(expression)) < 0)) {
        return NULL;
    }
    return Py_NewRef(variable);
}

PyObject *answer_variables(PyObject *arguments) {
    HandleKind kind;
    long handle = field_number(arguments, "variablesReference");
    PyObject *owner = handles_find(handle, "variablesReference", &kind);
    if (owner == NULL || (kind == HANDLE_FRAME && fail("%ld is a frame, whose variables 'scopes' gives", handle) < 0)) {
        return NULL;
    }
    Py_ssize_t count = kind == HANDLE_ROWS ? length_of(owner) : parts_count(item_at(owner, 0));
    Py_ssize_t start = member_number(arguments, "start", 0), asked = member_number(arguments, "count", 0);
    bool is_filtered_out = count > PAGED_ABOVE && strcmp(field_text(arguments, "filter"), "named") == 0;
    Py_ssize_t wanted = is_filtered_out ? 0 : asked > 0 ? Py_MIN(start + asked, count) : count;
    Py_ssize_t end = Py_MIN(wanted, start + PAGE_LIMIT);
    OWNED rows = kind == HANDLE_ROWS ? PyList_GetSlice(owner, start, end)
                                     : parts_list(item_at(owner, 0), item_at(owner, 1), start, end);
    OWNED variables = rows ? PyList_New(0) : NULL;
    FOR_EACH(row, rows) {
        if (list_add(variables, describe_row(row)) < 0) {
            return NULL;
        }
    }
    if (end < wanted &&
        list_add(variables, Py_BuildValue("{sssssi}", "name", "...", "value", text_format("%zd more", wanted - end),
                                          "variablesReference", 0)) < 0) {
        return NULL;
    }
    return Py_BuildValue("{sO}", "variables", variables);
}
