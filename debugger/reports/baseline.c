#include "debugger/reports/baseline.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/listing.h"
#include "debugger/reports/older_entries.h"
#include "debugger/reports/signature.h"
#include "debugger/support/atomic_file.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/input.h"
#include "debugger/support/pydata.h"

enum { BASELINE_FORMAT_VERSION = 1 };

static const char baseline_role[] = "the baseline";

static int read_accepted(Baseline *baseline) {
    OWNED document = json_file_read(baseline->name, baseline->name, "a baseline", BASELINE_FORMAT_VERSION);
    PyObject *rows = field(document, "causes");
    if (rows == NULL || !PyList_Check(rows)) {
        return document ? fail("%s: its \"causes\" must be a list", baseline->name) : -1;
    }
    baseline->entries = Py_NewRef(rows);
    for (Py_ssize_t index = 0; index < length_of(rows); index++) {
        PyObject *signature = field(item_at(rows, index), "signature");
        if (signature == NULL || !PyUnicode_Check(signature)) {
            return fail("%s: cause %zd has no \"signature\"", baseline->name, index + 1);
        }
        if (PySet_Add(baseline->accepted, signature) < 0) {
            return -1;
        }
    }
    return 0;
}

int baseline_open(Baseline *baseline) {
    if (baseline->name == NULL) {
        return baseline->update ? fail("--update-baseline needs --baseline FILE") : 0;
    }
    /* The program may change its folder. */
    baseline->path = call_python("os.path", "abspath", "N", string_from(baseline->name));
    baseline->accepted = baseline->path ? PySet_New(NULL) : NULL;
    if (baseline->accepted == NULL || (baseline->update && check_writable(baseline->name) < 0)) {
        return -1;
    }
    protect_file(baseline->name, baseline_role);
    if (access(baseline->name, F_OK) < 0) {
        return baseline->update ? 0
                                : fail("there is no baseline at %s; add --update-baseline to make it", baseline->name);
    }
    return read_accepted(baseline);
}

/* A hidden break is no part of a baseline, since the real translator never meets it. */
static bool is_new(const Baseline *baseline, const Cause *cause) {
    return cause->event->hidden_behind == NULL && PySet_Contains(baseline->accepted, cause->signature) == 0 &&
           !older_entry_accepts(baseline->entries, cause);
}

int baseline_mark(const Baseline *baseline, PyObject *report) {
    FOR_EACH_AS(Cause, cause, baseline->name ? field(report, "causes") : NULL) {
        cause->baseline = is_new(baseline, cause) ? BASELINE_NEW : BASELINE_UNCHANGED;
    }
    return report ? 0 : -1;
}

/* A cause's entry in the file. All but the signature is for the reviewer, and has no lines, folders or counts, so that
 * the file seldom changes. */
static PyObject *entry_of(const Cause *cause) {
    const EventRecord *event = cause->event;
    bool is_change = cause_grouping(text_of(event->reason)) == GROUP_BY_CHANGE;
    OWNED entry = Py_BuildValue("{sOsssO}", "signature", cause->signature, "event", event_names[event->kind], "reason",
                                event->reason);
    OWNED_AS(Location) place = is_change ? recompiled_function(event) : event_location(event);
    PyObject *file = string_from(place->file ? path_basename(bytes_of(place->file)) : NULL);
    OWNED optional = NULL;
    if (is_change) {
        optional = Py_BuildValue("{sOsOsOsNsN}", "module_class", or_none(place->module_class), "function",
                                 or_none(place->function), "source", or_none(event->source), "dimension",
                                 number_or_none(event->dimension), "file", file);
    } else {
        optional = Py_BuildValue("{sOsOsN}", "function", or_none(place->function), "statement",
                                 or_none(cause->statement), "file", file);
    }
    if (entry == NULL || optional == NULL) {
        return NULL;
    }
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(optional, &position, &key, &value);) {
        if (value != Py_None && PyDict_SetItem(entry, key, value) < 0) {
            return NULL;
        }
    }
    return Py_NewRef(entry);
}

/* A new list of the entries of the causes, or only of those that are new. */
static PyObject *entries_of(const Baseline *baseline, PyObject *causes, bool only_new) {
    OWNED entries = PyList_New(0);
    FOR_EACH_AS(Cause, cause, causes) {
        bool belongs = only_new ? is_new(baseline, cause) : cause->event->hidden_behind == NULL;
        if (belongs && list_add(entries, entry_of(cause)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(entries);
}

/* Writes the entries, which are stolen, once each and in the order of their signatures. */
static int write_baseline(const Baseline *baseline, PyObject *rows) {
    OWNED owned_rows = rows;
    unprotect_file(bytes_of(baseline->path), baseline_role);
    OWNED by_signature = rows ? PyDict_New() : NULL;
    FOR_EACH(row, rows) {
        if (field_set(by_signature, field_text(row, "signature"), Py_NewRef(row)) < 0) {
            return -1;
        }
    }
    OWNED signatures = sorted_list(by_signature);
    OWNED entries = PyList_New(0);
    FOR_EACH(signature, signatures) {
        (void)list_add(entries, Py_NewRef(PyDict_GetItem(by_signature, signature)));
    }
    OWNED document = PyErr_Occurred() ? NULL
                                      : Py_BuildValue("{sisssO}", "format", BASELINE_FORMAT_VERSION, "kind", "baseline",
                                                      "causes", entries);
    OWNED text = json_text(document, JSON_INDENTED);
    return text ? write_file(bytes_of(baseline->path), text) : -1;
}

static int conclude(const Baseline *baseline, PyObject *report, int status) {
    PyObject *rows = field(report, "causes");
    long fresh = 0, met = 0;
    FOR_EACH_AS(Cause, row, rows) {
        met += row->event->hidden_behind == NULL;
        if (is_new(baseline, row)) {
            complain("sotdb: new cause %s", listing_line(row));
            fresh++;
        }
    }
    long gone = Py_MAX(PySet_GET_SIZE(baseline->accepted) - (met - fresh), 0);
    if (field_number(report, "calls") == 0 && field_number(report, "graphs") == 0 && length_of(rows) == 0) {
        complain("sotdb: nothing was captured, so there is nothing to compare with %s", baseline->name);
        return status != EXIT_SUCCESS ? status : EXIT_FAILURE;
    }
    if (!baseline->update) {
        if (fresh > 0) {
            complain("sotdb: %s not in %s; --update-baseline accepts %s", text_count(fresh, "cause"), baseline->name,
                     fresh == 1 ? "it" : "them");
        } else if (gone > 0 && status == EXIT_SUCCESS) {
            complain("sotdb: %s of %s did not occur; --update-baseline drops %s", text_count(gone, "cause"),
                     baseline->name, gone == 1 ? "it" : "them");
        }
        return status == EXIT_SUCCESS && fresh > 0 ? EXIT_FAILURE : status;
    }
    if (status != EXIT_SUCCESS) {
        complain("sotdb: the run failed and may not have met every cause, so %s is left as it was", baseline->name);
    } else if (write_baseline(baseline, entries_of(baseline, rows, false)) < 0) {
        complain("sotdb: %s", take_error());
        return EXIT_FAILURE;
    } else {
        complain("sotdb: %s now has %s: %ld added, %ld dropped", baseline->name, text_count(met, "cause"), fresh, gone);
    }
    return status;
}

static void release(Baseline *baseline) {
    Py_CLEAR(baseline->path);
    Py_CLEAR(baseline->accepted);
    Py_CLEAR(baseline->entries);
}

int baseline_conclude(Baseline *baseline, PyObject *report, int status) {
    status = baseline->accepted && report ? conclude(baseline, report, status) : status;
    release(baseline);
    return status;
}

PyObject *baseline_entries_lacking(const char *name, PyObject *report) {
    Baseline baseline = {.name = name, .accepted = PySet_New(NULL)};
    bool is_read = baseline.accepted != NULL && (access(name, F_OK) < 0 || read_accepted(&baseline) == 0);
    PyObject *entries = is_read ? entries_of(&baseline, field(report, "causes"), true) : NULL;
    release(&baseline);
    return entries;
}

int baseline_extend(const char *name, PyObject *entries) {
    Baseline baseline = {.name = name, .update = true};
    int status = baseline_open(&baseline);
    if (status == 0) {
        PyObject *kept = baseline.entries;
        status = write_baseline(&baseline, kept ? PySequence_Concat(kept, entries) : Py_NewRef(entries));
    }
    release(&baseline);
    return status;
}
