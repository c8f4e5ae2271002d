#include "debugger/targets/playback/shown.h"

#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/totals.h"

ShownPlayback shown;

const RecordedCall *shown_call_of(const Item *item) {
    return &shown.playback->calls.items[item->call];
}

bool shown_includes(Playback *playback, const Item *item) {
    return shown.visitor == 0 ||
           (item - playback->items.items >= shown.first_item && shown_call_of(item)->thread == shown.thread);
}

void shown_say_new_problems(void) {
    for (; shown.visitor == 0 && shown.problems_said < length_of(shown.playback->problems); shown.problems_said++) {
        complain("sotdb: %s", text_of(item_at(shown.playback->problems, shown.problems_said)));
    }
}

void shown_set_journal(uint32_t count) {
    if (shown.visitor == 0 && totals_up_to(shown.playback, count) == 0) {
        journal_show(shown.playback->journal, &shown.playback->cause_totals);
    }
    PyErr_Clear();
}

void shown_stopped(Target *target) {
    Playback *playback = shown.playback;
    const Item *item = cursor_item(playback);
    const RecordedEvent *event = cursor_event(playback);
    Cursor here = playback->cursor;
    shown_set_journal(cursor_is_last(playback) ? playback->items.count : (uint32_t)here.item + (event != NULL));
    shown_say_new_problems();
    if (item != NULL && item->kind == ITEM_HIT && shown.remarked_hit != here.item) {
        shown.remarked_hit = here.item;
        OWNED outline = graph_outline(playback, item->index);
        PyErr_Clear();
        Extent values;
        (void)cursor_hit(playback, &values);
        say_styled(STYLE_FAINT, "[a cache hit of %s: %s]", field_text(outline, "name"),
                   values.length > 0 ? "what the graph did not read may be unknown"
                                     : "this recording does not have its values");
        say("\n");
    }
}
