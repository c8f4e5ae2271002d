#include "debugger/reports/graphs/export.h"

#include "debugger/support/atomic_file.h"
#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

static int export_text(Buffer *output, PyObject *entries) {
    FOR_EACH(entry, entries) {
        OWNED text = graph_entry_part(entry, GRAPH_TEXT);
        if (text == NULL) {
            return -1;
        }
        const char *lines = bytes_of(text);
        buffer_escape(output, lines, strlen(lines), "\n");
        buffer_add(output, text_ends(lines, "\n") ? "" : "\n");
    }
    return 0;
}

/* A new dict with just these keys, which end with NULL. A target's rows may have more, which are no part of the format.
 */
static PyObject *with_keys(PyObject *row, const char *const *keys) {
    OWNED kept = PyDict_New();
    for (; kept != NULL && *keys != NULL; keys++) {
        if (field_set(kept, *keys, Py_NewRef(or_none(field(row, *keys)))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define PLACE "file", "line", "function"

/* The rows of one part of a graph, with just these keys; None if the translator does not tell. */
static PyObject *rows_of(PyObject *entry, GraphPart part, const char *const *keys) {
    OWNED rows = graph_entry_part(entry, part);
    if (rows == NULL && PyErr_ExceptionMatches(command_error())) {
        PyErr_Clear();
        Py_RETURN_NONE;
    }
    OWNED kept = rows ? PyList_New(0) : NULL;
    FOR_EACH(row, rows) {
        if (list_add(kept, with_keys(row, keys)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

/* A graph as plain data, without what depends on the run, so that two exports can be compared. */
static PyObject *graph_data(PyObject *entry) {
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED data = summary ? with_keys(summary, KEYS("translator", "name", PLACE, "finished", "end", "inputs")) : NULL;
    bool is_complete =
        data != NULL && field_set(data, "translator", string_from(graph_entry_type(entry)->name)) == 0 &&
        field_set(data, "statements",
                  rows_of(entry, GRAPH_STATEMENTS,
                          KEYS("symbol", "type", "name", "text", "operands", "results", "offset", PLACE))) == 0 &&
        field_set(data, "guards", rows_of(entry, GRAPH_GUARDS, KEYS("text", "source", "in_place", PLACE))) == 0 &&
        field_set(data, "effects", rows_of(entry, GRAPH_EFFECTS, KEYS("text", PLACE))) == 0;
    return is_complete ? Py_NewRef(data) : NULL;
}

static int export_json(Buffer *output, PyObject *entries) {
    OWNED graphs = PyList_New(0);
    FOR_EACH(entry, entries) {
        if (list_add(graphs, graph_data(entry)) < 0) {
            return -1;
        }
    }
    OWNED document = graphs ? Py_BuildValue("{sisO}", "format", EXPORT_FORMAT, "graphs", graphs) : NULL;
    OWNED text = json_text(document, JSON_INDENTED);
    buffer_add(output, bytes_of(text));
    return text ? 0 : -1;
}

typedef struct {
    const char *name, *endings[2];
    int (*write)(Buffer *output, PyObject *entries);
} Format;

static const Format formats[] = {
    {"text", {".txt", ".sir"}, export_text},
    {"json", {".json", ".json"}, export_json},
    {"dot", {".dot", ".gv"}, export_dot},
    {"python", {".py", ".py"}, export_python},
};

static const Format *choose_format(const char *name, const char *path) {
    Buffer known = {0};
    for (const Format *format = formats; format < formats + COUNT_OF(formats); format++) {
        bool fits_path = path == NULL || text_ends(path, format->endings[0]) || text_ends(path, format->endings[1]);
        if (name ? PyOS_stricmp(name, format->name) == 0 : fits_path) {
            free(known.bytes);
            return format;
        }
        buffer_format(&known, "%s%s", format == formats ? "" : ", ", format->name);
    }
    set_error(name ? "unknown format '%s'; the formats are %s"
                   : "the name '%s' does not tell the format; give one of %s",
              text_cut(name ? name : path, 200), buffer_temporary(&known));
    return NULL;
}

PyObject *export_graphs(PyObject *entries, const char *format, const char *path) {
    OWNED_TEXT kept_path = text_copy(path);
    const Format *chosen = choose_format(format, path);
    Buffer output = {0};
    int status = chosen ? chosen->write(&output, entries) : -1;
    OWNED_TEXT bytes = buffer_take(&output);
    OWNED text = status < 0 ? NULL : string_from(bytes);
    return text == NULL || (kept_path != NULL && write_file(kept_path, text) < 0) ? NULL : Py_NewRef(text);
}

static PyObject *export_one(PyObject *entry, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    static char *names[] = {"format", "path", NULL};
    const char *format = NULL;
    PyObject *given = Py_None;
    OWNED path = NULL;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|zO:export", names, &format, &given) ||
        (given != Py_None && !PyUnicode_FSConverter(given, &path))) {
        return NULL;
    }
    OWNED entries = Py_BuildValue("[O]", entry);
    return entries ? export_graphs(entries, format, path ? PyBytes_AS_STRING(path) : NULL) : NULL;
}

PyObject *export_function(PyObject *entry) {
    static PyMethodDef definition = {"export", AS_METHOD(export_one), METH_VARARGS | METH_KEYWORDS,
                                     "export($self, format=None, path=None)\n--\n\n"
                                     "The graph as text, json, dot or python. With a path it is written there too, "
                                     "and the path's ending can choose the format."};
    return PyCFunction_New(&definition, entry);
}
