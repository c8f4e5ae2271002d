/* debugger/commands/editor.c: `edit`, which opens a line in the user's editor. */
#include "debugger/commands/commands.h"
#include "debugger/session/session.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/journal.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

/* The editors that do not take `+LINE FILE`. In their arguments, $1 is the file and $2 the line. */
static const struct {
    const char *name, *arguments;
} unusual_editors[] = {
    {"code", "--goto \"$1:$2\""}, {"codium", "--goto \"$1:$2\""}, {"cursor", "--goto \"$1:$2\""},
    {"subl", "\"$1:$2\""},        {"zed", "\"$1:$2\""},           {"kate", "--line \"$2\" \"$1\""},
};

static bool script_is_stale;

bool edit_has_outdated_script(void) {
    return script_is_stale;
}

static const char *chosen_editor(void) {
    static const char *const variables[] = {"EDITOR", "VISUAL"};
    for (size_t index = 0; index < COUNT_OF(variables); index++) {
        const char *editor = getenv(variables[index]);
        if (editor != NULL && *skip_spaces(editor) != '\0') {
            return skip_spaces(editor);
        }
    }
    return console_terminal() >= 0 ? "vi" : NULL;
}

/* As for git, the variable is a command for the shell. The file's name is only ever an argument. */
static const char *shell_command(const char *editor) {
    const char *name = path_basename(text_format("%.*s", (int)strcspn(editor, " \t"), editor));
    const char *arguments = "\"+$2\" \"$1\"";
    for (size_t index = 0; index < COUNT_OF(unusual_editors); index++) {
        arguments = strcmp(name, unusual_editors[index].name) == 0 ? unusual_editors[index].arguments : arguments;
    }
    return text_format("%s %s", editor, arguments);
}

/* Runs the editor on the terminal, whatever the program's own streams are. Ctrl-C is the editor's meanwhile. */
static int run_editor(const char *editor, const char *path, long line) {
    const char *words[] = {"sh", "-c", shell_command(editor), "sh", path, text_format("%ld", line), NULL};
    posix_spawn_file_actions_t streams;
    posix_spawnattr_t attributes;
    sigset_t usual;
    posix_spawn_file_actions_init(&streams);
    for (int stream = STDIN_FILENO; stream <= STDOUT_FILENO && console_terminal() >= 0; stream++) {
        posix_spawn_file_actions_adddup2(&streams, console_terminal(), stream);
    }
    sigfillset(&usual);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &usual);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    struct sigaction programs;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, &programs);
    console_flush();
    pid_t child;
    int status = 0, error = posix_spawn(&child, "/bin/sh", &streams, &attributes, (char *const *)words, environ);
    PyThreadState *thread = PyEval_SaveThread();
    while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    PyEval_RestoreThread(thread);
    sigaction(SIGINT, &programs, NULL);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&streams);
    if (error != 0) {
        return fail("cannot start the editor: %s", strerror(error));
    }
    return status == 0 ? 0 : fail("the editor '%s' failed; set EDITOR to choose another", text_cut(editor, 80));
}

/* The selected frame's line; or, until another frame is selected, the line that the event blames. */
static SourceFile *selected_place(int *line) {
    const Stop *stop = control_stop();
    const EventRecord *event = stop ? stop->event : journal_latest_event();
    TargetFrame frame;
    if (event != NULL && event->file != NULL && (stop == NULL || stop->selected == 0)) {
        *line = (int)event->line;
        return source_named(event->file);
    }
    if (stop != NULL && control_selected_frame(&frame) == 0) {
        *line = frame.line;
        return frame.routine->file;
    }
    PyErr_Clear();
    return source_script();
}

/* Parses [FILE:]LINE. Changes `*file` if the argument names one. */
static int parse_place(const char *place, SourceFile **file, int *line) {
    const char *colon = strrchr(place, ':');
    const char *name = colon ? take_path(text_format("%.*s", (int)(colon - place), place)) : NULL;
    if (colon != NULL && (name == NULL || (*file = source_find(name)) == NULL)) {
        return name ? fail("no file or module '%s' is loaded", name) : -1;
    }
    *file = *file ? source_latest(*file) : NULL;
    return parse_number(colon ? colon + 1 : place, "the line", 1, line);
}

int run_edit(const char *arguments) {
    int line = 1;
    SourceFile *file = selected_place(&line);
    if (arguments[0] != '\0' && parse_place(arguments, &file, &line) < 0) {
        return -1;
    }
    if (file == NULL || file->real_path == NULL || source_line_count(file) == 0) {
        return file ? fail("%s is not a file on this machine", source_short_name(file->name))
                    : fail("there is no current file; give FILE:LINE");
    }
    const char *editor = chosen_editor();
    if (editor == NULL) {
        return fail("there is no terminal for an editor, and EDITOR names none");
    }
    OWNED present = call_python("sotdb._retry.edits", "line_on_disk", "OOi", file->name, file->lines, line);
    if (present == NULL || run_editor(editor, file->real_path, number_of(present)) < 0) {
        return -1;
    }
    script_is_stale |= session.phase == PROGRAM_NOT_STARTED && file == source_script();
    return 0;
}
