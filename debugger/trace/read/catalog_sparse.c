/* debugger/trace/read/catalog_sparse.c: what a sparse catalog keeps, so that its size follows the number of causes and
 * not of events.
 *
 * A full catalog has entries for every call, cache hit and event. A sparse catalog keeps the first event of each cause
 * and of each consequence, with the calls that they are in, and adds all other events to their cause's totals as it
 * reads. It keeps no steps. The entry of a call that nothing refers to is used again once the call has returned.
 *
 * To show one position, the catalog also needs the scene and the graphs there, whose records come earlier. So the
 * stream is read twice: the first reading finds that *focus*, and the second keeps it. */
#include "debugger/trace/read/catalog.h"
#include "debugger/trace/read/slice_reader.h"

static uint64_t number_of_graph(const Playback *playback, uint32_t index) {
    return index == NOWHERE ? 0 : playback->graphs.items[index].number;
}

bool sparse_keeps_graph(const Catalog *catalog, uint32_t index) {
    const Focus *focus = &catalog->sparse->kept;
    uint64_t number = number_of_graph(catalog->playback, index);
    return number != 0 && (number == focus->running || number == focus->subject || number == focus->finished);
}

/* Makes the present place the focus. `running` and `subject` are graphs, or NOWHERE. */
static void find_focus(Catalog *catalog, uint32_t running, uint32_t subject) {
    Sparse *sparse = catalog->sparse;
    sparse->found = (Focus){.scene = catalog->scene_offset,
                            .running = number_of_graph(catalog->playback, running),
                            .subject = number_of_graph(catalog->playback, subject),
                            .finished = sparse->latest_finished};
}

bool sparse_meets_instructions(Catalog *catalog, uint64_t count, uint32_t graph) {
    RecordedPosition position = catalog->sparse->position;
    uint64_t before = catalog->playback->instructions, wanted = (uint64_t)position.instruction;
    bool is_there = position.event == 0 && wanted > before && wanted - before <= count;
    if (is_there) {
        find_focus(catalog, graph, NOWHERE);
    }
    return is_there;
}

bool sparse_keeps_detail(Catalog *catalog, uint32_t index) {
    (void)detail_bytes(catalog->playback, index); /* Reports any damage, even in a record that is left out. */
    (void)sparse_meets_instructions(catalog, catalog->playback->detail_records.items[index].instructions,
                                    catalog->scene_graph);
    return catalog->scene_offset == catalog->sparse->kept.scene || sparse_keeps_graph(catalog, catalog->scene_graph);
}

void sparse_drop_repeat(Catalog *catalog, uint32_t index) {
    Playback *playback = catalog->playback;
    const RecordedGraph *graph = &playback->graphs.items[index];
    if (index + 1 == playback->graphs.count && graph->first == NOWHERE && !graph->is_replayed &&
        !sparse_keeps_graph(catalog, index)) {
        table_remove(&catalog->graphs, graph->number);
        catalog->scene_graph = catalog->scene_graph == index ? NOWHERE : catalog->scene_graph;
        playback->graphs.count--;
    }
}

static void count_in_step(CauseHistory *history, uint32_t step, uint32_t limit) {
    StepCount *last = history->steps.count > 0 ? &history->steps.items[history->steps.count - 1] : NULL;
    if (last != NULL && last->step == step && !history->has_more_steps) {
        last->count++;
    } else if (history->steps.count < limit) {
        *GROW(history->steps) = (StepCount){step, 1};
    } else {
        history->has_more_steps = true;
    }
}

/* Adds an event to its cause's history. Returns whether the event is the cause's first, or the first of its kind of
 * consequence. */
static bool add_to_history(Catalog *catalog, const RecordedEvent *event, uint32_t step, uint32_t number) {
    RecordedCause *cause = &catalog->playback->causes.items[event->cause];
    if (event->is_consequence) {
        uint64_t key = ((uint64_t)event->cause << 32 | event->text) + 1;
        if (cause->first == NOWHERE || table_get(&catalog->sparse->consequences, key) != 0) {
            return false;
        }
        (void)table_put(&catalog->sparse->consequences, key, 1);
        return true;
    }
    count_in_step(&cause->history, step, catalog->sparse->most_steps);
    if (cause->first == NOWHERE) {
        cause->history.first_number = number;
    }
    return cause->first == NOWHERE;
}

bool sparse_keeps_event(Catalog *catalog, RecordedEvent *event, uint32_t call, uint64_t time, uint32_t running) {
    Playback *playback = catalog->playback;
    RecordedCause *cause = &playback->causes.items[event->cause];
    uint32_t number = playback->events.count + playback->omitted_events + 1;
    bool is_first = add_to_history(catalog, event, playback->calls.items[call].step, number);
    cause->history.last_time = time;
    if (number == catalog->sparse->position.event) {
        find_focus(catalog, running, event->graph);
        event->graph = sparse_keeps_graph(catalog, event->graph) ? event->graph : NOWHERE;
        catalog->sparse->kept_event = playback->events.count + 1;
        return true;
    }
    event->detail_record = event->graph = NOWHERE;
    if (!is_first) {
        playback->omitted_events++;
        cause->count += !event->is_consequence;
        cause->cached += !event->is_consequence && event->is_cached;
    }
    return is_first;
}

void sparse_clear(Sparse *sparse) {
    table_clear(&sparse->consequences);
    free(sparse->free_calls.items);
    *sparse = (Sparse){sparse->position, sparse->most_steps, .kept = sparse->found, .kept_event = sparse->kept_event};
}
