/* Command scripts and JSON breakpoint files: each is read, and its breakpoints are set, saved and deleted. */
#include "debugger/commands/commands.h"
#include "debugger/commands/script.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "tests/libfuzzer/harness.h"

/* The other commands evaluate code, write files or read standard input, so they are only looked up. */
static const char *const harmless[] = {"break",  "tbreak",  "catch",  "watch", "condition", "ignore",
                                       "enable", "disable", "delete", "help",  "echo",      "info"};

static void run_line(const char *line) {
    const char *rest = line;
    const Command *command = command_find(&rest, command_table);
    for (size_t index = 0; command != NULL && index < COUNT_OF(harmless); index++) {
        if (strcmp(command->name, harmless[index]) == 0) {
            (void)command_execute(line, NULL);
        }
    }
    if (PyErr_Occurred()) {
        (void)take_error();
    }
}

void fuzz_input(const char *bytes, size_t length) {
    OWNED lines = script_read(fuzz_file("script", bytes, length), 0);
    if (lines == NULL) {
        return;
    }
    size_t start = console_divert();
    FOR_EACH(line, lines) {
        OWNED_TEXT text = text_copy(bytes_of(item_at(line, LINE_TEXT)));
        run_line(text);
    }
    OWNED output = console_collect(start);
    OWNED commands = breakpoint_file_commands();
    OWNED json = commands ? breakpoint_file_json() : NULL;
    while (breakpoints_count() > 0) {
        breakpoints_delete(breakpoints_at_index(0));
    }
}
