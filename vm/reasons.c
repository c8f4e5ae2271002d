#include "vm/reasons.h"

#define AS_EVENT_NAME(id, name) name,
const char *const event_kind_names[EVENT_KIND_COUNT] = {EVENT_KINDS(AS_EVENT_NAME)};

#define AS_DESCRIPTION(id, name, kind, message, hint) [REASON_##id] = {name, EVENT_##kind, message, hint},
const ReasonDescription reason_descriptions[REASON_COUNT] = {REASONS(AS_DESCRIPTION)};
