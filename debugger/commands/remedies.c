/* debugger/commands/remedies.c: `fix`, which shows the remedies for an event. */
#include "debugger/commands/commands.h"
#include "debugger/reports/cause_patches.h"
#include "debugger/reports/report.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/pydata.h"
#include "debugger/support/secrets.h"
#include "debugger/target/show.h"

static bool is_at(const EventRecord *event, PyObject *file, long line) {
    return event->file != NULL && file != NULL && event->line == line && PyUnicode_Compare(event->file, file) == 0;
}

/* A new reference to the cause that an event belongs to, or else to one that has only the event. */
static Cause *cause_of(EventRecord *event) {
    OWNED report = report_build(&session_totals);
    FOR_EACH_AS(Cause, cause, field(report, "causes")) {
        if (cause->event->kind == event->kind && is_at(event, cause->event->file, cause->event->line)) {
            return RETAIN(cause);
        }
    }
    return report ? cause_new(event) : NULL;
}

/* (globals, locals) of the frame that is at the event's line, or None. */
static PyObject *variables_at(Target *target, const EventRecord *event) {
    TargetFrame frame;
    bool has_variables = target != NULL && target->type->locals != NULL && target->type->globals != NULL;
    for (int level = 0; has_variables && target->type->frame(target, level, &frame) > 0; level++) {
        if (is_at(event, frame.routine->file->name, frame.line)) {
            return Py_BuildValue("(NN)", target->type->globals(target, level), target->type->locals(target, level));
        }
    }
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

/* {"remedies": [{"summary", "change", "contains", "basis", "patch"}], "notes": [str]} */
static PyObject *consult(Target *target, const Cause *cause) {
    OWNED data = cause_to_data(cause, IN_REPORT);
    OWNED variables = data ? variables_at(target, cause->event) : NULL;
    if (variables == NULL) {
        return NULL;
    }
    void (*evaluating)(Target *, bool) = target ? target->type->evaluating : NULL;
    if (evaluating != NULL) {
        evaluating(target, true);
    }
    PyObject *answer = call_python("sotdb._fix.prompt", "remedies_for", "OO", data, variables);
    if (evaluating != NULL) {
        PyObject *error = PyErr_GetRaisedException();
        evaluating(target, false);
        PyErr_SetRaisedException(error);
    }
    return answer;
}

static void show_remedy(PyObject *remedy, long number) {
    say_styled(STYLE_NAME, "%ld. %s\n", number, field_text(remedy, "summary"));
    if (field(remedy, "change") != NULL) {
        say("   This changes behaviour: %s.\n", field_text(remedy, "change"));
    }
    say("%s", field_is_true(remedy, "contains") ? "   This contains the break, and does not mend it.\n" : "");
    say("   %s\n%s", field_text(remedy, "basis"), bytes_of(field(field(remedy, "patch"), "diff")));
}

int run_fix(const char *arguments) {
    const Stop *stop = control_stop();
    EventRecord *event = stop && stop->event ? stop->event : journal_latest_event();
    if (event == NULL) {
        say("There has been no break, fallback or guard miss.\n");
        return 0;
    }
    OWNED_AS(Cause) cause = cause_of(event);
    OWNED found = cause ? consult(stop && stop->event ? stop->target : NULL, cause) : NULL;
    OWNED answer = secrets_mask_data(found);
    if (answer == NULL) {
        return -1;
    }
    say("%s\n", event_summary(event));
    long number = 0;
    FOR_EACH(remedy, field(answer, "remedies")) {
        show_remedy(remedy, ++number);
    }
    FOR_EACH(note, field(answer, "notes")) {
        say("%s: %s.\n", number > 0 ? "Another remedy is unfit" : "No remedy", text_of(note));
    }
    if (number > 0) {
        say("Nothing was changed. To try one, 'edit' the line and 'retry'.\n");
    }
    PyObject *first = item_at(field(found, "remedies"), 0);
    bool is_kept = first != NULL && field(first, "change") == NULL && cause->signature != NULL;
    return is_kept ? cause_patches_add(cause->signature, field(first, "patch")) : 0;
}
