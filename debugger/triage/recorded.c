/* debugger/triage/recorded.c: the causes in one stream of a recording. */
#include "debugger/reports/report.h"
#include "debugger/support/input.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/reader.h"
#include "debugger/triage/import.h"

/* A time from a file may be any float. */
static time_t whole_seconds(double seconds) {
    return seconds > 0 && seconds < (double)(1LL << 36) ? (time_t)seconds : 0;
}

static PyObject *steps_text(PyObject *steps) {
    Buffer text = {0};
    FOR_EACH(pair, steps) {
        buffer_format(&text, "%s%ld:%ld", text.length > 0 ? " " : "", number_of(item_at(pair, 0)),
                      number_of(item_at(pair, 1)));
    }
    return string_from(buffer_temporary(&text));
}

/* Releases the steps of `history`, which a kernel's lacks. */
static int add_cause(PyObject *imported, const Cause *whole, long rank, RecordedHistory history) {
    TEXT_SCOPE;
    OWNED steps = history.steps;
    OWNED_AS(Cause) cause = PyErr_Occurred() ? NULL : cause_trimmed(whole);
    Sighting *sighting = import_add_cause(imported, cause, whole->count, rank, whole_seconds(history.first_time),
                                          whole_seconds(history.last_time));
    if (sighting == NULL) {
        return -1;
    }
    sighting->recorded = true;
    sighting->time = history.first_time;
    sighting->instruction = Py_MAX(history.first.instruction, 0);
    sighting->event_number = history.first.event;
    return steps ? set_member(&sighting->steps, steps_text(steps)) : 0;
}

static int add_kernel(Playback *playback, PyObject *imported, PyObject *kernel, long rank) {
    const char *message = text_format("the process ended inside the native kernel %s", field_text(kernel, "name"));
    OWNED_AS(EventRecord) event = event_new(EVENT_CRASH, "native_kernel", message, NULL);
    if (event == NULL || set_member(&event->translator, string_from("sotdb")) < 0) {
        return -1;
    }
    event->source = Py_XNewRef(field(kernel, "name"));
    event->file = Py_XNewRef(field(kernel, "file"));
    event->line = field_number(kernel, "line");
    event->function = Py_XNewRef(field(kernel, "function"));
    OWNED_AS(Cause) cause = cause_new(event);
    cause->identity = Py_XNewRef(event->source);
    cause->fatal = true;
    OWNED lines = playback_source(playback, or_none(event->file));
    OWNED occurrences = lines ? PyDict_New() : NULL;
    if (occurrences == NULL || cause_note_statement(cause, lines, occurrences) < 0) {
        return -1;
    }
    double time = field_real(kernel, "time");
    return add_cause(imported, cause, rank, (RecordedHistory){{field_number(kernel, "instruction")}, time, time});
}

/* Whether any cause quotes a string. Only the rest of the stream can tell whether such a string is a secret. */
static bool quotes_a_string(PyObject *causes) {
    FOR_EACH_AS(Cause, cause, causes) {
        TEXT_SCOPE;
        PyObject *const texts[] = {cause->event->detail, cause->event->old_value, cause->event->new_value,
                                   cause->statement};
        for (size_t index = 0; index < COUNT_OF(texts); index++) {
            if (strpbrk(bytes_of(texts[index]), "'\"") != NULL) {
                return true;
            }
        }
    }
    return false;
}

static int read_playback(Playback *playback, PyObject *imported) {
    OWNED facts = playback_facts(playback);
    OWNED causes = facts ? report_recorded_causes(playback) : NULL;
    if (!playback_was_masked(playback) && quotes_a_string(causes) &&
        stream_learn_secrets(bytes_of(field(facts, "path")), NULL) < 0) {
        return -1;
    }
    long rank = field_number(facts, "rank");
    FOR_EACH_AS(Cause, cause, causes) {
        if (add_cause(imported, cause, rank, playback_cause_history(playback, cause->event)) < 0) {
            return -1;
        }
    }
    if (causes == NULL ||
        (field(facts, "kernel") != NULL && add_kernel(playback, imported, field(facts, "kernel"), rank) < 0)) {
        return -1;
    }
    /* A stream is known by its process, so that it is still the same one when it has grown. */
    const char *process =
        text_format("%s %ld %f", field_text(facts, "host"), field_number(facts, "pid"), field_real(facts, "began"));
    OWNED found =
        Py_BuildValue("{sNsls[s]sNsNsO}", "hash", digest_of(view_of(process)), "size", field_number(facts, "bytes"),
                      "kinds", "recording", "ranks", rank < 0 ? PyList_New(0) : Py_BuildValue("[l]", rank), "problems",
                      PySequence_List(field(facts, "problems")), "recorded", Py_True);
    return found ? PyDict_Update(imported, found) : -1;
}

int import_read_stream(const char *stream, PyObject *imported) {
    Playback *playback = playback_open_causes(stream, STEPS_LIMIT);
    if (playback == NULL) {
        return -1;
    }
    int status = read_playback(playback, imported);
    playback_close(playback);
    return status;
}
