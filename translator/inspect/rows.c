#include "translator/inspect/rows.h"

#include "translator/capture/translation.h"
#include "translator/text/format.h"

enum { IS_LABELLED = 0x80, IS_PLACED = 0x40 };

static bool has_part(const Segment *segment, const Statement *statement, PartKind kind) {
    for (uint32_t i = 0; i < statement->part_count; i++) {
        if (segment->parts.items[statement->first_part + i].kind == kind) {
            return true;
        }
    }
    return false;
}

bool statement_is_shown(const Segment *segment, const Statement *statement) {
    bool has_an_effect = statement->kind == STATEMENT_OPERATION || statement->kind == STATEMENT_ACTION;
    return statement->part_count > 0 && (has_an_effect || has_part(segment, statement, PART_VARIABLE));
}

bool statement_is_checked(const Segment *segment, const Statement *statement) {
    return statement->kind != STATEMENT_OPERATION && has_part(segment, statement, PART_CONSTANT) &&
           (statement->kind != STATEMENT_ACTION || segment->parts.items[statement->first_part].expected != Py_None);
}

static void begin_row(Row *row, GraphRowKind kind, uint32_t key, Site site) {
    row->kind = kind;
    row->key = key;
    row->site = site;
    row->field_count = 0;
    row->buffer.text.length = 0;
}

static void end_field(Row *row) {
    row->ends[row->field_count++] = row->buffer.text.length;
}

static void format_symbolic_sizes(TextBuffer *buffer, const Guard *guard, int first_symbol) {
    PyObject *shape = PyTuple_GET_ITEM(guard->expected, 1);
    for (int i = 0, symbol = first_symbol; i < 31; i++) {
        if (guard->other >> i & 1) {
            format_into(buffer, symbol == first_symbol ? "s%d = %V" : ", s%d = %V", symbol, PyTuple_GET_ITEM(shape, i));
            symbol++;
        }
    }
}

bool row_of_input(Row *row, uint32_t index) {
    const Segment *segment = row->buffer.segment;
    const Guard *guard = &segment->guards.items[index];
    bool is_variable = guard->check == CHECK_TYPE && segment->nodes.items[guard->target].kind == NODE_VARIABLE;
    if (guard->check != CHECK_ARRAY && !is_variable) {
        return false;
    }
    format_into(&row->buffer, "%S", index);
    end_field(row);
    format_register(&row->buffer, is_variable ? guard->target : guard->owner);
    end_field(row);
    if (is_variable) {
        format_into(&row->buffer, "%V", guard->expected);
    } else {
        format_metadata(&row->buffer, guard->expected, guard->other, segment->notes.items[index].first_symbol);
    }
    end_field(row);
    if (!is_variable && guard->other != 0) {
        format_symbolic_sizes(&row->buffer, guard, segment->notes.items[index].first_symbol);
        end_field(row);
    }
    return true;
}

static bool row_of_statement(Row *row, const Statement *statement) {
    if (!statement_is_shown(row->buffer.segment, statement)) {
        return false;
    }
    const Part *part = &row->buffer.segment->parts.items[statement->first_part];
    format_statement(&row->buffer, statement);
    end_field(row);
    format_statement_name(&row->buffer, statement);
    end_field(row);
    for (int as_types = 0; as_types < 2; as_types++) {
        if (part->kind != PART_CONSTANT || part->expected != Py_None) {
            format_result(&row->buffer, statement, as_types);
        }
        end_field(row);
    }
    if (part->kind == PART_CONSTANT) {
        end_field(row);
    }
    return true;
}

static bool row_of_check(Row *row, const Statement *statement) {
    if (!statement_is_checked(row->buffer.segment, statement)) {
        return false;
    }
    format_statement(&row->buffer, statement);
    end_field(row);
    format_into(&row->buffer, "%s == ", (const char[]){MARK_OWN_SOURCE, '\0'});
    format_result(&row->buffer, statement, false);
    end_field(row);
    return true;
}

/* A guard that checks nothing has an empty text, since others may refer to its source. */
static void give_guard(Row *row, uint32_t index, const RowTaker *taker) {
    const Segment *segment = row->buffer.segment;
    begin_row(row, GRAPH_ROW_GUARD, index, segment->notes.items[index].site);
    row->buffer.referable = index;
    format_source(&row->buffer, index);
    end_field(row);
    row->buffer.referable = UINT32_MAX;
    if (segment->guards.items[index].check != CHECK_NOTHING) {
        format_guard(&row->buffer, index);
    }
    end_field(row);
    taker->take(row);
}

static void give_input(Row *row, uint32_t index, bool is_revised, const RowTaker *taker) {
    const Segment *segment = row->buffer.segment;
    begin_row(row, GRAPH_ROW_INPUT, index, segment->notes.items[index].site);
    if (row_of_input(row, index) ||
        (is_revised && segment->nodes.items[segment->guards.items[index].target].kind == NODE_VARIABLE)) {
        taker->take(row);
    }
}

static uint8_t state_of_guard(const Segment *segment, uint32_t index) {
    const GuardNote *note = &segment->notes.items[index];
    return segment->guards.items[index].check | (note->label ? IS_LABELLED : 0) | (note->site.code ? IS_PLACED : 0);
}

static void give_revised_guards(const Segment *segment, RowProgress *progress, const RowTaker *taker) {
    for (uint32_t i = segment->settled_guards; i < progress->guards.count; i++) {
        if (progress->guards.items[i] != state_of_guard(segment, i)) {
            progress->guards.items[i] = state_of_guard(segment, i);
            give_guard(&progress->row, i, taker);
            give_input(&progress->row, i, true, taker);
            taker->guard(segment, i);
        }
    }
}

static bool make_room_for_guards(RowProgress *progress, uint32_t count) {
    uint8_t *items = PyMem_RawRealloc(progress->guards.items, 2 * (size_t)count + 256);
    if (items != NULL) {
        progress->guards.items = items;
        progress->guards.capacity = 2 * count + 256;
    }
    return items != NULL;
}

static void give_new_guards(Segment *segment, RowProgress *progress, const RowTaker *taker) {
    uint32_t count = Py_MIN(segment->guards.count, segment->notes.count);
    if (count > progress->guards.capacity && !make_room_for_guards(progress, count)) {
        return;
    }
    for (uint32_t i = progress->guards.count; i < count; i++) {
        progress->guards.items[i] = state_of_guard(segment, i);
        give_guard(&progress->row, i, taker);
        give_input(&progress->row, i, false, taker);
        taker->guard(segment, i);
    }
    segment->settled_guards = progress->guards.count = count;
}

static void give_statements(Row *row, const Segment *segment, RowProgress *progress, const RowTaker *taker) {
    for (; progress->statements < segment->statements.count; progress->statements++) {
        const Statement *statement = &segment->statements.items[progress->statements];
        begin_row(row, GRAPH_ROW_STATEMENT, progress->statements, statement->site);
        if (row_of_statement(row, statement)) {
            taker->take(row);
        }
        begin_row(row, GRAPH_ROW_CHECK, progress->statements, statement->site);
        if (row_of_check(row, statement)) {
            taker->take(row);
        }
    }
    progress->statements = segment->statements.count;
}

static void give_pending_effects(Row *row, const SegmentBuilder *builder, uint32_t first, uint32_t end,
                                 const RowTaker *taker) {
    for (uint32_t index = first; index < end; index++) {
        begin_row(row, GRAPH_ROW_EFFECT, index, builder->effects.items[index].site);
        format_pending_effect(&row->buffer, builder, &builder->effects.items[index]);
        end_field(row);
        taker->take(row);
    }
}

/* At the end, the exit's own effects take the place of those that were pending. */
static void give_effects(Row *row, SegmentBuilder *builder, RowProgress *progress, const RowTaker *taker) {
    const Segment *segment = builder->segment;
    uint32_t count = 0;
    if (segment->ending == END_NOT_YET) {
        give_pending_effects(row, builder, builder->first_replaced, Py_MIN(builder->end_of_replaced, progress->effects),
                             taker);
        give_pending_effects(row, builder, progress->effects, count = builder->effects.count, taker);
    }
    builder->end_of_replaced = 0;
    progress->writes = builder->writes;
    bool has_exit = segment->ending != END_NOT_YET && segment->obstacle == NULL;
    for (uint32_t i = 0; has_exit && i < segment->exit.count; i++) {
        if (segment->exit.items[i].kind == STATEMENT_EFFECT) {
            begin_row(row, GRAPH_ROW_EFFECT, count++, segment->exit.items[i].site);
            format_effect(&row->buffer, &segment->exit.items[i]);
            end_field(row);
            taker->take(row);
        }
    }
    for (uint32_t gone = count; gone < progress->effects; gone++) {
        begin_row(row, GRAPH_ROW_EFFECT, gone, (Site){0});
        taker->take(row);
    }
    progress->effects = count;
}

static void format_live_operand(TextBuffer *buffer, const SegmentBuilder *builder, const char *before,
                                PyObject *value) {
    Register number = register_of(builder, value);
    format_into(buffer, number != 0 ? "%s" : "%s%V", before, value);
    if (number != 0) {
        format_register(buffer, number);
    }
}

void format_pending_effect(TextBuffer *buffer, const SegmentBuilder *builder, const Effect *effect) {
    if (effect->arguments == NULL) { /* The effect has been flushed. */
        format_effect(buffer, &builder->segment->exit.items[effect->statement]);
        return;
    }
    PyObject *const *arguments = PySequence_Fast_ITEMS(effect->arguments), *name = PyDescr_NAME(effect->callable);
    Py_ssize_t count = PyTuple_GET_SIZE(effect->arguments);
    bool on_field = name == NAME(set) || name == NAME(delete), on_item = name == NAME(setitem) || name == NAME(delitem);
    format_into(buffer, (on_field || on_item) && count == 2 ? "del " : "");
    if (on_item && is_constant(arguments[1])) {
        format_named_entry(buffer, register_of(builder, arguments[0]), arguments[1]);
    } else if (on_item) {
        format_live_operand(buffer, builder, "", arguments[0]);
        format_live_operand(buffer, builder, "[", arguments[1]);
        format_into(buffer, "]");
    } else {
        format_live_operand(buffer, builder, "", arguments[on_field]);
        format_into(buffer, on_field ? ".%U" : ".%U(", on_field ? PyDescr_NAME(arguments[0]) : name);
    }
    for (Py_ssize_t i = on_field || on_item ? 2 : 1; i < count; i++) {
        format_live_operand(buffer, builder, on_field || on_item ? " = " : i > 1 ? ", " : "", arguments[i]);
    }
    format_into(buffer, on_field || on_item ? "" : ")");
}

void rows_advance(Translation *translation, RowProgress *progress, const RowTaker *taker) {
    SegmentBuilder *builder = translation->builder;
    Row *row = &progress->row;
    row->buffer.segment = builder->segment;
    row->buffer.referable = UINT32_MAX;
    if (builder->segment->settled_guards < progress->guards.count) {
        give_revised_guards(builder->segment, progress, taker);
    }
    give_new_guards(builder->segment, progress, taker);
    if (progress->statements != builder->segment->statements.count) {
        give_statements(row, builder->segment, progress, taker);
    }
    if (progress->writes != builder->writes || builder->segment->ending != END_NOT_YET) {
        give_effects(row, builder, progress, taker);
    }
}

void row_progress_restart(RowProgress *progress) {
    progress->statements = progress->effects = progress->writes = progress->guards.count = 0;
}

void row_progress_clear(RowProgress *progress) {
    PyMem_RawFree(progress->guards.items);
    free(progress->row.buffer.text.bytes);
    *progress = (RowProgress){0};
}
