/* debugger/targets/adapter/progress.h: a framework's translation on the terminal's progress line. */
#pragma once

#include "debugger/targets/adapter/adapter.h"

/* Names the translation after the words of its `phase`. With no `tracing`, takes the line away. */
void tracing_show_progress(const Tracing *tracing, const char *phase);
