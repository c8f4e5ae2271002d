#include "translator/inspect.h"

#include "translator/capture/translation.h"
#include "translator/inspect/rows.h"
#include "translator/text/text.h"

Frame *translation_frame(Translation *translation) {
    return translation->executor.frame;
}

PyObject *translation_callable(Translation *translation) {
    return translation->captured->wrapped;
}

PyObject *translation_graph(Translation *translation) {
    Segment *graph = translation->graph;
    graph = graph == NULL && translation->builder != NULL ? translation->builder->segment : graph;
    return Py_NewRef(graph == NULL ? Py_None : (PyObject *)graph);
}

/* Steals `fields`, a dict or NULL, and adds the place. */
static PyObject *placed(Site site, PyObject *fields) {
    PyObject *place = fields == NULL ? NULL : site_place(site);
    if (place == NULL || PyDict_Update(fields, place) < 0) {
        Py_CLEAR(fields);
    }
    Py_XDECREF(place);
    return fields;
}

/* Adds the arrays and scalars that a statement reads to the keys of `symbols`, through the containers built for it. */
static int add_operands(const Segment *segment, const Statement *statement, PyObject *symbols) {
    for (uint32_t i = 0; i < statement->operand_count; i++) {
        Operand operand = segment->operands.items[statement->first_operand + i];
        const Node *node = &segment->nodes.items[Py_MAX(operand, 0)];
        int status = 0;
        if (operand > 0 && node->kind == NODE_TEMPORARY) {
            status = add_operands(segment, segment_maker(segment, node), symbols);
        } else if (operand > 0 && (node->is_array || node->kind == NODE_VARIABLE)) {
            PyObject *symbol = register_text(segment, operand);
            status = symbol == NULL ? -1 : PyDict_SetItem(symbols, symbol, Py_None);
            Py_XDECREF(symbol);
        }
        if (status < 0) {
            return -1;
        }
    }
    return 0;
}

static PyObject *operands_of(const Segment *segment, const Statement *statement) {
    PyObject *symbols = PyDict_New();
    PyObject *operands = symbols == NULL || add_operands(segment, statement, symbols) < 0 ? NULL : PyDict_Keys(symbols);
    Py_XDECREF(symbols);
    return operands;
}

static PyObject *results_of(const Segment *segment, const Statement *statement) {
    PyObject *symbols = PyList_New(0);
    for (uint32_t i = 0; i < statement->part_count; i++) {
        const Part *part = &segment->parts.items[statement->first_part + i];
        if (part->kind != PART_CONSTANT && part->kind != PART_SEQUENCE) {
            append_new(&symbols, operand_text(segment, part->number));
        }
    }
    return symbols;
}

static PyObject *offset_of(Site site) {
    return site.code == NULL ? Py_NewRef(Py_None) : PyLong_FromLong(site.code->annotations[site.instruction].offset);
}

static PyObject *statement_view(const Segment *segment, const Statement *statement) {
    const Part *part = &segment->parts.items[statement->first_part];
    bool is_void = part->kind == PART_CONSTANT && part->expected == Py_None;
    return placed(statement->site,
                  Py_BuildValue("{sNsNsNsNsNsNsNsO}", "symbol",
                                is_void ? Py_NewRef(Py_None) : result_text(segment, statement, false), "type",
                                is_void ? Py_NewRef(Py_None) : result_text(segment, statement, true), "name",
                                statement_name(segment, statement), "text", statement_text(segment, statement),
                                "operands", operands_of(segment, statement), "results", results_of(segment, statement),
                                "offset", offset_of(statement->site), "constant",
                                part->kind == PART_CONSTANT ? Py_True : Py_False));
}

static PyObject *guard_view(const Segment *segment, uint32_t index) {
    return placed(segment->notes.items[index].site,
                  Py_BuildValue("{sNsNsO}", "text", guard_text(segment, index), "source", source_text(segment, index),
                                "in_place", Py_False));
}

static PyObject *check_view(const Segment *segment, const Statement *statement) {
    PyObject *text = compose("%U == %U", statement_text(segment, statement), result_text(segment, statement, false));
    return placed(statement->site, Py_BuildValue("{sNsNsO}", "text", text, "source", statement_text(segment, statement),
                                                 "in_place", Py_True));
}

PyObject *graph_statements(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        if (statement_is_shown(segment, &segment->statements.items[i])) {
            append_new(&views, statement_view(segment, &segment->statements.items[i]));
        }
    }
    return views;
}

static uint32_t guard_count(const Segment *segment) {
    return Py_MIN(segment->guards.count, segment->notes.count);
}

PyObject *graph_guards(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        if (segment->guards.items[i].check != CHECK_NOTHING) {
            append_new(&views, guard_view(segment, i));
        }
    }
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        if (statement_is_checked(segment, &segment->statements.items[i])) {
            append_new(&views, check_view(segment, &segment->statements.items[i]));
        }
    }
    return views;
}

bool graph_has_new_check(PyObject *graph, uint32_t *seen) {
    const Segment *segment = (Segment *)graph;
    bool has_one = false;
    for (; *seen < segment->statements.count; ++*seen) {
        has_one |= statement_is_checked(segment, &segment->statements.items[*seen]);
    }
    return has_one;
}

static SegmentBuilder *builder_for(const Segment *segment) {
    for (Translation *running = this_thread.current; running != NULL; running = running->outer) {
        if (running->builder != NULL && running->builder->segment == segment) {
            return running->builder;
        }
    }
    return NULL;
}

static PyObject *pending_effect_view(const SegmentBuilder *builder, const Effect *effect) {
    TextBuffer buffer = {builder->segment};
    format_pending_effect(&buffer, builder, effect);
    return placed(effect->site, Py_BuildValue("{sN}", "text", text_buffer_finish(&buffer)));
}

PyObject *graph_effects(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    const SegmentBuilder *builder = segment->ending == END_NOT_YET ? builder_for(segment) : NULL;
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; builder != NULL && i < builder->effects.count; i++) {
        append_new(&views, pending_effect_view(builder, &builder->effects.items[i]));
    }
    for (uint32_t i = 0; builder == NULL && segment->obstacle == NULL && i < segment->exit.count; i++) {
        const Statement *effect = &segment->exit.items[i];
        if (effect->kind == STATEMENT_EFFECT) {
            append_new(&views, placed(effect->site, Py_BuildValue("{sN}", "text", effect_text(segment, effect))));
        }
    }
    return views;
}

static PyObject *row_field(const Row *row, int index) {
    size_t start = index == 0 ? 0 : row->ends[index - 1];
    return row->buffer.failed ? PyErr_NoMemory()
                              : PyUnicode_DecodeUTF8(row->buffer.text.bytes + start,
                                                     (Py_ssize_t)(row->ends[index] - start), ROW_ERRORS);
}

static PyObject *input_view(const Row *row) {
    PyObject *view =
        Py_BuildValue("{sNsNsN}", "symbol", row_field(row, 1), "source", row_field(row, 0), "type", row_field(row, 2));
    PyObject *sizes = view != NULL && row->field_count > 3 ? row_field(row, 3) : NULL;
    if (PyErr_Occurred() || (sizes != NULL && PyDict_SetItemString(view, "sizes", sizes) < 0)) {
        Py_CLEAR(view);
    }
    Py_XDECREF(sizes);
    return view;
}

static PyObject *inputs_of(const Segment *segment) {
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        Row row = {.buffer = {segment}};
        if (row_of_input(&row, i)) {
            append_new(&views, input_view(&row));
        }
        free(row.buffer.text.bytes);
    }
    return views;
}

PyObject *graph_ending(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    static const char *const plain[] = {
        [END_NOT_YET] = "still recording", [END_RETURN] = "return", [END_RAISE] = "raise"};
    const Pause *pause = &segment->pause;
    PyObject *text;
    if (segment->ending != END_PAUSE) {
        text = PyUnicode_FromString(plain[segment->ending]);
    } else if (pause->kind == PAUSE_EVENT) {
        text = compose("%s at %U", reason_descriptions[pause->reason].name, site_text(segment->end));
    } else {
        text = compose("goes on at %U", site_text(segment->end));
    }
    return segment->obstacle == NULL ? text : compose("%U; not replayed, because %s", text, segment->obstacle);
}

void graph_count_parts(PyObject *graph, long *guards, long *effects) {
    const Segment *segment = (Segment *)graph;
    const SegmentBuilder *builder = segment->ending == END_NOT_YET ? builder_for(segment) : NULL;
    *guards = 0;
    *effects = builder == NULL ? 0 : builder->effects.count;
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        *guards += segment->guards.items[i].check != CHECK_NOTHING;
    }
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        *guards += statement_is_checked(segment, &segment->statements.items[i]);
    }
    for (uint32_t i = 0; builder == NULL && i < segment->exit.count; i++) {
        *effects += segment->exit.items[i].kind == STATEMENT_EFFECT;
    }
}

PyObject *graph_summary(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    long guards, effects;
    graph_count_parts(graph, &guards, &effects);
    return placed(segment->start,
                  Py_BuildValue("{sNsNsislslsKsdsOsN}", "name", compose("SIR_%d", segment->number), "inputs",
                                inputs_of(segment), "operations", segment->operation_count, "guards", guards, "effects",
                                effects, "replays", (unsigned long long)segment->replays, "seconds", segment->seconds,
                                "finished", segment->ending == END_NOT_YET ? Py_False : Py_True, "end",
                                graph_ending(graph)));
}

static Register live_register(Translation *translation, PyObject *value) {
    return translation->builder == NULL ? 0 : register_of(translation->builder, value);
}

PyObject *translation_symbol(Translation *translation, PyObject *value) {
    Register number = live_register(translation, value);
    const Node *node = number == 0 ? NULL : node_at(translation->builder, number);
    if (node != NULL && (node->is_array || node->kind == NODE_VARIABLE)) {
        return register_text(translation->builder->segment, number);
    }
    return Py_NewRef(Py_None);
}

static bool reads_any(const Segment *segment, const Statement *statement, const bool *marked) {
    for (uint32_t i = 0; i < statement->operand_count; i++) {
        Operand operand = segment->operands.items[statement->first_operand + i];
        if (operand > 0 && marked[operand]) {
            return true;
        }
    }
    return false;
}

/* Whether the statement makes a marked register, or may write to one. */
static bool makes_any(const Segment *segment, const Statement *statement, const bool *marked) {
    bool makes = marked[statement->target];
    for (uint32_t i = 0; i < statement->part_count; i++) {
        const Part *part = &segment->parts.items[statement->first_part + i];
        bool is_void =
            part->kind == PART_CONSTANT && part->expected == Py_None && statement->kind == STATEMENT_OPERATION;
        Operand first = statement->operand_count == 0 ? 0 : segment->operands.items[statement->first_operand];
        makes |= is_void ? first > 0 && marked[first]
                         : part->kind != PART_CONSTANT && part->kind != PART_SEQUENCE && marked[part->number];
    }
    return makes;
}

static PyObject *ancestry(const Segment *segment, bool *marked) {
    PyObject *views = PyList_New(0);
    for (uint32_t i = segment->statements.count; i-- > 0;) {
        const Statement *statement = &segment->statements.items[i];
        if (!makes_any(segment, statement, marked)) {
            continue;
        }
        for (uint32_t j = 0; j < statement->operand_count; j++) {
            Operand operand = segment->operands.items[statement->first_operand + j];
            marked[Py_MAX(operand, 0)] = operand > 0;
        }
        if (statement_is_shown(segment, statement)) {
            append_new(&views, statement_view(segment, statement));
        }
    }
    if (views != NULL) {
        PyList_Reverse(views);
    }
    return views;
}

/* The guard that last saw this very constant. A constant has no register, so its address is the only clue. */
static int guard_of_constant(const Segment *segment, PyObject *value) {
    for (uint32_t i = guard_count(segment); i-- > 0;) {
        if (segment->guards.items[i].check == CHECK_VALUE && segment->guards.items[i].expected == value) {
            return (int)i;
        }
    }
    return -1;
}

static PyObject *guards_on(const Segment *segment, const bool *marked, int also) {
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        const Guard *guard = &segment->guards.items[i];
        bool reads = guard->source != SOURCE_SLOT && guard->owner > 0 && marked[guard->owner];
        if (guard->check != CHECK_NOTHING && (reads || marked[guard->target] || (int)i == also)) {
            append_new(&views, guard_view(segment, i));
        }
    }
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        const Statement *statement = &segment->statements.items[i];
        if (statement_is_checked(segment, statement) && reads_any(segment, statement, marked)) {
            append_new(&views, check_view(segment, statement));
        }
    }
    return views;
}

PyObject *translation_origin(Translation *translation, PyObject *value) {
    /* After a failure, a node may lack what made it. */
    if (translation->builder == NULL || translation->builder->failure != REASON_NONE) {
        return Py_BuildValue("{sOs[]s[]}", "source", Py_None, "statements", "guards");
    }
    const Segment *segment = translation->builder->segment;
    Register number = live_register(translation, value);
    const Node *node = &segment->nodes.items[number];
    bool *marked = PyMem_Calloc(segment->nodes.count, sizeof(bool));
    if (marked == NULL) {
        return PyErr_NoMemory();
    }
    marked[number] = number != 0;
    bool is_input = (node->kind == NODE_OUTSIDE || node->kind == NODE_VARIABLE) && !node->from_statement;
    int guard = is_input ? node->maker : number == 0 ? guard_of_constant(segment, value) : -1;
    PyObject *statements = ancestry(segment, marked);
    PyObject *origin = Py_BuildValue("{sNsNsN}", "source", guard < 0 ? Py_NewRef(Py_None) : source_text(segment, guard),
                                     "statements", statements, "guards", guards_on(segment, marked, guard));
    PyMem_Free(marked);
    return origin;
}

static PyObject *entries_of(const Cache *cache) {
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < cache->entries.count; i++) {
        const Entry *entry = cache->entries.items[i];
        PyObject *graphs = PySequence_List(entry->segments);
        if (graphs != NULL) {
            PyList_Reverse(graphs);
        }
        int offset = entry->site.code == NULL ? 0 : entry->site.code->annotations[entry->site.instruction].offset;
        append_new(&views, placed(entry->site, Py_BuildValue("{sisOsN}", "offset", offset, "capped",
                                                             entry->capped ? Py_True : Py_False, "graphs", graphs)));
    }
    return views;
}

PyObject *translator_caches(void) {
    /* Making the views can run the collector, which can free a captured callable and so change the list. */
    int was_collecting = PyGC_Disable();
    PyObject *views = PyList_New(0);
    for (const Captured *captured = captured_with_caches; captured != NULL; captured = captured->next) {
        PyObject *callable =
            PyMethod_Check(captured->wrapped) ? PyMethod_GET_FUNCTION(captured->wrapped) : captured->wrapped;
        append_new(&views, Py_BuildValue("{sNsN}", "function", callable_name(callable), "entries",
                                         entries_of(captured->cache)));
    }
    if (views != NULL) {
        PyList_Reverse(views);
    }
    if (was_collecting) {
        PyGC_Enable();
    }
    return views;
}

PyObject *array_type_text(PyObject *value) {
    if (translator_prepare() < 0) {
        return NULL;
    }
    return library_nature(Py_TYPE(value)) == NATURE_ARRAY ? value_text(value) : Py_NewRef(Py_None);
}

const uint64_t *translator_opcode_counts(void) {
    return executor_opcode_counts;
}
