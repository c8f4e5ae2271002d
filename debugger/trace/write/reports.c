/* debugger/trace/write/reports.c: writes calls, events and the like, as the debugger hears of them. */
#include "debugger/trace/write/stream.h"

/* Threads are numbered from 1, since their identifiers are long. */
static uint64_t thread_number(unsigned long thread) {
    uint64_t number = table_get(&scribe_stream.threads, thread);
    if (number == 0 && table_put(&scribe_stream.threads, thread, number = scribe_stream.threads.count + 1)) {
        OWNED active = python_attribute("threading", "_active");
        OWNED key = active && PyDict_Check(active) ? PyLong_FromUnsignedLong(thread) : NULL;
        PyObject *object = key ? PyDict_GetItem(active, key) : NULL;
        OWNED name = object ? PyObject_GetAttrString(object, "_name") : NULL;
        scribe_absorb();
        field_put_number(&scribe.fields, number);
        OWNED masked = secrets_mask_string(name, TEXT_IS_VALUE);
        field_put_string(&scribe.fields, masked);
        spool_record(RECORD_THREAD, &scribe.fields);
    }
    return number;
}

static void write_call(Take *take) {
    Target *target = &take->target;
    PyObject *called = target->type->called ? target->type->called(target) : Py_None;
    called = PyMethod_Check(called) ? PyMethod_GET_FUNCTION(called) : called;
    called = PyFunction_Check(called) ? PyFunction_GET_CODE(called) : called;
    Routine *routine = PyCode_Check(called) && !scribe.dropping ? routine_of((PyCodeObject *)called) : NULL;
    uint64_t number = routine ? routine_number(routine) : 0, thread = thread_number(take->thread);
    CallRole role = target->type->reports_calls ? CALL_JOINS_A_STEP : CALL_IS_A_STEP;
    for (const Take *other = take->next; other != NULL; other = other->next) {
        role = other->thread == take->thread ? CALL_IS_NESTED : role;
    }
    PUT_NUMBERS(take->number, scribe_time(), thread, role, number);
    field_put_text(&scribe.fields, target->type->name);
    if (PyCode_Check(called)) {
        field_put_string(&scribe.fields, routine ? NULL : ((PyCodeObject *)called)->co_name);
    } else {
        field_put_text(&scribe.fields, Py_TYPE(called)->tp_name);
    }
    spool_record(RECORD_CALL, &scribe.fields);
}

void scribe_began(Target *target) {
    if (!scribe_is_on || target->handle == NULL || *link_to_take(target->handle) != NULL) {
        return;
    }
    if (scribe.takes == NULL && scribe_settings.folder == NULL && (spool.failed || spool_size() > HISTORY_KEPT)) {
        discard_history();
    }
    if (!take_turn()) {
        return;
    }
    if (!scribe_stream.open) {
        open_stream();
    }
    Take *take = allocate(1, sizeof *take);
    *take = (Take){scribe.takes, *target, PyThread_get_thread_ident(), ++scribe_stream.calls};
    scribe.takes = take;
    if (scribe_has_room()) {
        write_call(take);
    } else {
        scribe_stream.dropped_calls++;
    }
    scribe_leave();
}

void scribe_ended(Target *target) {
    Take *take = scribe_enter(target->handle);
    if (take == NULL) {
        return;
    }
    if (scribe.take == take) {
        scribe_end_scene();
    }
    if (scribe_has_room()) {
        PUT_NUMBERS(take->number, scribe_time());
        spool_record(RECORD_RETURN, &scribe.fields);
    }
    write_dropped();
    *link_to_take(target->handle) = take->next;
    row_progress_clear(&take->rows);
    Py_XDECREF(take->parts);
    free(take->hit_values.fields.bytes);
    free(take);
    scribe_leave();
}

static bool catch_up(Take *take) {
    return take->target.type == &native_target_type ? native_catch_up(take) : target_catch_up(take);
}

/* A break in cached code is met at every call, so each distinct event is spelled out once. */
static uint64_t event_text_number(const TargetEvent *event, PyObject *record) {
    static Buffer text;
    static const char *const strings[] = {"reason",   "message", "hint", "detail", "file",
                                          "function", "source",  "old",  "new"};
    const int numbers[] = {event->kind,          event->grouping,    event->at_function,     event->span.line,
                           event->span.end_line, event->span.column, event->span.end_column, event->dimension};
    text.length = 0;
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        field_put_number(&text, Py_MAX(numbers[index], -1) + 1);
    }
    for (size_t index = 0; index < COUNT_OF(strings); index++) {
        field_put_string(&text, field(record, strings[index]));
    }
    FOR_EACH(frame, field(record, "stack")) {
        field_put_string(&text, item_at(frame, 0));
        field_put_string(&text, item_at(frame, 1));
        field_put_number(&text, number_of(item_at(frame, 2)) + 1);
    }
    uint64_t hash = hash_of_bytes(text.bytes, text.length) | 1, number = table_get(&scribe_stream.event_texts, hash);
    if (number == 0) {
        if (scribe_stream.event_texts.count >= MOST_EVENT_TEXTS) {
            table_clear(&scribe_stream.event_texts);
        }
        (void)table_put(&scribe_stream.event_texts, hash, number = ++scribe_stream.events);
        if (event->file != NULL && !scribe.dropping) {
            (void)place_number(event->file, event->function);
        }
        field_put_number(&scribe.fields, number);
        buffer_append(&scribe.fields, text.bytes, text.length);
        spool_record(RECORD_EVENT_TEXT, &scribe.fields);
    }
    return number;
}

static void write_subject(Take *take, PyObject *subject) {
    Target *target = &take->target;
    OWNED arguments = scribe.top == NULL && target->type->locals ? target->type->locals(target, 0) : NULL;
    scribe_absorb();
    Reference reference = summarise(subject, SLOT_DEPTH);
    spool_entry(ENTRY_SUBJECT, 2, reference, summarise(arguments, SLOT_DEPTH + 1), 0);
}

void scribe_event(Target *target, const TargetEvent *event, PyObject *record) {
    Take *take = scribe_enter(target->handle);
    if (take == NULL) {
        return;
    }
    EventState state = event->cached && take->after_hit ? STATE_OF_HIT : catch_up(take) ? STATE_OF_SCENE : STATE_NONE;
    if (state == STATE_OF_SCENE) {
        write_subject(take, event->subject);
    }
    if (scribe_has_room()) {
        uint64_t text = event_text_number(event, record);
        PUT_NUMBERS(take->number, scribe_time(), text, (uint64_t)event->cause, event->consequence_of != 0,
                    event->cached, state, target->type == &native_target_type ? native_graph_of_event(take) : 0);
        spool_record(RECORD_EVENT, &scribe.fields);
    } else {
        scribe_stream.dropped_events++;
    }
    scribe_leave();
}

void scribe_charge(long cause, double seconds) {
    if (scribe_stream.open && seconds > 0 && cause > 0 && take_turn()) {
        if (scribe_has_room()) {
            PUT_NUMBERS((uint64_t)cause, (uint64_t)(seconds * 1e9));
            spool_record(RECORD_CHARGE, &scribe.fields);
        }
        scribe_leave();
    }
}

void scribe_exception(Target *target, PyObject *exception) {
    Take *take = scribe_enter(target->handle);
    if (take != NULL) {
        if (catch_up(take)) {
            spool_entry(ENTRY_EXCEPTION, 1, summarise(exception, SLOT_DEPTH), 0, 0);
        }
        scribe_leave();
    }
}

/* For a report that belongs to no translation, and is of use only in a recording. */
static bool enter_outside(void) {
    if (scribe_settings.folder == NULL || !take_turn()) {
        return false;
    }
    if (!scribe_stream.open) {
        open_stream();
    }
    return true;
}

void scribe_kernel(const char *name, const char *library, bool enters) {
    PyObject *pending = PyErr_GetRaisedException();
    if (enter_outside()) {
        if (scribe_has_room()) {
            uint64_t thread = thread_number(PyThread_get_thread_ident());
            PyFrameObject *frame = enters ? PyEval_GetFrame() : NULL;
            OWNED code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
            uint64_t place = code && !scribe.dropping
                                 ? place_number(((PyCodeObject *)code)->co_filename, ((PyCodeObject *)code)->co_name)
                                 : 0;
            PUT_NUMBERS(thread, scribe_time(), place, frame ? PyFrame_GetLineNumber(frame) + 1 : 0);
            field_put_text(&scribe.fields, enters ? name : NULL);
            field_put_text(&scribe.fields, enters ? library : NULL);
            spool_record(RECORD_KERNEL, &scribe.fields);
        }
        scribe_leave();
    }
    PyErr_SetRaisedException(pending);
}

void scribe_called(const TargetType *type) {
    if (enter_outside()) {
        if (scribe_has_room()) {
            uint64_t thread = thread_number(PyThread_get_thread_ident());
            PUT_NUMBERS(thread, scribe_time());
            field_put_text(&scribe.fields, type->name);
            spool_record(RECORD_STEP, &scribe.fields);
        } else {
            scribe_stream.dropped_calls++;
            write_dropped();
        }
        scribe_leave();
    }
}
