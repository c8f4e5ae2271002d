/* debugger/trace/read/definitions_reader.h: the sources, routines and events of a stream. */
#pragma once

#include "debugger/trace/read/playback.h"

/* The routine at `index`, which is never NULL and lasts as long as the playback. */
Routine *recorded_routine(Playback *playback, uint32_t index);

/* The SourceFile of this name, given the text that the stream has for it, if any. */
SourceFile *recorded_file(Playback *playback, PyObject *name);

/* Adds "file", "line" and "function" to `dict`, from the routine at `index`, which may be NOWHERE. */
int recorded_place(Playback *playback, PyObject *dict, uint32_t index, int line);

/* A new event, as the journal's are; or NULL with an error set. */
EventRecord *recorded_event(Playback *playback, uint32_t index);

/* Reads a RECORD_EVENT_TEXT as far as its stack, into all the members that it has but the kind. */
int take_event_text(Bytes *fields, EventRecord *event);

/* The id of an event's reason. */
const char *recorded_reason(Playback *playback, uint32_t index);
