#include "debugger/commands/prompt.h"

#include "debugger/commands/completion.h"
#include "debugger/commands/script.h"
#include "debugger/commands/terminal_modes.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

#include <histedit.h>
#include <langinfo.h>
#include <locale.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <wchar.h>

enum { HISTORY_SIZE = 1000, CHOICE_LIMIT = 120 };

static struct {
    EditLine *editor;
    History *past;
    char *history_path;
    FILE *screen;
    const char *prompt_text;
    pthread_t reading_thread;
    volatile sig_atomic_t cancelled;
} editing;

static char *give_prompt(EditLine *unused) {
    return (char *)editing.prompt_text;
}

static void list_choices(PyObject *choices) {
    struct winsize size;
    int columns = ioctl(fileno(editing.screen), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
    Py_ssize_t count = Py_MIN(length_of(choices), CHOICE_LIMIT);
    int width = 1;
    for (Py_ssize_t index = 0; index < count; index++) {
        width = Py_MAX(width, text_width(text_of(item_at(choices, index))) + 2);
    }
    for (Py_ssize_t index = 0; index < count; index++) {
        const char *choice = text_of(item_at(choices, index));
        (void)fprintf(editing.screen, "%s%s%*s", index % Py_MAX(columns / width, 1) == 0 ? "\n" : "", choice,
                      width - text_width(choice) - 1, "");
        (void)fputs((index + 1) % Py_MAX(columns / width, 1) == 0 ? "" : " ", editing.screen);
    }
    if (count < length_of(choices)) {
        (void)fprintf(editing.screen, "\n... and %zd more", length_of(choices) - count);
    }
    (void)fputs("\n", editing.screen);
}

static unsigned char complete_holding_gil(void) {
    TEXT_SCOPE;
    const LineInfo *line = el_line(editing.editor);
    const char *typed = text_format("%.*s", (int)(line->cursor - line->buffer), line->buffer);
    size_t start;
    OWNED choices = complete_line(typed, &start);
    OWNED common = length_of(choices) > 0 ? call_python("os.path", "commonprefix", "O", choices) : NULL;
    PyErr_Clear();
    if (common == NULL) {
        return CC_REFRESH_BEEP;
    }
    OWNED word = string_from(typed + start);
    const char *text = bytes_of(common);
    if (word == NULL || (length_of(choices) > 1 && strlen(text) <= strlen(typed + start))) {
        list_choices(choices);
        return CC_REDISPLAY;
    }
    bool whole = length_of(choices) == 1 && !completion_goes_on(typed, text);
    el_deletestr(editing.editor, (int)PyUnicode_GET_LENGTH(word)); /* What was typed may differ in letter case. */
    el_insertstr(editing.editor, text_format("%s%s", text, whole ? " " : ""));
    return CC_REFRESH;
}

static unsigned char complete(EditLine *unused, int key) {
    PyGILState_STATE state = PyGILState_Ensure();
    unsigned char result = complete_holding_gil();
    PyGILState_Release(state);
    return result;
}

/* Adds a line to the history file, having read it again so that sessions side by side keep each other's lines. */
static void remember(const char *line) {
    HistEvent event;
    bool has_file = editing.history_path != NULL && access(editing.history_path, R_OK | W_OK) == 0;
    if (has_file) {
        history(editing.past, &event, H_CLEAR);
        history(editing.past, &event, H_LOAD, editing.history_path);
    }
    history(editing.past, &event, H_ENTER, line);
    if (editing.history_path != NULL && !has_file) {
        const char *folder = text_format("%.*s", (int)(path_basename(editing.history_path) - editing.history_path),
                                         editing.history_path);
        Py_XDECREF(call_python("os", "makedirs", "NiO", string_from(folder), 0700, Py_True));
        PyErr_Clear();
    }
    if (editing.history_path != NULL) {
        history(editing.past, &event, H_SAVE, editing.history_path);
    }
}

static void bind_keys(void) {
    static const char *const bindings[][2] = {
        {"^R", "em-inc-search-prev"},       {"^W", "ed-delete-prev-word"}, {"^U", "vi-kill-line-prev"},
        {"\033[3~", "ed-delete-next-char"}, {"\033[1~", "ed-move-to-beg"}, {"\033[4~", "ed-move-to-end"},
        {"\033[1;5C", "em-next-word"},      {"\033[1;5D", "ed-prev-word"},
    };
    el_set(editing.editor, EL_EDITOR, "emacs");
    for (size_t index = 0; index < COUNT_OF(bindings); index++) {
        el_set(editing.editor, EL_BIND, bindings[index][0], bindings[index][1], NULL);
    }
    el_set(editing.editor, EL_ADDFN, "sotdb-complete", "Complete the word before the cursor", complete);
    el_source(editing.editor, NULL);
    el_set(editing.editor, EL_BIND, "^I", "sotdb-complete",
           NULL); /* Last, since `bind -v` in .editrc resets every key. */
}

/* Like libedit's own reader, except that the line outlives Ctrl-Z. Returns 1, 0 at the end of input, or -1. */
static int read_key(EditLine *unused, wchar_t *key) {
    mbstate_t state = {0};
    for (;;) {
        char byte;
        ssize_t count = read(fileno(editing.screen), &byte, 1);
        if (count < 0 && errno == EINTR && !editing.cancelled && terminal_modes_take_resumption()) {
            el_set(editing.editor, EL_REFRESH);
            continue;
        }
        if (count <= 0) {
            return (int)count;
        }
        size_t decoded = mbrtowc(key, &byte, 1, &state);
        if (decoded <= 1) {
            return 1;
        }
        if (decoded == (size_t)-1) {
            state = (mbstate_t){0};
        }
    }
}

static bool open_editor(int terminal) {
    FILE *keys = fdopen(terminal, "r");
    editing.screen = keys ? fdopen(terminal, "w") : NULL;
    editing.past = editing.screen ? history_init() : NULL;
    editing.editor = editing.past ? el_init("sotdb", keys, editing.screen, editing.screen) : NULL;
    if (editing.editor == NULL) {
        return false;
    }
    HistEvent event;
    history(editing.past, &event, H_SETSIZE, HISTORY_SIZE);
    history(editing.past, &event, H_SETUNIQUE, 1);
    editing.history_path = text_copy(user_file_path("XDG_STATE_HOME", ".local/state", "history"));
    if (editing.history_path != NULL) {
        history(editing.past, &event, H_LOAD, editing.history_path);
    }
    el_set(editing.editor, EL_HIST, history, editing.past);
    el_set(editing.editor, EL_PROMPT, give_prompt);
    el_set(editing.editor, EL_GETCFN, read_key);
    bind_keys();
    return true;
}

/* Handles Ctrl-C at the prompt. The kernel may give the signal to any thread, so it is passed on to the one that
 * reads. */
static void cancel_line(int number) {
    editing.cancelled = 1;
    if (!pthread_equal(pthread_self(), editing.reading_thread)) {
        pthread_kill(editing.reading_thread, number);
    }
}

static PromptResult edit_line(char **line) {
    struct sigaction ours = {.sa_handler = cancel_line}, programs;
    editing.reading_thread = pthread_self();
    editing.cancelled = 0;
    sigaction(SIGINT, &ours, &programs);
    el_resize(editing.editor);
    struct termios usual;
    tcgetattr(fileno(editing.screen), &usual);
    el_set(editing.editor, EL_PREP_TERM, 1); /* Before the prompt shows, or keys typed at once would be echoed twice. */
    terminal_modes_guard(fileno(editing.screen), &usual);
    int count = 0;
    PyThreadState *thread = PyEval_SaveThread();
    const char *text = el_gets(editing.editor, &count);
    bool by_signal = text == NULL && count < 0 && (editing.cancelled || errno == EINTR);
    terminal_modes_release();
    PyEval_RestoreThread(thread);
    sigaction(SIGINT, &programs, NULL);
    if (text == NULL) {
        (void)fputs(by_signal ? "\n" : "quit\n", editing.screen);
        (void)fflush(editing.screen);
        return by_signal ? PROMPT_CANCELLED : PROMPT_END;
    }
    *line = text_copy(text_trim(text));
    if (**line != '\0') {
        remember(*line);
    }
    return PROMPT_LINE;
}

/* Where nobody can answer, as when a notebook is run from a script, the program runs on. */
static PromptResult ask_relay(PyObject *ask, const char *prompt, char **line) {
    OWNED answer = PyObject_CallFunction(ask, "s", prompt);
    if (answer == NULL) {
        PyErr_Clear();
        return PROMPT_END;
    }
    *line = text_copy(answer == Py_None ? "continue" : text_trim(bytes_of(answer)));
    return PROMPT_LINE;
}

PromptResult prompt_read(const char *prompt, char **line) {
    if (console_relayed_input() != NULL) {
        return ask_relay(console_relayed_input(), prompt, line);
    }
    /* libedit drops what it cannot decode, and the process's locale is the program's to keep. */
    static locale_t unicode;
    bool is_ascii = strcmp(nl_langinfo(CODESET), "ANSI_X3.4-1968") == 0;
    if (is_ascii && unicode == (locale_t)0) {
        unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    }
    locale_t usual = uselocale(is_ascii ? unicode : (locale_t)0);
    editing.prompt_text = prompt;
    PromptResult result = editing.editor != NULL || open_editor(console_terminal()) ? edit_line(line) : PROMPT_END;
    uselocale(usual);
    return result;
}
