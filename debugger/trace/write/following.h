/* debugger/trace/write/following.h: what the reports ask of follow_native.c and follow_target.c. */
#pragma once

#include "debugger/trace/write/writer.h"

/* Brings the scene up to date with the translator, between its steps. Returns false if detail is being dropped. */
bool native_catch_up(OpenTranslation *ongoing);
bool target_catch_up(OpenTranslation *ongoing);

/* The number of the graph that an event of our own translator's is about, or 0. */
uint64_t native_graph_of_event(OpenTranslation *ongoing);
