#include "debugger/commands/restart.h"

#include "debugger/commands/script.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/write/trace_writer.h"

#include <sys/mman.h>

#define SCRIPT_VARIABLE "SOTDB_RESTART_SCRIPT"

static struct {
    char *folder, *executable;
    char **arguments, **environment; /* The environment has room for one more entry. */
    size_t variable_count;
    bool requested;
} start;

const char *restart_begin(void) {
    OWNED variables = python_attribute("os", "environ");
    OWNED script = variables ? PyObject_CallMethod(variables, "pop", "sO", SCRIPT_VARIABLE, Py_None) : NULL;
    PyErr_Clear();
    PyObject *arguments = PySys_GetObject("orig_argv");
    start.folder = getcwd(NULL, 0);
    start.executable = text_copy(bytes_of(PySys_GetObject("executable")));
    start.arguments = allocate(length_of(arguments) + 1, sizeof(char *));
    for (Py_ssize_t index = 0; index < length_of(arguments); index++) {
        start.arguments[index] = index == 0 ? start.executable : text_copy(bytes_of(item_at(arguments, index)));
    }
    while (environ[start.variable_count] != NULL) {
        start.variable_count++;
    }
    start.environment = allocate(start.variable_count + 2, sizeof(char *));
    for (size_t index = 0; index < start.variable_count; index++) {
        start.environment[index] = text_copy(environ[index]);
    }
    return script != NULL && script != Py_None ? bytes_of(script) : NULL;
}

static void start_again(void) {
    if (start.requested && (chdir(start.folder) < 0 || execve(start.executable, start.arguments, start.environment))) {
        perror("sotdb: cannot start again");
        _exit(EXIT_FAILURE);
    }
}

int restart_request(void) {
    if (start.folder == NULL) {
        return fail("only a program that 'sotdb run' started can be started again");
    }
    OWNED breakpoints = breakpoint_file_commands();
    if (breakpoints == NULL) {
        return -1;
    }
    int script = memfd_create("sotdb-restart", 0);
    bool written = script >= 0 && dprintf(script, "%srun\n", bytes_of(breakpoints)) >= 0;
    for (PyObject *line; written && (line = script_queue_take()) != NULL; Py_DECREF(line)) {
        written = dprintf(script, "%s\n", bytes_of(item_at(line, LINE_TEXT))) >= 0;
    }
    if (!written || Py_AtExit(start_again) < 0) {
        return fail("cannot start again: %s", strerror(errno));
    }
    start.environment[start.variable_count] = text_copy(text_format(SCRIPT_VARIABLE "=/dev/fd/%d", script));
    start.requested = true;
    return 0;
}

void restart_or_exit(int status) {
    PyErr_Clear();
    Py_XDECREF(call_python("sotdb._debugger.open_files", "write_out", ""));
    PyErr_Clear();
    writer_clean();
    writer_close();
    start_again();
    _exit(status);
}
