/* debugger/trace/read/row_log.c: rebuilds a graph as it was at any place.
 *
 * A graph is written as *rows*: its inputs, statements, guards and effects. Each row has a kind and a key, and a later
 * row replaces an earlier with the same two. The log lists a graph's rows in the order of writing, and each remembers
 * the row that it replaced, so the log can be applied up to any place, forwards or backwards. */

#include "debugger/trace/read/row_log.h"

#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/plain_graph.h"
#include "debugger/target/sizes.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/slice_reader.h"
#include "translator/inspect.h"

enum {
    ROW_NAME = ROW_KIND_COUNT,
    MOST_KEYS = 1 << 22,
    MOST_ROWS = 1 << 23,
    MOST_LOG_BYTES = 256 << 20,
    MOST_SOURCE_BYTES = 128 << 20
};

typedef struct {
    uint32_t detail_record, offset; /* Where the row's entry ends. */
    uint32_t start, length;         /* What follows the row's key, in the log's bytes. */
    uint32_t key, replaced;         /* `replaced` is one more than the index of the row that this one replaces, or 0. */
    /* For a row that shares another guard's bytes: the guard that its source refers to. Else NOWHERE. */
    uint32_t origin;
    uint8_t kind;
} LoggedRow;

struct RowLog {
    Buffer bytes;
    VECTOR(LoggedRow) rows;
    uint32_t applied;
    VECTOR(uint32_t) current[ROW_NAME + 1]; /* By key: one more than the index of a row, or 0. */
    Buffer sources;                         /* The sources of the first guards, written out. */
    VECTOR(uint32_t) source_ends;           /* Where each of those sources ends. */
};

typedef struct {
    Playback *playback;
    uint32_t graph, detail_record, offset;
    bool is_in_hit;
    Extent hit_values;
} View;

static void add_row(RowLog *log, WordTable *guards, LoggedRow row) {
    *GROW(log->rows) = row;
    if (row.kind == ROW_GUARD) {
        (void)table_put(guards, row.key + 1UL, log->rows.count);
    }
}

/* Logs the rows of a DETAIL record. `guards` maps each guard's key to the index of its latest row, both plus one. */
static void add_rows(RowLog *log, WordTable *guards, uint32_t detail_record, Bytes bytes) {
    const uint8_t *first = bytes.at;
    for (DetailEntry entry;
         log->bytes.length < MOST_LOG_BYTES && log->rows.count < MOST_ROWS && take_entry(&bytes, &entry);) {
        LoggedRow row = {detail_record, (uint32_t)(bytes.at - first), .origin = NOWHERE, .kind = ROW_GUARD};
        if (entry.tag == ENTRY_LIKE) {
            const uint64_t *numbers = entry.numbers;
            uintptr_t model = numbers[0] < MOST_KEYS && numbers[1] <= numbers[0] && numbers[2] <= numbers[0]
                                  ? table_get(guards, numbers[0] - numbers[1] + 1)
                                  : 0;
            if (model != 0) {
                row.start = log->rows.items[model - 1].start;
                row.length = log->rows.items[model - 1].length;
                row.key = (uint32_t)numbers[0];
                row.origin = (uint32_t)(numbers[0] - numbers[2]);
                add_row(log, guards, row);
            }
        } else if (entry.tag == ENTRY_ROW || entry.tag == ENTRY_GRAPH_NAME) {
            uint64_t kind = entry.tag == ENTRY_ROW ? take_number(&entry.body) : ROW_NAME;
            uint64_t key = entry.tag == ENTRY_ROW ? take_number(&entry.body) : 0;
            if (key < MOST_KEYS && (kind < ROW_KIND_COUNT || entry.tag != ENTRY_ROW)) {
                row.start = (uint32_t)log->bytes.length;
                row.length = (uint32_t)bytes_left(entry.body);
                row.key = (uint32_t)key;
                row.kind = (uint8_t)kind;
                add_row(log, guards, row);
                buffer_append(&log->bytes, (const char *)entry.body.at, bytes_left(entry.body));
            }
        }
    }
}

static void note_change(RowLog *log, const LoggedRow *row) {
    if (row->kind == ROW_GUARD && row->key < log->source_ends.count) {
        log->source_ends.count = row->key;
        log->sources.length = row->key == 0 ? 0 : log->source_ends.items[row->key - 1];
    }
}

static bool comes_by(const LoggedRow *row, uint32_t detail_record, uint32_t offset) {
    return row->detail_record < detail_record || (row->detail_record == detail_record && row->offset <= offset);
}

/* The log of a graph, with the rows up to a place applied. */
static RowLog *log_at(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset) {
    RecordedGraph *graph = &playback->graphs.items[index];
    if (graph->log == NULL) {
        graph->log = allocate(1, sizeof *graph->log);
        WordTable guards = {0};
        for (uint32_t each = graph->first; each != NOWHERE; each = playback->detail_records.items[each].next) {
            if (playback->detail_records.items[each].has_rows) {
                add_rows(graph->log, &guards, each, detail_bytes(playback, each));
            }
        }
        table_clear(&guards);
    }
    RowLog *log = graph->log;
    for (LoggedRow *row;
         log->applied < log->rows.count && comes_by(row = &log->rows.items[log->applied], detail_record, offset);) {
        while (log->current[row->kind].count <= row->key) {
            (void)GROW(log->current[row->kind]);
        }
        row->replaced = log->current[row->kind].items[row->key];
        log->current[row->kind].items[row->key] = ++log->applied;
        note_change(log, row);
    }
    for (const LoggedRow *row;
         log->applied > 0 && !comes_by(row = &log->rows.items[log->applied - 1], detail_record, offset);
         log->applied--) {
        log->current[row->kind].items[row->key] = row->replaced;
        note_change(log, row);
    }
    return log;
}

void row_log_free(RowLog *log) {
    if (log != NULL) {
        for (size_t kind = 0; kind < COUNT_OF(log->current); kind++) {
            free(log->current[kind].items);
        }
        free(log->bytes.bytes);
        free(log->rows.items);
        free(log->sources.bytes);
        free(log->source_ends.items);
        free(log);
    }
}

/* ---- Rows ---- */

typedef struct {
    uint64_t routine;
    int line, offset, count;
    Bytes fields[MOST_ROW_FIELDS];
} RowFields;

static Bytes bytes_of_row(const RowLog *log, int kind, uint32_t key) {
    uint32_t found = key < log->current[kind].count ? log->current[kind].items[key] : 0;
    const LoggedRow *row = found == 0 ? NULL : &log->rows.items[found - 1];
    const uint8_t *start = row ? (const uint8_t *)log->bytes.bytes + row->start : NULL;
    return (Bytes){start, row ? start + row->length : NULL};
}

/* A row that is not there has no fields. */
static RowFields fields_of_row(const RowLog *log, RowKind kind, uint32_t key) {
    Bytes bytes = bytes_of_row(log, kind, key);
    RowFields row = {take_number(&bytes)};
    row.line = take_optional(&bytes);
    row.offset = kind == ROW_STATEMENT ? take_optional(&bytes) : -1;
    while (bytes_left(bytes) > 0 && row.count < MOST_ROW_FIELDS) {
        row.fields[row.count++] = take_field(&bytes);
    }
    return row;
}

/* The source of the guard `key`, which is empty unless write_out_sources() has reached it. */
static Bytes source_at(const RowLog *log, uint64_t key) {
    if (log == NULL || key >= log->source_ends.count || log->sources.bytes == NULL) {
        return (Bytes){0};
    }
    const uint8_t *bytes = (const uint8_t *)log->sources.bytes;
    return (Bytes){bytes + (key == 0 ? 0 : log->source_ends.items[key - 1]), bytes + log->source_ends.items[key]};
}

static void add_within_limit(Buffer *text, Bytes bytes, uint64_t most) {
    size_t length = Py_MIN(Py_MIN(bytes_left(bytes), most), LONGEST_ROW_FIELD - text->length);
    buffer_append(text, length > 0 ? (const char *)bytes.at : "", length);
}

/* The guard must have a row. */
static uint32_t origin_of_guard(const RowLog *log, uint32_t key) {
    return log->rows.items[log->current[ROW_GUARD].items[key] - 1].origin;
}

static void write_out_sources(RowLog *log, uint64_t count);

/* Fills the empty `text` with `form`, its references written out. `own` is the source of the row itself. If `form` is
 * the source of the guard `key`, it can refer only to earlier guards; otherwise `key` is NOWHERE. */
static void expand(RowLog *log, Bytes form, Bytes own, uint32_t key, Buffer *text) {
    while (bytes_left(form) > 0) {
        Bytes part = take_bytes(&form, 1);
        uint64_t most = UINT64_MAX;
        if (*part.at == WORD_OWN_SOURCE) {
            part = own;
        } else if (*part.at == WORD_SOURCE_OF) {
            uint64_t other = take_number(&form);
            other = key == NOWHERE || origin_of_guard(log, key) == NOWHERE ? other : origin_of_guard(log, key);
            if (key == NOWHERE && log != NULL && other < MOST_KEYS) {
                write_out_sources(log, other + 1);
            }
            part = source_at(log, other);
        } else if (*part.at == WORD_SAME_START) {
            most = take_number(&form);
            part = source_at(log, key - 1U);
        }
        add_within_limit(text, part, most);
    }
}

static void write_out_sources(RowLog *log, uint64_t count) {
    Buffer text = {0};
    while (log->source_ends.count < Py_MIN(count, log->current[ROW_GUARD].count)) {
        text.length = 0;
        if (log->sources.length < MOST_SOURCE_BYTES) {
            expand(log, fields_of_row(log, ROW_GUARD, log->source_ends.count).fields[0], (Bytes){0},
                   log->source_ends.count, &text);
        }
        buffer_append(&log->sources, text.length > 0 ? text.bytes : "", text.length);
        *GROW(log->source_ends) = (uint32_t)log->sources.length;
    }
    free(text.bytes);
}

/* A row's field as a str, or None if the field is empty. */
static PyObject *row_text(Bytes bytes) {
    if (bytes_left(bytes) == 0) {
        return Py_NewRef(Py_None);
    }
    return PyUnicode_DecodeUTF8((const char *)bytes.at, (Py_ssize_t)bytes_left(bytes), ROW_ERRORS);
}

/* Like row_text(), with references written out. `own` is the row's source. */
static PyObject *expanded(RowLog *log, Bytes form, PyObject *own) {
    TEXT_SCOPE;
    Buffer text = {0};
    const char *source = bytes_of(own);
    expand(log, form, (Bytes){(const uint8_t *)source, (const uint8_t *)source + strlen(source)}, NOWHERE, &text);
    size_t length = text.length;
    OWNED_TEXT bytes = buffer_take(&text);
    return row_text((Bytes){(const uint8_t *)bytes, (const uint8_t *)bytes + length});
}

PyObject *graph_expand(Playback *playback, uint32_t graph, uint32_t detail_record, uint32_t offset, Bytes text) {
    bool refers = graph != NOWHERE && memchr(text.at, WORD_SOURCE_OF, bytes_left(text)) != NULL;
    return expanded(refers ? log_at(playback, graph, detail_record, offset) : NULL, text, NULL);
}

static PyObject *never_none(PyObject *string) {
    if (string == Py_None) {
        Py_SETREF(string, PyUnicode_New(0, 0));
    }
    return string;
}

static PyObject *guard_row(RowLog *log, RowKind kind, uint32_t key, const RowFields *row) {
    write_out_sources(log, key + 1UL);
    Bytes own = source_at(log, key);
    OWNED source = kind == ROW_CHECK ? expanded(log, row->fields[0], NULL) : row_text(own);
    return source ? Py_BuildValue("{sNsOsO}", "text", never_none(expanded(log, row->fields[1], source)), "source",
                                  source, "in_place", kind == ROW_CHECK ? Py_True : Py_False)
                  : NULL;
}

static PyObject *input_row(RowLog *log, const Bytes *fields) {
    OWNED row = Py_BuildValue("{sNsNsN}", "symbol", never_none(expanded(log, fields[1], NULL)), "source",
                              expanded(log, fields[0], NULL), "type", expanded(log, fields[2], NULL));
    bool has_sizes = row != NULL && bytes_left(fields[3]) > 0;
    return has_sizes && field_set(row, "sizes", string_of_bytes(fields[3])) < 0 ? NULL : Py_XNewRef(row);
}

/* A dict that has each field under its key. */
static PyObject *keyed_row(const Bytes *fields, const char *const *keys) {
    OWNED row = PyDict_New();
    for (int index = 0; row != NULL && keys[index] != NULL; index++) {
        if (field_set(row, keys[index], row_text(fields[index])) < 0) {
            return NULL;
        }
    }
    return Py_XNewRef(row);
}

static PyObject *row_dict(RowLog *log, RowKind kind, uint32_t key, const RowFields *row) {
    const Bytes *fields = row->fields;
    switch (kind) {
    case ROW_INPUT:
        return input_row(log, fields);
    case ROW_STATEMENT:
        return Py_BuildValue("{sNsNsNsNsNsO}", "symbol", expanded(log, fields[2], NULL), "type",
                             expanded(log, fields[3], NULL), "name", never_none(expanded(log, fields[1], NULL)), "text",
                             never_none(expanded(log, fields[0], NULL)), "offset",
                             row->offset < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(row->offset), "constant",
                             row->count == MOST_ROW_FIELDS ? Py_True : Py_False);
    case ROW_EFFECT:
        return Py_BuildValue("{sN}", "text", never_none(expanded(log, fields[0], NULL)));
    case ROW_SIZE:
        return keyed_row(fields, (const char *[]){SIZE_ROW_KEYS, NULL});
    case ROW_CONSTRAINT:
        return keyed_row(fields, (const char *[]){CONSTRAINT_ROW_KEYS, NULL});
    default:
        return guard_row(log, kind, key, row);
    }
}

/* Adds the rows of a kind to `rows`, which is stolen and returned. */
static PyObject *add_kind(const View *view, RowKind kind, PyObject *rows) {
    RowLog *log = log_at(view->playback, view->graph, view->detail_record, view->offset);
    for (uint32_t key = 0; rows != NULL && key < log->current[kind].count; key++) {
        RowFields row = fields_of_row(log, kind, key);
        if (row.count == 0 || (kind == ROW_GUARD && bytes_left(row.fields[1]) == 0)) {
            continue;
        }
        OWNED dict = row_dict(log, kind, key, &row);
        if (dict == NULL ||
            (kind != ROW_INPUT &&
             recorded_place(view->playback, dict, catalog_routine(view->playback, row.routine), row.line) < 0) ||
            PyList_Append(rows, dict) < 0) {
            Py_CLEAR(rows);
        }
    }
    return rows;
}

/* Gives the inputs or the statements the sizes of the view's hit. */
static int resize_rows(const View *view, RowKind kind, PyObject *rows) {
    OWNED changes = view->hit_values.length > 0
                        ? hit_values_by_symbol(view->playback, view->hit_values, view->graph, HIT_ARRAY)
                        : Py_NewRef(Py_None);
    const char *function = kind == ROW_INPUT ? "resize_inputs" : "resize_statements";
    OWNED done = changes ? call_python("sotdb._trace.recorded_hits", function, "OO", rows, changes) : NULL;
    return done ? 0 : -1;
}

static PyObject *rows_of(const View *view, RowKind kind) {
    PyObject *rows = add_kind(view, kind, PyList_New(0));
    if (rows != NULL && view->is_in_hit && kind <= ROW_STATEMENT && resize_rows(view, kind, rows) < 0) {
        Py_CLEAR(rows);
    }
    return kind == ROW_GUARD ? add_kind(view, ROW_CHECK, rows) : rows;
}

/* ---- Graphs ---- */

static bool is_ours(const View *view) {
    const Playback *playback = view->playback;
    const RecordedCall *call = &playback->calls.items[playback->graphs.items[view->graph].call];
    return call->translator == 0 || strcmp(text_of(name_at(playback, call->translator)), "sotdb") == 0;
}

static int set_count(PyObject *summary, const char *key, long count) {
    return count < 0 ? 0 : field_set(summary, key, PyLong_FromLong(count));
}

PyObject *graph_outline(Playback *playback, uint32_t index) {
    const RecordedGraph *graph = &playback->graphs.items[index];
    Bytes fields = extent_bytes(playback, graph->summary);
    uint64_t numbers[7];
    for (size_t each = 0; each < COUNT_OF(numbers); each++) {
        numbers[each] = take_number(&fields);
    }
    int line = take_optional(&fields), offset = take_optional(&fields), operations = take_optional(&fields),
        guards = take_optional(&fields), effects = take_optional(&fields);
    PyObject *name = never_none(take_string(&fields)), *end = take_string(&fields);
    OWNED summary =
        Py_BuildValue("{sNsNsdsOsdsl}", "name", name, "end", end, "seconds", seconds_of(numbers[5]), "finished",
                      Py_True, "time", seconds_of(numbers[1]), "step", playback->calls.items[graph->call].step + 1L);
    if (summary == NULL || set_count(summary, "operations", Py_MAX(operations, 0)) < 0 ||
        set_count(summary, "guards", guards) < 0 || set_count(summary, "offset", offset) < 0 ||
        set_count(summary, "effects", effects) < 0 ||
        set_count(summary, "replays", effects < 0 ? -1 : graph->replays) < 0 ||
        recorded_place(playback, summary, catalog_routine(playback, numbers[6]), line) < 0) {
        return NULL;
    }
    return Py_NewRef(summary);
}

static long count_rows(const View *view, RowKind kind) {
    const RowLog *log = log_at(view->playback, view->graph, view->detail_record, view->offset);
    long count = 0;
    for (uint32_t key = 0; key < log->current[kind].count; key++) {
        RowFields row = fields_of_row(log, kind, key);
        count += row.count > 0 && (kind != ROW_GUARD || bytes_left(row.fields[1]) > 0);
    }
    return count;
}

static PyObject *unfinished_summary(const View *view) {
    Bytes bytes = bytes_of_row(log_at(view->playback, view->graph, view->detail_record, view->offset), ROW_NAME, 0);
    uint32_t routine = catalog_routine(view->playback, take_number(&bytes));
    int line = take_optional(&bytes);
    OWNED summary =
        Py_BuildValue("{sNsOslsl}", "name", bytes_left(bytes) > 0 ? string_of_bytes(bytes) : string_from("<lost>"),
                      "finished", Py_False, "operations", count_rows(view, ROW_STATEMENT), "guards",
                      count_rows(view, ROW_GUARD) + count_rows(view, ROW_CHECK));
    if (summary == NULL || set_count(summary, "effects", is_ours(view) ? count_rows(view, ROW_EFFECT) : -1) < 0 ||
        set_count(summary, "replays", is_ours(view) ? 0 : -1) < 0 ||
        recorded_place(view->playback, summary, routine, line) < 0) {
        return NULL;
    }
    return Py_NewRef(summary);
}

static PyObject *summary_of(const View *view) {
    bool is_finished = view->detail_record == NOWHERE && view->playback->graphs.items[view->graph].item != NOWHERE;
    OWNED summary = is_finished ? graph_outline(view->playback, view->graph) : unfinished_summary(view);
    return summary == NULL || field_set(summary, "inputs", rows_of(view, ROW_INPUT)) < 0 ? NULL : Py_NewRef(summary);
}

static PyObject *text_of_view(const View *view) {
    OWNED summary = summary_of(view);
    if (summary == NULL || field_set(summary, "statements", rows_of(view, ROW_STATEMENT)) < 0) {
        return NULL;
    }
    return plain_graph_text(summary, is_ours(view));
}

/* A recording does not store which symbols a statement reads and gives, so they are found from its text. */
static PyObject *statements_of(const View *view) {
    OWNED statements = rows_of(view, ROW_STATEMENT);
    OWNED done =
        statements ? call_python("sotdb._trace.recorded", "link_statements", "ON", statements, rows_of(view, ROW_INPUT))
                   : NULL;
    return done ? Py_NewRef(statements) : NULL;
}

static PyObject *stored_sizes(const View *view, GraphPart part) {
    if (view->playback->format < FIRST_FORMAT_WITH_SIZES) {
        set_error("a recording of format %d does not hold a framework's symbolic sizes; record the program again",
                  (int)view->playback->format);
        return NULL;
    }
    return rows_of(view, part == GRAPH_SIZES ? ROW_SIZE : ROW_CONSTRAINT);
}

long graph_constraints_before(Playback *playback, uint32_t graph, uint32_t detail_record, uint32_t from, uint32_t to) {
    View view = {playback, graph, detail_record, from};
    if (graph == NOWHERE || !is_ours(&view)) {
        return -1;
    }
    uint32_t checks = count_rows(&view, ROW_CHECK);
    if (count_rows(&(View){playback, graph, detail_record, to}, ROW_CHECK) == checks) {
        return -1;
    }
    OWNED earlier = graph_view(playback, graph, detail_record, from);
    OWNED constraints = earlier ? graph_view_part(earlier, GRAPH_CONSTRAINTS) : NULL;
    PyErr_Clear();
    return constraints ? length_of(constraints) : -1;
}

PyObject *graph_view_part(PyObject *capsule, GraphPart part) {
    const View *view = PyCapsule_GetPointer(capsule, NULL);
    switch (part) {
    case GRAPH_SUMMARY:
        return summary_of(view);
    case GRAPH_STATEMENTS:
        return statements_of(view);
    case GRAPH_GUARDS:
        return rows_of(view, ROW_GUARD);
    case GRAPH_TEXT:
        return text_of_view(view);
    case GRAPH_SIZES:
    case GRAPH_CONSTRAINTS:
        return is_ours(view) ? sizes_of_own_graph(graph_view_part, capsule, part) : stored_sizes(view, part);
    default:
        return is_ours(view) ? rows_of(view, ROW_EFFECT) : PyErr_Format(PyExc_NotImplementedError, "effects");
    }
}

static void release_view(PyObject *capsule) {
    View *view = PyCapsule_GetPointer(capsule, NULL);
    playback_release(view->playback);
    free(view);
}

static PyObject *capsule_of(View contents) {
    View *view = allocate(1, sizeof *view);
    *view = contents;
    PyObject *capsule = PyCapsule_New(view, NULL, release_view);
    if (capsule == NULL) {
        free(view);
        return NULL;
    }
    view->playback->references++;
    return capsule;
}

PyObject *graph_view(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset) {
    RecordedGraph *graph = &playback->graphs.items[index];
    if (detail_record != NOWHERE) {
        return capsule_of((View){playback, index, detail_record, offset});
    }
    if (graph->view == NULL) {
        graph->view = capsule_of((View){playback, index, NOWHERE});
    }
    return Py_XNewRef(graph->view);
}

PyObject *graph_view_in_hit(Playback *playback, uint32_t index, uint32_t detail_record, uint32_t offset,
                            Extent values) {
    return capsule_of((View){playback, index, detail_record, offset, true, values});
}
