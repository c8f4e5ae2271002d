#include "debugger/cli/backend_options.h"

#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/target/checks.h"
#include "debugger/target/journal.h"
#include "debugger/target/show.h"

#include <math.h>

int backend_preset(const char *name) {
    Py_XSETREF(backend_settings.preset, string_from(name));
    return backend_settings.preset ? 0 : -1;
}

int backend_tolerance(const char *number) {
    char *end;
    backend_settings.tolerance = PyOS_string_to_double(number, &end, NULL);
    PyErr_Clear();
    bool is_valid = *end == '\0' && backend_settings.tolerance > 0 && isfinite(backend_settings.tolerance);
    return is_valid ? 0 : fail("--tolerance needs a number above 0, such as 1e-3, not '%s'", text_cut(number, 40));
}

int backend_skip_if(bool skips) {
    backend_settings.skipped = skips;
    return skips && backend_settings.checks ? fail("--trace-only skips the backend that --check-backend would check")
                                            : 0;
}

/* Prints each mismatch again, in full, since the program's own output may have buried the first report. */
static void show_mismatches(void) {
    PyObject *row;
    for (Py_ssize_t position = 0; session_totals.causes && PyDict_Next(session_totals.causes, &position, NULL, &row);) {
        const EventRecord *event = AS(CauseTally, row)->first;
        if (event_has_reason(event, REASON_BACKEND_MISMATCH)) {
            size_t start = console_divert();
            show_event(event);
            OWNED text = console_collect(start);
            OWNED lines = text ? PyUnicode_Splitlines(text, false) : NULL;
            FOR_EACH(line, lines) {
                complain("%s", bytes_of(line));
            }
        }
    }
    PyErr_Clear();
}

int backend_check_status(int status) {
    if (!backend_settings.checks || check_settings.is_on) {
        return status;
    }
    show_mismatches();
    if (backend_settings.checked == 0) {
        complain("sotdb: no compiled code was checked. A function needs a backend (see --backend), and is first "
                 "compiled on its second call.");
    } else {
        complain("sotdb: checked %s of compiled code; %ld differed.", text_count(backend_settings.checked, "call"),
                 backend_settings.mismatches);
    }
    return status == EXIT_SUCCESS && backend_settings.mismatches > 0 ? EXIT_FAILURE : status;
}
