#include "debugger/reports/cause.h"

#include "debugger/reports/normalize.h"
#include "debugger/support/secrets.h"

enum { NESTING_LIMIT = 32 };

typedef enum { TEXT, NUMBER, FLAG } ValueKind;

typedef struct {
    const char *key;
    ValueKind kind;
} Key;

// clang-format off
#define PLACE_KEYS {"file", TEXT}, {"line", NUMBER}, {"function", TEXT}
static const Key place_keys[] = {PLACE_KEYS, {NULL}};
static const Key consequence_keys[] = {{"event", TEXT}, {"reason", TEXT}, {"message", TEXT}, PLACE_KEYS, {NULL}};
static const Key cause_keys[] = {
    {"event", TEXT}, {"reason", TEXT}, {"translator", TEXT}, PLACE_KEYS, {"message", TEXT}, {"hint", TEXT},
    {"detail", TEXT}, {"source", TEXT}, {"old", TEXT}, {"new", TEXT}, {"dimension", NUMBER}, {"statement", TEXT},
    {"occurrence", NUMBER}, {"at_function", FLAG}, {"identity", TEXT}, {"fatal", FLAG}, {"incidental", FLAG}, {NULL}};
// clang-format on

int event_order(const char *event) {
    const char *const order[] = {CRASH_EVENT, event_kind_names[EVENT_INNER_ERROR], event_kind_names[EVENT_FALLBACK],
                                 event_kind_names[EVENT_BREAK], event_kind_names[EVENT_GUARD_MISS]};
    for (int index = 0; index < (int)COUNT_OF(order); index++) {
        if (strcmp(order[index], event) == 0) {
            return index;
        }
    }
    return -1;
}

bool event_is_error(const char *event) {
    return strcmp(event, CRASH_EVENT) == 0 || strcmp(event, event_kind_names[EVENT_INNER_ERROR]) == 0;
}

static Reason reason_named(const char *name) {
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (reason_descriptions[reason].name[0] == name[0] && strcmp(reason_descriptions[reason].name, name) == 0) {
            return reason;
        }
    }
    return REASON_NONE;
}

Grouping cause_grouping(const char *reason) {
    return target_grouping(reason_named(reason));
}

bool cause_is_valid(PyObject *row) {
    return event_order(field_text(row, "event")) >= 0 && field(row, "reason") && PyUnicode_Check(field(row, "reason"));
}

static PyObject *checked(PyObject *value, ValueKind kind) {
    if (kind == FLAG) {
        return PyBool_FromLong(value == Py_True);
    }
    if (kind == TEXT && value != NULL && PyUnicode_Check(value)) {
        return PyUnicode_Substring(value, 0, FIELD_LIMIT);
    }
    bool is_number = kind == NUMBER && number_of(value) >= 0 && number_of(value) <= INT_MAX;
    return is_number ? PyLong_FromLong(number_of(value)) : Py_NewRef(Py_None);
}

static PyObject *copy_keys(PyObject *row, const Key *keys) {
    OWNED copy = PyDict_New();
    for (; keys->key != NULL; keys++) {
        if (field_set(copy, keys->key, checked(field(row, keys->key), keys->kind)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(copy);
}

static PyObject *copy_rows(PyObject *rows, const Key *keys, Py_ssize_t limit) {
    OWNED copies = PyList_New(0);
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(rows), limit); index++) {
        if (list_add(copies, copy_keys(item_at(rows, index), keys)) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(copies);
}

PyObject *consequence_from(PyObject *cause) {
    return copy_keys(cause, consequence_keys);
}

PyObject *cause_from(PyObject *row) {
    TEXT_SCOPE;
    OWNED cause = copy_keys(row, cause_keys);
    const ReasonDescription *shared = &reason_descriptions[reason_named(field_text(cause, "reason"))];
    if (field(cause, "message") == NULL && shared->name != NULL &&
        (field_set(cause, "message", string_from(shared->message)) < 0 ||
         field_set(cause, "hint", string_from(shared->hint)) < 0)) {
        return NULL;
    }
    if (field_set(cause, "stack", copy_rows(field(row, "stack"), place_keys, STACK_LIMIT)) < 0 ||
        field_set(cause, "consequences", copy_rows(field(row, "consequences"), consequence_keys, CONSEQUENCES_LIMIT)) <
            0) {
        return NULL;
    }
    return secrets_mask_data(cause);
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

int cause_note_statement(PyObject *cause, PyObject *lines, PyObject *occurrences) {
    Py_ssize_t index = field_number(cause, "line") - 1;
    StringView statement = statement_bare(line_at(lines, index));
    if (statement.length == 0 || field_is_true(cause, "at_function")) {
        if (field_set(cause, "statement", Py_NewRef(Py_None)) < 0) {
            return -1;
        }
        return field_set(cause, "occurrence", Py_NewRef(Py_None));
    }
    PyObject *file = or_none(field(cause, "file")), *counts = PyDict_GetItem(occurrences, file);
    if (counts == NULL) {
        OWNED fresh = count_occurrences(lines);
        counts = fresh ? PyDict_SetDefault(occurrences, file, fresh) : NULL;
    }
    statement.length = Py_MIN(statement.length, FIELD_LIMIT);
    if (counts == NULL || field_set(cause, "statement", secrets_mask_statement(statement)) < 0) {
        return -1;
    }
    return field_set(cause, "occurrence", Py_NewRef(or_none(item_at(counts, index))));
}

PyObject *sighting_new(PyObject *cause, long rank, long count, PyObject *first_seen, PyObject *last_seen) {
    return Py_BuildValue("{sOsNslsNsN}", "cause", cause, "rank", rank < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(rank),
                         "count", count, "first_seen", first_seen, "last_seen", last_seen);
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
