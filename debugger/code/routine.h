/* debugger/code/routine.h: the debugger's own record of a function's code, which needs no live code object. */
#pragma once

#include "debugger/code/opcode_traits.h"
#include "debugger/code/source.h"
#include "vm/code.h"

/* Lines count from 1 and columns are 0-based UTF-8 bytes. -1 where there is none. */
typedef struct {
    int line, end_line, column, end_column;
} Span;

/* The span of what a branch tests, given the spans of the branch and of the instruction before it. Python 3.11 gives a
 * branch the span of its whole statement, or that of an earlier comparison in the same condition. */
Span span_of_test(Span branch, Span before);

typedef struct {
    int offset;
    char *opname;
    unsigned traits; /* opcode_traits() of that name. */
    char *operand;   /* As `dis` shows it, or "". */
    bool is_jump_target;
    Span span;
} RoutineInstruction;

typedef struct {
    uint64_t ignored_in;               /* See debugger_ignores(). */
    uint32_t recorded_as, recorded_in; /* See debugger/trace/write/definitions.c. */
    /* The latest scene with a frame of this routine; see debugger/trace/write/writer.h. */
    uint64_t scene;
    uint8_t *hints; /* For each instruction, whether that scene has its PLAN entry; or NULL. */
    SourceFile *file;
    PyObject *name, *qualified_name; /* Owned. */
    int first_line;
    int argument_count;
    PyCodeObject *code; /* Borrowed. NULL if the routine was not made from one. */
    /* The rest is filled in on demand from `code`, or at once by a target that has none. */
    int last_line;
    PyObject *local_names; /* An owned tuple: arguments first, then other locals, cells and free variables. */
    RoutineInstruction *instructions;
    int instruction_count;
} Routine;

/* The routine of a code object, which lives as long as that object. NULL with an exception set on failure. */
Routine *routine_of(PyCodeObject *code);

/* The same for the executor's `code`, which remembers it. Returns NULL, with an exception set, only for lack of memory.
 */
static inline Routine *routine_for(Code *code) {
    if (code->observer_note == 0) {
        code->observer_note = (uintptr_t)routine_of(code->object);
    }
    return (Routine *)(uintptr_t)code->observer_note;
}

/* Releases a routine and all that it points to, except its file. */
void routine_free(Routine *routine);

int routine_last_line(Routine *routine);

/* The routine's `local_names`, borrowed. NULL with an exception set on failure. */
PyObject *routine_local_names(Routine *routine);

/* The index of the last instruction at or before `offset`, or -1 with an exception set. */
int routine_find(Routine *routine, int offset);

/* Whether the instruction at `offset` only finishes a statement that began on its line and went on to
 * `previous_line`, as the call does in a call that is written over several lines. */
bool routine_resumes_statement(Routine *routine, int offset, int previous_line);
