/* debugger/triage/recorded.c: the causes in one stream of a recording. */
#include "debugger/reports/report.h"
#include "debugger/support/input.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/reader.h"
#include "debugger/triage/import.h"

/* A time from a file may be any float. */
static time_t seconds_in(PyObject *dict, const char *key) {
    double seconds = field_real(dict, key);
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

static int add_row(PyObject *imported, PyObject *row, long rank) {
    TEXT_SCOPE;
    PyObject *sighting = import_add_row(imported, row, rank, seconds_in(row, "time"),
                                        seconds_in(row, field(row, "last_time") ? "last_time" : "time"));
    if (sighting == NULL) {
        return PyErr_Occurred() ? -1 : 0;
    }
    if (field_set(sighting, "time", PyFloat_FromDouble(field_real(row, "time"))) < 0 ||
        (field(row, "steps") != NULL && field_set(sighting, "steps", steps_text(field(row, "steps"))) < 0)) {
        return -1;
    }
    return field_set(sighting, "position",
                     Py_BuildValue("{slsl}", "instruction", Py_MAX(field_number(row, "instruction"), 0), "event",
                                   Py_MAX(field_number(row, "number"), 0)));
}

static int add_kernel(Playback *playback, PyObject *imported, PyObject *kernel, long rank) {
    const char *message = text_format("the process ended inside the native kernel %s", field_text(kernel, "name"));
    OWNED row = Py_BuildValue("{sssssssNsOsOsO}", "event", CRASH_EVENT, "reason", "native_kernel", "translator",
                              "sotdb", "message", string_from(message), "source", or_none(field(kernel, "name")),
                              "identity", or_none(field(kernel, "name")), "fatal", Py_True);
    OWNED lines = row ? playback_source(playback, or_none(field(kernel, "file"))) : NULL;
    OWNED occurrences = lines ? PyDict_New() : NULL;
    if (occurrences == NULL || PyDict_Merge(row, kernel, false) < 0 ||
        cause_note_statement(row, lines, occurrences) < 0) {
        return -1;
    }
    return add_row(imported, row, rank);
}

/* Whether any cause quotes a string. Only the rest of the stream can tell whether such a string is a secret. */
static bool quotes_a_string(PyObject *rows) {
    static const char *const keys[] = {"detail", "old", "new", "statement"};
    FOR_EACH(row, rows) {
        TEXT_SCOPE;
        for (size_t index = 0; index < COUNT_OF(keys); index++) {
            if (strpbrk(bytes_of(field(row, keys[index])), "'\"") != NULL) {
                return true;
            }
        }
    }
    return false;
}

static int read_playback(Playback *playback, PyObject *imported) {
    OWNED facts = playback_facts(playback);
    OWNED rows = facts ? report_recorded_causes(playback) : NULL;
    if (!playback_was_masked(playback) && quotes_a_string(rows) &&
        stream_learn_secrets(bytes_of(field(facts, "path")), NULL) < 0) {
        return -1;
    }
    long rank = field_number(facts, "rank");
    FOR_EACH(row, rows) {
        if (add_row(imported, row, rank) < 0) {
            return -1;
        }
    }
    if (rows == NULL ||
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
