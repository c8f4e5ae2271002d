/* Logs and reports: each is read, signed, summed up, and shown as text and as SARIF. */
#include "debugger/reports/report.h"
#include "debugger/reports/sarif.h"
#include "debugger/reports/signature.h"
#include "debugger/support/console.h"
#include "debugger/support/pydata.h"
#include "debugger/triage/import.h"
#include "debugger/triage/summary.h"
#include "tests/libfuzzer/harness.h"

static int show(PyObject *imported, void *context) {
    PyObject *sightings = field(imported, "sightings");
    if (field(imported, "error") != NULL) {
        /* Input is refused with a message that starts with its name; anything else is an exception that escaped. */
        if (!text_starts(field_text(imported, "error"), "input")) {
            PyErr_SetObject(PyExc_AssertionError, field(imported, "error"));
        }
        return -1;
    }
    OWNED folded = signatures_assign(sightings) < 0 ? NULL : summary_fold(sightings);
    OWNED rows = folded ? summary_rows(folded) : NULL;
    OWNED timeline = rows ? summary_timeline(folded, rows) : NULL;
    OWNED report = timeline ? Py_BuildValue("{sssOsN}", "kind", "triage", "causes", rows, "outliers",
                                            summary_outliers(folded, NULL))
                            : NULL;
    size_t start = console_divert();
    int status = report == NULL || report_show(report) < 0 ? -1 : sarif_show(report);
    OWNED text = console_collect(start);
    return status;
}

void fuzz_input(const char *bytes, size_t length) {
    (void)import_each(fuzz_file("input", bytes, length), show, NULL);
}
