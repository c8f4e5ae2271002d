/* debugger/reports/html/details.c: what a page shows besides the causes, from the session's totals. */
#include "debugger/reports/cause.h"
#include "debugger/reports/html/html.h"
#include "debugger/reports/html/listing.h"
#include "debugger/reports/html/pool.h"
#include "debugger/reports/run_text.h"
#include "debugger/session/rank.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/target/sizes.h"

/* Once a page has this many statements, guards and effects, later graphs have only their summaries. */
enum { ROW_LIMIT = 500000 };

typedef struct {
    PyObject *pool, *places;
    Py_ssize_t rows;
} Gathering;

static const struct {
    const char *key;
    GraphPart part;
    const char *columns[12];
} tables[] = {
    {"statements",
     GRAPH_STATEMENTS,
     {"symbol", "type", "name", "text", "operands", "results", "file", "line", "function", "offset"}},
    {"guards", GRAPH_GUARDS, {"text", "file", "line", "function"}},
    {"effects", GRAPH_EFFECTS, {"text", "file", "line", "function"}},
    {"sizes", GRAPH_SIZES, {"symbol", "text", "file", "line", "function"}},
};

static PyObject *pack(Gathering *gathering, PyObject *rows, const char *const *columns) {
    gathering->rows += length_of(rows);
    return listing_note(gathering->places, rows) < 0 ? NULL : pool_table(gathering->pool, rows, columns);
}

/* A graph's summary, with the "tables" that its translator can give; or with no "tables", past ROW_LIMIT. */
static PyObject *describe_graph(Gathering *gathering, PyObject *entry) {
    static const char *const input_columns[] = {"symbol", "source", "type", NULL};
    OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
    OWNED inputs = Py_XNewRef(field(summary, "inputs"));
    OWNED start = summary ? PyTuple_Pack(1, summary) : NULL;
    if (start == NULL || field_set(summary, "inputs", PyLong_FromSsize_t(length_of(inputs))) < 0 ||
        listing_note(gathering->places, start) < 0) {
        return NULL;
    }
    if (gathering->rows >= ROW_LIMIT) {
        return Py_NewRef(summary);
    }
    OWNED packed = Py_BuildValue("{sN}", "inputs", pack(gathering, inputs, input_columns));
    for (size_t index = 0; packed != NULL && index < COUNT_OF(tables); index++) {
        GraphPart part = tables[index].part;
        OWNED rows = part == GRAPH_SIZES ? sizes_outline(entry) : graph_entry_part(entry, part);
        if (rows == NULL && PyErr_ExceptionMatches(command_error())) {
            PyErr_Clear();
        } else if (rows == NULL ||
                   field_set(packed, tables[index].key, pack(gathering, rows, tables[index].columns)) < 0) {
            return NULL;
        }
    }
    return field_set(summary, "tables", Py_XNewRef(packed)) < 0 ? NULL : Py_NewRef(summary);
}

static int note_causes(PyObject *places, PyObject *causes) {
    OWNED rows = structs_to_data(causes, IN_REPORT);
    FOR_EACH(row, rows) {
        if (listing_note(places, field(row, "stack")) < 0 || listing_note(places, field(row, "consequences")) < 0) {
            return -1;
        }
    }
    return rows ? listing_note(places, rows) : -1;
}

static PyObject *gather(PyObject *report, const CauseTotals *cause_totals) {
    OWNED pool = PyDict_New();
    OWNED places = pool ? PyDict_New() : NULL;
    if (places == NULL || note_causes(places, field(report, "causes")) < 0) {
        return NULL;
    }
    Gathering gathering = {pool, places};
    OWNED entries =
        /* A copy, since another thread may add to the list. */
        cause_totals->graphs ? PySequence_List(cause_totals->graphs) : NULL;
    OWNED graphs = PyList_New(0);
    FOR_EACH(entry, entries) {
        if (list_add(graphs, describe_graph(&gathering, entry)) < 0) {
            return NULL;
        }
    }
    OWNED files = listing_files(places, pool);
    OWNED folder = files ? call_python("os", "getcwd", "") : NULL;
    if (files != NULL && folder == NULL) { /* The program has removed the current folder. */
        PyErr_Clear();
    }
    return files ? Py_BuildValue("{sOsOsOsN}", "graphs", graphs, "files", files, "folder", or_none(folder), "values",
                                 PyDict_Keys(pool))
                 : NULL;
}

/* A new dict from the number of each cause to its signature. */
static PyObject *signatures_in(PyObject *report) {
    OWNED signatures = PyDict_New();
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        OWNED number = signatures ? PyLong_FromLong(cause->event->cause) : NULL;
        if (number == NULL || PyDict_SetItem(signatures, number, cause->signature) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(signatures);
}

static PyObject *describe_timeline_entry(PyObject *happening, const CauseTotals *cause_totals, PyObject *signatures) {
    PyObject *step = item_at(happening, 0), *first = item_at(happening, 1);
    if (first == Py_None) {
        long graph = number_of(item_at(happening, 2)) - cause_totals->dropped_graphs;
        return Py_BuildValue("{sOsisl}", "step", step, "rank", rank_own(), "graph", Py_MAX(graph, -1));
    }
    const EventRecord *event = AS(EventRecord, first);
    OWNED number = PyLong_FromLong(event->cause);
    if (number == NULL) {
        return NULL;
    }
    return Py_BuildValue("{sOsisssOsO}", "step", step, "rank", rank_own(), "event", event_names[event->kind],
                         "signature", or_none(PyDict_GetItem(signatures, number)), "consequence",
                         or_none(event->consequence ? event->message : NULL));
}

static PyObject *describe_timeline(PyObject *report, const CauseTotals *cause_totals) {
    OWNED signatures = signatures_in(report);
    OWNED rows = signatures ? PyList_New(0) : NULL;
    FOR_EACH(happening, rows ? cause_totals->timeline : NULL) {
        if (list_add(rows, describe_timeline_entry(happening, cause_totals, signatures)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

int html_add_details(PyObject *report, const CauseTotals *cause_totals, PyObject *title) {
    if (field_set(report, "title", Py_XNewRef(title)) < 0 ||
        field_set(report, "is_forecast", PyBool_FromLong(run_is_forecast(report))) < 0 ||
        field_set(report, "steps", PyLong_FromLong(cause_totals->steps)) < 0 ||
        field_set(report, "timeline_is_cut", PyBool_FromLong(length_of(cause_totals->timeline) >= TIMELINE_KEEPS)) <
            0 ||
        field_set(report, "timeline", describe_timeline(report, cause_totals)) < 0 ||
        field_set(report, "details", gather(report, cause_totals)) < 0) {
        return -1;
    }
    return 0;
}
