/* debugger/targets/playback/shown.h: the playback that the session has for its target, and how much of it is shown. */
#pragma once

#include "debugger/session/session.h"
#include "debugger/trace/read/cursor.h"
#include "debugger/trace/read/playback.h"

typedef struct {
    Playback *playback;
    TargetType type;
    Target target;
    Py_ssize_t problems_said;
    int64_t remarked_hit; /* The item that the user was last told is a cache hit. */
    /* For the past of a live stop: */
    unsigned long visitor; /* The thread whose past is shown, or 0 for a recording. */
    uint32_t first_item, thread;
    Cursor present;
    long first_event; /* Added to the playback's event numbers, to give those of the live journal. */
} ShownPlayback;
extern ShownPlayback shown; /* walk.c opens and closes it. */

const RecordedCall *shown_call_of(const Item *item);

/* The ItemFilter of all that is shown: a whole recording, or one translation on one thread in a live stop's past. */
bool shown_includes(Playback *playback, const Item *item);

/* Has the journal show what had happened after `count` items. */
void shown_set_journal(uint32_t count);

/* Tells the user of the recording's problems that have been found since the last call. */
void shown_say_new_problems(void);

/* TargetType.stopped */
void shown_stopped(Target *target);
