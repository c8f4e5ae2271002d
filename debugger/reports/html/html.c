#include "debugger/reports/html/html.h"

#include "debugger/support/console.h"
#include "debugger/support/errors.h"
#include "debugger/support/json.h"
#include "debugger/support/memory.h"

/* The page before and after its data. embed.cmake makes them from the files in page/. */
extern const unsigned char html_page_opening[], html_page_closing[];

/* JSON in ASCII, with no `<`. It can then neither end the element that holds it nor open a comment there. */
static PyObject *inert_json(PyObject *data) {
    OWNED text = json_text(data, JSON_COMPACT);
    return text ? PyObject_CallMethod(text, "replace", "ss", "<", "\\u003c") : NULL;
}

int html_show(PyObject *report) {
    OWNED plain = report_data(report);
    OWNED data = inert_json(plain);
    const char *text = data ? PyUnicode_AsUTF8(data) : NULL;
    if (text == NULL) {
        return -1;
    }
    say("%s%s%s", (const char *)html_page_opening, text, (const char *)html_page_closing);
    return 0;
}

int html_check_destination(const ReportFormat *format, const char *path) {
    if (format->show == html_show && path == NULL && isatty(STDOUT_FILENO)) {
        return fail("a page is of no use on a terminal; add -o report.html, and open that in a browser");
    }
    return 0;
}

static PyObject *make_page(PyObject *kept, PyObject *title) {
    TEXT_SCOPE;
    PyObject *original;
    CauseTotals cause_totals = {0};
    if (!PyArg_ParseTuple(kept, "OOOl", &original, &cause_totals.graphs, &cause_totals.timeline, &cause_totals.steps)) {
        return NULL;
    }
    OWNED report = PyDict_Copy(original);
    if (report == NULL || html_add_details(report, &cause_totals, title) < 0) {
        return NULL;
    }
    size_t start = console_divert();
    int status = html_show(report);
    OWNED page = console_collect(start);
    return status < 0 ? NULL : Py_XNewRef(page);
}

static PyObject *list_or_empty(PyObject *list) {
    return list ? Py_NewRef(list) : PyList_New(0);
}

PyObject *html_deferred(PyObject *report, const CauseTotals *cause_totals) {
    static PyMethodDef definition = {"page", make_page, METH_O, "The report as a web page."};
    OWNED kept = Py_BuildValue("(ONNl)", report, list_or_empty(cause_totals->graphs),
                               list_or_empty(cause_totals->timeline), cause_totals->steps);
    return kept ? PyCFunction_New(&definition, kept) : NULL;
}
