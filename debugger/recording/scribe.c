#include "debugger/recording/writer.h"

#include "debugger/console.h"
#include "debugger/control.h"
#include "debugger/targets/native.h"

#include <pthread.h>
#include <sys/stat.h>
#include <time.h>

enum {
    SCENE_SIZE = 128 << 10,
    LEAST_DEFINITION_LIFE = 4 << 20,
    HISTORY_KEPT = 32 << 20, /* Past it, the history starts afresh once no translation is in progress. */
    HISTORY_LIMIT = 256 << 20,
    LAST_RECORDS = 8 << 10, /* What is left under the cap when only the count of what is dropped is kept up. */
    MOST_EVENT_TEXTS = 1 << 16,
};

Scribe scribe;
bool scribe_is_on;

static struct {
    char *folder;
    uint64_t slice_size, limit;
    bool examines, keeps_history;
} settings;

static struct {
    bool open, full;
    unsigned long writer; /* The thread that made the scribe busy, unless it did so for an ordinary step. */
    uint64_t epoch, calls, events, definitions_end, dropped_calls, dropped_events, dropped_written;
    size_t last_dropped; /* The length of the DROPPED record, if that is the last. */
    WordTable event_texts, threads;
} stream;

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t scribe_time(void) {
    return stream.epoch + nanoseconds(CLOCK_MONOTONIC);
}

void scribe_absorb(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt();
    }
    PyErr_Clear();
}

/* ---- The stream ---- */

static void forget_stream(void) {
    table_clear(&stream.event_texts);
    table_clear(&stream.threads);
    memset(&stream, 0, sizeof stream);
    scribe.generation++;
    scribe.dropping = false;
    scribe.graph_count = scribe.dropped_instructions = 0;
    definitions_expire();
}

/* What the parent's translations hold is left as it is, since this cannot call Python. */
static void forget_in_child(void) {
    spool_forget();
    forget_stream();
    scribe.takes = scribe.take = NULL;
    scribe.top = NULL;
    scribe.mirror_count = 0;
    scribe.busy = settings.keeps_history = false;
    scribe_is_on = settings.folder != NULL;
}

static void open_stream(void) {
    static bool registered;
    if (!registered) {
        registered = true;
        pthread_atfork(NULL, NULL, forget_in_child);
        (void)Py_AtExit(scribe_close);
    }
    forget_stream();
    stream.open = true;
    stream.writer = PyThread_get_thread_ident();
    stream.epoch = nanoseconds(CLOCK_REALTIME) - nanoseconds(CLOCK_MONOTONIC);
    if (settings.folder == NULL) {
        spool_open(NULL, HISTORY_LIMIT, HISTORY_LIMIT);
        return;
    }
    OWNED made = call_python("sotdb._recording", "begin_stream", "N", string_from(settings.folder));
    if (made == NULL) {
        complain("sotdb: cannot record in %s: %s. The program runs on.", settings.folder, take_error());
        spool.failed = true;
        return;
    }
    spool_open(bytes_of(item_at(made, 0)), settings.slice_size, settings.limit);
    field_put_number(&scribe.fields, scribe_time());
    field_put_string(&scribe.fields, item_at(made, 1));
    spool_record(RECORD_STREAM, &scribe.fields);
}

/* Once the stream is full, one record at its end is written over and over. */
static void write_dropped(void) {
    uint64_t total = scribe.dropped_instructions + stream.dropped_calls + stream.dropped_events;
    if (total == stream.dropped_written || spool.failed) {
        return;
    }
    if (stream.last_dropped > 0) {
        spool_take_back(stream.last_dropped);
    }
    field_put_number(&scribe.fields, spool.limit);
    field_put_number(&scribe.fields, scribe.dropped_instructions);
    field_put_number(&scribe.fields, stream.dropped_calls);
    field_put_number(&scribe.fields, stream.dropped_events);
    stream.last_dropped = stream.full ? scribe.fields.length : 0;
    stream.dropped_written = total;
    spool_record(RECORD_DROPPED, &scribe.fields);
}

void scribe_close(void) {
    if (stream.open) {
        write_dropped();
        spool_close(scribe_time());
        spool.failed = scribe.dropping = stream.full = true;
        scribe.take = NULL;
    }
}

bool scribe_has_room(void) {
    stream.full |= spool.failed || spool_size() + LAST_RECORDS > spool.limit;
    return !stream.full;
}

static void settle(void) {
    scribe_is_on = settings.folder != NULL || settings.keeps_history;
    control_refresh();
}

static void discard_history(void) {
    if (stream.open && spool.folder == NULL && !scribe.busy) {
        while (scribe.takes != NULL) {
            Target target = scribe.takes->target;
            scribe_ended(&target);
        }
        spool_forget();
        forget_stream();
    }
}

int scribe_record_to(const char *folder) {
    OWNED prepared = call_python("sotdb._recording", "prepare", "N", string_from(folder));
    unsigned long long slice_size, limit;
    PyObject *path;
    int examines;
    if (prepared == NULL || !PyArg_ParseTuple(prepared, "UKKp", &path, &slice_size, &limit, &examines)) {
        return -1;
    }
    discard_history();
    free(settings.folder);
    settings.folder = text_copy(bytes_of(path));
    settings.slice_size = slice_size;
    settings.limit = limit;
    settings.examines = examines;
    settle();
    return control_load_adapters();
}

bool scribe_is_recording(void) {
    return settings.folder != NULL;
}

void scribe_keep_history(bool keep) {
    if (keep != settings.keeps_history) {
        if (!keep && settings.folder == NULL) {
            discard_history();
        }
        settings.keeps_history = keep;
        settle();
    }
}

bool scribe_wants_operations(void) {
    return settings.examines && scribe_is_on;
}

/* ---- Taking turns ---- */

/* Returns false if this thread has the turn already, as when a finalizer calls a captured function. */
static bool take_turn(void) {
    unsigned long thread = PyThread_get_thread_ident();
    while (scribe.busy) {
        if (thread == (stream.writer != 0 ? stream.writer : scribe.take != NULL ? scribe.take->thread : thread)) {
            return false;
        }
        PyThreadState *state = PyEval_SaveThread();
        (void)nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        PyEval_RestoreThread(state);
    }
    scribe.busy = true;
    stream.writer = thread;
    return true;
}

static Take **link_to_take(const void *handle) {
    Take **link = &scribe.takes;
    while (*link != NULL && (*link)->target.handle != handle) {
        link = &(*link)->next;
    }
    return link;
}

Take *scribe_enter(void *handle) {
    if (*link_to_take(handle) == NULL || !take_turn()) {
        return NULL;
    }
    Take *take = *link_to_take(handle);
    if (take == NULL) {
        scribe_leave();
    }
    return take;
}

void scribe_leave(void) {
    if (spool.header != NULL) {
        spool_commit();
    }
    if (PyErr_Occurred()) {
        scribe_absorb();
    }
    scribe.busy = false;
    stream.writer = 0;
}

/* ---- Scenes and frames ---- */

static void drop_mirror(void) {
    Mirror *mirror = &scribe.mirrors[--scribe.mirror_count];
    scribe.top = scribe.mirror_count > 0 ? mirror - 1 : NULL;
    if (mirror->holds_touched) {
        Py_DECREF(mirror->touched);
    }
    Py_CLEAR(mirror->glance);
}

void scribe_end_scene(void) {
    scribe.take = NULL;
    while (scribe.mirror_count > 0) {
        drop_mirror();
    }
    summaries_end();
}

bool scribe_scene(Take *take, uint64_t graph) {
    if (scribe.take == take && scribe.graph == graph && spool_size() < scribe.scene_end && !spool.failed) {
        return true;
    }
    scribe_end_scene();
    uint64_t size = spool_size(), detail_limit = spool.limit - spool.limit / 8;
    if ((scribe.dropping |= !scribe_has_room() || size >= detail_limit)) {
        return false;
    }
    if (size >= stream.definitions_end && spool.folder != NULL) {
        stream.definitions_end = size + Py_MAX(spool.slice_size, (uint64_t)LEAST_DEFINITION_LIFE);
        table_clear(&stream.event_texts);
        definitions_expire();
    }
    scribe.take = take;
    scribe.graph = graph;
    scribe.scene_end = Py_MIN(size + SCENE_SIZE, detail_limit);
    take->after_hit = false;
    field_put_number(&scribe.fields, take->number);
    field_put_number(&scribe.fields, graph);
    spool_record(RECORD_SCENE, &scribe.fields);
    return true;
}

void scribe_extend_scene(uint64_t size) {
    scribe.scene_end = Py_MIN(scribe.scene_end + size, spool.limit - spool.limit / 8);
}

Mirror *mirror_enter(Routine *routine, const TargetFrame *frame, int index, int last, int last_line) {
    uint64_t number = routine_number(routine);
    if (scribe.mirror_count == scribe.mirror_capacity) {
        scribe.mirror_capacity = 2 * scribe.mirror_capacity + 16;
        scribe.mirrors = reallocate(scribe.mirrors, scribe.mirror_capacity, sizeof(Mirror));
        memset(scribe.mirrors + scribe.mirror_count, 0,
               (scribe.mirror_capacity - scribe.mirror_count) * sizeof(Mirror));
    }
    Mirror *mirror = scribe.top = &scribe.mirrors[scribe.mirror_count++];
    *mirror =
        (Mirror){frame->serial, frame->depth, index, last, 0, mirror->slots, mirror->capacity, .routine = routine};
    uint8_t *at = spool_room(1 + 5 * LONGEST_NUMBER);
    *at++ = ENTRY_ENTER;
    at = put_number(put_number(put_number(at, number), frame->depth), index);
    spool.at = put_number(put_number(at, last + 1), last_line + 1);
    return mirror;
}

void mirror_leave(void) {
    drop_mirror();
    spool_entry(ENTRY_LEAVE, 0, 0, 0, 0);
}

void mirror_reserve(Mirror *mirror, uint32_t count) {
    if (count > mirror->capacity) {
        mirror->capacity = count + 32;
        mirror->slots = reallocate(mirror->slots, mirror->capacity, sizeof(Slot));
    }
}

void mirror_write_slots(uint32_t had, uint32_t kept) {
    if (had > kept) {
        spool_entry(ENTRY_POP, 1, had - kept, 0, 0);
    }
    for (; kept < scribe.top->count; kept++) {
        spool_entry(ENTRY_PUSH, 1, scribe.top->slots[kept].reference, 0, 0);
    }
}

void mirror_move(int index) {
    if (scribe.top->index != index) {
        scribe.top->index = index;
        spool_entry(ENTRY_AT, 1, index, 0, 0);
    }
}

/* ---- Graphs ---- */

void write_row(RowKind kind, uint32_t key, RowPlace place, const char *bytes, const size_t *ends, int count) {
    size_t size = Py_MIN(count > 0 ? ends[count - 1] : 0, (size_t)count * LONGEST_ROW_FIELD);
    uint8_t *at = spool_begin_entry(ENTRY_ROW, size + (size_t)(5 + count) * LONGEST_NUMBER);
    *at++ = kind;
    at = put_number(put_number(put_number(at, key), place.routine), place.line + 1);
    at = kind == ROW_STATEMENT ? put_number(at, place.offset + 1) : at;
    for (size_t index = 0, start = 0; index < (size_t)count; start = ends[index++]) {
        size_t length = Py_MIN(ends[index] - start, (size_t)LONGEST_ROW_FIELD);
        at = put_number(at, length + 1);
        if (length > 0) {
            memcpy(at, bytes + start, length);
            at += length;
        }
    }
    spool_end_entry(at);
    spool.count |= COUNT_HAS_ROWS;
}

void write_graph_name(const char *name, uint64_t place, int line) {
    size_t length = strnlen(name, LONGEST_ROW_FIELD);
    uint8_t *at = spool_begin_entry(ENTRY_GRAPH_NAME, length + 2UL * LONGEST_NUMBER);
    at = put_number(put_number(at, place), line + 1);
    memcpy(at, name, length);
    spool_end_entry(at + length);
    spool.count |= COUNT_HAS_ROWS;
}

void write_operation(const char *name, Reference result, Finiteness finiteness) {
    spool_entry(ENTRY_OPERATION, 3, summarise_text(name ? name : ""), result, finiteness);
}

static void put_numbers(const uint64_t *numbers, size_t count) {
    uint8_t bytes[12 * LONGEST_NUMBER], *end = bytes;
    for (size_t index = 0; index < count; index++) {
        end = put_number(end, numbers[index]);
    }
    buffer_append(&scribe.fields, (char *)bytes, end - bytes);
}

#define PUT_NUMBERS(...) put_numbers((const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

void write_graph(Take *take, const GraphFacts *facts) {
    if (scribe_has_room()) {
        PUT_NUMBERS(take->number, scribe_time(), take->graph, facts->is_new, facts->repeats,
                    (uint64_t)(facts->seconds * 1e9), facts->place.routine, facts->place.line + 1,
                    facts->place.offset + 1, facts->operations + 1, facts->guards + 1, facts->effects + 1);
        field_put_text(&scribe.fields, facts->name);
        field_put_text(&scribe.fields, facts->end);
        spool_record(RECORD_GRAPH, &scribe.fields);
    }
}

void write_hit(Take *take, uint64_t graph) {
    if (scribe.take == take) {
        scribe_end_scene();
    }
    take->after_hit = true;
    if (scribe_has_room()) {
        PUT_NUMBERS(take->number, scribe_time(), graph);
        spool_record(RECORD_HIT, &scribe.fields);
    }
}

/* ---- Reports ---- */

/* Threads are numbered from 1, since their identifiers are long. */
static uint64_t thread_number(unsigned long thread) {
    uint64_t number = table_get(&stream.threads, thread);
    if (number == 0 && table_put(&stream.threads, thread, number = stream.threads.count + 1)) {
        OWNED active = python_attribute("threading", "_active");
        OWNED key = active && PyDict_Check(active) ? PyLong_FromUnsignedLong(thread) : NULL;
        PyObject *object = key ? PyDict_GetItem(active, key) : NULL;
        OWNED name = object ? PyObject_GetAttrString(object, "_name") : NULL;
        scribe_absorb();
        field_put_number(&scribe.fields, number);
        field_put_string(&scribe.fields, name);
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
    if (scribe.takes == NULL && settings.folder == NULL && (spool.failed || spool_size() > HISTORY_KEPT)) {
        discard_history();
    }
    if (!take_turn()) {
        return;
    }
    if (!stream.open) {
        open_stream();
    }
    Take *take = allocate(1, sizeof *take);
    *take = (Take){scribe.takes, *target, PyThread_get_thread_ident(), ++stream.calls};
    scribe.takes = take;
    if (scribe_has_room()) {
        write_call(take);
    } else {
        stream.dropped_calls++;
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
    free(take);
    scribe_leave();
}

static bool catch_up(Take *take) {
    return take->target.type == &native_target_type ? native_catch_up(take) : target_catch_up(take);
}

/* A break in cached code is met at every call, so each distinct event is spelled out once. */
static uint64_t event_text_number(const TargetEvent *event, PyObject *stack) {
    static Buffer text;
    PyObject *const strings[] = {event->detail, event->file,      event->function,
                                 event->source, event->old_value, event->new_value};
    const int numbers[] = {event->kind,          event->grouping,    event->at_function,     event->span.line,
                           event->span.end_line, event->span.column, event->span.end_column, event->dimension};
    text.length = 0;
    for (size_t index = 0; index < COUNT_OF(numbers); index++) {
        field_put_number(&text, Py_MAX(numbers[index], -1) + 1);
    }
    field_put_text(&text, event->reason);
    field_put_text(&text, event->message);
    field_put_text(&text, event->hint);
    for (size_t index = 0; index < COUNT_OF(strings); index++) {
        field_put_string(&text, strings[index]);
    }
    FOR_EACH(frame, stack) {
        field_put_string(&text, item_at(frame, 0));
        field_put_string(&text, item_at(frame, 1));
        field_put_number(&text, number_of(item_at(frame, 2)) + 1);
    }
    uint64_t hash = hash_of_bytes(text.bytes, text.length) | 1, number = table_get(&stream.event_texts, hash);
    if (number == 0) {
        if (stream.event_texts.count >= MOST_EVENT_TEXTS) {
            table_clear(&stream.event_texts);
        }
        (void)table_put(&stream.event_texts, hash, number = ++stream.events);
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

void scribe_event(Target *target, const TargetEvent *event, PyObject *stack) {
    Take *take = scribe_enter(target->handle);
    if (take == NULL) {
        return;
    }
    EventState state = event->cached && take->after_hit ? STATE_OF_HIT : catch_up(take) ? STATE_OF_SCENE : STATE_NONE;
    if (state == STATE_OF_SCENE) {
        write_subject(take, event->subject);
    }
    if (scribe_has_room()) {
        uint64_t text = event_text_number(event, stack);
        PUT_NUMBERS(take->number, scribe_time(), text, (uint64_t)event->cause, event->consequence_of != 0,
                    event->cached, state, target->type == &native_target_type ? native_graph_of_event(take) : 0);
        spool_record(RECORD_EVENT, &scribe.fields);
    } else {
        stream.dropped_events++;
    }
    scribe_leave();
}

void scribe_charge(long cause, double seconds) {
    if (stream.open && seconds > 0 && cause > 0 && take_turn()) {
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
    if (settings.folder == NULL || !take_turn()) {
        return false;
    }
    if (!stream.open) {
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
            stream.dropped_calls++;
            write_dropped();
        }
        scribe_leave();
    }
}

/* ---- Looking back ---- */

uint64_t scribe_hold(Target *target) {
    Take *take = scribe_enter(target->handle);
    if (take == NULL) {
        set_error("%s", target->handle == NULL ? "this frame is not being translated, so it has no past to go back to"
                        : scribe_is_on         ? "no history has been kept of this translation"
                                               : "no history is being kept; use 'set history on'");
        return 0;
    }
    if (scribe.dropping || spool.failed) {
        scribe_leave();
        set_error("the history of this translation has outgrown its cap");
        return 0;
    }
    spool_seal();
    return take->number;
}

void scribe_release(void) {
    scribe_leave();
}
