/* debugger/trace/read/iterator.c: gives the catalog's entries one by one; see debugger/trace/read/reader.h. */
#include "debugger/support/memory.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/row_log.h"

TraceOverview trace_overview(const Playback *playback) {
    return (TraceOverview){.path = playback->slice_reader.folder,
                           .process = playback->facts,
                           .problems = playback->problems,
                           .began = playback->began,
                           .ended = playback->ended,
                           .instructions = playback->instructions};
}

static StepTotals *count_step_totals(Playback *playback) {
    StepTotals *all = allocate(playback->steps.count + 1UL, sizeof *all);
    for (uint32_t index = 0; index < playback->items.count; index++) {
        const Item *item = &playback->items.items[index];
        StepTotals *totals = &all[playback->calls.items[item->call].step];
        uint64_t count = (index + 1 < playback->items.count ? item[1].before : playback->instructions) - item->before;
        const RecordedEvent *event = item->kind == ITEM_EVENT ? &playback->events.items[item->index] : NULL;
        int kind = event && !event->is_consequence ? playback->texts.items[event->text].kind : -1;
        totals->first_instruction =
            totals->first_instruction == 0 && count > 0 ? item->before + 1 : totals->first_instruction;
        totals->instructions += count;
        totals->graphs += item->kind == ITEM_GRAPH;
        totals->hits += item->kind == ITEM_HIT || item->kind == ITEM_REPEAT;
        totals->breaks += kind == EVENT_BREAK;
        totals->fallbacks += kind == EVENT_FALLBACK;
        totals->misses += kind == EVENT_GUARD_MISS;
    }
    return all;
}

static TraceItem thread_at(Playback *playback, uint32_t index) {
    return (TraceItem){TRACE_THREAD, index, .thread = index,
                       .name = name_at(playback, playback->threads.items[index].name)};
}

static TraceItem step_at(Playback *playback, uint32_t index) {
    if (playback->step_totals == NULL) {
        playback->step_totals = count_step_totals(playback);
    }
    const RecordedStep *step = &playback->steps.items[index];
    bool has_call = step->call != NOWHERE;
    return (TraceItem){TRACE_STEP,
                       index,
                       .thread = step->thread,
                       .step = index,
                       .name = has_call ? playback_call_name(playback, &playback->calls.items[step->call]) : Py_None,
                       .began = step->began,
                       .ended = step->ended,
                       .has_call = has_call,
                       .is_finished = step->is_finished,
                       .totals = &playback->step_totals[index]};
}

static TraceItem call_at(Playback *playback, uint32_t index) {
    const RecordedCall *call = &playback->calls.items[index];
    return (TraceItem){TRACE_CALL,
                       index,
                       .thread = call->thread,
                       .step = call->step,
                       .name = playback_call_name(playback, call),
                       .began = call->began,
                       .ended = call->ended,
                       .translator = name_at(playback, call->translator),
                       .nesting = call->nesting,
                       .begins_step = call->began == playback->steps.items[call->step].began};
}

/* The kind is 0 for instructions and charges, which are not given out. */
static TraceItem happening_at(Playback *playback, uint32_t index) {
    const Item *item = &playback->items.items[index];
    const RecordedCall *call = &playback->calls.items[item->call];
    TraceKind kind = 0;
    if (item->kind == ITEM_HIT || item->kind == ITEM_REPEAT) {
        kind = TRACE_HIT;
    } else if (item->kind == ITEM_GRAPH || item->kind == ITEM_EVENT) {
        kind = item->kind == ITEM_GRAPH ? TRACE_GRAPH : TRACE_EVENT;
    }
    return (TraceItem){kind,
                       item->index,
                       .thread = call->thread,
                       .step = call->step,
                       .began = item->time,
                       .call_began = call->began,
                       .instruction = item->before};
}

static TraceItem kernel_at(Playback *playback, uint32_t index) {
    const RecordedKernel *kernel = &playback->kernels.items[index];
    return (TraceItem){TRACE_KERNEL,
                       index,
                       .thread = kernel->thread,
                       .name = name_at(playback, kernel->name),
                       .began = kernel->began,
                       .ended = kernel->ended,
                       .instruction = kernel->instruction,
                       .library = name_at(playback, kernel->library)};
}

bool trace_next(TraceIterator *iterator, TraceItem *item) {
    Playback *playback = iterator->playback;
    const struct {
        unsigned kinds;
        uint32_t count;
        TraceItem (*at)(Playback *playback, uint32_t index);
    } lists[] = {
        {TRACE_THREAD, playback->threads.count, thread_at},
        {TRACE_STEP, playback->steps.count, step_at},
        {TRACE_CALL, playback->calls.count, call_at},
        {TRACE_GRAPH | TRACE_HIT | TRACE_EVENT, playback->items.count, happening_at},
        {TRACE_KERNEL, playback->kernels.count, kernel_at},
    };
    bool found = false;
    iterator->total = 0;
    for (size_t each = 0; each < COUNT_OF(lists); each++) {
        uint64_t start = iterator->total;
        iterator->total += lists[each].kinds & iterator->kinds ? lists[each].count : 0;
        while (!found && iterator->done < iterator->total) {
            *item = lists[each].at(playback, (uint32_t)(iterator->done++ - start));
            found = item->kind & iterator->kinds;
        }
    }
    return found;
}

PyObject *trace_describe(Playback *playback, const TraceItem *item) {
    switch (item->kind) {
    case TRACE_STEP:
        return playback_step(playback, item->index, item->totals);
    case TRACE_EVENT:
        return playback_event(playback, item->index);
    case TRACE_GRAPH:
    case TRACE_HIT:
        return item->index == NOWHERE ? PyDict_New() : graph_outline(playback, item->index);
    default:
        return PyDict_New();
    }
}
