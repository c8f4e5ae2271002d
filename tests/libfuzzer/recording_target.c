/* A stream of one slice: it is opened, summed up, walked both ways with every value and graph looked at, and exported.
 */
#include "debugger/reports/report.h"
#include "debugger/reports/traces/export.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/target/describe_value.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/totals.h"
#include "tests/libfuzzer/harness.h"

#include <sys/stat.h>

enum { MOST_MOVES = 2000, MOVES_BETWEEN_LOOKS = 23 };

/* An answer may be refused, but only as bad input is. */
static void accept(PyObject *answer) {
    Py_XDECREF(answer);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(command_error()) &&
        !PyErr_ExceptionMatches(PyExc_NotImplementedError)) {
        PyErr_Print();
        abort();
    }
    PyErr_Clear();
}

static void describe_all(Target *target, PyObject *values) {
    OWNED list = values && PyDict_Check(values) ? PyDict_Values(values) : Py_XNewRef(values);
    accept(values);
    FOR_EACH(value, list) {
        (void)value_describe(target, value, DETAIL_FULL);
    }
    if (length_of(list) > 0) {
        accept(target->type->origin(target, item_at(list, 0)));
    }
}

static void look(Target *target) {
    TargetFrame frame;
    for (int level = 0; level < 2 && target->type->frame(target, level, &frame) > 0; level++) {
        describe_all(target, target->type->locals(target, level));
        describe_all(target, target->type->stack(target, level));
        describe_all(target, target->type->globals(target, level));
    }
    OWNED graph = target->type->graph(target);
    for (GraphPart part = 0; graph != NULL && graph != Py_None && part <= GRAPH_TEXT; part++) {
        accept(target->type->graph_part(graph, part));
    }
}

/* As triage and collect read it. */
static void read_sparsely(RecordedPosition position) {
    Playback *playback = playback_open_causes("stream", 2);
    accept(playback ? report_recorded_causes(playback) : NULL);
    playback_close(playback);
    playback = playback_open_at("stream", &position);
    Target target;
    if (playback != NULL && playback_seek(playback, position, &target) == 0) {
        look(&target);
    }
    accept(NULL);
    playback_close(playback);
}

void fuzz_input(const char *bytes, size_t length) {
    (void)mkdir("stream", 0700);
    (void)fuzz_file("stream/0" SLICE_SUFFIX, bytes, length);
    Playback *playback = playback_open("stream");
    if (playback == NULL) {
        return;
    }
    PyObject *(*const answers[])(Playback *) = {playback_facts, playback_graphs};
    for (size_t index = 0; index < COUNT_OF(answers); index++) {
        accept(answers[index](playback));
    }
    accept(totals_up_to(playback, playback->items.count / 2) < 0 ? NULL : Py_NewRef(Py_None));
    Target target = {&playback_target_type, playback};
    for (int move = 0; move < MOST_MOVES && cursor_move(playback, 1, NULL); move++) {
        if (move % MOVES_BETWEEN_LOOKS == (int)(length % MOVES_BETWEEN_LOOKS) || cursor_event(playback) != NULL) {
            look(&target);
        }
    }
    for (int move = 0; move < MOST_MOVES && cursor_move(playback, -1, NULL); move++) {
    }
    if (playback_seek(playback, (RecordedPosition){(long)(playback->instructions / 2)}, &target) == 0) {
        look(&target);
    }
    accept(NULL);
    RecordedPosition middle = {(long)(playback->instructions / 2), length % 2 ? playback->events.count / 2 : 0};
    playback_close(playback);
    read_sparsely(middle);
    OWNED streams = Py_BuildValue("[s]", "stream");
    if (length % 8 == 0) {
        (void)unlink("export.db");
        (void)(export_sqlite(streams, "export.db") < 0 || export_perfetto(streams, "/dev/null") < 0);
    }
}
