#include "debugger/reports/traces/export.h"

#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/options.h"
#include "debugger/support/protected.h"
#include "debugger/trace/read/masking.h"
#include "debugger/trace/read/reader.h"

#include <signal.h>
#include <time.h>

/* A log gets fewer lines than a terminal gets updates. */
enum { TENTHS_ON_A_TERMINAL = 5, TENTHS_IN_A_LOG = 20 };

static struct {
    long due; /* In tenths of a second. */
    bool is_showing;
} progress;

static long tenths_now(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 10 + now.tv_nsec / 100000000;
}

static void end_progress(void) {
    if (progress.is_showing) {
        (void)fputs("\r\033[K", stderr);
    }
    progress.is_showing = false;
}

int export_progress(const Playback *playback, uint64_t done, uint64_t total) {
    long now = tenths_now();
    if (now >= progress.due) {
        bool is_first = progress.due == 0, on_terminal = isatty(STDERR_FILENO);
        const char *name = path_basename(trace_overview(playback).path);
        progress.due = now + (on_terminal ? TENTHS_ON_A_TERMINAL : TENTHS_IN_A_LOG);
        if (!is_first) {
            progress.is_showing = on_terminal;
            (void)fprintf(stderr, "%ssotdb: exporting %s: %.0f%%%s", on_terminal ? "\r" : "",
                          text_escape(name, strlen(name), ""), 100 * (double)done / (double)Py_MAX(total, 1U),
                          on_terminal ? "\033[K" : "\n");
        }
    }
    return PyErr_CheckSignals();
}

Playback *export_open(PyObject *stream) {
    end_progress();
    Playback *playback = playback_open(bytes_of(stream));
    if (playback != NULL && playback_hide_secrets(playback) < 0) {
        playback_close(playback);
        return NULL;
    }
    if (playback != NULL) {
        playback_check(playback);
        FOR_EACH(problem, trace_overview(playback).problems) {
            complain("sotdb: %s: %s", text_of(stream), text_of(problem));
        }
    }
    return playback;
}

int export_skip(PyObject *streams) {
    if (length_of(streams) == 1 || !PyErr_ExceptionMatches(command_error())) {
        return -1;
    }
    complain("sotdb: %s", take_error());
    return 0;
}

static int check_outputs(const char *database, const char *trace) {
    if (database != NULL && check_unprotected(database, database) < 0) {
        return -1;
    }
    protect_file(database, "the database");
    return trace != NULL ? check_unprotected(trace, trace) : 0;
}

int export_main(int argc, char **argv) {
    const char *database = NULL, *trace = NULL;
    const Option options[] = {
        {"--sqlite", "FILE", "Add the recording to a SQLite database, with a table for each kind of record.",
         .text = &database},
        {"--perfetto", "FILE", "Write a trace for Perfetto or chrome://tracing, with a track for each rank and thread.",
         .text = &trace},
        {NULL},
    };
    int count, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    if (count != 1 || (database == NULL && trace == NULL)) {
        set_error(count != 1 ? "name one recording to export"
                             : "say where to export to, with --sqlite FILE or --perfetto FILE");
        return usage_error();
    }
    OWNED streams = playback_streams(argv[0]);
    if (streams == NULL || check_outputs(database, trace) < 0) {
        return usage_error();
    }
    bool failed = (database != NULL && export_sqlite(streams, database) < 0) ||
                  (trace != NULL && export_perfetto(streams, trace) < 0);
    end_progress();
    if (failed && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
        PyErr_Clear();
        complain("sotdb: interrupted; nothing is left half-written, and the export can be run again.");
        return 128 + SIGINT;
    }
    if (failed) {
        complain("sotdb: %s", take_error());
    }
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
