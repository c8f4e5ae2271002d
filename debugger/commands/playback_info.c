/* debugger/commands/playback_info.c: the `info` commands that describe a recording as a whole. */
#include "debugger/commands/commands.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"
#include "debugger/targets/playback/walk.h"
#include "debugger/trace/read/reader.h"

int run_info_recording(const char *arguments) {
    OWNED facts = walk_has_recording() ? playback_facts(walk_playback()) : NULL;
    if (facts == NULL) {
        return walk_has_recording() ? -1 : walk_show_position();
    }
    say("%s: %s, %s and %s, in %s.\n", field_text(facts, "path"),
        text_count(field_number(facts, "instructions"), "instruction"),
        text_count(field_number(facts, "events"), "event"), text_count(field_number(facts, "steps"), "step"),
        text_count(field_number(facts, "bytes"), "byte"));
    if (field(facts, "python") != NULL) {
        say("Recorded by sotdb %s on Python %s", field_text(facts, "sotdb"), field_text(facts, "python"));
        PyObject *name, *version;
        for (Py_ssize_t position = 0; PyDict_Next(field(facts, "packages"), &position, &name, &version);) {
            say(", %s %s", text_of(name), text_of(version));
        }
        say(".\nProcess %ld on %s%s%s: %s\n", field_number(facts, "pid"), field_text(facts, "host"),
            field(facts, "rank") ? ", rank " : "", field_text(facts, "rank"), text_join(field(facts, "argv"), " "));
    }
    PyObject *problems = field(facts, "problems");
    FOR_EACH(problem, problems) {
        say("%s\n", text_of(problem));
    }
    if (field_number(facts, "unknown_records") > 0) {
        say("Skipped %s of kinds that this sotdb does not know.\n",
            text_count(field_number(facts, "unknown_records"), "record"));
    }
    return walk_show_position();
}

int run_info_steps(const char *arguments) {
    int limit = INT_MAX;
    if (!walk_has_recording() || parse_count(arguments, 1, &limit) < 0) {
        return walk_has_recording() ? -1 : fail("only a recording lists its steps; make one with --record");
    }
    Playback *playback = walk_playback();
    say("Step     Time  Instructions  Graphs  Hits  Breaks  Misses  Function\n");
    TraceItem step;
    for (TraceIterator all = {playback, TRACE_STEP}; trace_next(&all, &step);) {
        TEXT_SCOPE;
        if (all.total - step.index > (uint64_t)limit) {
            continue;
        }
        const StepTotals *row = step.totals;
        say("%-4u %8s  %12llu  %6ld  %4ld  %6ld  %6ld  %s%s\n", step.index + 1,
            step.ended ? text_format("%.1f ms", seconds_of(step.ended - step.began) * 1000) : "",
            (unsigned long long)row->instructions, row->graphs, row->hits, row->breaks, row->misses,
            step.has_call ? text_of(step.name) : "(nothing translated)", step.is_finished ? "" : " (never returned)");
    }
    return 0;
}

int playback_show_threads(void) {
    Playback *playback = walk_playback();
    TraceItem thread;
    for (TraceIterator all = {playback, TRACE_THREAD}; trace_next(&all, &thread);) {
        bool is_current = control_stop() != NULL && playback_thread(playback) == thread.index;
        say("%c %-3u %-24s %s", is_current ? '*' : ' ', thread.index + 1, text_of(thread.name),
            is_current ? "stopped" : "recorded");
        TargetFrame frame;
        if (is_current && control_stop()->target->type->frame(control_stop()->target, 0, &frame) > 0) {
            say(" in ");
            show_frame_heading(&frame);
        }
        say("\n");
    }
    return 0;
}
