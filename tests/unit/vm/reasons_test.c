#include "tests/unit/support.h"
#include "vm/reasons.h"

TestSuite(reasons, .init = python_start, .fini = python_stop);

Test(reasons, names_are_distinct_identifiers_because_files_store_them) {
    PyObject *names = PySet_New(NULL);
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        PyObject *name = PyUnicode_FromString(reason_descriptions[reason].name);
        cr_expect(PyUnicode_IsIdentifier(name), "%s", reason_descriptions[reason].name);
        cr_expect_eq(PySet_Contains(names, name), 0, "%s is used twice", reason_descriptions[reason].name);
        PySet_Add(names, name);
        Py_DECREF(name);
    }
    Py_DECREF(names);
}

Test(reasons, each_has_a_message_and_a_remedy) {
    for (int reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        cr_expect_str_not_empty(reason_descriptions[reason].message);
        cr_expect_str_not_empty(reason_descriptions[reason].hint);
    }
}
