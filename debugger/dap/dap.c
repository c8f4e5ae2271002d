#include "debugger/dap/dap.h"

#include "debugger/dap/processes.h"
#include "debugger/dap/relay.h"
#include "debugger/dap/server.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/options.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

static int cannot_start(void) {
    complain("sotdb: cannot start the debug adapter: %s", PyErr_Occurred() ? take_error() : strerror(errno));
    return EXIT_FAILURE;
}

/* Returns in both the relay and the server. */
static int start_server(void) {
    int channel[2], output[2], errors[2], nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0 ||
        pipe2(output, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0) {
        return cannot_start();
    }
    processes_adopt_orphans();
    pid_t child = processes_fork(SIGKILL);
    if (child < 0) {
        return cannot_start();
    }
    if (child == 0) {
        dup2(nothing, STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
    }
    close(nothing);
    close(output[1]);
    close(errors[1]);
    close(channel[child == 0 ? 0 : 1]);
    if (child == 0) {
        close(output[0]);
        close(errors[0]);
        return server_run(channel[1]);
    }
    int status = relay_run(child, channel[0], output[0], errors[0]) < 0 ? cannot_start() : EXIT_SUCCESS;
    processes_end_all();
    return status;
}

int dap_main(int argc, char **argv, int (*run_subcommand)(PyObject *words)) {
    server.run_subcommand = run_subcommand;
    const Option options[] = {{NULL}};
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    if (count > 0) {
        set_error("'sotdb dap' takes no arguments; the editor names the program in its launch request");
        return usage_error();
    }
    if (isatty(STDIN_FILENO)) {
        set_error("'sotdb dap' is for an editor to start; at a terminal, use 'sotdb run'");
        return usage_error();
    }
    pid_t relay = processes_fork(SIGTERM);
    if (relay <= 0) {
        return relay < 0 ? cannot_start() : start_server();
    }
    (void)signal(SIGINT, SIG_DFL);
    while (waitpid(relay, &status, 0) < 0) {
        if (errno != EINTR) {
            return EXIT_FAILURE;
        }
    }
    return processes_exit_code(status);
}
