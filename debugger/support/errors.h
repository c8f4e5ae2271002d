/* debugger/support/errors.h: errors that are shown to the user. They travel as Python exceptions. */
#pragma once

#include "vm/python.h"

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* sotdb.CommandError: the user's mistake, whose message is complete in itself. Borrowed. */
PyObject *command_error(void);

/* Sets a CommandError. */
void set_error(const char *format, ...) PRINTF_LIKE(1);

/* Like set_error(), as an expression whose value is -1. */
#define fail(...) (set_error(__VA_ARGS__), -1)

/* Clears the pending exception, and returns it as one line of temporary text. */
const char *take_error(void);
