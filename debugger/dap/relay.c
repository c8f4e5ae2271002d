#include "debugger/dap/relay.h"

#include "debugger/dap/channel.h"
#include "debugger/dap/processes.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    CHUNK_SIZE = 64 << 10,
    /* With this much waiting for the client or for the server, nothing more is read, so memory stays bounded. */
    BACKLOG_LIMIT = 1 << 20,
    QUEUE_LIMIT = 64,
    /* Once the client has said or shown that it is leaving, how long anything may keep us waiting. */
    PATIENCE_MILLISECONDS = 3000,
};

typedef struct {
    const char *category;
    int descriptor; /* -1 once the stream has ended. */
    Backlog text;   /* The first bytes of a character, whose rest is yet to come. */
} Stream;

static struct {
    WireReader from_client;
    Backlog to_client, to_server, from_server;
    Stream streams[2];
    int channel;
    pid_t server;       /* 0 once the server has ended. */
    PyObject *queue;    /* A list of the requests that have no response yet. */
    bool forwarded;     /* The first request in the queue is with the server. */
    long last_sequence; /* Of our own messages. */
    bool input_ended, leaving, finished;
    long deadline; /* When to stop waiting, while `leaving`. */
} relay;

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void begin_leaving(void) {
    relay.leaving = true;
    relay.deadline = milliseconds() + PATIENCE_MILLISECONDS;
}

/* Steals `message`. */
static void tell_client(PyObject *message) {
    OWNED owned = message;
    if (field_set(owned, "seq", PyLong_FromLong(++relay.last_sequence)) < 0 ||
        wire_put(&relay.to_client.buffer, owned) < 0) {
        PyErr_Clear();
    }
}

/* Reads all that is there now, which is at most what the kernel holds. Returns false at the end of the input. */
static bool read_waiting(int descriptor, Buffer *into) {
    char chunk[CHUNK_SIZE];
    int waiting = 0;
    if (descriptor < 0 || poll(&(struct pollfd){descriptor, POLLIN}, 1, 0) <= 0) {
        return descriptor >= 0;
    }
    (void)ioctl(descriptor, FIONREAD, &waiting);
    waiting = Py_MIN(waiting, BACKLOG_LIMIT);
    do {
        ssize_t length = read(descriptor, chunk, sizeof chunk);
        if (length <= 0) {
            return length < 0 && (errno == EINTR || errno == EAGAIN);
        }
        buffer_append(into, chunk, length);
        waiting -= (int)length;
    } while (waiting > 0);
    return true;
}

static void end_descriptor(int *descriptor) {
    if (*descriptor >= 0) {
        close(*descriptor);
    }
    *descriptor = -1;
}

/* ---- From the server ---- */

static void pass_on_output(void) {
    for (Stream *stream = relay.streams; stream < relay.streams + COUNT_OF(relay.streams); stream++) {
        if (!read_waiting(stream->descriptor, &stream->text.buffer)) {
            end_descriptor(&stream->descriptor);
        }
        Py_ssize_t length = (Py_ssize_t)backlog_length(&stream->text);
        OWNED text = PyUnicode_DecodeUTF8Stateful(backlog_bytes(&stream->text), length, "backslashreplace",
                                                  stream->descriptor >= 0 ? &length : NULL);
        backlog_consume(&stream->text, length);
        if (length > 0) {
            tell_client(wire_output(stream->category, Py_XNewRef(text)));
        }
    }
}

/* Steals `response`, which answers the first request in the queue. */
static void respond(PyObject *response) {
    tell_client(response);
    (void)PySequence_DelItem(relay.queue, 0);
    relay.forwarded = false;
    relay.deadline = milliseconds() + PATIENCE_MILLISECONDS;
}

/* The channel is read first, so all that the program wrote before these messages is in its pipes by now. */
static void hear_server(void) {
    if (!read_waiting(relay.channel, &relay.from_server.buffer)) {
        end_descriptor(&relay.channel);
    }
    pass_on_output();
    for (PyObject *message; (message = channel_take(&relay.from_server)) != NULL;) {
        if (relay.forwarded && field(message, "request_seq") != NULL) {
            respond(message);
        } else {
            tell_client(message);
        }
    }
    PyErr_Clear();
}

static void note_exit(int status) {
    relay.server = 0;
    hear_server();
    if (WIFSIGNALED(status)) {
        const char *text =
            text_format("The program was ended by signal %d (%s).\n", WTERMSIG(status), strsignal(WTERMSIG(status)));
        tell_client(wire_output("console", string_from(text)));
    }
    tell_client(wire_event("exited", Py_BuildValue("{si}", "exitCode", processes_exit_code(status))));
    tell_client(wire_event("terminated", Py_NewRef(Py_None)));
}

/* Returns false if we have been told to end. */
static bool hear_signal(int signals) {
    struct signalfd_siginfo received;
    if (read(signals, &received, sizeof received) == sizeof received && received.ssi_signo != SIGCHLD) {
        return false;
    }
    int status;
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (child == relay.server) {
            note_exit(status);
        }
    }
    return true;
}

/* ---- From the client ---- */

static bool is_command(PyObject *request, const char *command) {
    return strcmp(field_text(request, "command"), command) == 0;
}

static PyObject *answer_without_server(PyObject *request) {
    if (is_command(request, "threads")) {
        return wire_response(request, Py_BuildValue("{s[]}", "threads"));
    }
    if (is_command(request, "terminate")) {
        return wire_response(request, Py_NewRef(Py_None));
    }
    return wire_failure(request, "the program has ended");
}

static void disconnect(PyObject *request) {
    bool was_running = relay.server != 0;
    processes_end_all();
    relay.server = 0;
    pass_on_output();
    if (was_running) {
        tell_client(wire_event("terminated", Py_NewRef(Py_None)));
    }
    respond(wire_response(request, Py_NewRef(Py_None)));
    relay.finished = true;
}

/* Answers the first request in the queue, or forwards it. Returns whether a request was answered. */
static bool serve_first_request(void) {
    TEXT_SCOPE;
    OWNED request = Py_XNewRef(item_at(relay.queue, 0));
    if (request == NULL || (relay.forwarded && relay.server != 0)) {
        return false;
    }
    if (is_command(request, "disconnect")) {
        disconnect(request);
    } else if (relay.server == 0) {
        respond(answer_without_server(request));
    } else if (channel_put(&relay.to_server.buffer, request) < 0) {
        respond(wire_failure(request, take_error()));
    } else {
        relay.forwarded = true;
    }
    return !relay.forwarded;
}

static bool has_room(void) {
    return backlog_length(&relay.to_client) < BACKLOG_LIMIT;
}

/* Queues the client's next request, or refuses a bad one. Returns whether there was a message. */
static bool take_message(void) {
    TEXT_SCOPE;
    OWNED culprit = NULL;
    OWNED request = length_of(relay.queue) < QUEUE_LIMIT ? wire_take(&relay.from_client, &culprit) : NULL;
    if (request != NULL && PyList_Append(relay.queue, request) == 0 && is_command(request, "disconnect")) {
        begin_leaving();
    }
    if (!PyErr_Occurred()) {
        return request != NULL;
    }
    const char *cause = take_error();
    tell_client(wire_failure(request ? request : culprit, cause));
    return true;
}

static void serve_requests(void) {
    while (!relay.finished && has_room() && (serve_first_request() || take_message())) {
    }
    if (relay.input_ended && !relay.finished && has_room() && length_of(relay.queue) == 0) {
        if (!relay.from_client.lost && backlog_length(&relay.from_client.input) > 0) {
            tell_client(wire_failure(NULL, "the input ended in the middle of a message"));
        }
        relay.finished = true;
    }
}

/* ---- The loop ---- */

/* Writes what the client can take without blocking, and returns false if the client has gone. Standard output is not
 * ours to make non-blocking, but once it has room it takes PIPE_BUF bytes at once. */
static bool write_to_client(void) {
    while (backlog_length(&relay.to_client) > 0 && poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, 0) > 0) {
        ssize_t written = write(STDOUT_FILENO, backlog_bytes(&relay.to_client),
                                Py_MIN(backlog_length(&relay.to_client), (size_t)PIPE_BUF));
        if (written < 0) {
            return errno == EINTR || errno == EAGAIN;
        }
        backlog_consume(&relay.to_client, written);
    }
    return true;
}

static void write_to_server(void) {
    ssize_t sent = send(relay.channel, backlog_bytes(&relay.to_server), backlog_length(&relay.to_server),
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    bool is_gone = sent < 0 && errno != EAGAIN && errno != EINTR;
    backlog_consume(&relay.to_server, is_gone ? backlog_length(&relay.to_server) : (size_t)Py_MAX(sent, 0));
}

/* Ends everything at the deadline, when the server is stuck or the client does not read. */
static void lose_patience(void) {
    processes_end_all();
    relay.server = 0;
    serve_requests();
    (void)write_to_client();
}

/* Waits for something to happen, and handles it. Returns whether to go on. */
static bool poll_once(int signals) {
    TEXT_SCOPE;
    enum { SIGNALS, CLIENT_INPUT, CLIENT_OUTPUT, CHANNEL };
    bool listens = has_room() && !relay.finished, wants_requests = listens && length_of(relay.queue) < QUEUE_LIMIT;
    struct pollfd watched[] = {
        [SIGNALS] = {signals, POLLIN},
        [CLIENT_INPUT] = {relay.input_ended || (relay.leaving && !wants_requests) ? -1 : STDIN_FILENO,
                          wants_requests ? POLLIN : 0},
        [CLIENT_OUTPUT] = {STDOUT_FILENO, backlog_length(&relay.to_client) > 0 ? POLLOUT : 0},
        [CHANNEL] = {listens ? relay.channel : -1, backlog_length(&relay.to_server) > 0 ? POLLIN | POLLOUT : POLLIN},
        {listens ? relay.streams[0].descriptor : -1, POLLIN},
        {listens ? relay.streams[1].descriptor : -1, POLLIN},
    };
    long patience = relay.leaving ? relay.deadline - milliseconds() : -1;
    if (relay.leaving && patience <= 0) {
        lose_patience();
        return false;
    }
    if (poll(watched, COUNT_OF(watched), (int)patience) < 0) {
        return errno == EINTR;
    }
    if ((watched[CLIENT_OUTPUT].revents & ~POLLOUT) != 0 || (watched[SIGNALS].revents && !hear_signal(signals))) {
        return false;
    }
    if (watched[CLIENT_INPUT].revents) {
        relay.input_ended = wants_requests && !read_waiting(STDIN_FILENO, &relay.from_client.input.buffer);
        if (!relay.leaving && (relay.input_ended || !wants_requests)) {
            begin_leaving();
        }
    }
    if (watched[CHANNEL].revents & POLLOUT) {
        write_to_server();
    }
    if (listens) {
        hear_server();
    }
    bool was_full;
    do {
        serve_requests();
        was_full = !has_room();
        if (!write_to_client()) {
            return false;
        }
    } while (was_full && has_room());
    return !relay.finished || backlog_length(&relay.to_client) > 0;
}

int relay_run(pid_t server, int channel, int output, int errors) {
    relay.server = server;
    relay.channel = channel;
    relay.streams[0] = (Stream){"stdout", output};
    relay.streams[1] = (Stream){"stderr", errors};
    static const int heard[] = {SIGCHLD, SIGTERM, SIGHUP, SIGINT};
    sigset_t set;
    sigemptyset(&set);
    for (size_t index = 0; index < COUNT_OF(heard); index++) {
        sigaddset(&set, heard[index]);
    }
    int signals = sigprocmask(SIG_BLOCK, &set, NULL) < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    if (signals < 0 || (relay.queue = PyList_New(0)) == NULL) {
        return -1;
    }
    for (bool goes_on = hear_signal(signals); goes_on;) { /* The server may have ended already. */
        goes_on = poll_once(signals);
    }
    return 0;
}
