/* debugger/trace/write/trace_writer.c: opens and closes the stream, and lets threads take turns at it. */
#include "debugger/trace/write/stream.h"

#include <pthread.h>
#include <time.h>

Scribe scribe;
bool scribe_is_on;
ScribeSettings scribe_settings;
ScribeStream scribe_stream;

static uint64_t nanoseconds(clockid_t clock) {
    struct timespec now;
    (void)clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t scribe_time(void) {
    return scribe_stream.epoch + nanoseconds(CLOCK_MONOTONIC);
}

void scribe_absorb(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_SetInterrupt();
    }
    PyErr_Clear();
}

/* ---- The stream ---- */

static void forget_stream(void) {
    table_clear(&scribe_stream.event_texts);
    table_clear(&scribe_stream.threads);
    memset(&scribe_stream, 0, sizeof scribe_stream);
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
    scribe.busy = scribe_settings.keeps_history = false;
    scribe_is_on = scribe_settings.folder != NULL;
}

void open_stream(void) {
    static bool registered;
    if (!registered) {
        registered = true;
        pthread_atfork(NULL, NULL, forget_in_child);
        (void)Py_AtExit(scribe_close);
    }
    forget_stream();
    scribe_stream.open = true;
    scribe_stream.writer = PyThread_get_thread_ident();
    scribe_stream.epoch = nanoseconds(CLOCK_REALTIME) - nanoseconds(CLOCK_MONOTONIC);
    if (scribe_settings.folder == NULL) {
        spool_open(NULL, HISTORY_LIMIT, HISTORY_LIMIT);
        return;
    }
    secrets_learn_main();
    OWNED made = call_python("sotdb._trace.recording", "begin_stream", "N", string_from(scribe_settings.folder));
    if (made == NULL) {
        complain("sotdb: cannot record in %s: %s. The program runs on.", scribe_settings.folder, take_error());
        spool.failed = true;
        return;
    }
    scribe_stream.first_secrets = secrets_count();
    spool_open(bytes_of(item_at(made, 0)), scribe_settings.slice_size, scribe_settings.limit);
    field_put_number(&scribe.fields, scribe_time());
    field_put_string(&scribe.fields, item_at(made, 1));
    spool_record(RECORD_STREAM, &scribe.fields);
    scribe_close_at_any_exit();
}

/* Once the stream is full, one record at its end is written over and over. */
void write_dropped(void) {
    uint64_t total = scribe.dropped_instructions + scribe_stream.dropped_calls + scribe_stream.dropped_events;
    if (total == scribe_stream.dropped_written || spool.failed) {
        return;
    }
    if (scribe_stream.last_dropped > 0) {
        spool_take_back(scribe_stream.last_dropped);
    }
    field_put_number(&scribe.fields, spool.limit);
    field_put_number(&scribe.fields, scribe.dropped_instructions);
    field_put_number(&scribe.fields, scribe_stream.dropped_calls);
    field_put_number(&scribe.fields, scribe_stream.dropped_events);
    scribe_stream.last_dropped = scribe_stream.full ? scribe.fields.length : 0;
    scribe_stream.dropped_written = total;
    spool_record(RECORD_DROPPED, &scribe.fields);
}

void scribe_close(void) {
    if (scribe_stream.open) {
        write_dropped();
        spool_close(scribe_time());
        spool.failed = scribe.dropping = scribe_stream.full = true;
        scribe.take = NULL;
    }
}

bool scribe_has_room(void) {
    scribe_stream.full |= spool.failed || spool_size() + LAST_RECORDS > spool.limit;
    return !scribe_stream.full;
}

static void settle(void) {
    scribe_is_on = scribe_settings.folder != NULL || scribe_settings.keeps_history;
    control_refresh();
}

void discard_history(void) {
    if (scribe_stream.open && spool.folder == NULL && !scribe.busy) {
        while (scribe.takes != NULL) {
            Target target = scribe.takes->target;
            scribe_ended(&target);
        }
        spool_forget();
        forget_stream();
    }
}

int scribe_record_to(const char *folder) {
    OWNED prepared = call_python("sotdb._trace.recording", "prepare", "N", string_from(folder));
    unsigned long long slice_size, limit;
    PyObject *path;
    int examines;
    if (prepared == NULL || !PyArg_ParseTuple(prepared, "UKKp", &path, &slice_size, &limit, &examines) ||
        scribe_clean_at_exit() < 0) {
        return -1;
    }
    discard_history();
    free(scribe_settings.folder);
    scribe_settings.folder = text_copy(bytes_of(path));
    scribe_settings.slice_size = slice_size;
    scribe_settings.limit = limit;
    scribe_settings.examines = examines;
    settle();
    return control_load_adapters();
}

bool scribe_is_recording(void) {
    return scribe_settings.folder != NULL;
}

void scribe_keep_history(bool keep) {
    if (keep != scribe_settings.keeps_history) {
        if (!keep && scribe_settings.folder == NULL) {
            discard_history();
        }
        scribe_settings.keeps_history = keep;
        settle();
    }
}

bool scribe_wants_operations(void) {
    return scribe_settings.examines && scribe_is_on;
}

/* ---- Taking turns ---- */

/* Returns false if this thread has the turn already, as when a finalizer calls a captured function. */
bool take_turn(void) {
    unsigned long thread = PyThread_get_thread_ident();
    while (scribe.busy) {
        if (thread == scribe_stream.writer) {
            return false;
        }
        PyThreadState *state = PyEval_SaveThread();
        (void)nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
        PyEval_RestoreThread(state);
    }
    scribe.busy = true;
    scribe_stream.writer = thread;
    return true;
}

Take **link_to_take(const void *handle) {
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
    /* Beside an adapter's translation, which takes seconds, a smaller stream is worth the time. */
    spool.packs = take != NULL && take->target.type->glance != NULL && spool.folder != NULL;
    return take;
}

void scribe_leave(void) {
    if (spool.header != NULL) {
        spool_commit();
    }
    if (PyErr_Occurred()) {
        scribe_absorb();
    }
    scribe.busy = spool.packs = false;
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
