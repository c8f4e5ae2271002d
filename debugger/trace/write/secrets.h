/* debugger/trace/write/secrets.h: keeps secrets out of the stream that is being written. */
#pragma once

#include "debugger/trace/write/writer.h"

/* Whether secrets are masked. History stays in memory and shows real values, so for it the next two do nothing. */
bool writer_masks(void);

/* Like secrets_mask(). The result is valid until the next call. */
StringView writer_mask(StringView text, TextKind kind);
void writer_learn(PyObject *name, PyObject *value, int depth);

/* Masks, in what has been written, the secrets that were learned later. The caller has the turn, and no call is open.
 */
void writer_clean_between_calls(void);

int writer_clean_at_exit(void);
