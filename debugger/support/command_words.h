/* debugger/support/command_words.h: takes a command line apart into words and numbers. */
#pragma once

#include "vm/python.h"

/* Takes the next word as temporary text, or "" at the end. Quotes and backslashes protect spaces and quotes. Returns
 * NULL with an error set if a quote is not closed. */
const char *take_word(const char **cursor);

/* Takes the next word if it is `keyword`, in any letter case. */
bool take_keyword(const char **cursor, const char *keyword);

/* `text` as take_word() would need it. Temporary. */
const char *text_quote(const char *text);

/* Reads a whole decimal number from `minimum` to INT_MAX. Otherwise sets an error that calls it `what`. */
int parse_number(const char *text, const char *what, int minimum, int *number);

bool text_is_digits(const char *text);
