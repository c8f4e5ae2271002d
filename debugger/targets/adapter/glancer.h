/* debugger/targets/adapter/glancer.h: `_core.Glancer`, which answers TargetType.glance from what it has seen before.
 *
 * A recording needs every variable of a frame at every step, and nearly all are as they were. So the adapter is asked
 * only about a variable that is new, or whose value may be out of date. See Glancer in python/sotdb/_core.pyi.
 *
 * One step of the translator's empties the processor's cache, so a glance costs as much as the number of objects that
 * it touches. Wherever an address says enough, the object behind it is left alone. */
#pragma once

#include "debugger/targets/adapter/adapter.h"
#include "vm/table.h"

/* A container with more is read again after every change to anything. */
enum { MOST_PARTS = 256 };

enum { MOST_SIGNS = 16, RECENT_TOUCHES = 16 };

typedef struct Sight Sight;
typedef struct FrameSight FrameSight;

/* Of a container that is being read: the addresses of the variables and values in it so far. */
typedef struct {
    size_t count;
    bool can_change; /* Without any of them being touched. */
    uintptr_t addresses[MOST_PARTS];
} Parts;

/* What is known of a variable. Both objects are owned. */
typedef struct {
    PyObject *value;
    PyObject *cache; /* Of a variable that is lazy and not yet real, or NULL. The value holds until it is filled. */
    uintptr_t real;  /* The address of the variable that was read: a lazy one's real one, or a cell's contents. */
    bool is_steady;  /* It holds until the variable, the value or `real` is touched, not only until the next moment. */
} Reading;

/* All are borrowed from `Glancer.given_signs`. */
typedef struct {
    PyObject *object, *name, *follow; /* The last two may be None. */
    uintptr_t reading;
} Sign;

typedef struct {
    PyObject ob_base;
    PyObject *read, *read_graph, *unbound, *array_class, *stand_in_class;
    PyObject *locals_name, *cache_name, *real_name, *items_name, *key_name, *builder_name;
    PyObject *local_rules, *operand_rules;                 /* class -> Rule */
    uintptr_t moment;                                      /* Counts the times that anything has been touched. */
    uintptr_t touch_count, recent_touches[RECENT_TOUCHES]; /* A ring of the latest addresses. */
    uintptr_t naming_count;
    PyObject *naming; /* See TargetType.glance. */
    /* glancer_frames.c: the frames that have been glanced at, the latest last. */
    FrameSight *frames;
    size_t frame_count, frame_capacity;
    bool is_glancing, must_forget_frames;
    /* glancer.c */
    Sight *sights;
    size_t count, capacity;
    size_t swept, survivors; /* How many were left by the last sweep, and by the last of them all. */
    WordTable places;        /* The address of a variable -> one more than the index of its sight. */
    WordTable touched;       /* An address -> the moment at which it was last touched. */
    /* glancer_graph.c: owned, or NULL. */
    PyObject *graph, *graph_executor, *builder, *given_signs;
    size_t sign_count;
    Sign signs[MOST_SIGNS];
    Parts parts; /* Of the container that the adapter is reading. */
} Glancer;

/* ---- glancer.c ---- */

/* On failure its value is NULL, and an exception is set. */
Reading glancer_read(Glancer *self, PyObject *executor, PyObject *given, bool is_local);

/* Whether a lazy variable's cache, which may be NULL, has its real variable by now. */
bool glancer_is_filled(const Glancer *self, PyObject *cache);

/* Touches what has been read, if it is an array that the graph will compute. */
void glancer_touch_array(Glancer *self, const Reading *reading);

/* Lets go of the variables that nothing else holds, if enough have been read since it last did. */
void glancer_sweep(Glancer *self);

/* ---- glancer_frames.c ---- */

PyObject *glancer_glance(PyObject *object, PyObject *const *arguments, Py_ssize_t count);
PyObject *glancer_touch_arrays(PyObject *object, PyObject *unused);
void glancer_forget_frames(Glancer *self);

/* ---- glancer_graph.c ---- */

PyObject *glancer_graph(PyObject *object, PyObject *executor);
void glancer_forget_graph(Glancer *self);
