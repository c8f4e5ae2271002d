/* translator/text/format.h: what the files that implement buffer.h share. */
#pragma once

#include "translator/text/buffer.h"

#include "translator/graph/constants.h"
#include "translator/graph/rebuild.h"
#include "translator/kernels/kernel.h"
#include "translator/text/text.h"

#include <string.h>

enum { LONGEST_VALUE = 60, DEEPEST_OPERAND = 6, REMEMBERED_DTYPES = 8 };

static inline PyObject *constant_at(const Segment *segment, Operand operand) {
    return operand < 0 ? segment->constants.items[~operand] : NULL;
}

/* The guard that loaded a register, or NULL if a statement made it. */
static inline const Guard *loader_of(const Segment *segment, Operand operand) {
    const Node *node = operand > 0 ? &segment->nodes.items[operand] : NULL;
    bool loaded = node != NULL && !node->from_statement && node->kind != NODE_TOKEN && node->maker >= 0 &&
                  (uint32_t)node->maker < segment->guards.count;
    return loaded ? &segment->guards.items[node->maker] : NULL;
}

/* buffer.c */
static inline void text_buffer_add_bytes(TextBuffer *buffer, const char *bytes, size_t length) {
    buffer->failed |= !buffer_try_append(&buffer->text, bytes, length);
}

static inline void text_buffer_add_byte(TextBuffer *buffer, char byte) {
    text_buffer_add_bytes(buffer, &byte, 1);
}

static inline void text_buffer_add_text(TextBuffer *buffer, const char *text) {
    text_buffer_add_bytes(buffer, text, strlen(text));
}

void text_buffer_add_number(TextBuffer *buffer, long long number);
/* A str, or what str() makes of anything else. */
void text_buffer_add_name(TextBuffer *buffer, PyObject *name);
void text_buffer_add_new(TextBuffer *buffer, PyObject *string);
void refer_to_source(TextBuffer *buffer, uint32_t index);

/* format_values.c */
void format_value(TextBuffer *buffer, PyObject *value);

/* format_guards.c */

bool is_builtin_method(PyObject *callable);
void format_field(TextBuffer *buffer, Operand owner, Operand operand);
void format_origin(TextBuffer *buffer, Operand operand);
void format_entry(TextBuffer *buffer, Operand owner, Operand key);

/* format_statements.c */
void format_operand(TextBuffer *buffer, Operand operand, int depth);
