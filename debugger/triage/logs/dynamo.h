/* debugger/triage/logs/dynamo.h: what the readers of TorchDynamo's breaks, recompiles and exceptions share.
 *
 * Reasons are named as python/sotdb/adapters/dynamo.py names them, so that a log and a live run give one signature. An
 * older release's words are first put as the latest release has them. */
#pragma once

#include "debugger/triage/logs/parsers.h"

#define LIMIT_BREAK "Dynamo recompile limit exceeded"

/* The text of a record, without a last line that is cut off. */
static inline StringView whole_lines(const Record *record) {
    StringView text = view_in(&record->text);
    if (record->first.is_cut && view_drop(&text, "\n")) {
        text.length = view_has(text, "\n") ? text.length - view_after_last(text, "\n").length : 0;
    }
    return text;
}

static inline Finding finding_of(EventKind kind, const char *reason, const char *message, Place place) {
    return (Finding){
        .kind = kind, .translator = "dynamo", .reason = reason, .message = view_of(message), .place = place};
}

/* ---- dynamo_breaks.c ---- */

/* A break with no place, from the message of its exception. */
Finding dynamo_break_of(StringView message);

/* Lists a frame that runs eagerly beneath `cause`. */
void dynamo_add_skipped_frame(Voice *voice, long cause, StringView obstacle, Place frame);

/* ---- dynamo_recompiles.c ---- */

/* Counts the guard miss of a "Recompiling function" message. WITNESS_ERROR means that the message was raised. */
void dynamo_add_recompile(Voice *voice, const Record *record, StringView message, Witness witness);

/* Counts the recompile limit, as a consequence of the latest guard miss if there is one. */
void dynamo_add_limit(Voice *voice, const Record *record, Place function);

/* A guard with `x` for each `L['x']`, as torch writes it from 2.7 on. Temporary text. */
StringView dynamo_without_scope(StringView guard);
