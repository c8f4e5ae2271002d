/* debugger/reports/normalize.h: leaves out of a text what differs between two sightings of one cause. */
#pragma once

#include "debugger/support/string_view.h"

/* Adds a message without its numbers, addresses, ids, folders and generated names. */
void normalize_text(Buffer *into, StringView message);

/* The user's name for a function that a translator has generated from it; any other name as it is. */
StringView function_original(StringView name);

/* What follows site-packages or the standard library's folder in a path; absent for the user's own files. */
StringView path_within_installation(StringView path);

/* A line of source without its indentation or its comment. */
StringView statement_bare(StringView line);

/* A translator's words as the name of a reason, as `reason_from` of the adapters spells it. Temporary. */
const char *reason_from(StringView words);
