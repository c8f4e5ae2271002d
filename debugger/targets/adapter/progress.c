#include "debugger/targets/adapter/progress.h"

#include "debugger/job/job.h"
#include "debugger/session/rank.h"
#include "debugger/support/memory.h"
#include "debugger/support/progress_line.h"
#include "debugger/support/string_view.h"

void tracing_show_progress(const Tracing *tracing, const char *phase) {
    TEXT_SCOPE;
    if (tracing == NULL || !job_is_on() || rank_own() > 0) { /* The ranks share one terminal. */
        progress_line_set(NULL);
        return;
    }
    const PyCodeObject *code = (PyCodeObject *)tracing->code;
    const char *graphs = text_count(session_totals.dropped_graphs + length_of(session_totals.graphs), "graph");
    progress_line_set(text_format("%s %s (%s:%d); %s so far", phase, text_of(code->co_name),
                                  path_basename(text_of(code->co_filename)), code->co_firstlineno, graphs));
}
