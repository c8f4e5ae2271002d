/* debugger/support/console.h: all that the debugger prints.
 *
 * Each thread gathers its output and writes it all at once. Output goes to the process's own standard output and error,
 * whatever the program has done with `sys.stdout`. Control characters are always escaped, so the program's text cannot
 * drive the terminal. */
#pragma once

#include "debugger/support/errors.h"
#include "debugger/support/text.h"

typedef enum { STYLE_EVENT, STYLE_PLACE, STYLE_NAME, STYLE_MARK, STYLE_FAINT } Style;

void say(const char *format, ...) PRINTF_LIKE(1);

/* Like say(), in colour if the output is a terminal that wants it. */
void say_styled(Style style, const char *format, ...) PRINTF_LIKE(2);

/* Writes one line to standard error, after what has been said so far. */
void complain(const char *format, ...) PRINTF_LIKE(1);

/* Writes the program's pending output, then ours. */
void console_flush(void);

/* The errno of a write to standard output that has failed since the last call, or 0. */
int console_take_failure(void);

/* As console_flush(), a screenful at a time, for a person at the terminal. */
void console_page(void);

/* These two capture this thread's output. Pass the result of console_divert() to console_collect(), which returns all
 * that was said in between, as a new str without colour. */
size_t console_divert(void);
PyObject *console_collect(size_t start);

/* A sink is offered all output before standard output and error are, and returns whether it took the text. */
typedef bool (*ConsoleSink)(const char *text, bool is_error);
void console_redirect(ConsoleSink receiver);

/* Makes two Python functions the console, as in a notebook: `write(text, is_error)`, and `ask(prompt)`, which gives a
 * line, or None if nobody can answer. */
void console_relay(PyObject *write, PyObject *ask);

/* Borrowed: that `ask`, or NULL. */
PyObject *console_relayed_input(void);

typedef struct {
    bool pagination;
    bool colour; /* Colour is allowed, though only on a terminal, and not under NO_COLOR. */
} ConsoleSettings;

extern ConsoleSettings console_settings;

/* Appends commands, output and errors to a file from now on; NULL stops. Returns -1 with an error set on failure. */
int console_log_to(const char *path);
const char *console_log_path(void);

/* Adds a command to the log, if there is one. */
void console_log_command(const char *line);

/* A descriptor of the terminal at which a person can be asked, or -1. It need not be standard input. */
int console_terminal(void);
