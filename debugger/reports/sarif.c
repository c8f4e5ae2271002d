#include "debugger/reports/sarif.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/report.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
#define ROOT "%SRCROOT%"

/* Text that came from a log may hold bytes that are not UTF-8. */
static PyObject *clean(PyObject *dict, const char *key) {
    return string_from(field_text(dict, key));
}

/* A SARIF message, in which brackets would make a link and braces a placeholder unless escaped. */
static PyObject *message_of(const char *text) {
    Buffer plain = {0};
    for (; *text != '\0'; text++) {
        buffer_add(&plain, *text == '[' || *text == ']' ? "\\" : *text == '{' ? "{" : *text == '}' ? "}" : "");
        buffer_append(&plain, text, 1);
    }
    return Py_BuildValue("{sN}", "text", string_from(buffer_temporary(&plain)));
}

static PyObject *uri_of(const char *path) {
    OWNED quoted = call_python("urllib.parse", "quote", "y", path);
    return quoted ? PyUnicode_FromFormat(path[0] == '/' ? "file://%U" : "%U", quoted) : NULL;
}

/* The current folder, with a slash at its end. Temporary. */
static const char *root_folder(void) {
    char folder[PATH_MAX];
    return getcwd(folder, sizeof folder) == NULL || folder[1] == '\0' ? "/" : text_format("%s/", folder);
}

static PyObject *artifact_of(PyObject *file) {
    StringView path = view_of(bytes_of(file));
    if (view_take(&path, root_folder()) || !view_starts(path, "/")) {
        return Py_BuildValue("{sNss}", "uri", uri_of(view_text(path)), "uriBaseId", ROOT);
    }
    return Py_BuildValue("{sN}", "uri", uri_of(view_text(path)));
}

/* From Python's UTF-8 bytes to UTF-16 units that count from 1; 0 if the line is not to be had. */
static long column_of(PyObject *place, const char *line_key, const char *column_key) {
    long bytes = field_number(place, column_key);
    SourceFile *file = bytes >= 0 ? source_named(field(place, "file")) : NULL;
    PyObject *line = file ? source_raw_line(file, (int)field_number(place, line_key)) : NULL;
    return line ? 1 + text_utf16_length(bytes_of(line), bytes) : 0;
}

static PyObject *region_of(PyObject *place) {
    long start = column_of(place, "line", "column"), end = column_of(place, "end_line", "end_column");
    return start == 0 || end == 0 ? Py_BuildValue("{sl}", "startLine", field_number(place, "line"))
                                  : Py_BuildValue("{slslslsl}", "startLine", field_number(place, "line"), "startColumn",
                                                  start, "endLine", field_number(place, "end_line"), "endColumn", end);
}

static PyObject *location_of(PyObject *place) {
    OWNED physical = Py_BuildValue("{sN}", "artifactLocation", artifact_of(field(place, "file")));
    if (field_number(place, "line") > 0 && field_set(physical, "region", region_of(place)) < 0) {
        return NULL;
    }
    return field(place, "function") ? Py_BuildValue("{sOs[{sNss}]}", "physicalLocation", physical, "logicalLocations",
                                                    "name", clean(place, "function"), "kind", "function")
                                    : Py_BuildValue("{sO}", "physicalLocation", physical);
}

static int add_places(PyObject *result, PyObject *row) {
    OWNED frames = PyList_New(0);
    FOR_EACH(frame, field(row, "stack")) {
        if (field(frame, "file") != NULL &&
            list_add(frames, Py_BuildValue("{sN}", "location", location_of(frame))) < 0) {
            return -1;
        }
    }
    if (field(row, "file") != NULL && field_set(result, "locations", Py_BuildValue("[N]", location_of(row))) < 0) {
        return -1;
    }
    return length_of(frames) > 0 ? field_set(result, "stacks", Py_BuildValue("[{sO}]", "frames", frames)) : 0;
}

static PyObject *properties_of(PyObject *row) {
    static const char *const copied[] = {"event", "translator", "count", "ranks", "first_seen", "last_seen"};
    OWNED properties = PyDict_New();
    for (size_t index = 0; index < COUNT_OF(copied); index++) {
        PyObject *value = field(row, copied[index]);
        if (value != NULL && field_set(properties, copied[index],
                                       PyUnicode_Check(value) ? clean(row, copied[index]) : Py_NewRef(value)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(properties);
}

static PyObject *result_of(PyObject *row, PyObject *rule) {
    Buffer text = {0};
    buffer_format(&text, "%s: %s", field_text(row, "event"), field_text(row, "message"));
    buffer_add(&text, field(row, "detail") ? text_format(" (%s)", field_text(row, "detail")) : "");
    buffer_add(&text, field(row, "hint") ? text_format(". Hint: %s", field_text(row, "hint")) : "");
    bool is_error = event_is_error(field_text(row, "event")) || field_is_true(row, "fatal");
    OWNED result = Py_BuildValue(
        "{sOsssNslsNs{sO}}", "ruleId", field(rule, "id"), "level", is_error ? "error" : "warning", "message",
        message_of(buffer_temporary(&text)), "occurrenceCount", Py_MAX(field_number(row, "count"), 1), "properties",
        properties_of(row), "partialFingerprints", "sotdbSignature/v1", field(row, "signature"));
    if (result == NULL || add_places(result, row) < 0 ||
        (field(row, "baseline") != NULL && field_set(result, "baselineState", clean(row, "baseline")) < 0)) {
        return NULL;
    }
    return Py_NewRef(result);
}

/* Borrowed from `rules`. */
static PyObject *rule_of(PyObject *rules, PyObject *row) {
    const char *reason = field_text(row, "reason");
    if (field(rules, reason) == NULL) {
        OWNED rule = Py_BuildValue("{sNsN}", "id", clean(row, "reason"), "shortDescription",
                                   message_of(text_format("%s: %s", field_text(row, "event"), reason)));
        if (field(row, "hint") != NULL) {
            (void)field_set(rule, "help", message_of(field_text(row, "hint")));
        }
        (void)field_set(rules, reason, Py_XNewRef(rule));
    }
    return PyErr_Occurred() ? NULL : field(rules, reason);
}

int sarif_show(PyObject *report) {
    OWNED rules = PyDict_New();
    OWNED results = rules ? PyList_New(0) : NULL;
    FOR_EACH(row, field(report, "causes")) {
        PyObject *rule = results ? rule_of(rules, row) : NULL;
        if (rule == NULL || list_add(results, result_of(row, rule)) < 0) {
            return -1;
        }
    }
    OWNED run = results ? Py_BuildValue("{s{s{sssN}}s{s{sN}}sssO}", "tool", "driver", "name", "sotdb", "rules",
                                        PyDict_Values(rules), "originalUriBaseIds", ROOT, "uri", uri_of(root_folder()),
                                        "columnKind", "utf16CodeUnits", "results", results)
                        : NULL;
    OWNED log = run ? Py_BuildValue("{sssss[O]}", "$schema", SCHEMA, "version", "2.1.0", "runs", run) : NULL;
    return log ? report_show_json(log) : -1;
}
