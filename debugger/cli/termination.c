/* debugger/cli/termination.c: a signal's handler cannot run Python, so it passes the news to the main thread by a
 * spare signal, which has a Python handler and ends any wait. Native code that never returns would keep that handler
 * from running, so a timer ends the process after a grace period. */
#include "debugger/cli/termination.h"

#include "debugger/job/job.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/progress_line.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/trace_writer.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

#define RELAY_SIGNAL (SIGRTMAX - 4)
#define DEADLINE_SIGNAL (SIGRTMAX - 5)

enum { GRACE_SECONDS = 5 };

static const int fatal_signals[] = {SIGTERM, SIGHUP};

static struct {
    int (*conclude)(int status);
    pid_t process;
    pthread_t main_thread;
    timer_t deadline;
    PyObject *real_exit, *real_setter; /* os._exit and _signal.signal */
    volatile sig_atomic_t received;    /* The number of the fatal signal, or 0. */
    volatile sig_atomic_t concluding, concluded;
} ending;

static void die_by(int number) {
    (void)signal(number, SIG_DFL);
    kill(getpid(), number);
}

static void hear_fatal_signal(int number) {
    if (getpid() != ending.process || ending.concluded) {
        die_by(number);
    } else if (ending.received == 0) { /* `timeout` sends its signal twice. */
        ending.received = number;
        timer_settime(ending.deadline, 0, &(struct itimerspec){.it_value.tv_sec = GRACE_SECONDS}, NULL);
        pthread_kill(ending.main_thread, RELAY_SIGNAL);
    }
}

static void hear_deadline(int number) {
    static const char notice[] = "sotdb: the program is stuck in native code, so it ends with no report.\n";
    if (ending.received != 0 && !ending.concluding) {
        (void)!write(STDERR_FILENO, notice, sizeof notice - 1);
        die_by(ending.received);
    }
}

int termination_conclude(int status) {
    if (ending.concluding || getpid() != ending.process) {
        return status;
    }
    ending.concluding = true;
    progress_line_hide();
    job_conclude(status);
    status = ending.conclude(status);
    job_end();
    console_flush();
    ending.concluded = true;
    if (ending.received != 0) {
        writer_clean();
        writer_close();
        die_by(ending.received);
    }
    return status;
}

static PyObject *conclude_for_signal(PyObject *self, PyObject *arguments) {
    TEXT_SCOPE;
    if (ending.received != 0 && !ending.concluding) {
        complain("sotdb: the program was ended by signal %d (%s); the report has what it met until then.",
                 ending.received, strsignal(ending.received));
        (void)termination_conclude(128 + ending.received);
    }
    Py_RETURN_NONE;
}

static PyObject *conclude_and_exit(PyObject *module, PyObject *arguments, PyObject *keywords) {
    TEXT_SCOPE;
    int status;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "i:_exit", (char *[]){"status", NULL}, &status)) {
        return NULL;
    }
    return PyObject_CallFunction(ending.real_exit, "i", termination_conclude(status));
}

/* Installs our handler for each fatal signal that is neither handled nor ignored (as `nohup` ignores SIGHUP). */
static void take_default_signals(void) {
    const struct sigaction ours = {.sa_handler = hear_fatal_signal, .sa_flags = SA_RESTART};
    for (size_t index = 0; index < COUNT_OF(fatal_signals); index++) {
        struct sigaction current;
        if (sigaction(fatal_signals[index], NULL, &current) == 0 && current.sa_handler == SIG_DFL) {
            sigaction(fatal_signals[index], &ours, NULL);
        }
    }
}

/* Wraps `_signal.signal`, to install our handler again if the program puts the default back. A handler that cleans up
 * and then sends itself the signal again does that. */
static PyObject *set_handler(PyObject *module, PyObject *arguments) {
    PyObject *previous = PyObject_Call(ending.real_setter, arguments, NULL);
    if (getpid() == ending.process) {
        take_default_signals();
    }
    return previous;
}

/* Puts `definition` in the place of the module's function of that name, which goes to `*real`. */
static int wrap_function(const char *module_name, PyMethodDef *definition, PyObject **real) {
    OWNED module = PyImport_ImportModule(module_name);
    *real = module ? PyObject_GetAttrString(module, definition->ml_name) : NULL;
    OWNED name = *real ? string_from(module_name) : NULL;
    OWNED ours = name ? PyCFunction_NewEx(definition, module, name) : NULL;
    return ours ? PyObject_SetAttrString(module, definition->ml_name, ours) : -1;
}

int termination_watch(int (*conclude)(int status)) {
    static PyMethodDef relayed = {"conclude_for_signal", conclude_for_signal, METH_VARARGS};
    static PyMethodDef setter = {"signal", set_handler, METH_VARARGS};
    static PyMethodDef exiter = {"_exit", AS_METHOD(conclude_and_exit), METH_VARARGS | METH_KEYWORDS};
    ending.conclude = conclude;
    ending.process = getpid();
    ending.main_thread = pthread_self();
    OWNED previous = call_python("_signal", "signal", "iN", RELAY_SIGNAL, PyCFunction_New(&relayed, NULL));
    if (previous == NULL) {
        return -1;
    }
    struct sigevent expiry = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = DEADLINE_SIGNAL};
    if (timer_create(CLOCK_MONOTONIC, &expiry, &ending.deadline) < 0) {
        return fail("cannot make a timer: %s", strerror(errno));
    }
    sigaction(DEADLINE_SIGNAL, &(struct sigaction){.sa_handler = hear_deadline, .sa_flags = SA_RESTART}, NULL);
    take_default_signals();
    return wrap_function("_signal", &setter, &ending.real_setter) < 0 ? -1
                                                                      : wrap_function("os", &exiter, &ending.real_exit);
}
