/* debugger/commands/playback_info.c: the `info` commands that describe a recording as a whole. */
#include "debugger/commands/commands.h"
#include "debugger/support/console.h"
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
    StepTotals *totals = playback_step_totals(playback);
    say("Step     Time  Instructions  Graphs  Hits  Breaks  Misses  Function\n");
    for (uint32_t index = playback->steps.count - Py_MIN(playback->steps.count, (uint32_t)limit);
         index < playback->steps.count; index++) {
        TEXT_SCOPE;
        const RecordedStep *step = &playback->steps.items[index];
        const StepTotals *row = &totals[index];
        say("%-4u %8s  %12llu  %6ld  %4ld  %6ld  %6ld  %s%s\n", index + 1,
            step->ended ? text_format("%.1f ms", seconds_of(step->ended - step->began) * 1000) : "",
            (unsigned long long)row->instructions, row->graphs, row->hits, row->breaks, row->misses,
            step->call == NOWHERE ? "(nothing translated)"
                                  : text_of(playback_call_name(playback, &playback->calls.items[step->call])),
            step->is_finished ? "" : " (never returned)");
    }
    free(totals);
    return 0;
}

int playback_show_threads(void) {
    Playback *playback = walk_playback();
    const Item *item = control_stop() ? cursor_item(playback) : NULL;
    for (uint32_t index = 0; index < playback->threads.count; index++) {
        bool is_current = item != NULL && playback->calls.items[item->call].thread == index;
        say("%c %-3u %-24s %s", is_current ? '*' : ' ', index + 1,
            text_of(name_at(playback, playback->threads.items[index].name)), is_current ? "stopped" : "recorded");
        TargetFrame frame;
        if (is_current && control_stop()->target->type->frame(control_stop()->target, 0, &frame) > 0) {
            say(" in ");
            show_frame_heading(&frame);
        }
        say("\n");
    }
    return 0;
}
