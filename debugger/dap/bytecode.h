/* debugger/dap/bytecode.h: addresses for instructions. Clients do arithmetic on them, so each routine that they hear of
 * is given 2^32 addresses for the rest of the session, with its bytecode in the middle. */
#pragma once

#include "debugger/code/routine.h"

/* A new str. */
PyObject *address_describe(Routine *routine, long offset);

/* Reads an address, and adds `displacement` bytes. Gives its routine, whose instructions are then known, and an
 * `*offset` that may lie outside them. NULL with an error set. */
Routine *address_from_client(const char *address, long displacement, long *offset);
