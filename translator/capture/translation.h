/* translator/capture/translation.h: one call of a captured function. For the translator's own files; the layers
 * above see translator/observer.h.
 *
 * A call is a chain of segments. At the start of each, the executor's stack selects an entry of the cache. If the
 * guards of a segment there hold, that segment is replayed; otherwise the executor runs the bytecode while a
 * SegmentBuilder builds a new one. A segment that ends in a pause leaves the frames at the instruction that could
 * not be recorded. That one instruction runs for real, and the next segment starts after it.
 *
 * A replay that fails half-way hands over to the executor (translator/replay/replay.h). After a fallback the
 * executor finishes the call with no builder. */
#pragma once

#include "translator/record/builder.h"
#include "translator/translator.h"
#include "vm/generator.h"

/* What `sotdb.capture` returns. */
typedef struct Captured {
    PyObject_HEAD vectorcallfunc vectorcall;
    PyObject *wrapped, *attributes, *weak_references;
    Cache *cache; /* Made at the first call, and dropped by reset(). */
    CaptureOptions options;
    bool has_forecast;                /* Its calls have one, which speaks for the generators that they make too. */
    struct Captured *previous, *next; /* The list of those that have a cache. */
} Captured;

extern PyTypeObject captured_type;
extern Captured *captured_with_caches;

/* The callable's cache, made if need be. Borrowed. NULL, with no exception set, when memory has run out. */
Cache *captured_cache(Captured *captured);
void captured_drop_cache(Captured *captured);
int captured_initialize(void);

struct Translation {
    Executor executor;
    Captured *captured;
    const Call *call; /* Borrowed. NULL when a generator is being resumed. */
    Cache *cache;     /* Owned. NULL when the executor is only running code. */
    SegmentBuilder *builder;
    Segment *graph;         /* Borrowed, during an event: the segment that it ends or rejects. */
    bool translating;       /* False after a fallback, for the rest of the call. */
    bool declined;          /* Nothing has run, and the callable is to be called natively. */
    PyObject *violation;    /* The error that `fullgraph` or a check has raised, which the call must end with. */
    PyObject *interruption; /* An observer's exception that could not be raised where it arose. */
    void *forecast;         /* The Forecaster's state, or NULL. */
    Translation *outer;     /* The translation that this one is nested in, on this thread. */
};

typedef struct {
    uint64_t instructions, translations, replays, ops, breaks, fallbacks, inner_errors;
    uint64_t compilations, compiled_runs, backend_errors;
    uint32_t generation; /* Counts reset(), from 1. */
} Counters;
extern Counters counters;

/* translation.c */
PyObject *translation_call(Captured *captured, PyObject *const *arguments, size_t count, PyObject *keywords);
RunStatus translation_resume(const Resumption *resumption, PyObject **result);
/* Pushes the frame of a resumption and raises what was thrown, if anything. */
RunStatus resumption_enter(Executor *executor, const Resumption *resumption);

/* generators.c */
extern const GeneratorHooks translation_generator_hooks;

/* events.c. A function that returns -1 has set an exception, to be raised in the program. */

typedef struct {
    Translation *current;
    int observing; /* Above 0 while an observer's callback runs. */
} ThreadState;
extern _Thread_local ThreadState this_thread;
extern const Observer *observer;
extern const TraceHooks *trace_hooks;
extern ExecutorHooks observer_hooks;
extern PyObject *event_classes[EVENT_KIND_COUNT];

int events_initialize(PyObject *module);
/* Counts the event, tells the observer, and raises it if it is forbidden here. */
int translation_report(Translation *translation, Event *event);
/* Only tells the observer: for an event that does not change how the call is translated. `segment` may be NULL. */
int translation_report_aside(Translation *translation, Segment *segment, const Event *event);
int translation_report_pause(Translation *translation, Segment *segment, bool cached);
int translation_report_guard(Translation *translation, Segment *segment);
void translation_report_check(Translation *translation, Segment *segment, uint32_t statement, PyObject *result);
int translation_report_operation(Translation *translation, const char *name, PyObject *result);
int translation_report_breakpoint(Translation *translation);
void translation_report_graph(Translation *translation, Segment *segment);
int translation_report_call(void);
void translation_report_boundary(Translation *translation, bool begins);
/* Around a call. The second gives a new exception with which the framework would have ended it, or NULL. */
void translation_begin_forecast(Translation *translation);
PyObject *translation_end_forecast(Translation *translation);
bool observer_watches(const Segment *segment);
/* Sets the exception of an event. */
void event_raise(const Event *event);

/* prepare.c: what the first capture needs, kept out of `import sotdb`. -1 with an exception set on failure. */
int translator_prepare(void);

/* psdb.c */
int psdb_initialize(PyObject *module);
int psdb_register(void);
