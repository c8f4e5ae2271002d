/* translator/backends/backends.h: hands the pure parts of a segment to a torch.compile backend.
 *
 * A *run* is a stretch of statements that changes nothing made before it, draws no random number, and has shapes that
 * follow from those of its inputs. It can therefore be tried, and then done again by the replay loop if the backend's
 * code fails or is to be checked. All other statements stay in that loop. A run is found and compiled when a replay
 * first reaches it, from the tensors at hand. */
#pragma once

#include "translator/record/builder.h"
#include "translator/replay/replay.h"
#include "translator/translator.h"

/* Replaces `*backend`, as the user gave it or NULL, by the one to use: NULL for the replay loop. Both are borrowed.
 * Returns -1 with an exception set if there is no such backend. */
int backend_choose(PyObject **backend);

/* Does all the statements of a replay whose guards hold. */
ReplayOutcome backend_replay(Replay *replay, Registers *registers);

/* The executor has retraced a statement, which gave `result`. Reports the Handover's `finding` if that was the last. */
int backend_report_finding(SegmentBuilder *builder, PyObject *result);
