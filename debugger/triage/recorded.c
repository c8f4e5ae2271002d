/* debugger/triage/recorded.c: the causes in one stream of a recording. */
#include "debugger/recording/playback.h"
#include "debugger/triage/input.h"
#include "debugger/triage/intake.h"

/* A time from a file may be any float. */
static time_t seconds_in(PyObject *dict, const char *key) {
    double seconds = field_real(dict, key);
    return seconds > 0 && seconds < (double)(1LL << 36) ? (time_t)seconds : 0;
}

static int add_row(Playback *playback, PyObject *intake, PyObject *row, long rank) {
    PyObject *sighting = intake_add_row(intake, row, rank, seconds_in(row, "time"),
                                        seconds_in(row, field(row, "last_time") ? "last_time" : "time"));
    if (sighting == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    PyObject *cause = field(sighting, "cause");
    OWNED lines = field(cause, "file") ? playback_source(playback, field(cause, "file")) : Py_NewRef(Py_None);
    return lines == NULL || cause_note_statement(cause, lines) < 0 ||
                   field_set(sighting, "time", PyFloat_FromDouble(field_real(row, "time"))) < 0
               ? -1
               : field_set(sighting, "position",
                           Py_BuildValue("{slsl}", "instruction", Py_MAX(field_number(row, "instruction"), 0), "event",
                                         Py_MAX(field_number(row, "number"), 0)));
}

/* `events` are those of one cause, oldest first. */
static PyObject *steps_of(PyObject *events) {
    Buffer text = {0};
    long count = 0, steps = 0;
    for (Py_ssize_t index = 0; index < length_of(events) && steps < STEPS_LIMIT; index++) {
        long step = field_number(item_at(events, index), "step");
        count++;
        if (step >= 0 && step != field_number(item_at(events, index + 1), "step")) {
            buffer_format(&text, "%s%ld:%ld", steps++ > 0 ? " " : "", step, count);
            count = 0;
        }
    }
    return string_from(buffer_temporary(&text));
}

static int note_steps(Playback *playback, PyObject *sightings) {
    OWNED events = playback_events(playback);
    OWNED by_cause = events ? PyDict_New() : NULL;
    OWNED by_first = by_cause ? PyDict_New() : NULL; /* The same lists, by the number of their first event. */
    FOR_EACH(event, events) {
        PyObject *alike = by_first ? table_entry(by_cause, or_none(field(event, "cause")), new_list) : NULL;
        if (alike == NULL ||
            (length_of(alike) == 0 && PyDict_SetItem(by_first, or_none(field(event, "number")), alike) < 0) ||
            (!field_is_true(event, "consequence") && PyList_Append(alike, event) < 0)) {
            return -1;
        }
    }
    FOR_EACH(sighting, by_first ? sightings : NULL) {
        if (field_set(sighting, "steps",
                      steps_of(PyDict_GetItem(by_first, field(field(sighting, "position"), "event")))) < 0) {
            return -1;
        }
    }
    return by_first ? 0 : -1;
}

static int add_kernel(Playback *playback, PyObject *intake, PyObject *kernel, long rank) {
    const char *message = text_format("the process ended inside the native kernel %s", field_text(kernel, "name"));
    OWNED row = Py_BuildValue("{sssssssNsOsOsO}", "event", CRASH_EVENT, "reason", "native_kernel", "translator",
                              "sotdb", "message", string_from(message), "source", or_none(field(kernel, "name")),
                              "identity", or_none(field(kernel, "name")), "fatal", Py_True);
    return row == NULL || PyDict_Merge(row, kernel, false) < 0 ? -1 : add_row(playback, intake, row, rank);
}

static int read_playback(Playback *playback, PyObject *intake) {
    OWNED facts = playback_facts(playback);
    OWNED report = facts ? playback_report(playback) : NULL;
    long rank = field_number(facts, "rank");
    FOR_EACH(row, field(report, "causes")) {
        if (add_row(playback, intake, row, rank) < 0) {
            return -1;
        }
    }
    if (report == NULL || note_steps(playback, field(intake, "sightings")) < 0 ||
        (field(facts, "kernel") != NULL && add_kernel(playback, intake, field(facts, "kernel"), rank) < 0)) {
        return -1;
    }
    /* A stream is known by its process, so that it is still the same one when it has grown. */
    const char *process =
        text_format("%s %ld %f", field_text(facts, "host"), field_number(facts, "pid"), field_real(facts, "began"));
    OWNED found =
        Py_BuildValue("{sNsls[s]sNsNsO}", "hash", digest_of(slice_of(process)), "size", field_number(facts, "bytes"),
                      "kinds", "recording", "ranks", rank < 0 ? PyList_New(0) : Py_BuildValue("[l]", rank), "problems",
                      PySequence_List(field(facts, "problems")), "recorded", Py_True);
    return found ? PyDict_Update(intake, found) : -1;
}

int intake_read_stream(const char *stream, PyObject *intake) {
    Playback *playback = playback_open(stream);
    if (playback == NULL) {
        return -1;
    }
    int status = read_playback(playback, intake);
    playback_close(playback);
    return status;
}
