#include "debugger/target/event.h"

#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"

#define AS_NAME(id, name) name,
const char *const event_names[] = {EVENT_KINDS(AS_NAME) "Crash", NULL};

/* Two of the published forms have frames of their own shape, in which a missing line is -1. */
static PyObject *location_data(const void *instance, Form form) {
    const Location *place = instance;
    PyObject *function = or_none(place->function), *file = or_none(place->file);
    if (form == IN_EXPORT) {
        return Py_BuildValue("(OOl)", function, file, place->line);
    }
    if (form == IN_REPORT && place->module_class == NULL) {
        return Py_BuildValue("{sOsOsl}", "function", function, "file", file, "line", place->line);
    }
    return struct_to_data(place, form);
}

DEFINE_STRUCT(Location, LOCATION_FIELDS, location_data)
DEFINE_STRUCT(EventRecord, EVENT_FIELDS)

Location *location_new(PyObject *file, long line, PyObject *function) {
    Location *place = NEW(Location);
    place->file = file == Py_None ? NULL : Py_XNewRef(file);
    place->line = line;
    place->function = function == Py_None ? NULL : Py_XNewRef(function);
    return place;
}

EventRecord *event_new(EventKind kind, const char *reason, const char *message, const char *hint) {
    OWNED_AS(EventRecord) event = NEW(EventRecord);
    event->kind = kind;
    if (set_member(&event->reason, string_from(reason)) < 0 || set_member(&event->message, string_from(message)) < 0 ||
        set_member(&event->hint, string_from(hint)) < 0) {
        return NULL;
    }
    return RETAIN(event);
}

Location *event_location(const EventRecord *event) {
    return location_new(event->file, event->line, event->function);
}

Span event_span(const EventRecord *event) {
    return (Span){(int)event->line, (int)event->end_line, (int)event->column, (int)event->end_column};
}

void event_set_span(EventRecord *event, Span span) {
    event->line = span.line;
    event->end_line = span.end_line;
    event->column = span.column;
    event->end_column = span.end_column;
}

bool event_has_reason(const EventRecord *event, Reason reason) {
    return PyUnicode_CompareWithASCIIString(event->reason, reason_descriptions[reason].name) == 0;
}

bool event_is_at_constraint(const EventRecord *event) {
    return event_has_reason(event, REASON_SIZE_CONSTRAINED) || event_has_reason(event, REASON_CONSTRAINT_VIOLATED);
}

Reason reason_named(const char *name) {
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        if (reason_descriptions[reason].name[0] == name[0] && strcmp(reason_descriptions[reason].name, name) == 0) {
            return reason;
        }
    }
    return REASON_NONE;
}

Grouping reason_grouping(Reason reason) {
    if (reason == REASON_SHAPE_CHANGED || reason == REASON_DTYPE_CHANGED) {
        return GROUP_BY_CHANGE;
    }
    return reason == REASON_STATE_CHANGED ? GROUP_BY_SETTING : GROUP_BY_LINE;
}

void event_learn_secrets(const EventRecord *event) {
    secrets_learn_change(event->source, event->old_value, event->new_value);
    struct_learn_secrets(event);
}

/* The names in a running program's stack may be made at run time, so here they are masked too. */
int event_mask_secrets(EventRecord *event) {
    event_learn_secrets(event);
    FOR_EACH_AS(Location, frame, event->stack) {
        secrets_learn_data(frame->function);
        secrets_learn_data(frame->file);
    }
    if (struct_mask_secrets(event) < 0) {
        return -1;
    }
    FOR_EACH_AS(Location, frame, event->stack) {
        if (set_member(&frame->function, secrets_mask_string(or_none(frame->function), TEXT_IS_PROSE)) < 0 ||
            set_member(&frame->file, secrets_mask_string(or_none(frame->file), TEXT_IS_PROSE)) < 0) {
            return -1;
        }
    }
    return 0;
}
