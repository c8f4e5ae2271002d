/* translator/capture/generators.c: generators that native code resumes, which includes their destructors. */
#include "translator/capture/translation.h"
#include "vm/recursion.h"

static Recording *recording_beneath(void) {
    return this_thread.observing > 0 || this_thread.current == NULL ? NULL : this_thread.current->recording;
}

static bool was_made_in(const Recording *recording, const Frame *frame) {
    return frame->serial > recording->first_serial;
}

/* Code is about to run that the recording beneath it will not see. */
static void warn_of_unseen_code(const Frame *frame) {
    Recording *recording = recording_beneath();
    if (recording != NULL && was_made_in(recording, frame)) {
        recording_obstacle(recording, "it drops a generator whose cleanup cannot be recorded");
    } else if (recording != NULL) {
        recording->disturbed = true;
    }
}

/* A loop has left a generator early, and its `finally` or `except` runs from the destructor. That happens at the same
 * point whenever the path is taken, so it can be part of the segment, so long as the segment need not end inside it. */
static RunStatus record_cleanup(Recording *recording, const Resumption *resumption, PyObject **result) {
    Executor *executor = recording->executor;
    slots_use_handled(&recording->recorder);
    Executor outer = *executor;
    executor->frame = NULL;
    executor->result_self = executor->thrown = NULL;
    executor->pause = (Pause){0};
    RunStatus status = resumption_enter(executor, resumption);
    status = status == RUN_GOING ? executor_run(executor) : status;
    bool is_quiet = status == RUN_RETURNED || (status == RUN_RAISED && PyErr_ExceptionMatches(PyExc_GeneratorExit));
    if (!is_quiet) {
        recording_obstacle(recording, "it drops a generator whose cleanup cannot be recorded");
    }
    if (status == RUN_PAUSED) {
        executor->recorder = NULL;
        status = executor_run(executor);
        pause_clear(&executor->pause);
    }
    *result = status == RUN_RAISED ? NULL : executor->result;
    outer.instructions = executor->instructions;
    *executor = outer;
    return status;
}

/* With no recorder, the executor resumes the generators that this one draws on in its own loop. */
static RunStatus run_untranslated(const Resumption *resumption, PyObject **result) {
    static const volatile _Atomic bool never;
    static const ExecutorHooks no_hooks;
    PyThreadState *thread = PyThreadState_Get();
    Executor executor = {.owner = resumption->owner,
                         .thread = thread,
                         .outer_handling = thread->exc_info,
                         .hooks = &no_hooks,
                         .stepping = &never};
    RunStatus status = resumption_enter(&executor, resumption);
    status = status == RUN_GOING ? executor_run(&executor) : status;
    *result = status == RUN_RAISED ? NULL : executor.result;
    return status;
}

static RunStatus run_generator(const Resumption *resumption, PyObject **result) {
    Recording *recording = recording_beneath();
    if (recording != NULL && resumption->dropped && was_made_in(recording, resumption->frame) &&
        recording->executor->recorder != NULL && recording->segment->ending == END_NOT_YET) {
        return record_cleanup(recording, resumption, result);
    }
    warn_of_unseen_code(resumption->frame);
    return recursion_is_tight(PyThreadState_Get()) ? run_untranslated(resumption, result)
                                                   : translation_resume(resumption, result);
}

const GeneratorHooks translation_generator_hooks = {run_generator, warn_of_unseen_code};
