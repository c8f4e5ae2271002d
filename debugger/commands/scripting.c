/* debugger/commands/scripting.c: commands for scripts, and settings. */
#include "debugger/commands/commands.h"
#include "debugger/commands/completion.h"
#include "debugger/commands/repl.h"
#include "debugger/commands/script.h"
#include "debugger/reports/report.h"
#include "debugger/session/breakpoints.h"
#include "debugger/session/expressions.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/targets/playback/walk.h"

#include <sys/stat.h>

int run_source(const char *arguments) {
    const char *path = take_path(arguments);
    OWNED lines = path ? script_read(path, repl_depth() + 1) : NULL;
    return lines ? script_queue_first(lines) : -1;
}

int run_save_breakpoints(const char *arguments) {
    const char *path = take_path(arguments);
    if (path == NULL) {
        return -1;
    }
    const char *extension = strrchr(path, '.');
    unprotect_file(path, BREAKPOINT_FILE_ROLE);
    OWNED text = extension && !PyOS_stricmp(extension, ".json") ? breakpoint_file_json() : breakpoint_file_commands();
    if (text == NULL || write_file(path, text) < 0) {
        return -1;
    }
    say("Saved %s to %s.\n", text_count(breakpoints_count(), "breakpoint"), path);
    return 0;
}

int run_echo(const char *arguments) {
    Buffer text = {0};
    for (const char *next = arguments; *next != '\0'; next++) {
        bool is_escape = *next == '\\' && next[1] != '\0' && strchr("nt\\\" ", next[1]) != NULL;
        next += is_escape;
        buffer_append(&text, is_escape && *next == 'n' ? "\n" : is_escape && *next == 't' ? "\t" : next, 1);
    }
    const char *line = buffer_temporary(&text);
    say("%s%s", line, text_ends(line, "\n") ? "" : "\n");
    return 0;
}

int run_assert(const char *arguments) {
    int holds = arguments[0] ? expression_holds(arguments) : fail("the expression is missing");
    return holds == 0 ? fail("assertion failed: %s", arguments) : holds < 0 ? -1 : 0;
}

static int parse_switch(const char *arguments, bool *setting) {
    bool on = PyOS_stricmp(arguments, "on") == 0;
    if (!on && PyOS_stricmp(arguments, "off") != 0) {
        return fail("expected 'on' or 'off', not '%s'", text_cut(arguments, 80));
    }
    *setting = on;
    return 0;
}

/* Checks that a log may be appended to. Other outputs replace one name of a file, but a log changes the file itself,
 * which a module not yet imported may share by a hard link. */
static int check_log(const char *path) {
    struct stat status;
    if (check_writable(path) < 0) {
        return -1;
    }
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1) {
        return fail("%s is a hard link, so the log would change another file too; choose another name", path);
    }
    return 0;
}

int run_set_logging(const char *arguments) {
    static char *chosen;
    bool on = true, only_choosing = take_keyword(&arguments, "file");
    bool is_switch = !only_choosing && (take_keyword(&arguments, "enabled") || !PyOS_stricmp(arguments, "on") ||
                                        !PyOS_stricmp(arguments, "off") || arguments[0] == '\0');
    if (is_switch && parse_switch(arguments, &on) < 0) {
        return -1;
    }
    if (!is_switch) {
        const char *path = take_path(arguments);
        if (path == NULL || check_log(path) < 0) {
            return -1;
        }
        free(chosen);
        chosen = text_copy(path);
    }
    if (only_choosing && console_log_path() == NULL) {
        return 0;
    }
    const char *log = chosen ? chosen : "sotdb.txt";
    return on && check_log(log) < 0 ? -1 : console_log_to(on ? log : NULL);
}

int run_set_history(const char *arguments) {
    bool keeps;
    if (parse_switch(arguments, &keeps) < 0) {
        return -1;
    }
    if (walk_playback() != NULL) {
        return fail("this can be set only at a live stop, in the present");
    }
    control_keep_history(keeps);
    return 0;
}

int run_set_pagination(const char *arguments) {
    return parse_switch(arguments, &console_settings.pagination);
}

int run_set_colour(const char *arguments) {
    return parse_switch(arguments, &console_settings.colour);
}

int run_complete(const char *arguments) {
    size_t start;
    OWNED choices = complete_line(arguments, &start);
    FOR_EACH(choice, choices) {
        say("%.*s%s\n", (int)start, arguments, text_of(choice));
    }
    return choices ? 0 : -1;
}
