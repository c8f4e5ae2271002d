/* debugger/dap/server.h: the side of `sotdb dap` that lives in the program's process and answers requests.
 *
 * The thread that holds the debugger's turn (control_enter) reads the channel. That is the thread that is stopped or,
 * while the program runs, a thread of our own that Python's `threading` never hears of. So requests are answered one at
 * a time. */
#pragma once

#include "debugger/dap/wire.h"
#include "debugger/session/session.h"

/* Where an editor reads the protocol in its own way. The table of them is in launch.c. */
typedef struct {
    const char *client_id;
    /* The editor counts a completion's `start` from 0, though its columns start at 1. Without a `start` it replaces the
     * letters, digits and underscores before the cursor. */
    bool misreads_completion_start;
    /* The editor stays at its last frame when the reason for a stop is "pause", unless all threads have stopped. */
    bool ignores_paused_thread;
} ClientHabits;

typedef struct {
    int channel;
    ClientHabits habits;
    bool initialized, configured;
    int first_line, first_column;           /* The client's numbers for the first line and column: 0 or 1. */
    PyObject *launch;                       /* The arguments of the launch request, or NULL until it has come. */
    bool pausing, terminating;              /* Asked for, and not yet done. */
    int (*run_subcommand)(PyObject *words); /* See dap_main(). */
} Server;

extern Server server;

/* Serves a whole session, in which it runs the program. Returns the program's exit status. */
int server_run(int channel);

/* Sends an event, after the response if a request is being answered. Steals `body`, a dict or None. */
void server_notify(const char *event, PyObject *body);

/* Asks the main thread to stop the program. Returns -1 with an error set on failure. */
int server_interrupt(void);

/* These two capture what the debugger says on this thread: server_collect() returns it as a new str. If any of it is a
 * complaint, server_collect() sets that as the error, and returns NULL. */
void server_divert(void);
PyObject *server_collect(void);
