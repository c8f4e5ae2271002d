/* debugger/dap/requests.h: the table of requests (requests.c), and their handlers.
 *
 * A handler is given arguments that fit its row, or NULL if there are none. It returns the body of the response as a
 * new dict or None, or else NULL with an exception set. A body holds only exact dicts, lists, strs, ints and bools. */
#pragma once

#include "debugger/dap/members.h"

/* The most instructions that one request may ask for, and the most breakpoints that it may set. */
enum { REQUEST_ITEM_LIMIT = 100000 };

/* Checks a request against its row, and runs its handler. */
PyObject *requests_answer(PyObject *request);

/* launch.c */
PyObject *answer_initialize(PyObject *arguments);
PyObject *answer_launch(PyObject *arguments);
PyObject *answer_attach(PyObject *arguments);
PyObject *answer_configuration_done(PyObject *arguments);
PyObject *answer_terminate(PyObject *arguments);

/* Runs `sotdb run` or `sotdb replay` as the launch request asked, and returns its exit status. */
int launch_run(void);
/* Tells the client of the main thread. */
void launch_announce(void);
/* Sets the program going, once the client has configured it. */
void launch_begin(void);
bool launch_is_recording(void);

/* breakpoints.c */
PyObject *answer_set_breakpoints(PyObject *arguments);
PyObject *answer_set_function_breakpoints(PyObject *arguments);
PyObject *answer_set_instruction_breakpoints(PyObject *arguments);
PyObject *answer_set_exception_breakpoints(PyObject *arguments);
PyObject *answer_data_breakpoint_info(PyObject *arguments);
PyObject *answer_set_data_breakpoints(PyObject *arguments);

PyObject *exception_filters(void);
/* Applies a breakpoint's hit condition, and says its log message. See Editor.passes. */
bool breakpoint_passes(long number);
/* Tells the client of the breakpoints that commands have deleted, or have set since the number `last`. */
void breakpoints_notify_changes(int last);

/* stops.c */
PyObject *answer_continue(PyObject *arguments);
PyObject *answer_next(PyObject *arguments);
PyObject *answer_step_in(PyObject *arguments);
PyObject *answer_step_out(PyObject *arguments);
PyObject *answer_step_back(PyObject *arguments);
PyObject *answer_reverse_continue(PyObject *arguments);
PyObject *answer_pause(PyObject *arguments);
PyObject *answer_exception_info(PyObject *arguments);

/* Sends the `stopped` event of this thread's stop. */
void stops_announce(void);

/* frames.c */
PyObject *answer_threads(PyObject *arguments);
PyObject *answer_stack_trace(PyObject *arguments);

/* What the client calls the current thread. */
long current_thread_number(void);

/* places.c */
PyObject *answer_source(PyObject *arguments);

/* bytecode.c */
PyObject *answer_disassemble(PyObject *arguments);

/* variables.c */
PyObject *answer_scopes(PyObject *arguments);
PyObject *answer_variables(PyObject *arguments);

/* A new dict with a value's text under `key`, its type, and its handle if it has parts. `expression` is a str that
 * evaluates to it, or None. */
PyObject *variable_describe(const char *key, PyObject *value, PyObject *expression);

/* evaluation.c */
PyObject *answer_evaluate(PyObject *arguments);
PyObject *answer_completions(PyObject *arguments);
