/* translator/inspect.h: read-only views of translation, as plain Python data.
 *
 * Every PyObject returned is a new reference, or NULL with an exception set. A "place" in a dict is the three keys
 * "file", "line" and "function", which are None where no Python code is involved. A graph is an opaque object that
 * holds no array alive and may be kept for as long as the caller likes. */
#pragma once

#include "translator/observer.h"

/* Keeps secrets out of the texts of graphs and events. A long constant is cut short there, after which nobody could
 * tell that it is a secret, or that it differs from another. Neither member may fail. */
typedef struct {
    void (*note)(PyObject *source, PyObject *value); /* Told of each string that a guard reads, before `mask` is. */
    PyObject *(*mask)(PyObject *text);               /* Gives a new str for the repr of a constant. */
} Censor;

extern const Censor *translator_censor; /* The censor in force, or NULL. */

/* If set, gives a new str that stands for a file in those texts, as for a notebook's cell; or NULL with no error. */
extern PyObject *(*translator_file_label)(PyObject *path);

/* Whether a psdb check forbids events of this kind beneath a code object. */
bool code_forbids(PyObject *code, int kind);

/* The innermost frame, which may be hidden (see frame_visible), or NULL when there is none. */
Frame *translation_frame(Translation *translation);

/* The callable that was captured. Borrowed. */
PyObject *translation_callable(Translation *translation);

/* The graph being built; at an event that ends or rejects a segment, that segment. None if there is neither. */
PyObject *translation_graph(Translation *translation);

/* The name of an array or symbolic scalar in the current graph ("v3", "s0", "x"), or None. */
PyObject *translation_symbol(Translation *translation, PyObject *value);

/* Where a value came from:
 * {"source": "self.weight" or None, "statements": [the statements that made it, oldest first],
 *  "guards": [the guards on it and on the inputs of those statements]}. */
PyObject *translation_origin(Translation *translation, PyObject *value);

/* {"name": "SIR_0", "inputs": [{"symbol", "source", "type": "f32[8,64]"}], "operations": int, "guards": int,
 *  "effects": int, "replays": int, "seconds": float spent building it, "finished": bool, "end": str, and the place
 *  at which it starts}. */
PyObject *graph_summary(PyObject *graph);

/* [{"symbol": "v1" or None, "type": "f32[8,8]" or None, "name": "matmul", "text": "matmul(q, v0)",
 *   "operands": ["q", "v0"], "results": ["v1"], "offset": int or None, "constant": its result is one, place}] */
PyObject *graph_statements(PyObject *graph);

/* [{"text": "x.shape == (8, 64)", "source": "x", "in_place": bool, place}]. A guard is in place when it is checked
 * between operations and not on entry. */
PyObject *graph_guards(PyObject *graph);

/* [{"text": "self.count = s1", place}]: writes to objects that outlive the segment, in order. */
PyObject *graph_effects(PyObject *graph);

/* Whether a statement from the index `*seen` on is checked in place. Moves `*seen` past the last statement. */
bool graph_has_new_check(PyObject *graph, uint32_t *seen);

/* These two give the "guards", "effects" and "end" of a graph's summary without making the rest. */
void graph_count_parts(PyObject *graph, long *guards, long *effects);
PyObject *graph_ending(PyObject *graph);

/* [{"function": qualified name, "entries": [{place, "offset": int, "capped": bool, "graphs": [graph]}]}] for each
 * live captured callable that has been called. */
PyObject *translator_caches(void);

/* "f32[8,64]" for an array of a known library, otherwise None. */
PyObject *array_type_text(PyObject *value);

/* How often the executor has run each opcode since reset(), indexed as opcode_name() is. */
const uint64_t *translator_opcode_counts(void);

/* Whether instances of a class are the arrays of a known library, or its immutable values, such as dtypes. */
bool is_array_class(PyTypeObject *type);
bool is_library_value_class(PyTypeObject *type);

/* An equal int or float at a new address, even where CPython shares one, so that it can have a symbol of its own. */
PyObject *distinct_number(PyObject *number);

/* The error handler with which this text is both encoded and decoded, in the translator and when a recording is read.
 * It fails on no str and on no bytes, and what it writes is valid UTF-8. */
#define ROW_ERRORS "backslashreplace"

/* The graph as Python statements that need nothing of sotdb. A new dict, in which "code" is Python:
 *   "modules"     [the names to import]
 *   "inputs"      [{"name", "source", "type", and for an array "library", "dtype": code, "shape": code and
 *                  "is_scalar"; for anything else "example": code, or None if there is none}]
 *   "example_makers" [code]: defines LIBRARY_example() for each library that an input is from
 *   "contexts"    [code]: what to run the statements `with`
 *   "has_autocast" bool
 *   "statements"  [{"code", place}]
 *   "outputs"     [the names of the values that it made and that outlive it]
 *   "kernels"     [{"name", "library", "symbol", "returns": code, "arguments": [code]}]
 * NULL with a ValueError that names the statement, if one cannot be written. */
PyObject *graph_source(PyObject *graph);
