/* debugger/dap/dap.h: `sotdb dap`, a Debug Adapter Protocol server on standard input and output.
 *
 * The server runs the user's program, which may print, block, crash or fork. So there are three processes, to keep the
 * program from breaking the protocol's stream and from outliving the client:
 *
 *   the one that the client started    only waits. Clients end it with SIGKILL, which the relay then hears of
 *   the relay (relay.h)                owns the stream, turns the program's output into events, and cleans up
 *   the server (server.h)              answers requests, and is the program's own process, as under `sotdb run` */
#pragma once

#include "vm/python.h"

/* `run_subcommand` runs the `sotdb` command that a launch request stands for, as cli_run() does. */
int dap_main(int argc, char **argv, int (*run_subcommand)(PyObject *words));
