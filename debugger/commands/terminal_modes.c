#include "vm/python.h"

#include "debugger/commands/terminal_modes.h"

#include <pthread.h>
#include <signal.h>

static const int guarded_signals[] = {SIGTSTP, SIGCONT, SIGTERM, SIGHUP, SIGQUIT};

static struct {
    int terminal;
    pthread_t reader;
    struct termios usual, editing;
    bool is_ours[COUNT_OF(guarded_signals)];
    volatile sig_atomic_t resumed;
} guard;

static void take_default_action(int number) {
    struct sigaction ours;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    (void)raise(number);
    sigaction(number, &ours, NULL);
}

static void hear_signal(int number) {
    int saved = errno;
    if (!pthread_equal(pthread_self(), guard.reader)) {
        pthread_kill(guard.reader, number);
        return;
    }
    if (number != SIGCONT) {
        if (tcgetpgrp(guard.terminal) == getpgrp()) { /* In the background, the modes are another job's. */
            tcsetattr(guard.terminal, TCSANOW, &guard.usual);
        }
        take_default_action(number);
    }
    tcsetattr(guard.terminal, TCSANOW, &guard.editing); /* In the background, this waits for `fg`. */
    guard.resumed = true;
    errno = saved;
}

void terminal_modes_guard(int terminal, const struct termios *usual) {
    guard.terminal = terminal;
    guard.reader = pthread_self();
    guard.usual = *usual;
    guard.resumed = false;
    tcgetattr(terminal, &guard.editing);
    for (size_t index = 0; index < COUNT_OF(guarded_signals); index++) {
        struct sigaction current;
        guard.is_ours[index] = sigaction(guarded_signals[index], NULL, &current) == 0 && current.sa_handler == SIG_DFL;
        if (guard.is_ours[index]) {
            sigaction(guarded_signals[index], &(struct sigaction){.sa_handler = hear_signal, .sa_flags = SA_NODEFER},
                      NULL);
        }
    }
}

void terminal_modes_release(void) {
    for (size_t index = 0; index < COUNT_OF(guarded_signals); index++) {
        if (guard.is_ours[index]) {
            (void)signal(guarded_signals[index], SIG_DFL);
        }
    }
}

bool terminal_modes_take_resumption(void) {
    bool resumed = guard.resumed;
    guard.resumed = false;
    return resumed;
}
