/* debugger/dap/channel.h: messages between the relay and the server. Each is a length and then marshalled data, so the
 * program's process runs no Python code to speak, and meets only requests that have been checked. */
#pragma once

#include "debugger/dap/wire.h"

/* Appends a message. Returns -1 with an exception set on failure. */
int channel_put(Buffer *output, PyObject *message);

/* Removes and returns the next message; NULL, with no exception, if it has not all arrived. */
PyObject *channel_take(Backlog *input);

/* Writes a message, and holds the GIL meanwhile so that two threads' messages cannot mix. Failures are ignored. */
void channel_send(int descriptor, PyObject *message);

/* Waits for one message, without the GIL. NULL with no exception if the other side has gone. */
PyObject *channel_receive(int descriptor);
