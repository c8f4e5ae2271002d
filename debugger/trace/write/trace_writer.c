/* debugger/trace/write/trace_writer.c: opens and closes the stream, and lets threads take turns at it. */
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/definitions.h"
#include "debugger/trace/write/secrets.h"
#include "debugger/trace/write/stream.h"

#include <pthread.h>
#include <time.h>

TraceWriter trace_writer;
TraceWriterSettings writer_settings;
TraceWriterStream writer_stream;

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t writer_time(void) {
    return writer_stream.epoch + nanoseconds(CLOCK_MONOTONIC);
}

void writer_absorb(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt();
    }
    PyErr_Clear();
}

/* ---- The stream ---- */

static void forget_stream(void) {
    table_clear(&writer_stream.event_texts);
    table_clear(&writer_stream.threads);
    memset(&writer_stream, 0, sizeof writer_stream);
    trace_writer.generation++;
    trace_writer.dropping = false;
    trace_writer.graph_count = trace_writer.dropped_instructions = 0;
    definitions_expire();
}

/* Abandons the parent's stream after a fork. The open translations are leaked, since this cannot call Python. */
static void forget_in_child(void) {
    slices_forget();
    forget_stream();
    trace_writer.open_translations = trace_writer.ongoing = NULL;
    trace_writer.top = NULL;
    trace_writer.frame_count = 0;
    trace_writer.busy = writer_settings.keeps_history = false;
}

void open_stream(void) {
    static bool registered;
    if (!registered) {
        registered = true;
        pthread_atfork(NULL, NULL, forget_in_child);
        (void)Py_AtExit(writer_close);
    }
    forget_stream();
    writer_stream.open = true;
    writer_stream.writer = PyThread_get_thread_ident();
    writer_stream.epoch = nanoseconds(CLOCK_REALTIME) - nanoseconds(CLOCK_MONOTONIC);
    if (writer_settings.folder == NULL) {
        slices_open(NULL, HISTORY_LIMIT, HISTORY_LIMIT);
        return;
    }
    secrets_learn_main();
    OWNED made = call_python("sotdb._trace.recording", "begin_stream", "N", string_from(writer_settings.folder));
    if (made == NULL) {
        complain("sotdb: cannot record in %s: %s. The program runs on.", writer_settings.folder, take_error());
        slice_writer.failed = true;
        return;
    }
    writer_stream.masked_secrets = secrets_count();
    slices_open(bytes_of(item_at(made, 0)), writer_settings.slice_size, writer_settings.limit);
    field_put_number(&trace_writer.fields, writer_time());
    field_put_string(&trace_writer.fields, item_at(made, 1));
    slices_record(RECORD_STREAM, &trace_writer.fields);
    writer_close_at_any_exit();
}

/* Writes how much has been dropped. Once the stream is full, one DROPPED record at its end is rewritten each time. */
void write_dropped(void) {
    uint64_t total = trace_writer.dropped_instructions + writer_stream.dropped_calls + writer_stream.dropped_events;
    if (total == writer_stream.dropped_written || slice_writer.failed) {
        return;
    }
    if (writer_stream.last_dropped > 0) {
        slices_take_back(writer_stream.last_dropped);
    }
    field_put_number(&trace_writer.fields, slice_writer.limit);
    field_put_number(&trace_writer.fields, trace_writer.dropped_instructions);
    field_put_number(&trace_writer.fields, writer_stream.dropped_calls);
    field_put_number(&trace_writer.fields, writer_stream.dropped_events);
    writer_stream.last_dropped = writer_stream.full ? trace_writer.fields.length : 0;
    writer_stream.dropped_written = total;
    slices_record(RECORD_DROPPED, &trace_writer.fields);
}

void writer_close(void) {
    if (writer_stream.open) {
        write_dropped();
        slices_close(writer_time());
        slice_writer.failed = trace_writer.dropping = writer_stream.full = true;
        trace_writer.ongoing = NULL;
    }
}

bool writer_has_room(void) {
    writer_stream.full |= slice_writer.failed || slices_size() + LAST_RECORDS > slice_writer.limit;
    return !writer_stream.full;
}

void discard_history(void) {
    if (writer_stream.open && slice_writer.folder == NULL && !trace_writer.busy) {
        while (trace_writer.open_translations != NULL) {
            Target target = trace_writer.open_translations->target;
            writer_ended(&target);
        }
        slices_forget();
        forget_stream();
    }
}

int writer_record_to(const char *folder) {
    OWNED prepared = call_python("sotdb._trace.recording", "prepare", "N", string_from(folder));
    unsigned long long slice_size, limit;
    PyObject *path;
    int examines;
    if (prepared == NULL || !PyArg_ParseTuple(prepared, "UKKp", &path, &slice_size, &limit, &examines) ||
        writer_clean_at_exit() < 0) {
        return -1;
    }
    discard_history();
    free(writer_settings.folder);
    writer_settings.folder = text_copy(bytes_of(path));
    writer_settings.slice_size = slice_size;
    writer_settings.limit = limit;
    writer_settings.examines = examines;
    control_refresh();
    return control_load_adapters();
}

bool writer_is_on(void) {
    return writer_settings.folder != NULL || writer_settings.keeps_history;
}

bool writer_is_recording(void) {
    return writer_settings.folder != NULL;
}

void writer_keep_history(bool keep) {
    if (keep != writer_settings.keeps_history) {
        if (!keep && writer_settings.folder == NULL) {
            discard_history();
        }
        writer_settings.keeps_history = keep;
        control_refresh();
    }
}

bool writer_wants_operations(void) {
    return writer_settings.examines && writer_is_on();
}

void writer_initialize(int (*clean_stream)(const char *folder)) {
    static const TraceSink sink = {
        .is_on = writer_is_on,
        .is_recording = writer_is_recording,
        .wants_operations = writer_wants_operations,
        .keep_history = writer_keep_history,
        .began = writer_began,
        .ended = writer_ended,
        .step = writer_step,
        .event = writer_event,
        .charge = writer_charge,
        .exception = writer_exception,
        .called = writer_called,
        .kernel = writer_kernel,
    };
    session.sink = &sink;
    writer_settings.clean_stream = clean_stream;
}

/* ---- Taking turns ---- */

/* Waits until no other thread is writing, and marks the writer busy until writer_leave(). Returns false if this thread
 * has the turn already, as when a finalizer calls a captured function. */
bool take_turn(void) {
    unsigned long thread = PyThread_get_thread_ident();
    while (trace_writer.busy) {
        if (thread == writer_stream.writer) {
            return false;
        }
        PyThreadState *state = PyEval_SaveThread();
        (void)nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        PyEval_RestoreThread(state);
    }
    trace_writer.busy = true;
    writer_stream.writer = thread;
    return true;
}

OpenTranslation **link_to_translation(const void *handle) {
    OpenTranslation **link = &trace_writer.open_translations;
    while (*link != NULL && (*link)->target.handle != handle) {
        link = &(*link)->next;
    }
    return link;
}

OpenTranslation *writer_enter(void *handle) {
    if (*link_to_translation(handle) == NULL || !take_turn()) {
        return NULL;
    }
    OpenTranslation *ongoing = *link_to_translation(handle);
    if (ongoing == NULL) {
        writer_leave();
    }
    /* Beside an adapter's translation, which takes seconds, a smaller stream is worth the time. */
    slice_writer.packs = ongoing != NULL && ongoing->target.type->snapshot_frame != NULL && slice_writer.folder != NULL;
    return ongoing;
}

void writer_leave(void) {
    if (slice_writer.header != NULL) {
        slices_commit();
    }
    if (PyErr_Occurred()) {
        writer_absorb();
    }
    trace_writer.busy = slice_writer.packs = false;
}

/* ---- Looking back ---- */

uint64_t writer_hold(Target *target) {
    OpenTranslation *ongoing = writer_enter(target->handle);
    if (ongoing == NULL) {
        if (target->handle == NULL) {
            set_error("this frame is not being translated, so it has no past to go back to");
        } else if (writer_is_on()) {
            set_error("no history has been kept of this translation");
        } else {
            set_error("no history is being kept; use 'set history on'");
        }
        return 0;
    }
    if (trace_writer.dropping || slice_writer.failed) {
        writer_leave();
        set_error("the history of this translation has outgrown its cap");
        return 0;
    }
    slices_seal();
    return ongoing->number;
}

void writer_release(void) {
    writer_leave();
}
