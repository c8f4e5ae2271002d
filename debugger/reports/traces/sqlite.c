/* debugger/reports/traces/sqlite.c: a recording as tables. Each stream goes in whole or not at all, in place of what
 * an earlier export made of it. */
#include "debugger/support/sqlite.h"
#include "debugger/reports/traces/export.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/target/describe_value.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/definitions_reader.h"
#include "debugger/trace/read/frames.h"
#include "debugger/trace/read/hits.h"
#include "debugger/trace/read/playback.h"
#include "debugger/trace/read/recorded_values.h"
#include "debugger/trace/read/row_log.h"
#include "debugger/trace/read/scene.h"
#include "debugger/trace/read/slice_reader.h"

enum { EXPORT_FORMAT = 1, APPLICATION_ID = 0x536F5265 };

/* X(id, name, the columns after `stream`). A row is given as a dict with these keys, or else column by column. */
#define TABLES(X)                                                                                                      \
    X(STREAMS, streams,                                                                                                \
      "key path format sotdb python platform host pid rank world_size began ended instructions events steps bytes "    \
      "cut_off dropped_instructions unknown_records")                                                                  \
    X(PROBLEMS, problems, "text")                                                                                      \
    X(SOURCES, sources, "file text")                                                                                   \
    X(ROUTINES, routines, "routine function qualified_name file line")                                                 \
    X(THREADS, threads, "thread name")                                                                                 \
    X(STEPS, steps,                                                                                                    \
      "step rank thread translator function file line time duration finished first_instruction instructions graphs "   \
      "hits breaks fallbacks misses")                                                                                  \
    X(CALLS, calls, "call step thread translator function nesting time duration")                                      \
    X(INSTRUCTIONS, instructions, "instruction call graph routine depth offset line opname stack_size")                \
    X(FRAMES, frames, "instruction call kind routine depth")                                                           \
    X(CHANGES, changes, "instruction depth local stack_slot value")                                                    \
    X(OPERATIONS, operations, "instruction name result")                                                               \
    X(EXCEPTIONS, exceptions, "instruction value")                                                                     \
    X(GRAPHS, graphs, "graph step name time seconds operations guards effects end file line function")                 \
    X(STATEMENTS, statements, "graph position symbol type name text file line function")                               \
    X(GUARDS, guards, "graph position text source in_place file line function")                                        \
    X(EFFECTS, effects, "graph position text file line function")                                                      \
    X(HITS, hits, "instruction call step graph time")                                                                  \
    X(EVENTS, events,                                                                                                  \
      "number instruction step thread time event reason translator message hint detail file line function source old " \
      "new dimension cached consequence cause")                                                                        \
    X(KERNELS, kernels, "instruction thread name library time duration")

#define AS_TABLE(id, name, columns) TABLE_##id,
typedef enum { TABLES(AS_TABLE) TABLE_COUNT } Table;

#define AS_TABLE_TEXT(id, name, columns) {#name, columns},
static const struct { const char *name, *columns; } tables[] = {TABLES(AS_TABLE_TEXT)};

typedef struct {
    Database *database;
    sqlite3_stmt *inserts[TABLE_COUNT];
    PyObject *columns[TABLE_COUNT]; /* Lists of str. */
    Playback *playback;
    sqlite3_int64 stream;
    /* The frames of the latest instruction, outermost first, and the call that they belong to. */
    VECTOR(SceneFrame) frames;
    uint32_t frames_call;
    uint64_t instruction;
} Export;

/* ---- The database ---- */

static int prepare_table(Export *export, Table table, bool creates) {
    OWNED words = string_from(tables[table].columns);
    if (words == NULL || (export->columns[table] = PyUnicode_Split(words, NULL, -1)) == NULL) {
        return -1;
    }
    Buffer names = {0}, places = {0};
    FOR_EACH(column, export->columns[table]) {
        buffer_format(&names, ", \"%s\"", text_of(column));
        buffer_add(&places, ", ?");
    }
    const char *create =
        text_format("CREATE TABLE %s (stream INTEGER%s)", tables[table].name, buffer_temporary(&names));
    const char *insert = text_format("INSERT INTO %s VALUES (?%s)", tables[table].name, buffer_temporary(&places));
    if (creates && database_execute(export->database, create) < 0) {
        return -1;
    }
    export->inserts[table] = database_prepare(export->database, insert);
    return export->inserts[table] ? 0 : -1;
}

static int prepare_tables(Export *export, const char *path) {
    DatabaseStamp stamp;
    if (database_read_stamp(export->database, &stamp) < 0) {
        return -1;
    }
    if (stamp.objects > 0 && stamp.application != APPLICATION_ID) {
        return fail("%s is a database that 'sotdb export' did not make; name a new file", path);
    }
    if (stamp.objects > 0 && stamp.version != EXPORT_FORMAT) {
        return fail(
            "%s is an export of format %ld, and this sotdb writes format %d; use a newer one, or name a new file", path,
            stamp.version, EXPORT_FORMAT);
    }
    for (Table table = 0; table < TABLE_COUNT; table++) {
        if (prepare_table(export, table, stamp.objects == 0) < 0) {
            return -1;
        }
    }
    return stamp.objects > 0 ? 0 : database_write_stamp(export->database, APPLICATION_ID, EXPORT_FORMAT);
}

static int open_database(Export *export, const char *path) {
    static const DatabaseWords words = {"cannot export to"};
    export->database = database_open(path, true, &words);
    if (export->database == NULL || database_begin(export->database, true) < 0) {
        return -1;
    }
    return database_end(export->database, prepare_tables(export, path));
}

/* Other programs read an export, so its text is valid UTF-8. */
static void bind_object(sqlite3_stmt *statement, int column, PyObject *value) {
    OWNED bytes =
        value && PyUnicode_Check(value) ? PyUnicode_AsEncodedString(value, "utf-8", "backslashreplace") : NULL;
    (void)database_bind(statement, column, bytes ? bytes : value);
    PyErr_Clear();
}

static int finish_row(const Export *export, sqlite3_stmt *statement) {
    sqlite3_bind_int64(statement, 1, export->stream);
    return database_run(export->database, statement);
}

/* Each letter of `kinds` is a column: n a long long, which is NULL if negative; s a C string; O an object; t a time or
 * a duration in nanoseconds, as a uint64_t that is NULL if 0. */
static int insert(const Export *export, Table table, const char *kinds, ...) {
    sqlite3_stmt *statement = export->inserts[table];
    va_list values;
    va_start(values, kinds);
    for (int column = 2; *kinds != '\0'; kinds++, column++) {
        long long number = *kinds == 'n' ? va_arg(values, long long) : -1;
        uint64_t time = *kinds == 't' ? va_arg(values, uint64_t) : 0;
        if (number >= 0) {
            sqlite3_bind_int64(statement, column, number);
        } else if (time > 0) {
            sqlite3_bind_double(statement, column, seconds_of(time));
        } else if (*kinds == 's') {
            sqlite3_bind_text(statement, column, va_arg(values, const char *), -1, SQLITE_STATIC);
        } else if (*kinds == 'O') {
            bind_object(statement, column, va_arg(values, PyObject *));
        } else {
            sqlite3_bind_null(statement, column);
        }
    }
    va_end(values);
    return finish_row(export, statement);
}

/* Steals `row` and `more`, which holds the columns that `row` lacks. */
static int insert_dict(const Export *export, Table table, PyObject *row, PyObject *more) {
    OWNED first = more;
    OWNED second = row;
    if (first == NULL || second == NULL) {
        return -1;
    }
    int column = 2;
    FOR_EACH(name, export->columns[table]) {
        PyObject *value = PyDict_GetItem(first, name);
        bind_object(export->inserts[table], column++, value ? value : PyDict_GetItem(second, name));
    }
    return finish_row(export, export->inserts[table]);
}

/* Indices count from 0 and may be NOWHERE; the numbers in the tables count from 1. */
static long long numbered(uint32_t index) {
    return index == NOWHERE ? -1 : index + 1LL;
}

/* ---- Instructions ---- */

static const char *value_at_cursor(Export *export, Reference reference) {
    if ((reference & 3) == REFERS_TO_INTEGER) {
        return text_format("%lld", (long long)unzigzag(reference >> 2));
    }
    OWNED value = reference == REFERENCE_UNBOUND ? NULL : recorded_value_for(export->playback, reference);
    PyErr_Clear();
    return value ? value_describe(&(Target){&playback_target_type, export->playback}, value, DETAIL_TERSE) : NULL;
}

static int leave_frames(Export *export, uint32_t kept) {
    int status = 0;
    while (status == 0 && export->frames.count > kept) {
        const SceneFrame *frame = &export->frames.items[--export->frames.count];
        status = insert(export, TABLE_FRAMES, "nnsnn", (long long)export->instruction, numbered(export->frames_call),
                        "exit", (long long)frame->routine, (long long)export->frames.count);
    }
    return status;
}

/* A frame is entered at its first instruction and left after its last. Returns the depth of the innermost, or -1. */
static int follow_frames(Export *export, uint32_t call, const Scene *scene, const StopPoint *point) {
    const SceneFrame *chain[MOST_FRAMES];
    uint32_t count = 0, kept = 0;
    for (uint32_t frame = point->frame; frame != NOWHERE && count < MOST_FRAMES;
         frame = scene->frames.items[frame].caller) {
        chain[count++] = &scene->frames.items[frame];
    }
    while (call == export->frames_call && kept < Py_MIN(count - point->entering, export->frames.count) &&
           export->frames.items[kept].routine == chain[count - 1 - kept]->routine) {
        kept++;
    }
    int status = leave_frames(export, kept);
    export->frames_call = call;
    export->instruction = cursor_instruction(export->playback);
    for (; status == 0 && kept < count; kept++) {
        *GROW(export->frames) = *chain[count - 1 - kept];
        status = insert(export, TABLE_FRAMES, "nnsnn", (long long)export->instruction, numbered(call), "entry",
                        (long long)chain[count - 1 - kept]->routine, (long long)kept);
    }
    return status < 0 ? -1 : (int)count - 1;
}

/* Writes a row for each slot that has changed since the instruction before. */
static int write_changes(Export *export, Scene *scene, const StopPoint *point, uint32_t first) {
    int status = 0;
    scene_go_to(scene, point);
    for (uint32_t index = first; status == 0 && index < point->changes; index++) {
        const Change *change = &scene->changes.items[index];
        uint32_t depth = export->frames.count - 1;
        if (change->store != IN_SLOTS || change->place >= point->top) {
            continue;
        }
        const SceneFrame *frame = &scene->frames.items[point->frame];
        for (; frame->base > change->place && frame->caller != NOWHERE; depth--) {
            frame = &scene->frames.items[frame->caller];
        }
        PyObject *names = recorded_routine(export->playback, frame->routine)->local_names;
        long long slot = change->place - frame->base;
        Reference value = scene_slot(scene, change->place);
        if (value != REFERENCE_UNBOUND || !point->entering) {
            status = insert(export, TABLE_CHANGES, "nnOns", (long long)export->instruction, (long long)depth,
                            item_at(names, slot), slot - length_of(names), value_at_cursor(export, value));
        }
    }
    return status;
}

static int write_step(Export *export, const Item *item, Scene *scene, const StopPoint *point, uint32_t first_change) {
    TargetStep step;
    view_step(export->playback, scene, point, &step);
    const SceneFrame *frame = &scene->frames.items[point->frame];
    int depth = follow_frames(export, item->call, scene, point);
    if (depth < 0 ||
        insert(export, TABLE_INSTRUCTIONS, "nnnnnnnsn", (long long)export->instruction, numbered(item->call),
               numbered(export->playback->detail_records.items[item->index].graph), (long long)frame->routine,
               (long long)depth, (long long)step.frame.offset, (long long)step.frame.line, step.frame.opname,
               (long long)(point->top - frame->base) - length_of(step.frame.routine->local_names)) < 0) {
        return -1;
    }
    return write_changes(export, scene, point, first_change);
}

static int write_detail(Export *export, const Item *item) {
    Playback *playback = export->playback;
    Scene *scene = scene_of(playback, item->index);
    const uint32_t *starts = &scene->starts.items[item->index - scene->first];
    uint32_t first_change = 0;
    for (uint32_t index = starts[0]; index-- > 0 && first_change == 0;) {
        first_change = scene->points.items[index].kind == POINT_STEP ? scene->points.items[index].changes : 0;
    }
    int status = 0;
    for (uint32_t index = starts[0]; status == 0 && index < starts[1]; index++) {
        TEXT_SCOPE;
        const StopPoint *point = &scene->points.items[index];
        playback->cursor = (Cursor){item - playback->items.items, item->index, index};
        recorded_values_forget(playback);
        if (point->kind == POINT_STEP) {
            status = write_step(export, item, scene, point, first_change);
            first_change = point->changes;
        } else if (point->kind == POINT_OPERATION) {
            scene_go_to(scene, point);
            OWNED name = string_of_bytes(scene_leaf(scene, point->other));
            status = insert(export, TABLE_OPERATIONS, "nOs", (long long)cursor_instruction(playback), name,
                            value_at_cursor(export, point->value));
        } else if (point->kind == POINT_EXCEPTION) {
            status = insert(export, TABLE_EXCEPTIONS, "ns", (long long)cursor_instruction(playback),
                            value_at_cursor(export, point->value));
        }
    }
    return status;
}

/* ---- The rest ---- */

static PyObject *masked_part(const Export *export, PyObject *view, GraphPart part) {
    OWNED data = graph_view_part(view, part);
    return export->playback->hides_secrets ? secrets_mask_data(data) : Py_XNewRef(data);
}

static int write_graph(Export *export, uint32_t index) {
    TEXT_SCOPE;
    static const struct {
        GraphPart part;
        Table table;
    } parts[] = {{GRAPH_STATEMENTS, TABLE_STATEMENTS}, {GRAPH_GUARDS, TABLE_GUARDS}, {GRAPH_EFFECTS, TABLE_EFFECTS}};
    RecordedGraph *graph = &export->playback->graphs.items[index];
    OWNED view = graph_view(export->playback, index, NOWHERE, 0);
    int status = view ? insert_dict(export, TABLE_GRAPHS, masked_part(export, view, GRAPH_SUMMARY),
                                    Py_BuildValue("{sLsL}", "graph", numbered(index), "step",
                                                  numbered(export->playback->calls.items[graph->call].step)))
                      : -1;
    for (size_t each = 0; status == 0 && each < COUNT_OF(parts); each++) {
        OWNED rows = masked_part(export, view, parts[each].part);
        if (rows == NULL && !PyErr_ExceptionMatches(PyExc_NotImplementedError)) {
            return -1;
        }
        PyErr_Clear();
        for (Py_ssize_t position = 0; status == 0 && position < length_of(rows); position++) {
            status = insert_dict(export, parts[each].table, Py_NewRef(item_at(rows, position)),
                                 Py_BuildValue("{sLsn}", "graph", numbered(index), "position", position + 1));
        }
    }
    return status;
}

static void forget_graph(Playback *playback, uint32_t index) {
    row_log_free(playback->graphs.items[index].log);
    playback->graphs.items[index].log = NULL;
}

/* Writes a hit's symbolic scalars, or the types of its arrays where they are not those in its graph's rows. */
static int write_hit_values(Export *export, const Item *item, HitValueKind kind) {
    Playback *playback = export->playback;
    OWNED values = hit_values_by_symbol(playback, playback->hit_values.items[item->values - 1], item->index, kind);
    int status = values ? 0 : -1;
    PyObject *symbol, *texts;
    for (Py_ssize_t position = 0; status == 0 && PyDict_Next(values, &position, &symbol, &texts);) {
        OWNED value = kind == HIT_ARRAY ? Py_NewRef(item_at(texts, 1))
                                        : call_python("sotdb._trace.recorded_hits", "scalar", "O", item_at(texts, 1));
        status =
            value ? insert(export, TABLE_CHANGES, "nnOnO", (long long)item->before + 1, -1LL, symbol, -1LL, value) : -1;
    }
    return status;
}

static int write_item(Export *export, const Item *item) {
    TEXT_SCOPE;
    Playback *playback = export->playback;
    if (item->kind == ITEM_DETAIL) {
        const DetailRecord *detail_record = &playback->detail_records.items[item->index];
        int status = write_detail(export, item);
        if (detail_record->graph != NOWHERE && detail_record->next == NOWHERE) {
            forget_graph(playback, detail_record->graph);
        }
        return status;
    }
    if (item->kind == ITEM_HIT &&
        (write_hit_values(export, item, HIT_SCALAR) < 0 || write_hit_values(export, item, HIT_ARRAY) < 0)) {
        return -1;
    }
    if (item->kind == ITEM_HIT || item->kind == ITEM_REPEAT) {
        return insert(export, TABLE_HITS, "nnnnt", (long long)item->before + 1, numbered(item->call),
                      numbered(playback->calls.items[item->call].step), numbered(item->index), item->time);
    }
    if (item->kind == ITEM_EVENT) {
        return insert_dict(export, TABLE_EVENTS, playback_event(playback, item->index), PyDict_New());
    }
    return 0;
}

static int write_definitions(Export *export) {
    Playback *playback = export->playback;
    OWNED files = PyDict_Keys(playback->sources);
    OWNED nothing = PyUnicode_New(0, 0);
    int status = files && nothing ? 0 : -1;
    for (Py_ssize_t index = 0; status == 0 && index < length_of(files); index++) {
        OWNED lines = playback_source(playback, item_at(files, index));
        OWNED text = lines ? PyUnicode_Join(nothing, lines) : NULL;
        status = text ? insert(export, TABLE_SOURCES, "OO", item_at(files, index), text) : -1;
    }
    for (uint32_t index = 1; status == 0 && index < playback->routines.count; index++) {
        const Routine *routine = recorded_routine(playback, index);
        status = insert(export, TABLE_ROUTINES, "nOOOn", (long long)index, routine->name, routine->qualified_name,
                        routine->file->name, (long long)routine->first_line);
    }
    TraceItem thread;
    for (TraceIterator all = {playback, TRACE_THREAD}; status == 0 && trace_next(&all, &thread);) {
        status = insert(export, TABLE_THREADS, "nO", numbered(thread.index), thread.name);
    }
    /* A graph that was cut short, or came to nothing, is written too; a cached path that was only run again is not. */
    for (uint32_t index = 0; status == 0 && index < playback->graphs.count; index++) {
        const RecordedGraph *graph = &playback->graphs.items[index];
        bool is_repeat = graph->item < playback->items.count && playback->items.items[graph->item].kind == ITEM_REPEAT;
        status = export_progress(playback, 0, 1) < 0 ? -1 : is_repeat ? 0 : write_graph(export, index);
        forget_graph(playback, index);
    }
    return status;
}

/* Writes the row of a step, a call or a kernel. */
static int write_span(Export *export, const TraceItem *item) {
    TEXT_SCOPE;
    uint64_t duration = item->ended ? item->ended - item->began : 0;
    if (item->kind == TRACE_CALL) {
        return insert(export, TABLE_CALLS, "nnnOOntt", numbered(item->index), numbered(item->step),
                      numbered(item->thread), item->translator, item->name, (long long)item->nesting, item->began,
                      duration);
    }
    if (item->kind == TRACE_KERNEL) {
        return insert(export, TABLE_KERNELS, "nnOOtt", (long long)item->instruction, numbered(item->thread), item->name,
                      item->library, item->began, duration);
    }
    PyObject *row = trace_describe(export->playback, item);
    if (row == NULL) {
        return -1;
    }
    PyObject *rank = field(trace_overview(export->playback).process, "rank");
    return insert_dict(export, TABLE_STEPS, row,
                       Py_BuildValue("{sOsO}", "duration", or_none(field(row, "seconds")), "rank", or_none(rank)));
}

static int write_calls(Export *export) {
    TraceItem item;
    for (TraceIterator all = {export->playback, TRACE_STEP | TRACE_CALL | TRACE_KERNEL}; trace_next(&all, &item);) {
        if (export_progress(export->playback, 0, 1) < 0 || write_span(export, &item) < 0) {
            return -1;
        }
    }
    return 0;
}

static int write_rows(Export *export, const char *key) {
    Playback *playback = export->playback;
    export->frames.count = 0;
    int status = write_definitions(export) < 0 ? -1 : write_calls(export);
    for (uint32_t index = 0; status == 0 && index < playback->items.count; index++) {
        const Item *item = &playback->items.items[index];
        bool has_returned = export->frames.count > 0 && item->call != export->frames_call &&
                            playback->calls.items[export->frames_call].ended != 0;
        status =
            export_progress(playback, index, playback->items.count) < 0 || (has_returned && leave_frames(export, 0) < 0)
                ? -1
                : write_item(export, item);
    }
    if (status == 0 && export->frames.count > 0 && playback->calls.items[export->frames_call].ended != 0) {
        status = leave_frames(export, 0);
    }
    for (Py_ssize_t index = 0; status == 0 && index < length_of(playback->problems); index++) {
        status = insert(export, TABLE_PROBLEMS, "O", item_at(playback->problems, index));
    }
    return status < 0 ? -1
                      : insert_dict(export, TABLE_STREAMS, playback_facts(playback),
                                    Py_BuildValue("{sN}", "key", string_from(key)));
}

/* A stream is known by its process and the time that it began, wherever its files are. It may have grown since. */
static int write_stream(Export *export) {
    TEXT_SCOPE;
    const Playback *playback = export->playback;
    Database *database = export->database;
    const char *key = text_format("%s:%s:%llu", field_text(playback->facts, "host"), field_text(playback->facts, "pid"),
                                  (unsigned long long)playback->began);
    long whole = database_number(database, "SELECT count(*) FROM streams WHERE key = ? AND bytes = ? AND NOT cut_off",
                                 "sK", key, (unsigned long long)playback->slice_reader.size);
    long earlier = database_number(database, "SELECT stream FROM streams WHERE key = ?", "s", key);
    long last = database_number(database, "SELECT max(stream) FROM streams", "");
    if (PyErr_Occurred() || whole > 0) {
        return PyErr_Occurred() ? -1 : 0;
    }
    for (Table table = 0; earlier > 0 && table < TABLE_COUNT; table++) {
        if (database_change(database, text_format("DELETE FROM %s WHERE stream = ?", tables[table].name), "l",
                            earlier) < 0) {
            return -1;
        }
    }
    export->stream = earlier > 0 ? earlier : Py_MIN(Py_MAX(last, 0), LONG_MAX - 1) + 1;
    return write_rows(export, key);
}

static int commit_stream(Export *export) {
    return database_begin(export->database, true) < 0 ? -1 : database_end(export->database, write_stream(export));
}

int export_sqlite(PyObject *streams, const char *path) {
    Export export = {0};
    int status = open_database(&export, path);
    for (Py_ssize_t index = 0; status == 0 && index < length_of(streams); index++) {
        export.playback = export_open(item_at(streams, index));
        status = export.playback ? commit_stream(&export) : export_skip(streams);
        PyObject *error = PyErr_GetRaisedException();
        playback_close(export.playback);
        PyErr_SetRaisedException(error);
    }
    for (Table table = 0; table < TABLE_COUNT; table++) {
        Py_XDECREF(export.columns[table]);
    }
    free(export.frames.items);
    database_close(export.database);
    return status;
}
