/* debugger/reports/sarif.c: keeps to the part of SARIF that GitHub's code scanning accepts. That rejects a whole file
 * for one result with no location, or for too many results, and it takes no notice of `baselineState`. */
#include "debugger/reports/sarif.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/report.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#define SCHEMA "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
#define ROOT "%SRCROOT%"

enum { RESULTS_LIMIT = 25000, DESCRIPTION_LIMIT = 500 };

/* Text that came from a log may hold bytes that are not UTF-8. */
static PyObject *clean(PyObject *text) {
    return string_from(text_of(text));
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

/* The root of the repository that holds the current folder, or else that folder; with a slash at its end. Temporary. */
static const char *root_folder(void) {
    char folder[PATH_MAX];
    if (getcwd(folder, sizeof folder) == NULL || folder[1] == '\0') {
        return "/";
    }
    const char *current = text_format("%s/", folder);
    for (char *slash; (slash = strrchr(folder, '/')) != NULL; *slash = '\0') {
        if (access(text_format("%s/.git", folder), F_OK) == 0) {
            return text_format("%s/", folder);
        }
    }
    return current;
}

/* Links are resolved, since code scanning shows nothing behind one. */
static PyObject *artifact_of(PyObject *file) {
    OWNED_TEXT real = realpath(bytes_of(file), NULL);
    StringView path = view_of(real ? real : bytes_of(file));
    if (view_take(&path, root_folder()) || !view_starts(path, "/")) {
        return Py_BuildValue("{sNss}", "uri", uri_of(view_text(path)), "uriBaseId", ROOT);
    }
    return Py_BuildValue("{sN}", "uri", uri_of(view_text(path)));
}

/* From Python's UTF-8 bytes to UTF-16 units that count from 1; 0 if the line is not to be had. */
static long column_of(PyObject *name, int line_number, int bytes) {
    SourceFile *file = bytes >= 0 ? source_named(name) : NULL;
    PyObject *line = file ? source_raw_line(file, line_number) : NULL;
    return line ? 1 + text_utf16_length(bytes_of(line), bytes) : 0;
}

static PyObject *region_of(PyObject *file, Span span) {
    long start = column_of(file, span.line, span.column), end = column_of(file, span.end_line, span.end_column);
    if (start == 0 || end == 0) {
        return Py_BuildValue("{sisisi}", "startLine", span.line, "startColumn", 1, "endLine", span.line);
    }
    return Py_BuildValue("{sislsisl}", "startLine", span.line, "startColumn", start, "endLine", span.end_line,
                         "endColumn", end);
}

static PyObject *location_of(PyObject *file, Span span, PyObject *function) {
    OWNED physical = Py_BuildValue("{sN}", "artifactLocation", artifact_of(file));
    span.line = Py_MAX(span.line, 1);
    if (field_set(physical, "region", region_of(file, span)) < 0) {
        return NULL;
    }
    if (function == NULL) {
        return Py_BuildValue("{sO}", "physicalLocation", physical);
    }
    return Py_BuildValue("{sOs[{sNss}]}", "physicalLocation", physical, "logicalLocations", "name", clean(function),
                         "kind", "function");
}

static int add_places(PyObject *result, const EventRecord *event) {
    OWNED frames = PyList_New(0);
    FOR_EACH_AS(Location, frame, event->stack) {
        Span span = {(int)frame->line, -1, -1, -1};
        if (frame->file != NULL &&
            list_add(frames, Py_BuildValue("{sN}", "location", location_of(frame->file, span, frame->function))) < 0) {
            return -1;
        }
    }
    OWNED file = event->file ? Py_NewRef(event->file) : string_from("(unknown)");
    if (file == NULL || field_set(result, "locations",
                                  Py_BuildValue("[N]", location_of(file, event_span(event), event->function))) < 0) {
        return -1;
    }
    return length_of(frames) > 0 ? field_set(result, "stacks", Py_BuildValue("[{sO}]", "frames", frames)) : 0;
}

static int add_text(PyObject *properties, const char *key, PyObject *text) {
    return text ? field_set(properties, key, clean(text)) : 0;
}

static PyObject *properties_of(const Cause *cause) {
    OWNED properties = Py_BuildValue("{ss}", "event", event_names[cause->event->kind]);
    if (add_text(properties, "translator", cause->event->translator) < 0 ||
        (cause->event->forecast && field_set(properties, "forecast", Py_NewRef(Py_True)) < 0) ||
        add_text(properties, "hidden_behind", cause->event->hidden_behind) < 0 ||
        field_set(properties, "count", PyLong_FromLong(cause->count)) < 0 ||
        (cause->ranks != NULL && field_set(properties, "ranks", Py_NewRef(cause->ranks)) < 0) ||
        add_text(properties, "first_seen", cause->first_seen) < 0 ||
        add_text(properties, "last_seen", cause->last_seen) < 0) {
        return NULL;
    }
    return Py_NewRef(properties);
}

/* A deleted region that ends at the first column of a line takes whole lines, or none. */
static PyObject *replacement_of(PyObject *change) {
    return Py_BuildValue("{s{slsislsi}s{sN}}", "deletedRegion", "startLine", field_number(change, "line"),
                         "startColumn", 1, "endLine", field_number(change, "end_line"), "endColumn", 1,
                         "insertedContent", "text", string_from(bytes_of(field(change, "text"))));
}

/* `patch` is as in cause_patches.h, where the changes of one file stand together. */
static int add_fix(PyObject *result, PyObject *patch) {
    OWNED files = PyList_New(0);
    PyObject *file = NULL;
    FOR_EACH(change, field(patch, "changes")) {
        bool is_new = file == NULL || PyUnicode_Compare(file, field(change, "file")) != 0;
        file = field(change, "file");
        if ((is_new &&
             list_add(files, Py_BuildValue("{sNs[]}", "artifactLocation", artifact_of(file), "replacements")) < 0) ||
            list_add(field(item_at(files, length_of(files) - 1), "replacements"), replacement_of(change)) < 0) {
            return -1;
        }
    }
    if (file == NULL) {
        return 0;
    }
    PyObject *description = message_of(field_text(patch, "remedy"));
    return field_set(result, "fixes", Py_BuildValue("[{sNsO}]", "description", description, "artifactChanges", files));
}

static PyObject *notice_of(const char *text) {
    return Py_BuildValue("{sssN}", "level", "warning", "message", message_of(text));
}

static PyObject *result_of(const Cause *cause, PyObject *rule) {
    const EventRecord *event = cause->event;
    Buffer text = {0};
    buffer_format(&text, "%s%s: %s", event_names[event->kind], event->forecast ? " (forecast)" : "",
                  text_of(event->message));
    buffer_add(&text,
               event->hidden_behind ? text_format(", hidden behind %s", source_short_name(event->hidden_behind)) : "");
    buffer_add(&text, event->detail ? text_format(" (%s)", text_of(event->detail)) : "");
    buffer_add(&text, event->hint ? text_format(". Hint: %s", text_of(event->hint)) : "");
    bool is_error = event_is_error(event->kind) || event->kind == EVENT_MISMATCH || cause->fatal;
    OWNED result =
        Py_BuildValue("{sOsssNslsNs{sOsO}}", "ruleId", field(rule, "id"), "level", is_error ? "error" : "warning",
                      "message", message_of(buffer_temporary(&text)), "occurrenceCount", Py_MAX(cause->count, 1),
                      "properties", properties_of(cause), "partialFingerprints", "sotdbSignature/v1", cause->signature,
                      "primaryLocationLineHash", cause->signature);
    if (result == NULL || add_places(result, event) < 0 || add_fix(result, cause->patch) < 0 ||
        (cause->baseline != BASELINE_NONE &&
         field_set(result, "baselineState", string_from(baseline_state_names[cause->baseline])) < 0)) {
        return NULL;
    }
    return Py_NewRef(result);
}

/* Borrowed from `rules`. A rule is worded for its reason; what is true of one case only is in the result. */
static PyObject *rule_of(PyObject *rules, const EventRecord *event) {
    const char *reason = text_of(event->reason), *kind = event_names[event->kind];
    if (field(rules, reason) == NULL) {
        const ReasonDescription *known = &reason_descriptions[reason_named(reason)];
        bool is_ours = known->name != NULL;
        const char *full = text_format("%s: %s", kind, is_ours ? known->message : text_of(event->message));
        const char *help = is_ours && known->hint ? known->hint : "sotdb explain shows this cause with its stack";
        (void)field_set(rules, reason,
                        Py_BuildValue("{sNsNsNsN}", "id", clean(event->reason), "shortDescription",
                                      message_of(text_format("%s: %s", kind, reason)), "fullDescription",
                                      message_of(text_cut(full, DESCRIPTION_LIMIT)), "help", message_of(help)));
    }
    return PyErr_Occurred() ? NULL : field(rules, reason);
}

static int add_unseen(PyObject *run, PyObject *report) {
    OWNED notices = PyList_New(0);
    FOR_EACH(what, field(report, "unseen")) {
        if (list_add(notices, notice_of(text_format("Not seen: %s.", text_of(what)))) < 0) {
            return -1;
        }
    }
    FOR_EACH(gap, field(field(report, "check"), "gaps")) {
        if (list_add(notices, notice_of(field_text(gap, "text"))) < 0) {
            return -1;
        }
    }
    if (length_of(notices) == 0) {
        return 0;
    }
    return field_set(run, "invocations",
                     Py_BuildValue("[{sOsO}]", "executionSuccessful", Py_True, "toolExecutionNotifications", notices));
}

int sarif_show(PyObject *report) {
    OWNED rules = PyDict_New();
    OWNED results = rules ? PyList_New(0) : NULL;
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        if (cause->baseline == BASELINE_ABSENT) {
            continue;
        }
        if (length_of(results) == RESULTS_LIMIT) {
            complain("sotdb: the SARIF file has only the first %d causes, which is all that code scanning takes",
                     RESULTS_LIMIT);
            break;
        }
        PyObject *rule = results ? rule_of(rules, cause->event) : NULL;
        if (rule == NULL || list_add(results, result_of(cause, rule)) < 0) {
            return -1;
        }
    }
    OWNED run = results ? Py_BuildValue("{s{s{sssN}}s{s{sN}}sssO}", "tool", "driver", "name", "sotdb", "rules",
                                        PyDict_Values(rules), "originalUriBaseIds", ROOT, "uri", uri_of(root_folder()),
                                        "columnKind", "utf16CodeUnits", "results", results)
                        : NULL;
    if (run != NULL && add_unseen(run, report) < 0) {
        return -1;
    }
    OWNED log = run ? Py_BuildValue("{sssss[O]}", "$schema", SCHEMA, "version", "2.1.0", "runs", run) : NULL;
    return log ? report_show_json(log) : -1;
}
