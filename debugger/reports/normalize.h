/* debugger/reports/normalize.h: what differs between two sightings of one cause, and how to leave it out. */
#pragma once

#include "debugger/support/string_view.h"

/* Adds a message without its numbers, addresses, ids, folders and generated names. */
void noise_remove(Buffer *into, Slice message);

/* The user's name for a function that a translator has generated from it; any other name as it is. */
Slice function_original(Slice name);

/* What follows site-packages or the standard library's folder in a path; absent for the user's own files. */
Slice path_within_installation(Slice path);

/* A line of source without its indentation or its comment. */
Slice statement_bare(Slice line);

/* A translator's words as the name of a reason, as `reason_from` of the adapters spells it. Temporary. */
const char *reason_from(Slice words);
