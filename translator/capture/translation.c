#include "translator/capture/translation.h"

#include "translator/replay/guards.h"
#include "translator/replay/rechecks.h"
#include "translator/replay/replay.h"

#include <time.h>

enum { FIRST_PENALTY = 16, LONGEST_PENALTY = 4096 };

/* When a path could not be recorded after a hand-over, the executor runs this many calls in the hope of meeting it
 * again. */
enum { EXECUTOR_RUNS = 8 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static RunStatus raise_here(Translation *translation) {
    pause_clear(&translation->executor.pause);
    return executor_raise(&translation->executor);
}

static Event event_here(Translation *translation, Reason reason, PyObject *detail) {
    Site site = site_of(translation->executor.frame);
    return (Event){reason, detail, site.code, site.instruction, .dimension = -1};
}

/* Finishing a call in the executor is slower than Python, so the next few calls do not start in it. */
static void back_off(Translation *translation) {
    Cache *cache = translation->cache;
    cache->penalty = Py_MIN(Py_MAX(cache->penalty * 2, FIRST_PENALTY), LONGEST_PENALTY);
    cache->native_calls = cache->penalty;
}

static bool is_at_the_start(const Translation *translation) {
    const Frame *frame = translation->executor.frame;
    return frame->caller == NULL && frame->current == 0 && !frame->resumed;
}

/* Records nothing more in this call. The event is reported if `is_news` is set, or under `fullgraph`. */
static Py_NO_INLINE RunStatus stop_translating(Translation *translation, Reason reason, bool is_news) {
    translation->translating = false;
    Event event = event_here(translation, reason, NULL);
    if ((is_news || translation->captured->options.fullgraph) && translation_report(translation, &event) < 0) {
        return raise_here(translation);
    }
    translation->declined = is_at_the_start(translation);
    if (!translation->declined) {
        back_off(translation);
    }
    return RUN_GOING;
}

/* Caps the entry if it has reached MOST_VARIANTS, and says whether that has only now happened. */
static bool caps(Entry *entry) {
    bool is_news = entry->capped == REASON_NONE && PyList_GET_SIZE(entry->segments) + entry->discarded >= MOST_VARIANTS;
    entry->capped = is_news ? REASON_TOO_MANY_VARIANTS : entry->capped;
    return is_news;
}

/* Takes the segment out of the cache, and says whether it was still there. */
static bool forget_segment(Entry *entry, Segment *segment) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(entry->segments); i++) {
        if (PyList_GET_ITEM(entry->segments, i) == (PyObject *)segment) {
            PyObject *raised = PyErr_GetRaisedException();
            PySequence_DelItem(entry->segments, i);
            PyErr_SetRaisedException(raised);
            return true;
        }
    }
    return false;
}

/* Other code has changed state before statement `index`. If that keeps happening, the path is recorded again in two. */
static void count_interference(Cache *cache, Entry *entry, Segment *segment, uint32_t index, unsigned times) {
    const Statement *opener = epoch_opener(segment, index);
    if (opener != NULL) {
        cache_count_interference(cache, opener->stack, times);
    }
    if (opener != NULL && cache_cuts_after(cache, opener->stack)) {
        forget_segment(entry, segment);
    }
}

/* Runs the instruction at which a segment paused, for real. */
static Py_NO_INLINE RunStatus cross(Translation *translation, Entry *entry, Segment *segment) {
    Executor *executor = &translation->executor;
    Pause *pause = &executor->pause;
    translation->translating &= pause->reason != REASON_REQUESTED_FALLBACK && pause->reason != REASON_TRACE_FUNCTION;
    Py_CLEAR(pause->subject);
    unsigned unwindings = executor->unwindings;
    RunStatus status = pause->kind == PAUSE_CUT ? RUN_GOING : executor_step(executor);
    pause_clear(pause);
    if (segment->provisional && unwindings == executor->unwindings) {
        entry->discarded += forget_segment(entry, segment);
    }
    return status;
}

/* The cached segment that has the same path as the one just built, or NULL. */
static Segment *cached_twin(const SegmentBuilder *builder) {
    const Segment *segment = builder->segment, *guide = builder->guide;
    if (guide != NULL && guide == builder->first_guide && guide->statements.count == segment->statements.count &&
        guide->ending == segment->ending && guide->provisional == segment->provisional &&
        guide->end.code == segment->end.code && guide->end.instruction == segment->end.instruction) {
        return builder->guide;
    }
    /* With no cached path to go by, equal hashes are not enough: they leave out the identity of objects. */
    PyObject *segments = builder->entry->segments;
    for (Py_ssize_t i = 0; builder->first_guide != NULL && i < PyList_GET_SIZE(segments); i++) {
        if (((Segment *)PyList_GET_ITEM(segments, i))->signature == segment->signature) {
            return (Segment *)PyList_GET_ITEM(segments, i);
        }
    }
    return NULL;
}

/* Whether the guard that failed on entry was met after all, once the new segment came to its place. */
static bool came_true_later(const Segment *missed, const Segment *recorded) {
    uint32_t index = missed->last_miss;
    if (missed->signature != recorded->signature || index >= Py_MIN(missed->guards.count, recorded->guards.count)) {
        return false;
    }
    const Guard *before = &missed->guards.items[index], *now = &recorded->guards.items[index];
    return before->source < ACCESS_COUNT && before->source == now->source && before->check == now->check &&
           before->check != CHECK_STATE && before->other == now->other &&
           is_same_value(before->expected, now->expected) &&
           epoch_opener(missed, missed->notes.items[index].position) != NULL;
}

/* Whether the new segment only repeats a cached path that reads what code beneath its own operations has written. */
static bool repeats_a_mispredicted_path(const SegmentBuilder *builder) {
    PyObject *segments = builder->entry->segments;
    for (Py_ssize_t i = 0; builder->first_guide == NULL && i < PyList_GET_SIZE(segments); i++) {
        Segment *missed = (Segment *)PyList_GET_ITEM(segments, i);
        if (builder->handover.segment == NULL && came_true_later(missed, builder->segment)) {
            count_interference(builder->translation->cache, builder->entry, missed,
                               missed->notes.items[missed->last_miss].position, INTERFERENCES_BEFORE_A_CUT);
            return true;
        }
    }
    return false;
}

/* Puts a complete segment into the cache, if it belongs there. Returns whether it is new. */
static bool keep(SegmentBuilder *builder, bool wanted) {
    Entry *entry = builder->entry;
    Segment *segment = builder->segment, *twin = cached_twin(builder);
    if (twin != NULL) {
        segment->number = twin->number;
        twin->replays += twin->obstacle == NULL;
        counters.replays += twin->obstacle == NULL;
        return false;
    }
    if (!wanted || entry->capped != REASON_NONE || repeats_a_mispredicted_path(builder)) {
        return false;
    }
    if (builder->has_lost_track) {
        builder->handover.segment->executor_runs = EXECUTOR_RUNS;
        return false;
    }
    if (builder->first_guide != NULL) {
        builder->first_guide->executor_runs = 0;
    }
    if (builder->interfered_at != 0) {
        cache_count_interference(builder->translation->cache, builder->interfered_at, 1);
    }
    bool kept = !builder->disturbed && PyList_Insert(entry->segments, 0, (PyObject *)segment) == 0;
    PyErr_Clear();
    entry->discarded += !kept && builder->interfered_at == 0;
    counters.translations++;
    counters.ops += segment->operation_count;
    return true;
}

/* Reports that the builder has given up. The executor has not, and finishes the call by itself. */
static int report_failure(Translation *translation, SegmentBuilder *builder) {
    Event event = event_here(translation, builder->failure, builder->failure_detail);
    translation->translating = false;
    if (builder->failure == REASON_TRACE_TOO_LONG) {
        builder->entry->capped = REASON_TRACE_TOO_LONG;
    } else {
        builder->entry->discarded++;
    }
    if (builder->diverged && builder->failure == REASON_OUT_OF_MEMORY) {
        PyErr_NoMemory(); /* The frames cannot be brought to where the replay was. */
        return -1;
    }
    if (builder->diverged) {
        Py_XSETREF(builder->failure_detail, PyUnicode_FromString("the executor left the path of a replay"));
        event = event_here(translation, REASON_RECORDER_FAULT, builder->failure_detail);
    }
    return translation_report(translation, &event);
}

/* Makes `exception`, which arose after the run had ended as `status`, take the place of that ending. */
static Py_NO_INLINE RunStatus overrule(Translation *translation, RunStatus status, PyObject *exception) {
    if (status == RUN_RETURNED || status == RUN_YIELDED) {
        Py_DECREF(translation->executor.result);
    }
    PyErr_SetRaisedException(exception);
    return status == RUN_PAUSED ? raise_here(translation) : RUN_RAISED;
}

/* Runs the executor to the end of one segment, builds that segment, and crosses the pause if it ends in one. `guide`
 * is the cached segment whose path is being run again, or NULL. Takes over `handover`, which may be empty. */
static Py_NO_INLINE RunStatus record(Translation *translation, Entry *entry, Segment *guide, Handover handover) {
    Executor *executor = &translation->executor;
    Segment *segment = builder_new_segment();
    if (segment == NULL) {
        bool was_replayed = handover.segment != NULL;
        handover_clear(&handover);
        return was_replayed ? (PyErr_NoMemory(), raise_here(translation))
                            : stop_translating(translation, REASON_OUT_OF_MEMORY, true);
    }
    SegmentBuilder builder = {.executor = executor,
                              .translation = translation,
                              .entry = entry,
                              .segment = segment,
                              .guide = guide,
                              .handover = handover,
                              .compiling = translation->captured->options.compiling};
    double started = now();
    bool repeats = handover.finding != NULL || handover.was_interfered_with;
    const Segment *namesake = repeats ? handover.segment : guide;
    segment->number = namesake != NULL ? namesake->number : (int)counters.translations;
    translation->builder = &builder;
    builder_begin(&builder);
    if (trace_hooks != NULL) {
        trace_hooks->segment_began(translation);
    }
    RunStatus status = executor_run(executor);
    PyObject *raised = PyErr_GetRaisedException();
    builder_complete(&builder, status, raised);
    /* This must come before the segment is cached, as another thread could be replaying it from then on. */
    workspace_settle(segment);
    segment->seconds = now() - started;
    segment->number = (int)counters.translations;
    bool failed = builder.failure != REASON_NONE || builder.diverged;
    /* A call that has raised once is no reason to stop replaying the calls after it. */
    bool has_raised = handover.exception != NULL || (guide != NULL && segment->provisional);
    bool wanted = !has_raised && handover.finding == NULL && !handover.was_interfered_with;
    bool is_new = !failed && keep(&builder, wanted && translation->interruption == NULL);
    if (trace_hooks != NULL) {
        trace_hooks->segment_ended(translation, (PyObject *)(is_new ? segment : failed ? NULL : cached_twin(&builder)));
    }
    int verdict = failed ? report_failure(translation, &builder) : 0;
    if (verdict == 0 && status == RUN_PAUSED && executor->pause.kind == PAUSE_EVENT) {
        verdict = translation_report_pause(translation, segment, !is_new && guide != NULL);
    }
    PyObject *overruling = verdict < 0 ? PyErr_GetRaisedException() : NULL;
    translation->builder = NULL;
    builder_end(&builder);
    if (is_new) {
        translation_report_graph(translation, segment);
    }
    if (overruling != NULL) {
        Py_XDECREF(raised);
        status = overrule(translation, status, overruling);
    } else if (status == RUN_PAUSED) {
        status = cross(translation, entry, guide != NULL && !is_new ? guide : segment);
    } else {
        PyErr_SetRaisedException(raised);
    }
    Py_DECREF(segment);
    return status;
}

/* Goes on in the executor after a replay has handed over. */
static Py_NO_INLINE RunStatus take_over(Translation *translation, Replay *replay) {
    Entry *entry = replay->entry;
    bool missed = replay->failed_result != NULL;
    if (missed && entry->capped == REASON_NONE) {
        translation_report_check(translation, replay->segment, replay->failed_statement, replay->failed_result);
    }
    Py_CLEAR(replay->failed_result);
    if (missed && caps(entry)) {
        Event event = event_here(translation, entry->capped, NULL);
        if (translation_report(translation, &event) < 0) {
            Py_XSETREF(translation->interruption, PyErr_GetRaisedException());
        }
    }
    if (missed && entry->capped != REASON_NONE) {
        back_off(translation);
    }
    if (replay->handover.was_interfered_with) {
        count_interference(translation->cache, entry, replay->segment, replay->failed_statement, 1);
    }
    return record(translation, entry, NULL, replay->handover);
}

/* Replays the segment, or has the executor run its path again. Returns false if the segment's guards do not hold. */
static bool try_segment(Translation *translation, Entry *entry, Segment *segment, RunStatus *status) {
    Executor *executor = &translation->executor;
    Replay replay = {executor, entry, (Segment *)Py_NewRef(segment),
                     .has_backend = translation->captured->options.backend != NULL};
    ReplayOutcome outcome = REPLAY_MISSED;
    if (segment->obstacle == NULL && segment->executor_runs == 0 && executor->examine == NULL &&
        !observer_watches(segment)) {
        bool may_show_sizes = observer != NULL && observer->recorded != NULL && segment->scalar_symbols > 0;
        replay.values = trace_hooks != NULL || may_show_sizes ? PyDict_New() : NULL;
        outcome = replay_run(&replay);
    } else if ((segment->last_miss = replay_check(segment, executor, NULL)) == (uint32_t)GUARDS_HOLD) {
        segment->executor_runs -= segment->executor_runs > 0;
        *status = record(translation, entry, segment, (Handover){0});
        Py_DECREF(segment);
        return true;
    }
    if (outcome == REPLAY_FINISHED) {
        counters.replays++;
        replay.segment->replays++;
        *status = replay.status;
        if (trace_hooks != NULL && replay.values != NULL) {
            PyObject *raised = PyErr_GetRaisedException();
            trace_hooks->replayed(translation, (PyObject *)replay.segment, replay.values);
            PyErr_SetRaisedException(raised);
        }
        if (*status == RUN_PAUSED) {
            bool raised =
                executor->pause.kind == PAUSE_EVENT && translation_report_pause(translation, replay.segment, true) < 0;
            *status = raised ? raise_here(translation) : cross(translation, entry, replay.segment);
        }
    } else if (outcome == REPLAY_HANDED_OVER) {
        replay.handover.shapes = Py_XNewRef(replay.values);
        *status = take_over(translation, &replay);
    } else if (outcome == REPLAY_BROKEN) {
        Py_XDECREF(replay.failed_result);
        *status = executor->frame == NULL ? RUN_RAISED : raise_here(translation);
    }
    Py_XDECREF(replay.values);
    Py_DECREF(replay.segment);
    return outcome != REPLAY_MISSED;
}

static RunStatus run_segment(Translation *translation) {
    Cache *cache = translation->cache;
    Frame *frame = translation->executor.frame;
    frame->current = frame->next;
    frames_settle_handled(frame);
    Entry *entry = cache_entry(cache, frame);
    if (entry == NULL) {
        bool is_full = cache->entries.count >= MOST_ENTRIES, is_news = !is_full || !cache->full;
        cache->full |= is_full;
        return stop_translating(translation, is_full ? REASON_TOO_MANY_VARIANTS : REASON_OUT_OF_MEMORY, is_news);
    }
    RunStatus status = RUN_GOING;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(entry->segments); i++) {
        if (try_segment(translation, entry, (Segment *)PyList_GET_ITEM(entry->segments, i), &status)) {
            return status;
        }
    }
    if (entry->capped == REASON_NONE && PyList_GET_SIZE(entry->segments) > 0 &&
        translation_report_guard(translation, (Segment *)PyList_GET_ITEM(entry->segments, 0)) < 0) {
        return raise_here(translation);
    }
    bool is_news = caps(entry);
    /* The executor inlines calls only while it records, and a forecast needs to see inside them. */
    bool stops = entry->capped != REASON_NONE && translation->executor.examine == NULL;
    return stops ? stop_translating(translation, entry->capped, is_news)
                 : record(translation, entry, NULL, (Handover){0});
}

/* Runs the root frame, which has been pushed, from `status` to its end. */
static inline Py_ALWAYS_INLINE RunStatus run(Translation *translation, RunStatus status) {
    Executor *executor = &translation->executor;
    while (status == RUN_GOING && !translation->declined) {
        status = translation->translating ? run_segment(translation) : executor_run(executor);
        if (translation->interruption != NULL) {
            PyObject *exception = translation->interruption;
            translation->interruption = NULL;
            status = overrule(translation, status == RUN_GOING ? RUN_PAUSED : status, exception);
        }
    }
    /* The program may have caught the error on its way out. */
    if (translation->violation != NULL && status != RUN_RAISED) {
        status = overrule(translation, status, Py_NewRef(translation->violation));
    }
    return status;
}

static inline void begin(Translation *translation, Captured *captured, ThreadState *thread) {
    static const volatile _Atomic bool never;
    static const ExecutorHooks no_hooks;
    bool observed = thread->observing == 0;
    Cache *cache = observed ? captured_cache(captured) : NULL;
    *translation = (Translation){.executor = {.owner = (PyObject *)captured,
                                              .thread = PyThreadState_Get(),
                                              .hooks = observed ? &observer_hooks : &no_hooks,
                                              .stepping = observed ? &observer_wants_instructions : &never},
                                 .captured = captured,
                                 .cache = (Cache *)Py_XNewRef(cache),
                                 .translating = cache != NULL,
                                 .outer = thread->current};
    translation->executor.outer_handling = translation->executor.thread->exc_info;
    thread->current = translation;
    if (observed && observer != NULL && observer->began != NULL) {
        translation_report_boundary(translation, true);
    }
}

static inline void end(Translation *translation, ThreadState *thread) {
    if (thread->observing == 0) {
        counters.instructions += translation->executor.instructions;
        if (observer != NULL && observer->ended != NULL) {
            translation_report_boundary(translation, false);
        }
    }
    thread->current = translation->outer;
    Py_XDECREF(translation->violation);
    Py_XDECREF(translation->cache);
}

/* The root for a callable that is not a plain function: a frame of the prelude that calls it. */
static Frame *frame_that_calls(Executor *executor, const Call *call) {
    PyObject *positional = PyTuple_New(call->count), *named = PyDict_New();
    bool fine = positional != NULL && named != NULL;
    for (Py_ssize_t i = 0; fine && i < call_size(call); i++) {
        if (i < call->count) {
            PyTuple_SET_ITEM(positional, i, Py_NewRef(call->arguments[i]));
        } else {
            fine = PyDict_SetItem(named, PyTuple_GET_ITEM(call->keywords, i - call->count), call->arguments[i]) == 0;
        }
    }
    Code *code = fine ? code_of((PyCodeObject *)PyFunction_GET_CODE(PRELUDE(call))) : NULL;
    Frame *frame =
        code == NULL ? NULL : frame_for_call(executor, CALL(PRELUDE(call), call->callable, positional, named), code);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return frame;
}

/* The root frame of a call. NULL with no exception set when the callable is to be called natively. */
static Frame *root_frame(Translation *translation, const Call *call) {
    if (!PyFunction_Check(call->callable)) {
        return frame_that_calls(&translation->executor, call);
    }
    Code *code = code_of((PyCodeObject *)PyFunction_GET_CODE(call->callable));
    if (code == NULL || code->refusal == REASON_NONE) {
        return code == NULL ? NULL : frame_for_call(&translation->executor, call, code);
    }
    Event event = {code->refusal, .code = code, .instruction = code->refused_at,
                   .cached = code->counted_in == counters.generation, .dimension = -1};
    translation_report(translation, &event);
    return NULL;
}

PyObject *translation_call(Captured *captured, PyObject *const *arguments, size_t count, PyObject *keywords) {
    Call call = {captured->wrapped, arguments, PyVectorcall_NARGS(count), keywords};
    Cache *cache = captured->cache;
    ThreadState *thread = &this_thread;
    if (observer != NULL && observer->admits != NULL && thread->current == NULL && thread->observing == 0 &&
        translation_report_call() < 0) {
        return NULL;
    }
    if (thread->observing > 0 || (cache != NULL && cache->native_calls > 0 && cache->native_calls-- > 0)) {
        return call_run(&call);
    }
    Translation translation;
    begin(&translation, captured, thread);
    translation_begin_forecast(&translation);
    translation.call = &call;
    Frame *frame = translation.translating ? root_frame(&translation, &call) : NULL;
    RunStatus status = RUN_RAISED;
    if (frame != NULL) {
        executor_push(&translation.executor, frame);
        status = run(&translation, RUN_GOING);
    }
    if (translation.declined) {
        executor_pop(&translation.executor);
    }
    PyObject *failure = translation_end_forecast(&translation);
    if (failure != NULL) {
        status = overrule(&translation, status, failure);
    }
    end(&translation, thread);
    if (translation.declined || (frame == NULL && !PyErr_Occurred())) {
        return call_run_supervised(&call);
    }
    return status == RUN_RETURNED ? translation.executor.result : NULL;
}

RunStatus resumption_enter(Executor *executor, const Resumption *resumption) {
    Frame *frame = resumption->frame;
    frame->on_return = frame->retry_depth = 0;
    frame->returns_none = false;
    executor_push(executor, frame);
    if (resumption->thrown == NULL) {
        return RUN_GOING;
    }
    generator_set_thrown(frame, resumption->thrown);
    return executor_raise(executor);
}

RunStatus translation_resume(const Resumption *resumption, PyObject **result) {
    Translation translation;
    ThreadState *thread = &this_thread;
    begin(&translation, (Captured *)resumption->owner, thread);
    RunStatus status = run(&translation, resumption_enter(&translation.executor, resumption));
    end(&translation, thread);
    *result = status == RUN_RAISED ? NULL : translation.executor.result;
    return status;
}
