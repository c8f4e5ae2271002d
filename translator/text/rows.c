#include "translator/text/rows.h"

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

static void begin_row(Row *row, RowKind kind, uint32_t key, Site site) {
    row->kind = kind;
    row->key = key;
    row->site = site;
    row->field_count = 0;
    row->words.length = 0;
}

static void end_field(Row *row) {
    row->ends[row->field_count++] = row->words.length;
}

static void spell_symbolic_sizes(Words *words, const Guard *guard, int first_symbol) {
    PyObject *shape = PyTuple_GET_ITEM(guard->expected, 1);
    for (int i = 0, symbol = first_symbol; i < 31; i++) {
        if (guard->other >> i & 1) {
            spell(words, symbol == first_symbol ? "s%d = %V" : ", s%d = %V", symbol, PyTuple_GET_ITEM(shape, i));
            symbol++;
        }
    }
}

bool row_of_input(Row *row, uint32_t index) {
    const Segment *segment = row->words.segment;
    const Guard *guard = &segment->guards.items[index];
    bool is_variable = guard->check == CHECK_TYPE && segment->nodes.items[guard->target].kind == NODE_VARIABLE;
    if (guard->check != CHECK_ARRAY && !is_variable) {
        return false;
    }
    spell(&row->words, "%S", index);
    end_field(row);
    spell_register(&row->words, is_variable ? guard->target : guard->owner);
    end_field(row);
    if (is_variable) {
        spell(&row->words, "%V", guard->expected);
    } else {
        spell_metadata(&row->words, guard->expected, guard->other, segment->notes.items[index].first_symbol);
    }
    end_field(row);
    if (!is_variable && guard->other != 0) {
        spell_symbolic_sizes(&row->words, guard, segment->notes.items[index].first_symbol);
        end_field(row);
    }
    return true;
}

static bool row_of_statement(Row *row, const Statement *statement) {
    if (!statement_is_shown(row->words.segment, statement)) {
        return false;
    }
    const Part *part = &row->words.segment->parts.items[statement->first_part];
    spell_statement(&row->words, statement);
    end_field(row);
    spell_statement_name(&row->words, statement);
    end_field(row);
    for (int as_types = 0; as_types < 2; as_types++) {
        if (part->kind != PART_CONSTANT || part->expected != Py_None) {
            spell_result(&row->words, statement, as_types);
        }
        end_field(row);
    }
    if (part->kind == PART_CONSTANT) {
        end_field(row);
    }
    return true;
}

static bool row_of_check(Row *row, const Statement *statement) {
    if (!statement_is_checked(row->words.segment, statement)) {
        return false;
    }
    spell_statement(&row->words, statement);
    end_field(row);
    spell(&row->words, "%s == ", (const char[]){WORD_OWN_SOURCE, '\0'});
    spell_result(&row->words, statement, false);
    end_field(row);
    return true;
}

/* A guard that checks nothing has an empty text, since others may refer to its source. */
static void give_guard(Row *row, uint32_t index, const RowTaker *taker) {
    const Segment *segment = row->words.segment;
    begin_row(row, ROW_GUARD, index, segment->notes.items[index].site);
    row->words.referable = index;
    spell_source(&row->words, index);
    end_field(row);
    row->words.referable = UINT32_MAX;
    if (segment->guards.items[index].check != CHECK_NOTHING) {
        spell_guard(&row->words, index);
    }
    end_field(row);
    taker->take(row);
}

static void give_input(Row *row, uint32_t index, bool is_revised, const RowTaker *taker) {
    const Segment *segment = row->words.segment;
    begin_row(row, ROW_INPUT, index, segment->notes.items[index].site);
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
        begin_row(row, ROW_STATEMENT, progress->statements, statement->site);
        if (row_of_statement(row, statement)) {
            taker->take(row);
        }
        begin_row(row, ROW_CHECK, progress->statements, statement->site);
        if (row_of_check(row, statement)) {
            taker->take(row);
        }
    }
    progress->statements = segment->statements.count;
}

static void give_pending_effects(Row *row, const Recording *recording, uint32_t first, uint32_t end,
                                 const RowTaker *taker) {
    for (uint32_t index = first; index < end; index++) {
        begin_row(row, ROW_EFFECT, index, recording->effects.items[index].site);
        spell_pending_effect(&row->words, recording, &recording->effects.items[index]);
        end_field(row);
        taker->take(row);
    }
}

/* At the end, the exit's own effects take the place of those that were pending. */
static void give_effects(Row *row, Recording *recording, RowProgress *progress, const RowTaker *taker) {
    const Segment *segment = recording->segment;
    uint32_t count = 0;
    if (segment->ending == END_NOT_YET) {
        give_pending_effects(row, recording, recording->first_replaced,
                             Py_MIN(recording->end_of_replaced, progress->effects), taker);
        give_pending_effects(row, recording, progress->effects, count = recording->effects.count, taker);
    }
    recording->end_of_replaced = 0;
    progress->writes = recording->writes;
    bool has_exit = segment->ending != END_NOT_YET && segment->obstacle == NULL;
    for (uint32_t i = 0; has_exit && i < segment->exit.count; i++) {
        if (segment->exit.items[i].kind == STATEMENT_EFFECT) {
            begin_row(row, ROW_EFFECT, count++, segment->exit.items[i].site);
            spell_effect(&row->words, &segment->exit.items[i]);
            end_field(row);
            taker->take(row);
        }
    }
    for (uint32_t gone = count; gone < progress->effects; gone++) {
        begin_row(row, ROW_EFFECT, gone, (Site){0});
        taker->take(row);
    }
    progress->effects = count;
}

static void spell_live_operand(Words *words, const Recording *recording, const char *before, PyObject *value) {
    Register number = register_of(recording, value);
    spell(words, number != 0 ? "%s" : "%s%V", before, value);
    if (number != 0) {
        spell_register(words, number);
    }
}

void spell_pending_effect(Words *words, const Recording *recording, const Effect *effect) {
    if (effect->arguments == NULL) { /* It has been flushed. */
        spell_effect(words, &recording->segment->exit.items[effect->statement]);
        return;
    }
    PyObject *const *arguments = PySequence_Fast_ITEMS(effect->arguments), *name = PyDescr_NAME(effect->callable);
    Py_ssize_t count = PyTuple_GET_SIZE(effect->arguments);
    bool on_field = name == NAME(set) || name == NAME(delete), on_item = name == NAME(setitem) || name == NAME(delitem);
    spell(words, (on_field || on_item) && count == 2 ? "del " : "");
    if (on_item && is_constant(arguments[1])) {
        spell_named_entry(words, register_of(recording, arguments[0]), arguments[1]);
    } else if (on_item) {
        spell_live_operand(words, recording, "", arguments[0]);
        spell_live_operand(words, recording, "[", arguments[1]);
        spell(words, "]");
    } else {
        spell_live_operand(words, recording, "", arguments[on_field]);
        spell(words, on_field ? ".%U" : ".%U(", on_field ? PyDescr_NAME(arguments[0]) : name);
    }
    for (Py_ssize_t i = on_field || on_item ? 2 : 1; i < count; i++) {
        spell_live_operand(words, recording, on_field || on_item ? " = " : i > 1 ? ", " : "", arguments[i]);
    }
    spell(words, on_field || on_item ? "" : ")");
}

void rows_advance(Translation *translation, RowProgress *progress, const RowTaker *taker) {
    Recording *recording = translation->recording;
    Row *row = &progress->row;
    row->words.segment = recording->segment;
    row->words.referable = UINT32_MAX;
    if (recording->segment->settled_guards < progress->guards.count) {
        give_revised_guards(recording->segment, progress, taker);
    }
    give_new_guards(recording->segment, progress, taker);
    if (progress->statements != recording->segment->statements.count) {
        give_statements(row, recording->segment, progress, taker);
    }
    if (progress->writes != recording->writes || recording->segment->ending != END_NOT_YET) {
        give_effects(row, recording, progress, taker);
    }
}

void row_progress_restart(RowProgress *progress) {
    progress->statements = progress->effects = progress->writes = progress->guards.count = 0;
}

void row_progress_clear(RowProgress *progress) {
    PyMem_RawFree(progress->guards.items);
    PyMem_RawFree(progress->row.words.bytes);
    *progress = (RowProgress){0};
}
