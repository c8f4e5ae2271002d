/* translator/capture/events.c: counting events, telling the observer, and raising the ones that are forbidden. */
#include "translator/capture/translation.h"
#include "translator/kernels/kernel.h"
#include "translator/replay/guards.h"
#include "translator/replay/replay.h"
#include "translator/text/text.h"

Counters counters = {.generation = 1};
_Thread_local ThreadState this_thread;
const Observer *observer;
const TraceHooks *trace_hooks;
const Forecaster *translator_forecaster;
volatile _Atomic bool observer_wants_instructions;
PyObject *event_classes[EVENT_KIND_COUNT];

void translator_observe(const Observer *new_observer) {
    observer = new_observer;
    kernel_observer = observer != NULL ? observer->kernel : NULL;
}

void translator_set_trace_hooks(const TraceHooks *new_hooks) {
    trace_hooks = new_hooks;
    observer_hooks.follow = trace_hooks != NULL ? trace_hooks->instruction : NULL;
    observer_hooks.follow_write = trace_hooks != NULL ? trace_hooks->hidden_write : NULL;
}

#define OBSERVES(callback) (observer != NULL && observer->callback != NULL)

static PyObject *enter_observer(void) {
    this_thread.observing++;
    return PyErr_GetRaisedException();
}

static int leave_observer(PyObject *pending, int status) {
    this_thread.observing--;
    if (status < 0) {
        Py_XDECREF(pending);
    } else {
        PyErr_SetRaisedException(pending);
    }
    return status;
}

/* The executor is the first member of its translation. */
static Translation *translation_of(Executor *executor) {
    return (Translation *)executor;
}

/* While the executor retraces a replay, its frames hold placeholders and the past is not worth stopping in. */
static bool is_in_the_past(const Translation *translation) {
    return translation->builder != NULL && is_retracing(translation->builder);
}

static int on_instruction(Executor *executor, Frame *frame) {
    Translation *translation = translation_of(executor);
    if (!OBSERVES(instruction) || is_in_the_past(translation)) {
        return 0;
    }
    PyObject *pending = enter_observer();
    int status = leave_observer(pending, observer->instruction(translation, frame));
    if (status < 0 && translation->builder != NULL) {
        translation->builder->disturbed = true;
    }
    return status;
}

static int on_exception(Executor *executor, Frame *frame, PyObject *exception) {
    if (!OBSERVES(exception) || is_in_the_past(translation_of(executor))) {
        return 0;
    }
    PyObject *pending = enter_observer();
    return leave_observer(pending, observer->exception(translation_of(executor), frame, exception));
}

ExecutorHooks observer_hooks = {.instruction = on_instruction, .exception = on_exception};

static int on_examined(Executor *executor, Frame *frame) {
    Translation *translation = translation_of(executor);
    PyObject *pending = enter_observer();
    int status = leave_observer(pending, translator_forecaster->instruction(translation->forecast, frame));
    if (status < 0 && translation->builder != NULL) {
        translation->builder->disturbed = true;
    }
    return status;
}

void translation_begin_forecast(Translation *translation) {
    const CaptureOptions *options = &translation->captured->options;
    if (options->framework == NULL || translator_forecaster == NULL || translation->cache == NULL) {
        return;
    }
    PyObject *pending = enter_observer();
    translation->forecast = translator_forecaster->began(translation, options->framework);
    leave_observer(pending, 0);
    translation->captured->has_forecast |= translation->forecast != NULL;
    /* A backend's code runs only in a replay, so with a backend only the first call is followed. */
    bool is_followed = options->backend == NULL || translation->cache->entries.count == 0;
    translation->executor.examine = translation->forecast != NULL && is_followed ? on_examined : NULL;
}

PyObject *translation_end_forecast(Translation *translation) {
    if (translation->forecast == NULL) {
        return NULL;
    }
    PyObject *pending = enter_observer();
    PyObject *failure = translator_forecaster->ended(translation->forecast);
    translation->forecast = NULL;
    leave_observer(pending, 0);
    return failure;
}

bool observer_watches(const Segment *segment) {
    if (is_supervised() || (trace_hooks != NULL && !trace_hooks->knows((PyObject *)segment))) {
        return true;
    }
    if (OBSERVES(catches) && segment->ending == END_PAUSE && segment->pause.kind == PAUSE_EVENT) {
        PyObject *pending = enter_observer();
        if (leave_observer(pending, observer->catches(segment->pause.reason))) {
            return true;
        }
    }
    for (uint32_t i = 0; OBSERVES(watches) && i < segment->codes.count; i++) {
        PyObject *pending = enter_observer();
        if (leave_observer(pending, observer->watches(segment->codes.items[i]))) {
            return true;
        }
    }
    return false;
}

int translation_report_operation(Translation *translation, const char *name, PyObject *result) {
    if (trace_hooks != NULL) {
        trace_hooks->operation(translation, name, result);
    }
    if (!OBSERVES(operation)) {
        return 0;
    }
    PyObject *pending = enter_observer();
    return leave_observer(pending, observer->operation(translation, name, result));
}

int translation_report_breakpoint(Translation *translation) {
    if (!OBSERVES(breakpoint) || is_in_the_past(translation)) {
        return 0;
    }
    PyObject *pending = enter_observer();
    return leave_observer(pending, observer->breakpoint(translation));
}

void translation_report_graph(Translation *translation, Segment *segment) {
    if (OBSERVES(recorded)) {
        PyObject *pending = enter_observer();
        observer->recorded(translation, (PyObject *)segment);
        leave_observer(pending, 0);
    }
}

int translation_report_call(void) {
    PyObject *pending = enter_observer();
    return leave_observer(pending, observer->admits());
}

void translation_report_boundary(Translation *translation, bool begins) {
    PyObject *pending = enter_observer();
    (begins ? observer->began : observer->ended)(translation);
    leave_observer(pending, 0);
}

/* The hint that is true of the line at `place`, which the chooser of hints may find to be none. */
static PyObject *hint_at(PyObject *place, const ReasonDescription *reason) {
    PyObject *chooser = PyImport_ImportModule("sotdb._hints");
    PyObject *hint = chooser == NULL ? NULL
                                     : PyObject_CallMethod(chooser, "choose_at", "Osss", place,
                                                           event_kind_names[reason->kind], reason->name, reason->hint);
    Py_XDECREF(chooser);
    PyErr_Clear();
    return hint != NULL ? hint : PyUnicode_FromString(reason->hint);
}

void event_raise(const Event *event) {
    const ReasonDescription *reason = &reason_descriptions[event->reason];
    PyObject *place = site_place((Site){event->code, event->instruction});
    PyObject *where = site_text((Site){event->code, event->instruction});
    PyObject *hint = place == NULL || where == NULL ? NULL : hint_at(place, reason);
    PyObject *error = NULL;
    if (hint != NULL) {
        bool has_hint = hint != Py_None;
        error = PyObject_CallFunction(
            event_classes[reason->kind], "N",
            PyUnicode_FromFormat("%s%s%V [%s] at %U%s%V", reason->message, event->detail ? ": " : "", event->detail, "",
                                 reason->name, where, has_hint ? "\nhint: " : "", has_hint ? hint : NULL, ""));
    }
    PyObject *attributes = error == NULL ? NULL : PyObject_GenericGetDict(error, NULL);
    PyObject *more = attributes == NULL ? NULL : Py_BuildValue("{sssO}", "reason", reason->name, "hint", hint);
    if (more != NULL && PyDict_Update(attributes, place) == 0 && PyDict_Update(attributes, more) == 0) {
        PyErr_SetObject(event_classes[reason->kind], error);
    }
    Py_XDECREF(place);
    Py_XDECREF(where);
    Py_XDECREF(hint);
    Py_XDECREF(error);
    Py_XDECREF(attributes);
    Py_XDECREF(more);
}

static void count(const Event *event, EventKind kind) {
    counters.inner_errors += kind == EVENT_INNER_ERROR;
    if (kind != EVENT_BREAK && kind != EVENT_FALLBACK) {
        return;
    }
    static uint32_t of_no_code[EVENT_KIND_COUNT];
    uint32_t *counted_in = &of_no_code[kind];
    if (event->code != NULL) {
        counted_in =
            kind == EVENT_BREAK ? &event->code->annotations[event->instruction].counted_in : &event->code->counted_in;
    }
    *(kind == EVENT_BREAK ? &counters.breaks : &counters.fallbacks) += *counted_in != counters.generation;
    *counted_in = counters.generation;
}

static bool is_forbidden(const Translation *translation, const Event *event, EventKind kind) {
    bool is_whole = translation->captured->options.fullgraph && !translation->captured->has_forecast;
    bool forbidden = is_whole && (kind == EVENT_BREAK || kind == EVENT_FALLBACK);
    for (const Frame *frame = translation->executor.frame; frame != NULL; frame = frame->caller) {
        forbidden |= frame->code->forbidden >> kind & 1;
    }
    return forbidden || (event->code != NULL && event->code->forbidden >> kind & 1);
}

int translation_report(Translation *translation, Event *event) {
    EventKind kind = reason_descriptions[event->reason].kind;
    count(event, kind);
    event->is_fatal = is_forbidden(translation, event, kind);
    bool is_left_out = translation->captured->has_forecast && kind != EVENT_INNER_ERROR && !event->is_fatal;
    if (OBSERVES(event) && !is_left_out) {
        PyObject *pending = enter_observer();
        if (leave_observer(pending, observer->event(translation, event)) < 0) {
            return -1;
        }
    }
    if (!event->is_fatal) {
        return 0;
    }
    /* The error unwinds through the program's own handlers, which run untranslated so that they cannot raise
     * another. */
    event_raise(event);
    PyObject *error = PyErr_GetRaisedException();
    Py_XSETREF(translation->violation, Py_NewRef(error));
    translation->translating = false;
    PyErr_SetRaisedException(error);
    return -1;
}

static int report_about(Translation *translation, Segment *segment, Event *event) {
    translation->graph = segment;
    int status = translation_report(translation, event);
    translation->graph = NULL;
    return status;
}

int translation_report_aside(Translation *translation, Segment *segment, const Event *event) {
    if (!OBSERVES(event)) {
        return 0;
    }
    translation->graph = segment;
    PyObject *pending = enter_observer();
    int status = leave_observer(pending, observer->event(translation, event));
    translation->graph = NULL;
    return status;
}

int translation_report_pause(Translation *translation, Segment *segment, bool cached) {
    const Pause *pause = &translation->executor.pause;
    Site site = pause->refused != NULL ? (Site){pause->refused, pause->refused->refused_at}
                                       : site_of(translation->executor.frame);
    Event event = {pause->reason, pause->detail, site.code, site.instruction, cached, pause->subject, .dimension = -1};
    return report_about(translation, segment, &event);
}

/* Steals the texts of the event. */
static int report_miss(Translation *translation, Segment *segment, Event *event) {
    int status = 0;
    if (PyErr_Occurred()) {
        PyErr_Clear(); /* The event is lost with its description, but the program goes on. */
    } else {
        status = report_about(translation, segment, event);
    }
    Py_XDECREF(event->detail);
    Py_XDECREF(event->source);
    Py_XDECREF(event->old_value);
    Py_XDECREF(event->new_value);
    return status;
}

int translation_report_guard(Translation *translation, Segment *segment) {
    if (!OBSERVES(event) || translation->captured->has_forecast) {
        return 0;
    }
    PyObject *found = NULL;
    Py_INCREF(segment);
    int failed = replay_check(segment, &translation->executor, &found), status = 0;
    if (failed != GUARDS_HOLD) {
        Event event = miss_of_guard(segment, (uint32_t)failed, found);
        Py_XDECREF(found);
        status = report_miss(translation, segment, &event);
    }
    Py_DECREF(segment);
    return status;
}

void translation_report_check(Translation *translation, Segment *segment, uint32_t statement, PyObject *result) {
    if (!OBSERVES(event)) {
        return;
    }
    Event event = miss_of_statement(segment, statement, result);
    if (report_miss(translation, segment, &event) < 0) {
        Py_XSETREF(translation->interruption, PyErr_GetRaisedException());
        if (translation->builder != NULL) {
            translation->builder->recorder.attention = true;
        }
    }
}

int events_initialize(PyObject *module) {
    static const char *const descriptions[EVENT_KIND_COUNT] = {
        [EVENT_BREAK] = "An instruction cannot be recorded. Raised only under fullgraph=True or a psdb check.",
        [EVENT_FALLBACK] = "Code cannot be translated. Raised only under fullgraph=True or a psdb check.",
        [EVENT_INNER_ERROR] = "A fault in sotdb itself.",
    };
    for (int kind = 0; kind < EVENT_KIND_COUNT; kind++) {
        char name[64];
        (void)snprintf(name, sizeof name, "sotdb.%s", event_kind_names[kind]);
        if (descriptions[kind] == NULL) {
            continue;
        }
        event_classes[kind] = PyErr_NewExceptionWithDoc(name, descriptions[kind], PyExc_RuntimeError, NULL);
        if (PyModule_AddObjectRef(module, event_kind_names[kind], event_classes[kind]) < 0) {
            return -1;
        }
    }
    return 0;
}
