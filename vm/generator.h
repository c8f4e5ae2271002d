/* vm/generator.h: generators whose frames belong to the executor.
 *
 * A generator that is made in captured code can escape at any point: it may be returned, stored or handed to C.
 * Whoever gets it expects a real generator, yet its frame is one of ours, which CPython cannot run. So there are two
 * objects. The *shell* is the real generator that the program holds; its body is generator_shell() in the prelude.
 * The *core* (`Generator`) owns the executor's frame.
 *
 * Native code resumes the shell, which hands each send, throw and close to the core. The core has
 * `generator_hooks.run` run the frame as the root of a new executor.
 *
 * An executor that meets a shell skips it, and pushes the core's frame on its own stack. That is how a generator's
 * body becomes part of the caller's segment. The shell must still look right to the program, so it is marked as
 * running meanwhile, and is stepped once when the generator starts and once when it ends (see `Echo` in
 * generator.c). */
#pragma once

#include "vm/executor.h"

typedef struct Generator Generator;

int generators_initialize(void);

/* Takes over a suspended frame, or NULL for a generator that has finished, and returns the new shell. */
PyObject *generator_new(Frame *frame, PyObject *name, PyObject *qualified_name, PyObject *owner, bool started);

/* The core behind a shell that has not finished. NULL for any other object. */
Generator *generator_of(PyObject *object);

/* The shell of the generator that owns a running frame. Borrowed. */
PyObject *generator_shell(Frame *frame);

Frame *generator_frame(Generator *generator);
bool generator_is_running(const Generator *generator);
bool generator_has_started(const Generator *generator);

/* Whether throwing into the generator could run code, as it waits inside a `try`, a `with` or a `yield from`. */
bool generator_has_cleanup(const Generator *generator);
/* Whether dropping the iterator could drop a generator that has cleanup, as dropping `enumerate(generator)` does. */
bool iterator_wraps_cleanup(PyObject *iterator);
/* Whether the iterator goes over `container`, directly or through the iterators and generators that it wraps. */
bool iterator_draws_on(PyObject *iterator, PyObject *container);
/* Whether the generator waits inside a `yield from`. */
bool generator_is_delegating(const Generator *generator);

/* Marks the generator as running and returns its frame, for the caller to push. */
Frame *generator_activate(Generator *generator);

/* Sets `exception`, which it steals, as though thrown into `frame`, which has been pushed. */
void generator_set_thrown(Frame *frame, PyObject *exception);

/* One of these two is called once the executor has unlinked a generator's frame: after a yield, or at its end. */
void generator_suspend(Frame *frame);
void generator_finish(Frame *frame);

/* Ends a suspended generator that has no cleanup. */
void generator_discard(Generator *generator);

/* A request to run a generator's frame, because native code has resumed its shell. */
typedef struct {
    PyObject *owner;
    Frame *frame;
    PyObject *thrown; /* Owned, or NULL. */
    bool dropped;     /* The generator is being closed because its last reference has gone, not by the collector. */
} Resumption;

/* Set by the layer above. */
typedef struct {
    /* Runs the frame as the root of an executor. */
    RunStatus (*run)(const Resumption *resumption, PyObject **result);
    /* Called when closing the generator that owns `frame` is about to call a method natively. */
    void (*before_native_cleanup)(const Frame *frame);
} GeneratorHooks;
extern GeneratorHooks generator_hooks;
