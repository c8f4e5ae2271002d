#include "debugger/target/sizes.h"

#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"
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

const char *size_summary(PyObject *size) {
    const char *range = field_text(size, "range"), *value = field_text(size, "value");
    range = strcmp(range, "any") == 0 ? "any value" : range;
    value = value[0] ? text_format(" = %s", value) : "";
    if (field(size, "source") != NULL) {
        return text_format("%s%s, %s", field_text(size, "source"), value, range);
    }
    return text_format("made by %s%s%s%s, %s", field_text(size, "maker"), field(size, "function") ? " in " : "",
                       field_text(size, "function"), value, range);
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

int sizes_show_all(PyObject *entry) {
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED sizes = summary ? graph_entry_part(entry, GRAPH_SIZES) : NULL;
    OWNED constraints = sizes ? graph_entry_part(entry, GRAPH_CONSTRAINTS) : NULL;
    if (constraints == NULL) {
        return -1;
    }
    if (length_of(sizes) == 0) {
        say("%s has no symbolic sizes%s: each size that it has read is a constant.\n", field_text(summary, "name"),
            field(summary, "finished") == Py_False ? " so far" : "");
        return 0;
    }
    say("%s has %s:\n", field_text(summary, "name"), text_count(length_of(sizes), "symbolic size"));
    FOR_EACH(size, sizes) {
        show_size(size, constraints);
    }
    return 0;
}

int sizes_show_named(PyObject *entry, const char *expression) {
    OWNED sizes = graph_entry_part(entry, GRAPH_SIZES);
    OWNED constraints = sizes ? graph_entry_part(entry, GRAPH_CONSTRAINTS) : NULL;
    int count = 0;
    FOR_EACH(size, constraints ? sizes : NULL) {
        if (text_has_symbol(expression, field_text(size, "symbol"))) {
            say("%s", count++ == 0 ? "It depends on these sizes:\n" : "");
            show_size(size, constraints);
        }
    }
    return constraints ? count : -1;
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
