#include "debugger/dap/wire.h"

#include "debugger/support/command_words.h"
#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/pydata.h"

#define LENGTH_FIELD "Content-Length:"

void backlog_consume(Backlog *backlog, size_t length) {
    backlog->used += length;
    backlog->position += length;
    size_t left = backlog_length(backlog);
    if (backlog->used > left) { /* So no byte is moved more than once, on average. */
        memmove(backlog->buffer.bytes, backlog_bytes(backlog), left + 1);
        backlog->buffer.length = left;
        backlog->used = 0;
    }
}

/* ---- Headers ---- */

static bool is_length_field(const char *text) {
    return PyOS_strnicmp(text, LENGTH_FIELD, strlen(LENGTH_FIELD)) == 0;
}

static bool find_next_header(Backlog *input) {
    size_t start = 0;
    while (start + strlen(LENGTH_FIELD) <= backlog_length(input) && !is_length_field(backlog_bytes(input) + start)) {
        start++;
    }
    backlog_consume(input, start);
    return backlog_length(input) >= strlen(LENGTH_FIELD);
}

/* `line` has no end of line. */
static int read_field(const char *line, size_t length, int *body_length) {
    size_t name = 0;
    while (name < length && (Py_ISALNUM(line[name]) || line[name] == '-')) {
        name++;
    }
    if (name == 0 || name == length || line[name] != ':') {
        return fail("expected a header such as '" LENGTH_FIELD " 119', not '%s'",
                    text_cut(text_escape(line, length, ""), 80));
    }
    if (!is_length_field(line)) {
        return 0;
    }
    const char *value = text_trim(text_escape(line + name + 1, length - name - 1, "\t"));
    if (text_is_digits(value) && strtoll(value, NULL, 10) > WIRE_BODY_LIMIT) {
        return fail("a message of %s bytes is too long; the limit is %d", text_cut(value, 40), WIRE_BODY_LIMIT);
    }
    return parse_number(value, "Content-Length", 0, body_length);
}

/* Returns the length of the header with its empty line, 0 if it is not complete, or -1 with an error set. `*fault` is
 * then where the line at fault begins. */
static long read_header(const Backlog *input, int *body_length, size_t *fault) {
    const char *bytes = backlog_bytes(input), *end;
    size_t available = Py_MIN(backlog_length(input), (size_t)WIRE_HEADER_LIMIT);
    *body_length = -1;
    for (*fault = 0; (end = memchr(bytes + *fault, '\n', available - *fault)) != NULL; *fault = end + 1 - bytes) {
        const char *line = bytes + *fault;
        size_t length = end - line - (end > line && end[-1] == '\r');
        if (length == 0) {
            return *body_length < 0 ? fail("the message has no Content-Length") : end + 1 - bytes;
        }
        if (read_field(line, length, body_length) < 0) {
            return -1;
        }
    }
    return available == WIRE_HEADER_LIMIT ? fail("the header is too long; the limit is %d bytes", WIRE_HEADER_LIMIT)
                                          : 0;
}

/* ---- Bodies ---- */

static int check_nesting(const char *bytes, size_t length) {
    bool in_string = false;
    long depth = 0;
    for (size_t index = 0; index < length && depth <= WIRE_NESTING_LIMIT; index++) {
        char byte = bytes[index];
        index += in_string && byte == '\\';
        in_string ^= byte == '"';
        depth += in_string ? 0 : (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
    return depth > WIRE_NESTING_LIMIT ? fail("the message nests too deeply; the limit is %d", WIRE_NESTING_LIMIT) : 0;
}

static PyObject *parse_body(const char *bytes, size_t length) {
    if (check_nesting(bytes, length) < 0) {
        return NULL;
    }
    OWNED text = PyUnicode_Decode(bytes, (Py_ssize_t)length, "utf-8-sig", NULL);
    PyObject *value = json_data(text);
    if (value == NULL) {
        OWNED error = PyErr_GetRaisedException();
        set_error("the message is not JSON: %s", text_cut(text_of(error), 200));
    }
    return value;
}

/* The request's "seq", or -1 if it has no sound one. */
static long sequence_number(PyObject *request) {
    PyObject *number = field(request, "seq");
    return number && PyLong_CheckExact(number) && number_of(number) <= INT_MAX ? Py_MAX(number_of(number), -1) : -1;
}

static const char *command_of(PyObject *request) {
    PyObject *command = field(request, "command");
    return command && PyUnicode_Check(command) ? text_cut(text_of(command), 200) : "";
}

static int check_request(PyObject *message) {
    if (!PyDict_Check(message)) {
        return fail("the message is not a JSON object");
    }
    if (strcmp(field_text(message, "type"), "request") != 0) {
        return fail("the message's 'type' must be \"request\"");
    }
    if (sequence_number(message) < 0) {
        return fail("the request's 'seq' must be a whole number from 0 to %d", INT_MAX);
    }
    return command_of(message)[0] == '\0' ? fail("the request has no 'command'") : 0;
}

PyObject *wire_take(WireReader *reader, PyObject **culprit) {
    Backlog *input = &reader->input;
    if (backlog_length(input) < reader->missing_below || (reader->lost && !find_next_header(input))) {
        return NULL;
    }
    backlog_consume(input, strspn(backlog_bytes(input), "\r\n")); /* Some clients end each body with a line's end. */
    int body_length;
    size_t fault;
    long header_length = read_header(input, &body_length, &fault);
    reader->lost = header_length < 0;
    reader->missing_below = 0;
    if (header_length <= 0) {
        backlog_consume(input, reader->lost ? Py_MIN(fault + 1, backlog_length(input)) : 0);
        return NULL;
    }
    if (backlog_length(input) < (size_t)header_length + body_length) {
        reader->missing_below = header_length + body_length;
        return NULL;
    }
    OWNED message = parse_body(backlog_bytes(input) + header_length, body_length);
    /* If the length was wrong, the next header may be anywhere, even within this supposed body. No byte is searched a
     * third time, or the time could grow as the square of the input. */
    reader->lost = message == NULL;
    bool goes_back = reader->lost && input->position >= reader->reread_until;
    if (goes_back) {
        reader->reread_until = input->position + header_length + body_length;
    }
    backlog_consume(input, header_length + (goes_back ? 0 : body_length));
    if (message != NULL && check_request(message) < 0) {
        *culprit = Py_NewRef(message);
        return NULL;
    }
    return Py_XNewRef(message);
}

/* ---- Writing ---- */

/* A lone surrogate is replaced, because strict parsers refuse the whole message for one. */
int wire_put(Buffer *output, PyObject *message) {
    OWNED text = json_text(message, JSON_UNICODE);
    OWNED body = text ? PyUnicode_AsEncodedString(text, "utf-8", "replace") : NULL;
    if (body == NULL) {
        return -1;
    }
    buffer_format(output, LENGTH_FIELD " %zd\r\n\r\n", PyBytes_GET_SIZE(body));
    buffer_append(output, PyBytes_AS_STRING(body), PyBytes_GET_SIZE(body));
    return 0;
}

/* Steals both. */
static PyObject *with_body(PyObject *message, PyObject *body) {
    OWNED owned = message;
    OWNED contents = body;
    return contents == Py_None || field_set(owned, "body", Py_XNewRef(contents)) == 0 ? Py_XNewRef(owned) : NULL;
}

PyObject *wire_event(const char *name, PyObject *body) {
    return body ? with_body(Py_BuildValue("{ssss}", "type", "event", "event", name), body) : NULL;
}

static PyObject *begin_response(PyObject *request, bool success) {
    return Py_BuildValue("{ssslsssO}", "type", "response", "request_seq", Py_MAX(sequence_number(request), 0),
                         "command", command_of(request), "success", success ? Py_True : Py_False);
}

PyObject *wire_response(PyObject *request, PyObject *body) {
    return body ? with_body(begin_response(request, true), body) : NULL;
}

PyObject *wire_failure(PyObject *request, const char *cause) {
    OWNED response = begin_response(request, false);
    return field_set(response, "message", string_from(cause)) < 0 ? NULL : with_body(Py_NewRef(response), PyDict_New());
}

PyObject *wire_output(const char *category, PyObject *text) {
    return wire_event("output", Py_BuildValue("{sssN}", "category", category, "output", text));
}
