/* debugger/cli/replay.c: `sotdb replay`. */
#include "debugger/cli/run.h"
#include "debugger/commands/repl.h"
#include "debugger/session/breakpoints.h"
#include "debugger/support/command_words.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/options.h"
#include "debugger/support/protected.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/playback/walk.h"
#include "debugger/trace/read/reader.h"
#include "debugger/triage/bundle.h"

enum { STREAMS_NAMED = 8 };

static bool has_rank(PyObject *stream, int rank) {
    const char *name = path_basename(bytes_of(stream));
    return text_starts(name, text_format("rank%d-", rank)) || (rank == 0 && !text_starts(name, "rank"));
}

/* The latest stream of the rank, or of the lowest rank if that is -1. Borrowed; NULL with an error set. */
static PyObject *choose_stream(PyObject *streams, int rank, const char *path) {
    const char *first = path_basename(bytes_of(item_at(streams, 0)));
    int lowest = text_starts(first, "rank") ? (int)Py_MIN(strtoul(first + strlen("rank"), NULL, 10), INT_MAX) : 0;
    int wanted = rank >= 0 ? rank : lowest;
    PyObject *chosen = rank < 0 ? item_at(streams, 0) : NULL;
    OWNED names = PyList_New(0);
    FOR_EACH(stream, streams) {
        chosen = has_rank(stream, wanted) ? stream : chosen;
        if (length_of(names) <= STREAMS_NAMED) {
            (void)list_add(names,
                           string_from(length_of(names) < STREAMS_NAMED ? path_basename(bytes_of(stream)) : "..."));
        }
    }
    if (chosen == NULL) {
        set_error("%s has no stream of rank %d; it has %s", path, rank, text_join(names, ", "));
    } else if (length_of(streams) > 1) {
        complain("sotdb: %s holds %zd streams (%s). This is %s; --rank, or a stream's own folder, opens another.", path,
                 length_of(streams), text_join(names, ", "), path_basename(bytes_of(chosen)));
    }
    return chosen;
}

/* Plays back the recording at `path`. With a `position`, playback starts stopped there. */
static int play(const char *path, int rank, PyObject *position, bool with_init) {
    OWNED streams = playback_streams(path);
    PyObject *stream = streams ? choose_stream(streams, rank, path) : NULL;
    if (stream == NULL || control_attach_without_program() < 0 || walk_open(bytes_of(stream)) < 0 ||
        program_queue_commands(with_init, "'run' or 'goto' to play the recording") < 0) {
        return usage_error();
    }
    session.forked = false;
    RecordedPosition start = {Py_MAX(field_number(position, "instruction"), 0),
                              Py_MAX(field_number(position, "event"), 0)};
    if (start.event == 0 && (uint64_t)start.instruction == trace_overview(walk_playback()).instructions) {
        start.instruction = 0; /* The end, where a crash is explained. */
    }
    control_enter();
    if (position != NULL && walk_prepare(&start) == 0) {
        *control_motion() = (Motion){MOTION_JUMP, .instruction = start.instruction, .event = start.event};
    } else {
        if (position != NULL) {
            complain("sotdb: cannot go to the place that the bundle names: %s", take_error());
        }
        repl_run(NULL);
    }
    if (!session.quitting) {
        walk_play();
    }
    if (!session.quitting) {
        breakpoints_report_unreached();
    }
    control_leave();
    walk_close();
    return session.status;
}

static int play_bundle(const char *path, bool with_init) {
    OWNED bundle = bundle_open(path);
    if (bundle == NULL) {
        return usage_error();
    }
    int status = EXIT_SUCCESS;
    if (field(bundle, "recording") == NULL) {
        bundle_show(bundle);
    } else {
        const char *recording = bytes_of(field(bundle, "recording"));
        status = play(recording, -1, field(bundle, "position"), with_init);
    }
    bundle_close(bundle);
    return status;
}

int replay_main(int argc, char **argv) {
    bool no_init = false;
    const char *rank_text = NULL;
    const Option options[] = {
        COMMAND_OPTIONS(no_init),
        {"--rank", "N", "Open the stream of this rank. The default is the lowest.", .text = &rank_text},
        {NULL},
    };
    int count, rank = -1, status = options_parse(options, false, argc, argv, &count);
    if (status >= 0) {
        return status;
    }
    if (count != 1) {
        set_error("name one recording or bundle; 'sotdb run --record DIR' makes a recording");
        return usage_error();
    }
    if (rank_text != NULL && parse_number(rank_text, "the rank", 0, &rank) < 0) {
        return usage_error();
    }
    protect_file(argv[0], "the input");
    session.launched = true;
    session.phase = PROGRAM_NOT_STARTED;
    control_keep_history(false);
    return bundle_is_at(argv[0]) ? play_bundle(argv[0], !no_init) : play(argv[0], rank, NULL, !no_init);
}
