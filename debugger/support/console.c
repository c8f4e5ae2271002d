#include "debugger/support/console.h"

#include "debugger/support/memory.h"
#include "debugger/support/secrets.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

ConsoleSettings console_settings = {.pagination = true, .colour = true};

static _Thread_local struct {
    Buffer pending;
    int diversions;
} gathered;

static struct {
    int log_descriptor;
    char *log_path;
    ConsoleSink sink;
    PyObject *relay_write, *relay_ask;
    int lost_output;
} console = {.log_descriptor = -1};

static const char *const style_codes[] = {
    [STYLE_EVENT] = "1;31", [STYLE_PLACE] = "32", [STYLE_NAME] = "33", [STYLE_MARK] = "1;36", [STYLE_FAINT] = "2",
};

static bool wants_colour(void) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return console_settings.colour && gathered.diversions == 0 && (refusal == NULL || refusal[0] == '\0') &&
           terminal != NULL && strcmp(terminal, "dumb") != 0 && isatty(STDOUT_FILENO);
}

static void gather(Buffer *into, const char *allowed, const char *format, va_list arguments) {
    Buffer text = {0};
    buffer_format_list(&text, format, arguments);
    buffer_escape(into, text.bytes, text.length, allowed);
    free(text.bytes);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    gather(&gathered.pending, "\n\t", format, arguments);
    va_end(arguments);
}

void say_styled(Style style, const char *format, ...) {
    bool colour = wants_colour();
    if (colour) {
        buffer_format(&gathered.pending, "\033[%sm", style_codes[style]);
    }
    va_list arguments;
    va_start(arguments, format);
    gather(&gathered.pending, "\n\t", format, arguments);
    va_end(arguments);
    if (colour) {
        buffer_add(&gathered.pending, "\033[0m");
    }
}

/* A reader that has gone away is not the program's problem, so a failure is only noted. */
static void write_all(int descriptor, const char *bytes, size_t length) {
    PyThreadState *thread = PyEval_SaveThread();
    while (length > 0) {
        ssize_t written = write(descriptor, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= written;
        } else if (errno == EAGAIN) {
            (void)poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            console.lost_output = descriptor == STDOUT_FILENO ? errno : console.lost_output;
            break;
        }
    }
    PyEval_RestoreThread(thread);
}

/* `text` without its styles, as temporary text. The only escape sequences in our output are those of say_styled(). */
static const char *without_colour(const char *text, size_t length) {
    Buffer plain = {0};
    for (size_t index = 0; index < length; index++) {
        if (text[index] == '\033') {
            index += strcspn(text + index, "m");
        } else {
            buffer_append(&plain, text + index, 1);
        }
    }
    return buffer_temporary(&plain);
}

static void log_text(const char *text) {
    if (console.log_descriptor >= 0) {
        Buffer storage = {0};
        StringView masked = secrets_mask(view_of(without_colour(text, strlen(text))), TEXT_IS_PROSE, &storage);
        write_all(console.log_descriptor, masked.start, masked.length);
        free(storage.bytes);
    }
}

/* Flushes only the real streams: an object that the program has put in their place would notice the call. */
static void flush_program(void) {
    PyObject *error = PyErr_GetRaisedException();
    static const char *const streams[] = {"__stdout__", "__stderr__"};
    for (size_t index = 0; index < COUNT_OF(streams); index++) {
        PyObject *stream = PySys_GetObject(streams[index]);
        Py_XDECREF(stream ? PyObject_CallMethod(stream, "flush", NULL) : NULL);
        PyErr_Clear();
    }
    (void)fflush(stdout);
    PyErr_SetRaisedException(error);
}

void console_redirect(ConsoleSink receiver) {
    console.sink = receiver;
}

static bool relay(const char *text, bool is_error) {
    PyObject *pending = PyErr_GetRaisedException();
    OWNED written = PyObject_CallFunction(console.relay_write, "Ni", string_from(text), is_error);
    PyErr_SetRaisedException(pending);
    return written != NULL;
}

void console_relay(PyObject *write, PyObject *ask) {
    Py_XSETREF(console.relay_write, Py_NewRef(write));
    Py_XSETREF(console.relay_ask, Py_NewRef(ask));
    console_settings = (ConsoleSettings){.pagination = false, .colour = false};
    console_redirect(relay);
}

PyObject *console_relayed_input(void) {
    return console.relay_ask;
}

static void deliver(int descriptor, const char *text) {
    if (console.sink == NULL || !console.sink(text, descriptor == STDERR_FILENO)) {
        write_all(descriptor, text, strlen(text));
    }
    log_text(text);
}

void console_flush(void) {
    if (gathered.diversions == 0) {
        OWNED_TEXT text = buffer_take(&gathered.pending);
        flush_program();
        deliver(STDOUT_FILENO, text);
    }
}

int console_take_failure(void) {
    int cause = console.lost_output;
    console.lost_output = 0;
    return cause;
}

void complain(const char *format, ...) {
    console_flush();
    Buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    gather(&line, "", format, arguments);
    va_end(arguments);
    buffer_add(&line, "\n");
    OWNED_TEXT text = buffer_take(&line);
    deliver(STDERR_FILENO, text);
}

/* Asks whether to go on, and returns the key. Ctrl-C and the end of input give 'q'. */
static char ask_for_more(int terminal) {
    static const char question[] = "--More-- (Space: page, Enter: line, c: all, q: stop)", erase[] = "\r\033[K";
    struct termios usual, raw;
    if (tcgetattr(terminal, &usual) < 0) {
        return 'c';
    }
    raw = usual;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    (void)tcsetattr(terminal, TCSANOW, &raw);
    write_all(STDOUT_FILENO, question, strlen(question));
    char key = 'q';
    PyThreadState *thread = PyEval_SaveThread();
    while (read(terminal, &key, 1) < 0 && errno == EINTR) {
    }
    PyEval_RestoreThread(thread);
    (void)tcsetattr(terminal, TCSANOW, &usual);
    write_all(STDOUT_FILENO, erase, strlen(erase));
    if (key == (char)usual.c_cc[VINTR] || key == (char)usual.c_cc[VEOF]) {
        return 'q';
    }
    return key;
}

void console_page(void) {
    struct winsize size;
    int terminal = console_terminal();
    if (!console_settings.pagination || terminal < 0 || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 ||
        size.ws_row < 3 || size.ws_col == 0) {
        console_flush();
        return;
    }
    OWNED_TEXT text = buffer_take(&gathered.pending);
    flush_program();
    log_text(text);
    int room = size.ws_row - 1;
    for (const char *line = text; *line != '\0';) {
        if (room <= 0) {
            char key = ask_for_more(terminal);
            if (key == 'q' || key == 'Q') {
                return;
            }
            room = key == 'c' ? INT_MAX : key == '\n' || key == '\r' ? 1 : size.ws_row - 1;
        }
        size_t length = strcspn(line, "\n");
        room -= 1 + Py_MAX(text_width(without_colour(line, length)) - 1, 0) / size.ws_col;
        length += line[length] == '\n';
        write_all(STDOUT_FILENO, line, length);
        line += length;
    }
}

size_t console_divert(void) {
    gathered.diversions++;
    buffer_add(&gathered.pending, "");
    return gathered.pending.length;
}

PyObject *console_collect(size_t start) {
    gathered.diversions--;
    PyObject *error = PyErr_GetRaisedException();
    PyObject *text = string_from(gathered.pending.bytes + start);
    if (error != NULL) {
        PyErr_SetRaisedException(error);
    }
    gathered.pending.length = start;
    gathered.pending.bytes[start] = '\0';
    return text;
}

int console_log_to(const char *path) {
    int descriptor = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    if (path != NULL && descriptor < 0) {
        return fail("cannot write %s: %s", path, strerror(errno));
    }
    if (console.log_descriptor >= 0) {
        close(console.log_descriptor);
    }
    console.log_descriptor = descriptor;
    free(console.log_path);
    console.log_path = text_copy(path);
    return 0;
}

const char *console_log_path(void) {
    return console.log_path;
}

void console_log_command(const char *line) {
    if (console.log_descriptor >= 0) {
        log_text(text_format("(sotdb) %s\n", text_escape(line, strlen(line), "\t")));
    }
}

int console_terminal(void) {
    static int terminal = -2;
    if (terminal == -2) {
        const char *name = ttyname(STDIN_FILENO);
        terminal = open(name ? name : "/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC);
        if (terminal < 0 && name != NULL) { /* After `su`, the device belongs to someone else. */
            terminal = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3);
        }
    }
    /* A job in the background would be suspended for reading. */
    pid_t foreground = terminal < 0 ? -1 : tcgetpgrp(terminal);
    return foreground > 0 && foreground != getpgrp() ? -1 : terminal;
}
