#include "debugger/triage/summary.h"

#include "debugger/reports/signature.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

static bool is_failure(const Cause *cause) {
    return cause->fatal || event_is_error(cause->event->kind);
}

PyObject *summary_fold(PyObject *sightings) {
    OWNED failures = PyDict_New(); /* run -> the sighting of its first failure. */
    OWNED kept = failures ? PyList_New(0) : NULL;
    FOR_EACH_AS(Sighting, sighting, sightings) {
        const Cause *cause = sighting->cause;
        if (kept == NULL || (cause->fatal && !cause->event->incidental &&
                             PyDict_SetDefault(failures, or_none(sighting->run), (PyObject *)sighting) == NULL)) {
            return NULL;
        }
    }
    FOR_EACH_AS(Sighting, sighting, sightings) {
        const EventRecord *event = sighting->cause->event;
        Sighting *root = event->incidental ? AS(Sighting, PyDict_GetItem(failures, or_none(sighting->run))) : NULL;
        OWNED_AS(Consequence) consequence = root ? consequence_of(event) : NULL;
        if ((root ? add_struct(&root->led_to, consequence) : add_struct(&kept, sighting)) < 0) {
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

/* Sets the runs and ranks of a row, and when it was first and last seen. */
static int note_extent(Cause *row, PyObject *sightings) {
    OWNED runs = new_set();
    OWNED ranks = runs ? new_set() : NULL;
    FOR_EACH_AS(Sighting, sighting, sightings) {
        OWNED rank = ranks ? number_or_none(sighting->rank) : NULL;
        if (rank == NULL || (rank != Py_None && PySet_Add(ranks, rank) < 0) ||
            (sighting->run != NULL && PySet_Add(runs, sighting->run) < 0)) {
            return -1;
        }
        PyObject *first = sighting->first_seen, *last = sighting->last_seen;
        if (first != NULL && (row->first_seen == NULL || PyUnicode_Compare(first, row->first_seen) < 0)) {
            Py_XSETREF(row->first_seen, Py_NewRef(first));
        }
        if (last != NULL && (row->last_seen == NULL || PyUnicode_Compare(last, row->last_seen) > 0)) {
            Py_XSETREF(row->last_seen, Py_NewRef(last));
        }
    }
    return set_member(&row->runs, sorted_list(runs)) < 0 ? -1 : set_member(&row->ranks, sorted_list(ranks));
}

static PyObject *places_of(PyObject *sightings) {
    OWNED places = PyDict_New();
    FOR_EACH_AS(Sighting, sighting, sightings) {
        const EventRecord *event = sighting->cause->event;
        OWNED key = places ? Py_BuildValue("(OlO)", or_none(event->file), event->line, or_none(event->function)) : NULL;
        OWNED_AS(Location) fresh = event_location(event);
        Location *place = key ? AS(Location, PyDict_SetDefault(places, key, (PyObject *)fresh)) : NULL;
        if (place == NULL) {
            return NULL;
        }
        place->count = Py_MAX(place->count, 0) + sighting->count;
    }
    return places ? PyDict_Values(places) : NULL;
}

/* The consequences of the sightings, once for each reason and function. */
static PyObject *consequences_of(PyObject *sightings) {
    OWNED distinct = PyDict_New();
    FOR_EACH_AS(Sighting, sighting, sightings) {
        PyObject *lists[] = {sighting->cause->consequences, sighting->led_to};
        for (size_t index = 0; index < COUNT_OF(lists); index++) {
            FOR_EACH_AS(Consequence, row, lists[index]) {
                OWNED key = distinct ? PyTuple_Pack(2, or_none(row->reason), or_none(row->function)) : NULL;
                if (key == NULL || PyDict_SetDefault(distinct, key, (PyObject *)row) == NULL) {
                    return NULL;
                }
            }
        }
    }
    return distinct ? PyDict_Values(distinct) : NULL;
}

/* Borrowed: the cause that is known most precisely, and of those the first that has a stack. */
static const Cause *best_cause(PyObject *sightings) {
    TEXT_SCOPE;
    const Cause *best = AS(Sighting, item_at(sightings, 0))->cause;
    Precision precision = cause_precision(best);
    FOR_EACH_AS(Sighting, sighting, sightings) {
        const Cause *cause = sighting->cause;
        if (precision != PRECISION_EXACT && cause_precision(cause) < precision) {
            precision = cause_precision(best = cause);
        } else if (length_of(best->event->stack) == 0 && length_of(cause->event->stack) > 0 &&
                   cause_precision(cause) == precision) {
            best = cause;
        }
    }
    return best;
}

/* A new cause with the totals of the sightings of one signature. */
static Cause *row_of(PyObject *sightings) {
    OWNED_AS(Cause) row = struct_copy(best_cause(sightings));
    row->signature = Py_NewRef(AS(Sighting, item_at(sightings, 0))->signature);
    FOR_EACH_AS(Sighting, sighting, sightings) {
        row->count += sighting->count;
        row->fatal |= sighting->cause->fatal;
    }
    if (note_extent(row, sightings) < 0 || set_member(&row->places, places_of(sightings)) < 0 ||
        set_member(&row->consequences, consequences_of(sightings)) < 0) {
        return NULL;
    }
    return RETAIN(row);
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
    FOR_EACH_AS(Sighting, sighting, sightings) {
        if (list_add(table_entry(by_signature, sighting->signature, new_list), Py_NewRef(sighting)) < 0) {
            return NULL;
        }
    }
    OWNED groups = by_signature ? PyDict_Values(by_signature) : NULL;
    OWNED keyed = groups ? PyList_New(0) : NULL;
    FOR_EACH(group, groups) {
        OWNED_AS(Cause) row = keyed ? row_of(group) : NULL;
        if (row == NULL ||
            list_add(keyed, Py_BuildValue("(ilnO)", !is_failure(row), -row->count, length_of(keyed), row)) < 0) {
            return NULL;
        }
    }
    return rows_in_order(keyed);
}

PyObject *summary_timeline(PyObject *sightings, PyObject *rows) {
    OWNED shown = new_set();
    FOR_EACH_AS(Cause, row, rows) {
        if (shown == NULL || PySet_Add(shown, row->signature) < 0) {
            return NULL;
        }
    }
    OWNED timeline = shown ? PyList_New(0) : NULL;
    FOR_EACH_AS(Sighting, sighting, timeline ? sightings : NULL) {
        bool is_shown = PySet_Contains(shown, sighting->signature) > 0;
        StringView steps = view_of(is_shown ? bytes_of(sighting->steps) : NULL);
        for (int step; (step = view_take_number(&steps)) >= 0 && view_take(&steps, ":"); (void)view_take(&steps, " ")) {
            if (list_add(timeline, Py_BuildValue("{sOsNsisssOsi}", "run", or_none(sighting->run), "rank",
                                                 number_or_none(sighting->rank), "step", step, "event",
                                                 event_names[sighting->cause->event->kind], "signature",
                                                 sighting->signature, "count", view_take_number(&steps))) < 0) {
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
    FOR_EACH_AS(Sighting, sighting, sightings) {
        OWNED rank = number_or_none(sighting->rank);
        if (rank != Py_None &&
            add_count(table_entry(table_entry(by_run, or_none(sighting->run), PyDict_New), rank, PyDict_New),
                      Py_NewRef(sighting->signature), sighting->count) < 0) {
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

static BaselineState compared(long before, long after) {
    if (before == 0 || after == 0) {
        return before == 0 ? BASELINE_NEW : BASELINE_ABSENT;
    }
    return before == after ? BASELINE_UNCHANGED : BASELINE_UPDATED;
}

static int add_compared(PyObject *keyed, const Cause *row, long before, long after) {
    OWNED_AS(Cause) copy = struct_copy(row);
    copy->baseline = compared(before, after);
    copy->count = after;
    copy->count_before = before;
    return list_add(keyed, Py_BuildValue("(inO)", copy->baseline, length_of(keyed), copy));
}

PyObject *summary_difference(PyObject *before, PyObject *after) {
    OWNED unmatched = PyDict_New();
    OWNED keyed = unmatched ? PyList_New(0) : NULL;
    FOR_EACH_AS(Cause, row, before) {
        if (keyed == NULL || PyDict_SetItem(unmatched, row->signature, (PyObject *)row) < 0) {
            return NULL;
        }
    }
    FOR_EACH_AS(Cause, row, after) {
        OWNED old = keyed ? PyObject_CallMethod(unmatched, "pop", "OO", row->signature, Py_None) : NULL;
        if (old == NULL || add_compared(keyed, row, old == Py_None ? 0 : AS(Cause, old)->count, row->count) < 0) {
            return NULL;
        }
    }
    OWNED gone = keyed ? PyDict_Values(unmatched) : NULL;
    FOR_EACH_AS(Cause, row, gone) {
        if (add_compared(keyed, row, row->count, 0) < 0) {
            return NULL;
        }
    }
    return gone ? rows_in_order(keyed) : NULL;
}

Cause *summary_find(PyObject *rows, const char *prefix) {
    Cause *found = NULL;
    FOR_EACH_AS(Cause, row, rows) {
        if (prefix[0] == '\0' || PyOS_strnicmp(text_of(row->signature), prefix, (Py_ssize_t)strlen(prefix)) != 0) {
            continue;
        }
        if (found != NULL) {
            set_error("several signatures start with '%s', such as %s and %s", prefix, text_of(found->signature),
                      text_of(row->signature));
            return NULL;
        }
        found = row;
    }
    if (found == NULL) {
        set_error("no cause has the signature '%s'; 'sotdb triage list' shows them", text_cut(prefix, 80));
    }
    return found;
}
