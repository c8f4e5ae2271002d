/* debugger/support/text.h: builds strings, and makes any bytes or object safe to show. memory.h says how long temporary
 * text lives. Python's codec does the decoding, so whatever escapes or measures text needs the GIL. */
#pragma once

#include "vm/buffer.h"
#include "vm/references.h"

#include <stdarg.h>

/* ---- More ways to add to a Buffer ---- */

void buffer_format(Buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_format_list(Buffer *buffer, const char *format, va_list arguments);

/* Adds `bytes`, with an escape for each control character that is not in `allowed`, for each character that reorders
 * text, and for each byte that is not UTF-8. */
void buffer_escape(Buffer *buffer, const char *bytes, size_t length, const char *allowed);

/* Empties the buffer, and gives its text as temporary text. */
const char *buffer_temporary(Buffer *buffer);

/* ---- Text ---- */

/* A copy that the caller frees. NULL gives NULL. */
char *text_copy(const char *text);

/* These give temporary text. */
const char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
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

/* How many UTF-16 units, which editors count in, the first `limit` bytes of `text` make. */
int text_utf16_length(const char *text, size_t limit);

const char *skip_spaces(const char *text);

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);

/* A new str, in which bytes that are not UTF-8 survive. NULL gives None. */
PyObject *string_from(const char *text);
