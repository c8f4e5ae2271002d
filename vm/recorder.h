/* vm/recorder.h: what the executor tells the *recorder*, the listener that builds a segment from what it hears.
 *
 * The executor is a complete interpreter working on the program's real objects, and the recorder only listens, so a
 * recorder that fails cannot change a result. To the recorder each object is one of four things:
 * - An *outside* object existed before the segment, and was reached through `read`.
 * - An *array* is an input or a result of the graph.
 * - A *variable*, or symbolic scalar, is an int, float or str whose value may differ on a replay. It is an object
 *   with an address of its own, so that it can be recognised after a trip through any container. To *pin* a variable
 *   is to make the segment depend on its present value.
 * - Anything else is the segment's *own*: a constant, or an object made during the segment.
 *
 * In return the executor never reaches into an outside object except through these calls, so that everything which
 * the path depends on gets a guard. */
#pragma once

#include "vm/frame.h"
#include "vm/read_cache.h"
#include "vm/table.h"

typedef struct Executor Executor;
typedef struct Recorder Recorder;

/* A call in vectorcall form. Everything is borrowed. */
typedef struct {
    PyObject *callable;
    PyObject *const *arguments;
    Py_ssize_t count;   /* Positional arguments. The values of the keywords follow them. */
    PyObject *keywords; /* A tuple of names, or NULL. */
} Call;

static inline Py_ssize_t call_size(const Call *call) {
    return call->count + (call->keywords == NULL ? 0 : PyTuple_GET_SIZE(call->keywords));
}

static inline PyObject *call_run(const Call *call) {
    return PyObject_Vectorcall(call->callable, call->arguments, call->count, call->keywords);
}

#define CALL(function, ...)                                                                                            \
    (&(Call){(PyObject *)(function), (PyObject *[]){__VA_ARGS__}, COUNT_OF(((PyObject *[]){__VA_ARGS__})), NULL})

typedef enum {
    OUTCOME_VALUE,    /* `executor->result` owns the result. */
    OUTCOME_FRAME,    /* `executor->callee` is a frame, not yet pushed, that will produce it. */
    OUTCOME_RAISED,   /* An exception is set. */
    OUTCOME_PAUSED,   /* The call cannot be recorded. Nothing has changed, and `executor->pause` says why. */
    OUTCOME_MISSING,  /* No such attribute, or no more items. No exception is set. */
    OUTCOME_DECLINED, /* Not for this handler; the caller tries something else. */
} Outcome;

/* What an array library makes of a type. */
typedef enum {
    NATURE_OTHER,
    NATURE_ARRAY,
    NATURE_VALUE,  /* Immutable and compared by value, like a dtype. */
    NATURE_HANDLE, /* An object that operations take and the executor never looks inside, like a random generator. */
} Nature;

typedef enum {
    OPEN_VIEW, /* The caller only reads the items now, so it can take a copy in which some are variables. */
    OPEN_REAL, /* The caller needs the container itself, so each item is fixed at its value. */
} Opening;

typedef enum {
    /* The path depends on something that a replay could not repeat, such as an address or a finalizer. */
    TROUBLE_UNREPEATABLE,
    /* Something else interfered, such as a signal. Another attempt may do better. */
    TROUBLE_DISTURBED,
    /* C code has looked at the real heap, where a retrace could not show it what was there at the time. */
    TROUBLE_UNRETRACEABLE,
} Trouble;

typedef struct {
    Nature (*nature)(PyTypeObject *type);
    bool (*is_outside)(Recorder *recorder, PyObject *object);
    bool (*is_written)(Recorder *recorder, PyObject *object);  /* An outside object that the segment has changed. */
    bool (*is_variable)(Recorder *recorder, PyObject *object); /* A variable that is not yet pinned. */

    /* Like access_fetch(), and guards the read. The result may be a variable that equals the real value. */
    PyObject *(*read)(Recorder *recorder, const Access *access);
    /* Like `read`, for an interned str in an exact dict. The kind is ACCESS_ITEM or ACCESS_MEMBERSHIP. */
    PyObject *(*read_name)(Recorder *recorder, AccessKind kind, PyObject *dictionary, PyObject *name);
    /* Brings a cached read of an earlier epoch, which still holds, into this one. False if the read must be made
     * with `read` all the same. */
    bool (*renew)(Recorder *recorder, CachedRead *cached);
    /* True if the dict is empty, and the path then depends on that. False says nothing. */
    bool (*is_empty)(Recorder *recorder, PyObject *dictionary);
    /* Reads every item of a builtin container. Returns a new reference to it, or for OPEN_VIEW perhaps to a copy. */
    PyObject *(*open)(Recorder *recorder, PyObject *container, Opening opening);
    /* What C code must be given for a container that has been read, or for a view of one. While `retracing` that is a
     * copy, to be used at once. A new reference. */
    PyObject *(*visible)(Recorder *recorder, PyObject *object);
    /* `call`, a container's or a view's __iter__ or __reversed__, has given `iterator`. */
    void (*iterated)(Recorder *recorder, const Call *call, PyObject *iterator);
    /* The path depends on the value of this variable, or on the identity of this outside object. */
    void (*pin)(Recorder *recorder, PyObject *object);
    /* The path depends on whether these two are one object. The outcome is a bool. */
    Outcome (*compare_identity)(Recorder *recorder, PyObject *left, PyObject *right);
    /* `address` is id(object): good as a key, but not to compute with or to keep. */
    void (*note_address)(Recorder *recorder, PyObject *object, PyObject *address);
    /* A pure call on plain values gave `result`, which this steals, or raised if that is NULL. */
    Outcome (*derive)(Recorder *recorder, const Call *call, PyObject *result);
    /* Draws a random number, in order among the operations, as a variable. */
    Outcome (*draw)(Recorder *recorder, const Call *call);

    /* The target is about to change; `place` is the only part that will, or NULL. False means that it must not
     * happen inside a segment. */
    bool (*will_write)(Recorder *recorder, PyObject *target, const Access *place);
    /* Makes the call that changes the target, which is outside, and returns its result. */
    PyObject *(*write)(Recorder *recorder, PyObject *target, const Access *place, const Call *call);

    /* A slot of a frame that has `origins` is about to be looked at. */
    void (*use_slot)(Recorder *recorder, Frame *frame, int index);
    /* The exceptions being handled are about to be looked at or replaced. */
    void (*use_handled)(Recorder *recorder);
    /* Before each instruction of a frame that has `origins`, and when an exception cuts its stack to `top`. */
    void (*before_instruction)(Recorder *recorder, Frame *frame);
    void (*before_unwinding)(Recorder *recorder, Frame *frame, int top);
    void (*enter_code)(Recorder *recorder, Code *code);
    void (*trouble)(Recorder *recorder, Trouble trouble, const char *what);

    /* Offers a call to the array libraries. OUTCOME_DECLINED if it is none of theirs. */
    Outcome (*intercept)(Recorder *recorder, const Call *call);
    /* An operator, subscript or attribute of an array. Declines when an operand is not fit for an operation. */
    Outcome (*operate)(Recorder *recorder, const Call *call);
    /* A pure call that reads the data of arrays. Declines, for a break, unless they were made from constants. */
    Outcome (*read_data)(Recorder *recorder, const Call *call);
    /* Calls a function that keeps state of its own, such as a cache, in order among the operations. The result is
     * relied on to be the same every time. */
    Outcome (*consult)(Recorder *recorder, const Call *call);
    /* Between instructions, while `attention` is set. True ends the segment here. */
    bool (*should_cut)(Recorder *recorder);
} RecorderMethods;

/* A filter on addresses, in which the array libraries mark their types and their Python functions. Most objects are
 * none of theirs, and that is then known without a call. */
enum { LIBRARY_FILTER_SIZE = 8192 };
extern bool library_filter[LIBRARY_FILTER_SIZE];

static inline bool *library_filter_mark(const void *object) {
    return &library_filter[((uintptr_t)object >> 4) % LIBRARY_FILTER_SIZE];
}

struct Recorder {
    const RecorderMethods *methods;
    uint64_t serial; /* No other recorder has it. Never 0. */
    ReadCache read_cache;
    WordTable addresses; /* Every object that is not the segment's own, except the classes not met yet. */
    bool has_variables;  /* While false, `derive` and the pinning of scalars can be skipped. */
    bool attention;      /* Set to have `should_cut` called before the next instruction. */
    bool retracing; /* The heap has moved on since the reads that the executor is making, so it must not look there. */
    uint32_t epoch; /* Changes whenever other code may have run. */
};

/* Whether the read still gives the cached value, and the recorder knows that the path depends on it now. */
static inline Py_ALWAYS_INLINE bool cached_read_is_usable(Recorder *recorder, CachedRead *cached, unsigned kind) {
    return cached_read_holds(cached, kind) &&
           (access_is_fixed(kind) || kind == ACCESS_INDEX || cached->epoch == recorder->epoch ||
            recorder->methods->renew(recorder, cached));
}

/* The cached read of this kind, owner and key, if there is one that is usable; otherwise NULL. */
static inline Py_ALWAYS_INLINE const CachedRead *recall(Recorder *recorder, unsigned kind, PyObject *owner,
                                                        PyObject *key) {
    CachedRead *cached = read_cache_find(&recorder->read_cache, kind, owner, key);
    return cached != NULL && cached_read_is_usable(recorder, cached, kind) ? cached : NULL;
}
