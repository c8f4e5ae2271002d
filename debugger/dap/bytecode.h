/* debugger/dap/bytecode.h: addresses for instructions. Clients do arithmetic on addresses, so each routine that they
 * hear of is given 2^32 of them for the rest of the session, with its bytecode in the middle. */
#pragma once

#include "debugger/code/routine.h"

/* The address of an offset in a routine, as a new str. */
PyObject *address_describe(Routine *routine, long offset);

/* Parses an address, and adds `displacement` bytes. Returns the routine, whose instructions are then known, and sets an
 * `*offset` that may lie outside them. Returns NULL with an error set on failure. */
Routine *address_from_client(const char *address, long displacement, long *offset);
