/* debugger/support/input.h: the bytes of a file or of standard input, compressed or not, and the lines that they make.
 * A function that returns an int gives -1, with an error set, on failure. */
#pragma once

#include "debugger/support/json.h"

/* A longer line is read as several. */
enum { LINE_LIMIT = 1 << 20 };

typedef struct {
    PyObject *raw, *file; /* `file` wraps `raw`, to undo compression and recode to UTF-8. */
    PyObject *hash;
    long long size;  /* How many bytes have been read and hashed. */
    long long limit; /* Reading ends at this size. */
    time_t modified; /* The time of the last change; for all but a regular file, the present. */
    char *damage;    /* Why reading ended early, or NULL. */
    char *bytes;     /* bytes[start..end) has been read and not yet consumed. */
    size_t start, end;
    bool has_mark; /* The file starts with the byte order mark of UTF-8. */
    bool ended;
} Input;

/* Opens `path`, where "-" is standard input. Call input_close() even after a failure. */
int input_open(Input *input, const char *path);
void input_close(Input *input);

/* Gives the next `length` bytes, at most LINE_LIMIT, without consuming them; fewer only at the end. */
int input_peek(Input *input, size_t length, StringView *bytes);

static inline void input_skip(Input *input, size_t length) {
    input->start += length;
}

/* Consumes some whole lines, and gives them without terminal escapes and NULs, and with "\n" for every kind of line
 * end. Only an input's last line can lack its end. Returns 1, or 0 when there are no more. The lines are valid until
 * the next call. */
int input_take_lines(Input *input, StringView *lines);

/* A new str: the SHA-256 of what has been read. */
PyObject *input_digest(Input *input);

/* A new str: the SHA-256 of `bytes`. */
PyObject *digest_of(StringView bytes);

/* Reads the rest of an input as JSON. Errors start with `name`. */
PyObject *input_json(Input *input, const char *name);

/* Reads a whole file as JSON, which must pass json_check_format(). */
PyObject *json_file_read(const char *path, const char *name, const char *what, int newest);
