/* debugger/job/launches.c: notices the Python commands that the program starts, by Python's audit events. */
#include "debugger/job/log.h"
#include "debugger/support/memory.h"
#include "debugger/support/pydata.h"

PyObject *launch_of(PyObject *words) {
    return call_python("sotdb._job.processes", "describe_command", "O", words);
}

static int notice_launch(const char *event, PyObject *arguments, void *unused) {
    if (strcmp(event, "subprocess.Popen") != 0) {
        return 0;
    }
    TEXT_SCOPE;
    OWNED words = call_python("sotdb._job.processes", "python_command", "O", item_at(arguments, 1));
    OWNED launch = words != NULL && words != Py_None ? launch_of(words) : NULL;
    if (launch != NULL) {
        log_add(Py_NewRef(launch));
    }
    PyErr_Clear(); /* Popen will say what is wrong with its arguments. */
    return 0;
}

int launches_watch(void) {
    OWNED helpers = PyImport_ImportModule("sotdb._job.processes"); /* Never in the middle of a translation. */
    return helpers ? PySys_AddAuditHook(notice_launch, NULL) : -1;
}
