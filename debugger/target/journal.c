#include "debugger/target/journal.h"

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/support/text.h"
#include "debugger/target/hints.h"
#include "debugger/target/modules.h"
#include "debugger/target/user_place.h"

enum { STACK_LIMIT = 64, LOCALS_DEPTH = 4, GLOBALS_DEPTH = 2 };

CauseTotals session_totals;

static struct {
    PyObject *events;
    long event_count, cause_count;
    PyObject *cause_numbers;  /* key -> cause */
    PyObject *causes_by_read; /* key_of_read() -> cause */
} journal;

DEFINE_STRUCT(CauseTally, CAUSE_TALLY_FIELDS)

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

void journal_set_aside(JournalAside *aside) {
    static long unused_step; /* Events of one step are folded together, so these have a step like no other. */
    *aside = (JournalAside){session_totals, journal.events, journal.event_count};
    session_totals = (CauseTotals){.steps = --unused_step};
    journal.events = NULL;
}

void journal_take_back(JournalAside *aside, CauseTotals *heard) {
    *heard = session_totals;
    session_totals = aside->totals;
    Py_XSETREF(journal.events, aside->events);
    journal.event_count = aside->event_count;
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

EventRecord *journal_event(long number) {
    const EventRecord *oldest = AS(EventRecord, item_at(journal_events(), 0));
    return oldest ? AS(EventRecord, item_at(journal_events(), number - oldest->number)) : NULL;
}

EventRecord *journal_latest_event(void) {
    return AS(EventRecord, item_at(journal_events(), length_of(journal_events()) - 1));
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

static void note_stack(Target *target, EventRecord *event) {
    TargetFrame frame;
    for (int level = 0; level < STACK_LIMIT && target->type->frame(target, level, &frame) > 0; level++) {
        OWNED_AS(Location) place = location_new(frame.routine->file->name, frame.line, frame.routine->name);
        (void)add_struct(&event->stack, place);
    }
    PyErr_Clear();
}

static bool quotes_a_string(PyObject *text) {
    return text != NULL && strpbrk(bytes_of(text), "'\"") != NULL;
}

/* An event may quote a secret under an innocent name, while a variable holds it under a telling one. */
static void learn_secrets_around(Target *target, const EventRecord *event) {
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

/* What tells an event's cause from others. Masks would make different values alike, so the event must have none yet. */
static PyObject *cause_key(const EventRecord *event) {
    if (event->kind == EVENT_BREAK && event_library_entry(event) != NULL) { /* One call is one cause. */
        return Py_BuildValue("(OOl)", or_none(event->translator), event->file, event->line);
    }
    switch (event->grouping) {
    case GROUP_BY_CHANGE: /* In another call, only key_of_read() tells that it is the same input. */
        return Py_BuildValue("(OiOlOOl)", event->translator, event->kind, event->reason, event->dimension,
                             or_none(event->old_value), or_none(event->new_value), session_totals.steps);
    case GROUP_BY_SETTING:
        return Py_BuildValue("(OiOO)", event->translator, event->kind, event->reason, or_none(event->source));
    default:
        return Py_BuildValue("(OiOOl)", event->translator, event->kind, event->reason, or_none(event->file),
                             event->line);
    }
}

/* Adds an event or a graph to the timeline. Steals `graph`. */
static void add_to_timeline(CauseTotals *cause_totals, PyObject *event, PyObject *graph) {
    OWNED entry = Py_BuildValue("(lON)", cause_totals->steps, event, graph);
    cause_totals->timeline = cause_totals->timeline ? cause_totals->timeline : PyList_New(0);
    if (length_of(cause_totals->timeline) < TIMELINE_KEEPS && list_add(cause_totals->timeline, Py_XNewRef(entry)) < 0) {
        PyErr_Clear();
    }
}

CauseTally *cause_tally_new(EventRecord *first) {
    OWNED_AS(CauseTally) tally = NEW(CauseTally);
    tally->first = RETAIN(first);
    tally->consequences = PyDict_New();
    tally->repeats = PyDict_New();
    return tally->consequences && tally->repeats ? RETAIN(tally) : NULL;
}

PyObject *journal_consequence_key(const EventRecord *event) {
    return Py_BuildValue("(OOOl)", event->reason, or_none(event->function), or_none(event->file), event->line);
}

int cause_tally_fold(CauseTally *tally, PyObject *key, EventRecord *event, int direction) {
    OWNED count = PyLong_FromLong(Py_MAX(number_of(PyDict_GetItem(tally->repeats, key)), 0) + direction);
    if (count == NULL || PyDict_SetItem(tally->repeats, key, count) < 0 ||
        PyDict_SetDefault(tally->consequences, key, (PyObject *)event) == NULL) {
        return -1;
    }
    return number_of(count) > 0 ? 0 : PyDict_DelItem(tally->consequences, key);
}

/* What the guard misses of one function share when they read one thing, whatever values it takes. NULL, with no error
 * set, for any other event. */
static PyObject *key_of_read(Target *target, const EventRecord *event) {
    bool is_read = event->kind == EVENT_GUARD_MISS && event->source != NULL && target->type->called != NULL;
    PyObject *called = is_read ? target->type->called(target) : Py_None;
    called = PyMethod_Check(called) ? PyMethod_GET_FUNCTION(called) : called;
    called = PyFunction_Check(called) ? PyFunction_GET_CODE(called) : called;
    const PyCodeObject *code = PyCode_Check(called) ? (PyCodeObject *)called : NULL;
    return code ? Py_BuildValue("(OOOlOi)", event->translator, event->reason, event->source, event->dimension,
                                code->co_filename, code->co_firstlineno)
                : NULL;
}

/* Borrowed, or NULL. */
static CauseTally *tally_in(const CauseTotals *cause_totals, PyObject *cause) {
    return cause_totals->causes ? AS(CauseTally, PyDict_GetItem(cause_totals->causes, cause)) : NULL;
}

static int count_in(CauseTotals *cause_totals, PyObject *cause, EventRecord *event) {
    if (cause_totals->causes == NULL && (cause_totals->causes = PyDict_New()) == NULL) {
        return -1;
    }
    CauseTally *tally = tally_in(cause_totals, cause);
    if (tally == NULL) {
        OWNED_AS(CauseTally) fresh = tally = cause_tally_new(event);
        if (fresh == NULL || PyDict_SetItem(cause_totals->causes, cause, (PyObject *)fresh) < 0) {
            return -1;
        }
    }
    if (tally->first->hidden_behind != NULL && event->hidden_behind == NULL) { /* Another path leads there after all. */
        Py_SETREF(tally->first, RETAIN(event));
    }
    tally->count++;
    if (event->cached) {
        tally->cached_count++;
    } else {
        add_to_timeline(cause_totals, (PyObject *)tally->first, Py_NewRef(Py_None));
    }
    return 0;
}

/* Borrowed: the number of the cause that has either key, or else a new number. `read` may be NULL. */
static PyObject *cause_number(PyObject *key, PyObject *read) {
    if ((journal.cause_numbers == NULL && (journal.cause_numbers = PyDict_New()) == NULL) ||
        (journal.causes_by_read == NULL && (journal.causes_by_read = PyDict_New()) == NULL)) {
        return NULL;
    }
    PyObject *cause = read ? PyDict_GetItem(journal.causes_by_read, read) : NULL;
    cause = cause ? cause : PyDict_GetItem(journal.cause_numbers, key);
    OWNED number = cause ? Py_NewRef(cause) : PyLong_FromLong(++journal.cause_count);
    if (number == NULL || PyDict_SetDefault(journal.cause_numbers, key, number) == NULL) {
        return NULL;
    }
    return read ? PyDict_SetDefault(journal.causes_by_read, read, number) : number;
}

static int count_cause(EventRecord *event, PyObject *key, PyObject *read) {
    OWNED cause = event->cause != 0 ? PyLong_FromLong(event->cause) : Py_XNewRef(cause_number(key, read));
    for (CauseTotals *cause_totals = &session_totals; cause_totals != NULL; cause_totals = cause_totals->next) {
        if (cause == NULL || count_in(cause_totals, cause, event) < 0) {
            return -1;
        }
    }
    event->cause = number_of(cause);
    return 0;
}

/* Lists a consequence in its cause's row, once for each reason and place. */
static int fold_in(EventRecord *event, PyObject *key) {
    OWNED cause = PyLong_FromLong(event->cause);
    for (CauseTotals *cause_totals = &session_totals; cause != NULL && cause_totals != NULL;
         cause_totals = cause_totals->next) {
        CauseTally *tally = tally_in(cause_totals, cause);
        /* Totals that began after the cause must not lose a recompile that follows from it. */
        bool stands_alone = tally == NULL && event->kind == EVENT_GUARD_MISS;
        if ((stands_alone && count_in(cause_totals, cause, event) < 0) ||
            (tally != NULL && cause_tally_fold(tally, key, event, 1) < 0)) {
            return -1;
        }
        if (tally != NULL && !event->cached) {
            add_to_timeline(cause_totals, (PyObject *)event, Py_NewRef(Py_None));
        }
    }
    return cause ? 0 : -1;
}

/* A framework recompiles a frame before it enters any callee, and knows none of the frame's callers. A forecast of
 * that comes later, and names the frame in its own stack. */
static void keep_recompiled_frame(EventRecord *event, const Location *recompiled) {
    for (Py_ssize_t level = length_of(event->stack) - 1; recompiled != NULL && level >= 0; level--) {
        const Location *frame = AS(Location, item_at(event->stack, level));
        if (frame->line == recompiled->line && PyUnicode_Compare(frame->file, recompiled->file) == 0) {
            Py_SETREF(event->stack, PyList_GetSlice(event->stack, level, level + 1));
            return;
        }
    }
}

/* Gives an event its stack, the user's place, its module and its hint. */
static void complete_for_user(Target *target, EventRecord *event, PyObject *subject) {
    OWNED guard_stack = event->stack;
    event->stack = NULL;
    note_stack(target, event);
    if (!event->cached) {
        modules_name_frames(target, event->stack);
    }
    keep_recompiled_frame(event, event->forecast ? AS(Location, item_at(guard_stack, 0)) : NULL);
    bool is_moved = event_move_to_user(target, event, guard_stack);
    modules_name_event(event);
    hint_choose_live(target, event, subject, is_moved);
    if (is_moved) {
        library_call_fold(event, session_totals.steps);
    }
}

int journal_add_event(Target *target, EventRecord *event, PyObject *subject) {
    learn_secrets_around(target, event);
    if (!event->forecast && set_member(&event->translator, string_from(target->type->name)) < 0) {
        return -1;
    }
    complete_for_user(target, event, subject);
    OWNED key = event->consequence ? journal_consequence_key(event) : cause_key(event);
    OWNED read = key ? key_of_read(target, event) : NULL;
    if (key == NULL || PyErr_Occurred() || event_mask_secrets(event) < 0 || add_struct(&journal.events, event) < 0) {
        return -1;
    }
    event->number = ++journal.event_count;
    if (length_of(journal.events) >= 2L * JOURNAL_KEEPS &&
        PyList_SetSlice(journal.events, 0, JOURNAL_KEEPS, NULL) < 0) {
        return -1;
    }
    int status = event->consequence ? fold_in(event, key) : count_cause(event, key, read);
    if (status == 0) {
        library_call_note(event, session_totals.steps);
    }
    return status;
}

void journal_charge(long cause, CostKind kind, double amount) {
    OWNED number = PyLong_FromLong(cause);
    for (CauseTotals *cause_totals = &session_totals; number != NULL && cause_totals != NULL;
         cause_totals = cause_totals->next) {
        CauseTally *tally = tally_in(cause_totals, number);
        cause_totals->costs[kind] += amount;
        if (tally != NULL) {
            tally->seconds += kind == COST_SECONDS ? amount : 0;
            tally->graphs += kind == COST_GRAPHS ? (long)amount : 0;
            tally->fatal |= kind == COST_FAILURE;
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
                                        [GRAPH_TEXT] = "graphs",
                                        [GRAPH_SIZES] = "symbolic sizes",
                                        [GRAPH_CONSTRAINTS] = "symbolic sizes"};
    const TargetType *type = graph_entry_type(entry);
    if (type->graph_part != NULL && part != GRAPH_SUMMARY && part != GRAPH_GUARDS && part < GRAPH_SIZES) {
        /* Their names tell which constants are secrets. */
        OWNED guards = type->graph_part(item_at(entry, 1), GRAPH_GUARDS);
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
        add_to_timeline(cause_totals, Py_None,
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
