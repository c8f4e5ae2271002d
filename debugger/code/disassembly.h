/* debugger/code/disassembly.h: the operands of a code object's instructions, worded as `dis` words them.
 *
 * `dis` itself would take several times as long as our translation of the same code. */
#pragma once

#include "vm/code.h"

enum { LONGEST_MEANING = 60 }; /* How much of an operand's meaning is shown. */

typedef struct {
    const Code *code;
    int *arguments; /* For each instruction, its argument, or -1 if it takes none. */
    int *labels;    /* For each instruction, its number among the targets of jumps, or 0. */
} Disassembly;

/* Returns -1 with an exception set on failure, and then needs no closing. */
int disassembly_open(Disassembly *disassembly, PyCodeObject *object);
void disassembly_close(Disassembly *disassembly);

/* What an instruction's argument stands for, as a new str; or NULL, perhaps with an exception set, if it is not known.
 * None of the program's code runs. */
PyObject *disassembly_meaning(const Disassembly *disassembly, int index);

/* A result of disassembly_meaning() as it is shown, which may be cut short. */
const char *meaning_as_shown(PyObject *meaning);
