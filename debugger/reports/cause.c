#include "debugger/reports/cause.h"

#include "debugger/reports/normalize.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

enum { NESTING_LIMIT = 32 };

const char *const baseline_state_names[] = {[BASELINE_NONE] = "",
                                            [BASELINE_NEW] = "new",
                                            [BASELINE_ABSENT] = "absent",
                                            [BASELINE_UPDATED] = "updated",
                                            [BASELINE_UNCHANGED] = "unchanged",
                                            NULL};

/* A run's report has its keys in the order of the tables. Triage's forms start with these. */
#define STORED_ORDER                                                                                                   \
    "event reason translator file line function message hint detail source old new dimension statement occurrence "    \
    "at_function identity fatal incidental"

PyObject *cause_to_data(const Cause *cause, Form form) {
    if (form == IN_REPORT) {
        return struct_to_data(cause, form);
    }
    return struct_to_ordered_data(cause, form, form == IN_TRIAGE ? "signature count " STORED_ORDER : STORED_ORDER);
}

static PyObject *listed_cause_to_data(const void *cause, Form form) {
    return cause_to_data(cause, form);
}

DEFINE_STRUCT(Consequence, CONSEQUENCE_FIELDS)

DEFINE_STRUCT(Cause, CAUSE_FIELDS, listed_cause_to_data)

DEFINE_STRUCT(Sighting, SIGHTING_FIELDS)

bool event_is_error(EventKind kind) {
    return kind == EVENT_CRASH || kind == EVENT_INNER_ERROR;
}

Grouping cause_grouping(const char *reason) {
    return reason_grouping(reason_named(reason));
}

bool cause_data_is_valid(PyObject *row) {
    bool is_known = false;
    for (const char *const *name = event_names; *name != NULL; name++) {
        is_known |= strcmp(*name, field_text(row, "event")) == 0;
    }
    return is_known && field(row, "reason") != NULL && PyUnicode_Check(field(row, "reason"));
}

Consequence *consequence_of(const EventRecord *event) {
    OWNED_AS(Consequence) consequence = NEW(Consequence);
    consequence->reason = Py_NewRef(event->reason);
    consequence->message = Py_XNewRef(event->message);
    consequence->file = Py_XNewRef(event->file);
    consequence->line = event->line;
    consequence->function = Py_XNewRef(event->function);
    return set_member(&consequence->event, string_from(event_names[event->kind])) < 0 ? NULL : RETAIN(consequence);
}

Cause *cause_new(EventRecord *event) {
    Cause *cause = NEW(Cause);
    Py_SETREF(cause->event, RETAIN(event));
    return cause;
}

int cause_mask_secrets(Cause *cause) {
    secrets_learn_change(cause->event->source, cause->event->old_value, cause->event->new_value);
    struct_learn_secrets(cause);
    return struct_mask_secrets(cause);
}

Cause *cause_trimmed(const Cause *whole) {
    TEXT_SCOPE;
    _Static_assert(STACK_LIMIT == CONSEQUENCES_LIMIT, "one limit cuts both lists");
    OWNED_AS(Cause) cause = struct_cut(whole, IN_STORE, FIELD_LIMIT, STACK_LIMIT);
    if (cause == NULL) {
        return NULL;
    }
    EventRecord *event = cause->event;
    const ReasonDescription *shared = &reason_descriptions[reason_named(text_of(event->reason))];
    if (event->message == NULL && shared->name != NULL &&
        (set_member(&event->message, string_from(shared->message)) < 0 ||
         set_member(&event->hint, string_from(shared->hint)) < 0)) {
        return NULL;
    }
    return cause_mask_secrets(cause) < 0 ? NULL : RETAIN(cause);
}

Cause *cause_from_data(PyObject *row) {
    OWNED_AS(Cause) whole = NEW(Cause);
    return struct_from_data(whole, row, IN_STORE) < 0 ? NULL : cause_trimmed(whole);
}

/* Empty if it is no str, or has bytes that are not UTF-8. */
static StringView line_at(PyObject *lines, Py_ssize_t index) {
    PyObject *line = item_at(lines, index);
    const char *text = line && PyUnicode_Check(line) ? PyUnicode_AsUTF8(line) : NULL;
    PyErr_Clear();
    return view_of(text ? text : "");
}

/* The functions that enclose a line, by indentation. */
typedef struct {
    struct {
        StringView name;
        size_t indentation;
    } open[NESTING_LIMIT];
    int depth;
} Nesting;

/* Moves on to a line, and returns the function that the line is in. A line that starts with `)` closes nothing, since
 * the end of a long list of parameters is no more indented than its `def`. */
static StringView enter_line(Nesting *nesting, StringView line, StringView bare) {
    size_t indentation = strspn(line.start, " \t");
    while (bare.length > 0 && !view_starts(bare, ")") && nesting->depth > 0 &&
           nesting->open[nesting->depth - 1].indentation >= indentation) {
        nesting->depth--;
    }
    StringView function = nesting->depth > 0 ? nesting->open[nesting->depth - 1].name : (StringView){0};
    (void)view_take(&bare, "async ");
    if (view_take(&bare, "def ") && nesting->depth < NESTING_LIMIT) {
        nesting->open[nesting->depth].name = view_before(bare, "(");
        nesting->open[nesting->depth++].indentation = indentation;
    }
    return function;
}

/* A new list that gives, for each line, how many lines above it have its text in a function of the same name. */
static PyObject *count_occurrences(PyObject *lines) {
    OWNED seen = PyDict_New();
    OWNED counts = seen ? PyList_New(0) : NULL;
    Nesting nesting = {0};
    for (Py_ssize_t index = 0; counts != NULL && index < length_of(lines); index++) {
        StringView line = line_at(lines, index), bare = statement_bare(line);
        StringView function = enter_line(&nesting, line, bare);
        OWNED key = Py_BuildValue("(y#y#)", function.start ? function.start : "", (Py_ssize_t)function.length,
                                  bare.start, (Py_ssize_t)bare.length);
        OWNED count = key ? PyLong_FromLong(number_of(PyDict_GetItem(seen, key)) + 1) : NULL;
        if (count == NULL || PyDict_SetItem(seen, key, count) < 0 || PyList_Append(counts, count) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(counts);
}

int cause_note_statement(Cause *cause, PyObject *lines, PyObject *occurrences) {
    Py_ssize_t index = cause->event->line - 1;
    StringView statement = statement_bare(line_at(lines, index));
    if (statement.length == 0 || cause->event->at_function) {
        return 0;
    }
    PyObject *file = or_none(cause->event->file), *counts = PyDict_GetItem(occurrences, file);
    if (counts == NULL) {
        OWNED fresh = count_occurrences(lines);
        counts = fresh ? PyDict_SetDefault(occurrences, file, fresh) : NULL;
    }
    statement.length = Py_MIN(statement.length, FIELD_LIMIT);
    cause->occurrence = number_of(item_at(counts, index));
    return counts ? set_member(&cause->statement, secrets_mask_statement(statement)) : -1;
}

Sighting *sighting_new(Cause *cause, long rank, long count) {
    Sighting *sighting = NEW(Sighting);
    sighting->cause = RETAIN(cause);
    sighting->rank = Py_MAX(rank, -1);
    sighting->count = count;
    return sighting;
}

PyObject *new_list(void) {
    return PyList_New(0);
}

PyObject *new_set(void) {
    return PySet_New(NULL);
}

PyObject *table_entry(PyObject *table, PyObject *key, PyObject *(*make)(void)) {
    PyObject *entry = table && key ? PyDict_GetItemWithError(table, key) : NULL;
    OWNED fresh = table && key && entry == NULL && !PyErr_Occurred() ? make() : NULL;
    return fresh ? PyDict_SetDefault(table, key, fresh) : entry;
}

PyObject *sorted_list(PyObject *iterable) {
    OWNED list = iterable ? PySequence_List(iterable) : NULL;
    return list == NULL || PyList_Sort(list) < 0 ? NULL : Py_NewRef(list);
}
