#include "debugger/dap/server.h"

#include "debugger/dap/channel.h"
#include "debugger/dap/handles.h"
#include "debugger/dap/requests.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <poll.h>
#include <signal.h>

/* SIGINT belongs to the program, which may have a handler of its own. */
#define PAUSE_SIGNAL (SIGRTMAX - 3)

enum { MILLISECONDS_BETWEEN_SIGNALS = 100 };

Server server = {.channel = -1, .first_line = 1, .first_column = 1};

static struct {
    PyObject *launch_request; /* The launch request, while it awaits its response. */
    PyObject *pause_handler;
    pthread_t main_thread;
    _Atomic bool signal_is_unheard;
} serving;

/* The events to send after the response, while this thread answers a request. */
static _Thread_local PyObject *later_events;
static _Thread_local struct {
    bool active;
    Buffer text, complaints;
} diversion;

/* ---- Speaking ---- */

/* Steals `message`. */
static void send_message(PyObject *message) {
    OWNED owned = message;
    channel_send(server.channel, owned);
}

void server_notify(const char *event, PyObject *body) {
    if (later_events == NULL) {
        send_message(wire_event(event, body));
    } else if (list_add(later_events, wire_event(event, body)) < 0) {
        PyErr_Clear();
    }
}

static bool take_output(const char *text, bool is_error) {
    if (session.forked) {
        return false;
    }
    if (diversion.active) {
        buffer_add(is_error ? &diversion.complaints : &diversion.text, text);
    } else if (text[0] != '\0') {
        PyObject *pending = PyErr_GetRaisedException();
        send_message(wire_output("console", string_from(text)));
        PyErr_SetRaisedException(pending);
    }
    return true;
}

void server_divert(void) {
    console_flush();
    diversion.active = true;
}

PyObject *server_collect(void) {
    console_flush();
    diversion.active = false;
    OWNED_TEXT text = buffer_take(&diversion.text);
    OWNED_TEXT complaints = buffer_take(&diversion.complaints);
    if (complaints[0] != '\0') {
        (void)take_output(text, false);
        set_error("%s", text_trim(complaints + (text_starts(complaints, "sotdb: ") ? strlen("sotdb: ") : 0)));
        return NULL;
    }
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text) - text_ends(text, "\n"), "replace");
}

/* ---- Listening ---- */

static void respond(PyObject *request, PyObject *body) {
    send_message(body ? wire_response(request, body) : wire_failure(request, take_error()));
}

/* Answers a request while the program runs. Flushing the program's streams could deadlock: the program may be in the
 * middle of a write, holding their lock, and waiting for our turn. */
static PyObject *answer_beside_program(PyObject *request) {
    size_t start = console_divert();
    PyObject *body = requests_answer(request);
    OWNED text = console_collect(start);
    (void)take_output(bytes_of(text), false);
    return body;
}

/* Answers one request. Returns false if the relay has gone, in which case this process is about to be killed. */
static bool serve_request(void) {
    TEXT_SCOPE;
    OWNED request = channel_receive(server.channel);
    OWNED events = later_events = request ? PyList_New(0) : NULL;
    if (events == NULL) {
        PyErr_Clear();
        return false;
    }
    bool was_launched = server.launch != NULL;
    OWNED body = control_stop() ? requests_answer(request) : answer_beside_program(request);
    later_events = NULL;
    if (!was_launched && server.launch != NULL) {
        serving.launch_request = Py_NewRef(request);
    } else {
        respond(request, Py_XNewRef(body));
    }
    FOR_EACH(event, events) {
        send_message(Py_NewRef(event));
    }
    return true;
}

static bool request_waits(int milliseconds) {
    return poll(&(struct pollfd){server.channel, POLLIN}, 1, milliseconds) > 0;
}

/* The body of the listening thread, which ends with the interpreter, as a daemon thread does. */
static void *serve_while_running(void *unused) {
    (void)PyGILState_Ensure();
    for (bool goes_on = true; goes_on;) {
        PyThreadState *thread = PyEval_SaveThread();
        /* A signal that arrives just before a blocking call does not interrupt it, so it is sent until it is heard. */
        while (!request_waits(serving.signal_is_unheard ? MILLISECONDS_BETWEEN_SIGNALS : -1) &&
               serving.signal_is_unheard) {
            pthread_kill(serving.main_thread, PAUSE_SIGNAL);
        }
        PyEval_RestoreThread(thread);
        control_enter();
        goes_on = !request_waits(0) || serve_request();
        control_leave();
    }
    (void)PyEval_SaveThread();
    return NULL;
}

/* ---- Pausing ---- */

static PyObject *handle_pause(PyObject *self, PyObject *arguments) {
    serving.signal_is_unheard = false;
    bool is_wanted = server.pausing && session.phase == PROGRAM_RUNNING;
    return is_wanted && control_interrupt() < 0 ? NULL : Py_NewRef(Py_None);
}

int server_interrupt(void) {
    OWNED handler = call_python("_signal", "getsignal", "i", PAUSE_SIGNAL);
    if (handler == NULL || handler != serving.pause_handler) {
        return fail("the program has taken signal %d, which is needed to pause it", PAUSE_SIGNAL);
    }
    server.pausing = true;
    serving.signal_is_unheard = true;
    pthread_kill(serving.main_thread, PAUSE_SIGNAL);
    return 0;
}

/* Starts the listening thread. It blocks every signal, so that the program's signals reach the same threads as ever. */
static int begin_listening(void) {
    static PyMethodDef handler = {"pause_in_sotdb", handle_pause, METH_VARARGS};
    serving.main_thread = pthread_self();
    serving.pause_handler = PyCFunction_New(&handler, NULL);
    OWNED previous =
        serving.pause_handler ? call_python("_signal", "signal", "iO", PAUSE_SIGNAL, serving.pause_handler) : NULL;
    if (previous == NULL) {
        return -1;
    }
    sigset_t all, usual;
    pthread_t listener;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    int error = pthread_create(&listener, NULL, serve_while_running, NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return error != 0 ? fail("cannot start a thread: %s", strerror(error)) : 0;
}

/* ---- The session ---- */

static void serve_or_quit(void) {
    if (!serve_request()) {
        control_quit(EXIT_FAILURE);
    }
}

/* Responds to the launch request, which has succeeded once the subcommand reaches its first prompt. */
static void finish_launch(void) {
    Py_XDECREF(server_collect());
    if (PyErr_Occurred()) {
        complain("%s", take_error());
    }
    int status = begin_listening();
    respond(serving.launch_request, status < 0 ? NULL : Py_NewRef(Py_None));
    Py_CLEAR(serving.launch_request);
    if (status < 0) {
        control_quit(EXIT_FAILURE);
        return;
    }
    launch_announce();
    while (!server.configured && !session.quitting) {
        serve_or_quit();
    }
    launch_begin();
}

static void converse(void) {
    if (serving.launch_request != NULL) {
        finish_launch();
    } else if (server.terminating) {
        control_quit(EXIT_SUCCESS);
    } else if (control_stop() != NULL && !field_is_true(server.launch, "noDebug")) {
        stops_announce();
        while (!session.resuming) {
            serve_or_quit();
            console_flush();
        }
        handles_expire();
    }
}

int server_run(int channel) {
    static const Editor editor = {converse, breakpoint_passes};
    server.channel = channel;
    session.editor = &editor;
    console_redirect(take_output);
    while (server.launch == NULL && !session.quitting) {
        serve_or_quit();
    }
    if (session.quitting) {
        return session.status;
    }
    server_divert();
    int status = launch_run();
    if (serving.launch_request != NULL) {
        OWNED output = server_collect();
        respond(serving.launch_request, NULL);
    }
    return status;
}
