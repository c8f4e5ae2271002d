/* translator/backends/backends.c: a replay in which each run is done by its compiled code. */
#include "translator/backends/run.h"
#include "translator/capture/translation.h"
#include "translator/text/text.h"

BackendSettings backend_settings;

/* What is known of the runs that start at one statement. */
struct RunStart {
    Run *runs;
    uint8_t attempts; /* How often a run has been planned here. */
    bool is_being_planned;
};
typedef struct RunStart RunStart;

enum { NO_MORE_ATTEMPTS = MOST_VARIANTS + 1 };

/* One replay, at one statement. */
typedef struct {
    Replay *replay;
    Registers *registers;
    Segment *segment; /* Owned, since the replay may turn to another. */
    uint32_t first;
    uint32_t next; /* Where the replay goes on. */
} Progress;

static PyObject *ask_adapter(const char *function, PyObject *first, PyObject *second) {
    OWNED adapter = PyImport_ImportModule(FX_ADAPTER);
    OWNED callable = adapter ? PyObject_GetAttrString(adapter, function) : NULL;
    return callable ? PyObject_CallFunctionObjArgs(callable, first, second, NULL) : NULL;
}

int backend_choose(PyObject **backend) {
    PyObject *chosen = *backend != NULL && *backend != Py_None ? *backend : backend_settings.preset;
    bool is_name = chosen != NULL && PyUnicode_Check(chosen);
    *backend = is_name && PyUnicode_CompareWithASCIIString(chosen, "eager") == 0 ? NULL : chosen;
    if (*backend == NULL || backend_settings.skipped) {
        *backend = NULL;
        return 0;
    }
    if (!is_name && !PyCallable_Check(chosen)) {
        PyErr_Format(PyExc_TypeError, "a backend is a name or a callable, not %.200s", Py_TYPE(chosen)->tp_name);
        return -1;
    }
    OWNED compiler = ask_adapter("compiler_of", chosen, NULL);
    if (compiler == NULL && PyErr_ExceptionMatches(PyExc_ModuleNotFoundError)) {
        OWNED error = PyErr_GetRaisedException();
        PyErr_Format(PyExc_ValueError, "unknown backend %R: all but 'eager' need PyTorch (%S)", chosen, error);
    }
    return compiler == NULL ? -1 : 0;
}

static Translation *translation_of(const Progress *progress) {
    return (Translation *)progress->replay->executor;
}

static PyObject *backend_of(const Progress *progress) {
    return translation_of(progress)->captured->options.backend;
}

static Site site_at(const Progress *progress, uint32_t index) {
    return progress->segment->statements.items[step_last(progress->segment, index)].site;
}

/* Logs a backend's event, so that a program that runs with no debugger learns of it too. */
static void log_event(Reason reason, Site site, PyObject *detail) {
    counters.backend_errors += reason != REASON_BACKEND_VARIANTS;
    const ReasonDescription *description = &reason_descriptions[reason];
    OWNED text = compose("%U: %s%s%U [%s]", site_text(site), description->message, detail != NULL ? ": " : "",
                         detail != NULL ? Py_NewRef(detail) : PyUnicode_New(0, 0), description->name);
    OWNED done = text ? ask_adapter("log", text, NULL) : NULL;
    PyErr_Clear();
}

static void report(const Progress *progress, Reason reason, uint32_t index, PyObject *detail) {
    Translation *translation = translation_of(progress);
    Site site = site_at(progress, index);
    log_event(reason, site, detail);
    Event event = {reason, detail, site.code, site.instruction, .dimension = -1};
    if (translation_report_aside(translation, progress->segment, &event) < 0) {
        Py_XSETREF(translation->interruption, PyErr_GetRaisedException());
    }
}

static void report_error(const Progress *progress, PyObject *error) {
    OWNED detail = ask_adapter("describe", error, NULL);
    PyErr_Clear();
    report(progress, REASON_BACKEND_FAILED, progress->first, detail);
}

/* Takes a pending Exception. Anything else, such as KeyboardInterrupt, is the program's, and stays. */
static PyObject *take_failure(void) {
    return PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_Exception) ? PyErr_GetRaisedException() : NULL;
}

static bool applies(const Progress *progress, const Run *run) {
    PyObject **registers = progress->registers->slots;
    for (uint32_t i = 0; i < run->hoisted.count; i++) {
        if (!step_holds(progress->segment, registers, run->hoisted.items[i])) {
            return false;
        }
    }
    for (uint32_t i = 0; i < run->assumed.count; i++) {
        if (!same_constant(run->assumed.items[i].value, registers[run->assumed.items[i].holder])) {
            return false;
        }
    }
    OWNED inputs = run_inputs(run, registers);
    OWNED fits = inputs ? PyObject_Call(run->guard, inputs, NULL) : NULL;
    return fits == Py_True;
}

static Run *add_run(const Progress *progress, RunStart *start, Run **place) {
    if (start->attempts == MOST_VARIANTS) {
        start->attempts = NO_MORE_ATTEMPTS;
        report(progress, REASON_BACKEND_VARIANTS, progress->first, NULL);
        return NULL;
    }
    start->is_being_planned = true;
    OWNED graph = ask_adapter("new_graph", NULL, NULL);
    if (graph != NULL && graph != Py_None) {
        *place = run_plan(progress->segment, progress->registers->slots, progress->first, graph);
    }
    start->is_being_planned = false;
    OWNED error = take_failure();
    if (graph != Py_None && !PyErr_Occurred()) {
        start->attempts = start->runs == NULL || error != NULL ? NO_MORE_ATTEMPTS : start->attempts + 1;
    }
    if (error != NULL) {
        report_error(progress, error);
    }
    return *place;
}

/* The run that applies to these inputs, planned if need be; or NULL. Any run but the first is passed over when it is
 * new, since sizes that never come again are not worth compiling. */
static Run *find_run(const Progress *progress, RunStart *start) {
    Run **place = &start->runs;
    for (; *place != NULL; place = &(*place)->next) {
        if (applies(progress, *place)) {
            return *place;
        }
        if (PyErr_Occurred()) {
            return NULL;
        }
    }
    if (start->attempts == 0 && !run_may_start(progress->segment, progress->first)) {
        start->attempts = NO_MORE_ATTEMPTS;
    }
    Run *run = start->attempts == NO_MORE_ATTEMPTS || start->is_being_planned ? NULL : add_run(progress, start, place);
    return run == start->runs ? run : NULL;
}

static void tell_observer(bool begins) {
    if (observer != NULL && observer->compiling != NULL) {
        observer->compiling(begins);
    }
}

static void compile(const Progress *progress, Run *run, PyObject *inputs) {
    run->state = CODE_BEING_MADE;
    tell_observer(true);
    run->compiled = PyObject_CallMethod(run->graph, "compile", "OOO", backend_of(progress), inputs,
                                        backend_settings.checks ? Py_True : Py_False);
    OWNED error = take_failure();
    tell_observer(false);
    if (run->compiled != NULL) {
        run->state = CODE_READY;
    } else {
        run->state = error != NULL ? CODE_FAILED : CODE_WANTED;
    }
    counters.compilations += run->compiled != NULL;
    if (run->state != CODE_WANTED && !backend_settings.checks) {
        Py_CLEAR(run->graph);
    }
    if (error != NULL) {
        report_error(progress, error);
    }
}

/* Leaves the registers as the run's statements would have. False with an exception set, and nothing changed. */
static bool execute(const Progress *progress, const Run *run, PyObject *inputs) {
    const Segment *segment = progress->segment;
    PyObject **registers = progress->registers->slots;
    OWNED outputs = PyObject_Call(run->compiled, inputs, NULL);
    if (outputs == NULL) {
        return false;
    }
    for (uint32_t i = 0; i < run->outputs.count; i++) {
        PyObject *output = item_at(outputs, i);
        if (output == NULL || library_nature(Py_TYPE(output)) != NATURE_ARRAY) {
            PyErr_Format(PyExc_TypeError, "the compiled code must return a tuple of tensors, one for each of the "
                                          "graph's outputs");
            return false;
        }
    }
    for (uint32_t i = 0; i < run->outputs.count; i++) {
        Py_XSETREF(registers[run->outputs.items[i]], Py_NewRef(item_at(outputs, i)));
    }
    for (uint32_t i = 0; i < run->computed.count; i++) {
        Py_XSETREF(registers[run->computed.items[i].holder], Py_NewRef(run->computed.items[i].value));
    }
    const Statement *last = &segment->statements.items[run->end - 1];
    for (uint32_t i = segment->statements.items[run->first].first_release;
         i < last->first_release + last->release_count; i++) {
        Py_CLEAR(registers[segment->releases.items[i]]);
    }
    counters.compiled_runs++;
    return true;
}

static ReplayOutcome loop_until(Progress *progress, uint32_t end) {
    progress->next = end;
    return replay_stretch(progress->replay, progress->registers, progress->first, end);
}

/* The executor retraces the replay as far as the culprit, so that the event has that statement's frames. */
static ReplayOutcome report_mismatch(Progress *progress, uint32_t culprit, PyObject *finding) {
    Replay *replay = progress->replay;
    const Statement *statement = &progress->segment->statements.items[culprit];
    ReplayOutcome outcome = loop_until(progress, culprit);
    if (outcome == REPLAY_FINISHED && replay->segment == progress->segment) {
        outcome = replay_approach(replay, progress->registers, culprit);
    }
    if (outcome != REPLAY_FINISHED || replay->segment != progress->segment) {
        report(progress, REASON_BACKEND_MISMATCH, culprit, finding);
        return outcome;
    }
    log_event(REASON_BACKEND_MISMATCH, statement->site, finding);
    PyObject *result = replay_evaluate(progress->segment, statement, progress->registers->slots);
    outcome = replay_recover(replay, progress->registers, culprit, result, false);
    Py_CLEAR(replay->failed_result);
    replay->handover.finding = outcome == REPLAY_HANDED_OVER ? Py_NewRef(finding) : NULL;
    return outcome;
}

int backend_report_finding(SegmentBuilder *builder, PyObject *result) {
    if (builder->handover.finding == NULL || is_retracing(builder)) {
        return 0;
    }
    Site site = site_of(builder->executor->frame);
    Event event = {REASON_BACKEND_MISMATCH, builder->handover.finding, site.code,
                   site.instruction,        .subject = result,         .dimension = -1};
    return translation_report_aside(builder->translation, NULL, &event);
}

static ReplayOutcome advance(Progress *progress) {
    /* This comes first, since looking for a run lets other threads in, and none may come between a read and its
     * effect. */
    ReplayOutcome approached =
        replay_approach(progress->replay, progress->registers, step_last(progress->segment, progress->first));
    if (approached != REPLAY_FINISHED) {
        return approached;
    }
    RunStart *start = &progress->segment->run_starts[progress->first];
    Run *run = find_run(progress, start);
    OWNED inputs = NULL;
    if (run != NULL && run->state != CODE_FAILED &&
        run_passes_its_rechecks(progress->segment, run, progress->registers->slots)) {
        inputs = run_inputs(run, progress->registers->slots);
    }
    if (inputs != NULL && run->state == CODE_WANTED) {
        compile(progress, run, inputs);
    }
    uint32_t culprit = 0;
    OWNED finding = NULL;
    if (inputs != NULL && run->state == CODE_READY && backend_settings.checks) {
        finding = run_check(progress->segment, run, backend_of(progress), inputs, &culprit);
    } else if (inputs != NULL && run->state == CODE_READY && execute(progress, run, inputs)) {
        progress->next = run->end;
        progress->replay->rechecks_done = progress->segment->statements.items[run->end - 1].rechecks_end;
        return replay_approach(progress->replay, progress->registers, run->end - 1); /* The effects that waited. */
    }
    Py_CLEAR(inputs);
    OWNED error = take_failure();
    uint32_t last = step_last(progress->segment, progress->first);
    if (PyErr_Occurred()) { /* The exception is raised where the first operation would have run. */
        return replay_recover(progress->replay, progress->registers, last, NULL, false);
    }
    if (finding != NULL && finding != Py_None) {
        run->state = CODE_FAILED;
        return report_mismatch(progress, culprit, finding);
    }
    const Run *usual = run != NULL ? run : start->runs;
    /* While another thread finds where this run ends, no run must be started in the middle of it. */
    uint32_t end = start->is_being_planned ? UINT32_MAX : last + 1;
    ReplayOutcome outcome = loop_until(progress, usual != NULL ? usual->end : end);
    /* If the statements raise too, then the error was the program's own. */
    if (error != NULL && run != NULL && outcome == REPLAY_FINISHED) {
        run->state = CODE_FAILED;
        report_error(progress, error);
    }
    return outcome;
}

static void free_runs(Segment *segment) {
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        for (Run *run = segment->run_starts[i].runs, *next; run != NULL; run = next) {
            next = run->next;
            run_free(run);
        }
    }
    PyMem_Free(segment->run_starts);
}

ReplayOutcome backend_replay(Replay *replay, Registers *registers) {
    ReplayOutcome outcome = REPLAY_FINISHED;
    for (uint32_t next = 0; outcome == REPLAY_FINISHED && next < replay->segment->statements.count;) {
        Segment *segment = replay->segment;
        if (segment->run_starts == NULL &&
            (segment->run_starts = PyMem_Calloc(segment->statements.count, sizeof(RunStart))) == NULL) {
            return replay_stretch(replay, registers, next, UINT32_MAX);
        }
        segment->free_runs = free_runs;
        Progress progress = {replay, registers, (Segment *)Py_NewRef(segment), next};
        outcome = advance(&progress);
        next = progress.next;
        Py_DECREF(segment);
    }
    return outcome;
}
