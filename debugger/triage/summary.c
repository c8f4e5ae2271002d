#include "debugger/triage/summary.h"

#include "debugger/reports/signature.h"

static bool is_failure(PyObject *cause) {
    return field_is_true(cause, "fatal") || event_is_error(field_text(cause, "event"));
}

PyObject *summary_fold(PyObject *sightings) {
    OWNED failures = PyDict_New(); /* run -> the sighting of its first failure. */
    OWNED kept = failures ? PyList_New(0) : NULL;
    FOR_EACH(sighting, sightings) {
        PyObject *cause = field(sighting, "cause");
        if (kept == NULL || (field_is_true(cause, "fatal") && !field_is_true(cause, "incidental") &&
                             PyDict_SetDefault(failures, or_none(field(sighting, "run")), sighting) == NULL)) {
            return NULL;
        }
    }
    FOR_EACH(sighting, sightings) {
        PyObject *cause = field(sighting, "cause");
        PyObject *root =
            field_is_true(cause, "incidental") ? PyDict_GetItem(failures, or_none(field(sighting, "run"))) : NULL;
        if (root != NULL && field(root, "led_to") == NULL && field_set(root, "led_to", PyList_New(0)) < 0) {
            return NULL;
        }
        if (list_add(root ? field(root, "led_to") : kept, root ? consequence_from(cause) : Py_NewRef(sighting)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(kept);
}

/* Adds to the number under `key`, which is stolen. */
static int add_count(PyObject *counts, PyObject *key, long count) {
    OWNED owned_key = key;
    OWNED total = counts && key ? PyLong_FromLong(Py_MAX(number_of(PyDict_GetItem(counts, key)), 0) + count) : NULL;
    return total ? PyDict_SetItem(counts, key, total) : -1;
}

static PyObject *values_of(PyObject *sightings, const char *key) {
    OWNED values = PySet_New(NULL);
    FOR_EACH(sighting, sightings) {
        if (values == NULL || (field(sighting, key) != NULL && PySet_Add(values, field(sighting, key)) < 0)) {
            return NULL;
        }
    }
    return sorted_list(values);
}

static PyObject *places_of(PyObject *sightings) {
    OWNED counts = PyDict_New();
    FOR_EACH(sighting, sightings) {
        PyObject *cause = field(sighting, "cause");
        if (add_count(counts,
                      PyTuple_Pack(3, or_none(field(cause, "file")), or_none(field(cause, "line")),
                                   or_none(field(cause, "function"))),
                      field_number(sighting, "count")) < 0) {
            return NULL;
        }
    }
    OWNED pairs = counts ? PyDict_Items(counts) : NULL;
    OWNED places = pairs ? PyList_New(0) : NULL;
    FOR_EACH(pair, pairs) {
        PyObject *place = item_at(pair, 0);
        if (list_add(places, Py_BuildValue("{sOsOsOsO}", "file", item_at(place, 0), "line", item_at(place, 1),
                                           "function", item_at(place, 2), "count", item_at(pair, 1))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(places);
}

/* The consequences of the sightings, once for each reason and function. */
static PyObject *consequences_of(PyObject *sightings) {
    OWNED distinct = PyDict_New();
    FOR_EACH(sighting, sightings) {
        PyObject *lists[] = {field(field(sighting, "cause"), "consequences"), field(sighting, "led_to")};
        for (size_t index = 0; index < COUNT_OF(lists); index++) {
            FOR_EACH(row, lists[index]) {
                OWNED key =
                    distinct ? PyTuple_Pack(2, or_none(field(row, "reason")), or_none(field(row, "function"))) : NULL;
                if (key == NULL || PyDict_SetDefault(distinct, key, row) == NULL) {
                    return NULL;
                }
            }
        }
    }
    return distinct ? PyDict_Values(distinct) : NULL;
}

static PyObject *row_of(PyObject *sightings) {
    TEXT_SCOPE;
    PyObject *best = field(item_at(sightings, 0), "cause");
    Precision precision = cause_precision(best);
    long count = 0;
    bool fatal = false;
    FOR_EACH(sighting, sightings) {
        PyObject *cause = field(sighting, "cause");
        if (precision != PRECISION_EXACT && cause_precision(cause) < precision) {
            precision = cause_precision(best = cause);
        } else if (length_of(field(best, "stack")) == 0 && length_of(field(cause, "stack")) > 0 &&
                   cause_precision(cause) == precision) {
            best = cause;
        }
        count += field_number(sighting, "count");
        fatal |= field_is_true(cause, "fatal");
    }
    OWNED firsts = values_of(sightings, "first_seen");
    OWNED lasts = values_of(sightings, "last_seen");
    OWNED row = Py_BuildValue("{sOsl}", "signature", field(item_at(sightings, 0), "signature"), "count", count);
    OWNED totals = Py_BuildValue("{sNsNsOsOsNsNsN}", "runs", values_of(sightings, "run"), "ranks",
                                 values_of(sightings, "rank"), "first_seen", or_none(item_at(firsts, 0)), "last_seen",
                                 or_none(item_at(lasts, length_of(lasts) - 1)), "places", places_of(sightings),
                                 "consequences", consequences_of(sightings), "fatal", PyBool_FromLong(fatal));
    return PyErr_Occurred() || PyDict_Update(row, best) < 0 || PyDict_Update(row, totals) < 0 ? NULL : Py_NewRef(row);
}

/* `keyed` is a list of tuples that end with a row. */
static PyObject *rows_in_order(PyObject *keyed) {
    OWNED ordered = sorted_list(keyed);
    OWNED rows = ordered ? PyList_New(0) : NULL;
    FOR_EACH(entry, ordered) {
        if (list_add(rows, Py_NewRef(item_at(entry, length_of(entry) - 1))) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

PyObject *summary_rows(PyObject *sightings) {
    OWNED by_signature = PyDict_New();
    FOR_EACH(sighting, sightings) {
        if (list_add(table_entry(by_signature, field(sighting, "signature"), new_list), Py_NewRef(sighting)) < 0) {
            return NULL;
        }
    }
    OWNED groups = by_signature ? PyDict_Values(by_signature) : NULL;
    OWNED keyed = groups ? PyList_New(0) : NULL;
    FOR_EACH(group, groups) {
        OWNED row = keyed ? row_of(group) : NULL;
        if (list_add(keyed, Py_BuildValue("(ilnO)", !is_failure(row), -field_number(row, "count"), length_of(keyed),
                                          row)) < 0) {
            return NULL;
        }
    }
    return rows_in_order(keyed);
}

PyObject *summary_timeline(PyObject *sightings, PyObject *rows) {
    OWNED signatures = values_of(rows, "signature");
    OWNED shown = signatures ? PySet_New(signatures) : NULL;
    OWNED timeline = shown ? PyList_New(0) : NULL;
    FOR_EACH(sighting, timeline ? sightings : NULL) {
        bool is_shown = PySet_Contains(shown, field(sighting, "signature")) > 0;
        StringView steps = view_of(is_shown ? bytes_of(field(sighting, "steps")) : NULL);
        for (int step; (step = view_take_number(&steps)) >= 0 && view_take(&steps, ":"); (void)view_take(&steps, " ")) {
            if (list_add(timeline, Py_BuildValue("{sOsOsisOsOsi}", "run", or_none(field(sighting, "run")), "rank",
                                                 or_none(field(sighting, "rank")), "step", step, "event",
                                                 field(field(sighting, "cause"), "event"), "signature",
                                                 field(sighting, "signature"), "count", view_take_number(&steps))) <
                0) {
                return NULL;
            }
        }
    }
    return Py_XNewRef(timeline);
}

/* ---- Ranks ---- */

/* The signatures whose counts differ. `counts` and `usual` both map a signature to its count. */
static PyObject *differences_between(PyObject *counts, PyObject *usual) {
    OWNED both = PyNumber_Or(counts, usual);
    OWNED signatures = both ? PyDict_Keys(both) : NULL;
    OWNED rows = signatures ? PyList_New(0) : NULL;
    FOR_EACH(signature, signatures) {
        long count = Py_MAX(number_of(PyDict_GetItem(counts, signature)), 0);
        long other = Py_MAX(number_of(PyDict_GetItem(usual, signature)), 0);
        if (count != other &&
            list_add(rows, Py_BuildValue("{sOslsl}", "signature", signature, "count", count, "usual", other)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(rows);
}

/* Adds the ranks of a run that differ from the norm. `by_rank` maps each rank to its counts. The norm is the largest
 * group of equal ranks; in a tie, the one with the lowest rank. */
static int add_outliers(PyObject *outliers, PyObject *run, PyObject *by_rank) {
    OWNED ranks = sorted_list(by_rank);
    OWNED alike = ranks ? PyDict_New() : NULL;
    FOR_EACH(rank, ranks) {
        OWNED pairs = PyDict_Items(PyDict_GetItem(by_rank, rank));
        OWNED profile = pairs ? PyFrozenSet_New(pairs) : NULL;
        if (list_add(table_entry(alike, profile, new_list), Py_NewRef(rank)) < 0) {
            return -1;
        }
    }
    OWNED groups = alike ? PyDict_Values(alike) : NULL;
    PyObject *most = NULL;
    FOR_EACH(group, groups) {
        most = length_of(group) > length_of(most) ? group : most;
    }
    FOR_EACH(group, groups) {
        if (group != most &&
            list_add(outliers, Py_BuildValue("{sOsOsOsN}", "run", run, "ranks", group, "others", most, "differences",
                                             differences_between(PyDict_GetItem(by_rank, item_at(group, 0)),
                                                                 PyDict_GetItem(by_rank, item_at(most, 0))))) < 0) {
            return -1;
        }
    }
    return groups ? 0 : -1;
}

PyObject *summary_outliers(PyObject *sightings, PyObject *ranks) {
    OWNED by_run = PyDict_New();
    FOR_EACH(pair, ranks) {
        if (table_entry(table_entry(by_run, item_at(pair, 0), PyDict_New), item_at(pair, 1), PyDict_New) == NULL) {
            return NULL;
        }
    }
    FOR_EACH(sighting, sightings) {
        PyObject *rank = field(sighting, "rank");
        if (rank != NULL &&
            add_count(table_entry(table_entry(by_run, or_none(field(sighting, "run")), PyDict_New), rank, PyDict_New),
                      Py_NewRef(field(sighting, "signature")), field_number(sighting, "count")) < 0) {
            return NULL;
        }
    }
    OWNED runs = by_run ? PyDict_Items(by_run) : NULL;
    OWNED outliers = runs ? PyList_New(0) : NULL;
    FOR_EACH(run, runs) {
        if (outliers == NULL || add_outliers(outliers, item_at(run, 0), item_at(run, 1)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(outliers);
}

/* ---- Comparing and finding ---- */

static int add_compared(PyObject *keyed, PyObject *row, long before, long after) {
    static const char *const states[] = {"new", "absent", "updated", "unchanged"};
    int state = before == 0 ? 0 : after == 0 ? 1 : before != after ? 2 : 3;
    OWNED copy = keyed ? PyDict_Copy(row) : NULL;
    if (field_set(copy, "baseline", string_from(states[state])) < 0 ||
        field_set(copy, "count", PyLong_FromLong(after)) < 0 ||
        field_set(copy, "count_before", PyLong_FromLong(before)) < 0) {
        return -1;
    }
    return list_add(keyed, Py_BuildValue("(inO)", state, length_of(keyed), copy));
}

PyObject *summary_difference(PyObject *before, PyObject *after) {
    OWNED unmatched = PyDict_New();
    OWNED keyed = unmatched ? PyList_New(0) : NULL;
    FOR_EACH(row, before) {
        if (keyed == NULL || PyDict_SetItem(unmatched, field(row, "signature"), row) < 0) {
            return NULL;
        }
    }
    FOR_EACH(row, after) {
        OWNED old = keyed ? PyObject_CallMethod(unmatched, "pop", "OO", field(row, "signature"), Py_None) : NULL;
        if (old == NULL ||
            add_compared(keyed, row, Py_MAX(field_number(old, "count"), 0), field_number(row, "count")) < 0) {
            return NULL;
        }
    }
    OWNED gone = keyed ? PyDict_Values(unmatched) : NULL;
    FOR_EACH(row, gone) {
        if (add_compared(keyed, row, field_number(row, "count"), 0) < 0) {
            return NULL;
        }
    }
    return gone ? rows_in_order(keyed) : NULL;
}

PyObject *summary_find(PyObject *rows, const char *prefix) {
    PyObject *found = NULL;
    FOR_EACH(row, rows) {
        if (prefix[0] == '\0' || PyOS_strnicmp(field_text(row, "signature"), prefix, (Py_ssize_t)strlen(prefix)) != 0) {
            continue;
        }
        if (found != NULL) {
            set_error("several signatures start with '%s', such as %s and %s", prefix, field_text(found, "signature"),
                      field_text(row, "signature"));
            return NULL;
        }
        found = row;
    }
    if (found == NULL) {
        set_error("no cause has the signature '%s'; 'sotdb triage list' shows them", text_cut(prefix, 80));
    }
    return found;
}
