/* translator/segments.h: the trace writer's view of a translation: its executor, its builder and its segments, in
 * place.
 *
 * The trace writer follows every instruction, and asking through translator/inspect.h would cost a hundred times what
 * an instruction does. So this header, unlike the other public ones, lays the translator's own structures open. Only
 * debugger/trace/write/ may include it, and it only reads them, apart from the fields that are kept for observers. */
#pragma once

#include "translator/capture/translation.h"
#include "translator/inspect.h"
#include "translator/inspect/rows.h"
#include "translator/text/format.h"
