/* translator/capture/retry.c: what the debugger's `retry` needs of the translator. */
#include "translator/capture/translation.h"
#include "vm/references.h"
#include "vm/supervisor.h"

PyObject *translation_repeat(Translation *translation, PyObject *chosen) {
    while (translation->outer != NULL) {
        translation = translation->outer;
    }
    const Call *call = translation->call;
    if (call == NULL) {
        return PyErr_Format(PyExc_ValueError, "a generator that is being resumed cannot be called again");
    }
    OWNED fresh = translator_capture(call->callable, translation->captured->options);
    if (fresh == NULL) {
        return NULL;
    }
    Py_CLEAR(((Captured *)fresh)->options.backend);
    static uint32_t unused_generation = UINT32_MAX;
    ThreadState stopped = this_thread;
    Counters counted = counters;
    this_thread.observing = 0;
    counters.generation = unused_generation--; /* Each fallback is news again. */
    supervisor_set(chosen);
    PyObject *result = translation_call((Captured *)fresh, call->arguments, call->count, call->keywords);
    supervisor_set(NULL);
    counters = counted;
    this_thread = stopped;
    return result;
}

void translator_forget(void) {
    while (captured_with_caches != NULL) {
        captured_drop_cache(captured_with_caches);
    }
}
