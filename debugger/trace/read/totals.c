/* debugger/trace/read/totals.c: the journal and the totals of a stream, as they were after any number of its items.
 * Both are updated from their last state, forwards or backwards, since a stop is usually near the one before. */
#include "debugger/trace/read/totals.h"

#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/slice_reader.h"

static int add_to_timeline(Playback *playback, const Item *item, PyObject *event, PyObject *graph) {
    CauseTotals *cause_totals = &playback->cause_totals;
    OWNED point = Py_BuildValue("(lOO)", playback->calls.items[item->call].step + 1L, event, graph);
    return list_add(cause_totals->timeline, Py_XNewRef(point));
}

static int remove_last(PyObject *list) {
    return length_of(list) == 0 ? 0 : PySequence_DelItem(list, length_of(list) - 1);
}

/* A cause's row in the totals. Borrowed, or NULL. */
static PyObject *row_of_cause(Playback *playback, uint32_t cause) {
    OWNED number = PyLong_FromLong(cause + 1L);
    return number ? PyDict_GetItem(playback->cause_totals.causes, number) : NULL;
}

/* The totals of a cause, for the caller to change. */
static RecordedCause *changed_cause(Playback *playback, uint32_t index) {
    RecordedCause *cause = &playback->causes.items[index];
    if (!cause->is_changed) {
        cause->is_changed = true;
        *GROW(playback->changed_causes) = index;
    }
    return cause;
}

static int add_cause(Playback *playback, uint32_t index, int direction) {
    OWNED number = PyLong_FromLong(playback->events.items[index].cause + 1L);
    if (number == NULL || direction < 0) {
        return number ? PyDict_DelItem(playback->cause_totals.causes, number) : -1;
    }
    PyObject *key;
    OWNED record = recorded_event(playback, index, &key);
    OWNED row = record ? Py_BuildValue("{sOsOs{}}", "first", record, "key", key, "consequences") : NULL;
    return row ? PyDict_SetItem(playback->cause_totals.causes, number, row) : -1;
}

/* A consequence is listed in its cause's row once for each reason and function. */
static int fold_in(Playback *playback, uint32_t index, int direction) {
    PyObject *listed = field(row_of_cause(playback, playback->events.items[index].cause), "consequences");
    OWNED record = listed ? recorded_event(playback, index, NULL) : NULL;
    OWNED key =
        record ? Py_BuildValue("(OO)", or_none(field(record, "reason")), or_none(field(record, "function"))) : NULL;
    if (key == NULL) {
        return listed ? -1 : 0;
    }
    if (direction > 0) {
        return PyDict_SetDefault(listed, key, record) ? 0 : -1;
    }
    return field_number(PyDict_GetItem(listed, key), "number") == index + 1L ? PyDict_DelItem(listed, key) : 0;
}

static int count_event(Playback *playback, const Item *item, int direction) {
    const RecordedEvent *event = &playback->events.items[item->index];
    RecordedCause *cause = changed_cause(playback, event->cause);
    playback->counted_events += direction;
    if (event->is_consequence) {
        return fold_in(playback, item->index, direction);
    }
    cause->count += direction;
    cause->cached += event->is_cached ? direction : 0;
    if (cause->first == item->index && add_cause(playback, item->index, direction) < 0) {
        return -1;
    }
    if (event->is_cached) {
        return 0;
    }
    return direction < 0 ? remove_last(playback->cause_totals.timeline)
                         : add_to_timeline(playback, item,
                                           or_none(field(row_of_cause(playback, event->cause), "first")), Py_None);
}

static int count_graph(Playback *playback, const Item *item, int direction) {
    CauseTotals *cause_totals = &playback->cause_totals;
    if (direction < 0) {
        return remove_last(cause_totals->graphs) < 0 ? -1 : remove_last(cause_totals->timeline);
    }
    OWNED number = PyLong_FromSsize_t(length_of(cause_totals->graphs));
    OWNED view = number ? graph_view(playback, item->index, NOWHERE, 0) : NULL;
    if (view == NULL || list_add(cause_totals->graphs, graph_entry(&playback_target_type, view)) < 0) {
        return -1;
    }
    return add_to_timeline(playback, item, Py_None, number);
}

static int count_item(Playback *playback, const Item *item, int direction) {
    TEXT_SCOPE;
    if (item->kind == ITEM_CHARGE) {
        changed_cause(playback, item->index)->nanoseconds += direction > 0 ? item->time : 0 - item->time;
    } else if ((item->kind == ITEM_HIT || item->kind == ITEM_REPEAT) && item->index != NOWHERE) {
        playback->graphs.items[item->index].replays += direction;
    }
    if (item->kind == ITEM_EVENT) {
        return count_event(playback, item, direction);
    }
    return item->kind == ITEM_GRAPH ? count_graph(playback, item, direction) : 0;
}

/* Keeps the latest JOURNAL_KEEPS events, or more. */
static int settle_journal(Playback *playback) {
    PyObject *journal = playback->journal;
    long last = playback->counted_events, wanted = Py_MAX(last - JOURNAL_KEEPS, 0);
    long first = field_number(item_at(journal, 0), "number") - 1, end = first + length_of(journal);
    bool starts_afresh = first < 0 || end < wanted || last - first >= 2L * JOURNAL_KEEPS ||
                         (first > 0 && last - first < JOURNAL_KEEPS / 2);
    if (PyList_SetSlice(journal, starts_afresh ? 0 : last - first, PY_SSIZE_T_MAX, NULL) < 0) {
        return -1;
    }
    for (long index = starts_afresh ? wanted : end; index < last; index++) {
        if (list_add(journal, recorded_event(playback, (uint32_t)index, NULL)) < 0) {
            return -1;
        }
    }
    return 0;
}

static int settle_causes(Playback *playback) {
    while (playback->changed_causes.count > 0) {
        uint32_t index = playback->changed_causes.items[--playback->changed_causes.count];
        RecordedCause *cause = &playback->causes.items[index];
        PyObject *row = row_of_cause(playback, index);
        cause->is_changed = false;
        if (row != NULL && (field_set(row, "count", PyLong_FromLong(cause->count)) < 0 ||
                            field_set(row, "cached", PyLong_FromLong(cause->cached)) < 0 ||
                            field_set(row, "seconds", PyFloat_FromDouble(seconds_of(cause->nanoseconds))) < 0)) {
            return -1;
        }
    }
    return 0;
}

int totals_up_to(Playback *playback, uint32_t count) {
    CauseTotals *cause_totals = &playback->cause_totals;
    if (playback->journal == NULL &&
        ((cause_totals->causes = PyDict_New()) == NULL || (cause_totals->graphs = PyList_New(0)) == NULL ||
         (cause_totals->timeline = PyList_New(0)) == NULL || (playback->journal = PyList_New(0)) == NULL)) {
        return -1;
    }
    int status = 0;
    while (status == 0 && playback->counted_items < count) {
        status = count_item(playback, &playback->items.items[playback->counted_items++], 1);
    }
    while (status == 0 && playback->counted_items > count) {
        status = count_item(playback, &playback->items.items[--playback->counted_items], -1);
    }
    bool is_whole = count == playback->items.count;
    uint32_t call = is_whole || count == 0 ? 0 : playback->items.items[count - 1].call;
    cause_totals->calls = is_whole ? playback->calls.count : count == 0 ? 0 : call + 1;
    cause_totals->steps = is_whole ? playback->steps.count : count == 0 ? 0 : playback->calls.items[call].step + 1;
    return status < 0 || settle_causes(playback) < 0 ? -1 : settle_journal(playback);
}
