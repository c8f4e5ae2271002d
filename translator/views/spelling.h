/* translator/views/spelling.h: what the files that implement words.h share. */
#pragma once

#include "translator/views/words.h"

#include "translator/constants.h"
#include "translator/kernels/kernel.h"
#include "translator/rebuild.h"
#include "translator/views/text.h"

#include <string.h>

enum { LONGEST_VALUE = 60, DEEPEST_OPERAND = 6, REMEMBERED_DTYPES = 8 };

/* words.c */
void words_add_byte(Words *words, char byte);
void words_add_text(Words *words, const char *text);
void words_add_number(Words *words, long long number);
void words_add_new(Words *words, PyObject *string);
void refer_to_source(Words *words, uint32_t index);

/* value_words.c */
void spell_value(Words *words, PyObject *value);

/* guard_words.c */
PyObject *constant_at(const Segment *segment, Operand operand);
const Guard *loader_of(const Segment *segment, Operand operand);
bool is_builtin_method(PyObject *callable);
void spell_field(Words *words, Operand owner, Operand operand);
void spell_origin(Words *words, Operand operand);
void spell_entry(Words *words, Operand owner, Operand key);

/* statement_words.c */
void spell_operand(Words *words, Operand operand, int depth);
