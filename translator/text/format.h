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
bool words_grow(Words *words, size_t length);

static inline void words_add_byte(Words *words, char byte) {
    if (words->length < words->capacity || words_grow(words, 1)) {
        words->bytes[words->length++] = byte;
    }
}

static inline void words_add_bytes(Words *words, const char *bytes, size_t length) {
    if (words->length + length < words->capacity || words_grow(words, length)) {
        memcpy(words->bytes + words->length, bytes, length);
        words->length += length;
    }
}

static inline void words_add_text(Words *words, const char *text) {
    words_add_bytes(words, text, strlen(text));
}

void words_add_number(Words *words, long long number);
/* A str, or what str() makes of anything else. */
void words_add_name(Words *words, PyObject *name);
void words_add_new(Words *words, PyObject *string);
void refer_to_source(Words *words, uint32_t index);

/* format_values.c */
void spell_value(Words *words, PyObject *value);

/* format_guards.c */

bool is_builtin_method(PyObject *callable);
void spell_field(Words *words, Operand owner, Operand operand);
void spell_origin(Words *words, Operand operand);
void spell_entry(Words *words, Operand owner, Operand key);

/* format_statements.c */
void spell_operand(Words *words, Operand operand, int depth);
