/* vm/generator.h: generators whose frames belong to the executor.
 *
 * What the program holds is a real generator, the *shell*, which hands each send, throw and close to a core that owns
 * the frame. So the generator can escape to native code at any point. The executor goes to the core directly. */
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

/* Whether throwing into it could run code: it waits inside a `try`, a `with` or a `yield from`. */
bool generator_has_cleanup(const Generator *generator);
/* Whether dropping the iterator could drop such a generator, as dropping `enumerate(generator)` does. */
bool iterator_wraps_cleanup(PyObject *iterator);
/* Whether it iterates `container`, itself or through the iterators and generators that it wraps. */
bool iterator_draws_on(PyObject *iterator, PyObject *container);
bool generator_is_delegating(const Generator *generator);

/* Marks the generator as running and returns its frame, for the caller to push. */
Frame *generator_activate(Generator *generator);

/* Sets `exception`, which it steals, as though thrown into `frame`, which has been pushed. */
void generator_set_thrown(Frame *frame, PyObject *exception);

/* The executor has unlinked a generator's frame, which has yielded or has ended. */
void generator_suspend(Frame *frame);
void generator_finish(Frame *frame);

/* Ends a suspended generator that has no cleanup. */
void generator_discard(Generator *generator);

/* Native code has resumed a generator. */
typedef struct {
    PyObject *owner;
    Frame *frame;
    PyObject *thrown; /* Owned, or NULL. */
    bool dropped;     /* It is being closed because its last reference has just gone, not by the collector. */
} Resumption;

/* Set by the layer above. */
typedef struct {
    /* Runs the frame as the root of an executor. */
    RunStatus (*run)(const Resumption *resumption, PyObject **result);
    /* Closing the generator that owns `frame` is about to call a method natively. */
    void (*before_native_cleanup)(const Frame *frame);
} GeneratorHooks;
extern GeneratorHooks generator_hooks;
