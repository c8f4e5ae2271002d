/* debugger/trace/write/exit.c: closes the stream of a process that ends normally, but skips Python's exit handlers.
 * python/sotdb/_trace/recording_exit.py lists such processes. A stream that is left open reads as that of a crash. */
#include "debugger/support/pydata.h"
#include "debugger/trace/write/stream.h"

#include <signal.h>

static struct {
    pid_t process, dismisser;
    struct sigaction previous;
} worker;

/* SIGTERM waits meanwhile, since a Pool sends it to workers that it has just told to exit. */
static PyObject *close_stream(PyObject *self, PyObject *unused) {
    sigset_t termination, previous;
    (void)sigemptyset(&termination);
    (void)sigaddset(&termination, SIGTERM);
    (void)pthread_sigmask(SIG_BLOCK, &termination, &previous);
    writer_clean();
    if (take_turn()) {
        writer_close();
        writer_leave();
    }
    (void)pthread_sigmask(SIG_SETMASK, &previous, NULL);
    Py_RETURN_NONE;
}

/* Handles SIGTERM. From the parent to an idle worker, that is a normal end, so the stream is closed. A worker inside a
 * captured call counts as killed. Either way, the signal then does what it did before. */
static void hear_termination(int number, siginfo_t *about, void *context) {
    bool is_idle = trace_writer.open_translations == NULL && !trace_writer.busy;
    if (getpid() == worker.process && about->si_pid == worker.dismisser && is_idle) {
        writer_close();
    }
    (void)sigaction(number, &worker.previous, NULL);
    if (worker.previous.sa_flags & SA_SIGINFO) {
        worker.previous.sa_sigaction(number, about, context);
    } else {
        (void)raise(number);
    }
}

void writer_close_at_any_exit(void) {
    static PyMethodDef definition = {"close_stream", close_stream, METH_NOARGS};
    static bool has_replaced_exit;
    if (!has_replaced_exit) {
        has_replaced_exit = true;
        Py_XDECREF(
            call_python("sotdb._trace.recording_exit", "close_before_exit", "N", PyCFunction_New(&definition, NULL)));
    }
    OWNED dismisser = PyErr_Occurred() ? NULL : call_python("sotdb._trace.recording_exit", "dismisser", "");
    writer_absorb();
    struct sigaction current;
    if (number_of(dismisser) > 0 && sigaction(SIGTERM, NULL, &current) == 0 && current.sa_handler != SIG_IGN &&
        current.sa_sigaction != hear_termination) {
        worker.process = getpid();
        worker.dismisser = (pid_t)number_of(dismisser);
        (void)sigaction(SIGTERM, &(struct sigaction){.sa_sigaction = hear_termination, .sa_flags = SA_SIGINFO},
                        &worker.previous);
    }
}
