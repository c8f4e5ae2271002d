#include "debugger/support/progress_line.h"

#include "debugger/support/text.h"

#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <time.h>

/* In milliseconds: before the line appears, between its redrawings, and the longest gap within one long compile. */
enum { DELAY = 2000, TICK = 250, GAP = 500 };
enum { WIDEST = 200, USUAL_WIDTH = 80 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char activity[WIDEST]; /* Empty between compiles. */
    long began, ended;
    int hidden;
    int drawn; /* How many columns the line takes now. */
    bool has_thread;
} line;

static long now(void) {
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Spaces cover the last text, since not every terminal can erase. The cursor stays at the start of the line, so the
 * program's own output takes the line's place. */
static void draw(const char *text) {
    struct winsize size = {0};
    (void)ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    int width = Py_MIN((int)strlen(text), Py_MIN(size.ws_col > 0 ? size.ws_col : USUAL_WIDTH, WIDEST) - 1);
    char output[WIDEST + 3];
    int length = snprintf(output, sizeof output, "\r%-*.*s\r", Py_MAX(width, line.drawn), width, text);
    if (width > 0 || line.drawn > 0) {
        (void)!write(STDERR_FILENO, output, length);
    }
    line.drawn = width;
}

static void redraw(void) {
    char text[2 * WIDEST] = "";
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    bool is_in_background = foreground >= 0 && foreground != getpgrp();
    if (line.activity[0] != '\0' && line.hidden == 0 && now() - line.began >= DELAY && !is_in_background) {
        (void)snprintf(text, sizeof text, "sotdb: compiling for %ld s: %s", (now() - line.began) / 1000, line.activity);
    }
    draw(text);
}

static void *keep_drawing(void *unused) {
    for (bool goes_on = true; goes_on;) {
        (void)nanosleep(&(struct timespec){.tv_nsec = TICK * 1000000L}, NULL);
        pthread_mutex_lock(&lock);
        redraw();
        goes_on = line.has_thread = line.activity[0] != '\0';
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void forget_in_fork(void) {
    pthread_mutex_init(&lock, NULL);
    memset(&line, 0, sizeof line);
}

/* The thread blocks every signal, so that the program's own threads receive them as before. */
static void start_thread(void) {
    static bool knows_forks;
    knows_forks = knows_forks || pthread_atfork(NULL, NULL, forget_in_fork) == 0;
    sigset_t all, previous;
    pthread_t thread;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &previous);
    line.has_thread = pthread_create(&thread, NULL, keep_drawing, NULL) == 0 && pthread_detach(thread) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* In ASCII, so that a byte is a column. */
static void keep_activity(const char *activity) {
    size_t length = 0;
    for (; *activity != '\0' && length < WIDEST - 1; activity++) {
        bool continues_character = (*activity & 0xC0) == 0x80;
        if (!continues_character) {
            line.activity[length++] = (char)(*activity >= ' ' && *activity <= '~' ? *activity : '?');
        }
    }
    line.activity[length] = '\0';
}

/* A dumb terminal, such as an editor's pane, may keep each redrawing as a line. */
static bool terminal_can_redraw(void) {
    const char *kind = getenv("TERM");
    return isatty(STDERR_FILENO) && (kind == NULL || strcmp(kind, "dumb") != 0);
}

void progress_line_set(const char *activity) {
    if (activity != NULL && !terminal_can_redraw()) {
        return;
    }
    pthread_mutex_lock(&lock);
    if (line.activity[0] != '\0') {
        line.ended = now();
    } else if (now() - line.ended > GAP) {
        line.began = now();
    }
    keep_activity(activity ? activity : "");
    if (activity != NULL && !line.has_thread) {
        start_thread();
    }
    if (line.has_thread) {
        redraw();
    }
    pthread_mutex_unlock(&lock);
}

void progress_line_hide(void) {
    pthread_mutex_lock(&lock);
    line.hidden++;
    if (line.drawn > 0) {
        draw("");
    }
    pthread_mutex_unlock(&lock);
}

void progress_line_show(void) {
    pthread_mutex_lock(&lock);
    line.hidden = Py_MAX(line.hidden - 1, 0);
    pthread_mutex_unlock(&lock);
}
