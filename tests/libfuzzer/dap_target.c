/* The client's bytes, through the relay's reader and the channel, to the server at a stop in a real translation. */
#include "debugger/dap/channel.h"
#include "debugger/dap/handles.h"
#include "debugger/dap/requests.h"
#include "debugger/dap/server.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "tests/libfuzzer/harness.h"

static const char program[] = "import sotdb\n"
                              "def inner(table, text):\n"
                              "    sotdb.psdb.breakpoint()\n"
                              "@sotdb.capture\n"
                              "def outer():\n"
                              "    return inner({'a': [1, (2, {3})], 4: range(5)}, 'é😀')\n";

/* These run code, change the process or leave the stop. */
static const char *const harmful[] = {"launch", "evaluate", "completions", "terminate", "continue",
                                      "next",   "stepIn",   "stepOut",     "stepBack",  "reverseContinue"};

static WireReader reader;
static const char *input;
static size_t input_length;
static long last_handle; /* Of the inputs before this one. */

static void require(bool condition) {
    if (!condition) {
        PyErr_Print();
        abort();
    }
}

/* Steals `message`. What the server says must survive the channel, and be a message on the wire. */
static PyObject *through_channel(PyObject *message) {
    OWNED owned = message;
    Backlog backlog = {0};
    require(owned != NULL && channel_put(&backlog.buffer, owned) == 0);
    PyObject *copy = channel_take(&backlog);
    require(copy != NULL && wire_put(&backlog.buffer, copy) == 0);
    free(backlog.buffer.bytes);
    return copy;
}

static void refuse(PyObject *request) {
    require(PyErr_ExceptionMatches(command_error()));
    const char *cause = take_error();
    Py_DECREF(through_channel(wire_failure(request, cause)));
}

/* No handle is used twice, so an input's own are counted from those that have gone before. */
static void shift_handle(PyObject *arguments, const char *name) {
    long handle = field_number(arguments, name);
    require(handle < 1 || handle > 1000 || field_set(arguments, name, PyLong_FromLong(last_handle + handle)) == 0);
}

static void answer(PyObject *request) {
    for (size_t index = 0; index < COUNT_OF(harmful); index++) {
        if (strcmp(field_text(request, "command"), harmful[index]) == 0) {
            return;
        }
    }
    shift_handle(field(request, "arguments"), "frameId");
    shift_handle(field(request, "arguments"), "variablesReference");
    PyObject *body = requests_answer(request);
    require((body == NULL) == (PyErr_Occurred() != NULL));
    if (body == NULL) {
        refuse(request);
    } else {
        Py_DECREF(through_channel(wire_response(request, body)));
    }
}

static void serve(const char *bytes, size_t length) {
    buffer_append(&reader.input.buffer, bytes, length);
    for (;;) {
        OWNED culprit = NULL;
        PyObject *request = wire_take(&reader, &culprit);
        if (request != NULL) {
            OWNED received = through_channel(request);
            answer(received);
        } else if (PyErr_Occurred()) {
            refuse(culprit);
        } else {
            return;
        }
    }
}

static void start_reading(void) {
    free(reader.input.buffer.bytes);
    reader = (WireReader){0};
}

/* The input is read as a stream that arrives in two parts. Few mutations keep a Content-Length true, so each of its
 * lines is then given one. */
static void converse(void) {
    size_t start = console_divert();
    last_handle = handles_add(HANDLE_ROWS, PyList_New(0));
    start_reading();
    serve(input, input_length / 2);
    serve(input + input_length / 2, input_length - input_length / 2);
    for (const char *line = input, *end; (end = memchr(line, '\n', input + input_length - line)); line = end + 1) {
        const char *header = text_format("Content-Length: %td\r\n\r\n", end - line);
        start_reading();
        serve(header, strlen(header));
        serve(line, end - line);
    }
    while (breakpoints_count() > 0) {
        breakpoints_delete(breakpoints_at_index(0));
    }
    breakpoints_notify_changes(breakpoints_last_number());
    handles_expire();
    Py_XDECREF(console_collect(start));
    session.resuming = true;
}

void fuzz_input(const char *bytes, size_t length) {
    static const Editor editor = {converse, breakpoint_passes};
    static PyObject *function;
    if (function == NULL) {
        OWNED names = call_python("runpy", "run_path", "s", fuzz_file("program.py", program, strlen(program)));
        require((function = Py_XNewRef(field(names, "outer"))) != NULL);
        server.launch = PyDict_New();
        server.initialized = server.configured = true;
        session.editor = &editor;
    }
    input = bytes;
    input_length = length;
    OWNED result = PyObject_CallNoArgs(function);
    require(result != NULL);
}
