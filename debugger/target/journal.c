#include "debugger/target/journal.h"

#include "debugger/support/secrets.h"
#include "debugger/support/text.h"

enum { STACK_LIMIT = 64, LOCALS_DEPTH = 4, GLOBALS_DEPTH = 2 };

CauseTotals session_totals;

static struct {
    PyObject *events;
    long event_count;
    PyObject *cause_numbers; /* key -> cause */
} journal;

void journal_open(CauseTotals *cause_totals) {
    cause_totals->next = session_totals.next;
    session_totals.next = cause_totals;
}

void journal_close(CauseTotals *cause_totals) {
    for (CauseTotals *before = &session_totals; before != NULL; before = before->next) {
        if (before->next == cause_totals) {
            before->next = cause_totals->next;
        }
    }
}

void cause_totals_clear(CauseTotals *cause_totals) {
    Py_CLEAR(cause_totals->causes);
    Py_CLEAR(cause_totals->graphs);
    Py_CLEAR(cause_totals->timeline);
}

bool journal_is_wanted(void) {
    return session_totals.next != NULL;
}

PyObject *journal_events(void) {
    return journal.events;
}

void journal_show(PyObject *records, const CauseTotals *cause_totals) {
    CauseTotals shown = *cause_totals;
    shown.next = session_totals.next;
    Py_XINCREF(shown.causes);
    Py_XINCREF(shown.graphs);
    Py_XINCREF(shown.timeline);
    cause_totals_clear(&session_totals);
    session_totals = shown;
    Py_XSETREF(journal.events, Py_XNewRef(records));
}

static PyObject *optional_number(int number) {
    return number < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(number);
}

static PyObject *stack_of(Target *target) {
    PyObject *stack = PyList_New(0);
    TargetFrame frame;
    for (int level = 0; level < STACK_LIMIT && target->type->frame(target, level, &frame) > 0; level++) {
        (void)list_add(stack, Py_BuildValue("(OOi)", frame.routine->name, frame.routine->file->name, frame.line));
    }
    PyErr_Clear();
    return stack;
}

PyObject *journal_describe(const char *translator, const TargetEvent *event, PyObject *stack) {
    OWNED record = Py_BuildValue(
        "{sl ss sN ss sN sN sO sO sN sO sN sN sN sO sO sO sN sO sO sO sO}", "number", journal.event_count + 1, "event",
        event_kind_names[event->kind], "reason", string_from(event->reason), "translator", translator, "message",
        string_from(event->message), "hint", string_from(event->hint), "detail", or_none(event->detail), "file",
        or_none(event->file), "line", optional_number(event->file ? event->span.line : -1), "function",
        or_none(event->function), "end_line", optional_number(event->span.end_line), "column",
        optional_number(event->span.column), "end_column", optional_number(event->span.end_column), "source",
        or_none(event->source), "old", or_none(event->old_value), "new", or_none(event->new_value), "dimension",
        optional_number(event->dimension), "cached", event->cached ? Py_True : Py_False, "consequence",
        event->consequence_of != 0 ? Py_True : Py_False, "at_function", event->at_function ? Py_True : Py_False,
        "stack", stack);
    return secrets_mask_data(record);
}

static bool quotes_a_string(PyObject *text) {
    return text != NULL && strpbrk(bytes_of(text), "'\"") != NULL;
}

/* An event may quote a secret under an innocent name, while a variable holds it under a telling one. */
static void learn_secrets_around(Target *target, const TargetEvent *event) {
    if (event->cached || !(quotes_a_string(event->detail) || quotes_a_string(event->new_value))) {
        return;
    }
    TargetFrame frame;
    for (int level = 0; level == 0 || (level < STACK_LIMIT && target->type->frame(target, level, &frame) > 0);
         level++) {
        OWNED locals = target->type->locals ? target->type->locals(target, level) : NULL;
        PyErr_Clear();
        secrets_learn_value(NULL, locals, LOCALS_DEPTH);
        OWNED globals = target->type->globals && level == 0 ? target->type->globals(target, level) : NULL;
        PyErr_Clear();
        secrets_learn_value(NULL, globals, GLOBALS_DEPTH);
    }
    PyErr_Clear();
}

PyObject *journal_cause_key(const char *translator, const TargetEvent *event) {
    const char *kind = event_kind_names[event->kind];
    switch (event->grouping) {
    case GROUP_BY_CHANGE:
        return Py_BuildValue("(ssNiOO)", translator, kind, string_from(event->reason), event->dimension,
                             or_none(event->old_value), or_none(event->new_value));
    case GROUP_BY_SETTING:
        return Py_BuildValue("(ssNO)", translator, kind, string_from(event->reason), or_none(event->source));
    default:
        return Py_BuildValue("(ssNOi)", translator, kind, string_from(event->reason), or_none(event->file),
                             event->span.line);
    }
}

/* Steals `graph`. */
static void add_moment(CauseTotals *cause_totals, PyObject *event, PyObject *graph) {
    OWNED moment = Py_BuildValue("(lON)", cause_totals->steps, event, graph);
    cause_totals->timeline = cause_totals->timeline ? cause_totals->timeline : PyList_New(0);
    if (length_of(cause_totals->timeline) < TIMELINE_KEEPS &&
        list_add(cause_totals->timeline, Py_XNewRef(moment)) < 0) {
        PyErr_Clear();
    }
}

static int count_in(CauseTotals *cause_totals, PyObject *cause, PyObject *key, PyObject *record) {
    if (cause_totals->causes == NULL && (cause_totals->causes = PyDict_New()) == NULL) {
        return -1;
    }
    PyObject *row = PyDict_GetItem(cause_totals->causes, cause);
    if (row == NULL) {
        OWNED fresh = Py_BuildValue("{sOsOsisi}", "first", record, "key", key, "count", 0, "cached", 0);
        if (fresh == NULL || (row = PyDict_SetDefault(cause_totals->causes, cause, fresh)) == NULL) {
            return -1;
        }
    }
    if (!field_is_true(record, "cached")) {
        add_moment(cause_totals, field(row, "first"), Py_NewRef(Py_None));
    }
    if (field_set(row, "count", PyLong_FromLong(field_number(row, "count") + 1)) < 0) {
        return -1;
    }
    return field_set(row, "cached", PyLong_FromLong(field_number(row, "cached") + field_is_true(record, "cached")));
}

static int count_cause(Target *target, TargetEvent *event, PyObject *record) {
    if (journal.cause_numbers == NULL && (journal.cause_numbers = PyDict_New()) == NULL) {
        return -1;
    }
    OWNED key = journal_cause_key(target->type->name, event);
    OWNED next = key ? PyLong_FromSsize_t(PyDict_GET_SIZE(journal.cause_numbers) + 1) : NULL;
    PyObject *cause = next ? PyDict_SetDefault(journal.cause_numbers, key, next) : NULL;
    for (CauseTotals *cause_totals = &session_totals; cause_totals != NULL; cause_totals = cause_totals->next) {
        if (cause == NULL || count_in(cause_totals, cause, key, record) < 0) {
            return -1;
        }
    }
    event->cause = number_of(cause);
    return 0;
}

/* Lists a consequence in its cause's row, once for each reason and function. */
static void fold_in(long cause, PyObject *record) {
    OWNED number = PyLong_FromLong(cause);
    OWNED key = Py_BuildValue("(OO)", or_none(field(record, "reason")), or_none(field(record, "function")));
    for (CauseTotals *cause_totals = &session_totals; number && key && cause_totals != NULL;
         cause_totals = cause_totals->next) {
        PyObject *row = cause_totals->causes ? PyDict_GetItem(cause_totals->causes, number) : NULL;
        if (row != NULL && (field(row, "consequences") != NULL || field_set(row, "consequences", PyDict_New()) == 0)) {
            (void)PyDict_SetDefault(field(row, "consequences"), key, record);
        }
    }
    PyErr_Clear();
}

PyObject *journal_add_event(Target *target, TargetEvent *event) {
    if (journal.events == NULL && (journal.events = PyList_New(0)) == NULL) {
        return NULL;
    }
    learn_secrets_around(target, event);
    OWNED stack = stack_of(target);
    OWNED record = stack ? journal_describe(target->type->name, event, stack) : NULL;
    journal.event_count++;
    event->cause = event->consequence_of;
    if (record == NULL || PyList_Append(journal.events, record) < 0 ||
        (event->consequence_of == 0 && count_cause(target, event, record) < 0) ||
        (length_of(journal.events) >= 2L * JOURNAL_KEEPS &&
         PyList_SetSlice(journal.events, 0, JOURNAL_KEEPS, NULL) < 0)) {
        return NULL;
    }
    if (event->consequence_of != 0) {
        fold_in(event->cause, record);
    }
    return Py_NewRef(record);
}

void journal_charge(long cause, double seconds) {
    OWNED number = seconds > 0 ? PyLong_FromLong(cause) : NULL;
    for (CauseTotals *cause_totals = &session_totals; number != NULL && cause_totals != NULL;
         cause_totals = cause_totals->next) {
        PyObject *row = cause_totals->causes ? PyDict_GetItem(cause_totals->causes, number) : NULL;
        if (row != NULL && field_set(row, "seconds", PyFloat_FromDouble(field_real(row, "seconds") + seconds)) < 0) {
            PyErr_Clear();
        }
    }
}

PyObject *graph_entry(const TargetType *type, PyObject *graph) {
    return Py_BuildValue("(NO)", PyLong_FromVoidPtr((void *)type), graph);
}

const TargetType *graph_entry_type(PyObject *entry) {
    return PyLong_AsVoidPtr(item_at(entry, 0));
}

PyObject *graph_entry_part(PyObject *entry, GraphPart part) {
    static const char *const names[] = {[GRAPH_SUMMARY] = "graphs",
                                        [GRAPH_STATEMENTS] = "a graph's statements",
                                        [GRAPH_GUARDS] = "guards",
                                        [GRAPH_EFFECTS] = "side effects",
                                        [GRAPH_TEXT] = "graphs"};
    const TargetType *type = graph_entry_type(entry);
    if (type->graph_part != NULL && part != GRAPH_SUMMARY && part != GRAPH_GUARDS) {
        OWNED guards = type->graph_part(item_at(entry, 1), GRAPH_GUARDS); /* They name the constants of the rest. */
        PyErr_Clear();
        secrets_learn_data(guards);
    }
    OWNED answer = type->graph_part ? type->graph_part(item_at(entry, 1), part) : NULL;
    if (answer == NULL && (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_NotImplementedError))) {
        target_cannot(type, names[part]);
    }
    return secrets_mask_data(answer);
}

static void drop_oldest_graphs(CauseTotals *cause_totals) {
    OWNED oldest = PyList_GetSlice(cause_totals->graphs, 0, JOURNAL_KEEPS);
    if (oldest == NULL || PyList_SetSlice(cause_totals->graphs, 0, JOURNAL_KEEPS, NULL) < 0) {
        return;
    }
    FOR_EACH(entry, oldest) {
        OWNED summary = graph_entry_part(entry, GRAPH_SUMMARY);
        PyErr_Clear();
        cause_totals->dropped_graphs++;
        cause_totals->dropped_operations += Py_MAX(field_number(summary, "operations"), 0);
        cause_totals->dropped_seconds += field_real(summary, "seconds");
    }
}

void journal_add_graph(const TargetType *type, PyObject *graph) {
    for (CauseTotals *cause_totals = &session_totals; cause_totals != NULL; cause_totals = cause_totals->next) {
        cause_totals->graphs = cause_totals->graphs ? cause_totals->graphs : PyList_New(0);
        add_moment(cause_totals, Py_None,
                   PyLong_FromSsize_t(cause_totals->dropped_graphs + length_of(cause_totals->graphs)));
        (void)list_add(cause_totals->graphs, graph_entry(type, graph));
    }
    if (length_of(session_totals.graphs) >= 2L * JOURNAL_KEEPS) {
        drop_oldest_graphs(&session_totals);
    }
    PyErr_Clear();
}

void journal_add_call(void) {
    for (CauseTotals *cause_totals = &session_totals; cause_totals != NULL; cause_totals = cause_totals->next) {
        cause_totals->calls++;
    }
}

void journal_add_step(void) {
    for (CauseTotals *cause_totals = &session_totals; cause_totals != NULL; cause_totals = cause_totals->next) {
        cause_totals->steps++;
    }
}
