/* debugger/support/secrets.h: masks secrets. All that sotdb writes about a program passes through here first.
 *
 * Recordings, reports and bundles are made to be shared, and they quote the program's values, source and command line.
 * So a credential must not reach them, while ordinary code must stay readable: in a model, `key` and `token` are mostly
 * no secrets. A string counts as a secret for one of three reasons:
 *
 *   - it is held under a name such as `api_key` (secrets/names.c, secrets/assignments.c);
 *   - it has the shape of a known credential, or is the password in a URL (secrets/shapes.c);
 *   - it is, or shares a long run with, a string that was found to be a secret earlier (secrets/known.c). That is how a
 *     secret is followed into other variables, longer strings, substrings and reprs that are cut short.
 *
 * So the work has two steps, *learning* and *masking*. Masking a text learns from that text too, but a caller with
 * several texts or values must learn from all before masking any. The process's own environment and command line are
 * always learned.
 *
 * A mask reads `<secret 2>`. The number counts the distinct texts that the process has masked, so a change of value
 * shows, and nothing written depends on a secret's characters. Masked text can be masked again.
 *
 * Every call needs the GIL, and none runs the program's code. A function that returns no object sets no exception. */
#pragma once

#include "debugger/support/string_view.h"

typedef enum {
    TEXT_IS_VALUE,  /* The contents of one of the program's strings. */
    TEXT_IS_PROSE,  /* A message, a guard or a log, in which the program's strings stand in quotes. */
    TEXT_IS_SOURCE, /* Code, whose masks have no number and are as long as what they hide, so columns stay right. */
} TextKind;

/* ---- Learning ---- */

/* Whether a value under this name may be a secret. Of an expression such as "self.config['api_key']", the last name
 * counts. */
bool secrets_may_be_under(StringView name);

/* Learns from the value itself, and from the entries and fields that lie up to `depth` levels within it. `name` is a
 * str or bytes, or else is ignored. Both may be NULL. */
void secrets_learn_value(PyObject *name, PyObject *value, int depth);

/* Learns from the variables of `__main__`, where a program mostly keeps its settings. */
void secrets_learn_main(void);

/* Learns from a dict of environment variables, whose keys and values are str or bytes. */
void secrets_learn_environment(PyObject *variables);

void secrets_learn_text(StringView text, TextKind kind);

/* Learns from the prose in plain data: dicts, lists and tuples of str. */
void secrets_learn_data(PyObject *data);

/* Learns from a value that changed, whose name is in one str and whose two values are in others. Any may be NULL. */
void secrets_learn_change(PyObject *name, PyObject *old_value, PyObject *new_value);

/* How many secrets are known. */
size_t secrets_count(void);

/* ---- Masking ---- */

/* Gives `text` itself if it has no secret, and otherwise the masked text, which replaces the contents of `storage`. */
StringView secrets_mask(StringView text, TextKind kind, Buffer *storage);

/* A new reference: to a masked copy of a str or bytes, or to any other object as it is. NULL gives NULL. */
PyObject *secrets_mask_string(PyObject *string, TextKind kind);

/* A new reference to plain data with its prose masked. Only the containers that differ are copies. NULL gives NULL. */
PyObject *secrets_mask_data(PyObject *data);

/* A new list of the words of a command line, masked. */
PyObject *secrets_mask_arguments(PyObject *words);

/* A new str: a line of source whose masks do not tell the length of a long secret, for a cause's signature. */
PyObject *secrets_mask_statement(StringView line);
PyObject *secrets_mask_statement_string(PyObject *line);

/* ---- The environment, of which only the entries that the code reads may be written ---- */

/* Whether a value is a dict that holds a process's environment, or a copy of it. */
bool is_environment(PyObject *value);
