/* debugger/dap/relay.h: stands between the client, on standard input and output, and the server's process.
 *
 * The relay never blocks on either side. Requests go to the server one at a time, and each gets exactly one response,
 * even if the server dies. The program's output is sent ahead of whatever the server said after it. */
#pragma once

#include "vm/python.h"

/* Runs until the client disconnects or disappears. `output` and `errors` are the pipes of the server's standard output
 * and error. Returns -1, with errno or an exception set, if it cannot begin. */
int relay_run(pid_t server, int channel, int output, int errors);
