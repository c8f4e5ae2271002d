/* debugger/trace/read/catalog_records.c: what each kind of record adds to the catalog. */
#include "debugger/support/pydata.h"
#include "debugger/trace/read/catalog.h"
#include "debugger/trace/read/slice_reader.h"

/* ---- Numbers and names ---- */

static uint32_t index_in(const WordTable *table, uint64_t number) {
    return number == 0 ? NOWHERE : (uint32_t)table_get(table, number) - 1;
}

/* Maps a number of the stream to an index in a vector, and sets `*index`. A number that is new gets `count`, the index
 * of the vector's next item. Returns whether the number is new. */
static bool is_new(WordTable *table, uint64_t number, uint32_t count, uint32_t *index) {
    *index = index_in(table, number);
    if (*index != NOWHERE) {
        return false;
    }
    *index = count;
    if (number != 0) {
        (void)table_put(table, number, count + 1UL);
    }
    return true;
}

static uint32_t take_name(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    Bytes name = take_field(fields);
    OWNED key = name.at ? PyBytes_FromStringAndSize((const char *)name.at, (Py_ssize_t)bytes_left(name)) : NULL;
    PyObject *known = key ? PyDict_GetItem(playback->name_numbers, key) : NULL;
    OWNED number = key && known == NULL ? PyLong_FromSsize_t(length_of(playback->names)) : Py_XNewRef(known);
    if (number == NULL || (known == NULL && (list_add(playback->names, string_of_bytes(name)) < 0 ||
                                             PyDict_SetItem(playback->name_numbers, key, number) < 0))) {
        PyErr_Clear();
        return 0;
    }
    return (uint32_t)number_of(number);
}

static uint64_t take_time(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint64_t time = take_number(fields) & INT64_MAX;
    playback->began = playback->began ? playback->began : time;
    playback->ended = Py_MAX(playback->ended, time);
    return time;
}

static uint32_t thread_numbered(Catalog *catalog, uint64_t number) {
    uint32_t index;
    if (is_new(&catalog->threads, number ? number : 1, catalog->playback->threads.count, &index)) {
        *GROW(catalog->playback->threads) = (RecordedThread){0, NOWHERE, NOWHERE, NOWHERE};
    }
    return index;
}

uint32_t catalog_routine(const Playback *playback, uint64_t number) {
    uint32_t index = index_in(&playback->routine_numbers, number);
    return number == 0 ? NOWHERE : index == NOWHERE ? 0 : index;
}

static RecordedStep *step_at(Catalog *catalog, uint32_t index) {
    return catalog->sparse ? &catalog->sparse->any_step : &catalog->playback->steps.items[index];
}

static uint32_t begin_step(Catalog *catalog, uint32_t thread, uint64_t time, uint32_t translator) {
    Playback *playback = catalog->playback;
    if (catalog->sparse != NULL) {
        return playback->threads.items[thread].step = playback->omitted_steps++;
    }
    *GROW(playback->steps) =
        (RecordedStep){time, 0, thread, NOWHERE, playback->items.count, translator > UINT16_MAX ? 0 : translator, true};
    return playback->threads.items[thread].step = playback->steps.count - 1;
}

/* The index of an unused entry in `calls`. */
static uint32_t free_call(Catalog *catalog) {
    Sparse *sparse = catalog->sparse;
    if (sparse != NULL && sparse->free_calls.count > 0) {
        return sparse->free_calls.items[--sparse->free_calls.count];
    }
    (void)GROW(catalog->playback->calls);
    return catalog->playback->calls.count - 1;
}

static uint32_t begin_call(Catalog *catalog, uint64_t number, RecordedCall call, CallRole role) {
    Playback *playback = catalog->playback;
    RecordedThread *thread = &playback->threads.items[call.thread];
    thread->nesting = role == CALL_IS_NESTED ? thread->nesting : 0;
    call.nesting = thread->nesting;
    thread->nesting += thread->nesting < UINT8_MAX;
    bool begins_step = role == CALL_IS_A_STEP || thread->step == NOWHERE;
    call.step = begins_step ? begin_step(catalog, call.thread, call.began, call.translator) : thread->step;
    uint32_t index = free_call(catalog);
    RecordedStep *step = step_at(catalog, call.step);
    step->call = step->call == NOWHERE ? index : step->call;
    step->is_finished = false;
    playback->calls.items[index] = call;
    (void)table_put(&playback->open_calls, number ? number : 1, index + 1UL);
    return index;
}

/* Parses a call's number, and returns the call's index. A call whose CALL record is lost counts as beginning here. */
static uint32_t take_call(Catalog *catalog, Bytes *fields) {
    uint64_t number = take_number(fields);
    uint32_t index = index_in(&catalog->playback->open_calls, number ? number : 1);
    if (index != NOWHERE) {
        return index;
    }
    RecordedCall call = {catalog->playback->ended, .thread = thread_numbered(catalog, 1), .routine = NOWHERE};
    return begin_call(catalog, number, call, CALL_IS_A_STEP);
}

static uint32_t graph_numbered(Catalog *catalog, uint64_t number, uint32_t call) {
    uint32_t index = NOWHERE;
    if (number != 0 && is_new(&catalog->graphs, number, catalog->playback->graphs.count, &index)) {
        *GROW(catalog->playback->graphs) = (RecordedGraph){number, NOWHERE, NOWHERE, call, NOWHERE};
    }
    return index;
}

static uint32_t take_cause(Catalog *catalog, Bytes *fields) {
    uint32_t index;
    if (is_new(&catalog->causes, take_number(fields), catalog->playback->causes.count, &index)) {
        GROW(catalog->playback->causes)->first = NOWHERE;
    }
    return index;
}

static void add_item(Catalog *catalog, ItemKind kind, uint32_t call, uint32_t index, uint64_t time) {
    Playback *playback = catalog->playback;
    playback->calls.items[call].has_items = true;
    *GROW(playback->items) = (Item){playback->instructions, time, call, index, kind};
}

/* ---- Records ---- */

static void read_stream(Catalog *catalog, Bytes *fields) {
    (void)take_time(catalog, fields);
    OWNED text = take_string(fields);
    PyObject *facts = text ? call_python("sotdb._trace.streams", "facts_from", "O", text) : NULL;
    fields->failed |= facts == NULL;
    if (facts != NULL) {
        Py_XSETREF(catalog->playback->facts, facts);
    }
    PyErr_Clear();
}

static void read_end(Catalog *catalog, Bytes *fields) {
    (void)take_time(catalog, fields);
    OWNED cause = take_string(fields);
    catalog->playback->is_closed = true;
    if (text_of(cause)[0] != '\0') {
        catalog->playback->is_cut_off = true;
        catalog_add_problem(catalog->playback, text_format("The recording was cut off, while the program ran on: %s.",
                                                           text_cut(text_of(cause), 200)));
    }
}

static void read_dropped(Catalog *catalog, Bytes *fields) {
    catalog->cap = take_number(fields);
    catalog->playback->dropped_instructions = take_number(fields) & INT64_MAX;
    catalog->dropped_calls = take_number(fields) & INT64_MAX;
    catalog->dropped_events = take_number(fields) & INT64_MAX;
}

static void read_source(Catalog *catalog, Bytes *fields) {
    OWNED name = take_string(fields);
    OWNED extent = Py_BuildValue("(KI)", (unsigned long long)catalog->extent.offset, catalog->extent.length);
    if (name != NULL && name != Py_None && extent != NULL) {
        (void)PyDict_SetDefault(catalog->playback->sources, name, extent);
    }
    PyErr_Clear();
}

static void read_routine(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint32_t index;
    if (is_new(&playback->routine_numbers, take_number(fields), playback->routines.count, &index)) {
        GROW(playback->routines)->extent = catalog->extent;
    }
}

static void read_thread(Catalog *catalog, Bytes *fields) {
    uint32_t thread = thread_numbered(catalog, take_number(fields));
    catalog->playback->threads.items[thread].name = take_name(catalog, fields);
}

static void read_call(Catalog *catalog, Bytes *fields) {
    uint64_t number = take_number(fields);
    RecordedCall call = {take_time(catalog, fields)};
    call.thread = thread_numbered(catalog, take_number(fields));
    CallRole role = (CallRole)(take_number(fields) % (CALL_JOINS_A_STEP + 1));
    call.routine = catalog_routine(catalog->playback, take_number(fields));
    uint32_t translator = take_name(catalog, fields);
    call.translator = translator > UINT16_MAX ? 0 : translator;
    call.name = take_name(catalog, fields);
    (void)begin_call(catalog, number, call, role);
}

static void read_return(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    Bytes number = *fields;
    uint32_t index = take_call(catalog, fields);
    RecordedCall *call = &playback->calls.items[index];
    RecordedStep *step = step_at(catalog, call->step);
    uint64_t time = take_time(catalog, fields), key = take_number(&number);
    step->ended = call->ended = Py_MAX(time, Py_MAX(call->began, step->began));
    step->is_finished = call->nesting == 0;
    playback->threads.items[call->thread].nesting = call->nesting;
    table_remove(&playback->open_calls, key ? key : 1);
    if (catalog->sparse != NULL && !call->has_items) {
        *GROW(catalog->sparse->free_calls) = index;
    }
}

static void read_step(Catalog *catalog, Bytes *fields) {
    uint32_t thread = thread_numbered(catalog, take_number(fields));
    uint64_t time = take_time(catalog, fields);
    (void)begin_step(catalog, thread, time, take_name(catalog, fields));
}

static void read_scene(Catalog *catalog, Bytes *fields) {
    catalog->in_scene = true;
    catalog->scene_offset = catalog->extent.offset;
    catalog->scene_call = take_call(catalog, fields);
    catalog->scene_graph = graph_numbered(catalog, take_number(fields), catalog->scene_call);
    catalog->scene_detail = NOWHERE;
}

void catalog_add_detail(Catalog *catalog, uint32_t count, uint32_t check, RecordTag tag) {
    Playback *playback = catalog->playback;
    uint32_t index = playback->detail_records.count;
    RecordedGraph *graph = catalog->scene_graph == NOWHERE ? NULL : &playback->graphs.items[catalog->scene_graph];
    graph = graph != NULL && graph->is_replayed ? NULL : graph;
    DetailRecord *detail_record = GROW(playback->detail_records);
    *detail_record =
        (DetailRecord){catalog->extent,
                       check,
                       Py_MIN(count & ~COUNT_HAS_ROWS,
                              tag == RECORD_PACKED_DETAIL ? LONGEST_PACKED : catalog->extent.length * LONGEST_RUN),
                       catalog->scene_detail == NOWHERE ? index : catalog->scene_detail,
                       graph ? catalog->scene_graph : NOWHERE,
                       graph ? graph->last : NOWHERE,
                       NOWHERE,
                       graph ? graph->instructions : 0,
                       .has_rows = (count & COUNT_HAS_ROWS) != 0,
                       .is_open = tag == RECORD_OPEN_DETAIL,
                       .is_packed = tag == RECORD_PACKED_DETAIL};
    uint32_t instructions = detail_record->instructions;
    if (catalog->sparse != NULL && !sparse_keeps_detail(catalog, index)) {
        playback->detail_records.count--;
    } else {
        catalog->scene_detail = detail_record->scene;
        if (graph != NULL) {
            *(graph->last == NOWHERE ? &graph->first : &playback->detail_records.items[graph->last].next) = index;
            graph->last = index;
        }
        add_item(catalog, ITEM_DETAIL, catalog->scene_call, index, playback->ended);
    }
    if (graph != NULL) {
        graph->instructions += instructions;
    }
    playback->instructions += instructions;
}

static void read_graph(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint32_t call = take_call(catalog, fields);
    uint64_t time = take_time(catalog, fields);
    uint32_t index = graph_numbered(catalog, take_number(fields), call);
    bool is_kept = take_number(fields) != 0;
    uint64_t repeated = take_number(fields);
    if (index == NOWHERE || playback->graphs.items[index].item != NOWHERE) {
        return;
    }
    RecordedGraph *graph = &playback->graphs.items[index];
    graph->summary = catalog->extent;
    graph->item = playback->items.count;
    if (catalog->sparse != NULL && is_kept) {
        catalog->sparse->latest_finished = graph->number;
    }
    if (is_kept && (catalog->sparse == NULL || sparse_keeps_graph(catalog, index))) {
        add_item(catalog, ITEM_GRAPH, call, index, time);
    } else if (!is_kept && repeated != 0 && catalog->sparse == NULL) {
        add_item(catalog, ITEM_REPEAT, call, index_in(&catalog->graphs, repeated), time);
    } else if (!is_kept && repeated != 0) {
        sparse_drop_repeat(catalog, index);
    }
}

static void read_hit(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint32_t call = take_call(catalog, fields);
    uint64_t time = take_time(catalog, fields);
    uint32_t graph = index_in(&catalog->graphs, take_number(fields));
    uint32_t length = (uint32_t)bytes_left(*fields);
    Extent values = {catalog->extent.offset + catalog->extent.length - length, length};
    RecordedThread *thread = &playback->threads.items[playback->calls.items[call].thread];
    thread->hit = graph;
    thread->hit_values = values;
    uint64_t instructions = graph == NOWHERE ? 0 : playback->graphs.items[graph].instructions;
    if (catalog->sparse == NULL || sparse_meets_instructions(catalog, instructions, graph)) {
        add_item(catalog, ITEM_HIT, call, graph, time);
        *GROW(playback->hit_values) = values;
        playback->items.items[playback->items.count - 1].values = playback->hit_values.count;
    }
    if (graph != NOWHERE) {
        playback->graphs.items[graph].is_replayed = true;
    }
    playback->instructions = (playback->instructions + instructions) & INT64_MAX;
}

static void read_event_text(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint64_t number = take_number(fields);
    int kind = take_optional(fields);
    uint32_t index;
    fields->failed |= kind < 0 || kind >= EVENT_KIND_COUNT;
    if (!fields->failed && is_new(&catalog->texts, number, playback->texts.count, &index)) {
        *GROW(playback->texts) = (EventText){catalog->extent, (uint8_t)kind};
    }
}

/* An event whose EVENT_TEXT record is lost is left out. */
static void read_event(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    uint32_t call = take_call(catalog, fields);
    uint64_t time = take_time(catalog, fields);
    RecordedEvent event = {index_in(&catalog->texts, take_number(fields)), .item = playback->items.count,
                           .detail_record = NOWHERE};
    event.cause = take_cause(catalog, fields);
    event.is_consequence = take_number(fields) != 0;
    event.is_cached = take_number(fields) != 0;
    uint64_t state = take_number(fields);
    event.graph = index_in(&catalog->graphs, take_number(fields));
    uint32_t hit = playback->threads.items[playback->calls.items[call].thread].hit;
    if (state == STATE_OF_HIT && hit != NOWHERE) {
        event.detail_record = playback->graphs.items[hit].last;
        event.is_in_hit = true;
        event.hit_values = playback->threads.items[playback->calls.items[call].thread].hit_values;
    } else if (state == STATE_OF_SCENE && catalog->in_scene && catalog->scene_detail != NOWHERE) {
        event.detail_record = playback->detail_records.count - 1;
    }
    uint32_t running = state == STATE_OF_HIT ? hit : catalog->scene_graph;
    if (event.text != NOWHERE && !fields->failed &&
        (catalog->sparse == NULL || sparse_keeps_event(catalog, &event, call, time, running))) {
        RecordedCause *cause = &playback->causes.items[event.cause];
        cause->first = cause->first == NOWHERE && !event.is_consequence ? playback->events.count : cause->first;
        add_item(catalog, ITEM_EVENT, call, playback->events.count, time);
        *GROW(playback->events) = event;
    }
}

static void read_charge(Catalog *catalog, Bytes *fields) {
    uint32_t cause = take_cause(catalog, fields);
    uint64_t billionths = take_number(fields) & 0xFFFFFFFFFFFFU;
    uint64_t kind = bytes_left(*fields) > 0 ? take_number(fields) : COST_SECONDS;
    if (kind >= COST_KIND_COUNT) {
        return;
    }
    if (catalog->sparse != NULL) {
        catalog->playback->causes.items[cause].charged[kind] += billionths;
    } else if (catalog->playback->calls.count > 0) {
        add_item(catalog, ITEM_CHARGE, catalog->playback->calls.count - 1, cause * COST_KIND_COUNT + kind, billionths);
    }
}

static void read_kernel(Catalog *catalog, Bytes *fields) {
    Playback *playback = catalog->playback;
    RecordedKernel kernel = {.thread = thread_numbered(catalog, take_number(fields)),
                             .instruction = playback->instructions};
    kernel.began = take_time(catalog, fields);
    kernel.place = catalog_routine(playback, take_number(fields));
    kernel.line = take_optional(fields);
    kernel.name = take_name(catalog, fields);
    kernel.library = take_name(catalog, fields);
    uint32_t *running = &playback->threads.items[kernel.thread].kernel;
    if (*running != NOWHERE) {
        playback->kernels.items[*running].ended = Py_MAX(kernel.began, playback->kernels.items[*running].began);
    }
    if (*running != NOWHERE && catalog->sparse != NULL) { /* Only running kernels are kept. */
        RecordedKernel last = playback->kernels.items[--playback->kernels.count];
        playback->kernels.items[*running] = last;
        playback->threads.items[last.thread].kernel = *running;
    }
    *running = kernel.name == 0 ? NOWHERE : playback->kernels.count;
    if (kernel.name != 0) {
        *GROW(playback->kernels) = kernel;
    }
}

static void (*const record_readers[])(Catalog *, Bytes *) = {
    [RECORD_STREAM] = read_stream, [RECORD_END] = read_end,         [RECORD_DROPPED] = read_dropped,
    [RECORD_SOURCE] = read_source, [RECORD_ROUTINE] = read_routine, [RECORD_THREAD] = read_thread,
    [RECORD_CALL] = read_call,     [RECORD_RETURN] = read_return,   [RECORD_SCENE] = read_scene,
    [RECORD_GRAPH] = read_graph,   [RECORD_HIT] = read_hit,         [RECORD_EVENT_TEXT] = read_event_text,
    [RECORD_EVENT] = read_event,   [RECORD_CHARGE] = read_charge,   [RECORD_KERNEL] = read_kernel,
    [RECORD_STEP] = read_step,
};

bool catalog_add_record(Catalog *catalog, uint8_t tag, Bytes *fields) {
    bool is_known = tag < COUNT_OF(record_readers) && record_readers[tag] != NULL;
    if (is_known) {
        record_readers[tag](catalog, fields);
    }
    return is_known;
}
