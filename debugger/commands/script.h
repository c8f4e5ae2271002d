/* debugger/commands/script.h: commands that wait their turn, and the files that they come from.
 *
 * A script line is a tuple: its text, the name of its file or None, its line number, and how deeply `source` nests. */
#pragma once

#include "debugger/support/text.h"

/* The roles (support/protected.h) of the files that have been read. `save breakpoints` may update the second kind. */
#define SCRIPT_ROLE "the script"
#define BREAKPOINT_FILE_ROLE "the breakpoint file"

enum { LINE_TEXT, LINE_FILE, LINE_NUMBER, LINE_DEPTH };

enum { BREAKPOINT_FILE_FORMAT = 1 };

/* A new script line. `file` may be NULL. */
PyObject *script_line(const char *text, const char *file, int number, int depth);

/* A new list of the lines of a file of commands, or of the commands that a JSON breakpoint file stands for. "-" is
 * standard input. On failure the error begins with FILE:LINE where there is a line to blame. */
PyObject *script_read(const char *path, int depth);

/* Puts lines at the front of the queue. */
int script_queue_first(PyObject *lines);

/* Whether any line that has been queued so far may go into the past. */
bool script_goes_back(void);

/* Removes and returns the next line of the queue; NULL, with no exception, if it is empty. */
PyObject *script_queue_take(void);

/* Empties the queue, and returns how many lines it had. */
long script_queue_clear(void);

/* The user's own file of this name under $`variable` or else ~/`fallback`, as temporary text; NULL if there is no home.
 * It is never relative, so a folder that the user merely visits cannot supply commands. */
const char *user_file_path(const char *variable, const char *fallback, const char *name);

/* ---- debugger/commands/breakpoint_file.c ---- */

/* Whether `text` is meant as JSON. */
bool breakpoint_file_is_json(const char *text);

/* The script lines that the JSON in `original` stands for. */
PyObject *breakpoint_file_parse(const char *original, const char *path, int depth);

/* Every breakpoint as a new str: as commands, or as JSON. */
PyObject *breakpoint_file_commands(void);
PyObject *breakpoint_file_json(void);
