/* debugger/support/text.h: strings, errors and plain Python data, for code whose job is to say things.
 *
 * "Temporary text" needs no freeing. It stays valid until the same thread has made 255 more pieces, so it is for use
 * within a statement or two. The debugger's own small allocations abort the process when memory runs out. */
#pragma once

#include "vm/references.h"

#include <stdarg.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

static inline void release_text(char **text) {
    free(*text);
}

/* Declares a string from malloc that is released when it goes out of scope. It may be NULL. */
#define OWNED_TEXT __attribute__((cleanup(release_text))) char *

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));

/* ---- Growing strings. Start from {0}. ---- */

typedef struct {
    char *bytes; /* Ends in NUL once anything has been added. */
    size_t length, capacity;
} Buffer;

void buffer_append(Buffer *buffer, const char *bytes, size_t length);
void buffer_add(Buffer *buffer, const char *text);
void buffer_format(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_format_list(Buffer *buffer, const char *format, va_list arguments);

/* Adds `bytes`, with an escape for each control character that is not in `allowed`, for each character that reorders
 * text, and for each byte that is not UTF-8. */
void buffer_escape(Buffer *buffer, const char *bytes, size_t length, const char *allowed);

/* Both empty the buffer. The first result is the caller's to free, and the second is temporary. */
char *buffer_take(Buffer *buffer);
const char *buffer_temporary(Buffer *buffer);

/* ---- Text ---- */

/* The caller frees it. NULL gives NULL. */
char *text_copy(const char *text);

/* These give temporary text. */
const char *text_format(const char *format, ...) PRINTF_LIKE(1);
const char *text_escape(const char *bytes, size_t length, const char *allowed);
const char *text_cut(const char *text, size_t limit);     /* At most `limit` bytes, then "...". */
const char *text_count(long count, const char *singular); /* "1 graph", "2 graphs". */
const char *text_of(PyObject *value);                     /* str(value) on one line, escaped; "" for NULL or None. */
void buffer_add_text_of(Buffer *buffer, PyObject *value);
const char *bytes_of(PyObject *string); /* UTF-8, with undecodable bytes restored. */
const char *text_join(PyObject *items, const char *separator);
const char *text_trim(const char *text);

/* "; did you mean 'WORD'?" if one of `candidates`, a list of str, is close to `word`; otherwise "". */
const char *text_suggestion(const char *word, PyObject *candidates);

/* The columns that escaped text takes on a terminal. */
int text_width(const char *text);

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* A new str, in which bytes that are not UTF-8 survive. NULL gives None. */
PyObject *string_from(const char *text);

/* ---- Words of a command ---- */

const char *skip_spaces(const char *text);

/* Takes the next word as temporary text, or "" at the end. Quotes and backslashes protect spaces and quotes. Returns
 * NULL with an error set if a quote is not closed. */
const char *take_word(const char **cursor);

/* Takes the next word if it is `keyword`, in any letter case. */
bool take_keyword(const char **cursor, const char *keyword);

/* `text` as take_word() would need it. Temporary. */
const char *text_quote(const char *text);

/* Reads a whole decimal number from `minimum` to INT_MAX. Otherwise sets an error that calls it `what`. */
int parse_number(const char *text, const char *what, int minimum, int *number);

bool text_is_digits(const char *text);

/* ---- Errors ---- */

/* sotdb.CommandError: the user's mistake, whose message is complete in itself. Borrowed. */
PyObject *command_error(void);

/* Sets a CommandError. */
void set_error(const char *format, ...) PRINTF_LIKE(1);

/* The same, as an expression whose value is -1. */
#define fail(...) (set_error(__VA_ARGS__), -1)

/* Takes the pending exception and gives it as one line of temporary text. */
const char *take_error(void);

/* ---- Python ---- */

PyObject *python_attribute(const char *module, const char *name);

/* Calls a function of a module. `format` lists the arguments as Py_BuildValue does, without the parentheses. */
PyObject *call_python(const char *module, const char *function, const char *format, ...);

/* Steals `iterable`, which may be NULL, and gives a new list of its items. */
PyObject *list_from(PyObject *iterable);

/* Both steal `value`, and fail if it is NULL. */
int list_add(PyObject *list, PyObject *value);
int field_set(PyObject *dict, const char *key, PyObject *value);

/* These never fail. A key that is missing or None, or a `dict` that is none, gives NULL, "", -1, 0.0 and false. */
PyObject *field(PyObject *dict, const char *key);
const char *field_text(PyObject *dict, const char *key);
long field_number(PyObject *dict, const char *key);
double field_real(PyObject *dict, const char *key);
bool field_is_true(PyObject *dict, const char *key);

/* -1 for anything but an int that fits. */
long number_of(PyObject *value);

static inline PyObject *or_none(PyObject *value) {
    return value != NULL ? value : Py_None;
}
