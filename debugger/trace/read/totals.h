/* debugger/trace/read/totals.h: the events, causes and graphs up to a place in a stream. */
#pragma once

#include "debugger/trace/read/playback.h"

/* Makes `cause_totals` and `journal` cover the first `count` items. Returns -1 with an error set on failure. */
int totals_up_to(Playback *playback, uint32_t count);
