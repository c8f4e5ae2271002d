#include "debugger/target/sizes.h"

#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/describe_value.h"
#include "debugger/target/journal.h"
#include "debugger/target/plain_graph.h"
#include "debugger/target/show.h"

enum { FACT_WIDTH_LIMIT = 64, FACT_LIMIT = 400 };

static bool is_in_word(char character) {
    return Py_ISALNUM(character) || character == '_' || character == '.';
}

bool text_has_symbol(const char *text, const char *symbol) {
    size_t length = strlen(symbol);
    for (const char *found = text; length > 0 && (found = strstr(found, symbol)) != NULL; found++) {
        if ((found == text || !is_in_word(found[-1])) && !is_in_word(found[length])) {
            return true;
        }
    }
    return false;
}

/* As "x.shape[0] = 9, at least 2". */
static const char *size_summary(PyObject *size) {
    const char *range = field_text(size, "range"), *value = field_text(size, "value");
    range = strcmp(range, "any") == 0 ? "any value" : range;
    value = value[0] ? text_format(" = %s", value) : "";
    if (field(size, "source") != NULL) {
        return text_format("%s%s, %s", field_text(size, "source"), value, range);
    }
    return text_format("made by %s%s%s%s, %s", field_text(size, "maker"), field(size, "function") ? " in " : "",
                       field_text(size, "function"), value, range);
}

/* Dynamo makes a symbol of every float that a model reads, under dynamic=True. A model has hundreds. */
static bool is_float(PyObject *size) {
    const char *value = field_text(size, "value");
    return value[strspn(value, "-0123456789")] != '\0';
}

PyObject *sizes_outline(PyObject *entry) {
    OWNED sizes = graph_entry_part(entry, GRAPH_SIZES);
    OWNED constraints = sizes ? graph_entry_part(entry, GRAPH_CONSTRAINTS) : NULL;
    OWNED rows = constraints ? PyList_New(0) : NULL;
    FOR_EACH(size, rows ? sizes : NULL) {
        TEXT_SCOPE;
        if (is_float(size)) {
            continue;
        }
        OWNED row = PyDict_Copy(size);
        if (row == NULL || field_set(row, "text", string_from(size_summary(size))) < 0 ||
            PyList_Append(rows, row) < 0) {
            return NULL;
        }
        FOR_EACH(constraint, constraints) {
            bool is_own = text_has_symbol(field_text(constraint, "symbols"), field_text(size, "symbol"));
            if (is_own && PyList_Append(rows, constraint) < 0) {
                return NULL;
            }
        }
    }
    return Py_XNewRef(rows);
}

/* Says `text`, and then the place of `row` in a column after `width`. */
static void show_placed(const char *text, int width, PyObject *row) {
    say("%s", text);
    if (field(row, "file") != NULL) {
        say("%*s  ", Py_MAX(width - text_width(text), 0), "");
        say_styled(STYLE_PLACE, "%s", place_text(row));
    }
    say("\n");
}

static const char *fact_text(PyObject *constraint) {
    return text_format("    %s", text_cut(field_text(constraint, "text"), FACT_LIMIT));
}

static void show_size(PyObject *size, PyObject *constraints) {
    TEXT_SCOPE;
    const char *symbol = field_text(size, "symbol");
    say_styled(STYLE_NAME, "  %s", symbol);
    show_placed(text_format(": %s", size_summary(size)), 0, field(size, "source") ? NULL : size);
    int width = 0;
    FOR_EACH(constraint, constraints) {
        int own = text_has_symbol(field_text(constraint, "symbols"), symbol) ? text_width(fact_text(constraint)) : 0;
        width = own <= FACT_WIDTH_LIMIT ? Py_MAX(width, own) : width;
    }
    FOR_EACH(constraint, constraints) {
        if (text_has_symbol(field_text(constraint, "symbols"), symbol)) {
            show_placed(fact_text(constraint), width, constraint);
            if (field(constraint, "callers") != NULL) {
                say_styled(STYLE_FAINT, "      called from %s", field_text(constraint, "callers"));
                say("\n");
            }
        }
    }
}

int sizes_show_all(PyObject *entry, bool with_floats) {
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED sizes = summary ? graph_entry_part(entry, GRAPH_SIZES) : NULL;
    OWNED constraints = sizes ? graph_entry_part(entry, GRAPH_CONSTRAINTS) : NULL;
    if (constraints == NULL) {
        return -1;
    }
    long floats = 0;
    FOR_EACH(size, sizes) {
        floats += is_float(size);
    }
    const char *name = field_text(summary, "name");
    if (length_of(sizes) == floats) {
        say("%s has no symbolic sizes%s: each size that it has read is a constant.\n", name,
            field(summary, "finished") == Py_False ? " so far" : "");
    } else {
        say("%s has %s:\n", name, text_count(length_of(sizes) - floats, "symbolic size"));
    }
    FOR_EACH(size, sizes) {
        if (!is_float(size)) {
            show_size(size, constraints);
        }
    }
    if (floats > 0) {
        say("It has %s%s\n", text_count(floats, "symbolic float"), with_floats ? ":" : "; see 'shapes --floats'.");
    }
    FOR_EACH(size, with_floats ? sizes : NULL) {
        if (is_float(size)) {
            show_size(size, constraints);
        }
    }
    return 0;
}

/* Whether an array of this type is still as the input was, which an operation in place may have reshaped. */
static bool has_values_of(PyObject *input, const char *type) {
    const char *given = strchr(field_text(input, "type"), '['), *now = strchr(type, '[');
    while (given != NULL && now != NULL) {
        if (Py_ISDIGIT(given[1]) && strtol(given + 1, NULL, 10) != strtol(now + 1, NULL, 10)) {
            return false;
        }
        given = strchr(given + 1, ',');
        now = strchr(now + 1, ',');
    }
    return given == now;
}

PyObject *target_graph_part(Target *target, GraphPart part) {
    OWNED graph = target->type->graph ? target->type->graph(target) : Py_NewRef(Py_None);
    if (graph == NULL || graph == Py_None) {
        return graph ? PyList_New(0) : NULL;
    }
    OWNED entry = graph_entry(target->type, graph);
    return entry ? graph_entry_part(entry, part) : NULL;
}

const char *array_symbolic_type(Target *target, PyObject *value) {
    OWNED attributes = target_is_placeholder(value) ? PyObject_GenericGetDict(value, NULL) : NULL;
    PyErr_Clear();
    OWNED own = field(attributes, "shape") ? Py_NewRef(value) : value_array_type(value);
    if (own == NULL || own == Py_None) {
        PyErr_Clear();
        return NULL;
    }
    /* A real array has only numbers in its type, and the graph has the symbols of an input. */
    OWNED symbol = target->type->symbol ? target->type->symbol(target, value) : NULL;
    OWNED summary = symbol && symbol != Py_None ? target_graph_part(target, GRAPH_SUMMARY) : NULL;
    PyErr_Clear();
    const char *type = strstr(text_of(own), ": ") ? strstr(text_of(own), ": ") + 2 : text_of(own);
    FOR_EACH(input, field(summary, "inputs")) {
        if (strcmp(field_text(input, "symbol"), text_of(symbol)) == 0 && has_values_of(input, type)) {
            return field_text(input, "type");
        }
    }
    return type;
}

const char *size_expression(Target *target, PyObject *value) {
    bool may_be_size = PyLong_CheckExact(value) || PyFloat_CheckExact(value) || PyTuple_Check(value) ||
                       PyList_Check(value) || (target_is_placeholder(value) && !array_symbolic_type(target, value));
    return may_be_size ? value_describe(target, value, DETAIL_BRIEF) : "";
}

int sizes_show_named(Target *target, const char *expression) {
    OWNED sizes = target_graph_part(target, GRAPH_SIZES);
    OWNED constraints = sizes ? target_graph_part(target, GRAPH_CONSTRAINTS) : NULL;
    int count = 0;
    FOR_EACH(size, constraints ? sizes : NULL) {
        if (text_has_symbol(expression, field_text(size, "symbol"))) {
            say("%s", count++ == 0 ? "It depends on these sizes:\n" : "");
            show_size(size, constraints);
        }
    }
    PyErr_Clear();
    return count;
}

/* Adds to `results` that of the latest statement that gives `expression` itself. */
static void add_computation(PyObject *results, PyObject *statements, const char *expression) {
    const char *ending = text_format("(%s)", expression);
    for (Py_ssize_t index = length_of(statements) - 1; index >= 0; index--) {
        TEXT_SCOPE;
        PyObject *statement = item_at(statements, index);
        if (text_ends(field_text(statement, "type"), ending)) {
            (void)list_add(results, Py_XNewRef(item_at(field(statement, "results"), 0)));
            return;
        }
    }
}

/* Adds to `results` that of the first statement that has `symbol` in its type. */
static void add_maker(PyObject *results, PyObject *statements, const char *symbol) {
    FOR_EACH(statement, statements) {
        TEXT_SCOPE;
        const char *sizes = strpbrk(field_text(statement, "type"), "[(");
        if (sizes != NULL && text_has_symbol(sizes, symbol)) {
            (void)list_add(results, Py_XNewRef(item_at(field(statement, "results"), 0)));
            return;
        }
    }
}

PyObject *sizes_statements_behind(Target *target, const char *expression) {
    OWNED sizes = target_graph_part(target, GRAPH_SIZES);
    OWNED statements = sizes ? target_graph_part(target, GRAPH_STATEMENTS) : NULL;
    OWNED results = statements ? PyList_New(0) : NULL;
    FOR_EACH(size, results ? sizes : NULL) {
        if (field(size, "maker") != NULL && text_has_symbol(expression, field_text(size, "symbol"))) {
            add_maker(results, statements, field_text(size, "symbol"));
        }
    }
    if (length_of(results) > 0) {
        add_computation(results, statements, expression);
    }
    OWNED needed = results && !PyErr_Occurred() ? PySet_New(results) : NULL;
    return needed ? statements_behind(statements, needed) : NULL;
}

const char *constraint_note(Target *target, PyObject *constraint) {
    TargetFrame frame;
    bool is_here = target->type->frame(target, 0, &frame) > 0 && frame.line == field_number(constraint, "line");
    PyErr_Clear();
    const char *fact = text_cut(field_text(constraint, "text"), FACT_LIMIT);
    if (is_here || field(constraint, "file") == NULL) {
        return text_format("Constrained: %s", fact);
    }
    return text_format("Constrained at %s: %s", place_text(constraint), fact);
}

PyObject *sizes_of_own_graph(PyObject *(*read)(PyObject *graph, GraphPart part), PyObject *graph, GraphPart part) {
    OWNED summary = read(graph, GRAPH_SUMMARY);
    bool has_any = false;
    FOR_EACH(input, field(summary, "inputs")) {
        has_any |= field(input, "sizes") != NULL;
    }
    if (!has_any) {
        return summary ? PyList_New(0) : NULL;
    }
    OWNED statements = read(graph, GRAPH_STATEMENTS);
    OWNED guards = statements ? read(graph, GRAPH_GUARDS) : NULL;
    OWNED both =
        guards ? call_python("sotdb._debugger.own_sizes", "find", "OOO", field(summary, "inputs"), statements, guards)
               : NULL;
    return Py_XNewRef(item_at(both, part == GRAPH_SIZES ? 0 : 1));
}
