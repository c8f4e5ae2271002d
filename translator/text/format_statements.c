/* translator/text/format_statements.c: statements and effects in words. */
#include "translator/text/format.h"

static void spell_operands(Words *words, const Statement *statement, uint32_t first, int depth);

static void spell_list(Words *words, const char *opening, const Statement *builder, uint32_t first, int depth,
                       const char *closing) {
    words_add_text(words, opening);
    spell_operands(words, builder, first, depth);
    words_add_text(words, closing);
}

/* A container that a statement builds only to pass it on is written out in place. */
static void spell_built(Words *words, const Statement *builder, int depth) {
    PyObject *callable = constant_at(words->segment, builder->callable);
    Operand first = builder->operand_count == 0 ? OPERAND_NULL : words->segment->operands.items[builder->first_operand];
    if (depth > DEEPEST_OPERAND) {
        words_add_text(words, "...");
    } else if (builder->kind == STATEMENT_LIST) {
        spell_list(words, "[", builder, 0, depth + 1, "]");
    } else if (builder->kind == STATEMENT_TUPLE) {
        spell_list(words, "(", builder, 0, depth + 1, builder->operand_count == 1 ? ",)" : ")");
    } else if (callable == rebuilders[REBUILD_EMPTY]) {
        spell(words, "<new %O>", first);
    } else if (callable == rebuilders[REBUILD_CONTAINER]) {
        spell_origin(words, first);
        spell_list(words, "(", builder, 1, depth + 1, ")");
    } else if (callable == (PyObject *)&PySlice_Type) {
        spell_list(words, "slice(", builder, 0, depth + 1, ")");
    } else {
        spell(words, callable == NULL ? "<new generator>" : "<new %V>", callable);
    }
}

void spell_operand(Words *words, Operand operand, int depth) {
    const Segment *segment = words->segment;
    const Node *node = operand < 0 ? NULL : &segment->nodes.items[operand];
    if (node == NULL) {
        spell_value(words, constant_at(segment, operand));
    } else if (node->maker < 0 || (node->kind == NODE_TEMPORARY && node->from_statement)) {
        spell_built(words,
                    node->maker < 0 ? &segment->exit.items[-node->maker - 1] : &segment->statements.items[node->maker],
                    depth);
    } else {
        spell_register(words, operand);
    }
}

void spell_register(Words *words, Register number) {
    const Node *node = &words->segment->nodes.items[number];
    if (node->kind == NODE_RESULT || node->kind == NODE_VARIABLE) {
        words_add_byte(words, node->kind == NODE_RESULT ? 'v' : 's');
        words_add_number(words, node->symbol);
    } else if (node->published) {
        spell_operand(words, number, 0);
    } else if (loader_of(words->segment, number) != NULL) {
        spell_origin(words, number);
    } else {
        words_add_text(words, "<token>");
    }
}

static void spell_operands(Words *words, const Statement *statement, uint32_t first, int depth) {
    PyObject *keywords = constant_at(words->segment, statement->keywords);
    uint32_t positional = statement->operand_count - (keywords == NULL ? 0 : (uint32_t)PyTuple_GET_SIZE(keywords));
    for (uint32_t i = first; i < statement->operand_count; i++) {
        if (i > first) {
            words_add_text(words, ", ");
        }
        if (i >= positional) {
            spell(words, "%U=", PyTuple_GET_ITEM(keywords, i - positional));
        }
        spell_operand(words, words->segment->operands.items[statement->first_operand + i], depth);
    }
}

void spell_statement_name(Words *words, const Statement *statement) {
    PyObject *callable = constant_at(words->segment, statement->callable);
    if (statement->name != NULL) {
        words_add_text(words, statement->name);
    } else if (callable != NULL && is_builtin_function(callable)) {
        words_add_text(words, ((PyCFunctionObject *)callable)->m_ml->ml_name);
    } else if (callable != NULL && is_builtin_method(callable)) {
        spell(words, "%U", PyDescr_NAME(callable));
    } else {
        spell_operand(words, statement->callable, 0);
    }
}

void spell_statement(Words *words, const Statement *statement) {
    PyObject *callable = constant_at(words->segment, statement->callable);
    bool has_receiver = callable == OBJECT(getattr) ||
                        (callable != NULL && is_builtin_method(callable) && statement->operand_count > 0);
    if (has_receiver) {
        spell(words, "%A.", words->segment->operands.items[statement->first_operand]);
    }
    words_add_text(words, is_kernel(callable) ? "native " : "");
    spell_statement_name(words, statement);
    if (callable != OBJECT(getattr)) {
        spell_list(words, "(", statement, has_receiver, 0, ")");
    }
}

static void spell_part(Words *words, const Part **cursor, bool as_types) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        words_add_byte(words, '(');
        for (int i = 0; i < part->number; i++) {
            words_add_text(words, i > 0 ? ", " : "");
            spell_part(words, cursor, as_types);
        }
        words_add_text(words, part->number == 1 ? ",)" : ")");
    } else if (part->kind == PART_CONSTANT) {
        spell_value(words, as_types ? (PyObject *)Py_TYPE(part->expected) : part->expected);
    } else if (!as_types) {
        spell_operand(words, part->number, 0);
    } else if (part->kind == PART_VARIABLE) {
        spell_value(words, part->expected);
    } else {
        spell_metadata(words, part->metadata, 0, 0);
    }
}

void spell_result(Words *words, const Statement *statement, bool as_types) {
    const Part *cursor = words->segment->parts.items + statement->first_part;
    spell_part(words, &cursor, as_types);
}

void spell_effect(Words *words, const Statement *effect) {
    PyObject *callable = constant_at(words->segment, effect->callable);
    const Operand *operands = words->segment->operands.items + effect->first_operand;
    PyObject *name = is_builtin_method(callable) ? PyDescr_NAME(callable) : NULL;
    bool on_field = name == NAME(set) || name == NAME(delete);
    if (!on_field && name != NAME(setitem) && name != NAME(delitem)) {
        spell_statement(words, effect);
        return;
    }
    words_add_text(words, effect->operand_count == 2 ? "del " : "");
    if (on_field) {
        spell_field(words, operands[1], operands[0]);
    } else {
        spell_entry(words, operands[0], operands[1]);
    }
    if (effect->operand_count != 2) {
        spell(words, " = %A", operands[2]);
    }
}
