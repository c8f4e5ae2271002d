/* debugger/targets/adapter/checks.c: `psdb.check_no_breakgraph` and `check_no_fallback` under the frameworks.
 *
 * A framework would wrap or swallow an exception from the middle of its translation. So a forbidden event is only noted
 * there, and raised once the translation has ended. The framework then caches nothing, and the next call raises too. */
#include "debugger/session/reports.h"
#include "debugger/session/session.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"
#include "debugger/targets/adapter/adapter.h"
#include "translator/inspect.h"

static _Thread_local PyObject *violation;

static bool is_forbidden(Tracing *tracing, const EventRecord *event) {
    if (strcmp(bytes_of(event->reason), "no_operations") == 0) {
        return false;
    }
    for (Activation *frame = tracing_innermost(tracing); frame != NULL; frame = frame->owner->caller) {
        if (code_forbids(frame->code, event->kind)) {
            return true;
        }
    }
    return code_forbids(tracing->code, event->kind);
}

void check_note_event(Tracing *tracing, const EventRecord *event) {
    if (!session.enforces_checks || violation != NULL || !is_forbidden(tracing, event)) {
        return;
    }
    const char *text =
        text_format("%s%s%s [%s] at %s%s%s", text_of(event->message), event->detail ? ": " : "", text_of(event->detail),
                    text_of(event->reason), file_line_text(event->file, event->line), event->hint ? "\nhint: " : "",
                    text_of(event->hint));
    violation = call_python("sotdb._core", event_names[event->kind], "N", string_from(text));
    OWNED attributes = violation ? PyObject_GenericGetDict(violation, NULL) : NULL;
    OWNED facts =
        Py_BuildValue("{sOsOsOsNsO}", "reason", event->reason, "hint", or_none(event->hint), "file",
                      or_none(event->file), "line", number_or_none(event->line), "function", or_none(event->function));
    if (attributes == NULL || facts == NULL || PyDict_Update(attributes, facts) < 0) {
        PyErr_Clear();
    }
    debugger_charge(event->cause, COST_FAILURE, 1);
}

int check_raise_violation(void) {
    if (violation == NULL || current_tracing != NULL) {
        return 0;
    }
    PyErr_SetRaisedException(violation);
    violation = NULL;
    return -1;
}
