#include "debugger/reports/export_text.h"

#include "debugger/support/console.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/target/show.h"

enum { LIMITS_SHOWN = 12 };

static void show_outcome(PyObject *findings) {
    say("\nThe export of %s", field_text(findings, "model"));
    if (field(findings, "file") != NULL) {
        say(" at ");
        say_styled(STYLE_PLACE, "%s", place_text(findings));
    }
    if (field_is_true(findings, "exported")) {
        say(" succeeded.\n");
    } else {
        say(" failed, with %s%s.\n", field(findings, "unseen") ? "at least " : "",
            text_count(field_number(findings, "obstacles"), "obstacle"));
    }
}

static void show_limits(PyObject *limits) {
    for (Py_ssize_t index = 0; index < Py_MIN(length_of(limits), LIMITS_SHOWN); index++) {
        PyObject *limit = item_at(limits, index);
        say("  %s", field_text(limit, "text"));
        if (field(limit, "file") != NULL) {
            say("  ");
            say_styled(STYLE_PLACE, "%s", place_text(limit));
        }
        say("\n");
    }
    if (length_of(limits) > LIMITS_SHOWN) {
        say("  ... and %zd more\n", length_of(limits) - LIMITS_SHOWN);
    }
}

static void show_findings(PyObject *findings) {
    show_outcome(findings);
    if (field(findings, "unseen") != NULL) {
        say("sotdb could look no further: %s\n", field_text(findings, "unseen"));
    }
    if (length_of(field(findings, "limits")) > 0) {
        say("What limits its sizes:\n");
        show_limits(field(findings, "limits"));
    }
    if (field(findings, "dynamic_shapes") != NULL) {
        say("The code allows these sizes (tried, %s):\n", field_text(findings, "tried"));
        say("  dynamic_shapes=%s\n", field_text(findings, "dynamic_shapes"));
    }
}

void export_text_show(PyObject *exports) {
    FOR_EACH(findings, exports) {
        TEXT_SCOPE;
        show_findings(findings);
    }
}
