/* debugger/trace/read/masking.h: keeps secrets out of what is read from a stream, and out of a copy of a stream.
 * debugger/support/secrets.h decides what counts as a secret. A function that returns an int gives -1, with an error
 * set, on failure. */
#pragma once

#include "debugger/support/secrets.h"
#include "debugger/trace/format/masked_fields.h"
#include "debugger/trace/read/reader.h"
#include "vm/table.h"

/* ---- masked_playback.c ---- */

/* Whether the writer finished masking the stream. False if an earlier release wrote it, or its process was killed. */
bool playback_was_masked(const Playback *playback);

/* Makes a playback give its values, sources, constants, names and command line masked. */
int playback_hide_secrets(Playback *playback);

/* ---- secret_survey.c and clean_copy.c. Their memory grows with the largest scene, and not with the stream. ---- */

/* What a clean copy does with an entry that may belong to the process's environment. Entries are identified by their
 * place in the whole stream, from 1. */
typedef enum { ENTRY_IS_KEPT, ENTRY_IS_DROPPED, ENTRY_LOSES_ITEMS } EntryFate;

/* A new dict from a list of keys and values in turn. Only keys that are str or bytes are kept. */
PyObject *dict_of_items(PyObject *items);

/* Learns the secrets in a stream. `fates`, unless it is NULL, gets each EntryFate that is not ENTRY_IS_KEPT. */
int stream_learn_secrets(const char *stream, WordTable *fates);

/* Copies the stream into `folder`, which exists, with every known secret masked and the environment left out. Positions
 * in the copy are those of the original. A damaged record cannot be examined, so its copy is blank, and reads as
 * damaged. Returns whether anything was masked. */
int stream_copy_clean(const char *stream, const char *folder);

/* Replaces the stream by its clean copy, if the two differ. */
int stream_clean(const char *stream);
