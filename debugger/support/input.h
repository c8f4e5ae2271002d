/* debugger/support/input.h: the bytes of a file or of standard input, compressed or not, and the lines that they make.
 *
 * Those that return an int give -1 with an error set on failure. */
#pragma once

#include "debugger/support/json.h"

/* A longer line is taken as several. */
enum { LINE_LIMIT = 1 << 20 };

typedef struct {
    PyObject *raw, *file; /* The second undoes compression and UTF-16. */
    PyObject *hash;
    long long size;  /* Of what has been read so far, as is the hash. */
    long long limit; /* Reading ends at this size. */
    time_t modified; /* The present, unless it is a regular file. */
    char *damage;    /* Why reading ended early, or NULL. */
    char *bytes;     /* bytes[start..end) has been read and not yet taken. */
    size_t start, end;
    bool has_mark; /* It starts with the byte order mark of UTF-8. */
    bool ended;
} Input;

/* "-" is standard input. Call input_close() whether or not it succeeds. */
int input_open(Input *input, const char *path);
void input_close(Input *input);

/* Shows the next `length` bytes, at most LINE_LIMIT, without taking them; fewer only at the end. */
int input_peek(Input *input, size_t length, StringView *bytes);

static inline void input_skip(Input *input, size_t length) {
    input->start += length;
}

/* Takes some whole lines, without their terminal escapes and NULs and with "\n" for every kind of line end. Only the
 * last of an input can lack its end. Returns 1, or 0 when there are no more. They are valid until the next call. */
int input_take_lines(Input *input, StringView *lines);

/* A new str: the SHA-256 of what has been read. */
PyObject *input_digest(Input *input);

/* The same, of any bytes. */
PyObject *digest_of(StringView bytes);

/* Reads the rest of an input as JSON. Errors start with `name`. */
PyObject *input_json(Input *input, const char *name);

/* The same for a whole file, which must pass json_check_format(). */
PyObject *json_file_read(const char *path, const char *name, const char *what, int newest);
