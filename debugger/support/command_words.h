/* debugger/support/command_words.h: takes a command line apart into words and numbers. */
#pragma once

#include "vm/python.h"

/* Parses the next word as temporary text, or "" at the end. Quotes and backslashes protect spaces and quotes. Returns
 * NULL with an error set if a quote is not closed. */
const char *take_word(const char **cursor);

/* Skips the next word if it is `keyword`, in any letter case. Returns whether it was. */
bool take_keyword(const char **cursor, const char *keyword);

/* `text`, quoted so that take_word() reads it back unchanged. Temporary text. */
const char *text_quote(const char *text);

/* Parses a whole decimal number from `minimum` to INT_MAX. Otherwise returns -1, with an error that calls it `what`. */
int parse_number(const char *text, const char *what, int minimum, int *number);

bool text_is_digits(const char *text);
