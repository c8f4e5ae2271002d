#include "debugger/reports/older_entries.h"

#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

/* For each reason that is newer than the release, or has grown, those under which the release reported its misses. */
static const char *const former_reasons[REASON_COUNT] = {
    [REASON_STRIDE_CHANGED] = "guard_failed value_changed",
    [REASON_REQUIRES_GRAD_CHANGED] = "guard_failed value_changed",
    [REASON_DEVICE_CHANGED] = "guard_failed value_changed",
    [REASON_INFERENCE_MODE_CHANGED] = "guard_failed value_changed",
    [REASON_LAYOUT_CHANGED] = "guard_failed value_changed",
    [REASON_MARKING_CHANGED] = "guard_failed value_changed",
    [REASON_LENGTH_CHANGED] = "guard_failed value_changed",
    [REASON_NONE_CHANGED] = "guard_failed value_changed type_changed identity_changed",
    [REASON_KEYS_CHANGED] = "guard_failed value_changed value_appeared identity_changed",
    [REASON_VALUE_VANISHED] = "guard_failed value_changed type_changed identity_changed",
    [REASON_ALIASING_CHANGED] = "guard_failed identity_changed",
    [REASON_BACKEND_CHANGED] = "guard_failed",
    [REASON_VALUE_APPEARED] = "guard_failed",
    [REASON_VALUE_CHANGED] = "guard_failed",
    [REASON_IDENTITY_CHANGED] = "guard_failed",
    [REASON_STATE_CHANGED] = "guard_failed",
    [REASON_SHAPE_CHANGED] = "guard_failed",
};

static bool is_former_reason(const EventRecord *event, const char *reason) {
    const char *former = former_reasons[reason_named(bytes_of(event->reason))];
    bool was_equality =
        strstr(bytes_of(event->detail), " == ") != NULL && /* On a symbolic size, or on a setting. */
        strcmp(bytes_of(event->translator), "dynamo") == 0 &&
        (event_has_reason(event, REASON_SHAPE_CHANGED) || event_has_reason(event, REASON_STATE_CHANGED));
    return (former != NULL && reason[0] != '\0' && strstr(former, reason) != NULL) ||
           (was_equality && strcmp(reason, "value_changed") == 0);
}

static bool is_in_function(PyObject *entry, PyObject *file, PyObject *function) {
    return strcmp(field_text(entry, "file"), path_basename(bytes_of(file))) == 0 &&
           strcmp(field_text(entry, "function"), bytes_of(function)) == 0;
}

/* Whether an entry is at the place from which the cause was moved to model code. */
static bool is_at_inner_place(PyObject *entry, const EventRecord *event) {
    const Location *inner = AS(Location, item_at(event->stack, 0));
    if (inner == NULL || !is_in_function(entry, inner->file, inner->function) ||
        is_in_function(entry, event->file, event->function)) {
        return false;
    }
    SourceFile *file = source_named(inner->file);
    PyErr_Clear();
    const char *line = file ? source_line(file, (int)inner->line) : NULL;
    return line == NULL || strstr(line, field_text(entry, "statement")) != NULL;
}

/* Whether an entry has the sizes or dtypes of this change, by which alone the release knew it. */
static bool has_same_change(PyObject *entry, const EventRecord *event) {
    bool lacks_new = field(entry, "new") == NULL || event->new_value == NULL; /* As in Paddle's logs. */
    return field(entry, "file") == NULL && field_number(entry, "dimension") == event->dimension &&
           strcmp(field_text(entry, "old"), bytes_of(event->old_value)) == 0 &&
           (lacks_new || strcmp(field_text(entry, "new"), bytes_of(event->new_value)) == 0);
}

static bool accepts(PyObject *entry, const Cause *cause) {
    TEXT_SCOPE;
    const EventRecord *event = cause->event;
    const char *reason = field_text(entry, "reason");
    bool is_same = strcmp(reason, bytes_of(event->reason)) == 0, is_former = is_former_reason(event, reason);
    if (event_has_reason(event, REASON_SIZE_CONSTRAINED) && reason_named(reason) == REASON_SHAPE_CHANGED) {
        return has_same_change(entry, event); /* The release did not know the line. */
    }
    if (strcmp(field_text(entry, "event"), event_names[event->kind]) != 0 || !(is_same || is_former)) {
        return false;
    }
    if (is_same && cause_grouping(reason) == GROUP_BY_CHANGE) {
        return has_same_change(entry, event);
    }
    /* The release did not read the source out of this guard, and the source is part of the signature. */
    bool gained_source = text_starts(bytes_of(event->detail), "expected type of ");
    bool is_here = is_in_function(entry, event->file, event->function) &&
                   strcmp(field_text(entry, "statement"), bytes_of(cause->statement)) == 0;
    return ((is_former || gained_source) && is_here) || is_at_inner_place(entry, event);
}

bool older_entry_accepts(PyObject *entries, const Cause *cause) {
    FOR_EACH(entry, entries) {
        if (accepts(entry, cause)) {
            return true;
        }
    }
    return false;
}
