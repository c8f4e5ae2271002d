/* debugger/reports/graphs/dot.c: a graph for Graphviz: a node for each input and statement, and an edge for each
 * operand. */
#include "debugger/reports/graphs/export.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"

enum { LONGEST_LINE = 120 };

/* Adds text within a quoted string, in which Graphviz also reads HTML's entities. */
static void add_escaped(Buffer *output, const char *text) {
    for (text = text_cut(text, LONGEST_LINE); *text != '\0'; text++) {
        buffer_add(output, *text == '"' || *text == '\\' ? "\\" : "");
        buffer_append(output, text, 1);
        buffer_add(output, *text == '&' ? "amp;" : "");
    }
}

static void add_node(Buffer *output, long number, const char *style, PyObject *row, const char *body) {
    buffer_format(output, "  n%ld [%slabel=\"", number, style);
    const char *type = field_text(row, "type");
    const char *lines[] = {text_format("%s%s%s", field_text(row, "symbol"), type[0] ? ": " : "", type), body,
                           place_text(row)};
    for (size_t index = 0, written = 0; index < COUNT_OF(lines); index++) {
        if (lines[index][0] != '\0') {
            buffer_add(output, written++ > 0 ? "\\n" : "");
            add_escaped(output, lines[index]);
        }
    }
    buffer_add(output, "\"];\n");
}

/* Maps a symbol to the node that last gave it, so that what follows an operation in place hangs from that operation. */
static int note_maker(PyObject *makers, PyObject *symbol, long number) {
    OWNED value = PyLong_FromLong(number);
    return value ? PyDict_SetItem(makers, or_none(symbol), value) : -1;
}

static int add_statement(Buffer *output, PyObject *makers, PyObject *statement, long number) {
    add_node(output, number, "", statement, field_text(statement, "text"));
    PyObject *operands = field(statement, "operands"), *results = field(statement, "results");
    FOR_EACH(operand, operands) {
        if (PyUnicode_Check(operand) && PyDict_GetItem(makers, operand) != NULL) {
            buffer_format(output, "  n%ld -> n%ld;\n", number_of(PyDict_GetItem(makers, operand)), number);
        }
    }
    FOR_EACH(result, results) {
        if (note_maker(makers, result, number) < 0) {
            return -1;
        }
    }
    /* A statement that gives nothing, such as setitem, is there to change its first operand. */
    return length_of(results) == 0 && length_of(operands) > 0 ? note_maker(makers, item_at(operands, 0), number) : 0;
}

static int add_graph(Buffer *output, PyObject *entry) {
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED statements = summary ? graph_entry_part(entry, GRAPH_STATEMENTS) : NULL;
    OWNED makers = statements ? PyDict_New() : NULL;
    if (makers == NULL) {
        return -1;
    }
    buffer_add(output, "digraph \"");
    add_escaped(output, field_text(summary, "name"));
    buffer_add(output, "\" {\n  node [shape=box, fontname=\"monospace\", fontsize=10];\n");
    long number = 0;
    PyObject *inputs = field(summary, "inputs");
    FOR_EACH(input, inputs) {
        const char *source = field_text(input, "source");
        add_node(output, number, "style=\"rounded,filled\", fillcolor=\"#e8eef7\", ", input,
                 strcmp(source, field_text(input, "symbol")) != 0 ? source : "");
        if (note_maker(makers, field(input, "symbol"), number++) < 0) {
            return -1;
        }
    }
    FOR_EACH(statement, statements) {
        if (add_statement(output, makers, statement, number++) < 0) {
            return -1;
        }
    }
    buffer_add(output, "}\n");
    return 0;
}

int export_dot(Buffer *output, PyObject *entries) {
    buffer_format(output, "// sotdb graph, format %d\n", EXPORT_FORMAT);
    FOR_EACH(entry, entries) {
        if (add_graph(output, entry) < 0) {
            return -1;
        }
    }
    return 0;
}
