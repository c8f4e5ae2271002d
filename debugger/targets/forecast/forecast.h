/* debugger/targets/forecast/forecast.h: says what a framework's translator would do with the call that ours is running.
 *
 * Under `--native` the executor runs each call once, for real, and the *walk* (walk.c) looks at each instruction before
 * it runs. The walk knows no framework. It keeps a ForecastFrame beside each of the executor's frames, picks out the
 * calls and the uses of arrays, and hands them to that framework's rules in python/sotdb/_forecast/. The rules answer
 * once for each function, and the walk caches the answer, so most instructions never reach Python.
 *
 * A framework recompiles when something that a graph depends on has changed. So the walk also notes what each graph
 * would read (reads.c), and the rules compare those reads with the ones of earlier calls.
 *
 * A fault in the rules must not change the program, so it only ends the forecast of that call. */
#pragma once

#include "debugger/target/target.h"
#include "translator/observer.h"

/* What the framework does with a frame. Treatment in python/sotdb/_forecast/table.py has the same values. */
typedef enum {
    TREATMENT_TRACED,    /* Traces it, alone or inlined. */
    TREATMENT_OPERATION, /* Takes the whole call, with its callees, as one operation of the graph. */
    TREATMENT_EAGER,     /* Has given it up after a break, which hides any other break in it. */
    TREATMENT_SKIPPED,   /* Never looks at it. Like an eager frame's callees, its callees may be compiled alone. */
    TREATMENT_PASSED,    /* Passes through it, so that its callees count as its caller's. */
    TREATMENT_MODELLED,  /* Has its own model of it. Like a passed frame, with the library code beneath it. */
    TREATMENT_IGNORED,   /* Looks neither at it nor at its callees. */
} Treatment;

/* What one graph would read. Each read has a *source*, the expression that reaches it from the compiled frame. */
typedef struct {
    PyObject ob_base;
    PyObject *facts;   /* source -> what a guard would compare; Ellipsis for what the graph wrote before reading. */
    PyObject *places;  /* source -> (code, line) of the nearest model code that first read it. */
    WordTable sources; /* The objects that were read -> their sources, which `facts` owns. */
    unsigned long long path; /* A hash of the instructions that model code has run. */
} Reads;

typedef struct Walk Walk;

/* One visible frame of the executor, as the rules see it. */
typedef struct ForecastFrame {
    PyObject ob_base;
    Walk *walk;                   /* NULL, like `frame`, once the frame has ended. */
    Frame *frame;                 /* May have been freed while it is deeper than the current instruction's frame. */
    uint64_t serial;              /* Of `frame`. */
    struct ForecastFrame *caller; /* Owned: the nearest caller that is not passed through, or NULL. */
    PyObject *code;               /* Owned. */
    PyObject *note;               /* Owned, for the rules. */
    Reads *reads;                 /* Owned: of the graph that the frame is traced into, or NULL. */
    PyObject *awaited;            /* Owned: the source of what the last instruction pushes, or NULL. */
    uint8_t *marks;               /* Owned, or NULL: for each slot, the SlotMarks. */
    int depth, instruction;       /* The frame's, when it was last seen. */
    int treatment;                /* A Treatment. */
    int result_slot;              /* The lowest slot that the last instruction may have replaced. */
    /* Walk.operations when its graph began, and when its stack was last empty. */
    long operations_at_start, operations_at_checkpoint;
    char disables_callee; /* The framework ignores what its current instruction calls. */
    char is_root;         /* It is compiled alone, so its variables are sources, and the rules hear it end. */
    char is_interrupted;  /* Its current instruction runs outside any graph. */
    char gives_data;      /* Its current instruction's result depends on the contents of an array. */
} ForecastFrame;

typedef enum {
    MARK_STORED = 1 << 0, /* A variable that has been read or set since the graph began. */
    MARK_DATA = 1 << 1,   /* A Python value that depends on the contents of an array. */
} SlotMark;

struct Walk {
    Translation *translation;
    PyObject *forecast;                       /* Owned: the rules' object for this call. */
    PyObject *answers;                        /* Owned: the rules' cache of their answers, which outlives the call. */
    PyObject *opcode_rules, *described_class; /* Owned: the attributes of `forecast` with these names. */
    PyObject *frames;                         /* Owned: a list of the ForecastFrames in progress, outermost first. */
    /* For `explain`, the call first runs to its end, so that the report has every cause. */
    PyObject *failure; /* Owned: the error with which the framework would end the call, or NULL. */
    bool is_over;      /* After a fault, or once the failure has been raised. */
    long operations;   /* How many array operations have been seen. */
};

/* ---- walk.c ---- */

/* Whether any call in this process has had a forecast. */
extern bool forecast_was_made;

/* Adds the types to the module, and sets the translator's Forecaster. */
int forecast_initialize(PyObject *module);

/* ---- frame_object.c ---- */

extern PyTypeObject forecast_frame_type;

/* The frame's marks, made on first use. */
uint8_t *forecast_frame_marks(ForecastFrame *frame);

/* ---- reads.c. A function that returns an int gives -1 with an error set on failure. ---- */

extern PyTypeObject reads_type;

/* Borrowed, or NULL if the graph has not read the object. */
PyObject *reads_source_of(const Reads *reads, PyObject *object);

/* Notes that the frame's graph reads `value`. */
int reads_add(ForecastFrame *frame, PyObject *source, PyObject *value);

/* Notes what the frame's current instruction is about to read or write. */
int reads_follow(ForecastFrame *frame, const Instruction *instruction);

/* The same for a call. */
int reads_follow_call(ForecastFrame *frame, const Call *call);

/* ---- Shared ---- */

/* The top `count` entries of the frame's stack, deepest first. */
static inline PyObject **top_operands(const ForecastFrame *frame, int count) {
    return frame->frame->slots + frame->frame->top - count;
}

/* This frame, or its nearest caller outside the libraries; failing that, the outermost. */
const ForecastFrame *model_frame(const ForecastFrame *frame);

bool is_array_object(PyObject *object);
