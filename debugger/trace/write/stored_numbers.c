/* debugger/trace/write/stored_numbers.c: the numbers of other layers that are written to a stream as they are.
 *
 * debugger/trace/format/format.h fixes what each means on disk. If one of these stops matching, convert it where it is
 * written and read: recordings that exist must keep their meaning. */
#include "debugger/target/target.h"
#include "debugger/trace/format/format.h"
#include "translator/segments.h"

#define STORED_AS(number, stored) _Static_assert((int)(number) == (int)(stored), #number " is stored as " #stored)

STORED_AS(GRAPH_ROW_INPUT, ROW_INPUT);
STORED_AS(GRAPH_ROW_STATEMENT, ROW_STATEMENT);
STORED_AS(GRAPH_ROW_GUARD, ROW_GUARD);
STORED_AS(GRAPH_ROW_CHECK, ROW_CHECK);
STORED_AS(GRAPH_ROW_EFFECT, ROW_EFFECT);
STORED_AS(GRAPH_ROW_KIND_COUNT, ROW_SIZE); /* Our translator has no rows of the later kinds. */
STORED_AS(MOST_GRAPH_ROW_FIELDS, MOST_ROW_FIELDS);
STORED_AS(MARK_OWN_SOURCE, WORD_OWN_SOURCE);
STORED_AS(MARK_SOURCE_OF, WORD_SOURCE_OF);
STORED_AS(EVENT_BREAK, STORED_BREAK);
STORED_AS(EVENT_FALLBACK, STORED_FALLBACK);
STORED_AS(EVENT_INNER_ERROR, STORED_INNER_ERROR);
STORED_AS(EVENT_GUARD_MISS, STORED_GUARD_MISS);
STORED_AS(EVENT_MISMATCH, STORED_MISMATCH);
STORED_AS(EVENT_KIND_COUNT, STORED_EVENT_KIND_COUNT);
STORED_AS(GROUP_BY_LINE, STORED_BY_LINE);
STORED_AS(GROUP_BY_CHANGE, STORED_BY_CHANGE);
STORED_AS(GROUP_BY_SETTING, STORED_BY_SETTING);
