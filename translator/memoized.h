/* translator/memoized.h: asks a `functools.lru_cache` whether it has an answer, without counting as a use of it.
 *
 * Such a call is a statement, since an answer that is remembered runs none of the program's code. One that is not runs
 * the function natively, and that may read or write anything. */
#pragma once

#include "vm/recorder.h"

/* For a call of any statement. If in doubt it says yes. Leaves no exception set. */
bool memoized_call_would_run(const Call *call);
