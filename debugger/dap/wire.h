/* debugger/dap/wire.h: the protocol's messages, as plain Python data and as the client's bytes. */
#pragma once

#include "debugger/support/text.h"

enum { WIRE_HEADER_LIMIT = 8 << 10, WIRE_BODY_LIMIT = 16 << 20, WIRE_NESTING_LIMIT = 64 };

/* Bytes that wait to be read or written, of which the first `used` are done with. Start from {0}. */
typedef struct {
    Buffer buffer;
    size_t used;
    size_t position; /* How many bytes have been consumed in all. */
} Backlog;

static inline const char *backlog_bytes(const Backlog *backlog) {
    return backlog->buffer.bytes ? backlog->buffer.bytes + backlog->used : "";
}

static inline size_t backlog_length(const Backlog *backlog) {
    return backlog->buffer.length - backlog->used;
}

void backlog_consume(Backlog *backlog, size_t length);

/* Start from {0}, and append to `input.buffer`. */
typedef struct {
    Backlog input;
    size_t missing_below; /* The message at the front is known to need this many bytes. */
    size_t reread_until;  /* The position at which the latest body that is being searched for headers ends. */
    bool lost;            /* After a bad message, everything up to the next Content-Length is passed over. */
} WireReader;

/* Removes the next message. Returns a request, as a dict whose "seq" and "command" are sound; or NULL with no exception
 * if more bytes are needed; or NULL with an error set if the message is bad. Then `*culprit` may be set to a new
 * reference to as much of it as could be read, for wire_failure(). */
PyObject *wire_take(WireReader *reader, PyObject **culprit);

/* Appends a message with its header. Returns -1 with an exception set on failure. */
int wire_put(Buffer *output, PyObject *message);

/* These make messages that lack only their "seq". `body` is stolen, and is a dict or None. */
PyObject *wire_event(const char *name, PyObject *body);
PyObject *wire_response(PyObject *request, PyObject *body);
PyObject *wire_failure(PyObject *request, const char *cause); /* `request` may be anything, or NULL. */
PyObject *wire_output(const char *category, PyObject *text);  /* Steals `text`. */
