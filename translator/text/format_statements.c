/* translator/text/format_statements.c: statements and effects as text. */
#include "translator/text/format.h"

static void format_operands(TextBuffer *buffer, const Statement *statement, uint32_t first, int depth);

static void format_list(TextBuffer *buffer, const char *opening, const Statement *maker, uint32_t first, int depth,
                        const char *closing) {
    text_buffer_add_text(buffer, opening);
    format_operands(buffer, maker, first, depth);
    text_buffer_add_text(buffer, closing);
}

/* A container that a statement builds only to pass it on is written out in place. */
static void format_built(TextBuffer *buffer, const Statement *maker, int depth) {
    PyObject *callable = constant_at(buffer->segment, maker->callable);
    Operand first = maker->operand_count == 0 ? OPERAND_NULL : buffer->segment->operands.items[maker->first_operand];
    if (depth > DEEPEST_OPERAND) {
        text_buffer_add_text(buffer, "...");
    } else if (maker->kind == STATEMENT_LIST) {
        format_list(buffer, "[", maker, 0, depth + 1, "]");
    } else if (maker->kind == STATEMENT_TUPLE) {
        format_list(buffer, "(", maker, 0, depth + 1, maker->operand_count == 1 ? ",)" : ")");
    } else if (callable == rebuilders[REBUILD_EMPTY]) {
        format_into(buffer, "<new %O>", first);
    } else if (callable == rebuilders[REBUILD_CONTAINER]) {
        format_origin(buffer, first);
        format_list(buffer, "(", maker, 1, depth + 1, ")");
    } else if (callable == (PyObject *)&PySlice_Type) {
        format_list(buffer, "slice(", maker, 0, depth + 1, ")");
    } else {
        format_into(buffer, callable == NULL ? "<new generator>" : "<new %V>", callable);
    }
}

void format_operand(TextBuffer *buffer, Operand operand, int depth) {
    const Segment *segment = buffer->segment;
    const Node *node = operand < 0 ? NULL : &segment->nodes.items[operand];
    if (node == NULL) {
        format_value(buffer, constant_at(segment, operand));
    } else if (node->maker < 0 || (node->kind == NODE_TEMPORARY && node->from_statement)) {
        format_built(buffer, segment_maker(segment, node), depth);
    } else {
        format_register(buffer, operand);
    }
}

void format_register(TextBuffer *buffer, Register number) {
    const Node *node = &buffer->segment->nodes.items[number];
    if (node->kind == NODE_RESULT || node->kind == NODE_VARIABLE) {
        text_buffer_add_byte(buffer, node->kind == NODE_RESULT ? 'v' : 's');
        text_buffer_add_number(buffer, node->symbol);
    } else if (node->published) {
        format_operand(buffer, number, 0);
    } else if (loader_of(buffer->segment, number) != NULL) {
        format_origin(buffer, number);
    } else {
        text_buffer_add_text(buffer, "<token>");
    }
}

static void format_operands(TextBuffer *buffer, const Statement *statement, uint32_t first, int depth) {
    PyObject *keywords = constant_at(buffer->segment, statement->keywords);
    uint32_t positional = statement->operand_count - (keywords == NULL ? 0 : (uint32_t)PyTuple_GET_SIZE(keywords));
    for (uint32_t i = first; i < statement->operand_count; i++) {
        if (i > first) {
            text_buffer_add_text(buffer, ", ");
        }
        if (i >= positional) {
            format_into(buffer, "%U=", PyTuple_GET_ITEM(keywords, i - positional));
        }
        format_operand(buffer, buffer->segment->operands.items[statement->first_operand + i], depth);
    }
}

void format_statement_name(TextBuffer *buffer, const Statement *statement) {
    PyObject *callable = constant_at(buffer->segment, statement->callable);
    if (statement->name != NULL) {
        text_buffer_add_text(buffer, statement->name);
    } else if (callable != NULL && is_builtin_function(callable)) {
        text_buffer_add_text(buffer, ((PyCFunctionObject *)callable)->m_ml->ml_name);
    } else if (callable != NULL && is_builtin_method(callable)) {
        format_into(buffer, "%U", PyDescr_NAME(callable));
    } else {
        format_operand(buffer, statement->callable, 0);
    }
}

void format_statement(TextBuffer *buffer, const Statement *statement) {
    PyObject *callable = constant_at(buffer->segment, statement->callable);
    bool has_receiver = callable == OBJECT(getattr) ||
                        (callable != NULL && is_builtin_method(callable) && statement->operand_count > 0);
    if (has_receiver) {
        format_into(buffer, "%A.", buffer->segment->operands.items[statement->first_operand]);
    }
    text_buffer_add_text(buffer, is_kernel(callable) ? "native " : "");
    format_statement_name(buffer, statement);
    if (callable != OBJECT(getattr)) {
        format_list(buffer, "(", statement, has_receiver, 0, ")");
    }
}

static void format_part(TextBuffer *buffer, const Part **cursor, bool as_types) {
    const Part *part = (*cursor)++;
    if (part->kind == PART_SEQUENCE) {
        text_buffer_add_byte(buffer, '(');
        for (int i = 0; i < part->number; i++) {
            text_buffer_add_text(buffer, i > 0 ? ", " : "");
            format_part(buffer, cursor, as_types);
        }
        text_buffer_add_text(buffer, part->number == 1 ? ",)" : ")");
    } else if (part->kind == PART_CONSTANT) {
        format_value(buffer, as_types ? (PyObject *)Py_TYPE(part->expected) : part->expected);
    } else if (!as_types) {
        format_operand(buffer, part->number, 0);
    } else if (part->kind == PART_VARIABLE) {
        format_value(buffer, part->expected);
    } else {
        format_metadata(buffer, part->metadata, 0, 0);
    }
}

void format_result(TextBuffer *buffer, const Statement *statement, bool as_types) {
    const Part *cursor = buffer->segment->parts.items + statement->first_part;
    format_part(buffer, &cursor, as_types);
}

void format_effect(TextBuffer *buffer, const Statement *effect) {
    PyObject *callable = constant_at(buffer->segment, effect->callable);
    const Operand *operands = buffer->segment->operands.items + effect->first_operand;
    PyObject *name = is_builtin_method(callable) ? PyDescr_NAME(callable) : NULL;
    bool on_field = name == NAME(set) || name == NAME(delete);
    if (!on_field && name != NAME(setitem) && name != NAME(delitem)) {
        format_statement(buffer, effect);
        return;
    }
    text_buffer_add_text(buffer, effect->operand_count == 2 ? "del " : "");
    if (on_field) {
        format_field(buffer, operands[1], operands[0]);
    } else {
        format_entry(buffer, operands[0], operands[1]);
    }
    if (effect->operand_count != 2) {
        format_into(buffer, " = %A", operands[2]);
    }
}
