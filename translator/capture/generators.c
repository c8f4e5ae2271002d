/* translator/capture/generators.c: generators that native code resumes, which includes their destructors. */
#include "translator/capture/translation.h"
#include "vm/recursion.h"

static SegmentBuilder *builder_beneath(void) {
    return this_thread.observing > 0 || this_thread.current == NULL ? NULL : this_thread.current->builder;
}

static bool was_made_in(const SegmentBuilder *builder, const Frame *frame) {
    return frame->serial > builder->first_serial;
}

/* Tells the builder that is at work on this thread, if any, that code is about to run which it will not see. */
static void warn_of_unseen_code(const Frame *frame) {
    SegmentBuilder *builder = builder_beneath();
    if (builder != NULL && was_made_in(builder, frame)) {
        builder_obstacle(builder, "it drops a generator whose cleanup cannot be recorded");
    } else if (builder != NULL) {
        builder->disturbed = true;
    }
}

/* Runs the `finally` or `except` of a generator that a loop has left early, from its destructor. That happens at the
 * same point whenever the path is taken, so it can be part of the segment, so long as the segment need not end
 * inside it. */
static RunStatus record_cleanup(SegmentBuilder *builder, const Resumption *resumption, PyObject **result) {
    Executor *executor = builder->executor;
    slots_use_handled(&builder->recorder);
    Executor outer = *executor;
    executor->frame = NULL;
    executor->result_self = executor->thrown = NULL;
    executor->pause = (Pause){0};
    RunStatus status = resumption_enter(executor, resumption);
    status = status == RUN_GOING ? executor_run(executor) : status;
    bool is_quiet = status == RUN_RETURNED || (status == RUN_RAISED && PyErr_ExceptionMatches(PyExc_GeneratorExit));
    if (!is_quiet) {
        builder_obstacle(builder, "it drops a generator whose cleanup cannot be recorded");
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

/* Runs the generator with no recorder. The executor then resumes the generators that this one draws on in its own
 * loop, which uses no more of the C stack. */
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
    SegmentBuilder *builder = builder_beneath();
    if (builder != NULL && resumption->dropped && was_made_in(builder, resumption->frame) &&
        builder->executor->recorder != NULL && builder->segment->ending == END_NOT_YET) {
        return record_cleanup(builder, resumption, result);
    }
    warn_of_unseen_code(resumption->frame);
    return recursion_is_tight(PyThreadState_Get()) ? run_untranslated(resumption, result)
                                                   : translation_resume(resumption, result);
}

const GeneratorHooks translation_generator_hooks = {run_generator, warn_of_unseen_code};
