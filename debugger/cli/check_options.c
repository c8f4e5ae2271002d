#include "debugger/cli/check_options.h"

#include "debugger/reports/cause.h"
#include "debugger/reports/check_text.h"
#include "debugger/session/session.h"
#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"
#include "debugger/targets/adapter/adapter.h"
#include "translator/translator.h"

static long one_in; /* 0 for the default. */

int check_sample(const char *number) {
    char *end;
    one_in = strtol(number, &end, 10);
    bool is_valid = *end == '\0' && one_in > 0;
    return is_valid ? 0 : fail("--sample needs a whole number above 0, not '%s'", text_cut(number, 40));
}

int check_install(void) {
    if (!check_settings.is_on) {
        return one_in > 0 ? fail("--sample needs --check, or 'sotdb check'") : 0;
    }
    backend_settings.checks = true;
    if (session.forked) { /* No report would have what another rank found. */
        return 0;
    }
    static PyMethodDef report = {"report_mismatch", mismatch_report, METH_VARARGS, NULL};
    OWNED installed = call_python("sotdb._check", "install", "Ndl", PyCFunction_New(&report, NULL),
                                  backend_settings.tolerance, one_in);
    return installed ? 0 : -1;
}

void check_tell(void) {
    TEXT_SCOPE;
    OWNED summary = check_settings.is_on ? check_summary() : NULL;
    PyErr_Clear();
    if (summary != NULL) {
        complain("sotdb: %s", field_text(summary, "text"));
    }
    FOR_EACH(gap, field(summary, "gaps")) {
        complain("sotdb: %s", field_text(gap, "text"));
    }
}

int check_status(int status, PyObject *report, bool accepts_known) {
    if (!check_settings.is_on || status != EXIT_SUCCESS) {
        return status;
    }
    OWNED summary = check_summary();
    PyErr_Clear();
    bool differ = field_number(summary, "differed") > 0;
    FOR_EACH_AS(Cause, cause, field(report, "causes")) { /* It may be another process's. */
        differ |= cause->event->kind == EVENT_MISMATCH;
    }
    return field_number(summary, "compared") > 0 && (accepts_known || !differ) ? EXIT_SUCCESS : EXIT_FAILURE;
}
