/* debugger/targets/native/inputs.h: one array that the caller changed is one cause, however many graphs it reaches. */
#pragma once

#include "debugger/target/event.h"
#include "translator/inspect.h"

/* What is known of one captured call. Start from {0}. */
typedef struct {
    bool has_broken; /* The call is past its first graph, so a variable may hold what the function has computed. */
    long cause;      /* Of the first array that changed, or 0. */
    Reason reason;
    Py_hash_t name, change; /* The hashes of that array's variable, and of its old and new value. */
} ChangedInput;

/* Before an event is reported. The change of an argument's shape or dtype is moved to the call that passed it. A like
 * change behind a break repeats it or follows from it, unless it is that of another argument. */
void changed_input_explain(const ChangedInput *input, Translation *translation, EventRecord *event);

/* After the event has been reported. */
void changed_input_note(ChangedInput *input, const EventRecord *event);
