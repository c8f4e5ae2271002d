/* debugger/trace/write/reports.c: writes calls, events and the like, as the debugger hears of them. */
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/format/event_text.h"
#include "debugger/trace/write/definitions.h"
#include "debugger/trace/write/following.h"
#include "debugger/trace/write/scenes.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/stream.h"
#include "debugger/trace/write/value_snapshots.h"

/* Threads are numbered from 1, since their identifiers are long. */
static uint64_t thread_number(unsigned long thread) {
    uint64_t number = table_get(&writer_stream.threads, thread);
    if (number == 0 && table_put(&writer_stream.threads, thread, number = writer_stream.threads.count + 1)) {
        OWNED active = python_attribute("threading", "_active");
        OWNED key = active && PyDict_Check(active) ? PyLong_FromUnsignedLong(thread) : NULL;
        PyObject *object = key ? PyDict_GetItem(active, key) : NULL;
        OWNED name = object ? PyObject_GetAttrString(object, "_name") : NULL;
        writer_absorb();
        field_put_number(&trace_writer.fields, number);
        OWNED masked = secrets_mask_string(name, TEXT_IS_VALUE);
        field_put_string(&trace_writer.fields, masked);
        slices_record(RECORD_THREAD, &trace_writer.fields);
    }
    return number;
}

static void write_call(OpenTranslation *ongoing) {
    Target *target = &ongoing->target;
    PyObject *called = target->type->called ? target->type->called(target) : Py_None;
    called = PyMethod_Check(called) ? PyMethod_GET_FUNCTION(called) : called;
    called = PyFunction_Check(called) ? PyFunction_GET_CODE(called) : called;
    Routine *routine = PyCode_Check(called) && !trace_writer.dropping ? routine_of((PyCodeObject *)called) : NULL;
    uint64_t number = routine ? routine_number(routine) : 0, thread = thread_number(ongoing->thread);
    CallRole role = target->type->reports_calls ? CALL_JOINS_A_STEP : CALL_IS_A_STEP;
    for (const OpenTranslation *other = ongoing->next; other != NULL; other = other->next) {
        role = other->thread == ongoing->thread ? CALL_IS_NESTED : role;
    }
    PUT_NUMBERS(ongoing->number, writer_time(), thread, role, number);
    field_put_text(&trace_writer.fields, target->type->name);
    if (PyCode_Check(called)) {
        field_put_string(&trace_writer.fields, routine ? NULL : ((PyCodeObject *)called)->co_name);
    } else {
        field_put_text(&trace_writer.fields, Py_TYPE(called)->tp_name);
    }
    slices_record(RECORD_CALL, &trace_writer.fields);
}

void writer_began(Target *target) {
    if (!writer_is_on() || target->handle == NULL || *link_to_translation(target->handle) != NULL) {
        return;
    }
    if (trace_writer.open_translations == NULL && writer_settings.folder == NULL &&
        (slice_writer.failed || slices_size() > HISTORY_KEPT)) {
        discard_history();
    }
    if (!take_turn()) {
        return;
    }
    if (!writer_stream.open) {
        open_stream();
    }
    OpenTranslation *ongoing = allocate(1, sizeof *ongoing);
    *ongoing =
        (OpenTranslation){trace_writer.open_translations, *target, PyThread_get_thread_ident(), ++writer_stream.calls};
    trace_writer.open_translations = ongoing;
    if (writer_has_room()) {
        write_call(ongoing);
    } else {
        writer_stream.dropped_calls++;
    }
    writer_leave();
}

void writer_ended(Target *target) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing == NULL) {
        return;
    }
    if (trace_writer.ongoing == ongoing) {
        writer_end_scene();
    }
    if (writer_has_room()) {
        PUT_NUMBERS(ongoing->number, writer_time());
        slices_record(RECORD_RETURN, &trace_writer.fields);
    }
    write_dropped();
    *link_to_translation(target->handle) = ongoing->next;
    row_progress_clear(&ongoing->rows);
    Py_XDECREF(ongoing->parts);
    free(ongoing->hit_values.fields.bytes);
    free(ongoing);
    if (trace_writer.open_translations == NULL) {
        writer_clean_between_calls();
    }
    writer_leave();
}

static bool catch_up(OpenTranslation *ongoing) {
    return ongoing->target.type->writes_own_steps ? native_catch_up(ongoing) : target_catch_up(ongoing);
}

/* The number of an event's EVENT_TEXT record, which is written on first use. A break in cached code is met at every
 * call, so the texts of each distinct event are stored once. */
static uint64_t event_text_number(const EventRecord *event) {
    static Buffer text;
#define AS_ITEM(member) event->member,
    const long numbers[] = {event->kind, event->grouping, event->at_function, EVENT_TEXT_NUMBERS(AS_ITEM)};
    OWNED forecast =
        event->forecast ? PyUnicode_FromFormat("%U\n%U\n%V", event->reason, event->translator, event->hidden_behind, "")
                        : NULL;
    PyErr_Clear();
    PyObject *const strings[] = {forecast ? forecast : event->reason, EVENT_TEXT_STRINGS(AS_ITEM)};
#undef AS_ITEM
    text.length = 0;
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        field_put_number(&text, Py_MAX(numbers[index], -1) + 1);
    }
    for (size_t index = 0; index < COUNT_OF(strings); index++) {
        field_put_string(&text, strings[index]);
    }
    FOR_EACH_AS(Location, frame, event->stack) {
        OWNED function = frame->module_class ? PyUnicode_FromFormat("%U\n%U\n%V", frame->function, frame->module_class,
                                                                    frame->module, "")
                                             : NULL;
        PyErr_Clear();
        field_put_string(&text, function ? function : frame->function);
        field_put_string(&text, frame->file);
        field_put_number(&text, frame->line + 1);
    }
    uint64_t hash = hash_of_bytes(text.bytes, text.length) | 1, number = table_get(&writer_stream.event_texts, hash);
    if (number == 0) {
        if (writer_stream.event_texts.count >= MOST_EVENT_TEXTS) {
            table_clear(&writer_stream.event_texts);
        }
        (void)table_put(&writer_stream.event_texts, hash, number = ++writer_stream.events);
        if (event->file != NULL && !trace_writer.dropping) {
            (void)place_number(event->file, event->function);
        }
        field_put_number(&trace_writer.fields, number);
        buffer_append(&trace_writer.fields, text.bytes, text.length);
        slices_record(RECORD_EVENT_TEXT, &trace_writer.fields);
    }
    return number;
}

static void write_subject(OpenTranslation *ongoing, PyObject *subject) {
    Target *target = &ongoing->target;
    OWNED arguments = trace_writer.top == NULL && target->type->locals ? target->type->locals(target, 0) : NULL;
    writer_absorb();
    Reference reference = snapshot_value(subject, SLOT_DEPTH);
    slices_entry(ENTRY_SUBJECT, 2, reference, snapshot_value(arguments, SLOT_DEPTH + 1), 0);
}

void writer_event(Target *target, const EventRecord *event, PyObject *subject) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing == NULL) {
        return;
    }
    EventState state = STATE_NONE;
    if (event->cached && ongoing->after_hit) {
        state = STATE_OF_HIT;
    } else if (catch_up(ongoing)) {
        state = STATE_OF_SCENE;
        write_subject(ongoing, subject);
    }
    if (writer_has_room()) {
        uint64_t text = event_text_number(event);
        PUT_NUMBERS(ongoing->number, writer_time(), text, (uint64_t)event->cause, event->consequence, event->cached,
                    state, target->type->writes_own_steps ? native_graph_of_event(ongoing) : 0);
        slices_record(RECORD_EVENT, &trace_writer.fields);
    } else {
        writer_stream.dropped_events++;
    }
    writer_leave();
}

void writer_charge(long cause, CostKind kind, double amount) {
    if (writer_stream.open && take_turn()) {
        if (writer_has_room()) {
            PUT_NUMBERS((uint64_t)cause, (uint64_t)(amount * 1e9), kind);
            slices_record(RECORD_CHARGE, &trace_writer.fields);
        }
        writer_leave();
    }
}

void writer_exception(Target *target, PyObject *exception) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing != NULL) {
        if (catch_up(ongoing)) {
            slices_entry(ENTRY_EXCEPTION, 1, snapshot_value(exception, SLOT_DEPTH), 0, 0);
        }
        writer_leave();
    }
}

/* Like writer_enter(), for a report that belongs to no translation. Such a report is of use only in a recording. */
static bool enter_outside(void) {
    if (writer_settings.folder == NULL || !take_turn()) {
        return false;
    }
    if (!writer_stream.open) {
        open_stream();
    }
    return true;
}

void writer_kernel(const char *name, const char *library, bool enters) {
    PyObject *pending = PyErr_GetRaisedException();
    if (enter_outside()) {
        if (writer_has_room()) {
            uint64_t thread = thread_number(PyThread_get_thread_ident());
            PyFrameObject *frame = enters ? PyEval_GetFrame() : NULL;
            OWNED code = frame ? (PyObject *)PyFrame_GetCode(frame) : NULL;
            uint64_t place = 0;
            if (code != NULL && !trace_writer.dropping) {
                place = place_number(((PyCodeObject *)code)->co_filename, ((PyCodeObject *)code)->co_name);
            }
            PUT_NUMBERS(thread, writer_time(), place, frame ? PyFrame_GetLineNumber(frame) + 1 : 0);
            field_put_text(&trace_writer.fields, enters ? name : NULL);
            field_put_text(&trace_writer.fields, enters ? library : NULL);
            slices_record(RECORD_KERNEL, &trace_writer.fields);
        }
        writer_leave();
    }
    PyErr_SetRaisedException(pending);
}

void writer_called(const TargetType *type) {
    if (enter_outside()) {
        if (writer_has_room()) {
            uint64_t thread = thread_number(PyThread_get_thread_ident());
            PUT_NUMBERS(thread, writer_time());
            field_put_text(&trace_writer.fields, type->name);
            slices_record(RECORD_STEP, &trace_writer.fields);
        } else {
            writer_stream.dropped_calls++;
            write_dropped();
        }
        writer_leave();
    }
}
