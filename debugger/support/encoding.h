/* debugger/support/encoding.h: which codec turns the bytes of a user's script or log into text. */
#pragma once

#include "debugger/support/text.h"

/* The name of the codec for a file that starts with these bytes, as temporary text: UTF-8, UTF-16 or UTF-32, by a byte
 * order mark or by where the zero bytes of a first ASCII character fall. NULL with an error set on failure. */
const char *encoding_of(const char *head, size_t length);
