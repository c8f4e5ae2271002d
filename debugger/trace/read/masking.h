/* debugger/trace/read/masking.h: keeps secrets out of what is read from a stream, and out of a copy of
 * one. What counts as a secret is decided in debugger/support/secrets.h.
 *
 * Those that return an int give -1 with an error set on failure. */
#pragma once

#include "debugger/support/secrets.h"
#include "debugger/trace/format/masked_fields.h"
#include "debugger/trace/read/playback.h"
#include "vm/table.h"

/* ---- masked_playback.c ---- */

/* False for a stream that an earlier release wrote, or whose process was killed. */
bool playback_was_masked(const Playback *playback);

/* Makes a playback give its values, sources, constants, names and command line masked. */
int playback_hide_secrets(Playback *playback);

/* ---- secret_survey.c and clean_copy.c. Both take memory that follows the largest scene, and not the stream. ---- */

/* What becomes of an entry that belongs to the environment, by its place among all the stream's entries, from 1. */
typedef enum { ENTRY_IS_KEPT, ENTRY_IS_DROPPED, ENTRY_LOSES_ITEMS } EntryFate;

/* A new dict of those entries that have a string for a key, from keys and values in turn. */
PyObject *dict_of_items(PyObject *items);

/* Learns the secrets in a stream. `fates`, unless it is NULL, gets each EntryFate that is not ENTRY_IS_KEPT. */
int stream_learn_secrets(const char *stream, WordTable *fates);

/* Writes the stream's slices into `folder`, which exists, with every known secret masked and the environment left out.
 * Positions in the copy are those of the original. What is damaged cannot be examined, so it is left out, and reads as
 * damaged. Returns whether anything was masked. */
int stream_copy_clean(const char *stream, const char *folder);

/* Puts such a copy in the stream's own place, if it differs. */
int stream_clean(const char *stream);
