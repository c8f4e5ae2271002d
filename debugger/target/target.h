/* debugger/target/target.h: what the debugger sees of a translator.
 *
 * A target has two halves. It answers questions through a TargetType, and it reports its progress through the calls in
 * debugger/session/reports.h. Moving needs nothing more: when the debugger decides to stop, it simply does not return
 * from the report until the user resumes, and it decides by comparing the depth, activation and line of each step.
 *
 * Stepping, breakpoints, and the commands that show frames, values and graphs know a translator only in this way. Three
 * places know how a particular one is built: targets/native/ and trace/write/ know ours, and targets/adapter/ knows the
 * frameworks'. What belongs to no translation, such as native kernels and array types, comes from translator/'s
 * headers.
 *
 * Every call needs the GIL. A PyObject that is returned is a new reference, or NULL with an exception set. A "place" in
 * a dict is the keys "file", "line" and "function", each of which may be None. No answer may change the translation. */
#pragma once

#include "debugger/code/routine.h"
#include "debugger/target/event.h"

typedef struct TargetType TargetType;

/* One translation in progress on the calling thread. Borrowed for the length of a report. */
typedef struct {
    const TargetType *type;
    void *handle; /* The target's own, and the same in every report from debugger_began() to debugger_ended(). */
} Target;

typedef struct {
    Routine *routine;   /* The user's own code, never a generated or resume function. */
    int offset;         /* Of the instruction about to run, as `dis` shows it; in a caller, of the call. */
    int line;           /* -1 if the instruction has none. */
    const char *opname; /* Never NULL. Valid until the report returns. */
    int depth;          /* Greater in a callee than in its caller, perhaps by more than one. */
    uint64_t serial;    /* Tells one activation from another. */
} TargetFrame;

/* The parts of a graph. Dicts may have more keys; those after "inputs" in a summary may be missing. */
typedef enum {
    GRAPH_SUMMARY,    /* {"name", "operations": int, "inputs": [{"symbol", "source", "type"}], "guards": int,
                       *  "effects": int, "replays": int, "seconds": float, "finished": bool, "end": str, place} */
    GRAPH_STATEMENTS, /* [{"symbol": str or None, "type": str or None, "name", "text", "operands": [the symbols that
                       *   it reads], "results": [those that it gives], "offset": int or None, place}] */
    GRAPH_GUARDS,     /* [{"text", "source", "in_place": bool, place}] */
    GRAPH_EFFECTS,    /* [{"text", place}] */
    GRAPH_TEXT,       /* A str of lines, as `sir` prints them. */
    /* [{"symbol", "source": the input's size that it is, or else "maker": the expression that made it from data,
     *   "value": str or None, "range": in words, place}] */
    GRAPH_SIZES,
    /* [{"symbols": those that it is about, with spaces between, "text": the fact in the user's names,
     *   "callers": str or None, place}], oldest first. */
    GRAPH_CONSTRAINTS,
} GraphPart;

/* What the debugger needs to hear about at present. A target is free to report more. */
typedef struct {
    bool events;       /* debugger_event, debugger_graph, debugger_began and debugger_ended. */
    bool instructions; /* debugger_step, for each routine that debugger_watches(). */
    bool operations;   /* debugger_operation, even from cached code. */
    bool exceptions;   /* debugger_exception. */
    bool history;      /* All that the target translates, for debugger/trace/write/trace_writer.h. */
} Attention;

/* Only `name` and `frame` are required. A command that needs a missing member, or whose member raises
 * NotImplementedError, tells the user that this translator cannot serve it. Level 0 is the innermost frame. */
struct TargetType {
    const char *name; /* "sotdb", "dynamo"...: the `translator` of the target's events. */
    /* Another translator that meets the same obstacles, so that a break of each at one line is one cause; or NULL. */
    const char *kin;
    /* The target's frames can be read between any two of the interpreter's instructions, so Ctrl-C need not wait for a
     * step. */
    bool stops_anywhere;
    /* A cached call begins no translation, so the target reports each call with debugger_called(). */
    bool reports_calls;
    /* The trace writer follows the target's executor directly, and asks for no snapshots. True only of our own
     * translator. */
    bool writes_own_steps;

    /* Fills in `frame` and returns 1; returns 0 past the outermost frame, or -1 with an exception set. */
    int (*frame)(Target *target, int level, TargetFrame *frame);
    /* Values are the real objects, or target_placeholder() where the target has only a description. At an event with
     * no frames, `locals` is still asked for level 0, and gives what is known of the call, if anything. */
    PyObject *(*locals)(Target *target, int level);       /* A new dict of the bound locals, in order. */
    PyObject *(*globals)(Target *target, int level);      /* A dict, which the debugger does not write to. */
    PyObject *(*stack)(Target *target, int level);        /* A list of the operands, bottom first. */
    PyObject *(*symbol)(Target *target, PyObject *value); /* The value's name in the current graph, or None. */
    /* {"source": str or None, "statements": [as GRAPH_STATEMENTS, oldest first], "guards": [as GRAPH_GUARDS]} */
    PyObject *(*origin)(Target *target, PyObject *value);
    /* Called with true before the user's expression is evaluated, and with false after it. */
    void (*evaluating)(Target *target, bool begins);
    /* Called when the debugger stops in this target, before any command runs. */
    void (*stopped)(Target *target);

    /* The graph so far as an opaque object, or None. */
    PyObject *(*graph)(Target *target);

    /* Borrowed: the code, function or other callable whose call is being translated. */
    PyObject *(*called)(Target *target);
    /* For the trace writer, which asks at every step: (locals, stack), and the graph as the adapters give it. What has
     * not changed should be the same object as last time. Unless `afresh`, values have only been moved since then. */
    PyObject *(*snapshot_frame)(Target *target, int level, bool afresh);
    PyObject *(*snapshot_graph)(Target *target);

    /* These need no translation in progress. */
    PyObject *(*graph_part)(PyObject *graph, GraphPart part);
    /* The graph as Python statements, in the form of graph_source() in translator/inspect.h. */
    PyObject *(*graph_source)(PyObject *graph);
    /* [{"function": str, "entries": [{place, "offset": int, "capped": bool, "graphs": [graph]}]}] */
    PyObject *(*caches)(void);
    /* [(opname, count)] for the instructions translated so far. */
    PyObject *(*opcode_counts)(void);
    /* {reason: the name of its event} for the reasons known in advance. */
    PyObject *(*reasons)(void);
    /* The translator's own exception behind the event that is being reported, or None. Borrowed. */
    PyObject *(*failure)(Target *target);
    /* Called on registration and whenever the debugger's needs change. */
    void (*attend)(Attention attention);
};

/* ---- Registration and helpers (debugger/target/target.c) ---- */

/* Makes a translator known, and returns whether it is new. `type` must live as long as the process. */
bool target_register(const TargetType *type);

/* The registered types in order, then NULL. */
const TargetType *target_type_at(int index);

/* A list of (translator, event, reason), all str, for each reason that is known in advance. NULL on failure. */
PyObject *target_reasons(void);

/* A value that is shown as `text`, a str, just as it stands. Python adapters use `sotdb._core.Placeholder(text)`. */
PyObject *target_placeholder(PyObject *text);
bool target_is_placeholder(PyObject *value);

/* Sets the error that says that a translator cannot show `what`. Returns -1. */
int target_cannot(const TargetType *type, const char *what);

/* Adds `Placeholder` to the module. */
int target_initialize(PyObject *module);

/* "f32[8,64]" for an array of a known library, otherwise None. Every target writes array types this way. */
PyObject *target_array_type(PyObject *value);

/* ---- What a target says in its reports (debugger/session/reports.h) ---- */

typedef struct {
    TargetFrame frame;
    bool entering;       /* The first instruction of this activation. */
    int previous_offset; /* The instruction that this activation ran last, or -1 if that is not known. */
    int previous_line;   /* The last line that this activation was on, or -1. */
} TargetStep;
