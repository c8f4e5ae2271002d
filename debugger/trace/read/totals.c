/* debugger/trace/read/totals.c: the journal and the totals of a stream, as they were after any number of its items.
 * Both are updated from their last state, forwards or backwards, since a stop is usually near the one before. */
#include "debugger/trace/read/totals.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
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
static CauseTally *tally_of(Playback *playback, uint32_t cause) {
    OWNED number = PyLong_FromLong(cause + 1L);
    return number ? AS(CauseTally, PyDict_GetItem(playback->cause_totals.causes, number)) : NULL;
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
    OWNED_AS(EventRecord) first = recorded_event(playback, index);
    OWNED_AS(CauseTally) tally = first ? cause_tally_new(first) : NULL;
    return tally ? PyDict_SetItem(playback->cause_totals.causes, number, (PyObject *)tally) : -1;
}

/* A consequence is listed in its cause's row once for each reason and place. */
static int fold_in(Playback *playback, const Item *item, int direction) {
    CauseTally *tally = tally_of(playback, playback->events.items[item->index].cause);
    if (tally == NULL) {
        return 0;
    }
    OWNED_AS(EventRecord) event = recorded_event(playback, item->index);
    OWNED key = event ? journal_consequence_key(event) : NULL;
    if (key == NULL || cause_tally_fold(tally, key, event, direction) < 0) {
        return -1;
    }
    if (event->cached) {
        return 0;
    }
    return direction < 0 ? remove_last(playback->cause_totals.timeline)
                         : add_to_timeline(playback, item, (PyObject *)event, Py_None);
}

static int count_event(Playback *playback, const Item *item, int direction) {
    const RecordedEvent *event = &playback->events.items[item->index];
    RecordedCause *cause = changed_cause(playback, event->cause);
    playback->counted_events += direction;
    if (event->is_consequence) {
        return fold_in(playback, item, direction);
    }
    cause->count += direction;
    cause->cached += event->is_cached ? direction : 0;
    if (cause->first == item->index && add_cause(playback, item->index, direction) < 0) {
        return -1;
    }
    if (event->is_cached) {
        return 0;
    }
    if (direction < 0) {
        return remove_last(playback->cause_totals.timeline);
    }
    const CauseTally *tally = tally_of(playback, event->cause);
    return add_to_timeline(playback, item, tally ? (PyObject *)tally->first : Py_None, Py_None);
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

static void count_charge(Playback *playback, const Item *item, int direction) {
    CostKind kind = item->index % COST_KIND_COUNT;
    uint64_t change = direction > 0 ? item->time : 0 - item->time;
    changed_cause(playback, item->index / COST_KIND_COUNT)->charged[kind] += change;
    playback->charged[kind] += change;
    playback->cause_totals.costs[kind] = seconds_of(playback->charged[kind]);
}

static int count_item(Playback *playback, const Item *item, int direction) {
    TEXT_SCOPE;
    if (item->kind == ITEM_CHARGE) {
        count_charge(playback, item, direction);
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
    const EventRecord *oldest = AS(EventRecord, item_at(journal, 0));
    long first = oldest ? oldest->number - 1 : -1, end = first + length_of(journal);
    bool starts_afresh = first < 0 || end < wanted || last - first >= 2L * JOURNAL_KEEPS ||
                         (first > 0 && last - first < JOURNAL_KEEPS / 2);
    if (PyList_SetSlice(journal, starts_afresh ? 0 : last - first, PY_SSIZE_T_MAX, NULL) < 0) {
        return -1;
    }
    for (long index = starts_afresh ? wanted : end; index < last; index++) {
        if (list_add(journal, (PyObject *)recorded_event(playback, (uint32_t)index)) < 0) {
            return -1;
        }
    }
    return 0;
}

static void settle_causes(Playback *playback) {
    while (playback->changed_causes.count > 0) {
        uint32_t index = playback->changed_causes.items[--playback->changed_causes.count];
        RecordedCause *cause = &playback->causes.items[index];
        CauseTally *tally = tally_of(playback, index);
        cause->is_changed = false;
        if (tally != NULL) {
            tally->count = cause->count;
            tally->cached_count = cause->cached;
            tally->seconds = seconds_of(cause->charged[COST_SECONDS]);
            tally->graphs = (long)seconds_of(cause->charged[COST_GRAPHS]);
            tally->fatal = cause->charged[COST_FAILURE] > 0;
        }
    }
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
    settle_causes(playback);
    return status < 0 ? -1 : settle_journal(playback);
}
