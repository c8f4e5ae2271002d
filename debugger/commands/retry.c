/* debugger/commands/retry.c: `retry`, which loads the user's edits and translates the stopped call again. */
#include "debugger/targets/adapter/retry.h"
#include "debugger/commands/commands.h"
#include "debugger/reports/cause.h"
#include "debugger/reports/report.h"
#include "debugger/reports/run_text.h"
#include "debugger/session/rehearsal.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/targets/native/native.h"
#include "debugger/targets/playback/walk.h"
#include "translator/translator.h"

#include <time.h>

/* The items of how a call ended; see run() in sotdb/_retry/trial.py. */
enum { ENDING_RAISED, ENDING_REASON, ENDING_PLACE };

/* When sotdb was loaded, on the clock that dates files. No module of the program's can have been edited before. */
static struct timespec started;

__attribute__((constructor)) static void note_start(void) {
    (void)clock_gettime(CLOCK_REALTIME_COARSE, &started);
}

/* describe(path): the name to show, and the text that has been read from the file, or "". */
static PyObject *describe_file(PyObject *unused, PyObject *path) {
    TEXT_SCOPE;
    const SourceFile *file = source_named(path);
    OWNED text = file ? PyUnicode_FromString("") : NULL;
    if (text != NULL && file->lines != NULL) {
        Py_SETREF(text, PyUnicode_Join(text, file->lines));
    }
    return text ? Py_BuildValue("(NO)", string_from(source_short_name(path)), text) : NULL;
}

/* Drops every translator's graphs, which may have old code in them. */
static int forget_graphs(void) {
    translator_forget();
    const TargetType *type;
    for (int index = 0; (type = target_type_at(index)) != NULL; index++) {
        OWNED done = adapter_of(type) ? call_python("sotdb._retry.frameworks", "forget", "O", adapter_of(type))
                                      : Py_NewRef(Py_None);
        if (done == NULL) {
            return -1;
        }
    }
    return 0;
}

/* `adapter` is that of the stopped translation, or NULL. */
static int load_edits(PyObject *adapter) {
    static PyMethodDef describe = {"describe", describe_file, METH_O};
    OWNED loaded = call_python("sotdb._retry.edits", "load", "dNO", (double)started.tv_sec + started.tv_nsec / 1e9,
                               PyCFunction_New(&describe, NULL), or_none(adapter));
    if (loaded == NULL) {
        return -1;
    }
    PyObject *messages = item_at(loaded, 0), *renamings = item_at(loaded, 1);
    FOR_EACH(message, messages) {
        say("%s\n", text_of(message));
    }
    FOR_EACH(names, renamings) {
        SourceFile *file = source_named(item_at(names, 0));
        if (file == NULL || (file->successor = source_named(item_at(names, 1))) == NULL) {
            return -1;
        }
    }
    if (length_of(messages) == 0) {
        say("No function has changed on disk.\n");
    }
    console_flush();
    return length_of(renamings) > 0 ? forget_graphs() : 0;
}

static PyObject *repeat_call(PyObject *translation, PyObject *supervisor) {
    return translation_repeat(PyLong_AsVoidPtr(translation), supervisor);
}

static PyObject *native_retry(Target *target) {
    static PyMethodDef repeat = {"repeat_call", repeat_call, METH_O};
    OWNED translation = PyLong_FromVoidPtr(target->handle);
    return translation ? call_python("sotdb._retry.native", "retry", "N", PyCFunction_New(&repeat, translation)) : NULL;
}

static bool has_fatal_cause(PyObject *report) {
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        if (cause->fatal) {
            return true;
        }
    }
    return false;
}

static void show_early_ending(PyObject *ending) {
    PyObject *place = item_at(ending, ENDING_PLACE);
    const char *where = "";
    if (place != Py_None) {
        where = text_format(" at %s:%ld", source_short_name(item_at(place, 0)), number_of(item_at(place, 1)));
    }
    OWNED reason = secrets_mask_string(item_at(ending, ENDING_REASON), TEXT_IS_PROSE);
    PyErr_Clear();
    if (item_at(ending, ENDING_RAISED) == Py_True) {
        say("The call failed%s with %s\n", where, text_cut(text_of(reason), 400));
    } else {
        say("The retry stopped%s: %s. The rest of the call was not translated.\n", where, text_of(reason));
    }
}

static int show_outcome(const CauseTotals *heard, PyObject *ending, const EventRecord *event) {
    OWNED report = report_build(heard);
    if (report == NULL) {
        return -1;
    }
    if (length_of(field(report, "causes")) > 0) {
        run_text_expands = true;
        run_text_show(report);
    } else if (ending == Py_None) {
        say("%s with %s; no breaks.\n", text_count(field_number(report, "graphs"), "graph"),
            text_count(field_number(report, "operations"), "operation"));
    }
    if (ending != Py_None && !has_fatal_cause(report)) {
        show_early_ending(ending);
    }
    if (event != NULL && event->kind == EVENT_GUARD_MISS) {
        say("A retry starts with no graphs, so only later calls can show whether this recompile is gone.\n");
    }
    return 0;
}

/* A framework checks that nothing changes under its translation, so the edits wait for the end of that. */
static int withhold_edits(void) {
    PyObject *release = call_python("sotdb._retry.edits", "withhold", "");
    control_after_translation(release);
    return release ? 0 : -1;
}

int run_retry(const char *arguments) {
    if (walk_playback() != NULL) {
        return fail(walk_has_recording() ? "a recording has no program to load an edit into"
                                         : "this stop is in the past; 'goto end' returns to the present");
    }
    Stop *stop = control_require_stop();
    if (stop == NULL) {
        return -1;
    }
    Target *target = stop->target;
    PyObject *adapter = adapter_of(target->type);
    int status = load_edits(adapter);
    if (status == 0 && adapter == NULL && target->type != &native_target_type) {
        say("No compiled call is being translated, so there is none to try again.\n");
    } else if (status == 0) {
        CauseTotals heard;
        OWNED ending = rehearse(adapter ? adapter_retry : native_retry, target, &heard);
        status = ending ? show_outcome(&heard, ending, stop->event) : -1;
        cause_totals_clear(&heard);
    }
    PyObject *error = PyErr_GetRaisedException();
    if (adapter != NULL && withhold_edits() < 0 && error == NULL) {
        return -1;
    }
    PyErr_SetRaisedException(error);
    return status;
}
