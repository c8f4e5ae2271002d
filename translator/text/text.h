/* translator/text/text.h: a segment as text. Nothing here runs the program's code.
 *
 * Each function returns a new reference, or NULL with an exception set. */
#pragma once

#include "translator/graph/segment.h"
#include "translator/observer.h"
#include "translator/support/compose.h"

PyObject *site_place(Site site); /* {"file", "line", "function"} */
PyObject *site_text(Site site);  /* "model.py:12" */

/* A constant by its repr, cut short; any other object by its kind. NULL is "absent". */
PyObject *value_text(PyObject *value);

/* "f32[8,s0]": see format_metadata() in translator/text/buffer.h. */
PyObject *metadata_text(PyObject *metadata, int symbolic, int first_symbol);

/* How a register is written in a statement: "v3", "s0", "self.weight". */
PyObject *register_text(const Segment *segment, Register number);
PyObject *operand_text(const Segment *segment, Operand operand);

/* What a guard loads, and what it requires. */
PyObject *source_text(const Segment *segment, uint32_t index);
PyObject *guard_text(const Segment *segment, uint32_t index);

/* Tells the censor (translator/inspect.h) of a value, which may be NULL, that a guard has read. */
void note_guarded_value(const Segment *segment, uint32_t index, PyObject *value);

/* The class that a guard on a type expects. Borrowed; NULL if the class no longer exists. */
PyObject *expected_type(const Segment *segment, const Guard *guard);

/* "matmul", and "matmul(q, v0)" */
PyObject *statement_name(const Segment *segment, const Statement *statement);
PyObject *statement_text(const Segment *segment, const Statement *statement);
/* The parts of a statement's result: their names or constants, or their types. */
PyObject *result_text(const Segment *segment, const Statement *statement, bool as_types);
PyObject *effect_text(const Segment *segment, const Statement *effect);

/* The event for a failed guard, which saw `found`, or for a statement that gave `result`. It owns its texts. An
 * exception is set if one is missing. */
Event miss_of_guard(const Segment *segment, uint32_t index, PyObject *found);
Event miss_of_statement(const Segment *segment, uint32_t index, PyObject *result);
