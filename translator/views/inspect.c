#include "translator/inspect.h"

#include "translator/translation.h"
#include "translator/views/text.h"

enum { INPUTS_ON_ONE_LINE = 4, WIDEST_COLUMN = 64 };

Frame *translation_frame(Translation *translation) {
    return translation->executor.frame;
}

PyObject *translation_graph(Translation *translation) {
    Segment *graph = translation->graph;
    graph = graph == NULL && translation->recording != NULL ? translation->recording->segment : graph;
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

static bool has_part(const Segment *segment, const Statement *statement, PartKind kind) {
    for (uint32_t i = 0; i < statement->part_count; i++) {
        if (segment->parts.items[statement->first_part + i].kind == kind) {
            return true;
        }
    }
    return false;
}

/* Reads that only confirm what was recorded are shown among the guards. */
static bool is_shown(const Segment *segment, const Statement *statement) {
    bool has_an_effect = statement->kind == STATEMENT_OPERATION || statement->kind == STATEMENT_ACTION;
    return statement->part_count > 0 && (has_an_effect || has_part(segment, statement, PART_VARIABLE));
}

static bool is_checked(const Segment *segment, const Statement *statement) {
    return statement->kind != STATEMENT_OPERATION && has_part(segment, statement, PART_CONSTANT) &&
           (statement->kind != STATEMENT_ACTION || segment->parts.items[statement->first_part].expected != Py_None);
}

/* Adds the arrays and scalars that a statement reads to the keys of `symbols`, through the containers built for it. */
static int add_operands(const Segment *segment, const Statement *statement, PyObject *symbols) {
    for (uint32_t i = 0; i < statement->operand_count; i++) {
        Operand operand = segment->operands.items[statement->first_operand + i];
        const Node *node = &segment->nodes.items[Py_MAX(operand, 0)];
        int status = 0;
        if (operand > 0 && node->kind == NODE_TEMPORARY) {
            status = add_operands(segment, &segment->statements.items[node->maker], symbols);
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
    return site.code == NULL ? Py_NewRef(Py_None) : PyLong_FromLong(site.code->instructions[site.instruction].offset);
}

static PyObject *statement_view(const Segment *segment, const Statement *statement) {
    const Part *part = &segment->parts.items[statement->first_part];
    bool is_void = part->kind == PART_CONSTANT && part->expected == Py_None;
    return placed(statement->site,
                  Py_BuildValue("{sNsNsNsNsNsNsN}", "symbol",
                                is_void ? Py_NewRef(Py_None) : result_text(segment, statement, false), "type",
                                is_void ? Py_NewRef(Py_None) : result_text(segment, statement, true), "name",
                                statement_name(segment, statement), "text", statement_text(segment, statement),
                                "operands", operands_of(segment, statement), "results", results_of(segment, statement),
                                "offset", offset_of(statement->site)));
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
        if (is_shown(segment, &segment->statements.items[i])) {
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
        if (is_checked(segment, &segment->statements.items[i])) {
            append_new(&views, check_view(segment, &segment->statements.items[i]));
        }
    }
    return views;
}

static Recording *recording_for(const Segment *segment) {
    for (Translation *running = this_thread.current; running != NULL; running = running->outer) {
        if (running->recording != NULL && running->recording->segment == segment) {
            return running->recording;
        }
    }
    return NULL;
}

static PyObject *live_operand_text(const Recording *recording, PyObject *value) {
    Register number = register_of(recording, value);
    return number != 0 ? register_text(recording->segment, number) : value_text(value);
}

/* Until the segment ends, an effect holds the program's objects and not operands. */
static PyObject *pending_effect_view(const Recording *recording, const Effect *effect) {
    PyObject *const *arguments = PySequence_Fast_ITEMS(effect->arguments);
    Py_ssize_t count = PyTuple_GET_SIZE(effect->arguments);
    PyObject *name = PyDescr_NAME(effect->callable), *place = NULL, *rest = PyList_New(0);
    if (name == NAME(set) || name == NAME(delete)) {
        place = compose("%U.%U", live_operand_text(recording, arguments[1]), Py_NewRef(PyDescr_NAME(arguments[0])));
    } else if (name == NAME(setitem) || name == NAME(delitem)) {
        place = is_constant(arguments[1])
                    ? named_entry_text(recording->segment, register_of(recording, arguments[0]), arguments[1])
                    : compose("%U[%U]", live_operand_text(recording, arguments[0]),
                              live_operand_text(recording, arguments[1]));
    }
    for (Py_ssize_t i = place == NULL ? 1 : 2; i < count; i++) {
        append_new(&rest, live_operand_text(recording, arguments[i]));
    }
    PyObject *text = place != NULL ? compose(count == 2 ? "del %U%U" : "%U = %U", place, join_new("", rest))
                                   : compose("%U.%U(%U)", live_operand_text(recording, arguments[0]), Py_NewRef(name),
                                             join_new(", ", rest));
    return placed(effect->site, Py_BuildValue("{sN}", "text", text));
}

PyObject *graph_effects(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    const Recording *recording = segment->ending == END_NOT_YET ? recording_for(segment) : NULL;
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; recording != NULL && i < recording->effects.count; i++) {
        append_new(&views, pending_effect_view(recording, &recording->effects.items[i]));
    }
    for (uint32_t i = 0; segment->obstacle == NULL && i < segment->exit.count; i++) {
        const Statement *effect = &segment->exit.items[i];
        if (effect->kind == STATEMENT_EFFECT) {
            append_new(&views, placed(effect->site, Py_BuildValue("{sN}", "text", effect_text(segment, effect))));
        }
    }
    return views;
}

static PyObject *inputs_of(const Segment *segment) {
    PyObject *views = PyList_New(0);
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        const Guard *guard = &segment->guards.items[i];
        bool is_variable = guard->check == CHECK_TYPE && segment->nodes.items[guard->target].kind == NODE_VARIABLE;
        if (guard->check == CHECK_ARRAY || is_variable) {
            PyObject *type = is_variable
                                 ? value_text(guard->expected)
                                 : metadata_text(guard->expected, guard->other, segment->notes.items[i].first_symbol);
            append_new(&views, Py_BuildValue("{sNsNsN}", "symbol",
                                             register_text(segment, is_variable ? guard->target : guard->owner),
                                             "source", source_text(segment, i), "type", type));
        }
    }
    return views;
}

static PyObject *ending_text(const Segment *segment) {
    static const char *const plain[] = {
        [END_NOT_YET] = "still recording", [END_RETURN] = "return", [END_RAISE] = "raise"};
    const Pause *pause = &segment->pause;
    PyObject *text = segment->ending != END_PAUSE ? PyUnicode_FromString(plain[segment->ending])
                     : pause->kind == PAUSE_EVENT
                         ? compose("%s at %U", reason_descriptions[pause->reason].name, site_text(segment->end))
                         : compose("goes on at %U", site_text(segment->end));
    return segment->obstacle == NULL ? text : compose("%U; not replayed, because %s", text, segment->obstacle);
}

PyObject *graph_summary(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    const Recording *recording = segment->ending == END_NOT_YET ? recording_for(segment) : NULL;
    int guards = 0, effects = recording == NULL ? 0 : (int)recording->effects.count;
    for (uint32_t i = 0; i < guard_count(segment); i++) {
        guards += segment->guards.items[i].check != CHECK_NOTHING;
    }
    for (uint32_t i = 0; i < segment->statements.count; i++) {
        guards += is_checked(segment, &segment->statements.items[i]);
    }
    for (uint32_t i = 0; i < segment->exit.count; i++) {
        effects += segment->exit.items[i].kind == STATEMENT_EFFECT;
    }
    return placed(segment->start,
                  Py_BuildValue("{sNsNsisisisKsdsOsN}", "name", compose("SIR_%d", segment->number), "inputs",
                                inputs_of(segment), "operations", segment->operation_count, "guards", guards, "effects",
                                effects, "replays", (unsigned long long)segment->replays, "seconds", segment->seconds,
                                "finished", segment->ending == END_NOT_YET ? Py_False : Py_True, "end",
                                ending_text(segment)));
}

static PyObject *field(PyObject *view, const char *key) {
    return Py_NewRef(PyDict_GetItemString(view, key));
}

static PyObject *header_of(const Segment *segment) {
    PyObject *inputs = inputs_of(segment), *texts = inputs == NULL ? NULL : PyList_New(0);
    for (Py_ssize_t i = 0; texts != NULL && i < PyList_GET_SIZE(inputs); i++) {
        PyObject *input = PyList_GET_ITEM(inputs, i);
        bool is_renamed =
            PyUnicode_Compare(PyDict_GetItemString(input, "symbol"), PyDict_GetItemString(input, "source")) != 0;
        PyObject *text = compose("%U: %U", field(input, "symbol"), field(input, "type"));
        append_new(&texts, is_renamed ? compose("%U = %U", text, field(input, "source")) : text);
    }
    bool is_short = texts != NULL && PyList_GET_SIZE(texts) <= INPUTS_ON_ONE_LINE;
    Py_XDECREF(inputs);
    return compose(is_short ? "SIR_%d(%U)" : "SIR_%d(\n    %U)", segment->number,
                   join_new(is_short ? ", " : ",\n    ", texts));
}

/* Steals `text`, and pads it to the widest so far, within reason. */
static PyObject *padded(PyObject *text, Py_ssize_t *width) {
    Py_ssize_t length = text == NULL ? 0 : PyUnicode_GET_LENGTH(text);
    *width = length > *width && length <= WIDEST_COLUMN ? length : *width;
    if (text != NULL) {
        Py_SETREF(text, PyObject_CallMethod(text, "ljust", "n", *width));
    }
    return text;
}

static PyObject *statement_line(const Segment *segment, const Statement *statement, Py_ssize_t widths[2]) {
    const Part *part = &segment->parts.items[statement->first_part];
    PyObject *body = statement_text(segment, statement);
    if (part->kind != PART_CONSTANT) {
        PyObject *head =
            compose("%U: %U", result_text(segment, statement, false), result_text(segment, statement, true));
        body = compose("%U = %U", part->kind == PART_SEQUENCE ? head : padded(head, &widths[0]), body);
    }
    return compose("  %U  %U", padded(body, &widths[1]), site_text(statement->site));
}

PyObject *graph_text(PyObject *graph) {
    const Segment *segment = (Segment *)graph;
    PyObject *lines = NULL;
    Py_ssize_t widths[2] = {0, 0};
    /* The first two passes only settle the widths of the two columns. */
    for (int pass = 0; pass < 3; pass++) {
        Py_XSETREF(lines, PyList_New(0));
        append_new(&lines, pass < 2 ? PyUnicode_New(0, 0) : header_of(segment));
        for (uint32_t i = 0; i < segment->statements.count; i++) {
            if (is_shown(segment, &segment->statements.items[i])) {
                append_new(&lines, statement_line(segment, &segment->statements.items[i], widths));
            }
        }
        if (lines == NULL) {
            return NULL;
        }
    }
    return join_new("\n", lines);
}

static Register live_register(Translation *translation, PyObject *value) {
    return translation->recording == NULL ? 0 : register_of(translation->recording, value);
}

PyObject *translation_symbol(Translation *translation, PyObject *value) {
    Register number = live_register(translation, value);
    const Node *node = number == 0 ? NULL : node_at(translation->recording, number);
    return node != NULL && (node->is_array || node->kind == NODE_VARIABLE)
               ? register_text(translation->recording->segment, number)
               : Py_NewRef(Py_None);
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

/* Whether it makes a marked register, or may write to one. */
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
        if (is_shown(segment, statement)) {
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
        if (is_checked(segment, statement) && reads_any(segment, statement, marked)) {
            append_new(&views, check_view(segment, statement));
        }
    }
    return views;
}

PyObject *translation_origin(Translation *translation, PyObject *value) {
    if (translation->recording == NULL) {
        return Py_BuildValue("{sOs[]s[]}", "source", Py_None, "statements", "guards");
    }
    const Segment *segment = translation->recording->segment;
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
        int offset = entry->site.code == NULL ? 0 : entry->site.code->instructions[entry->site.instruction].offset;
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
