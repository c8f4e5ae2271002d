/* translator/translator.h: what the layers above need in order to capture a callable. */
#pragma once

#include "translator/observer.h"

/* Adds `capture`, `stats`, `reset`, the event classes and the `psdb` primitives to `module`.
 * Returns -1 with an exception set on failure. */
int translator_initialize(PyObject *module);

typedef struct {
    bool fullgraph;    /* Raise the first break or fallback into the program. */
    bool compiling;    /* Take the place of a framework's compiler: its `is_compiling()` is true during the call. */
    PyObject *backend; /* A torch.compile backend or its name; NULL or None for the default. Borrowed. */
    /* With `compiling`, what the program asked of that framework: Options of python/sotdb/_native. Borrowed. */
    PyObject *framework;
} CaptureOptions;

/* A new callable that behaves as `callable` does and is translated when called. NULL with an exception set. */
PyObject *translator_capture(PyObject *callable, CaptureOptions options);

/* What the command line can ask of backends, for the whole process. */
typedef struct {
    PyObject *preset;         /* The backend of whatever is captured with none, or NULL. */
    bool skipped;             /* Compile nothing, whatever backend is asked for. */
    bool checks;              /* Compare every compiled run with the replay loop, whose results the program gets. */
    double tolerance;         /* For that comparison; 0 for each dtype's own. */
    long checked, mismatches; /* How many comparisons were made, and how many failed. */
} BackendSettings;
extern BackendSettings backend_settings;

/* From within an observer's callback: makes the outermost call in progress again, with an empty cache and no backend,
 * under a supervisor (vm/supervisor.h). The observer hears of that call as of any other. The translator's caches and
 * counters stay as they were. Returns the call's result, or NULL with an exception set. */
PyObject *translation_repeat(Translation *translation, PyObject *chosen);

/* Empties every cache. A call that is in progress keeps the one that it has. */
void translator_forget(void);
